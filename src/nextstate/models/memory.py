"""What a model remembers of a sequence, and one forward pass that extends many such memories."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel

_NAME = "nextstate_memories"
_SPARE_ROOM, _FEW_TOKENS = 256, 32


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


def attention_for_any_length() -> Any:
    """Leaves out cuDNN's, which makes a new plan for every shape that it meets."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


@dataclass(eq=False)
class SequenceCache:
    tokens: list[int] = field(default_factory=list)
    layers: dict[int, Any] = field(default_factory=dict)
    """Each layer's keys and values, with room to grow. Cutting `tokens` short is all that it takes to forget."""
    native: Any = None
    """In their place, the cache of a model with unusual attention, which cannot be cut short."""

    def copy(self, length: int) -> "SequenceCache":
        return SequenceCache(self.tokens[:length], {at: kept[:length].clone() for at, kept in self.layers.items()})

    @property
    def size(self) -> int:
        return sum(kept.nbytes for kept in self.layers.values())

    def room(self, layer: int, fresh: Any) -> tuple[Any, Any]:
        """The place for these keys and values, and all of the layer's up to their end."""
        start, kept = len(self.tokens), self.layers.get(layer)
        end = start + fresh.shape[0]
        if kept is None or kept.shape[0] < end:
            grown = fresh.new_empty(end + _SPARE_ROOM, *fresh.shape[1:])
            if kept is not None:
                grown[:start] = kept[:start]
            kept = self.layers[layer] = grown
        return kept[start:end], kept[:end]


class PendingTokens(NamedTuple):
    memory: SequenceCache
    tokens: list[int]
    wanted: int
    """For how many of the last tokens to return logits."""


class _Group:
    """Readings that attend in one call, padded to the longest. Query heads that share their keys are laid end to
    end, which spares a copy of the keys for each."""

    def __init__(self, readings: Sequence[PendingTokens], sharing: int, like: Any) -> None:
        self._memories, self.lengths = [one.memory for one in readings], [len(one.tokens) for one in readings]
        counts, pasts = torch.tensor([self.lengths, [len(one.memory.tokens) for one in readings]]).unsqueeze(-1)
        asking, heard = torch.arange(max(self.lengths)), torch.arange(int((counts + pasts).max()))
        self._mask = None
        if self.lengths != [1]:
            is_later = heard.to(like.device) > (pasts + asking.minimum(counts - 1))[..., None].to(like.device)
            self._mask = like.new_zeros(is_later.shape).masked_fill(is_later, -torch.inf).repeat(1, sharing, 1)[:, None]
        if self.lengths[1:]:
            self._queries, self._keys = (
                (sizes.cumsum(0) - sizes + places.minimum(sizes - 1)).to(like.device)
                for sizes, places in ((counts, asking), (counts + pasts, heard))
            )
            self._unpadded = (asking < counts).flatten().nonzero()[:, 0].to(like.device)

    def attend(self, layer: int, queries: Any, pairs: Any, scale: float) -> Any:
        """Tokens are the first dimension of each tensor."""
        fresh = pairs.split(self.lengths)
        places, wholes = zip(*map(SequenceCache.room, self._memories, itertools.repeat(layer), fresh), strict=True)
        torch._foreach_copy_(places, fresh)
        is_padded = len(wholes) > 1
        queries = queries[self._queries] if is_padded else queries[None]
        keys, values = (torch.cat(wholes)[self._keys] if is_padded else wholes[0][None]).permute(2, 0, 3, 1, 4)
        rows, longest, heads, size = queries.shape
        folded = queries.transpose(1, 2).reshape(rows, keys.shape[1], -1, size)
        seen = torch.nn.functional.scaled_dot_product_attention(folded, keys, values, self._mask, scale=scale)
        seen = seen.reshape(rows, heads, longest, size).transpose(1, 2).flatten(0, 1)
        return seen[self._unpadded] if is_padded else seen


def _attend(module: Any, query: Any, key: Any, value: Any, mask: None, groups: Sequence[_Group], **options: Any) -> Any:
    """The sequences lie end to end, so the weights are read once for all."""
    lengths = [sum(group.lengths) for group in groups]
    queries, pairs = query[0].transpose(0, 1), torch.cat([key.to(value.dtype), value]).permute(2, 0, 1, 3).contiguous()
    parts = zip(groups, queries.to(value.dtype).split(lengths), pairs.split(lengths), strict=True)
    seen = [group.attend(module.layer_idx, asking, fresh, options["scaling"]) for group, asking, fresh in parts]
    return torch.cat(seen)[None], None


transformers.AttentionInterface.register(_NAME, _attend)


class Reader:
    def __init__(self, model: Any) -> None:
        config = model.config.get_text_config()
        self._model = model
        self._sharing = config.num_attention_heads // (
            getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        )
        self.can_forget = unusual_attention(model) is None and not hasattr(config, "kv_lora_rank")
        self.pads = model.device.type != "cpu"
        """A GPU copies keys sooner than it starts a call for each sequence. A CPU does not."""

    def read(self, readings: Sequence[PendingTokens]) -> Sequence[Any]:
        """The wanted logits of each reading."""
        with torch.no_grad(), attention_for_any_length():
            logits = self._together(readings) if self.can_forget else [*map(self._alone, readings)]
        for memory, tokens, _ in readings:
            memory.tokens += tokens
        return logits

    def _alone(self, reading: PendingTokens) -> Any:
        ids = torch.tensor([reading.tokens], device=self._model.device)
        output = self._model(input_ids=ids, cache=reading.memory.native, use_cache=True, logits_to_keep=1)
        reading.memory.native = output.cache
        return output.logits[0, -1:][: reading.wanted].float().cpu()

    def _together(self, readings: Sequence[PendingTokens]) -> Sequence[Any]:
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
                groups=list(self._groups(readings)),
            )
        return list(output.logits[0].float().cpu().split([wanted for *_, wanted in readings]))

    def _groups(self, readings: Sequence[PendingTokens]) -> Iterator[_Group]:
        """Of neighbours that are alike in length."""
        like = torch.empty(0, device=self._model.device, dtype=self._model.dtype)
        for is_short, alike in itertools.groupby(readings, lambda one: len(one.tokens) <= _FEW_TOKENS):
            for members in [[*alike]] if is_short and self.pads else zip(alike):
                yield _Group(members, self._sharing, like)

    @contextlib.contextmanager
    def _our_attention(self) -> Iterator[None]:
        """Only for one pass, since the model may be one that is being trained."""
        config = self._model.config.get_text_config()
        usual, config._attn_implementation = config._attn_implementation, _NAME
        try:
            yield
        finally:
            config._attn_implementation = usual
