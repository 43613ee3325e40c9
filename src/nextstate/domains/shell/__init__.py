"""The terminal and swe domains. They track known files, the working directory and variables, and are no shell emulator.

- What is known: `machine`, made of `files` and `conditions`.
- What a command does to it: `script` parses it with `syntax`, and then either computes its outcome (`programs`,
  `readers`, `process_faults`) or forgets what it may have changed (`invalidation`). The result is a `run.ScriptRun`.
- How an episode uses that: `tracker`, with its subclasses in `terminal` and `swe`. `learn` builds their spec.
"""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.types import Action, Effect, Json, Tool, Trajectory
from nextstate.domains.base import Domain, Episode
from nextstate.domains.shell.learn import learn_frames, learn_machine
from nextstate.domains.shell.script import may_change_anything
from nextstate.domains.shell.swe import SweTracker, classify
from nextstate.domains.shell.terminal import TerminalTracker, typed_lines
from nextstate.domains.shell.tracker import ShellSpec, ShellTracker
from nextstate.domains.simple import action_space
from nextstate.state.facts import RecordedFacts

_TRACKERS: dict[str, type[ShellTracker]] = {"terminal": TerminalTracker, "swe": SweTracker}
_LARGEST_FILE = 200_000


def read_folder(paths: Sequence[Path]) -> dict[str, Json]:
    """Returns every file's text by its path, in the form that `Files.seeded` takes."""
    files: dict[str, str | None] = {}
    for folder in paths:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. In this domain the state is a folder of files.")
        for parent, folders, names in os.walk(folder):
            folders[:] = sorted(set(folders) - {".git"})
            for file in (Path(parent, name) for name in sorted([*names, *folders])):
                name = file.relative_to(folder).as_posix()
                if file.is_symlink():
                    files[f"{name}@"] = None
                elif file.is_dir():
                    files[f"{name}/"] = None
                else:
                    files[name] = _text_of(file)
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
        if not may_change_anything(script):
            return "read"
        return "write" if ">>" in script else "idempotent"


def _learn(
    domain: str, trajectories: Sequence[Trajectory], tools: Sequence[Tool], state: Mapping[str, Json]
) -> ShellSpec:
    actions, declared = action_space(trajectories, tools)
    spec = _Spec(domain=domain, tools=actions, declared=declared)
    spec.frames = learn_frames(trajectories) if domain == "swe" else {}
    no_facts = RecordedFacts()

    def make_tracker(spec: ShellSpec, trajectory: Trajectory) -> ShellTracker:
        return _TRACKERS[domain](spec, Episode(no_facts, invent=False, start=trajectory.initial_state), state)

    return learn_machine(spec, trajectories, make_tracker)


def _trackers(spec: ShellSpec, state: Mapping[str, Json]) -> functools.partial[ShellTracker]:
    files = state.get("files", {})
    if not isinstance(files, dict) or not all(text is None or isinstance(text, str) for text in files.values()):
        raise InputError('State "files": expected each file\'s path and its text.')
    return functools.partial(_TRACKERS[spec.domain], spec, state=state)


DOMAINS = [
    Domain(name, _Spec, functools.partial(_learn, name), _trackers, Path(__file__).with_name(f"{name}.md"), read_folder)
    for name in _TRACKERS
]
