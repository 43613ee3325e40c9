"""Short real episodes in all seven domains, as the pools that the two small recipes train on."""

import argparse
import asyncio
from dataclasses import replace
from pathlib import Path

from benchmarks.domains import PAGES
from nextstate import WithFaults, read_logs
from nextstate.agents.loop import ExplorerAgent, Limits, run_episode
from nextstate.core.faults import Fault
from nextstate.example.explorer import record_episode
from nextstate.real.catalogue import explorer_of, real_environments
from nextstate.traces import store
from nextstate.traces.pools import assign_pools

EPISODES = {"mcp": 1800, "terminal": 1600, "search": 600, "swe": 400, "web": 120, "os": 40}
SHARES = {"cpt": 66, "sft": 10, "rl": 10, "test": 14}
STEPS = 8
CONDITIONS = [Fault(kind="read_only"), Fault(kind="permission_denied")]


async def episode(domain, seed, targets):
    if domain == "mcp":
        return await record_episode(seed, STEPS)
    environment = real_environments(domain, PAGES[seed % 3] if domain == "web" else targets[domain])()
    if domain == "terminal" and seed % 10 == 0:
        environment = WithFaults(environment, [CONDITIONS[seed // 10 % 2]], like=domain)
    agent = ExplorerAgent(explorer_of(domain), seed)
    # The same three pages every time, as on a site of one's own.
    return (await run_episode(environment, agent, 0 if domain == "web" else seed, Limits(STEPS))).trajectory


async def record(folder, domains, targets):
    """Resumes where it stopped."""
    for domain in domains:
        for first in range(len(store.ids_in(folder / domain)), EPISODES[domain], 10):
            seeds = range(first, first + 10)
            runs = [replace(await episode(domain, n, targets), id=f"{domain}-{n}", domain=domain) for n in seeds]
            store.append(folder / domain, runs)


def pieces(run):
    """Android has no explorer without a device, so its few long recordings are cut into episodes."""
    screens = [run.initial_state, *(turn.observation.text for turn in run.turns)]
    for at in range(0, len(run.turns), STEPS):
        yield replace(run, id=f"{run.id}-{at}", turns=run.turns[at : at + STEPS], initial_state=screens[at], task="")


def split(folder, android, pools, most):
    """Each domain is split apart from the others, so that every pool has all seven."""
    domains = [list(read_logs(folder / domain)) for domain in EPISODES]
    for runs in [*domains, [replace(piece, task_id="") for run in read_logs(android) for piece in pieces(run)]]:
        pool_of = assign_pools(runs, SHARES, "task", seed=0)
        for pool in SHARES:
            own = [run for run in runs if pool_of[run.id] == pool]
            store.append(pools / pool, own if pool == "test" else own[:most])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="where the recordings are kept")
    parser.add_argument("--repository", required=True, help="a Python repository with tests")
    parser.add_argument("--corpus", required=True, help="a folder of text pages")
    parser.add_argument("--android", type=Path, required=True, help="logs of Android apps")
    parser.add_argument("--only", nargs="+", metavar="DOMAIN", help="record just these, and do not split")
    parser.add_argument("-o", "--output", type=Path, default=Path("pools"))
    parser.add_argument("--most", type=int, help="episodes of one domain in a training pool")
    given = parser.parse_args()
    targets = {"terminal": None, "swe": given.repository, "search": given.corpus, "os": "galculator"}
    asyncio.run(record(given.data, given.only or EPISODES, targets))
    if not given.only:
        split(given.data, given.android, given.output, given.most)
