# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A retail shop: users, orders and products."""

import re

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "orders": Table(key="order_id"),
    "users": Table(key="user_id"),
    "products": Table(key="product_id"),
    # What searches have shown. user_id is None where nobody matched.
    "by_email": Table(key="email"),
    "by_name_zip": Table(key=("first_name", "last_name", "zip")),
}


def _error(text):
    return Observation("Error: " + text, is_error=True)


def _address(address1, address2, city, state_, country, zip):
    return {"address1": address1, "address2": address2, "city": city, "country": country, "state": state_, "zip": zip}


def _order(state, order_id):
    if order_id not in state["orders"]:
        raise Unknown("no recording writes to a missing order")
    return state["orders"][order_id]


def _is_gift(method_id):
    return method_id.startswith("gift_card_")


def _check_method(state, order, method_id, charge=0):
    paid_with = [p["payment_method_id"] for p in order["payment_history"]]
    if method_id in paid_with and not (_is_gift(method_id) and charge > 0):
        return
    methods = state["users"][order["user_id"]]["payment_methods"]
    if method_id not in methods:
        raise Unknown("no recording uses a payment method that the user lacks")
    if _is_gift(method_id) and methods[method_id]["balance"] < charge:
        raise Unknown("no recording overdraws a gift card")


def _credit(state, user_id, method_id, amount):
    if not _is_gift(method_id):
        return
    users = state["users"]
    if not users.knows(user_id, "payment_methods"):
        users.forget(user_id, "payment_methods")
        return
    user = users[user_id]
    methods = user["payment_methods"]
    methods[method_id]["balance"] = round(methods[method_id]["balance"] + amount, 2)
    users[user_id] = user | {"payment_methods": methods}


def _check_items(order, item_ids):
    held = [i["item_id"] for i in order["items"]]
    if not item_ids:
        raise Unknown("no recording has an empty list of items")
    for item_id in item_ids:
        if item_ids.count(item_id) > held.count(item_id):
            raise Unknown("no recording names an item that the order lacks")


def _first(items, item_id):
    return [i for i in items if i["item_id"] == item_id][0]


def _entry(kind, amount, method_id):
    return {"transaction_type": kind, "amount": amount, "payment_method_id": method_id}


def _save(state, order, changes):
    state["orders"][order["order_id"]] = order | changes
    return state["orders"][order["order_id"]]


def _factor(tokens):
    if not tokens:
        raise Unknown("malformed expression")
    token = tokens.pop(0)
    if token == "-":
        return -_factor(tokens)
    if token == "+":
        return _factor(tokens)
    if token == "(":
        value = _sum(tokens)
        if not tokens or tokens.pop(0) != ")":
            raise Unknown("malformed expression")
        return value
    if not re.fullmatch(r"\d+\.\d*|\.\d+|0|[1-9]\d*", token):
        raise Unknown("malformed expression")
    return float(token)


def _term(tokens):
    value = _factor(tokens)
    while tokens and tokens[0] in ("*", "/"):
        op = tokens.pop(0)
        right = _factor(tokens)
        if op == "/" and right == 0:
            raise Unknown("division by zero")
        value = value * right if op == "*" else value / right
    return value


def _sum(tokens):
    value = _term(tokens)
    while tokens and tokens[0] in ("+", "-"):
        op = tokens.pop(0)
        right = _term(tokens)
        value = value + right if op == "+" else value - right
    return value


def calculate(state, expression: str):
    tokens = re.findall(r"[0-9.]+|[^ ]", expression)
    value = _sum(tokens)
    if tokens:
        raise Unknown("malformed expression")
    return str(round(value, 2))


def transfer_to_human_agents(state, summary: str):
    return "Transfer successful"


def find_user_id_by_email(state, email: str):
    for user in state["users"].known(email=email):
        return user["user_id"]
    return state["by_email"][email]["user_id"] or _error("User not found")


def find_user_id_by_name_zip(state, first_name: str, last_name: str, zip: str):
    users = state["users"]
    key = (first_name, last_name, zip)
    for user in users.known(name={"first_name": first_name, "last_name": last_name}):
        if users.knows(user["user_id"], "address") and user["address"]["zip"] == zip:
            return user["user_id"]
    user_id = state["by_name_zip"][key]["user_id"]
    if user_id is None:
        return _error("User not found")
    if users.knows(user_id, "address") and users[user_id]["address"]["zip"] != zip:
        raise Unknown("the user has moved, and a namesake may live there")
    return user_id


