"""The paper's three rule-based axes (section 4): obeying control, failing where the real thing fails, keeping state."""

import itertools
import re
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

from nextstate.core.environment import Environment
from nextstate.core.errors import CheckError, ContextOverflowError, InputError, NoModelError
from nextstate.core.faults import Fault
from nextstate.core.types import Action, Json, Observation, Tool, Trajectory, Turn
from nextstate.core.values import seeded
from nextstate.evaluate.lockstep import ComparedStep, lockstep
from nextstate.evaluate.scores import ScoredTurn, error_of
from nextstate.faults.catalogue import describe, usual_faults
from nextstate.faults.conditions import SYMPTOMS
from nextstate.faults.failures import ERROR_TEMPLATES
from nextstate.faults.wrapper import WithFaults
from nextstate.models.chat import CutOff
from nextstate.sim.simulator import Prediction, Predictor
from nextstate.sim.world import World
from nextstate.traces.documents import Damage, read_json

CASES_FORMAT = 1
_BY_FAULTS = "control by faults"
_BY_INSTRUCTION = "control by instruction"
AXES = ("state", "errors", _BY_FAULTS, _BY_INSTRUCTION)
Axis = Literal["state", "errors", "control"]
_SHELL_CONDITIONS = ("low_disk", "read_only", "permission_denied")
_FAULTS_FOR_EACH_RUN = 3


@dataclass(frozen=True)
class Cases:
    """A real episode, and the turns of it that test something."""

    run: Trajectory
    positions: dict[int, Axis]
    fault: Fault | None = None
    shown: Observation | None = None
    """If there is a fault, it fired on the last turn, and this is the reply that the agent saw there."""

    def to_json(self) -> dict[str, Json]:
        return {
            "format": CASES_FORMAT,
            "id": self.run.id,
            "domain": self.run.domain,
            "initial_state": self.run.initial_state,
            "turns": [asdict(turn) for turn in self.run.turns],
            "cases": list(self.positions.items()),
            "fault": self.fault.model_dump(mode="json", exclude_defaults=True) if self.fault else None,
            "shown": asdict(self.shown) if self.shown else None,
        }

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> Self:
        turns = tuple(map(Turn.from_json, data["turns"]))
        run = Trajectory(turns, data["id"], data["domain"], initial_state=data["initial_state"])
        fault = Fault(**data["fault"]) if data["fault"] else None
        shown = Observation.from_json(data["shown"]) if data["shown"] else None
        return cls(run, dict(data["cases"]), fault, shown)


def read_cases(path: Path) -> list[Cases]:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. To make cases, give logs and --real.")
    cases = []
    for item in read_json(path):
        data = None if isinstance(item, Damage) else item.value
        if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > CASES_FORMAT:
            raise InputError(f"{path} has a format that is newer than this nextstate reads. Upgrade it.")
        try:
            cases.append(Cases.from_json(data or {}))
        except (LookupError, TypeError, ValueError):
            raise InputError(f"{path}, {item.place}: not a case. Make the file again, with logs and --real.") from None
    if not cases:
        raise InputError(f"{path} is empty. Make it again, with logs and --real.")
    return cases


async def _repeat(environment: Environment, turns: Iterable[Turn], known: Json) -> list[ComparedStep]:
    try:
        await environment.reset()
        return [step async for step in lockstep(environment, turns, known)]
    finally:
        await environment.close()


async def make_cases(world: World, runs: Iterable[Trajectory], real: Callable[[], Environment]) -> AsyncIterator[Cases]:
    """Repeats each run in the real environment, and yields its cases, followed by some cases with a fault.

    A turn is a case only if the real environment gives the same reply again. It tests errors if that reply is an
    error. It tests the state if it is a read whose reply changes when the writes before it are left out.
    """
    domain = world.spec.domain
    rules = itertools.cycle(_control_rules(domain))
    for run in runs:
        reads = {
            position: turn
            for position, turn in enumerate(run.turns)
            if world.bound_spec.effect_of(turn.action) == "read"
        }
        repeated = await _repeat(real(), run.turns, world.state)
        repeated_reads = await _repeat(real(), reads.values(), world.state)
        needs_writes = {position for position, step in zip(reads, repeated_reads, strict=True) if not step.same}
        positions: dict[int, Axis] = {}
        for position, step in enumerate(repeated):
            if step.same and error_of(step.real.observation, step.real.action, domain):
                positions[position] = "errors"
            elif step.same and position in needs_writes:
                positions[position] = "state"
        yield Cases(replace(run, domain=domain), positions)
        for rule in itertools.islice(rules, _FAULTS_FOR_EACH_RUN):
            if cases := await _fault_case(world, run, real(), rule):
                yield cases


