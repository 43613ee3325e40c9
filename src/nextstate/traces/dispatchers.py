"""Unwraps calls to a tool that only forwards them, so that the tools behind it can be learned."""

import ast
import re
from dataclasses import replace

from nextstate.core.types import Action, Observation, Trajectory, Turn
from nextstate.core.values import parse_or_text
from nextstate.traces.formats.base import decoded
from nextstate.traces.formats.conversation import arguments_of, text_of

_NAMES = ("tool_name", "toolName", "tool", "function_name", "name")
_ARGUMENTS = ("params", "parameters", "arguments", "args", "tool_args", "tool_input", "input")
_ROUTING = ("server_name", "serverName", "server")
_PRINTED_TEXT = re.compile(r"""TextContent\(type='text', text=('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")""")


def unwrap(trajectory: Trajectory) -> Trajectory:
    turns = tuple(Turn(_inner_call(turn.action), _inner_reply(turn.observation)) for turn in trajectory.turns)
    if all(new.action is old.action for new, old in zip(turns, trajectory.turns, strict=True)):
        return replace(trajectory, turns=turns)
    # The declared tools were the dispatcher's, and say nothing of those behind it.
    return replace(trajectory, turns=turns, tools=())


def _inner_call(action: Action) -> Action:
    given = action.arguments
    name_key = next((key for key in _NAMES if isinstance(given.get(key), str) and given[key]), None)
    if name_key is None or not given.keys() <= {name_key, *_ARGUMENTS, *_ROUTING}:
        return action
    arguments_key = next((key for key in _ARGUMENTS if isinstance(decoded(given.get(key)), dict)), None)
    if arguments_key:
        return Action(given[name_key], arguments_of(given[arguments_key]))
    # Many ordinary tools take only a `name`.
    return action if name_key == "name" else Action(given[name_key], {})


def _inner_reply(reply: Observation) -> Observation:
    """Extracts the reply from a whole MCP result, which a dispatcher prints as Python, as JSON, or as both."""
    text, is_error = reply.text, reply.is_error
    if text.startswith("meta=") and (printed := _PRINTED_TEXT.findall(text)):
        try:
            text = "\n".join(ast.literal_eval(literal) for literal in printed)
        except (ValueError, SyntaxError):
            return reply
    result = parse_or_text(text)
    if isinstance(result, dict) and isinstance(result.get("content"), list) and "isError" in result:
        structured = result.get("structuredContent")
        return Observation(text_of(result["content"] or ""), structured, is_error or bool(result["isError"]))
    return replace(reply, text=text)