def get_order_details(state, order_id: str):
    if not re.fullmatch(r"#W\d{7}", order_id) or order_id not in state["orders"]:
        return _error("Order not found")
    return state["orders"][order_id]


def get_product_details(state, product_id: str):
    if product_id not in state["products"]:
        raise Unknown("no recording asks for a missing product")
    return state["products"][product_id]


def get_item_details(state, item_id: str):
    raise Unknown("no recording shows the form of this reply")


def get_user_details(state, user_id: str):
    if user_id not in state["users"]:
        raise Unknown("no recording asks for a missing user")
    return state["users"][user_id]


def list_all_product_types(state):
    return dict(sorted([(p["name"], p["product_id"]) for p in state["products"].values()]))


def cancel_pending_order(state, order_id: str, reason: str):
    order = _order(state, order_id)
    if order["status"] != "pending" or reason not in ("no longer needed", "ordered by mistake"):
        raise Unknown("no recording refuses a cancellation")
    history = order["payment_history"]
    if len(history) != 1:
        raise Unknown("no recording cancels an order with several transactions")
    amount, method_id = history[0]["amount"], history[0]["payment_method_id"]
    _credit(state, order["user_id"], method_id, amount)
    history = history + [_entry("refund", amount, method_id)]
    return _save(state, order, {"status": "cancelled", "cancel_reason": reason, "payment_history": history})


def exchange_delivered_order_items(state, order_id: str, item_ids: list, new_item_ids: list, payment_method_id: str):
    order = _order(state, order_id)
    if order["status"] != "delivered":
        return _error("Non-delivered order cannot be exchanged")
    _check_items(order, item_ids)
    if len(item_ids) != len(new_item_ids):
        raise Unknown("no recorded exchange has lists of different lengths")
    difference = 0
    for old, new in zip(item_ids, new_item_ids):
        item = _first(order["items"], old)
        variant = state["products"][item["product_id"]]["variants"].get(new)
        if variant is None or not variant["available"]:
            raise Unknown("no recorded exchange asks for a missing or unavailable item")
        difference += variant["price"] - item["price"]
    difference = round(difference, 2)
    _check_method(state, order, payment_method_id, difference)
    return _save(
        state,
        order,
        {
            "status": "exchange requested",
            "exchange_items": sorted(item_ids),
            "exchange_new_items": sorted(new_item_ids),
            "exchange_payment_method_id": payment_method_id,
            "exchange_price_difference": difference,
        },
    )


def modify_pending_order_address(
    state, order_id: str, address1: str, address2: str, city: str, state_: str, country: str, zip: str
):
    order = _order(state, order_id)
    if not order["status"].startswith("pending"):
        raise Unknown("no recording modifies an order that is not pending")
    return _save(state, order, {"address": _address(address1, address2, city, state_, country, zip)})


def modify_pending_order_items(state, order_id: str, item_ids: list, new_item_ids: list, payment_method_id: str):
    order = _order(state, order_id)
    if order["status"] != "pending":
        raise Unknown("no recording modifies an order that is not pending")
    _check_items(order, item_ids)
    if len(item_ids) != len(new_item_ids):
        return _error("The number of items to be exchanged should match")
    items = order["items"]
    difference = 0
    variant = None
    for old, new in zip(item_ids, new_item_ids):
        if old == new:
            return _error("The new item id should be different from the old item id")
        item = _first(items, old)
        variant = state["products"][item["product_id"]]["variants"].get(new)
        if variant is None:
            raise Unknown("no recording asks for an item of another product")
        if not variant["available"]:
            return _error(f"New item {new} not found or available")
        difference += variant["price"] - item["price"]
    _check_method(state, order, payment_method_id, difference)
    if difference == 0:
        raise Unknown("no recording has a price difference of zero")
    _credit(state, order["user_id"], payment_method_id, -difference)
    # As recorded: every changed item gets the price and options of the last new variant.
    for old, new in zip(item_ids, new_item_ids):
        _first(items, old).update({"item_id": new, "price": variant["price"], "options": variant["options"]})
    entry = _entry("payment" if difference > 0 else "refund", abs(difference), payment_method_id)
    return _save(
        state,
        order,
        {
            "items": items,
            "status": "pending (item modified)",
            "payment_history": order["payment_history"] + [entry],
        },
    )


