"""A run: a folder with the configuration, every episode and the results, enough to resume it."""

import json
import logging
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.files import read_text, replacing, write_text
from nextstate.core.inputs import Digests, changed_inputs, digest_of
from nextstate.core.types import Json
from nextstate.core.values import parse_or_text

RUN_FORMAT = 1
_log = logging.getLogger(__name__)


class Journal:
    """A JSONL file that only grows. A crash can cut off only the last line, which is then ignored."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __iter__(self) -> Iterator[dict[str, Json]]:
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    continue
                entry = parse_or_text(line.decode(errors="replace"))
                if not isinstance(entry, dict):
                    raise InputError(f"{self.path}, line {number}: damaged. Delete that line, and run again.")
                yield entry

    def rewrite(self, entries: Iterable[dict[str, Json]]) -> None:
        with replacing(self.path) as draft, draft.open("w", encoding="ascii", newline="\n") as file:
            file.writelines(json.dumps(entry) + "\n" for entry in entries)

    def append(self, entry: dict[str, Json]) -> None:
        """Adds a line. After a crash, call `rewrite` first, so that a cut-off last line is removed."""
        with self.path.open("a", encoding="ascii", newline="\n") as file:
            file.write(json.dumps(entry) + "\n")


class Run:
    def __init__(
        self,
        folder: Path,
        command: str,
        configuration: dict[str, Json],
        inputs: Digests | None = None,
        *,
        may_restart: bool = False,
    ) -> None:
        """Starts a run, or resumes an unfinished one that has the same configuration and inputs.

        If an input has changed, the run is refused. With `may_restart`, its episodes are moved aside instead.
        """
        self.folder = folder
        self._file = folder / "run.json"
        self.episodes = Journal(folder / "episodes.jsonl")
        self._header: dict[str, Json] = {
            "format": RUN_FORMAT,
            "nextstate": version("nextstate"),
            "command": command,
            "started_in": str(Path.cwd()),
            "configuration": configuration,
            "inputs": inputs or {},
        }
        if self._file.exists():
            self._resume(parse_or_text(read_text(self._file)), may_restart)
        write_text(self._file, json.dumps(self._header, indent=1))
        self.episodes.rewrite(list(self.episodes))

    def _resume(self, stored: Json, may_restart: bool) -> None:
        advice = "Choose another -o, or delete that folder."
        if not isinstance(stored, dict) or stored.get("command") != self._header["command"]:
            raise InputError(f"{self.folder} holds another run. {advice}")
        old, new = stored.get("configuration") or {}, self._header["configuration"]
        changed = [f"the {key}" for key in {*old, *new} if old.get(key) != new.get(key)]
        if "the options" in changed or (changed and not may_restart):
            raise InputError(f"{self.folder} holds another run. {advice}")
        if "results" in stored:
            raise InputError(f"{self.folder} holds a finished run. {advice}")
        if "inputs" not in stored and may_restart:
            changed.append("the way that inputs are recorded")
        changed += changed_inputs(stored.get("inputs", {}), self._header["inputs"])
        cause = f"Since the run in {self.folder} began, this has changed: {', '.join(sorted(changed))}."
        if changed and not may_restart:
            raise InputError(f"{cause} Its results so far no longer hold. {advice}")
        if changed and self.episodes.path.exists():
            aside = self.folder / f"outdated-{digest_of(self.episodes.path)[:8]}.jsonl"
            self.episodes.path.replace(aside)
            _log.warning("%s It starts again. The old episodes are not used, and are now in %s.", cause, aside)

    def finish(self, results: Json) -> None:
        write_text(self._file, json.dumps(self._header | {"results": results}, indent=1))


def read_header(folder: Path) -> dict[str, Json]:
    if not (folder / "run.json").is_file():
        raise InputError(f"{folder} is not a run: it has no run.json. Name the folder that `stress -o` wrote.")
    stored = parse_or_text(read_text(folder / "run.json"))
    if not isinstance(stored, dict) or not isinstance(stored.get("configuration"), dict) or "command" not in stored:
        raise InputError(f"{folder / 'run.json'} is damaged, or is not from nextstate.")
    if stored.get("format") != RUN_FORMAT:
        raise InputError(f"{folder}: run format {stored.get('format')} is newer than this nextstate reads. Upgrade it.")
    return stored


def read_run(folder: Path, command: str) -> tuple[dict[str, Json], list[dict[str, Json]]]:
    """Returns the configuration and the episodes of a run that `command` wrote."""
    stored = read_header(folder)
    if stored["command"] != command:
        raise InputError(f"{folder} is not a run of `nextstate {command}`.")
    return stored["configuration"], list(Journal(folder / "episodes.jsonl"))
