"""Loads the bundled example's real server with each varied state, and lets it judge the reference solution."""

import argparse
import asyncio
import json
from collections import Counter
from pathlib import Path

from nextstate import WithFaults, World
from nextstate.agents.attempt import attempt
from nextstate.agents.bridge import Bridge
from nextstate.agents.function_agent import function_driver
from nextstate.agents.loop import Limits
from nextstate.agents.reference import ReferenceAgent
from nextstate.core.scenario import Scenario
from nextstate.example.agents import careful
from nextstate.example.explorer import marketing_environment


async def judged(world, scenario):
    """The second agent reads only the task, so it shows whether the words still mean what the checks ask for."""
    agents = {
        "solution_accepted": lambda task, seed: ReferenceAgent(scenario),
        "solved_from_the_words": lambda task, seed: Bridge(function_driver(careful), task),
    }
    counts = {"scenarios": 1}
    for name, agent in agents.items():
        real = WithFaults(marketing_environment(scenario.state), [], like=world)
        counts[name] = int((await attempt(real, scenario, agent, 0, Limits(60))).succeeded)
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", type=Path)
    parser.add_argument("scenarios", type=Path, help="a folder made by `nextstate vary`")
    parser.add_argument("--every", type=int, default=1, help="take every Nth")
    given, total = parser.parse_args(), Counter()
    loaded = World.load(given.world)
    for path in sorted(given.scenarios.glob("*/*.yaml"))[:: given.every]:
        total.update(asyncio.run(judged(loaded, Scenario.load(path))))
    print(json.dumps(total))
