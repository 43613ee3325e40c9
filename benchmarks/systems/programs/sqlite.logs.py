# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A SQLite server over a small shop database. AGENTS.md describes the interface."""

import re

from nextstate import Observation, Table, Unknown, reveals, touches

_COLUMNS = {
    "customers": ["id", "name", "email", "city"],
    "products": ["id", "name", "category", "price", "stock"],
    "orders": ["id", "customer_id", "product_id", "quantity", "status", "ordered_on"],
}

tables = {
    "customers": Table(
        key="id",
        fields=_COLUMNS["customers"],
        sql="CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT NOT NULL UNIQUE, city TEXT)",
    ),
    "products": Table(
        key="id",
        fields=_COLUMNS["products"],
        sql="CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL, category TEXT NOT NULL, "
        "price REAL NOT NULL, stock INTEGER NOT NULL CHECK (stock >= 0))",
    ),
    "orders": Table(
        key="id",
        fields=_COLUMNS["orders"],
        sql="CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL, product_id INTEGER NOT NULL, "
        "quantity INTEGER NOT NULL, status TEXT NOT NULL DEFAULT 'pending', ordered_on TEXT NOT NULL)",
    ),
    # Not in the database. Forgotten when an unanswered statement may have changed the schema or a created table.
    "schema": Table(rows=[{"tracked": True}]),
    # What replies show about rows without giving their ids. The writes keep these up to date.
    "status_counts": Table(key="status"),
    "price_list": Table(key="name"),
    "unused_emails": Table(key="email"),  # held by none of the original customers that remain unseen
}


_BY_STATUS = r"SELECT status, COUNT\(\*\) AS (\w+) FROM orders GROUP BY status"


def _starts(query, word):
    return query.strip().upper().startswith(word)


def _failed(result):
    return "Database error: " + result.error


def _tracked(state):
    if not state["schema"][()]["tracked"]:
        raise Unknown("the schema may have changed")


# state.sql needs every row of a table, and the recordings show only some. So simple statements on the three
# original tables are run here, reading as little as they can. Each helper returns None for any other statement.

_INTEGERS = ("id", "customer_id", "product_id", "quantity", "stock")
_DEFAULTS = {"city": None, "status": "pending"}
_LITERAL = r"(?:-?\d+(?:\.\d+)?|'(?:[^']|'')*'|NULL)"


def _typed(column, text):
    if text.upper() == "NULL":
        return None
    if text.startswith("'"):
        if column not in _INTEGERS and column != "price":
            return text[1:-1].replace("''", "'")
    elif column == "price":
        return float(text)
    elif column in _INTEGERS and "." not in text:
        return int(text)
    raise Unknown("a value that SQLite would convert")


def _names(text):
    return [part.strip() for part in text.split(",")]


def _matching(state, name, column, value):
    table = state[name]
    if value is None:
        return []
    if column == "id":
        return [value] if value in table else []
    if column == "email":
        found = table.known(email=value)
        if found:
            return [found[0]["id"]]
        # len() needs the full list of ids, so this never holds after an unanswered INSERT.
        if state["unused_emails"].knows(value, "unused") and len(table):
            return []
    return sorted(row["id"] for row in table.where(**{column: value}))


def _prices(state):
    prices = {}
    for row in state["price_list"].known():
        if state["price_list"].knows(row["name"], "price"):
            prices[row["name"]] = row["price"]
    products = state["products"]
    for key in products.keys():
        if products.knows(key, "name", "price"):
            prices[products[key]["name"]] = products[key]["price"]
    if len(prices) != len(products):
        raise Unknown("not every product's price is known")
    return prices


