"""A SQLite tool server over a small shop database. AGENTS.md describes the interface."""

import re

from nextstate import Observation, Table, Unknown, reveals, touches

# No reply lists all orders before a write. These are the starting rows: a full listing, less the one row
# that its episode had inserted. COUNT(*) in another episode confirms that there are 30.
_ORDER_FIELDS = ["id", "customer_id", "product_id", "quantity", "status", "ordered_on"]
_ORDERS = [
    [1, 7, 10, 1, "shipped", "2025-01-27"],
    [2, 3, 5, 2, "shipped", "2025-01-15"],
    [3, 10, 9, 2, "pending", "2025-01-18"],
    [4, 12, 8, 5, "cancelled", "2025-01-12"],
    [5, 12, 4, 3, "cancelled", "2025-01-12"],
    [6, 4, 9, 1, "shipped", "2025-01-15"],
    [7, 6, 9, 5, "cancelled", "2025-01-22"],
    [8, 8, 10, 5, "shipped", "2025-01-22"],
    [9, 3, 1, 4, "shipped", "2025-01-27"],
    [10, 7, 6, 1, "shipped", "2025-01-19"],
    [11, 8, 6, 5, "shipped", "2025-02-17"],
    [12, 7, 3, 2, "shipped", "2025-02-13"],
    [13, 9, 6, 5, "delivered", "2025-02-10"],
    [14, 6, 6, 1, "cancelled", "2025-02-14"],
    [15, 11, 8, 2, "cancelled", "2025-02-24"],
    [16, 6, 6, 5, "pending", "2025-02-16"],
    [17, 7, 5, 3, "cancelled", "2025-02-25"],
    [18, 3, 2, 1, "pending", "2025-02-16"],
    [19, 2, 8, 3, "delivered", "2025-02-11"],
    [20, 2, 6, 4, "shipped", "2025-02-11"],
    [21, 3, 7, 4, "delivered", "2025-02-27"],
    [22, 4, 8, 1, "pending", "2025-03-14"],
    [23, 10, 10, 1, "delivered", "2025-03-17"],
    [24, 11, 6, 2, "cancelled", "2025-03-23"],
    [25, 2, 9, 1, "shipped", "2025-03-12"],
    [26, 2, 2, 4, "cancelled", "2025-03-11"],
    [27, 5, 10, 5, "delivered", "2025-03-13"],
    [28, 11, 1, 4, "shipped", "2025-03-17"],
    [29, 11, 3, 5, "shipped", "2025-03-11"],
    [30, 5, 1, 5, "delivered", "2025-03-22"],
]

tables = {
    "customers": Table(
        key="id",
        fields=["id", "name", "email", "city"],
        sql="CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT NOT NULL UNIQUE, city TEXT)",
    ),
    "products": Table(
        key="id",
        fields=["id", "name", "category", "price", "stock"],
        sql="CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, category TEXT NOT NULL, "
        "price REAL NOT NULL, stock INTEGER NOT NULL)",
    ),
    "orders": Table(
        key="id",
        fields=_ORDER_FIELDS,
        rows=[dict(zip(_ORDER_FIELDS, row)) for row in _ORDERS],
        sql="CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL, product_id INTEGER NOT NULL, "
        "quantity INTEGER NOT NULL, status TEXT NOT NULL DEFAULT 'pending', ordered_on TEXT NOT NULL)",
    ),
}

_WRITES = ("INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "ALTER")


def _required(name):
    return Observation(f"Input validation error: '{name}' is a required property", is_error=True)


def _text(value):
    if not isinstance(value, str):
        raise Unknown("no recording passes a value that is not a string", wording_only=True)
    return value.strip().upper()


def _failed(result):
    if "UNIQUE constraint failed: customers.email" in result.error:
        raise Unknown("no recording shows whether customers.email is unique")
    return Observation("Database error: " + result.error)


def _guard_schema(query):
    if re.search(r"sqlite_(master|schema)", query, re.I) and re.search(
        r"\bsql\b|\brootpage\b|select\s+\*", query, re.I
    ):
        raise Unknown("the original text of the schema is not recorded")


def append_insight(state, insight: str = None):
    if insight is None:
        return _required("insight")
    _text(insight)
    return "Insight added to memo"


def create_table(state, query: str = None):
    if query is None:
        return _required("query")
    if not _text(query).startswith("CREATE TABLE"):
        return "Error: Only CREATE TABLE statements are allowed"
    result = state.sql(query)
    if result.error:
        return _failed(result)
    return "Table created successfully"


def describe_table(state, table_name: str = None):
    if table_name is None:
        return _required("table_name")
    _text(table_name)
    result = state.sql(f"PRAGMA table_info({table_name})", read_only=True)
    return _failed(result) if result.error else result.rows


def list_tables(state):
    return state.sql("SELECT name FROM sqlite_master WHERE type='table'", read_only=True).rows


def prompts_get(state):
    raise Unknown("never recorded")


def read_query(state, query: str = None):
    if query is None:
        return _required("query")
    if not _text(query).startswith("SELECT"):
        return "Error: Only SELECT queries are allowed for read_query"
    _guard_schema(query)
    result = state.sql(query, read_only=True)
    return _failed(result) if result.error else _rows(result)


def _rows(result):
    # Of two columns with one name, the first is shown.
    rows = []
    for values in result.values:
        row = {}
        for column, value in zip(result.columns, values):
            row.setdefault(column, value)
        rows.append(row)
    return rows


def resources_read(state):
    raise Unknown("never recorded")


def write_query(state, query: str = None):
    if query is None:
        return _required("query")
    head = _text(query)
    if head.startswith("SELECT"):
        return "Error: SELECT queries are not allowed for write_query"
    if not head:
        return []
    result = state.sql(query)
    if result.error:
        return _failed(result)
    if not head.startswith(_WRITES):
        raise Unknown("no recording runs this kind of statement through write_query")
    return [{"affected_rows": result.rowcount}]


@touches("append_insight", "describe_table", "list_tables", "read_query", "prompts_get", "resources_read")
def _changes_nothing(state, args):
    pass


@reveals("read_query")
def _rows_shown(state, reply, args):
    query = args.get("query")
    if not isinstance(query, str) or not isinstance(reply.value, list):
        return
    match = re.fullmatch(
        r"\s*SELECT \* FROM (customers|products|orders)( WHERE \w+ *[<>=!]+ *(?:'[^']*'|[\d.]+))?(?: LIMIT (\d+))?\s*;?\s*",
        query,
        re.I,
    )
    if not match:
        return
    table = state[match.group(1).lower()]
    rows = reply.value
    if any("id" not in row for row in rows):
        return
    for row in rows:
        table.reveal(row["id"], row)
    if not match.group(2) and (match.group(3) is None or len(rows) < int(match.group(3))):
        table.reveal_keys([row["id"] for row in rows])
