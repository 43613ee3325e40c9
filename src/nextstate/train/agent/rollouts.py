"""Plays batches of whole episodes, and returns them in the form that TRL expects from a `rollout_func`."""

import asyncio
import logging
import statistics
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trl.models import unwrap_model_for_generation

from nextstate.agents.attempt import AgentFactory, Attempt, attempt
from nextstate.agents.loop import Limits
from nextstate.agents.policy import AgentConfig, PolicyAgent, Sampler, Template
from nextstate.core.errors import InputError, suggest
from nextstate.core.scenario import Scenario
from nextstate.core.types import Json
from nextstate.core.values import seeded
from nextstate.models.decoding import Decoder, Engine
from nextstate.models.loading import WorldModel
from nextstate.sim.simulator import Simulator
from nextstate.sim.world import World
from nextstate.train.agent.recipe import MOST_LEFT_OUT
from nextstate.train.callbacks import TrainingStopped
from nextstate.train.servers import ServerSampler
from nextstate.train.weights import evaluating

Play = Callable[[AgentFactory], Awaitable[Attempt]]
WIDTH = 64
"""How many episodes the model writes for at once."""
_BATCHES_BEFORE_A_WARNING = 3
_RECENT_BATCHES = 20
_GATHERING_SECONDS = 0.05
_log = logging.getLogger(__name__)


class _TrainerSampler:
    """Samples through the trainer, which is how TRL reaches its own vLLM. Requests that come together are a batch."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._waiting: list[tuple[list[int], asyncio.Future[list[int]]]] = []

    async def sample(self, prompt: list[int], limit: int, temperature: float, seed: int) -> list[int]:
        answer: asyncio.Future[list[int]] = asyncio.Future()
        self._waiting.append((prompt, answer))
        await asyncio.sleep(_GATHERING_SECONDS)
        if not answer.done():
            batch, self._waiting = self._waiting, []
            written, *_ = self._trainer._generate_single_turn([ids for ids, _ in batch], None, {}, 1)
            for (_, future), ids in zip(batch, written, strict=True):
                future.set_result(list(ids))
        return (await answer)[:limit]


@dataclass
class Rollouts:
    """A `rollout_func`. The episodes of a group share their scenario, fault and seed."""

    plays: Callable[[str, int], Play]
    """Returns the function that plays an episode, given a row's prompt and a seed."""
    config: AgentConfig
    through_trainer: bool = False
    on_batch: Callable[[Sequence[str], Sequence[Attempt]], None] = lambda prompts, attempts: None
    most_left_out: float = MOST_LEFT_OUT
    _streaks: Counter[str] = field(default_factory=Counter)
    _recent_failures: deque[float] = field(default_factory=lambda: deque(maxlen=_RECENT_BATCHES))

    def __call__(self, prompts: Sequence[str], trainer: Any) -> dict[str, list[Json]]:
        template = Template(trainer.processing_class)
        with unwrap_model_for_generation(trainer.model_wrapped, trainer.accelerator) as model, evaluating(model):
            sample = self._sampler(trainer, model, template)
            agents, attempts = asyncio.run(self._play(prompts, trainer, template, sample))
        self.on_batch(prompts, attempts)
        _add_metrics(attempts, trainer._metrics["train"])
        self._warn_or_stop(prompts, attempts)
        # An episode that is left out becomes one token with no reward, so it has no advantage and nothing to echo.
        kept = [
            None if result.is_invalid or not agent.transcript.completion else agent.transcript
            for agent, result in zip(agents, attempts, strict=True)
        ]
        end = [template.end_of_turn]
        return {
            "prompt_ids": [transcript.prompt if transcript else end for transcript in kept],
            "completion_ids": [transcript.completion if transcript else end for transcript in kept],
            "env_mask": [transcript.own if transcript else [1] for transcript in kept],
            "logprobs": None,  # type: ignore[dict-item]
            "episode_score": [
                result.score if transcript else None for transcript, result in zip(kept, attempts, strict=True)
            ],
        }

    def _sampler(self, trainer: Any, model: Any, template: Template) -> Sampler:
        """Episodes differ in length, so no sampler may need the other processes to make a request too."""
        settings = trainer.args
        if trainer.use_vllm and trainer.vllm_mode == "server":
            # The first process may still be sending the new weights.
            trainer.accelerator.wait_for_everyone()
            root = settings.vllm_server_base_url or f"http://{settings.vllm_server_host}:{settings.vllm_server_port}"
            return ServerSampler(f"{root.rstrip('/')}/v1", template.stops).sample
        generates_together = settings.vllm_tensor_parallel_size > 1 if trainer.use_vllm else trainer.is_fsdp_enabled
        if generates_together:
            raise InputError('A model that is split over processes cannot play episodes. Use `vllm_mode="server"`.')
        if self.through_trainer or trainer.use_vllm:
            return _TrainerSampler(trainer).sample
        return Engine(Decoder(model, template.stops, WIDTH)).sample

    async def _play(
        self, prompts: Sequence[str], trainer: Any, template: Template, sample: Sampler
    ) -> tuple[list[PolicyAgent], list[Attempt]]:
        seed, step, rank = trainer.args.seed, trainer.state.global_step, trainer.accelerator.process_index
        agents = []
        for index in range(len(prompts)):
            sampling_seed = seeded(seed, f"sample {step} {rank}", index).getrandbits(31)
            agents.append(PolicyAgent(template, sample, self.config, "", sampling_seed, trainer.temperature))

        async def play(prompt: str, agent: PolicyAgent) -> Attempt:
            def agent_for(task: str, _: int) -> PolicyAgent:
                agent.task = task
                return agent

            play_episode = self.plays(prompt, seeded(seed, f"episode {step}", prompt).getrandbits(31))
            return await play_episode(agent_for)

        return agents, await asyncio.gather(*map(play, prompts, agents))

    def _warn_or_stop(self, prompts: Sequence[str], attempts: Sequence[Attempt]) -> None:
        """Warns of a problem that lasts for several batches, and stops if too many episodes are left out."""
        failed = [result for result in attempts if result.is_invalid]
        self._recent_failures.append(len(failed) / len(attempts))
        share = statistics.fmean(self._recent_failures)
        if failed and len(self._recent_failures) >= _BATCHES_BEFORE_A_WARNING and share > self.most_left_out:
            raise TrainingStopped(
                f"The simulator failed in {share:.0%} of the latest episodes, and training on only the others would "
                f"be biased. The last failure: {failed[-1].reasons[0]} The same command resumes. To accept the bias, "
                "raise the stage's `most_left_out`."
            )
        with_calls = sum(1 for result in attempts if result.steps)
        are_rewards_flat = all(len(set(scores)) < 2 for scores in scores_by_prompt(prompts, attempts).values())
        problems = {
            "the agent called a tool in under a tenth of its episodes": 10 * with_calls < len(attempts) - len(failed),
            "no group's rewards differed, so there was nothing to learn from": are_rewards_flat,
            "the simulator failed in some episodes, which were left out": bool(failed),
        }
        for problem, is_present in problems.items():
            if self._has_lasted(problem, is_present):
                cause = f" The last failure: {failed[-1].reasons[0]}" if failed else ""
                _log.warning("In %d batches in a row, %s.%s", _BATCHES_BEFORE_A_WARNING, problem, cause)

    def _has_lasted(self, problem: str, is_present: bool) -> bool:
        """Counts the batches in a row that have a problem, and is true when the count reaches the limit."""
        self._streaks[problem] = self._streaks[problem] + 1 if is_present else 0
        return self._streaks[problem] == _BATCHES_BEFORE_A_WARNING


