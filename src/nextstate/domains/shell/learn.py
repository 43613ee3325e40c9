"""What the recordings show about a machine and its tools. Each guess is kept only if replaying them bears it out."""

import itertools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nextstate.core.types import Trajectory
from nextstate.domains.shell.swe import NUMBERED, classify, frame_name
from nextstate.domains.shell.tracker import Frame, ShellSpec, ShellTracker

Trackers = Callable[[ShellSpec, Trajectory], ShellTracker]

_TOLERATED_MISSES = 0.01
_MOST_GUESSES, _MOST_RUNS_FOR_A_GUESS = 40, 60
# How many runs, and how many more right answers, a guess takes. An error says outright what the first two say.
_EVIDENCE = {"missing_commands": 1, "read_only": 1, "harmless": 2}
_NOT_FOUND = re.compile(r"^bash: (?:line \d+: )?([\w.+-]+): command not found$", re.M)
_READ_ONLY = re.compile(r"(/[\w./-]+)['\u2019]?: Read-only file system$", re.M)


class _Guess(NamedTuple):
    key: str
    """A list in the spec."""
    value: str


def learn_machine(spec: ShellSpec, trajectories: Sequence[Trajectory], trackers: Trackers) -> ShellSpec:
    runs: dict[_Guess, list[Trajectory]] = defaultdict(list)
    for trajectory in trajectories:
        for guess in dict.fromkeys(_guesses(trackers(spec, trajectory), trajectory)):
            runs[guess].append(trajectory)
    likely = sorted((g for g in runs if len(runs[g]) >= _EVIDENCE[g.key]), key=lambda guess: -len(runs[guess]))
    for guess in sorted(
        likely[:_MOST_GUESSES], key=lambda guess: (guess.key == "harmless", guess.value.endswith(" FILE"))
    ):
        bolder = spec.model_copy(update={guess.key: sorted([*getattr(spec, guess.key), guess.value])})
        # A program that worked in another run is not missing, so those guesses face every run that names it.
        tested = runs[guess] if guess.key == "harmless" else [t for t in trajectories if _mentions(t, guess.value)]
        (right, wrong), (now_right, now_wrong) = (
            map(Counter.total, _replay(one, tested[:_MOST_RUNS_FOR_A_GUESS], trackers)) for one in (spec, bolder)
        )
        spec = bolder if now_right >= right + _EVIDENCE[guess.key] and now_wrong <= wrong else spec
    hits, misses = _replay(spec, trajectories, trackers)
    tried = hits + misses
    spec.exact = sorted(name for name in tried if tried[name] > 1 and misses[name] <= _TOLERATED_MISSES * tried[name])
    return spec


def _mentions(trajectory: Trajectory, text: str) -> bool:
    return any(text in str(turn.action.arguments) for turn in trajectory.turns)


def _guesses(tracker: ShellTracker, trajectory: Trajectory) -> Iterator[_Guess]:
    for turn in trajectory.turns:
        yield from (_Guess("missing_commands", name) for name in _NOT_FOUND.findall(turn.observation.text))
        yield from (
            _Guess("read_only", posixpath.dirname(path))
            for path in _READ_ONLY.findall(turn.observation.text)
            if path.count("/") > 1
        )
        if not _NOT_FOUND.search(turn.observation.text):
            yield from (_Guess("harmless", name) for name in tracker.run(turn.action).opaque)
        tracker.commit(turn.action, turn.observation)


def _replay(spec: ShellSpec, runs: Sequence[Trajectory], trackers: Trackers) -> tuple[Counter[str], Counter[str]]:
    """For each action, how often code answers rightly, and how often wrongly."""
    right, wrong = Counter[str](), Counter[str]()
    for trajectory in runs:
        tracker = trackers(spec, trajectory)
        for turn in trajectory.turns:
            if reply := tracker.by_code(turn.action):
                (right if reply.text == turn.observation.text else wrong)[turn.action.name] += 1
            tracker.commit(turn.action, turn.observation)
    return right, wrong


def learn_frames(trajectories: Sequence[Trajectory]) -> dict[str, Frame]:
    replies: dict[str, list[str]] = defaultdict(list)
    for turn in (turn for trajectory in trajectories for turn in trajectory.turns):
        call, text = classify(turn.action), turn.observation.text
        if not turn.observation.is_error and call.kind not in ("look", "other"):
            # Only a confirmation names the file anywhere. Elsewhere, the later lines are the file's own.
            head, newline, rest = (text, "", "") if call.kind in ("write", "edit") else text.partition("\n")
            replies[frame_name(turn.action)].append(
                head.replace(call.path, "{path}") + newline + rest if call.path else text
            )
    return {name: frame for name, texts in replies.items() if (frame := _frame(name.rpartition(" ")[2], texts))}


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
