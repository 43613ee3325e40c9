"""Runs a tool's learned rules for one call: whether it is refused, what it changes, and what it answers.

The rules are expressions. They are evaluated in a `Scope`, and raise `Undetermined` where they need something unknown.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self

from nextstate.core.times import written_like
from nextstate.core.types import Json, Observation
from nextstate.core.values import canonical, seeded, value_at
from nextstate.domains.mcp.spec import Change, McpTool, RefusalRule, View
from nextstate.rules.expressions import Local, Names, expression, holds
from nextstate.state.collection import EXISTENCE, Ids, key_text
from nextstate.state.ids import fresh_id, ids_in, is_counted, next_id, number_in, random_id
from nextstate.state.records import Record, RecordTable, Undetermined, plain
from nextstate.state.store import UNFILTERED, State

_FIRST_ID_TOPIC = "first new id"


@dataclass(slots=True)
class Scope:
    """The names that one call's expressions can use. Each is worked out when it is first needed."""

    tool: McpTool
    state: State
    """The state before the call."""
    args: dict[str, Json]
    name: str = ""
    item: Json = None
    new_id: Json = None
    clock: datetime | None = None
    elapsed: timedelta = timedelta()
    seed: int = 0
    after: State | None = None
    _values: dict[str, Any] = field(default_factory=dict, init=False)

    def but(self, **changes: Any) -> Self:
        """As `dataclasses.replace`, in a third of its time."""
        scope = type(self)(*_GIVEN(self))
        for name, value in changes.items():
            setattr(scope, name, value)
        return scope

    def ending_in(self, after: State) -> Self:
        """The records that were already found in the state before the call need not be looked for again."""
        scope = self.but(after=after)
        if not any(view.many for view in self.tool.shows.values()):
            found = self._values.items()
            scope._values = {name: value for name, value in found if value is not Undetermined and name != "after"}
        return scope

    def lookup(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = Undetermined  # Also what a name that is defined by itself comes to.
            self._values[name] = self._resolve(name)
        if (value := self._values[name]) is Undetermined:
            raise Undetermined
        return value

    def _resolve(self, name: str) -> Any:
        if source := self.tool.records.get(name) or self.tool.let.get(name):
            return expression(source)(self)
        if (view := self.tool.shows.get(name)) and view.many:
            return ListQuery(view, self)
        if name in self.state.collections:
            table = RecordTable(self.state, name)
            return table if self.state.collections[name].key else table.part([])
        match name:
            case "args" | "item" | "new_id":
                value = getattr(self, name)
            case "now" | "fresh":
                value = getattr(self, f"_{name}")
            case _:
                value = _After(self) if name == "after" else self.state.last if name == "last" else None
        return Undetermined if value is None else value

    def _now(self, like: str, unchanging: bool = False) -> str:
        """The scenario's time. Without one, the recordings' own, which is a guess unless it never changed."""
        if self.clock:
            return written_like(self.clock + self.elapsed, like)
        if unchanging:
            return like
        if self.state.invent:
            return written_like(datetime.fromisoformat(like) + self.elapsed, like)
        raise Undetermined

    def _fresh(self, *like: str) -> Json:
        if not self.state.invent:
            raise Undetermined
        return random_id(Ids(like=list(like)), set(), seeded(self.seed, like[0], str(self.elapsed)))

    def records(self, name: str) -> list[Record]:
        value = self.lookup(name)
        return [record for record in (value if isinstance(value, list) else [value]) if isinstance(record, Record)]

    def records_found(self) -> list[tuple[str, str | None]]:
        """The collection and key of each record that has been looked up so far."""
        return [(value.collection, value.key) for value in self._values.values() if isinstance(value, Record)]

    def known_records(self) -> Iterator[tuple[str, Record]]:
        singles = [name for name, view in self.tool.shows.items() if name == view.collection]
        for name in (*self.tool.records, *singles):
            try:
                yield from ((name, record) for record in self.records(name))
            except Undetermined:
                continue


_GIVEN = operator.attrgetter(*(one.name for one in fields(Scope) if one.init))


@dataclass(frozen=True, slots=True)
class _After:
    scope: Scope

    def part(self, name: str) -> Record:
        record = self.scope.lookup(name)
        if self.scope.after is None or not isinstance(record, Record):
            raise Undetermined
        return record.within(self.scope.after)


class ListQuery:
    """A filtered, ordered and paged list of records."""

    def __init__(self, view: View, scope: Scope) -> None:
        self._view, self._scope = view, scope
        self._state = scope.after or scope.state
        self._matches: list[Record] | None = None
        given = {name for name, value in scope.args.items() if value is not None}
        self.conditions = [source for source in view.where or [] if expression(source).arguments <= given]

    def part(self, name: str) -> Json:
        if self._view.where is None:
            raise Undetermined
        start, size = self.window()
        if name in ("start", "size"):
            return start if name == "start" else size
        matches = self.matches()
        page = matches[start : None if size is None else start + size]
        if name == "rows":
            return [record.shown(self._view.fields) for record in page]
        return {"total": len(matches), "count": len(page), "more": start + len(page) < len(matches)}[name]

    def window(self) -> tuple[int, int | None]:
        start, size = (expression(s)(self._scope) if s else None for s in (self._view.start, self._view.size))
        if not all(bound is None or (type(bound) is int and bound >= 0) for bound in (start, size)):
            raise Undetermined
        return start or 0, size

    def accepts(self, record: Record) -> bool | None:
        row = Local("row", record, self._scope)
        verdict: bool | None = True
        for source in self.conditions:
            if (held := holds(source, row)) is False:
                return False
            verdict = verdict and held
        return verdict

    def filter(self, conditions: list[str] | None = None) -> str | None:
        """Names this call's filter, unless it depends on state and so has no lasting name."""
        parsed = {source: expression(source) for source in (self.conditions if conditions is None else conditions)}
        if any(condition.names - {"row", "args"} for condition in parsed.values()):
            return None
        values = {source: [self._scope.args[name] for name in sorted(c.arguments)] for source, c in parsed.items()}
        return canonical(values) if values else UNFILTERED

    def matches(self) -> list[Record]:
        if self._matches is None:
            found, descending = list(self._filtered()), self._view.descending
            if isinstance(descending, str):
                descending = bool(expression(descending)(self._scope))
            if order := self._view.order:
                found.sort(
                    key=lambda r: expression(order)(Local("row", r, self._scope)),
                    reverse=descending,
                )
            self._matches = found[::-1] if descending and not order else found
        return self._matches

    def _filtered(self) -> Iterator[Record]:
        collection = self._view.collection
        constant = [source for source in self.conditions if not expression(source).arguments]
        listed = self._state.listed(collection, filter(None, [self.filter(constant), self.filter()]))
        if listed is None:
            raise Undetermined
        covering, keys = listed
        members = set(keys)
        for key, row in self._state.scan(collection, keys):
            if key not in members and not row.touched:
                continue
            record = Record(self._state, collection, key, row)
            accepted = self.accepts(record)
            if accepted is None and not row.touched and covering == self.filter():
                accepted = True
            if accepted is False:
                continue
            # A record that an update brought into the list has no known place in it.
            if accepted is None or not row.exists or not (key in members or row.created or self._view.order):
                raise Undetermined
            yield record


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


def new_id(call: Scope, observation: Observation | None, turn: int) -> Json:
    """From the reply, if there is one. None where it is not known, and may not be made up."""
    if (creation := call.tool.creates) is None:
        return None
    state, kind = call.state, call.state.collections[creation.collection]
    if observation and creation.id_at is not None:
        given = value_at(call.tool.parse(observation.text), creation.id_at)
        if kind.ids and isinstance(given, str) and " " in given:
            return next(iter(ids_in(given, kind.ids, call.args)), None)
        return given if isinstance(given, str | int) else None
    if kind.ids and not kind.ids.sequential and is_counted(kind.ids) and creation.id_at is not None:
        # Small numbers are not random, and the recordings did not show how they go on.
        is_first = not _created(state, creation.collection) and not _has_lost_count(state, creation.collection)
        return _recorded_first_id(state, creation.collection) if is_first else None
    if kind.ids and kind.ids.sequential:
        if _has_lost_count(state, creation.collection):
            return None
        if used := _numbers_used(state, creation.collection):
            highest = max(used, key=lambda key: number_in(key) or 0)
            # Some systems give a deleted record's number out again, and some do not.
            return next_id(kind.ids, used) if state.row(creation.collection, highest).exists else None
        if state.listed(creation.collection):
            return next_id(kind.ids, set())
        if (first := _recorded_first_id(state, creation.collection)) is not None:
            return first
    if not state.invent:
        return None
    return fresh_id(kind, state.keys_ever_used(creation.collection), seeded(call.seed, "id", turn))


def note_first_id(call: Scope) -> None:
    """After a successful call, in the state before it."""
    if call.tool.creates and call.new_id is not None:
        collection = call.tool.creates.collection
        if not _created(call.state, collection) and not _has_lost_count(call.state, collection):
            call.state.recorded_facts.witness(_FIRST_ID_TOPIC, collection, {"id": call.new_id}, narrows=False)


def _has_lost_count(state: State, collection: str) -> bool:
    is_forgotten = collection in state.grown or EXISTENCE in state.forgotten.get(collection, ())
    return is_forgotten and not state.listed(collection)


def _created(state: State, collection: str) -> set[str]:
    return {key for (name, key), row in state.rows.items() if name == collection and row.created}


def _numbers_used(state: State, collection: str) -> set[str]:
    """Enough of them to include the highest, or none."""
    return state.keys_ever_used(collection) if state.listed(collection) else _created(state, collection)


def _recorded_first_id(state: State, collection: str) -> Json:
    """Known where every recording gave the same id to its first new record."""
    firsts = [values["id"] for values in state.recorded_facts.sightings(_FIRST_ID_TOPIC, collection)]
    is_agreed = len(set(map(key_text, firsts))) == 1 and (len(firsts) > 1 or state.invent)
    return firsts[0] if is_agreed else None
