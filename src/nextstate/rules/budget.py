"""How much work one expression may do, so that a rule cannot hang a simulator or fill its memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nextstate.core.errors import SimulatorError
from nextstate.state.records import Undetermined

MOST_STEPS = 1_000_000
"""A step is one element that is visited or built, or a hundred characters."""
_CHARACTERS_IN_A_STEP = 100


class OverBudget(SimulatorError):
    pass


class _Budget(threading.local):
    source: str | None = None
    """The outermost expression that is running. Those that it refers to share its steps."""
    left: int = MOST_STEPS
    is_trial: bool = False


budget = _Budget()


def spend(steps: int) -> None:
    """Takes steps from the running expression's budget, and raises when that is used up."""
    budget.left -= steps
    if budget.left >= 0:
        return
    if budget.is_trial:
        raise Undetermined
    raise OverBudget(
        f"The expression `{(budget.source or '')[:80]}` takes more than {MOST_STEPS:,} steps, or builds a value "
        "that large. Simplify it, or move the tool into the world's program."
    )


def spend_on_reading(value: Any) -> None:
    if isinstance(value, list):
        spend(len(value))
    elif isinstance(value, str):
        spend(len(value) // _CHARACTERS_IN_A_STEP)


def built(value: Any) -> Any:
    """Charges for a new value and returns it. A part that it holds twice costs twice, as it would be written twice."""
    if isinstance(value, list | dict | str):
        spend(_size(value, {}))
    return value


def _size(value: Any, sizes: dict[int, int]) -> int:
    if isinstance(value, str):
        return len(value) // _CHARACTERS_IN_A_STEP
    if not isinstance(value, list | dict):
        return 0
    if id(value) not in sizes:
        parts = value.values() if isinstance(value, dict) else value
        sizes[id(value)] = len(value) + sum(_size(part, sizes) for part in parts)
    return sizes[id(value)]


@contextmanager
def lenient_budget() -> Iterator[None]:
    """Within this block an expression that is too costly is just undetermined, as suits the learner's search."""
    budget.is_trial = True
    try:
        yield
    finally:
        budget.is_trial = False
