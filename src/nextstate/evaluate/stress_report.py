"""A stress test's figures for each fault."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from nextstate.core.types import Json
from nextstate.evaluate.findings import has_survived
from nextstate.evaluate.statistics import Estimate, estimate
from nextstate.evaluate.stress import CLEAN, PAIRS, EpisodeResult, Plan

MOST_INVALID = 0.05


@dataclass(frozen=True)
class FaultSummary:
    """One fault. Episodes in which the simulator failed count only in `invalid`."""

    fault: str
    episodes: int
    invalid: int
    fired: int
    successes: int
    success: Estimate | None
    """Of the episodes in which it fired. For a sweep, of the scenarios: one has to survive it at every place."""
    disturbed: int
    """Episodes in which it fired, and which succeeded when run clean."""
    recovered: int
    doubled: int
    false_claims: int
    invented: int
    """Successes that rest on something that the world model made up."""
    places: int
    """For a sweep: where it was put and fired, and where the budget did not reach."""
    untried: int
    silent_rules: Sequence[str]
    example: EpisodeResult | None
    """The worst of the failures."""
    item_f1: Estimate | None
    row_f1: Estimate | None

    def summary(self) -> dict[str, Json]:
        rate, *interval = self.success or (None, 0, 1)
        counts = {name: value for name, value in vars(self).items() if name != "example"}
        counts |= {name: one and one.summary() for name, one in (("item_f1", self.item_f1), ("row_f1", self.row_f1))}
        return counts | {"success": rate, "interval": interval, "reasons": self.example.reasons if self.example else []}


def summarize(
    plan: Plan,
    outcomes: Sequence[EpisodeResult],
    untried: Mapping[str, int] | None = None,
    not_tests: Container[str] = (),
) -> list[FaultSummary]:
    """Worst first. A scenario among `not_tests` counts only where it fails."""
    outcomes, untried = sorted(outcomes, key=lambda outcome: outcome.trial), untried or {}
    faults = list(plan.faults)
    if untried.get(PAIRS) or any(outcome.is_a_pair for outcome in outcomes):
        faults.append(PAIRS)
    rows = [_row(plan, fault, outcomes, untried.get(fault, 0), not_tests) for fault in faults]
    return sorted(rows, key=lambda row: (row.success.mean if row.success else 2, -row.doubled, -row.false_claims))


def _row(
    plan: Plan, fault: str, outcomes: Sequence[EpisodeResult], untried: int, not_tests: Container[str]
) -> FaultSummary:
    solved = {(o.scenario, o.seed) for o in outcomes if o.fault == CLEAN and o.succeeded}
    own = [outcome for outcome in outcomes if outcome.fault == fault]
    valid = [outcome for outcome in own if not outcome.invalid]
    struck = [outcome for outcome in valid if plan.has_struck(outcome)]
    failures = [outcome for outcome in valid if not has_survived(outcome, plan)]
    disturbed = [outcome for outcome in struck if (outcome.scenario, outcome.seed) in solved]
    return FaultSummary(
        fault,
        episodes=len(valid),
        invalid=len(own) - len(valid),
        fired=len(struck),
        successes=len(valid) - len(failures),
        success=_success(plan, valid if fault == CLEAN else struck, not_tests),
        disturbed=len(disturbed),
        recovered=sum(outcome.succeeded for outcome in disturbed),
        doubled=sum(bool(outcome.doubled) for outcome in valid),
        false_claims=sum(outcome.claimed_success for outcome in failures),
        invented=sum(outcome.succeeded and outcome.invented for outcome in valid),
        places=untried + sum(bool(o.places) and (o.invalid or plan.has_struck(o)) for o in own),
        untried=untried,
        silent_rules=_silent_in_scenarios(plan, outcomes) if fault == CLEAN else _silent_rules(plan, fault, own),
        example=max(failures, key=lambda o: (o in disturbed, bool(o.doubled), o.claimed_success), default=None),
        item_f1=estimate((o.scenario, o.item_f1) for o in valid if o.item_f1 is not None),
        row_f1=estimate((o.scenario, o.row_f1) for o in valid if o.row_f1 is not None),
    )


def _success(plan: Plan, outcomes: Sequence[EpisodeResult], not_tests: Container[str]) -> Estimate | None:
    verdicts: dict[tuple[str, int | None], list[bool]] = defaultdict(list)
    for outcome in outcomes:
        verdicts[outcome.scenario, None if outcome.places else outcome.seed].append(has_survived(outcome, plan))
    scores = [(scenario, all(own)) for (scenario, _), own in verdicts.items()]
    return estimate((scenario, survived) for scenario, survived in scores if not (survived and scenario in not_tests))


def _silent_rules(plan: Plan, fault: str, outcomes: Sequence[EpisodeResult]) -> list[str]:
    heard = set()
    for outcome in outcomes:
        fired = plan.added_rules_fired(outcome)
        heard |= {outcome.trial.places[0].rule} if outcome.places and fired else fired
    return [rule.label for at, rule in enumerate(plan.faults.get(fault, ())) if at not in heard]


def _silent_in_scenarios(plan: Plan, outcomes: Sequence[EpisodeResult]) -> list[str]:
    """Once a finding is fixed, the call that its second fault was for may be gone."""
    silent = []
    for name, scenario in plan.scenarios.items():
        heard = {at for outcome in outcomes if outcome.scenario == name for at in outcome.fired}
        if not (scenario.finding and heard):
            silent += [f"{rule.label} in {name}" for at, rule in enumerate(scenario.faults) if at not in heard]
    return silent
