"""Finds the runs among JSON values, and hands each to the layout that it matches."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from nextstate.core.types import Json, Trajectory
from nextstate.traces.documents import Damage, Item
from nextstate.traces.formats import benchmark_rows, episodes, messages, screens, spans, steps
from nextstate.traces.formats.base import LogFormat, Skipped, attempt

# The first match wins, so the layouts with the loosest signs come last.
LAYOUTS = [layout for kind in (episodes, screens, steps, benchmark_rows, messages, spans) for layout in kind.LAYOUTS]
_WRAPPERS = ("data", "results", "runs", "records", "rows", "items", "trajectories", "events")


def read_values(path: Path, items: Iterable[Item | Damage]) -> Iterator[Trajectory | Skipped]:
    pieces: dict[tuple[LogFormat, str], tuple[str, list[Json]]] = {}
    array = 0

    def finished() -> Iterator[Trajectory | Skipped]:
        for (layout, _), (place, values) in pieces.items():
            yield attempt(path, place, layout.name, layout.read, values)
        pieces.clear()

    for item in items:
        if isinstance(item, Damage):
            yield Skipped(str(path), item.place, item.reason)
            continue
        # A file of arrays holds a run in each.
        if item.array != array:
            yield from finished()
            array = item.array
        for layout, place, value in _records(item.value, item.place):
            if layout is None:
                yield Skipped(str(path), place, _unrecognised(value))
            elif layout.run_of and isinstance(value, dict):
                pieces.setdefault((layout, layout.run_of(value)), (place, []))[1].append(value)
            else:
                yield attempt(path, place, layout.name, layout.read, value)
    yield from finished()


def _layout_of(value: Json) -> LogFormat | None:
    try:
        return next((layout for layout in LAYOUTS if layout.matches(value)), None) if isinstance(value, dict) else None
    except (TypeError, RecursionError):
        return None


def _records(value: Json, place: str) -> Iterator[tuple[LogFormat | None, str, Json]]:
    if layout := _layout_of(value):
        yield from ((layout, *part) for part in (layout.split(value) if layout.split else [(place, value)]))
        return
    lists = [value.get(key) for key in _WRAPPERS] if isinstance(value, dict) else [value]
    for values in (values for values in lists if isinstance(values, list)):
        if layout := next(filter(None, map(_layout_of, values)), None):
            if layout.run_of and not layout.split:
                yield layout, place, values
            else:
                for number, element in enumerate(values, 1):
                    yield from _records(element, f"{place}, record {number}")
            return
    yield None, place, value


def _unrecognised(value: Json) -> str:
    keys = f" (its keys: {', '.join(list(value)[:8])[:200]})" if isinstance(value, dict) and value else ""
    return f"not a log record in any known format{keys}"
