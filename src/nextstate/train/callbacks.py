"""The trainer's callbacks. One reports progress and the experts' load, and one stops a run that has collapsed."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from nextstate.core.errors import NextstateError

_BATCHES_CUT_OFF_BEFORE_STOPPING = 3


class TrainingStopped(NextstateError):
    pass


def last_checkpoint(folder: Path) -> Path | None:
    """Returns the newest complete checkpoint. The trainer's state is written last, so it marks a complete one."""
    for path in sorted(folder.glob("checkpoint-*"), key=lambda path: -int(path.name.rpartition("-")[2])):
        try:
            json.loads((path / "trainer_state.json").read_text())
        except (OSError, ValueError):
            continue
        return path
    return None


class CollapseGuard(transformers.TrainerCallback):  # type: ignore[misc]
    """Stops a run whose gradient is not finite, whose answers are mostly cut off, or whose rewards stay flat.

    The gradient is checked before the optimizer's step, so that no checkpoint holds a bad step.
    """

    def __init__(self, patience: int | None) -> None:
        self._patience = patience
        self._flat_batches = 0
        self._cut_off_batches = 0

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
        if not math.isfinite(float(torch.nn.utils.get_total_norm(gradients))):
            raise self._stop(args, state, "the loss or its gradient is not finite. Lower `learning_rate`")

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if (share := logs.get("completions/clipped_ratio")) is not None:
            self._cut_off_batches = self._cut_off_batches + 1 if share > 0.5 else 0
            if self._cut_off_batches == _BATCHES_CUT_OFF_BEFORE_STOPPING:
                cause = (
                    f"in {self._cut_off_batches} batches in a row, most answers were cut off ({share:.0%} in the last, "
                    f"with `max_answer` at {args.max_completion_length} tokens)"
                )
                advice = "Raise `max_answer`, set `thinking: false`, or teach short answers with `sft` or `imitate`"
                raise self._stop(args, state, f"{cause}. {advice}")
        if "frac_reward_zero_std" in logs:
            self._flat_batches = self._flat_batches + 1 if logs["frac_reward_zero_std"] == 1 else 0
        if self._flat_batches == self._patience:
            cause = (
                f"in {self._patience} batches in a row, no group's rewards differed, so there is nothing to learn from"
            )
            raise self._stop(args, state, f"{cause}. Raise `temperature`, or teach the answer's form with `sft` first")

    def _stop(self, args: Any, state: Any, reason: str) -> TrainingStopped:
        kept = last_checkpoint(Path(args.output_dir))
        where = f"The last good checkpoint is {kept}" if kept else "This stage had saved no checkpoint yet"
        return TrainingStopped(f"Stopped after step {state.global_step}: {reason}. {where}.")


class Monitor(transformers.TrainerCallback):  # type: ignore[misc]
    """Adds the experts' load and held-out scores to what is logged. It has to come before the loggers."""

    def __init__(
        self, model: Any, report: Callable[[int, int, dict[str, float]], None], test: Callable[[int], dict[str, float]]
    ) -> None:
        self._report, self._test = report, test
        self._load = torch.zeros(0)
        self._experts_per_token = getattr(model.config.get_text_config(), "num_experts_per_tok", 0)
        self._expert_hook = model.get_decoder().register_forward_hook(self._count_experts)
        self._token_passes = 0
        self._token_hook = model.get_input_embeddings().register_forward_hook(self._count_tokens)

    def _count_tokens(self, module: Any, inputs: Any, output: Any) -> None:
        """Measures compute in forward passes of one token. A backward pass counts as two."""
        self._token_passes += inputs[0].numel() * (3 if torch.is_grad_enabled() else 1)

    def _count_experts(self, module: Any, inputs: Any, output: Any) -> None:
        if layers := getattr(output, "router_logits", None):
            chosen = (logits.detach().topk(self._experts_per_token).indices.flatten() for logits in layers)
            load = torch.stack([torch.bincount(picks, minlength=layers[0].shape[-1]) for picks in chosen]).float()
            self._load = load + self._load if self._load.numel() else load

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" not in logs:
            return
        added = {"token_passes": float(self._token_passes)}
        if self._load.numel():
            # The load is given as a multiple of an even share, in the worst layer.
            shares = self._load / self._load.mean(dim=1, keepdim=True)
            added |= {"expert_load/busiest": float(shares.max()), "expert_load/idlest": float(shares.min())}
            self._load = torch.zeros(0)
        if state.is_world_process_zero:
            added |= self._test(state.global_step)
            logs |= added
            state.log_history[-1] |= added
            self._report(state.global_step, state.max_steps, logs)
        self._token_passes = 0

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._expert_hook.remove()
        self._token_hook.remove()
