"""One call of a tool or a hook, seen from outside the sandbox. It answers the requests of `programs.interface`."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from random import Random
from typing import Literal, NamedTuple

from nextstate.core.errors import suggest
from nextstate.core.types import Json
from nextstate.programs import limits
from nextstate.programs.sql import DATABASE, SqlStatement
from nextstate.programs.tables import Mistake, TableAccess, TableEntry
from nextstate.state.collection import Declaration, Ids, key_text
from nextstate.state.ids import fresh_id
from nextstate.state.records import Undetermined
from nextstate.state.store import Provenance, State

Role = Literal["tool", "reveals", "touches"]
PARTLY_KNOWN = "the call needs the whole of a record that is only partly known"
"""The reason where a `PartialRecord` got to something that takes only a real dict, such as `json.dumps`."""
_WRITES = ("put", "put_fields", "put_partial", "delete")
_FORGETS = ("forget", "forget_all", "may_grow")
_REVEALS = ("reveal", "reveal_missing", "reveal_keys")
# Every part of a date and of a time differs after this long, and so does the weekday.
SECOND_RUN_OFFSET = timedelta(days=402, hours=1, minutes=1, seconds=1, microseconds=1001)


@dataclass(frozen=True)
class DeclaredTables:
    """The tables that programs declare."""

    collections: Mapping[str, str] = field(default_factory=dict)
    """For each name in a program's `tables`, the collection of the state that it stands for."""
    declarations: Mapping[str, Declaration] = field(default_factory=dict)
    """The declaration of each of those collections."""

    def collection_of(self, name: str) -> str:
        return self.collections.get(name, name)

    def access(self, state: State, name: str) -> TableAccess:
        collection = self.collection_of(name)
        if collection not in state.collections:
            names = {*self.collections, *state.collections} - {DATABASE}
            raise Mistake(f'there is no table "{name}". Declare it in `tables`. {suggest(str(name), names)}')
        return TableAccess(state, collection, self.declarations.get(collection))

    def in_sql(self, state: State) -> list[str]:
        """Returns the names of the tables that SQL statements see: those that declare `sql`, or else all."""
        defined = [name for name, collection in self.collections.items() if self.declarations[collection].sql]
        return defined or list(self.collections) or list(state.export)


@dataclass(frozen=True)
class Randomness:
    """Where a call's time and randomness come from."""

    seed: str
    clock: datetime | None
    """The scenario's time, if it has one."""
    made_up_time: datetime
    is_second_run: bool = False

    def for_second_run(self) -> "Randomness":
        """Returns another time and other draws. Whatever differs between the two runs was made up."""
        return Randomness(f"{self.seed}/again", self.clock, self.made_up_time + SECOND_RUN_OFFSET, is_second_run=True)


class TableWrite(NamedTuple):
    operation: str
    table: str
    arguments: list[Json]

    def apply(self, tables: DeclaredTables, state: State) -> None:
        getattr(tables.access(state, self.table), self.operation)(*self.arguments)


