"""The one protocol that real, simulated and wrapped environments share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

from nextstate.core.types import Action, Observation, Tool

if TYPE_CHECKING:
    from nextstate.core.faults import Fault


@runtime_checkable
class Environment(Protocol):
    """Holds one episode at a time."""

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
        """An independent copy of the running episode."""


@runtime_checkable
class Simulated(Protocol):
    @property
    def failures(self) -> int:
        """How many of this episode's steps could not be simulated."""


@runtime_checkable
class Inspectable(Protocol):
    def state(self) -> Mapping[str, Any]:
        """The names that an expression over the running episode can use."""


@runtime_checkable
class Conditionable(Protocol):
    """Takes the faults that are a matter of state, such as a full disk."""

    def refusal(self, condition: "Fault") -> str | None:
        """Why this condition cannot be applied here."""

    def set_conditions(self, conditions: Sequence["Fault"]) -> None:
        """These hold from now on, through a reset too, and no others."""


@runtime_checkable
class SelfChecking(Protocol):
    """Comes with a checker of its own, as a benchmark does."""

    def user_spoke(self) -> None:
        """The user has answered, so one of their requests is over."""

    def problems(self) -> Sequence[str] | None:
        """Why the episode failed. None leaves it to the scenario's verifier."""
