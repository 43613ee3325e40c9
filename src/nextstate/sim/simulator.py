"""The simulator: the model imagines, and the state remembers."""

import asyncio
import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from nextstate.core.errors import NoModelError, NotResetError, SimulatorError
from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Observation, Tool, Trajectory
from nextstate.core.values import compact
from nextstate.domains.base import Episode, Tracker
from nextstate.domains.facts import Recollection
from nextstate.models.loading import WorldModel
from nextstate.sim.imagination import Imagination, Imagined, Usage
from nextstate.sim.index import Example
from nextstate.sim.prompt import Briefing, Exchange
from nextstate.sim.world import World
from nextstate.traces.secrets import scrub_value

_EXAMPLES = 3


class Simulator:
    """An environment made of a world, a scenario and a world model.

    With no model, a step that needs one raises `NoModelError`. With `plain`, the model writes every
    observation from the prompt and the history alone. `python` names a file of tools written in Python.
    """

    def __init__(
        self,
        world: World,
        scenario: Scenario | None = None,
        *,
        model: WorldModel | None = None,
        plain: bool = False,
        python: str | Path | None = None,
    ) -> None:
        self._world, self._scenario = world, scenario or Scenario()
        self._model, self._plain = model, plain
        self._trackers = world.trackers(self._scenario, Path(python) if python else None)
        self._tracker: Tracker | None = None
        self._imagination: Imagination | None = None
        self._history: tuple[Exchange, ...] = ()
        self._first_turn = 0
        self._imagined: Imagined | None = None
        self._one_at_a_time = asyncio.Lock()
        self.usage = Usage()
        self.failures = 0
        """How many steps of this episode raised. An episode with any is invalid."""

    @property
    def tools(self) -> Sequence[Tool]:
        return (self._tracker or self._trackers(Episode(Recollection(self._world.index.facts)))).tools

    async def reset(self, seed: int = 0) -> Observation:
        return self._begin(Episode(Recollection(self._world.index.facts, seed), self._scenario, seed))

    def follow(self, trajectory: Trajectory, seed: int = 0, *, invent: bool = False) -> None:
        """Start an episode for scoring: it never draws on that trajectory, nor picks among recordings."""
        own = self._world.index.number_of(trajectory.id)
        recollection = Recollection(self._world.index.facts, excluded=frozenset(() if own is None else [own]))
        self._begin(Episode(recollection, self._scenario, seed, invent, trajectory.initial_state), own)

    def _begin(self, episode: Episode, without: int | None = None) -> Observation:
        self._tracker = tracker = self._trackers(episode)
        self._history, self._first_turn, self._imagined, self.failures = (), 0, None, 0
        world, scenario, index = self._world, self._scenario, self._world.index

        def briefing() -> Briefing:
            task = f"{world.domain.task_prompt.read_text(encoding='utf-8')}{world.spec.notes}"
            # A grounded turn is told the facts that bear on it, so only a plain one needs them all.
            parts = world.initial_state(scenario).items() if self._plain else ()
            rows = (
                f"{name}: {compact(row)}"
                for name, part in parts
                for row in (part if isinstance(part, list) else [part])
            )
            clock = [f"The time is {scenario.clock.isoformat()}."] if scenario.clock else []
            state = "\n".join([tracker.start, *clock, *rows])
            return Briefing(task, tracker.tools, state, index.demonstrations(without), scenario.instruction)

        def examples(action: Action, edits: bool) -> Sequence[Example]:
            return index.similar(action, without, edits=edits, most=_EXAMPLES)

        if self._model:
            self._imagination = Imagination(self._model, self._plain, briefing, examples, episode.seed, self.usage)
        return Observation(tracker.start, source="state")

    async def step(self, action: Action) -> Observation:
        async with self._one_at_a_time:
            try:
                observation = await self.predict(action)
            except SimulatorError:
                self.failures += 1
                raise
            self.commit(action, observation)
            return observation

    async def predict(self, action: Action) -> Observation:
        """What the environment would answer. Changes nothing."""
        tracker, action = self._running(), self._as_recorded(action)
        if not self._plain and (known := tracker.validate(action) or tracker.recall(action)):
            return known
        if self._imagination is None:
            raise NoModelError(
                f"Neither the state nor a recording determines the reply to {action.name}, and there is no model. "
                "Give one with --model, or add logs or an export."
            )
        self._imagined = await self._imagination.imagine(tracker, self._history, self._first_turn, action)
        return self._imagined.exchange.observation

    def commit(self, action: Action, observation: Observation) -> None:
        """Take the observation, predicted or real, as what happened."""
        tracker, action = self._running(), self._as_recorded(action)
        exchange = Exchange(action, observation)
        tracker.commit(action, observation)
        if self._imagined and self._imagined.exchange.action == action:
            exchange, self._first_turn = (
                exchange._replace(material=self._imagined.exchange.material),
                self._imagined.first_turn,
            )
        self._history, self._imagined = (*self._history, exchange), None

    def fork(self) -> Self:
        forked = copy.copy(self)
        forked._tracker, forked._one_at_a_time = self._running().fork(), asyncio.Lock()
        return forked

    async def close(self) -> None:
        self._tracker = self._imagination = None

    def _running(self) -> Tracker:
        if self._tracker is None:
            raise NotResetError
        return self._tracker

    def _as_recorded(self, action: Action) -> Action:
        """An agent sends the real key, where the recordings have its placeholder."""
        known = self._world.index.placeholders
        return replace(action, arguments=scrub_value(action.arguments, known)) if known else action
