# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A stock trading system. AGENTS.md describes the interface."""

import datetime
import re

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "stocks": Table(key="symbol"),
    "orders": Table(key="id"),
    "watchlist": Table(key="symbol"),
    "transactions": Table(key="#", fields=["type", "amount", "timestamp"]),
    "account": Table(key="account_id"),
    "session": Table(fields=["authenticated", "market_status", "order_counter"]),
    # Whether this episode has made a transaction yet.
    "clock": Table(rows=[{"used": False}]),
    # Reference data that is not exported, and is learned from replies.
    "sectors": Table(key="sector", complete=False),
    "companies": Table(key="name", complete=False),
}

# The clock is fixed, but a transaction is not stamped with its time (10:30). Every recording's
# first transaction has this stamp. None makes a second, so later stamps are not known.
_FIRST_STAMP = "2024-09-02 05:40:15"


def _logged_in(state):
    return state["session"][()]["authenticated"]


def _set_session(state, **values):
    state["session"][()] = state["session"][()] | values


def _account(state):
    return list(state["account"].values())[0]


def _typed(kinds, *values):
    for value in values:
        if isinstance(value, bool) or not isinstance(value, kinds):
            raise Unknown("no recording passes an argument of this type")


def _transact(state, kind, amount, change):
    account = _account(state)
    balance = account["balance"] + change
    state["account"][account["account_id"]] = account | {"balance": balance}
    n = len(state["transactions"]) + 1
    state["transactions"][n] = {"#": n, "type": kind, "amount": amount, "timestamp": _FIRST_STAMP}
    if not state["clock"].knows((), "used") or state["clock"][()]["used"]:
        state["transactions"].forget(n, "timestamp")
    state["clock"][()] = {"used": True}
    return balance


def _date(text):
    if not isinstance(text, str) or not re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        raise Unknown("no recording gives a date in another format")
    try:
        datetime.date(int(text[:4]), int(text[5:7]), int(text[8:]))
    except ValueError:
        raise Unknown("no recording gives an impossible date")
    return text


# Session


def trading_get_login_status(state):
    return {"status": _logged_in(state)}


def trading_login(state, username: str, password: str):
    if _logged_in(state):
        raise Unknown("no recording logs in twice", wording_only=True)
    if (username, password) != ("ana", "ana-pass"):
        raise Unknown("no recording shows whether other credentials are accepted")
    _set_session(state, authenticated=True)
    return {"status": "Logged in successfully"}


def trading_logout(state):
    if not _logged_in(state):
        raise Unknown("no recording logs out while logged out", wording_only=True)
    _set_session(state, authenticated=False)
    return {"status": "Logged out successfully"}


def get_current_time(state):
    return {"current_time": "10:30 AM"}


# Account


def get_account_info(state):
    if not _logged_in(state):
        return {"error": "User not authenticated. Please log in to view account information."}
    return _account(state)


def fund_account(state, amount: float):
    if not _logged_in(state):
        return {"error": "User not authenticated. Please log in to fund the account."}
    _typed((int, float), amount)
    if amount <= 0:
        raise Unknown("no recording funds an amount that is not positive", wording_only=True)
    return {"status": "Account funded successfully", "new_balance": _transact(state, "deposit", amount, amount)}


def withdraw_funds(state, amount: float):
    if not _logged_in(state):
        raise Unknown("no recording withdraws while logged out", wording_only=True)
    _typed((int, float), amount)
    if state["session"][()]["market_status"] != "Open":
        raise Unknown("no recording has a closed market")
    if amount <= 0:
        return {"error": "Transaction amount must be positive."}
    if amount > _account(state)["balance"]:
        return {"error": "Insufficient funds for withdrawal."}
    return {"status": "Withdrawal successful", "new_balance": _transact(state, "withdrawal", amount, -amount)}


def get_transaction_history(state, start_date=None, end_date=None):
    if not _logged_in(state):
        raise Unknown("no recording reads transactions while logged out")
    start = None if start_date is None else _date(start_date)
    end = None if end_date is None else _date(end_date)
    history = []
    for row in state["transactions"].values():
        day = row["timestamp"][:10]
        if (start and day < start) or (end and day > end):
            continue
        if day == end:
            raise Unknown("no recording shows whether the end date's own day is included")
        history.append({"type": row["type"], "amount": row["amount"], "timestamp": row["timestamp"]})
    return {"transaction_history": history}


# Stocks


def get_stock_info(state, symbol: str):
    _typed(str, symbol)
    if symbol not in state["stocks"]:
        return {"error": f"Stock with symbol '{symbol}' not found."}
    stock = state["stocks"][symbol]
    return {field: stock[field] for field in ["price", "percent_change", "volume", "MA(5)", "MA(20)"]}