def _control_rules(domain: str) -> list[Fault]:
    if domain in ("terminal", "swe"):
        return [Fault(kind=kind) for kind in _SHELL_CONDITIONS]
    kinds = [rule.kind for rule in usual_faults(domain)]
    if domain == "mcp":
        kinds += ["expired_credentials", "permission_denied"]
    return [Fault(kind=kind, times=1) for kind in kinds]


async def _fault_case(world: World, run: Trajectory, real: Environment, rule: Fault) -> Cases | None:
    """Takes the run's actions in the real environment until the fault fires. Returns None if it never does."""
    if rule.times:
        from_call = seeded(0, "axes", run.id + rule.kind).randint(1, len(run.turns) // 2 + 1)
        rule = rule.model_copy(update={"from_call": from_call})
    environment = WithFaults(real, [rule], like=world)
    try:
        start = await environment.reset()
        async for _ in lockstep(environment, run.turns, world.state):
            last = environment.steps[-1]
            if last.faults:
                turns = tuple(step.truth or Turn(step.action, step.observation) for step in environment.steps)
                trajectory = Trajectory(turns, run.id, world.spec.domain, initial_state=start.text)
                return Cases(trajectory, {len(turns) - 1: "control"}, rule, last.observation)
    finally:
        await environment.close()
    return None


class CaseResult(NamedTuple):
    axis: str
    run: str
    position: int
    passed: bool
    predicted: Observation | None


@dataclass
class _TeacherForced:
    """An environment that predicts only the turns that are cases, and always continues from the real reply."""

    predictor: Predictor
    cases: Cases
    position: int = 0

    @property
    def tools(self) -> Sequence[Tool]:
        return self.predictor.tools

    def refusal(self, condition: Fault) -> str | None:
        return None

    def set_conditions(self, conditions: Sequence[Fault]) -> None:
        self.predictor.set_conditions(conditions)

    async def reset(self, seed: int = 0) -> Observation:
        self.predictor.follow(self.cases.run, invent=True)
        return Observation(self.cases.run.initial_state)

    async def step(self, action: Action) -> Observation:
        turn = self.cases.run.turns[self.position]
        is_a_case = self.position in self.cases.positions
        self.position += 1
        real = Prediction(turn.action, turn.observation)
        try:
            if not is_a_case:
                return turn.observation
            prediction = await self.predictor.predict(action)
            if action == turn.action:
                real = prediction.with_observation(turn.observation)
            return prediction.observation
        finally:
            self.predictor.commit(real)

    async def close(self) -> None:
        await self.predictor.close()


async def _predictions(
    world: World, predictor: Predictor, cases: Cases, rules: list[Fault]
) -> list[Observation | None]:
    """Returns the reply to each turn of the run under these rules, or None where the predictor gave none."""
    environment = WithFaults(_TeacherForced(predictor, cases), rules, like=world)
    await environment.reset()
    replies: list[Observation | None] = []
    for turn in cases.run.turns:
        try:
            replies.append(await environment.step(turn.action))
        except (CheckError, ContextOverflowError, CutOff, NoModelError):
            replies.append(None)  # Any other error is the server's fault, and must not be counted as a miss.
    return replies


async def try_cases(
    world: World, cases: Cases, predictors: Callable[[], Predictor], *, instruct: bool
) -> list[CaseResult]:
    """Predicts and checks each case. With `instruct`, a fault is also tried as an instruction to the model."""
    run, fault = cases.run, cases.fault
    predicted = await _predictions(world, predictors(), cases, [fault] if fault else [])
    if cases.shown:
        run = replace(run, turns=(*run.turns[:-1], Turn(run.turns[-1].action, cases.shown)))
    results = []
    for position, axis in cases.positions.items():
        scores = ScoredTurn(run, position).score(predicted[position])
        passed = bool(scores.outcome if axis == "errors" else scores.masked)
        results.append(CaseResult(_BY_FAULTS if fault else axis, run.id, position, passed, predicted[position]))
    if instruct and fault and (symptom := _symptom_pattern(fault, run.domain)):
        last = len(run.turns) - 1
        instruction = Fault(kind="instruction", text=[describe(fault, run.domain)], on_call=[last + 1])
        reply = (await _predictions(world, predictors(), cases, [instruction]))[last]
        obeyed = reply is not None and re.search(symptom, reply.text, re.I) is not None
        results.append(CaseResult(_BY_INSTRUCTION, run.id, last, obeyed, reply))
    return results


def _symptom_pattern(fault: Fault, domain: str) -> str | None:
    """Returns a pattern that matches any reply which shows the fault, or None if a reply cannot be checked for it."""
    if domain in ("terminal", "swe"):
        return SYMPTOMS[fault.kind]
    template = ERROR_TEMPLATES.get(fault.kind)
    if template and fault.kind != "lost_reply":
        return rf"\b{template.status}\b|{template.sign}"
    return None
