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
    """Returns the mean of (cluster, score) pairs with its interval. Scores are from 0 to 1.

    The interval is Wilson's, for the number of independent yes-or-no trials that would be equally precise. That
    number is never higher than independent scores would give. If the clusters do not vary, each counts as one trial.
    """
    clusters: dict[Hashable, list[float]] = defaultdict(list)
    for cluster, score in scores:
        clusters[cluster].append(score)
    if not clusters:
        return None
    count = sum(map(len, clusters.values()))
    cluster_count = len(clusters)
    mean = sum(map(sum, clusters.values())) / count
    between_clusters = sum((sum(members) - mean * len(members)) ** 2 for members in clusters.values())
    trials: float = cluster_count
    if cluster_count > 1 and between_clusters > 1e-12:
        clustered_variance = between_clusters / count**2 * cluster_count / (cluster_count - 1)
        independent_variance = sum((score - mean) ** 2 for members in clusters.values() for score in members) / count**2
        trials = mean * (1 - mean) / max(clustered_variance, independent_variance)
    centre = (mean + _Z**2 / (2 * trials)) / (1 + _Z**2 / trials)
    margin = _Z * math.sqrt(mean * (1 - mean) / trials + _Z**2 / (4 * trials**2)) / (1 + _Z**2 / trials)
    return Estimate(mean, max(0.0, min(mean, centre - margin)), min(1.0, max(mean, centre + margin)))


def average(estimates: Sequence[Estimate]) -> Estimate | None:
    """Returns the unweighted mean of independent estimates. Their margins add in quadrature."""
    if not estimates:
        return None
    mean = sum(part.mean for part in estimates) / len(estimates)
    below = math.hypot(*(part.mean - part.low for part in estimates)) / len(estimates)
    above = math.hypot(*(part.high - part.mean for part in estimates)) / len(estimates)
    return Estimate(mean, mean - below, mean + above)
