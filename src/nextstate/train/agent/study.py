"""Runs an agent's recipe: every arm under every seed, each tested on the same episodes."""

import asyncio
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from nextstate.agents.policy import PolicyAgent, Template
from nextstate.core.errors import InputError
from nextstate.core.files import write_text
from nextstate.core.runs import Journal, Run
from nextstate.core.types import Json
from nextstate.core.values import digest, parse_or_text, seeded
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

_MENDABLE = ("prepare", "stages", "arms", "test_commands")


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
        for name in self.recipe.tasks:
            asyncio.run(self.playground(name).check())
        steps = [step for own in (self.recipe.stages, *self.recipe.arms.values()) for step in own]
        for rl in filter(None, (step.agent_rl for step in steps)):
            count, least = len(self.playground(rl.tasks).names), rl.batch * rl.steps_per_rollout
            if count < least:
                raise InputError(f'The tasks "{rl.tasks}" have {count} scenarios, and one batch takes {least}.')
        stages = (step.imitate or step.agent_rl for step in steps)
        learned = {file for stage in stages if stage and stage.tasks for file in self.playground(stage.tasks).files}
        for test in self.recipe.tests:
            if shared := learned & self.playground(test).files:
                self.note(f'{len(shared)} scenarios of the test "{test}" are also trained on.')

    def run(self) -> dict[str, Json]:
        """Under torchrun, only the first process has the results."""
        recipe, models = self.recipe, dict[str, dict[str, str]]()
        run = self._start() if processes().is_main_process else None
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
        run = Run(self.recipe.output, "train", {key: part for key, part in whole.items() if key not in _MENDABLE})
        write_text(self.recipe.output / "recipe.json", json.dumps(whole, indent=1))
        return run

    def _test(self, run: Run, label: str, seed: int, model: Model) -> None:
        tag = {"agent": label, "training_seed": seed, "model": Path(model).name}
        commands = Journal(self.recipe.output / "commands.jsonl")
        for journal in (run.episodes, commands):
            journal.rewrite(
                [e for e in journal if (e["agent"], e["training_seed"]) != (label, seed) or e["model"] == tag["model"]]
            )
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
        for test, command in self.recipe.test_commands.items():
            if not any((tag | {"test": test}).items() <= entry.items() for entry in commands):
                printed = run_command(command, {"model": model, "seed": str(seed)})
                commands.append(tag | {"test": test, "result": parse_or_text(printed)})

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
