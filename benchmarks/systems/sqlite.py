"""mcp-server-sqlite on a shop's database, with all of its tools.

The server gives rows as Python literals, and reports an SQL error as an ordinary reply.
"""

import sqlite3
from contextlib import closing

from benchmarks.systems.scripted import rows_of, scripted_system, sometimes
from benchmarks.systems.servers import InWorkspace, mcp_server
from nextstate.core.values import seeded

SCHEMA = {
    "customers": (
        "CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT NOT NULL UNIQUE, city TEXT)"
    ),
    "products": (
        "CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, category TEXT NOT NULL, "
        "price REAL NOT NULL, stock INTEGER NOT NULL CHECK (stock >= 0))"
    ),
    "orders": (
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES customers(id), "
        "product_id INTEGER NOT NULL REFERENCES products(id), quantity INTEGER NOT NULL, "
        "status TEXT NOT NULL DEFAULT 'pending', ordered_on TEXT NOT NULL)"
    ),
}
CUSTOMERS = "Ana Ben Chen Dana Emil Farah Goran Hana Ivo Jade Kofi Lena".split()
CITIES = ["Lisbon", "Oslo", "Ghent", "Turin"]
PRODUCTS = {
    "kitchen": ["Kettle", "Teapot", "Skillet", "Grater"],
    "garden": ["Spade", "Hose", "Planter"],
    "office": ["Stapler", "Desk lamp", "Notebook"],
}
STATUSES = ["pending", "shipped", "delivered", "cancelled"]


def tables():
    draw = seeded(0, "sqlite")
    customers = []
    for number, name in enumerate(CUSTOMERS, start=1):
        customers.append({"id": number, "name": name, "email": email_of(name), "city": draw.choice(CITIES)})
    products = []
    for category, names in PRODUCTS.items():
        for name in names:
            product = {"id": len(products) + 1, "name": name, "category": category}
            products.append(product | {"price": draw.randint(8, 120) / 2, "stock": draw.randint(0, 30)})
    orders = []
    for number in range(1, 31):
        order = {
            "id": number,
            "customer_id": draw.randint(1, len(customers)),
            "product_id": draw.randint(1, len(products)),
            "quantity": draw.randint(1, 5),
            "status": draw.choice(STATUSES),
            "ordered_on": f"2025-0{1 + number // 11}-{draw.randint(10, 28)}",
        }
        orders.append(order)
    return {"customers": customers, "products": products, "orders": orders}


def email_of(name):
    return f"{name.lower()}@example.com"


def export():
    return tables() | {"schema": [{"name": name, "sql": statement} for name, statement in SCHEMA.items()]}


def prepare(root):
    path = root / "shop.db"
    with closing(sqlite3.connect(path)) as database:
        for name, rows in tables().items():
            database.execute(SCHEMA[name])
            placeholders = ", ".join(f":{column}" for column in rows[0])
            database.executemany(f"INSERT INTO {name} VALUES ({placeholders})", rows)
        database.commit()
    return mcp_server("mcp-server-sqlite", ["--db-path", str(path)])


def read(query):
    return "read_query", {"query": query}


def write(query):
    return "write_query", {"query": query}


def describe(table):
    return "describe_table", {"table_name": table}


def explore_the_database(draw):
    """Find out what the database holds."""
    yield "list_tables", {}
    for table in draw.sample(sorted(SCHEMA), 2):
        yield describe(table)
        if sometimes(draw):
            yield read(f"SELECT * FROM {table.removesuffix('s')} LIMIT 5")
        yield read(f"SELECT * FROM {table} LIMIT {draw.randint(2, 5)}")
        yield read(f"SELECT COUNT(*) AS count FROM {table}")


def register_a_customer(draw):
    """Add a customer, and then correct their city."""
    name = draw.choice(["Mona", "Nils", "Omar", "Pia", "Rui", *draw.sample(CUSTOMERS, 2)])
    email = email_of(name)
    yield describe("customers")
    if sometimes(draw):
        yield write(f"INSERT INTO customers (name, city) VALUES ('{name}', 'Oslo')")
    yield write(f"INSERT INTO customers (name, email, city) VALUES ('{name}', '{email}', '{draw.choice(CITIES)}')")
    reply = yield read(f"SELECT * FROM customers WHERE email = '{email}'")
    customer = rows_of(reply)[0]["id"]
    yield write(f"UPDATE customers SET city = '{draw.choice(CITIES)}' WHERE id = {customer}")
    yield read(f"SELECT * FROM customers WHERE id = {customer}")
    yield read("SELECT COUNT(*) AS count FROM customers")


