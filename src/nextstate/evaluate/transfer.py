"""Compares agents that ran the same tasks and seeds, in simulators and in the real environment.

Two agents are compared by the differences between their scores on the same episodes.
"""

import itertools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.evaluate.statistics import Estimate, estimate
from nextstate.evaluate.stress_report import MOST_INVALID

SIMULATED, REAL = "simulated", "real"


# The 97.5th percentile of Student's t, for 1 to 10 degrees of freedom.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)
_Z = 1.96
_Z_FOR_POWER = 0.84
_SMALLEST_THAT_MATTERS = 0.05
HELPS, HURTS, UNSETTLED = "helps", "hurts", "not enough evidence"
ALIKE = f"within {100 * _SMALLEST_THAT_MATTERS:.0f} points"


class ScoreGap(NamedTuple):
    scenario: Hashable
    training_seed: Hashable
    difference: float


class PairedDifference(NamedTuple):
    mean: float
    low: float
    high: float
    pairs: int
    verdict: str
    episodes_needed: int | None
    """How many episodes each arm needs for an 80% chance of a verdict."""
    seeds_needed: int | None
    """How many training seeds are needed, if there are several. More episodes of the same seeds are not enough."""


def _variance_of_mean(groups: Iterable[tuple[Hashable, float]], prior: float) -> tuple[float, int]:
    """Returns the variance of the mean of the groups' means, and its degrees of freedom."""
    values: dict[Hashable, list[float]] = defaultdict(list)
    for group, value in groups:
        values[group].append(value)
    means = [statistics.fmean(group) for group in values.values()]
    count = len(means)
    if count < 2:
        return prior, 1
    return (statistics.variance(means) + prior / (count - 1)) / count, count - 1


def _t_critical(degrees_of_freedom: int) -> float:
    if degrees_of_freedom <= len(_T):
        return _T[degrees_of_freedom - 1]
    return _Z + 2.4 / degrees_of_freedom + 3 / degrees_of_freedom**2


def difference(pairs: Sequence[ScoreGap]) -> PairedDifference | None:
    """Returns the mean difference with a 95% t interval, treating both scenarios and training seeds as samples.

    The variance includes one extra scenario that is a whole point from the mean, so that a few scenarios which
    agree do not look certain.
    """
    if not pairs:
        return None
    mean = statistics.fmean(pair.difference for pair in pairs)
    components = [
        _variance_of_mean(((pair.scenario, pair.difference) for pair in pairs), prior=1),
        _variance_of_mean(((pair.training_seed, pair.difference) for pair in pairs), prior=0),
    ]
    variance = sum(component for component, _ in components)
    # This is the Welch-Satterthwaite approximation, rounded down.
    degrees_of_freedom = int(variance**2 / sum(component**2 / degrees for component, degrees in components) + 1e-9)
    margin = _t_critical(max(degrees_of_freedom, 1)) * math.sqrt(variance)
    episodes_needed = seeds_needed = None
    if abs(mean) > margin:
        verdict = HELPS if mean > 0 else HURTS
    elif abs(mean) + margin < _SMALLEST_THAT_MATTERS:
        verdict = ALIKE
    else:
        verdict = UNSETTLED
        growth = max(variance * ((_Z + _Z_FOR_POWER) / max(abs(mean), _SMALLEST_THAT_MATTERS)) ** 2, 2)
        episodes_needed = math.ceil(len(pairs) * growth)
        seeds = len({pair.training_seed for pair in pairs})
        if seeds > 1:
            seeds_needed = math.ceil(seeds * growth)
    low, high = max(mean - margin, -1), min(mean + margin, 1)
    return PairedDifference(mean, low, high, len(pairs), verdict, episodes_needed, seeds_needed)


