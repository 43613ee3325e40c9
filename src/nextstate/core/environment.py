"""The one protocol that real, simulated and wrapped environments share."""

from collections.abc import Sequence
from typing import Protocol, Self, runtime_checkable

from nextstate.core.types import Action, Observation, Tool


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
class Forkable(Protocol):
    def fork(self) -> Self:
        """An independent copy of the running episode."""
