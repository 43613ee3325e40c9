"""What a run will take, worked out without loading its weights."""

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
    """That pass through the model in training. In RL, each answer is counted at its longest."""
    tokens_with_loss: int
    gigabytes: float
    """On each device."""
    hours: float


def _peak_speed() -> float:
    """Floating-point operations a second, on this machine's device."""
    device, size = ("cuda", 4096) if torch.cuda.is_available() else ("cpu", 768)
    matrix = torch.randn(size, size, device=device, dtype=torch.bfloat16 if gpu_has_bfloat16() else torch.float32)

    def seconds() -> float:
        start = time.perf_counter()
        float((matrix @ matrix)[0, 0])
        return time.perf_counter() - start

    return 2 * size**3 / min(seconds() for _ in range(5))


def _parameters(config: Any) -> tuple[int, int]:
    """All of them, and those that one token uses."""
    with torch.device("meta"):
        sizes = {
            name: p.numel() for name, p in transformers.AutoModelForCausalLM.from_config(config).named_parameters()
        }
    in_experts = sum(size for name, size in sizes.items() if ".experts." in name)
    used = config.num_experts_per_tok / config.num_experts if in_experts and hasattr(config, "num_experts") else 1
    return sum(sizes.values()), round(sum(sizes.values()) - in_experts * (1 - used))


def estimate(
    recipe: Recipe, stage: Stage, rows: Sequence[Json], config: Any, encoder: Encoder, devices: int
) -> CostEstimate:
    config = config.get_text_config()
    if isinstance(stage, Rl):
        answers = stage.group * recipe.max_answer
        lengths, learned = [encoder.count(row["prompt"]) + answers for row in rows], answers * len(rows)
    else:
        lengths = [len(row["input_ids"]) for row in rows]
        learned = sum(label != NO_LOSS for row in rows for label in row["labels"])
    steps = stage.steps_for(len(rows))
    passes, (total, active) = steps * stage.batch / len(rows), _parameters(config)
    attention = config.num_hidden_layers * config.hidden_size * sum(length**2 for length in lengths)
    # A forward pass takes two operations for each weight, and the backward one four. RL samples and scores first.
    forwards = 3 + recipe.activation_checkpointing + 2 * isinstance(stage, Rl)
    seconds = passes * forwards * 2 * (active * sum(lengths) + attention) / (_peak_speed() * _SHARE_OF_PEAK * devices)
    number = 2 if gpu_has_bfloat16() else 4
    # In full training each weight has a gradient and Adam's two moments, all in float32.
    state = total * (number if recipe.lora else 16) / (devices if recipe.fsdp else 1)
    layers = 1 + config.num_hidden_layers / (_ACTIVATIONS_FOR_EACH_UNIT if recipe.activation_checkpointing else 1)
    held = max(lengths) * (stage.micro_batch if isinstance(stage, Supervised) else 1)
    activations = held * config.hidden_size * layers * _ACTIVATIONS_FOR_EACH_UNIT * number
    tokens = round(passes * sum(lengths)), round(passes * learned)
    return CostEstimate(len(rows), steps, *tokens, round((state + activations) / 1e9, 2), round(seconds / 3600, 3))
