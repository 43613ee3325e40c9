"""Estimates a stage's tokens, memory and time without loading the model's weights."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from nextstate.core.types import Json
from nextstate.models.precision import gpu_has_bfloat16
from nextstate.train.recipe import Recipe, Rl, Stage, Supervised
from nextstate.train.tokens import NO_LOSS, Encoder

_SHARE_OF_PEAK = 0.35
_ACTIVATIONS_FOR_EACH_UNIT = 40


@dataclass(frozen=True)
class CostEstimate:
    rows: int
    steps: int
    tokens: int
    """The tokens that pass through the model in training. In RL, each answer is counted at its longest."""
    tokens_with_loss: int
    gigabytes: float
    """The memory needed on each device."""
    hours: float


def _peak_speed() -> float:
    """Measures how many floating-point operations a second this machine's device can do."""
    device, size = ("cuda", 4096) if torch.cuda.is_available() else ("cpu", 768)
    matrix = torch.randn(size, size, device=device, dtype=torch.bfloat16 if gpu_has_bfloat16() else torch.float32)

    def seconds() -> float:
        start = time.perf_counter()
        float((matrix @ matrix)[0, 0])
        return time.perf_counter() - start

    return 2 * size**3 / min(seconds() for _ in range(5))


def _parameters(config: Any) -> tuple[int, int]:
    """Returns the number of parameters, and the number that one token uses."""
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    sizes = {name: weight.numel() for name, weight in model.named_parameters()}
    total = sum(sizes.values())
    in_experts = sum(size for name, size in sizes.items() if ".experts." in name)
    used = config.num_experts_per_tok / config.num_experts if in_experts and hasattr(config, "num_experts") else 1
    return total, round(total - in_experts * (1 - used))


def _gigabytes(recipe: Recipe, config: Any, parameters: int, tokens_at_once: int, devices: int) -> float:
    value_bytes = 2 if gpu_has_bfloat16() else 4
    # In full training each weight has a gradient and Adam's two moments, all in float32.
    state = parameters * (value_bytes if recipe.lora else 16) / (devices if recipe.fsdp else 1)
    layers = 1 + config.num_hidden_layers / (_ACTIVATIONS_FOR_EACH_UNIT if recipe.activation_checkpointing else 1)
    activations = tokens_at_once * config.hidden_size * layers * _ACTIVATIONS_FOR_EACH_UNIT * value_bytes
    return float(state + activations) / 1e9


def estimate(
    recipe: Recipe, stage: Stage, rows: Sequence[Json], config: Any, encoder: Encoder, devices: int
) -> CostEstimate:
    config = config.get_text_config()
    # The backward pass costs as much as two forward passes, and checkpointing repeats the forward pass.
    forward_passes = 4 if recipe.activation_checkpointing else 3
    if isinstance(stage, Rl):
        forward_passes += 2  # RL samples and scores first.
        answer_tokens = stage.group * recipe.max_answer
        lengths = [encoder.count(row["prompt"]) + answer_tokens for row in rows]
        with_loss = answer_tokens * len(rows)
    else:
        lengths = [len(row["input_ids"]) for row in rows]
        with_loss = sum(label != NO_LOSS for row in rows for label in row["labels"])
    steps = stage.steps_for(len(rows))
    epochs = steps * stage.batch / len(rows)
    parameters, active_parameters = _parameters(config)
    attention = config.num_hidden_layers * config.hidden_size * sum(length**2 for length in lengths)
    # A forward pass takes two operations for each weight.
    operations = epochs * forward_passes * 2 * (active_parameters * sum(lengths) + attention)
    seconds = operations / (_peak_speed() * _SHARE_OF_PEAK * devices)
    tokens_at_once = max(lengths) * (stage.micro_batch if isinstance(stage, Supervised) else 1)
    return CostEstimate(
        rows=len(rows),
        steps=steps,
        tokens=round(epochs * sum(lengths)),
        tokens_with_loss=round(epochs * with_loss),
        gigabytes=round(_gigabytes(recipe, config, parameters, tokens_at_once, devices), 2),
        hours=round(seconds / 3600, 3),
    )
