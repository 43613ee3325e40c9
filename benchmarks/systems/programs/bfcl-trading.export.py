# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A trading system. AGENTS.md describes the interface."""

import datetime
import re

from nextstate import Table, Unknown, reveals, touches

tables = {
    "stocks": Table(key="symbol"),
    "orders": Table(key="id"),
    "watchlist": Table(key="symbol"),
    "transactions": Table(key="#", fields=["type", "amount", "timestamp"]),
    "account": Table(),
    "session": Table(),
    # Not in the export: filled from replies.
    "companies": Table(key="name", complete=False),
    "sectors": Table(key="sector", complete=False),
    # Whether this episode has made a transaction yet.
    "clock": Table(rows=[{"used": False}]),
}

# An episode's first transaction always has this time. No recording makes a second.
_FIRST_TIMESTAMP = "2024-09-02 05:40:15"


def _set(state, table, fields):
    state[table][()] = state[table][()] | fields


def _logged_in(state):
    return state["session"][()]["authenticated"]


def _need_login(state):
    if not _logged_in(state):
        raise Unknown("no recording makes this call while logged out")


def _login_error(action):
    return {"error": f"User not authenticated. Please log in to {action}."}


def _need_open_market(state):
    if state["session"][()]["market_status"] != "Open":
        raise Unknown("no recording has a closed market")


def _typed(value, *types):
    if isinstance(value, bool) or not isinstance(value, types):
        raise Unknown("an argument has an unexpected type")


def _transact(state, kind, amount, change):
    balance = state["account"][()]["balance"] + change
    _set(state, "account", {"balance": balance})
    key = len(state["transactions"]) + 1
    state["transactions"][key] = {"#": key, "type": kind, "amount": amount, "timestamp": _FIRST_TIMESTAMP}
    if not state["clock"].knows((), "used") or state["clock"][()]["used"]:
        state["transactions"].forget(key, "timestamp")
    state["clock"][()] = {"used": True}
    return balance


def _midnight(date):
    _typed(date, str)
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", date):
        raise Unknown("no recording has a malformed date")
    try:
        datetime.date(int(date[:4]), int(date[5:7]), int(date[8:]))
    except ValueError:
        raise Unknown("no recording has an impossible date")
    return date + " 00:00:00"


# Session


def trading_login(state, username: str, password: str):
    if _logged_in(state):
        raise Unknown("no recording logs in twice")
    if (username, password) != ("ana", "ana-pass"):
        raise Unknown("no recording uses other credentials")
    _set(state, "session", {"authenticated": True})
    return {"status": "Logged in successfully"}


def trading_logout(state):
    _need_login(state)
    _set(state, "session", {"authenticated": False})
    return {"status": "Logged out successfully"}


def trading_get_login_status(state):
    return {"status": _logged_in(state)}


def get_current_time(state):
    return {"current_time": "10:30 AM"}


# Account


def get_account_info(state):
    if not _logged_in(state):
        return _login_error("view account information")
    return state["account"][()]


def fund_account(state, amount: float):
    _typed(amount, int, float)
    if not _logged_in(state):
        return _login_error("fund the account")
    if amount <= 0:
        raise Unknown("no recording funds a non-positive amount")
    return {"status": "Account funded successfully", "new_balance": _transact(state, "deposit", amount, amount)}


def withdraw_funds(state, amount: float):
    _typed(amount, int, float)
    _need_login(state)
    _need_open_market(state)
    if amount <= 0:
        return {"error": "Transaction amount must be positive."}
    if amount > state["account"][()]["balance"]:
        return {"error": "Insufficient funds for withdrawal."}
    return {"status": "Withdrawal successful", "new_balance": _transact(state, "withdrawal", amount, -amount)}


def get_transaction_history(state, start_date=None, end_date=None):
    _need_login(state)
    start = None if start_date is None else _midnight(start_date)
    end = None if end_date is None else _midnight(end_date)
    history = []
    for row in state["transactions"].values():
        time = row["timestamp"]
        if start and time < start:
            continue
        if end and time > end:
            if time[:10] == end_date:
                raise Unknown("no recording shows whether the end date is included")
            continue
        history.append({"type": row["type"], "amount": row["amount"], "timestamp": time})
    return {"transaction_history": history}


# Stocks


