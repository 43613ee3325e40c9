"""Seeded splits into disjoint pools for the three training stages and for testing."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from typing import Literal

from nextstate.core.errors import InputError
from nextstate.core.types import Trajectory
from nextstate.core.values import digest
from nextstate.traces.cleaning import fingerprint

POOLS = ("cpt", "sft", "rl", "test")
_HELD_OUT_SHARE = 0.2


def assign_pools(
    trajectories: Iterable[Trajectory], shares: Mapping[str, float], by: Literal["task", "source"], seed: int
) -> dict[str, str]:
    """Returns each trajectory's pool, by id. Runs of one task or source, and identical runs, stay together."""
    group_of = _groups(trajectories, by)
    sizes = Counter(group_of.values())
    wanted = {pool: share for pool, share in shares.items() if share > 0}
    if len(sizes) < len(wanted):
        raise InputError(
            f"There are {len(sizes)} separate {by}s, too few for {len(wanted)} pools. "
            "Add logs, split another way with --by, or give a pool the share 0."
        )
    pool_of: dict[str, str] = {}
    filled = dict.fromkeys(wanted, 0)
    for group in sorted(sizes, key=lambda group: digest(seed, group)):
        # A group goes to the pool that is furthest below its share, but the last groups go to any that are still empty.
        empty = [pool for pool in wanted if not filled[pool]]
        candidates = empty if len(sizes) - len(pool_of) <= len(empty) else list(wanted)
        pool = min(candidates, key=lambda pool: (filled[pool] + sizes[group] / 2) / wanted[pool])
        pool_of[group] = pool
        filled[pool] += sizes[group]
    return {id: pool_of[group] for id, group in group_of.items()}


def held_out_ids(trajectories: Iterable[Trajectory], already: Set[str]) -> set[str]:
    """Returns the ids of the runs of a fifth of the tasks. A task that has a run in `already` is always among them."""
    group_of = _groups(trajectories, "task")
    sizes = Counter(group_of.values())
    # A task with half of all runs is the last to be chosen, since the world would have little left to learn from.
    groups = sorted(sizes, key=lambda group: (2 * sizes[group] >= len(group_of), digest(group)))
    chosen = {group for id, group in group_of.items() if id in already}
    others = [group for group in groups if group not in chosen]
    missing = max(math.ceil(len(groups) * _HELD_OUT_SHARE) - len(chosen), 0)
    if len(others) <= missing:
        raise InputError(
            "No task would be left to learn from. Add logs of other tasks, choose a new folder for --hold-out, "
            "or leave that option out."
        )
    chosen.update(others[:missing])
    return {id for id, group in group_of.items() if group in chosen}


def _groups(trajectories: Iterable[Trajectory], by: Literal["task", "source"]) -> dict[str, str]:
    """Returns each trajectory's group, by id. Runs that share a label are joined, by union-find over the labels."""
    parent: dict[str, str] = {}

    def find(label: str) -> str:
        while parent.setdefault(label, label) != label:
            parent[label] = parent[parent[label]]
            label = parent[label]
        return label

    first_labels: dict[str, str] = {}
    for trajectory in trajectories:
        task = " ".join(trajectory.task.split()).casefold()
        keys = {"id": trajectory.task_id, "text": task} if by == "task" else {"file": trajectory.origin.file}
        labels = [digest(name, value) for name, value in keys.items() if value] + [fingerprint(trajectory).hex()]
        # The smallest label is the root, so that the order of the input does not matter.
        roots = {find(label) for label in labels}
        parent.update(dict.fromkeys(roots, min(roots)))
        first_labels[trajectory.id] = labels[0]
    return {id: find(label) for id, label in first_labels.items()}
