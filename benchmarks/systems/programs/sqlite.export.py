# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A SQLite database behind six tools. Every query runs on the tables through state.sql."""

import re

from nextstate import Observation, Table, Unknown, reveals, touches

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


def _starts(query, *words):
    return query.strip().upper().startswith(words)


def _failure(result):
    if "one statement at a time" in result.error:
        raise Unknown("no recording sends several statements at once")
    return "Database error: " + result.error


def _read(state, query):
    result = state.sql(query, read_only=True)
    if result.error:
        return _failure(result)
    # The server makes a dict of each sqlite3.Row, where a repeated name finds its first column.
    names = [name.lower() for name in result.columns]
    return [{name: row[names.index(name.lower())] for name in result.columns} for row in result.values]


def append_insight(state, insight: str):
    return "Insight added to memo"


def create_table(state, query: str):
    if not _starts(query, "CREATE TABLE"):
        raise Unknown("no recording gives create_table another kind of statement")
    result = state.sql(query)
    if result.error:
        return _failure(result)
    return "Table created successfully"


def describe_table(state, table_name: str):
    if not re.fullmatch(r'\w+|"\w+"', table_name):
        raise Unknown("no recording shows how an unusual table name is quoted")
    return _read(state, f"PRAGMA table_info({table_name})")


def list_tables(state):
    return _read(state, "SELECT name FROM sqlite_master WHERE type='table'")


def read_query(state, query: str):
    if not _starts(query, "SELECT"):
        return "Error: Only SELECT queries are allowed for read_query"
    return _read(state, query)


def write_query(state, query: str):
    if _starts(query, "SELECT"):
        return "Error: SELECT queries are not allowed for write_query"
    if not _starts(query, "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "ALTER"):
        raise Unknown("no recording shows whether this kind of statement is committed")
    result = state.sql(query)
    if result.error:
        return _failure(result)
    if result.columns:
        raise Unknown("no recording has a write that returns rows")
    return [{"affected_rows": result.rowcount}]


@touches("append_insight", "describe_table", "list_tables", "read_query")
def _changes_nothing(state, args):
    pass


@reveals("read_query")
def _rows_shown(state, reply, args):
    """Whole rows of one table are revealed. Other results do not say which record they come from."""
    match = re.fullmatch(
        r"SELECT \* FROM (customers|products|orders)(?: WHERE (\w+) = (\d+|'[^']*'))?( LIMIT \d+)?;?",
        str(args.get("query", "")).strip(),
    )
    if not match or reply.is_error or not isinstance(reply.value, list):
        return
    table = state[match.group(1)]
    if not all("id" in row for row in reply.value):
        return
    for row in reply.value:
        table.reveal(row["id"], row)
    if match.group(4):
        return
    if not match.group(2):
        table.reveal_keys([row["id"] for row in reply.value])
    elif match.group(2) == "id" and match.group(3).isdigit() and not reply.value:
        table.reveal_missing(int(match.group(3)))