def get_stock_info(state, symbol: str):
    _typed(symbol, str)
    if symbol not in state["stocks"]:
        return {"error": f"Stock with symbol '{symbol}' not found."}
    stock = state["stocks"][symbol]
    return {field: stock[field] for field in ("price", "percent_change", "volume", "MA(5)", "MA(20)")}


def get_symbol_by_name(state, name: str):
    _typed(name, str)
    return {"symbol": state["companies"][name]["symbol"]}


def get_available_stocks(state, sector: str):
    _typed(sector, str)
    return {"stock_list": state["sectors"][sector]["symbols"]}


def filter_stocks_by_price(state, stocks: list, min_price: float, max_price: float):
    _typed(stocks, list)
    _typed(min_price, int, float)
    _typed(max_price, int, float)
    found = []
    for symbol in stocks:
        _typed(symbol, str)
        if symbol in state["stocks"]:
            if min_price <= state["stocks"][symbol]["price"] <= max_price:
                found.append(symbol)
        elif min_price <= 0:
            raise Unknown("an unlisted stock may count as costing nothing")
    return {"filtered_stocks": found}


def notify_price_change(state, stocks: list, threshold: float):
    _typed(stocks, list)
    _typed(threshold, int, float)
    changed = []
    for symbol in stocks:
        _typed(symbol, str)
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
    _need_login(state)
    return {"history": list(state["orders"].keys())}


def get_order_details(state, order_id: int):
    _typed(order_id, int)
    _need_login(state)
    if order_id not in state["orders"]:
        ids = list(state["orders"].keys())
        return {"error": f"Order with ID {order_id} not found.Here is the list of orders_id: {ids}"}
    return state["orders"][order_id]


def place_order(state, order_type: str, symbol: str, price: float, amount: int):
    _typed(symbol, str)
    _typed(price, int, float)
    _typed(amount, int)
    if not _logged_in(state):
        return _login_error("place an order")
    _need_open_market(state)
    if symbol not in state["stocks"] or order_type not in ("Buy", "Sell"):
        raise Unknown("no recording has an unlisted stock or another order type")
    if price <= 0 or amount <= 0:
        return {"error": "Price and amount must be positive values."}
    if order_type == "Buy" and price * amount > state["account"][()]["balance"]:
        raise Unknown("no recording buys for more than the balance")
    id = state["session"][()]["order_counter"]
    _set(state, "session", {"order_counter": id + 1})
    order = {"order_type": order_type, "price": price, "amount": amount}
    state["orders"][id] = order | {"id": id, "symbol": symbol, "status": "Open"}
    return order | {"order_id": id, "status": "Pending"}


def cancel_order(state, order_id: int):
    _typed(order_id, int)
    _need_login(state)
    if order_id not in state["orders"]:
        raise Unknown("no recording cancels a missing order")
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
    _typed(stock, str)
    _need_login(state)
    if stock not in state["stocks"]:
        raise Unknown("no recording watches an unlisted stock")
    if stock not in state["watchlist"]:
        state["watchlist"][stock] = {"symbol": stock}
    return {"watchlist": list(state["watchlist"].keys())}


def remove_stock_from_watchlist(state, symbol: str):
    _typed(symbol, str)
    _need_login(state)
    if symbol not in state["watchlist"]:
        return {"error": f"Stock {symbol} not found in watchlist."}
    del state["watchlist"][symbol]
    return {"status": f"Stock {symbol} removed from watchlist successfully."}


# What replies show


def _has(reply, field):
    return isinstance(reply.value, dict) and field in reply.value


@reveals("trading_login", "trading_logout", "trading_get_login_status")
def _session_shown(state, reply, args):
    if _has(reply, "status"):
        status = reply.value["status"]
        if status in (True, "Logged in successfully"):
            state["session"].reveal_fields((), {"authenticated": True})
        elif status in (False, "Logged out successfully"):
            state["session"].reveal_fields((), {"authenticated": False})


@reveals(
    "get_account_info",
    "fund_account",
    "withdraw_funds",
    "get_transaction_history",
    "get_order_history",
    "place_order",
    "get_watchlist",
    "remove_stock_from_watchlist",
)
def _logged_out_shown(state, reply, args):
    if "User not authenticated" in reply.text:
        state["session"].reveal_fields((), {"authenticated": False})


