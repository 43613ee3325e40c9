"""Learns about a machine and its tools from recordings. A guess is kept only if it makes replaying them better."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nextstate.core.types import Trajectory, Turn
from nextstate.domains.base import Episode
from nextstate.domains.shell.actions import SWE_TOOLS
from nextstate.domains.shell.bash.programs import harmless_names, only_reads, plain_words
from nextstate.domains.shell.coding.calls import classify
from nextstate.domains.shell.coding.learn_root import WORKING_DIRECTORY
from nextstate.domains.shell.coding.learn_wrapper import Exchange, learn_wrapper
from nextstate.domains.shell.coding.wrapper import OWN_WRAPPER, Wrapper
from nextstate.domains.shell.screen import final_prompt
from nextstate.domains.shell.spec import ShellSpec
from nextstate.domains.shell.tracker import ShellTracker
from nextstate.state.facts import RecordedFacts

TrackerFactory = Callable[[ShellSpec, Trajectory], ShellTracker]

_TOLERATED_MISSES = 0.05
_MOST_GUESSES = 40
_MOST_RUNS_FOR_A_GUESS = 60
_EVIDENCE = {"missing_commands": 1, "read_only": 1, "harmless": 2}
"""How many runs must suggest a guess, and how many right answers it must add. Errors state the first two outright."""
_SIGNS = {"keeps_shell": re.compile(r"\b(cd|export) |^\w+="), "trims_start": re.compile(r"\b(cat|sed|tail|nl|echo) ")}
"""For each open question of a `Wrapper`, what a command must have to bear on it."""
_NOT_FOUND = re.compile(r"^bash: (?:line \d+: )?([\w.+-]+): command not found$", re.M)
_CMDLET = re.compile(r"(Get|Set|New|Remove|Test|Select|Write|Copy|Move|Invoke)-[A-Z][A-Za-z]+\b")
_WINDOWS_REPLY = re.compile(r"^ +(\+ CategoryInfo +:|Directory(:| of) [A-Z]:\\)|^'\S+' is not recognized as", re.M)
_READ_ONLY = re.compile(r"(/[\w./-]+)['\u2019]?: Read-only file system$", re.M)


class _Guess(NamedTuple):
    """A value to add to the list in `ShellSpec` that `key` names."""

    key: str
    value: str


def replay_of(trajectory: Trajectory) -> Episode:
    """Returns an episode that follows a recording, and recalls nothing."""
    return Episode(RecordedFacts(), invent=False, start=trajectory.initial_state)


def learn_machine(spec: ShellSpec, trajectories: Sequence[Trajectory], make_tracker: TrackerFactory) -> ShellSpec:
    """Returns the spec with `missing_commands`, `read_only` and `harmless` filled in."""
    runs: dict[_Guess, list[Trajectory]] = defaultdict(list)
    for trajectory in trajectories:
        for guess in dict.fromkeys(_guesses(make_tracker(spec, trajectory), trajectory)):
            runs[guess].append(trajectory)
    supported = [guess for guess in runs if len(runs[guess]) >= _EVIDENCE[guess.key]]
    guesses = sorted(supported, key=lambda guess: -len(runs[guess]))[:_MOST_GUESSES]
    guesses.sort(key=lambda guess: (guess.key == "harmless", guess.value.endswith(" FILE")))  # The boldest go last.

    scores: dict[int, tuple[int, int]] = {}
    """The hits and misses of each run, by its identity, under the guesses kept so far."""
    for guess in guesses:
        if guess.key == "harmless":
            test_runs = runs[guess]
        else:
            # A program that worked in another run is not missing, so the guess faces every run that names it.
            test_runs = [trajectory for trajectory in trajectories if _mentions(trajectory, guess.value)]
        test_runs = test_runs[:_MOST_RUNS_FOR_A_GUESS]
        candidate = spec.model_copy(update={guess.key: sorted([*getattr(spec, guess.key), guess.value])})
        scores |= {id(run): _score(spec, run, make_tracker) for run in test_runs if id(run) not in scores}
        new_scores = {id(run): _score(candidate, run, make_tracker) for run in test_runs}
        more_hits = sum(hits - scores[run][0] for run, (hits, _) in new_scores.items())
        more_misses = sum(misses - scores[run][1] for run, (_, misses) in new_scores.items())
        if more_hits >= _EVIDENCE[guess.key] and more_misses <= 0:
            spec, scores = candidate, scores | new_scores
    return spec


def _score(spec: ShellSpec, run: Trajectory, make_tracker: TrackerFactory) -> tuple[int, int]:
    hits, misses = _replay(spec, [run], make_tracker)
    return hits.total(), misses.total()


def learn_exact(
    spec: ShellSpec, trajectories: Sequence[Trajectory], make_tracker: TrackerFactory, without_files: TrackerFactory
) -> list[str]:
    """Returns the actions whose wording is known, and whose computed replies the recordings do not contradict."""
    hits: Counter[str] = Counter()
    misses: Counter[str] = Counter()
    for trajectory in trajectories:
        run_hits, run_misses = _replay(spec, [trajectory], make_tracker)
        if run_misses and spec.repository:
            # The run may be from another repository, which says nothing against the tool.
            run_hits, run_misses = _replay(spec, [trajectory], without_files)
        hits += run_hits
        misses += run_misses
    worded = {*spec.wrappers, *spec.editors}
    replies = (turn.observation.text for run in trajectories for turn in run.turns)
    if spec.domain == "terminal" and any(map(final_prompt, replies)):
        worded.add("keystrokes")
    return sorted(name for name in {*worded, *hits} if misses[name] <= _TOLERATED_MISSES * (hits[name] + misses[name]))


def learn_wrappers(trajectories: Sequence[Trajectory]) -> dict[str, Wrapper]:
    if are_from_own_environment(trajectories):
        return {"bash": OWN_WRAPPER}
    exchanges: dict[str, list[Exchange]] = defaultdict(list)
    for trajectory in trajectories:
        for turn in trajectory.turns:
            call = classify(turn.action)
            if call.is_typed and turn.observation.source != "fault":
                exchanges[turn.action.name].append(Exchange(call.text, turn.observation))
    wrappers = {name: learn_wrapper(calls) for name, calls in exchanges.items()}
    for turn in (turn for trajectory in trajectories for turn in trajectory.turns):
        if turn.action.name in wrappers and _shows_windows_shell(turn):
            wrappers[turn.action.name].is_bash = False
    return wrappers


def _shows_windows_shell(turn: Turn) -> bool:
    call, reply = classify(turn.action), turn.observation.text
    if re.search("(?i)powershell|pwsh", turn.action.name) or re.match(r"[A-Za-z]:\\", call.folder):
        return True
    if re.search(r"\b(powershell|pwsh|cmd)\b", call.text):
        return False  # A bash command may start one of these.
    return bool(_CMDLET.match(call.text) or _WINDOWS_REPLY.search(reply[:1000])) and not _NOT_FOUND.search(reply)


def are_from_own_environment(trajectories: Sequence[Trajectory]) -> bool:
    own_tools = {tool.name for tool in SWE_TOOLS}
    return all(
        {tool.name for tool in run.tools} == own_tools or WORKING_DIRECTORY.match(run.initial_state)
        for run in trajectories
    )


def settle_wrappers(spec: ShellSpec, trajectories: Sequence[Trajectory], make_tracker: TrackerFactory) -> ShellSpec:
    """Settles what replies do not show by their form, where replaying them favours one answer."""
    for name in spec.wrappers:
        for key, sign in _SIGNS.items():
            if getattr(spec.wrappers[name], key) is not None:
                continue
            runs = [run for run in trajectories if _has_command(run, sign, spec.root)][:_MOST_RUNS_FOR_A_GUESS]
            candidates, scores = [], []
            for value in (False, True):
                wrappers = {**spec.wrappers, name: spec.wrappers[name].model_copy(update={key: value})}
                candidates.append(spec.model_copy(update={"wrappers": wrappers}))
                hits, misses = _replay(candidates[-1], runs, make_tracker)
                scores.append(hits[name] - misses[name])
            if scores[0] != scores[1]:
                spec = candidates[scores.index(max(scores))]
            elif key == "keeps_shell" and name in spec.tools and "persist" in spec.tools[name].description:
                spec = candidates[not re.search(r"(not|n't) (be )?persist", spec.tools[name].description)]
    return spec


def _has_command(trajectory: Trajectory, pattern: re.Pattern[str], root: str) -> bool:
    calls = (classify(turn.action) for turn in trajectory.turns)
    return any(pattern.search(call.text.replace(f"cd {root} ", "")) for call in calls if call.kind == "shell")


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
