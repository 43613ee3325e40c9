"""The reward of RL (section 3), for our trainer and for TRL's and verl's. It loads no torch."""

import asyncio
import functools
import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from nextstate.core.errors import InputError, ModelError
from nextstate.core.types import Observation, Trajectory, Turn
from nextstate.evaluate.judge.judge import Judge
from nextstate.evaluate.judge.predictions import case_of
from nextstate.evaluate.scores import ScoredTurn
from nextstate.models.chat import Unusable
from nextstate.models.loading import load_model
from nextstate.models.retry import with_retries
from nextstate.sim.layouts import UnreadableAnswer, without_heading, without_thinking

TRUTH_FORMAT = 1
MAX_REWARD = 25.0
RULE_WEIGHT = 0.1
_BLOCK = re.compile(r"<predicted_observation>(.*)</predicted_observation>", re.S)
_TURNS_KEPT = 20


def strict_prediction(answer: str) -> str | None:
    """Returns the prediction, or None unless exactly one closed block follows the thinking.

    Text outside the block is dropped, so that it cannot sway a judge.
    """
    try:
        visible = without_thinking(answer)
    except UnreadableAnswer:
        return None
    block = _BLOCK.search(visible)
    return without_heading(block[1]) if block and visible.count("predicted_observation>") == 2 else None


async def rubric(scored: ScoredTurn, prediction: str, judge: Judge | None) -> float:
    """Scores a prediction from 0 to 25.

    Without a judge, the score depends on what the turn changed, so the right form alone earns nothing.
    """
    scores = scored.score(Observation(prediction))
    if scores.exact:
        return MAX_REWARD
    if prediction.strip() == scored.baselines()["unchanged"].text.strip():
        return 0
    if judge:
        return (await judge.grade(case_of(scored, prediction))).total * 5
    return MAX_REWARD * max(scores.masked, scores.changed * scores.shape * (1 + scores.outcome) / 2)


async def reward(answer: str, truth: str, judge: Judge | None = None) -> float | None:
    """Returns an answer's reward, or None if the judge failed, which says nothing about the answer."""
    scored, has_rule = _read_truth(truth)
    if (prediction := strict_prediction(answer)) is None:
        return 0
    try:
        graded = await rubric(scored, prediction, judge)
    except Unusable:
        raise
    except ModelError:
        return None
    rule_score = MAX_REWARD * scored.score(Observation(prediction)).masked
    return (1 - RULE_WEIGHT) * graded + RULE_WEIGHT * rule_score if has_rule else graded


def write_truth(scored: ScoredTurn, *, has_rule: bool) -> str:
    """Packs all that a reward needs into one string, which any trainer's data set can carry."""
    run = scored.trajectory
    first = max(scored.position - _TURNS_KEPT, 0)
    start = run.turns[first - 1].observation.text if first else run.initial_state
    turns = [*map(asdict, run.turns[first : scored.position + 1])]
    return json.dumps({"format": TRUTH_FORMAT, "domain": run.domain, "start": start, "turns": turns, "rule": has_rule})


@functools.lru_cache(maxsize=64)
def _read_truth(truth: str) -> tuple[ScoredTurn, bool]:
    data = json.loads(truth)
    if data["format"] > TRUTH_FORMAT:
        raise InputError(f"These prompts have format {data['format']}, newer than this nextstate reads. Upgrade it.")
    run = Trajectory(tuple(map(Turn.from_json, data["turns"])), domain=data["domain"], initial_state=data["start"])
    return ScoredTurn(run, len(run.turns) - 1), data["rule"]


async def rewards(answers: Sequence[Any], truths: Sequence[str], judge: Judge | None) -> list[float | None]:
    """Scores the answers concurrently. An answer is a text, or a list of messages."""
    texts = (answer if isinstance(answer, str) else answer[-1]["content"] for answer in answers)
    return await asyncio.gather(*(reward(text, truth, judge) for text, truth in zip(texts, truths, strict=True)))


@functools.cache
def _judge_from_environment() -> Judge | None:
    name = os.environ.get("NEXTSTATE_JUDGE")
    if not name:
        return None
    return Judge(with_retries(load_model(name, base_url=os.environ.get("NEXTSTATE_JUDGE_BASE_URL"))))


async def trl_reward(completions: Sequence[Any], ground_truth: Sequence[str], **_: Any) -> list[float | None]:
    """For `GRPOTrainer(reward_funcs=...)`."""
    return await rewards(completions, ground_truth, _judge_from_environment())


async def compute_score(
    data_source: str, solution_str: str, ground_truth: str, extra_info: Any = None, **_: Any
) -> float:
    """For verl, which has no way to leave a sample out, so a judge's failure scores 0 as in the paper."""
    return await reward(solution_str, ground_truth, _judge_from_environment()) or 0.0
