"""Runs a recipe. Whatever a run has finished is on disk, so the same command goes on from there."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import transformers

from nextstate.core.errors import InputError
from nextstate.core.files import read_text, write_text
from nextstate.core.inputs import digests_of, paths_in
from nextstate.core.runs import Journal, Run
from nextstate.core.types import Json, Trajectory
from nextstate.evaluate.bench.make import system_prompt, wire_turns
from nextstate.sim.layouts import AgentWorld
from nextstate.train import weights
from nextstate.train.curriculum import Curriculum, Pools, read_pools, refuse_losses
from nextstate.train.estimate import CostEstimate, estimate
from nextstate.train.exam import HeldOutTest
from nextstate.train.fitting import Fitting, Report, processes
from nextstate.train.lessons import TurnRenderer
from nextstate.train.recipe import Recipe, Rl, Sft
from nextstate.train.scratch import scratch_config, train_tokenizer, untrained_model
from nextstate.train.stages import make_trainer, passes_of
from nextstate.train.tokens import Encoder

START = "start"
_TURNS_DURING_TRAINING = 32


@dataclass
class Training:
    recipe: Recipe
    note: Callable[[str], None]
    track: Callable[[Sequence[Trajectory], str], Iterable[Trajectory]]
    report: Report

    @cached_property
    def _pools(self) -> Pools:
        return read_pools(self.recipe)

    @property
    def _training_runs(self) -> list[Trajectory]:
        return [run for name in self.recipe.stages for run in self._pools[name]]

    @cached_property
    def _encoder(self) -> Encoder:
        recipe, start = self.recipe, self.recipe.output / START
        if recipe.scratch and not start.exists():
            parts = (([system_prompt(run), AgentWorld().request()], *wire_turns(run)) for run in self._training_runs)
            texts = (text for sides in parts for side in sides for text in side)
            return Encoder(train_tokenizer(texts, recipe.scratch.vocabulary))
        return Encoder(weights.load_tokenizer(recipe.model or start))

    @cached_property
    def _config(self) -> Any:
        if self.recipe.scratch:
            return scratch_config(self.recipe.scratch, self._encoder.tokenizer, self.recipe.context)
        return weights.load(transformers.AutoConfig, self.recipe.model or "")

    @cached_property
    def _curriculum(self) -> Curriculum:
        tutor = TurnRenderer(self.recipe, self._training_runs, self._encoder.count)
        return Curriculum(self.recipe, self._pools, tutor, self._encoder, self.track)

    @cached_property
    def _exam(self) -> HeldOutTest:
        return HeldOutTest.of(self._curriculum.tutor, self._pools.get("test", []), self.recipe.evaluation.turns)

    def _checked_rows(self, devices: int) -> dict[str, list[Json]]:
        recipe = self.recipe
        for name, stage in recipe.stages.items():
            passes_of(name, stage, devices)
        if recipe.context > (
            longest := getattr(self._config.get_text_config(), "max_position_embeddings", recipe.context)
        ):
            raise InputError(f"`context` is {recipe.context}, and the model reads {longest} tokens at most.")
        rows = {name: self._curriculum.rows(name) for name in recipe.stages}
        if lost := refuse_losses(self._curriculum.tutor):
            self.note(f"Left out {lost} turns that do not fit `context` and `max_answer`.")
        for name, stage in recipe.stages.items():
            if len(rows[name]) < (least := stage.batch * (stage.steps_per_rollout if isinstance(stage, Rl) else 1)):
                raise InputError(f"The pool {name} gives {len(rows[name])} samples, and one batch takes {least}.")
        return rows

    def dry_run(self, devices: int) -> dict[str, CostEstimate]:
        rows = self._checked_rows(devices)
        return {
            n: estimate(self.recipe, s, rows[n], self._config, self._encoder, devices)
            for n, s in self.recipe.stages.items()
        }

    def run(self) -> dict[str, Json]:
        """The held-out scores at the start and after each stage. Under torchrun, only the first process has them."""
        recipe, results = self.recipe, dict[str, Json]()
        run = self._prepare() if processes().is_main_process else None
        source: str | Path = recipe.model or recipe.output / START
        for name in (START, *recipe.stages):
            processes().wait_for_everyone()
            if name != START:
                if not (recipe.output / name).exists():
                    self._train(name, source)
                source = recipe.output / name
            if run:
                results[name] = {"model": str(source), **self._scores(name, source)}
        if run:
            run.finish(results)
        return results

    def _prepare(self) -> Run:
        recipe, folder = self.recipe, self.recipe.output / "rows"
        is_rendered = all((folder / f"{name}.jsonl").exists() for name in recipe.stages)
        if not is_rendered:
            self.note(f"Reading {recipe.data}, and rendering its turns...")
        rows = {} if is_rendered else self._checked_rows(processes().num_processes)
        inputs = digests_of(paths_in(recipe.model_dump(exclude={"output"})))
        run = Run(recipe.output, "train", recipe.model_dump(mode="json", exclude={"output"}), inputs)
        if recipe.scratch and not (recipe.output / START).exists():
            model = untrained_model(self._config, recipe.seed)
            weights.save(model, self._encoder.tokenizer, recipe.card, recipe.output / START)
        for name, own in rows.items():
            if isinstance(stage := recipe.stages[name], Sft) and stage.teacher:
                self.note(f"Asking {stage.teacher.model} for {stage.candidates} answers to each of {len(own)} turns...")
                own, dropped = self._curriculum.taught_rows(stage, stage.teacher, folder / "teacher.jsonl")
                self.note(f"Kept {len(own)} samples, and dropped {dropped} that were under the threshold or too long.")
                if len(own) < stage.batch:
                    raise InputError("That is less than one batch. Lower `threshold`, or raise `max_answer`.")
            elif isinstance(stage, Sft):
                self.note("There is no teacher, so the reasoning in SFT is written by code, from the tracked state.")
            Journal(folder / f"{name}.jsonl").rewrite(own)
        return run

    def _train(self, name: str, source: str | Path) -> None:
        recipe, stage, tokenizer = self.recipe, self.recipe.stages[name], self._encoder.tokenizer
        rows = list(Journal(recipe.output / "rows" / f"{name}.jsonl"))
        patience = stage.patience if isinstance(stage, Rl) else None
        fitting = Fitting(recipe, name, source, recipe.card, self.report, patience, self._quick_scores)
        fitting.run(lambda model: make_trainer(name, recipe, model, tokenizer, rows, processes().num_processes))

    def _quick_scores(self, model: Any, step: int) -> dict[str, float]:
        every, recipe = self.recipe.evaluation.every, self.recipe
        if not every or step % every or recipe.fsdp or not self._exam.turns:
            return {}
        taken = self._exam.part(_TURNS_DURING_TRAINING).take(model, self._encoder, recipe)
        return {f"held_out/{metric}": one["mean"] for metric, one in taken["domains"]["all"]["scores"]["model"].items()}

    def _scores(self, name: str, source: str | Path) -> dict[str, Json]:
        recipe, path = self.recipe, self.recipe.output / "scores" / f"{name}.json"
        if not recipe.evaluation.turns:
            return {}
        if not path.exists():
            self.note(f"Scoring {source} on {len(self._exam.turns) + len(self._exam.instructed)} held-out turns...")
            model = weights.load_for_use(source, processes().device)
            write_text(path, json.dumps(self._exam.take(model, self._encoder, recipe)))
        return dict(json.loads(read_text(path)))
