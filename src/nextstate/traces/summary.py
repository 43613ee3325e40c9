"""What a data set holds."""

from collections import Counter
from collections.abc import Iterable

from nextstate.core.types import Json, Trajectory
from nextstate.traces.samples import SHARE_KEPT, category


def summarize(trajectories: Iterable[Trajectory]) -> dict[str, Json]:
    domains: dict[str, Counter[str]] = {}
    tools: Counter[str] = Counter()
    categories = Counter(dict.fromkeys(SHARE_KEPT, 0))
    lengths: Counter[int] = Counter()
    sizes: Counter[int] = Counter()
    for trajectory in trajectories:
        errors = sum(turn.observation.is_error for turn in trajectory.turns)
        domains.setdefault(trajectory.domain, Counter()).update(
            trajectories=1, turns=len(trajectory.turns), errors=errors
        )
        lengths[len(trajectory.turns)] += 1
        tools.update(turn.action.name for turn in trajectory.turns)
        categories.update(map(category, trajectory.turns))
        sizes.update(len(turn.observation.text) for turn in trajectory.turns)
    return {
        "trajectories": lengths.total(),
        "turns": sizes.total(),
        "error_share": sum(counts["errors"] for counts in domains.values()) / max(sizes.total(), 1),
        "domains": {name: dict(counts) for name, counts in sorted(domains.items())},
        "tools": dict(tools.most_common()),
        "turns_per_trajectory": _quantiles(lengths),
        "observation_characters": _quantiles(sizes),
        "categories": dict(categories),
    }


def _quantiles(counts: Counter[int]) -> dict[str, int]:
    quantiles: dict[str, int] = {}
    so_far = 0
    for value in sorted(counts):
        so_far += counts[value]
        for name, share in (("min", 0), ("median", 0.5), ("p95", 0.95), ("max", 1)):
            if so_far >= share * counts.total():
                quantiles.setdefault(name, value)
    return quantiles
