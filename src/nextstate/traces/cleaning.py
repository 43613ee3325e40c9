"""The paper's filters (section 2), and the removal of duplicates and prefixes."""

import functools
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from nextstate.core.parallel import Result
from nextstate.core.types import Action, Trajectory, Turn
from nextstate.core.values import canonical, looks_like_error
from nextstate.traces.formats.conversation import RAW_ARGUMENTS
from nextstate.traces.logs import Logs

TRAJECTORY_FILTERS = ("undeclared_tool", "derailed", "single_turn", "duplicate", "prefix")
TURN_FILTERS = ("empty_action", "malformed_retry", "unchanged_screen")
_GUI_DOMAINS = ("web", "android", "os")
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
    """Applies every filter but those in `without`. `trajectories` and `turns` count what each one dropped."""

    def __init__(self, without: Iterable[str] = ()) -> None:
        self._disabled = set(without)
        self.trajectories: Counter[str] = Counter()
        self.turns: Counter[str] = Counter()

    def clean(self, trajectories: Iterable[Trajectory]) -> Iterator[Trajectory]:
        """Yields what the filters keep. It reads `trajectories` twice, so that only their hashes are held in memory."""

        def mapped(function: Callable[[Trajectory], Result]) -> Iterator[Result]:
            return trajectories.mapped(function) if isinstance(trajectories, Logs) else map(function, trajectories)

        examine = functools.partial(_examine, frozenset(self._disabled))
        prefixes: set[bytes] = set()
        for hashes in mapped(lambda trajectory: examine(trajectory).hashes[:-1]):
            prefixes.update(hashes)
        self.trajectories, self.turns = Counter(), Counter()
        kept = set()
        for trimmed, hashes, cleaner in mapped(examine):
            self.trajectories.update(cleaner.trajectories)
            self.turns.update(cleaner.turns)
            if trimmed and not self._drops(trimmed, prefix=hashes[-1] in prefixes, duplicate=hashes[-1] in kept):
                kept.add(hashes[-1])
                yield trimmed

    def _first_filter(self, verdicts: dict[str, bool]) -> str | None:
        return next((name for name, applies in verdicts.items() if applies and name not in self._disabled), None)

    def _drops(self, trajectory: Trajectory, **verdicts: bool) -> bool:
        """Says whether an enabled filter applies, and counts the trajectory under the first that does."""
        if reason := self._first_filter(verdicts):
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
        kept_before = [0]
        screen = trajectory.initial_state
        for position, turn in enumerate(trajectory.turns):
            verdicts = {
                "empty_action": _is_empty(turn.action),
                "malformed_retry": _was_retried(trajectory.turns, position),
                "unchanged_screen": trajectory.domain in _GUI_DOMAINS and turn.observation.text == screen,
            }
            if reason := self._first_filter(verdicts):
                self.turns[reason] += 1
            else:
                kept.append(turn)
                screen = turn.observation.text
            kept_before.append(len(kept))
        talk = tuple(replace(said, turn=kept_before[min(said.turn, len(trajectory.turns))]) for said in trajectory.talk)
        return replace(trajectory, turns=tuple(kept), talk=talk)


class _Examined(NamedTuple):
    trimmed: Trajectory | None
    hashes: list[bytes]
    cleaner: Cleaner


def _examine(disabled: frozenset[str], trajectory: Trajectory) -> _Examined:
    """Applies the filters that need only one trajectory. It may run in a worker, so its counts are returned."""
    cleaner = Cleaner(disabled)
    trimmed = cleaner.trimmed(trajectory)
    return _Examined(trimmed, _prefix_hashes(trimmed) if trimmed else [], cleaner)


def _prefix_hashes(trajectory: Trajectory) -> list[bytes]:
    """Returns, for each turn, a hash of the trajectory up to and including it."""
    running = hashlib.sha256(trajectory.initial_state.encode(errors="replace"))
    hashes = []
    for turn in trajectory.turns:
        running.update(
            canonical([turn.action.name, turn.action.arguments, turn.observation.text]).encode(errors="replace")
        )
        hashes.append(running.digest()[:12])
    return hashes


def fingerprint(trajectory: Trajectory) -> bytes:
    """Returns a hash of the initial state, actions and observations. Messages do not affect it."""
    return _prefix_hashes(trajectory)[-1]


def _uses_undeclared(trajectory: Trajectory) -> bool:
    """Says whether the run calls a tool that it does not declare. A log that declares none is not checked."""
    declared = {tool.name for tool in trajectory.tools}
    applies = trajectory.domain in ("mcp", "swe") and bool(declared)
    return applies and any(turn.action.name not in declared for turn in trajectory.turns)


def _derailed(trajectory: Trajectory) -> bool:
    """Says whether a GUI run reached a blank screen, a CAPTCHA or an error page."""
    screens = (turn.observation.text for turn in trajectory.turns if trajectory.domain in _GUI_DOMAINS)
    return any(
        not screen.strip() or _DERAILED.search(screen if len(screen) < _SHORT_SCREEN else screen[:_TOP_OF_SCREEN])
        for screen in screens
    )


def _is_empty(action: Action) -> bool:
    """Says whether the action's only argument is blank. No arguments, or empty keystrokes (a wait), do not count."""
    content = [
        action.arguments[key] for key in ("commands", "command", "code", RAW_ARGUMENTS) if key in action.arguments
    ]
    is_blank = [not (part.strip() if isinstance(part, str) else part) for part in content]
    return len(action.arguments) == 1 and any(is_blank)


def _was_retried(turns: tuple[Turn, ...], position: int) -> bool:
    """Says whether a call was refused as malformed and made again. It changed nothing, so it can be dropped."""
    turn = turns[position]
    unparsed = RAW_ARGUMENTS in turn.action.arguments
    refused = turn.observation.is_error or looks_like_error(turn.observation.text) or unparsed
    if position + 1 == len(turns) or not refused or not _MALFORMED.search(turn.observation.text[:_TOP_OF_SCREEN]):
        return False
    # A shell that reports a syntax error did run the command, and may have done part of it.
    ran = (
        any(key in turn.action.arguments for key in ("command", "commands", "code"))
        and "syntax" in turn.observation.text.lower()
    )
    return not ran and (unparsed or turns[position + 1].action.name == turn.action.name)
