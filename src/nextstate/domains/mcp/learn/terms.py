"""The terms that a rule may be built from, and the observed values that a rule is tested on.

A term is a small expression, such as `args.amount` or `order.status`. A `source` is the text of any expression.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.domains.mcp.learn.bindings import Binding
from nextstate.domains.mcp.learn.learned_collections import LearnedCollection
from nextstate.domains.mcp.learn.recorded_calls import all_names, looks_like_id
from nextstate.domains.mcp.rules import Scope, evaluate
from nextstate.rules.expressions import LocalScope, Names, access
from nextstate.state.records import Undetermined

UNKNOWN = object()
_MAX_PARTS = 20


class ObservedValue(NamedTuple):
    """A value that a rule must reproduce, and the scope to evaluate the rule in. Lists of these are `samples`."""

    scope: Names
    value: Json

    def with_value(self, value: Json) -> "ObservedValue":
        return ObservedValue(self.scope, value)


def value_of(source: str, scope: Names) -> Json:
    """Evaluates the expression, or returns `UNKNOWN` if too little of the state is known."""
    try:
        return evaluate(source, scope)
    except Undetermined:
        return UNKNOWN


def call_scope(scope: Names) -> Scope:
    """Returns the scope of the call itself, without local names such as `row`."""
    while isinstance(scope, LocalScope):
        scope = scope.outer
    assert isinstance(scope, Scope)
    return scope


def matches(source: str, samples: Sequence[ObservedValue]) -> list[Json]:
    """Returns the values that the expression reproduces, or none at all if it gets a single one wrong."""
    found = []
    for scope, value in samples:
        predicted = value_of(source, scope)
        if predicted is UNKNOWN:
            continue
        if not (predicted == value and isinstance(predicted, bool) == isinstance(value, bool)):
            return []
        found.append(value)
    return found


def agreed(*sources: str | None) -> str | None:
    """Joins expressions that the recordings cannot tell apart into one, which has a value only where they agree."""
    found = list(dict.fromkeys(filter(None, sources)))
    if len(found) > 1:
        return f"agreed({', '.join(found)})"
    return found[0] if found else None


@dataclass
class Terms:
    given: list[str] = field(default_factory=list)
    """What the call supplies."""
    stored: list[str] = field(default_factory=list)
    """What the state holds, or is worked out from it."""
    totals: Callable[[], list[str]] = list
    """Returns the counts and sums over whole collections, which are slow to list and to try."""
    earlier: list[str] = field(default_factory=list)
    """What earlier calls supplied, for systems that keep a session."""

    _total_values: dict[tuple[str, int, str], Json] = field(default_factory=dict)

    def total(self, source: str, scope: Names) -> Json:
        """Returns the value of one of the `totals`. It is worked out once, however many numbers it is tried on."""
        call = call_scope(scope)
        key = source, id(call.state), repr(call.item)
        if key not in self._total_values:
            self._total_values[key] = value_of(source, call)
        return self._total_values[key]

    def with_given(self, given: list[str]) -> "Terms":
        return replace(self, given=given + self.given)


def terms_for(
    arguments: list[Json], items: list[Json], bindings: list[Binding], collections: list[LearnedCollection]
) -> Terms:
    """Returns one tool's terms, from the arguments of its calls and, for a batch, their items."""
    given = list(with_parts("item", items)) if items else []
    given += list(with_parts("args", arguments))[1:]
    if any(binding.role == "new" for binding in bindings):
        given.append("new_id")
    stored: list[str] = []
    for binding in bindings:
        if binding.is_one_record and binding.role != "new":
            for name in binding.collection.spec.fields:
                stored += with_parts(access(binding.name, name), binding.collection.values(name)[:50], depth=1)
    names = all_names(arguments)

    @cache
    def totals() -> list[str]:
        return [total for collection in collections for total in _totals(collection, names, bindings)]

    return Terms(given, stored, totals)


def with_parts(term: str, values: list[Json], depth: int = 2) -> Iterator[str]:
    """Yields the term, and then a term for each part that its values have, such as `args.address.city`."""
    yield term
    if not depth:
        return
    objects = [value for value in values if isinstance(value, dict)]
    names = all_names(objects)
    if len(names) <= _MAX_PARTS:
        for name in names:
            yield from with_parts(access(term, name), [item[name] for item in objects if name in item], depth - 1)
    first_items = [value[0] for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if first_items and not term.startswith("args"):
        yield from with_parts(f"{term}[0]", first_items, 1)


def label_conditions(collection: LearnedCollection) -> Iterator[str]:
    """Yields conditions on `row` that pick out one label of a field, or all but one."""
    for name in collection.spec.fields:
        labels = collection.labels(name) or []
        if 1 < len(labels) <= 5:
            for label in labels:
                yield f"{access('row', name)} == {label!r}"
                if len(labels) > 2:
                    yield f"{access('row', name)} != {label!r}"


def _totals(collection: LearnedCollection, arguments: list[str], bindings: list[Binding]) -> Iterator[str]:
    """Yields counts and sums over the rows that link to a bound record, that match the arguments, or over all."""
    if not collection.spec.key or collection.implicit:
        return
    fields = collection.spec.fields
    filters = []
    for name, link in collection.spec.links.items():
        for binding in bindings:
            if binding.collection.name == link.to and binding.key and binding.is_one_record:
                filters.append(f"{access('row', name)} == {binding.key}")
    shared = [(access("args", name), access("row", name)) for name in arguments if name in fields]
    if shared:
        filters.append(" and ".join(f"first({given}, {stored}) == {stored}" for given, stored in shared))
    amounts = [name for name, types in fields.items() if types in ("number", "integer") and not looks_like_id(name)]
    for row_filter in [*dict.fromkeys(filters), ""]:
        for label in ["", *label_conditions(collection)]:
            rows = f"for row in {collection.name}"
            if condition := " and ".join(filter(None, [row_filter, label])):
                rows += f" if {condition}"
            yield f"len([row {rows}])"
            yield from (f"sum([{access('row', name)} {rows}])" for name in amounts)
