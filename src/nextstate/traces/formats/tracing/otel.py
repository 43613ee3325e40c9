"""Converts an OpenTelemetry span, as OTLP, an SDK, Jaeger, Zipkin, Phoenix or Logfire writes it."""

from nextstate.core.types import Json
from nextstate.traces.formats.base import first_of
from nextstate.traces.formats.spelling import as_list, fields_of
from nextstate.traces.formats.tracing.span import KIND, Event, Span, container_in, present, time_of, unquoted

_STARTS = ("start_time_unix_nano", "start_time", "start_timestamp", "timestamp")
_ENDS = ("end_time_unix_nano", "end_time", "end_timestamp")
_STATUS_CODES = ("status_code", "otel_status_code")
_STATUS_MESSAGES = ("status_message", "otel_status_message", "exception_message")
_COLUMN_PREFIX = "attributes."
_NAMESPACES = ("llm", "tool", "input", "output", "openinference", "gen_ai", "ai", "gcp", "traceloop", "error")
# What is under these names is a tool's or a model's own data, and not more attributes.
_PAYLOADS = ("value", "json_schema", "parameters", "arguments", "args", "result", "messages", "definitions", "content")


def span_id_of(record: dict[str, Json]) -> Json:
    id = first_of(record, "spanId", "spanID", "span_id", "SpanId", "context.span_id")
    if id is None and "traceId" in record and ("localEndpoint" in record or "attributes" in record):
        return record.get("id")
    return id or first_of(record.get("context"), "span_id", "spanId")


def trace_id_of(record: dict[str, Json]) -> str:
    id = first_of(record, "traceId", "traceID", "trace_id", "TraceId", "context.trace_id")
    return str(id or first_of(record.get("context"), "trace_id", "traceId"))


def read_span(record: dict[str, Json]) -> Span:
    fields = fields_of(record)
    attributes = attributes_in(first_of(fields, "attributes", "span_attributes", "tags"))
    for key, value in record.items():
        if key.startswith(_COLUMN_PREFIX) and value not in (None, ""):
            name = key.removeprefix(_COLUMN_PREFIX)
            is_nested = name in _NAMESPACES or name.startswith("llm.")
            _add_attribute(attributes, name, container_in(value) if is_nested else value)
    if "span_kind" in fields:
        attributes.setdefault(KIND, fields["span_kind"])
    listed = container_in(first_of(fields, "events", "span_events", "otel_events", "logs"))
    events = [_read_event(event) for event in as_list(listed) if isinstance(event, dict)]
    for event in events:
        if event.name.startswith(("gen_ai.client.", "gen_ai.content.")):
            attributes = event.attributes | attributes
    start = time_of(first_of(fields, *_STARTS))
    return Span(
        id=str(span_id_of(record)),
        parent_id=_parent_id(fields),
        name=str(first_of(fields, "name", "operation_name", "span_name") or ""),
        start=start,
        end=time_of(first_of(fields, *_ENDS)) or start + time_of(fields.get("duration")),
        attributes=attributes,
        events=events,
        failed=_has_failed(fields, attributes),
        status_message=_status_message(fields, attributes),
    )


def attributes_in(listed: Json) -> dict[str, Json]:
    """Reads attributes from a list of keys and values, or from an object, which may be nested at the dots."""
    listed = container_in(listed) or {}
    if not isinstance(listed, dict):
        listed = {pair["key"]: pair.get("value") for pair in listed if isinstance(pair, dict)}
    attributes: dict[str, Json] = {}
    for key, value in listed.items():
        _add_attribute(attributes, key, _without_type(value))
    return attributes


def _add_attribute(attributes: dict[str, Json], key: str, value: Json) -> None:
    # MLflow writes every value as JSON.
    attributes[key] = unquoted(value) if key.startswith("mlflow.") else value
    if not isinstance(value, dict | list) or key.partition(".")[0] not in _NAMESPACES:
        return
    if key.rpartition(".")[2] not in _PAYLOADS:
        for name, part in value.items() if isinstance(value, dict) else enumerate(value):
            _add_attribute(attributes, f"{key}.{name}", part)


def _without_type(value: Json) -> Json:
    """Removes the type that OTLP wraps around each value, as in `{"intValue": "3"}`."""
    if not (isinstance(value, dict) and len(value) == 1):
        return value
    ((kind, inner),) = value.items()
    match kind.removesuffix("Value").removesuffix("_value") if kind.endswith("alue") else "":
        case "string" | "bool" | "double" | "bytes":
            return inner
        case "int":
            return int(inner)
        case "array":
            return [_without_type(item) for item in inner.get("values", [])]
        case "kvlist":
            return {pair["key"]: _without_type(pair.get("value")) for pair in inner.get("values", [])}
    return value


def _read_event(record: dict[str, Json]) -> Event:
    attributes = attributes_in(first_of(record, "attributes", "fields"))
    name = first_of(record, "name", "event_name") or attributes.get("event")
    return Event(str(name), attributes)


def _parent_id(fields: dict[str, Json]) -> str:
    references = as_list(fields.get("references"))
    parent = references[0] if references else fields.get("parent_span_context")
    return str(first_of(fields, "parent_span_id", "parent_id") or first_of(parent, "spanID", "spanId") or "")


def _has_failed(fields: dict[str, Json], attributes: dict[str, Json]) -> bool:
    status = fields.get("status")
    code = first_of(status, "code", "status_code", "statusCode") if isinstance(status, dict) else status
    code = code or first_of(fields, *_STATUS_CODES) or attributes.get("otel.status_code")
    if code in (2, "2") or "ERROR" in str(code).upper():
        return True
    return attributes.get("error") in (True, "true") or str(fields.get("is_exception")).lower() == "true"


def _status_message(fields: dict[str, Json], attributes: dict[str, Json]) -> str:
    message = first_of(fields.get("status"), "message", "description") or first_of(present(fields), *_STATUS_MESSAGES)
    return str(message or attributes.get("otel.status_description") or "")