def modify_pending_order_payment(state, order_id: str, payment_method_id: str):
    order = _order(state, order_id)
    if not order["status"].startswith("pending"):
        raise Unknown("no recording modifies an order that is not pending")
    _check_method(state, order, payment_method_id)
    history = order["payment_history"]
    if len(history) != 1:
        return _error("There should be exactly one payment for a pending order")
    amount, old = history[0]["amount"], history[0]["payment_method_id"]
    if old == payment_method_id:
        raise Unknown("no recording keeps the same payment method")
    _check_method(state, order, payment_method_id, amount)
    _credit(state, order["user_id"], payment_method_id, -amount)
    _credit(state, order["user_id"], old, amount)
    history = history + [_entry("payment", amount, payment_method_id), _entry("refund", amount, old)]
    return _save(state, order, {"payment_history": history})


def modify_user_address(
    state, user_id: str, address1: str, address2: str, city: str, state_: str, country: str, zip: str
):
    if user_id not in state["users"]:
        raise Unknown("no recording modifies a missing user")
    address = _address(address1, address2, city, state_, country, zip)
    state["users"][user_id] = state["users"][user_id] | {"address": address}
    return state["users"][user_id]


def return_delivered_order_items(state, order_id: str, item_ids: list, payment_method_id: str):
    order = _order(state, order_id)
    if order["status"] != "delivered":
        raise Unknown("no recording returns an order that is not delivered")
    _check_method(state, order, payment_method_id)
    if not _is_gift(payment_method_id) and payment_method_id != order["payment_history"][0]["payment_method_id"]:
        return _error("Payment method should be the original payment method")
    _check_items(order, item_ids)
    return _save(
        state,
        order,
        {
            "status": "return requested",
            "return_items": sorted(item_ids),
            "return_payment_method_id": payment_method_id,
        },
    )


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


@reveals("list_all_product_types")
def _products_listed(state, reply, args):
    if not reply.is_error:
        state["products"].reveal_keys(list(reply.value.values()))
        for name, product_id in reply.value.items():
            state["products"].reveal_fields(product_id, {"name": name})


@reveals("find_user_id_by_email")
def _email_searched(state, reply, args):
    if not reply.is_error or reply.text == "Error: User not found":
        state["by_email"].reveal(args["email"], args | {"user_id": None if reply.is_error else reply.text})


@reveals("find_user_id_by_name_zip")
def _name_searched(state, reply, args):
    if not reply.is_error or reply.text == "Error: User not found":
        key = (args["first_name"], args["last_name"], args["zip"])
        state["by_name_zip"].reveal(key, args | {"user_id": None if reply.is_error else reply.text})


def _forget_balances(state, order_id):
    if state["orders"].knows(order_id, "user_id"):
        if order_id in state["orders"]:
            state["users"].forget(state["orders"][order_id]["user_id"], "payment_methods")
    else:
        state["users"].forget_all("payment_methods")


@touches("get_item_details")
def _nothing(state, args):
    pass


@touches("cancel_pending_order")
def _cancelled(state, args):
    _forget_balances(state, args["order_id"])
    state["orders"].forget(args["order_id"], "status", "cancel_reason", "payment_history")


@touches("modify_pending_order_items")
def _items_modified(state, args):
    if _is_gift(args["payment_method_id"]):
        _forget_balances(state, args["order_id"])
    state["orders"].forget(args["order_id"], "status", "items", "payment_history")


@touches("modify_pending_order_payment")
def _payment_modified(state, args):
    _forget_balances(state, args["order_id"])
    state["orders"].forget(args["order_id"], "payment_history")


@touches("modify_pending_order_address")
def _order_moved(state, args):
    state["orders"].forget(args["order_id"], "address")


@touches("exchange_delivered_order_items")
def _exchanged(state, args):
    state["orders"].forget(
        args["order_id"],
        "status",
        "exchange_items",
        "exchange_new_items",
        "exchange_payment_method_id",
        "exchange_price_difference",
    )


@touches("return_delivered_order_items")
def _returned(state, args):
    state["orders"].forget(args["order_id"], "status", "return_items", "return_payment_method_id")


@touches("modify_user_address")
def _user_moved(state, args):
    state["users"].forget(args["user_id"], "address")
    state["by_name_zip"].forget_all()
