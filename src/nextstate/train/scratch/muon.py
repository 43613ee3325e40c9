"""Muon for a model's hidden matrices, and AdamW for the rest.

`torch.optim.Muon` takes neither a mixture's stacked experts nor other weights, and a trainer has one optimizer.
"""

from typing import Any

import torch

_MOMENTUM = 0.95
_ITERATIONS = 5
_POLYNOMIAL = (3.4445, -4.775, 2.0315)
_SIZE_OF_AN_ADAM_STEP = 0.2


def orthogonalized(matrices: Any) -> Any:
    """Brings every singular value near 1, by the Newton-Schulz iteration."""
    a, b, c = _POLYNOMIAL
    is_tall = matrices.shape[-2] > matrices.shape[-1]
    x = (matrices.mT if is_tall else matrices) / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x.mT if is_tall else x


class Muon(torch.optim.AdamW):  # type: ignore[misc]
    def __init__(self, model: Any, learning_rate: float) -> None:
        hidden, others = [], []
        for name, weight in model.named_parameters():
            if weight.ndim > 1 and not any(part in name for part in ("embed", "lm_head", ".gate.", "conv")):
                hidden.append(weight)
            else:
                others.append(weight)
        groups = [{"params": hidden, "is_hidden": True}, {"params": others, "is_hidden": False}]
        super().__init__(groups, learning_rate, betas=(0.9, 0.95), weight_decay=0)

    def step(self, closure: None = None) -> None:
        hidden = self.param_groups[0]
        with torch.no_grad():
            for weight in hidden["params"]:
                if weight.grad is None:
                    continue
                # The state has AdamW's names, which its loader expects.
                state = self.state[weight] or {"step": torch.zeros(()), "exp_avg": torch.zeros_like(weight)}
                momentum = state["exp_avg"].lerp_(weight.grad, 1 - _MOMENTUM)
                size = hidden["lr"] * _SIZE_OF_AN_ADAM_STEP * max(weight.shape[-2:]) ** 0.5
                weight.sub_(orthogonalized(weight.grad.lerp(momentum, _MOMENTUM)), alpha=size)
                self.state[weight] = state
                weight.grad = None  # AdamW then skips this weight.
        super().step()
