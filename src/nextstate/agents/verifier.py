"""Judges an episode by its effects, its last state and its answer table, never by what the agent claims."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nextstate.agents.tables import TableScores, table_f1
from nextstate.core.patterns import matches_any_name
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
    """The verdict rests on something that the world model made up."""
    table: TableScores | None = None

    @property
    def passed(self) -> bool:
        return not self.reasons

    @property
    def reasons(self) -> list[str]:
        return [*self.problems, *(f"the state does not settle: {source}" for source in self.undecided)]


def check_verifier(verifier: Verifier, tools: Sequence[Tool], state: Mapping[str, Any]) -> None:
    """Raises if the verifier checks nothing, or names a tool or a part of the state that does not exist."""
    if not verifier.model_dump(exclude_defaults=True, exclude={"confirmed"}):
        raise verifier.error("this checks nothing. Give `required`, `forbidden`, `other_writes`, `state` or `table`.")
    for pattern in (*verifier.required, *verifier.forbidden):
        pattern.check_against(tools)
    for index, source in enumerate(verifier.state):
        check_expression(source, state, verifier, "state", index)


def effects(steps: Sequence[Step]) -> list[Step]:
    """Returns the calls that succeeded, as the environment saw and answered them, before any fault changed that."""
    succeeded = []
    for step in steps:
        if step.truth and not failed(step.truth.observation):
            succeeded.append(Step(step.truth.action, step.truth.observation, step.truth, step.effect))
    return succeeded


def verify(verifier: Verifier, steps: Sequence[Step], state: Mapping[str, Any], answer: str = "") -> Verdict:
    done = effects(steps)
    relied_on, extra, missing = _match_required(verifier, done)
    problems = [_missing_text(required, count, extra) for required, count in missing]
    for step in done:
        if any(pattern.matches(step.action) for pattern in verifier.forbidden):
            problems.append(f"forbidden: {call_text(step.action)}")
    write_problems, doubled = _check_extra_writes(verifier, done, extra)
    problems += write_problems

    held = {source: holds(source, state) for source in verifier.state}
    problems += [_false_text(source, state) for source in held if held[source] is False]
    undecided = [source for source in held if held[source] is None]

    scores = None
    if verifier.table:
        scores = table_f1(answer, verifier.table)
        if scores.item_f1 < verifier.table.at_least:
            problems.append(f"the answer's item F1 is {scores.item_f1:.2f}")

    turns = [step.truth for step in steps if step.truth]
    if relied_on and not verifier.state:
        invented = _rests_on_invention(relied_on, turns)
    else:
        invented = any(turn.observation.source == "model" for turn in turns)  # Any reply may have mattered.
    return Verdict(tuple(problems), tuple(doubled), tuple(undecided), invented, scores)


def _match_required(
    verifier: Verifier, done: Sequence[Step]
) -> tuple[list[Step], list[Step], list[tuple[Required, int]]]:
    """Returns the calls that meet a requirement, the other calls, and each unmet requirement with its count."""
    left = dict(enumerate(done))
    missing = []
    # The most specific requirement picks first, so that a general one does not take its call.
    for required in sorted(verifier.required, key=lambda pattern: -len(pattern.arguments)):
        found = [index for index, step in left.items() if required.matches(step.action)][: required.times]
        for index in found:
            del left[index]
        if len(found) < required.times:
            missing.append((required, len(found)))
    matched = [step for index, step in enumerate(done) if index not in left]
    return matched, list(left.values()), missing


def _check_extra_writes(verifier: Verifier, done: Sequence[Step], extra: Sequence[Step]) -> tuple[list[str], list[str]]:
    """Returns the problems with the writes that no requirement accounts for, and those calls that were doubled."""
    counts = Counter(call_text(step.action) for step in done if step.effect == "write")
    doubled: Counter[str] = Counter()
    problems = []
    for step in extra:
        if step.effect == "read":
            continue
        call = call_text(step.action)
        was_required = any(pattern.matches(step.action) for pattern in verifier.required)
        if step.effect == "write" and (was_required or counts[call] > 1):
            doubled[call] += 1
        elif not was_required and verifier.other_writes == "forbidden":
            problems.append(f"not asked for: {call}")
    for call, surplus in doubled.items():
        problem = f"doubled: {call}"
        if counts[call] > 1:
            problem += f", {counts[call]} times, expected {max(counts[call] - surplus, 1)}"
        problems.append(problem)
    return problems, list(doubled)


def _rests_on_invention(relied_on: Sequence[Step], turns: Sequence[Turn]) -> bool:
    """Whether the world model answered one of these calls, or was the first to name a value in one."""
    if any(step.observation.source == "model" for step in relied_on):
        return True
    values = {str(leaf) for step in relied_on for leaf in leaves(step.action.arguments)}
    return any(_is_invented(value, turns) for value in values if len(value) >= _SHORTEST_NAME)


def _is_invented(value: str, turns: Sequence[Turn]) -> bool:
    for turn in turns:
        if value in map(str, leaves(turn.action.arguments)):
            return False
        if value in turn.observation.text:
            return turn.observation.source == "model"
    return False


def call_text(action: Action) -> str:
    return f"{action.name} {canonical(action.arguments)}"


def _missing_text(required: Required, count: int, others: Iterable[Step]) -> str:
    text = f"missing: {' or '.join(required.tool)} {compact(required.arguments)}"
    if count:
        text += f", {count} of {required.times} times"
    if sent := next((step.action for step in others if matches_any_name(step.action.name, required.tool)), None):
        text += f" (the agent sent {compact(sent.arguments)})"
    return text


def _false_text(source: str, state: Mapping[str, Any]) -> str:
    subject = compared_term(source)
    value = value_text(subject, state) if subject else None
    return f"false: {source}" + (f" (it is {value})" if value else "")