def _select(state, query):
    m = re.fullmatch(r"SELECT (COUNT\(\*\))(?: AS (\w+))? FROM (\w+)", query, re.I)
    if m and m.group(3) in _COLUMNS:
        return [{m.group(2) or m.group(1): len(state[m.group(3)])}]
    m = re.fullmatch(_BY_STATUS, query)
    if m:
        counts = sorted((row["status"], row["count"]) for row in state["status_counts"].values())
        return [{"status": status, m.group(1): count} for status, count in counts if count]
    m = re.fullmatch(r"SELECT name, price FROM products WHERE price ([<>]=?) (\d+(?:\.\d+)?) ORDER BY price", query)
    if m:
        op, bound = m.group(1), float(m.group(2))
        rows = sorted(
            (price, name)
            for name, price in _prices(state).items()
            if (price > bound and ">" in op) or (price < bound and "<" in op) or (price == bound and "=" in op)
        )
        if len({price for price, name in rows}) < len(rows):
            return None
        return [{"name": name, "price": price} for price, name in rows]
    m = re.fullmatch(
        r"SELECT (\*|\w+(?:\s*,\s*\w+)*) FROM (\w+)(?: WHERE (\w+)\s*=\s*(" + _LITERAL + r"))?(?: LIMIT (\d+))?",
        query,
        re.I,
    )
    if not m or m.group(2) not in _COLUMNS:
        return None
    shown, name, column, value, limit = m.groups()
    columns = _COLUMNS[name] if shown == "*" else _names(shown)
    if any(c not in _COLUMNS[name] for c in columns + [column or "id"]):
        return None
    table = state[name]
    if column:
        keys = _matching(state, name, column, _typed(column, value))
    elif name == "customers" and set(columns) <= {"id", "email"}:
        return None  # may be read in the order of the email index
    elif (
        limit
        and all(table.knows(k) and k in table for k in range(1, int(limit) + 1))
        and not any(row["id"] < 1 for row in table.known())
    ):
        keys = list(range(1, int(limit) + 1))
    else:
        keys = sorted(table.keys())
    return [{c: table[k][c] for c in columns} for k in (keys[: int(limit)] if limit else keys)]


def _violation(state, name, values, key=None):
    for column in _COLUMNS[name]:
        if column in values and values[column] is None and column not in ("id", "city"):
            return f"Database error: NOT NULL constraint failed: {name}.{column}"
    if values.get("stock", 0) < 0:
        return "Database error: CHECK constraint failed: stock >= 0"
    if "email" in values and any(k != key for k in _matching(state, name, "email", values["email"])):
        return "Database error: UNIQUE constraint failed: customers.email"
    return None


def _lose(table):
    table.forget_all()
    table.may_grow()


def _count(state, status, change):
    counts = state["status_counts"]
    if counts.knows(status, "count") and status in counts:
        counts[status] = {"status": status, "count": counts[status]["count"] + change}
    elif counts.knows(status) and status not in counts:
        counts[status] = {"status": status, "count": change}
    else:
        _lose(counts)


def _uncount(state, key):
    if state["orders"].knows(key, "status"):
        _count(state, state["orders"][key]["status"], -1)
    else:
        _lose(state["status_counts"])


def _check_references(state, values):
    for column, name in (("customer_id", "customers"), ("product_id", "products")):
        if column in values and values[column] not in state[name]:
            raise Unknown("no recording shows whether foreign keys are enforced")


def _insert(state, query):
    m = re.fullmatch(
        r"INSERT INTO (\w+)\s*\(([\w\s,]+)\)\s*VALUES\s*\(\s*(" + _LITERAL + r"(?:\s*,\s*" + _LITERAL + r")*)\s*\)",
        query,
        re.I,
    )
    if not m or m.group(1) not in _COLUMNS:
        return None
    name, columns, texts = m.group(1), _names(m.group(2)), re.findall(_LITERAL, m.group(3), re.I)
    if (
        len(set(columns)) != len(columns)
        or len(columns) != len(texts)
        or any(c not in _COLUMNS[name][1:] for c in columns)
    ):
        return None
    row = {c: _DEFAULTS.get(c) for c in _COLUMNS[name]} | {c: _typed(c, t) for c, t in zip(columns, texts)}
    error = _violation(state, name, row)
    if error:
        return error
    _check_references(state, row)
    row["id"] = max([0] + list(state[name].keys())) + 1
    state[name][row["id"]] = row
    if name == "orders":
        _count(state, row["status"], 1)
    return [{"affected_rows": 1}]


