"""What one command may spend at model endpoints, over all roles."""

import math
from dataclasses import dataclass

from nextstate.core.errors import NextstateError


class BudgetSpent(NextstateError):
    """Ends the run. It is not a simulator's failure, so the episodes in flight are played again on resuming."""


@dataclass
class Budget:
    tokens: float = math.inf
    cost: float = math.inf
    prices: tuple[float, float] = (0, 0)
    """The prices of a million tokens read, and of a million written."""
    read: int = 0
    written: int = 0

    def check(self) -> None:
        """Raises if the budget is spent. It is called before each request, so those in flight may overspend."""
        spent = (self.read * self.prices[0] + self.written * self.prices[1]) / 1e6
        if self.read + self.written >= self.tokens or spent >= self.cost:
            cost = f", which cost {spent:.2f}" if any(self.prices) else ""
            raise BudgetSpent(
                f"The budget is spent, at {self.read + self.written:,} tokens{cost}. What was finished is saved, "
                "and the same command with the same -o goes on from there."
            )

    def charge(self, read: int, written: int) -> None:
        self.read += read
        self.written += written


BUDGET = Budget()
