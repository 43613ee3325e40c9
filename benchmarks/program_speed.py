"""Steps a second in worlds with a program, and the cost of a fork. Run it on one core: taskset -c 0 python -m ..."""

import argparse
import asyncio
import statistics
import time
from pathlib import Path

from benchmarks.step_speed import median_seconds
from benchmarks.systems.cache import Cache
from benchmarks.systems.catalogue import SYSTEMS
from benchmarks.systems.measure import PROGRAMS
from nextstate import Simulator, SimulatorError, World


async def steps_a_second(simulator, runs):
    """Resets and unanswered steps are timed too."""
    start = time.perf_counter()
    for run in runs:
        await simulator.reset()
        for turn in run.turns:
            try:
                await simulator.step(turn.action)
            except SimulatorError:
                continue
    return sum(len(run.turns) for run in runs) / (time.perf_counter() - start)


def main(names, folder):
    print("| System | Steps a second | Fork, in microseconds |\n|---|---|---|")
    for name in names:
        cache = Cache(folder, SYSTEMS[name])
        asyncio.run(cache.record())
        world = World.load(cache.world("export"))
        source = (PROGRAMS / f"{name}.export.py").read_text(encoding="utf-8")
        simulator = Simulator(World(world.spec, list(world.recordings()), world.state, program=source))
        rates = [asyncio.run(steps_a_second(simulator, cache.runs("test"))) for _ in range(5)]
        print(f"| {name} | {statistics.median(rates):,.0f} | {1e6 * median_seconds(simulator.fork, 1000):.0f} |")


if __name__ == "__main__":
    with_programs = [name for name in SYSTEMS if (PROGRAMS / f"{name}.export.py").exists()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", metavar="SYSTEM", default=with_programs)
    parser.add_argument("--cache", type=Path, default=Path("runs/systems"), metavar="DIR")
    arguments = parser.parse_args()
    main(arguments.systems, arguments.cache)
