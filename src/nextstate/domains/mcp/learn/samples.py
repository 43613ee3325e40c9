"""Observed values beside the scopes in which they arose, and how well an expression fits them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.core.values import canonical
from nextstate.domains.mcp.rules import Scope, evaluate
from nextstate.rules.expressions import Local, Names
from nextstate.state.records import Undetermined

UNKNOWN = object()


class ObservedValue(NamedTuple):
    scope: Names
    value: Json

    def holding(self, value: Json) -> "ObservedValue":
        return ObservedValue(self.scope, value)


def value_of(source: str, scope: Names) -> Json:
    try:
        return evaluate(source, scope)
    except Undetermined:
        return UNKNOWN


def call_of(scope: Names) -> Scope:
    while isinstance(scope, Local):
        scope = scope.outer
    assert isinstance(scope, Scope)
    return scope


def equal(left: Json, right: Json) -> bool:
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def matches(source: str, samples: Sequence[ObservedValue]) -> list[Json]:
    """The values that `source` reproduces. None at all, if it gets a single one wrong."""
    found = []
    for scope, value in samples:
        if (predicted := value_of(source, scope)) is not UNKNOWN:
            if not equal(predicted, value):
                return []
            found.append(value)
    return found


def distinct(values: Iterable[Json]) -> int:
    return len({canonical(value) for value in values})


def agreed(*sources: str | None) -> str | None:
    """One expression for several that the recordings cannot tell apart."""
    found = list(dict.fromkeys(filter(None, sources)))
    return f"agreed({', '.join(found)})" if len(found) > 1 else next(iter(found), None)
