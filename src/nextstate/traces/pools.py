"""Seeded splits into disjoint pools for the three training stages and for testing."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal

from nextstate.core.errors import InputError
from nextstate.core.types import Trajectory
from nextstate.core.values import digest
from nextstate.traces.cleaning import fingerprint

POOLS = ("cpt", "sft", "rl", "test")


def assign_pools(
    trajectories: Iterable[Trajectory], shares: Mapping[str, float], by: Literal["task", "source"], seed: int
) -> dict[str, str]:
    """Each trajectory's pool, by id. Runs of one task or source, and identical runs, stay together."""
    leader: dict[str, str] = {}

    def find(label: str) -> str:
        while leader.setdefault(label, label) != label:
            leader[label] = leader[leader[label]]
            label = leader[label]
        return label

    labels: dict[str, str] = {}
    for trajectory in trajectories:
        task = " ".join(trajectory.task.split()).casefold()
        ties = {"id": trajectory.task_id, "text": task} if by == "task" else {"file": trajectory.origin.file}
        own = [digest(*tie) for tie in ties.items() if tie[1]] + [fingerprint(trajectory).hex()]
        # The smallest label leads, so that the order of the input does not matter.
        roots = {find(label) for label in own}
        leader.update(dict.fromkeys(roots, min(roots)))
        labels[trajectory.id] = own[0]
    sizes = Counter(find(label) for label in labels.values())
    wanted = {pool: share for pool, share in shares.items() if share > 0}
    if len(sizes) < len(wanted):
        raise InputError(
            f"There are {len(sizes)} separate {by}s, too few for {len(wanted)} pools. "
            "Add logs, split another way with --by, or give a pool the share 0."
        )
    pool_of, filled = {}, dict.fromkeys(wanted, 0)
    for left, group in zip(range(len(sizes), 0, -1), sorted(sizes, key=lambda group: digest(seed, group)), strict=True):
        empty = [pool for pool in wanted if not filled[pool]]
        pool = min(empty if left <= len(empty) else wanted, key=lambda p: (filled[p] + sizes[group] / 2) / wanted[p])
        pool_of[group] = pool
        filled[pool] += sizes[group]
    return {id: pool_of[find(label)] for id, label in labels.items()}
