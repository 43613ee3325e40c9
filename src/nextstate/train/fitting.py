"""Runs any stage's trainer from its last checkpoint to a finished model folder."""

import logging
import os
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

import accelerate
import filelock
import peft
import torch
import transformers

from nextstate.core.errors import InputError
from nextstate.core.runs import Journal
from nextstate.models.memory import attention_for_any_length
from nextstate.train import weights
from nextstate.train.recipe import Learner
from nextstate.train.watch import CollapseGuard, Monitor, last_checkpoint

Report = Callable[[str, int, int, dict[str, float]], None]
"""Is told the stage, the step, how many there are, and what was logged."""


@cache
def processes() -> Any:
    # The others wait while the first process asks a teacher or scores a model, which can take hours.
    return accelerate.PartialState(cpu=not torch.accelerator.is_available(), timeout=timedelta(days=1))


def sole_maker(path: Path) -> AbstractContextManager[object]:
    """Of the jobs that need the same thing, one makes it while the others wait. torchrun's make it together."""
    if processes().num_processes > 1:
        return nullcontext()
    return filelock.FileLock(path.parent / ".locks" / path.name)


def quieten() -> None:
    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
    # A sample without a reward is left out on purpose, and counted in the run's own lines.
    logging.getLogger("trl.trainer.grpo_trainer").addFilter(lambda line: "returned None" not in line.getMessage())
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


@dataclass(frozen=True)
class Fitting:
    learner: Learner
    name: str
    source: str | Path
    card: weights.SavedCard
    report: Report
    patience: int | None = None
    test: Callable[[Any, int], dict[str, float]] = lambda model, step: {}

    def run(self, trainer_for: Callable[[Any], Any]) -> None:
        """Leaves the model in `output/name`, and its curves in `output/curves`."""
        learner, output = self.learner, self.learner.output
        if learner.fsdp and not (torch.cuda.is_available() and processes().num_processes > 1):
            raise InputError("`fsdp` needs several GPUs, under torchrun. On a CPU it would silently be DDP.")
        transformers.set_seed(learner.seed)
        os.environ["TENSORBOARD_LOGGING_DIR"] = str(output / "tensorboard" / self.name)
        checkpoint = last_checkpoint(output / "checkpoints" / self.name)
        # The trainer's own resume skips weights that are stored under other names, as a mixture's experts are.
        is_whole = checkpoint and not (learner.lora or learner.fsdp)
        model = weights.load_for_training(checkpoint if checkpoint and is_whole else self.source, learner)
        monitor = Monitor(model, lambda *logged: self.report(self.name, *logged), lambda step: self.test(model, step))
        trainer = trainer_for(model)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.callback_handler.callbacks.insert(0, monitor)
        trainer.add_callback(CollapseGuard(self.patience))
        with attention_for_any_length():
            trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        trainer.save_model(trained := Path(trainer.args.output_dir, "trained"))
        if processes().is_main_process:
            Journal(output / "curves" / f"{self.name}.jsonl").rewrite(trainer.state.log_history)
            if learner.lora:  # Merging into bfloat16 can round a short run's updates away.
                shutil.copytree(trained, output / "adapters" / self.name, dirs_exist_ok=True)
            weights.save(self._merged(trained), trainer.processing_class, self.card, output / self.name)
            shutil.rmtree(trainer.args.output_dir)
        processes().wait_for_everyone()

    def _merged(self, trained: Path) -> Any:
        """Read back from disk, which undoes sharding and whatever the trainer patched."""
        if not self.learner.lora:
            return weights.load(transformers.AutoModelForCausalLM, trained)
        base = weights.load_for_training(self.source, self.learner)
        return peft.PeftModel.from_pretrained(base, trained).merge_and_unload()
