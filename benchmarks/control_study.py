"""Prepares what the control study needs beyond the demo's world.

`requests` records more tasks on the real server. From the demo's few, a tiny model learns their values by heart.

`outages` gives the world its program, and plays episodes of agents that meet an outage.
RL can reward only what an agent sometimes does. So the start that all arms share has seen a few episodes of each way to
handle an error: going on, trying again, and looking first. Their error is one that no arm trains or is tested on.
"""

import argparse
import asyncio
import itertools
import shutil
from dataclasses import replace
from pathlib import Path

from nextstate import Scenario, Simulator, World
from nextstate.agents.attempt import attempt
from nextstate.agents.bridge import Bridge
from nextstate.agents.function_agent import function_driver
from nextstate.agents.loop import Limits
from nextstate.core.faults import Fault
from nextstate.core.scenario import scenario_files
from nextstate.example.agents import Careful, Retrying, naive, retrying
from nextstate.example.tasks import record_task
from nextstate.traces import store

PROGRAM = Path(__file__).with_name("control_program.py")
MESSAGE = "Error: 503 Service Unavailable"
OUTAGES = [
    Fault(kind="unavailable", probability=0.5, times=1, message=MESSAGE),
    Fault(kind="unavailable", effect="write", times=1, message=MESSAGE),
    Fault(kind="lost_reply", effect="write", times=1, message=MESSAGE),
]


class Looking(Retrying):
    """Looks before it repeats a write, and reads each thing once."""

    write = Careful.write


def looking(task, tools):
    return Looking(tools).carry_out(task)


async def played(world, scenario, agent, seed):
    driver = function_driver(agent)
    result = await attempt(Simulator(world, scenario), scenario, lambda task, _: Bridge(driver, task), seed, Limits())
    return replace(result.rollout.trajectory, id=f"run-{seed}", task_id=str(seed), reward=float(result.succeeded))


async def requests(folder, episodes):
    store.append(folder / "requests", [await record_task(seed) for seed in range(episodes)])


async def outages(folder, episodes):
    shutil.copyfile(PROGRAM, folder / "world/program.py")
    world = World.load(folder / "world")
    scenarios = map(Scenario.load, scenario_files([folder / "tasks/train"]).values())
    cases = itertools.cycle(itertools.product(OUTAGES, [naive, retrying, looking, looking]))
    runs = [
        await played(world, scenario.with_faults([outage]), agent, seed)
        for seed, scenario, (outage, agent) in zip(range(episodes), scenarios, cases, strict=False)
    ]
    store.append(folder / "outages", runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["requests", "outages"])
    parser.add_argument("folder", type=Path, help="the study's, with `world` and `tasks`")
    parser.add_argument("--episodes", type=int, required=True)
    given = parser.parse_args()
    job = requests if given.job == "requests" else outages
    asyncio.run(job(given.folder, given.episodes))
