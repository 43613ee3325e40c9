"""Steps that need no model: their rate, beside the real shell's, and what a long episode or a fork costs."""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import time
from dataclasses import replace

from benchmarks.domains import explore
from nextstate import Simulator, SimulatorError, World
from nextstate.example.explorer import record_episode, starting_state
from nextstate.real.terminal import TerminalEnvironment


async def timed(environment, run):
    """Seconds for each step that was answered."""
    seconds = []
    await environment.reset()
    for turn in run.turns:
        start = time.perf_counter()
        try:
            await environment.step(turn.action)
        except SimulatorError:
            continue
        seconds.append(time.perf_counter() - start)
    return seconds


async def rate(environment, runs):
    seconds = [step for run in runs for step in await timed(environment, run)]
    await environment.close()
    return round(len(seconds) / sum(seconds))


def median_seconds(work, times):
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


async def main(turns):
    tools = [await record_episode(seed) for seed in range(90)]
    shell = [replace(await explore("terminal", None, seed, 20), id=str(seed)) for seed in range(60)]
    worlds = {"mcp": World.build(tools[:60], state=starting_state()), "terminal": World.build(shell[:30])}
    long_runs = {"mcp": await record_episode(1000, 260), "terminal": await explore("terminal", None, 1000, 260)}
    result = {"real_shell": await rate(TerminalEnvironment(), shell[30:40])}
    for (name, world), held_out in zip(worlds.items(), (tools[60:], shell[30:]), strict=True):
        await rate(Simulator(world), held_out[:10])
        result[name] = await rate(Simulator(world), held_out[10:])
        seconds = await timed(simulator := Simulator(world), long_runs[name])
        result[f"{name}_late_over_early"] = round(statistics.median(seconds[-60:]) / statistics.median(seconds[:60]), 2)
        result[f"{name}_fork_microseconds"] = round(1e6 * median_seconds(simulator.fork, 1000))
    if turns:
        copies = (replace(run, id=f"{n}-{run.id}") for n in range(turns // 600) for run in shell[:30])
        large = World(worlds["terminal"].spec, list(copies))
        await rate(Simulator(large), shell[30:40])
        result[f"terminal_in_a_world_of_{turns}_turns"] = await rate(Simulator(large), shell[40:])
    command = [sys.executable, "-m", "nextstate", "--help"]
    result["help_seconds"] = round(
        median_seconds(lambda: subprocess.run(command, capture_output=True, check=True), 5), 3
    )
    print(json.dumps(result))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=0, help="also in a world of this many recorded turns")
    asyncio.run(main(parser.parse_args().turns))
