"""Tells a log's format from its content, and reads it."""

import functools
import importlib.metadata
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.files import parse_yaml
from nextstate.core.types import Origin, Trajectory
from nextstate.traces.documents import Item, UnreadableFile, open_text, read_json
from nextstate.traces.formats import casts, screens
from nextstate.traces.formats.base import Skipped, attempt
from nextstate.traces.formats.json_logs import read_values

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
    """`path` is a file, or a folder that is one log."""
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
    yield attempt(folder, "whole folder", "droidbot", lambda _: screens.read_droidbot(folder, damaged.append), None)
    yield from damaged


def _read_file(path: Path) -> Iterator[Trajectory | Skipped]:
    with open_text(path) as source:
        head = source.read(8192)
        is_json = head.lstrip().startswith(("{", "["))
        if casts.HEADER.match(head):
            damaged: list[int] = []
            yield attempt(
                path,
                "line 1",
                "asciicast",
                lambda text: casts.read_cast(text, damaged.append),
                head + source.read_all(),
            )
            yield from (Skipped(str(path), f"line {line}", "not an asciicast event, or cut off") for line in damaged)
        elif not is_json and screens.LOG_ENTRY.search(head):
            yield attempt(path, "line 1", "browsergym", screens.read_browsergym, head + source.read_all())
        elif not is_json and _YAML_LIST_KEY.search(head):
            yield from read_values(path, [Item(parse_yaml(head + source.read_all(), path), "line 1")])
        elif not is_json and head.count("\ufffd") > len(head) / 20:
            yield Skipped(str(path), "whole file", "not text")
        else:
            yield from read_values(path, read_json(path))
