"""The expressions that a rule may be built from: arguments, fields, and counts over collections."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from nextstate.core.types import Json
from nextstate.domains.mcp.learn.bindings import Binding
from nextstate.domains.mcp.learn.catalogue import LearnedCollection
from nextstate.domains.mcp.learn.samples import call_of, value_of
from nextstate.domains.mcp.learn.steps import looks_like_id
from nextstate.rules.expressions import Names, access

_WIDEST = 20


@dataclass
class Terms:
    given: list[str] = field(default_factory=list)
    """What the call supplies."""
    stored: list[str] = field(default_factory=list)
    """What the state holds, or is worked out from it."""
    totals: Callable[[], list[str]] = list
    """Counts and sums over whole collections, which are slow to list and to try."""
    earlier: list[str] = field(default_factory=list)
    """What earlier calls supplied, for systems that keep a session."""

    _total_values: dict[tuple[str, int, str], Json] = field(default_factory=dict)

    def total(self, source: str, scope: Names) -> Json:
        """The value of one of the `totals`. It is worked out once, however many numbers it is tried on."""
        call = call_of(scope)
        key = source, id(call.state), repr(call.item)
        if key not in self._total_values:
            self._total_values[key] = value_of(source, call)
        return self._total_values[key]

    def plus(self, given: list[str]) -> "Terms":
        return replace(self, given=given + self.given)


def paths(owner: str, values: list[Json], depth: int = 2) -> Iterator[str]:
    """`owner`, and the parts of it that these values have."""
    yield owner
    objects = [value for value in values if isinstance(value, dict)]
    names = list(dict.fromkeys(name for item in objects for name in item))
    if depth and len(names) <= _WIDEST:
        for name in names:
            yield from paths(access(owner, name), [item[name] for item in objects if name in item], depth - 1)
    firsts = [value[0] for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if depth and firsts and not owner.startswith("args"):
        yield from paths(f"{owner}[0]", firsts, 1)


def terms_for(
    arguments: list[Json], items: list[Json], bindings: list[Binding], kinds: list[LearnedCollection]
) -> Terms:
    given = list(paths("item", items)) if items else []
    given += list(paths("args", arguments))[1:]
    given += ["new_id"] * any(binding.role == "new" for binding in bindings)
    stored = [
        path
        for binding in bindings
        if binding.is_one and binding.role != "new"
        for name in binding.kind.collection.fields
        for path in paths(access(binding.name, name), binding.kind.values(name)[:50], 1)
    ]
    names = list(dict.fromkeys(name for given_arguments in arguments for name in given_arguments))
    return Terms(given, stored, cache(lambda: [total for kind in kinds for total in _totals(kind, names, bindings)]))


def labels(kind: LearnedCollection, owner: str = "row") -> Iterator[str]:
    """Conditions that pick out one label of a field, or all but one."""
    for name in kind.collection.fields:
        choices = kind.choices(name) or []
        for choice in choices if 1 < len(choices) <= 5 else ():
            yield f"{access(owner, name)} == {choice!r}"
            if len(choices) > 2:
                yield f"{access(owner, name)} != {choice!r}"


def _totals(kind: LearnedCollection, arguments: list[str], bindings: list[Binding]) -> Iterator[str]:
    if not kind.collection.key or kind.implicit:
        return
    fields = kind.collection.fields
    scopes = [
        f"{access('row', name)} == {binding.key}"
        for name, link in kind.collection.links.items()
        for binding in bindings
        if binding.kind.name == link.to and binding.key and binding.is_one
    ]
    if shared := [name for name in arguments if name in fields]:
        scopes.append(
            " and ".join(f"first({access('args', n)}, {access('row', n)}) == {access('row', n)}" for n in shared)
        )
    amounts = [name for name, types in fields.items() if types in ("number", "integer") and not looks_like_id(name)]
    for scope in [*dict.fromkeys(scopes), ""]:
        for label in ["", *labels(kind)]:
            condition = " and ".join(filter(None, [scope, label]))
            rows = f"for row in {kind.name}{f' if {condition}' if condition else ''}"
            yield f"len([row {rows}])"
            yield from (f"sum([{access('row', name)} {rows}])" for name in amounts)
