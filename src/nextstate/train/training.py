"""Runs a world model's recipe: renders each stage's rows, trains the stages in order, and scores each model."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import transformers

from nextstate.core.errors import InputError
from nextstate.core.files import read_text, write_text
from nextstate.core.runs import Journal, Run
from nextstate.core.types import Json, Trajectory
from nextstate.evaluate.bench.make import prompts_and_responses, system_prompt
from nextstate.sim.layouts import AgentWorld
from nextstate.train import weights
from nextstate.train.curriculum import Curriculum, Pools, check_too_long, read_pools
from nextstate.train.estimate import CostEstimate, estimate
from nextstate.train.held_out import HeldOutTest
from nextstate.train.recipe import Recipe, Rl, Sft
from nextstate.train.rendering import TurnRenderer
from nextstate.train.reward_signal import no_signal_warning
from nextstate.train.runner import START, ModelMaker, ModelSource, Report, open_run, processes, run_unless_done
from nextstate.train.scratch.model import scratch_config, train_tokenizer
from nextstate.train.stages import accumulation_steps_of, make_trainer
from nextstate.train.tokens import Encoder

_TURNS_DURING_TRAINING = 32


@dataclass
class Training:
    recipe: Recipe
    note: Callable[[str], None]
    track: Callable[[Sequence[Trajectory], str], Iterable[Trajectory]]
    """Wraps a list of trajectories to show progress under a label."""
    report: Report

    def run(self) -> dict[str, Json]:
        """Returns the held-out scores at the start and after each stage. Only torchrun's first process has them."""
        run = self._prepare() if processes().is_main_process else None
        results: dict[str, Json] = {}
        model = self._maker.start
        for name in (START, *self.recipe.stages):
            if name != START:
                model = run_unless_done(self.recipe.output / name, partial(self._train, name, model))
            if run:
                results[name] = {"model": str(model), **self._scores(name, model)}
                if warning := no_signal_warning(Journal(self.recipe.output / "curves" / f"{name}.jsonl")):
                    self.note(f"{self.recipe.output / name}: {warning}")
                    results[name]["warning"] = warning
        if run:
            run.finish(results)
        return results

    def dry_run(self, devices: int) -> dict[str, CostEstimate]:
        """Checks the recipe and estimates the cost of each stage, without writing anything."""
        rows = self._checked_rows(devices)
        return {
            name: estimate(self.recipe, stage, rows[name], self._config, self._encoder, devices)
            for name, stage in self.recipe.stages.items()
        }

    @cached_property
    def _maker(self) -> ModelMaker:
        return ModelMaker(self.recipe, self.recipe.card, self.report)

    @cached_property
    def _pools(self) -> Pools:
        return read_pools(self.recipe)

    @property
    def _training_runs(self) -> list[Trajectory]:
        return [run for name in self.recipe.stages for run in self._pools[name]]

    @cached_property
    def _encoder(self) -> Encoder:
        if self.recipe.scratch and not Path(self._maker.start).exists():
            return Encoder(train_tokenizer(_tokenizer_texts(self._training_runs), self.recipe.scratch.vocabulary))
        return Encoder(weights.load_tokenizer(self._maker.start, thinking=self.recipe.thinking))

    @cached_property
    def _config(self) -> Any:
        if self.recipe.scratch:
            return scratch_config(self.recipe.scratch, self._encoder.tokenizer, self.recipe.context)
        return weights.load(transformers.AutoConfig, self._maker.start)

    @cached_property
    def _curriculum(self) -> Curriculum:
        renderer = TurnRenderer(self.recipe, self._training_runs, self._encoder.count)
        return Curriculum(self.recipe, self._pools, renderer, self._encoder, self.track)

    @cached_property
    def _held_out(self) -> HeldOutTest:
        return HeldOutTest.draw(self._curriculum.renderer, self._pools.get("test", []), self.recipe.evaluation.turns)

    def _checked_rows(self, devices: int) -> dict[str, list[Json]]:
        """Renders each stage's rows, and raises for whatever would make training fail later."""
        recipe = self.recipe
        for name, stage in recipe.stages.items():
            accumulation_steps_of(name, stage, devices)  # Raises if the batch cannot be split over the devices.
        weights.require_context(self._config, "context", recipe.context)
        rows = {name: self._curriculum.rows(name) for name in recipe.stages}
        if skipped := check_too_long(self._curriculum.renderer):
            self.note(f"Left out {skipped} turns that do not fit `context` and `max_answer`.")
        for name, stage in recipe.stages.items():
            needed = stage.batch * stage.steps_per_rollout if isinstance(stage, Rl) else stage.batch
            if len(rows[name]) < needed:
                raise InputError(f"The pool {name} gives {len(rows[name])} samples, and one batch takes {needed}.")
        return rows

    def _rows_file(self, name: str) -> Path:
        return self.recipe.output / "rows" / f"{name}.jsonl"

    def _prepare(self) -> Run:
        """Opens the run, and saves the start model and each stage's rows unless they are already there."""
        recipe = self.recipe
        rows_by_stage: dict[str, list[Json]] = {}
        if not all(self._rows_file(name).exists() for name in recipe.stages):
            self.note(f"Reading {recipe.data}, and rendering its turns...")
            rows_by_stage = self._checked_rows(processes().num_processes)
        run = open_run(recipe, recipe.model_dump(mode="json", exclude={"output"}))
        self._maker.make_start(lambda: (self._config, self._encoder.tokenizer))
        for name, rows in rows_by_stage.items():
            stage = recipe.stages[name]
            if isinstance(stage, Sft):
                rows = self._with_reasoning(stage, rows)
            Journal(self._rows_file(name)).rewrite(rows)
        return run

    def _with_reasoning(self, stage: Sft, rows: list[Json]) -> list[Json]:
        """Replaces the rows by a teacher's answers to the same prompts, if the stage has a teacher."""
        if not stage.teacher:
            self.note("There is no teacher, so the reasoning in SFT is written by code, from the tracked state.")
            return rows
        self.note(f"Asking {stage.teacher.model} for {stage.candidates} answers to each of {len(rows)} turns...")
        rows, dropped = self._curriculum.taught_rows(stage, stage.teacher, self._rows_file("teacher"))
        self.note(f"Kept {len(rows)} samples, and dropped {dropped} that were under the threshold or too long.")
        if len(rows) < stage.batch:
            raise InputError("That is less than one batch. Lower `threshold`, or raise `max_answer`.")
        return rows

    def _train(self, name: str, source: ModelSource) -> None:
        stage = self.recipe.stages[name]
        tokenizer = self._encoder.tokenizer
        rows = list(Journal(self._rows_file(name)))

        def trainer_for(model: Any) -> Any:
            return make_trainer(name, self.recipe, model, tokenizer, rows, processes().num_processes)

        patience = stage.patience if isinstance(stage, Rl) else None
        self._maker.fit(name, source, trainer_for, patience, self._scores_during_training)

    def _scores_during_training(self, model: Any, step: int) -> dict[str, float]:
        every = self.recipe.evaluation.every
        if not every or step % every or self.recipe.fsdp or not self._held_out.turns:
            return {}
        result = self._held_out.subset(_TURNS_DURING_TRAINING).score(model, self._encoder, self.recipe)
        scores = result["domains"]["all"]["scores"]["model"]
        return {f"held_out/{metric}": score["mean"] for metric, score in scores.items()}

    def _scores(self, name: str, source: ModelSource) -> dict[str, Json]:
        """Scores a model on the held-out turns, unless an earlier run saved its scores."""
        if not self.recipe.evaluation.turns:
            return {}
        path = self.recipe.output / "scores" / f"{name}.json"
        if not path.exists():
            test = self._held_out
            self.note(f"Scoring {source} on {len(test.turns) + len(test.instructed)} held-out turns...")
            model = weights.load_for_use(source, processes().device)
            write_text(path, json.dumps(test.score(model, self._encoder, self.recipe)))
        return dict(json.loads(read_text(path)))


def _tokenizer_texts(runs: Iterable[Trajectory]) -> Iterator[str]:
    for run in runs:
        yield system_prompt(run)
        yield AgentWorld().request()
        for texts in prompts_and_responses(run):
            yield from texts
