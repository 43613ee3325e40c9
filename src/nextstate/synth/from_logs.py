"""A scenario from a logged run: its task, its user, and the effects that it had."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from nextstate.agents.verifier import effects
from nextstate.core.scenario import Scenario, User, Verifier
from nextstate.core.schemas import closed_object
from nextstate.core.types import Json, Step, Trajectory
from nextstate.core.values import canonical, compact, leaves
from nextstate.domains.base import Episode
from nextstate.domains.screens.actions import ELEMENT_ID
from nextstate.domains.shell.files import ABSENT, File, changes
from nextstate.domains.shell.tracker import ShellTracker
from nextstate.models.asking import Rejected
from nextstate.sim.world import World
from nextstate.state.facts import RecordedFacts
from nextstate.synth.references import solution_of
from nextstate.synth.tool_checks import last_state_checks, required_calls
from nextstate.synth.writer import DataGenerator

_LINES_TO_CHECK = 3
_MAX_LINE_LENGTH = 2000


class Draft(NamedTuple):
    name: str
    scenario: Scenario | None
    reason: str = ""
    """Why there is no scenario, if there is none."""
    is_from_calls: bool = False
    """The log had no task text, so the task lists the calls."""


def draft_scenarios(world: World, trajectories: Iterable[Trajectory]) -> Iterator[Draft]:
    """Yields a draft for each task, from its shortest successful run, or else its shortest run with no reward.

    Where no run says what its task was, the task is to make the run's calls.
    """
    trajectories = list(trajectories)
    tasks: dict[str, list[Trajectory]] = {}
    has_tasks = any(run.task for run in trajectories)
    for run in trajectories:
        same_calls = canonical([[turn.action.name, turn.action.arguments] for turn in run.turns])
        tasks.setdefault(run.task_id or run.task or (run.id if has_tasks else same_calls), []).append(run)
    for runs in tasks.values():
        usable = [run for run in runs if run.reward is None or run.reward >= 1]
        best = min(usable or runs, key=lambda run: (run.reward is None, len(run.turns)))
        if not usable:
            yield Draft(_name(best), None, "every run of it failed")
        elif has_tasks and not best.task:
            yield Draft(_name(best), None, "it has no task, unlike other runs in these logs")
        elif (scenario := _scenario(world, best)) is None:
            yield Draft(_name(best), None, "the run left nothing that could be checked")
        else:
            yield Draft(_name(best), scenario, is_from_calls=not best.task)


async def with_worded_tasks(drafts: Iterable[Draft], generator: DataGenerator) -> list[Draft]:
    """Rewords each task that lists calls as a person's request, unless the model leaves a value out."""
    worded = []
    for draft in drafts:
        if draft.scenario and draft.is_from_calls and (task := await _request_for(draft.scenario, generator)):
            draft = Draft(draft.name, draft.scenario.model_copy(update={"task": task}))
        worded.append(draft)
    return worded


async def _request_for(scenario: Scenario, generator: DataGenerator) -> str | None:
    required = scenario.verify.required if scenario.verify else []
    values = [leaf for leaf in leaves([call.arguments for call in required]) if leaf and leaf is not True]
    texts = [value if isinstance(value, str) else canonical(value) for value in values]

    def check(answer: Json) -> str:
        if missing := [text for text in texts if text not in answer["request"]]:
            raise Rejected(f"the request must contain {', '.join(missing)}")
        return str(answer["request"])

    prompt = (
        "An assistant was given the steps below. Write what a person would have asked it for, in their own words "
        f"and without naming tools. Keep every name, id and number exactly as it is.\n\n{scenario.task}"
    )
    return await generator.ask("task", prompt, closed_object(request={"type": "string"}), check, 0)


def _name(run: Trajectory) -> str:
    if run.task_id or not run.task:
        return "task-" + re.sub(r"[^\w-]+", "-", run.task_id or run.id, flags=re.A)[:80]
    return "-".join([*re.findall(r"[a-z0-9]+", run.task.lower()[:60])[:5], re.sub(r"\W", "", run.id)[-6:]])


