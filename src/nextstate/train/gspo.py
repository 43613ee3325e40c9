"""GSPO on TRL's trainer, with each group's prompt run once."""

import itertools
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import trl
from trl.models import unwrap_model_for_generation
from trl.trainer.utils import split_tensor_dict

from nextstate.core.values import digest, seeded
from nextstate.train.shared_prompt import enable_sharing, sample_group, score_group
from nextstate.train.weights import stop_at_end_of_turn

_log = logging.getLogger(__name__)
GSPO = {
    "importance_sampling_level": "sequence",
    "loss_type": "grpo",
    "beta": 0.0,
    "epsilon": 3e-4,
    "epsilon_high": 4e-4,
}


@dataclass(frozen=True)
class _PromptSampler:
    """Gives the order of the prompts for a whole run, with each repeated as TRL expects.

    TRL's own sampler starts its shuffles afresh when a run resumes, and gives a step other prompts on more devices.
    """

    prompts: int
    settings: Any

    @property
    def _rollouts(self) -> int:
        settings = self.settings
        return math.ceil(
            float(settings.max_steps * settings.gradient_accumulation_steps / settings.steps_per_generation)
        )

    def __len__(self) -> int:
        return int(self._rollouts * self.settings.steps_per_generation * self.settings.generation_batch_size)

    def __iter__(self) -> Iterator[int]:
        settings = self.settings
        processes = settings.world_size
        size = settings.generation_batch_size // settings.num_generations
        epoch_size = self.prompts - self.prompts % size
        epochs = (
            seeded(settings.seed, "prompts", n).sample(range(self.prompts), epoch_size) for n in itertools.count()
        )
        stream = itertools.chain.from_iterable(epochs)
        for _ in range(self._rollouts):
            drawn = list(itertools.islice(stream, size))
            by_process = [prompt for process in range(processes) for prompt in drawn[process::processes]]
            batch = [prompt for prompt in by_process for _ in range(settings.num_generations)]
            yield from batch * settings.steps_per_generation


class OrderedTrainer(trl.GRPOTrainer):  # type: ignore[misc]
    """TRL's trainer, with an order of prompts that survives a resume. `max_steps` must be set."""

    def __init__(self, model: Any, *, processing_class: Any, **options: Any) -> None:
        stop_at_end_of_turn(model, processing_class)
        super().__init__(model=model, processing_class=processing_class, **options)

    def _tokenize_prompts(self, prompts: list[str]) -> tuple[list[list[int]], None, dict[str, Any]]:
        """The chat template has written any token that starts a text, and TRL would add another."""
        return self.processing_class(prompts, add_special_tokens=False)["input_ids"], None, {}

    def _get_train_sampler(self, dataset: Any = None) -> _PromptSampler:
        return _PromptSampler(len(self.train_dataset), self.args)

    def train(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().train(*arguments, **options)
        finally:
            # TRL keeps the port for sending weights until the process ends, and the next stage needs it.
            if self.use_vllm and self.vllm_mode == "server" and self.accelerator.is_main_process:
                self.vllm_generation.vllm_client.close_communicator()


class SharedPromptTrainer(OrderedTrainer):
    """Runs each group's prompt once for all its samples. A device's batch must be exactly one group.

    Where the architecture cannot share a prompt, it behaves as TRL's trainer does.
    """

    _buffered_inputs: Any

    def __init__(self, model: Any, **options: Any) -> None:
        self._backbone = model.get_decoder()
        self.unshared_because = enable_sharing(model)
        if self.unshared_because:
            _log.warning("The prompt is run again for each sample, since %s.", self.unshared_because)
        super().__init__(model=model, **options)

    def _prepare_inputs(self, batch: Any) -> Any:
        """Does what TRL's method does, except for shuffling the samples, which would scatter the groups."""
        if self.unshared_because or not self.model.training:
            return super()._prepare_inputs(batch)
        period = self.args.steps_per_generation
        if self._buffered_inputs is None:
            self._step = self.state.global_step * self.args.gradient_accumulation_steps
        if self._buffered_inputs is None or self._step % period == 0:
            self._buffered_inputs = split_tensor_dict(self._generate_and_score_completions(batch), period)
        return self._buffered_inputs[self._step % period]

    def _generate_single_turn(self, prompts: Sequence[list[int]], *others: Any, **options: Any) -> Any:
        if self.unshared_because:
            return super()._generate_single_turn(prompts, *others, **options)
        checkpointing = self.args.gradient_checkpointing_kwargs
        with (
            unwrap_model_for_generation(
                self.model_wrapped, self.accelerator, gradient_checkpointing_kwargs=checkpointing
            ) as model,
            self.accelerator.autocast(),
            torch.no_grad(),
        ):
            groups = [self._sample(model, prompt) for prompt in prompts[:: self.num_generations]]
        return [answer for group in groups for answer in group], None, None

    def _sample(self, model: Any, prompt: list[int]) -> list[list[int]]:
        # The seed leaves out the process, so any number of them draw the same samples.
        seed = seeded(self.args.seed, digest(prompt), self.state.global_step).getrandbits(63)
        random = torch.Generator(model.device).manual_seed(seed)

        def pick(logits: Any) -> Any:
            return torch.multinomial((logits.float() / self.temperature).softmax(-1), 1, generator=random)[:, 0]

        def should_continue(is_unfinished: bool) -> bool:
            """Every pass of a sharded model takes all processes, so each continues until all have finished."""
            if not self.is_fsdp_enabled:
                return is_unfinished
            return bool(self.accelerator.reduce(torch.tensor(float(is_unfinished), device=model.device)))

        count, limit = self.num_generations, self.max_completion_length
        return sample_group(model, prompt, count, limit, self.eos_token_ids, pick, should_continue)

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: Any, attention_mask: Any, logits_to_keep: int, *others: Any, **options: Any
    ) -> tuple[Any, Any, Any]:
        if self.unshared_because:
            trl_score = super()._get_per_token_logps_and_entropies
            return tuple(trl_score(model, input_ids, attention_mask, logits_to_keep, *others, **options))
        routing = {"output_router_logits": True} if options.get("compute_aux_loss") else {}
        outputs = []
        present = attention_mask.bool()
        for ids, mask in zip(input_ids.split(self.num_generations), present.split(self.num_generations), strict=True):
            prompt = ids[0, :-logits_to_keep][mask[0, :-logits_to_keep]]
            answers = ids[:, -logits_to_keep:]
            with self.accelerator.autocast():
                outputs.append(
                    score_group(model, self._backbone, prompt, answers, mask[:, -logits_to_keep:], **routing)
                )

        def padded(name: str) -> Any:
            values = torch.cat([getattr(output, name)[0] for output in outputs])
            return values.new_zeros(len(input_ids), logits_to_keep).masked_scatter(present[:, -logits_to_keep:], values)

        entropies = padded("entropy") if options.get("compute_entropy") else None
        aux_loss = torch.stack([output.aux_loss for output in outputs]).mean() if routing else None
        return padded("log_probs"), entropies, aux_loss
