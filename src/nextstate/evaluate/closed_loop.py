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
    """Counting from 1."""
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


async def replay(outcome: EpisodeResult, verifier: Verifier, real: WithFaults, known: Json) -> Replayed:
    """`known` is the state that both start in. Ids that the simulator made are swapped for the real ones."""
    turns = [*map(Turn.from_json, outcome.steps)]
    try:
        await real.reset(outcome.seed)
        check_verifier(verifier, real.tools, real.state())
        spoken = Counter(line["turn"] for line in outcome.talk[1:] if line["role"] == "user")
        differences = []
        async for pair in lockstep(real, _with_the_user(turns, spoken, real), known):
            if not pair.same:
                seen = real.steps[-1].observation.text
                differences.append(ReplyMismatch(len(real.steps), pair.real.action, pair.real.observation, seen))
        return Replayed(outcome, next(iter(differences), None), judge(real, verifier, outcome.answer).reasons)
    finally:
        await real.close()


def _with_the_user(turns: Sequence[Turn], spoken: Counter[int], real: WithFaults) -> Iterator[Turn]:
    for at in range(len(turns) + 1):
        for _ in range(spoken[at]):
            real.user_spoke()
        yield from turns[at : at + 1]


def false_success_rate(episodes: Sequence[Replayed]) -> Estimate | None:
    """Among the simulated successes."""
    return estimate((one.outcome.scenario, one.is_false_success) for one in episodes if one.outcome.succeeded)
