"""What `infer`, `judge` and `blind` do to a row."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from nextstate.core.errors import CheckError, ContextOverflowError, NoModelError
from nextstate.core.inputs import digests_of
from nextstate.core.types import Json
from nextstate.core.values import digest, same_reply
from nextstate.domains import get_domain
from nextstate.evaluate.bench.batch import BenchStep
from nextstate.evaluate.bench.rows import BenchRow
from nextstate.evaluate.judge.judge import DIMENSIONS, Judge
from nextstate.models.chat import CutOff, Request
from nextstate.models.loading import WorldModel
from nextstate.sim.layouts import AgentWorld
from nextstate.sim.model_predictor import Usage
from nextstate.sim.simulator import Simulator
from nextstate.sim.world import World

Result = tuple[dict[str, Json], dict[str, Json]]


def settings_of(model: WorldModel | None) -> dict[str, Json]:
    if model is None:
        return {"model": None}
    settings = {"model": model.name, "max_tokens": model.preset.max_tokens, "temperature": model.preset.temperature}
    weights = {} if model.base_url else digests_of([Path(model.name)])
    return settings | {"weights": weights} if weights else settings


def inferring(model: WorldModel, usage: Usage) -> BenchStep:
    async def work(row: BenchRow) -> Result:
        request, note = Request(row.messages(), model.preset.max_tokens, None, model.preset.temperature), {}
        try:
            completion = await model.chat.complete(request)
        except CutOff as error:
            completion, note = error.partial, {"failure": str(error)}
        except ContextOverflowError as error:
            return {"gen": ""}, {"failure": str(error)}
        usage.add(completion)
        return {"gen": completion.text}, note

    return BenchStep("infer", settings_of(model), work, lambda row, error: {"gen": ""})


def simulating(model: WorldModel | None, worlds: Mapping[str, World], usage: Usage) -> BenchStep:
    """By the grounded simulator. For a domain with no world, one is learned from the row's own history."""

    async def work(row: BenchRow) -> Result:
        whole = row.trajectory()
        history, action = replace(whole, turns=whole.turns[:-1]), whole.turns[-1].action
        if (world := worlds.get(row.domain)) is None:
            spec = await asyncio.to_thread(get_domain(row.domain).learn, [history], (), {})
            world = World(spec.model_copy(update={"notes": f"\n{row.data.get('system_str') or ''}"}))
        simulator = Simulator(world, model=model)
        simulator.follow(history)
        for turn in history.turns:
            simulator.commit(turn.action, turn.observation)
        try:
            reply = await simulator.predict(action)
        except (CheckError, ContextOverflowError, CutOff, NoModelError) as error:
            return {"gen": ""}, {"failure": str(error)}
        finally:
            usage.include(simulator.usage)
        return {"gen": AgentWorld().answer(reply.text)}, {"source": reply.source}

    digests = {
        domain: digest(world.spec.model_dump(serialize_as_any=True), *filter(None, [world.program]))
        for domain, world in worlds.items()
    }
    return BenchStep("infer", settings_of(model) | {"grounded": True, "worlds": digests}, work, lambda *_: {"gen": ""})


def without_verdict(row: BenchRow) -> BenchRow:
    """A file that was judged before can be judged again."""
    stale = (*DIMENSIONS, "total_score", "strengths", "weaknesses", "judge_raw_output", "error_message")
    return replace(row, data={key: value for key, value in row.data.items() if key not in stale})


def _unjudged(row: BenchRow, error: Exception) -> dict[str, Json]:
    message = f"Judge scoring failed: {error}"
    return {"total_score": 0, "failed": 1.0, "error_message": message, "extracted_output": row.prediction}


def judging(judge: Judge, *, official: bool) -> BenchStep:
    async def work(row: BenchRow) -> Result:
        if row.prediction is None:
            return {"failed": 1.0, "error_message": "No model generation"}, {}
        try:
            grade = await judge.grade(row.case())
        except ContextOverflowError as error:
            return _unjudged(row, error), {}
        remarks = {"strengths": grade.strengths, "weaknesses": grade.weaknesses, "judge_raw_output": grade.raw}
        return {
            "total_score": grade.total,
            **grade.scores,
            "failed": 0.0,
            "extracted_output": row.prediction,
            **remarks,
        }, {}

    return BenchStep("judge", settings_of(judge.model) | {"official": official}, work, _unjudged)


def can_be_told_apart(row: BenchRow) -> bool:
    return row.prediction is not None and not same_reply(row.prediction, row.case().truth)


def testing_blind(judge: Judge) -> BenchStep:
    async def work(row: BenchRow) -> Result:
        real, picked = await judge.tell_apart(row.case(), row.key)
        return {}, {"real": real, "picked": picked}

    return BenchStep("blind", settings_of(judge.model), work, lambda row, error: {})
