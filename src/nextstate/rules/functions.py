"""The functions that expressions may call. docs/world.md describes each."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

from nextstate.core.types import Json
from nextstate.core.values import leaves
from nextstate.state.collection import LEFT_OUT
from nextstate.state.records import Record, Table, Undetermined, plain
from nextstate.state.store import ABSENT, UNSEEN


def exists(record: Record | None) -> bool:
    if record is not None and record.row.exists is None:
        raise Undetermined
    return record is not None and bool(record.row.exists)


def missing(record: Record | None) -> bool:
    """An optional argument that was left out names no record, so none is missing."""
    return record is not None and not exists(record)


def taken(record: Record | None) -> bool:
    """Like `exists`, but a simulator that may invent takes a name that nobody has seen to be free."""
    if record is not None and record.row == UNSEEN and record.state.invent:
        return False
    return exists(record)


def find(table: Table, field: str, value: Json) -> Record | None:
    if value is None:
        return None
    certain = table.is_complete()
    for record in table.known():
        if record.row.known.get(field) == value:
            return record
        if field not in record.row.known:
            if field in record.row.touched:
                raise Undetermined
            certain = False
    return Record(table.state, table.name, None, ABSENT if certain else UNSEEN)


def referring(table: Table, field: str, key: Json) -> list[Record]:
    """The known records whose `field` holds `key`, or may have held it."""
    found = []
    for record in table.known():
        if key in leaves(record.row.known.get(field)):
            found.append(record)
        elif field not in record.row.known and (field in record.row.touched or table.is_complete()):
            raise Undetermined
    return found


def mentions(owners: Record | list[Record], values: Json) -> bool:
    """Whether every scalar in `values` stands somewhere in the records."""
    records = [record for record in (owners if isinstance(owners, list) else [owners]) if record]
    present = {leaf for record in records for leaf in leaves(record.last_seen())}
    if all(value is None or value in present for value in leaves(values)):
        return True
    for record in records:
        record.shown()
    return False


def contains(wanted: str, *fields: Json) -> bool:
    for field in fields:
        if wanted in field if isinstance(field, str) else any(wanted in t for t in leaves(field) if isinstance(t, str)):
            return True
    return False


def lower(value: Json) -> Json:
    if isinstance(value, str):
        return value.lower()
    return [lower(item) for item in value] if isinstance(value, list) else value


def agreed(*candidates: Json) -> Json:
    """For rules that the recordings cannot tell apart: their value, where they all give the same."""
    values = [*map(plain, candidates)]
    if values.count(values[0]) < len(values):
        raise Undetermined
    return values[0]


def unknown() -> NoReturn:
    raise Undetermined


def keep(record: Record, field: str) -> Json:
    """A field as it is stored, so that one which is left out stays left out."""
    record.part(field)
    return record.row.known[field]


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (exists, missing, taken, find, referring, mentions, contains, lower, agreed)},
    **{f.__name__: f for f in (unknown, keep, len, sum, min, max, abs, any, all, sorted, math.ceil)},
    "round": lambda number, places=0: round(number, max(0, min(places, 12))),
    "left_out": lambda: LEFT_OUT,
    "pick": lambda record, *fields: record.shown(fields),
    "text": lambda value, places=None: str(plain(value)) if places is None else f"{value:.{min(places, 12)}f}",
    "join": lambda separator, items: separator.join(map(str, items)),
}
