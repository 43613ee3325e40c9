"""Trains an agent's stages under one seed.

A model's folder is named by a digest of all the stages that led to it, so arms that begin alike share those models.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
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
from nextstate.train.recipe import STAGES, BaseRecipe, Recipe
from nextstate.train.runner import START, ModelMaker, ModelSource, Report, job_lock, processes, run_unless_done
from nextstate.train.scratch.model import scratch_config, train_tokenizer
from nextstate.train.stages import supervised_trainer
from nextstate.train.training import Training

# A token's backward pass costs as much as two forward passes.
_PASSES_IN_TRAINING = 3


def logged_runs(paths: Sequence[Path]) -> list[Trajectory]:
    """Reads the trajectories in logs. A world's folder gives that world's recordings."""
    runs: list[Trajectory] = []
    for path in paths:
        runs.extend(World.load(path).recordings() if (path / "world.yaml").is_file() else read_logs(path))
    return runs


def model_name(steps: Sequence[RecipeStep]) -> str:
    """Returns the name of the folder for the model that these steps lead to."""
    stages = [step for step in steps if not step.test]
    if not stages:
        return START
    return f"{stages[-1].kind}-{digest([stage.model_dump(mode='json') for stage in stages])[:8]}"


@dataclass
class SeedModels:
    recipe: AgentRecipe
    seed: int
    task_set: Callable[[str], TaskSet]
    solutions: Callable[[str], Sequence[Trajectory]]
    """Returns the played reference solutions of the tasks with this name."""
    note: Callable[[str], None]
    report: Report

    @property
    def folder(self) -> Path:
        return self.recipe.output / f"seed-{self.seed}"

    @cached_property
    def _maker(self) -> ModelMaker:
        recipe = self.recipe.model_copy(update={"seed": self.seed, "output": self.folder})
        return ModelMaker(recipe, self.recipe.agent, self._report)

    def _report(self, stage: str, step: int, steps: int, logs: dict[str, float]) -> None:
        self.report(f"{self.folder.name}/{stage}", step, steps, logs)

    def model_after(self, steps: Sequence[RecipeStep]) -> ModelSource:
        """Returns the model that these steps lead to, after running those that are not yet done."""
        stages = [step for step in steps if not step.test]
        folder = self.folder / model_name(stages)
        if not stages:
            with job_lock(folder):
                self._maker.make_start(self._scratch_config_and_tokenizer)
            return self._maker.start
        source = self.model_after(stages[:-1])
        last = stages[-1]
        with job_lock(folder):
            if last.warm_up:
                return self._warm_up(last.warm_up, source, folder)
            if last.imitate:
                return run_unless_done(folder, partial(self._imitate, last.imitate, source, folder.name))
            if last.agent_rl:
                return run_unless_done(folder, partial(self._reinforce, last.agent_rl, source, folder.name))
            return run_unless_done(folder, partial(self._run_command, last.command or "", source, folder))

    def _examples(self, stage: Imitation) -> list[Trajectory]:
        logged = [run for run in logged_runs(stage.logs) if run.reward is None or run.reward >= 1]
        solved = [run for name in stage.tasks for run in self.solutions(name)]
        return solved + logged

    def _scratch_config_and_tokenizer(self) -> tuple[Any, Any]:
        """The tokenizer is learned from the episodes of the recipe's first `imitate` stage."""
        assert self.recipe.scratch
        steps = self.recipe.all_steps
        imitations = [step.imitate for step in steps if step.imitate]
        if not imitations:
            raise InputError("An agent from scratch needs an `imitate` stage, or it could never earn a reward.")
        tokenizer = train_tokenizer(_tokenizer_texts(self._examples(imitations[0])), self.recipe.scratch.vocabulary)
        contexts = [self.recipe.agent.context, *(step.warm_up.context for step in steps if step.warm_up)]
        return scratch_config(self.recipe.scratch, tokenizer, max(contexts)), tokenizer

    def _imitate(self, stage: Imitation, source: ModelSource, name: str) -> None:
        tokenizer = weights.load_tokenizer(source, thinking=self.recipe.thinking)
        runs = self._examples(stage)
        rows = imitation_rows(runs, Template(tokenizer), self.recipe.agent, stage.echo)
        if len(rows) < stage.batch:
            raise InputError(
                f"{len(runs)} episodes succeeded, {len(rows)} fit `agent.context`, and a batch takes {stage.batch}."
            )
        if len(rows) < len(runs):
            self.note(f"Left out {len(runs) - len(rows)} of {len(runs)} episodes that do not fit `agent.context`.")
        if stage.compute_of:
            step_compute = _PASSES_IN_TRAINING * stage.batch * sum(len(row["input_ids"]) for row in rows) / len(rows)
            steps = round(self._warm_up_compute(stage.compute_of) / step_compute)
            stage = stage.model_copy(update={"steps": max(steps, 1)})

        def trainer_for(model: Any) -> Any:
            process_count = processes().num_processes
            return supervised_trainer(name, stage, self._maker.recipe, model, tokenizer, rows, process_count)

        self._maker.fit(name, source, trainer_for)

    def _warm_up_compute(self, arm: str) -> float:
        """Returns the compute that the arm's warm-ups took, counted in forward passes of one token."""
        steps = self.recipe.arms[arm]
        passes = 0.0
        for count, step in enumerate(steps, 1):
            if step.warm_up:
                model = Path(self.model_after([*self.recipe.stages, *steps[:count]]))
                for curves in model.parent.glob("curves/*.jsonl"):
                    log = list(Journal(curves))
                    passes += sum(entry.get("token_passes", 0) for entry in log) * processes().num_processes
                    if curves.stem == "rl" and step.warm_up.rl and step.warm_up.rl.vllm:
                        # The server's passes are not among the trainer's. TRL logs a running total of its tokens.
                        passes += max(entry.get("num_tokens", 0) for entry in log)
        return passes

    def _reinforce(self, stage: AgentRl, source: ModelSource, name: str) -> None:
        tokenizer = weights.load_tokenizer(source, thinking=self.recipe.thinking)
        task_set = self.task_set(stage.tasks)

        def trainer_for(model: Any) -> Any:
            recipe = self._maker.recipe
            return rl_trainer(name, stage, recipe, self.recipe.agent, task_set, model, tokenizer, processes())

        self._maker.fit(name, source, trainer_for)

    def _warm_up(self, stage: WarmUp, source: ModelSource, folder: Path) -> Path:
        """Trains the agent's weights as a world model in `folder`, and returns the model of the last stage there."""
        names = [name for name in STAGES if getattr(stage, name)]
        model = run_unless_done(folder / names[-1], partial(self._train_world_model, stage, names, source, folder))
        self.recipe.agent.save(model)
        return model

    def _train_world_model(self, stage: WarmUp, pools: Sequence[str], source: ModelSource, folder: Path) -> None:
        if processes().is_main_process:
            runs = logged_runs(stage.logs)
            pool_of = assign_pools(runs, dict.fromkeys(pools, 1.0), "task", self.seed)
            for pool in pools:
                store.append(folder / "pools" / pool, (run for run in runs if pool_of[run.id] == pool))
        processes().wait_for_everyone()
        settings = {name: value for name, value in self.recipe if name in BaseRecipe.model_fields}
        settings |= {name: value for name, value in stage if name != "logs"}
        settings.update(
            model=str(source),
            scratch=None,
            data=folder / "pools",
            output=folder,
            seed=self.seed,
            evaluation={"turns": 0},
        )
        Training(Recipe.model_validate(settings), self.note, lambda runs, _: runs, self._report).run()

    def _run_command(self, command: str, source: ModelSource, folder: Path) -> None:
        if processes().is_main_process:
            with new_folder(folder) as draft:
                run_command(command, {"model": source, "output": draft, "seed": str(self.seed)})
                if not (draft / "config.json").is_file():
                    raise InputError(f"`{command}` left no Hugging Face model in {{output}}.")
                self.recipe.agent.save(draft)
        processes().wait_for_everyone()


def _tokenizer_texts(runs: Iterable[Trajectory]) -> Iterable[str]:
    for run in runs:
        for line in run.talk:
            yield line.text
        for turn in run.turns:
            yield f"{turn.action.name}{compact(turn.action.arguments)}\n{turn.observation.text}"