def place_an_order(draw):
    """Enter an order and take it out of stock."""
    customer = draw.randint(1, 12)
    product = draw.randint(1, 10)
    quantity = draw.randint(1, 12)
    yield read(f"SELECT * FROM customers WHERE id = {customer}")
    if sometimes(draw):
        yield read(f"SELECT name, quantity FROM products WHERE id = {product}")
    yield read(f"SELECT name, price, stock FROM products WHERE id = {product}")
    yield write(
        "INSERT INTO orders (customer_id, product_id, quantity, ordered_on) "
        f"VALUES ({customer}, {product}, {quantity}, '2025-04-{draw.randint(10, 28)}')"
    )
    yield write(f"UPDATE products SET stock = stock - {quantity} WHERE id = {product}")
    yield read(f"SELECT * FROM orders WHERE customer_id = {customer}")
    yield read(f"SELECT name, price, stock FROM products WHERE id = {product}")


def report_on_sales(draw):
    """Report on sales, and note a finding."""
    status = draw.choice(STATUSES)
    yield "list_tables", {}
    yield describe("orders")
    if sometimes(draw, 0.7):
        yield read(f"SELECT SUM(total) FROM orders WHERE status = '{status}'")
    yield read("SELECT status, COUNT(*) AS count FROM orders GROUP BY status")
    reply = yield read(
        "SELECT p.name, SUM(o.quantity * p.price) AS revenue FROM orders o JOIN products p ON p.id = o.product_id "
        f"WHERE o.status = '{status}' GROUP BY p.name ORDER BY revenue DESC LIMIT {draw.randint(2, 5)}"
    )
    yield read(f"SELECT name, price FROM products WHERE price > {draw.randint(10, 50)} ORDER BY price")
    yield "append_insight", {"insight": f"{rows_of(reply)[0]['name']} leads the {status} orders."}


def handle_orders(draw):
    """Ship one order and remove another."""
    shipped, removed = draw.sample(range(1, 35), 2)
    yield read(f"SELECT * FROM orders WHERE id = {shipped}")
    update = f"UPDATE orders SET status = 'shipped' WHERE id = {shipped}"
    if sometimes(draw):
        yield read(update)
    yield write(update)
    yield read(f"SELECT id, status FROM orders WHERE id = {shipped}")
    yield write(f"DELETE FROM orders WHERE id = {removed}")
    if sometimes(draw, 0.3):
        yield write(f"SELECT * FROM orders WHERE id = {removed}")
    yield read(f"SELECT * FROM orders WHERE id = {removed}")
    yield read("SELECT status, COUNT(*) AS count FROM orders GROUP BY status")


def keep_reviews(draw):
    """Start a table of product reviews."""
    table = draw.choice(["reviews", "ratings", "feedback"])
    create = f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, product_id INTEGER NOT NULL, stars INTEGER)"
    if sometimes(draw):
        yield read(f"SELECT * FROM {table}")
    yield "create_table", {"query": create}
    if sometimes(draw, 0.4):
        yield "create_table", {"query": create}
    for _ in range(draw.randint(2, 3)):
        yield write(f"INSERT INTO {table} (product_id, stars) VALUES ({draw.randint(1, 10)}, {draw.randint(1, 5)})")
    yield read(f"SELECT * FROM {table}")
    yield describe(table)
    yield "list_tables", {}


def reprice_a_category(draw):
    """Raise the prices of one category, and add a product to it."""
    category = draw.choice(sorted(PRODUCTS))
    listing = f"SELECT id, name, price FROM products WHERE category = '{category}' ORDER BY name"
    yield read(listing)
    if sometimes(draw):
        yield write(f"UPDATE products SET unit_price = unit_price * 1.1 WHERE category = '{category}'")
    yield write(f"UPDATE products SET price = ROUND(price * 1.{draw.randint(1, 3)}, 2) WHERE category = '{category}'")
    yield read(listing)
    for name in (draw.choice([*PRODUCTS[category], "Crate"]), draw.choice(["Basket", "Timer", "Shelf"])):
        values = f"'{name}', '{category}', {draw.randint(5, 40)}.5, {draw.randint(1, 20)}"
        yield write(f"INSERT INTO products (name, category, price, stock) VALUES ({values})")
    yield read("SELECT category, MIN(price) AS lowest, MAX(price) AS highest FROM products GROUP BY category")


