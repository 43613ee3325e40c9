"""Where a run's model comes from, and how a stage leaves it."""

import contextlib
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

from nextstate.core.errors import InputError
from nextstate.train.recipe import Recipe, Scratch

_END, _SPECIAL = "<|im_end|>", ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
_TAGS = ["<think>", "</think>", "<predicted_observation>", "</predicted_observation>"]
_CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_HEAD_SIZE = 32


def load(loader: Any, name: str | Path, **options: Any) -> Any:
    try:
        return loader.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise InputError(
            f'"{name}" cannot be loaded ({str(error).splitlines()[0]}). Give a Hub id or a folder.'
        ) from error


def has_bfloat16() -> bool:
    return bool(torch.cuda.is_available() and torch.cuda.is_bf16_supported())


def load_for_training(name: str | Path, recipe: Recipe) -> Any:
    """Weights that are updated stay in float32, in which small steps are not rounded away."""
    dtype = torch.bfloat16 if recipe.lora and has_bfloat16() else torch.float32
    return load(transformers.AutoModelForCausalLM, name, dtype=dtype)


@contextlib.contextmanager
def evaluating(model: Any) -> Iterator[None]:
    was_training = model.training
    model.eval()
    try:
        yield
    finally:
        model.train(was_training)


def train_tokenizer(texts: Iterable[str], size: int) -> Any:
    """Byte-level, and with every digit apart, so that a number can be copied."""
    splitting, model = tokenizers.pre_tokenizers, tokenizers.Tokenizer(tokenizers.models.BPE())
    model.pre_tokenizer = splitting.Sequence([splitting.Digits(True), splitting.ByteLevel(add_prefix_space=False)])
    model.decoder = tokenizers.decoders.ByteLevel()
    options: dict[str, Any] = {
        "special_tokens": _SPECIAL,
        "initial_alphabet": splitting.ByteLevel.alphabet(),
        "show_progress": False,
    }
    model.train_from_iterator(texts, tokenizers.trainers.BpeTrainer(vocab_size=size - len(_TAGS), **options))
    model.add_tokens(_TAGS)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=model, eos_token=_END, pad_token=_SPECIAL[0], chat_template=_CHATML
    )


def scratch_config(shape: Scratch, tokenizer: Any, context: int) -> Any:
    heads = shape.width // _HEAD_SIZE
    hybrid = {
        "full_attention_interval": 2,
        "shared_expert_intermediate_size": shape.width,
        **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), _HEAD_SIZE),
        **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), heads),
    }
    return transformers.AutoConfig.for_model(
        shape.architecture,
        vocab_size=len(tokenizer),
        hidden_size=shape.width,
        num_hidden_layers=shape.layers,
        num_attention_heads=heads,
        num_key_value_heads=heads,
        head_dim=_HEAD_SIZE,
        num_experts=shape.experts,
        num_experts_per_tok=2,
        moe_intermediate_size=shape.width,
        router_aux_loss_coef=0.01,
        max_position_embeddings=context,
        tie_word_embeddings=True,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
        **({"norm_topk_prob": True} if shape.architecture == "qwen3_moe" else hybrid),
    )


def save(model: Any, tokenizer: Any, recipe: Recipe, folder: Path, weights: Any = None) -> None:
    """An ordinary Hugging Face folder, which appears only once it is whole."""
    draft = folder.with_name(f".{folder.name}.tmp")
    shutil.rmtree(draft, ignore_errors=True)
    model.config.use_cache = True
    model.save_pretrained(draft, state_dict=weights)
    tokenizer.save_pretrained(draft)
    recipe.card.save(draft)
    draft.rename(folder)
