"""Simulated conditions, beside a real sandbox with a real small tmpfs, read-only mount or missing permission."""

import argparse
import asyncio
import json
import random
import tempfile
from collections import Counter
from pathlib import Path

from nextstate import Action, Scenario, Simulator, SimulatorError, World
from nextstate.agents.loop import ExplorerAgent, Limits, run_episode
from nextstate.core.faults import Fault
from nextstate.real.catalogue import explorer_of, real_environments
from nextstate.real.explorers import phrase
from nextstate.real.explorers.shell import typed

KINDS = ("low_disk", "read_only", "permission_denied")
FILES = {"main.py": 3, "notes.txt": 1, "big.log": 900, "data/a.txt": 2, "data/b.txt": 400, "data/raw/c.txt": 1}
NEW = ["new.txt", "copy.txt", "data/new.txt", "data/raw/d.txt"]
FORMS = [
    "echo '{text}' > {any}",
    "echo '{text}' >> {any}",
    "printf '{text}\\n' > {any}",
    "cat > {any} <<'EOF'\n{text}\nEOF",
    "cat {old} > {new}",
    "cat {old} >> {new}",
    "cp {old} {any}",
    "mv {old} {any}",
    "rm {old}",
    "rm -f {old}",
    "touch {any}",
    "mkdir {folder}",
    "mkdir -p {folder}/deep",
]
SYMPTOMS = ("No space left", "Read-only file system", "Permission denied", "write-protected", "overriding mode")


def fill(folder):
    for name, lines in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("".join(f"def f{n}():\n    return {n}\n" for n in range(lines)))


async def world_of(domain, folder):
    """From explorers who met no condition."""
    make, explorer = real_environments(domain, str(folder)), explorer_of(domain)
    rollouts = [await run_episode(make(), ExplorerAgent(explorer, seed), seed, Limits(12)) for seed in range(4)]
    return World.build([rollout.trajectory for rollout in rollouts], domain=domain)


def condition(draw, kind):
    if kind == "low_disk":
        return Fault(kind=kind, free=draw.choice([0, 0, 4096, 16384]))
    return Fault(kind=kind, path=draw.choice([".", "data", "data/raw"]))


def shell(domain, line):
    return typed(line) if domain == "terminal" else Action("bash", {"command": line})


def write(draw, domain):
    old, new = draw.choice(list(FILES)), draw.choice(NEW)
    values = {"old": old, "new": new, "any": draw.choice([new, *(name for name in FILES if name != old)])}
    if domain == "swe" and draw.random() < 0.35:
        content = phrase(draw) * draw.choice([1, 600])
        edit = {"path": old, "old_string": "def f0():", "new_string": f"# {content}\ndef f0():"}
        return draw.choice(
            [Action("write_file", {"path": values["any"], "content": content}), Action("edit_file", edit)]
        )
    return shell(
        domain, draw.choice(FORMS).format(text=phrase(draw), folder=draw.choice(["out", "data/out"]), **values)
    )


async def episode(world, folder, kind, seed, writes, misses):
    """The simulator never sees a real reply, and a write that it leaves to a model is a miss."""
    domain, draw, counts = world.spec.domain, random.Random(seed), Counter()
    rule, real = condition(draw, kind), real_environments(domain, str(folder))()
    real.set_conditions([rule])
    simulator = Simulator(world, Scenario(state_files=[folder], faults=[rule]))
    await asyncio.gather(real.reset(), simulator.reset())

    async def both(action):
        truth = await real.step(action)
        try:
            ours = await simulator.step(action)
        except SimulatorError:
            ours = None
        is_same = ours is not None and (ours.text, ours.is_error) == (truth.text, truth.is_error)
        misses.extend([(rule, action, truth.text, ours and ours.text)] * (not is_same))
        return truth.text, is_same

    try:
        for _ in range(writes):
            action = write(draw, domain)
            if domain == "terminal":
                action.arguments["commands"][0]["duration"] = 0.5  # A question brings no prompt to wait for.
            text, is_same = await both(action)
            if text.endswith("?"):
                is_same &= (await both(typed("y")))[1]
            is_struck = any(symptom in text for symptom in SYMPTOMS)
            counts.update(writes=1, same=is_same, refused=is_struck, refused_same=is_struck and is_same)
        if kind == "low_disk":
            counts.update(df=1, df_same=(await both(shell(domain, draw.choice(["df .", "df -h ."]))))[1])
    finally:
        await real.close()
    return counts


async def measure(episodes, writes=15, misses=None):
    with tempfile.TemporaryDirectory() as name:
        fill(folder := Path(name))
        for domain in ("terminal", "swe"):
            world = await world_of(domain, folder)
            for kind in KINDS:
                counts = Counter()
                for seed in range(episodes):
                    counts.update(await episode(world, folder, kind, seed, writes, [] if misses is None else misses))
                yield {"domain": domain, "condition": kind} | {name: int(count) for name, count in counts.items()}


async def main(episodes, show_misses):
    misses = []
    async for row in measure(episodes, misses=misses):
        print(json.dumps(row), flush=True)
    for miss in misses if show_misses else ():
        print(*(repr(part)[:300] for part in (miss[0].path, *miss[1:])), sep="\n    ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=50, help="for each domain and condition")
    parser.add_argument("--show-misses", action="store_true")
    asyncio.run(main(**vars(parser.parse_args())))
