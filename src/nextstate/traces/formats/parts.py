"""Finds the call or the result in one part of a message, in each API's and framework's spelling.

Every name in these tables is in snake case, and stands for its camel case too.
"""

from dataclasses import dataclass
from typing import Literal

from nextstate.core.types import Json
from nextstate.traces.formats.base import first_of
from nextstate.traces.formats.spelling import fields_of, snake_case

_Holds = Literal["call", "result", "both"]

LINK_KEYS = ("tool_call_id", "tool_use_id", "call_id")
"""The keys under which a result names its call."""
_NAME_KEYS = ("name", "tool_name", "tool_type")
_ARGUMENT_KEYS = ("input", "args", "arguments", "raw_input")
_RESULT_KEYS = ("content", "response", "result", "output", "error_text", "error")

# Parts of the form `{key: {...}}`.
_BY_KEY: dict[str, _Holds] = {
    "tool_use": "call",  # Bedrock
    "tool_result": "result",
    "function_call": "call",  # Gemini and ADK
    "function_response": "result",
    "tool_call": "call",
    "tool_response": "result",
    "executable_code": "call",
    "code_execution_result": "result",
    "tool_invocation": "both",  # Vercel's UI messages, version 4
}
# Parts with a type, by how the type ends: Anthropic, Vercel, Pydantic AI, LangChain and OpenTelemetry.
_CALL_ENDINGS = ("tool_use", "tool_call")
_RESULT_ENDINGS = ("tool_result", "tool_error", "tool_return", "tool_call_response")

# The calls of OpenAI's Responses API and Agents SDK, and the fields that hold a built-in tool's arguments.
_CALL_ITEMS = {
    "function_call": (),
    "custom_tool_call": ("input",),
    "mcp_call": (),
    "hosted_tool_call": (),
    "local_shell_call": (),
    "shell_call": (),
    "computer_call": ("actions",),
    "apply_patch_call": (),
    "tool_search_call": (),
    "web_search_call": (),
    "file_search_call": ("queries",),
    "code_interpreter_call": ("code",),
    "image_generation_call": ("revised_prompt",),
    "program": ("code",),
}
_RESULT_ITEMS = {"tool_search_output", *(kind + ending for kind in _CALL_ITEMS for ending in ("_output", "_result"))}
ITEM_TYPES = {*_CALL_ITEMS, *_RESULT_ITEMS}
# The Agents SDK has no flags for these, only fixed words.
_AGENTS_SDK_ERROR = "An error occurred while running the tool"
_AGENTS_SDK_DENIAL = "Tool execution was not approved."

# Values of `status`, `state` or `outcome`.
_FAILED = ("error", "failed", "retried", "output-error", "OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")
_FINISHED = ("result", "output-available", "output-error")
NOT_RUN = {
    **dict.fromkeys(("denied", "output-denied", "execution-denied"), "it was denied, so the tool did not run"),
    "skipped": "it was skipped, so the tool did not run",
    "interrupted": "it was interrupted before it had a result",
}


@dataclass(slots=True)
class ToolPart:
    """A call, a result, or a call together with its result."""

    name: Json
    ids: list[Json]
    is_call: bool = False
    arguments: Json = None
    is_result: bool = False
    result: Json = None
    is_error: Json = None
    in_order: bool = False
    """Whether the format lists results in the order of their calls."""
    not_run: str = ""
    """Why the tool gave no result, if the log says so."""


def kind_of(fields: dict[str, Json]) -> str:
    kind = fields.get("part_kind") or fields.get("type")
    return snake_case(kind) if isinstance(kind, str) else ""


def tool_part(fields: dict[str, Json]) -> ToolPart | None:
    """Returns the call or result in a part whose fields come from `fields_of`, or None for another kind of part."""
    kind = kind_of(fields)
    if "state" in fields and "tool_call_id" in fields and kind.startswith(("tool_", "dynamic_tool")):
        # From version 5 on, Vercel's UI messages have the tool's name in the type.
        return _read_part({"tool_name": str(fields.get("type")).removeprefix("tool-")} | fields, "both")
    if kind in ITEM_TYPES and not fields.keys() & _BY_KEY.keys():
        return _read_item(kind, fields)
    for key in _BY_KEY:
        if isinstance(fields.get(key), dict) and fields[key]:
            return _read_keyed_part(key, fields_of(fields[key]))
    if kind.endswith(_CALL_ENDINGS):
        return _read_part(fields, "call")
    if kind.endswith(_RESULT_ENDINGS):
        return _read_part(fields, "result", failed=kind.endswith("error"))
    if kind == "retry_prompt" and "tool_name" in fields:
        return _read_part(fields, "result", failed=True)
    return None


