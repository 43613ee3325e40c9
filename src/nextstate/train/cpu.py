"""Supervised steps on a CPU, where TRL would run the output layer at every position, with loss or without."""

from typing import Any

import torch
import trl

from nextstate.train.shared_prompt import only_at
from nextstate.train.tokens import NO_LOSS


class CpuTrainer(trl.SFTTrainer):  # type: ignore[misc]
    def __init__(self, model: Any, **options: Any) -> None:
        self._backbone = model.base_model
        super().__init__(model=model, **options)

    def compute_loss(self, model: Any, inputs: Any, num_items_in_batch: Any = None, **_: Any) -> Any:
        targets = torch.nn.functional.pad(inputs["labels"][:, 1:], (0, 1), value=NO_LOSS).flatten()
        given = {name: value for name, value in inputs.items() if name != "labels"}
        with only_at(self._backbone, has_loss := targets != NO_LOSS):
            output = model(
                **given, use_cache=False, **({"output_router_logits": True} if self.aux_loss_enabled else {})
            )
        loss = torch.nn.functional.cross_entropy(output.logits[0], targets[has_loss], reduction="sum")
        # The count is of all processes' tokens, and their gradients are then averaged.
        loss = loss * self.accelerator.num_processes / (num_items_in_batch or has_loss.sum())
        if not self.aux_loss_enabled:
            return loss
        self._metrics["train"]["aux_loss"].append(output.aux_loss.item())
        return loss + self.router_aux_loss_coef * output.aux_loss / self.current_gradient_accumulation_steps
