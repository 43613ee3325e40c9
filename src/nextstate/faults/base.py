"""The base class of every kind of fault."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from nextstate.core.environment import Environment
from nextstate.core.faults import Fault
from nextstate.core.patterns import matches_any_name
from nextstate.core.types import Action, Effect, Observation, Step, Tool, Turn
from nextstate.domains.base import WorldSpec

SCREEN_DOMAINS = ("web", "android", "os")


@dataclass(frozen=True)
class FaultContext:
    """What faults know of the system that they imitate."""

    spec: WorldSpec
    errors: Sequence[Turn] = ()
    """Recorded failures, one for each wording."""
    programmed: frozenset[str] = frozenset()
    """The tools that the world's program has."""


@dataclass(frozen=True)
class InterceptedCall:
    """An agent's call, as one rule sees it on its way to the environment."""

    action: Action
    effect: Effect
    is_due: bool
    """Whether the rule should fire on this call."""
    forward: Callable[[Action], Awaitable[Observation]]
    """Hands an action on to the later rules, and then to the environment."""
    environment: Environment


@dataclass
class FaultBehaviour:
    """What one rule does in one episode.

    `step` gets every call, and passes those that are due to `fire`, which passes the reply to `alter_reply`.
    Override the last of the three that is enough. The rule counts as fired unless it returns the same object
    that `call.forward` gave it.

    A fork is a shallow copy, so a subclass must replace the values in its fields and never mutate them.
    """

    rule: Fault
    context: FaultContext
    seed: int
    screen: str = ""
    """The screen beneath this fault, in the domains that have one."""

    stays: ClassVar[bool] = False
    """Whether the fault has a lasting effect, as a full disk has. By default such a fault starts only once."""

    @property
    def domain(self) -> str:
        return self.context.spec.domain

    async def step(self, call: InterceptedCall) -> Observation:
        """Handles any call, due or not. Override it for a fault that also affects the calls after it."""
        if call.is_due:
            return await self.fire(call)
        return await call.forward(call.action)

    async def fire(self, call: InterceptedCall) -> Observation:
        """Handles a call that is due. Override it to stop the call, or to change it before it arrives."""
        return self.alter_reply(call.action, await call.forward(call.action))

    def alter_reply(self, action: Action, reply: Observation) -> Observation:
        """Returns what the agent sees in place of the true reply, or `reply` itself if there is nothing to change."""
        return reply

    def alter_start(self, start: Observation) -> Observation:
        """Returns the episode's first observation. It is called only for a rule that is not aimed at any calls."""
        return start

    def alter_tool(self, tool: Tool) -> Tool:
        """Returns the definition that the agent is given of a tool that the rule is aimed at."""
        return tool

    def applies_to(self, action: Action) -> bool:
        """Whether this kind of fault makes sense for the action. Other calls do not count as matching."""
        return True

    def can_fire_at(self, step: Step, earlier: Sequence[Step]) -> bool:
        """Whether the fault could change this step of a finished episode. If not, `stress` does not try it there."""
        return True

    def matches(self, action: Action, effect: Effect) -> bool:
        """Whether the rule counts this call. The caller checks `when`, which needs the state."""
        rule = self.rule
        is_aimed_at = rule.matches(action) and rule.takes(effect) and not matches_any_name(action.name, rule.until)
        return is_aimed_at and self.applies_to(action)