def _scenario(world: World, run: Trajectory) -> Scenario | None:
    said = [line.text for line in run.talk if line.role == "user"]
    script = said[1:] if said[:1] == [run.task] else []
    has_tools = world.spec.domain == "mcp"
    steps = effects(logged_steps(world, run)) if has_tools else logged_steps(world, run)
    scenario = Scenario(
        task=run.task or _task_from_calls(world, steps),
        state={"start": run.initial_state} if run.initial_state and not has_tools else {},
        recording=run.id if world.index.number_of(run.id) is not None else "",
        user=User(script=script) if script else None,
        solution=solution_of(world.bound_spec, steps),
    )
    if has_tools:
        scenario.verify = _tool_verifier(world, replace(run, task=scenario.task), scenario, steps)
    elif world.spec.domain != "search" and (checks := _file_checks(world, run) or _screen_checks(world, run)):
        scenario.verify = Verifier(state=checks, confirmed=run.reward is not None)
    return scenario if scenario.verify else None


def _task_from_calls(world: World, steps: Sequence[Step]) -> str:
    lines = ["Carry out these calls, in this order."]
    for number, call in enumerate(solution_of(world.bound_spec, steps), 1):
        lines.append(f"{number}. {call.name} {compact(call.arguments)}")
    if any('"from_step"' in line for line in lines):
        lines.append("`from_step` and `at` stand for that part of an earlier call's reply.")
    return "\n".join(lines)


def _tool_verifier(world: World, run: Trajectory, scenario: Scenario, steps: Sequence[Step]) -> Verifier | None:
    """Builds the checks from the calls that succeeded. With none, only a reward shows there was nothing to do."""
    confirmed = run.reward is not None
    if not steps:
        return Verifier(other_writes="forbidden", nothing_to_do=True) if confirmed and run.task else None
    required = required_calls(run, steps, scenario.solution)
    state = last_state_checks(world, scenario, run, required)
    return Verifier(required=required, other_writes="forbidden", state=state, confirmed=confirmed)


def logged_steps(world: World, run: Trajectory) -> list[Step]:
    return [Step(turn.action, turn.observation, turn, world.bound_spec.effect_of(turn.action)) for turn in run.turns]


def _file_checks(world: World, run: Trajectory) -> list[str]:
    """Returns a check for each file that the run edited or deleted, as far as the shell tracker can follow that."""
    tracker = world.trackers(Scenario(), None)(Episode(RecordedFacts(), invent=False, start=run.initial_state))
    if not isinstance(tracker, ShellTracker):
        return []
    checks: dict[str, str] = {}
    for turn in run.turns:
        before = tracker.machine.files
        tracker.commit(turn.action, turn.observation)
        if world.bound_spec.effect_of(turn.action) == "read":
            continue
        for path, old, new in changes(before, tracker.machine.files):
            if new is ABSENT and isinstance(old, File):
                checks[path] = f"files[{path!r}] is None"
            elif isinstance(new, File) and new.text:
                old_text = old.text if isinstance(old, File) else None
                if line := next(_new_lines(old_text or "", new.text), None):
                    checks[path] = f"files[{path!r}] is not None and {line[:_MAX_LINE_LENGTH]!r} in files[{path!r}]"
    return list(checks.values())


def _screen_checks(world: World, run: Trajectory) -> list[str]:
    """Returns checks for lines that are new on the last screen. Ids and focus are left out, as they may differ."""
    if world.spec.domain in ("terminal", "swe") or not run.turns:
        return []
    checks = []
    for line in _new_lines(run.initial_state, run.turns[-1].observation.text):
        after_id = ELEMENT_ID.split(line)[-1].lstrip("] ")
        text = re.split(r",?\s*focused|\0", after_id)[0]
        if text not in run.initial_state:
            checks.append(f"{text!r} in screen")
    return checks[:_LINES_TO_CHECK]


def _new_lines(old: str, new: str) -> Iterator[str]:
    changes = difflib.unified_diff(old.split("\n"), new.split("\n"), n=0, lineterm="")
    return (line[1:].strip() for line in list(changes)[2:] if line.startswith("+") and line[1:].strip())
