# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A SQLite database behind query tools. AGENTS.md describes the interface."""

import re

from nextstate import Observation, Table, Unknown, reveals, touches

# The export's "schema" describes these tables and is not itself in the database.
tables = {
    "customers": Table(
        key="id",
        sql="CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT NOT NULL UNIQUE, city TEXT)",
    ),
    "products": Table(
        key="id",
        sql="CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, category TEXT NOT NULL, price REAL NOT NULL, stock INTEGER NOT NULL CHECK (stock >= 0))",
    ),
    "orders": Table(
        key="id",
        sql="CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES customers(id), product_id INTEGER NOT NULL REFERENCES products(id), quantity INTEGER NOT NULL, status TEXT NOT NULL DEFAULT 'pending', ordered_on TEXT NOT NULL)",
    ),
}


def _head(query):
    if not isinstance(query, str):
        raise Unknown("no recording has a query that is not text", wording_only=True)
    return query.strip().upper()


def _failure(result):
    if "one statement at a time" in result.error:
        raise Unknown("no recording has several statements in a call", wording_only=True)
    return "Database error: " + result.error


def _select(state, query):
    result = state.sql(query, read_only=True)
    if result.error:
        return _failure(result)
    if len(set(c.lower() for c in result.columns)) < len(result.columns):
        # A sqlite3.Row gives the first column of a name, whatever its case.
        names = [c.lower() for c in result.columns]
        return [{c: row[names.index(c.lower())] for c in result.columns} for row in result.values]
    return result.rows


def append_insight(state, insight: str):
    # No tool reads the memo back.
    return "Insight added to memo"


@touches("append_insight", "read_query", "list_tables", "describe_table")
def _nothing(state, args):
    pass


def create_table(state, query: str):
    if not _head(query).startswith("CREATE TABLE"):
        raise Unknown("no recording gives create_table another statement", wording_only=True)
    result = state.sql(query)
    if result.error:
        return _failure(result)
    return "Table created successfully"


def describe_table(state, table_name: str):
    if not isinstance(table_name, str) or not re.fullmatch(r"\w+", table_name):
        raise Unknown("no recording describes a name that needs quoting")
    return _select(state, "PRAGMA table_info(" + table_name + ")")


def list_tables(state):
    return _select(state, "SELECT name FROM sqlite_master WHERE type='table'")


def read_query(state, query: str):
    if not _head(query).startswith("SELECT"):
        return "Error: Only SELECT queries are allowed for read_query"
    return _select(state, query)


def write_query(state, query: str):
    head = _head(query)
    if head.startswith("SELECT"):
        return "Error: SELECT queries are not allowed for write_query"
    if not head.startswith(("INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "ALTER")):
        raise Unknown("no recording gives write_query this kind of statement")
    if re.search(r"\bRETURNING\b", re.sub(r"'[^']*'", "''", head)):
        raise Unknown("no recording has a RETURNING clause")
    result = state.sql(query)
    if result.error:
        return _failure(result)
    return [{"affected_rows": result.rowcount}]
