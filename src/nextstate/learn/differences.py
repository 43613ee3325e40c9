"""How a computed reply differs from the real one, field by field or line by line."""

import difflib
import re
from collections.abc import Iterator
from typing import NamedTuple

from nextstate.core.types import Json, Observation
from nextstate.core.values import canonical, compact, failed
from nextstate.domains.mcp.replies import parse_reply

_ABSENT = "(absent)"
_MOST_DIFFERENCES = 8
_LONGEST_VALUE = 300


class FieldDifference(NamedTuple):
    at: str
    real: str
    computed: str


def differences(real: Observation, computed: Observation) -> list[FieldDifference]:
    found = list(_between(parse_reply(real.text), parse_reply(computed.text), "reply"))
    if not found and real.text != computed.text:
        found = list(_between_lines(real.text, computed.text, "reply"))
    for part in ("structured", "blocks"):
        if not found and getattr(real, part) is not None:
            found = list(_between(getattr(real, part), getattr(computed, part), part))
    if real.is_error and not failed(computed):
        found.insert(0, FieldDifference("is_error", "true", "false"))
    return found[:_MOST_DIFFERENCES]


def cause_of(real: Observation, computed: Observation) -> str:
    """Describes a wrong reply, in the same words for the same kind of mistake whatever the values."""
    if failed(real) and not failed(computed):
        return "the real system refuses, and the world does not"
    if failed(computed) and not failed(real):
        return "the world refuses, and the real system does not"
    if failed(real):
        return "the refusal is another one, or is worded differently"
    paths = dict.fromkeys(
        re.sub(r"\[\d+\]|, line \d+", "", difference.at) for difference in differences(real, computed)
    )
    return f"it differs in {', '.join(list(paths)[:3])}"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]} ...({len(text) - most} more characters)"


def _shown(value: Json) -> str:
    return shortened(compact(value), _LONGEST_VALUE)


def _between(real: Json, computed: Json, path: str) -> Iterator[FieldDifference]:
    if canonical(real) == canonical(computed):
        return
    if isinstance(real, dict) and isinstance(computed, dict):
        for name in real | computed:
            if name not in computed:
                yield FieldDifference(f"{path}.{name}", _shown(real[name]), _ABSENT)
            elif name not in real:
                yield FieldDifference(f"{path}.{name}", _ABSENT, _shown(computed[name]))
            else:
                yield from _between(real[name], computed[name], f"{path}.{name}")
    elif isinstance(real, list) and isinstance(computed, list):
        yield from _between_lists(real, computed, path)
    elif isinstance(real, str) and isinstance(computed, str) and "\n" in real + computed:
        yield from _between_lines(real, computed, path)
    else:
        yield FieldDifference(path, _shown(real), _shown(computed))


def _between_lists(real: list[Json], computed: list[Json], path: str) -> Iterator[FieldDifference]:
    real_items, computed_items = [canonical(item) for item in real], [canonical(item) for item in computed]
    if sorted(real_items) == sorted(computed_items):
        order = [real_items.index(item) for item in computed_items]
        yield FieldDifference(f"{path} (its order)", _shown(real), f"the real items in the order {_shown(order)}")
    elif len(real) == len(computed):
        for position, (real_item, computed_item) in enumerate(zip(real, computed, strict=True)):
            yield from _between(real_item, computed_item, f"{path}[{position}]")
    else:
        only_real = [item for item in real if canonical(item) not in computed_items]
        only_computed = [item for item in computed if canonical(item) not in real_items]
        yield FieldDifference(
            f"{path} (its length)",
            f"{len(real)} items, of which only here: {_shown(only_real)}",
            f"{len(computed)} items, of which only here: {_shown(only_computed)}",
        )


def _between_lines(real: str, computed: str, path: str) -> Iterator[FieldDifference]:
    real_lines, computed_lines = real.splitlines(keepends=True), computed.splitlines(keepends=True)
    matcher = difflib.SequenceMatcher(None, real_lines, computed_lines)
    for change, start, end, computed_start, computed_end in matcher.get_opcodes():
        if change != "equal":
            real_text = "".join(real_lines[start:end])
            computed_text = "".join(computed_lines[computed_start:computed_end])
            yield FieldDifference(f"{path}, line {start + 1}", _shown(real_text), _shown(computed_text))
