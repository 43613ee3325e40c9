"""Traces of spans, in the OpenTelemetry GenAI and OpenInference conventions, in any envelope."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from nextstate.core.types import Action, Json, Tool, Trajectory
from nextstate.traces.formats.base import BadRecord, LogFormat, decoded, first_of
from nextstate.traces.formats.conversation import Conversation, Speaker, arguments_of, text_of
from nextstate.traces.formats.tools import read_tool, read_tools

_ENVELOPES = (
    "resourceSpans",
    "resource_spans",
    "batches",
    "scopeSpans",
    "scope_spans",
    "instrumentationLibrarySpans",
    "spans",
    "data",
    "trace",
    "traces",
)
_ARGUMENTS = ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "input.value", "traceloop.entity.input")
_RESULTS = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "output.value", "traceloop.entity.output")
_INDEXED_MESSAGE = re.compile(r"(llm\.input_messages\.\d+\.message|gen_ai\.prompt\.\d+)\.role")
_INDEXED_TOOL = re.compile(r"llm\.tools\.\d+\.tool\.json_schema|(llm\.request\.functions\.\d+)\.name")
_NO_CONTENT = (
    "its tool spans hold no results. Turn content capture on and record again: set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true (SPAN_ONLY in newer instrumentations), "
    "or for OpenInference unset OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS"
)


@dataclass(frozen=True)
class _Span:
    name: str
    start: tuple[int, str]
    attributes: dict[str, Json]
    failed: bool


def _is_span(value: Json) -> bool:
    has_id = first_of(value, "spanId", "spanID", "span_id") or first_of(first_of(value, "context"), "span_id")
    return has_id is not None


def _spans_in(value: Json, depth: int = 0) -> Iterator[dict[str, Json]]:
    if isinstance(value, dict) and _is_span(value):
        yield value
    elif depth < 10 and isinstance(value, dict | list):
        parts = value if isinstance(value, list) else [value[key] for key in _ENVELOPES if key in value]
        for part in parts:
            yield from _spans_in(part, depth + 1)


def _trace_of(span: dict[str, Json]) -> str:
    return str(first_of(span, "traceId", "traceID", "trace_id") or first_of(span.get("context"), "trace_id"))


def _unwrapped(value: Json) -> Json:
    """Removes the type that OTLP wraps around each value, as in `{"intValue": "3"}`."""
    if not (isinstance(value, dict) and len(value) == 1 and next(iter(value)).endswith(("Value", "_value"))):
        return value
    ((kind, inner),) = value.items()
    if kind.startswith("array"):
        return [_unwrapped(item) for item in inner.get("values", [])]
    if kind.startswith("kvlist"):
        return {pair["key"]: _unwrapped(pair.get("value")) for pair in inner.get("values", [])}
    return int(inner) if kind.startswith("int") else inner


def _read_span(raw: dict[str, Json]) -> _Span:
    listed = decoded(first_of(raw, "attributes", "tags")) or {}
    attributes = listed if isinstance(listed, dict) else {pair["key"]: _unwrapped(pair.get("value")) for pair in listed}
    start = str(first_of(raw, "startTimeUnixNano", "start_time_unix_nano", "startTime", "start_time") or "")
    status = (
        first_of(raw.get("status"), "code", "status_code")
        or raw.get("status_code")
        or attributes.get("otel.status_code")
    )
    failed = (
        status == 2 or "ERROR" in str(status).upper() or "error.type" in attributes or attributes.get("error") is True
    )
    return _Span(
        str(first_of(raw, "name", "operationName")), (int(start) if start.isdecimal() else 0, start), attributes, failed
    )


def _is_tool(span: _Span) -> bool:
    kinds = ("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind")
    return any(span.attributes.get(kind) in ("execute_tool", "TOOL", "tool") for kind in kinds)


def _read_trace(raw_spans: list[Json]) -> Trajectory:
    unique = {str(first_of(raw, "spanId", "spanID", "span_id") or raw["context"]["span_id"]): raw for raw in raw_spans}
    spans = sorted(map(_read_span, unique.values()), key=lambda span: span.start)
    conversation = Conversation()
    openings = (_opening_messages(span.attributes) for span in spans)
    for speaker, text in next(filter(None, openings), []):
        conversation.say(speaker, text)
    tools = {tool.name: tool for span in spans for tool in _declared_tools(span.attributes)}
    calls = [span for span in spans if _is_tool(span)]
    for span in calls:
        result = first_of(span.attributes, *_RESULTS)
        if result not in (None, "__REDACTED__"):
            name = str(
                first_of(span.attributes, "gen_ai.tool.name", "tool.name") or span.name.removeprefix("execute_tool ")
            )
            arguments = arguments_of(first_of(span.attributes, *_ARGUMENTS))
            conversation.turn(Action(name, arguments), result, is_error=span.failed or None)
            if name not in tools and (schema := span.attributes.get("tool.parameters")):
                definition = {
                    "name": name,
                    "description": span.attributes.get("tool.description"),
                    "parameters": schema,
                }
                tools |= {tool.name: tool for tool in read_tools([definition])}
    trajectory = conversation.trajectory(tools=tuple(tools.values()))
    if calls and not trajectory.turns:
        raise BadRecord(_NO_CONTENT)
    return trajectory


def _opening_messages(attributes: dict[str, Json]) -> list[tuple[Speaker, str]]:
    """Returns the system prompt and the user's messages from the span of a model call."""
    messages = decoded(attributes.get("gen_ai.input.messages"))
    said = (
        [(message.get("role"), first_of(message, "parts", "content")) for message in messages]
        if isinstance(messages, list)
        else []
    )
    for key, role in attributes.items():
        if indexed := _INDEXED_MESSAGE.fullmatch(key):
            said.append(
                (role, first_of(attributes, f"{indexed[1]}.content", f"{indexed[1]}.contents.0.message_content.text"))
            )
    return [(role, text_of(content)) for role, content in said if role in ("system", "user")]


def _declared_tools(attributes: dict[str, Json]) -> Iterator[Tool]:
    yield from read_tools(attributes.get("gen_ai.tool.definitions"))
    for key, value in attributes.items():
        if indexed := _INDEXED_TOOL.fullmatch(key):
            parts = {part: attributes.get(f"{indexed[1]}.{part}") for part in ("name", "description", "parameters")}
            if tool := read_tool(parts if indexed[1] else value):
                yield tool


def _split(envelope: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    return ((f"trace {_trace_of(span)}", span) for span in _spans_in(envelope))


FORMATS = [LogFormat("spans", lambda value: any(_spans_in(value)), _read_trace, split=_split, run_id=_trace_of)]
