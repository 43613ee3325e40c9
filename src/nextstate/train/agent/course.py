"""One seed's models. Each stage's folder is named for all that led to it, so arms share what they have in common."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from nextstate.agents.policy import Template
from nextstate.core.errors import InputError
from nextstate.core.files import new_folder
from nextstate.core.runs import Journal
from nextstate.core.types import Trajectory
from nextstate.core.values import compact, digest
from nextstate.sim.world import World
from nextstate.traces import store
from nextstate.traces.logs import read_logs
from nextstate.traces.pools import assign_pools
from nextstate.train import weights
from nextstate.train.agent.commands import run_command
from nextstate.train.agent.recipe import AgentRecipe, AgentRl, Imitation, RecipeStep, WarmUp
from nextstate.train.agent.stages import imitation_rows, rl_trainer
from nextstate.train.agent.tasks import TaskSet
from nextstate.train.fitting import Fitting, Report, processes, sole_maker
from nextstate.train.recipe import STAGES, Learner, Recipe
from nextstate.train.scratch import scratch_config, train_tokenizer, untrained_model
from nextstate.train.stages import supervised_trainer
from nextstate.train.training import START, Training

Model = str | Path
_PASSES_IN_TRAINING = 3


def logged_runs(paths: Sequence[Path]) -> list[Trajectory]:
    """A world stands for its recordings."""
    return [
        run
        for path in paths
        for run in (World.load(path).recordings() if (path / "world.yaml").is_file() else read_logs(path))
    ]


@dataclass
class Course:
    recipe: AgentRecipe
    seed: int
    playground: Callable[[str], TaskSet]
    references: Callable[[str], Sequence[Trajectory]]
    note: Callable[[str], None]
    report: Report

    @property
    def folder(self) -> Path:
        return self.recipe.output / f"seed-{self.seed}"

    @cached_property
    def _learner(self) -> Learner:
        return self.recipe.model_copy(update={"seed": self.seed, "output": self.folder})

    def name(self, steps: Sequence[RecipeStep]) -> str:
        steps = [step for step in steps if not step.test]
        return f"{steps[-1].kind}-{digest([step.model_dump(mode='json') for step in steps])[:8]}" if steps else START

    def model_after(self, steps: Sequence[RecipeStep]) -> Model:
        if not (steps := [step for step in steps if not step.test]):
            with sole_maker(self.folder / START):
                return self.recipe.model or self._untrained()
        source, step, name = self.model_after(steps[:-1]), steps[-1], self.name(steps)
        with sole_maker(folder := self.folder / name):
            if step.warm_up:
                return self._warm_up(step.warm_up, source, folder)
            if folder.exists():
                return folder
            if step.imitate:
                self._imitate(step.imitate, source, name)
            elif step.agent_rl:
                self._reinforce(step.agent_rl, source, name)
            else:
                self._run_command(step.command or "", source, folder)
        return folder

    def _examples(self, stage: Imitation) -> list[Trajectory]:
        logged = [run for run in logged_runs(stage.logs) if run.reward is None or run.reward >= 1]
        return [*(run for name in stage.tasks for run in self.references(name)), *logged]

    def _untrained(self) -> Path:
        """Its tokenizer is learned from the episodes of the recipe's first `imitate`."""
        folder, shape = self.folder / START, self.recipe.scratch
        if shape and processes().is_main_process and not folder.exists():
            steps = [*itertools.chain(self.recipe.stages, *self.recipe.arms.values())]
            if (first := next((step.imitate for step in steps if step.imitate), None)) is None:
                raise InputError("An agent from scratch needs an `imitate` stage, or it could never earn a reward.")
            tokenizer = train_tokenizer(_texts(self._examples(first)), shape.vocabulary)
            contexts = [self.recipe.agent.context, *(step.warm_up.context for step in steps if step.warm_up)]
            config = scratch_config(shape, tokenizer, max(contexts))
            weights.save(untrained_model(config, self.seed), tokenizer, self.recipe.agent, folder)
        processes().wait_for_everyone()
        return folder

    def _report(self, stage: str, step: int, steps: int, logs: dict[str, float]) -> None:
        self.report(f"{self.folder.name}/{stage}", step, steps, logs)

    def _fit(self, name: str, source: Model, trainer_for: Callable[[Any], Any]) -> None:
        Fitting(self._learner, name, source, self.recipe.agent, self._report).run(trainer_for)

    def _imitate(self, stage: Imitation, source: Model, name: str) -> None:
        tokenizer, runs = weights.load_tokenizer(source), self._examples(stage)
        rows = imitation_rows(runs, Template(tokenizer), self.recipe.agent, stage.echo)
        if len(rows) < stage.batch:
            raise InputError(
                f"{len(runs)} episodes succeeded, {len(rows)} fit `agent.context`, and a batch takes {stage.batch}."
            )
        if len(rows) < len(runs):
            self.note(f"Left out {len(runs) - len(rows)} of {len(runs)} episodes that do not fit `agent.context`.")
        if stage.compute_of:
            each_step = _PASSES_IN_TRAINING * stage.batch * sum(len(row["input_ids"]) for row in rows) / len(rows)
            stage = stage.model_copy(update={"steps": max(round(self._compute_of(stage.compute_of) / each_step), 1)})
        count = processes().num_processes
        self._fit(
            name, source, lambda model: supervised_trainer(name, stage, self._learner, model, tokenizer, rows, count)
        )

    def _compute_of(self, arm: str) -> float:
        shared, own = self.recipe.stages, self.recipe.arms[arm]
        warm_ups = [Path(self.model_after([*shared, *own[: at + 1]])) for at, step in enumerate(own) if step.warm_up]
        curves = (path for model in warm_ups for path in model.parent.glob("curves/*.jsonl"))
        on_one_device = sum(entry.get("token_passes", 0) for path in curves for entry in Journal(path))
        return float(on_one_device * processes().num_processes)

    def _reinforce(self, stage: AgentRl, source: Model, name: str) -> None:
        tokenizer, playground = weights.load_tokenizer(source), self.playground(stage.tasks)
        self._fit(
            name,
            source,
            lambda model: rl_trainer(
                name, stage, self._learner, self.recipe.agent, playground, model, tokenizer, processes()
            ),
        )

    def _warm_up(self, stage: WarmUp, source: Model, folder: Path) -> Path:
        shares = {name: 1.0 for name in STAGES if getattr(stage, name)}
        if (result := folder / [*shares][-1]).exists():
            self.recipe.agent.save(result)
            return result
        if processes().is_main_process:
            runs = logged_runs(stage.logs)
            pool_of = assign_pools(runs, shares, "task", self.seed)
            for pool in shares:
                store.append(folder / "pools" / pool, (run for run in runs if pool_of[run.id] == pool))
        processes().wait_for_everyone()
        settings = {name: value for name, value in self._learner if name in Learner.model_fields} | dict(stage)
        del settings["logs"]
        own = {"model": str(source), "scratch": None, "data": folder / "pools", "output": folder, "seed": self.seed}
        recipe = Recipe.model_validate({**settings, **own, "evaluation": {"turns": 0}})
        Training(recipe, self.note, lambda runs, _: runs, self._report).run()
        self.recipe.agent.save(result)
        return result

    def _run_command(self, command: str, source: Model, folder: Path) -> None:
        if processes().is_main_process:
            with new_folder(folder) as draft:
                run_command(command, {"model": source, "output": draft, "seed": str(self.seed)})
                if not (draft / "config.json").is_file():
                    raise InputError(f"`{command}` left no Hugging Face model in {{output}}.")
                self.recipe.agent.save(draft)
        processes().wait_for_everyone()


def _texts(runs: Iterable[Trajectory]) -> Iterable[str]:
    for run in runs:
        yield from (line.text for line in run.talk)
        yield from (
            f"{turn.action.name}{compact(turn.action.arguments)}\n{turn.observation.text}" for turn in run.turns
        )
