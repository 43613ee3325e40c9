"""Web, Android and desktop: recorded transitions between screens, and edits to the current one."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nextstate.core.types import Json, Tool, Trajectory, Turn
from nextstate.domains.base import Domain, Episode
from nextstate.domains.screens.actions import element_ids, target_of
from nextstate.domains.screens.tracker import BACK, ScreenSpec, ScreenTracker
from nextstate.domains.simple import action_space
from nextstate.state.facts import RecordedFacts

_LONGEST_HISTORY = 4
_TOLERATED_SURPRISES = 0.01


def _replayed(spec: ScreenSpec, trajectories: Sequence[Trajectory]) -> Iterator[tuple[ScreenTracker, Turn]]:
    nothing = RecordedFacts()
    for trajectory in trajectories:
        tracker = ScreenTracker(spec, Episode(nothing, invent=False, start=trajectory.initial_state))
        for turn in trajectory.turns:
            yield tracker, turn
            tracker.commit(turn.action, turn.observation)


def _is_enough_history(spec: ScreenSpec, trajectories: Sequence[Trajectory]) -> bool:
    """Once two sightings of a transition agree, does the next agree as well?"""
    sightings: dict[str, list[str]] = defaultdict(list)
    outcomes = []
    for tracker, turn in _replayed(spec, trajectories):
        earlier = sightings[tracker.keys(turn.action)[1]]
        if len(earlier) >= 2 and len(set(earlier)) == 1:
            outcomes.append(turn.observation.text != earlier[0])
        earlier.append(turn.observation.text)
    return sum(outcomes) <= _TOLERATED_SURPRISES * len(outcomes)


def _learn(
    domain: str, trajectories: Sequence[Trajectory], tools: Sequence[Tool], state: Mapping[str, Json]
) -> ScreenSpec:
    actions, declared = action_space(trajectories, tools)
    spec = ScreenSpec(domain=domain, tools=actions, declared=declared)
    backs, wordings = [], set()
    for tracker, turn in _replayed(spec, trajectories):
        text, target = turn.observation.text, target_of(turn.action)
        if turn.action.name in BACK and tracker.left:
            backs.append(text == tracker.left[-1])
        if target is not None and target not in element_ids(tracker.screen):
            is_plain = turn.observation.is_error and text.endswith(f"\n\n{tracker.screen}")
            wordings.add(text.removesuffix(f"\n\n{tracker.screen}").replace(target, "{id}") if is_plain else None)
    spec.back_is_exact = len(backs) > 1 and all(backs)
    spec.missing_element = wordings.pop() if len(wordings) == 1 else None
    lengths = (spec.model_copy(update={"history": length}) for length in range(_LONGEST_HISTORY + 1))
    return next((s for s in lengths if _is_enough_history(s, trajectories)), spec.model_copy(update={"history": None}))


DOMAINS = [
    Domain(
        name,
        ScreenSpec,
        functools.partial(_learn, name),
        lambda spec, state: functools.partial(ScreenTracker, spec),
        Path(__file__).with_name(f"{name}.md"),
    )
    for name in ("web", "android", "os")
]
