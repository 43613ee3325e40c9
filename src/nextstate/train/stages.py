"""A stage of a recipe, as one of TRL's trainers."""

from collections.abc import Sequence
from typing import Any

import datasets
import peft
import torch
import trl

from nextstate.core.errors import InputError
from nextstate.core.types import Json
from nextstate.train.cpu import CpuTrainer
from nextstate.train.curriculum import judge_of
from nextstate.train.gspo import GSPO, SharedPromptTrainer
from nextstate.train.recipe import Recipe, Rl, Stage, Supervised
from nextstate.train.rewards import rewards
from nextstate.train.weights import has_bfloat16


def accumulation(name: str, stage: Stage, processes: int) -> int:
    """How many passes each device makes for one step, so that `batch` means the same on any number of them."""
    at_once = processes * (stage.micro_batch if isinstance(stage, Supervised) else 1)
    if stage.batch % at_once:
        raise InputError(f"{name}.batch is {stage.batch}, and must be a multiple of the {at_once} that run at once.")
    return stage.batch // at_once


def make_trainer(name: str, recipe: Recipe, model: Any, tokenizer: Any, rows: Sequence[Json], processes: int) -> Any:
    stage = recipe.stages[name]
    passes, is_cpu = accumulation(name, stage, processes), not torch.accelerator.is_available()
    arguments = {
        "output_dir": str(recipe.output / "checkpoints" / name),
        "learning_rate": stage.learning_rate,
        "max_steps": stage.steps_for(len(rows)),
        "dataloader_drop_last": True,
        "gradient_accumulation_steps": passes,
        "activation_checkpointing": recipe.activation_checkpointing,
        "save_steps": stage.save_every,
        "save_total_limit": 2,
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "report_to": "tensorboard",
        "disable_tqdm": True,
        "seed": recipe.seed,
        "use_cpu": is_cpu,
        "bf16": has_bfloat16(),
        "ddp_backend": "gloo" if is_cpu and processes > 1 else None,
        **({"fsdp": True, "fsdp_config": {"version": 2}} if recipe.fsdp else {}),
    }
    lora = recipe.lora and peft.LoraConfig(
        r=recipe.lora.rank, lora_alpha=recipe.lora.alpha, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    parts = {"processing_class": tokenizer, "train_dataset": datasets.Dataset.from_list(rows), "peft_config": lora}
    if isinstance(stage, Rl):
        return _rl_trainer(stage, model, recipe.max_answer, passes, arguments, parts)
    assert isinstance(stage, Supervised)
    settings = trl.SFTConfig(
        per_device_train_batch_size=stage.micro_batch,
        lr_scheduler_type="cosine",
        warmup_steps=0.03,
        max_length=None,
        dataset_kwargs={"skip_prepare_dataset": True},
        **arguments,
    )
    return (CpuTrainer if is_cpu else trl.SFTTrainer)(model=model, args=settings, **parts)


def _rl_trainer(
    stage: Rl, model: Any, limit: int, passes: int, arguments: dict[str, Any], parts: dict[str, Any]
) -> Any:
    judge = judge_of(stage.judge)

    async def fidelity(completions: Sequence[str], ground_truth: Sequence[str], **_: Any) -> list[float | None]:
        return await rewards(completions, ground_truth, judge)

    settings = trl.GRPOConfig(
        num_generations=stage.group,
        per_device_train_batch_size=stage.group,
        steps_per_generation=passes * stage.steps_per_rollout,
        max_completion_length=limit,
        temperature=stage.temperature,
        lr_scheduler_type="constant",
        **GSPO,
        **arguments,
    )
    return SharedPromptTrainer(model, reward_funcs=fidelity, args=settings, **parts)
