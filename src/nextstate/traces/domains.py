"""Tells a trajectory's domain from its actions, where its format does not say."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from nextstate.core.types import Action, Trajectory
from nextstate.traces.formats.inline import SCREEN_HEADERS

_SEARCH = re.compile(
    r"((web|google|bing|brave|tavily|serper|internet|duckduckgo)[_-]?)?search([_-]?(web|engine|results\w*))?"
    r"|(web|tavily)[_-]?(fetch|extract\w*|browse\w*)|visit(_\w*page)?|browse|dict_memory|open_url",
    re.I,
)
_SWE = re.compile(
    r"(execute_|run_|local_)?(bash|shell|exec|terminal)(_call|_command|_cmd)?|str_replace\w*|apply_patch"
    r"|(multi)?edit|read|write|grep|glob|ls|(read|write|edit|view)_file",
    re.I,
)


def _domain_of(action: Action) -> str:
    if action.name == "keystrokes":
        return "terminal"
    if action.name.startswith("browser_") or "bid" in action.arguments:
        return "web"
    if _SEARCH.fullmatch(action.name):
        return "search"
    return "swe" if _SWE.fullmatch(action.name) else "mcp"


def with_domain(trajectory: Trajectory) -> Trajectory:
    if trajectory.domain != "mcp":
        return trajectory
    counts = Counter(_domain_of(turn.action) for turn in trajectory.turns)
    if counts["terminal"]:
        return _with_terminal_opening(trajectory)
    # Coding agents search and plan too, but a lone `search` among other tools is just one of them.
    needed = {"swe": 0.3, "web": 0.6, "search": 0.9}
    domain = next((name for name, share in needed.items() if counts[name] >= share * counts.total()), "mcp")
    return trajectory if domain == "mcp" else replace(trajectory, domain=domain)


def _with_terminal_opening(trajectory: Trajectory) -> Trajectory:
    """Takes the task and the first screen out of a terminal agent's opening message, which holds both."""
    task, _, screen = trajectory.task.partition("\nCurrent terminal state:\n")
    for header in SCREEN_HEADERS:
        screen = screen.removeprefix(header)
    task = task.split("Task Description:\n", 1)[-1].strip()
    return replace(
        trajectory, domain="terminal", task=task, initial_state=trajectory.initial_state or screen.strip("\n")
    )


def commonest_domain(trajectories: Iterable[Trajectory]) -> str:
    return Counter(trajectory.domain for trajectory in trajectories).most_common(1)[0][0]
