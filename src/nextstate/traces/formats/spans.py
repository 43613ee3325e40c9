"""Traces of OpenTelemetry spans, in any envelope or as a flat list."""

from collections.abc import Iterator

from nextstate.core.types import Json
from nextstate.traces.formats.tracing.otel import read_span, span_id_of, trace_id_of
from nextstate.traces.formats.tracing.runs import trace_format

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


def _spans_in(value: Json, depth: int = 0) -> Iterator[tuple[str, dict[str, Json]]]:
    if isinstance(value, dict) and span_id_of(value) is not None:
        yield trace_id_of(value), value
        yield from _spans_in(value.get("children"))
    elif depth < 10 and isinstance(value, dict | list):
        parts = value if isinstance(value, list) else [value[key] for key in _ENVELOPES if key in value]
        for part in parts:
            yield from _spans_in(part, depth + 1)


FORMATS = [trace_format("spans", lambda value: any(_spans_in(value)), _spans_in, read_span)]
