"""Tells a log's format from its content, and reads it.

Plugins are offered each file first. A file that is not in a text format is read as JSON, and each value in it goes
to the first of `json_formats` that matches. So does each row of a CSV file, as an object of text cells.
"""

import functools
import importlib.metadata
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.files import parse_yaml
from nextstate.core.types import Json, Origin, Trajectory
from nextstate.traces.documents import Damage, Item, UnreadableFile, header_in, open_text, read_json, read_table
from nextstate.traces.formats import (
    benchmark_rows,
    calls,
    cassettes,
    casts,
    codex,
    episodes,
    evals,
    frameworks,
    gemini_cli,
    http_logs,
    messages,
    opencode,
    platforms,
    screens,
    spans,
    steps,
)
from nextstate.traces.formats.base import RECORD_ERRORS, Doubt, Guessed, LogFormat, Skipped, read_or_skip, reason_for
from nextstate.traces.formats.call_fields import NO_PATHS, FieldPaths, how_to_map

_WRAPPER_KEYS = (
    *("data", "results", "runs", "records", "rows", "items", "trajectories", "events"),
    *("sessions", "episodes", "logs", "entries"),
)
PLUGIN_GROUP = "nextstate.log_formats"
_YAML_LIST_KEY = re.compile(r"^(records|messages|steps|interactions):[ \t]*\r?\n\s*- ", re.M)
Plugin = Callable[[Path], Iterable[Trajectory] | None]


class _Formats:
    """Formats in the order that they are tried. An object is offered only to those that its keys do not rule out."""

    def __init__(self, formats: list[LogFormat]) -> None:
        self._formats = formats
        self._marks = frozenset(mark for log_format in formats for mark in log_format.marks)
        self._candidates = functools.lru_cache(maxsize=1024)(self._allowed_by)

    def _allowed_by(self, keys: frozenset[str]) -> list[LogFormat]:
        return [entry for entry in self._formats if not entry.marks or keys.intersection(entry.marks)]

    def match(self, value: Json) -> LogFormat | None:
        if not isinstance(value, dict):
            return None
        try:
            for log_format in self._candidates(self._marks.intersection(value)):
                if log_format.matches(value):
                    return log_format
        except RECORD_ERRORS:
            return None
        return None


@functools.cache
def json_formats(paths: FieldPaths) -> _Formats:
    """Returns the formats in the order that they are tried. Those that match most loosely come last."""
    rows, left_over_rows = calls.formats_for(paths)
    formats = [
        *episodes.FORMATS,
        *screens.FORMATS,
        *http_logs.FORMATS,
        *cassettes.FORMATS,
        *evals.FORMATS,
        *platforms.FORMATS,
        *codex.FORMATS,
        *gemini_cli.FORMATS,
        *opencode.FORMATS,
        *frameworks.FORMATS,
        rows,
        *steps.FORMATS,
        *benchmark_rows.FORMATS,
        *messages.FORMATS,
        *spans.FORMATS,
        left_over_rows,
    ]
    return _Formats([rows, *formats] if "tool" in paths else formats)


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


def read_log(path: Path, paths: FieldPaths = NO_PATHS) -> Iterator[Trajectory | Skipped]:
    """Yields a log's trajectories, and `Skipped` for each unreadable part. `path` is a file, or a folder of one log."""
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
        yield from (_read_folder if path.is_dir() else _read_file)(path, json_formats(paths))
    except (UnreadableFile, InputError) as error:
        yield Skipped(str(path), "whole file", str(error).removeprefix(f"{path}, "))


def is_one_log(folder: Path) -> bool:
    """Says whether a folder's files are the pieces of one log, and so cannot be read one by one."""
    return screens.is_droidbot(folder) or opencode.is_storage(folder)


def _read_folder(folder: Path, formats: _Formats) -> Iterator[Trajectory | Skipped]:
    if opencode.is_storage(folder):
        yield from _read_json_values(folder, opencode.read_storage(folder), formats)
        return
    damaged: list[Skipped] = []
    yield read_or_skip(
        folder, "whole folder", "droidbot", lambda _: screens.read_droidbot(folder, damaged.append), None
    )
    yield from damaged


