"""Any environment, with faults around it and a log of what really happened."""

import asyncio
import copy
import logging
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

from nextstate.core.environment import Conditionable, Environment, Forkable, Inspectable, SelfChecking
from nextstate.core.errors import InputError, NotResetError
from nextstate.core.faults import Fault, Faults, read_faults
from nextstate.core.patterns import is_named
from nextstate.core.types import Action, Effect, Observation, Step, Thought, Tool, Turn
from nextstate.core.values import failed
from nextstate.domains import get_domain
from nextstate.domains.screens.tracker import screen_after
from nextstate.faults.base import SCREEN_DOMAINS, FaultBehaviour, FaultContext, InterceptedCall
from nextstate.faults.catalogue import kind_of
from nextstate.faults.conditions import Condition
from nextstate.faults.schedule import Schedule
from nextstate.faults.state import check_expression, holds

_log = logging.getLogger(__name__)


class HasSetting(Protocol):
    @property
    def setting(self) -> FaultContext: ...


class _Layer(NamedTuple):
    behaviour: FaultBehaviour
    schedule: Schedule

    def copy(self) -> "_Layer":
        return _Layer(copy.copy(self.behaviour), copy.copy(self.schedule))


@dataclass
class _Passage:
    """One call's way through the rules. It works on copies, which are kept only if the step succeeds."""

    environment: Environment
    layers: list[_Layer]
    due: list[bool]
    effect: Effect
    truth: Turn | None = None
    fired: list[int] = field(default_factory=list)

    async def through(self, at: int, action: Action) -> Observation:
        if at == len(self.layers):
            self.truth = Turn(action, await self.environment.step(action))
            return self.truth.observation
        (behaviour, schedule), given = self.layers[at], None

        async def forward(onward: Action) -> Observation:
            nonlocal given
            given = await self.through(at + 1, onward)
            if behaviour.domain in SCREEN_DOMAINS:
                behaviour.screen = screen_after(behaviour.screen, given)
            return given

        reply = await behaviour.step(InterceptedCall(action, self.effect, self.due[at], forward, self.environment))
        if isinstance(behaviour, Condition):
            self.fired += [at] * (
                self.truth is not None and self.due[at] and behaviour.shows_in(self.truth.observation)
            )
        elif reply is not given:
            self.fired.append(at)
            if self.due[at]:
                schedule.fired()
            return replace(reply, source="fault")
        return reply


