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

from nextstate.models.kv_cache import unusual_attention

_NAME = "shared_prompt"


def _attend(module: Any, query: Any, key: Any, value: Any, mask: Any, shared_prompt: Any = None, **options: Any) -> Any:
    """`shared_prompt` says which keys each of the last queries may see. The queries before them are plainly causal."""
    if shared_prompt is None:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    prompt_length = query.shape[2] - shared_prompt.shape[0]
    # Query heads that share their keys are laid end to end, which spares a copy of the keys for each.
    batch, heads, _, size = query.shape
    repeats = heads // key.shape[1]
    folded = query[:, :, prompt_length:].reshape(batch, key.shape[1], -1, size)
    answers = torch.nn.functional.scaled_dot_product_attention(
        folded, key, value, shared_prompt.repeat(repeats, 1), options.get("dropout", 0.0), scale=options.get("scaling")
    )
    answers = answers.reshape(batch, heads, -1, value.shape[-1]).transpose(1, 2)
    if not prompt_length:
        return answers.contiguous(), None
    prompt_parts = [part[:, :, :prompt_length] for part in (query, key, value)]
    before, _ = sdpa_attention_forward(module, *prompt_parts, None, **options)
    return torch.cat([before, answers], dim=1), None


transformers.AttentionInterface.register(_NAME, _attend)
transformers.AttentionMaskInterface.register(_NAME, sdpa_mask)


def enable_sharing(model: Any) -> str | None:
    """Switches the model to this module's attention. If its architecture does not allow that, returns the reason."""
    if reason := unusual_attention(model):
        return reason
    model.set_attn_implementation(_NAME)
    return None


def _visible(owners: Any, queries: int) -> Any:
    """Returns the mask of the keys that each of the last `queries` tokens may see.

    `owners` has -1 for each token of the prompt, and an answer's number for each of its tokens.
    """
    offsets = torch.arange(len(owners), device=owners.device)
    return (owners < 0) | ((owners == owners[-queries:, None]) & (offsets <= offsets[-queries:, None]))


@contextlib.contextmanager
def logits_only_at(backbone: Any, positions: Any) -> Iterator[None]:
    """Keeps all other positions from the output layer, which for a small model is most of the work."""

    def trim(module: Any, inputs: Any, output: Any) -> None:
        output.last_hidden_state = output.last_hidden_state.flatten(0, 1)[None, positions]

    with backbone.register_forward_hook(trim):
        yield


def score_group(model: Any, backbone: Any, prompt: Any, answers: Any, mask: Any, **options: Any) -> Any:
    """Scores all answers in one pass, and returns TRL's fused output in the order of `answers[mask]`."""
    count, length = answers.shape
    # The prompt's last token opens every answer, since it is the one that predicts each answer's first token.
    shifted = torch.cat([prompt[-1:].expand(count, 1), answers[:, :-1]], dim=1)
    offsets = torch.arange(length, device=mask.device)
    numbers = torch.arange(count, device=mask.device)
    opening = torch.arange(len(prompt) - 1, device=mask.device)
    ids = torch.cat([prompt[:-1], shifted[mask]])[None]
    positions = torch.cat([opening, (len(opening) + offsets).expand(count, -1)[mask]])
    owners = torch.cat([torch.full_like(opening, -1), numbers[:, None].expand(-1, length)[mask]])
    labels = answers[mask][None]
    with logits_only_at(backbone, slice(-labels.shape[1], None)):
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
    should_continue: Callable[[bool], bool] = bool,
) -> list[list[int]]:
    """Samples `count` answers to one prompt.

    `pick` draws a token from each row of logits. `should_continue` is told whether any answer is unfinished, and can
    keep the loop in step with other processes.
    """
    ids = torch.tensor([prompt], device=model.device)
    output = model(input_ids=ids, use_cache=True, logits_to_keep=1)
    logits = output.logits[0].expand(count, -1)
    owners = torch.full_like(ids[0], -1)
    answers: list[list[int]] = [[] for _ in range(count)]
    unfinished = list(range(count))
    for step in range(limit):
        for number, token in zip(unfinished, pick(logits).tolist(), strict=False):
            answers[number].append(token)
        unfinished = [number for number in unfinished if answers[number][-1] not in stops]
        if not should_continue(bool(unfinished)) or step == limit - 1:
            break
        # A process that has finished still makes the pass, with a token whose result is not used.
        extended = unfinished or [0]
        ids = torch.tensor([[answers[number][-1] for number in extended]], device=model.device)
        owners = torch.cat([owners, torch.tensor(extended, device=model.device)])
        output = model(
            input_ids=ids,
            position_ids=torch.full_like(ids, len(prompt) + step),
            cache=output.cache,
            use_cache=True,
            shared_prompt=_visible(owners, ids.shape[1]),
        )
        logits = output.logits[0]
    return answers
