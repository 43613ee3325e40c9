"""Reads any mix of log files, folders and data sets as one stream of trajectories."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from nextstate.core.errors import InputError, suggest
from nextstate.core.types import DOMAIN_NAMES, Trajectory
from nextstate.core.values import compact
from nextstate.traces import store
from nextstate.traces.dispatchers import unwrap
from nextstate.traces.domains import with_domain
from nextstate.traces.formats.base import Skipped
from nextstate.traces.formats.detect import read_log
from nextstate.traces.formats.screens import is_droidbot
from nextstate.traces.personal import Anonymizer
from nextstate.traces.rewrite import well_formed
from nextstate.traces.secrets import scrub


class Logs:
    """Iterate to read, as often as you like. `trajectories`, `turns` and `skipped` then describe what was read."""

    def __init__(
        self,
        paths: Iterable[str | Path],
        *,
        keep_secrets: bool = False,
        domain: str | None = None,
        unwrap_dispatchers: bool = False,
        anonymizer: Anonymizer | None = None,
    ) -> None:
        self._paths = [Path(path) for path in paths]
        self._keep_secrets, self._domain, self._unwraps = keep_secrets, domain, unwrap_dispatchers
        self.anonymizer = anonymizer
        self.trajectories = self.turns = 0
        self.skipped: list[Skipped] = []
        if domain and domain not in DOMAIN_NAMES:
            raise InputError(f'There is no domain named "{domain}". {suggest(domain, DOMAIN_NAMES)}')
        for path in self._paths:
            if not path.exists():
                raise InputError(f"{path}: no such file or folder.")

    def __iter__(self) -> Iterator[Trajectory]:
        # Listed first, since the output may be written into a folder that is being read.
        sources = [(path, list(_sources(path))) for path in self._paths]
        if self.anonymizer:
            for record in (record for _, files in sources for file in files for record in self._records(file)):
                self.anonymizer.study(record)
        self.trajectories, self.turns, self.skipped = 0, 0, []
        for path, files in sources:
            read_before, skipped_before = self.trajectories, len(self.skipped)
            for file in files:
                for trajectory in self._finished(file):
                    self.trajectories += 1
                    self.turns += len(trajectory.turns)
                    yield trajectory
            if self.trajectories == read_before:
                raise _nothing_usable(path, self.skipped[skipped_before:])

    def _records(self, file: Path) -> Iterator[Trajectory]:
        try:
            is_stored = store.is_parquet(file)
            for record in store.read_part(file) if is_stored else read_log(file):
                if isinstance(record, Skipped):
                    self.skipped.append(record)
                elif not record.turns:
                    self.skipped.append(Skipped(str(file), record.origin.place, "no action with a recorded result"))
                else:
                    record = record if is_stored else with_domain(record)
                    record = unwrap(record) if self._unwraps else record
                    yield replace(record, domain=self._domain) if self._domain else record
        except OSError as error:
            self.skipped.append(Skipped(str(file), "whole file", f"cannot be read ({error.strerror})"))

    def _finished(self, file: Path) -> Iterator[Trajectory]:
        copies: Counter[str] = Counter()
        for record in self._records(file):
            try:
                trajectory = well_formed(record) if self._keep_secrets else scrub(record)
                trajectory = self.anonymizer.apply(trajectory) if self.anonymizer else trajectory
                id = None if trajectory.id and not self.anonymizer else content_id(trajectory)
            except RecursionError:
                self.skipped.append(Skipped(str(file), record.origin.place, "nested too deeply"))
                continue
            if id:
                # Two runs may be alike to the letter; counting them keeps both, and keeps ids stable.
                copies[id] += 1
                trajectory = replace(trajectory, id=id if copies[id] == 1 else f"{id}-{copies[id]}")
            yield trajectory


def content_id(trajectory: Trajectory) -> str:
    """Depends on what happened in the run, and not on the file that told of it."""
    parts = [trajectory.task_id, trajectory.task, trajectory.initial_state]
    parts += [said.text for said in trajectory.talk]
    for turn in trajectory.turns:
        parts += [turn.action.name, compact(turn.action.arguments), turn.observation.text]
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:24]


def _sources(path: Path) -> Iterator[Path]:
    if not path.is_dir() or is_droidbot(path):
        yield path
        return
    for child in sorted(path.iterdir()):
        if not child.name.startswith(".") and (child.is_file() or (child.is_dir() and not child.is_symlink())):
            yield from _sources(child)


def _nothing_usable(path: Path, skipped: list[Skipped]) -> InputError:
    # A reason that is particular says more than the commonest one.
    telling = [entry for entry in skipped if not entry.reason.startswith("no action")] or skipped
    cause = f"{telling[0]}" if skipped else "it is empty"
    more = f" (and {len(skipped) - 1} more)" if len(skipped) > 1 else ""
    return InputError(f"{path} holds no usable trajectory: {cause}{more}. docs/logs.md lists the formats.")


def read_logs(*paths: str | Path, keep_secrets: bool = False) -> Logs:
    """Trajectories from log files, folders and data sets, with secrets scrubbed unless kept."""
    return Logs(paths, keep_secrets=keep_secrets)
