"""The agent loop, within limits on steps, tokens and time."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from nextstate.core.environment import Environment
from nextstate.core.errors import ModelError, SimulatorError
from nextstate.core.types import Action, Observation, Tool, Trajectory, Turn, Utterance
from nextstate.core.values import seeded
from nextstate.real.explorers import Explorer, Moves


class Agent(Protocol):
    """Lasts one episode."""

    tokens: int

    async def act(self, tools: Sequence[Tool], observation: Observation) -> Action | str:
        """The next action, or the final answer."""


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


async def run_episode(environment: Environment, agent: Agent, seed: int, limits: Limits, task: str = "") -> Rollout:
    """Whatever stops it, the turns so far are kept and the environment is closed."""
    turns: list[Turn] = []
    talk = [Utterance("user", task, 0)] * bool(task)

    async def play(observation: Observation) -> Stop:
        while not observation.done and len(turns) < limits.steps and agent.tokens < limits.tokens:
            try:
                move = await agent.act(environment.tools, observation)
            except ModelError as error:
                raise _AgentFailed(str(error)) from error
            if isinstance(move, str):
                talk.append(Utterance("assistant", move, len(turns)))
                return Stop.ANSWERED
            observation = await environment.step(move)
            turns.append(Turn(move, observation))
        return Stop.DONE if observation.done else Stop.STEPS if len(turns) >= limits.steps else Stop.TOKENS

    failure = ""
    try:
        start = await environment.reset(seed)
        try:
            stop = await asyncio.wait_for(play(start), limits.seconds)
        except TimeoutError:
            stop = Stop.TIME
        except (_AgentFailed, SimulatorError) as error:
            stop, failure = Stop.AGENT_FAILED if isinstance(error, _AgentFailed) else Stop.SIMULATOR_FAILED, str(error)
        tools = tuple(environment.tools)
    finally:
        await environment.close()
    return Rollout(
        seed,
        Trajectory(tuple(turns), task=task, initial_state=start.text, tools=tools, talk=tuple(talk)),
        stop,
        failure,
    )


class _AgentFailed(Exception):
    """Keeps the agent's model apart from the world model, which fails with the same error."""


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
