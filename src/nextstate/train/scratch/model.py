"""A small untrained model, and a tokenizer of its own."""

from collections.abc import Iterable
from typing import Any

import tokenizers
import transformers

from nextstate.train.recipe import Scratch
from nextstate.train.scratch.induction import has_room_for_induction, wire_induction

_PAD = "<|endoftext|>"
_END = "<|im_end|>"
_SPECIAL = [_PAD, "<|im_start|>", _END]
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


def train_tokenizer(texts: Iterable[str], size: int) -> Any:
    """Trains a byte-level BPE tokenizer.

    Each digit is a token, and so is the space before a name, address or path. These are then the same tokens in prose
    as between quotes, so the model can copy them.
    """
    splitting = tokenizers.pre_tokenizers
    model = tokenizers.Tokenizer(tokenizers.models.BPE())
    apart = splitting.Split(tokenizers.Regex(r"\p{N}| (?=\p{Lu}|\S*[@_./]\w)"), "isolated")
    model.pre_tokenizer = splitting.Sequence([apart, splitting.ByteLevel(add_prefix_space=False)])
    model.decoder = tokenizers.decoders.ByteLevel()
    options: dict[str, Any] = {
        "special_tokens": _SPECIAL,
        "initial_alphabet": splitting.ByteLevel.alphabet(),
        "show_progress": False,
    }
    model.train_from_iterator(texts, tokenizers.trainers.BpeTrainer(vocab_size=size - len(_TAGS), **options))
    model.add_tokens(_TAGS)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=model, eos_token=_END, pad_token=_PAD, chat_template=_CHATML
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
    by_architecture: dict[str, dict[str, Any]] = {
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
        rope_theta=1e6,
        tie_word_embeddings=True,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
        **by_architecture[shape.architecture],
    )


def untrained_model(config: Any, seed: int) -> Any:
    transformers.set_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(config)
    if has_room_for_induction(config):
        wire_induction(model)
    return model
