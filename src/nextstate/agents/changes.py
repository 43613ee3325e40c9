"""What an episode changed in a world's records, and how that differs between two episodes."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from nextstate.core.nouns import singular_of
from nextstate.core.times import mask_times
from nextstate.core.types import Json
from nextstate.core.values import canonical, compact
from nextstate.rules.expressions import access
from nextstate.state.collection import LEFT_OUT, MARKERS
from nextstate.state.records import Record, RecordTable, is_hidden
from nextstate.state.store import State

Changes = dict[str, Json]
"""The last value of each expression that changed, such as `orders['A7'].status`. `new orders` counts creations."""
NEW = "new "
HIDDEN = "(changed)"


def changes_between(start: Mapping[str, Any], end: Mapping[str, Any]) -> Changes:
    """Compares two results of an environment's `state()`. Values that the state does not know are left out."""
    names = {}  # A program may give a collection a second name, which comes later and is preferred.
    for name, value in end.items():
        if isinstance(value, RecordTable | Record) and name.isidentifier() and name in start:
            names[value.name if isinstance(value, RecordTable) else value.collection] = name
    changes: Changes = {}
    for collection, name in names.items():
        if not end[name].state.collections[collection].opaque:
            changes |= _changes_in(collection, name, start[name].state, end[name].state)
    return changes


def _changes_in(collection: str, name: str, before: State, after: State) -> Iterator[tuple[str, Json]]:
    has_key = bool(after.collections[collection].key)
    created = 0
    for (row_collection, key), row in after.rows.items():
        if row_collection != collection or not row.touched:
            continue
        old = before.row(collection, key)
        record = f"{name}[{key!r}]" if has_key else name
        if row.created and has_key and not old.exists:
            if row.exists:
                created += 1
        elif row.exists is False:
            if old.exists is not False:
                yield f"exists({record})", False
        else:
            for field, value in row.known.items():
                was_written = field in row.touched or field in old.known
                if was_written and field not in MARKERS and value != LEFT_OUT and value != old.known.get(field):
                    yield access(record, field), HIDDEN if is_hidden(after, collection, field) else value
    if created:
        yield NEW + name, created


def differences(actual: Changes, expected: Changes) -> list[str]:
    """Describes each difference in a line, with creations first. Differences in times are ignored."""
    lines = []
    for name in sorted(actual.keys() | expected.keys(), key=lambda name: (not name.startswith(NEW), name)):
        if mask_times(canonical(actual.get(name))) == mask_times(canonical(expected.get(name))):
            continue
        if name.startswith(NEW):
            count = actual.get(name, 0)
            lines.append(f"{count} {singular_of(name) if count == 1 else name}, expected {expected.get(name, 0)}")
        elif deleted := re.fullmatch(r"exists\((.*)\)", name):
            lines.append(
                f"{deleted[1]} is deleted, and should not be" if name in actual else f"{deleted[1]} still exists"
            )
        else:
            found = compact(actual[name]) if name in actual else "unchanged"
            wanted = compact(expected[name]) if name in expected else "no change"
            lines.append(f"{name} is {found}, expected {wanted}")
    return lines
