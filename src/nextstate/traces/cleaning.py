"""The paper's filters (section 2), and the removal of duplicates and prefixes."""

import functools
import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from nextstate.core.types import Action, Trajectory, Turn
from nextstate.core.values import canonical, reads_as_error
from nextstate.traces.formats.conversation import RAW_ARGUMENTS
from nextstate.traces.logs import Logs

TRAJECTORY_FILTERS = ("undeclared_tool", "derailed", "single_turn", "duplicate", "prefix")
TURN_FILTERS = ("empty_action", "malformed_retry", "unchanged_screen")
_GUI = ("web", "android", "os")
_DERAILED = re.compile(
    r"captcha|verify (that )?you are (a )?human|not a robot|ERR_[A-Z_]{6,}|HTTP ERROR [45]\d\d"
    r"|\b(40[34]|429|50[0234])\W{1,3}(forbidden|not found|too many|internal server"
    r"|bad gateway|service un|gateway time)",
    re.I,
)
_MALFORMED = re.compile(
    r"(pars(e|ing)|validation|json|syntax) ?error|invalid (json|argument|param|input|tool|action|format)"
    r"|(missing|unexpected|unknown) (\d+ )?(required|keyword|positional|argument|param|field|tool)"
    r"|is a required property",
    re.I,
)
# Many ordinary pages mention a CAPTCHA in a footer. One that is a CAPTCHA says so at the top, or is short.
_TOP_OF_SCREEN = 300
_SHORT_SCREEN = 1500


class Cleaner:
    """`trajectories` and `turns` count what each filter dropped."""

    def __init__(self, without: Iterable[str] = ()) -> None:
        self._off = set(without)
        self.trajectories: Counter[str] = Counter()
        self.turns: Counter[str] = Counter()

    def clean(self, trajectories: Iterable[Trajectory]) -> Iterator[Trajectory]:
        """Reads `trajectories` twice, so that only their hashes are held in memory."""
        mapped: Any = trajectories.mapped if isinstance(trajectories, Logs) else lambda work: map(work, trajectories)
        examine = functools.partial(_examined, frozenset(self._off))
        prefixes = {mark for marks in mapped(lambda trajectory: examine(trajectory).marks[:-1]) for mark in marks}
        self.trajectories, self.turns = Counter(), Counter()
        kept = set()
        for trimmed, marks, cleaner in mapped(examine):
            self.trajectories.update(cleaner.trajectories)
            self.turns.update(cleaner.turns)
            if trimmed and not self._drops(trimmed, prefix=marks[-1] in prefixes, duplicate=marks[-1] in kept):
                kept.add(marks[-1])
                yield trimmed

    def _drops(self, trajectory: Trajectory, **verdicts: bool) -> bool:
        if reason := next((name for name, applies in verdicts.items() if applies and name not in self._off), None):
            self.trajectories[reason] += 1
            self.turns[reason] += len(trajectory.turns)
        return reason is not None

    def trimmed(self, trajectory: Trajectory) -> Trajectory | None:
        if self._drops(trajectory, undeclared_tool=_uses_undeclared(trajectory), derailed=_derailed(trajectory)):
            return None
        trimmed = self._without_bad_turns(trajectory)
        return None if self._drops(trimmed, single_turn=len(trimmed.turns) < 2) or not trimmed.turns else trimmed

    def _without_bad_turns(self, trajectory: Trajectory) -> Trajectory:
        kept: list[Turn] = []
        kept_before, screen = [0], trajectory.initial_state
        for position, turn in enumerate(trajectory.turns):
            verdicts = {
                "empty_action": _is_empty(turn.action),
                "malformed_retry": _was_retried(trajectory.turns, position),
                "unchanged_screen": trajectory.domain in _GUI and turn.observation.text == screen,
            }
            if reason := next((name for name, applies in verdicts.items() if applies and name not in self._off), None):
                self.turns[reason] += 1
            else:
                kept.append(turn)
                screen = turn.observation.text
            kept_before.append(len(kept))
        talk = tuple(replace(said, turn=kept_before[min(said.turn, len(trajectory.turns))]) for said in trajectory.talk)
        return replace(trajectory, turns=tuple(kept), talk=talk)


class _Examined(NamedTuple):
    trimmed: Trajectory | None
    marks: list[bytes]
    cleaner: Cleaner


def _examined(off: frozenset[str], trajectory: Trajectory) -> _Examined:
    """All that can be told from one trajectory alone, and so wherever it is read."""
    trimmed = (cleaner := Cleaner(off)).trimmed(trajectory)
    return _Examined(trimmed, _marks(trimmed) if trimmed else [], cleaner)


def _marks(trajectory: Trajectory) -> list[bytes]:
    """A hash of the trajectory up to each turn."""
    running, marks = hashlib.sha256(trajectory.initial_state.encode(errors="replace")), []
    for turn in trajectory.turns:
        running.update(
            canonical([turn.action.name, turn.action.arguments, turn.observation.text]).encode(errors="replace")
        )
        marks.append(running.digest()[:12])
    return marks


def fingerprint(trajectory: Trajectory) -> bytes:
    """The same for runs in which the same happened, whatever was said."""
    return _marks(trajectory)[-1]


def _uses_undeclared(trajectory: Trajectory) -> bool:
    """A log that declares no tools at all has left them out, which is no fault of the run."""
    declared = {tool.name for tool in trajectory.tools}
    applies = trajectory.domain in ("mcp", "swe") and bool(declared)
    return applies and any(turn.action.name not in declared for turn in trajectory.turns)


def _derailed(trajectory: Trajectory) -> bool:
    screens = (turn.observation.text for turn in trajectory.turns if trajectory.domain in _GUI)
    return any(
        not screen.strip() or _DERAILED.search(screen if len(screen) < _SHORT_SCREEN else screen[:_TOP_OF_SCREEN])
        for screen in screens
    )


def _is_empty(action: Action) -> bool:
    """A call with no arguments is not empty, and neither are empty keystrokes, which wait."""
    content = [
        action.arguments[key] for key in ("commands", "command", "code", RAW_ARGUMENTS) if key in action.arguments
    ]
    is_blank = [not (part.strip() if isinstance(part, str) else part) for part in content]
    return len(action.arguments) == 1 and any(is_blank)


def _was_retried(turns: tuple[Turn, ...], position: int) -> bool:
    """A call that was refused for its form, and then made again. It changed nothing, so the state still chains."""
    turn = turns[position]
    unparsed = RAW_ARGUMENTS in turn.action.arguments
    refused = turn.observation.is_error or reads_as_error(turn.observation.text) or unparsed
    if position + 1 == len(turns) or not refused or not _MALFORMED.search(turn.observation.text[:_TOP_OF_SCREEN]):
        return False
    # A shell that reports a syntax error did run the command, and may have done part of it.
    ran = (
        any(key in turn.action.arguments for key in ("command", "commands", "code"))
        and "syntax" in turn.observation.text.lower()
    )
    return not ran and (unparsed or turns[position + 1].action.name == turn.action.name)
