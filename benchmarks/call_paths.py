"""How much of the package one step, one build and one stress episode pass through: files, functions and depth."""

import asyncio
import sys
import threading
from pathlib import Path

import nextstate
from nextstate import Action, Simulator, World
from nextstate.example.explorer import record_episode, starting_state
from nextstate.example.stress import compare_agents

PACKAGE = str(Path(nextstate.__file__).parent)


def is_ours(code):
    return code.co_filename.startswith(PACKAGE) and "example" not in code.co_filename and code.co_name[0] != "<"


def measure(name, work):
    functions, deepest = set(), 0

    def on_event(frame, event, argument):
        nonlocal deepest
        if event != "call" or not is_ours(frame.f_code) or frame.f_code in functions:
            return
        functions.add(frame.f_code)
        callers = set()
        while frame:
            callers.add(frame.f_code)
            frame = frame.f_back
        deepest = max(deepest, sum(map(is_ours, callers)))

    threading.setprofile(on_event)
    sys.setprofile(on_event)
    result = work()
    sys.setprofile(None)
    threading.setprofile(None)
    print(f"| {name} | {len({code.co_filename for code in functions})} | {len(functions)} | {deepest} |")
    return result


if __name__ == "__main__":
    print("| Work | Files | Functions | Depth |\n|---|---|---|---|")
    runs = [asyncio.run(record_episode(seed)) for seed in range(20)]
    world = measure("a build", lambda: World.build(runs, state=starting_state()))
    simulator, action = Simulator(world), Action("get_budget")
    asyncio.run(simulator.reset())
    asyncio.run(simulator.step(Action("list_segments")))
    measure("a step", lambda: asyncio.run(simulator.step(action)))
    measure("stress episodes", lambda: asyncio.run(compare_agents(lambda one: Simulator(world, one), seeds=1)))
