"""Fits the tables of an export to a world's collections."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from nextstate.core.errors import InputError
from nextstate.core.types import Json
from nextstate.state.cells import CellError, CellReader, declared_cell_reader, learned_cell_reader
from nextstate.state.collection import EXISTENCE, FIELDS, LEFT_OUT, Collection, Declaration, field_names
from nextstate.state.rows import (
    RowLocation,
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

_SAMPLE_SIZE = 2000
ROW_NUMBER = "#"
"""The key that a program gives a table whose rows have none of their own."""
_fitted: ContextVar[dict[tuple[tuple[int, ...], str], dict[str, Row]]] = ContextVar("fitted")


def collection_named(name: str, collections: Mapping[str, Collection]) -> str | None:
    """Returns the collection of that name, however it is spelled, in the singular or the plural."""
    if name in collections:
        return name
    named = {plain_name(known).removesuffix("s"): known for known in collections}
    return named.get(plain_name(name).removesuffix("s"))


def best_collection(name: str, rows: list[dict[str, Json]], collections: Mapping[str, Collection]) -> str | None:
    """Returns the collection that a table fills: the one of its name, or else one whose key and most fields it has."""
    if match := collection_named(name, collections):
        return None if _contradicts_key(rows, collections[match]) else match
    columns = {plain_name(column) for row in rows[:100] for column in row}

    def share_of_fields(candidate: str) -> float:
        collection = collections[candidate]
        # The column "" holds the keys of a table that was exported as one object.
        if "" not in columns and any(plain_name(field) not in columns for field in collection.key):
            return 0
        fields = {plain_name(field) for field in collection.fields}
        # Extra columns count for so little that they mostly just break ties.
        return len(fields & columns) / (len(fields) + len(columns - fields) / 100)

    candidates = [candidate for candidate, collection in collections.items() if collection.fields]
    best = max(candidates, key=share_of_fields, default=None)
    if best and share_of_fields(best) > 0.6 and not _contradicts_key(rows, collections[best]):
        return best
    return None


def _contradicts_key(rows: list[dict[str, Json]], collection: Collection) -> bool:
    """Whether the rows show that the collection's key is not their key.

    The learner can mistake a list for one record, or a field that seldom repeats for the key.
    """
    # A key that repeats only from one file to the next is a conflict between the files, which is refused.
    rows = next(by_source(rows), [])[:_SAMPLE_SIZE]
    if not collection.fields or len(rows) < 2:
        return False
    if not collection.key:
        return True
    key = [column for column in rows[0] if plain_name(column) in map(plain_name, collection.key)]
    if not key:
        return False
    distinct_keys = {str([row.get(column) for column in key]) for row in rows}
    repeats = len(rows) - len(distinct_keys)
    if repeats > max(2, len(rows) / 4):
        return True
    # A repeat or two is probably a mistake in the export, which is refused later, unless there is a better key.
    return repeats > 0 and any(plain_name(column) == "id" for column in unique_columns(rows))


def without_replaced(
    state: Mapping[str, Json], newer: Mapping[str, Json], collections: Mapping[str, Collection]
) -> dict[str, Json]:
    """Returns the tables of `state` that `newer` does not replace, by name or by filling the same collection."""
    kept = {name: table for name, table in state.items() if name not in newer}
    if not newer or not collections:
        return kept
    filled = {best_collection(name, rows, collections) for name, rows in as_tables(newer).items()} - {None}
    matches = {name: best_collection(name, rows, collections) for name, rows in as_tables(kept).items()}
    claimed_by_name = {collection_named(name, collections) for name in state}
    for name, match in matches.items():
        # A table that only has a collection's columns does not fill it, if another table has the collection's name.
        is_lookalike = match in claimed_by_name and not collection_named(name, collections)
        if match in filled and not is_lookalike:
            del kept[name]
    return kept


@contextmanager
def cached_fitting() -> Iterator[None]:
    """Caches `fit_export` within the block, since learning fits one export many times. The export must not change."""
    token = _fitted.set(_fitted.get({}))
    try:
        yield
    finally:
        _fitted.reset(token)


def fit_export(
    state: Mapping[str, Json], collections: Mapping[str, Collection], declared: Mapping[str, Declaration] = {}
) -> tuple[Export, dict[str, Collection]]:
    """Returns the export's rows by collection and key, and the collections, with a new one for each other table.

    `declared` has the collections that a program declares.
    """
    all_collections = dict(collections)
    export: dict[str, dict[str, Row]] = {}
    tables = as_tables(state)
    # A table with a collection's name has the first claim to it, before one that only has its columns.
    waiting = sorted(tables, key=lambda name: (name not in collections, not collection_named(name, collections)))
    while waiting:
        name = waiting.pop(0)
        rows = tables[name]
        unfilled = {other: collection for other, collection in collections.items() if other not in export}
        target = best_collection(name, rows, unfilled)
        other_parts = _other_parts(name, waiting, tables, target) if target else []
        waiting = [other for other in waiting if other not in other_parts]
        if target is None:
            name_is_taken = name in collections and _contradicts_key(rows, collections[name])
            target = f"exported_{name}" if name_is_taken else name
            all_collections[target] = _infer_collection(name, rows)
        collection = all_collections[target]
        part_names = [name, *other_parts]
        cache = {} if target in declared else _fitted.get({})
        shape = collection.model_dump_json(include={"key", "fields", "dates", "volatile", "null_at_first"})
        cache_key = tuple(id(state[part]) for part in part_names), shape
        if cache_key not in cache:
            parts = [numbered(tables[part], f'State "{part}"') for part in part_names]
            all_rows = joined(parts) if other_parts else parts[0]
            cache[cache_key] = _fit_table(all_rows, target, collection, declared.get(target))
        export[target] = cache[cache_key]
    for name, declaration in declared.items():
        if name not in export and declaration.rows is not None:
            rows = numbered(declaration.rows, f'The rows of table "{name}"')
            export[name] = _fit_table(rows, name, all_collections[name], declaration)
    return export, all_collections


def _other_parts(name: str, others: Sequence[str], tables: Tables, collection: str) -> list[str]:
    """Returns those of `others` that are parts of the same table as `name`.

    If no table is named just `orders`, then `orders_eu` and `orders_us` are its parts if their columns agree.
    """
    noun = plain_name(collection).removesuffix("s")
    if noun not in plain_name(name) or plain_name(name).removesuffix("s") == noun:
        return []

    def columns(table: str) -> set[str]:
        return {plain_name(column) for column in columns_of(tables[table][:100])}

    return [other for other in others if noun in plain_name(other) and columns(other) == columns(name)]


def typed_rows(name: str, rows: list[dict[str, Json]], collections: Mapping[str, Collection]) -> list[dict[str, Json]]:
    """Returns an exported table as a program sees it when the program declares no types."""
    collection = collections.get(best_collection(name, rows, collections) or "", Collection())
    fitted = _fit_rows(
        numbered(rows, f'State "{name}"'), collection, declared_cell_reader(rows, collection, Declaration())
    )
    return [{field: value for field, value in row.items() if value != LEFT_OUT} for row in fitted]


def _fit_table(rows: Rows, name: str, collection: Collection, declaration: Declaration | None) -> dict[str, Row]:
    """Returns the rows by key. A row without a key, or with a repeated one, is an `InputError`."""
    table: dict[str, Row] = {}
    places: dict[str, RowLocation] = {}
    identity = " and ".join(collection.key) or "the only record"
    if declaration:
        read_cell = declared_cell_reader(rows, collection, declaration)
    else:
        read_cell = learned_cell_reader(rows, collection)
    for place, values in zip(rows.places, _fit_rows(rows, collection, read_cell), strict=True):
        if collection.key == [ROW_NUMBER]:
            values = {ROW_NUMBER: len(table) + 1} | values
        key = collection.key_of(values)
        if key is None or (key == "" and collection.key and collection.fields and not declaration):
            raise InputError(
                f"{place_text(place)}: has no value for {identity}, which identifies {name}. "
                "Give it one, or remove the record."
            )
        if declaration:
            present = [field for field, value in values.items() if value != LEFT_OUT]
            required = declaration.fields or [field for field in collection.fields if field not in values]
            values[FIELDS] = field_names(present, required)
        elif collection.null_at_first:
            values = dict.fromkeys(collection.null_at_first) | values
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


def _infer_collection(name: str, rows: list[dict[str, Json]]) -> Collection:
    """Returns a collection for a table that no tool shows, which programs and Python tools may still use.

    Its key is the first column that can be one.
    """
    columns = columns_of(rows)
    key = next(unique_columns(rows), None)
    id_names = ("id", plain_name(name).removesuffix("s") + "id")
    if columns and key != columns[0] and plain_name(columns[0]) in id_names:
        # An id that repeats only from one file to the next is the key all the same, so that the conflict is refused.
        if all(columns[0] in unique_columns(part) for part in by_source(rows)):
            key = columns[0]
    return Collection(key=columns if key is None else [key], fields=dict.fromkeys(columns, "any?"))


def _fit_rows(rows: Rows, collection: Collection, read: CellReader) -> Iterator[dict[str, Json]]:
    """Yields each row with its columns renamed to the collection's fields, and its cells read as their types."""
    fields = {plain_name(field): field for field in (*collection.key, *collection.fields) if field != ROW_NUMBER}
    has_key = any(plain_name(column) in map(plain_name, collection.key) for row in rows[:1] for column in row)
    if len(collection.key) == 1 and not has_key and collection.key != [ROW_NUMBER]:
        # No column has the key's name. The key is then the one that the row was stored under (""), or else its `id`.
        fields.setdefault("", collection.key[0])
        if collection.fields:
            fields.setdefault("id", collection.key[0])
    optional = [field for field, types in collection.fields.items() if types.endswith("?")]
    for place, row in zip(rows.places, rows, strict=True):
        values: dict[str, Json] = {}
        for column, cell in row.items():
            if column == "" and (has_key or collection.key == [ROW_NUMBER]) and "" not in collection.key:
                continue
            field = fields.get(plain_name(column)) or _flattened_field(column, collection) or column
            try:
                if field in collection.fields and plain_name(column) not in fields:
                    inner_field = column[len(field) + 1 :]
                    so_far = values[field] if isinstance(values.get(field), dict) else {}
                    values[field] = so_far | {inner_field: cell}
                else:
                    values[field] = read(field, cell)
            except CellError as error:
                raise InputError(f'{place_text(place)}, column "{column}": {error}') from None
        for field in optional:
            values.setdefault(field, LEFT_OUT)
        yield {field: value for field, value in values.items() if field not in collection.volatile}


def _flattened_field(column: str, collection: Collection) -> str | None:
    """Returns `address` for the column `address.city`, if that field is an object. Spreadsheets flatten objects so."""
    field = column.partition(".")[0]
    return field if field != column and "object" in collection.fields.get(field, "") else None
