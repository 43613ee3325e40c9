"""Wraps any environment in faults, and keeps a log of what really happened.

`WithFaults.step` asks each rule's `_Schedule` whether it is due, and then sends the call down a `_CallChain`:
through each rule's behaviour in turn, to the environment, and back.
"""

import asyncio
import copy
import logging
import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

from nextstate.core.environment import Conditionable, Environment, Forkable, Inspectable, SelfChecking
from nextstate.core.errors import InputError, NotResetError
from nextstate.core.faults import Fault, Faults, read_faults
from nextstate.core.patterns import matches_any_name
from nextstate.core.types import Action, Effect, Observation, Step, Thought, Tool, Turn
from nextstate.core.values import failed, seeded
from nextstate.domains import get_domain
from nextstate.domains.screens.tracker import screen_after
from nextstate.faults.base import SCREEN_DOMAINS, FaultBehaviour, FaultContext, InterceptedCall
from nextstate.faults.catalogue import kind_of
from nextstate.faults.conditions import Condition
from nextstate.faults.repeats import Repeats, written_rows
from nextstate.faults.state import check_expression, holds

_log = logging.getLogger(__name__)


class HasFaultContext(Protocol):
    @property
    def setting(self) -> FaultContext: ...


@dataclass
class _Schedule:
    """Counts the calls that a rule matches, and decides on which of them it is due."""

    rule: Fault
    seed: int
    random_stream: str
    stays: bool
    is_condition: bool
    calls: int = 0
    starts: int = 0
    last_active_call: float = 0
    """Once the fault has started, it is due on every matching call up to this one."""

    @property
    def is_active(self) -> bool:
        return self.calls < self.last_active_call

    @property
    def is_spent(self) -> bool:
        """Whether the rule cannot be due on any later call."""
        is_past_its_calls = bool(self.rule.on_call) and self.calls >= max(self.rule.on_call)
        return not self.is_active and (self.starts >= self._max_starts() or is_past_its_calls)

    def count_call(self) -> bool:
        """Counts one matching call, and returns whether the rule is due on it."""
        rule = self.rule
        self.calls += 1
        if self.calls <= self.last_active_call:
            return True
        if self.starts >= self._max_starts() or self.calls < rule.from_call:
            return False
        if rule.on_call and self.calls not in rule.on_call:
            return False
        return rule.probability == 1 or seeded(self.seed, self.random_stream, self.calls).random() < rule.probability

    def _max_starts(self) -> float:
        rule = self.rule
        if rule.times:
            return rule.times
        # A lasting fault that started again on the very next call would never end.
        is_lasting = rule.lasts or rule.until or self.stays
        picks_calls = rule.on_call or rule.probability < 1
        return 1 if is_lasting and not picks_calls else math.inf

    def record_firing(self) -> None:
        """Starts the fault, unless it is going on already. A due call that it left unchanged is not a start."""
        if self.calls > self.last_active_call:
            is_open_ended = self.rule.until or (self.is_condition and self.stays)
            duration = self.rule.lasts or (math.inf if is_open_ended else 1)
            self.starts += 1
            self.last_active_call = self.calls + duration - 1

    def end(self) -> None:
        self.last_active_call = min(self.last_active_call, self.calls)


class _Layer(NamedTuple):
    """One rule's state in an episode."""

    behaviour: FaultBehaviour
    schedule: _Schedule

    def copy(self) -> "_Layer":
        return _Layer(copy.copy(self.behaviour), copy.copy(self.schedule))


@dataclass
class _CallChain:
    """Sends one call through the layers to the environment, and notes which of them fired."""

    environment: Environment
    layers: list[_Layer]
    due: list[bool]
    effect: Effect
    truth: Turn | None = None
    """The call and the reply as the environment saw them. None if a fault stopped the call."""
    fired: list[int] = field(default_factory=list)

    async def send(self, action: Action, index: int = 0) -> Observation:
        """Returns the reply of the layer at `index`. After the last layer comes the environment."""
        if index == len(self.layers):
            self.truth = Turn(action, await self.environment.step(action))
            return self.truth.observation
        behaviour, schedule = self.layers[index]
        is_due = self.due[index]
        inner_reply = None

        async def forward(inner_action: Action) -> Observation:
            nonlocal inner_reply
            inner_reply = await self.send(inner_action, index + 1)
            if behaviour.domain in SCREEN_DOMAINS:
                behaviour.screen = screen_after(behaviour.screen, inner_reply)
            return inner_reply

        reply = await behaviour.step(InterceptedCall(action, self.effect, is_due, forward, self.environment))
        if isinstance(behaviour, Condition):
            if is_due and self.truth is not None and behaviour.shows_in(self.truth.observation):
                self.fired.append(index)
        elif reply is not inner_reply:
            self.fired.append(index)
            if is_due:
                schedule.record_firing()
            return replace(reply, source="fault")
        return reply


