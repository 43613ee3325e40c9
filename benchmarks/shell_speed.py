"""An episode of file commands on a real repository, simulated and in the real sandbox; a fork; and memory."""

import argparse
import asyncio
import json
import random
import resource
import statistics
import time
from pathlib import Path

from nextstate import Action, Scenario, Simulator, Trajectory, Turn, World
from nextstate.domains.shell.repository import read_repository
from nextstate.real.swe import SweEnvironment

EPISODES = 15
HELD_EPISODES = 1000


def commands(sources, seed):
    """Returns 30 commands in the proportions of a coding agent's: mostly reads of single files, and two searches."""
    draw = random.Random(seed)
    lines = [
        "ls",
        f"grep -rn 'def {draw.choice(['read', 'write', 'get', 'is'])}_' --include='*.py' . | sort | head -20",
        "find . -name '*.py' | sort | head -20",
    ]
    for source in draw.sample(sources, 3):
        first = draw.randint(1, 60)
        lines += [
            f"wc -l {source}",
            f"head -{first} {source}",
            f"grep -n 'def ' {source}",
            f"sed -n '{first},{first + 40}p' {source}",
            f"cat -n {source} | sed -n '{first},{first + 20}p'",
            f"cp {source} {source}.bak",
            f"sed -i 's/import/import /' {source}",
            f"cat > note.py <<'EOF'\nprint({first})\nEOF",
            f"grep -n -A3 'import ' {source} | tail -10",
        ]
    return [Action("bash", {"command": line}) for line in lines]


async def play(environment, actions):
    began = time.perf_counter()
    start = await environment.reset()
    turns = tuple([Turn(action, await environment.step(action)) for action in actions])
    return time.perf_counter() - began, Trajectory(turns, initial_state=start.text, domain="swe")


async def main(repository):
    files = read_repository([repository])["files"]
    sources = [name for name, text in files.items() if name.endswith(".py") and len(str(text)) > 3000]
    real = SweEnvironment(repository)
    world = World.build([(await play(real, commands(sources, -1)))[1]], tools=real.tools)
    scenario = Scenario(state_files=[repository])
    began = time.perf_counter()
    simulator = Simulator(world, scenario)
    load_seconds = time.perf_counter() - began

    real_seconds, simulated_seconds, same = [], [], 0
    for seed in range(EPISODES):
        seconds, truth = await play(real, commands(sources, seed))
        real_seconds.append(seconds)
        seconds, simulated = await play(simulator, commands(sources, seed))
        simulated_seconds.append(seconds)
        same += sum(a.observation.text == b.observation.text for a, b in zip(truth.turns, simulated.turns, strict=True))
    await real.close()

    began = time.perf_counter()
    forks = [simulator.fork() for _ in range(1000)]
    fork_seconds = (time.perf_counter() - began) / len(forks)
    held = [Simulator(world, scenario) for _ in range(HELD_EPISODES)]
    for seed, episode in enumerate(held):
        await play(episode, commands(sources, seed))
    real_median, simulated_median = statistics.median(real_seconds), statistics.median(simulated_seconds)
    return {
        "real_ms": round(1000 * real_median, 1),
        "simulated_ms": round(1000 * simulated_median, 1),
        "times": round(real_median / simulated_median, 1),
        "same_replies": f"{same} of {30 * EPISODES}",
        "load_once_ms": round(1000 * load_seconds),
        "fork_ms": round(1000 * fork_seconds, 3),
        "peak_mb_with_1000_episodes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, help="FOLDER or FOLDER@COMMIT")
    print(json.dumps(asyncio.run(main(parser.parse_args().repository))))
