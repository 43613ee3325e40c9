"""Expressions over an episode's state, as a fault's `when` and a verifier's `state` hold them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nextstate.core.errors import suggest
from nextstate.core.files import LocatedSettings
from nextstate.core.values import compact
from nextstate.rules import expressions
from nextstate.state.records import Record, Undetermined, plain

_LONGEST_VALUE = 200


@dataclass(frozen=True)
class _Names:
    values: Mapping[str, Any]

    def lookup(self, name: str) -> Any:
        return self.values[name]


def holds(source: str, state: Mapping[str, Any]) -> bool | None:
    """None where the state does not settle it."""
    return expressions.holds(source, _Names(state))


def value_text(source: str, state: Mapping[str, Any]) -> str | None:
    """The start of an expression's value, as JSON. None where the state does not settle it."""
    try:
        return compact(plain(expressions.expression(source)(_Names(state))))[:_LONGEST_VALUE]
    except Undetermined:
        return None


def check_expression(source: str, state: Mapping[str, Any], owner: LocatedSettings, *location: str | int) -> None:
    try:
        parsed = expressions.expression(source)
    except ValueError as error:
        raise owner.error(str(error), *location) from None
    for name in sorted(parsed.names - state.keys()):
        raise owner.error(f'the state has nothing named "{name}". {suggest(name, state)}', *location)
    for name, part in sorted(parsed.parts):
        value = state.get(name)
        fields = value.state.collections[value.collection].fields if isinstance(value, Record) else ()
        if (known := value if name == "args" else fields) and part not in known:
            raise owner.error(f'{name} has no "{part}". {suggest(part, known)}', *location)
