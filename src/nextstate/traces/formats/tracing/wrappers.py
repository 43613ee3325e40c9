"""Removes what instrumentations put around a tool's arguments and its result."""

import re
from collections.abc import Sequence
from dataclasses import replace

from nextstate.core.types import Action, Json, Observation, Tool, Trajectory, Turn
from nextstate.core.values import same_reply
from nextstate.traces.formats.base import decoded, first_of
from nextstate.traces.formats.conversation import RAW_ARGUMENTS, arguments_of, text_of
from nextstate.traces.formats.envelopes import Unwrapped, unwrap_mcp_result, unwrap_result

_PYTHON_CALL_KEYS = {"args", "kwargs", "sanitize_inputs_outputs"}
_RESULT_MARK = re.compile('"(output|response|content)"')


def with_named_arguments(run: Trajectory, tools: Sequence[Tool]) -> Trajectory:
    """Names the arguments that a log gave without names, where these tools' schemas say how."""
    if not any(RAW_ARGUMENTS in turn.action.arguments for turn in run.turns):
        return run
    schemas = {tool.name: tool.input_schema for tool in tools}
    turns = []
    for turn in run.turns:
        name, arguments = turn.action.name, turn.action.arguments
        # Arguments that a model garbled are kept so, since the error that it got belongs to them.
        is_garbled = str(arguments.get(RAW_ARGUMENTS)).lstrip().startswith("{")
        if arguments.keys() == {RAW_ARGUMENTS} and name in schemas and not is_garbled:
            arguments = _named(arguments[RAW_ARGUMENTS], schemas[name]) or arguments
        turns.append(Turn(Action(name, arguments), turn.observation))
    return replace(run, turns=tuple(turns))


def plain_arguments(sent: Json, name: str, tool: Tool | None) -> dict[str, Json]:
    """Returns the arguments as the agent sent them. Those without a name get one if the tool's schema says which."""
    schema = tool.input_schema if tool else {}
    properties = schema.get("properties") or {}
    arguments = arguments_of(sent)
    keys = arguments.keys()
    if keys == {RAW_ARGUMENTS}:
        return _named(sent, schema) or arguments
    if keys <= properties.keys():
        return arguments
    if keys >= {"input_str", "kwargs"}:  # Traceloop's callback for LangChain
        return plain_arguments(arguments.get("inputs") or arguments["input_str"], name, tool)
    if arguments.get("type") == "tool_call" and arguments.get("name") == name and "args" in keys:
        return arguments_of(arguments["args"])
    if keys == {"tool_name", "arguments"} and arguments["tool_name"] == name:
        return arguments_of(arguments["arguments"])
    if keys <= _PYTHON_CALL_KEYS and isinstance(arguments.get("kwargs"), dict):
        return _from_python_call(arguments.get("args") or [], arguments["kwargs"], schema)
    if keys == {"input"}:  # LangChain's name for a tool's whole input
        inner = arguments_of(arguments["input"])
        if RAW_ARGUMENTS in inner:
            return _named(arguments["input"], schema) or arguments
        # A tool's own argument of this name would be an object, and not the text of one.
        if properties or (inner and isinstance(arguments["input"], str)):
            return inner
    return arguments


def _named(value: Json, schema: dict[str, Json]) -> dict[str, Json] | None:
    properties = schema.get("properties") or {}
    names = list(properties) if len(properties) == 1 else schema.get("required") or []
    if len(names) != 1:
        return None
    is_text = first_of(properties.get(names[0]), "type") == "string"
    parsed = decoded(value)
    return {names[0]: value if is_text and not isinstance(parsed, str) else parsed}


def _from_python_call(positional: list[Json], named: dict[str, Json], schema: dict[str, Json]) -> dict[str, Json]:
    names = [name for name in schema.get("properties") or {} if name not in named]
    if len(positional) == 1 and isinstance(positional[0], dict) and (not names or positional[0].keys() <= set(names)):
        return positional[0] | named
    if len(positional) <= len(names):
        return dict(zip(names, positional, strict=False)) | named
    return {RAW_ARGUMENTS: positional} | named


def plain_result(result: Json, name: str, seen: Observation | None) -> Unwrapped:
    """Returns what the tool answered. `seen` is the reply in the model's messages, if the trace has it."""
    if isinstance(result, str) and not _RESULT_MARK.search(result):
        return Unwrapped(result)
    if seen and same_reply(seen.text, text_of(result)):
        return Unwrapped(result)
    value = decoded(result)
    if isinstance(value, dict):
        if _wraps_output(value, seen):
            result = value["output"]
        elif value.get("name") == name and value.keys() - {"id"} == {"name", "response"}:
            result = value["response"]  # A whole function response of ADK's
    return unwrap_mcp_result(result) or Unwrapped(result)


def _wraps_output(value: dict[str, Json], seen: Observation | None) -> bool:
    if value.keys() == {"output", "kwargs"}:  # Traceloop's callback for LangChain
        return True
    if value.keys() != {"output"}:
        return False
    # A tool's own reply may have just this key, so it takes a second sign.
    inner = value["output"]
    return unwrap_result(inner).content is not inner or (seen is not None and same_reply(seen.text, text_of(inner)))
