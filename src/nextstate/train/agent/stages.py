"""Builds the rows for an agent's imitation stage, and the trainer for its multi-turn RL."""

import asyncio
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import datasets
import torch
import trl

from nextstate.agents.attempt import Attempt
from nextstate.agents.policy import AgentConfig, Template, transcript_of
from nextstate.agents.reference import ReferenceAgent
from nextstate.core.runs import Journal
from nextstate.core.types import Trajectory
from nextstate.core.values import seeded
from nextstate.evaluate.stress import CLEAN, Trial
from nextstate.train.agent.recipe import AgentRl
from nextstate.train.agent.rollouts import Play, Rollouts, episode_reward, scores_by_prompt
from nextstate.train.agent.tasks import TaskSet
from nextstate.train.gspo import GSPO, OrderedTrainer
from nextstate.train.recipe import BaseRecipe, vllm_of
from nextstate.train.servers import trl_arguments
from nextstate.train.stages import accumulation_steps, common_arguments, on_one_gpu
from nextstate.train.tokens import NO_LOSS, Encoded

_RECENT_GROUPS = 20
_LEAST_WEIGHT = 0.1


def reference_runs(task_set: TaskSet) -> Iterator[Trajectory]:
    """Plays each scenario's solution without faults, and yields the episodes that succeed.

    Scenarios with a simulated user are skipped, because a solution does not say when to ask the user.
    """
    with asyncio.Runner() as loop:
        for name in task_set.names:
            scenario = task_set.scenario(name)
            if scenario.user:
                continue
            agent = ReferenceAgent(scenario)
            # A seed decides how results are laid out, among other things, and the agent will meet every layout.
            trial = Trial(name, CLEAN, seeded(0, "solution", name).getrandbits(31))
            result = loop.run(task_set.play(trial, lambda *_, agent=agent: agent, len(scenario.solution)))
            if result.succeeded:
                yield result.rollout.trajectory


def imitation_rows(runs: Sequence[Trajectory], template: Template, config: AgentConfig, echo: float) -> list[Encoded]:
    """Encodes the runs that fit the context. The loss is on the agent's tokens, and on a share `echo` of the rest."""
    rows = []
    draw = seeded(0, "echo")
    for run in runs:
        transcript = transcript_of(run, template, config)
        labels = [NO_LOSS] * len(transcript.prompt)
        for token, is_from_agent in zip(transcript.completion, transcript.own, strict=True):
            labels.append(token if is_from_agent or draw.random() < echo else NO_LOSS)
        if any(transcript.own) and len(labels) <= config.context:
            rows.append(Encoded(input_ids=transcript.prompt + transcript.completion, labels=labels))
    return rows


class FaultMix:
    """Chooses the fault for each group of episodes. With `lean`, it prefers those under which the agent scores low.

    The scores are kept in `journal`, so that a resumed run makes the same choices.
    """

    def __init__(self, task_set: TaskSet, journal: Journal, *, lean: bool) -> None:
        self._task_set, self._journal, self._lean = task_set, journal, lean
        entries = list(journal)
        journal.rewrite(entries)
        self._scores_by_step = {entry["step"]: entry["scores"] for entry in entries}
        self._trials: dict[str, Trial] = {}
        self.step: Callable[[], int] = lambda: 0

    def weights(self) -> dict[str, float]:
        scores: dict[str, list[float]] = defaultdict(list)
        for step in sorted(self._scores_by_step):
            if step < self.step():
                for fault, score in self._scores_by_step[step]:
                    scores[fault].append(score)
        return {
            fault: 1 + _LEAST_WEIGHT - statistics.fmean(scores[fault][-_RECENT_GROUPS:] or [0])
            for fault in self._task_set.faults
        }

    def plays(self, prompt: str, seed: int) -> Play:
        """Returns the function that plays an episode of this prompt's group. A group's fault is drawn once."""
        if prompt not in self._trials:
            weights = self.weights() if self._lean else None
            self._trials[prompt] = self._task_set.trial(prompt, seeded(seed, "fault"), weights)
        trial = self._trials[prompt]
        return lambda agents: self._task_set.play(trial, agents)

    def learn(self, prompts: Sequence[str], attempts: Sequence[Attempt]) -> None:
        """Records each group's mean score under its fault, and ends the batch."""
        groups = scores_by_prompt(prompts, attempts)
        means = [(self._trials[prompt].fault, statistics.fmean(scores)) for prompt, scores in groups.items() if scores]
        self._scores_by_step[self.step()] = means
        self._journal.append({"step": self.step(), "scores": means})
        self._trials = {}


