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
from nextstate.evaluate.judge.outcomes import case_of
from nextstate.evaluate.scores import ScoredTurn
from nextstate.models.chat import Unusable
from nextstate.models.loading import load_model
from nextstate.models.retry import with_retries
from nextstate.sim.layouts import UnreadableAnswer, without_heading, without_thinking

TRUTH_FORMAT = 1
TOP, RULE_WEIGHT = 25.0, 0.1
_BLOCK = re.compile(r"<predicted_observation>(.*)</predicted_observation>", re.S)
_TURNS_KEPT = 20


def strict_prediction(answer: str) -> str | None:
    """None unless exactly one closed block follows the thinking. Whatever else was said reaches no judge."""
    try:
        said = without_thinking(answer)
    except UnreadableAnswer:
        return None
    block = _BLOCK.search(said)
    return without_heading(block[1]) if block and said.count("predicted_observation>") == 2 else None


async def rubric(moment: ScoredTurn, prediction: str, judge: Judge | None) -> float:
    """Up to 25. Without a judge, all hangs on what the turn changed, so form alone earns nothing."""
    scores = moment.score(Observation(prediction))
    if scores.exact:
        return TOP
    if prediction.strip() == moment.baselines()["unchanged"].text.strip():
        return 0
    if judge:
        return (await judge.grade(case_of(moment, prediction))).total * 5
    return TOP * max(scores.masked, scores.changed * scores.shape * (1 + scores.outcome) / 2)


async def reward(answer: str, truth: str, judge: Judge | None = None) -> float | None:
    """None where the judge failed, which says nothing about the answer."""
    moment, has_rule = _read_truth(truth)
    if (prediction := strict_prediction(answer)) is None:
        return 0
    try:
        graded = await rubric(moment, prediction, judge)
    except ModelError as error:
        if isinstance(error, Unusable):
            raise
        return None
    ruled = TOP * moment.score(Observation(prediction)).masked
    return (1 - RULE_WEIGHT) * graded + RULE_WEIGHT * ruled if has_rule else graded


def write_truth(moment: ScoredTurn, *, has_rule: bool) -> str:
    """All that a reward needs, as one string that any trainer's data set can carry."""
    run, first = moment.trajectory, max(moment.position - _TURNS_KEPT, 0)
    start = run.turns[first - 1].observation.text if first else run.initial_state
    turns = [*map(asdict, run.turns[first : moment.position + 1])]
    return json.dumps({"format": TRUTH_FORMAT, "domain": run.domain, "start": start, "turns": turns, "rule": has_rule})


@functools.lru_cache(maxsize=64)
def _read_truth(truth: str) -> tuple[ScoredTurn, bool]:
    if (data := json.loads(truth))["format"] > TRUTH_FORMAT:
        raise InputError(f"These prompts have format {data['format']}, newer than this nextstate reads. Upgrade it.")
    run = Trajectory(tuple(map(Turn.from_json, data["turns"])), domain=data["domain"], initial_state=data["start"])
    return ScoredTurn(run, len(run.turns) - 1), data["rule"]


async def rewards(answers: Sequence[Any], truths: Sequence[str], judge: Judge | None) -> list[float | None]:
    """The judge's calls go out together. An answer is a text, or a list of messages."""
    texts = (answer if isinstance(answer, str) else answer[-1]["content"] for answer in answers)
    return await asyncio.gather(*(reward(text, truth, judge) for text, truth in zip(texts, truths, strict=True)))


@functools.cache
def _judge_from_environment() -> Judge | None:
    name = os.environ.get("NEXTSTATE_JUDGE")
    return Judge(with_retries(load_model(name, base_url=os.environ.get("NEXTSTATE_JUDGE_BASE_URL")))) if name else None


async def trl_reward(completions: Sequence[Any], ground_truth: Sequence[str], **_: Any) -> list[float | None]:
    """For `GRPOTrainer(reward_funcs=...)`."""
    return await rewards(completions, ground_truth, _judge_from_environment())


async def compute_score(
    data_source: str, solution_str: str, ground_truth: str, extra_info: Any = None, **_: Any
) -> float:
    """For verl, which has no way to leave a sample out, so a judge's failure scores 0 as in the paper."""
    return await reward(solution_str, ground_truth, _judge_from_environment()) or 0.0
