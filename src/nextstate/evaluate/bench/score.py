"""The figures for a file of predictions, judged or not."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nextstate.core.types import Json, Observation
from nextstate.core.values import is_number
from nextstate.evaluate.bench.rows import BenchRow
from nextstate.evaluate.judge.judge import DIMENSIONS, PAPERS_JUDGE, as_share
from nextstate.evaluate.scores import Scorecard, ScoredTurn
from nextstate.evaluate.statistics import Estimate, average, estimate

_ROWS_IN_ALL = 2170


def _is_score(value: Json) -> bool:
    return is_number(value) and 1 <= value <= 5


def _is_graded(row: BenchRow) -> bool:
    return row.data.get("failed") == 0 and _is_score(row.data.get("total_score"))


def _model_failed(row: BenchRow) -> bool:
    """It gave nothing, or was cut off. A row that was graded without its `gen` is taken at its word."""
    is_empty = row.prediction is None and ("gen" in row.data or row.data.get("error_message") == "No model generation")
    return (is_empty or "failure" in row.note("infer")) and not _was_lost(row)


def _was_lost(row: BenchRow) -> bool:
    """The request failed, which is the server's doing. `infer` tries it again."""
    return "error" in row.note("infer")


def _mean(rows: Iterable[BenchRow], name: str = "total_score") -> Estimate | None:
    graded = (row for row in rows if _is_graded(row) and _is_score(row.data.get(name)))
    return estimate((row.trajectory_key, as_share(row.data[name])) for row in graded)


@dataclass(frozen=True)
class Tally:
    rows: int
    model_failures: int
    judge_failures: int
    request_failures: int
    official: Estimate | None
    """As upstream: the mean of the rows that were graded."""
    strict: Estimate | None
    """With the model's failures at the bottom score. The judge's are no fault of the model, and stay out."""
    dimensions: dict[str, Estimate | None]

    def summary(self) -> dict[str, Json]:
        figures = {"official": self.official, "strict": self.strict}
        return (
            {name: count for name, count in vars(self).items() if isinstance(count, int)}
            | {name: one and 100 * one.mean for name, one in (figures | self.dimensions).items()}
            | {"intervals": {name: one and [100 * one.low, 100 * one.high] for name, one in figures.items()}}
        )


def _tally(rows: Sequence[BenchRow], domains: Sequence[Tally] = ()) -> Tally:
    judged = [row for row in rows if "failed" in row.data and not _was_lost(row)]
    counted = [row for row in judged if _model_failed(row) or _is_graded(row)]
    own = estimate(
        (row.trajectory_key, 0 if _model_failed(row) else as_share(row.data["total_score"])) for row in counted
    )
    return Tally(
        len(rows),
        model_failures=sum(map(_model_failed, rows)),
        judge_failures=len(judged) - len(counted),
        request_failures=sum(map(_was_lost, rows)),
        official=_mean(rows),
        strict=average([domain.strict for domain in domains if domain.strict]) if domains else own,
        dimensions={name: _mean(rows, name) for name in DIMENSIONS},
    )


@dataclass(frozen=True)
class BenchReport:
    overall: Tally
    domains: dict[str, Tally]
    scorecard: Scorecard
    incomparable: list[str]
    """Why the figure cannot stand beside the paper's."""

    def summary(self) -> dict[str, Json]:
        return self.overall.summary() | {
            "domains": {name: tally.summary() for name, tally in self.domains.items()},
            "scores": self.scorecard.summary(),
            "comparable": not self.incomparable,
        }


def report_on(rows: Sequence[BenchRow]) -> BenchReport:
    domains = {
        name: _tally([row for row in rows if row.domain == name]) for name in sorted({row.domain for row in rows})
    }
    scorecard = Scorecard()
    for row in (row for row in rows if "gen" in row.data and not _was_lost(row)):
        predicted = None if _model_failed(row) else Observation(row.prediction or "")
        scorecard.add(ScoredTurn(row.trajectory(trimmed=True), row.position), row.trajectory_key, {"model": predicted})
    judges = [row.note("judge").get("settings", {}) for row in rows]
    objections = {
        "it was not judged with --official": not all(judge.get("official") for judge in judges),
        f"the judge was not {PAPERS_JUDGE}": any(
            str(j.get("model")).rpartition("/")[2] != PAPERS_JUDGE for j in judges
        ),
        "the rows are from `bench make`": any(row.note("make") for row in rows),
        f"it has {len(rows)} rows, not {_ROWS_IN_ALL}": len(rows) != _ROWS_IN_ALL,
        "some requests failed": any(_was_lost(row) or "error" in row.note("judge") for row in rows),
    }
    incomparable = (
        [reason for reason, holds in objections.items() if holds] if any(judges) else ["its judge is not known"]
    )
    return BenchReport(_tally(rows, list(domains.values())), domains, scorecard, incomparable)
