"""Tells a log's format from its content, and reads it.

Plugins are offered each file first. A file that is not in a text format is read as JSON, and each value in it goes
to the first of `JSON_FORMATS` that matches. So does each row of a CSV file, as an object of text cells.
"""

import functools
import importlib.metadata
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.files import parse_yaml
from nextstate.core.types import Json, Origin, Trajectory
from nextstate.traces.documents import Damage, Item, UnreadableFile, is_table, open_text, read_json, read_table
from nextstate.traces.formats import (
    benchmark_rows,
    calls,
    cassettes,
    casts,
    coding_agents,
    episodes,
    evals,
    frameworks,
    messages,
    platforms,
    screens,
    spans,
    steps,
)
from nextstate.traces.formats.base import LogFormat, Skipped, read_or_skip

# The first match wins, so the formats that match most loosely come last.
JSON_FORMATS = [
    *episodes.FORMATS,
    *screens.FORMATS,
    *cassettes.FORMATS,
    *evals.FORMATS,
    *platforms.FORMATS,
    *coding_agents.FORMATS,
    *frameworks.FORMATS,
    *calls.FORMATS,
    *steps.FORMATS,
    *benchmark_rows.FORMATS,
    *messages.FORMATS,
    *spans.FORMATS,
]
_WRAPPER_KEYS = ("data", "results", "runs", "records", "rows", "items", "trajectories", "events")
PLUGIN_GROUP = "nextstate.log_formats"
_YAML_LIST_KEY = re.compile(r"^(records|messages|steps):[ \t]*\r?\n\s*- ", re.M)
Plugin = Callable[[Path], Iterable[Trajectory] | None]


@functools.cache
def _plugins() -> list[tuple[str, Plugin]]:
    found = []
    for entry in importlib.metadata.entry_points(group=PLUGIN_GROUP):
        try:
            found.append((entry.name, entry.load()))
        except Exception as error:
            raise InputError(
                f'The log format "{entry.name}" does not load ({error!r}). Mend or uninstall it.'
            ) from error
    return found


def read_log(path: Path) -> Iterator[Trajectory | Skipped]:
    """Yields a log's trajectories, and `Skipped` for each unreadable part. `path` is a file or a DroidBot folder."""
    for name, plugin in _plugins():
        try:
            if (trajectories := plugin(path)) is not None:
                for number, trajectory in enumerate(trajectories, 1):
                    yield replace(trajectory, origin=Origin(path.name, f"record {number}", name))
                return
        except Exception as error:
            yield Skipped(str(path), "rest of file", f'the log format "{name}" failed ({error!r})')
            return
    try:
        yield from _read_folder(path) if path.is_dir() else _read_file(path)
    except (UnreadableFile, InputError) as error:
        yield Skipped(str(path), "whole file", str(error).removeprefix(f"{path}, "))


def _read_folder(folder: Path) -> Iterator[Trajectory | Skipped]:
    damaged: list[Skipped] = []
    yield read_or_skip(
        folder, "whole folder", "droidbot", lambda _: screens.read_droidbot(folder, damaged.append), None
    )
    yield from damaged


def _read_file(path: Path) -> Iterator[Trajectory | Skipped]:
    with open_text(path) as source:
        head = source.read(8192)
        is_json = head.lstrip().startswith(("{", "["))
        if casts.HEADER.match(head):
            damaged: list[int] = []
            yield read_or_skip(
                path,
                "line 1",
                "asciicast",
                lambda text: casts.read_cast(text, damaged.append),
                head + source.read_all(),
            )
            yield from (Skipped(str(path), f"line {line}", "not an asciicast event, or cut off") for line in damaged)
        elif not is_json and screens.LOG_ENTRY.search(head):
            yield read_or_skip(path, "line 1", "browsergym", screens.read_browsergym, head + source.read_all())
        elif not is_json and _YAML_LIST_KEY.search(head):
            yield from _read_json_values(path, [Item(parse_yaml(head + source.read_all(), path), "line 1")])
        elif not is_json and head.count("\ufffd") > len(head) / 20:
            yield Skipped(str(path), "whole file", "not text")
        elif is_table(head):
            yield from _read_json_values(path, read_table(path))
        else:
            yield from _read_json_values(path, read_json(path))


def _read_json_values(path: Path, items: Iterable[Item | Damage]) -> Iterator[Trajectory | Skipped]:
    # Where a record is one piece of a run, the pieces are collected here by format and run id, with the first's place.
    open_runs: dict[tuple[LogFormat, str], tuple[str, list[Json]]] = {}
    current_array = 0

    def finish_open_runs() -> Iterator[Trajectory | Skipped]:
        for (log_format, _), (place, pieces) in open_runs.items():
            yield read_or_skip(path, place, log_format.name, log_format.read, pieces)
        open_runs.clear()

    for item in items:
        if isinstance(item, Damage):
            yield Skipped(str(path), item.place, item.reason)
            continue
        # A run does not continue from one top-level array into the next.
        if item.array != current_array:
            yield from finish_open_runs()
            current_array = item.array
        for log_format, place, record in _records_in(item.value, item.place):
            if log_format is None:
                yield Skipped(str(path), place, _unrecognised(record))
            elif log_format.run_id and isinstance(record, dict):
                _, pieces = open_runs.setdefault((log_format, log_format.run_id(record)), (place, []))
                pieces.append(record)
            else:
                yield read_or_skip(path, place, log_format.name, log_format.read, record)
    yield from finish_open_runs()


def _format_of(value: Json) -> LogFormat | None:
    if not isinstance(value, dict):
        return None
    try:
        return next((log_format for log_format in JSON_FORMATS if log_format.matches(value)), None)
    except (TypeError, RecursionError):
        return None


def _records_in(value: Json, place: str) -> Iterator[tuple[LogFormat | None, str, Json]]:
    """Yields each record in a value with its format and place. It looks inside lists and `{"runs": [...]}`."""
    if log_format := _format_of(value):
        records = log_format.split(value) if log_format.split else [(place, value)]
        for record_place, record in records:
            yield log_format, record_place, record
        return
    candidates = [value.get(key) for key in _WRAPPER_KEYS] if isinstance(value, dict) else [value]
    for elements in candidates:
        if not isinstance(elements, list):
            continue
        log_format = next(filter(None, map(_format_of, elements)), None)
        if log_format is None:
            continue
        if log_format.run_id and not log_format.split:
            yield log_format, place, elements  # The whole list is one run.
        else:
            for number, element in enumerate(elements, 1):
                yield from _records_in(element, f"{place}, record {number}")
        return
    yield None, place, value


def _unrecognised(value: Json) -> str:
    keys = f" (its keys: {', '.join(list(value)[:8])[:200]})" if isinstance(value, dict) and value else ""
    return f"not a log record in any known format{keys}"
