"""Replaces keys, tokens and passwords with placeholders that stay the same from import to import."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Container, Iterable, Iterator

import re2

from nextstate.core.types import Json, Trajectory
from nextstate.core.values import compact
from nextstate.traces.rewrite import Rewriter, all_text, rewrite, rewrite_value, well_formed
from nextstate.traces.secret_forms import Found, find, one_byte_each
from nextstate.traces.secret_names import kind_of

PLACEHOLDER = re2.compile(r"secret_[0-9a-f]{12}")
_SHORTEST, _LONG = 4, 8
_SALTED_HASH = re.compile(r"\$[\w-]+\$\S{40,}")
# Beside these, a word or a number is part of something else: a longer word, a date, an amount, a key or a scheme.
_CONTINUES_BEFORE = re.compile(r"(?:(?<!\\)[^\W_]|\d[.,:/-]|[$#])$")
_CONTINUES_AFTER = re.compile(r'[^\W_]|[.,:/-]\d|://|\\*":')
_JSON_NUMBER_BEFORE = re.compile(r'(?:": ?|\[|\d, |\n +)$')


@functools.lru_cache(maxsize=65_536)
def _placeholder(secret: str, key: str) -> str:
    # A short password could be guessed back from a fast hash. A salted hash cannot, and an export has one in each row.
    rounds = 1 if _SALTED_HASH.fullmatch(secret) else 10_000
    hashed = hashlib.pbkdf2_hmac("sha256", secret.encode(errors="replace"), f"nextstate{key}".encode(), rounds)
    return f"secret_{hashed.hex()[:12]}"


def placeholder(secret: str) -> str:
    return _placeholder(secret, os.environ.get("NEXTSTATE_SCRUB_KEY", ""))


def find_secrets(text: str) -> Iterator[str]:
    return (found.value for found in find(text))


def scrub(trajectory: Trajectory) -> Trajectory:
    """Replaces a trajectory's secrets. One that is recognised in one place is replaced wherever else it appears."""
    text = all_text(trajectory)
    if (mended := well_formed(trajectory, text)) is not trajectory:
        trajectory = mended
        text = all_text(mended)
    found = list(find(text))
    secrets, paired = {hit.value for hit in found}, {hit.value for hit in found if hit.is_paired}
    return rewrite(trajectory, hiding(secrets, paired)) if secrets else trajectory


def scrub_value(value: Json, only: Container[str] | None = None) -> Json:
    """Replaces the secrets in a JSON value. With `only`, it replaces just those with one of these placeholders."""
    found = [hit for hit in find(compact(value)) if only is None or placeholder(hit.value) in only]
    secrets, paired = {hit.value for hit in found}, {hit.value for hit in found if hit.is_paired}
    # In a table, one row's PIN is often another row's id or postcode.
    pins = {secret for secret in secrets if secret.isdecimal()}
    return rewrite_value(value, hiding(secrets, paired, only_where_named=pins)) if secrets else value


def hiding(secrets: set[str], paired: Container[str] = (), only_where_named: Container[str] = ()) -> Rewriter:
    """Returns a `Rewriter` that replaces these secrets with their placeholders.

    A short word such as "test" is replaced only where it is named as a secret, or is `paired` and is the whole text.
    """
    distinctive = (secret for secret in secrets if _is_distinctive(secret) and secret not in only_where_named)
    spellings = {spelling: secret for secret in distinctive for spelling in _spellings(secret)}
    lengths = set(map(len, spellings))
    shortest = min(map(len, secrets), default=0)
    # Only the beginnings are in the pattern, since an export may hold many thousands of long hashes.
    beginnings = {re2.escape(one_byte_each(spelling[:_SHORTEST])) for spelling in spellings}
    options = re2.Options()
    options.max_mem = 1 << 28
    beginning = re2.compile(b"|".join(sorted(beginnings)), options)

    def elsewhere(text: str) -> Iterator[Found]:
        plain, start = one_byte_each(text), -1
        while spellings and (match := beginning.search(plain, start + 1)):
            start = match.start()
            for end in (start + length for length in lengths if start + length <= len(text)):
                if text[start:end] in spellings and _stands_alone(text, start, end):
                    yield Found(start, end, spellings[text[start:end]])

    def hide(text: str, key: str) -> str:
        if len(text) < shortest:
            return text
        value = text.rstrip(".")
        if value in secrets and key and (value in paired or kind_of(key)):
            return placeholder(value) + text[len(value) :]
        named = [found for found in find(text) if found.value in secrets]
        return _replaced(text, [*named, *elsewhere(text)])

    return hide


def _is_distinctive(secret: str) -> bool:
    if secret.isalpha():
        return len(secret) >= _LONG and secret.lower() != "password"
    return len(secret) >= _SHORTEST


def _spellings(secret: str) -> Iterator[str]:
    """Yields a secret as it is, and as it is escaped inside one to three levels of JSON string."""
    yield secret
    for ensure_ascii in (False, True):
        spelling = secret
        for _ in range(3):
            spelling = json.dumps(spelling, ensure_ascii=ensure_ascii)[1:-1]
            yield spelling


def _stands_alone(text: str, start: int, end: int) -> bool:
    secret, before = text[start:end], text[max(0, start - 16) : start]
    if len(secret) >= _LONG and not secret.isalpha() and not secret.isdecimal():
        return True
    if secret.isdecimal() and _JSON_NUMBER_BEFORE.search(before):
        return False
    return not _CONTINUES_BEFORE.search(before) and not _CONTINUES_AFTER.match(text, end)


def _replaced(text: str, hits: Iterable[Found]) -> str:
    """Puts a placeholder at each hit. Of hits that overlap, the first wins, and then the longest."""
    parts, position = [], 0
    for found in sorted(hits, key=lambda found: (found.start, -found.end)):
        if found.start >= position:
            parts += [text[position : found.start], found.quote, placeholder(found.value), found.quote]
            position = found.end
    return "".join([*parts, text[position:]])