def listed_call(entry: Json) -> ToolPart:
    """Reads an entry of a message's `tool_calls`."""
    fields = fields_of(entry)
    return _read_part(fields | fields_of(first_of(fields, "function", "custom")), "call")


def listed_result(entry: Json) -> ToolPart | None:
    """Reads an entry of a list of results. It has no type, so it must name its call."""
    fields = fields_of(entry)
    is_result = first_of(fields, *LINK_KEYS) and first_of(fields, *_RESULT_KEYS) is not None
    return _read_part(fields, "result") if is_result else None


def _ids_in(fields: dict[str, Json], *, is_call: bool) -> list[Json]:
    ids = [fields[key] for key in LINK_KEYS if key in fields]
    # Beside a link to its call, a result's `id` is its own.
    if "id" in fields and (is_call or not ids):
        ids.append(fields["id"])
    return ids


def _read_part(fields: dict[str, Json], holds: _Holds, *, failed: bool = False) -> ToolPart:
    part = ToolPart(first_of(fields, *_NAME_KEYS), _ids_in(fields, is_call=holds != "result"))
    if holds != "result":
        part.is_call, part.arguments = True, first_of(fields, *_ARGUMENT_KEYS)
    if holds == "call":
        return part
    status = str(first_of(fields, "state", "outcome", "status"))
    part.result = first_of(fields, *_RESULT_KEYS)
    part.is_error = True if failed or status in _FAILED else fields.get("is_error")
    if isinstance(output := fields.get("output"), dict) and holds == "result":
        if output.get("type") == "execution-denied":
            status = output["type"]
        elif output.keys() == {"type", "value", "providerOptions"}:
            part.result = {"type": output["type"], "value": output["value"]}
    # An empty list is a list of no blocks, except in Pydantic AI, where it is what the tool returned.
    if fields.get("content") == [] and "part_kind" not in fields:
        part.result = ""
    part.not_run = NOT_RUN.get(status, "")
    has_finished = holds == "result" or (status in _FINISHED and not fields.get("preliminary"))
    part.is_result = has_finished and not part.not_run
    return part


def _read_keyed_part(key: str, fields: dict[str, Json]) -> ToolPart:
    part = _read_part(fields, _BY_KEY[key])
    if key in ("executable_code", "code_execution_result"):
        part.name = "code_execution"
        part.arguments = {name: fields[name] for name in ("language", "code") if name in fields}
    elif key == "function_response":
        part.in_order = True
        # A response must be an object, so Google's SDKs put what the function returned under one of these keys.
        if isinstance(part.result, dict) and part.result.keys() in ({"result"}, {"output"}):
            (part.result,) = part.result.values()
    return part


def _read_item(kind: str, fields: dict[str, Json]) -> ToolPart:
    is_call = kind in _CALL_ITEMS
    part = ToolPart(fields.get("name"), _ids_in(fields, is_call=is_call), is_call)
    if is_call:
        part.name = part.name or kind
        built_in = {key: fields[key] for key in _CALL_ITEMS[kind] if key in fields}
        part.arguments = first_of(fields, "arguments", "action", "operation") or built_in
    part.result = first_of(fields, "output", "error", "results", "outputs", "tools")
    if isinstance(part.result, dict) and part.result.get("type") == "text" and "text" in part.result:
        part.result = part.result["text"]
    if kind == "tool_search_output":
        # A search that the server ran has no `call_id`, and the `id` is the output's own.
        part.name, part.ids = "tool_search_call", [fields["call_id"]] if "call_id" in fields else []
    part.is_result = not is_call or part.result is not None
    has_raised = isinstance(part.result, str) and part.result.startswith(_AGENTS_SDK_ERROR)
    part.is_error = fields.get("error") or fields.get("status") == "failed" or has_raised or None
    if part.result == _AGENTS_SDK_DENIAL:
        part.is_result, part.not_run = False, NOT_RUN["denied"]
    return part
