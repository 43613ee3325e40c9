"""Runs a tool's rules: whether a call is refused, what it changes, and what it answers."""

from collections.abc import Iterator
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.core.values import canonical
from nextstate.domains.mcp.scope import Scope
from nextstate.domains.mcp.spec import Change, RefusalRule
from nextstate.rules.expressions import Local, Names, expression, holds
from nextstate.state.collection import EXISTENCE
from nextstate.state.records import Record, Undetermined, plain
from nextstate.state.store import State


class RuleAnswer(NamedTuple):
    value: Json
    case: RefusalRule | None = None


class Touch(NamedTuple):
    """What a write set or invalidated. A key of None stands for every record."""

    collection: str
    key: str | None
    fields: frozenset[str]


def evaluate(source: str | None, scope: Names) -> Json:
    if source is None:
        raise Undetermined
    return plain(expression(source)(scope))


def structured_content(call: Scope, reply: Json) -> Json:
    """MCP's structured form of a reply, if the tool has one."""
    try:
        return evaluate(call.tool.structured, Local("reply", reply, call))
    except Undetermined:
        return None


def items_of(call: Scope) -> list[Scope]:
    """One scope for each item of a batch, or the call's own."""
    if call.tool.each is None:
        return [call]
    items = evaluate(call.tool.each, call)
    if not isinstance(items, list) or not items:
        raise Undetermined
    return [call.but(item=item) for item in items]


def unaccounted(call: Scope) -> list[str]:
    """Arguments that no recording showed. Where rules read an object's keys one by one, those count too."""
    if (accounted := call.tool.arguments) is None:
        return []
    given = dict(call.args)
    for owner in {name.partition(".")[0] for name in accounted if "." in name}:
        given |= (
            {f"{owner}.{key}": part for key, part in given[owner].items()} if isinstance(given.get(owner), dict) else {}
        )
    return [name for name, value in given.items() if value is not None and name not in accounted]


def refusal(scope: Scope) -> RefusalRule | None:
    """The first case that applies. Raises Undetermined unless it, or success, is certain."""
    for case in scope.tool.fails:
        verdict = holds(case.when, scope) if case.when else None
        if verdict is None or (verdict and any(holds(doubt, scope) for doubt in case.doubts)):
            raise Undetermined
        if verdict:
            return case
    if any(holds(doubt, scope) is not False for doubt in scope.tool.doubts):
        raise Undetermined
    return None


def answer(call: Scope) -> RuleAnswer:
    """The reply that the rules determine. Raises Undetermined where they do not."""
    if unaccounted(call):
        raise Undetermined
    state, answers = call.state, []
    for item in items_of(call):
        scope = item if item.state is state else item.but(state=state)
        if case := refusal(scope):
            answers.append(RuleAnswer(evaluate(case.reply, scope), case))
            if not case.quiet:
                return answers[-1]
            continue
        if call.tool.effect == "write":
            state = state.copy()
            apply_changes(scope, state)
        answers.append(RuleAnswer(evaluate(call.tool.reply, scope.ending_in(state))))
    if all(canonical(other.value) == canonical(answers[0].value) for other in answers[1:]) and (
        len(answers) == 1 or not isinstance(answers[0].value, list)
    ):
        return answers[0]
    if all(isinstance(value, list) for value, _ in answers):
        return RuleAnswer([element for value, _ in answers for element in value])
    raise Undetermined


def apply_changes(scope: Scope, state: State, *, blind: bool = False) -> list[Touch]:
    """Make a successful write's changes in `state`. A `blind` one may or may not have happened."""
    changes = scope.tool.changes
    if changes is None:
        changes = [Change(collection=name, forget=kind.everything()) for name, kind in state.collections.items()]
    return [touch for change in changes for touch in _apply(change, scope, state, blind)]


def _apply(change: Change, scope: Scope, state: State, blind: bool) -> Iterator[Touch]:
    kind = state.collections[change.collection]
    fields = frozenset(kind.everything() if change.create or change.delete else [*change.set, *change.forget])
    try:
        records = None if change.record is None else scope.records(change.record)
    except Undetermined:
        records = None
    if records is None or any(record.key is None and record.row.exists is None for record in records):
        lost = frozenset([EXISTENCE]) if change.create or change.delete else fields
        if change.create:
            state.mark_incomplete(change.collection)
        else:
            state.forget(change.collection, lost)
        yield Touch(change.collection, None, lost)
        return
    for record in records:
        if record.key is None or (record.row.exists is False and not change.create):
            continue
        if blind:
            state.update(change.collection, record.key, {}, fields)
        elif change.delete:
            state.delete(change.collection, record.key)
        else:
            _write(change, record, record.key, scope, state)
        yield Touch(change.collection, record.key, fields)


def _write(change: Change, record: Record, key: str, scope: Scope, state: State) -> None:
    values, forget = {}, list(change.forget)
    for name, source in change.set.items():
        try:
            values[name] = evaluate(source, Local("row", record, scope))
        except Undetermined:
            forget.append(name)
    if change.create and (not record.row.exists or scope.new_id is not None):
        state.create(change.collection, key, state.collections[change.collection].key_fields(record.key_value) | values)
    else:
        state.update(change.collection, key, values, forget)
