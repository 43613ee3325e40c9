"""Words an error as the recorded system would."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from nextstate.core.types import Action, Json, Observation, Turn
from nextstate.core.values import parse_or_text
from nextstate.domains.mcp.replies import style_of, write_reply

_TOOL_NAME = "\0"
"""Stands for the tool's name in an error's prefix."""
_PREFIX = re.compile(r"[^:\n]{0,60}(error|exception|\0)[^:\n]{0,40}: ", re.I)
_ERROR_CODE = re.compile(r"[A-Za-z]+(_[A-Za-z]+)+")


class ErrorTemplate(NamedTuple):
    status: int
    message: str
    sign: str
    """A regular expression that finds this error among the recorded ones."""


def imitate_error(template: ErrorTemplate, action: Action, recorded: Sequence[Turn]) -> Observation:
    """Returns this error as it was recorded. If it never was, returns the template in the format of other errors."""
    matching = [turn for turn in recorded if re.search(template.sign, turn.observation.text, re.I)]
    if matching:
        example = _prefer_same_tool(matching, action)[0]
        return Observation(_adapt_to_call(example, action), is_error=example.observation.is_error)
    return error_in_recorded_format(f"{template.status} {template.message}", template.status, action, recorded)


def error_in_recorded_format(message: str, status: int, action: Action, recorded: Sequence[Turn]) -> Observation:
    """Puts a message into the most common format of the recorded errors, which is JSON or text with a prefix."""
    recorded = _prefer_same_tool(recorded, action)
    if not recorded:
        return Observation(f"Error: {message}", is_error=True)
    prefixes = [_prefix_of(turn) for turn in recorded]
    prefix = Counter(prefixes).most_common(1)[0][0]
    example = recorded[prefixes.index(prefix)].observation
    if prefix is None:
        text = write_reply(fill_json_error(parse_or_text(example.text), message, status), style_of([example.text]))
    else:
        text = prefix.replace(_TOOL_NAME, action.name) + message
    return Observation(text, is_error=example.is_error or not prefix)


def _prefer_same_tool(turns: Sequence[Turn], action: Action) -> Sequence[Turn]:
    return [turn for turn in turns if turn.action.name == action.name] or turns


def _prefix_of(turn: Turn) -> str | None:
    """Returns the text before an error's message, or None for an error in JSON."""
    if isinstance(parse_or_text(turn.observation.text), dict):
        return None
    prefix = _PREFIX.match(turn.observation.text.replace(turn.action.name, _TOOL_NAME))
    # A name such as `KeyError` belongs to that one error, so it is not reused.
    return re.sub(r"^\w+(Error|Exception):", "Error:", prefix[0]) if prefix else ""


def fill_json_error(error: Json, message: str, status: int) -> Json:
    """Replaces a JSON error's longest text by the message, and its codes by the status. Its lists are dropped."""
    texts = _texts_outside_lists(error)
    if not texts:
        return error | {"error": message}
    old_message = max(texts, key=len)

    def fill(part: Json) -> Json:
        if isinstance(part, dict):
            return {key: fill(item) for key, item in part.items() if not isinstance(item, list)}
        if part == old_message:
            return message
        if isinstance(part, str) and _ERROR_CODE.fullmatch(part):
            return f"http_{status}"
        if type(part) is int and 400 <= part < 600:
            return status
        return part

    return fill(error)


def _texts_outside_lists(value: Json) -> list[str]:
    if isinstance(value, dict):
        return [text for part in value.values() for text in _texts_outside_lists(part)]
    return [value] if isinstance(value, str) else []


def _adapt_to_call(example: Turn, action: Action) -> str:
    """Returns the recorded error's text, with this call's tool and arguments in place of the recorded ones."""
    swaps = {example.action.name: action.name}
    for name, old in example.action.arguments.items():
        new = action.arguments.get(name)
        if isinstance(old, str) and len(old) > 2 and isinstance(new, str):
            swaps[old] = new
    pattern = "|".join(rf"(?<!\w){re.escape(old)}(?!\w)" for old in sorted(swaps, key=len, reverse=True))
    return re.sub(pattern, lambda found: swaps[found[0]], example.observation.text)
