"""Wordings with slots, such as `{output}[exit code {status}]`. Any other brace is plain text."""

import functools
import re
from collections.abc import Mapping

_SLOT = re.compile(r"\{([a-z][a-z0-9_]*)\}")
VARYING = "{varying}"
"""The slot for a number or an id that nothing predicts, such as a duration."""
NUMBER = r"-?\b(?:\d+\.\d+|[0-9a-f]{6,}\b|\d+)"
_PATTERNS = {"status": r"-?\d+", "count": r"\d+", "total": r"\d+", "varying": NUMBER, "cwd": r"/[^\n]*"}
_PATTERNS |= dict.fromkeys(["path", "full_path"], r"[^\n]*")


def fill(template: str, values: Mapping[str, object]) -> str:
    return _SLOT.sub(lambda slot: str(values.get(slot[1], slot[0])), template)


def slots_in(template: str | None, text: str) -> dict[str, str] | None:
    """Returns what stands in each slot, or None if the text does not fit the template."""
    found = None if template is None else _pattern(template).fullmatch(text)
    return found.groupdict() if found else None


@functools.lru_cache(maxsize=512)
def _pattern(template: str) -> re.Pattern[str]:
    literal, *rest = _SLOT.split(template)
    pattern = re.escape(literal)
    named = set()
    for name, literal in zip(rest[::2], rest[1::2], strict=True):
        group = "?:" if name in named else f"?P<{name}>"
        pattern += f"({group}{_PATTERNS.get(name, '.*')}){re.escape(literal)}"
        named.add(name)
    return re.compile(pattern, re.S)


def literal_text(template: str) -> str:
    return _SLOT.sub("", template)
