# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""The behaviour of this world: a shop's customer service. AGENTS.md describes the interface."""

import re

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "products": Table(key="product_id", fields=["name", "product_id", "variants"]),
    "users": Table(key="user_id", fields=["user_id", "name", "address", "email", "payment_methods", "orders"]),
    "orders": Table(
        key="order_id", fields=["order_id", "user_id", "address", "items", "status", "fulfillments", "payment_history"]
    ),
}

_BASE = ["order_id", "user_id", "address", "items", "status", "fulfillments", "payment_history"]
# Absent from the export, and null in replies until a write sets them.
_EXCHANGE = ["exchange_items", "exchange_new_items", "exchange_payment_method_id", "exchange_price_difference"]
_RETURN = ["return_items", "return_payment_method_id"]


def _error(text):
    return Observation("Error: " + text, is_error=True)


def _refused(why):
    raise Unknown("refused, in unrecorded words: " + why, wording_only=True)


def _strings(*values):
    if not all(isinstance(v, str) for v in values):
        raise Unknown("an argument is not a string")


def _lists(*values):
    for v in values:
        if not isinstance(v, list):
            raise Unknown("an argument is not a list")
        _strings(*v)


def _show(order):
    shown = {f: order[f] for f in _BASE}
    for f in ["cancel_reason"] + _EXCHANGE + _RETURN:
        shown[f] = order.get(f)
    return shown


def _save(state, order, changes):
    order = order | changes
    state["orders"][order["order_id"]] = order
    return _show(order)


def _address(address1, address2, city, state_, country, zip):
    _strings(address1, address2, city, state_, country, zip)
    return {"address1": address1, "address2": address2, "city": city, "country": country, "state": state_, "zip": zip}


def _method(state, order, method_id):
    methods = state["users"][order["user_id"]]["payment_methods"]
    if method_id not in methods:
        _refused("no such payment method")
    return methods[method_id]


def _check_funds(method, amount):
    if method["source"] == "gift_card" and method["balance"] < amount:
        _refused("gift card balance too low")


def _credit(state, order, method_id, amount):
    """Only gift cards have a balance."""
    if not method_id.startswith("gift_card"):
        return
    user = state["users"][order["user_id"]]
    methods = user["payment_methods"]
    if method_id not in methods:
        raise Unknown("the gift card is not the user's")
    methods[method_id]["balance"] = round(methods[method_id]["balance"] + amount, 2)
    state["users"][order["user_id"]] = user | {"payment_methods": methods}


def _entry(kind, amount, method_id):
    return {"transaction_type": kind, "amount": amount, "payment_method_id": method_id}


def _check_items(order, item_ids):
    held = [item["item_id"] for item in order["items"]]
    for item_id in item_ids:
        if item_ids.count(item_id) > held.count(item_id):
            _refused("item not in the order")


def _first(items, item_id):
    return [item for item in items if item["item_id"] == item_id][0]


def _variant(state, item, new_id):
    variants = state["products"][item["product_id"]]["variants"]
    if new_id not in variants:
        _refused("the new item is not a variant of the product")
    return variants[new_id]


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
    if re.fullmatch(r"\d+\.\d*|\.\d+", token):
        return float(token)
    if re.fullmatch(r"0|[1-9]\d*", token):
        return int(token)
    raise Unknown("malformed expression")


def _product(tokens):
    value = _factor(tokens)
    while tokens and tokens[0] in ("*", "/"):
        op = tokens.pop(0)
        right = _factor(tokens)
        if op == "/" and right == 0:
            raise Unknown("division by zero")
        value = value * right if op == "*" else value / right
    return value


def _sum(tokens):
    value = _product(tokens)
    while tokens and tokens[0] in ("+", "-"):
        op = tokens.pop(0)
        right = _product(tokens)
        value = value + right if op == "+" else value - right
    return value


def calculate(state, expression: str):
    _strings(expression)
    if not re.fullmatch(r"[0-9+\-*/(). ]+", expression):
        _refused("invalid characters")
    tokens = re.findall(r"[0-9.]+|\S", expression)
    value = _sum(tokens)
    if tokens:
        raise Unknown("malformed expression")
    return str(round(float(value), 2))


