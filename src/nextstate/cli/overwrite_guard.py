"""Stops a command before it writes over its own input, or over anything that nextstate did not make."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from typer import Context
from typer.core import TyperCommand

from nextstate.cli.options import as_list
from nextstate.core.errors import InputError

EXPORT_MARK = ".nextstate-export"
_CHARACTERS_READ = 4000


class File(NamedTuple):
    signs: tuple[str, ...]
    """Texts that are all near the start of such a file, if nextstate made it."""

    def foreign(self, path: Path) -> Iterator[Path]:
        """Yields the file if nextstate did not make it."""
        if path.is_dir():
            raise InputError(f"{path} is a folder, and this output is a file. Give a file's name.")
        if path.is_file() and path.stat().st_size:
            with path.open(encoding="utf-8", errors="replace") as file:
                start = file.read(_CHARACTERS_READ)
            if not all(sign in start for sign in self.signs):
                yield path


class Folder(NamedTuple):
    marks: tuple[str, ...] = ()
    """A folder that nextstate made has one of these files."""
    names: tuple[str, ...] = ()
    """What the command writes there."""
    may_be_among_the_input: bool = True

    def foreign(self, path: Path) -> Iterator[Path]:
        """Yields what the command would overwrite in a folder that nextstate did not make."""
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, and this output is a folder. Choose another name.")
        if not any((path / mark).exists() for mark in self.marks):
            yield from (found for name in self.names for found in sorted(path.glob(name)))


_RUN = Folder(("run.json",), ("episodes.jsonl", "findings", "replays", "plot.svg"))
_WORLD = Folder(("world.yaml",), ("learned.json", "world.previous.yaml"))
_GENERATED = Folder(("run.json",), ("episodes.jsonl", "answers.jsonl", "train", "test", "scenarios", "[0-9]" * 4))
_TRAINED = ("rows", "curves", "scores", "checkpoints", "start", "cpt", "sft", "rl", "seed-*", "solutions")
TRAINING = Folder(("run.json", "prepared.jsonl"), (*_RUN.names, *_TRAINED, "report.html", "recipe.json"))
_STAGE_FILES = [f"{stage}.{end}" for stage in ("cpt", "sft", "rl", "warm-up") for end in ("jsonl", "parquet", "sh")]
_EXPORTED = Folder((EXPORT_MARK,), (*_STAGE_FILES, "swift_reward.py", "verl_reward.py", "verl_dataset.py"))
_DERIVED = Folder(may_be_among_the_input=False)
_OUTPUTS: dict[str, dict[str, File | Folder]] = {
    "build": {"output": _WORLD, "hold_out": _DERIVED},
    "check": {"output": _RUN},
    "explore": {"world": _WORLD, "output": _RUN},
    "demo": {"output": _WORLD},
    "share": {"output": Folder((".nextstate-shared",), ("*",), may_be_among_the_input=False)},
    "clean": {"output": _DERIVED},
    "split": {"output": _DERIVED},
    "expand": {"output": File(('{"format": ', '"id": '))},
    "eval": {"output": _RUN},
    "transfer": {"output": _RUN},
    "stress": {"output": _RUN, "junit": File(('<testsuite name="nextstate stress"',))},
    "vary": {"output": _GENERATED},
    "invent": {"output": _GENERATED},
    "export": {"output": _EXPORTED},
    "view": {"output": File(("<!doctype html>", "nextstate</title>"))},
    "rules": {"cases": File(('{"format": ', '"domain": '))},
}
"""What each command writes, by option. The commands that are not here only add files, or take a new folder."""


def check_output(path: Path, expected: File | Folder, inputs: list[Path]) -> None:
    """Raises if writing to `path` would change an input, or lose a file that nextstate did not make."""
    output = path.resolve()
    if isinstance(expected, File):
        written = [output]
    else:
        written = [found for name in expected.names for found in output.glob(name)]
    must_be_apart = isinstance(expected, Folder) and not expected.may_be_among_the_input
    for given in inputs:
        is_inside = must_be_apart and output.is_relative_to(given.resolve())
        if is_inside or any(given.is_file() and file.is_file() and given.samefile(file) for file in written):
            raise InputError(f"{path} is among the input, and {given} would be changed. Choose another output.")
    if foreign := next(expected.foreign(path), None):
        raise InputError(
            f"{foreign} was not made by this command, and would be lost. Move it, or choose another output."
        )


class GuardedCommand(TyperCommand):
    def invoke(self, context: Context) -> Any:  # type: ignore[override]
        outputs = _OUTPUTS.get(self.name or "", {})
        given = context.params
        if self.name == "rules" and not given["real"]:
            outputs = {}  # Without --real, the cases are only read.
        inputs = _paths({name: value for name, value in given.items() if name not in outputs})
        for name, expected in outputs.items():
            if given[name]:
                check_output(Path(given[name]), expected, inputs)
        return super().invoke(context)


def _paths(options: Mapping[str, Any]) -> list[Path]:
    """Returns those values of the options that name an existing file or folder."""
    values = [item for value in options.values() for item in as_list(value)]
    return [Path(value) for value in values if isinstance(value, str | Path) and os.path.exists(value)]  # noqa: PTH110
