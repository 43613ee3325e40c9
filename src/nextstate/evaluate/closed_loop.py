"""Takes the actions of a simulated episode in the real environment, to see whether its success was real."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nextstate.agents.attempt import judge
from nextstate.agents.verifier import check_verifier
from nextstate.core.scenario import Verifier
from nextstate.core.types import Action, Json, Observation, Turn
from nextstate.evaluate.lockstep import lockstep
from nextstate.evaluate.statistics import Estimate, estimate
from nextstate.evaluate.stress import EpisodeResult
from nextstate.faults.wrapper import WithFaults


class ReplyMismatch(NamedTuple):
    step: int
    """Steps are counted from 1."""
    action: Action
    simulated: Observation
    real: str


@dataclass(frozen=True)
class Replayed:
    outcome: EpisodeResult
    first_difference: ReplyMismatch | None
    real_problems: Sequence[str]

    @property
    def is_false_success(self) -> bool:
        return self.outcome.succeeded and bool(self.real_problems)


async def replay(episode: EpisodeResult, verifier: Verifier, real: WithFaults, known: Json) -> Replayed:
    """Takes a simulated episode's actions in the real environment, and verifies the result there.

    `known` is the state that both start in. Ids that the simulator made up are replaced by the real ones.
    """
    try:
        await real.reset(episode.seed)
        check_verifier(verifier, real.tools, real.state())
        first_mismatch = None
        # The roles in `lockstep` are swapped here: its reference turns are the simulated ones.
        async for step in lockstep(real, _turns_with_user_messages(episode, real), known):
            if not step.same and first_mismatch is None:
                real_reply = real.steps[-1].observation.text
                first_mismatch = ReplyMismatch(len(real.steps), step.real.action, step.real.observation, real_reply)
        return Replayed(episode, first_mismatch, judge(real, verifier, episode.answer).reasons)
    finally:
        await real.close()


def _turns_with_user_messages(episode: EpisodeResult, real: WithFaults) -> Iterator[Turn]:
    """Yields the episode's turns. Between them, it tells the environment of each message that the user sent."""
    messages_before = Counter(line["turn"] for line in episode.talk[1:] if line["role"] == "user")
    for position in range(len(episode.steps) + 1):
        for _ in range(messages_before[position]):
            real.user_spoke()
        if position < len(episode.steps):
            yield Turn.from_json(episode.steps[position])


def false_success_rate(replays: Sequence[Replayed]) -> Estimate | None:
    """Returns the share of the simulated successes that fail in the real environment."""
    successes = [replayed for replayed in replays if replayed.outcome.succeeded]
    return estimate((replayed.outcome.scenario, replayed.is_false_success) for replayed in successes)
