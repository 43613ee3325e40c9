"""Where in an episode a fault can be put, and the rule that puts it at just that call."""

import glob
from collections import Counter
from collections.abc import Iterator, Sequence

from nextstate.core.faults import TIMING, Fault
from nextstate.core.types import Step
from nextstate.faults.base import FaultContext
from nextstate.faults.catalogue import kind_of

EVERY_CALL = 0


def numbered_calls(rule: Fault, steps: Sequence[Step], setting: FaultContext) -> Iterator[tuple[int, int]]:
    """The position of each step that the rule matches, and its number among that tool's, as `on_call` counts."""
    kind = kind_of(rule, setting.spec.domain)
    behaviour, counts = kind.behaviour(rule, setting, 0), Counter[str]()
    for position, step in enumerate(steps):
        if behaviour.matches(step.action, step.effect):
            counts[step.action.name] += 1
            yield position, EVERY_CALL if kind.is_of_a_tool else counts[step.action.name]


def places_for(rule: Fault, steps: Sequence[Step], setting: FaultContext) -> Iterator[tuple[int, int]]:
    """Those of the numbered calls that the fault could do something to."""
    behaviour = kind_of(rule, setting.spec.domain).behaviour(rule, setting, 0)
    for position, number in numbered_calls(rule, steps, setting):
        if behaviour.can_strike(steps[position], steps[:position]):
            yield position, number


def placed(rule: Fault, tool: str, number: int) -> Fault:
    dropped = {*TIMING, "sweep"} if rule.sweep else {*TIMING, "lasts", "until"}
    aim = {"tool": [glob.escape(tool)], "on_call": [] if number == EVERY_CALL else [number]}
    return Fault.model_validate(rule.model_dump(exclude=dropped, exclude_defaults=True) | aim)
