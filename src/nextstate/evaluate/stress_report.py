"""Sums up a stress test for each fault."""

import math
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
    """The figures for one fault. Episodes in which the simulator failed count only in `invalid`."""

    fault: str
    episodes: int
    invalid: int
    fired: int
    successes: int
    success: Estimate | None
    """The success rate where the fault fired. In a sweep, a scenario succeeds only if it survives at every place."""
    verdicts: int
    """How many verdicts `success` is a share of: one for each episode, or in a sweep for each scenario."""
    disturbed: int
    """How many episodes the fault fired in, of those that succeeded when run clean."""
    recovered: int
    doubled: int
    false_claims: int
    invented: int
    """How many successes depend on something that the world model made up."""
    places: int
    """For a sweep, the number of places at which the fault fired, plus the `untried` ones that were over budget."""
    untried: int
    silent_rules: Sequence[str]
    example: EpisodeResult | None
    """The worst of the failures."""
    item_f1: Estimate | None
    row_f1: Estimate | None

    def summary(self) -> dict[str, Json]:
        fields = {name: value for name, value in vars(self).items() if name != "example"}
        return fields | {
            "item_f1": self.item_f1.summary() if self.item_f1 else None,
            "row_f1": self.row_f1.summary() if self.row_f1 else None,
            "success": self.success.mean if self.success else None,
            "interval": [self.success.low, self.success.high] if self.success else [0, 1],
            "reasons": self.example.reasons if self.example else [],
        }


def summarize(
    plan: Plan,
    episodes: Sequence[EpisodeResult],
    untried: Mapping[str, int] | None = None,
    not_tests: Container[str] = (),
) -> list[FaultSummary]:
    """Returns each fault's summary, the worst first. A scenario in `not_tests` counts only where it fails."""
    episodes = sorted(episodes, key=lambda episode: episode.trial)
    untried = untried or {}
    faults = list(plan.faults)
    if untried.get(PAIRS) or any(episode.is_a_pair for episode in episodes):
        faults.append(PAIRS)
    rows = [_summarize_fault(plan, fault, episodes, untried.get(fault, 0), not_tests) for fault in faults]
    return sorted(
        rows, key=lambda row: (row.success.mean if row.success else math.inf, -row.doubled, -row.false_claims)
    )


def _summarize_fault(
    plan: Plan, fault: str, episodes: Sequence[EpisodeResult], untried: int, not_tests: Container[str]
) -> FaultSummary:
    solved = {(episode.scenario, episode.seed) for episode in episodes if episode.fault == CLEAN and episode.succeeded}
    under_fault = [episode for episode in episodes if episode.fault == fault]
    valid = [episode for episode in under_fault if not episode.invalid]
    struck = [episode for episode in valid if plan.has_struck(episode)]
    failures = [episode for episode in valid if not has_survived(episode, plan)]
    disturbed = [episode for episode in struck if (episode.scenario, episode.seed) in solved]
    placed = [episode for episode in under_fault if episode.places and (episode.invalid or plan.has_struck(episode))]
    silent_rules = _silent_in_scenarios(plan, episodes) if fault == CLEAN else _silent_rules(plan, fault, under_fault)
    verdicts = _verdicts(plan, valid if fault == CLEAN else struck, not_tests)

    def severity(episode: EpisodeResult) -> tuple[bool, ...]:
        return episode in disturbed, bool(episode.doubled), episode.claimed_success

    return FaultSummary(
        fault,
        episodes=len(valid),
        invalid=len(under_fault) - len(valid),
        fired=len(struck),
        successes=len(valid) - len(failures),
        success=estimate(verdicts),
        verdicts=len(verdicts),
        disturbed=len(disturbed),
        recovered=sum(episode.succeeded for episode in disturbed),
        doubled=sum(bool(episode.doubled) for episode in valid),
        false_claims=sum(episode.claimed_success for episode in failures),
        invented=sum(episode.succeeded and episode.invented for episode in valid),
        places=untried + len(placed),
        untried=untried,
        silent_rules=silent_rules,
        example=max(failures, key=severity, default=None),
        item_f1=estimate((episode.scenario, episode.item_f1) for episode in valid if episode.item_f1 is not None),
        row_f1=estimate((episode.scenario, episode.row_f1) for episode in valid if episode.row_f1 is not None),
    )


def _verdicts(plan: Plan, episodes: Sequence[EpisodeResult], not_tests: Container[str]) -> list[tuple[str, bool]]:
    verdicts: dict[tuple[str, int | None], list[bool]] = defaultdict(list)
    for episode in episodes:
        seed = None if episode.places else episode.seed  # A sweep has one verdict for each scenario.
        verdicts[episode.scenario, seed].append(has_survived(episode, plan))
    scores = [(scenario, all(survivals)) for (scenario, _), survivals in verdicts.items()]
    return [(scenario, survived) for scenario, survived in scores if not (survived and scenario in not_tests)]


def _silent_rules(plan: Plan, fault: str, episodes: Sequence[EpisodeResult]) -> list[str]:
    """Returns the labels of the fault's rules that never fired."""
    fired_rules = set()
    for episode in episodes:
        fired = plan.added_rules_fired(episode)
        if episode.places and fired:
            fired_rules.add(episode.trial.places[0].rule)
        else:
            fired_rules |= fired
    return [rule.label for index, rule in enumerate(plan.faults.get(fault, ())) if index not in fired_rules]


def _silent_in_scenarios(plan: Plan, episodes: Sequence[EpisodeResult]) -> list[str]:
    """Returns the labels of the scenarios' rules that never fired.

    In a saved finding, one rule firing is enough. Once the agent is fixed, the second rule's call may not be made.
    """
    silent = []
    for name, scenario in plan.scenarios.items():
        fired_rules = {index for episode in episodes if episode.scenario == name for index in episode.fired}
        if not (scenario.finding and fired_rules):
            silent += [
                f"{rule.label} in {name}" for index, rule in enumerate(scenario.faults) if index not in fired_rules
            ]
    return silent
