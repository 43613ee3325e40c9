"""Does content that was written or invented at one turn read back 50 turns later, through renames and appends?"""

import argparse
import asyncio
import json
from collections import Counter
from pathlib import Path

from nextstate import Action, Simulator, SimulatorError, World, load_model, read_logs
from nextstate.core.values import parse_or_text, same_reply, seeded
from nextstate.example.explorer import marketing_environment, starting_state
from nextstate.real.catalogue import real_environments
from nextstate.real.explorers import WORDS, phrase
from nextstate.real.explorers.shell import typed

TURNS = 50


def shell(domain, line):
    return typed(line) if domain == "terminal" else Action("bash", {"command": line})


def file_case(domain, draw, opaque, name):
    """The turns between, the last read, and what they append."""
    turns, appended = [], ""
    for number in range(TURNS):
        line, other = phrase(draw), f"other-{draw.randint(1, 5)}.txt"
        options = [f"mv {name} moved-{number}.txt", f"echo '{line}' >> {name}", f"echo '{line}' > {other}", "pwd"]
        unfollowed = ["ls -l", f"wc -c {name}", f"sed -i s/a/A/ {other}", f"sed -i s/a/A/ {name}", "python3 -c pass"]
        (command,) = draw.choices(options + unfollowed, [2, 2, 6, 2, *([1, 1, 0.5, 0.1, 0.1] if opaque else [0] * 5)])
        name, appended = (
            (command.split()[2] if command == options[0] else name),
            appended + f"{line}\n" * (command == options[1]),
        )
        turns.append(shell(domain, command))
    return turns, typed(f"cat {name}") if domain == "terminal" else Action("read_file", {"path": name}), appended


def record_case(draw, contact, opaque):
    turns = []
    for _ in range(TURNS):
        options = [
            Action("update_contact", {"contact_id": contact, "name": phrase(draw)}),
            Action("add_funds", {"amount": 2}),
        ]
        options += [Action("review_subject", {"subject": phrase(draw)})] * opaque
        turns.append(draw.choice(options))
    return turns, Action("get_contact", {"contact_id": contact})


async def written(domain, world, real, seed, opaque):
    """The real environment is the oracle. Its reply also stands in for the model's on opaque turns."""
    draw, simulator = seeded(seed, "case"), Simulator(world)
    if domain == "mcp":
        contact = draw.choice(starting_state()["contacts"])["id"]
        first = Action("update_contact", {"contact_id": contact, "email": f"{draw.choice(WORDS)}@example.net"})
        between, read = record_case(draw, contact, opaque)
    else:
        first = shell(domain, f"cat > first.txt <<'EOF'\n{phrase(draw)}\n{phrase(draw)}\nEOF")
        between, read, _ = file_case(domain, draw, opaque, "first.txt")
    await simulator.reset(seed)
    await real.reset(seed)
    try:
        for action in (first, *between):
            truth = await real.step(action)
            try:
                await simulator.step(action)
            except SimulatorError:
                if not opaque:
                    return "left_to_the_model"
                simulator.commit(action, truth)
        return "same" if same_reply((await simulator.step(read)).text, (await real.step(read)).text) else "different"
    except SimulatorError:
        return "left_to_the_model"
    finally:
        await real.close()


async def invented(domain, world, model, seed):
    draw, simulator = seeded(seed, "case"), Simulator(world, model=model)
    name = f"{draw.choice(WORDS)}-{seed}.txt"
    between, read, appended = (
        (*record_case(draw, f"ct_{seed:08x}", False), "") if domain == "mcp" else file_case(domain, draw, False, name)
    )
    await simulator.reset(seed)
    try:
        first = await simulator.step(
            read
            if domain == "mcp"
            else typed(f"cat {name}")
            if domain == "terminal"
            else Action("read_file", {"path": name})
        )
    except SimulatorError:
        return "nothing_invented"
    if first.is_error or "No such file" in first.text or "\ncat: " in first.text:
        return "nothing_invented"
    try:
        for action in between:
            await simulator.step(action)
        last = (await simulator.step(read)).text
    except SimulatorError:
        return "different"
    if domain == "mcp":
        names = [action.arguments["name"] for action in between if "name" in action.arguments]
        return "same" if parse_or_text(last) == parse_or_text(first.text) | {"name": names[-1]} else "different"
    if domain == "terminal":
        content, now = (screen.split("\n")[1:-1] for screen in (first.text, last))
        return "same" if now == content + appended.splitlines() else "different"
    return "same" if last == first.text + appended else "different"


async def measure(data, repository, cases, invented_cases, model, base_url):
    chat = load_model(model, base_url=base_url, preset="small", context=1800, max_tokens=200)
    for domain in ("terminal", "swe", "mcp"):
        recordings = list(read_logs(data / domain))
        world = World.build(recordings, state=starting_state() if domain == "mcp" else None)
        real = (
            marketing_environment()
            if domain == "mcp"
            else real_environments(domain, repository if domain == "swe" else None)()
        )
        row = {"domain": domain}
        for name, opaque in (("written", False), ("opaque_between", True)):
            row[name] = Counter([await written(domain, world, real, seed, opaque) for seed in range(cases)])
        # Without an export, a record that no log has is for the model to invent.
        world = World(world.spec, recordings)
        row["invented"] = Counter([await invented(domain, world, chat, seed) for seed in range(invented_cases)])
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the recordings of `benchmarks.domains record`")
    parser.add_argument("--repository", required=True)
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--invented-cases", type=int, default=10)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--base-url")
    asyncio.run(measure(**vars(parser.parse_args())))
