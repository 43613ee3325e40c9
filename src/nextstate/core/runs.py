"""A run: a folder with the configuration, every episode and the results, enough to resume it."""

import json
import os
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.files import read_text, write_text
from nextstate.core.types import Json
from nextstate.core.values import parse_or_text

RUN_FORMAT = 1


class Journal:
    """A JSONL file that only grows. A crash can tear no more than the last line, which is then dropped."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)

    def __iter__(self) -> Iterator[dict[str, Json]]:
        if not self.path.exists():
            return
        whole = 0
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if line.endswith(b"\n"):
                    if not isinstance(entry := parse_or_text(line.decode(errors="replace")), dict):
                        raise InputError(f"{self.path}, line {number}: damaged. Delete that line, and run again.")
                    whole += len(line)
                    yield entry
        os.truncate(self.path, whole)

    def append(self, entry: dict[str, Json]) -> None:
        """Read it first, which mends its end."""
        with self.path.open("a", encoding="ascii", newline="\n") as file:
            file.write(json.dumps(entry) + "\n")


class Run:
    def __init__(self, folder: Path, command: str, configuration: dict[str, Json]) -> None:
        """Starts a run, or takes up an unfinished one with the same configuration."""
        self.folder, self._file = folder, folder / "run.json"
        given = {"command": command, "configuration": configuration}
        self._header = {"format": RUN_FORMAT, "nextstate": version("nextstate"), **given}
        if self._file.exists():
            stored = parse_or_text(read_text(self._file))
            is_same = isinstance(stored, dict) and all(stored.get(key) == value for key, value in given.items())
            if not is_same or "results" in stored:
                kind = "a finished run" if is_same else "another run"
                raise InputError(f"{folder} holds {kind}. Choose another -o, or delete that folder.")
        write_text(self._file, json.dumps(self._header, indent=1))
        self.episodes = Journal(folder / "episodes.jsonl")

    def finish(self, results: Json) -> None:
        write_text(self._file, json.dumps(self._header | {"results": results}, indent=1))
