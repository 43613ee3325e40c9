"""Words an error as the recorded system would."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from nextstate.core.types import Action, Json, Observation, Turn
from nextstate.core.values import parse_or_text
from nextstate.domains.mcp.replies import style_of, write_reply

_OPENING = re.compile(r"[^:\n]{0,60}(error|exception|\0)[^:\n]{0,40}: ", re.I)


class ErrorTemplate(NamedTuple):
    status: int
    message: str
    sign: str
    """A regular expression that finds it among recorded errors."""


def word(trouble: ErrorTemplate, action: Action, recorded: Sequence[Turn]) -> Observation:
    """The recorded error for this very trouble, or else our message in the form of the recorded ones."""
    alike = [turn for turn in recorded if re.search(trouble.sign, turn.observation.text, re.I)]
    if alike:
        example = min(alike, key=lambda turn: turn.action.name != action.name)
        return Observation(_retold(example, action), is_error=example.observation.is_error)
    return in_their_form(f"{trouble.status} {trouble.message}", trouble.status, action, recorded)


def in_their_form(message: str, status: int, action: Action, recorded: Sequence[Turn]) -> Observation:
    recorded = [turn for turn in recorded if turn.action.name == action.name] or recorded
    if not recorded:
        return Observation(f"Error: {message}", is_error=True)
    forms = [_form(turn) for turn in recorded]
    form = Counter(forms).most_common(1)[0][0]
    example = recorded[forms.index(form)].observation
    if form is None:
        text = write_reply(_refilled(parse_or_text(example.text), message, status), style_of([example.text]))
    else:
        text = form.replace("\0", action.name) + message
    return Observation(text, is_error=example.is_error or not form)


def _form(turn: Turn) -> str | None:
    """What stands before the message, with NUL for the tool's name. None for an error in JSON."""
    if isinstance(parse_or_text(turn.observation.text), dict):
        return None
    opening = _OPENING.match(turn.observation.text.replace(turn.action.name, "\0"))
    # The name of one exception says nothing about other errors.
    return re.sub(r"^\w+(Error|Exception):", "Error:", opening[0]) if opening else ""


def _refilled(value: Json, message: str, status: int) -> Json:
    """A JSON error, with our message for its longest text and our status for its own."""
    texts: list[str] = []

    def refill(part: Json, longest: str | None) -> Json:
        if isinstance(part, dict):
            return {key: refill(item, longest) for key, item in part.items() if not isinstance(item, list)}
        if isinstance(part, str):
            texts.append(part)
            is_code = re.fullmatch(r"[A-Za-z]+(_[A-Za-z]+)+", part)
            return message if part == longest else f"http_{status}" if is_code else part
        return status if type(part) is int and 400 <= part < 600 else part

    refill(value, None)
    return refill(value, max(texts, key=len)) if texts else value | {"error": message}


def _retold(example: Turn, action: Action) -> str:
    """With this call's tool and arguments in the places of the recorded ones."""
    swaps = {example.action.name: action.name} | {
        old: new
        for name, old in example.action.arguments.items()
        if isinstance(old, str) and len(old) > 2 and isinstance(new := action.arguments.get(name), str)
    }
    pattern = "|".join(rf"(?<!\w){re.escape(old)}(?!\w)" for old in sorted(swaps, key=len, reverse=True))
    return re.sub(pattern, lambda found: swaps[found[0]], example.observation.text)
