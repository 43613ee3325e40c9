"""Goes through a stored episode with a world's tracker, to work out what a run does not store."""

from collections.abc import Iterator
from typing import NamedTuple

from nextstate.core.scenario import Scenario
from nextstate.core.types import Json, Turn
from nextstate.domains import base
from nextstate.sim.world import World
from nextstate.state.facts import RecordedFacts
from nextstate.view.steps import Episode, true_turn


class TrackedStep(NamedTuple):
    step: Json
    turn: Turn
    earlier: base.Tracker
    later: base.Tracker
    """It is valid only until the next step is asked for."""


def tracked_steps(world: World, scenario: Scenario, episode: Episode) -> Iterator[TrackedStep]:
    """Yields each step that reached the environment, with the tracker before and after it.

    As in scoring, a recording does not draw on itself, and no id or time is made up for it.
    """
    was_played = any("truth" in step for step in episode["steps"])
    own_number = world.index.number_of(episode.get("id", ""))
    facts = RecordedFacts(world.index.facts, excluded=frozenset(() if own_number is None else [own_number]))
    start = base.Episode(facts, scenario, episode.get("seed", 0), invent=was_played, start=episode["start"])
    tracker = world.trackers(scenario, None)(start)
    for step in episode["steps"]:
        if turn := true_turn(step):
            earlier = tracker.fork()
            tracker.commit(turn.action, turn.observation)
            yield TrackedStep(step, turn, earlier, tracker)