def get_available_stocks(state, sector: str):
    _typed(str, sector)
    return {"stock_list": state["sectors"][sector]["stock_list"]}


def get_symbol_by_name(state, name: str):
    _typed(str, name)
    return {"symbol": state["companies"][name]["symbol"]}


def filter_stocks_by_price(state, stocks: list, min_price: float, max_price: float):
    _typed(list, stocks)
    _typed(str, *stocks)
    _typed((int, float), min_price, max_price)
    found = []
    for symbol in stocks:
        if symbol in state["stocks"]:
            if min_price <= state["stocks"][symbol]["price"] <= max_price:
                found.append(symbol)
        elif min_price <= 0 <= max_price:
            raise Unknown("an unlisted stock may count as having a price of 0")
    return {"filtered_stocks": found}


def notify_price_change(state, stocks: list, threshold: float):
    _typed(list, stocks)
    _typed(str, *stocks)
    _typed((int, float), threshold)
    changed = []
    for symbol in stocks:
        if symbol in state["stocks"]:
            change = abs(state["stocks"][symbol]["percent_change"])
            if change == threshold:
                raise Unknown("no recording has a change equal to the threshold")
            if change > threshold:
                changed.append(symbol)
    if not changed:
        return {"notification": "No significant price changes in the selected stocks."}
    return {"notification": f"Stocks {', '.join(changed)} have significant price changes."}


# Orders


def get_order_history(state):
    if not _logged_in(state):
        raise Unknown("no recording lists orders while logged out")
    return {"history": list(state["orders"].keys())}


def get_order_details(state, order_id: int):
    _typed(int, order_id)
    if not _logged_in(state):
        raise Unknown("no recording reads an order while logged out")
    if order_id not in state["orders"]:
        ids = list(state["orders"].keys())
        return {"error": f"Order with ID {order_id} not found.Here is the list of orders_id: {ids}"}
    return state["orders"][order_id]


def place_order(state, order_type: str, symbol: str, price: float, amount: int):
    if not _logged_in(state):
        return {"error": "User not authenticated. Please log in to place an order."}
    _typed(str, order_type, symbol)
    _typed((int, float), price)
    _typed(int, amount)
    if symbol not in state["stocks"]:
        raise Unknown("no recording orders an unlisted stock", wording_only=True)
    if price <= 0 or amount <= 0:
        return {"error": "Price and amount must be positive values."}
    if order_type not in ("Buy", "Sell"):
        raise Unknown("no recording has another order type")
    if state["session"][()]["market_status"] != "Open":
        raise Unknown("no recording has a closed market")
    if order_type == "Buy" and price * amount > _account(state)["balance"]:
        raise Unknown("no recording buys for more than the balance", wording_only=True)
    order_id = state["session"][()]["order_counter"]
    state["orders"][order_id] = {
        "id": order_id,
        "order_type": order_type,
        "symbol": symbol,
        "price": price,
        "amount": amount,
        "status": "Open",
    }
    _set_session(state, order_counter=order_id + 1)
    return {"order_id": order_id, "order_type": order_type, "status": "Pending", "price": price, "amount": amount}


def cancel_order(state, order_id: int):
    _typed(int, order_id)
    if order_id not in state["orders"]:
        raise Unknown("no recording cancels a missing order", wording_only=True)
    if not _logged_in(state):
        raise Unknown("no recording cancels while logged out")
    order = state["orders"][order_id]
    if order["status"] == "Completed":
        return {"error": f"Can't cancel order {order_id}. Order is already completed."}
    state["orders"][order_id] = order | {"status": "Cancelled"}
    return {"order_id": order_id, "status": "Cancelled"}


# Watchlist


def get_watchlist(state):
    if not _logged_in(state):
        return "['Error: User not authenticated. Please log in to view the watchlist.']"
    return {"watchlist": list(state["watchlist"].keys())}


def add_to_watchlist(state, stock: str):
    _typed(str, stock)
    if not _logged_in(state):
        raise Unknown("no recording adds to the watchlist while logged out")
    if stock not in state["watchlist"]:
        if stock not in state["stocks"]:
            raise Unknown("no recording watches an unlisted stock")
        state["watchlist"][stock] = {"symbol": stock}
    return {"watchlist": list(state["watchlist"].keys())}


def remove_stock_from_watchlist(state, symbol: str):
    _typed(str, symbol)
    if not _logged_in(state):
        raise Unknown("no recording removes from the watchlist while logged out")
    if symbol not in state["watchlist"]:
        return {"error": f"Stock {symbol} not found in watchlist."}
    del state["watchlist"][symbol]
    return {"status": f"Stock {symbol} removed from watchlist successfully."}


# What replies show


def _shown(reply, field):
    return isinstance(reply.value, dict) and field in reply.value


