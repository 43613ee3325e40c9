"""Estimates a stage's tokens, memory and time without loading the model's weights."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from nextstate.core.types import Json
from nextstate.models.kv_cache import unusual_attention
from nextstate.models.precision import gpu_has_bfloat16
from nextstate.train.recipe import BaseRecipe, Recipe, Rl, Stage, Supervised
from nextstate.train.tokens import NO_LOSS, Encoder

_SHARE_OF_PEAK = 0.35
_BYTES_OF_A_TRAINED_WEIGHT = 16
"""The weight, its gradient and Adam's two moments, all in float32."""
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


def _value_bytes(recipe: BaseRecipe) -> int:
    return 2 if recipe.hardware or gpu_has_bfloat16() else 4


@dataclass(frozen=True)
class ModelSize:
    class_name: str
    parameters: int
    active_parameters: int
    """The number that one token uses."""
    adapter_parameters_per_rank: float
    heads: int
    cache_values: int
    """The keys and values that generation keeps for each token."""
    shares_prompts: bool

    def gigabytes_in_training(self, recipe: BaseRecipe, devices: int) -> float:
        """Returns what each device holds, without activations."""
        if recipe.lora:
            adapter = self.adapter_parameters_per_rank * recipe.lora.rank
            size = self.parameters * _value_bytes(recipe) + adapter * _BYTES_OF_A_TRAINED_WEIGHT
        else:
            size = self.parameters * _BYTES_OF_A_TRAINED_WEIGHT
        return size / (devices if recipe.fsdp else 1) / 1e9

    def gigabytes_of_cache(self, tokens: int) -> float:
        return 2 * self.cache_values * tokens / 1e9

    def gigabytes_in_use(self, tokens: int) -> float:
        """Returns what generating in 16 bits holds, with this many tokens in the cache."""
        return 2 * self.parameters / 1e9 + self.gigabytes_of_cache(tokens)


def model_size(config: Any) -> ModelSize:
    config = config.get_text_config()
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    sizes = {name: weight.numel() for name, weight in model.named_parameters()}
    total = sum(sizes.values())
    in_experts = sum(size for name, size in sizes.items() if ".experts." in name)
    used = config.num_experts_per_tok / config.num_experts if in_experts and hasattr(config, "num_experts") else 1
    heads = getattr(config, "num_attention_heads", 1)
    head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
    key_heads = getattr(config, "num_key_value_heads", None) or heads
    layer_types = getattr(config, "layer_types", None) or ["full_attention"] * config.num_hidden_layers
    return ModelSize(
        class_name=type(model).__name__,
        parameters=total,
        active_parameters=round(total - in_experts * (1 - used)),
        adapter_parameters_per_rank=_adapter_parameters_per_rank(model, config),
        heads=heads,
        cache_values=2 * key_heads * head_size * layer_types.count("full_attention"),
        shares_prompts=unusual_attention(model) is None,
    )


def _adapter_parameters_per_rank(model: Any, config: Any) -> float:
    """Counts what `lora.lora_config` adapts. The experts that one token passes through share the rank."""
    layers = [layer for layer in model.base_model.modules() if isinstance(layer, torch.nn.Linear)]
    count: float = sum(layer.in_features + layer.out_features for layer in layers)
    for name, weight in model.named_parameters():
        if ".experts." in name and weight.ndim == 3:
            experts, rows, columns = weight.shape
            count += experts * (rows + columns) / (getattr(config, "num_experts_per_tok", None) or 1)
    return count


def _activation_gigabytes(recipe: Recipe, config: Any, tokens_at_once: int) -> float:
    layers = 1 + config.num_hidden_layers / (_ACTIVATIONS_FOR_EACH_UNIT if recipe.activation_checkpointing else 1)
    return float(tokens_at_once * config.hidden_size * layers * _ACTIVATIONS_FOR_EACH_UNIT * _value_bytes(recipe)) / 1e9


def estimate(
    recipe: Recipe, stage: Stage, rows: Sequence[Json], config: Any, encoder: Encoder, devices: int
) -> CostEstimate:
    config = config.get_text_config()
    size = model_size(config)
    # The backward pass costs as much as two forward passes, and checkpointing repeats the forward pass.
    forward_passes = 4 if recipe.activation_checkpointing else 3
    if isinstance(stage, Rl):
        forward_passes += 2  # RL samples and scores first.
        prompts = [encoder.count(row["prompt"]) for row in rows]
        if size.shares_prompts and not stage.vllm:
            lengths = [prompt + stage.group * recipe.max_answer for prompt in prompts]
            sequences_at_once = 1
        else:
            lengths = [prompt + recipe.max_answer for prompt in prompts] * stage.group
            sequences_at_once = 1 if stage.vllm else stage.group
        with_loss = stage.group * recipe.max_answer * len(rows)
    else:
        lengths = [len(row["input_ids"]) for row in rows]
        with_loss = sum(label != NO_LOSS for row in rows for label in row["labels"])
        sequences_at_once = stage.micro_batch if isinstance(stage, Supervised) else 1
    steps = stage.steps_for(len(rows))
    epochs = steps * stage.batch / len(rows)
    attention = config.num_hidden_layers * config.hidden_size * sum(length**2 for length in lengths)
    # A forward pass takes two operations for each weight.
    operations = epochs * forward_passes * 2 * (size.active_parameters * sum(lengths) + attention)
    seconds = operations / (_peak_speed() * _SHARE_OF_PEAK * devices)
    activations = _activation_gigabytes(recipe, config, max(lengths) * sequences_at_once)
    return CostEstimate(
        rows=len(rows),
        steps=steps,
        tokens=round(epochs * sum(lengths)),
        tokens_with_loss=round(epochs * with_loss),
        gigabytes=round(size.gigabytes_in_training(recipe, devices) + activations, 2),
        hours=round(seconds / 3600, 3),
    )
