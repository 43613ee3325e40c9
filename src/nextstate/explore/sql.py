"""Makes up SQL statements, and follows which tables there are."""

import re

from nextstate.core.types import Json
from nextstate.explore.made_up import Inventor
from nextstate.explore.replies import Reply
from nextstate.explore.slots import Slot

STATEMENTS = ("select", "insert", "update", "delete", "create", "alter", "drop")
_STATEMENT = re.compile(
    r"\s*(select\b.*\bfrom|insert\s+into|update\s+\S+\s+set|delete\s+from|(create|alter|drop)\s+table)\b", re.I | re.S
)
_TABLE = re.compile(r"\b(?:from|into|update|join|table(?:\s+if(?:\s+not)?\s+exists)?)\s+([^\s(,;]+)", re.I)
_QUOTED = re.compile(r"'[^']*'")
_COLUMNS = {"name": "TEXT", "city": "TEXT", "note": "TEXT", "quantity": "INTEGER", "year": "INTEGER", "price": "REAL"}


def takes_sql(slot: Slot) -> bool:
    mentions_sql = "sql" in slot.words or re.search(r"\bSQL\b", slot.description) is not None
    return mentions_sql and slot.type in ("string", "") and not {"name", "id"} & set(slot.words)


def is_sql(value: Json) -> bool:
    return isinstance(value, str) and _STATEMENT.match(value) is not None


def is_query(statement: str) -> bool:
    return statement.lstrip().lower().startswith("select") and ";" not in statement


def tables_in(statement: str) -> list[str]:
    return _TABLE.findall(_QUOTED.sub("''", statement))


class Tables:
    def __init__(self, inventor: Inventor) -> None:
        self._inventor = inventor
        self._rng = inventor.rng
        self.columns: dict[str, dict[str, str]] = {}
        """Each table's columns with their types, as far as they are known."""
        self._values: dict[tuple[str, str], list[str]] = {}

    def statement(self, verb: str) -> str | None:
        """Returns None if there is no table for such a statement."""
        if verb == "create":
            return self._create()
        usable = [name for name in self.columns if verb == "select" or self._inventor.mark in name]
        if not usable:
            return None
        table = self._rng.choice(usable[:3] if self._rng.random() < 0.7 else usable)
        if verb == "select":
            return self._select(table)
        if verb == "drop":
            return f"DROP TABLE {table}"
        if not self.columns[table]:
            return None
        if verb == "alter":
            return f"ALTER TABLE {table} ADD COLUMN {self._inventor.noun()} TEXT"
        if verb == "delete":
            return f"DELETE FROM {table} WHERE {self._condition(table)}"
        if verb == "update":
            column = self._rng.choice(list(self.columns[table]))
            return f"UPDATE {table} SET {column} = {self._new_value(table, column)} WHERE {self._condition(table)}"
        return self._insert(table)

    def observe(self, statement: str, reply: Reply) -> None:
        table = next(iter(tables_in(statement)), "")
        verb = statement.split()[0].lower()
        if verb == "create":
            self.columns.setdefault(table, dict(re.findall(r"(\w+) (INTEGER|TEXT|REAL)", statement)))
        elif verb == "drop":
            self.columns.pop(table, None)
        elif statement.startswith("SELECT * ") and table in self.columns:
            for _, row in reply.records("row"):
                for column, value in row.items():
                    if column.isidentifier() and type(value) in (str, int, float):
                        self.columns[table].setdefault(column, "TEXT" if isinstance(value, str) else "INTEGER")
                        self._values.setdefault((table, column), []).append(_literal(value))

    def _create(self) -> str:
        columns = ["id INTEGER PRIMARY KEY" + self._rng.choice(["", "", " AUTOINCREMENT"])]
        for name in self._rng.sample(list(_COLUMNS), self._rng.randint(2, 4)):
            columns.append(f"{name} {_COLUMNS[name]}" + self._rng.choice(["", "", "", " NOT NULL", " UNIQUE"]))
        guard = self._rng.choice(["", "", "IF NOT EXISTS "])
        return f"CREATE TABLE {guard}{self._inventor.slug('_')} ({', '.join(columns)})"

    def _insert(self, table: str) -> str:
        columns = [name for name in self.columns[table] if self._rng.random() < (0.15 if name == "id" else 0.9)]
        columns = columns or list(self.columns[table])
        rows = []
        for _ in range(self._rng.choice([1, 1, 2, 3])):
            rows.append(f"({', '.join(self._new_value(table, column) for column in columns)})")
        return f"INSERT INTO {table} ({', '.join(columns)}) VALUES {', '.join(rows)}"

    def _select(self, table: str) -> str:
        if not self.columns[table]:
            return f"SELECT * FROM {table} LIMIT 20"
        column, other = self._rng.choices(list(self.columns[table]), k=2)
        return self._rng.choice(
            [
                f"SELECT * FROM {table} LIMIT 50",
                f"SELECT * FROM {table} WHERE {self._condition(table)} LIMIT 50",
                f"SELECT {column}, {other} FROM {table} ORDER BY {column} DESC LIMIT 3",
                f"SELECT COUNT(*) AS total FROM {table}",
                f"SELECT {column}, MAX({other}) FROM {table} GROUP BY {column} LIMIT 50",
            ]
        )

    def _condition(self, table: str) -> str:
        column = self._rng.choice(list(self.columns[table]))
        values = self._values.get((table, column)) or ["1", "2"]
        return f"{column} {self._rng.choice(['=', '=', '>', '<='])} {self._rng.choice(values)}"

    def _new_value(self, table: str, column: str) -> str:
        kind = self.columns[table][column]
        value: Json = self._rng.randint(1, 40)
        if kind == "TEXT":
            value = self._inventor.person() if column == "name" else self._inventor.noun()
        elif kind == "REAL":
            value = round(self._rng.uniform(1, 200), 2)
        self._values.setdefault((table, column), []).append(_literal(value))
        return _literal(value)


def _literal(value: Json) -> str:
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)