@dataclass
class ProgramCall:
    """One running call of a tool or a hook. It changes `state` in place, so a tool is given a scratch copy."""

    role: Role
    tables: DeclaredTables
    state: State
    randomness: Randomness
    provenance: Provenance = "recorded"
    abstention: str | None = None
    """Why the call has no answer. Once this is set, whatever the code goes on to do is ignored."""
    wording_only: bool = False
    """Whether only the reply's text is unknown, so that the call's writes stand."""
    line: int | None = None
    """Where in its file the code stopped, if it abstained or crashed."""
    made_something_up: bool = False
    reads: dict[tuple[str, str | None], None] = field(default_factory=dict)
    """Each collection and key that was read, in order. A key of None stands for a search."""
    writes: list[TableWrite] = field(default_factory=list)
    contradictions: list[str] = field(default_factory=list)
    deadline: float = field(default_factory=lambda: time.monotonic() + limits.SECONDS)
    received: int = 0
    """How many characters the sandbox has sent."""
    _new_ids: set[str] = field(default_factory=set)

    def now(self) -> datetime:
        if self.randomness.clock is None:
            self.made_something_up = True
        return self.randomness.clock or self.randomness.made_up_time

    def random(self) -> Random:
        self.made_something_up = True
        return self._random

    @cached_property
    def _random(self) -> Random:
        return Random(f"{self.randomness.seed}/host")

    def abstain(self, reason: str, wording_only: bool = False) -> None:
        if self.abstention is None:
            self.abstention = reason or "the program gives no reason"
            # A reply from elsewhere would not have the ids and times that these writes made up.
            self.wording_only = wording_only and not (self.writes and self.made_something_up)

    def request(self, operation: str, *arguments: Json) -> Json:
        """Carries out one request of the program. Raises `Undetermined` or `Mistake`."""
        if self.abstention is not None:
            raise Undetermined(self.abstention)
        try:
            if operation == "sql":
                return self._sql(*arguments)
            return self._on_table(operation, *arguments)
        except Undetermined as reason:
            self.abstain(str(reason))
            raise

    def _on_table(self, operation: str, name: str, *arguments: Json) -> Json:
        table = self.tables.access(self.state, name)
        if operation in _WRITES or operation in _FORGETS:
            return self._write(operation, name, *arguments)
        if operation in _REVEALS:
            if self.role != "reveals":
                raise Mistake("only a @reveals hook can reveal. A tool assigns: state[table][key] = record")
            self.contradictions += getattr(table, operation)(*arguments, self.provenance)
            return None
        match operation, arguments:
            case "get", [key]:
                return self._get(table, key)
            case "where" | "known", [wanted]:
                self.reads[table.name, None] = None
                return getattr(table, operation)(wanted)
            case "count", []:
                self.reads[table.name, None] = None
                return sum(1 for _ in table.matching_rows({}))
            case "knows", [key, fields]:
                return table.knows(key, fields)
            case "new_id", [like]:
                return self._new_id(table, like)
            case "abstain_on_field", [key, field]:
                raise table.unknown(key, field)
        raise Mistake(f"there is no operation {operation!r} on tables")

    def _get(self, table: TableAccess, key: Json) -> TableEntry | None:
        entry = table.get(key)
        self.reads[table.name, table.text_of(key)] = None
        return entry

    def _write(self, operation: str, name: str, *arguments: Json) -> None:
        if operation in _WRITES and self.role == "reveals":
            raise Mistake("a @reveals hook cannot write. Use reveal, reveal_fields, reveal_missing or reveal_keys")
        if operation in _WRITES and self.role == "touches":
            raise Mistake("a @touches hook cannot write. Use forget, forget_all or may_grow")
        write = TableWrite(operation, name, list(arguments))
        write.apply(self.tables, self.state)
        self.writes.append(write)

    def _new_id(self, table: TableAccess, like: Json) -> Json:
        collection = table.collection
        if like is not None:
            collection = collection.model_copy(update={"ids": Ids(like=[like])})
        used = self.state.keys_ever_used(table.name) | self._new_ids
        if collection.ids is None and (examples := [entry.key for entry in table.known({})][:8]):
            collection = collection.model_copy(update={"ids": Ids(like=examples)})
        is_certain = bool(collection.ids and collection.ids.sequential and self.state.listed(table.name))
        rng = self._random if is_certain else self.random()
        if self.randomness.is_second_run and not is_certain:
            # Skip one id, so that a guessed counter also differs between the two runs.
            used.add(key_text(fresh_id(collection, used, rng)))
        new = fresh_id(collection, used, rng)
        self._new_ids.add(key_text(new))
        return new

    def _sql(self, text: str, parameters: Json, read_only: bool, foreign_keys: bool) -> Json:
        if not isinstance(text, str):
            raise Mistake(f"state.sql takes the statement as text, not as {type(text).__name__}")
        tables = {name: self.tables.access(self.state, name) for name in self.tables.in_sql(self.state)}
        statement = SqlStatement(
            tables=tables,
            database=self.tables.access(self.state, DATABASE),
            write=self._write,
            now=self.now,
            random=self.random,
            deadline=self.deadline,
            read_only=read_only or self.role != "tool",
        )
        return statement.run(text, parameters, bool(foreign_keys))
