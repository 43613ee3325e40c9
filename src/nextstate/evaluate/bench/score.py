"""Computes the benchmark's scores for a file of predictions, whether or not a judge has graded them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nextstate.core.types import Json, Observation
from nextstate.core.values import is_number
from nextstate.evaluate.bench.rows import BenchRow
from nextstate.evaluate.judge.judge import DIMENSIONS, PAPERS_JUDGE, as_share
from nextstate.evaluate.scores import Scorecard, ScoredTurn
from nextstate.evaluate.statistics import Estimate, average, estimate

_ROWS_IN_THE_BENCHMARK = 2170


def _is_score(value: Json) -> bool:
    return is_number(value) and 1 <= value <= 5


def _is_graded(row: BenchRow) -> bool:
    return row.data.get("failed") == 0 and _is_score(row.data.get("total_score"))


def _model_failed(row: BenchRow) -> bool:
    """Whether the model gave nothing or was cut off. A graded row that lacks `gen` does not count as a failure."""
    is_empty = row.prediction is None and ("gen" in row.data or row.data.get("error_message") == "No model generation")
    return (is_empty or "failure" in row.note("infer")) and not _request_failed(row)


def _request_failed(row: BenchRow) -> bool:
    """A failed request is the server's fault and not the model's, and `infer` tries it again."""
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
    """The mean of the rows that were graded, as upstream computes it."""
    strict: Estimate | None
    """The mean with the model's failures counted at the lowest score. The judge's failures are left out."""
    dimensions: dict[str, Estimate | None]

    def summary(self) -> dict[str, Json]:
        totals = {"official": self.official, "strict": self.strict}
        counts = {name: count for name, count in vars(self).items() if isinstance(count, int)}
        means = {name: 100 * score.mean if score else None for name, score in (totals | self.dimensions).items()}
        intervals = {name: [100 * score.low, 100 * score.high] if score else None for name, score in totals.items()}
        return {**counts, **means, "intervals": intervals}


def _tally(rows: Sequence[BenchRow], domains: Sequence[Tally] = ()) -> Tally:
    """Scores the rows. If the tallies of their `domains` are given, the strict score is the mean of those."""
    judged = [row for row in rows if "failed" in row.data and not _request_failed(row)]
    counted = [row for row in judged if _model_failed(row) or _is_graded(row)]
    if domains:
        strict = average([domain.strict for domain in domains if domain.strict])
    else:
        strict = estimate(
            (row.trajectory_key, 0 if _model_failed(row) else as_share(row.data["total_score"])) for row in counted
        )
    return Tally(
        len(rows),
        model_failures=sum(map(_model_failed, rows)),
        judge_failures=len(judged) - len(counted),
        request_failures=sum(map(_request_failed, rows)),
        official=_mean(rows),
        strict=strict,
        dimensions={name: _mean(rows, name) for name in DIMENSIONS},
    )


@dataclass(frozen=True)
class BenchReport:
    overall: Tally
    domains: dict[str, Tally]
    scorecard: Scorecard
    incomparable: list[str]
    """The reasons why the score cannot be compared with the paper's."""

    def summary(self) -> dict[str, Json]:
        return self.overall.summary() | {
            "domains": {name: tally.summary() for name, tally in self.domains.items()},
            "scores": self.scorecard.summary(),
            "comparable": not self.incomparable,
        }


def report_on(rows: Sequence[BenchRow]) -> BenchReport:
    domains = {}
    for domain in sorted({row.domain for row in rows}):
        domains[domain] = _tally([row for row in rows if row.domain == domain])
    scorecard = Scorecard()
    for row in rows:
        if "gen" in row.data and not _request_failed(row):
            predicted = None if _model_failed(row) else Observation(row.prediction or "")
            turn = ScoredTurn(row.trajectory(trimmed=True), row.position)
            scorecard.add(turn, row.trajectory_key, {"model": predicted})
    return BenchReport(_tally(rows, list(domains.values())), domains, scorecard, _why_incomparable(rows))


def _why_incomparable(rows: Sequence[BenchRow]) -> list[str]:
    judges = [row.note("judge").get("settings", {}) for row in rows]
    if not any(judges):
        return ["its judge is not known"]
    reasons = []
    if not all(judge.get("official") for judge in judges):
        reasons.append("it was not judged with --official")
    if any(str(judge.get("model")).rpartition("/")[2] != PAPERS_JUDGE for judge in judges):
        reasons.append(f"the judge was not {PAPERS_JUDGE}")
    if any(row.note("make") for row in rows):
        reasons.append("the rows are from `bench make`")
    if len(rows) != _ROWS_IN_THE_BENCHMARK:
        reasons.append(f"it has {len(rows)} rows, not {_ROWS_IN_THE_BENCHMARK}")
    if any(_request_failed(row) or "error" in row.note("judge") for row in rows):
        reasons.append("some requests failed")
    return reasons
