"""Evaluates and checks expressions over an episode's state: a fault's `when`, and a verifier's `state`."""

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
    """Returns whether the expression is true, or None if the state does not settle it."""
    return expressions.holds(source, _Names(state))


def value_text(source: str, state: Mapping[str, Any]) -> str | None:
    """Returns the start of the expression's value as JSON, or None if the state does not settle it."""
    try:
        return compact(plain(expressions.expression(source)(_Names(state))))[:_LONGEST_VALUE]
    except Undetermined:
        return None


def check_expression(source: str, state: Mapping[str, Any], owner: LocatedSettings, *location: str | int) -> None:
    """Raises an error at `location` in `owner` if the expression is malformed, or names what the state lacks."""
    try:
        parsed = expressions.expression(source)
    except ValueError as error:
        raise owner.error(str(error), *location) from None
    if unknown := parsed.names - state.keys():
        name = min(unknown)
        raise owner.error(f'the state has nothing named "{name}". {suggest(name, state)}', *location)
    for name, part in sorted(parsed.parts):
        value = state.get(name)
        if name == "args":
            known = value
        elif isinstance(value, Record):
            known = value.state.collections[value.collection].fields
        else:
            continue
        if known and part not in known:
            raise owner.error(f'{name} has no "{part}". {suggest(part, known)}', *location)
