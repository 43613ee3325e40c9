"""A world as a Gymnasium environment whose actions and observations are text."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import gymnasium

from nextstate.agents.session import Session, read_move
from nextstate.core.errors import InputError, NotResetError
from nextstate.core.scenario import Scenario
from nextstate.models.loading import WorldModel
from nextstate.sim.simulator import Simulator
from nextstate.sim.world import World


class _AnyText(gymnasium.spaces.Text):
    """A space of all strings. Gymnasium's `Text` leaves out spaces, line breaks and the empty string."""

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class GymEnv(gymnasium.Env[str, str]):
    """Each reset draws a scenario, unless `options` has one's index as `scenario`. Its `info` lists the tools."""

    def __init__(
        self, world: World, scenarios: Sequence[Scenario], *, model: WorldModel | None = None, steps: int = 60
    ) -> None:
        if not scenarios:
            raise InputError("A Gymnasium environment needs at least one scenario.")
        self._world, self._scenarios, self._model, self._steps = world, scenarios, model, steps
        self.observation_space, self.action_space = _AnyText(1 << 20), _AnyText(200)
        self._loop = asyncio.Runner()
        self._session: Session | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        super().reset(seed=seed)
        self._end_episode()
        drawn = self.np_random.integers(len(self._scenarios))
        scenario = self._scenarios[(options or {}).get("scenario", drawn)]
        self._session = Session(Simulator(self._world, scenario, model=self._model), scenario, steps=self._steps)
        start = self._loop.run(self._session.reset(int(self.np_random.integers(1 << 31))))
        return start.text, {"tools": [*map(asdict, self._session.tools)]}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        if (session := self._session) is None:
            raise NotResetError
        observation = self._loop.run(session.step(read_move(action)))
        info = {"source": observation.source, "is_error": observation.is_error}
        terminated = observation.done and not session.was_cut_short
        return observation.text, session.reward or 0.0, terminated, session.was_cut_short, info

    def _end_episode(self) -> None:
        if self._session:
            self._loop.run(self._session.close())
        self._session = None

    def close(self) -> None:
        self._end_episode()
        self._loop.close()
        self._loop = asyncio.Runner()
