"""Builds the TRL trainer for a stage of a recipe."""

import itertools
from collections.abc import Sequence
from typing import Any

import datasets
import torch
import trl

from nextstate.core.errors import InputError
from nextstate.core.types import Json
from nextstate.models.precision import gains_by_bfloat16, gpu_has_bfloat16
from nextstate.train.curriculum import judge_of
from nextstate.train.gspo import GSPO, OrderedTrainer, SharedPromptTrainer
from nextstate.train.recipe import BaseRecipe, Recipe, Rl, Stage, Supervised, vllm_of
from nextstate.train.rewards import rewards
from nextstate.train.scratch.muon import Muon
from nextstate.train.servers import trl_arguments
from nextstate.train.shared_prompt import logits_only_at
from nextstate.train.tokens import NO_LOSS


def accumulation_steps(name: str, sequences: int, at_once: int) -> int:
    """Returns the passes that each device makes for a step, so that `batch` means the same on any devices."""
    if sequences % at_once:
        raise InputError(f"{name}.batch gives {sequences}, which must be a multiple of the {at_once} that run at once.")
    return sequences // at_once


def accumulation_steps_of(name: str, stage: Stage, processes: int) -> int:
    micro_batch = stage.micro_batch if isinstance(stage, Supervised) else 1
    return accumulation_steps(name, stage.batch, processes * micro_batch)


def common_arguments(
    name: str, stage: Stage, recipe: BaseRecipe, rows: int, passes: int, processes: int
) -> dict[str, Any]:
    """Returns the trainer's settings that are the same for supervised training and for RL."""
    is_cpu = not torch.accelerator.is_available()
    return {
        "output_dir": str(recipe.output / "checkpoints" / name),
        "learning_rate": stage.learning_rate,
        "max_steps": stage.steps_for(rows),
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
        "bf16": gpu_has_bfloat16(),
        "ddp_backend": "gloo" if is_cpu and processes > 1 else None,
        **({"fsdp": True, "fsdp_config": {"version": 2}} if recipe.fsdp else {}),
    }


def on_one_gpu(settings: Any) -> Any:
    """Returns the trainer's settings for one GPU in each process. A lone process would take all, which TRL refuses."""
    settings._n_gpu = min(settings.n_gpu, 1)
    return settings


class CpuTrainer(trl.SFTTrainer):  # type: ignore[misc]
    """Runs the output layer only at the positions that have loss. On a CPU, TRL would run it at all of them."""

    def __init__(self, model: Any, **options: Any) -> None:
        self._backbone = model.get_decoder()
        super().__init__(model=model, **options)

    def compute_loss(self, model: Any, inputs: Any, num_items_in_batch: Any = None, **_: Any) -> Any:
        targets = torch.nn.functional.pad(inputs["labels"][:, 1:], (0, 1), value=NO_LOSS).flatten()
        arguments = {name: value for name, value in inputs.items() if name != "labels"}
        if self.aux_loss_enabled:
            arguments["output_router_logits"] = True
        has_loss = targets != NO_LOSS
        with logits_only_at(self._backbone, has_loss):
            output = model(**arguments, use_cache=False)
        loss = torch.nn.functional.cross_entropy(output.logits[0], targets[has_loss], reduction="sum")
        # The count is of all processes' tokens, and their gradients are then averaged.
        loss = loss * self.accelerator.num_processes / (num_items_in_batch or has_loss.sum())
        if not self.aux_loss_enabled:
            return loss
        self._metrics["train"]["aux_loss"].append(output.aux_loss.item())
        return loss + self.router_aux_loss_coef * output.aux_loss / self.current_gradient_accumulation_steps


def supervised_trainer(
    name: str, stage: Supervised, recipe: BaseRecipe, model: Any, tokenizer: Any, rows: Sequence[Json], processes: int
) -> Any:
    passes = accumulation_steps_of(name, stage, processes)
    common = common_arguments(name, stage, recipe, len(rows), passes, processes)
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
        if recipe.lora or recipe.fsdp:
            raise InputError(f"{name}.optimizer: muon is for full training without `fsdp`.")
        parts["optimizers"] = Muon(model.to(settings.device), stage.learning_rate), None
    trainer_class = CpuTrainer if settings.use_cpu else trl.SFTTrainer
    return trainer_class(model, args=on_one_gpu(settings), **parts)


def make_trainer(name: str, recipe: Recipe, model: Any, tokenizer: Any, rows: Sequence[Json], processes: int) -> Any:
    stage = recipe.stages[name]
    if isinstance(stage, Supervised):
        return supervised_trainer(name, stage, recipe, model, tokenizer, rows, processes)
    assert isinstance(stage, Rl)
    judge = judge_of(stage.judge)
    # vLLM is for large models, whose device holds one sequence at a time and not a whole group.
    answers_at_once = 1 if stage.vllm else stage.group
    passes = accumulation_steps_of(name, stage, processes) * stage.group // answers_at_once

    async def fidelity(completions: Sequence[str], ground_truth: Sequence[str], **_: Any) -> list[float | None]:
        return await rewards(completions, ground_truth, judge)

    settings = trl.GRPOConfig(
        num_generations=stage.group,
        per_device_train_batch_size=answers_at_once,
        steps_per_generation=passes * stage.steps_per_rollout,
        max_completion_length=recipe.max_answer,
        temperature=stage.temperature,
        lr_scheduler_type="constant",
        **GSPO,
        **trl_arguments(vllm_of(stage.vllm), recipe.context),
        **common_arguments(name, stage, recipe, len(rows), passes, processes),
    )
    parts = {"processing_class": tokenizer, "train_dataset": datasets.Dataset.from_list(rows)}
    trainer_class = OrderedTrainer if stage.vllm else SharedPromptTrainer
    return trainer_class(model, reward_funcs=fidelity, args=on_one_gpu(settings), **parts)
