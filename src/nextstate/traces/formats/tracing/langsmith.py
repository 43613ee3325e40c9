"""LangSmith's runs, as a flat list or as trees with `child_runs`."""

from collections.abc import Iterator

from nextstate.core.types import Json
from nextstate.traces.formats.base import first_of
from nextstate.traces.formats.spelling import as_list, fields_of
from nextstate.traces.formats.tracing.runs import trace_format
from nextstate.traces.formats.tracing.span import INPUT, KIND, OUTPUT, Span, container_in, present, time_of


def _is_run(record: dict[str, Json]) -> bool:
    if "run_type" not in record and "runType" not in record:
        return False
    fields = fields_of(record)
    has_id = "id" in fields or "run_id" in fields
    return has_id and bool(fields.keys() & {"inputs", "outputs", "dotted_order", "child_runs"})


def _id_of(fields: dict[str, Json]) -> str:
    return str(first_of(fields, "id", "run_id"))


def _split(record: dict[str, Json], trace_id: Json = None) -> Iterator[tuple[Json, dict[str, Json]]]:
    fields = present(fields_of(record))
    # A dotted order is the start time and the id of each run from the root down.
    root_id = str(fields.get("dotted_order", "")).partition(".")[0].partition("Z")[2]
    trace_id = trace_id or fields.get("trace_id") or root_id or fields.get("parent_run_id") or _id_of(fields)
    yield trace_id, fields
    for child in as_list(container_in(fields.get("child_runs"))):
        yield from _split({"parent_run_id": _id_of(fields)} | present(child), trace_id)


def _read_span(fields: dict[str, Json]) -> Span:
    extra = container_in(fields.get("extra"))
    attributes = {
        KIND: fields["run_type"],
        INPUT: container_in(fields.get("inputs")),
        "tool_call_id": first_of(extra, "tool_call_id"),
        "llm.invocation_parameters": first_of(extra, "invocation_params"),
    }
    return Span(
        id=_id_of(fields),
        parent_id=str(fields.get("parent_run_id", "")),
        name=str(fields.get("name", "")),
        start=time_of(fields.get("start_time")),
        end=time_of(fields.get("end_time")),
        attributes=present(attributes) | {OUTPUT: _output_of(fields)},
        failed="error" in fields or fields.get("status") == "error",
        status_message=str(fields.get("error", "")),
    )


def _output_of(fields: dict[str, Json]) -> Json:
    """Returns what the run returned. LangSmith puts it under one key unless it is an object already."""
    outputs = container_in(fields.get("outputs"))
    if isinstance(outputs, dict) and outputs.keys() in ({"output"}, {"outputs"}):
        (output,) = outputs.values()
        return "" if output is None else output
    return outputs or None


FORMAT = trace_format("langsmith", _is_run, _split, _read_span, marks=("run_type", "runType"))
