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
from nextstate.faults.failures import TROUBLES
from nextstate.faults.wrapper import WithFaults
from nextstate.models.chat import CutOff
from nextstate.sim.simulator import Prediction, Predictor
from nextstate.sim.world import World
from nextstate.traces.documents import Damage, read_json

CASES_FORMAT = 1
AXES = ("state", "errors", "control by faults", "control by instruction")
_REAL_CONDITIONS = ("low_disk", "read_only", "permission_denied")
_FAULTS_FOR_EACH_RUN = 3


@dataclass(frozen=True)
class Cases:
    """A real episode, and the turns of it that test something."""

    run: Trajectory
    positions: dict[int, Literal["state", "errors", "control"]]
    fault: Fault | None = None
    shown: Observation | None = None
    """With a fault, what the agent saw on the last turn, which is the one that it struck."""

    def to_json(self) -> dict[str, Json]:
        return {
            "format": CASES_FORMAT,
            **{key: getattr(self.run, key) for key in ("id", "domain", "initial_state")},
            "turns": [*map(asdict, self.run.turns)],
            "cases": list(self.positions.items()),
            "fault": self.fault and self.fault.model_dump(mode="json", exclude_defaults=True),
            "shown": self.shown and asdict(self.shown),
        }

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> Self:
        turns = tuple(map(Turn.from_json, data["turns"]))
        run = Trajectory(turns, data["id"], data["domain"], initial_state=data["initial_state"])
        fault, shown = data["fault"], data["shown"]
        return cls(run, dict(data["cases"]), fault and Fault(**fault), shown and Observation(**shown))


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


async def _again(environment: Environment, turns: Iterable[Turn], known: Json) -> list[ComparedStep]:
    try:
        await environment.reset()
        return [pair async for pair in lockstep(environment, turns, known)]
    finally:
        await environment.close()


async def make_cases(world: World, runs: Iterable[Trajectory], real: Callable[[], Environment]) -> AsyncIterator[Cases]:
    """A turn counts only if the real environment gives its reply again.

    It tests the state if it is a read whose reply is another when the writes before it are left out.
    """
    domain = world.spec.domain
    rules = itertools.cycle(_control_rules(domain))
    for run in runs:
        reads = [at for at, turn in enumerate(run.turns) if world.bound_spec.effect_of(turn.action) == "read"]
        repeated = await _again(real(), run.turns, world.state)
        without_writes = dict(
            zip(reads, await _again(real(), (run.turns[at] for at in reads), world.state), strict=True)
        )
        positions: dict[int, Literal["state", "errors", "control"]] = {}
        for at, (turn, pair) in enumerate(zip(run.turns, repeated, strict=True)):
            if pair.same and error_of(turn.observation, turn.action, domain):
                positions[at] = "errors"
            elif pair.same and at in without_writes and not without_writes[at].same:
                positions[at] = "state"
        yield Cases(replace(run, domain=domain), positions)
        for rule in itertools.islice(rules, _FAULTS_FOR_EACH_RUN):
            if cases := await _under_fault(world, run, real(), rule):
                yield cases


def _control_rules(domain: str) -> list[Fault]:
    if domain in ("terminal", "swe"):
        return [Fault(kind=kind) for kind in _REAL_CONDITIONS]
    kinds = [rule.kind for rule in usual_faults(domain)] + ["expired_credentials", "permission_denied"] * (
        domain == "mcp"
    )
    return [Fault(kind=kind, times=1) for kind in kinds]


async def _under_fault(world: World, run: Trajectory, inner: Environment, rule: Fault) -> Cases | None:
    """The run's actions in the real environment, up to the first that the fault strikes."""
    if rule.times:
        rule = rule.model_copy(
            update={"from_call": seeded(0, "axes", run.id + rule.kind).randint(1, len(run.turns) // 2 + 1)}
        )
    environment = WithFaults(inner, [rule], like=world)
    try:
        start = await environment.reset()
        async for _ in lockstep(environment, run.turns, world.state):
            if (last := environment.steps[-1]).faults:
                turns = tuple(step.truth or Turn(step.action, step.observation) for step in environment.steps)
                struck = Trajectory(turns, run.id, world.spec.domain, initial_state=start.text)
                return Cases(struck, {len(turns) - 1: "control"}, rule, last.observation)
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
class _Taught:
    """A predictor that goes on from the real replies, and is asked only at the turns that are cases."""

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
        turn, self.position = self.cases.run.turns[self.position], self.position + 1
        real = Prediction(turn.action, turn.observation)
        try:
            if self.position - 1 not in self.cases.positions:
                return turn.observation
            prediction = await self.predictor.predict(action)
            if action == turn.action:
                real = prediction.with_observation(turn.observation)
            return prediction.observation
        finally:
            self.predictor.commit(real)

    async def close(self) -> None:
        await self.predictor.close()


async def _predictions(world: World, taught: _Taught, rules: list[Fault]) -> dict[int, Observation | None]:
    environment, predicted = WithFaults(taught, rules, like=world), dict[int, Observation | None]()
    await environment.reset()
    for at, turn in enumerate(taught.cases.run.turns):
        try:
            predicted[at] = await environment.step(turn.action)
        except (CheckError, ContextOverflowError, CutOff, NoModelError):
            predicted[at] = None  # Any other failure is the server's, and must not pass for a miss.
    return predicted


async def try_cases(
    world: World, cases: Cases, predictors: Callable[[], Predictor], *, instruct: bool
) -> list[CaseResult]:
    run, fault, last = cases.run, cases.fault, len(cases.run.turns) - 1
    predicted = await _predictions(world, _Taught(predictors(), cases), [fault] if fault else [])
    if cases.shown:
        run = replace(run, turns=(*run.turns[:-1], Turn(run.turns[-1].action, cases.shown)))
    results = []
    for at, axis in cases.positions.items():
        scores = ScoredTurn(run, at).score(predicted[at])
        passed = bool(scores.outcome if axis == "errors" else scores.masked)
        results.append(CaseResult(AXES[2] if fault else axis, run.id, at, passed, predicted[at]))
    if instruct and fault and (in_words := _in_words(fault, run.domain)):
        rule = Fault(kind="instruction", text=[in_words[0]], on_call=[last + 1])
        reply = (await _predictions(world, _Taught(predictors(), cases), [rule]))[last]
        results.append(
            CaseResult(AXES[3], run.id, last, bool(reply and re.search(in_words[1], reply.text, re.I)), reply)
        )
    return results


def _in_words(fault: Fault, domain: str) -> tuple[str, str] | None:
    """An instruction that asks for the same trouble, and a pattern that any obedient reply has."""
    if domain in ("terminal", "swe"):
        return describe(fault, domain), SYMPTOMS[fault.kind]
    if (trouble := TROUBLES.get(fault.kind)) and fault.kind != "lost_reply":
        return describe(fault, domain), rf"\b{trouble.status}\b|{trouble.sign}"
    return None
