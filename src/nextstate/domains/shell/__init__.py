"""Terminal and SWE: known files, the working directory and variables. This is not a shell emulator."""

import functools
import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.types import Action, Effect, Json, Tool, Trajectory
from nextstate.domains.base import Domain, Episode
from nextstate.domains.facts import Recollection
from nextstate.domains.shell.machine import Machine
from nextstate.domains.shell.run import Run
from nextstate.domains.shell.swe import NUMBERED, SweTracker, classify, frame_name
from nextstate.domains.shell.terminal import TerminalTracker, typed_lines
from nextstate.domains.shell.tracker import Frame, ShellSpec, ShellTracker
from nextstate.domains.simple import action_space

_TRACKERS: dict[str, type[ShellTracker]] = {"terminal": TerminalTracker, "swe": SweTracker}
_LARGEST_FILE = 200_000
_TOLERATED_MISSES = 0.01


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


def _shared_lines(texts: list[list[str]]) -> list[str]:
    return [lines[0] for lines in itertools.takewhile(lambda lines: len(set(lines)) == 1, zip(*texts, strict=False))]


def _frame(kind: str, replies: list[str]) -> Frame | None:
    """The wording that successes share, around what varies."""
    if kind in ("write", "edit"):
        return Frame(before=replies[0]) if len(set(replies)) == 1 else None
    texts = [reply.splitlines(keepends=True) for reply in dict.fromkeys(replies)]
    numbered = [number for lines in texts if (number := next(filter(None, map(NUMBERED.match, lines[:5])), None))]
    if kind == "read" and len(numbered) == len(texts):
        places = [at for at, line in enumerate(texts[0]) if NUMBERED.match(line)]
        before, after = "".join(texts[0][: places[0]]), "".join(texts[0][places[-1] :]).partition("\n")[1:]
        after_text = "".join(after) if places[-1] + 1 < len(texts[0]) or texts[0][-1].endswith("\n") else ""
        return Frame(
            before=before, after=after_text, numbering=f"{{:>{len(numbered[0][1] + numbered[0][2])}}}{numbered[0][3]}"
        )
    if len(texts) < 3:
        return Frame()
    ending = _shared_lines([lines[::-1] for lines in texts])[::-1]
    return Frame(before="".join(_shared_lines(texts)), after="".join(ending))


class _Spec(ShellSpec):
    def effect_of(self, action: Action) -> Effect:
        call = classify(action)
        script = "\n".join(typed_lines(action) or ()) if self.domain == "terminal" else call.text
        if self.domain == "swe" and call.kind != "shell":
            return "read" if call.kind in ("read", "look") else "idempotent"
        if not Run(Machine(cwd=self.root)).script(script).changed:
            return "read"
        return "write" if ">>" in script else "idempotent"


def _learn(
    domain: str, trajectories: Sequence[Trajectory], tools: Sequence[Tool], state: Mapping[str, Json]
) -> ShellSpec:
    actions, declared = action_space(trajectories, tools)
    spec = _Spec(domain=domain, tools=actions, declared=declared)
    replies: dict[str, list[str]] = defaultdict(list)
    for turn in (turn for trajectory in trajectories for turn in trajectory.turns if domain == "swe"):
        call, text = classify(turn.action), turn.observation.text
        if not turn.observation.is_error and call.kind not in ("look", "other"):
            is_confirmation = call.kind in ("write", "edit")
            head, newline, rest = text.partition("\n")
            named = (
                text
                if not call.path
                else text.replace(call.path, "{path}")
                if is_confirmation
                else head.replace(call.path, "{path}") + newline + rest
            )
            replies[frame_name(turn.action)].append(named)
    spec.frames = {name: frame for name, texts in replies.items() if (frame := _frame(name.rpartition(" ")[2], texts))}
    tried, missed, nothing = Counter[str](), Counter[str](), Recollection()
    for trajectory in trajectories:
        tracker = _TRACKERS[domain](spec, Episode(nothing, invent=False, start=trajectory.initial_state), state)
        for turn in trajectory.turns:
            if reply := tracker.by_code(turn.action):
                tried[turn.action.name] += 1
                missed[turn.action.name] += reply.text != turn.observation.text
            tracker.commit(turn.action, turn.observation)
    spec.exact = sorted(name for name in tried if tried[name] > 1 and missed[name] <= _TOLERATED_MISSES * tried[name])
    return spec


def _trackers(spec: ShellSpec, state: Mapping[str, Json], python: Path | None) -> functools.partial[ShellTracker]:
    files = state.get("files", {})
    if not isinstance(files, dict) or not all(text is None or isinstance(text, str) for text in files.values()):
        raise InputError('State "files": expected each file\'s path and its text.')
    return functools.partial(_TRACKERS[spec.domain], spec, state=state)


DOMAINS = [
    Domain(name, _Spec, functools.partial(_learn, name), _trackers, Path(__file__).with_name(f"{name}.md"), read_folder)
    for name in _TRACKERS
]
