"""The agent loop, within limits on steps, tokens and time."""

import asyncio
import itertools
import math
import time
from collections.abc import Awaitable, Sequence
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
    """An agent lasts one episode."""

    tokens: int

    async def act(self, tools: Sequence[Tool], observation: Observation) -> Action | str:
        """Returns the next action, or the final answer. Raises `AgentFailed` if it has neither."""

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
        self._explorer = explorer
        self._draw = seeded(seed, "explorer")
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
    """Resets the environment, runs the agent in it, and closes it. The turns are kept whatever stops the episode."""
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
    """Runs the agent in an environment that has been reset, until it answers, fails or reaches a limit.

    A message to the user counts as a step, and never reaches the environment.
    """
    turns: list[Turn] = []
    talk = [Utterance("user", task, 0)] if task else []
    tools = list(environment.tools)
    if user:
        tools.append(MESSAGE_USER)
    is_simulated = isinstance(environment, Simulated)
    simulator_seconds = 0.0

    async def timed(answering: Awaitable[Observation]) -> Observation:
        nonlocal simulator_seconds
        began = time.monotonic()
        try:
            return await answering
        finally:
            simulator_seconds += time.monotonic() - began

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
                break  # After its last step, an agent may still answer, but not act.
            if user and move.name == MESSAGE_USER.name:
                observation = await timed(tell(user, str(move.arguments.get("message", ""))))
                continue
            stepping = environment.step(move)
            observation = await (timed(stepping) if is_simulated else stepping)
            turns.append(Turn(move, observation))
            if observation.done:
                return Stop.DONE
        return Stop.STEPS

    failure = ""
    try:
        stop = await asyncio.wait_for(play(start), limits.seconds if math.isfinite(limits.seconds) else None)
    except TimeoutError:
        stop = Stop.TIME
        if limits.seconds > 0 and simulator_seconds > limits.seconds / 2:
            stop, failure = Stop.SIMULATOR_FAILED, "the simulator took most of the episode's time"
    except AgentFailed as error:
        stop, failure = Stop.AGENT_FAILED, str(error)
    except SimulatorError as error:
        stop, failure = Stop.SIMULATOR_FAILED, str(error)
    finally:
        await agent.close()
    recorded = Trajectory(
        tuple(turns), task=task, initial_state=start.text, tools=tuple(environment.tools), talk=tuple(talk)
    )
    return Rollout(seed, recorded, stop, failure)
