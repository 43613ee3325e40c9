"""Runs the same actions in the real environment and in a free-running simulator."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass

from nextstate.core.environment import Environment
from nextstate.core.errors import SimulatorError
from nextstate.core.types import Action, Json, Observation, Turn
from nextstate.evaluate.matching import ReplyMatcher


@dataclass(frozen=True)
class ComparedStep:
    real: Turn
    action: Action
    """As the simulator got it, with its own ids."""
    simulated: Observation | None
    failure: SimulatorError | None
    same: bool


async def lockstep(simulator: Environment, turns: Iterable[Turn], known: Json = None) -> AsyncIterator[ComparedStep]:
    """`turns` are from a real episode, and `known` is the state that both started in.

    The simulator never sees a real reply, not even where it fails to give one of its own.
    """
    likeness = ReplyMatcher(known)
    for turn in turns:
        action = likeness.translate(turn.action)
        try:
            simulated = await simulator.step(action)
        except SimulatorError as error:
            yield ComparedStep(turn, action, None, error, same=False)
            continue
        same = likeness.same(turn.observation.text, simulated.text) and simulated.is_error == turn.observation.is_error
        yield ComparedStep(turn, action, simulated, None, same)