class WithFaults:
    """An environment with faults around it.

    `faults` is a faults file or a list of rules. `like` is the world whose wording they follow, or a domain.
    Every rule counts every call that it matches. The first rule is the outermost, so a call that it stops does
    not reach the others.
    """

    def __init__(self, environment: Environment, faults: Faults, *, like: str | HasFaultContext = "mcp") -> None:
        self._environment = environment
        self.rules = read_faults(faults)
        self._setting = FaultContext(get_domain(like).spec(domain=like)) if isinstance(like, str) else like.setting
        self._one_at_a_time = asyncio.Lock()
        self._layers = self._fresh_layers(0)
        self._conditions: list[Fault] = []
        self._latest: Observation | None = None
        self._repeats = Repeats()
        self.steps: tuple[Step, ...] = ()
        for behaviour, _ in self._layers:
            self._require_applicable(behaviour)

    async def reset(self, seed: int = 0) -> Observation:
        self._layers = self._fresh_layers(seed)
        self._repeats = Repeats()
        self.steps = ()
        conditions = [behaviour for behaviour, _ in self._layers if isinstance(behaviour, Condition)]
        self._impose([condition.rule for condition in conditions if condition.stays and not condition.rule.is_targeted])
        self._latest = start = await self._environment.reset(seed)
        try:
            self._check_rules()
        except InputError:
            await self.close()
            raise
        for behaviour, schedule in reversed(self._layers):
            behaviour.screen = start.text
            if not behaviour.rule.is_targeted and (altered := behaviour.alter_start(start)) is not start:
                start = replace(altered, source="fault")
                schedule.starts = 1
        return start

    async def step(self, action: Action) -> Observation:
        async with self._one_at_a_time:
            if self._latest is None:
                raise NotResetError
            # The step works on copies, so that one which raises leaves the rules as they were.
            layers = [layer.copy() for layer in self._layers]
            effect = self._effect_of(action)
            due = [self._is_due(layer, action, effect) for layer in layers]
            due_behaviours = [layer.behaviour for layer, is_due in zip(layers, due, strict=True) if is_due]
            self._impose([behaviour.rule for behaviour in due_behaviours if isinstance(behaviour, Condition)])

            is_programmed_write = effect == "write" and action.name in self._setting.programmed
            before = written_rows(self.state()) if is_programmed_write else None
            chain = _CallChain(self._environment, layers, due, effect)
            reply = await chain.send(action)

            if truth := chain.truth:
                self._latest = truth.observation
                for behaviour, schedule in layers:
                    if matches_any_name(action.name, behaviour.rule.until) and not failed(truth.observation):
                        schedule.end()
            if truth and before is not None:
                self._repeats, did_nothing = self._repeats.after(truth, before, written_rows(self.state()))
                effect = "idempotent" if did_nothing else effect
            self._layers = layers
            for index in chain.fired:
                _log.info("Step %d, %s: %s fired", len(self.steps) + 1, action.name, self.rules[index].label)
            thought = self.thought if truth else None
            self.steps += (Step(action, reply, truth, effect, tuple(sorted(chain.fired)), thought),)
            return reply

    async def close(self) -> None:
        self._latest = None
        await self._environment.close()

    @property
    def tools(self) -> Sequence[Tool]:
        tools = list(self._environment.tools)
        for behaviour, _ in reversed(self._layers):
            tools = [behaviour.alter_tool(tool) if self._is_aimed_at(behaviour.rule, tool) else tool for tool in tools]
        return tools

    @property
    def fired(self) -> set[int]:
        """The positions in `rules` of the rules that have fired in this episode."""
        fired = {index for step in self.steps for index in step.faults}
        # A rule that fired on the first screen is in no step.
        for index, (_, schedule) in enumerate(self._layers):
            if schedule.starts and not schedule.is_condition:
                fired.add(index)
        return fired

    @property
    def spent(self) -> set[int]:
        """The positions in `rules` of the rules that will not fire again in this episode."""
        spent = set()
        for index, (behaviour, schedule) in enumerate(self._layers):
            # A fault such as a dialog starts once, and may then stay on the screen.
            may_still_show = behaviour.stays and schedule.starts and not schedule.is_condition
            if schedule.is_spent and not may_still_show:
                spent.add(index)
        return spent

    def state(self) -> dict[str, Any]:
        """Returns the values that expressions can name. `screen` is the latest true observation."""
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
        """Returns a fork with one more rule, which counts its calls from now."""
        forked = self.fork()
        forked.rules = [*self.rules, rule]
        added = forked._fresh_layers(seed=len(self.steps))[-1]
        forked._layers = [*self._layers, added]
        self._require_applicable(added.behaviour)
        added.behaviour.screen = self.state()["screen"]
        forked._check_rules()
        return forked

    def forked_without(self, index: int) -> Self:
        """Returns a fork in which this rule does nothing. It keeps its position, since earlier steps refer to it."""
        forked = self.fork()
        behaviour, schedule = self._layers[index]
        forked._layers = list(self._layers)
        forked._layers[index] = _Layer(FaultBehaviour(behaviour.rule, self._setting, behaviour.seed), schedule)
        return forked

    def _fresh_layers(self, seed: int) -> list[_Layer]:
        layers = []
        for index, rule in enumerate(self.rules):
            behaviour = kind_of(rule, self._setting.spec.fault_domain).behaviour(rule, self._setting, seed)
            schedule = _Schedule(rule, seed, f"fault {index}", behaviour.stays, isinstance(behaviour, Condition))
            layers.append(_Layer(behaviour, schedule))
        return layers

    def _is_due(self, layer: _Layer, action: Action, effect: Effect) -> bool:
        """Counts the call in the layer's schedule if it matches, and returns whether the rule applies to it."""
        behaviour, schedule = layer
        when = behaviour.rule.when
        is_due = False
        if behaviour.matches(action, effect):
            if when is None or holds(when, self.state() | {"args": action.arguments}):
                is_due = schedule.count_call()
        if not isinstance(behaviour, Condition):
            return is_due
        if is_due:
            schedule.record_firing()
        # A condition that has begun holds for every call, whether or not that call matches.
        return is_due or (behaviour.stays and schedule.is_active)

    def _impose(self, conditions: list[Fault]) -> None:
        """Tells the environment which conditions hold, if they have changed."""
        if conditions != self._conditions and isinstance(self._environment, Conditionable):
            self._environment.set_conditions(conditions)
        self._conditions = conditions

    def _is_aimed_at(self, rule: Fault, tool: Tool) -> bool:
        # Outside mcp, a tool's effect depends on its arguments.
        may_have_effect = self._setting.spec.domain != "mcp" or rule.takes(self._effect_of(Action(tool.name)))
        return matches_any_name(tool.name, rule.tool) and may_have_effect

    def _effect_of(self, action: Action) -> Effect:
        """Returns the effect that the world gives the action. A tool that it does not know goes by its MCP hints."""
        spec = self._setting.spec
        if action.name not in spec.tools:
            hints = next((tool.annotations for tool in self._environment.tools if tool.name == action.name), None) or {}
            if hints.get("readOnlyHint"):
                return "read"
            if hints.get("idempotentHint"):
                return "idempotent"
        return spec.effect_of(action)

    def _require_applicable(self, behaviour: FaultBehaviour) -> None:
        """Raises InputError for a rule that this environment cannot follow."""
        rule = behaviour.rule
        if rule.sweep:
            raise rule.error("only the faults file of `stress` can sweep. Aim it with `on_call`.", "sweep")
        if not isinstance(behaviour, Condition):
            return
        if not isinstance(self._environment, Conditionable):
            raise rule.error(f"this environment cannot apply {rule.kind}, which needs a simulator.", "kind")
        if reason := self._environment.refusal(rule):
            raise rule.error(f"{reason}.", "kind")

    def _check_rules(self) -> None:
        """Raises InputError for a rule that names an unknown tool, argument or state. These are known after a reset."""
        for rule in self.rules:
            rule.check_against(self._environment.tools)
            rule.check_names("until", rule.until, self._environment.tools)
            if rule.when is not None:
                arguments = dict.fromkeys(rule.known_arguments(self._environment.tools))
                check_expression(rule.when, self.state() | {"args": arguments}, rule, "when")


def unfired_rules_warning(rules: Sequence[Fault], fired: Container[int]) -> str | None:
    """Returns a warning about the rules that never fired, or None if all of them did."""
    silent = [f"{rule.label} (rule {index + 1})" for index, rule in enumerate(rules) if index not in fired]
    return f"These rules never fired: {', '.join(silent)}. Check their aim." if silent else None
