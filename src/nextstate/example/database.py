"""The marketing team's SQLite database, and the made-up data that it starts with."""

import random
import sqlite3
from collections.abc import Mapping

from nextstate.core.types import Json
from nextstate.state.rows import as_tables

FIRST_NAMES = "Ada Bruno Chen Dalia Emil Farah Gita Hugo Ines Jonas Kofi Lena Mateo Nora Omar Pia".split()
LAST_NAMES = "Alder Birch Cedar Elm Fir Hazel Juniper Larch Maple Oak Pine Rowan Willow Yew".split()
COUNTRIES = ["BR", "DE", "IN", "JP", "US"]

_SCHEMA = """
CREATE TABLE segments (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE);
CREATE TABLE contacts (
    id TEXT PRIMARY KEY, name TEXT, email TEXT UNIQUE, country TEXT, segment_id INTEGER,
    subscribed INTEGER, created_at TEXT);
CREATE TABLE campaigns (
    id INTEGER PRIMARY KEY AUTOINCREMENT, subject TEXT, segment_id INTEGER, status TEXT,
    recipients INTEGER, cost REAL, sent_at TEXT);
CREATE TABLE emails (id INTEGER PRIMARY KEY AUTOINCREMENT, contact_id TEXT, subject TEXT, sent_at TEXT);
CREATE TABLE budget (total REAL, spent REAL, remaining REAL);
"""


def open_database(path: str = ":memory:", state: Mapping[str, Json] | None = None) -> sqlite3.Connection:
    """The tables of `state` take the place of those that a new database starts with."""
    database = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
    database.row_factory = sqlite3.Row
    if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
        database.executescript(_SCHEMA)
        _fill(database)
        for table, rows in as_tables(state or {}).items():
            _replace(database, table, rows)
    return database


def _replace(database: sqlite3.Connection, table: str, rows: list[dict[str, Json]]) -> None:
    if columns := [name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", (table,))]:
        database.execute(f"DELETE FROM {table}")
        database.execute("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
        placeholders = ", ".join("?" * len(columns))
        database.executemany(f"INSERT INTO {table} VALUES ({placeholders})", [[*map(row.get, columns)] for row in rows])


def _fill(database: sqlite3.Connection) -> None:
    draw = random.Random(1)
    segments = ["Newsletter", "Trial users", "Customers", "Partners", "Press"]
    database.executemany("INSERT INTO segments (name) VALUES (?)", [(name,) for name in segments])
    people = draw.sample([(first, last) for first in FIRST_NAMES for last in LAST_NAMES], 36)
    for day, (first, last) in enumerate(people):
        row = (
            f"ct_{draw.getrandbits(32):08x}",
            f"{first} {last}",
            f"{first}.{last}@example.com".lower(),
            draw.choice(COUNTRIES),
            draw.choice([1, 1, 1, 2, 2, 3, 3, 4]),
            draw.random() < 0.8,
            f"2026-{day // 4 + 1:02d}-{draw.randint(1, 28):02d}T09:30:00Z",
        )
        database.execute("INSERT INTO contacts VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    campaigns = [
        ("Our autumn release", 1, "sent", 12, 4.8, "2026-10-01T08:00:00Z"),
        ("Your trial ends soon", 2, "draft", 0, 0.0, None),
        ("Thank you for a great year", 3, "draft", 0, 0.0, None),
        ("The winter newsletter", 1, "draft", 0, 0.0, None),
    ]
    database.executemany("INSERT INTO campaigns VALUES (NULL, ?, ?, ?, ?, ?, ?)", campaigns)
    database.execute("INSERT INTO budget VALUES (12.0, 4.8, 7.2)")


def export(database: sqlite3.Connection) -> dict[str, Json]:
    """Every table, as a database tool would dump it."""
    tables = ("segments", "contacts", "campaigns", "emails", "budget")
    return {table: [dict(row) for row in database.execute(f"SELECT * FROM {table}")] for table in tables}
