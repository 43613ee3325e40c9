"""The judge's score for what `eval` predicted."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from nextstate.core.errors import ModelError
from nextstate.core.types import Json
from nextstate.evaluate.bench.make import wire_turns
from nextstate.evaluate.fidelity import Outcome
from nextstate.evaluate.judge.judge import Judge, as_share
from nextstate.evaluate.judge.prompts import Case
from nextstate.evaluate.statistics import Estimate, estimate
from nextstate.models.chat import Unusable


@dataclass
class Judged:
    scores: list[tuple[str, float]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    is_abandoned: bool = False

    @property
    def score(self) -> Estimate | None:
        return None if self.is_abandoned else estimate(self.scores)

    def summary(self) -> dict[str, Json]:
        return {"score": self.score and self.score.summary(100), "judge_failures": len(self.failures)}


async def judge_outcomes(
    judge: Judge, outcomes: Sequence[Outcome], concurrency: int, report: Callable[[], None]
) -> Judged:
    """An exact reply gets the top score and an unanswered turn the bottom one, without costing a request."""
    judged, waiting = Judged(), iter(outcomes)

    async def share(outcome: Outcome) -> float:
        if outcome.exact or outcome.predicted is None:
            return outcome.exact
        (prompts, responses), at = wire_turns(outcome.trajectory), outcome.position
        history = list(zip(prompts[:at], responses, strict=False))
        case = Case(
            outcome.trajectory.domain, history, prompts[at], outcome.predicted.text, outcome.turn.observation.text
        )
        return as_share((await judge.grade(case)).total)

    async def work() -> None:
        for outcome in waiting:
            try:
                judged.scores.append((outcome.trajectory.id, await share(outcome)))
            except ModelError as error:
                judged.failures.append(str(error))
                judged.is_abandoned |= isinstance(error, Unusable)
            if judged.is_abandoned:
                return
            report()

    await asyncio.gather(*(work() for _ in range(concurrency)))
    return judged
