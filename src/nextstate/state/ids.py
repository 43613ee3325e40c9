"""New ids that look like the real ones and collide with none."""

import itertools
import random
import re
import string
from collections.abc import Sequence, Set

from nextstate.core.types import Json
from nextstate.core.values import leaves
from nextstate.state.collection import Collection, Ids

_NUMBERED = re.compile(r"(\D*)(\d{1,18})")
_ALPHABETS = (
    string.digits,
    string.digits + "abcdef",
    string.digits + "ABCDEF",
    string.ascii_uppercase,
    string.ascii_lowercase,
    string.digits + string.ascii_uppercase,
    string.digits + string.ascii_lowercase,
    string.digits + string.ascii_letters,
)


def number_in(key: Json) -> int | None:
    """Returns the number at the end of an id such as `ord_17`, or None if the id has another form."""
    match = _NUMBERED.fullmatch(str(key))
    return int(match[2]) if match else None


def fresh_id(collection: Collection, used: Set[str], rng: random.Random) -> Json:
    """Returns an unused id that looks like the collection's examples, or else like the ids in use."""
    ids = collection.ids or Ids(like=[*sorted(used)[:8]] or [1])
    return next_id(ids, used) if is_sequential(ids) else random_id(ids, used, rng)


def is_sequential(ids: Ids) -> bool:
    """Whether the ids come from a counter. Small numbers are taken to."""
    return ids.sequential or all(number is not None and number < 1000 for number in map(number_in, ids.like))


def next_id(ids: Ids, used: Set[str]) -> Json:
    """Returns the id after the highest in use, with the prefix and the leading zeros of the first example."""
    example = ids.like[0]
    number = max((number_in(key) or 0 for key in used), default=0) + 1
    match = None if isinstance(example, int) else _NUMBERED.fullmatch(example)
    if match is None:
        return number
    prefix, digits = match.groups()
    width = len(digits) if digits.startswith("0") else 1
    return f"{prefix}{number:0{width}d}"


def random_id(ids: Ids, used: Set[str], rng: random.Random) -> Json:
    """Returns an unused id, made from one of the examples by drawing new characters wherever the examples vary."""
    examples = [str(example) for example in ids.like]
    template = rng.choice(examples)
    prefix_length = len(_prefix(examples))
    alphabet = _alphabet({char for example in examples for char in example[prefix_length:] if char.isalnum()})
    same_length = [example for example in examples if len(example) == len(template)]
    for attempt in range(1, 10_000):
        characters = list(template)
        for position in range(prefix_length, len(template)):
            if template[position].isalnum() and not _is_constant_at(same_length, position):
                characters[position] = rng.choice(alphabet)
        # A small space of ids can fill up, so the id grows by a character after every hundred attempts.
        candidate = "".join(characters + rng.choices(alphabet, k=attempt // 100))
        value = int(candidate) if isinstance(ids.like[0], int) else candidate
        if str(value) not in used and candidate not in examples:
            return value
    raise AssertionError("unreachable: the space of ids grows with each attempt")


def _prefix(examples: Sequence[str]) -> str:
    """Returns what all ids start with, such as `ct_`, without any characters that agree by chance."""
    columns = itertools.takewhile(lambda column: len(set(column)) == 1, zip(*examples, strict=False))
    match = re.match(r".*[^A-Za-z0-9]|[A-Za-z]+(?=\d|$)", "".join(column[0] for column in columns))
    return match[0] if match and len(match[0]) < len(examples[0]) else ""


def _is_constant_at(examples: Sequence[str], position: int) -> bool:
    return len(examples) >= 4 and len({example[position] for example in examples}) == 1


def _alphabet(seen: set[str]) -> str:
    return next((alphabet for alphabet in _ALPHABETS if seen <= set(alphabet)), _ALPHABETS[-1])


def ids_in(text: str, ids: Ids, arguments: Json) -> list[Json]:
    """Returns the words of `text` that could be one of these ids, apart from those in the call's arguments."""
    if isinstance(ids.like[0], int):
        found: list[Json] = [int(word) for word in re.findall(r"(?<![\w.])\d{1,18}(?!\w|\.\d)", text)]
    else:
        prefix = re.escape(_prefix([str(example) for example in ids.like]))
        found = re.findall(rf"(?<![\w-]){prefix}[\w-]+", text)
        if not prefix:
            found = [word for word in found if len(word) == len(ids.like[0])]
    given = list(leaves(arguments))
    return [word for word in found if word not in given]
