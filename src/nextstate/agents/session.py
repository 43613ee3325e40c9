"""An episode with a reward, for a trainer that has a loop of its own."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nextstate.agents.attempt import Attempt, attempt
from nextstate.agents.bridge import Relay
from nextstate.agents.loop import Limits
from nextstate.core.errors import InputError, NotResetError, SimulatorError
from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Json, Observation, Tool
from nextstate.core.values import parse_or_text
from nextstate.faults.wrapper import WithFaults
from nextstate.traces.formats.inline import call_from, tagged_calls


class Session:
    """A move is an action, or the agent's final answer. The verifier sets `reward` when the episode is done.

    A simulator failure raises `SimulatorError` and ends the episode, which is then not to be trained on.
    """

    def __init__(self, environment: WithFaults, scenario: Scenario, *, steps: int = 60) -> None:
        self._environment, self._scenario = environment, scenario
        self._limits = Limits(steps, seconds=math.inf)
        self._relay = Relay()
        self._episode: asyncio.Task[Attempt] | None = None
        self.tools: Sequence[Tool] = ()
        self.reward: float | None = None
        self.was_cut_short = False

    async def reset(self, seed: int = 0) -> Observation:
        """Starts an episode. The observation has the task, followed by whatever the environment first shows."""
        await self.close()
        self.reward = None
        self.was_cut_short = False
        self._relay = relay = Relay()
        self._episode = asyncio.create_task(
            attempt(self._environment, self._scenario, lambda *_: relay, seed, self._limits)
        )
        start = await self._reply_or_end(relay.first_observation(), self._episode)
        return replace(start, text=f"{self._scenario.task}\n\n{start.text}".strip())

    async def step(self, move: Action | str) -> Observation:
        if self._episode is None or self._episode.done():
            raise NotResetError
        return await self._reply_or_end(self._relay.send(move), self._episode)

    async def _reply_or_end(self, reply: asyncio.Future[Observation], episode: asyncio.Task[Attempt]) -> Observation:
        """Waits for the reply. If the episode ends first, sets the reward and returns an observation that is done."""
        either: list[asyncio.Future[Any]] = [reply, episode]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if reply.done():
            self.tools = self._relay.tools
            return reply.result()
        result = episode.result()
        if result.is_invalid:
            raise SimulatorError("; ".join(result.reasons))
        self.reward = result.score if self._scenario.verify else None
        self.was_cut_short = not result.rollout.has_finished
        if result.steps and result.steps[-1].observation.done:
            return result.steps[-1].observation
        return Observation("", source="code", done=True)

    async def close(self) -> None:
        if self._episode:
            self._episode.cancel()
            await asyncio.gather(self._episode, return_exceptions=True)
        self._episode = None


def read_move(move: Json) -> Action | str:
    """Reads a move that a trainer sent as an object or as text. Text that is no call is the final answer."""
    value = parse_or_text(move) if isinstance(move, str) else move
    match value:
        case Action():
            return value
        case {"answer": answer}:
            return str(answer)
        case {"tool_name": name}:
            value = value | {"name": name}
    if action := call_from(value):
        return action
    if isinstance(move, str):
        return next(iter(tagged_calls(move)), move)
    raise InputError('An action is {"name": ..., "arguments": {...}}, or {"answer": "..."} to finish.')