def merge_customers(draw):
    """Merge two accounts that belong to one person."""
    kept, dropped = draw.sample(range(1, 13), 2)
    yield read(f"SELECT * FROM customers WHERE id IN ({kept}, {dropped})")
    yield read(f"SELECT * FROM orders WHERE customer_id = {dropped}")
    take_email = f"UPDATE customers SET email = '{email_of(CUSTOMERS[dropped - 1])}' WHERE id = {kept}"
    if sometimes(draw, 0.8):
        yield write(take_email)
    yield write(f"UPDATE orders SET customer_id = {kept} WHERE customer_id = {dropped}")
    yield write(f"DELETE FROM customers WHERE id = {dropped}")
    yield write(take_email)
    yield read(f"SELECT * FROM customers WHERE id = {kept}")
    yield read(f"SELECT * FROM orders WHERE customer_id = {kept}")


def archive_orders(draw):
    """Move finished orders to an archive table."""
    status = draw.choice(["delivered", "cancelled"])
    condition = f"status = '{status}' AND ordered_on < '2025-0{draw.randint(2, 4)}-01'"
    copy = f"INSERT INTO archive SELECT id, customer_id, status FROM orders WHERE {condition}"
    yield describe("orders")
    if sometimes(draw):
        yield write(copy)
    yield "create_table", {"query": "CREATE TABLE archive (id INTEGER PRIMARY KEY, customer_id INTEGER, status TEXT)"}
    yield write(copy)
    if sometimes(draw):
        yield write(copy)
    yield write(f"DELETE FROM orders WHERE {condition}")
    yield read("SELECT * FROM archive")
    yield read("SELECT COUNT(*) AS count FROM orders")
    yield "list_tables", {}


def add_loyalty_tiers(draw):
    """Give customers a tier, by how much they have ordered."""
    column = draw.choice(["tier", "level"])
    least = draw.randint(2, 4)
    frequent = f"SELECT customer_id FROM orders GROUP BY customer_id HAVING COUNT(*) >= {least}"
    yield describe("customers")
    yield read(frequent)
    if sometimes(draw, 0.8):
        yield read(f"SELECT name, {column} FROM customers")
    yield write(f"ALTER TABLE customers ADD COLUMN {column} TEXT DEFAULT 'standard'")
    yield write(f"UPDATE customers SET {column} = 'gold' WHERE id IN ({frequent})")
    yield describe("customers")
    yield read(f"SELECT name, {column} FROM customers WHERE city = '{draw.choice(CITIES)}'")
    yield "append_insight", {"insight": f"Customers with {least} orders or more are now gold."}


def plan_restocking(draw):
    """Find the products that run low, and restock them."""
    limit = draw.randint(2, 3)
    yield "list_tables", {}
    if sometimes(draw, 0.6):
        yield read("SELECT * FROM inventory ORDER BY stock")
    reply = yield read(f"SELECT id, name, stock FROM products ORDER BY stock, id LIMIT {limit}")
    for product in rows_of(reply):
        key = product["id"]
        yield read(f"SELECT SUM(quantity) AS wanted FROM orders WHERE product_id = {key} AND status = 'pending'")
        if sometimes(draw, 0.25):
            yield write(f"UPDATE products SET stock = stock + 10 WHERE product_id = {key}")
        yield write(f"UPDATE products SET stock = stock + {draw.randint(10, 40)} WHERE id = {key}")
        yield read(f"SELECT name, price, stock FROM products WHERE id = {key}")


SYSTEM = scripted_system(
    "sqlite",
    lambda: InWorkspace(prepare),
    [explore_the_database, register_a_customer, place_an_order, report_on_sales, handle_orders, keep_reviews],
    [reprice_a_category, merge_customers, archive_orders, add_loyalty_tiers, plan_restocking],
    export,
)
