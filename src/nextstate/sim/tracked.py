"""Infers the state of a real system from its replies, with a world's tracker."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nextstate.core.environment import Environment
from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Observation, Tool, Turn
from nextstate.domains.base import Episode, Tracker
from nextstate.sim.world import World
from nextstate.state.facts import RecordedFacts


def start_tracker(world: World, scenario: Scenario, seed: int = 0) -> Tracker:
    favourite = world.index.number_of(scenario.recording)
    recorded_facts = RecordedFacts(world.index.facts, seed, favourite=favourite)
    episode = Episode(recorded_facts, scenario, seed, latest_recorded_time=world.index.latest_time)
    return world.trackers(scenario, None)(episode)


def state_after(world: World, scenario: Scenario, turns: Iterable[Turn]) -> Mapping[str, Any]:
    tracker = start_tracker(world, scenario)
    for turn in turns:
        tracker.commit(turn.action, turn.observation)
    return tracker.visible_state()


class Tracked:
    """Wraps a real environment that cannot show its state, and gives it the state that follows from its replies."""

    def __init__(self, environment: Environment, world: World, scenario: Scenario) -> None:
        self._environment = environment
        self._world = world
        self._scenario = scenario
        self._turns: list[Turn] = []

    @property
    def tools(self) -> Sequence[Tool]:
        return self._environment.tools

    async def reset(self, seed: int = 0) -> Observation:
        self._turns = []
        return await self._environment.reset(seed)

    async def step(self, action: Action) -> Observation:
        observation = await self._environment.step(action)
        self._turns.append(Turn(action, observation))
        return observation

    def state(self) -> Mapping[str, Any]:
        return state_after(self._world, self._scenario, self._turns)

    async def close(self) -> None:
        await self._environment.close()
