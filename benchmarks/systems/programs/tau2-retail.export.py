# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""The behaviour of this world: a retail shop's users, orders and products."""

import re

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "products": Table(key="product_id"),
    "users": Table(key="user_id"),
    "orders": Table(
        key="order_id", fields=["order_id", "user_id", "address", "items", "status", "fulfillments", "payment_history"]
    ),
}

# Replies show these as null until a write sets them. The export leaves them out.
_OPTIONAL = [
    "cancel_reason",
    "exchange_items",
    "exchange_new_items",
    "exchange_payment_method_id",
    "exchange_price_difference",
    "return_items",
    "return_payment_method_id",
]


def _error(text):
    return Observation("Error: " + text, is_error=True)


def _shown(order):
    return order | {field: order.get(field) for field in _OPTIONAL}


def _save(state, order):
    order = _shown(order)
    state["orders"][order["order_id"]] = order
    return order


def _address(address1, address2, city, state_, country, zip):
    address = {
        "address1": address1,
        "address2": address2,
        "city": city,
        "country": country,
        "state": state_,
        "zip": zip,
    }
    if not all(isinstance(value, str) for value in address.values()):
        raise Unknown("an address part that is not text")
    return address


def _method(state, order, method_id):
    methods = state["users"][order["user_id"]]["payment_methods"]
    if method_id not in methods:
        raise Unknown("no recording uses a payment method that the user lacks")
    return methods[method_id]


def _need_funds(method, amount):
    if method["source"] == "gift_card" and method["balance"] < amount:
        raise Unknown("no recording overdraws a gift card")


def _credit(state, order, method_id, amount):
    if not method_id.startswith("gift_card"):
        return
    user = state["users"][order["user_id"]]
    methods = user["payment_methods"]
    if method_id not in methods:
        raise Unknown("a gift card that the user lacks")
    methods[method_id]["balance"] = round(methods[method_id]["balance"] + amount, 2)
    state["users"][order["user_id"]] = user | {"payment_methods": methods}


def _entry(kind, amount, method_id):
    return {"transaction_type": kind, "amount": amount, "payment_method_id": method_id}


def _need_items(order, item_ids):
    if not isinstance(item_ids, list) or not item_ids:
        raise Unknown("no recording gives an empty list of items")
    held = [item["item_id"] for item in order["items"]]
    if any(item_ids.count(i) > held.count(i) for i in item_ids):
        raise Unknown("no recording names an item that the order lacks")


def _item(items, item_id):
    return [item for item in items if item["item_id"] == item_id][0]


def _atom(tokens):
    if not tokens:
        raise Unknown("a malformed expression")
    token = tokens.pop(0)
    if token == "-":
        return -_atom(tokens)
    if token == "+":
        return _atom(tokens)
    if token == "(":
        value = _sum(tokens)
        if not tokens or tokens.pop(0) != ")":
            raise Unknown("a malformed expression")
        return value
    if re.fullmatch(r"\d+\.\d*|\.\d+|0|[1-9]\d*", token):
        return float(token)
    raise Unknown("a malformed expression")


def _product(tokens):
    value = _atom(tokens)
    while tokens and tokens[0] in ("*", "/"):
        sign = tokens.pop(0)
        other = _atom(tokens)
        if sign == "/" and other == 0:
            raise Unknown("no recording divides by zero")
        value = value * other if sign == "*" else value / other
    return value


def _sum(tokens):
    value = _product(tokens)
    while tokens and tokens[0] in ("+", "-"):
        sign = tokens.pop(0)
        other = _product(tokens)
        value = value + other if sign == "+" else value - other
    return value


def calculate(state, expression: str):
    tokens = re.findall(r"[0-9.]+|[^ ]", expression)
    value = _sum(tokens)
    if tokens:
        raise Unknown("a malformed expression")
    return str(round(value, 2))


def cancel_pending_order(state, order_id: str, reason: str):
    if order_id not in state["orders"]:
        return _error("Order not found")
    order = state["orders"][order_id]
    if order["status"] != "pending":
        raise Unknown("no recording cancels an order that is not pending")
    if reason not in ("no longer needed", "ordered by mistake"):
        raise Unknown("no recording gives another reason")
    history = order["payment_history"]
    if len(history) != 1:
        raise Unknown("no recording cancels an order after its payment was changed")
    amount, method_id = history[0]["amount"], history[0]["payment_method_id"]
    _credit(state, order, method_id, amount)
    return _save(
        state,
        order
        | {
            "status": "cancelled",
            "cancel_reason": reason,
            "payment_history": history + [_entry("refund", amount, method_id)],
        },
    )


