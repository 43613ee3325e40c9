"""The key-value cache of a sequence, and a forward pass that extends many such caches at once."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel

_NAME = "nextstate_caches"
_SPARE_ROOM = 256
_FEW_TOKENS = 32


def unusual_attention(model: Any) -> str | None:
    """Returns the reason why this model's attention cannot be replaced by ours, or None if it can."""
    config = model.config.get_text_config()
    layer_types = getattr(config, "layer_types", None) or []
    if not layer_types and getattr(config, "sliding_window", None):
        layer_types = ["sliding_attention"]
    if others := set(layer_types) - {"full_attention"}:
        return f"it has {' and '.join(sorted(others))} layers"
    if not model._supports_attention_backend or not model._supports_sdpa:
        return "its attention is not plain scaled dot-product attention"
    if getattr(config, "attn_logit_softcapping", None):
        return "it caps its attention's logits"
    return None


def attention_for_any_length() -> Any:
    """Returns a context without cuDNN's attention kernel, which makes a new plan for every shape."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


@dataclass(eq=False)
class SequenceCache:
    tokens: list[int] = field(default_factory=list)
    layers: dict[int, Any] = field(default_factory=dict)
    """Each layer's keys and values, with room to grow. To truncate the cache, shorten `tokens`."""
    native: Any = None
    """A model with unusual attention uses its own cache in place of `layers`. That one cannot be truncated."""

    def copy(self, length: int) -> "SequenceCache":
        layers = {layer: stored[:length].clone() for layer, stored in self.layers.items()}
        return SequenceCache(self.tokens[:length], layers)

    @property
    def size(self) -> int:
        return sum(stored.nbytes for stored in self.layers.values())

    def reserve(self, layer: int, new: Any) -> tuple[Any, Any]:
        """Returns two views: the slot for these new keys and values, and the whole layer up to that slot's end."""
        start = len(self.tokens)
        end = start + new.shape[0]
        stored = self.layers.get(layer)
        if stored is None or stored.shape[0] < end:
            grown = new.new_empty(end + _SPARE_ROOM, *new.shape[1:])
            if stored is not None:
                grown[:start] = stored[:start]
            stored = self.layers[layer] = grown
        return stored[start:end], stored[:end]


class PendingTokens(NamedTuple):
    cache: SequenceCache
    tokens: list[int]
    wanted: int
    """For how many of the last tokens to return logits."""


class _Group:
    """Sequences that attend in one call, padded to the longest.

    Query heads that share their keys are laid end to end, which spares a copy of the keys for each.
    """

    def __init__(self, batch: Sequence[PendingTokens], heads_per_key: int, like: Any) -> None:
        """`like` is a tensor with the model's device and dtype."""
        self._caches = [pending.cache for pending in batch]
        self.lengths = [len(pending.tokens) for pending in batch]
        new, past = torch.tensor([self.lengths, [len(cache.tokens) for cache in self._caches]]).unsqueeze(-1)
        query_slots = torch.arange(max(self.lengths))
        key_slots = torch.arange(int((new + past).max()))
        self._mask = None
        if self.lengths != [1]:
            query_positions = past + query_slots.minimum(new - 1)
            is_later = key_slots.to(like.device) > query_positions[..., None].to(like.device)
            mask = like.new_zeros(is_later.shape).masked_fill(is_later, -torch.inf)
            self._mask = mask.repeat(1, heads_per_key, 1)[:, None]
        if len(batch) > 1:
            self._queries = _padding_index(new, query_slots).to(like.device)
            self._keys = _padding_index(new + past, key_slots).to(like.device)
            self._unpadded = (query_slots < new).flatten().nonzero()[:, 0].to(like.device)

    def attend(self, layer: int, queries: Any, pairs: Any, scale: float) -> Any:
        """Caches the keys and values in `pairs`, and returns the attention's output. Tokens are the first dimension."""
        new = pairs.split(self.lengths)
        slots, cached = zip(*map(SequenceCache.reserve, self._caches, itertools.repeat(layer), new), strict=True)
        torch._foreach_copy_(slots, new)
        is_padded = len(cached) > 1
        queries = queries[self._queries] if is_padded else queries[None]
        keys, values = (torch.cat(cached)[self._keys] if is_padded else cached[0][None]).permute(2, 0, 3, 1, 4)
        rows, longest, heads, size = queries.shape
        folded = queries.transpose(1, 2).reshape(rows, keys.shape[1], -1, size)
        output = torch.nn.functional.scaled_dot_product_attention(folded, keys, values, self._mask, scale=scale)
        output = output.reshape(rows, heads, longest, size).transpose(1, 2).flatten(0, 1)
        return output[self._unpadded] if is_padded else output


