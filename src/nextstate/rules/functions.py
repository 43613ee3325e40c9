"""The functions that expressions may call. docs/world.md describes each."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import Any, NoReturn

from nextstate.core.types import Json
from nextstate.core.values import leaves, value_at
from nextstate.rules.budget import built, spend
from nextstate.state.collection import LEFT_OUT
from nextstate.state.records import Record, RecordTable, Undetermined, plain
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


def find(table: RecordTable, *fields_and_values: Json) -> Record | None:
    """A field inside another is written `address.zip`."""
    fields, values = fields_and_values[::2], [*fields_and_values[1::2]]
    if None in values:
        return None
    kind, alike = table.state.collections[table.name], lower(values)
    paths = [[field] if field in kind.fields else field.split(".") for field in fields]
    certain = table.is_complete()
    for record in table.known():
        spend(1)
        if unknown := [path[0] for path in paths if path[0] not in record.row.known]:
            if not record.row.touched.isdisjoint(unknown):
                raise Undetermined
            certain = False
        elif (own := [value_at(record.row.known, path) for path in paths]) == values:
            return record
        elif lower(own) == alike:
            raise Undetermined  # Some systems ignore case, and some do not.
    return Record(table.state, table.name, None, ABSENT if certain else UNSEEN)


def referring(table: RecordTable, field: str, key: Json) -> list[Record]:
    """The known records whose `field` holds `key`, or may have held it. `key` may be a list of keys."""
    found, keys = [], set(leaves(key))
    for record in table.known() if keys else ():
        spend(1)
        if not keys.isdisjoint(leaves(record.row.known.get(field))):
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


def join(separator: str, items: list[Json]) -> str:
    texts = built([text for item in items for text in (separator, str(item))])
    return "".join(texts[1:])


def is_date(value: Json) -> bool:
    try:
        datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return False
    return True


def unknown() -> NoReturn:
    raise Undetermined


def keep(record: Record, field: str) -> Json:
    """A field as it is stored, so that one which is left out stays left out."""
    record.part(field)
    return record.row.known[field]


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (exists, missing, taken, find, referring, mentions, contains, lower, agreed)},
    **{f.__name__: f for f in (unknown, is_date, keep, join, len, sum, min, max, abs, any, all, sorted, math.ceil)},
    "round": lambda number, places=0: round(number, max(0, min(places, 12))),
    "left_out": lambda: LEFT_OUT,
    "pick": lambda record, *fields: record.shown(fields),
    "text": lambda value, places=None: built(str(plain(value))) if places is None else f"{value:.{min(places, 12)}f}",
}
