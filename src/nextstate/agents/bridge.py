"""Connects our agent loop to an agent that has a loop of its own: a function, a program or a trainer.

Our loop calls `agent.act(observation)` to get a move, and such an agent calls `step(move)` to get an observation.
Both want to be the caller, so a queue stands between them.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from nextstate.agents.loop import AgentFailed
from nextstate.core.environment import Environment
from nextstate.core.errors import SimulatorError
from nextstate.core.types import Action, Observation, Tool

Driver = Callable[[Environment, str], Awaitable[str]]
"""Carries out a task in an environment, and returns its final answer."""


class Relay:
    """An agent that makes the moves that are passed to `send`, in order."""

    tokens = 0

    def __init__(self) -> None:
        self.tools: Sequence[Tool] = ()
        self._moves: asyncio.Queue[tuple[Action | str, asyncio.Future[Observation]]] = asyncio.Queue()
        self._awaited_reply: asyncio.Future[Observation] | None = None

    def first_observation(self) -> asyncio.Future[Observation]:
        """Returns the future observation with which the episode starts. Call it before the loop runs."""
        self._awaited_reply = asyncio.Future()
        return self._awaited_reply

    def send(self, move: Action | str) -> asyncio.Future[Observation]:
        """Queues a move, and returns its future reply. A move that ends the episode gets no reply."""
        reply: asyncio.Future[Observation] = asyncio.Future()
        self._moves.put_nowait((move, reply))
        return reply

    async def act(self, tools: Sequence[Tool], observation: Observation) -> Action | str:
        self.tools = tools
        if self._awaited_reply and not self._awaited_reply.done():
            self._awaited_reply.set_result(observation)
        move, self._awaited_reply = await self._moves.get()
        return move

    async def close(self) -> None:
        pass


class Bridge(Relay):
    """Runs a driver as an agent. The bridge is also the driver's environment, whose steps go through our loop."""

    def __init__(self, driver: Driver, task: str) -> None:
        super().__init__()
        self._driver, self._task = driver, task
        self._driving: asyncio.Future[str] | None = None
        self._start = Observation("")
        self._replies: list[asyncio.Future[Observation]] = []
        self._is_closed = False

    async def act(self, tools: Sequence[Tool], observation: Observation) -> Action | str:
        if self._driving is None:
            self.tools, self._start = tools, observation
            self._driving = asyncio.ensure_future(self._driver(self, self._task))
            # A driver sends only actions, so an empty text in the queue marks its end.
            self._driving.add_done_callback(lambda _: self.send(""))
        move = await super().act(tools, observation)
        return _final_answer(self._driving) if isinstance(move, str) else move

    async def reset(self, seed: int = 0) -> Observation:
        return self._start

    async def step(self, action: Action) -> Observation:
        if self._is_closed:
            await asyncio.sleep(1)  # An agent that ignores the end of its episode must not spin.
            raise asyncio.CancelledError
        reply = self.send(action)
        self._replies.append(reply)
        return await reply

    async def close(self) -> None:
        """Stops the driver, and cancels the steps that it still waits for. Only our loop calls this."""
        if self._driving is None:
            return
        self._is_closed = True
        self._driving.cancel()
        for reply in self._replies:
            reply.cancel()
        await asyncio.gather(self._driving, return_exceptions=True)


def _final_answer(driving: asyncio.Future[str]) -> str:
    if driving.cancelled():
        raise AgentFailed("the agent cancelled itself")
    if error := driving.exception():
        is_typed = isinstance(error, AgentFailed | SimulatorError)
        raise error if is_typed else AgentFailed(f"{type(error).__name__}: {error}")
    return driving.result()
