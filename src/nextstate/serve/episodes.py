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

EpisodeId = tuple[str, int]
"""A key and a seed."""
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
    failures: int = 0
    """How many requests the server failed to answer, apart from the steps that the environment counts itself."""
    last_used: float = field(default_factory=time.monotonic)


class Episodes:
    def __init__(
        self, make: Callable[[int], Environment], seed: int = 0, *, most: float = math.inf, idle: float | None = None
    ) -> None:
        """`make` is given the seed. An episode that nobody has used for `idle` seconds is dropped."""
        self._make, self._most = make, most
        self.seed, self.idle = seed, idle
        self._started: dict[EpisodeId, asyncio.Task[Running]] = {}
        self._expired: OrderedDict[int, None] = OrderedDict()
        self._fired: set[int] = set()
        self._reserved = 0

    def __len__(self) -> int:
        return len(self._started) + self._reserved

    @contextlib.asynccontextmanager
    async def using(self, key: str, seed: int | None = None) -> AsyncIterator[Running]:
        """Yields an episode, which cannot expire while the block runs."""
        episode = await self.get(key, seed)
        episode.callers += 1
        try:
            yield episode
        finally:
            episode.callers -= 1
            episode.last_used = time.monotonic()

    async def get(self, key: str, seed: int | None = None) -> Running:
        """The same key and seed are the same episode, which starts when it is first asked for."""
        episode_id = self._id(key, seed)
        # Starting an expired episode again would show its agent a state in which nothing has happened.
        if hash(episode_id) in self._expired:
            raise Expired(f"This episode was idle for {self.idle:g} s and has ended. Use a new key, or raise --idle.")
        if episode_id not in self._started:
            self._refuse_if_full()
            self._started[episode_id] = asyncio.create_task(self._start(episode_id))
        # One caller giving up must not cancel a start that others wait for.
        return await asyncio.shield(self._started[episode_id])

    def has(self, key: str, seed: int | None = None) -> bool:
        return self._id(key, seed) in self._started

    @contextlib.contextmanager
    def reserve(self) -> Iterator[None]:
        """Counts an episode that is kept elsewhere toward the limit, while the block runs."""
        self._refuse_if_full()
        self._reserved += 1
        try:
            yield
        finally:
            self._reserved -= 1

    def _refuse_if_full(self) -> None:
        if len(self) >= self._most:
            raise Overloaded(f"The server holds {len(self)} episodes, its most. Try later, or raise --max-episodes.")

    async def keep_expiring(self) -> None:
        """Ends idle episodes until it is cancelled. The one without a key is kept."""
        while self.idle:
            await asyncio.sleep(min(self.idle / 4, 10))
            for episode_id, episode in self._running().items():
                is_default = episode_id == ("", self.seed)
                is_idle = not episode.callers and time.monotonic() - episode.last_used > self.idle
                if is_idle and not is_default:
                    self._expired[hash(episode_id)] = None
                    await self.release(*episode_id)
            while len(self._expired) > _EXPIRED_KEYS_KEPT:
                self._expired.popitem(last=False)

    async def release(self, key: str, seed: int | None = None) -> bool:
        """Ends an episode, so that its key can start a new one. Returns whether there was such an episode."""
        episode_id = self._id(key, seed)
        start = self._started.get(episode_id)
        if start is None:
            return False
        episode = await asyncio.shield(start)
        if self._started.pop(episode_id, None):
            self._fired |= _fired_in(episode)
            await episode.environment.close()
        return True

    def _id(self, key: str, seed: int | None) -> EpisodeId:
        return key, (self.seed if seed is None else seed)

    def _running(self) -> dict[EpisodeId, Running]:
        return {
            episode_id: task.result()
            for episode_id, task in self._started.items()
            if task.done() and not task.cancelled()
        }

    @property
    def fired(self) -> set[int]:
        """The rules that fired in any episode."""
        return self._fired.union(*map(_fired_in, self._running().values()))

    async def _start(self, episode_id: EpisodeId) -> Running:
        _, seed = episode_id
        try:
            environment = self._make(seed)
            start = await environment.reset(seed)
        except Exception:
            del self._started[episode_id]
            raise
        return Running(environment, start, start)


def _fired_in(episode: Running) -> set[int]:
    return episode.environment.fired if isinstance(episode.environment, WithFaults) else set()
