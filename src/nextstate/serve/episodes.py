"""Isolated episodes, each under a key that the client chooses."""

import asyncio
import contextlib
import math
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field

from nextstate.core.environment import Environment
from nextstate.core.errors import NextstateError
from nextstate.core.types import Observation
from nextstate.faults.wrapper import WithFaults

Place = tuple[str, int]
_EXPIRED_KEYS_KEPT = 100_000


class Overloaded(NextstateError):
    pass


class Expired(NextstateError):
    pass


@dataclass
class Running:
    environment: Environment
    start: Observation
    latest: Observation
    callers: int = 0
    last_used: float = field(default_factory=time.monotonic)


class Episodes:
    def __init__(
        self, make: Callable[[int], Environment], seed: int = 0, *, most: float = math.inf, idle: float | None = None
    ) -> None:
        """`make` is given the seed. An episode that nobody has used for `idle` seconds is dropped."""
        self._make, self.seed, self._most, self.idle = make, seed, most, idle
        self._started: dict[Place, asyncio.Task[Running]] = {}
        self._expired, self._fired, self._seats = OrderedDict[int, None](), set[int](), 0

    def __len__(self) -> int:
        return len(self._started) + self._seats

    @contextlib.asynccontextmanager
    async def using(self, key: str, seed: int | None = None) -> AsyncIterator[Running]:
        episode = await self.get(key, seed)
        episode.callers += 1
        try:
            yield episode
        finally:
            episode.callers, episode.last_used = episode.callers - 1, time.monotonic()

    async def get(self, key: str, seed: int | None = None) -> Running:
        """The same key and seed are the same episode, which starts when it is first asked for."""
        place = key, self.seed if seed is None else seed
        # To start it afresh would show its agent a state in which nothing has happened.
        if hash(place) in self._expired:
            raise Expired(f"This episode was idle for {self.idle:g} s and has ended. Use a new key, or raise --idle.")
        if place not in self._started:
            self._refuse_if_full()
            self._started[place] = asyncio.create_task(self._start(place))
        # One caller giving up must not cancel a start that others wait for.
        return await asyncio.shield(self._started[place])

    @contextlib.contextmanager
    def seat(self) -> Iterator[None]:
        """Room for an episode that is kept elsewhere."""
        self._refuse_if_full()
        self._seats += 1
        try:
            yield
        finally:
            self._seats -= 1

    def _refuse_if_full(self) -> None:
        if len(self) >= self._most:
            raise Overloaded(f"The server holds {len(self)} episodes, its most. Try later, or raise --max-episodes.")

    async def keep_expiring(self) -> None:
        while self.idle:
            await asyncio.sleep(min(self.idle / 4, 10))
            for place, episode in self._running().items():
                if (
                    place != ("", self.seed)
                    and not episode.callers
                    and time.monotonic() - episode.last_used > self.idle
                ):
                    self._expired[hash(place)] = None
                    await self.release(*place)
            while len(self._expired) > _EXPIRED_KEYS_KEPT:
                self._expired.popitem(last=False)

    async def release(self, key: str, seed: int | None = None) -> bool:
        """Whether there was such an episode. Its key can then start a new one."""
        if (start := self._started.get(place := (key, self.seed if seed is None else seed))) is None:
            return False
        episode = await asyncio.shield(start)
        if self._started.pop(place, None):
            self._fired |= _fired_in(episode)
            await episode.environment.close()
        return True

    def _running(self) -> dict[Place, Running]:
        return {place: task.result() for place, task in self._started.items() if task.done() and not task.cancelled()}

    @property
    def fired(self) -> set[int]:
        """The rules that fired in any episode."""
        return self._fired.union(*map(_fired_in, self._running().values()))

    async def _start(self, place: Place) -> Running:
        try:
            environment = self._make(place[1])
            start = await environment.reset(place[1])
        except Exception:
            del self._started[place]
            raise
        return Running(environment, start, start)


def _fired_in(episode: Running) -> set[int]:
    return episode.environment.fired if isinstance(episode.environment, WithFaults) else set()