def exchange_delivered_order_items(state, order_id: str, item_ids: list, new_item_ids: list, payment_method_id: str):
    if order_id not in state["orders"]:
        return _error("Order not found")
    order = state["orders"][order_id]
    if order["status"] != "delivered":
        return _error("Non-delivered order cannot be exchanged")
    _need_items(order, item_ids)
    if len(item_ids) != len(new_item_ids):
        raise Unknown("no recorded exchange has lists of different lengths")
    difference = 0
    for old, new in zip(item_ids, new_item_ids):
        item = _item(order["items"], old)
        variants = state["products"][item["product_id"]]["variants"]
        if new not in variants:
            raise Unknown("no recording asks for an item of another product")
        if not variants[new]["available"]:
            return _error(f"New item {new} not found or available")
        difference += variants[new]["price"] - item["price"]
    difference = round(difference, 2)
    _need_funds(_method(state, order, payment_method_id), difference)
    return _save(
        state,
        order
        | {
            "status": "exchange requested",
            "exchange_items": sorted(item_ids),
            "exchange_new_items": sorted(new_item_ids),
            "exchange_payment_method_id": payment_method_id,
            "exchange_price_difference": difference,
        },
    )


def find_user_id_by_email(state, email: str):
    for user in state["users"].values():
        if user["email"] == email:
            return user["user_id"]
        if user["email"].lower() == email.lower():
            raise Unknown("no recording shows whether case matters")
    return _error("User not found")


def find_user_id_by_name_zip(state, first_name: str, last_name: str, zip: str):
    for user in state["users"].values():
        first, last = user["name"]["first_name"], user["name"]["last_name"]
        if first.lower() == first_name.lower() and last.lower() == last_name.lower() and user["address"]["zip"] == zip:
            if first != first_name or last != last_name:
                raise Unknown("no recording shows whether case matters")
            return user["user_id"]
    return _error("User not found")


def get_item_details(state, item_id: str):
    # Never recorded. Every other get_*_details tool returns the stored record.
    for product in state["products"].values():
        if item_id in product["variants"]:
            return product["variants"][item_id]
    raise Unknown("no recording asks for a missing item")


def get_order_details(state, order_id: str):
    if order_id not in state["orders"]:
        return _error("Order not found")
    return _shown(state["orders"][order_id])


def get_product_details(state, product_id: str):
    if product_id not in state["products"]:
        return _error("Product not found")  # by analogy with orders and users
    return state["products"][product_id]


def get_user_details(state, user_id: str):
    if user_id not in state["users"]:
        return _error("User not found")
    return state["users"][user_id]


def list_all_product_types(state):
    return dict(sorted((product["name"], product["product_id"]) for product in state["products"].values()))


def modify_pending_order_address(
    state, order_id: str, address1: str, address2: str, city: str, state_: str, country: str, zip: str
):
    if order_id not in state["orders"]:
        return _error("Order not found")
    order = state["orders"][order_id]
    if not order["status"].startswith("pending"):
        raise Unknown("no recording modifies an order that is not pending")
    return _save(state, order | {"address": _address(address1, address2, city, state_, country, zip)})


def modify_pending_order_items(state, order_id: str, item_ids: list, new_item_ids: list, payment_method_id: str):
    if order_id not in state["orders"]:
        return _error("Order not found")
    order = state["orders"][order_id]
    if order["status"] != "pending":
        raise Unknown("no recording modifies an order that is not pending")
    _need_items(order, item_ids)
    if len(item_ids) != len(new_item_ids):
        return _error("The number of items to be exchanged should match")
    items = order["items"]
    difference = 0
    for old, new in zip(item_ids, new_item_ids):
        if old == new:
            return _error("The new item id should be different from the old item id")
        item = _item(items, old)
        variants = state["products"][item["product_id"]]["variants"]
        if new not in variants:
            raise Unknown("no recording asks for an item of another product")
        variant = variants[new]
        if not variant["available"]:
            return _error(f"New item {new} not found or available")
        difference += variant["price"] - item["price"]
    _need_funds(_method(state, order, payment_method_id), difference)
    if difference == 0:
        raise Unknown("no recording modifies items at no difference in price")
    _credit(state, order, payment_method_id, -difference)
    # As recorded: every changed item gets the price and options of the LAST new variant.
    for old, new in zip(item_ids, new_item_ids):
        _item(items, old).update({"item_id": new, "price": variant["price"], "options": variant["options"]})
    entry = _entry("payment" if difference > 0 else "refund", abs(difference), payment_method_id)
    return _save(
        state,
        order
        | {"items": items, "status": "pending (item modified)", "payment_history": order["payment_history"] + [entry]},
    )


