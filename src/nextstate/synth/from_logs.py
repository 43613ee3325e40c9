"""A scenario from a logged run: its task, its user, and the effects that it had."""

import contextlib
import difflib
import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nextstate.agents.verifier import effects
from nextstate.core.scenario import Required, Scenario, User, Verifier
from nextstate.core.types import Json, Step, Trajectory
from nextstate.core.values import canonical, compact, leaves
from nextstate.domains.base import Episode
from nextstate.domains.screens.actions import ELEMENT_ID
from nextstate.domains.shell.files import Kind
from nextstate.domains.shell.tracker import ShellTracker
from nextstate.sim.world import World
from nextstate.state.facts import Recollection
from nextstate.synth.references import solution_of

_WORDS_IN_PROSE = 5
_LINES_TO_CHECK, _LONGEST_FILE = 3, 2000


class Draft(NamedTuple):
    name: str
    scenario: Scenario | None
    reason: str = ""
    """Why there is none."""


def draft_scenarios(world: World, trajectories: Iterable[Trajectory]) -> Iterator[Draft]:
    """One for each task, from its shortest run of the best kind. A failed run is no reference."""
    tasks: dict[str, list[Trajectory]] = {}
    for trajectory in trajectories:
        tasks.setdefault(trajectory.task_id or trajectory.task or trajectory.id, []).append(trajectory)
    for runs in tasks.values():
        usable = [run for run in runs if run.reward is None or run.reward >= 1]
        best = min(usable or runs, key=lambda run: (run.reward is None, len(run.turns)))
        if not usable:
            yield Draft(_name(best), None, "every run of it failed")
        elif not best.task:
            yield Draft(_name(best), None, "the log does not say what the task was")
        elif (verifier := _verifier(world, best)) is None:
            yield Draft(_name(best), None, "the run left nothing that could be checked")
        else:
            yield Draft(_name(best), _scenario(world, best, verifier))


def _name(run: Trajectory) -> str:
    if run.task_id or not run.task:
        return "task-" + re.sub(r"[^\w-]+", "-", run.task_id or run.id, flags=re.A)[:80]
    return "-".join([*re.findall(r"[a-z0-9]+", run.task.lower()[:60])[:5], re.sub(r"\W", "", run.id)[-6:]])


def _scenario(world: World, run: Trajectory, verifier: Verifier) -> Scenario:
    said = [line.text for line in run.talk if line.role == "user"]
    script = said[1:] if said[:1] == [run.task] else []
    steps = logged_steps(world, run)
    return Scenario(
        task=run.task,
        state={"start": run.initial_state} if run.initial_state and world.spec.domain != "mcp" else {},
        recording=run.id if world.index.number_of(run.id) is not None else "",
        user=User(script=script) if script else None,
        verify=verifier,
        solution=solution_of(world.bound_spec, effects(steps) if world.spec.domain == "mcp" else steps),
    )


def logged_steps(world: World, run: Trajectory) -> list[Step]:
    return [Step(turn.action, turn.observation, turn, world.bound_spec.effect_of(turn.action)) for turn in run.turns]


def _verifier(world: World, run: Trajectory) -> Verifier | None:
    confirmed = run.reward is not None
    if world.spec.domain == "mcp":
        return Verifier(required=_writes(world, run), other_writes="forbidden", confirmed=confirmed)
    checks = [] if world.spec.domain == "search" else _files_left(world, run) or _screen_left(world, run)
    return Verifier(state=checks, confirmed=confirmed) if checks else None


def _writes(world: World, run: Trajectory) -> list[Required]:
    steps, required = effects(logged_steps(world, run)), dict[str, Required]()
    given = "\n".join([run.task, *(line.text for line in run.talk if line.role != "assistant")])
    for at, (step, call) in enumerate(zip(steps, solution_of(world.bound_spec, steps), strict=True)):
        if step.effect != "read":
            lasting = {name: value for name, value in call.arguments.items() if value == step.action.arguments[name]}
            arguments = {name: value for name, value in lasting.items() if _would_recur(value, given, steps[:at])}
            key = canonical([step.action.name, arguments])
            times = required[key].times + 1 if key in required and step.effect == "write" else 1
            required[key] = Required(tool=[glob.escape(step.action.name)], arguments=arguments, times=times)
    return list(required.values())


def _would_recur(value: Json, given: str, earlier: Sequence[Step]) -> bool:
    """Another good run would word its own prose differently, and be handed other new ids."""
    for text in (leaf for leaf in leaves(value) if isinstance(leaf, str) and leaf not in given):
        first = next((step for step in earlier if text in step.observation.text), None)
        is_new_id = first and first.effect == "write" and text not in compact(first.action.arguments)
        if (is_new_id and re.search(r"\d", text)) or (first is None and len(text.split()) >= _WORDS_IN_PROSE):
            return False
    return True


def _files_left(world: World, run: Trajectory) -> list[str]:
    """What the run's own edits put into files, as far as code can follow them."""
    tracker = world.trackers(Scenario(), None)(Episode(Recollection(), invent=False, start=run.initial_state))
    if not isinstance(tracker, ShellTracker):
        return []
    checks: dict[str, str] = {}
    for turn in run.turns:
        before = tracker.machine.files
        tracker.commit(turn.action, turn.observation)
        for path, entry in (
            tracker.machine.files.entries.items() if world.bound_spec.effect_of(turn.action) != "read" else ()
        ):
            old = before.get(path)
            if entry is Kind.ABSENT and before.is_file(path):
                checks[path] = f"files[{path!r}] is None"
            elif isinstance(entry, str) and entry != old:
                with contextlib.suppress(StopIteration):
                    line = next(_new_lines(old if isinstance(old, str) else "", entry))
                    checks[path] = f"files[{path!r}] is not None and {line[:_LONGEST_FILE]!r} in files[{path!r}]"
    return list(checks.values())


def _screen_left(world: World, run: Trajectory) -> list[str]:
    """The last things to have appeared, without their ids, which need not be the same next time."""
    if world.spec.domain in ("terminal", "swe") or not run.turns:
        return []
    lines = (
        ELEMENT_ID.split(line)[-1].lstrip("] ")
        for line in _new_lines(run.initial_state, run.turns[-1].observation.text)
    )
    fresh = [
        text
        for line in lines
        if (text := re.sub(r",?\s*focused", "\0", line).partition("\0")[0]) not in run.initial_state
    ]
    return [f"{text!r} in screen" for text in fresh[:_LINES_TO_CHECK]]


def _new_lines(old: str, new: str) -> Iterator[str]:
    changes = difflib.unified_diff(old.split("\n"), new.split("\n"), n=0, lineterm="")
    return (line[1:].strip() for line in list(changes)[2:] if line.startswith("+") and line[1:].strip())
