"""The example's three agents under the usual faults, in its world and on its real server."""

import argparse
import asyncio
import json

from nextstate import Simulator, WithFaults, World
from nextstate.example.explorer import marketing_environment
from nextstate.example.stress import compare_agents


async def main(world):
    sides = {
        "simulated": lambda scenario: Simulator(world, scenario),
        "real": lambda scenario: WithFaults(marketing_environment(), scenario.faults, like=world),
    }
    for side, environments in sides.items():
        for agent, rows in (await compare_agents(environments, seeds=3)).items():
            names = ("episodes", "invalid", "successes", "doubled", "false_claims")
            print(json.dumps({"side": side, "agent": agent} | {n: sum(getattr(row, n) for row in rows) for n in names}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", help="from `nextstate demo -o WORLD`")
    asyncio.run(main(World.load(parser.parse_args().world)))
