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
    match = _NUMBERED.fullmatch(str(key))
    return int(match[2]) if match else None


def fresh_id(kind: Collection, used: Set[str], draw: random.Random) -> Json:
    ids = kind.ids or Ids(like=[*sorted(used)[:8]] or [1])
    return next_id(ids, used) if is_counted(ids) else random_id(ids, used, draw)


def is_counted(ids: Ids) -> bool:
    return ids.sequential or all(number is not None and number < 1000 for number in map(number_in, ids.like))


def next_id(ids: Ids, used: Set[str]) -> Json:
    """One more than the highest in use."""
    example = ids.like[0]
    number = max(filter(None, map(number_in, used)), default=0) + 1
    if isinstance(example, int) or not (match := _NUMBERED.fullmatch(example)):
        return number
    return f"{match[1]}{number:0{len(match[2]) if match[2].startswith('0') else 1}d}"


def random_id(ids: Ids, used: Set[str], draw: random.Random) -> Json:
    examples = [str(example) for example in ids.like]
    model = draw.choice(examples)
    fixed = len(_prefix(examples))
    alphabet = _alphabet({c for example in examples for c in example[fixed:] if c.isalnum()})
    alike = [example for example in examples if len(example) == len(model)]
    for attempt in range(1, 10_000):
        characters = [
            c if at < fixed or not c.isalnum() or _always(alike, at) else draw.choice(alphabet)
            for at, c in enumerate(model)
        ]
        # A small space of ids can fill up; longer ones then take over.
        candidate = "".join(characters + draw.choices(alphabet, k=attempt // 100))
        value = int(candidate) if isinstance(ids.like[0], int) else candidate
        if str(value) not in used and candidate not in examples:
            return value
    raise AssertionError("unreachable: the space of ids grows with each attempt")


def _prefix(examples: Sequence[str]) -> str:
    """What all ids start with, such as `ct_`, leaving out characters that agree by chance."""
    columns = itertools.takewhile(lambda column: len(set(column)) == 1, zip(*examples, strict=False))
    match = re.match(r".*[^A-Za-z0-9]|[A-Za-z]+(?=\d|$)", "".join(column[0] for column in columns))
    return match[0] if match and len(match[0]) < len(examples[0]) else ""


def _always(examples: Sequence[str], at: int) -> bool:
    return len(examples) >= 4 and len({example[at] for example in examples}) == 1


def _alphabet(seen: set[str]) -> str:
    return next((alphabet for alphabet in _ALPHABETS if seen <= set(alphabet)), _ALPHABETS[-1])


def ids_in(text: str, ids: Ids, arguments: Json) -> list[Json]:
    """The words of `text` that could be one of these ids, apart from those that the call gave."""
    if isinstance(ids.like[0], int):
        found: list[Json] = [int(word) for word in re.findall(r"(?<![\w.])\d{1,18}(?!\w|\.\d)", text)]
    else:
        prefix = re.escape(_prefix([str(example) for example in ids.like]))
        found = [w for w in re.findall(rf"(?<![\w-]){prefix}[\w-]+", text) if prefix or len(w) == len(ids.like[0])]
    given = list(leaves(arguments))
    return [word for word in found if word not in given]
