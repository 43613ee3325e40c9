"""Actions from a file, or typed by hand."""

import sys
from collections.abc import Iterator
from pathlib import Path

from nextstate.cli.output import note
from nextstate.core.errors import InputError
from nextstate.core.types import Action, Json
from nextstate.core.values import parse_or_text, too_deep

_FORM = 'Write it as {"name": "tool", "arguments": {...}}.'


def _action(value: Json) -> Action | None:
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return None
    arguments = value.get("arguments") or {}
    if isinstance(arguments, str):
        arguments = parse_or_text(arguments)
    return Action(value["name"], arguments) if isinstance(arguments, dict) and not too_deep(arguments) else None


def read_actions(path: Path) -> list[Action]:
    """Reads all the actions before any is taken, so that a typo does not leave an episode half played."""
    from nextstate.traces.documents import Damage, read_json

    actions = []
    for item in read_json(path):
        if isinstance(item, Damage):
            raise InputError(f"{path}, {item.place}: {item.reason}. {_FORM}")
        if (action := _action(item.value)) is None:
            raise InputError(f"{path}, {item.place}: not an action. {_FORM}")
        actions.append(action)
    return actions


def typed_actions() -> Iterator[Action]:
    """Yields an action for each line of standard input: JSON, or a tool's name and then its arguments."""
    by_hand = sys.stdin.isatty()
    if by_hand:
        note('Type a tool and its arguments, such as: get_order {"id": 7}. Ctrl-D ends the episode.')
    for number, line in enumerate(sys.stdin, 1):
        if not (text := line.strip()):
            continue
        name, _, arguments = text.partition(" ")
        action = _action(parse_or_text(text) if text[0] == "{" else {"name": name, "arguments": arguments.strip()})
        if action:
            yield action
        elif by_hand:
            note("The arguments must be a JSON object. Try again.")
        else:
            raise InputError(f"Standard input, line {number}: not an action. {_FORM}")
