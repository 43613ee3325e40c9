"""Runs an agent's recipe: every arm under every seed, each tested on the same episodes."""

import asyncio
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from nextstate.core.errors import InputError
from nextstate.core.files import write_text
from nextstate.core.inputs import digests_of, paths_in
from nextstate.core.parallel import in_processes
from nextstate.core.runs import Journal, Run
from nextstate.core.types import Json, Trajectory
from nextstate.core.values import digest
from nextstate.evaluate.transfer import report
from nextstate.traces import store
from nextstate.traces.secrets import scrub_value
from nextstate.train.agent.commands import run_command
from nextstate.train.agent.course import Course
from nextstate.train.agent.examination import AgentTest
from nextstate.train.agent.recipe import AgentRecipe, RecipeStep
from nextstate.train.agent.stages import reference_runs
from nextstate.train.agent.tasks import TaskSet
from nextstate.train.fitting import Report, processes, quieten, sole_maker

_MENDABLE = ("prepare", "stages", "arms", "test_commands")


class Point(NamedTuple):
    """Where a model is tested."""

    label: str
    steps: Sequence[RecipeStep]
    seed: int


class Reached(NamedTuple):
    model: str
    episodes: list[dict[str, Json]]
    commands: list[dict[str, Json]]


@dataclass
class Study:
    recipe: AgentRecipe
    note: Callable[[str], None]
    report: Report

    def __post_init__(self) -> None:
        self.playground = functools.cache(lambda name: TaskSet(self.recipe.tasks[name]))

    def _points(self) -> Iterator[tuple[str, Sequence[RecipeStep]]]:
        shared = self.recipe.stages
        yield from ((step.test, shared[:at]) for at, step in enumerate(shared) if step.test)
        for arm, own in self.recipe.arms.items():
            yield from ((f"{arm}, {step.test}", [*shared, *own[:at]]) for at, step in enumerate(own) if step.test)
            yield arm, [*shared, *own]

    def check(self) -> None:
        for name in self.recipe.tasks:
            asyncio.run(self.playground(name).check())
        steps = [step for own in (self.recipe.stages, *self.recipe.arms.values()) for step in own]
        for rl in filter(None, (step.agent_rl for step in steps)):
            count, least = len(self.playground(rl.tasks).names), rl.batch * rl.steps_per_rollout
            if count < least:
                raise InputError(f'The tasks "{rl.tasks}" have {count} scenarios, and one batch takes {least}.')
        learned = {file for step in steps for name in step.tasks for file in self.playground(name).files}
        for test in self.recipe.tests:
            if shared := learned & self.playground(test).files:
                self.note(f'{len(shared)} scenarios of the test "{test}" are also trained on.')

    def run(self, jobs: int = 1) -> dict[str, Json]:
        """Under torchrun, only the first process has the results."""
        if jobs > 1 and processes().num_processes > 1:
            raise InputError("--jobs trains several models at once, and torchrun one on several devices. Choose one.")
        run = self._start() if processes().is_main_process else None
        processes().wait_for_everyone()
        points = [Point(*point, seed) for point in self._points() for seed in self.recipe.seeds]
        reached = self._in_parallel(points, jobs) if jobs > 1 else [*map(self.reach, points)]
        if run is None:
            return {}
        models, episodes, commands = dict[str, dict[str, str]](), list[Json](), list[Json]()
        for (label, _, seed), one in zip(points, reached, strict=True):
            models.setdefault(label, {})[str(seed)] = one.model
            episodes += ({"agent": label, "training_seed": seed} | entry for entry in one.episodes)
            commands += ({"agent": label, "training_seed": seed} | entry for entry in one.commands)
        run.episodes.rewrite(episodes)
        run.finish(results := report(episodes) | {"models": models, "commands": commands})
        return results

    def _in_parallel(self, points: Sequence[Point], jobs: int) -> list[Reached]:
        """The longest ways are begun first. They make the models on the shorter ones in passing."""
        order = sorted(range(len(points)), key=lambda at: -len(points[at].steps))
        given = self.recipe, self.note, self.report, max(torch.get_num_threads() // jobs, 1)
        found = dict(zip(order, in_processes(_reach, [(*given, points[at]) for at in order], jobs), strict=True))
        return [found[at] for at in range(len(points))]

    def reach(self, point: Point) -> Reached:
        self.note(f"{point.label}, seed {point.seed}")
        course = Course(self.recipe, point.seed, self.playground, self._references, self.note, self.report)
        reached = Reached(str(course.model_after(point.steps)), [], [])
        if processes().is_main_process:
            with sole_maker(folder := course.folder / "tests" / course.name(point.steps)):
                trial = AgentTest(self.recipe, self.playground, reached.model, folder, self.note)
                reached = Reached(reached.model, trial.episodes(), trial.commands(point.seed))
        processes().wait_for_everyone()
        return reached

    def _references(self, tasks: str) -> list[Trajectory]:
        with sole_maker(path := self.recipe.output / "solutions" / f"{digest(tasks)[:8]}.parquet"):
            if not path.exists():
                store.write_part(path, reference_runs(self.playground(tasks)))
        return list(store.read_part(path))

    def prepare(self) -> None:
        done = list(journal := Journal(self.recipe.output / "prepared.jsonl"))
        if self.recipe.prepare:
            journal.rewrite(done)
        for command in (command for command in self.recipe.prepare if {"command": digest(command)} not in done):
            self.note(f"Running: {command}")
            run_command(command, {"output": self.recipe.output})
            journal.append({"command": digest(command)})
        self.check()

    def _start(self) -> Run:
        """Stages and commands can be mended in the middle of a run, since a model's folder is named for its stages."""
        self.prepare()
        whole = scrub_value(self.recipe.model_dump(mode="json", exclude={"output"}))
        inputs = digests_of(paths_in(self.recipe.model_dump(exclude={"output"})))
        fixed = {key: part for key, part in whole.items() if key not in _MENDABLE}
        run = Run(self.recipe.output, "train", fixed, inputs)
        write_text(self.recipe.output / "recipe.json", json.dumps(whole, indent=1))
        return run


def _reach(given: tuple[AgentRecipe, Callable[[str], None], Report, int, Point]) -> Reached:
    recipe, note, report, threads, point = given
    quieten()
    torch.set_num_threads(threads)
    return Study(recipe, note, report).reach(point)
