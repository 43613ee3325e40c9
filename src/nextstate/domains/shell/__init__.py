"""Terminal and SWE: known files, the working directory and variables. This is not a shell emulator."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.types import Action, Effect, Json, Tool, Trajectory
from nextstate.domains.base import Domain, Episode
from nextstate.domains.shell.learn import learn_frames, learn_machine
from nextstate.domains.shell.run import may_change_anything
from nextstate.domains.shell.swe import SweTracker, classify
from nextstate.domains.shell.terminal import TerminalTracker, typed_lines
from nextstate.domains.shell.tracker import ShellSpec, ShellTracker
from nextstate.domains.simple import action_space
from nextstate.state.facts import RecordedFacts

_TRACKERS: dict[str, type[ShellTracker]] = {"terminal": TerminalTracker, "swe": SweTracker}
_LARGEST_FILE = 200_000


def read_folder(paths: Sequence[Path]) -> dict[str, Json]:
    """Every file's text by its path, in the form that `Files.seeded` takes."""
    files: dict[str, str | None] = {}
    for folder in paths:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. In this domain the state is a folder of files.")
        for parent, folders, names in os.walk(folder):
            folders[:] = sorted(set(folders) - {".git"})
            for file in (Path(parent, name) for name in sorted([*names, *folders])):
                mark = "@" if file.is_symlink() else "/" if file.is_dir() else ""
                files[file.relative_to(folder).as_posix() + mark] = None if mark else _text_of(file)
    return {"files": files} if paths else {}


def _text_of(file: Path) -> str | None:
    if not file.is_file() or file.stat().st_size > _LARGEST_FILE:
        return None
    text = file.read_bytes().decode(errors="replace")
    return None if "\0" in text or "\ufffd" in text else text


class _Spec(ShellSpec):
    def effect_of(self, action: Action) -> Effect:
        if self.domain == "terminal":
            script = "\n".join(typed_lines(action) or ())
        elif (call := classify(action)).kind == "shell":
            script = call.text
        else:
            return "read" if call.kind in ("read", "look") else "idempotent"
        return ("write" if ">>" in script else "idempotent") if may_change_anything(script) else "read"


def _learn(
    domain: str, trajectories: Sequence[Trajectory], tools: Sequence[Tool], state: Mapping[str, Json]
) -> ShellSpec:
    actions, declared = action_space(trajectories, tools)
    spec = _Spec(domain=domain, tools=actions, declared=declared)
    spec.frames = learn_frames(trajectories) if domain == "swe" else {}
    nothing = RecordedFacts()

    def tracker(spec: ShellSpec, run: Trajectory) -> ShellTracker:
        return _TRACKERS[domain](spec, Episode(nothing, invent=False, start=run.initial_state), state)

    return learn_machine(spec, trajectories, tracker)


def _trackers(spec: ShellSpec, state: Mapping[str, Json]) -> functools.partial[ShellTracker]:
    files = state.get("files", {})
    if not isinstance(files, dict) or not all(text is None or isinstance(text, str) for text in files.values()):
        raise InputError('State "files": expected each file\'s path and its text.')
    return functools.partial(_TRACKERS[spec.domain], spec, state=state)


DOMAINS = [
    Domain(name, _Spec, functools.partial(_learn, name), _trackers, Path(__file__).with_name(f"{name}.md"), read_folder)
    for name in _TRACKERS
]