class EpisodeTrainer(OrderedTrainer):
    """Computes TRL's loss on whole episodes, without the passes that cannot change the gradient.

    With `echo`, it adds ECHO's loss on the environment's tokens (arXiv 2605.24517), which the same pass has scored.
    """

    def __init__(self, model: Any, echo: float, **options: Any) -> None:
        self._echo = echo
        super().__init__(model=model, **options)

    def _compute_loss(self, model: Any, inputs: Any) -> Any:
        if not self._echo:
            kept = inputs["advantages"] != 0
            if not kept.any():
                kept[0] = True  # The other processes wait for this one's pass, so it must make one.
            rows = {name: value[kept] for name, value in inputs.items() if getattr(value, "ndim", 0)}
            return super()._compute_loss(model, inputs | rows) * kept.float().mean()
        loss = super()._compute_loss(model, inputs)
        observed = inputs["completion_mask"] * (1 - inputs["tool_mask"])
        echo_loss = -((self._log_probs * observed).sum(-1) / observed.sum(-1).clamp(min=1)).mean()
        self._metrics["train"]["echo_loss"].append(echo_loss.item())
        return loss + self._echo * echo_loss / self.current_gradient_accumulation_steps

    def _get_per_token_logps_and_entropies(
        self, model: Any, ids: Any, mask: Any, width: int, *others: Any, **options: Any
    ) -> tuple[Any, Any, Any]:
        """Scores identical episodes of a micro-batch only once. A group's episodes are often identical."""
        trl_score = super()._get_per_token_logps_and_entropies
        if self.is_fsdp_enabled:
            # Each pass takes all processes, and with fewer rows one of them would make fewer passes.
            distinct, inverse = torch.stack([ids, mask]), torch.arange(len(ids), device=ids.device)
        else:
            distinct, inverse = torch.stack([ids, mask]).unique(dim=1, return_inverse=True)
        # A CPU loses more to padding than it gains by one large pass. All processes must make as many passes.
        parts = distinct.split(1, dim=1) if ids.is_cpu and self.accelerator.num_processes == 1 else [distinct]
        scored = [_trimmed(lambda *rows: trl_score(model, *rows, *others, **options), part, width) for part in parts]
        log_probs, entropies, aux_losses = zip(*scored, strict=True)
        self._log_probs = torch.cat(log_probs)[inverse]
        return (
            self._log_probs,
            None if entropies[0] is None else torch.cat(entropies)[inverse],
            None if aux_losses[0] is None else torch.stack(aux_losses).mean(),
        )


def _trimmed(score: Callable[..., Any], rows: Any, width: int) -> tuple[Any, Any, Any]:
    """Scores the last `width` columns, without those on either side that are padding in every row."""
    ids, mask = rows
    first, last = mask.any(0).nonzero()[[0, -1], 0].tolist()
    padding = ids.shape[1] - 1 - last
    log_probs, entropies, aux_loss = score(ids[:, first : last + 1], mask[:, first : last + 1], width - padding)
    if entropies is not None:
        entropies = torch.nn.functional.pad(entropies, (0, padding))
    return torch.nn.functional.pad(log_probs, (0, padding)), entropies, aux_loss


def rl_trainer(
    name: str,
    stage: AgentRl,
    recipe: BaseRecipe,
    config: AgentConfig,
    task_set: TaskSet,
    model: Any,
    tokenizer: Any,
    processes: Any,
) -> Any:
    passes = accumulation_steps(name, stage.batch * stage.group, stage.micro_batch * processes.num_processes)
    settings = trl.GRPOConfig(
        num_generations=stage.group,
        per_device_train_batch_size=stage.micro_batch,
        steps_per_generation=passes * stage.steps_per_rollout,
        max_completion_length=config.max_answer,
        temperature=stage.temperature,
        lr_scheduler_type="constant",
        **(GSPO if stage.algorithm == "gspo" else {"loss_type": "grpo", "beta": 0.0}),
        **trl_arguments(vllm_of(stage.vllm), config.context),
        **common_arguments(name, stage, recipe, len(task_set.names), passes, processes.num_processes),
    )
    journal = Journal(recipe.output / "faults" / f"{name}-{processes.process_index}.jsonl")
    mix = FaultMix(task_set, journal, lean=stage.lean)
    trainer = EpisodeTrainer(
        model,
        stage.echo,
        reward_funcs=episode_reward,
        rollout_func=Rollouts(mix.plays, config, on_batch=mix.learn, most_left_out=stage.most_left_out),
        args=on_one_gpu(settings),
        processing_class=tokenizer,
        train_dataset=datasets.Dataset.from_dict({"prompt": task_set.names}),
    )
    mix.step = lambda: trainer.state.global_step
    return trainer
