"""What one command may spend at model endpoints, over all roles."""

import math
from dataclasses import dataclass

from nextstate.core.errors import NextstateError


class BudgetSpent(NextstateError):
    """No simulator failure: it ends the run, and the episodes in flight are played again when that resumes."""


@dataclass
class Budget:
    tokens: float = math.inf
    cost: float = math.inf
    prices: tuple[float, float] = (0, 0)
    """Of a million tokens read, and of a million written."""
    read: int = 0
    written: int = 0

    def check(self) -> None:
        """Before each request, so those in flight can take it a little over."""
        spent = (self.read * self.prices[0] + self.written * self.prices[1]) / 1e6
        if self.read + self.written >= self.tokens or spent >= self.cost:
            cost = f", which cost {spent:.2f}" * any(self.prices)
            raise BudgetSpent(
                f"The budget is spent, at {self.read + self.written:,} tokens{cost}. What was finished is saved, "
                "and the same command with the same -o goes on from there."
            )

    def charge(self, read: int, written: int) -> None:
        self.read, self.written = self.read + read, self.written + written


BUDGET = Budget()
