"""Conditions on records, as a call's arguments or a query's text give them, and the known records that meet them."""

import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from nextstate.core.types import Json
from nextstate.core.values import compact, leaves
from nextstate.state.collection import FIELDS, LEFT_OUT, MARKERS
from nextstate.state.records import Record, RecordTable, is_hidden
from nextstate.state.rows import plain_name
from nextstate.state.store import Row, State

CONTAINS = "contains"
_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_COMPARISON = re.compile(
    r"""(?<![\w.])([^\W\d][\w.]*)\s*(<=|>=|!=|<>|==|=|<|>)\s*(?:"([^"]*)"|'([^']*)'|([^\s,;&()'"]+))"""
)


class FieldPath(NamedTuple):
    """A field of a record, and the name of a value at any depth inside it. For a plain field both are the same."""

    field: str
    inner: str

    def __str__(self) -> str:
        return self.field if self.field == self.inner else f"{self.field}.{self.inner}"


class Comparison(NamedTuple):
    name: str
    relation: str
    value: Json


def term(value: Json) -> str:
    """Returns the text by which values are compared: 7, 7.0 and "7" are the same, and so are "Open" and "OPEN"."""
    if isinstance(value, str):
        return value.casefold()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "null" if value is None else str(value).lower()


def named_values(name: str, value: Json) -> Iterator[tuple[str, Json]]:
    """Yields every scalar inside `value`, with the nearest name above it. A key with a digit counts as a value too."""
    if isinstance(value, dict):
        for key, item in value.items():
            if any(map(str.isdigit, key)):
                yield name, key
            yield from named_values(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from named_values(name, item)
    else:
        yield name, value


def comparisons_in(text: str) -> list[Comparison]:
    """Returns the comparisons in a text such as `status = 'open' and total > 5`."""
    found = []
    for name, relation, *forms in _COMPARISON.findall(text):
        found.append(Comparison(name, {"==": "=", "<>": "!="}.get(relation, relation), "".join(forms)))
    return found


def without_comparisons(text: str) -> str:
    return _COMPARISON.sub(" ", text)


@dataclass(frozen=True)
class Condition:
    path: FieldPath
    relation: str
    """`=`, `!=`, an ordering such as `<=`, or `contains`."""
    values: Sequence[Json]
    """Any one of them will do."""

    def __str__(self) -> str:
        return f"{self.path} {self.relation} {' or '.join(map(compact, self.values))}"

    @cached_property
    def _terms(self) -> list[str]:
        return [term(value) for value in self.values]

    def holds(self, row: Row) -> bool | None:
        """Returns None if the field's value is unknown."""
        field, inner = self.path
        if field not in row.known:
            return False if FIELDS in row.known and field not in row.known[FIELDS] else None
        value = row.known[field]
        if not isinstance(value, dict | list):
            return self._accepts(term(value))
        if field == inner:
            return any(self._accepts(term(item)) for item in leaves(value))
        return any(self._accepts(term(item)) for name, item in named_values(field, value) if name == inner)

    def _accepts(self, actual: str) -> bool:
        if self.relation == "=":
            return actual in self._terms or any(_is_same_number(actual, wanted) for wanted in self._terms)
        if self.relation == "!=":
            return actual not in self._terms
        if self.relation == CONTAINS:
            return any(wanted in actual for wanted in self._terms)
        return any(_is_ordered(actual, self.relation, wanted) for wanted in self._terms)


def _is_same_number(actual: str, wanted: str) -> bool:
    """Whether `wanted` is the same number with trailing zeros, as in `price=5.50`."""
    return "." in wanted and wanted.rstrip("0").removesuffix(".") == actual


def _is_ordered(actual: str, relation: str, bound: str) -> bool:
    try:
        return _ORDERINGS[relation](float(actual), float(bound))
    except ValueError:
        # A day as an inclusive bound takes in every time of that day.
        return _ORDERINGS[relation](actual[: len(bound)] if "=" in relation else actual, bound)


def paths_named(name: str, paths: Collection[FieldPath]) -> list[FieldPath]:
    """Returns the paths that a name may stand for, in any spelling and in the singular or the plural."""
    wanted = plain_name(name.rpartition(".")[2])
    spellings = {wanted, wanted.removesuffix("s"), wanted.removesuffix("es"), f"{wanted}s"}
    found = [path for path in paths if plain_name(path.inner) in spellings]
    return sorted(found, key=lambda path: (plain_name(str(path)) != plain_name(name), path.field != path.inner))


def select(state: State, table: str, conditions: Sequence[Condition], words: Sequence[str] = ()) -> Iterator[Record]:
    """Yields the known records that may meet every condition and that have every word, in the table's order."""
    for record in RecordTable(state, table).known():
        for condition in conditions:
            if condition.holds(record.row) is False:
                break
        else:
            if not words or _has_words(record, words):
                yield record


def _has_words(record: Record, words: Sequence[str]) -> bool:
    values = record.row.stale | record.row.known
    # Most records fail this first test, which is much cheaper than leaving out the hidden fields.
    text = _searchable(values.values())
    if not all(word in text for word in words):
        return False
    shown = [name for name in values if name not in MARKERS and not is_hidden(record.state, record.collection, name)]
    text = _searchable(values[name] for name in shown)
    return all(word in text for word in words)


def _searchable(values: Iterable[Json]) -> str:
    texts = []
    for value in values:
        if isinstance(value, dict | list):
            texts += [str(item) for _, item in named_values("", value)]
        elif value != LEFT_OUT:
            texts.append(str(value))
    return " ".join(texts).casefold()
