"""Finds the call in a tool's span, wherever its instrumentation puts the name, the arguments and the result."""

import re
from dataclasses import dataclass

from nextstate.core.types import Json
from nextstate.traces.formats.base import decoded, first_of
from nextstate.traces.formats.parts import tool_part
from nextstate.traces.formats.spelling import as_list, fields_of
from nextstate.traces.formats.tracing.span import INPUT_KEYS, OUTPUT_KEYS, Span, unquoted

_ADK_ARGUMENTS = "gcp.vertex.agent.tool_call_args"
_ADK_RESULT = "gcp.vertex.agent.tool_response"
_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "mcp.tool.name", "traceloop.entity.name")
_IDS = ("gen_ai.tool.call.id", "ai.toolCall.id", "tool.id", "tool_call.id", "tool_call_id")
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "tool_arguments",  # Pydantic AI, before version 3 of its instrumentation
    "ai.toolCall.args",
    "ai.toolCall.input",
    _ADK_ARGUMENTS,
    "gen_ai.tool.arguments",
    "gen_ai.tool.args",
    "gen_ai.tool.input",
    *INPUT_KEYS,
)
_RESULTS = (
    "gen_ai.tool.call.result",
    "tool_response",
    "ai.toolCall.result",
    "ai.toolCall.output",
    _ADK_RESULT,
    "gen_ai.tool.result",
    "gen_ai.tool.output",
    "gen_ai.output",
    *OUTPUT_KEYS,
)
_TOOL_MARKS = ("tool_arguments", "tool_response", "ai.toolCall.name", _ADK_ARGUMENTS)
_WRITTEN_AS_JSON = ("ai.toolCall.name", "traceloop.entity.output")
_NAME_PREFIX = re.compile(r"execute_tool |running tool\b:? ?|ai\.toolCall\b ?|tools/call |Function: |Tool: ")
# These spans group calls, or mark something that no tool did.
_SYNTHETIC = re.compile(r"\(merged( tools)?\)|running (tools|\d+ tools?)|handoff to .*")
_HIDDEN = ("__REDACTED__", "<not specified>", "<not serializable>", {"result": "<not specified>"})
_FAILURE_MARKS = ("gen_ai.tool.status", "langfuse.observation.level")
# Frameworks raise these to pause a run, so they are not the tool's answer.
_PAUSE = re.compile(r"([\w.]+\.)?(GraphInterrupt|ParentCommand|CallDeferred|ApprovalRequired)\b")
_STACK_TRACE = re.compile(r"(?<=.)Traceback \(most recent call last\):|\n\n\w*Error: .*\n +at |\n +at ")
_PRINTED_EXCEPTION = re.compile(r"""\w+\((['"])([^\\]*)\1\)""")


@dataclass(eq=False)
class SpanCall:
    """A call as its span has it. The arguments and the result are None if they were not recorded."""

    span: Span
    name: str
    id: str
    arguments: Json
    result: Json
    failed: bool
    error: str
    """The message of what the tool raised."""
    is_hidden: bool
    """Whether the instrumentation wrote a marker in place of the arguments or the result."""
    is_paused: bool


def is_tool_span(span: Span) -> bool:
    is_tool = span.kind == "tool" or span.get(*_TOOL_MARKS) is not None
    if not is_tool and (span.kind in ("model", "agent") or not _NAME_PREFIX.match(span.name)):
        return False
    if str(span.get("logfire.msg")).startswith("running output function") and not span.get(*_IDS):
        return False
    return not _SYNTHETIC.fullmatch(_name_of(span))


