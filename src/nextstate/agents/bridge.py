"""Fits an agent that has a loop of its own, such as a function or a program, into ours."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from nextstate.agents.loop import AgentFailed
from nextstate.core.environment import Environment
from nextstate.core.types import Action, Observation, Tool

Item = TypeVar("Item")
Driver = Callable[[Environment, str], Awaitable[str]]
"""Carries out a task in an environment, and returns its last word."""


async def next_or_end(queue: asyncio.Queue[Item], work: asyncio.Future[Any]) -> Item | None:
    """None if the work that fills the queue ends first."""
    getting = asyncio.ensure_future(queue.get())
    try:
        await asyncio.wait([getting, work], return_when=asyncio.FIRST_COMPLETED)
    finally:
        getting.cancel()
    return getting.result() if getting.done() else None


@dataclass
class _Line:
    """The environment as the driver sees it: each step waits in line until our loop takes it."""

    tools: Sequence[Tool]
    start: Observation
    calls: asyncio.Queue[tuple[Action, asyncio.Future[Observation]]] = field(default_factory=asyncio.Queue)
    replies: list[asyncio.Future[Observation]] = field(default_factory=list)
    is_closed: bool = False

    async def reset(self, seed: int = 0) -> Observation:
        return self.start

    async def step(self, action: Action) -> Observation:
        if self.is_closed:
            await asyncio.sleep(1)  # An agent that ignores the end must not spin.
            raise asyncio.CancelledError
        reply = asyncio.Future[Observation]()
        self.replies.append(reply)
        self.calls.put_nowait((action, reply))
        return await reply

    async def close(self) -> None:
        self.is_closed = True
        for reply in self.replies:
            reply.cancel()


class Bridge:
    tokens = 0

    def __init__(self, driver: Driver, task: str) -> None:
        self._driver, self._task = driver, task
        self._running: tuple[_Line, asyncio.Future[str]] | None = None
        self._reply: asyncio.Future[Observation] | None = None

    async def act(self, tools: Sequence[Tool], observation: Observation) -> Action | str:
        if self._running is None:
            line = _Line(tools, observation)
            self._running = line, asyncio.ensure_future(self._driver(line, self._task))
        elif self._reply and not self._reply.done():
            self._reply.set_result(observation)
        line, driving = self._running
        if call := await next_or_end(line.calls, driving):
            action, self._reply = call
            return action
        if driving.cancelled():
            raise AgentFailed("the agent cancelled itself")
        if error := driving.exception():
            raise error if isinstance(error, AgentFailed) else AgentFailed(f"{type(error).__name__}: {error}")
        return driving.result()

    async def close(self) -> None:
        if self._running:
            line, driving = self._running
            driving.cancel()
            await line.close()
            await asyncio.gather(driving, return_exceptions=True)
