"""The web, android and os domains. A screen is recalled from recorded transitions, or edited by the model."""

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
    """Yields each turn with the tracker as it was just before that turn."""
    no_facts = RecordedFacts()
    for trajectory in trajectories:
        tracker = ScreenTracker(spec, Episode(no_facts, invent=False, start=trajectory.initial_state))
        for turn in trajectory.turns:
            yield tracker, turn
            tracker.commit(turn.action, turn.observation)


def _is_enough_history(spec: ScreenSpec, trajectories: Sequence[Trajectory]) -> bool:
    """Whether, with `spec.history`, a transition that has twice led to the same screen nearly always does so again."""
    results: dict[str, list[str]] = defaultdict(list)
    predictions = surprises = 0
    for tracker, turn in _replayed(spec, trajectories):
        _, transition_key = tracker.keys(turn.action)
        earlier = results[transition_key]
        if len(earlier) >= 2 and len(set(earlier)) == 1:
            predictions += 1
            if turn.observation.text != earlier[0]:
                surprises += 1
        earlier.append(turn.observation.text)
    return surprises <= _TOLERATED_SURPRISES * predictions


def _learn(
    domain: str, trajectories: Sequence[Trajectory], tools: Sequence[Tool], state: Mapping[str, Json]
) -> ScreenSpec:
    actions, declared = action_space(trajectories, tools)
    spec = ScreenSpec(domain=domain, tools=actions, declared=declared)
    exact_backs: list[bool] = []
    missing_element_errors: set[str | None] = set()
    for tracker, turn in _replayed(spec, trajectories):
        text = turn.observation.text
        if turn.action.name in BACK and tracker.back_stack:
            exact_backs.append(text == tracker.back_stack[-1])
        target = target_of(turn.action)
        if target is not None and target not in element_ids(tracker.screen):
            same_screen = f"\n\n{tracker.screen}"
            if turn.observation.is_error and text.endswith(same_screen):
                missing_element_errors.add(text.removesuffix(same_screen).replace(target, "{id}"))
            else:
                missing_element_errors.add(None)
    spec.back_is_exact = len(exact_backs) > 1 and all(exact_backs)
    spec.missing_element = missing_element_errors.pop() if len(missing_element_errors) == 1 else None
    for length in range(_LONGEST_HISTORY + 1):
        candidate = spec.model_copy(update={"history": length})
        if _is_enough_history(candidate, trajectories):
            return candidate
    return spec.model_copy(update={"history": None})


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
