"""Puts a LoRA adapter on a model. One adapter goes through all stages, and is never merged into what is trained."""

import logging
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from nextstate.models.adapters import ADAPTER, ADAPTER_CONFIG, base_of
from nextstate.train import weights
from nextstate.train.recipe import BaseRecipe, Lora

_log = logging.getLogger(__name__)


def lora_config(lora: Lora, model: Any) -> Any:
    """Targets every linear layer and every routed expert. The model may be on the meta device."""
    # A layer's experts are stacked in plain parameters, which `all-linear` finds only in some architectures.
    experts = set()
    for name, weight in model.named_parameters():
        if ".experts." in name and weight.ndim == 3:
            experts.add(name[name.rindex("experts.") :])
    # Each expert has an adapter of its own, and those that one token passes through share the rank.
    experts_per_token = getattr(model.config.get_text_config(), "num_experts_per_tok", None) or 1
    expert_rank = max(lora.rank // experts_per_token, 1)
    return peft.LoraConfig(
        r=lora.rank,
        lora_alpha=lora.alpha,
        target_modules="all-linear",
        target_parameters=sorted(experts) or None,
        rank_pattern=dict.fromkeys(experts, expert_rank),
        alpha_pattern=dict.fromkeys(experts, lora.alpha * expert_rank / lora.rank),
        task_type="CAUSAL_LM",
    )


def load_with_adapter(source: str | Path, recipe: BaseRecipe, checkpoint: Path | None) -> Any:
    """Returns the model to train, with the adapter that `source` was trained with, or else with a new one."""
    assert recipe.lora
    base = base_of(source)
    model = weights.load_for_training(base or source, recipe)
    if checkpoint and (checkpoint / ADAPTER_CONFIG).is_file():
        # The optimizer's saved state fits only an adapter of the checkpoint's own shape.
        adapted = peft.PeftModel.from_pretrained(model, checkpoint, is_trainable=True)
    elif base:
        adapted = peft.PeftModel.from_pretrained(model, Path(source, ADAPTER), is_trainable=True)
    else:
        adapted = peft.get_peft_model(model, lora_config(recipe.lora, model))
    config = adapted.active_peft_config
    if (config.r, config.lora_alpha) != (recipe.lora.rank, recipe.lora.alpha):
        _log.warning("The adapter of %s keeps its rank %d and alpha %d.", source, config.r, config.lora_alpha)
    origin = Path(base or source)
    config.base_model_name_or_path = str(origin.resolve()) if origin.is_dir() else str(base or source)
    return adapted


def load_merged(adapter: Path) -> Any:
    """Returns the adapter's base in float32, with the adapter merged into it."""
    base = peft.PeftConfig.from_pretrained(str(adapter)).base_model_name_or_path
    model = weights.load(transformers.AutoModelForCausalLM, base, dtype=torch.float32)
    return peft.PeftModel.from_pretrained(model, adapter, torch_device="cpu").merge_and_unload()
