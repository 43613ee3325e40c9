"""What `infer`, `judge` and `blind` do to a row."""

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
from nextstate.models.chat import CutOff, Request, RequestTooLarge
from nextstate.models.loading import WorldModel
from nextstate.sim.layouts import AgentWorld
from nextstate.sim.model_predictor import Usage
from nextstate.sim.simulator import Simulator
from nextstate.sim.world import World

FieldsAndNote = tuple[dict[str, Json], dict[str, Json]]


def settings_of(model: WorldModel | None) -> dict[str, Json]:
    if model is None:
        return {"model": None}
    preset = model.preset
    settings: dict[str, Json] = {
        "model": model.name,
        "max_tokens": preset.max_tokens,
        "temperature": preset.temperature,
    }
    if not model.base_url and (weights := digests_of([Path(model.name)])):
        settings["weights"] = weights
    return settings


def inferring(model: WorldModel, usage: Usage) -> BenchStep:
    """Returns the step that sends each row's messages to the model unchanged, as upstream does."""

    async def work(row: BenchRow) -> FieldsAndNote:
        request = Request(row.messages(), model.preset.max_tokens, None, model.preset.temperature)
        note = {}
        try:
            completion = await model.chat.complete(request)
        except CutOff as error:
            completion = error.partial
            note["failure"] = str(error)
        except RequestTooLarge:
            raise  # An account's limit is not the model's failure, so the row is asked again on resuming.
        except ContextOverflowError as error:
            return {"gen": ""}, {"failure": str(error)}
        usage.add(completion)
        return {"gen": completion.text}, note

    return BenchStep("infer", settings_of(model), work, lambda row, error: {"gen": ""})


def simulating(model: WorldModel | None, worlds: Mapping[str, World], usage: Usage) -> BenchStep:
    """Returns the step that predicts with the grounded simulator.

    If a row's domain has no world, one is learned from the row's history.
    """

    async def work(row: BenchRow) -> FieldsAndNote:
        trajectory = row.trajectory()
        history = replace(trajectory, turns=trajectory.turns[:-1])
        action = trajectory.turns[-1].action
        if (world := worlds.get(row.domain)) is None:
            # This stays out of threads: learning parses expressions, and Python 3.11's `ast.parse` is not thread-safe.
            spec = get_domain(row.domain).learn([history], (), {})
            world = World(spec.model_copy(update={"notes": f"\n{row.data.get('system_str') or ''}"}))
        simulator = Simulator(world, model=model)
        simulator.follow(history)
        for turn in history.turns:
            simulator.commit(turn.action, turn.observation)
        try:
            reply = await simulator.predict(action)
        except RequestTooLarge:
            raise
        except (CheckError, ContextOverflowError, CutOff, NoModelError) as error:
            return {"gen": ""}, {"failure": str(error)}
        finally:
            usage.include(simulator.usage)
        return {"gen": AgentWorld().answer(reply.text)}, {"source": reply.source}

    digests = {domain: _digest_of(world) for domain, world in worlds.items()}
    return BenchStep("infer", settings_of(model) | {"grounded": True, "worlds": digests}, work, lambda *_: {"gen": ""})


def _digest_of(world: World) -> str:
    spec = world.spec.model_dump(serialize_as_any=True)
    return digest(spec, world.program) if world.program else digest(spec)


def without_verdict(row: BenchRow) -> BenchRow:
    """Removes an earlier judge's fields, so that the row can be judged again."""
    stale = (*DIMENSIONS, "total_score", "strengths", "weaknesses", "judge_raw_output", "error_message")
    return replace(row, data={key: value for key, value in row.data.items() if key not in stale})


def _unjudged(row: BenchRow, error: Exception) -> dict[str, Json]:
    message = f"Judge scoring failed: {error}"
    return {"total_score": 0, "failed": 1.0, "error_message": message, "extracted_output": row.prediction}


def judging(judge: Judge, *, official: bool) -> BenchStep:
    async def work(row: BenchRow) -> FieldsAndNote:
        if row.prediction is None:
            return {"failed": 1.0, "error_message": "No model generation"}, {}
        try:
            grade = await judge.grade(row.case())
        except RequestTooLarge:
            raise
        except ContextOverflowError as error:
            return _unjudged(row, error), {}
        fields = {
            "total_score": grade.total,
            **grade.scores,
            "failed": 0.0,
            "extracted_output": row.prediction,
            "strengths": grade.strengths,
            "weaknesses": grade.weaknesses,
            "judge_raw_output": grade.raw,
        }
        return fields, {}

    return BenchStep("judge", settings_of(judge.model) | {"official": official}, work, _unjudged)


def can_be_told_apart(row: BenchRow) -> bool:
    return row.prediction is not None and not same_reply(row.prediction, row.case().truth)


def testing_blind(judge: Judge) -> BenchStep:
    """Returns the step that asks the judge which of two answers is the real one."""

    async def work(row: BenchRow) -> FieldsAndNote:
        real, picked = await judge.tell_apart(row.case(), row.key)
        return {}, {"real": real, "picked": picked}

    return BenchStep("blind", settings_of(judge.model), work, lambda row, error: {})
