"""A stage of a recipe, as one of TRL's trainers."""

import itertools
from collections.abc import Sequence
from typing import Any

import datasets
import peft
import torch
import trl

from nextstate.core.errors import InputError
from nextstate.core.types import Json
from nextstate.models.precision import gains_by_bfloat16, gpu_has_bfloat16
from nextstate.train.cpu import CpuTrainer
from nextstate.train.curriculum import judge_of
from nextstate.train.gspo import GSPO, SharedPromptTrainer
from nextstate.train.muon import Muon
from nextstate.train.recipe import Learner, Recipe, Rl, Stage, Supervised
from nextstate.train.rewards import rewards


def accumulation(name: str, sequences: int, at_once: int) -> int:
    """How many passes each device makes for one step, so that `batch` means the same on any number of them."""
    if sequences % at_once:
        raise InputError(f"{name}.batch gives {sequences}, which must be a multiple of the {at_once} that run at once.")
    return sequences // at_once


def passes_of(name: str, stage: Stage, processes: int) -> int:
    return accumulation(name, stage.batch, processes * (stage.micro_batch if isinstance(stage, Supervised) else 1))


def common_arguments(
    name: str, stage: Stage, learner: Learner, rows: int, passes: int, processes: int
) -> dict[str, Any]:
    is_cpu = not torch.accelerator.is_available()
    return {
        "output_dir": str(learner.output / "checkpoints" / name),
        "learning_rate": stage.learning_rate,
        "max_steps": stage.steps_for(rows),
        "dataloader_drop_last": True,
        "gradient_accumulation_steps": passes,
        "activation_checkpointing": learner.activation_checkpointing,
        "save_steps": stage.save_every,
        "save_total_limit": 2,
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "report_to": "tensorboard",
        "disable_tqdm": True,
        "seed": learner.seed,
        "use_cpu": is_cpu,
        "bf16": gpu_has_bfloat16(),
        "ddp_backend": "gloo" if is_cpu and processes > 1 else None,
        **({"fsdp": True, "fsdp_config": {"version": 2}} if learner.fsdp else {}),
    }


def lora_of(learner: Learner) -> Any:
    return learner.lora and peft.LoraConfig(
        r=learner.lora.rank, lora_alpha=learner.lora.alpha, target_modules="all-linear", task_type="CAUSAL_LM"
    )


def supervised_trainer(
    name: str, stage: Supervised, learner: Learner, model: Any, tokenizer: Any, rows: Sequence[Json], processes: int
) -> Any:
    common = common_arguments(name, stage, learner, len(rows), passes_of(name, stage, processes), processes)
    common["bf16"] = gains_by_bfloat16(model.config)
    settings = trl.SFTConfig(
        per_device_train_batch_size=stage.micro_batch,
        lr_scheduler_type="cosine",
        warmup_steps=0.03,
        max_length=None,
        dataset_kwargs={"skip_prepare_dataset": True},
        **common,
    )
    # An epoch's last batch is filled up, since what is left of a short one would depend on the number of processes.
    filled = [*rows, *itertools.islice(itertools.cycle(rows), -len(rows) % stage.batch)]
    parts = {"processing_class": tokenizer, "train_dataset": datasets.Dataset.from_list(filled)}
    if stage.optimizer == "muon":
        if learner.lora or learner.fsdp:
            raise InputError(f"{name}.optimizer: muon is for full training without `fsdp`.")
        parts["optimizers"] = Muon(model.to(settings.device), stage.learning_rate), None
    return (CpuTrainer if settings.use_cpu else trl.SFTTrainer)(
        model, args=settings, peft_config=lora_of(learner), **parts
    )


def make_trainer(name: str, recipe: Recipe, model: Any, tokenizer: Any, rows: Sequence[Json], processes: int) -> Any:
    if isinstance(stage := recipe.stages[name], Supervised):
        return supervised_trainer(name, stage, recipe, model, tokenizer, rows, processes)
    assert isinstance(stage, Rl)
    judge, passes = judge_of(stage.judge), passes_of(name, stage, processes)

    async def fidelity(completions: Sequence[str], ground_truth: Sequence[str], **_: Any) -> list[float | None]:
        return await rewards(completions, ground_truth, judge)

    settings = trl.GRPOConfig(
        num_generations=stage.group,
        per_device_train_batch_size=stage.group,
        steps_per_generation=passes * stage.steps_per_rollout,
        max_completion_length=recipe.max_answer,
        temperature=stage.temperature,
        lr_scheduler_type="constant",
        **GSPO,
        **common_arguments(name, stage, recipe, len(rows), passes, processes),
    )
    parts = {"processing_class": tokenizer, "train_dataset": datasets.Dataset.from_list(rows)}
    return SharedPromptTrainer(model, reward_funcs=fidelity, args=settings, peft_config=lora_of(recipe), **parts)
