"""Imitation and multi-turn RL, as TRL's trainers."""

import asyncio
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import datasets
import trl

from nextstate.agents.attempt import Attempt
from nextstate.agents.policy import AgentConfig, Template, transcript_of
from nextstate.agents.reference import ReferenceAgent
from nextstate.core.runs import Journal
from nextstate.core.types import Trajectory
from nextstate.core.values import seeded
from nextstate.evaluate.stress import CLEAN, Trial
from nextstate.train.agent.recipe import AgentRl
from nextstate.train.agent.rollouts import Play, Rollouts, episode_reward
from nextstate.train.agent.tasks import TaskSet
from nextstate.train.agent.trainer import EpisodeTrainer
from nextstate.train.gspo import GSPO
from nextstate.train.recipe import Learner
from nextstate.train.stages import accumulation, common_arguments, lora_of
from nextstate.train.tokens import NO_LOSS, Encoded

_RECENT_GROUPS, _LEAST_WEIGHT = 20, 0.1


def reference_runs(playground: TaskSet) -> Iterator[Trajectory]:
    """Each solution, played without faults, where it succeeds. One for a user does not say when to ask them."""
    with asyncio.Runner() as loop:
        for name in (name for name in playground.names if not playground.scenario(name).user):
            agent = ReferenceAgent(scenario := playground.scenario(name))
            # A seed decides how results are laid out, among other things, and the agent will meet every layout.
            trial = Trial(name, CLEAN, seeded(0, "solution", name).getrandbits(31))
            played = playground.play(trial, lambda *_, one=agent: one, len(scenario.solution))
            if (result := loop.run(played)).succeeded:
                yield result.rollout.trajectory


def imitation_rows(runs: Sequence[Trajectory], template: Template, manner: AgentConfig, echo: float) -> list[Encoded]:
    """Those that fit. A share `echo` of the observations' tokens has loss too."""
    rows, draw = [], seeded(0, "echo")
    for one in (transcript_of(run, template, manner) for run in runs):
        labels = [
            id if own or draw.random() < echo else NO_LOSS for id, own in zip(one.completion, one.own, strict=True)
        ]
        if any(one.own) and len(one.prompt) + len(labels) <= manner.context:
            rows.append(Encoded(input_ids=one.prompt + one.completion, labels=[NO_LOSS] * len(one.prompt) + labels))
    return rows


class FaultMix:
    """Which fault a group gets. What the agent lately scored under each is kept on disk, for a resumed run."""

    def __init__(self, playground: TaskSet, journal: Journal, *, lean: bool) -> None:
        self._playground, self._journal, self._lean = playground, journal, lean
        journal.rewrite(entries := list(journal))
        self._batches = {entry["step"]: entry["scores"] for entry in entries}
        self._trials: dict[str, Trial] = {}
        self.step: Callable[[], int] = lambda: 0

    def weights(self) -> dict[str, float]:
        recent = defaultdict[str, list[float]](list)
        for fault, score in (
            pair for step in sorted(self._batches) if step < self.step() for pair in self._batches[step]
        ):
            recent[fault].append(score)
        return {
            fault: 1 + _LEAST_WEIGHT - statistics.fmean(recent[fault][-_RECENT_GROUPS:] or [0])
            for fault in self._playground.faults
        }

    def plays(self, prompt: str, seed: int) -> Play:
        if prompt not in self._trials:
            self._trials[prompt] = self._playground.trial(
                prompt, seeded(seed, "fault"), self.weights() if self._lean else None
            )
        trial = self._trials[prompt]
        return lambda agents: self._playground.play(trial, agents)

    def learn(self, prompts: Sequence[str], attempts: Sequence[Attempt]) -> None:
        groups = defaultdict[str, list[float]](list)
        for prompt, one in zip(prompts, attempts, strict=True):
            groups[prompt] += [] if one.is_invalid else [one.score]
        scores = [(self._trials[prompt].fault, statistics.fmean(own)) for prompt, own in groups.items() if own]
        self._batches[self.step()], self._trials = scores, {}
        self._journal.append({"step": self.step(), "scores": scores})


def rl_trainer(
    name: str,
    stage: AgentRl,
    learner: Learner,
    manner: AgentConfig,
    playground: TaskSet,
    model: Any,
    tokenizer: Any,
    processes: Any,
) -> Any:
    passes = accumulation(name, stage.batch * stage.group, stage.micro_batch * processes.num_processes)
    vllm = {
        "use_vllm": True,
        "vllm_mode": "colocate",
        "vllm_max_model_length": manner.context,
        "vllm_importance_sampling_correction": False,
    }
    settings = trl.GRPOConfig(
        num_generations=stage.group,
        per_device_train_batch_size=stage.micro_batch,
        steps_per_generation=passes * stage.steps_per_rollout,
        max_completion_length=manner.max_answer,
        temperature=stage.temperature,
        lr_scheduler_type="constant",
        **(GSPO if stage.algorithm == "gspo" else {"loss_type": "grpo", "beta": 0.0}),
        **(vllm if stage.vllm else {}),
        **common_arguments(name, stage, learner, len(playground.names), passes, processes.num_processes),
    )
    mix = FaultMix(
        playground, Journal(learner.output / "faults" / f"{name}-{processes.process_index}.jsonl"), lean=stage.lean
    )
    trainer = EpisodeTrainer(
        model,
        stage.echo,
        reward_funcs=episode_reward,
        rollout_func=Rollouts(mix.plays, manner, on_batch=mix.learn),
        args=settings,
        processing_class=tokenizer,
        train_dataset=datasets.Dataset.from_dict({"prompt": playground.names}),
        peft_config=lora_of(learner),
    )
    mix.step = lambda: trainer.state.global_step
    return trainer
