"""MLflow's traces, in versions 2 and 3 of their JSON and as the rows of `search_traces`."""

import re
from collections.abc import Iterator

from nextstate.core.types import Json
from nextstate.traces.formats.base import decoded, first_of
from nextstate.traces.formats.tracing.otel import read_span
from nextstate.traces.formats.tracing.runs import trace_format
from nextstate.traces.formats.tracing.span import container_in

_ROW_MARKS = ("request_metadata", "trace_metadata")
_NUMBERED = re.compile(r"(.+)_\d+")


def _is_trace(record: dict[str, Json]) -> bool:
    if first_of(record.get("info"), "trace_id", "request_id") and first_of(record.get("data"), "spans") is not None:
        return True
    return ("spans" in record or "trace" in record) and any(key in record for key in _ROW_MARKS)


def _split(record: dict[str, Json]) -> Iterator[tuple[Json, dict[str, Json]]]:
    # A row has its spans as a list and, from version 3 on, the whole trace as JSON too.
    whole = decoded(record.get("trace"))
    trace = whole if first_of(whole, "data") else record
    trace_id = first_of(trace.get("info") or trace, "trace_id", "request_id")
    spans = container_in(first_of(trace.get("data") or trace, "spans"))
    names = {span["name"] for span in spans}
    for span in spans:
        yield trace_id, span | {"name": _without_number(span["name"], names)}


def _without_number(name: str, names: set[str]) -> str:
    """Undoes the numbers that older versions add to a name which occurs several times in a trace."""
    numbered = _NUMBERED.fullmatch(name)
    return numbered[1] if numbered and names >= {f"{numbered[1]}_1", f"{numbered[1]}_2"} else name


FORMAT = trace_format("mlflow", _is_trace, _split, read_span, marks=("info", *_ROW_MARKS))
