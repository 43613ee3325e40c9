"""What a model remembers of a sequence, and one forward pass that extends many such memories."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
import transformers

_NAME = "nextstate_memories"
_SPARE_ROOM = 256


def unusual_attention(model: Any) -> str | None:
    """Why this model's attention cannot be replaced by ours."""
    config = model.config.get_text_config()
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * bool(getattr(config, "sliding_window", 0))
    if others := set(kinds) - {"full_attention"}:
        return f"it has {' and '.join(sorted(others))} layers"
    if not model._supports_attention_backend or not model._supports_sdpa:
        return "its attention is not plain scaled dot-product attention"
    if getattr(config, "attn_logit_softcapping", None):
        return "it caps its attention's logits"
    return None


@dataclass(eq=False)
class Memory:
    tokens: list[int] = field(default_factory=list)
    layers: dict[int, Any] = field(default_factory=dict)
    """Each layer's keys and values, with room to grow. Cutting `tokens` short is all that it takes to forget."""
    native: Any = None
    """In their place, the cache of a model with unusual attention, which cannot be cut short."""

    def copy(self, length: int) -> "Memory":
        return Memory(self.tokens[:length], {at: kept[..., :length, :].clone() for at, kept in self.layers.items()})

    @property
    def size(self) -> int:
        return sum(kept.nbytes for kept in self.layers.values())

    def extend(self, layer: int, fresh: Any) -> Any:
        start, kept = len(self.tokens), self.layers.get(layer)
        end = start + fresh.shape[-2]
        if kept is None or kept.shape[-2] < end:
            grown = fresh.new_empty(*fresh.shape[:-2], end + _SPARE_ROOM, fresh.shape[-1])
            if kept is not None:
                grown[..., :start, :] = kept[..., :start, :]
            kept = self.layers[layer] = grown
        kept[..., start:end, :] = fresh
        return kept[..., :end, :]


class Reading(NamedTuple):
    memory: Memory
    tokens: list[int]
    wanted: int
    """For how many of the last tokens to return logits."""


def _attend(module: Any, query: Any, key: Any, value: Any, mask: None, memories: Any, **options: Any) -> Any:
    """The sequences lie end to end, so the weights are read once for all and nothing is padded."""
    _, heads, _, size = query.shape
    lengths, parts = [length for _, length, _ in memories], []
    pairs = torch.stack([key, value]).split(lengths, dim=-2)
    for (memory, length, visible), own, fresh in zip(memories, query.split(lengths, dim=2), pairs, strict=True):
        keys, values = memory.extend(module.layer_idx, fresh)
        # Query heads that share their keys are laid end to end, which spares a copy of the keys for each.
        folded = own.reshape(1, key.shape[1], -1, size)
        seen = torch.nn.functional.scaled_dot_product_attention(folded, keys, values, visible, scale=options["scaling"])
        parts.append(seen.reshape(1, heads, length, size))
    return torch.cat(parts, dim=2).transpose(1, 2), None


transformers.AttentionInterface.register(_NAME, _attend)


class Reader:
    def __init__(self, model: Any) -> None:
        config = model.config.get_text_config()
        self._model = model
        self._sharing = config.num_attention_heads // (
            getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        )
        self.can_forget = unusual_attention(model) is None and not hasattr(config, "kv_lora_rank")

    def read(self, readings: Sequence[Reading]) -> Sequence[Any]:
        """The wanted logits of each reading."""
        with torch.no_grad():
            logits = self._together(readings) if self.can_forget else [*map(self._alone, readings)]
        for memory, tokens, _ in readings:
            memory.tokens += tokens
        return logits

    def _alone(self, reading: Reading) -> Any:
        ids = torch.tensor([reading.tokens], device=self._model.device)
        output = self._model(input_ids=ids, cache=reading.memory.native, use_cache=True, logits_to_keep=1)
        reading.memory.native = output.cache
        return output.logits[0, -1:][: reading.wanted].float().cpu()

    def _together(self, readings: Sequence[Reading]) -> Sequence[Any]:
        ids, places, kept = list[int](), list[int](), list[int]()
        for memory, tokens, wanted in readings:
            ids += tokens
            places += range(len(memory.tokens), len(memory.tokens) + len(tokens))
            kept += range(len(ids) - wanted, len(ids))
        device = self._model.device
        with self._our_attention():
            output = self._model(
                input_ids=torch.tensor([ids], device=device),
                position_ids=torch.tensor([places], device=device),
                logits_to_keep=torch.tensor(kept, dtype=torch.long, device=device),
                use_cache=False,
                memories=[(memory, len(tokens), self._visible(memory, len(tokens))) for memory, tokens, _ in readings],
            )
        return list(output.logits[0].float().cpu().split([wanted for *_, wanted in readings]))

    def _visible(self, memory: Memory, count: int) -> Any:
        if count == 1:
            return None
        shape, like = (count, len(memory.tokens) + count), {"device": self._model.device, "dtype": self._model.dtype}
        return torch.full(shape, -torch.inf, **like).triu(len(memory.tokens) + 1).repeat(self._sharing, 1)

    @contextlib.contextmanager
    def _our_attention(self) -> Iterator[None]:
        """Only for one pass, since the model may be one that is being trained."""
        config = self._model.config.get_text_config()
        usual, config._attn_implementation = config._attn_implementation, _NAME
        try:
            yield
        finally:
            config._attn_implementation = usual
