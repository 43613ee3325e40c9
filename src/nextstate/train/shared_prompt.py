"""One pass over a prompt for a whole group of answers, in generation and in the loss.

The group is one sequence: the prompt, and then the answers. Each answer's token sees the prompt and its own answer,
so there is one set of keys and values for the prompt and no copy of it.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch
import transformers
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from nextstate.models.memory import unusual_attention

_NAME = "shared_prompt"


def _attend(module: Any, query: Any, key: Any, value: Any, mask: Any, shared_prompt: Any = None, **options: Any) -> Any:
    """`shared_prompt` says which keys each of the last queries may see. The queries before them are plainly causal."""
    if shared_prompt is None:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    prompt = query.shape[2] - shared_prompt.shape[0]
    # Query heads that share their keys are laid end to end, which spares a copy of the keys for each.
    batch, heads, _, size = query.shape
    repeats = heads // key.shape[1]
    folded = query[:, :, prompt:].reshape(batch, key.shape[1], -1, size)
    answers = torch.nn.functional.scaled_dot_product_attention(
        folded, key, value, shared_prompt.repeat(repeats, 1), options.get("dropout", 0.0), scale=options.get("scaling")
    )
    answers = answers.reshape(batch, heads, -1, value.shape[-1]).transpose(1, 2)
    if not prompt:
        return answers.contiguous(), None
    before, _ = sdpa_attention_forward(module, *(part[:, :, :prompt] for part in (query, key, value)), None, **options)
    return torch.cat([before, answers], dim=1), None


transformers.AttentionInterface.register(_NAME, _attend)
transformers.AttentionMaskInterface.register(_NAME, sdpa_mask)


def enable_sharing(model: Any) -> str | None:
    """Returns the reason where the architecture cannot share a prompt."""
    if reason := unusual_attention(model):
        return reason
    model.set_attn_implementation(_NAME)
    return None


def _visible(owners: Any, queries: int) -> Any:
    """`owners` has -1 for each token of the prompt, and an answer's number for each of its tokens."""
    places = torch.arange(len(owners), device=owners.device)
    return (owners < 0) | ((owners == owners[-queries:, None]) & (places <= places[-queries:, None]))


@contextlib.contextmanager
def only_at(backbone: Any, positions: Any) -> Iterator[None]:
    """Keeps all other positions from the output layer, which for a small model is most of the work."""

    def trim(module: Any, inputs: Any, output: Any) -> None:
        output.last_hidden_state = output.last_hidden_state.flatten(0, 1)[None, positions]

    with backbone.register_forward_hook(trim):
        yield


def score_group(model: Any, backbone: Any, prompt: Any, answers: Any, mask: Any, **options: Any) -> Any:
    """TRL's fused output for the answers' tokens, in the order of `answers[mask]`."""
    count, length = answers.shape
    # The prompt's last token opens every answer, since it is the one that predicts the first of theirs.
    shifted = torch.cat([prompt[-1:].expand(count, 1), answers[:, :-1]], dim=1)
    places, numbers = torch.arange(length, device=mask.device), torch.arange(count, device=mask.device)
    opening = torch.arange(len(prompt) - 1, device=mask.device)
    ids = torch.cat([prompt[:-1], shifted[mask]])[None]
    positions = torch.cat([opening, (len(opening) + places).expand(count, -1)[mask]])
    owners = torch.cat([torch.full_like(opening, -1), numbers[:, None].expand(-1, length)[mask]])
    labels = answers[mask][None]
    with only_at(backbone, slice(-labels.shape[1], None)):
        return model(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            position_ids=positions[None],
            shared_prompt=_visible(owners, labels.shape[1]),
            shift_labels=labels,
            fused_lm_head=True,
            **options,
        )


def sample_group(
    model: Any,
    prompt: Sequence[int],
    count: int,
    limit: int,
    stops: Collection[int],
    pick: Callable[[Any], Any],
    is_wanted: Callable[[bool], bool] = bool,
) -> list[list[int]]:
    """`pick` draws a token from each row of logits. `is_wanted` can keep the loop in step with other processes."""
    ids = torch.tensor([prompt], device=model.device)
    output = model(input_ids=ids, use_cache=True, logits_to_keep=1)
    logits, owners = output.logits[0].expand(count, -1), torch.full_like(ids[0], -1)
    answers: list[list[int]] = [[] for _ in range(count)]
    going = list(range(count))
    for step in range(limit):
        for number, token in zip(going, pick(logits).tolist(), strict=False):
            answers[number].append(token)
        going = [number for number in going if answers[number][-1] not in stops]
        if not is_wanted(bool(going)) or step == limit - 1:
            break
        ids = torch.tensor([[answers[number][-1] for number in going or [0]]], device=model.device)
        owners = torch.cat([owners, torch.tensor(going or [0], device=model.device)])
        output = model(
            input_ids=ids,
            position_ids=torch.full_like(ids, len(prompt) + step),
            cache=output.cache,
            use_cache=True,
            shared_prompt=_visible(owners, ids.shape[1]),
        )
        logits = output.logits[0]
    return answers