class WithFaults:
    """`faults` is a faults file or a list of rules. `like` is the world whose wording they follow, or a domain.

    Every rule counts every call that it matches. The first rule is the outermost, so a call that it stops is
    not struck by the others.
    """

    def __init__(self, environment: Environment, faults: Faults, *, like: str | HasSetting = "mcp") -> None:
        self._environment, self.rules = environment, read_faults(faults)
        self._setting = FaultContext(get_domain(like).spec(domain=like)) if isinstance(like, str) else like.setting
        self._one_at_a_time = asyncio.Lock()
        self._layers = self._fresh_layers(0)
        self._conditions: list[Fault] = []
        self._latest: Observation | None = None
        self.steps: tuple[Step, ...] = ()
        for behaviour, _ in self._layers:
            self._require_applicable(behaviour)

    def _require_applicable(self, behaviour: FaultBehaviour) -> None:
        if behaviour.rule.sweep:
            raise behaviour.rule.error("only the faults file of `stress` can sweep. Aim it with `on_call`.", "sweep")
        if isinstance(behaviour, Condition) and (reason := self._refusal(behaviour.rule)):
            raise behaviour.rule.error(f"{reason}.", "kind")

    def _refusal(self, condition: Fault) -> str | None:
        if isinstance(self._environment, Conditionable):
            return self._environment.refusal(condition)
        return f"this environment cannot apply {condition.kind}, which needs a simulator"

    def _fresh_layers(self, seed: int) -> list[_Layer]:
        behaviours = [
            kind_of(rule, self._setting.spec.domain).behaviour(rule, self._setting, seed) for rule in self.rules
        ]
        return [
            _Layer(one, Schedule(one.rule, seed, f"fault {at}", one.stays, isinstance(one, Condition)))
            for at, one in enumerate(behaviours)
        ]

    @property
    def tools(self) -> Sequence[Tool]:
        tools = list(self._environment.tools)
        for behaviour, _ in self._layers[::-1]:
            tools = [behaviour.offer(tool) if self._is_aimed_at(behaviour.rule, tool) else tool for tool in tools]
        return tools

    def _is_aimed_at(self, rule: Fault, tool: Tool) -> bool:
        # Outside mcp, a tool's effect depends on its arguments.
        may_have_effect = self._setting.spec.domain != "mcp" or rule.takes(self._effect_of(Action(tool.name)))
        return is_named(tool.name, rule.tool) and may_have_effect

    def _effect_of(self, action: Action) -> Effect:
        spec = self._setting.spec
        if action.name not in spec.tools:
            hints = next((tool.annotations for tool in self._environment.tools if tool.name == action.name), None) or {}
            if hints.get("readOnlyHint") or hints.get("idempotentHint"):
                return "read" if hints.get("readOnlyHint") else "idempotent"
        return spec.effect_of(action)

    async def reset(self, seed: int = 0) -> Observation:
        self._layers, self.steps = self._fresh_layers(seed), ()
        standing = [one for one, _ in self._layers if one.stays and not one.rule.is_aimed]
        self._impose([one.rule for one in standing if isinstance(one, Condition)])
        self._latest = start = await self._environment.reset(seed)
        try:
            self._check_rules()
        except InputError:
            await self.close()
            raise
        for behaviour, schedule in self._layers[::-1]:
            behaviour.screen = start.text
            if not behaviour.rule.is_aimed and (covered := behaviour.begin(start)) is not start:
                start, schedule.starts = replace(covered, source="fault"), 1
        return start

    def _check_rules(self) -> None:
        for rule in self.rules:
            rule.check_against(self._environment.tools)
            rule.check_names("until", rule.until, self._environment.tools)
            if rule.when is not None:
                arguments = dict.fromkeys(rule.known_arguments(self._environment.tools))
                check_expression(rule.when, self.state() | {"args": arguments}, rule, "when")

    def _impose(self, conditions: list[Fault]) -> None:
        if conditions != self._conditions and isinstance(self._environment, Conditionable):
            self._environment.set_conditions(conditions)
        self._conditions = conditions

    async def step(self, action: Action) -> Observation:
        async with self._one_at_a_time:
            if self._latest is None:
                raise NotResetError
            layers, effect = [layer.copy() for layer in self._layers], self._effect_of(action)
            due = [self._is_due(layer, action, effect) for layer in layers]
            self._impose(
                [one.rule for (one, _), now in zip(layers, due, strict=True) if now and isinstance(one, Condition)]
            )
            passage = _Passage(self._environment, layers, due, effect)
            reply = await passage.through(0, action)
            if truth := passage.truth:
                self._latest = truth.observation
                for behaviour, schedule in layers:
                    if is_named(action.name, behaviour.rule.until) and not failed(truth.observation):
                        schedule.cure()
            self._layers = layers
            for at in passage.fired:
                _log.info("Step %d, %s: %s fired", len(self.steps) + 1, action.name, self.rules[at].label)
            self.steps += (
                Step(action, reply, truth, effect, tuple(sorted(passage.fired)), self.thought if truth else None),
            )
            return reply

    def _is_due(self, layer: _Layer, action: Action, effect: Effect) -> bool:
        (behaviour, schedule), rule = layer, layer.behaviour.rule
        matches = behaviour.matches(action, effect) and (
            rule.when is None or holds(rule.when, self.state() | {"args": action.arguments})
        )
        is_due = bool(matches) and schedule.count_call()
        if not isinstance(behaviour, Condition):
            return is_due
        if is_due:
            schedule.fired()
        # A condition that has begun holds for every call, whether or not that one counts.
        return is_due or (behaviour.stays and schedule.is_going_on)

    def state(self) -> dict[str, Any]:
        """What expressions can name. `screen` is the latest true observation."""
        if self._latest is None:
            raise NotResetError
        inner = self._environment.state() if isinstance(self._environment, Inspectable) else {}
        return {"screen": self._latest.text, **inner}

    @property
    def thought(self) -> Thought | None:
        return getattr(self._environment, "thought", None)

    def user_spoke(self) -> None:
        if isinstance(self._environment, SelfChecking):
            self._environment.user_spoke()

    def problems(self) -> Sequence[str] | None:
        return self._environment.problems() if isinstance(self._environment, SelfChecking) else None

    @property
    def fired(self) -> set[int]:
        """The rules that have fired in this episode, by their place in the list."""
        on_first_screen = (at for at, (_, plan) in enumerate(self._layers) if plan.starts and not plan.is_condition)
        return {at for step in self.steps for at in step.faults}.union(on_first_screen)

    def fork(self) -> Self:
        if not isinstance(self._environment, Forkable):
            raise InputError("Only a simulated environment can be forked.")
        return self._copy_around(self._environment.fork())

    def _copy_around(self, environment: Environment) -> Self:
        """Returns a copy of this wrapper, with its faults as they stand, around another environment."""
        forked = copy.copy(self)
        forked._environment = environment
        forked._one_at_a_time = asyncio.Lock()
        return forked

    def forked_under(self, rule: Fault) -> Self:
        """A fork with one more rule, which counts its calls from now."""
        forked = self.fork()
        forked.rules = [*self.rules, rule]
        forked._layers = [*self._layers, added := forked._fresh_layers(len(self.steps))[-1]]
        self._require_applicable(added.behaviour)
        added.behaviour.screen = self.state()["screen"]
        forked._check_rules()
        return forked

    async def close(self) -> None:
        self._latest = None
        await self._environment.close()


def silent_rules(rules: Sequence[Fault], fired: Container[int]) -> str | None:
    """A warning about the rules that never fired."""
    silent = [f"{rule.label} (rule {at + 1})" for at, rule in enumerate(rules) if at not in fired]
    return f"These rules never fired: {', '.join(silent)}. Check their aim." if silent else None
