"""Sorts a file's spans into runs. A trace is a run, unless it only carries on the conversation of an earlier one."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator

from nextstate.core.types import Json, Trajectory
from nextstate.traces.documents import Item
from nextstate.traces.formats.base import RECORD_ERRORS, LogFormat, first_of
from nextstate.traces.formats.tracing.history import exchanges_in, marks_of
from nextstate.traces.formats.tracing.span import Span
from nextstate.traces.formats.tracing.tool_spans import is_tool_span
from nextstate.traces.formats.tracing.trace import read_trace

SpanReader = Callable[[dict[str, Json]], Span]


class _Trace:
    def __init__(self, place: str, read_span: SpanReader) -> None:
        self.place = place
        self.records: list[Json] = []
        self.continuations: list[_Trace] = []
        self._read_span = read_span

    @functools.cached_property
    def spans(self) -> list[Span]:
        """The spans in the order of their starts. One that was exported twice counts once."""
        unique = {span.id: span for span in map(self._read_span, self.records)}
        return sorted(unique.values(), key=lambda span: span.start)

    @functools.cached_property
    def has_tool_spans(self) -> bool:
        return any(map(is_tool_span, self.spans))


def trace_format(
    name: str,
    matches: Callable[[dict[str, Json]], bool],
    split: Callable[[dict[str, Json]], Iterable[tuple[Json, dict[str, Json]]]],
    read_span: SpanReader,
    read: Callable[[list[Span]], Trajectory] = read_trace,
    *,
    marks: tuple[str, ...] = (),
) -> LogFormat:
    """Describes a format of spans. `split` yields each span's record in an object, after the id of its trace."""

    def split_with_places(value: dict[str, Json]) -> Iterator[tuple[str, Json]]:
        return ((f"trace {trace_id}", record) for trace_id, record in split(value))

    def read_run(trace: _Trace) -> Trajectory:
        return read([span for part in (trace, *trace.continuations) for span in part.spans])

    group = functools.partial(_runs, read_span)
    return LogFormat(name, matches, read_run, split=split_with_places, group=group, marks=marks)


def _runs(read_span: SpanReader, items: list[Item]) -> Iterator[Item]:
    traces: dict[str, _Trace] = {}
    for item in items:
        if item.place not in traces:
            traces[item.place] = _Trace(item.place, read_span)
        traces[item.place].records.append(item.value)
    joined = _join_continuations(list(traces.values()))
    return (Item(trace, trace.place) for trace in traces.values() if trace not in joined)


def _join_continuations(traces: list[_Trace]) -> set[_Trace]:
    """Adds each trace without tool spans to the run whose messages it repeats, and returns those that were added.

    Where each model call is a trace of its own, every call in the history would otherwise be read again and again.
    """
    readable = []
    for trace in traces:
        # A broken trace is reported when it is read.
        with contextlib.suppress(*RECORD_ERRORS):
            readable.append((trace.spans[0].start, trace))
    if len(readable) < 2 or all(trace.has_tool_spans for _, trace in readable):
        return set()
    joined = set()
    by_history: dict[int, list[_Trace]] = {}
    for _, trace in sorted(readable, key=lambda entry: entry[0]):
        with contextlib.suppress(*RECORD_ERRORS):
            if not (exchanges := exchanges_in(trace.spans)):
                continue
            run = trace
            if not trace.has_tool_spans:
                prefixes = _prefix_hashes(exchanges[0].sent)[:-1]
                if earlier := next(filter(None, map(by_history.get, reversed(prefixes))), None):
                    run = earlier.pop()
                    run.continuations.append(trace)
                    joined.add(trace)
            by_history.setdefault(_prefix_hashes(exchanges[-1].sent)[-1], []).append(run)
    return joined


def _prefix_hashes(messages: list[Json]) -> list[int]:
    """Returns a hash of the first message, of the first two, and so on, without the system prompt."""
    hashes: list[int] = []
    for message in messages:
        if first_of(message, "role") not in ("system", "developer"):
            hashes.append(hash((*hashes[-1:], *marks_of(message))))
    return hashes