def cancel_pending_order(state, order_id: str, reason: str):
    _strings(order_id, reason)
    if order_id not in state["orders"]:
        return _error("Order not found")
    order = state["orders"][order_id]
    if "pending" not in order["status"]:
        _refused("order not pending")
    if reason not in ("no longer needed", "ordered by mistake"):
        _refused("invalid reason")
    history = order["payment_history"]
    if order["status"] != "pending" or len(history) != 1:
        raise Unknown("no recording cancels an order whose items or payment were modified")
    paid = history[0]
    _credit(state, order, paid["payment_method_id"], paid["amount"])
    refund = _entry("refund", paid["amount"], paid["payment_method_id"])
    return _save(state, order, {"status": "cancelled", "cancel_reason": reason, "payment_history": history + [refund]})


def exchange_delivered_order_items(state, order_id: str, item_ids: list, new_item_ids: list, payment_method_id: str):
    _strings(order_id, payment_method_id)
    _lists(item_ids, new_item_ids)
    if order_id not in state["orders"]:
        return _error("Order not found")
    order = state["orders"][order_id]
    if order["status"] != "delivered":
        return _error("Non-delivered order cannot be exchanged")
    _check_items(order, item_ids)
    if len(item_ids) != len(new_item_ids):
        _refused("the lists differ in length")
    if not item_ids:
        raise Unknown("no recording exchanges nothing")
    difference = 0
    for old_id, new_id in zip(item_ids, new_item_ids):
        item = _first(order["items"], old_id)
        variant = _variant(state, item, new_id)
        if not variant["available"]:
            return _error(f"New item {new_id} not found or available")
        difference += variant["price"] - item["price"]
    difference = round(difference, 2)
    _check_funds(_method(state, order, payment_method_id), difference)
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


def find_user_id_by_email(state, email: str):
    _strings(email)
    for user in state["users"].values():
        if user["email"].lower() == email.lower():
            if user["email"] != email:
                raise Unknown("no recording shows whether case matters")
            return user["user_id"]
    return _error("User not found")


def find_user_id_by_name_zip(state, first_name: str, last_name: str, zip: str):
    _strings(first_name, last_name, zip)
    for user in state["users"].values():
        first, last = user["name"]["first_name"], user["name"]["last_name"]
        if first.lower() == first_name.lower() and last.lower() == last_name.lower() and user["address"]["zip"] == zip:
            if first != first_name or last != last_name:
                raise Unknown("no recording shows whether case matters")
            return user["user_id"]
    return _error("User not found")


def get_item_details(state, item_id: str):
    _strings(item_id)
    for product in state["products"].values():
        if item_id in product["variants"]:
            # Unrecorded, but every other get_*_details tool gives the stored record.
            return product["variants"][item_id]
    _refused("no such item")


def get_order_details(state, order_id: str):
    _strings(order_id)
    if order_id not in state["orders"]:
        return _error("Order not found")
    return _show(state["orders"][order_id])


def get_product_details(state, product_id: str):
    _strings(product_id)
    if product_id not in state["products"]:
        _refused("no such product")
    return state["products"][product_id]


def get_user_details(state, user_id: str):
    _strings(user_id)
    if user_id not in state["users"]:
        return _error("User not found")
    return state["users"][user_id]


def list_all_product_types(state):
    return dict(sorted([(p["name"], p["product_id"]) for p in state["products"].values()]))


def modify_pending_order_address(
    state, order_id: str, address1: str, address2: str, city: str, state_: str, country: str, zip: str
):
    _strings(order_id)
    if order_id not in state["orders"]:
        return _error("Order not found")
    order = state["orders"][order_id]
    if "pending" not in order["status"]:
        _refused("order not pending")
    return _save(state, order, {"address": _address(address1, address2, city, state_, country, zip)})


