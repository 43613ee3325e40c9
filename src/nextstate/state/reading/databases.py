"""The tables in an SQLite or Parquet file, with their values as JSON would hold them."""

import base64
import math
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.types import Json
from nextstate.state.reading.parts import Part, note_skipped, partition_values, table_name
from nextstate.state.rows import RowDict, numbered

_INDEX_TABLES = "data idx content docsize config segments segdir stat node parent rowid".split()
"""A virtual table such as a full-text index keeps its own data in tables whose names end in these."""
_STEPS_FOR_A_VIEW = 5_000_000
_STEPS_FOR_A_BYTE = 20


@contextmanager
def _opened_copy(path: Path, data: bytes) -> Iterator[sqlite3.Connection]:
    """Opens a copy, because even a reader makes files beside a database that has a write-ahead log."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "export.db")
        copy.write_bytes(data)
        for ending in ("-wal", "-journal"):
            if (log := Path(f"{path.resolve()}{ending}")).is_file():
                shutil.copyfile(log, f"{copy}{ending}")
        try:
            with closing(sqlite3.connect(copy)) as database:
                yield database
        except sqlite3.Error as error:
            raise InputError(f"{path}: not a readable SQLite database ({error}). Save it again.") from None


def read_sqlite(path: Path, data: bytes) -> list[Part]:
    with _opened_copy(path, data) as database:
        parts = list(_read_tables(path, database))
    if not parts:
        raise InputError(f"{path} has no tables. If the database is in use, keep its -wal file beside it.")
    return parts


def sqlite_definitions(path: Path, data: bytes) -> dict[str, str]:
    """Returns the statements that made each table and view, with its indexes and triggers."""
    statements: dict[str, list[str]] = {}
    query = "SELECT tbl_name, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid"
    with _opened_copy(path, data) as database:
        for table, sql in database.execute(query):
            statements.setdefault(table, []).append(sql)
    return {table: ";\n".join(own) for table, own in statements.items() if not table.startswith("sqlite_")}


def _read_tables(path: Path, database: sqlite3.Connection) -> Iterator[Part]:
    (size,) = database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
    query = "SELECT name, type, rootpage FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY type, rowid"
    entries = database.execute(query).fetchall()
    virtual = [name for name, kind, page in entries if kind == "table" and not page]
    internal = {f"{name}_{ending}" for name in virtual for ending in _INDEX_TABLES}
    most_steps = min(_STEPS_FOR_A_VIEW + _STEPS_FOR_A_BYTE * size, 2**31 - 1)
    for name, kind, page in entries:
        if name.startswith("sqlite_") or name in internal:
            continue
        place = f'{path}, {kind} "{name}"'
        # A view may never end.
        database.set_progress_handler(lambda: True, most_steps if kind == "view" else 0)
        try:
            rows = _select_all(database, name)
        except sqlite3.OperationalError as error:
            if page:
                raise InputError(f"{place}: cannot be read ({error}). Save it again.") from None
            note_skipped(place, f"it cannot be computed here ({error})")
        else:
            yield Part(name, path, numbered(rows, place), is_named_exactly=True)


def _select_all(database: sqlite3.Connection, name: str) -> list[RowDict]:
    quoted = name.replace('"', '""')
    cursor = database.execute(f'SELECT * FROM "{quoted}"')
    columns = [column[0] for column in cursor.description]
    return [dict(zip(columns, map(_as_json, row), strict=True)) for row in cursor]


def read_parquet(path: Path, data: bytes) -> list[Part]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read()
        columns = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if pa.types.is_timestamp(column.type):
                column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
            elif pa.types.is_decimal(column.type) or pa.types.is_float32(column.type):
                # As text, 12.50 stays what it was, whether the tools show it as text or as a number.
                column = column.cast(pa.string())
            if not name.startswith("__index_level_"):
                columns[name] = column
        records = pa.table(columns).to_pylist(maps_as_pydicts="strict")
    except (pa.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({error}). Save it again.") from None
    partition = partition_values(path)
    return [Part(table_name(path), path, [partition | _as_json(record) for record in records])]


def _as_json(value: object) -> Json:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): _as_json(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(part) for part in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    return str(value)
