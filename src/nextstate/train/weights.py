"""Loads and saves the models and tokenizers of a run."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import torch
import transformers

from nextstate.agents.policy import Template
from nextstate.core.errors import InputError
from nextstate.core.files import new_folder
from nextstate.models.adapters import ADAPTER, has_adapter, load_with_update
from nextstate.models.precision import dtype_for_use, gpu_has_bfloat16
from nextstate.train.recipe import BaseRecipe


class SavedCard(Protocol):
    """Settings that are saved beside a model, and say how to prompt it."""

    def save(self, folder: Path) -> None: ...


def load(loader: Any, name: str | Path, **options: Any) -> Any:
    try:
        return loader.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise InputError(
            f'"{name}" cannot be loaded ({str(error).splitlines()[0]}). Give a Hub id or a folder.'
        ) from error


def load_for_training(name: str | Path, recipe: BaseRecipe) -> Any:
    """Weights that are updated, or have an adapter merged in, stay in float32. That keeps small steps."""
    dtype = torch.bfloat16 if recipe.lora and gpu_has_bfloat16() and not has_adapter(name) else torch.float32
    return load(transformers.AutoModelForCausalLM, name, dtype=dtype)


def load_for_use(name: str | Path, device: Any) -> Any:
    def load_as(source: str | Path, dtype: Any) -> Any:
        return load(transformers.AutoModelForCausalLM, source, dtype=dtype)

    dtype = dtype_for_use(load(transformers.AutoConfig, name))
    return load_with_update(name, dtype, load_as).to(device).eval()


def load_tokenizer(name: str | Path, *, thinking: bool = False) -> Any:
    """If the chat template has a switch for thinking, `thinking` becomes its default, which a saved model keeps."""
    tokenizer = load(transformers.AutoTokenizer, name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    template = tokenizer.chat_template
    if isinstance(template, str) and "enable_thinking" in template:
        original = template.removeprefix(_thinking_default(True)).removeprefix(_thinking_default(False))
        tokenizer.chat_template = _thinking_default(thinking) + original
    return tokenizer


def _thinking_default(thinking: bool) -> str:
    value = "true" if thinking else "false"
    return "{% if enable_thinking is not defined %}{% set enable_thinking = " + value + " %}{% endif %}"


def stop_at_end_of_turn(model: Any, tokenizer: Any) -> None:
    """A base model stops only at the end of a document, and training teaches it the chat template's end of a turn."""
    stops = model.generation_config.eos_token_id
    if not isinstance(stops, list):
        stops = [] if stops is None else [stops]
    if (end_of_turn := Template(tokenizer).end_of_turn) not in stops:
        model.generation_config.eos_token_id = [*stops, end_of_turn]


def require_context(config: Any, key: str, context: int) -> None:
    longest = getattr(config.get_text_config(), "max_position_embeddings", context)
    if context > longest:
        raise InputError(f"`{key}` is {context}, and the model reads {longest} tokens at most.")


@contextlib.contextmanager
def evaluating(model: Any) -> Iterator[None]:
    was_training = model.training
    model.eval()
    try:
        yield
    finally:
        model.train(was_training)


def save(model: Any, tokenizer: Any, card: SavedCard, folder: Path, adapter: Path | None = None) -> None:
    """Saves an ordinary Hugging Face folder, which appears only once it is complete."""
    model.config.use_cache = True
    stop_at_end_of_turn(model, tokenizer)
    with new_folder(folder) as draft:
        model.save_pretrained(draft)
        if adapter:
            shutil.copytree(adapter, draft / ADAPTER)
        # safetensors makes files that only their owner can read, and a server often runs as another user.
        for shard in draft.rglob("*.safetensors"):
            shutil.copymode(draft / "config.json", shard)
        tokenizer.save_pretrained(draft)
        card.save(draft)
