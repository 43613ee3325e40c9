"""The facts that the model is told about a call: the known records that bear on it, the most useful first."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nextstate.core.values import compact, leaves
from nextstate.domains.mcp.commits import known_items
from nextstate.domains.mcp.filters import Filter, filter_for, is_in_query, query_texts, subjects_of
from nextstate.domains.mcp.named_records import NamedRecords, mentions
from nextstate.domains.mcp.rules import ListQuery, Scope
from nextstate.programs.sql import DATABASE
from nextstate.rules.expressions import expression
from nextstate.state.collection import MARKERS
from nextstate.state.records import Record, RecordTable, is_hidden
from nextstate.state.store import State
from nextstate.state.value_index import IndexedTable, StartIndexes

MOST_ROWS = 1000
_LONG_LIST = 20


class LazyFacts(Sequence[str]):
    """Facts that are found when they are first read. Indexing a world asks many questions, and reads no facts."""

    def __init__(self, find: Callable[[], Iterable[str]]) -> None:
        self._find = find

    @cached_property
    def _facts(self) -> list[str]:
        return list(self._find())

    def __len__(self) -> int:
        return len(self._facts)

    def __getitem__(self, index: Any) -> Any:
        return self._facts[index]


@dataclass(frozen=True)
class CodeReads:
    """What a tool's code tells about the records that a call needs."""

    records: Sequence[tuple[str, str]] = ()
    """The table and key of each record that it had read when it stopped."""
    searched: Sequence[str] = ()
    """The tables that it had searched by then."""
    tables: Sequence[str] | None = None
    """All tables that it names. None if the tool has no code."""


def describe_record(name: str, record: Record) -> str:
    outdated = []
    for field in record.row.stale:
        if field not in record.row.known and field not in MARKERS:
            if not is_hidden(record.state, record.collection, field):
                outdated.append(field)
    warning = f" (since then a write may have changed: {', '.join(outdated)})" if outdated else ""
    return f"{name}: {compact(record.disclosed())}{warning}"


def indexed_tables(state: State, start_indexes: StartIndexes) -> list[IndexedTable]:
    return [IndexedTable(state, name, start_indexes) for name in state.collections if name != DATABASE]


