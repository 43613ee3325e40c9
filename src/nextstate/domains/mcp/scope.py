"""The names that one call's expressions can use, each worked out when it is first needed."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from typing import Any, Self

from nextstate.core.times import written_like
from nextstate.core.types import Json
from nextstate.core.values import canonical, seeded
from nextstate.domains.mcp.spec import McpTool, View
from nextstate.rules.expressions import Local, expression, holds
from nextstate.state.collection import Ids
from nextstate.state.ids import random_id
from nextstate.state.records import Record, RecordTable, Undetermined
from nextstate.state.store import UNFILTERED, State


@dataclass(slots=True)
class Scope:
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
