"""Runs an agent's recipe: trains every arm under every seed, and tests each model on the same episodes."""

import asyncio
import contextlib
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import torch
import transformers

from nextstate.agents.attempt import AgentFactory
from nextstate.agents.policy import PolicyAgent, Sampler, Template
from nextstate.core.errors import InputError, NextstateError
from nextstate.core.files import write_text
from nextstate.core.parallel import in_processes, map_concurrently
from nextstate.core.runs import Journal, Run
from nextstate.core.types import Json, Trajectory
from nextstate.core.values import digest, parse_or_text, seeded
from nextstate.evaluate.stress import episode_result_of
from nextstate.evaluate.transfer import report
from nextstate.models.decoding import Decoder, Engine
from nextstate.traces import store
from nextstate.traces.secrets import scrub_value
from nextstate.train import weights
from nextstate.train.agent.commands import run_command
from nextstate.train.agent.recipe import AgentRecipe, RecipeStep
from nextstate.train.agent.rollouts import WIDTH
from nextstate.train.agent.seed_models import SeedModels, model_name
from nextstate.train.agent.stages import reference_runs
from nextstate.train.agent.tasks import TaskSet
from nextstate.train.runner import Report, file_lock, job_lock, open_run, processes, quieten
from nextstate.train.servers import ServerSampler, serving

# These may be edited before a run is resumed. A model's folder is named for its stages, so none is reused wrongly.
_EDITABLE_KEYS = ("prepare", "stages", "arms", "test_commands", "test_server")


class TestedStage(NamedTuple):
    """A model to train and test: the end of an arm or a `test` step, under one seed."""

    label: str
    steps: Sequence[RecipeStep]
    seed: int


class StageResult(NamedTuple):
    model: str
    episodes: list[dict[str, Json]]
    commands: list[dict[str, Json]]


@dataclass(frozen=True)
class AgentTest:
    """Runs a recipe's tests on one model. Results are saved as they come, so a resumed run does only the rest."""

    recipe: AgentRecipe
    task_set: Callable[[str], TaskSet]
    model: str
    folder: Path
    note: Callable[[str], None]

    def episodes(self) -> list[dict[str, Json]]:
        """Plays the test episodes and returns their results. The next run replays those whose simulator failed."""
        journal = Journal(self.folder / "episodes.jsonl")
        valid = [entry for entry in journal if not entry["invalid"]]
        journal.rewrite(valid)
        done = {(entry["place"], entry["scenario"]) for entry in valid}
        cases = [(test, name) for test in self.recipe.tests for name in self.task_set(test).names]
        if remaining := [case for case in cases if case not in done]:
            self.note(f"Testing {self.model} on {len(remaining)} episodes...")
            self._play(remaining, journal)
        entries = list(journal)
        for test in self.recipe.tests:
            results = [entry for entry in entries if entry["place"] == test]
            if all(entry["invalid"] for entry in results):
                reason = results[-1]["reasons"][0]
                raise NextstateError(f'The simulator failed throughout "{test}": {reason} The same command resumes.')
        return entries

    def commands(self, seed: int) -> list[dict[str, Json]]:
        """Runs the user's test commands and returns what they printed."""
        journal = Journal(self.folder / "commands.jsonl")
        kept = [entry for entry in journal if entry["test"] in self.recipe.test_commands]
        journal.rewrite(kept)
        for test, command in self.recipe.test_commands.items():
            if not any(entry["test"] == test for entry in kept):
                printed = run_command(command, {"model": self.model, "seed": str(seed)})
                journal.append({"test": test, "result": parse_or_text(printed)})
        return list(journal)

    @contextlib.contextmanager
    def _sampler(self, template: Template) -> Iterator[Sampler]:
        if server := self.recipe.test_server:
            with serving(server, self.model, self.recipe.agent.context, self.folder / "server.log") as address:
                yield ServerSampler(address, template.stops).sample
        else:
            yield Engine(Decoder(weights.load_for_use(self.model, processes().device), template.stops, WIDTH)).sample

    def _play(self, cases: Sequence[tuple[str, str]], journal: Journal) -> None:
        template = Template(weights.load_tokenizer(self.model, thinking=self.recipe.thinking))
        with self._sampler(template) as sample:
            agents = functools.partial(PolicyAgent, template, sample, self.recipe.agent)
            asyncio.run(self._play_with(agents, cases, journal))

    async def _play_with(self, agents: AgentFactory, cases: Sequence[tuple[str, str]], journal: Journal) -> None:
        async def play(case: tuple[str, str]) -> None:
            test, name = case
            task_set = self.task_set(test)
            trial = task_set.trial(name, seeded(0, test, name))
            result = episode_result_of(trial, await task_set.play(trial, agents))
            journal.append(scrub_value({"place": test} | asdict(result)))

        await map_concurrently(play, cases, WIDTH)