@reveals("get_account_info", "fund_account", "withdraw_funds")
def _account_shown(state, reply, args):
    if _has(reply, "account_id"):
        state["account"].reveal((), reply.value)
    elif _has(reply, "new_balance"):
        state["account"].reveal_fields((), {"balance": reply.value["new_balance"]})


@reveals("get_transaction_history")
def _transactions_shown(state, reply, args):
    if _has(reply, "transaction_history") and not args.get("start_date") and not args.get("end_date"):
        rows = reply.value["transaction_history"]
        state["transactions"].reveal_keys(list(range(1, len(rows) + 1)))
        for i, row in enumerate(rows):
            state["transactions"].reveal(i + 1, row | {"#": i + 1})


@reveals("get_stock_info")
def _stock_shown(state, reply, args):
    if _has(reply, "price"):
        state["stocks"].reveal(args["symbol"], reply.value | {"symbol": args["symbol"]})
    elif "not found" in reply.text:
        state["stocks"].reveal_missing(args["symbol"])


@reveals("get_symbol_by_name")
def _company_shown(state, reply, args):
    if _has(reply, "symbol"):
        state["companies"].reveal(args["name"], {"name": args["name"], "symbol": reply.value["symbol"]})


@reveals("get_available_stocks")
def _sector_shown(state, reply, args):
    if _has(reply, "stock_list"):
        state["sectors"].reveal(args["sector"], {"sector": args["sector"], "symbols": reply.value["stock_list"]})


@reveals("get_order_history")
def _orders_shown(state, reply, args):
    if _has(reply, "history"):
        state["orders"].reveal_keys(reply.value["history"])


@reveals("get_order_details", "cancel_order")
def _order_shown(state, reply, args):
    if _has(reply, "id"):
        state["orders"].reveal(args["order_id"], reply.value)
    elif _has(reply, "status"):
        state["orders"].reveal_fields(args["order_id"], {"status": reply.value["status"]})
    elif "already completed" in reply.text:
        state["orders"].reveal_fields(args["order_id"], {"status": "Completed"})
    elif "list of orders_id: " in reply.text:
        ids = re.findall(r"\d+", reply.text.split("list of orders_id: ")[1])
        state["orders"].reveal_keys([int(id) for id in ids])


@reveals("place_order")
def _order_placed(state, reply, args):
    if _has(reply, "order_id"):
        id = reply.value["order_id"]
        order = {field: reply.value[field] for field in ("order_type", "price", "amount")}
        state["orders"].reveal(id, order | {"id": id, "symbol": args["symbol"], "status": "Open"})
        state["session"].reveal_fields((), {"order_counter": id + 1})


@reveals("get_watchlist", "add_to_watchlist")
def _watchlist_shown(state, reply, args):
    if _has(reply, "watchlist"):
        state["watchlist"].reveal_keys(reply.value["watchlist"])
        for symbol in reply.value["watchlist"]:
            state["watchlist"].reveal(symbol, {"symbol": symbol})


@reveals("remove_stock_from_watchlist")
def _unwatched(state, reply, args):
    if _has(reply, "status") or "not found in watchlist" in reply.text:
        state["watchlist"].reveal_missing(args["symbol"])


# What unanswered calls may change


@touches("get_stock_info", "filter_stocks_by_price")
def _reads_only(state, args):
    pass


@touches("trading_login")
def _login_touches(state, args):
    if not (state["session"].knows((), "authenticated") and _logged_in(state)):
        state["session"].forget((), "authenticated")


@touches("trading_logout")
def _logout_touches(state, args):
    if not state["session"].knows((), "authenticated"):
        state["session"].forget((), "authenticated")


@touches("fund_account", "withdraw_funds")
def _money_touches(state, args):
    if state["session"].knows((), "authenticated") and not _logged_in(state):
        return
    amount = args.get("amount")
    if isinstance(amount, (int, float)) and amount < 0:
        return
    state["account"].forget((), "balance")
    state["transactions"].may_grow()
    state["clock"].forget((), "used")


@touches("place_order")
def _place_touches(state, args):
    state["orders"].may_grow()
    state["session"].forget((), "order_counter")


@touches("cancel_order")
def _cancel_touches(state, args):
    id = args.get("order_id")
    if not isinstance(id, int):
        state["orders"].forget_all("status")
    elif state["orders"].known(id=id):
        state["orders"].forget(id, "status")
