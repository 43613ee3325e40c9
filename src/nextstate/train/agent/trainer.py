"""The loss on whole episodes: TRL's, without the passes that cannot change the gradient, and with ECHO's if asked."""

from collections.abc import Callable
from typing import Any

import torch

from nextstate.train.gspo import OrderedTrainer


class EpisodeTrainer(OrderedTrainer):
    """ECHO's loss (arXiv 2605.24517) comes from the pass that has already scored the environment's tokens."""

    def __init__(self, model: Any, echo: float, **options: Any) -> None:
        self._echo = echo
        super().__init__(model=model, **options)

    def _compute_loss(self, model: Any, inputs: Any) -> Any:
        if not self._echo:
            kept = inputs["advantages"] != 0
            kept[0] |= ~kept.any()  # The other processes wait for this one's pass.
            rows = {name: part[kept] for name, part in inputs.items() if getattr(part, "ndim", 0)}
            return super()._compute_loss(model, inputs | rows) * kept.float().mean()
        loss, told = super()._compute_loss(model, inputs), inputs["completion_mask"] * (1 - inputs["tool_mask"])
        surprise = -((self._log_probs * told).sum(-1) / told.sum(-1).clamp(min=1)).mean()
        self._metrics["train"]["echo_loss"].append(surprise.item())
        return loss + self._echo * surprise / self.current_gradient_accumulation_steps

    def _get_per_token_logps_and_entropies(
        self, model: Any, ids: Any, mask: Any, width: int, *others: Any, **options: Any
    ) -> tuple[Any, Any, Any]:
        """A group's episodes are often the same, token for token. Those in one micro-batch are scored once."""
        stock = super()._get_per_token_logps_and_entropies
        distinct, places = torch.stack([ids, mask]).unique(dim=1, return_inverse=True)
        # A CPU loses more to padding than it gains by one large pass. Several processes must make as many passes.
        parts = distinct.split(1, dim=1) if ids.is_cpu and self.accelerator.num_processes == 1 else [distinct]
        scored = [_trimmed(lambda *rows: stock(model, *rows, *others, **options), part, width) for part in parts]
        log_probs, entropies, balances = zip(*scored, strict=True)
        self._log_probs = torch.cat(log_probs)[places]
        return (
            self._log_probs,
            None if entropies[0] is None else torch.cat(entropies)[places],
            None if balances[0] is None else torch.stack(balances).mean(),
        )


def _trimmed(score: Callable[..., Any], rows: Any, width: int) -> tuple[Any, ...]:
    """Scores the last `width` columns, without those on either side that are padding in every row."""
    ids, mask = rows
    first, last = mask.any(0).nonzero()[[0, -1], 0].tolist()
    spare = ids.shape[1] - 1 - last
    *by_token, balance = score(ids[:, first : last + 1], mask[:, first : last + 1], width - spare)
    return *(None if one is None else torch.nn.functional.pad(one, (0, spare)) for one in by_token), balance
