"""Fits the tables of an export to a world's collections."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from nextstate.core.errors import InputError
from nextstate.core.types import Json
from nextstate.state.cells import CellError, CellReader, declared_cell_reader, learned_cell_reader
from nextstate.state.collection import EXISTENCE, FIELDS, LEFT_OUT, Collection, Declaration, field_names
from nextstate.state.rows import (
    Place,
    Rows,
    Tables,
    as_tables,
    by_source,
    columns_of,
    joined,
    numbered,
    place_text,
    plain_name,
)
from nextstate.state.store import Export, Row

__all__ = [
    "ROW_NUMBER",
    "Tables",
    "as_tables",
    "best_collection",
    "collection_named",
    "fit_export",
    "fitting_once",
    "plain_name",
    "typed_rows",
    "unique_columns",
    "without_replaced",
]

_ROWS_TO_JUDGE_BY = 2000
ROW_NUMBER = "#"
"""The key that a program gives a table whose rows have none of their own."""
_fitted: ContextVar[dict[tuple[tuple[int, ...], str], dict[str, Row]]] = ContextVar("fitted")


def collection_named(name: str, collections: Mapping[str, Collection]) -> str | None:
    """The collection of that name, however it is spelled, in the singular or the plural."""
    if name in collections:
        return name
    named = {plain_name(known).removesuffix("s"): known for known in collections}
    return named.get(plain_name(name).removesuffix("s"))


def best_collection(name: str, rows: list[dict[str, Json]], collections: Mapping[str, Collection]) -> str | None:
    """By name, or else by having the key and most of the fields."""
    if match := collection_named(name, collections):
        return None if _is_another_kind(rows, collections[match]) else match
    columns = {plain_name(column) for row in rows[:100] for column in row}

    def share(known: str) -> float:
        kind = collections[known]
        has_key = "" in columns or all(plain_name(field) in columns for field in kind.key)
        fields = {plain_name(field) for field in kind.fields}
        return has_key * len(fields & columns) / (len(fields) + len(columns - fields) / 100)

    best = max((known for known in collections if collections[known].fields), key=share, default=None)
    return best if best and share(best) > 0.6 and not _is_another_kind(rows, collections[best]) else None


def _is_another_kind(rows: list[dict[str, Json]], kind: Collection) -> bool:
    """The learner can mistake a list for one record, or a field that seldom repeats for the key. An export shows it."""
    # A key that repeats only from one file to the next is a conflict between the files, which is refused.
    rows = next(by_source(rows), [])[:_ROWS_TO_JUDGE_BY]
    if not kind.fields or len(rows) < 2:
        return False
    if not kind.key:
        return True
    key = [column for column in rows[0] if plain_name(column) in map(plain_name, kind.key)]
    repeats = len(rows) - len({str([row.get(column) for column in key]) for row in rows}) if key else 0
    # A repeat or two is more likely a mistake in the export, which is refused.
    is_no_key = repeats > max(2, len(rows) / 4)
    return is_no_key or (repeats > 0 and any(plain_name(column) == "id" for column in unique_columns(rows)))


def without_replaced(
    state: Mapping[str, Json], newer: Mapping[str, Json], collections: Mapping[str, Collection]
) -> dict[str, Json]:
    """The tables of `state` that `newer` does not replace, by name or by filling the same collection."""
    kept = {name: table for name, table in state.items() if name not in newer}
    if not newer or not collections:
        return kept
    filled = {best_collection(name, rows, collections) for name, rows in as_tables(newer).items()} - {None}
    matches = {name: best_collection(name, rows, collections) for name, rows in as_tables(kept).items()}
    # A table that only has the columns of a collection is another table, if one with the collection's name is there.
    taken = {collection_named(name, collections) for name in state}
    return {
        name: table
        for name, table in kept.items()
        if matches[name] not in filled or (matches[name] in taken and not collection_named(name, collections))
    }


@contextmanager
def fitting_once() -> Iterator[None]:
    """Learning fits the same export again and again. Within this block, it must not change, and is fitted once."""
    token = _fitted.set(_fitted.get({}))
    try:
        yield
    finally:
        _fitted.reset(token)


def fit_export(
    state: Mapping[str, Json], collections: Mapping[str, Collection], declared: Mapping[str, Declaration] = {}
) -> tuple[Export, dict[str, Collection]]:
    """The export's rows by collection and key, and the collections with any new tables added.

    `declared` has the collections that a program declares.
    """
    known = dict(collections)
    export: dict[str, dict[str, Row]] = {}
    tables = as_tables(state)
    # A table with a collection's name has the first claim to it, before one that only has its columns.
    waiting = sorted(tables, key=lambda name: (name not in collections, not collection_named(name, collections)))
    while waiting:
        name = waiting.pop(0)
        rows = tables[name]
        target = best_collection(name, rows, {n: kind for n, kind in collections.items() if n not in export})
        others = _other_parts(name, waiting, tables, target) if target else []
        waiting = [other for other in waiting if other not in others]
        if target is None:
            target = f"exported_{name}" if name in collections and _is_another_kind(rows, collections[name]) else name
            known[target] = _own_collection(name, rows)
        kind = known[target]
        fitted = {} if target in declared else _fitted.get({})
        shape = kind.model_dump_json(include={"key", "fields", "dates", "volatile", "null_at_first"})
        key = tuple(id(state[part]) for part in (name, *others)), shape
        if key not in fitted:
            parts = [numbered(tables[part], f'State "{part}"') for part in (name, *others)]
            fitted[key] = _fit_table(joined(parts) if others else parts[0], target, kind, declared.get(target))
        export[target] = fitted[key]
    for name, declaration in declared.items():
        if name not in export and declaration.rows is not None:
            rows = numbered(declaration.rows, f'The rows of table "{name}"')
            export[name] = _fit_table(rows, name, known[name], declaration)
    return export, known


def _other_parts(name: str, others: Sequence[str], tables: Tables, collection: str) -> list[str]:
    """Where no table is named just `orders`, then `orders_eu` and `orders_us` are its parts if their columns agree."""
    noun = plain_name(collection).removesuffix("s")
    if noun not in plain_name(name) or plain_name(name).removesuffix("s") == noun:
        return []

    def columns(table: str) -> set[str]:
        return {plain_name(column) for column in columns_of(tables[table][:100])}

    return [other for other in others if noun in plain_name(other) and columns(other) == columns(name)]


def typed_rows(name: str, rows: list[dict[str, Json]], collections: Mapping[str, Collection]) -> list[dict[str, Json]]:
    """An exported table as a program sees it, if it declares no types of its own."""
    kind = collections.get(best_collection(name, rows, collections) or "", Collection())
    fitted = _fit_rows(numbered(rows, f'State "{name}"'), kind, declared_cell_reader(rows, kind, Declaration()))
    return [{field: value for field, value in row.items() if value != LEFT_OUT} for row in fitted]


def _fit_table(rows: Rows, name: str, kind: Collection, declaration: Declaration | None) -> dict[str, Row]:
    table: dict[str, Row] = {}
    places: dict[str, Place] = {}
    identity = " and ".join(kind.key) or "the only record"
    read = declared_cell_reader(rows, kind, declaration) if declaration else learned_cell_reader(rows, kind)
    for place, values in zip(rows.places, _fit_rows(rows, kind, read), strict=True):
        if kind.key == [ROW_NUMBER]:
            values = {ROW_NUMBER: len(table) + 1} | values
        key = kind.key_of(values)
        if key is None or (key == "" and kind.key and kind.fields and not declaration):
            raise InputError(
                f"{place_text(place)}: has no value for {identity}, which identifies {name}. "
                "Give it one, or remove the record."
            )
        if not declaration:
            values = dict.fromkeys(kind.null_at_first) | values if kind.null_at_first else values
        else:
            present = [field for field, value in values.items() if value != LEFT_OUT]
            required = declaration.fields or [field for field in kind.fields if field not in values]
            values[FIELDS] = field_names(present, required)
        if key in table:
            raise InputError(
                f'{place_text(place)}: repeats "{key}" as {identity}, which identifies {name}. '
                f"The other record is at {place_text(places[key])}. Keep one of them."
            )
        table[key] = Row({EXISTENCE: True} | values)
        places[key] = place
    return table


def unique_columns(rows: Sequence[dict[str, Json]]) -> Iterator[str]:
    for column in columns_of(rows):
        if len({str(row.get(column)) for row in rows}) == len(rows):
            yield column


def _own_collection(name: str, rows: list[dict[str, Json]]) -> Collection:
    """A table that no tool shows, kept for programs and Python tools. Its key is the first column that can be one."""
    columns = columns_of(rows)
    key = next(unique_columns(rows), None)
    own_ids = ("id", plain_name(name).removesuffix("s") + "id")
    if columns and key != columns[0] and plain_name(columns[0]) in own_ids:
        # An id that repeats only from one file to the next is the key all the same, so that the conflict is refused.
        if all(columns[0] in unique_columns(part) for part in by_source(rows)):
            key = columns[0]
    return Collection(key=columns if key is None else [key], fields=dict.fromkeys(columns, "any?"))


def _fit_rows(rows: Rows, kind: Collection, read: CellReader) -> Iterator[dict[str, Json]]:
    fields = {plain_name(field): field for field in (*kind.key, *kind.fields) if field != ROW_NUMBER}
    has_key = any(plain_name(column) in map(plain_name, kind.key) for row in rows[:1] for column in row)
    if len(kind.key) == 1 and not has_key and kind.key != [ROW_NUMBER]:
        # The key of an object that holds the rows is theirs. So is an `id` that the recorded replies call otherwise.
        fields = dict.fromkeys(["", "id"] if kind.fields else [""], kind.key[0]) | fields
    optional = [field for field, types in kind.fields.items() if types.endswith("?")]
    for place, row in zip(rows.places, rows, strict=True):
        values: dict[str, Json] = {}
        for column, cell in row.items():
            if column == "" and (has_key or kind.key == [ROW_NUMBER]) and "" not in kind.key:
                continue
            field = fields.get(plain_name(column)) or _nested(column, kind) or column
            try:
                if field in kind.fields and plain_name(column) not in fields:
                    inner = column[len(field) + 1 :]
                    values[field] = (values[field] if isinstance(values.get(field), dict) else {}) | {inner: cell}
                else:
                    values[field] = read(field, cell)
            except CellError as error:
                raise InputError(f'{place_text(place)}, column "{column}": {error}') from None
        for field in optional:
            values.setdefault(field, LEFT_OUT)
        yield {field: value for field, value in values.items() if field not in kind.volatile}


def _nested(column: str, kind: Collection) -> str | None:
    """Spreadsheets flatten an object into columns such as `address.city`."""
    field = column.partition(".")[0]
    return field if field != column and "object" in kind.fields.get(field, "") else None
