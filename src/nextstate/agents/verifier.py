"""Judges an episode by its effects, its last state and its answer table, never by what the agent claims."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nextstate.agents.tables import TableScores, table_f1
from nextstate.core.patterns import is_named
from nextstate.core.scenario import Required, Verifier
from nextstate.core.types import Action, Step, Tool, Turn
from nextstate.core.values import canonical, compact, failed, leaves
from nextstate.faults.state import check_expression, holds, value_text
from nextstate.rules.inspection import compared_term

_SHORTEST_NAME = 4


@dataclass(frozen=True)
class Verdict:
    problems: tuple[str, ...] = ()
    doubled: tuple[str, ...] = ()
    """Writes that took effect more often than they should have."""
    undecided: tuple[str, ...] = ()
    """Checks that the simulator's state does not settle."""
    invented: bool = False
    """It rests on something that the world model made up."""
    table: TableScores | None = None

    @property
    def passed(self) -> bool:
        return not self.reasons

    @property
    def reasons(self) -> list[str]:
        return [*self.problems, *(f"the state does not settle: {source}" for source in self.undecided)]


def check_verifier(verifier: Verifier, tools: Sequence[Tool], state: Mapping[str, Any]) -> None:
    if not verifier.model_dump(exclude_defaults=True, exclude={"confirmed"}):
        raise verifier.error("this checks nothing. Give `required`, `forbidden`, `other_writes`, `state` or `table`.")
    for pattern in (*verifier.required, *verifier.forbidden):
        pattern.check_against(tools)
    for at, source in enumerate(verifier.state):
        check_expression(source, state, verifier, "state", at)


def effects(steps: Sequence[Step]) -> list[Step]:
    """The calls that succeeded, as they reached the environment and were truly answered."""
    true = (Step(s.truth.action, s.truth.observation, s.truth, s.effect) for s in steps if s.truth)
    return [step for step in true if not failed(step.observation)]


def verify(verifier: Verifier, steps: Sequence[Step], state: Mapping[str, Any], answer: str = "") -> Verdict:
    done, missing = effects(steps), list[tuple[Required, int]]()
    left = dict(enumerate(done))
    # The most specific requirement picks first, so that a general one does not take its call.
    for required in sorted(verifier.required, key=lambda pattern: -len(pattern.arguments)):
        found = [at for at, step in left.items() if required.matches(step.action)][: required.times]
        left = {at: step for at, step in left.items() if at not in found}
        if len(found) < required.times:
            missing.append((required, len(found)))
    problems = [_missing_text(required, count, left.values()) for required, count in missing]
    problems += [
        f"forbidden: {_call_text(step.action)}"
        for step in done
        if any(pattern.matches(step.action) for pattern in verifier.forbidden)
    ]
    calls = Counter(_call_text(step.action) for step in done)
    doubled: Counter[str] = Counter()
    for step in (step for step in left.values() if step.effect != "read"):
        call = _call_text(step.action)
        was_required = any(pattern.matches(step.action) for pattern in verifier.required)
        if step.effect == "write" and (was_required or calls[call] > 1):
            doubled[call] += 1
        elif not was_required and verifier.other_writes == "forbidden":
            problems.append(f"not asked for: {call}")
    outcomes = {source: holds(source, state) for source in verifier.state}
    for call, surplus in doubled.items():
        expected = max(calls[call] - surplus, 1)
        problems.append(f"doubled: {call}" + (f", {calls[call]} times, expected {expected}" if calls[call] > 1 else ""))
    problems += [_false_text(source, state) for source, held in outcomes.items() if held is False]
    scores = table_f1(answer, verifier.table) if verifier.table else None
    if verifier.table and scores and scores.item_f1 < verifier.table.at_least:
        problems.append(f"the answer's item F1 is {scores.item_f1:.2f}")
    relied_on = [step for at, step in enumerate(done) if at not in left]
    return Verdict(
        tuple(problems),
        tuple(doubled),
        tuple(source for source, held in outcomes.items() if held is None),
        _rests_on_invention(relied_on if relied_on and not verifier.state else None, steps),
        scores,
    )


def _rests_on_invention(relied_on: Sequence[Step] | None, steps: Sequence[Step]) -> bool:
    """The model answered one of these calls, or was the first to name a value in one. With None, any reply counts."""
    turns = [step.truth for step in steps if step.truth]
    if relied_on is None:
        return any(turn.observation.source == "model" for turn in turns)
    values = {str(leaf) for step in relied_on for leaf in leaves(step.action.arguments)}
    return any(step.observation.source == "model" for step in relied_on) or any(
        _is_invented(value, turns) for value in values if len(value) >= _SHORTEST_NAME
    )


def _is_invented(value: str, turns: Sequence[Turn]) -> bool:
    for turn in turns:
        if value in map(str, leaves(turn.action.arguments)):
            return False
        if value in turn.observation.text:
            return turn.observation.source == "model"
    return False


def _call_text(action: Action) -> str:
    return f"{action.name} {canonical(action.arguments)}"


def _missing_text(required: Required, count: int, others: Iterable[Step]) -> str:
    text = f"missing: {' or '.join(required.tool)} {compact(required.arguments)}"
    if count:
        text += f", {count} of {required.times} times"
    if sent := next((step.action for step in others if is_named(step.action.name, required.tool)), None):
        text += f" (the agent sent {compact(sent.arguments)})"
    return text


def _false_text(source: str, state: Mapping[str, Any]) -> str:
    subject = compared_term(source)
    value = value_text(subject, state) if subject else None
    return f"false: {source}" + (f" (it is {value})" if value else "")
