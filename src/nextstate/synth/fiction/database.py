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
Kind = Literal["year", "date", "count", "amount", "code", "category", "person", "link"]
Row = dict[str, Json]
"""By label, with `name`. A link holds the other row's name."""
_TYPES = {"year": "INTEGER", "count": "INTEGER", "amount": "REAL"}
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_SECONDS, _MOST_ROWS = 1.0, 1000


@dataclass(frozen=True)
class Column:
    label: str
    """No other column of the world has it."""
    kind: Kind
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
    """Or else the pages know of more rows, and no question may ask for all."""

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
        return digest(sorted((table.noun, sorted(c.label for c in table.columns)) for table in self.tables.values()))

    @property
    def shape(self) -> str:
        """The schema without its words: each table's kinds of column, and where its links lead."""
        places = {noun: at for at, noun in enumerate(self.tables)}
        return digest([sorted((c.kind, places.get(c.target, -1)) for c in t.columns) for t in self.tables.values()])

    def select(self, sql: str) -> list[tuple[Json, ...]]:
        """Read-only and under a time limit, since the query was put together from a model's or a user's words."""
        connection, deadline = self.connection, time.process_time() + _SECONDS
        connection.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY)
        connection.set_progress_handler(lambda: time.process_time() > deadline, 10_000)
        try:
            return connection.execute(sql).fetchmany(_MOST_ROWS)
        except sqlite3.Error as error:
            raise QueryFailed(f"{error}, in: {sql}") from error
        finally:
            connection.set_authorizer(None)
            connection.set_progress_handler(None, 0)