def read_call(span: Span) -> SpanCall:
    arguments, result = _arguments_of(span), _result_of(span)
    if span.get(_ADK_ARGUMENTS) == span.get(_ADK_RESULT) == "{}":
        arguments = result = _HIDDEN[0]  # ADK writes both as empty objects when it is told to leave content out.
    is_hidden = arguments in _HIDDEN or result in _HIDDEN
    result = None if result in _HIDDEN else result
    exception = span.event("exception")
    is_marked = str(span.get(*_FAILURE_MARKS)).lower() == "error" or bool(span.get("error.type"))
    id = span.get(*_IDS)
    pause = _PAUSE.match(str(exception.get("exception.type") or span.status_message))
    return SpanCall(
        span=span,
        name=_name_of(span),
        id="" if id is None or id in _HIDDEN else str(unquoted(id)),
        arguments=None if arguments in _HIDDEN else arguments,
        result=result,
        # A tool may catch an exception that its span records, and answer all the same.
        failed=span.failed or is_marked or (bool(exception) and result is None),
        error=_error_of(span),
        is_hidden=is_hidden,
        is_paused=bool(pause or span.get("pydantic_ai.tool.deferral.name")),
    )


def _name_of(span: Span) -> str:
    if name := span.get(*_NAMES):
        return str(name)
    if span.name == "Function: {name}":  # Logfire names a span by the template of its message.
        return str(span.get("name") or "")
    prefix = _NAME_PREFIX.match(span.name)
    return span.name[prefix.end() :] if prefix else span.name


def _arguments_of(span: Span) -> Json:
    arguments = span.get(*_ARGUMENTS)
    if arguments is None:
        arguments = span.event("gen_ai.tool.message").get("content")
    if arguments is None:
        arguments = span.get("gen_ai.input.messages")
    # A platform may have taken the span's events, in the form of messages, as its input.
    message = _only_tool_message(arguments)
    if part := tool_part(_only_part(message)):
        return part.arguments
    return message.get("content", arguments)


def _result_of(span: Span) -> Json:
    result = span.get(*_RESULTS)
    if span.get(_ADK_RESULT) is not None:
        return _without_adk_wrapper(result)
    if span.get(*_WRITTEN_AS_JSON) is not None:
        return unquoted(result)
    if result is None:
        result = span.event("gen_ai.choice") or span.get("gen_ai.output.messages")
    elif span.get("gen_ai.system", "gen_ai.provider.name") != "strands-agents":
        return result
    return _from_message(result)


def _without_adk_wrapper(result: Json) -> Json:
    value = decoded(result)
    if isinstance(value, dict) and value.keys() == {"result"}:
        return "" if value["result"] is None else value["result"]
    return result


def _from_message(result: Json) -> Json:
    """Returns a result that is written as a message, or as a list of content blocks, as Strands does."""
    value = decoded(result)
    if isinstance(value, dict) and "message" in value and value.keys() <= {"message", "id"}:
        value = decoded(value["message"])
    elif part := tool_part(_only_part(_only_tool_message(value))):
        value = part.result
    elif not isinstance(value, list):
        return result
    return "" if value == [] else value


def _only_tool_message(value: Json) -> dict[str, Json]:
    messages = as_list(decoded(value) if isinstance(value, str) and value.startswith("[") else value)
    is_message = isinstance(value, str | list) and len(messages) == 1 and first_of(messages[0], "role") == "tool"
    return messages[0] if is_message else {}


def _only_part(message: dict[str, Json]) -> dict[str, Json]:
    parts = as_list(message.get("parts"))
    return fields_of(parts[0]) if len(parts) == 1 else {}


def _error_of(span: Span) -> str:
    """Returns an exception's message without its stack trace, or else its type."""
    exception = span.event("exception") or span.attributes
    if message := exception.get("exception.message"):
        return str(message)
    status = span.status_message or str(span.get("langfuse.observation.status_message", "error.message") or "")
    if status.startswith("Traceback (most recent call last):"):
        return status.strip().rpartition("\n")[2]
    status = _STACK_TRACE.split(status, maxsplit=1)[0].strip()
    if printed := _PRINTED_EXCEPTION.fullmatch(status):
        return printed[2]
    return status or str(exception.get("exception.type") or span.get("error.type") or "")
