"""Paired differences between agents, and what they allow one to say."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)
_Z, _Z_FOR_POWER, _SMALLEST_THAT_MATTERS = 1.96, 0.84, 0.05
HELPS, HURTS, UNSETTLED = "helps", "hurts", "not enough evidence"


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
    """In each arm, for an 80% chance to settle it."""
    seeds_needed: int | None
    """Where there are several training seeds, more episodes of the same ones would not do."""


def _spread(groups: Iterable[tuple[Hashable, float]], prior: float) -> tuple[float, int]:
    """The variance of the mean of the groups' means, and its degrees of freedom."""
    values = defaultdict[Hashable, list[float]](list)
    for group, value in groups:
        values[group].append(value)
    means = [*map(statistics.fmean, values.values())]
    if (count := len(means)) < 2:
        return prior, 1
    return (statistics.variance(means) + prior / (count - 1)) / count, count - 1


def difference(pairs: Sequence[ScoreGap]) -> PairedDifference | None:
    """A 95% t interval in which both the scenarios and the training seeds are samples.

    One more scenario is imagined, a whole point from the mean, so that a few which agree do not look certain.
    """
    if not pairs:
        return None
    mean = statistics.fmean(pair.difference for pair in pairs)
    parts = [
        _spread(((p.scenario, p.difference) for p in pairs), 1),
        _spread(((p.training_seed, p.difference) for p in pairs), 0),
    ]
    variance = sum(part for part, _ in parts)
    freedom = max(int(variance**2 / sum(part**2 / degrees for part, degrees in parts) + 1e-9), 1)
    margin = (_T[freedom - 1] if freedom <= len(_T) else _Z + 2.4 / freedom + 3 / freedom**2) * math.sqrt(variance)
    verdict = HELPS if mean > margin else HURTS if mean < -margin else UNSETTLED
    growth = variance * ((_Z + _Z_FOR_POWER) / max(abs(mean), _SMALLEST_THAT_MATTERS)) ** 2

    def needed(count: int) -> int | None:
        return math.ceil(count * max(growth, 2)) if verdict == UNSETTLED else None

    seeds = len({pair.training_seed for pair in pairs})
    low, high = max(mean - margin, -1), min(mean + margin, 1)
    return PairedDifference(
        mean, low, high, len(pairs), verdict, needed(len(pairs)), needed(seeds) if seeds > 1 else None
    )


def rank_agreement(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Kendall's tau-b. None where one side ranks all alike."""
    signs = [
        ((a > c) - (a < c), (b > d) - (b < d))
        for (a, b), (c, d) in itertools.combinations(zip(first, second, strict=True), 2)
    ]
    scale = math.sqrt(sum(one != 0 for one, _ in signs) * sum(other != 0 for _, other in signs))
    return sum(one * other for one, other in signs) / scale if scale else None
