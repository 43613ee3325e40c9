"""What the control study needs beyond its tasks: logs from the real server, and a world that needs a model."""

import argparse
import asyncio
from dataclasses import replace
from pathlib import Path

from nextstate import Scenario, World
from nextstate.agents.attempt import attempt
from nextstate.agents.bridge import Bridge
from nextstate.agents.function_agent import function_driver
from nextstate.agents.loop import Limits
from nextstate.core.faults import Fault
from nextstate.core.scenario import scenario_files
from nextstate.core.values import compact, seeded
from nextstate.evaluate.real_targets import real_environments
from nextstate.example.agents import retrying
from nextstate.traces import store

IMAGINED = (
    "add_funds",
    "create_campaign",
    "create_contact",
    "create_segment",
    "delete_contact",
    "list_segments",
    "send_campaign",
    "send_email",
)
OUTAGE = Fault(kind="unavailable", probability=0.5, times=1)


async def played(world, scenario, seed):
    environment = real_environments(world, "nextstate.example.explorer:real_environment")(scenario)
    result = await attempt(
        environment, scenario, lambda task, _: Bridge(function_driver(retrying), task), seed, Limits()
    )
    return replace(result.rollout.trajectory, id=f"run-{seed}", task_id=str(seed), reward=result.score)


def as_lesson(run, scenario):
    """With the state as a plain prompt shows it. CPT asks only for a last turn as the simulator does, so an episode
    ends at one of the turns that the model will be asked for."""
    ends = [at + 1 for at, turn in enumerate(run.turns) if turn.action.name in IMAGINED]
    run = replace(run, turns=run.turns[: seeded(0, run.id).choice(ends or [len(run.turns)])], talk=())
    parts = ((name, part if isinstance(part, list) else [part]) for name, part in scenario.state.items())
    return replace(run, initial_state="".join(f"\n{name}: {compact(row)}" for name, rows in parts for row in rows))


async def main(folder, outages):
    world = World.load(folder / "world")
    scenarios = [*map(Scenario.load, scenario_files([folder / "tasks/train"]).values())]
    store.append(folder / "logs", [as_lesson(await played(world, one, n), one) for n, one in enumerate(scenarios)])
    struck = (one.with_faults([OUTAGE]) for one in scenarios[:outages])
    store.append(folder / "outages", [await played(world, one, n) for n, one in enumerate(struck)])
    for name in IMAGINED:
        world.spec.tools[name].reply = None
    world.save(folder / "world-with-gaps")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the study's, with `world` and `tasks`")
    parser.add_argument("--outages", type=int, default=60, help="episodes of an agent that retries")
    asyncio.run(main(**vars(parser.parse_args())))
