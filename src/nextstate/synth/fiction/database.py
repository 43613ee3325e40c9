"""A world's tables, and the SQLite database that holds them."""

import re
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from nextstate.core.errors import NextstateError
from nextstate.core.types import Json
from nextstate.core.values import digest

DATABASE_FORMAT = 1
ColumnKind = Literal["year", "date", "count", "amount", "code", "category", "person", "link"]
Row = dict[str, Json]
"""Values by column label, and the row's `name`. A link holds the other row's name."""
_TYPES = {"year": "INTEGER", "count": "INTEGER", "amount": "REAL"}
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_TIME_LIMIT_SECONDS = 1.0
_MAX_ROWS = 1000


@dataclass(frozen=True)
class Column:
    label: str
    """It is unique across all of a world's tables."""
    kind: ColumnKind
    low: int = 0
    high: int = 0
    unit: str = ""
    options: Sequence[str] = ()
    target: str = ""
    """The noun of the table that a link leads to."""

    @property
    def is_ordered(self) -> bool:
        return self.kind in _TYPES


@dataclass(frozen=True)
class FictionTable:
    noun: str
    plural: str
    sort: str
    columns: Sequence[Column]
    rows: list[Row] = field(default_factory=list)
    is_complete: bool = True
    """If false, the pages mention more rows than the table has, so no question may ask for all of them."""

    @property
    def links(self) -> list[Column]:
        return [column for column in self.columns if column.kind == "link"]

    @property
    def attributes(self) -> list[Column]:
        return [column for column in self.columns if column.kind != "link"]


class QueryFailed(NextstateError):
    pass


def quoted(words: str) -> str:
    return '"' + re.sub(r"\W+", "_", words) + '"'


class Database:
    def __init__(self, tables: Sequence[FictionTable]) -> None:
        self.tables = {table.noun: table for table in tables}
        self.columns = {column.label: column for table in tables for column in table.columns}
        self.connection = sqlite3.connect(":memory:")
        self.connection.execute(f"PRAGMA user_version = {DATABASE_FORMAT}")
        for table in tables:
            definitions = ", ".join(["name TEXT PRIMARY KEY", *map(self._definition, table.columns)])
            self.connection.execute(f"CREATE TABLE {quoted(table.plural)} ({definitions})")
            labels = ["name", *(column.label for column in table.columns)]
            insert = f"INSERT INTO {quoted(table.plural)} VALUES ({', '.join('?' * len(labels))})"
            self.connection.executemany(insert, ([row[label] for label in labels] for row in table.rows))
        self.connection.commit()

    def _definition(self, column: Column) -> str:
        reference = f" REFERENCES {quoted(self.tables[column.target].plural)}" if column.target else ""
        return f"{quoted(column.label)} {_TYPES.get(column.kind, 'TEXT')}{reference}"

    @property
    def schema(self) -> str:
        return digest(
            sorted((table.noun, sorted(column.label for column in table.columns)) for table in self.tables.values())
        )

    @property
    def shape(self) -> str:
        """A hash of the schema without its names: each table's kinds of column, and where its links lead."""
        positions = {noun: position for position, noun in enumerate(self.tables)}
        return digest(
            [
                sorted((column.kind, positions.get(column.target, -1)) for column in table.columns)
                for table in self.tables.values()
            ]
        )

    def select(self, sql: str) -> list[tuple[Json, ...]]:
        """Runs a query read-only and under a time limit, since it is built from a model's or a user's words."""
        connection = self.connection
        deadline = time.process_time() + _TIME_LIMIT_SECONDS
        connection.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY)
        connection.set_progress_handler(lambda: time.process_time() > deadline, 10_000)
        try:
            return connection.execute(sql).fetchmany(_MAX_ROWS)
        except sqlite3.Error as error:
            raise QueryFailed(f"{error}, in: {sql}") from error
        finally:
            connection.set_authorizer(None)
            connection.set_progress_handler(None, 0)