@dataclass
class Study:
    recipe: AgentRecipe
    note: Callable[[str], None]
    report: Report

    def __post_init__(self) -> None:
        self.task_set = functools.cache(lambda name: TaskSet(self.recipe.tasks[name]))

    def run(self, jobs: int = 1) -> dict[str, Json]:
        """Trains and tests every variant, and returns the comparison. Only torchrun's first process has it."""
        if jobs > 1 and processes().num_processes > 1:
            raise InputError("--jobs trains several models at once, and torchrun one on several devices. Choose one.")
        run = self._open() if processes().is_main_process else None
        processes().wait_for_everyone()
        variants = [
            TestedStage(label, steps, seed) for label, steps in self._tested_steps() for seed in self.recipe.seeds
        ]
        if jobs > 1:
            results = self._in_parallel(variants, jobs)
        else:
            results = [self.train_and_test(variant) for variant in variants]
        if run is None:
            return {}
        models: dict[str, dict[str, str]] = {}
        episodes: list[Json] = []
        commands: list[Json] = []
        for variant, result in zip(variants, results, strict=True):
            models.setdefault(variant.label, {})[str(variant.seed)] = result.model
            origin = {"agent": variant.label, "training_seed": variant.seed}
            episodes += [origin | entry for entry in result.episodes]
            commands += [origin | entry for entry in result.commands]
        run.episodes.rewrite(episodes)
        comparison = report(episodes) | {"models": models, "commands": commands}
        run.finish(comparison)
        return comparison

    def prepare(self) -> None:
        """Runs the `prepare` commands that have not yet succeeded, and checks the model, logs and tasks."""
        journal = Journal(self.recipe.output / "prepared.jsonl")
        done = list(journal)
        if self.recipe.prepare:
            journal.rewrite(done)
        for command in self.recipe.prepare:
            entry = {"command": digest(command)}
            if entry not in done:
                self.note(f"Running: {command}")
                run_command(command, {"output": self.recipe.output})
                journal.append(entry)
        self._check_model_and_logs()
        self._check_tasks()

    def _check_model_and_logs(self) -> None:
        steps = self.recipe.all_steps
        warm_ups = [step.warm_up for step in steps if step.warm_up]
        logs = [path for step in steps if (stage := step.warm_up or step.imitate) for path in stage.logs]
        for path in logs:
            if not path.exists():
                raise InputError(f"logs: {path} does not exist. Correct the path, or make it in `prepare`.")
        if self.recipe.model:
            config = weights.load(transformers.AutoConfig, self.recipe.model)
            weights.require_context(config, "agent.context", self.recipe.agent.context)
            for warm_up in warm_ups:
                weights.require_context(config, "warm_up.context", warm_up.context)

    def _check_tasks(self) -> None:
        for name in self.recipe.tasks:
            asyncio.run(self.task_set(name).check())
        trained_on: set[Path] = set()
        for step in self.recipe.all_steps:
            if rl := step.agent_rl:
                count = len(self.task_set(rl.tasks).names)
                needed = rl.batch * rl.steps_per_rollout
                if count < needed:
                    raise InputError(f'The tasks "{rl.tasks}" have {count} scenarios, and one batch takes {needed}.')
            for name in step.tasks:
                trained_on |= self.task_set(name).files
        for test in self.recipe.tests:
            if shared := trained_on & self.task_set(test).files:
                self.note(f'{len(shared)} scenarios of the test "{test}" are also trained on.')

    def _open(self) -> Run:
        self.prepare()
        settings = scrub_value(self.recipe.model_dump(mode="json", exclude={"output"}))
        run = open_run(self.recipe, {key: value for key, value in settings.items() if key not in _EDITABLE_KEYS})
        write_text(self.recipe.output / "recipe.json", json.dumps(settings, indent=1))
        return run

    def _tested_steps(self) -> Iterator[tuple[str, Sequence[RecipeStep]]]:
        """Yields the label of each model that is tested, with the steps that lead to it."""
        shared = self.recipe.stages
        for position, step in enumerate(shared):
            if step.test:
                yield step.test, shared[:position]
        for arm, steps in self.recipe.arms.items():
            for position, step in enumerate(steps):
                if step.test:
                    yield f"{arm}, {step.test}", [*shared, *steps[:position]]
            yield arm, [*shared, *steps]

    def _in_parallel(self, variants: Sequence[TestedStage], jobs: int) -> list[StageResult]:
        """Starts the variants with the most steps first, because they also train the models of the shorter ones."""
        order = sorted(range(len(variants)), key=lambda index: -len(variants[index].steps))
        threads = max(torch.get_num_threads() // jobs, 1)
        job = functools.partial(_run_job, self.recipe, self.note, self.report, threads)
        results = dict(zip(order, in_processes(job, [variants[index] for index in order], jobs), strict=True))
        return [results[index] for index in range(len(variants))]

    def train_and_test(self, variant: TestedStage) -> StageResult:
        self.note(f"{variant.label}, seed {variant.seed}")
        models = SeedModels(self.recipe, variant.seed, self.task_set, self._solutions, self.note, self.report)
        model = str(models.model_after(variant.steps))
        result = StageResult(model, [], [])
        if processes().is_main_process:
            folder = models.folder / "tests" / model_name(variant.steps)
            with job_lock(folder):
                test = AgentTest(self.recipe, self.task_set, model, folder, self.note)
                result = StageResult(model, test.episodes(), test.commands(variant.seed))
        processes().wait_for_everyone()
        return result

    def _solutions(self, tasks: str) -> list[Trajectory]:
        """Returns the played reference solutions of these tasks. They are saved, so that all seeds share them."""
        path = self.recipe.output / "solutions" / f"{digest(tasks)[:8]}.parquet"
        with file_lock(path):
            if not path.exists():
                store.write_part(path, reference_runs(self.task_set(tasks)))
        return list(store.read_part(path))


def _run_job(
    recipe: AgentRecipe, note: Callable[[str], None], report: Report, threads: int, variant: TestedStage
) -> StageResult:
    """Trains and tests one variant in a worker process."""
    quieten()
    torch.set_num_threads(threads)
    return Study(recipe, note, report).train_and_test(variant)
