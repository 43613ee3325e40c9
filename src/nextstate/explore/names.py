"""What the name of a tool, an argument or a field says about it. These are general English words only."""

import functools
import re

from nextstate.core.nouns import singular_of

IDS = ("id", "uuid", "guid", "uid", "key", "slug", "number", "index", "code", "sku", "sha", "hash")
NAMES = ("name", "login", "username", "handle", "title", "path")
KEYS = (*IDS, *NAMES)
"""The last words of fields that may identify a record, the likeliest first."""

PEOPLE = frozenset("user username login owner author assignee member creator reviewer by person".split())
PROSE = frozenset("description body content text message comment note summary reason detail bio".split())
CHOICES = frozenset(
    "state status type kind mode style format sort order direction priority level role visibility category"
    " currency country language locale unit".split()
)
SEARCHES = frozenset("q query search keyword term filter pattern contain old find match prefix".split())
PATHS = frozenset("path file filename filepath dir directory folder".split())

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@functools.lru_cache(maxsize=8192)
def words_of(text: str) -> tuple[str, ...]:
    """Returns the words of a name or a sentence, in lower case and in the singular."""
    return tuple(singular_of(word.lower()) or word.lower() for word in _WORD.findall(text))


def last_word(text: str) -> str:
    words = words_of(text)
    return words[-1] if words else ""


def is_key(name: str) -> bool:
    return last_word(name) in KEYS


def is_same_noun(left: str, right: str) -> bool:
    """Allows for a short form, such as "org" for "organization"."""
    short, long = sorted((left, right), key=len)
    return short == long or (len(short) >= 3 and len(long) >= len(short) + 5 and long.startswith(short))
