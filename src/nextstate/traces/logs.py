"""Reads any mix of log files, folders and data sets as one stream of trajectories."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from nextstate.core.errors import InputError, suggest
from nextstate.core.parallel import ParallelMap, Result, here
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
        self.spread: ParallelMap = here
        self.trajectories = self.turns = 0
        self.skipped: list[Skipped] = []
        if domain and domain not in DOMAIN_NAMES:
            raise InputError(f'There is no domain named "{domain}". {suggest(domain, DOMAIN_NAMES)}')
        for path in self._paths:
            if not path.exists():
                raise InputError(f"{path}: no such file or folder.")

    def __iter__(self) -> Iterator[Trajectory]:
        return self.mapped(lambda trajectory: trajectory)

    def mapped(self, function: Callable[[Trajectory], Result]) -> Iterator[Result]:
        """`function` runs wherever the file is read."""
        # Listed first, since the output may be written into a folder that is being read.
        sources = [(path, file) for path in self._paths for file in _sources(path)]
        if self.anonymizer:
            for record in (record for _, file in sources for record in self._records(file)):
                if isinstance(record, Trajectory):
                    self.anonymizer.study(record)
        self.trajectories, self.turns, self.skipped = 0, 0, []
        skipped: dict[Path, list[Skipped]] = {path: [] for path in self._paths}
        usable = set[Path]()

        def read(source: tuple[Path, Path]) -> Iterator[tuple[Path, Skipped | tuple[int, Result]]]:
            for one in self._finished(source[1]):
                yield source[0], one if isinstance(one, Skipped) else (len(one.turns), function(one))

        for path, found in self.spread(read, sources):
            if isinstance(found, Skipped):
                self.skipped.append(found)
                skipped[path].append(found)
            else:
                self.trajectories, self.turns = self.trajectories + 1, self.turns + found[0]
                usable.add(path)
                yield found[1]
        for path in (path for path in self._paths if path not in usable):
            raise _nothing_usable(path, skipped[path])

    def _records(self, file: Path) -> Iterator[Trajectory | Skipped]:
        try:
            is_stored = store.is_parquet(file)
            for record in store.read_part(file) if is_stored else read_log(file):
                if isinstance(record, Skipped):
                    yield record
                elif not record.turns:
                    yield Skipped(str(file), record.origin.place, "no action with a recorded result")
                else:
                    record = record if is_stored else with_domain(record)
                    record = unwrap(record) if self._unwraps else record
                    yield replace(record, domain=self._domain) if self._domain else record
        except OSError as error:
            yield Skipped(str(file), "whole file", f"cannot be read ({error.strerror})")

    def _finished(self, file: Path) -> Iterator[Trajectory | Skipped]:
        copies: Counter[str] = Counter()
        for record in self._records(file):
            if isinstance(record, Skipped):
                yield record
                continue
            try:
                trajectory = well_formed(record) if self._keep_secrets else scrub(record)
                trajectory = self.anonymizer.apply(trajectory) if self.anonymizer else trajectory
                id = None if trajectory.id and not self.anonymizer else content_id(trajectory)
            except RecursionError:
                yield Skipped(str(file), record.origin.place, "nested too deeply")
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