def _update(state, query):
    m = re.fullmatch(
        r"UPDATE (\w+) SET (\w+)\s*=\s*(?:(\w+)\s*([-+])\s*)?("
        + _LITERAL
        + r") WHERE (id|email)\s*=\s*("
        + _LITERAL
        + ")",
        query,
        re.I,
    )
    if not m or m.group(1) not in _COLUMNS:
        return None
    name, column, source, op, text, by, wanted = m.groups()
    if column not in _COLUMNS[name][1:] or by not in _COLUMNS[name]:
        return None
    value = _typed(column, text)
    if source and (source != column or not isinstance(value, (int, float))):
        return None
    keys = _matching(state, name, by, _typed(by, wanted))
    for key in keys:
        row = state[name][key]
        if source:
            value = row[column] + value if op == "+" else row[column] - value
        error = _violation(state, name, {column: value}, key)
        if error:
            return error
        _check_references(state, {column: value})
        if column == "status":
            _uncount(state, key)
            _count(state, value, 1)
        if name == "products" and column in ("name", "price"):
            _lose(state["price_list"])
        state[name][key] = row | {column: value}
    return [{"affected_rows": len(keys)}]


def _delete(state, query):
    m = re.fullmatch(r"DELETE FROM (\w+) WHERE (\w+)\s*=\s*(" + _LITERAL + ")", query, re.I)
    if not m or m.group(2) not in _COLUMNS.get(m.group(1), []):
        return None
    name, column, text = m.groups()
    keys = _matching(state, name, column, _typed(column, text))
    if keys and name != "orders":
        raise Unknown("no recording shows whether foreign keys are enforced")
    for key in keys:
        _uncount(state, key)
        del state[name][key]
    return [{"affected_rows": len(keys)}]


def _target(query):
    m = re.match(r"(?:INSERT(?: OR \w+)? INTO|UPDATE(?: OR \w+)?|DELETE FROM)\s+(\w+)", query, re.I)
    return m.group(1).lower() if m else None


def _lose_summaries(state, name):
    summary = {"orders": "status_counts", "products": "price_list", "customers": "unused_emails"}.get(name)
    if summary:
        _lose(state[summary])


def append_insight(state, insight: str):
    return "Insight added to memo"


@touches("append_insight", "read_query", "describe_table", "list_tables")
def _changes_nothing(state, args):
    pass


def create_table(state, query: str):
    if not _starts(query, "CREATE TABLE"):
        raise Unknown("no recording gives create_table another kind of statement")
    _tracked(state)
    result = state.sql(query)
    return _failed(result) if result.error else "Table created successfully"


def describe_table(state, table_name: str):
    _tracked(state)
    result = state.sql(f"PRAGMA table_info({table_name})", read_only=True)
    return _failed(result) if result.error else result.rows


def list_tables(state):
    _tracked(state)
    return state.sql("SELECT name FROM sqlite_master WHERE type='table'", read_only=True).rows


def read_query(state, query: str):
    if not _starts(query, "SELECT"):
        if _starts(query, "WITH"):
            raise Unknown("no recording shows whether WITH counts as a SELECT")
        return "Error: Only SELECT queries are allowed for read_query"
    if re.search(r"sqlite_(master|schema)", query, re.I) and re.search(r"\bsql\b|\*|rootpage", query, re.I):
        raise Unknown("the text of the schema was never shown")
    _tracked(state)
    rows = _select(state, _clean(query))
    if rows is not None:
        return rows
    result = state.sql(query, read_only=True)
    return _failed(result) if result.error else result.rows


def write_query(state, query: str):
    if _starts(query, "SELECT"):
        return "Error: SELECT queries are not allowed for write_query"
    if not any(_starts(query, word) for word in ("INSERT", "UPDATE", "DELETE")):
        raise Unknown("only INSERT, UPDATE and DELETE were recorded")
    _tracked(state)
    query = _clean(query)
    reply = _insert(state, query) or _update(state, query) or _delete(state, query)
    if reply:
        return reply
    result = state.sql(query)
    if result.error:
        return _failed(result)
    _lose_summaries(state, _target(query))
    return [{"affected_rows": result.rowcount}]


