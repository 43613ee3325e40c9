"""What another good run must have in common with a logged run of tools: its writes, its last state, or its reads."""

import glob
import re
from collections.abc import Sequence

from nextstate.agents.changes import HIDDEN, NEW, Changes, changes_between
from nextstate.agents.reference import resolved
from nextstate.core.scenario import Required, Scenario, SolutionCall
from nextstate.core.times import mask_times
from nextstate.core.types import Action, Json, Step, Trajectory
from nextstate.core.values import canonical, compact, failed, is_prose, leaves
from nextstate.domains.mcp.tracker import ToolTracker
from nextstate.sim.tracked import start_tracker, state_after
from nextstate.sim.world import World

_WORD = re.compile(r"\w+(?:[.@:/-]\w+)*")


def required_calls(run: Trajectory, steps: Sequence[Step], solution: Sequence[SolutionCall]) -> list[Required]:
    """Returns the calls that another good run must make: the writes, or else the reads behind the answer.

    `steps` are the run's calls that succeeded, and `solution` has a call for each.
    """
    choices = compact([tool.input_schema for tool in run.tools])
    given = f"{_given_text(run)}\n{choices}".casefold()
    wanted = [position for position, step in enumerate(steps) if step.effect != "read"] or _reads_behind_the_answer(
        run, steps
    )
    required: dict[str, Required] = {}
    for position in wanted:
        action = steps[position].action
        arguments = {
            name: value
            for name, value in action.arguments.items()
            if solution[position].arguments[name] == value and _would_recur(value, given, steps[:position])
        }
        key = canonical([action.name, arguments])
        times = required[key].times + 1 if key in required and steps[position].effect == "write" else 1
        required[key] = Required(tool=[glob.escape(action.name)], arguments=arguments, times=times)
    return list(required.values())


def _given_text(run: Trajectory) -> str:
    return "\n".join([run.task, *(line.text for line in run.talk if line.role != "assistant")])


def _reads_behind_the_answer(run: Trajectory, steps: Sequence[Step]) -> list[int]:
    """Picks a few reads that together show the names and numbers in the agent's answer, or else the last read."""
    said = [line for line in run.talk if line.role == "assistant" and line.turn == len(run.turns)]
    quoted = {word for line in said for word in _WORD.findall(line.text) if not word.islower() or not word.isalpha()}
    quoted -= set(_WORD.findall(_given_text(run)))
    shown = {position: set(_WORD.findall(step.observation.text)) for position, step in enumerate(steps)}
    chosen = []
    while shown:
        best = max(shown, key=lambda position: (len(shown[position] & quoted), position))
        if shown[best].isdisjoint(quoted):
            break
        chosen.append(best)
        quoted -= shown.pop(best)
    return sorted(chosen) or list(range(len(steps)))[-1:]


def _would_recur(value: Json, given: str, earlier: Sequence[Step]) -> bool:
    """Says whether another good run would send this value. It would word prose differently, and get other new ids."""
    for text in (leaf for leaf in leaves(value) if isinstance(leaf, str) and leaf.casefold() not in given):
        first = next((step for step in earlier if text in step.observation.text), None)
        is_new_id = first and first.effect == "write" and text not in compact(first.action.arguments)
        if (is_new_id and re.search(r"\d", text)) or (first is None and is_prose(text)):
            return False
    return True


def last_state_checks(world: World, scenario: Scenario, run: Trajectory, required: Sequence[Required]) -> list[str]:
    """Returns checks for the changes on which the real replies and the simulator agree, except the agent's prose."""
    if not (simulated := simulated_checks(world, scenario)):
        return []
    real = state_after(world, scenario, run.turns)
    shown = _as_checks(changes_between(state_after(world, scenario, ()), real), real)
    sent = {leaf for leaf in leaves([call.arguments for call in scenario.solution]) if isinstance(leaf, str)}
    prose = {text for text in sent - set(leaves([call.arguments for call in required])) if " " in text}
    return [check for check in simulated if check in shown and not any(repr(text)[1:-1] in check for text in prose)]


def simulated_checks(world: World, scenario: Scenario) -> list[str]:
    """Returns checks for what the solution's writes do under any seed, or none if one write needs a model."""
    first, second = (_checks_under_seed(world, scenario, seed) for seed in (0, 1))
    return [check for check in first if check in second]


def _checks_under_seed(world: World, scenario: Scenario, seed: int) -> list[str]:
    tracker = start_tracker(world, scenario, seed)
    if not isinstance(tracker, ToolTracker):
        return []
    start = tracker.visible_state()
    replies = [""]
    for call in scenario.solution:
        action = Action(call.name, resolved(call.arguments, replies))
        if world.bound_spec.effect_of(action) == "read":
            replies.append("")
            continue
        if (reply := tracker.compute(action).observation) is None or failed(reply):
            return []
        tracker.commit(action, reply)
        replies.append(reply.text)
    end = tracker.visible_state()
    return _as_checks(changes_between(start, end), end)


def _as_checks(changes: Changes, end: Json) -> list[str]:
    checks = []
    for name, value in changes.items():
        if name.startswith(NEW):
            table = name.removeprefix(NEW)
            if end[table].is_complete():
                checks.append(f"len([row for row in {table}]) == {len(list(end[table].known()))}")
        elif value != HIDDEN and not isinstance(value, dict | list) and mask_times(str(value)) == str(value):
            checks.append(f"{name} == {value!r}")
    return checks