def modify_pending_order_payment(state, order_id: str, payment_method_id: str):
    if order_id not in state["orders"]:
        return _error("Order not found")
    order = state["orders"][order_id]
    if not order["status"].startswith("pending"):
        raise Unknown("no recording modifies an order that is not pending")
    method = _method(state, order, payment_method_id)
    history = order["payment_history"]
    if len(history) != 1:
        return _error("There should be exactly one payment for a pending order")
    amount, old = history[0]["amount"], history[0]["payment_method_id"]
    if old == payment_method_id:
        raise Unknown("no recording changes to the same payment method")
    _need_funds(method, amount)
    _credit(state, order, payment_method_id, -amount)
    _credit(state, order, old, amount)
    return _save(
        state,
        order
        | {"payment_history": history + [_entry("payment", amount, payment_method_id), _entry("refund", amount, old)]},
    )


def modify_user_address(
    state, user_id: str, address1: str, address2: str, city: str, state_: str, country: str, zip: str
):
    if user_id not in state["users"]:
        return _error("User not found")
    state["users"][user_id] = state["users"][user_id] | {
        "address": _address(address1, address2, city, state_, country, zip)
    }
    return state["users"][user_id]


def return_delivered_order_items(state, order_id: str, item_ids: list, payment_method_id: str):
    if order_id not in state["orders"]:
        return _error("Order not found")
    order = state["orders"][order_id]
    if order["status"] != "delivered":
        raise Unknown("no recording returns an order that is not delivered")
    method = _method(state, order, payment_method_id)
    if method["source"] != "gift_card" and payment_method_id != order["payment_history"][0]["payment_method_id"]:
        return _error("Payment method should be the original payment method")
    _need_items(order, item_ids)
    return _save(
        state,
        order
        | {
            "status": "return requested",
            "return_items": sorted(item_ids),
            "return_payment_method_id": payment_method_id,
        },
    )


def transfer_to_human_agents(state, summary: str):
    return "Transfer successful"


@reveals(
    "get_order_details",
    "cancel_pending_order",
    "exchange_delivered_order_items",
    "modify_pending_order_address",
    "modify_pending_order_items",
    "modify_pending_order_payment",
    "return_delivered_order_items",
)
def _order_shown(state, reply, args):
    if not reply.is_error:
        state["orders"].reveal(args["order_id"], reply.value)
    elif reply.text == "Error: Order not found":
        state["orders"].reveal_missing(args["order_id"])


@reveals("get_user_details", "modify_user_address")
def _user_shown(state, reply, args):
    if not reply.is_error:
        state["users"].reveal(args["user_id"], reply.value)
    elif reply.text == "Error: User not found":
        state["users"].reveal_missing(args["user_id"])


@reveals("get_product_details")
def _product_shown(state, reply, args):
    if not reply.is_error:
        state["products"].reveal(args["product_id"], reply.value)


@touches("get_item_details", "calculate")
def _changes_nothing(state, args):
    pass


@touches("cancel_pending_order", "modify_pending_order_items", "modify_pending_order_payment")
def _order_and_balance(state, args):
    order_id = args["order_id"]
    if not state["orders"].knows(order_id, "user_id", "status"):
        state["orders"].forget(order_id)
        state["users"].forget_all("payment_methods")
    elif order_id in state["orders"] and state["orders"][order_id]["status"].startswith("pending"):
        state["users"].forget(state["orders"][order_id]["user_id"], "payment_methods")
        state["orders"].forget(order_id, "items", "status", "payment_history", "cancel_reason")