def modify_pending_order_items(state, order_id: str, item_ids: list, new_item_ids: list, payment_method_id: str):
    _strings(order_id, payment_method_id)
    _lists(item_ids, new_item_ids)
    if order_id not in state["orders"]:
        return _error("Order not found")
    order = state["orders"][order_id]
    if order["status"] != "pending":
        _refused("order not pending, or its items were already modified")
    _check_items(order, item_ids)
    if len(item_ids) != len(new_item_ids):
        return _error("The number of items to be exchanged should match")
    if not item_ids:
        raise Unknown("no recording modifies nothing")
    items = order["items"]
    difference = 0
    for old_id, new_id in zip(item_ids, new_item_ids):
        if old_id == new_id:
            return _error("The new item id should be different from the old item id")
        item = _first(items, old_id)
        variant = _variant(state, item, new_id)
        if not variant["available"]:
            return _error(f"New item {new_id} not found or available")
        difference += variant["price"] - item["price"]
    _check_funds(_method(state, order, payment_method_id), difference)
    _credit(state, order, payment_method_id, -difference)
    # As recorded: every changed item takes the price and options of the LAST new variant.
    for old_id, new_id in zip(item_ids, new_item_ids):
        item = _first(items, old_id)
        item["item_id"] = new_id
        item["price"] = variant["price"]
        item["options"] = variant["options"]
    entry = _entry("payment" if difference > 0 else "refund", abs(difference), payment_method_id)
    return _save(
        state,
        order,
        {"items": items, "status": "pending (item modified)", "payment_history": order["payment_history"] + [entry]},
    )


def modify_pending_order_payment(state, order_id: str, payment_method_id: str):
    _strings(order_id, payment_method_id)
    if order_id not in state["orders"]:
        return _error("Order not found")
    order = state["orders"][order_id]
    if "pending" not in order["status"]:
        _refused("order not pending")
    method = _method(state, order, payment_method_id)
    history = order["payment_history"]
    if len(history) != 1:
        return _error("There should be exactly one payment for a pending order")
    amount, old_id = history[0]["amount"], history[0]["payment_method_id"]
    if old_id == payment_method_id:
        raise Unknown("no recording changes to the same payment method")
    _check_funds(method, amount)
    _credit(state, order, payment_method_id, -amount)
    _credit(state, order, old_id, amount)
    entries = [_entry("payment", amount, payment_method_id), _entry("refund", amount, old_id)]
    return _save(state, order, {"payment_history": history + entries})


def modify_user_address(
    state, user_id: str, address1: str, address2: str, city: str, state_: str, country: str, zip: str
):
    _strings(user_id)
    if user_id not in state["users"]:
        return _error("User not found")
    state["users"][user_id] = state["users"][user_id] | {
        "address": _address(address1, address2, city, state_, country, zip)
    }
    return state["users"][user_id]


def return_delivered_order_items(state, order_id: str, item_ids: list, payment_method_id: str):
    _strings(order_id, payment_method_id)
    _lists(item_ids)
    if order_id not in state["orders"]:
        return _error("Order not found")
    order = state["orders"][order_id]
    if order["status"] != "delivered":
        _refused("order not delivered")
    method = _method(state, order, payment_method_id)
    # The recorded hand-overs quote the policy: the original method, or an existing gift card.
    if method["source"] != "gift_card" and payment_method_id != order["payment_history"][0]["payment_method_id"]:
        return _error("Payment method should be the original payment method")
    _check_items(order, item_ids)
    return _save(
        state,
        order,
        {"status": "return requested", "return_items": sorted(item_ids), "return_payment_method_id": payment_method_id},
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


@reveals("list_all_product_types")
def _products_listed(state, reply, args):
    if not reply.is_error:
        for name, product_id in reply.value.items():
            state["products"].reveal_fields(product_id, {"name": name})


@touches("get_item_details")
def _changes_nothing(state, args):
    pass


@touches("cancel_pending_order", "modify_pending_order_items", "modify_pending_order_payment")
def _order_and_balance(state, args):
    order_id = args.get("order_id")
    if not isinstance(order_id, str):
        return
    if state["orders"].knows(order_id, "user_id"):
        state["users"].forget(state["orders"][order_id]["user_id"], "payment_methods")
    else:
        state["users"].forget_all("payment_methods")
    state["orders"].forget(order_id, "status", "items", "payment_history", "cancel_reason")
