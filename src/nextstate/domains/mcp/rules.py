"""Runs a tool's learned rules for one call: whether it is refused, what it changes, and what it answers.

The rules are expressions. They are evaluated in a `Scope`, and raise `Undetermined` where they need something unknown.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self

from nextstate.core.mcp import are_apart, server_of
from nextstate.core.times import format_like
from nextstate.core.types import Json, Observation
from nextstate.core.values import canonical, seeded, value_at
from nextstate.domains.mcp.replies import separated
from nextstate.domains.mcp.spec import Change, McpTool, RefusalRule, View
from nextstate.rules.expressions import LocalScope, Names, expression, holds
from nextstate.state.collection import EXISTENCE, Ids, key_text
from nextstate.state.ids import fresh_id, ids_in, is_sequential, next_id, number_in, random_id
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
        """Returns a changed copy, as `dataclasses.replace` does, in a third of its time."""
        scope = type(self)(*_CONSTRUCTOR_ARGUMENTS(self))
        for name, value in changes.items():
            setattr(scope, name, value)
        return scope

    def ending_in(self, after: State) -> Self:
        """Returns a copy that has the state after the call. It keeps the records that were already looked up."""
        scope = self.but(after=after)
        if not any(view.many for view in self.tool.shows.values()):
            found = self._values.items()
            scope._values = {name: value for name, value in found if value is not Undetermined and name != "after"}
        return scope

    def lookup(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = Undetermined  # A name that is defined in terms of itself gets this value.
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
            case "now":
                value = self._now
            case "fresh":
                value = self._fresh
            case "after":
                value = _After(self)
            case "last":
                value = self.state.last
            case _:
                value = None
        return Undetermined if value is None else value

    def _now(self, like: str, unchanging: bool = False) -> str:
        """Returns the scenario's time, or else the recordings' time, which is a guess unless it never changed."""
        if self.clock:
            return format_like(self.clock + self.elapsed, like)
        if unchanging:
            return like
        if self.state.invent:
            return format_like(datetime.fromisoformat(like) + self.elapsed, like)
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
        """Yields the records that the call is about, with their names. Undetermined ones are left out."""
        singles = [name for name, view in self.tool.shows.items() if name == view.collection]
        for name in (*self.tool.records, *singles):
            try:
                yield from ((name, record) for record in self.records(name))
            except Undetermined:
                continue


_CONSTRUCTOR_ARGUMENTS = operator.attrgetter(*(attribute.name for attribute in fields(Scope) if attribute.init))


@dataclass(frozen=True, slots=True)
class _After:
    """The name `after` in an expression: `after.order` is the record `order` once the call has changed it."""

    scope: Scope

    def part(self, name: str) -> Record:
        record = self.scope.lookup(name)
        if self.scope.after is None or not isinstance(record, Record):
            raise Undetermined
        return record.within(self.scope.after)


class ListQuery:
    """A filtered, ordered and paged list of records."""

    def __init__(self, view: View, scope: Scope) -> None:
        self._view = view
        self._scope = scope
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
        """Returns where the page starts, and its size if that is limited."""
        start = expression(self._view.start)(self._scope) if self._view.start else None
        size = expression(self._view.size)(self._scope) if self._view.size else None
        if not all(bound is None or (type(bound) is int and bound >= 0) for bound in (start, size)):
            raise Undetermined
        return start or 0, size

    def accepts(self, record: Record) -> bool | None:
        """Whether the record meets every condition. None if that is unknown."""
        row = LocalScope("row", record, self._scope)
        verdict: bool | None = True
        for source in self.conditions:
            if (held := holds(source, row)) is False:
                return False
            if held is None:
                verdict = None
        return verdict

    def filter(self, conditions: list[str] | None = None) -> str | None:
        """Returns a key for this call's filter, or None if the filter depends on the state."""
        parsed = {source: expression(source) for source in (self.conditions if conditions is None else conditions)}
        if any(condition.names - {"row", "args"} for condition in parsed.values()):
            return None
        values = {}
        for source, condition in parsed.items():
            values[source] = [self._scope.args[name] for name in sorted(condition.arguments)]
        return canonical(values) if values else UNFILTERED

    def matches(self) -> list[Record]:
        if self._matches is None:
            found = list(self._filtered())
            descending = self._view.descending
            if isinstance(descending, str):
                descending = bool(expression(descending)(self._scope))
            if order := self._view.order:
                key = expression(order)
                try:
                    found.sort(key=lambda record: key(LocalScope("row", record, self._scope)), reverse=descending)
                except TypeError:
                    raise Undetermined from None  # Systems differ in where they put a record that lacks the field.
            elif descending:
                found.reverse()
            self._matches = found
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


class _NoNames:
    def lookup(self, name: str) -> Json:
        raise Undetermined


def evaluate(source: str | None, scope: Names) -> Json:
    if source is None:
        raise Undetermined
    return plain(expression(source)(scope))


def structured_content(tool: McpTool, text: str, call: Names | None = None) -> Json:
    """Returns MCP's structured form of a reply, if it follows from the text."""
    try:
        names = LocalScope("reply_text", text, call or _NoNames())
        return evaluate(tool.structured, LocalScope("reply", tool.parse(text), names))
    except Undetermined:
        return None


def with_derived_parts(reply: Observation, call: Scope) -> Observation:
    """Adds the structured content and the content blocks that follow from the reply's text."""
    if reply.is_error:
        return reply
    if reply.structured is None and call.tool.structured:
        reply = replace(reply, structured=structured_content(call.tool, reply.text, call))
    if reply.blocks is None and "separate" in call.tool.style:
        reply = separated(reply, call.tool.style)
    return reply