def _add_metrics(attempts: Sequence[Attempt], metrics: dict[str, list[float]]) -> None:
    sources = [step.observation.source for result in attempts for step in result.steps]
    metrics["episodes/calls"].append(len(sources) / len(attempts))
    metrics["episodes/left_out"].append(sum(result.is_invalid for result in attempts) / len(attempts))
    metrics["episodes/by_model"].append(sources.count("model") / max(len(sources), 1))


def scores_by_prompt(prompts: Sequence[str], attempts: Sequence[Attempt]) -> dict[str, list[float]]:
    """Returns the scores of each group, without those of episodes in which the simulator failed."""
    scores: dict[str, list[float]] = {prompt: [] for prompt in prompts}
    for prompt, result in zip(prompts, attempts, strict=True):
        if not result.is_invalid:
            scores[prompt].append(result.score)
    return scores


def episode_reward(episode_score: list[float | None], **_: Any) -> list[float | None]:
    """For `reward_funcs`: the verifier's score, or None for an episode in which the simulator failed."""
    return episode_score


def rollout_func(
    world: World,
    scenarios: Mapping[str, Scenario],
    *,
    model: WorldModel | None = None,
    steps: int = 20,
    context: int = 8192,
    max_answer: int = 512,
) -> Callable[[Sequence[str], Any], dict[str, list[Json]]]:
    """For `GRPOTrainer(rollout_func=...)`, with a data set whose `prompt` column holds the scenarios' names."""

    def plays(name: str, seed: int) -> Play:
        if name not in scenarios:
            raise InputError(f'The prompt "{name}" is no scenario\'s name. {suggest(name, scenarios)}')
        scenario = scenarios[name]
        limits = Limits(steps, seconds=float("inf"))
        return lambda agents: attempt(Simulator(world, scenario, model=model), scenario, agents, seed, limits)

    return Rollouts(plays, AgentConfig(context=context, max_answer=max_answer))
