"""What the calls of a run came to, and where the next ones are best spent."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

Outcome = Literal["agreed", "differed", "unanswered"]
OUTCOMES: tuple[Outcome, ...] = ("agreed", "differed", "unanswered")
OUTCOME_OF_VERDICT: dict[str, Outcome] = {
    "exact": "agreed",
    "wrong": "differed",
    "crashed": "differed",
    "unknown": "unanswered",
}


@dataclass
class ToolTally:
    successes: int = 0
    refusals: int = 0
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    by_edge: dict[str, Counter[Outcome]] = field(default_factory=lambda: defaultdict(Counter))
    held_back: int = 0
    """How many calls the guard did not send."""
    why_held_back: str = ""

    @property
    def need(self) -> float:
        """Returns how much a further call is worth: more while it has few successes, or the world misses it."""
        calls = self.successes + self.refusals
        if not self.successes:
            return 4 / (1 + (calls + self.held_back) / 6) ** 2
        return _missed_share(self.outcomes) * (1 + 2 / self.successes)

    def need_for(self, edge: str) -> float:
        return _missed_share(self.by_edge[edge]) / math.sqrt(1 + self.by_edge[edge].total())


def _missed_share(outcomes: Counter[Outcome]) -> float:
    """A wrong reply counts double. The share never reaches 0, since agreement so far may be luck."""
    return 0.1 + (1 + outcomes["unanswered"] + 2 * outcomes["differed"]) / (1 + outcomes.total())
