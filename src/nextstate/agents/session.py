"""An episode with a reward, for a trainer that has a loop of its own."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import replace

from nextstate.agents.attempt import Attempt, attempt
from nextstate.agents.bridge import next_or_end
from nextstate.agents.loop import Limits
from nextstate.core.errors import NotResetError, SimulatorError
from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Observation, Tool
from nextstate.faults.wrapper import WithFaults


class _Remote:
    """The agent as our loop sees it: each move is whatever the trainer sends next."""

    tokens = 0

    def __init__(self) -> None:
        self.seen: asyncio.Queue[tuple[Sequence[Tool], Observation]] = asyncio.Queue()
        self.moves: asyncio.Queue[Action | str] = asyncio.Queue()

    async def act(self, tools: Sequence[Tool], observation: Observation) -> Action | str:
        self.seen.put_nowait((tools, observation))
        return await self.moves.get()

    async def close(self) -> None:
        pass


class Session:
    """A move is an action, or the agent's last word. The reward is the verifier's, once `done`.

    A simulator failure raises `SimulatorError` and ends the episode, which is then not to be trained on.
    """

    def __init__(self, environment: WithFaults, scenario: Scenario, *, steps: int = 60) -> None:
        self._environment, self._scenario, self._limits = environment, scenario, Limits(steps, seconds=math.inf)
        self._running: tuple[_Remote, asyncio.Task[Attempt]] | None = None
        self.tools: Sequence[Tool] = ()
        self.reward: float | None = None
        self.was_cut_short = False

    async def reset(self, seed: int = 0) -> Observation:
        """The task, and then whatever the environment first shows."""
        await self.close()
        agent, self.reward, self.was_cut_short = _Remote(), None, False
        playing = attempt(self._environment, self._scenario, lambda *_: agent, seed, self._limits)
        self._running = agent, asyncio.create_task(playing)
        start = await self._next(*self._running)
        return replace(start, text=f"{self._scenario.task}\n\n{start.text}".strip())

    async def step(self, move: Action | str) -> Observation:
        if self._running is None or self._running[1].done():
            raise NotResetError
        self._running[0].moves.put_nowait(move)
        return await self._next(*self._running)

    async def _next(self, agent: _Remote, playing: asyncio.Task[Attempt]) -> Observation:
        if seen := await next_or_end(agent.seen, playing):
            self.tools, observation = seen
            return observation
        if (result := playing.result()).is_invalid:
            raise SimulatorError("; ".join(result.reasons))
        self.reward = result.score if self._scenario.verify else None
        self.was_cut_short = not result.rollout.has_finished
        last = result.steps[-1].observation if result.steps else Observation("")
        return last if last.done else Observation("", source="code", done=True)

    async def close(self) -> None:
        if self._running:
            self._running[1].cancel()
            await asyncio.gather(self._running[1], return_exceptions=True)
        self._running = None