def _read_file(path: Path, formats: _Formats) -> Iterator[Trajectory | Skipped]:
    with open_text(path) as source:
        head = source.read(8192)
        is_json = head.lstrip().startswith(("{", "["))
        if head.startswith("PK\x03\x04"):
            yield from _read_json_values(path, evals.read_archive(path), formats)
        elif head.startswith("SQLite format 3\0"):
            yield from _read_json_values(path, opencode.read_database(path), formats)
        elif casts.HEADER.match(head):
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
            yield from _read_json_values(path, [Item(parse_yaml(head + source.read_all(), path), "line 1")], formats)
        elif not is_json and head.count("\ufffd") > len(head) / 20:
            yield Skipped(str(path), "whole file", "not text")
        elif header := header_in(head):
            yield from _read_json_values(path, read_table(path, header), formats)
        else:
            yield from _read_json_values(path, read_json(path), formats)


class _OpenRuns:
    """Holds the records that are only pieces of a run, until their list or their file ends."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._pieces: dict[tuple[Hashable, str], tuple[LogFormat, list[Item]]] = {}

    def add(self, log_format: LogFormat, item: Item) -> None:
        key = (log_format, log_format.run_id(item.value)) if log_format.run_id else (log_format.name, "")
        _, items = self._pieces.setdefault(key, (log_format, []))
        items.append(item)

    def finish(self) -> Iterator[Trajectory | Skipped]:
        for log_format, items in self._pieces.values():
            whole = Item([item.value for item in items], items[0].place)
            try:
                runs = list(log_format.group(items)) if log_format.group else [whole]
            except RECORD_ERRORS as error:
                place = whole.place if len(items) == 1 else f"{whole.place} and {len(items) - 1} more"
                yield Skipped(str(self._path), place, reason_for(error, log_format.name))
                continue
            for run in runs:
                if isinstance(run, Doubt):
                    yield Guessed(str(self._path), run.place, run.reason)
                else:
                    yield read_or_skip(self._path, run.place, log_format.name, log_format.read, run.value)
        self._pieces.clear()


def _read_json_values(path: Path, items: Iterable[Item | Damage], formats: _Formats) -> Iterator[Trajectory | Skipped]:
    open_runs = _OpenRuns(path)
    current_array = 0
    for item in items:
        if isinstance(item, Damage):
            yield Skipped(str(path), item.place, item.reason)
            continue
        # A run does not continue from one top-level array into the next.
        if item.array != current_array:
            yield from open_runs.finish()
            current_array = item.array
        yield from _read_value(path, item, formats, open_runs)
    yield from open_runs.finish()


def _read_value(path: Path, item: Item, formats: _Formats, open_runs: _OpenRuns) -> Iterator[Trajectory | Skipped]:
    """Reads one record, or the records in a list or in a wrapper such as `{"runs": [...]}`."""
    if log_format := formats.match(item.value):
        try:
            records = log_format.split(item.value) if log_format.split else [(item.place, item.value)]
            for place, record in records:
                if (log_format.run_id or log_format.group) and isinstance(record, dict):
                    open_runs.add(log_format, Item(record, place))
                else:
                    yield read_or_skip(path, place, log_format.name, log_format.read, record)
        except RECORD_ERRORS as error:
            yield Skipped(str(path), item.place, reason_for(error, log_format.name))
        return
    for elements in _lists_in(item.value):
        if known := next(filter(None, map(formats.match, elements)), None):
            # What `split` takes out of an envelope, such as a batch of spans, may continue in the next one.
            runs = open_runs if known.split else _OpenRuns(path)
            for number, element in enumerate(elements, 1):
                yield from _read_value(path, Item(element, f"{item.place}, record {number}"), formats, runs)
            if runs is not open_runs:
                yield from runs.finish()
            return
    yield Skipped(str(path), item.place, _unrecognised(item.value))


def _lists_in(value: Json) -> list[list[Json]]:
    candidates = [value.get(key) for key in _WRAPPER_KEYS] if isinstance(value, dict) else [value]
    return [candidate for candidate in candidates if isinstance(candidate, list) and candidate]


def _unrecognised(value: Json) -> str:
    row = next((elements[0] for elements in _lists_in(value)), value)
    hint = f" {how_to_map(row)}" if isinstance(row, dict) and row else ""
    return f"not a log record in any known format{hint}"
