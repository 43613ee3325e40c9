"""95% intervals for scores that come in clusters, such as the seeds of a scenario or the turns of a trajectory."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

_Z = 1.959964


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:.0%} ({self.low:.0%} to {self.high:.0%})"


def estimate(scores: Iterable[tuple[Hashable, float]]) -> Estimate | None:
    """The mean of (cluster, score) pairs, with scores from 0 to 1.

    The interval is Wilson's, at the number of independent yes-or-no trials that would be as precise. That is
    never more than there are scores, and it is the number of clusters where their spread says nothing.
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
        trials = min(count, mean * (1 - mean) / variance)
    centre = (mean + _Z**2 / (2 * trials)) / (1 + _Z**2 / trials)
    margin = _Z * math.sqrt(mean * (1 - mean) / trials + _Z**2 / (4 * trials**2)) / (1 + _Z**2 / trials)
    return Estimate(mean, max(0.0, min(mean, centre - margin)), min(1.0, max(mean, centre + margin)))
