"""Calls and replies that a chat holds as text: in tags, as a batch of keystrokes, or as a fenced command."""

import json
import re
from collections.abc import Iterator

from nextstate.core.types import Action, Json
from nextstate.core.values import after_thinking, parse_or_text
from nextstate.traces.formats.base import first_of
from nextstate.traces.formats.conversation import RAW_ARGUMENTS, arguments_of

_FENCED_COMMAND = re.compile(r"```(?:bash|sh|mswea_bash_command)\s*\n(.*?)\n```", re.S)
_XML_FUNCTION = re.compile(r"<function=([\w.-]+)>")
_XML_PARAMETER = re.compile(r"<parameter=([\w.-]+)>\n?(.*?)\n?</parameter>", re.S)
MALFORMED_CALL = "malformed_call"
"""Stands for the tool's name in a call that has none that can be read."""
SCREEN_HEADERS = ("New Terminal Output:", "Current Terminal Screen:", "Current terminal state:")


def tagged(text: str, tag: str) -> list[str]:
    """Returns the text inside each `<tag>`. The closing tag may be missing, since generation often stops before it."""
    return [part.partition(f"</{tag}>")[0].strip("\n") for part in text.split(f"<{tag}>")[1:]]


def json_values(text: str) -> Iterator[Json]:
    """Yields the JSON objects in a text, and skips whatever lies between them."""
    position = 0
    for _ in range(1000):
        if (position := text.find("{", position)) < 0:
            return
        try:
            value, position = json.JSONDecoder(strict=False).raw_decode(text, position)
            yield value
        except (ValueError, RecursionError):
            position += 1


def tagged_calls(text: str) -> list[Action]:
    return [_tagged_call(body) for body in tagged(after_thinking(text), "tool_call")]


def _tagged_call(body: str) -> Action:
    if function := _XML_FUNCTION.search(body):
        return Action(function[1], {name: parse_or_text(value) for name, value in _XML_PARAMETER.findall(body)})
    return call_from(next(json_values(body), None)) or Action(MALFORMED_CALL, {RAW_ARGUMENTS: body})


def call_from(value: Json) -> Action | None:
    """Returns the action in an object such as `{"name": ..., "arguments": ...}`, or None if it has no name."""
    name = first_of(value, "name")
    if not isinstance(name, str) or not name:
        return None
    return Action(name, arguments_of(first_of(value, "arguments", "parameters", "args", "input")))


def holds_action(said: str) -> bool:
    """Says whether the message of an agent that writes its actions as text has one."""
    return '"keystrokes"' in said or _FENCED_COMMAND.search(said) is not None


def action_before(said: str, answer: str) -> Action | None:
    """Returns the action in the agent's message `said`, if `answer` looks like the environment's reply to it."""
    if answer.lstrip().startswith("<returncode>") and (command := _FENCED_COMMAND.search(said)):
        return Action("bash", {"command": command[1]})
    if '"commands"' not in said and not answer.lstrip().startswith(SCREEN_HEADERS):
        return None
    for value in json_values(after_thinking(said)):
        commands = value.get("commands")
        if isinstance(commands, list) and all(first_of(command, "keystrokes") is not None for command in commands):
            # The harness answers a claim to have finished with a question, so the claim is part of the action.
            claim = {"task_complete": True} if value.get("task_complete") is True else {}
            return Action("keystrokes", {"commands": commands} | claim)
    is_batch = '"keystrokes"' in said or answer.lstrip().startswith(SCREEN_HEADERS)
    return Action("keystrokes", {RAW_ARGUMENTS: said}) if is_batch else None
