"""The judge's score for what `eval` predicted."""

import asyncio
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from nextstate.core.errors import ModelError
from nextstate.core.types import Json
from nextstate.evaluate.bench.make import wire_turns
from nextstate.evaluate.fidelity import TurnResult
from nextstate.evaluate.judge.judge import Judge, as_share
from nextstate.evaluate.judge.prompts import JudgeCase
from nextstate.evaluate.scores import ScoredTurn
from nextstate.evaluate.statistics import Estimate, estimate
from nextstate.models.chat import Unusable


@dataclass
class Judged:
    settled: list[tuple[str, float]] = field(default_factory=list)
    """Exact and unanswered turns, which need no judge."""
    graded: list[tuple[str, float]] = field(default_factory=list)
    failures: list[tuple[str, str]] = field(default_factory=list)
    is_abandoned: bool = False

    @property
    def score(self) -> Estimate | None:
        """Only an inexact turn can go ungraded, so leaving it out would flatter. It counts as the graded ones' mean."""
        if self.is_abandoned or (self.failures and not self.graded):
            return None
        usual = sum(score for _, score in self.graded) / max(len(self.graded), 1)
        return estimate([*self.settled, *self.graded, *((run, usual) for run, _ in self.failures)])

    def summary(self) -> dict[str, Json]:
        return {"score": self.score and self.score.summary(100), "judge_failures": len(self.failures)}


def case_of(moment: ScoredTurn, prediction: str) -> JudgeCase:
    (prompts, responses), at = wire_turns(moment.trajectory), moment.position
    history = list(zip(prompts[:at], responses, strict=False))
    return JudgeCase(moment.trajectory.domain, history, prompts[at], prediction, moment.turn.observation.text)


async def judge_outcomes(
    judge: Judge, outcomes: Sequence[TurnResult], concurrency: int, report: Callable[[], None]
) -> Judged:
    """An exact reply gets the top score and an unanswered turn the bottom one, without costing a request."""
    judged, waiting = Judged(), iter(outcomes)

    async def grade(outcome: TurnResult, prediction: str) -> None:
        try:
            total = (await judge.grade(case_of(ScoredTurn(outcome.trajectory, outcome.position), prediction))).total
            judged.graded.append((outcome.trajectory.id, as_share(total)))
        except ModelError as error:
            judged.failures.append((outcome.trajectory.id, str(error)))
            judged.is_abandoned |= isinstance(error, Unusable)

    async def work() -> None:
        for outcome in itertools.takewhile(lambda _: not judged.is_abandoned, waiting):
            if outcome.predicted and not outcome.exact:
                await grade(outcome, outcome.predicted.text)
            else:
                judged.settled.append((outcome.trajectory.id, outcome.exact))
            report()

    await asyncio.gather(*(work() for _ in range(concurrency)))
    return judged
