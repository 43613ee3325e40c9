"""Langfuse's traces and observations: a trace's JSON, the lists of its API, and its batch exports."""

from collections.abc import Iterator

from nextstate.core.types import Json, Trajectory
from nextstate.traces.formats.base import BadRecord, decoded, first_of
from nextstate.traces.formats.spelling import as_list, fields_of
from nextstate.traces.formats.tracing.otel import attributes_in
from nextstate.traces.formats.tracing.runs import trace_format
from nextstate.traces.formats.tracing.span import INPUT, KIND, OUTPUT, Span, present, time_of, unquoted
from nextstate.traces.formats.tracing.trace import read_trace

_TYPES = ("SPAN", "EVENT", "GENERATION", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")
_TRACE_MARKS = ("observations", "bookmarked", "htmlPath", "html_path")
_WHOLE_TRACE = "langfuse.trace"


def _is_observation(record: dict[str, Json]) -> bool:
    has_trace = "traceId" in record or "trace_id" in record
    has_start = "startTime" in record or "start_time" in record
    return has_trace and has_start and "id" in record and unquoted(record.get("type")) in _TYPES


def _observations_in(record: dict[str, Json]) -> list[dict[str, Json]]:
    listed = record.get("observations") or first_of(record.get("trace"), "observations")
    # The API's list of traces has only the ids of the observations.
    return [entry for entry in as_list(listed) if isinstance(entry, dict)]


def _is_trace(record: dict[str, Json]) -> bool:
    if any(first_of(entry, "type") in _TYPES for entry in _observations_in(record)):
        return True
    return record.keys() >= {"id", "timestamp", "tags"} and any(key in record for key in _TRACE_MARKS)


def _split(record: dict[str, Json]) -> Iterator[tuple[Json, dict[str, Json]]]:
    if _is_observation(record):
        yield unquoted(first_of(record, "traceId", "trace_id")), record
        return
    trace = record["trace"] if isinstance(record.get("trace"), dict) else record
    if trace_id := unquoted(trace.get("id")):
        yield trace_id, trace
    for observation in _observations_in(record):
        yield first_of(observation, "traceId", "trace_id") or trace_id, observation


def _read_span(record: dict[str, Json]) -> Span:
    # Older CSV exports write each cell as JSON, so text has a second pair of quotes.
    fields = present({key: unquoted(value) for key, value in fields_of(record).items()})
    attributes = _original_attributes(decoded(fields.get("metadata")))
    attributes |= present({INPUT: unquoted(fields.get("input")), OUTPUT: fields.get("output")})
    is_trace = fields.get("type") not in _TYPES
    if is_trace:
        attributes = {key: attributes[key] for key in (INPUT, OUTPUT) if key in attributes} | {_WHOLE_TRACE: True}
    else:
        attributes[KIND] = fields["type"]
    return Span(
        id=f"trace {fields['id']}" if is_trace else str(fields["id"]),
        parent_id=str(fields.get("parent_observation_id", "")),
        name="" if is_trace else str(fields.get("name", "")),
        start=time_of(first_of(fields, "start_time", "timestamp")),
        end=time_of(fields.get("end_time")),
        attributes=attributes,
        failed=fields.get("level") == "ERROR",
        status_message=str(fields.get("status_message", "")),
    )


def _original_attributes(metadata: Json) -> dict[str, Json]:
    """Returns the attributes of a span that reached Langfuse through OpenTelemetry."""
    if not isinstance(metadata, dict):
        return {}
    nested = decoded(metadata.get("attributes"))
    flat = {key.removeprefix("attributes."): value for key, value in metadata.items() if key.startswith("attributes.")}
    return attributes_in(flat | nested if isinstance(nested, dict) else flat)


def _read(spans: list[Span]) -> Trajectory:
    run = read_trace(spans)
    if not run.turns and all(span.get(_WHOLE_TRACE) for span in spans):
        raise BadRecord("it is a Langfuse trace without its observations, which hold the calls. Save those")
    return run


FORMAT = trace_format(
    "langfuse",
    lambda value: _is_observation(value) or _is_trace(value),
    _split,
    _read_span,
    _read,
    marks=("startTime", "start_time", "trace", *_TRACE_MARKS),
)
