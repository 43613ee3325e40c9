"""Muon for a model's hidden matrices, and AdamW for the rest.

`torch.optim.Muon` takes neither a mixture's stacked experts nor other weights, and a trainer has one optimizer.
"""

from typing import Any

import torch

_MOMENTUM, _ITERATIONS, _POLYNOMIAL = 0.95, 5, (3.4445, -4.775, 2.0315)
_SIZE_OF_AN_ADAM_STEP = 0.2


def orthogonalized(matrices: Any) -> Any:
    """Newton-Schulz: every singular value comes near 1."""
    a, b, c = _POLYNOMIAL
    is_tall = matrices.shape[-2] > matrices.shape[-1]
    x = (matrices.mT if is_tall else matrices) / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x.mT if is_tall else x


class Muon(torch.optim.AdamW):  # type: ignore[misc]
    def __init__(self, model: Any, learning_rate: float) -> None:
        kinds: dict[bool, list[Any]] = {True: [], False: []}
        for name, weight in model.named_parameters():
            is_hidden = weight.ndim > 1 and not any(part in name for part in ("embed", "lm_head", ".gate.", "conv"))
            kinds[is_hidden].append(weight)
        groups = [{"params": weights, "is_hidden": is_hidden} for is_hidden, weights in kinds.items()]
        super().__init__(groups, learning_rate, betas=(0.9, 0.95), weight_decay=0)

    def step(self, closure: None = None) -> None:
        hidden = self.param_groups[0]
        with torch.no_grad():
            for weight in (weight for weight in hidden["params"] if weight.grad is not None):
                # Under AdamW's names, which its loader expects.
                state = self.state[weight] or {"step": torch.zeros(()), "exp_avg": torch.zeros_like(weight)}
                momentum = state["exp_avg"].lerp_(weight.grad, 1 - _MOMENTUM)
                size = hidden["lr"] * _SIZE_OF_AN_ADAM_STEP * max(weight.shape[-2:]) ** 0.5
                weight.sub_(orthogonalized(weight.grad.lerp(momentum, _MOMENTUM)), alpha=size)
                self.state[weight], weight.grad = state, None
        super().step()
