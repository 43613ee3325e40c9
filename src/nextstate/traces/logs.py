"""Reads any mix of log files, folders and data sets as one stream of trajectories."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.types import Trajectory
from nextstate.core.values import compact
from nextstate.traces import store
from nextstate.traces.formats.base import Skipped
from nextstate.traces.formats.json_logs import read_json_log
from nextstate.traces.secrets import scrub


class Logs:
    """Iterate to read. `trajectories`, `turns` and `skipped` then describe what was read."""

    def __init__(self, paths: Iterable[str | Path], *, keep_secrets: bool = False) -> None:
        self._paths = [Path(path) for path in paths]
        self._keep_secrets = keep_secrets
        self.trajectories = self.turns = 0
        self.skipped: list[Skipped] = []
        for path in self._paths:
            if not path.exists():
                raise InputError(f"{path}: no such file or folder.")

    def __iter__(self) -> Iterator[Trajectory]:
        self.trajectories, self.turns, self.skipped = 0, 0, []
        for path in self._paths:
            read_before, skipped_before = self.trajectories, len(self.skipped)
            for file in _files(path):
                for trajectory in self._read(file):
                    self.trajectories += 1
                    self.turns += len(trajectory.turns)
                    yield trajectory
            if self.trajectories == read_before:
                raise _nothing_usable(path, self.skipped[skipped_before:])

    def _read(self, file: Path) -> Iterator[Trajectory]:
        try:
            yield from store.read_part(file) if store.is_parquet(file) else self._import(file)
        except OSError as error:
            self.skipped.append(Skipped(str(file), "whole file", f"cannot be read ({error.strerror})"))

    def _import(self, file: Path) -> Iterator[Trajectory]:
        copies: Counter[str] = Counter()
        for record in read_json_log(file):
            if isinstance(record, Skipped):
                self.skipped.append(record)
            elif not record.turns:
                self.skipped.append(Skipped(str(file), record.origin.place, "no action with a recorded result"))
            else:
                trajectory = record if self._keep_secrets else scrub(record)
                # Two runs may be alike to the letter; counting them keeps both, and keeps ids stable.
                id = content_id(trajectory)
                copies[id] += 1
                yield replace(trajectory, id=id if copies[id] == 1 else f"{id}-{copies[id]}")


def content_id(trajectory: Trajectory) -> str:
    """Depends on what happened in the run, and not on the file that told of it."""
    parts = [trajectory.task_id, trajectory.task, trajectory.initial_state]
    parts += [said.text for said in trajectory.talk]
    for turn in trajectory.turns:
        parts += [turn.action.name, compact(turn.action.arguments), turn.observation.text]
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:24]


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if not child.name.startswith(".") and (child.is_file() or (child.is_dir() and not child.is_symlink())):
            yield from _files(child)


def _nothing_usable(path: Path, skipped: list[Skipped]) -> InputError:
    cause = f"{skipped[0]}" if skipped else "it is empty"
    more = f" (and {len(skipped) - 1} more)" if len(skipped) > 1 else ""
    return InputError(f"{path} holds no usable trajectory: {cause}{more}. docs/logs.md lists the formats.")


def read_logs(*paths: str | Path, keep_secrets: bool = False) -> Logs:
    """Trajectories from log files, folders and data sets, with secrets scrubbed unless kept."""
    return Logs(paths, keep_secrets=keep_secrets)
