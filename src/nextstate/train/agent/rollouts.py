"""Batches of whole episodes, in the form that TRL's `rollout_func` returns."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trl.models import unwrap_model_for_generation

from nextstate.agents.attempt import Agents, Attempt, attempt
from nextstate.agents.loop import Limits
from nextstate.agents.policy import AgentConfig, PolicyAgent, Sampler, Template
from nextstate.core.errors import InputError, suggest
from nextstate.core.scenario import Scenario
from nextstate.core.types import Json
from nextstate.core.values import seeded
from nextstate.models.decoding import Decoder
from nextstate.models.engine import Engine
from nextstate.models.loading import WorldModel
from nextstate.sim.simulator import Simulator
from nextstate.sim.world import World
from nextstate.train.watch import TrainingStopped
from nextstate.train.weights import evaluating

Play = Callable[[Agents], Awaitable[Attempt]]
WIDTH = 64
_BATCHES_BEFORE_A_WARNING, _GATHERING_SECONDS = 3, 0.05
_log = logging.getLogger(__name__)


class _TrainersOwn:
    """Samples through the trainer, which is how TRL reaches vLLM. Requests that come together go as one batch."""

    def __init__(self, trainer: Any) -> None:
        self._trainer, self._waiting = trainer, list[tuple[list[int], asyncio.Future[list[int]]]]()

    async def sample(self, prompt: list[int], limit: int, temperature: float, seed: int) -> list[int]:
        self._waiting.append((prompt, answer := asyncio.Future[list[int]]()))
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
    """For a row's prompt and a seed."""
    manner: AgentConfig
    through_trainer: bool = False
    on_batch: Callable[[Sequence[str], Sequence[Attempt]], None] = lambda prompts, attempts: None
    _streaks: Counter[str] = field(default_factory=Counter)

    def __call__(self, prompts: Sequence[str], trainer: Any) -> dict[str, list[Json]]:
        template = Template(trainer.processing_class)
        with unwrap_model_for_generation(trainer.model_wrapped, trainer.accelerator) as model, evaluating(model):
            is_trainers = self.through_trainer or trainer.use_vllm
            sampler = _TrainersOwn(trainer) if is_trainers else Engine(Decoder(model, template.stops, WIDTH))
            agents, attempts = asyncio.run(self._play(prompts, trainer, template, sampler.sample))
        self.on_batch(prompts, attempts)
        self._watch(prompts, attempts, trainer._metrics["train"])
        # With no reward it has no advantage, and with no observation in it, nothing to echo.
        kept = [
            None if one.is_invalid or not agent.transcript.completion else agent.transcript
            for agent, one in zip(agents, attempts, strict=True)
        ]
        end = [template.end_of_turn]
        return {
            "prompt_ids": [one.prompt if one else end for one in kept],
            "completion_ids": [one.completion if one else end for one in kept],
            "env_mask": [one.own if one else [1] for one in kept],
            "logprobs": None,  # type: ignore[dict-item]
            "episode_score": [result.score if one else None for one, result in zip(kept, attempts, strict=True)],
        }

    async def _play(
        self, prompts: Sequence[str], trainer: Any, template: Template, sample: Sampler
    ) -> tuple[list[PolicyAgent], list[Attempt]]:
        seed, step, rank = trainer.args.seed, trainer.state.global_step, trainer.accelerator.process_index
        agents = [
            PolicyAgent(
                template,
                sample,
                self.manner,
                "",
                seeded(seed, f"sample {step} {rank}", at).getrandbits(31),
                trainer.temperature,
            )
            for at in range(len(prompts))
        ]

        async def play(prompt: str, agent: PolicyAgent) -> Attempt:
            def briefed(task: str, _: int) -> PolicyAgent:
                agent.task = task
                return agent

            return await self.plays(prompt, seeded(seed, f"episode {step}", prompt).getrandbits(31))(briefed)

        return agents, await asyncio.gather(*map(play, prompts, agents))

    def _watch(self, prompts: Sequence[str], attempts: Sequence[Attempt], metrics: dict[str, list[float]]) -> None:
        steps, scores = [step for one in attempts for step in one.steps], defaultdict[str, set[float]](set)
        for prompt, one in zip(prompts, attempts, strict=True):
            scores[prompt] |= set() if one.is_invalid else {one.score}
        left_out = [one for one in attempts if one.is_invalid]
        metrics["episodes/calls"].append(len(steps) / len(attempts))
        metrics["episodes/left_out"].append(len(left_out) / len(attempts))
        metrics["episodes/by_model"].append(sum(s.observation.source == "model" for s in steps) / max(len(steps), 1))
        signs = {
            "the agent called a tool in under a tenth of its episodes": 10 * sum(bool(one.steps) for one in attempts)
            < len(attempts) - len(left_out),
            "no group's rewards differed, so there was nothing to learn from": all(
                len(own) < 2 for own in scores.values()
            ),
            "the simulator failed in over half of the episodes": 2 * len(left_out) > len(attempts),
        }
        self._streaks["lost"] = self._streaks["lost"] + 1 if len(left_out) == len(attempts) else 0
        if self._streaks["lost"] == _BATCHES_BEFORE_A_WARNING:
            raise TrainingStopped(
                f"The simulator fails in every episode: {left_out[-1].reasons[0]} The same command resumes."
            )
        for sign, is_shown in signs.items():
            self._streaks[sign] = self._streaks[sign] + 1 if is_shown else 0
            if self._streaks[sign] == _BATCHES_BEFORE_A_WARNING:
                cause = f" The last failure: {left_out[-1].reasons[0]}" if left_out else ""
                _log.warning("In %d batches in a row, %s.%s", _BATCHES_BEFORE_A_WARNING, sign, cause)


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
        scenario, limits = scenarios[name], Limits(steps, seconds=float("inf"))
        return lambda agents: attempt(Simulator(world, scenario, model=model), scenario, agents, seed, limits)

    return Rollouts(plays, AgentConfig(context=context, max_answer=max_answer))
