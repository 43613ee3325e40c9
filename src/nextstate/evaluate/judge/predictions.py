"""Has a judge grade the turns that `eval` predicted."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from nextstate.core.errors import ModelError
from nextstate.core.parallel import map_concurrently
from nextstate.core.types import Json
from nextstate.evaluate.bench.make import prompts_and_responses
from nextstate.evaluate.fidelity import TurnResult
from nextstate.evaluate.judge.judge import Judge, as_share
from nextstate.evaluate.judge.prompts import JudgeCase
from nextstate.evaluate.scores import ScoredTurn
from nextstate.evaluate.statistics import Estimate, estimate
from nextstate.models.chat import Unusable


@dataclass
class Judged:
    settled: list[tuple[str, float]] = field(default_factory=list)
    """The trajectory id and score of each exact or unanswered turn. These need no judge."""
    graded: list[tuple[str, float]] = field(default_factory=list)
    failures: list[tuple[str, str]] = field(default_factory=list)
    is_abandoned: bool = False

    @property
    def score(self) -> Estimate | None:
        """The mean score, in which a turn that the judge failed on counts as the mean of the graded turns.

        Only inexact turns go to the judge, so leaving its failures out would make the score too high.
        """
        if self.is_abandoned or (self.failures and not self.graded):
            return None
        graded_mean = sum(score for _, score in self.graded) / max(len(self.graded), 1)
        return estimate([*self.settled, *self.graded, *((run, graded_mean) for run, _ in self.failures)])

    def summary(self) -> dict[str, Json]:
        return {"score": self.score.summary(100) if self.score else None, "judge_failures": len(self.failures)}


def case_of(scored: ScoredTurn, prediction: str) -> JudgeCase:
    prompts, responses = prompts_and_responses(scored.trajectory)
    history = list(zip(prompts[: scored.position], responses, strict=False))
    action = prompts[scored.position]
    return JudgeCase(scored.trajectory.domain, history, action, prediction, scored.turn.observation.text)


async def judge_predictions(
    judge: Judge, results: Sequence[TurnResult], concurrency: int, report: Callable[[], None]
) -> Judged:
    """Grades the predictions. An exact reply gets the top score and an unanswered turn the lowest, with no request."""
    judged = Judged()

    async def grade(result: TurnResult) -> None:
        run_id = result.trajectory.id
        if result.predicted is None or result.exact:
            judged.settled.append((run_id, result.exact))
        else:
            case = case_of(ScoredTurn(result.trajectory, result.position), result.predicted.text)
            try:
                verdict = await judge.grade(case)
                judged.graded.append((run_id, as_share(verdict.total)))
            except ModelError as error:
                judged.failures.append((run_id, str(error)))
                if isinstance(error, Unusable):
                    judged.is_abandoned = True
        report()

    await map_concurrently(grade, itertools.takewhile(lambda _: not judged.is_abandoned, results), concurrency)
    return judged
