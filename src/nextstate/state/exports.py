"""Initial state from exports: CSV, JSON and JSONL files, as databases and spreadsheets save them."""

import csv
import functools
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.files import read_text
from nextstate.core.types import Json
from nextstate.state.cells import CellError, CellReader, declared_cell_reader, learned_cell_reader
from nextstate.state.collection import EXISTENCE, FIELDS, LEFT_OUT, Collection, Declaration, field_names
from nextstate.state.store import Export, Row

_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson")
_ROWS_TO_JUDGE_BY = 2000
ROW_NUMBER = "#"
"""The key that a program gives a table whose rows have none of their own."""
_fitted: ContextVar[dict[tuple[int, str], dict[str, Row]]] = ContextVar("fitted")
Tables = dict[str, list[dict[str, Json]]]


@functools.lru_cache(maxsize=100_000)
def plain_name(name: str) -> str:
    """`Contact ID`, `contactId` and `contact_id` are one name."""
    return re.sub(r"[\W_]", "", name).casefold()


def read_exports(paths: Sequence[Path]) -> dict[str, Json]:
    """Tables by name. A file is one table, named after it, or a JSON object that holds several."""
    tables: dict[str, Json] = {}
    for path in paths:
        files = (
            [file for file in sorted(path.iterdir()) if file.suffix.lower() in _SUFFIXES] if path.is_dir() else [path]
        )
        if not files:
            raise InputError(f"{path} holds no export. Expected files ending in {', '.join(_SUFFIXES)}.")
        for file in files:
            text = read_text(file)
            is_json = text.lstrip()[:1] in ("{", "[") or ("json" in file.suffix and bool(text.strip()))
            tables |= _read_json(file, text) if is_json else {file.stem: _read_csv(file, text)}
    return tables


def _read_json(path: Path, text: str) -> dict[str, Json]:
    values, at = [], 0
    while opening := re.compile(r"\S").search(text, at):
        try:
            value, at = json.JSONDecoder().raw_decode(text, opening.start())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not valid JSON ({error}). Export it again.") from None
        values.append(value)
    if len(values) > 1 or isinstance(values[0], list):
        return {path.stem: [row for value in values for row in (value if isinstance(value, list) else [value])]}
    whole: dict[str, Json] = values[0]
    holds_tables = any(isinstance(part, list) and all(isinstance(r, dict) for r in part) for part in whole.values())
    if not holds_tables and all(isinstance(part, dict) for part in whole.values()):
        holds_tables = len({tuple(part) for part in whole.values()}) > 1
    if not holds_tables:
        return {path.stem: whole}
    loose = {name: part for name, part in whole.items() if not isinstance(part, dict | list)}
    return {name: part for name, part in whole.items() if name not in loose} | (
        {path.stem: loose} if loose and path.stem not in whole else {}
    )


def _read_csv(path: Path, text: str) -> list[dict[str, Json]]:
    declared = re.match(r"\"?sep=(.)\"?\r?\n", text)
    body = text[declared.end() :] if declared else text
    try:
        readings = [
            list(csv.reader(io.StringIO(body, newline=""), delimiter=mark, skipinitialspace=True))
            for mark in (declared[1] if declared else ",;\t|")
        ]
    except csv.Error as error:
        raise InputError(f"{path}: not readable as CSV ({error}). Export it again.") from None
    rows = max(readings, key=lambda rows: sum(len(row) > 1 for row in rows))
    numbered = [(number, row) for number, row in enumerate(rows, 1) if any(cell.strip() for cell in row)]
    if not numbered:
        raise InputError(f"{path} is empty. An empty table still needs its header row.")
    # Titles above the header fill fewer cells than it does.
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in numbered]
    first = next(at for at, count in enumerate(filled) if 2 * count > max(filled))
    header = [cell.strip() for cell in numbered[first][1]]
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f'{path}: the column "{repeated[0]}" appears twice. Rename or remove one.')
    for number, row in numbered[first + 1 :]:
        if any(cell.strip() for cell in row[len(header) :]):
            raise InputError(
                f"{path}, row {number}: more cells than the header has. Quote cells that hold the separator."
            )
    return [
        {name: cell.strip() for name, cell in zip(header, [*row, *[""] * len(header)], strict=False) if name}
        for _, row in numbered[first + 1 :]
        if [cell.strip() for cell in row] != header
    ]


