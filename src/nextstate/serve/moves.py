"""An agent's move, in the forms that other trainers send."""

from nextstate.core.errors import InputError
from nextstate.core.types import Action, Json
from nextstate.core.values import parse_or_text
from nextstate.traces.formats.inline import call_from, tagged_calls


def read_move(move: Json) -> Action | str:
    """A call, as an object or as text. Any other text is the agent's last word."""
    value = parse_or_text(move) if isinstance(move, str) else move
    match value:
        case Action():
            return value
        case {"answer": answer}:
            return str(answer)
        case {"tool_name": name}:
            value = value | {"name": name}
    if action := call_from(value):
        return action
    if isinstance(move, str):
        return next(iter(tagged_calls(move)), move)
    raise InputError('An action is {"name": ..., "arguments": {...}}, or {"answer": "..."} to finish.')
