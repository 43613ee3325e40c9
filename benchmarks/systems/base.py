"""What the benchmark needs from a system, and how scripted tasks are recorded on one."""

import copy
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from nextstate import Action, Trajectory, Turn
from nextstate.core.values import parse_or_text, seeded


@dataclass(frozen=True)
class System:
    name: str
    training: Callable[[], Awaitable[list[Trajectory]]]
    """The logs that a world is built from."""
    test: Callable[[], Awaitable[list[Trajectory]]]
    """New tasks, run on the real system."""
    export: Callable[[], dict] | None
    """The starting state, as `build --state` reads it: {table name: list of rows, or one record}."""


async def record_tasks(make_environment, tasks, episodes, first_seed) -> list[Trajectory]:
    """Episode `i` runs `tasks[i % len(tasks)]` to its end on a fresh environment, with the seed `first_seed + i`.

    A task is a generator function of a `random.Random`. It yields (tool name, arguments), and is sent each reply:
    the JSON value that the reply holds, or else its text.
    """
    trajectories = []
    for episode in range(episodes):
        task = tasks[episode % len(tasks)]
        seed = first_seed + episode
        environment = make_environment()
        calls = task(seeded(seed, "task"))
        turns = []
        reply = None
        try:
            await environment.reset(seed)
            while True:
                try:
                    name, arguments = calls.send(reply)
                except StopIteration:
                    break
                # A task may go on to change the values that it has yielded.
                action = Action(name, copy.deepcopy(arguments))
                observation = await environment.step(action)
                turns.append(Turn(action, observation))
                reply = parse_or_text(observation.text)
            tools = tuple(environment.tools)
        finally:
            await environment.close()
        label = f"{task.__name__}-{seed}"
        description = inspect.getdoc(task) or ""
        trajectories.append(Trajectory(tuple(turns), id=label, task=description, task_id=label, tools=tools))
    return trajectories
