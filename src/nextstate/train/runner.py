"""What the runners of both kinds of recipe share: opening a run, making the start model, and training a stage.

A model's folder appears only when the model is complete. A resumed run therefore skips each stage whose folder exists,
and continues the next one from its last checkpoint.
"""

import logging
import os
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

import accelerate
import filelock
import torch
import transformers

from nextstate.core.errors import InputError
from nextstate.core.inputs import digests_of, paths_in
from nextstate.core.runs import Journal, Run
from nextstate.core.types import Json
from nextstate.models.kv_cache import attention_for_any_length
from nextstate.train import lora, weights
from nextstate.train.callbacks import CollapseGuard, Monitor, last_checkpoint
from nextstate.train.recipe import BaseRecipe
from nextstate.train.scratch.model import untrained_model

START = "start"
ModelSource = str | Path
"""A Hub id or a folder."""
Report = Callable[[str, int, int, dict[str, float]], None]
"""Receives the stage's name, the current step, the number of steps, and the logged metrics."""


@cache
def processes() -> Any:
    """Returns accelerate's view of the processes that train together. Without torchrun there is only one."""
    # The others wait while the first process asks a teacher or scores a model, which can take hours.
    return accelerate.PartialState(cpu=not torch.accelerator.is_available(), timeout=timedelta(days=1))


def file_lock(path: Path) -> AbstractContextManager[object]:
    return filelock.FileLock(path.parent / ".locks" / path.name)


def job_lock(path: Path) -> AbstractContextManager[object]:
    """Locks `path`, so that only one of several parallel jobs makes it.

    torchrun's processes work together, so they take no lock.
    """
    return nullcontext() if processes().num_processes > 1 else file_lock(path)


def quieten() -> None:
    """Turns off the progress bars and routine warnings of transformers and TRL."""
    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
    # A sample without a reward is left out on purpose, and the progress lines already count it.
    logging.getLogger("trl.trainer.grpo_trainer").addFilter(lambda line: "returned None" not in line.getMessage())
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def open_run(recipe: BaseRecipe, configuration: dict[str, Json]) -> Run:
    """Starts a run in the recipe's output folder, or resumes one that has the same configuration and input files."""
    inputs = digests_of(paths_in(recipe.model_dump(exclude={"output"})))
    if not recipe.thinking:
        # A run that was begun without this key in its configuration still resumes.
        configuration = {key: value for key, value in configuration.items() if key != "thinking"}
    return Run(recipe.output, "train", configuration, inputs)


def run_unless_done(folder: Path, stage: Callable[[], None]) -> Path:
    """Returns `folder`, after calling `stage` to make it if it does not exist. All processes must call this."""
    processes().wait_for_everyone()
    if not folder.exists():
        stage()
    return folder


@dataclass(frozen=True)
class ModelMaker:
    """Makes the models of a recipe, each in a folder under `recipe.output`."""

    recipe: BaseRecipe
    card: weights.SavedCard
    report: Report

    @property
    def start(self) -> ModelSource:
        """The model that the first stage trains."""
        return self.recipe.model or self.recipe.output / START

    def make_start(self, config_and_tokenizer: Callable[[], tuple[Any, Any]]) -> None:
        """Saves the untrained model of a recipe that starts from scratch, unless it is already there."""
        folder = self.recipe.output / START
        if self.recipe.scratch and processes().is_main_process and not folder.exists():
            config, tokenizer = config_and_tokenizer()
            weights.save(untrained_model(config, self.recipe.seed), tokenizer, self.card, folder)

    def fit(
        self,
        name: str,
        source: ModelSource,
        trainer_for: Callable[[Any], Any],
        patience: int | None = None,
        test: Callable[[Any, int], dict[str, float]] = lambda model, step: {},
    ) -> None:
        """Trains `source`, or resumes from the stage's last checkpoint, and saves the result in `output/name`.

        `test` gets the model and the step, and returns further metrics to log.
        """
        recipe = self.recipe
        if recipe.fsdp and not (torch.cuda.is_available() and processes().num_processes > 1):
            raise InputError("`fsdp` needs several GPUs, under torchrun. On a CPU it would silently be DDP.")
        transformers.set_seed(recipe.seed)
        os.environ["TENSORBOARD_LOGGING_DIR"] = str(recipe.output / "tensorboard" / name)
        checkpoint = last_checkpoint(recipe.output / "checkpoints" / name)
        if recipe.lora:
            model = lora.load_with_adapter(source, recipe, checkpoint)
        elif checkpoint and not recipe.fsdp:
            # The trainer's own resume skips weights that are stored under other names, as a mixture's experts are.
            model = weights.load_for_training(checkpoint, recipe)
        else:
            model = weights.load_for_training(source, recipe)
        monitor = Monitor(model, partial(self.report, name), partial(test, model))
        trainer = trainer_for(model)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.callback_handler.callbacks.insert(0, monitor)
        trainer.add_callback(CollapseGuard(patience))
        with attention_for_any_length():
            trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)
        self._save(name, trainer)

    def _save(self, name: str, trainer: Any) -> None:
        """Saves the model, its training curves and any LoRA adapter, and deletes the checkpoints."""
        output = self.recipe.output
        trained = Path(trainer.args.output_dir, "trained")
        trainer.save_model(trained)
        if processes().is_main_process:
            Journal(output / "curves" / f"{name}.jsonl").rewrite(trainer.state.log_history)
            # The model is read back from disk, which undoes sharding and whatever the trainer patched.
            if self.recipe.lora:
                model, adapter = lora.load_merged(trained), trained
            else:
                model, adapter = weights.load(transformers.AutoModelForCausalLM, trained), None
            weights.save(model, trainer.processing_class, self.card, output / name, adapter)
            shutil.rmtree(trainer.args.output_dir)
        processes().wait_for_everyone()
