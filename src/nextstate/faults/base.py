"""What every kind of fault is made of."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from nextstate.core.environment import Environment
from nextstate.core.faults import Fault
from nextstate.core.patterns import is_named
from nextstate.core.types import Action, Effect, Observation, Step, Tool, Turn
from nextstate.domains.base import WorldSpec

SCREEN_DOMAINS = ("web", "android", "os")


@dataclass(frozen=True)
class FaultContext:
    """What faults know of the system that they imitate."""

    spec: WorldSpec
    errors: Sequence[Turn] = ()
    """Recorded failures, one for each wording."""


@dataclass(frozen=True)
class InterceptedCall:
    action: Action
    effect: Effect
    is_due: bool
    forward: Callable[[Action], Awaitable[Observation]]
    """Hands an action on to the later rules, and then to the environment."""
    environment: Environment


@dataclass
class FaultBehaviour:
    """One rule in one episode. It has fired whenever it returns anything but the very reply that it was given.

    Subclasses keep their state in values that they replace and never change, so a fork is a shallow copy.
    """

    rule: Fault
    setting: FaultContext
    seed: int
    screen: str = ""
    """The screen beneath this fault, in the domains that have one."""

    stays: ClassVar[bool] = False
    """It leaves a state behind, so by default it starts only once."""

    @property
    def domain(self) -> str:
        return self.setting.spec.domain

    def concerns(self, action: Action) -> bool:
        """A call that this kind has nothing to do with does not count as a matching one."""
        return True

    def matches(self, action: Action, effect: Effect) -> bool:
        """Whether the rule counts this call, the state aside."""
        is_aimed_at = (
            self.rule.matches(action) and self.rule.takes(effect) and not is_named(action.name, self.rule.until)
        )
        return is_aimed_at and self.concerns(action)

    def can_strike(self, step: Step, earlier: Sequence[Step]) -> bool:
        """Whether it is worth an episode to put the fault at this step."""
        return True

    def offer(self, tool: Tool) -> Tool:
        return tool

    def begin(self, start: Observation) -> Observation:
        """For a rule with no aim, which holds from the first screen on."""
        return start

    async def step(self, call: InterceptedCall) -> Observation:
        return await (self.strike(call) if call.is_due else call.forward(call.action))

    async def strike(self, call: InterceptedCall) -> Observation:
        return self.alter(call.action, await call.forward(call.action))

    def alter(self, action: Action, reply: Observation) -> Observation:
        return reply
