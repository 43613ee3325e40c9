"""The agent loop, within limits on steps, tokens and time."""

import asyncio
import itertools
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from nextstate.agents.user import MESSAGE_USER, USER_LEFT, SimulatedUser
from nextstate.core.environment import Environment, SelfChecking, Simulated
from nextstate.core.errors import NextstateError, SimulatorError
from nextstate.core.types import Action, Observation, Tool, Trajectory, Turn, Utterance
from nextstate.core.values import seeded
from nextstate.real.explorers import Explorer, Moves


class Agent(Protocol):
    """Lasts one episode."""

    tokens: int

    async def act(self, tools: Sequence[Tool], observation: Observation) -> Action | str:
        """The next action, or the final answer. Raises `AgentFailed`."""

    async def close(self) -> None: ...


class Stop(StrEnum):
    ANSWERED = "answered"
    DONE = "done"
    STEPS = "step limit"
    TOKENS = "token limit"
    TIME = "time limit"
    AGENT_FAILED = "agent failed"
    SIMULATOR_FAILED = "simulator failed"


@dataclass(frozen=True)
class Limits:
    steps: int = 20
    tokens: int = 200_000
    seconds: float = 600


@dataclass(frozen=True)
class Rollout:
    seed: int
    trajectory: Trajectory
    stop: Stop
    failure: str = ""

    @property
    def has_finished(self) -> bool:
        return self.stop in (Stop.ANSWERED, Stop.DONE)

    @property
    def answer(self) -> str:
        return self.trajectory.talk[-1].text if self.stop == Stop.ANSWERED else ""


class ExplorerAgent:
    tokens = 0

    def __init__(self, explorer: Explorer, seed: int) -> None:
        self._explorer, self._draw = explorer, seeded(seed, "explorer")
        self._moves: Moves | None = None

    async def act(self, tools: Sequence[Tool], observation: Observation) -> Action | str:
        if self._moves is None:
            self._moves = self._explorer(self._draw, observation)
            return next(self._moves)
        return self._moves.send(observation)

    async def close(self) -> None:
        pass


class AgentFailed(NextstateError):
    """The agent crashed, or its model wrote nothing usable. That is no failure of the simulator."""


async def run_episode(environment: Environment, agent: Agent, seed: int, limits: Limits, task: str = "") -> Rollout:
    """Whatever stops it, the turns so far are kept and the environment is closed."""
    try:
        return await run_agent(environment, await environment.reset(seed), agent, seed, limits, task)
    finally:
        await environment.close()


async def run_agent(
    environment: Environment,
    start: Observation,
    agent: Agent,
    seed: int,
    limits: Limits,
    task: str = "",
    user: SimulatedUser | None = None,
) -> Rollout:
    """An episode that has been reset. A message to the user counts as a step, and never reaches the environment."""
    turns: list[Turn] = []
    talk = [Utterance("user", task, 0)] * bool(task)
    tools = [*environment.tools, *[MESSAGE_USER] * bool(user)]
    waits, is_simulated = list[float](), isinstance(environment, Simulated)

    async def timed(answering: Awaitable[Observation]) -> Observation:
        began = time.monotonic()
        try:
            return await answering
        finally:
            waits.append(time.monotonic() - began)

    async def tell(user: SimulatedUser, message: str) -> Observation:
        talk.append(Utterance("assistant", message, len(turns)))
        if (answer := await user.answer(talk)) is None:
            return Observation(USER_LEFT)
        talk.append(Utterance("user", answer, len(turns)))
        if isinstance(environment, SelfChecking):
            environment.user_spoke()
        return Observation(answer)

    async def play(observation: Observation) -> Stop:
        for taken in itertools.count():
            if agent.tokens >= limits.tokens:
                return Stop.TOKENS
            move = await agent.act(tools, observation)
            if isinstance(move, str):
                talk.append(Utterance("assistant", move, len(turns)))
                return Stop.ANSWERED
            if taken == limits.steps:
                break
            if user and move.name == MESSAGE_USER.name:
                observation = await timed(tell(user, str(move.arguments.get("message", ""))))
                continue
            observation = await (timed(environment.step(move)) if is_simulated else environment.step(move))
            turns.append(Turn(move, observation))
            if observation.done:
                return Stop.DONE
        return Stop.STEPS

    failure = ""
    try:
        stop = await asyncio.wait_for(play(start), limits.seconds if math.isfinite(limits.seconds) else None)
    except TimeoutError:
        is_stalled = 2 * sum(waits) > limits.seconds > 0
        stop, failure = (
            (Stop.SIMULATOR_FAILED, "the simulator took most of the episode's time") if is_stalled else (Stop.TIME, "")
        )
    except (AgentFailed, SimulatorError) as error:
        stop, failure = Stop.AGENT_FAILED if isinstance(error, AgentFailed) else Stop.SIMULATOR_FAILED, str(error)
    finally:
        await agent.close()
    recorded = Trajectory(
        tuple(turns), task=task, initial_state=start.text, tools=tuple(environment.tools), talk=tuple(talk)
    )
    return Rollout(seed, recorded, stop, failure)


async def run_episodes(
    environment: Callable[[], Environment],
    agent: Callable[[int], Agent],
    seeds: Iterable[int],
    limits: Limits,
    *,
    task: str = "",
    concurrency: int = 1,
) -> AsyncIterator[Rollout]:
    """Yields episodes as they end. Close the iterator to stop the rest."""
    slots = asyncio.Semaphore(concurrency)

    async def run(seed: int) -> Rollout:
        async with slots:
            return await run_episode(environment(), agent(seed), seed, limits, task)

    tasks = [asyncio.create_task(run(seed)) for seed in seeds]
    try:
        for finished in asyncio.as_completed(tasks):
            yield await finished
    finally:
        for pending in tasks:
            pending.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
