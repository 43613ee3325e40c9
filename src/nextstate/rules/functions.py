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
    if record is None:
        return False
    if record.row.exists is None:
        raise Undetermined
    return bool(record.row.exists)


def missing(record: Record | None) -> bool:
    """Whether the record is known not to exist. An optional argument that was left out names no missing record."""
    return record is not None and not exists(record)


def taken(record: Record | None) -> bool:
    """Like `exists`, except that a simulator that may invent assumes that an unseen record does not exist."""
    if record is not None and record.row == UNSEEN and record.state.invent:
        return False
    return exists(record)


def find(table: RecordTable, *fields_and_values: Json) -> Record | None:
    """Returns the first record with these values. A field inside another is written `address.zip`."""
    fields = fields_and_values[::2]
    wanted = list(fields_and_values[1::2])
    if None in wanted:
        return None
    wanted_in_lower_case = lower(wanted)
    collection = table.state.collections[table.name]
    paths = [[field] if field in collection.fields else field.split(".") for field in fields]
    searched_all = table.is_complete()
    for record in table.known():
        spend(1)
        unknown_fields = [path[0] for path in paths if path[0] not in record.row.known]
        if unknown_fields:
            if not record.row.touched.isdisjoint(unknown_fields):
                raise Undetermined
            searched_all = False
            continue
        values = [value_at(record.row.known, path) for path in paths]
        if values == wanted:
            return record
        if lower(values) == wanted_in_lower_case:
            raise Undetermined  # Some systems ignore case, and some do not.
    return Record(table.state, table.name, None, ABSENT if searched_all else UNSEEN)


def referring(table: RecordTable, field: str, key: Json) -> list[Record]:
    """Returns the known records whose `field` holds `key`, which may be a list of keys."""
    keys = set(leaves(key))
    if not keys:
        return []
    found = []
    for record in table.known():
        spend(1)
        if not keys.isdisjoint(leaves(record.row.known.get(field))):
            found.append(record)
        elif field not in record.row.known and (field in record.row.touched or table.is_complete()):
            raise Undetermined
    return found


def mentions(owners: Record | list[Record], values: Json) -> bool:
    """Whether every scalar in `values` stands somewhere in the records."""
    if not isinstance(owners, list):
        owners = [owners]
    records = [record for record in owners if record]
    present = {leaf for record in records for leaf in leaves(record.last_seen())}
    if all(value is None or value in present for value in leaves(values)):
        return True
    for record in records:
        record.shown()  # Raises `Undetermined` if it has an unknown field, which might hold the value.
    return False


def contains(wanted: str, *fields: Json) -> bool:
    for field in fields:
        if isinstance(field, str):
            if wanted in field:
                return True
        elif any(wanted in leaf for leaf in leaves(field) if isinstance(leaf, str)):
            return True
    return False


def lower(value: Json) -> Json:
    if isinstance(value, str):
        return value.lower()
    return [lower(item) for item in value] if isinstance(value, list) else value


def agreed(*candidates: Json) -> Json:
    """Returns the value that all candidates give. It joins rules that the recordings cannot tell apart."""
    values = [plain(candidate) for candidate in candidates]
    if values.count(values[0]) < len(values):
        raise Undetermined
    return values[0]


def join(separator: str, items: list[Json]) -> str:
    # The pieces are charged for before they are joined, so that a huge text is never built.
    texts = built([piece for item in items for piece in (separator, str(item))])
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
    """Returns a field as it is stored, so that an optional field that is left out stays left out."""
    record.part(field)  # Raises `Undetermined` if the field is unknown.
    return record.row.known[field]


def text(value: Json, places: int | None = None) -> Json:
    if places is None:
        return built(str(plain(value)))
    return f"{value:.{min(places, 12)}f}"


PAGE_LINK_STYLES = ("always", "if paged", "if elsewhere", "never")
"""When an API links to its first and last page."""


def page_links(listed: Any, parameter: str, ends: str) -> Json:
    """Returns the `links` of an HTTP reply, for a list whose page is chosen by a number from 1 in `parameter`."""
    start, size, total = (listed.part(name) for name in ("start", "size", "total"))
    if not size:
        return LEFT_OUT
    page, last = start // size + 1, max(math.ceil(total / size), 1)
    if page > last or ends not in PAGE_LINK_STYLES:
        raise Undetermined
    has_both_ends = ends == "always" or (ends == "if paged" and last > 1)
    links = {}
    if has_both_ends or (ends == "if elsewhere" and page > 1):
        links["first"] = {parameter: 1}
    if page > 1:
        links["prev"] = {parameter: page - 1}
    if page < last:
        links["next"] = {parameter: page + 1}
    if has_both_ends or (ends == "if elsewhere" and page < last):
        links["last"] = {parameter: last}
    return links or LEFT_OUT


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (exists, missing, taken, find, referring, mentions, contains, lower, agreed)},
    **{
        f.__name__: f
        for f in (page_links, unknown, is_date, keep, join, len, sum, min, max, abs, any, all, sorted, math.ceil)
    },
    "round": lambda number, places=0: round(number, max(0, min(places, 12))),
    "left_out": lambda: LEFT_OUT,
    "pick": lambda record, *fields: record.shown(fields),
    "text": text,
}