def rank_agreement(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Returns Kendall's tau-b, or None if all the scores in one of the lists are tied."""
    first_orders, second_orders = _pair_orders(first), _pair_orders(second)
    scale = math.sqrt(sum(map(abs, first_orders)) * sum(map(abs, second_orders)))
    if not scale:
        return None
    return sum(a * b for a, b in zip(first_orders, second_orders, strict=True)) / scale


def _pair_orders(scores: Sequence[float]) -> list[float]:
    """Returns 1, 0 or -1 for each pair of scores, as its first is greater than, equal to or less than its second."""
    return [0 if a == b else math.copysign(1, a - b) for a, b in itertools.combinations(scores, 2)]


class _Key(NamedTuple):
    scenario: str
    fault: str
    seed: int
    training_seed: int


_EpisodeScores = dict[_Key, float | None]
"""The score of each episode, which is None if the episode is invalid and so left out."""


def _paired(scores: _EpisodeScores, baseline: _EpisodeScores) -> PairedDifference | None:
    gaps = []
    for key, score in scores.items():
        baseline_score = baseline.get(key)
        if score is not None and baseline_score is not None:
            gaps.append(ScoreGap(key.scenario, key.training_seed, score - baseline_score))
    return difference(gaps)


def _left_out(scores: _EpisodeScores) -> int:
    return sum(score is None for score in scores.values())


def _comparison(scores: _EpisodeScores, baseline: _EpisodeScores) -> dict[str, Json]:
    """Returns the paired difference. It has no verdict if either side has too many episodes left out."""
    no_verdict = dict.fromkeys(("verdict", "episodes_needed", "seeds_needed"))
    paired = _paired(scores, baseline)
    if paired is None:
        return no_verdict
    if any(_left_out(side) > MOST_INVALID * len(side) for side in (scores, baseline)):
        return paired._asdict() | no_verdict
    return paired._asdict()


def _mean_score(valid: Mapping[_Key, float]) -> Estimate | None:
    """Returns the mean with an interval that treats both scenarios and training seeds as samples."""
    over_scenarios = estimate((key.scenario, score) for key, score in valid.items())
    if over_scenarios is None:
        return None
    variance, degrees = _variance_of_mean(((key.training_seed, score) for key, score in valid.items()), prior=0)
    seeds_margin = _t_critical(degrees) * math.sqrt(variance)
    mean, low, high = over_scenarios
    below, above = math.hypot(mean - low, seeds_margin), math.hypot(high - mean, seeds_margin)
    return Estimate(mean, max(mean - below, 0), min(mean + above, 1))


def _place_summary(scores: _EpisodeScores, doubled: int) -> dict[str, Json]:
    valid = {key: score for key, score in scores.items() if score is not None}
    mean = _mean_score(valid)
    by_seed: dict[int, list[float]] = defaultdict(list)
    for key, score in valid.items():
        by_seed[key.training_seed].append(score)
    return {
        "episodes": len(scores),
        "left_out": _left_out(scores),
        "score": mean.summary() if mean else None,
        "by_seed": {str(seed): statistics.fmean(by_seed[seed]) for seed in sorted(by_seed)},
        "doubled": doubled,
    }


def report(entries: Iterable[Mapping[str, Json]]) -> dict[str, Json]:
    """Summarizes a run's episodes by their `agent` and `place`, and compares each agent with each earlier one."""
    scores: dict[str, dict[str, _EpisodeScores]] = defaultdict(lambda: defaultdict(dict))
    replayed: dict[str, list[tuple[str, float]]] = defaultdict(list)
    doubled: Counter[tuple[str, str]] = Counter()
    for entry in entries:
        doubled[entry["agent"], entry["place"]] += bool(entry.get("doubled"))
        key = _Key(entry["scenario"], entry["fault"], entry["seed"], entry.get("training_seed", 0))
        score = float(entry["succeeded"]) if entry.get("item_f1") is None else entry["item_f1"]
        scores[entry["agent"]][entry["place"]][key] = None if entry["invalid"] else score
        if entry.get("false_success") is not None:
            replayed[entry["agent"]].append((key.scenario, entry["false_success"]))
    agents: dict[str, Json] = {}
    for agent, places in scores.items():
        gap = _paired(places.get(SIMULATED, {}), places.get(REAL, {}))
        false_successes = estimate(replayed[agent])
        agents[agent] = {
            "places": {place: _place_summary(places[place], doubled[agent, place]) for place in places},
            "gap": {"mean": gap.mean, "low": gap.low, "high": gap.high} if gap else None,
            "false_successes": false_successes.summary() if false_successes else None,
        }
    comparisons = []
    for baseline, agent in itertools.combinations(scores, 2):
        for place in scores[agent]:
            if place in scores[baseline]:
                comparison = _comparison(scores[agent][place], scores[baseline][place])
                comparisons.append({"agent": agent, "against": baseline, "place": place, **comparison})
    return {"agents": agents, "comparisons": comparisons, "rank_agreement": _simulated_and_real_agreement(agents)}


def _simulated_and_real_agreement(agents: Mapping[str, Json]) -> float | None:
    simulated_means, real_means = [], []
    for summary in agents.values():
        simulated = summary["places"].get(SIMULATED, {}).get("score")
        real = summary["places"].get(REAL, {}).get("score")
        if simulated and real:
            simulated_means.append(simulated["mean"])
            real_means.append(real["mean"])
    return rank_agreement(simulated_means, real_means)


def verdict_in_words(comparison: Mapping[str, Json]) -> str:
    if comparison["verdict"] is None:
        return f"no verdict: over {MOST_INVALID:.0%} of an arm's episodes were left out"
    episodes, seeds = comparison["episodes_needed"], comparison["seeds_needed"]
    if not episodes:
        return str(comparison["verdict"])
    over = f" over {seeds} training seeds" if seeds else ""
    return f"{comparison['verdict']}; about {episodes:,} episodes each{over} would settle it"
