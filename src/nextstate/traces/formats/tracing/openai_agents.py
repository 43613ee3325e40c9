"""The traces that the OpenAI Agents SDK exports, from Python or JavaScript."""

from collections.abc import Iterator

from nextstate.core.types import Json
from nextstate.traces.formats.base import decoded, first_of
from nextstate.traces.formats.spelling import as_list, fields_of
from nextstate.traces.formats.tracing.runs import trace_format
from nextstate.traces.formats.tracing.span import INPUT, KIND, OUTPUT, Span, present, time_of

_KINDS = {"function": "tool", "generation": "llm", "response": "llm", "agent": "agent"}
_TOOLS = "gen_ai.tool.definitions"


def _is_span(record: dict[str, Json]) -> bool:
    return first_of(first_of(record, "span_data", "spanData"), "type") is not None


def _matches(record: dict[str, Json]) -> bool:
    return _is_span(record) or (record.get("object") == "trace" and "workflow_name" in record)


def _split(record: dict[str, Json]) -> Iterator[tuple[Json, dict[str, Json]]]:
    # The record of the trace itself holds nothing to read, unless a processor has put the spans into it.
    for span in [record] if _is_span(record) else as_list(record.get("spans")):
        yield first_of(span, "trace_id", "traceId") or record.get("id"), span


def _read_span(record: dict[str, Json]) -> Span:
    fields = fields_of(record)
    data = fields_of(fields["span_data"])
    # JavaScript keeps the content of a response under names that its own exporter leaves out.
    response = first_of(data, "_response", "response")
    output = data.get("output") if response is None else response
    attributes = present({INPUT: first_of(data, "input", "_input"), _TOOLS: first_of(response, "tools")})
    attributes[KIND] = _KINDS.get(data["type"], "other")
    error = fields.get("error")
    # JavaScript writes empty strings where it leaves content out.
    if output or data.get("input"):
        attributes[OUTPUT] = _mcp_blocks(output) if data.get("mcp_data") else output
    return Span(
        id=str(first_of(fields, "id", "span_id")),
        parent_id=str(fields.get("parent_id", "")),
        name=str(data.get("name", "")),
        start=time_of(fields.get("started_at")),
        end=time_of(fields.get("ended_at")),
        attributes=attributes,
        failed=bool(error),
        status_message=str(first_of(first_of(error, "data"), "error") or first_of(error, "message") or ""),
    )


def _mcp_blocks(output: Json) -> Json:
    """The SDK writes an MCP tool's content as JSON: one block, or a list of them."""
    blocks = as_list(decoded(output))
    return blocks if blocks and all(first_of(block, "type") == "text" for block in blocks) else output


FORMAT = trace_format(
    "openai-agents-trace", _matches, _split, _read_span, marks=("span_data", "spanData", "workflow_name")
)
