"""Plays a world's own recordings through it with no model, so that each turn shows whether the world gets it right."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from nextstate.core.scenario import Scenario
from nextstate.core.types import Json, Trajectory
from nextstate.evaluate.checked_episodes import checked_episode
from nextstate.evaluate.fidelity import TurnResult, as_entry, predict_turns
from nextstate.learn.check import report_of
from nextstate.sim.simulator import Simulator
from nextstate.sim.world import World
from nextstate.view.abstentions import add_rules_reasons
from nextstate.view.entries import as_episode
from nextstate.view.steps import Episode

MOST_TURNS_CHECKED = 10_000


def checked_recordings(world: World, recordings: Sequence[Trajectory]) -> tuple[list[Episode], dict[str, Json]]:
    """Returns the episodes with their scored steps, and for a world of tools the results of `check`."""
    if world.spec.domain != "mcp":
        return _predicted(world, recordings), {}
    audit = world.audit()
    episodes = []
    for checked in audit.recordings:
        if not checked.is_sealed:
            episode = as_episode(checked.recording)
            episode["steps"] = checked_episode(checked.recording, checked.turns)["steps"]
            add_rules_reasons(world, Scenario(), episode)
            episodes.append(episode)
    return episodes, report_of(world, audit).summary()


def _predicted(world: World, recordings: Sequence[Trajectory]) -> list[Episode]:
    """`check` is only for tools, so the other domains are scored as by `eval`."""
    results: dict[str, list[TurnResult]] = defaultdict(list)

    def keep(result: TurnResult) -> None:
        results[result.trajectory.id].append(result)

    asyncio.run(predict_turns(lambda: Simulator(world), recordings, keep))
    return [as_episode(run) | as_entry(run, results[run.id]) for run in recordings]
