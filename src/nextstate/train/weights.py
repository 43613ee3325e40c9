"""Where a run's model comes from, and how a stage leaves it."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

import tokenizers
import torch
import transformers

from nextstate.core.errors import InputError
from nextstate.core.files import new_folder
from nextstate.train.recipe import Learner, Scratch

_END, _SPECIAL = "<|im_end|>", ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
_TAGS = [f"<{end}{tag}>" for tag in ("think", "predicted_observation", "tool_call") for end in ("", "/")]
# A model from scratch learns its tools from examples, so it is told only their names.
_CHATML = (
    "{% if tools %}<|im_start|>tools\n{{ tools | map(attribute='function.name') | join(' ') }}<|im_end|>\n{% endif %}"
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}"
    "{% for call in message.tool_calls or [] %}"
    "<tool_call>{{ call.function | tojson(separators=(',', ':')) }}</tool_call>{% endfor %}"
    "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_HEAD_SIZE = 32


class Card(Protocol):
    """Tells how a checkpoint is to be used."""

    def save(self, folder: Path) -> None: ...


def load(loader: Any, name: str | Path, **options: Any) -> Any:
    try:
        return loader.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise InputError(
            f'"{name}" cannot be loaded ({str(error).splitlines()[0]}). Give a Hub id or a folder.'
        ) from error


def has_bfloat16() -> bool:
    return bool(torch.cuda.is_available() and torch.cuda.is_bf16_supported())


def load_for_training(name: str | Path, learner: Learner) -> Any:
    """Weights that are updated stay in float32, in which small steps are not rounded away."""
    dtype = torch.bfloat16 if learner.lora and has_bfloat16() else torch.float32
    return load(transformers.AutoModelForCausalLM, name, dtype=dtype)


def load_for_use(name: str | Path, device: Any) -> Any:
    dtype = torch.bfloat16 if has_bfloat16() else torch.float32
    return load(transformers.AutoModelForCausalLM, name, dtype=dtype).to(device).eval()


def load_tokenizer(name: str | Path) -> Any:
    tokenizer = load(transformers.AutoTokenizer, name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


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
    experts = {
        "num_experts": shape.experts,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": shape.width,
        "router_aux_loss_coef": 0.01,
    }
    own: dict[str, dict[str, Any]] = {
        "qwen3": {"intermediate_size": 3 * shape.width},
        "qwen3_moe": experts | {"norm_topk_prob": True},
        "qwen3_5_moe_text": experts | hybrid,
    }
    return transformers.AutoConfig.for_model(
        shape.architecture,
        vocab_size=len(tokenizer),
        hidden_size=shape.width,
        num_hidden_layers=shape.layers,
        num_attention_heads=heads,
        num_key_value_heads=heads,
        head_dim=_HEAD_SIZE,
        max_position_embeddings=context,
        tie_word_embeddings=True,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
        **own[shape.architecture],
    )


def save(model: Any, tokenizer: Any, card: Card, folder: Path) -> None:
    """An ordinary Hugging Face folder, which appears only once it is whole."""
    model.config.use_cache = True
    with new_folder(folder) as draft:
        model.save_pretrained(draft)
        tokenizer.save_pretrained(draft)
        card.save(draft)