class Grounding:
    """Finds the facts for one call."""

    def __init__(self, call: Scope, code: CodeReads, start_indexes: StartIndexes, *, has_base: bool) -> None:
        """With `has_base`, the record that the reply shows is given apart, as the value to edit."""
        self._call = call
        self._code = code
        self._has_base = has_base
        self._tables = indexed_tables(call.state, start_indexes)
        self._subjects = subjects_of(call, self._tables, [*code.searched, *(code.tables or ())])
        self._told: dict[tuple[str, str | None], Record] = {}

    def facts(self) -> Iterator[str]:
        call = self._call
        if call.clock:
            yield f"The time is {call.clock.isoformat()}."
        if call.new_id is not None:
            yield f"If this call creates a record, its id is {compact(call.new_id)}."
        yield from self._read_by_rules()
        yield from self._read_by_code()
        finder = NamedRecords(self._tables)
        yield from self._new(finder.in_arguments(call.args, self._subjects))
        named = [record for record in self._told.values() if record.row.exists]
        yield from self._new(self._single_records())
        yield from self._lists(named)
        yield from self._new(self._under_paths())
        for record in named:
            yield from self._new(finder.linked_from(record))

    def _read_by_rules(self) -> Iterator[str]:
        call = self._call
        for item in known_items(call):
            for name, record in item.known_records():
                if (record.collection, record.key) in self._told:
                    continue
                self._told[record.collection, record.key] = record
                if record.row.exists is False:
                    if record.key is not None and call.new_id is None:
                        yield f"There is no {name} {record.key}."
                elif record.disclosed() and not (self._has_base and name in call.tool.shows):
                    yield describe_record(name, record)

    def _read_by_code(self) -> Iterator[str]:
        state = self._call.state
        return self._new(Record(state, table, key, state.row(table, key)) for table, key in self._code.records)

    def _new(self, records: Iterable[Record]) -> Iterator[str]:
        """Describes those of the records that no fact has described yet."""
        unseen = (record for record in records if (record.collection, record.key) not in self._told)
        for number, record in enumerate(unseen):
            if number == MOST_ROWS:
                yield f"More records bear on this call than these {MOST_ROWS}. The rest are left out."
                return
            self._told[record.collection, record.key] = record
            if record.row.exists is False:
                yield f"There is no {record.key} in {record.collection}."
            elif record.disclosed():
                yield describe_record(f"In {record.collection}", record)

    def _single_records(self) -> Iterator[Record]:
        """Yields the records that have no key, such as who is logged in, unless the tool's code ignores them."""
        for table in self._tables:
            is_used = self._code.tables is None or table.name in self._code.tables
            if not table.definition.key and not table.definition.opaque and is_used:
                yield Record(table.state, table.name, "", table.state.row(table.name, ""))

    def _under_paths(self) -> Iterator[Record]:
        """Yields the records whose keys lie under a path in the arguments, and for a write its folder."""
        paths = [value.rstrip("/") for value in leaves(self._call.args) if isinstance(value, str) and "/" in value]
        prefixes = tuple(f"{path}/" for path in paths)
        parents = {path.rpartition("/")[0] for path in paths if self._call.tool.effect == "write"} - {""}
        if not prefixes:
            return
        for table in self._tables:
            for record in RecordTable(table.state, table.name).known():
                key = record.key or ""
                if key.startswith(prefixes) or key in parents:
                    yield record

    def _lists(self, named: Sequence[Record]) -> Iterator[str]:
        call = self._call
        subjects = [table for table in self._tables if table.name in self._subjects and table.definition.key]
        for table in subjects:
            views = [view for view in call.tool.shows.values() if view.many and view.collection == table.name]
            query = ListQuery(views[0], call) if views else None
            if query and query.conditions:
                # The rules filter by the arguments that they know, and the others are read as for any tool.
                learned = {name for source in query.conditions for name in expression(source).arguments}
                others = {name: value for name, value in call.args.items() if name not in learned}
                yield from self._list(filter_for(call.but(args=others), table, subjects, ()), query)
                continue
            wanted = filter_for(call, table, subjects, named)
            if (views and call.tool.effect == "read") or self._is_listed(wanted):
                yield from self._list(wanted, None)

    def _is_listed(self, wanted: Filter) -> bool:
        """Whether the call asks about the rows that pass the filter, and not just about the records that it names."""
        call, table = self._call, wanted.table
        is_queried = any(is_in_query(text, table.name) for text in query_texts(call) if " " in text)
        is_read = call.tool.effect == "read"
        if (wanted.searches and is_read) or is_queried or table.name in self._code.searched:
            return True
        if any(collection == table.name for collection, _ in self._told):
            # Beside a record that the call names, a write's other arguments are new values, and no filter.
            identifies = any(condition.path in table.identifying_paths for condition in wanted.conditions)
            return is_read and not wanted.is_empty and not identifies
        if is_read:
            return True
        if wanted.is_empty:
            return not call.args and mentions(call.name, table.name)
        return next(wanted.records(), None) is not None

    def _list(self, wanted: Filter, query: ListQuery | None) -> Iterator[str]:
        """Yields the rows that may pass both the filter and the learned query, after a line on what they are."""
        state, name = wanted.table.state, wanted.table.name
        matches = (record for record in wanted.records() if query is None or query.accepts(record) is not False)
        records = list(itertools.islice(filter(Record.disclosed, matches), MOST_ROWS + 1))
        for (collection, key), row in state.rows.items():
            if collection == name and row.exists is False and row.touched:
                yield f"{key} was deleted from {name}."
        if len(records) > _LONG_LIST:
            # A short prompt has no room for the end of the list, which is where new records are.
            changed = [record for record in records if record.row.provenance == "written"]
            for record in changed[-_LONG_LIST:]:
                yield describe_record(f"Changed in {name} during this episode", record)
        conditions = " and ".join([*(query.conditions if query else ()), *wanted.descriptions()])
        subject = f"records of {name} where {conditions}" if conditions else f"records of {name}"
        heading = _heading(subject, len(records), RecordTable(state, name).is_complete())
        for record in records:
            if not (record.row.exists and wanted.is_sure_of(record) and (query is None or query.accepts(record))):
                heading += " Some of these may not belong, as not all about them is known."
                break
        yield heading
        for record in records[:MOST_ROWS]:
            self._told[name, record.key] = record
            yield describe_record(f"In {name}", record)


def _heading(subject: str, count: int, is_complete: bool) -> str:
    if count > MOST_ROWS:
        return f"There are more than {MOST_ROWS} {subject}. The first {MOST_ROWS} follow, and the rest are left out."
    if count == 0:
        return f"There are no {subject}." if is_complete else f"No {subject} are known. There may be some."
    if is_complete:
        return f"The complete list of the {subject} follows ({count})."
    return f"The known {subject} follow ({count}). There may be others."
