"""Makes the worlds and the cases for `nextstate bench rules`, in mcp, terminal and swe."""

import argparse
import asyncio
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.domains import explore
from nextstate import World
from nextstate.core.runs import Journal
from nextstate.domains.shell.repository import read_repository
from nextstate.evaluate.axes import make_cases
from nextstate.example.explorer import marketing_environment, record_episode, starting_state
from nextstate.real.catalogue import real_environments
from nextstate.traces.logs import content_id

FIRST_HELD_OUT_SEED = 2000


async def prepare(folder, domain, target, recorded, held_out):
    async def episode(seed):
        run = await (record_episode(seed) if domain == "mcp" else explore(domain, target, seed, 20))
        return replace(run, id=content_id(run))

    state = starting_state() if domain == "mcp" else read_repository([Path(target)])
    world = World.build([await episode(seed) for seed in range(recorded)], state=state, domain=domain)
    world.save(folder / domain)
    runs = [await episode(FIRST_HELD_OUT_SEED + seed) for seed in range(held_out)]
    real = marketing_environment if domain == "mcp" else real_environments(domain, target)
    Journal(folder / f"{domain}-cases.jsonl").rewrite([one.to_json() async for one in make_cases(world, runs, real)])


async def main(folder, repository, only):
    with tempfile.TemporaryDirectory() as empty_home:
        plans = {"mcp": (None, 60, 30), "terminal": (empty_home, 50, 30), "swe": (repository, 20, 15)}
        for domain in only or plans:
            await prepare(folder, domain, *plans[domain])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repository", required=True, help="a Python repository with tests")
    parser.add_argument("--only", nargs="+", metavar="DOMAIN")
    asyncio.run(main(**vars(parser.parse_args())))
