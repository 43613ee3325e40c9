"""Reads any mix of log files, folders and data sets as one stream of trajectories."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from nextstate.core.errors import InputError, suggest
from nextstate.core.parallel import ParallelMap, Result, here
from nextstate.core.types import DOMAIN_NAMES, Trajectory
from nextstate.core.values import compact
from nextstate.traces import store
from nextstate.traces.dispatchers import unwrap
from nextstate.traces.domains import with_domain
from nextstate.traces.formats.base import Guessed, Skipped, Unpaired
from nextstate.traces.formats.call_fields import FieldPaths
from nextstate.traces.formats.detect import is_one_log, read_log
from nextstate.traces.personal import Anonymizer
from nextstate.traces.rewrite import well_formed
from nextstate.traces.secrets import scrub

_NO_ACTION = "no action with a recorded result"


class Logs:
    """An iterable of the trajectories in some logs, which reads the files again each time.

    After a pass, `trajectories` and `turns` count what was read, and `skipped` lists what could not be. `unpaired`
    lists each call and result that gave no turn, and `warnings` what had to be guessed.
    """

    def __init__(
        self,
        paths: Iterable[str | Path],
        *,
        keep_secrets: bool = False,
        domain: str | None = None,
        unwrap_dispatchers: bool = False,
        anonymizer: Anonymizer | None = None,
        mapping: Mapping[str, str] | None = None,
    ) -> None:
        self._paths = [Path(path) for path in paths]
        self._keep_secrets = keep_secrets
        self._domain = domain
        self._unwraps = unwrap_dispatchers
        self._field_paths = FieldPaths.of(mapping or {})
        self.anonymizer = anonymizer
        self.spread: ParallelMap = here
        self.trajectories = self.turns = 0
        self.skipped: list[Skipped] = []
        self.unpaired: list[Unpaired] = []
        self.warnings: list[Guessed] = []
        if domain and domain not in DOMAIN_NAMES:
            raise InputError(f'There is no domain named "{domain}". {suggest(domain, DOMAIN_NAMES)}')
        for path in self._paths:
            if not path.exists():
                raise InputError(f"{path}: no such file or folder.")

    def __iter__(self) -> Iterator[Trajectory]:
        return self.mapped(lambda trajectory: trajectory)

    def mapped(self, function: Callable[[Trajectory], Result]) -> Iterator[Result]:
        """Yields `function` of each trajectory. It runs in the process that reads the file, which may be a worker."""
        # The files are listed first, since the output may be written into a folder that is being read.
        sources = [(path, file) for path in self._paths for file in _log_files(path)]
        if self.anonymizer:
            for _, file in sources:
                for record in self._read_file(file):
                    if isinstance(record, Trajectory):
                        self.anonymizer.study(record)
        self.trajectories = self.turns = 0
        self.skipped, self.unpaired, self.warnings = [], [], []
        skipped: dict[Path, list[Skipped]] = {path: [] for path in self._paths}
        usable: set[Path] = set()

        def read(source: tuple[Path, Path]) -> Iterator[tuple[Path, Skipped | tuple[int, Result]]]:
            path, file = source
            for record in self._read_scrubbed(file):
                if isinstance(record, Skipped):
                    yield path, record
                else:
                    yield path, (len(record.turns), function(record))

        for path, found in self.spread(read, sources):
            if isinstance(found, Unpaired):
                self.unpaired.append(found)
            elif isinstance(found, Guessed):
                self.warnings.append(found)
            elif isinstance(found, Skipped):
                self.skipped.append(found)
                skipped[path].append(found)
            else:
                turn_count, result = found
                self.trajectories += 1
                self.turns += turn_count
                usable.add(path)
                yield result
        for path in self._paths:
            if path not in usable:
                raise _nothing_usable(path, skipped[path])

    def _read_file(self, file: Path) -> Iterator[Trajectory | Skipped]:
        try:
            is_stored = store.is_parquet(file)
            records = store.read_part(file) if is_stored else read_log(file, self._field_paths)
            for record in records:
                if isinstance(record, Skipped):
                    yield record
                    continue
                for description in record.unpaired:
                    yield Unpaired(str(file), record.origin.place, description)
                if not record.turns:
                    cause = f" ({record.unpaired[0]})" if record.unpaired else ""
                    yield Skipped(str(file), record.origin.place, _NO_ACTION + cause)
                else:
                    record = record if is_stored else with_domain(record)
                    record = unwrap(record) if self._unwraps else record
                    yield replace(record, domain=self._domain) if self._domain else record
        except OSError as error:
            yield Skipped(str(file), "whole file", f"cannot be read ({error.strerror})")

    def _read_scrubbed(self, file: Path) -> Iterator[Trajectory | Skipped]:
        """Yields a file's trajectories as they are to be stored: scrubbed, anonymized if asked, and with ids."""
        copies: Counter[str] = Counter()
        for record in self._read_file(file):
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
                # Identical runs have the same hash. Numbering the copies keeps them all, with stable ids.
                copies[id] += 1
                trajectory = replace(trajectory, id=id if copies[id] == 1 else f"{id}-{copies[id]}")
            yield trajectory


def content_id(trajectory: Trajectory) -> str:
    """Returns a hash of what happened in the run. It does not depend on the file that the run came from."""
    parts = [trajectory.task_id, trajectory.task, trajectory.initial_state]
    parts += [said.text for said in trajectory.talk]
    for turn in trajectory.turns:
        parts += [turn.action.name, compact(turn.action.arguments), turn.observation.text]
        if turn.observation.blocks or trajectory.origin.format == "mcp":
            parts.append(compact([turn.observation.blocks, turn.observation.structured]))
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:24]


def _log_files(path: Path) -> Iterator[Path]:
    if not path.is_dir() or is_one_log(path):
        yield path
        return
    for child in sorted(path.iterdir()):
        if not child.name.startswith(".") and (child.is_file() or (child.is_dir() and not child.is_symlink())):
            yield from _log_files(child)


def _nothing_usable(path: Path, skipped: list[Skipped]) -> InputError:
    # "No action" is the commonest reason and the least helpful, so any other is shown first.
    specific = [entry for entry in skipped if entry.reason != _NO_ACTION] or skipped
    cause = f"{specific[0]}" if skipped else "it is empty"
    more = f" (and {len(skipped) - 1} more)" if len(skipped) > 1 else ""
    return InputError(f"{path} holds no usable trajectory: {cause}{more}. docs/logs.md lists the formats.")


def read_logs(*paths: str | Path, keep_secrets: bool = False, mapping: Mapping[str, str] | None = None) -> Logs:
    """Reads trajectories from log files, folders and data sets. Secrets are scrubbed unless `keep_secrets`.

    For rows in a format of your own, `mapping` says where the parts of a call are, as in `{"tool": "call.name"}`.
    """
    return Logs(paths, keep_secrets=keep_secrets, mapping=mapping)
