"""Starting weights with which an untrained Qwen3 can copy from its context.

Replies and tool calls are mostly copies, and from random weights the circuit for that (an induction head) takes a CPU
hours to form. It is set by hand here, and trained like any other weights.

The residual stream starts as four blocks, each as wide as a head. Blocks 0 and 1 hold the token, and one constant.
Two heads of the first layer put the two tokens before it in blocks 2 and 3. Two heads of the second find the position
whose earlier tokens are the latest ones, and copy the token that stands there.
"""

from typing import Any

import torch

_BLOCKS = 4
_HEADS = 2
_TOKEN_SIZE, _WEIGHT_SIZE = 0.25, 2.0
"""Both are large beside random weights, so that the first steps do not wash the circuit out."""
_FAST_PAIRS, _SLOW_PAIRS = 6, 8
"""How many of a head's rotary pairs tell neighbours apart, and how many hardly turn over a whole context."""
_SHARPNESS_BY_POSITION, _SHARPNESS_BY_TOKEN = 4.0, 2.6


def has_room_for_induction(config: Any) -> bool:
    is_plain = config.model_type in ("qwen3", "qwen3_moe")
    return is_plain and config.num_hidden_layers > 1 and config.num_attention_heads >= _BLOCKS


@torch.no_grad()  # type: ignore[untyped-decorator]
def wire_induction(model: Any) -> None:
    body = model.base_model
    size = model.config.head_dim
    first, second = (layer.self_attn for layer in body.layers[:2])
    constant = 2 * size - 1
    pairs = torch.arange(size) % (size // 2)
    fast = (pairs < _FAST_PAIRS).nonzero()[:, 0]
    slow = (pairs >= size // 2 - _SLOW_PAIRS).nonzero()[:, 0]
    body.embed_tokens.weight[:, :constant].normal_(0, _TOKEN_SIZE)
    body.embed_tokens.weight[:, constant] = 3 * _TOKEN_SIZE
    body.norm.weight.fill_(0.1 / _TOKEN_SIZE)

    queries, keys = _reserve(first, fast, _SHARPNESS_BY_POSITION)
    for head in range(_HEADS):
        angles = (head + 1) * body.rotary_emb.inv_freq[:_FAST_PAIRS]
        queries[head, fast[:_FAST_PAIRS], constant] = _WEIGHT_SIZE
        keys[head, fast, constant] = _WEIGHT_SIZE * torch.cat([angles.cos(), angles.sin()])
        _carry(first, head, source=0, target=2 + head, gain=0.8)

    queries, keys = _reserve(second, slow, _SHARPNESS_BY_TOKEN)
    # Three quarters of a match rest on the latest token, and the rest on the one before it.
    is_earlier = torch.arange(len(slow)) >= len(slow) * 3 // 4
    for head in range(_HEADS):
        features = head * len(slow) + torch.arange(len(slow))
        queries[head, slow, features + size * torch.where(is_earlier, 2, 0)] = _WEIGHT_SIZE
        keys[head, slow, features + size * torch.where(is_earlier, 3, 2)] = _WEIGHT_SIZE
        _carry(second, head, source=head, target=head, gain=1.5)


def _reserve(attention: Any, dimensions: Any, sharpness: float) -> tuple[Any, Any]:
    """Empties the first heads' queries and keys. All heads share one norm, so the others give up these dimensions."""
    emptied = []
    for projection, norm in ((attention.q_proj, attention.q_norm), (attention.k_proj, attention.k_norm)):
        by_head = projection.weight.unflatten(0, (-1, attention.head_dim))
        by_head[:_HEADS] = 0
        by_head[:, dimensions] = 0
        norm.weight[dimensions] = sharpness
        emptied.append(by_head)
    return emptied[0], emptied[1]


def _carry(attention: Any, head: int, source: int, target: int, gain: float) -> None:
    """Makes the head read the block `source` at the position that it attends to, and write it to `target`."""
    size = attention.head_dim
    identity = torch.eye(size)
    values = attention.v_proj.weight.split(size)[head]
    outputs = attention.o_proj.weight.split(size, dim=1)[head]
    values.zero_().split(size, dim=1)[source].copy_(identity)
    outputs.zero_().split(size)[target].copy_(gain * _TOKEN_SIZE * identity)