def as_tables(state: Mapping[str, Json]) -> Tables:
    """Each table as a list of rows, whether it came as one, as an object keyed by id, or as one record."""
    tables: Tables = {}
    for name, table in state.items():
        if isinstance(table, dict):
            keyed = table and all(isinstance(row, dict) for row in table.values())
            table = [{"": key} | row for key, row in table.items()] if keyed else [table] if table else []
        if not isinstance(table, list) or not all(isinstance(row, dict) for row in table):
            raise InputError(f'State "{name}": expected a list of records, or one record.')
        tables[name] = table
    return tables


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
    if not kind.fields or len(rows) < 2:
        return False
    if not kind.key:
        return True
    rows = rows[:_ROWS_TO_JUDGE_BY]
    key = [column for column in rows[0] if plain_name(column) in map(plain_name, kind.key)]
    repeats = len(rows) - len({str([row.get(column) for column in key]) for row in rows}) if key else 0
    # A repeat or two is more likely a mistake in the export, which is refused.
    is_no_key = repeats > max(2, len(rows) / 4)
    return is_no_key or (repeats > 0 and any(plain_name(column) == "id" for column in unique_columns(rows)))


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
    for name, rows in as_tables(state).items():
        target = best_collection(name, rows, {n: kind for n, kind in collections.items() if n not in export})
        if target is None:
            target = f"exported_{name}" if name in collections and _is_another_kind(rows, collections[name]) else name
            known[target] = _own_collection(rows)
        kind, fitted = known[target], _fitted.get({})
        key = id(state[name]), kind.model_dump_json(include={"key", "fields", "volatile", "null_at_first"})
        if target in declared:
            export[target] = _fit_table(f'State "{name}"', rows, target, kind, declared[target])
            continue
        if key not in fitted:
            fitted[key] = _fit_table(f'State "{name}"', rows, target, kind, None)
        export[target] = fitted[key]
    for name, declaration in declared.items():
        if name not in export and declaration.rows is not None:
            export[name] = _fit_table(f'The rows of table "{name}"', declaration.rows, name, known[name], declaration)
    return export, known


def typed_rows(name: str, rows: list[dict[str, Json]], collections: Mapping[str, Collection]) -> list[dict[str, Json]]:
    """An exported table as a program sees it, if it declares no types of its own."""
    kind = collections.get(best_collection(name, rows, collections) or "", Collection())
    fitted = _fit_rows(f'State "{name}"', rows, kind, declared_cell_reader(rows, kind, Declaration()))
    return [{field: value for field, value in row.items() if value != LEFT_OUT} for row in fitted]


def _fit_table(
    place: str, rows: Sequence[dict[str, Json]], name: str, kind: Collection, declaration: Declaration | None
) -> dict[str, Row]:
    table: dict[str, Row] = {}
    read = declared_cell_reader(rows, kind, declaration) if declaration else learned_cell_reader(kind)
    for number, values in enumerate(_fit_rows(place, rows, kind, read), 1):
        if kind.key == [ROW_NUMBER]:
            values = {ROW_NUMBER: number} | values
        key = kind.key_of(values)
        if key is None or key in table:
            cause = "has no value for" if key is None else f'repeats "{key}" as'
            identity = " and ".join(kind.key) or "the only record"
            raise InputError(f"{place}, record {number}: {cause} {identity}, which identifies {name}.")
        if not declaration:
            values = dict.fromkeys(kind.null_at_first) | values if kind.null_at_first else values
        else:
            present = [field for field, value in values.items() if value != LEFT_OUT]
            required = declaration.fields or [field for field in kind.fields if field not in values]
            values[FIELDS] = field_names(present, required)
        table[key] = Row({EXISTENCE: True} | values)
    return table


def unique_columns(rows: Sequence[dict[str, Json]]) -> Iterator[str]:
    for column in dict.fromkeys(column for row in rows for column in row):
        if len({str(row.get(column)) for row in rows}) == len(rows):
            yield column


def _own_collection(rows: list[dict[str, Json]]) -> Collection:
    """A table that no tool shows, kept for programs and Python tools. Its key is the first column that can be one."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    key = next(unique_columns(rows), None)
    return Collection(key=columns if key is None else [key], fields=dict.fromkeys(columns, "any?"))


def _fit_rows(
    place: str, rows: Sequence[dict[str, Json]], kind: Collection, read: CellReader
) -> Iterator[dict[str, Json]]:
    fields = {plain_name(field): field for field in (*kind.key, *kind.fields) if field != ROW_NUMBER}
    has_key = any(plain_name(column) in map(plain_name, kind.key) for row in rows[:1] for column in row)
    if len(kind.key) == 1 and not has_key and kind.key != [ROW_NUMBER]:
        # The key of an object that holds the rows is theirs. So is an `id` that the recorded replies call otherwise.
        fields = dict.fromkeys(["", "id"] if kind.fields else [""], kind.key[0]) | fields
    optional = [field for field, types in kind.fields.items() if types.endswith("?")]
    for number, row in enumerate(rows, 1):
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
                raise InputError(f'{place}, record {number}, column "{column}": {error}') from None
        for field in optional:
            values.setdefault(field, LEFT_OUT)
        yield {field: value for field, value in values.items() if field not in kind.volatile}


def _nested(column: str, kind: Collection) -> str | None:
    """Spreadsheets flatten an object into columns such as `address.city`."""
    field = column.partition(".")[0]
    return field if field != column and "object" in kind.fields.get(field, "") else None
