"""Isolated episodes, each under a key that the client chooses."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from nextstate.control.wrapper import WithFaults
from nextstate.core.environment import Environment
from nextstate.core.types import Observation


@dataclass
class Running:
    environment: Environment
    start: Observation
    latest: Observation


class Episodes:
    def __init__(self, make: Callable[[], Environment], seed: int = 0) -> None:
        self._make, self._seed = make, seed
        self._started: dict[tuple[str, int], asyncio.Task[Running]] = {}

    async def get(self, key: str, seed: int | None = None) -> Running:
        """The same key and seed are the same episode, which starts when it is first asked for."""
        place = key, self._seed if seed is None else seed
        if place not in self._started:
            self._started[place] = asyncio.create_task(self._start(place[1]))
        # One caller giving up must not cancel a start that others wait for.
        return await asyncio.shield(self._started[place])

    @property
    def fired(self) -> set[int]:
        """The rules that fired in any episode."""
        started = (task.result().environment for task in self._started.values() if task.done() and not task.cancelled())
        return {at for environment in started if isinstance(environment, WithFaults) for at in environment.fired}

    async def _start(self, seed: int) -> Running:
        environment = self._make()
        start = await environment.reset(seed)
        return Running(environment, start, start)
