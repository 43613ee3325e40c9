"""Finds the runs in a JSON file, and hands each to the layout that it matches."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from nextstate.core.types import Json, Origin, Trajectory
from nextstate.traces.documents import Damage, read_json
from nextstate.traces.formats import messages
from nextstate.traces.formats.base import BadRecord, Layout, Skipped

LAYOUTS = [*messages.LAYOUTS]


def read_json_log(path: Path) -> Iterator[Trajectory | Skipped]:
    pieces: dict[tuple[Layout, int, str], tuple[str, list[Json]]] = {}
    array = 0
    for item in read_json(path):
        if isinstance(item, Damage):
            yield Skipped(str(path), item.place, item.reason)
            continue
        if item.array != array and array:
            # A file of arrays holds a run in each; finishing them as they end keeps memory flat.
            for key in [key for key in pieces if key[1] == array]:
                yield _read(path, key[0], *pieces.pop(key))
        array = item.array
        for layout, place, value in _records(item.value, item.place):
            if layout is None:
                yield Skipped(str(path), place, _unrecognised(value))
            elif layout.run_of and isinstance(value, dict):
                pieces.setdefault((layout, array, layout.run_of(value)), (place, []))[1].append(value)
            else:
                yield _read(path, layout, place, value)
    for (layout, *_), (place, values) in pieces.items():
        yield _read(path, layout, place, values)


def _layout_of(value: Json) -> Layout | None:
    return next((layout for layout in LAYOUTS if layout.matches(value)), None) if isinstance(value, dict) else None


def _records(value: Json, place: str) -> Iterator[tuple[Layout | None, str, Json]]:
    if isinstance(value, list) and (layout := next(filter(None, map(_layout_of, value)), None)):
        if layout.run_of and not layout.split:
            yield layout, place, value
        else:
            for number, element in enumerate(value, 1):
                yield from _records(element, f"{place}.{number}") if isinstance(element, dict) else ()
    elif (layout := _layout_of(value)) and layout.split:
        yield from ((layout, inner, part) for inner, part in layout.split(value))
    else:
        yield layout, place, value


def _unrecognised(value: Json) -> str:
    keys = f" (its keys: {', '.join(list(value)[:8])})" if isinstance(value, dict) and value else ""
    return f"not a log record in any known format{keys}"


def _read(path: Path, layout: Layout, place: str, value: Json) -> Trajectory | Skipped:
    try:
        return replace(layout.read(value), origin=Origin(path.name, place, layout.name))
    except BadRecord as error:
        return Skipped(str(path), place, str(error))
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        return Skipped(str(path), place, f"does not follow the {layout.name} format ({error})")