def items_of(call: Scope) -> list[Scope]:
    """Returns one scope for each item of a batch, or just the call's scope if the tool takes no batch."""
    if call.tool.each is None:
        return [call]
    items = evaluate(call.tool.each, call)
    if not isinstance(items, list) or not items:
        raise Undetermined
    return [call.but(item=item) for item in items]


def unaccounted(call: Scope) -> list[str]:
    """Returns the arguments that no recording showed. Where rules read an object's keys one by one, those count too."""
    if (accounted := call.tool.arguments) is None:
        return []
    given = dict(call.args)
    for owner in {name.partition(".")[0] for name in accounted if "." in name}:
        if isinstance(given.get(owner), dict):
            given |= {f"{owner}.{key}": part for key, part in given[owner].items()}
    return [name for name, value in given.items() if value is not None and name not in accounted]


def refusal(scope: Scope) -> RefusalRule | None:
    """Returns the first refusal that applies, or None for success. Raises `Undetermined` if neither is certain."""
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
    """Returns the reply that the rules determine. Raises `Undetermined` where they do not."""
    if unaccounted(call):
        raise Undetermined
    state = call.state
    answers = []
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
    if len(answers) == 1:
        return answers[0]
    # The items of a batch either all give the same reply, or give lists that are joined.
    first, *others = answers
    if not isinstance(first.value, list) and all(canonical(other.value) == canonical(first.value) for other in others):
        return first
    if all(isinstance(value, list) for value, _ in answers):
        return RuleAnswer([element for value, _ in answers for element in value])
    raise Undetermined


def apply_changes(scope: Scope, state: State, *, blind: bool = False) -> list[Touch]:
    """Makes a successful write's changes in `state`. If the write is `blind`, the fields become unknown instead."""
    changes = scope.tool.changes
    if changes is None:
        changes = [
            Change(collection=name, forget=definition.everything())
            for name, definition in state.collections.items()
            if not are_apart(definition.server, server_of(scope.name))
        ]
    return [touch for change in changes for touch in _apply(change, scope, state, blind)]


def _apply(change: Change, scope: Scope, state: State, blind: bool) -> Iterator[Touch]:
    definition = state.collections[change.collection]
    fields = frozenset(definition.everything() if change.create or change.delete else [*change.set, *change.forget])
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
    values = {}
    forget = list(change.forget)
    for name, source in change.set.items():
        try:
            values[name] = evaluate(source, LocalScope("row", record, scope))
        except Undetermined:
            forget.append(name)
    if change.create and (not record.row.exists or scope.new_id is not None):
        state.create(change.collection, key, state.collections[change.collection].key_fields(record.key_value) | values)
    else:
        state.update(change.collection, key, values, forget)


def new_id(call: Scope, observation: Observation | None, turn: int) -> Json:
    """Returns the id of the record that the call creates. None where it is not known and may not be made up.

    The id is read from the reply, if there is one.
    """
    if (creation := call.tool.creates) is None:
        return None
    state = call.state
    definition = state.collections[creation.collection]
    if observation and creation.id_at is not None:
        given = value_at(call.tool.value_of(observation), creation.id_at)
        if definition.ids and isinstance(given, str) and " " in given:
            return next(iter(ids_in(given, definition.ids, call.args)), None)
        return given if isinstance(given, str | int) else None
    if (
        definition.ids
        and not definition.ids.sequential
        and is_sequential(definition.ids)
        and creation.id_at is not None
    ):
        # Small numbers are not random, and the recordings did not show how they go on.
        return _recorded_first_id(state, creation.collection) if _has_created_none(state, creation.collection) else None
    if definition.ids and definition.ids.sequential:
        if _has_lost_count(state, creation.collection):
            return None
        if used := _numbers_used(state, creation.collection):
            highest = max(used, key=lambda key: number_in(key) or 0)
            # Some systems give a deleted record's number out again, and some do not.
            return next_id(definition.ids, used) if state.row(creation.collection, highest).exists else None
        if state.listed(creation.collection):
            return next_id(definition.ids, set())
        if (first := _recorded_first_id(state, creation.collection)) is not None:
            return first
    if not state.invent:
        return None
    return fresh_id(definition, state.keys_ever_used(creation.collection), seeded(call.seed, "id", turn))


def note_first_id(call: Scope) -> None:
    """Notes the id of the episode's first new record. `call` has succeeded, and has the state from before it."""
    if call.tool.creates and call.new_id is not None:
        collection = call.tool.creates.collection
        if _has_created_none(call.state, collection):
            call.state.recorded_facts.witness(_FIRST_ID_TOPIC, collection, {"id": call.new_id}, narrows=False)


def _has_created_none(state: State, collection: str) -> bool:
    return not _created(state, collection) and not _has_lost_count(state, collection)


def _has_lost_count(state: State, collection: str) -> bool:
    """Whether the episode may have added or deleted records that it does not know of."""
    is_forgotten = collection in state.grown or EXISTENCE in state.forgotten.get(collection, ())
    return is_forgotten and not state.listed(collection)


def _created(state: State, collection: str) -> set[str]:
    return {key for (name, key), row in state.rows.items() if name == collection and row.created}


def _numbers_used(state: State, collection: str) -> set[str]:
    """Returns used ids that are sure to include the highest, or else no ids."""
    return state.keys_ever_used(collection) if state.listed(collection) else _created(state, collection)


def _recorded_first_id(state: State, collection: str) -> Json:
    """Returns the id that every recording gave to its first new record, or None if they differ."""
    firsts = [values["id"] for values in state.recorded_facts.sightings(_FIRST_ID_TOPIC, collection)]
    is_agreed = len(set(map(key_text, firsts))) == 1 and (len(firsts) > 1 or state.invent)
    return firsts[0] if is_agreed else None
