"""The one protocol that real, simulated and wrapped environments share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

from nextstate.core.types import Action, Observation, Tool

if TYPE_CHECKING:
    from nextstate.core.faults import Fault


@runtime_checkable
class Environment(Protocol):
    """Something that an agent acts in. It holds one episode at a time."""

    @property
    def tools(self) -> Sequence[Tool]:
        """The action space. A real environment may know it only after `reset`."""

    async def reset(self, seed: int = 0) -> Observation:
        """Start a new episode and return what the agent first sees, which may be empty."""

    async def step(self, action: Action) -> Observation:
        """Take one action. A bad action gives an error observation, never an exception."""

    async def close(self) -> None:
        """Release everything that the episode holds. Closing twice is harmless."""


@runtime_checkable
class Forkable(Environment, Protocol):
    def fork(self) -> Self:
        """Returns an independent copy of the running episode."""


@runtime_checkable
class Simulated(Protocol):
    @property
    def failures(self) -> int:
        """How many of this episode's steps could not be simulated."""


@runtime_checkable
class Inspectable(Protocol):
    def state(self) -> Mapping[str, Any]:
        """Returns the names that an expression over the running episode can use, with their values."""


@runtime_checkable
class Conditionable(Protocol):
    """An environment that can simulate conditions: faults that are part of its state, such as a full disk."""

    def refusal(self, condition: "Fault") -> str | None:
        """Returns why this condition cannot be applied here, or None if it can."""

    def set_conditions(self, conditions: Sequence["Fault"]) -> None:
        """Replaces the conditions in force. They stay in force after a reset."""


@runtime_checkable
class SelfChecking(Protocol):
    """An environment that can judge its own episodes, as a benchmark does."""

    def user_spoke(self) -> None:
        """Tells the environment that the user has answered, which ends one of the user's requests."""

    def problems(self) -> Sequence[str] | None:
        """Returns the reasons why the episode failed, or None to let the scenario's verifier decide."""
