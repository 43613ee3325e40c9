"""95% intervals for scores that come in clusters, such as the seeds of a scenario or the turns of a trajectory."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

_Z = 1.959964


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:.0%} ({self.low:.0%} to {self.high:.0%})"

    def summary(self, scale: float = 1) -> dict[str, float]:
        return {name: round(value * scale, 6) for name, value in self._asdict().items()}


def estimate(scores: Iterable[tuple[Hashable, float]]) -> Estimate | None:
    """The mean of (cluster, score) pairs, with scores from 0 to 1.

    The interval is Wilson's, at the number of independent yes-or-no trials that would be as precise. Clusters
    never count for more than independent scores would, and for one trial each where their spread says nothing.
    """
    clusters: dict[Hashable, list[float]] = defaultdict(list)
    for cluster, score in scores:
        clusters[cluster].append(score)
    if not clusters:
        return None
    count, groups = sum(map(len, clusters.values())), len(clusters)
    mean = sum(map(sum, clusters.values())) / count
    spread = sum((sum(own) - mean * len(own)) ** 2 for own in clusters.values())
    trials: float = groups
    if groups > 1 and spread > 1e-12:
        variance = spread / count**2 * groups / (groups - 1)
        independent = sum((score - mean) ** 2 for own in clusters.values() for score in own) / count**2
        trials = mean * (1 - mean) / max(variance, independent)
    centre = (mean + _Z**2 / (2 * trials)) / (1 + _Z**2 / trials)
    margin = _Z * math.sqrt(mean * (1 - mean) / trials + _Z**2 / (4 * trials**2)) / (1 + _Z**2 / trials)
    return Estimate(mean, max(0.0, min(mean, centre - margin)), min(1.0, max(mean, centre + margin)))


def average(estimates: Sequence[Estimate]) -> Estimate | None:
    """Of independent estimates, each with the same weight. Their margins add in quadrature."""
    if not estimates:
        return None
    mean = sum(one.mean for one in estimates) / len(estimates)
    below = math.hypot(*(one.mean - one.low for one in estimates)) / len(estimates)
    above = math.hypot(*(one.high - one.mean for one in estimates)) / len(estimates)
    return Estimate(mean, mean - below, mean + above)
