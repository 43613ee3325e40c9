"""Learns about a machine and its tools from recordings. A guess is kept only if it makes replaying them better."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nextstate.core.types import Trajectory
from nextstate.domains.shell.programs import harmless_names, only_reads, plain_words
from nextstate.domains.shell.spec import Frame, ShellSpec
from nextstate.domains.shell.swe import NUMBERED, classify, frame_name
from nextstate.domains.shell.tracker import ShellTracker

TrackerFactory = Callable[[ShellSpec, Trajectory], ShellTracker]

_TOLERATED_MISSES = 0.01
_MOST_GUESSES = 40
_MOST_RUNS_FOR_A_GUESS = 60
_EVIDENCE = {"missing_commands": 1, "read_only": 1, "harmless": 2}
"""How many runs must suggest a guess, and how many right answers it must add. Errors state the first two outright."""
_NOT_FOUND = re.compile(r"^bash: (?:line \d+: )?([\w.+-]+): command not found$", re.M)
_READ_ONLY = re.compile(r"(/[\w./-]+)['\u2019]?: Read-only file system$", re.M)


class _Guess(NamedTuple):
    """A value to add to the list in `ShellSpec` that `key` names."""

    key: str
    value: str


def learn_machine(spec: ShellSpec, trajectories: Sequence[Trajectory], make_tracker: TrackerFactory) -> ShellSpec:
    """Returns the spec with `missing_commands`, `read_only`, `harmless` and `exact` filled in."""
    runs: dict[_Guess, list[Trajectory]] = defaultdict(list)
    for trajectory in trajectories:
        for guess in dict.fromkeys(_guesses(make_tracker(spec, trajectory), trajectory)):
            runs[guess].append(trajectory)
    supported = [guess for guess in runs if len(runs[guess]) >= _EVIDENCE[guess.key]]
    guesses = sorted(supported, key=lambda guess: -len(runs[guess]))[:_MOST_GUESSES]
    guesses.sort(key=lambda guess: (guess.key == "harmless", guess.value.endswith(" FILE")))  # The boldest go last.

    for guess in guesses:
        if guess.key == "harmless":
            test_runs = runs[guess]
        else:
            # A program that worked in another run is not missing, so the guess faces every run that names it.
            test_runs = [trajectory for trajectory in trajectories if _mentions(trajectory, guess.value)]
        test_runs = test_runs[:_MOST_RUNS_FOR_A_GUESS]
        candidate = spec.model_copy(update={guess.key: sorted([*getattr(spec, guess.key), guess.value])})
        hits, misses = _replay(spec, test_runs, make_tracker)
        new_hits, new_misses = _replay(candidate, test_runs, make_tracker)
        if new_hits.total() >= hits.total() + _EVIDENCE[guess.key] and new_misses.total() <= misses.total():
            spec = candidate

    hits, misses = _replay(spec, trajectories, make_tracker)
    tried = hits + misses
    spec.exact = sorted(name for name in tried if tried[name] > 1 and misses[name] <= _TOLERATED_MISSES * tried[name])
    return spec


def _mentions(trajectory: Trajectory, text: str) -> bool:
    return any(text in str(turn.action.arguments) for turn in trajectory.turns)


def _guesses(tracker: ShellTracker, trajectory: Trajectory) -> Iterator[_Guess]:
    for turn in trajectory.turns:
        missing_commands = _NOT_FOUND.findall(turn.observation.text)
        for name in missing_commands:
            yield _Guess("missing_commands", name)
        for path in _READ_ONLY.findall(turn.observation.text):
            if path.count("/") > 1:
                yield _Guess("read_only", posixpath.dirname(path))
        if not missing_commands:
            programs = [gap for run in tracker.plan(turn.action).runs for gap in run.first.programs]
            for gap in programs:
                if not only_reads(plain_words(gap.call)):
                    yield from (_Guess("harmless", name) for name in harmless_names(gap.machine, gap.call))
        tracker.commit(turn.action, turn.observation)


def _replay(
    spec: ShellSpec, runs: Sequence[Trajectory], make_tracker: TrackerFactory
) -> tuple[Counter[str], Counter[str]]:
    """Counts, for each action's name, the computed replies that match the recordings and those that do not."""
    hits: Counter[str] = Counter()
    misses: Counter[str] = Counter()
    for trajectory in runs:
        tracker = make_tracker(spec, trajectory)
        for turn in trajectory.turns:
            if reply := tracker.compute_reply(turn.action):
                counts = hits if reply.text == turn.observation.text else misses
                counts[turn.action.name] += 1
            tracker.commit(turn.action, turn.observation)
    return hits, misses


def learn_frames(trajectories: Sequence[Trajectory]) -> dict[str, Frame]:
    """Learns how each coding tool words a success."""
    replies: dict[str, list[str]] = defaultdict(list)
    for trajectory in trajectories:
        for turn in trajectory.turns:
            call = classify(turn.action)
            if turn.observation.is_error or call.kind in ("look", "other"):
                continue
            text = turn.observation.text
            if call.kind in ("write", "edit"):
                text = text.replace(call.path, "{path}")
            elif call.kind == "read":
                # Only the first line can be the tool's wording. The path on a later line is the file's content.
                first_line, newline, rest = text.partition("\n")
                text = first_line.replace(call.path, "{path}") + newline + rest
            replies[frame_name(turn.action)].append(text)
    frames = {name: _frame(name.rpartition(" ")[2], texts) for name, texts in replies.items()}
    return {name: frame for name, frame in frames.items() if frame}


def _frame(call_kind: str, replies: list[str]) -> Frame | None:
    """Returns the wording that the replies share, around the part that varies."""
    if call_kind in ("write", "edit"):
        return Frame(before=replies[0]) if len(set(replies)) == 1 else None
    texts = [reply.splitlines(keepends=True) for reply in dict.fromkeys(replies)]
    if call_kind == "read" and all(any(map(NUMBERED.match, lines[:5])) for lines in texts):
        return _numbered_frame(texts[0])
    if len(texts) < 3:
        return Frame()
    last_lines = _shared_first_lines([lines[::-1] for lines in texts])[::-1]
    return Frame(before="".join(_shared_first_lines(texts)), after="".join(last_lines))


def _numbered_frame(lines: list[str]) -> Frame:
    """Returns the frame of a reply that numbers a file's lines."""
    numbered = [(index, prefix) for index, prefix in enumerate(map(NUMBERED.match, lines)) if prefix]
    first, first_prefix = numbered[0]
    last, _ = numbered[-1]
    padding, number, separator = first_prefix.groups()
    _, newline, rest = "".join(lines[last:]).partition("\n")
    return Frame(
        before="".join(lines[:first]), after=newline + rest, numbering=f"{{:>{len(padding + number)}}}{separator}"
    )


def _shared_first_lines(texts: list[list[str]]) -> list[str]:
    shared = []
    for lines in zip(*texts, strict=False):
        if len(set(lines)) > 1:
            break
        shared.append(lines[0])
    return shared