@reveals("trading_get_login_status", "trading_login", "trading_logout")
def _login_shown(state, reply, args):
    if _shown(reply, "status"):
        status = reply.value["status"]
        if status in (True, "Logged in successfully"):
            state["session"].reveal_fields((), {"authenticated": True})
        elif status in (False, "Logged out successfully"):
            state["session"].reveal_fields((), {"authenticated": False})


@reveals("get_account_info", "fund_account", "withdraw_funds", "place_order", "get_watchlist")
def _login_implied(state, reply, args):
    if "User not authenticated" in reply.text:
        state["session"].reveal_fields((), {"authenticated": False})
    elif not reply.is_error:
        state["session"].reveal_fields((), {"authenticated": True})


@reveals("get_account_info")
def _account_shown(state, reply, args):
    if _shown(reply, "account_id"):
        state["account"].reveal(reply.value["account_id"], reply.value)
        state["account"].reveal_keys([reply.value["account_id"]])


@reveals("fund_account", "withdraw_funds")
def _balance_shown(state, reply, args):
    if _shown(reply, "new_balance"):
        for account in state["account"].known():
            state["account"].reveal_fields(account["account_id"], {"balance": reply.value["new_balance"]})


@reveals("get_transaction_history")
def _transactions_shown(state, reply, args):
    if _shown(reply, "transaction_history") and not args.get("start_date") and not args.get("end_date"):
        rows = reply.value["transaction_history"]
        for n, row in enumerate(rows, 1):
            state["transactions"].reveal(n, row | {"#": n})
        state["transactions"].reveal_keys(list(range(1, len(rows) + 1)))


@reveals("get_stock_info")
def _stock_shown(state, reply, args):
    if _shown(reply, "price"):
        state["stocks"].reveal(args["symbol"], reply.value | {"symbol": args["symbol"]})
    elif reply.is_error and "not found" in reply.text:
        state["stocks"].reveal_missing(args["symbol"])


@reveals("get_available_stocks")
def _sector_shown(state, reply, args):
    if _shown(reply, "stock_list"):
        state["sectors"].reveal(args["sector"], reply.value | {"sector": args["sector"]})


@reveals("get_symbol_by_name")
def _company_shown(state, reply, args):
    if _shown(reply, "symbol"):
        state["companies"].reveal(args["name"], reply.value | {"name": args["name"]})


@reveals("get_order_history")
def _orders_shown(state, reply, args):
    if _shown(reply, "history"):
        state["orders"].reveal_keys(reply.value["history"])


@reveals("get_order_details")
def _order_shown(state, reply, args):
    if _shown(reply, "id"):
        state["orders"].reveal(reply.value["id"], reply.value)
    elif "orders_id: [" in reply.text:
        state["orders"].reveal_keys([int(n) for n in re.findall(r"\d+", reply.text.split("orders_id: [")[1])])


@reveals("cancel_order")
def _cancel_shown(state, reply, args):
    if _shown(reply, "order_id"):
        state["orders"].reveal_fields(reply.value["order_id"], {"status": reply.value["status"]})
    elif "already completed" in reply.text:
        state["orders"].reveal_fields(args["order_id"], {"status": "Completed"})


@reveals("place_order")
def _new_order_shown(state, reply, args):
    if _shown(reply, "order_id"):
        new = reply.value
        state["orders"].reveal(
            new["order_id"],
            {
                "id": new["order_id"],
                "order_type": new["order_type"],
                "symbol": args["symbol"],
                "price": new["price"],
                "amount": new["amount"],
                "status": "Open",
            },
        )
        state["session"].reveal_fields((), {"order_counter": new["order_id"] + 1})


@reveals("get_watchlist", "add_to_watchlist")
def _watchlist_shown(state, reply, args):
    if _shown(reply, "watchlist"):
        for symbol in reply.value["watchlist"]:
            state["watchlist"].reveal(symbol, {"symbol": symbol})
        state["watchlist"].reveal_keys(reply.value["watchlist"])


@reveals("remove_stock_from_watchlist")
def _removal_shown(state, reply, args):
    if "removed from watchlist" in reply.text or "not found in watchlist" in reply.text:
        state["watchlist"].reveal_missing(args["symbol"])


# What an unanswered call may change


@touches("get_stock_info", "filter_stocks_by_price")
def _nothing(state, args):
    pass


@touches("trading_login", "trading_logout")
def _login_touched(state, args):
    state["session"].forget((), "authenticated")


@touches("fund_account", "withdraw_funds")
def _money_touched(state, args):
    state["account"].forget_all("balance")
    state["transactions"].may_grow()
    state["clock"].forget((), "used")


@touches("place_order")
def _orders_touched(state, args):
    state["orders"].may_grow()
    state["session"].forget((), "order_counter")
