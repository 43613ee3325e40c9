"""Finds the calls of an episode at which a fault can be put, and makes the rule that puts it at one of them."""

import glob
from collections import Counter
from collections.abc import Iterator, Sequence

from nextstate.core.faults import TIMING, Fault
from nextstate.core.types import Step
from nextstate.faults.base import FaultContext
from nextstate.faults.catalogue import kind_of

EVERY_CALL = 0


def numbered_calls(rule: Fault, steps: Sequence[Step], context: FaultContext) -> Iterator[tuple[int, int]]:
    """Yields the position of each step that the rule matches, and the `on_call` number that selects it for its tool."""
    kind = kind_of(rule, context.spec.fault_domain)
    behaviour = kind.behaviour(rule, context, seed=0)
    counts: Counter[str] = Counter()
    for position, step in enumerate(steps):
        if behaviour.matches(step.action, step.effect):
            counts[step.action.name] += 1
            yield position, EVERY_CALL if kind.is_per_tool else counts[step.action.name]


def possible_placements(rule: Fault, steps: Sequence[Step], context: FaultContext) -> Iterator[tuple[int, int]]:
    """Yields those of the numbered calls that the fault could change."""
    behaviour = kind_of(rule, context.spec.fault_domain).behaviour(rule, context, seed=0)
    for position, number in numbered_calls(rule, steps, context):
        if behaviour.can_fire_at(steps[position], steps[:position]):
            yield position, number


def aim_at_call(rule: Fault, tool: str, number: int) -> Fault:
    """Returns a copy of the rule that is aimed at one numbered call of one tool."""
    dropped = {*TIMING, "sweep"} if rule.sweep else {*TIMING, "lasts", "until"}
    aim = {"tool": [glob.escape(tool)], "on_call": [] if number == EVERY_CALL else [number]}
    return Fault.model_validate(rule.model_dump(exclude=dropped, exclude_defaults=True) | aim)
