"""Finds the record that a value identifies, such as an e-mail address or the id of a part inside it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property

from nextstate.core.types import Json
from nextstate.state.collection import LEFT_OUT, MARKERS
from nextstate.state.conditions import FieldPath, named_values, term
from nextstate.state.facts import FactIndex
from nextstate.state.records import is_hidden
from nextstate.state.store import State, record_topic

_LONGEST_IDENTIFIER = 200
_LEAST_SHARE_DISTINCT = 0.95


class ValueIndex:
    """The fields of some records of one table, and their values. Hidden fields are left out."""

    def __init__(self, state: State, table: str, rows: Iterator[tuple[str, Mapping[str, Json]]]) -> None:
        self.holders: dict[FieldPath, dict[str, list[str]]] = {}
        """For each field and each of its values, the keys of the records that have it."""
        self._counts: Counter[FieldPath] = Counter()
        is_shown: dict[str, bool] = {}
        for key, values in rows:
            for field, value in values.items():
                if field not in is_shown:
                    is_shown[field] = field not in MARKERS and not is_hidden(state, table, field)
                    if is_shown[field]:
                        self.holders[FieldPath(field, field)] = {}
                if is_shown[field] and value != LEFT_OUT:
                    self._add(key, field, value)

    def _add(self, key: str, field: str, value: Json) -> None:
        for inner, item in named_values(field, value):
            path = FieldPath(field, inner)
            holders = self.holders.setdefault(path, {})
            if type(item) in (str, int) and len(text := term(item)) <= _LONGEST_IDENTIFIER:
                keys = holders.setdefault(text, [])
                if key not in keys[-1:]:
                    keys.append(key)
                    self._counts[path] += 1

    def repeats(self, path: FieldPath) -> bool:
        """Whether records share this field's values, so that a value does not identify one."""
        return len(self.holders.get(path, ())) < _LEAST_SHARE_DISTINCT * self._counts[path]


StartIndexes = dict[tuple[str, FactIndex], ValueIndex]
"""The index of each table as episodes start with it. Episodes share these, as a large one takes seconds to make."""


class IndexedTable:
    """A table in one state, with an index of its start and another of what the episode has seen or written."""

    def __init__(self, state: State, name: str, start_indexes: StartIndexes) -> None:
        self.state = state
        self.name = name
        self.definition = state.collections[name]
        self._start_indexes = start_indexes

    @cached_property
    def _indexes(self) -> tuple[ValueIndex, ValueIndex]:
        cache_key = (self.name, self.state.recorded_facts.index)
        if cache_key not in self._start_indexes:
            self._start_indexes[cache_key] = ValueIndex(self.state, self.name, self._start_rows())
        overlay = ((key, row.stale | row.known) for (name, key), row in self.state.rows.items() if name == self.name)
        return self._start_indexes[cache_key], ValueIndex(self.state, self.name, overlay)

    def _start_rows(self) -> Iterator[tuple[str, Mapping[str, Json]]]:
        for key, row in self.state.export.get(self.name, {}).items():
            yield key, row.known
        for key in self.state.recorded_keys(self.name):
            for version in self.state.recorded_facts.index.versions(record_topic(self.name), key):
                yield key, version.values

    @cached_property
    def paths(self) -> list[FieldPath]:
        """The fields that a model may see, and the values nested in them."""
        declared = [name for name in self.definition.fields if not is_hidden(self.state, self.name, name)]
        start, overlay = self._indexes
        return list(dict.fromkeys([*(FieldPath(name, name) for name in declared), *start.holders, *overlay.holders]))

    @cached_property
    def identifying_paths(self) -> list[FieldPath]:
        """The parts of the key, and the fields whose values differ from record to record."""
        start, overlay = self._indexes
        paths = []
        for path in self.paths:
            if path.field in self.definition.key or not (start.repeats(path) or overlay.repeats(path)):
                paths.append(path)
        return paths

    def keys_with(self, path: FieldPath, value: Json) -> list[str]:
        """Returns the keys of the records that have this value, or that had it before the episode changed them."""
        text = term(value)
        return [key for index in self._indexes for key in index.holders.get(path, {}).get(text, ())]
