"""Runs an agent's recipe: every arm under every seed, each tested on the same episodes."""

import asyncio
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from nextstate.agents.policy import PolicyAgent, Template
from nextstate.core.errors import InputError
from nextstate.core.runs import Journal, Run
from nextstate.core.types import Json
from nextstate.core.values import parse_or_text, seeded
from nextstate.evaluate.stress import outcome_of
from nextstate.evaluate.transfer import report
from nextstate.models.decoding import Decoder
from nextstate.models.engine import Engine
from nextstate.traces.secrets import scrub_value
from nextstate.train import weights
from nextstate.train.agent.commands import run_command
from nextstate.train.agent.course import Course, Model
from nextstate.train.agent.recipe import AgentRecipe, Step
from nextstate.train.agent.rollouts import WIDTH
from nextstate.train.agent.stages import reference_runs
from nextstate.train.agent.tasks import Playground
from nextstate.train.fitting import Report, processes


@dataclass
class Study:
    recipe: AgentRecipe
    note: Callable[[str], None]
    report: Report

    def __post_init__(self) -> None:
        self.playground = functools.cache(lambda name: Playground(self.recipe.tasks[name]))
        self._references = functools.cache(lambda name: list(reference_runs(self.playground(name))))

    def points(self) -> Iterator[tuple[str, Sequence[Step]]]:
        """Where a model is tested: its label, and the steps that lead there."""
        shared = self.recipe.stages
        yield from ((step.test, shared[:at]) for at, step in enumerate(shared) if step.test)
        for arm, own in self.recipe.arms.items():
            yield from ((f"{arm}, {step.test}", [*shared, *own[:at]]) for at, step in enumerate(own) if step.test)
            yield arm, [*shared, *own]

    def check(self) -> None:
        for steps in (self.recipe.stages, *self.recipe.arms.values()):
            for stage in filter(None, (step.agent_rl for step in steps)):
                if (count := len(self.playground(stage.tasks).names)) < (
                    least := stage.batch * stage.steps_per_rollout
                ):
                    raise InputError(f'The tasks "{stage.tasks}" have {count} scenarios, and one batch takes {least}.')
        for name in self.recipe.tasks:
            asyncio.run(self.playground(name).check())

    def run(self) -> dict[str, Json]:
        """Under torchrun, only the first process has the results."""
        recipe, models = self.recipe, dict[str, dict[str, str]]()
        run = self._prepare() if processes().is_main_process else None
        processes().wait_for_everyone()
        for seed in recipe.seeds:
            course = Course(recipe, seed, self.playground, self._references, self.note, self.report)
            for label, steps in self.points():
                self.note(f"{label}, seed {seed}")
                models.setdefault(label, {})[str(seed)] = str(model := course.model_after(steps))
                if run:
                    self._test(run, label, seed, model)
                processes().wait_for_everyone()
        if run is None:
            return {}
        results = report(run.episodes) | {"models": models, "commands": list(Journal(recipe.output / "commands.jsonl"))}
        run.finish(results)
        return results

    def _prepare(self) -> Run:
        recipe = self.recipe
        if not recipe.prepare:
            self.check()
        run = Run(recipe.output, "train", scrub_value(recipe.model_dump(mode="json", exclude={"output"})))
        (journal := Journal(recipe.output / "prepared.jsonl")).rewrite(done := list(journal))
        for command in recipe.prepare[len(done) :]:
            self.note(f"Running: {command}")
            run_command(command, {"output": recipe.output})
            journal.append({"done": True})
        if recipe.prepare:
            self.check()
        return run

    def _test(self, run: Run, label: str, seed: int, model: Model) -> None:
        tag = {"agent": label, "training_seed": seed}
        done = {(e["place"], e["scenario"]) for e in run.episodes if tag.items() <= e.items()}
        left = [
            (test, name)
            for test in self.recipe.tests
            for name in self.playground(test).names
            if (test, name) not in done
        ]
        if left:
            self.note(f"Testing {model} on {len(left)} episodes...")
            asyncio.run(self._play(model, left, lambda entry: run.episodes.append(scrub_value(tag | entry))))
        (journal := Journal(self.recipe.output / "commands.jsonl")).rewrite(taken := list(journal))
        for test, command in self.recipe.test_commands.items():
            if not any((tag | {"test": test}).items() <= entry.items() for entry in taken):
                printed = run_command(command, {"model": model, "seed": str(seed)})
                journal.append(tag | {"test": test, "result": parse_or_text(printed)})

    async def _play(
        self, model: Model, cases: Sequence[tuple[str, str]], keep: Callable[[dict[str, Any]], None]
    ) -> None:
        template, waiting = Template(weights.load_tokenizer(model)), iter(cases)
        stops = [template.end_of_turn, template.tokenizer.eos_token_id]
        engine = Engine(Decoder(weights.load_for_use(model, processes().device), stops, WIDTH))

        async def work() -> None:
            for test, name in waiting:
                trial = self.playground(test).trial(name, seeded(0, test, name))
                agents = functools.partial(PolicyAgent, template, engine.sample, self.recipe.agent)
                keep({"place": test} | asdict(outcome_of(trial, await self.playground(test).play(trial, agents))))

        await asyncio.gather(*(work() for _ in range(WIDTH)))