@touches("write_query")
def _written(state, args):
    query = _clean(args["query"])
    name = _target(query)
    if _starts(query, "SELECT"):
        return
    if name not in _COLUMNS:
        state["schema"].forget(())
        return
    table = state[name]
    one = re.fullmatch(r"(?:UPDATE \w+ SET (\w+)\s*=[^,]*|DELETE FROM \w+) WHERE id\s*=\s*(\d+)", query, re.I)
    column = one.group(1) if one else None
    if column not in ("stock", "city") and not (name == "customers" and _starts(query, "INSERT")):
        _lose_summaries(state, name)
    if _starts(query, "INSERT INTO") and "CONFLICT" not in query.upper():
        table.may_grow()
    elif one and column in _COLUMNS[name][1:]:
        table.forget(int(one.group(2)), column)
    elif one and column is None:
        table.forget(int(one.group(2)))
    else:
        _lose(table)


@reveals("write_query")
def _write_shown(state, reply, args):
    query = _clean(args["query"])
    if reply.value != [{"affected_rows": 1}]:
        return
    m = re.fullmatch(r"INSERT INTO customers \(([\w\s,]+)\) VALUES \((.*)\)", query, re.I)
    if m and re.fullmatch(_LITERAL + r"(?:\s*,\s*" + _LITERAL + ")*", m.group(2)):
        email = dict(zip(_names(m.group(1)), re.findall(_LITERAL, m.group(2)))).get("email", "")
        if email.startswith("'"):
            email = _typed("email", email)
            state["unused_emails"].reveal(email, {"email": email, "unused": True})


_VALUE = r"(-?\d+|'[^']*')"


def _literal(text):
    return text[1:-1] if text.startswith("'") else int(text)


def _clean(query):
    return query.strip().rstrip(";").strip()


@reveals("read_query")
def _rows_shown(state, reply, args):
    rows = reply.value
    if reply.is_error or not isinstance(rows, list):
        return
    query = _clean(args["query"])
    m = re.fullmatch(_BY_STATUS, query)
    if m:
        for row in rows:
            state["status_counts"].reveal(row["status"], {"status": row["status"], "count": row[m.group(1)]})
        state["status_counts"].reveal_keys([row["status"] for row in rows])
        return
    m = re.fullmatch(r"SELECT COUNT\(\*\)(?: AS \w+)? FROM (\w+)", query, re.I)
    if m and m.group(1) in _COLUMNS:
        # Ids run from 1 without gaps (a new row gets count + 1), unless a row is known to break that.
        table = state[m.group(1)]
        keys = list(range(1, list(rows[0].values())[0] + 1))
        if all(r["id"] in keys for r in table.known()) and not any(table.knows(k) and k not in table for k in keys):
            table.reveal_keys(keys)
        return
    m = re.fullmatch(r"SELECT (\*|\w+(?:\s*,\s*\w+)*) FROM (\w+)((?: (?:WHERE|ORDER BY|LIMIT) .*)?)", query, re.I)
    if not m or m.group(2) not in _COLUMNS or re.search(r"\b(UNION|GROUP|EXCEPT|INTERSECT)\b", query, re.I):
        return
    name, rest = m.group(2), m.group(3).strip()
    table = state[name]
    equal = re.fullmatch(r"WHERE (\w+)\s*=\s*" + _VALUE, rest, re.I)
    given = {}
    if equal and equal.group(1) in _COLUMNS[name]:
        value = _literal(equal.group(2))
        if isinstance(value, int) == (equal.group(1) in ("id", "customer_id", "product_id", "quantity", "stock")):
            given = {equal.group(1): value}
    keys = []
    for row in rows:
        row = given | {k: v for k, v in row.items() if k in _COLUMNS[name]}
        if "id" in row:
            keys.append(row["id"])
            if len(row) == len(_COLUMNS[name]):
                table.reveal(row["id"], {c: row[c] for c in _COLUMNS[name]})
            else:
                table.reveal_fields(row["id"], row)
        elif name == "products" and "name" in row and "price" in row:
            state["price_list"].reveal(row["name"], {"name": row["name"], "price": row["price"]})
    if "id" in given:
        if not rows:
            table.reveal_missing(given["id"])
    elif len(keys) == len(rows) and (given or (not rest and m.group(1) == "*")):
        table.reveal_keys(keys, **given)