def _padding_index(lengths: Any, slots: Any) -> Any:
    """Returns the index that turns sequences laid end to end into rows, each padded with its last token."""
    starts = lengths.cumsum(0) - lengths
    return starts + slots.minimum(lengths - 1)


def _attend(module: Any, query: Any, key: Any, value: Any, mask: None, groups: Sequence[_Group], **options: Any) -> Any:
    """Attends within each of the sequences. They lie end to end in one row, so the weights are read once for all."""
    lengths = [sum(group.lengths) for group in groups]
    queries = query[0].transpose(0, 1).to(value.dtype).split(lengths)
    pairs = torch.cat([key.to(value.dtype), value]).permute(2, 0, 1, 3).contiguous().split(lengths)
    outputs = [
        group.attend(module.layer_idx, group_queries, group_pairs, options["scaling"])
        for group, group_queries, group_pairs in zip(groups, queries, pairs, strict=True)
    ]
    return torch.cat(outputs)[None], None


transformers.AttentionInterface.register(_NAME, _attend)


class Reader:
    """Runs a model on the pending tokens of many sequences, and adds them to their caches."""

    def __init__(self, model: Any) -> None:
        config = model.config.get_text_config()
        self._model = model
        key_heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        self._heads_per_key = config.num_attention_heads // key_heads
        self.can_truncate = unusual_attention(model) is None and not hasattr(config, "kv_lora_rank")
        self.pads = model.device.type != "cpu"
        """On a GPU, one padded call is faster than a call for each sequence. On a CPU it is slower."""

    def read(self, batch: Sequence[PendingTokens]) -> Sequence[Any]:
        """Returns the wanted logits of each sequence."""
        with torch.no_grad(), attention_for_any_length():
            logits = self._together(batch) if self.can_truncate else [*map(self._alone, batch)]
        for cache, tokens, _ in batch:
            cache.tokens += tokens
        return logits

    def _alone(self, pending: PendingTokens) -> Any:
        ids = torch.tensor([pending.tokens], device=self._model.device)
        output = self._model(input_ids=ids, cache=pending.cache.native, use_cache=True, logits_to_keep=1)
        pending.cache.native = output.cache
        return output.logits[0, -1:][: pending.wanted].float().cpu()

    def _together(self, batch: Sequence[PendingTokens]) -> Sequence[Any]:
        ids: list[int] = []
        positions: list[int] = []
        kept: list[int] = []
        for cache, tokens, wanted in batch:
            ids += tokens
            positions += range(len(cache.tokens), len(cache.tokens) + len(tokens))
            kept += range(len(ids) - wanted, len(ids))
        device = self._model.device
        with self._our_attention():
            output = self._model(
                input_ids=torch.tensor([ids], device=device),
                position_ids=torch.tensor([positions], device=device),
                logits_to_keep=torch.tensor(kept, dtype=torch.long, device=device),
                use_cache=False,
                groups=list(self._groups(batch)),
            )
        return list(output.logits[0].float().cpu().split([wanted for *_, wanted in batch]))

    def _groups(self, batch: Sequence[PendingTokens]) -> Iterator[_Group]:
        """Puts neighbours with few pending tokens in one group, where padding pays. Any other is a group alone."""
        like = torch.empty(0, device=self._model.device, dtype=self._model.dtype)
        for is_short, neighbours in itertools.groupby(batch, lambda pending: len(pending.tokens) <= _FEW_TOKENS):
            if is_short and self.pads:
                yield _Group(list(neighbours), self._heads_per_key, like)
            else:
                yield from (_Group([pending], self._heads_per_key, like) for pending in neighbours)

    @contextlib.contextmanager
    def _our_attention(self) -> Iterator[None]:
        """Switches to our attention for one pass only, because the model may be one that is being trained."""
        config = self._model.config.get_text_config()
        usual = config._attn_implementation
        config._attn_implementation = _NAME
        try:
            yield
        finally:
            config._attn_implementation = usual
