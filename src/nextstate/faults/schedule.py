"""When a rule is due."""

import math
from dataclasses import dataclass

from nextstate.core.faults import Fault
from nextstate.core.values import seeded


@dataclass
class Schedule:
    rule: Fault
    seed: int
    purpose: str
    stays: bool
    """The fault leaves a state behind."""
    is_condition: bool
    calls: int = 0
    starts: int = 0
    through: float = 0
    """The last matching call of the spell that is going on."""

    @property
    def is_going_on(self) -> bool:
        return self.calls < self.through

    def count_call(self) -> bool:
        """Counts one matching call, and says whether the rule is due on it."""
        rule, self.calls = self.rule, self.calls + 1
        return self.calls <= self.through or (
            self.starts < self._most_starts()
            and self.calls >= rule.from_call
            and (not rule.on_call or self.calls in rule.on_call)
            and (rule.probability == 1 or seeded(self.seed, self.purpose, self.calls).random() < rule.probability)
        )

    def _most_starts(self) -> float:
        """A spell or a state that started again at once would never end, so it needs a reason to recur."""
        rule = self.rule
        recurs = rule.on_call or rule.probability < 1 or not (rule.lasts or rule.until or self.stays)
        return rule.times or (math.inf if recurs else 1)

    def fired(self) -> None:
        """On a call that it was due on. One that it could do nothing to does not use it up."""
        if self.calls > self.through:
            is_open_ended = self.rule.until or (self.is_condition and self.stays)
            self.starts += 1
            self.through = self.calls - 1 + (self.rule.lasts or (math.inf if is_open_ended else 1))

    def cure(self) -> None:
        self.through = min(self.through, self.calls)
