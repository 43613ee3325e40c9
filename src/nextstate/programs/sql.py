"""Runs one SQL statement on a program's tables, in an SQLite database that exists only in memory and for that call."""

import json
import re
import sqlite3
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random
from typing import Any

from nextstate.core.errors import ProgramError
from nextstate.core.types import Json
from nextstate.programs.limits import LARGEST_MESSAGE, TOO_LARGE, TOO_SLOW
from nextstate.programs.tables import Mistake, TableAccess
from nextstate.state.records import Undetermined

DATABASE = "(database)"
"""A table of one record. It holds the schema as statements have changed it, and the rows of tables that they made."""

_ROW_ACTIONS = {sqlite3.SQLITE_READ, sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
_PLAIN_ACTIONS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_CHANGING_ACTIONS = {
    getattr(sqlite3, f"SQLITE_{action}")
    for action in (
        "INSERT UPDATE DELETE ALTER_TABLE REINDEX CREATE_TABLE CREATE_INDEX CREATE_VIEW CREATE_TRIGGER "
        "DROP_TABLE DROP_INDEX DROP_VIEW DROP_TRIGGER"
    ).split()
}
_SCHEMA_PRAGMAS = {"table_info", "table_xinfo", "index_list", "index_info", "foreign_key_list"}
_REFUSED_FUNCTIONS = {"load_extension", "randomblob", "changes", "total_changes", "last_insert_rowid"}
_TIME_FUNCTIONS = ("date", "time", "datetime", "julianday", "strftime", "unixepoch")
_TIME_KEYWORDS = {"current_date": "%Y-%m-%d", "current_time": "%H:%M:%S", "current_timestamp": "%Y-%m-%d %H:%M:%S"}
_TRIGGER = re.compile(r"\s*CREATE\s+TRIGGER", re.I)
_VIEW = re.compile(r"\s*CREATE\s+VIEW", re.I)
_SEQUENCE_TABLE = "CREATE TABLE sqlite_sequence"
_SCHEMA_QUERY = "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid"
_MAX_PAGES = 50_000  # Of 4 KiB each.


@dataclass
class SqlStatement:
    """Runs one statement. Each change that it makes is passed on as `write(operation, table, *arguments)`."""

    tables: Mapping[str, TableAccess]
    """The program's tables, by their names in SQL."""
    database: TableAccess
    write: Callable[..., None]
    now: Callable[[], datetime]
    random: Callable[[], Random]
    deadline: float
    read_only: bool
    _loaded: dict[str, dict[str, dict[str, Json]]] = field(default_factory=dict)
    """The records of each table that was filled, by the text of their key."""
    _unknown: dict[str, Undetermined] = field(default_factory=dict)
    _refusal: Undetermined | None = None
    _may_have_written: bool = False

    def run(self, text: str, parameters: Json, foreign_keys: bool) -> dict[str, Json]:
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
            self._confine(connection)
            try:
                self._fill(connection, text, foreign_keys)
            except sqlite3.Error as error:
                raise Mistake(f"the tables do not fit their `sql`: {self._refusal or error}") from None
            connection.execute(f"PRAGMA foreign_keys = {int(foreign_keys)}")
            connection.set_authorizer(self._authorize)
            result = self._execute(connection, text, parameters)
            connection.set_authorizer(None)
            if self._may_have_written:
                self._save(connection)
        return result

    def _confine(self, connection: sqlite3.Connection) -> None:
        """Limits the connection's time and size, forbids other databases, and uses the episode's clock and seed."""
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LARGEST_MESSAGE // 16)
        connection.execute(f"PRAGMA max_page_count = {_MAX_PAGES}")
        connection.set_progress_handler(lambda: time.monotonic() > self.deadline, 1000)
        connection.create_function("random", 0, lambda: self.random().getrandbits(64) - 2**63)
        for name in _TIME_FUNCTIONS:
            connection.create_function(name, -1, self._time_function(name), deterministic=True)
        for name, style in _TIME_KEYWORDS.items():
            connection.create_function(name, 0, self._time_function("strftime", style))

    def _time_function(self, name: str, *leading: str) -> Callable[..., Any]:
        def call(*given: Any) -> Any:
            arguments = [*leading, *given]
            time_position = 1 if name == "strftime" else 0
            if len(arguments) == time_position or str(arguments[time_position]).lower() == "now":
                now = self.now()
                arguments[time_position : time_position + 1] = [
                    (now.astimezone(UTC) if now.tzinfo else now).isoformat()
                ]
            with closing(sqlite3.connect(":memory:")) as plain:
                return plain.execute(f"SELECT {name}({', '.join('?' * len(arguments))})", arguments).fetchone()[0]

        return call

    def _fill(self, connection: sqlite3.Connection, text: str, foreign_keys: bool) -> None:
        """Creates the tables, and loads those that the statement can reach. Triggers come last, so none fires."""
        schema, other_rows = self._stored()
        triggers = [definition for definition in schema if _TRIGGER.match(definition)]
        mentions = "\n".join([text, *triggers, *filter(_VIEW.match, schema)]).lower()
        connection.set_authorizer(self._authorize_schema)
        for definition in schema:
            if definition.startswith(_SEQUENCE_TABLE):
                # Only SQLite can make this table, and it stays when the table that needed it is gone.
                connection.execute('CREATE TABLE "(scratch)" (id INTEGER PRIMARY KEY AUTOINCREMENT)')
                connection.execute('DROP TABLE "(scratch)"')
            elif definition not in triggers:
                connection.execute(definition)
        present = _table_names(connection)
        for name, table in self.tables.items():
            if name in present and (foreign_keys or name.lower() in mentions):
                self._load(connection, name, table)
            elif name not in present:
                self._loaded[name] = {}
        for name, rows in other_rows.items():
            if name in present:
                connection.execute(f"DELETE FROM {_quoted(name)}")
                _insert(connection, name, rows)
        for definition in triggers:
            connection.execute(definition)
        connection.set_authorizer(None)

    def _stored(self) -> tuple[list[str], dict[str, list[dict[str, Json]]]]:
        row = self.database.row(())
        if not row.touched:
            return self._declared_schema(), {}
        if not {"schema", "rows"} <= row.known.keys():
            raise Undetermined("the database is not known, since an earlier statement may have changed it")
        return row.known["schema"], row.known["rows"]

    def _declared_schema(self) -> list[str]:
        schema = []
        for name, table in self.tables.items():
            if table.declaration and table.declaration.sql:
                schema += _statements(table.declaration.sql)
                continue
            fields = [*table.collection.key, *table.declared_fields, *table.collection.fields]
            fields += [field for entry in table.known({}) for field in entry.known]
            columns = [_quoted(field) for field in dict.fromkeys(fields)]
            if table.collection.key:
                columns.append(f"UNIQUE ({', '.join(map(_quoted, table.collection.key))})")
            schema.append(f"CREATE TABLE {_quoted(name)} ({', '.join(columns)})")
        return schema

    def _load(self, connection: sqlite3.Connection, name: str, table: TableAccess) -> None:
        try:
            entries = table.where({})
            for entry in entries:
                if entry.missing != []:
                    raise table.unknown(entry.key)
        except Undetermined as reason:
            self._unknown[name.lower()] = reason
            return
        _insert(connection, name, [entry.known for entry in entries])
        self._loaded[name] = {} if self.read_only else self._by_key(table, _rows(connection, name))

    def _authorize_schema(self, action: int, first: str | None, second: str | None, *_: object) -> int:
        is_allowed = (
            action in _PLAIN_ACTIONS
            or action in _CHANGING_ACTIONS
            or (action == sqlite3.SQLITE_PRAGMA and (first or "").lower() in _SCHEMA_PRAGMAS)
        )
        if is_allowed and not (action == sqlite3.SQLITE_FUNCTION and second in _REFUSED_FUNCTIONS):
            return sqlite3.SQLITE_OK
        self._refusal = Undetermined("the statement needs a file, a transaction, a setting or a connection's history")
        return sqlite3.SQLITE_DENY

    def _authorize(self, action: int, first: str | None, second: str | None, *_: object) -> int:
        table = second if action in (sqlite3.SQLITE_ALTER_TABLE, sqlite3.SQLITE_CREATE_INDEX) else first
        if action != sqlite3.SQLITE_PRAGMA and (table or "").lower() in self._unknown:
            self._refusal = self._unknown[(table or "").lower()]
            return sqlite3.SQLITE_DENY
        # SQLite also asks to update its own schema table when a query first uses a table-valued function.
        if action in _CHANGING_ACTIONS and not (action in _ROW_ACTIONS and first == "sqlite_master"):
            self._may_have_written = True
            if self.read_only:
                self._refusal = Undetermined("the statement writes, and the tool runs it with read_only=True")
                return sqlite3.SQLITE_DENY
        return self._authorize_schema(action, first, second)

    def _execute(self, connection: sqlite3.Connection, text: str, parameters: Json) -> dict[str, Json]:
        result: dict[str, Json] = {"error": None, "columns": [], "values": [], "rowcount": -1, "lastrowid": None}
        try:
            cursor = connection.execute(text, parameters)
            size = 0
            for values in cursor:
                size += len(_as_json(values))
                if size > LARGEST_MESSAGE:
                    raise ProgramError(TOO_LARGE)
                result["values"].append(list(values))
        except (sqlite3.Error, OverflowError) as error:
            code = getattr(error, "sqlite_errorcode", None)
            if self._refusal:
                raise self._refusal from None
            if code in (sqlite3.SQLITE_INTERRUPT, sqlite3.SQLITE_TOOBIG, sqlite3.SQLITE_FULL):
                raise ProgramError(TOO_SLOW if code == sqlite3.SQLITE_INTERRUPT else TOO_LARGE) from None
            return result | {"error": str(error), "values": []}
        columns = [column[0] for column in cursor.description or ()]
        return result | {"columns": columns, "rowcount": cursor.rowcount, "lastrowid": cursor.lastrowid}

    def _save(self, connection: sqlite3.Connection) -> None:
        present = _table_names(connection)
        for name, before in self._loaded.items():
            table = self.tables[name]
            after = self._by_key(table, _rows(connection, name) if name in present else [])
            for text in before.keys() - after.keys():
                self.write("delete", table.name, _key_of(table, before[text]))
            for text, record in after.items():
                if record != before.get(text):
                    key = _key_of(table, record)
                    self.write("put", table.name, key, _changed_record(table, key, before.get(text), record))
        schema = [text for (text,) in connection.execute(_SCHEMA_QUERY)]
        # The sequence goes last, so that it overrules what loading the other rows puts there.
        others = sorted(
            (name for name in present if name not in self.tables), key=lambda name: name == "sqlite_sequence"
        )
        rows = {name: _rows(connection, name) for name in others}
        if len(_as_json(rows)) > LARGEST_MESSAGE:
            raise ProgramError(TOO_LARGE)
        self.write("put", DATABASE, (), {"schema": schema, "rows": rows})

    def _by_key(self, table: TableAccess, rows: list[dict[str, Json]]) -> dict[str, dict[str, Json]]:
        records = {table.collection.key_of(row): row for row in rows}
        if None in records or len(records) < len(rows):
            raise Undetermined(f"the statement leaves rows of {table.name} without a key of their own")
        _as_json(rows)  # Raises `Undetermined` if they hold binary data.
        return {text or "": record for text, record in records.items()}


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def _statements(script: str) -> list[str]:
    statements = []
    pending = ""
    for piece in script.split(";"):
        pending += f"{piece};"
        if sqlite3.complete_statement(pending):
            statements.append(pending.strip())
            pending = ""
    return [statement for statement in [*statements, pending] if statement.strip("; \n")]


def _table_names(connection: sqlite3.Connection) -> list[str]:
    return [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]


def _columns(connection: sqlite3.Connection, table: str) -> list[str]:
    return [column[1] for column in connection.execute(f"PRAGMA table_info({_quoted(table)})")]


def _insert(connection: sqlite3.Connection, table: str, records: list[dict[str, Json]]) -> None:
    columns = _columns(connection, table)
    cells = ([_cell(record.get(column)) for column in columns] for record in records)
    connection.executemany(f"INSERT INTO {_quoted(table)} VALUES ({', '.join('?' * len(columns))})", cells)


def _cell(value: Json) -> Json:
    return json.dumps(value) if isinstance(value, dict | list) else value


def _rows(connection: sqlite3.Connection, table: str) -> list[dict[str, Json]]:
    columns = _columns(connection, table)
    query = f"SELECT {', '.join(map(_quoted, columns))} FROM {_quoted(table)} NOT INDEXED"
    return [dict(zip(columns, values, strict=True)) for values in connection.execute(query)]


def _as_json(value: Json) -> str:
    try:
        return json.dumps(value)
    except TypeError:
        raise Undetermined("the statement gives binary data, which tables cannot hold") from None


def _key_of(table: TableAccess, record: dict[str, Json]) -> Json:
    values = [record[name] for name in table.collection.key]
    return values[0] if len(values) == 1 else values


def _changed_record(table: TableAccess, key: Json, before: Json, after: dict[str, Json]) -> dict[str, Json]:
    """Returns the record to store. Fields that the statement left alone keep their types, such as list or boolean."""
    entry = table.get(key) if before else None
    if entry is None:
        return after
    kept = {name: value for name, value in entry.known.items() if name in after or name not in before}
    return kept | {name: value for name, value in after.items() if name not in before or before[name] != value}
