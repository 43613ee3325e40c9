# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A trading system: one account, its orders, a watchlist and fixed stock quotes."""

import datetime
import json
import re

from nextstate import Observation, Table, Unknown, reveals, touches

# The clock stands still. The first transaction of an episode always gets this stamp.
_FIRST_STAMP = "2024-09-02 05:40:15"
# Transactions from before this day are the starting ledger, which no tool changes.
_TODAY = "2024-09-01"
_QUOTE = ["price", "percent_change", "volume", "MA(5)", "MA(20)"]

tables = {
    "session": Table(rows=[{"status": False}], fields=["status"]),
    "logins": Table(key=("username", "password"), fields=["username", "password"]),
    "account": Table(fields=["account_id", "balance", "binding_card"]),
    "orders": Table(key="id", fields=["id", "order_type", "symbol", "price", "amount", "status"]),
    "stocks": Table(key="symbol", fields=["symbol"] + _QUOTE),
    "companies": Table(key="name", fields=["name", "symbol"]),
    "sectors": Table(key="sector", fields=["sector", "stock_list"]),
    "watchlist": Table(fields=["watchlist"]),
    "current_time": Table(fields=["current_time"]),
    "old_ledger": Table(fields=["entries"]),
    "new_ledger": Table(rows=[{"entries": []}], fields=["entries"]),
}


def _logged_in(state):
    return state["session"][()]["status"]


def _need_login(state):
    if not _logged_in(state):
        raise Unknown("no recording makes this call while logged out")


def _refuse_login(what):
    return {"error": f"User not authenticated. Please log in to {what}."}


def _number(value):
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        raise Unknown("an argument is not a number")


def _whole(value):
    if isinstance(value, bool) or not isinstance(value, int):
        raise Unknown("an argument is not an integer")


def _ok(reply):
    return not reply.is_error and isinstance(reply.value, dict)


# Session


def trading_get_login_status(state):
    return {"status": _logged_in(state)}


def trading_login(state, username: str, password: str):
    if _logged_in(state):
        raise Unknown("no recording logs in twice")
    if (username, password) not in state["logins"]:
        raise Unknown("no recording uses these credentials")
    state["session"][()] = {"status": True}
    return {"status": "Logged in successfully"}


def trading_logout(state):
    _need_login(state)
    state["session"][()] = {"status": False}
    return {"status": "Logged out successfully"}


@reveals("trading_get_login_status")
def _status_shown(state, reply, args):
    if _ok(reply):
        state["session"].reveal((), {"status": reply.value["status"]})


@reveals("trading_login")
def _login_shown(state, reply, args):
    if _ok(reply) and reply.value.get("status") == "Logged in successfully":
        state["session"].reveal((), {"status": True})
        user, password = args["username"], args["password"]
        state["logins"].reveal((user, password), {"username": user, "password": password})


@reveals("trading_logout")
def _logout_shown(state, reply, args):
    if _ok(reply):
        state["session"].reveal((), {"status": False})


@touches("trading_login")
def _login_touches(state, args):
    if not (state["session"].knows((), "status") and _logged_in(state)):
        state["session"].forget((), "status")


@touches("trading_logout")
def _logout_touches(state, args):
    if not (state["session"].knows((), "status") and not _logged_in(state)):
        state["session"].forget((), "status")


@reveals("get_account_info", "fund_account", "place_order", "get_watchlist")
def _guard_shown(state, reply, args):
    if "User not authenticated" in reply.text:
        state["session"].reveal((), {"status": False})
    elif _ok(reply):
        state["session"].reveal((), {"status": True})


# Money


def get_account_info(state):
    if not _logged_in(state):
        return _refuse_login("view account information")
    account = state["account"][()]
    return {f: account[f] for f in ["account_id", "balance", "binding_card"]}


def _book(state, kind, amount, change):
    account = state["account"][()]
    balance = account["balance"] + change
    state["account"][()] = account | {"balance": balance}
    if state["new_ledger"].knows((), "entries"):
        entries = state["new_ledger"][()]["entries"]
        if entries:  # No recording shows the stamp of a second transaction.
            state["new_ledger"].forget((), "entries")
        else:
            state["new_ledger"][()] = {"entries": [{"type": kind, "amount": amount, "timestamp": _FIRST_STAMP}]}
    return balance


def fund_account(state, amount: float):
    _number(amount)
    if not _logged_in(state):
        return _refuse_login("fund the account")
    if amount <= 0:
        raise Unknown("no recording funds with an amount that is not positive")
    return {"status": "Account funded successfully", "new_balance": _book(state, "deposit", amount, amount)}


def withdraw_funds(state, amount: float):
    _number(amount)
    _need_login(state)
    if amount <= 0:
        return {"error": "Transaction amount must be positive."}
    if amount > state["account"][()]["balance"]:
        return {"error": "Insufficient funds for withdrawal."}
    return {"status": "Withdrawal successful", "new_balance": _book(state, "withdrawal", amount, -amount)}


def _day(text):
    if not isinstance(text, str) or not re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        raise Unknown("no recording has a date in another format")
    try:
        datetime.date(int(text[:4]), int(text[5:7]), int(text[8:]))
    except ValueError:
        raise Unknown("no recording has an impossible date")
    return text


def get_transaction_history(state, start_date=None, end_date=None):
    _need_login(state)
    start = "0000" if start_date is None else _day(start_date)
    end = "9999" if end_date is None else _day(end_date)
    entries = []
    if start < _TODAY:
        entries = entries + state["old_ledger"][()]["entries"]
    if end >= _TODAY:
        entries = entries + state["new_ledger"][()]["entries"]
    if any(e["timestamp"][:10] == end for e in entries):
        raise Unknown("no recording shows whether the end date is included")
    return {"transaction_history": [e for e in entries if start <= e["timestamp"][:10] <= end]}


@reveals("get_account_info")
def _account_shown(state, reply, args):
    if _ok(reply):
        state["account"].reveal((), reply.value)


@reveals("fund_account", "withdraw_funds")
def _balance_shown(state, reply, args):
    if _ok(reply) and "new_balance" in reply.value:
        state["account"].reveal_fields((), {"balance": reply.value["new_balance"]})


@reveals("get_transaction_history")
def _ledger_shown(state, reply, args):
    if not _ok(reply) or "transaction_history" not in reply.value or args.get("end_date"):
        return
    entries = reply.value["transaction_history"]
    start = args.get("start_date")
    if not start:
        state["old_ledger"].reveal((), {"entries": [e for e in entries if e["timestamp"] < _TODAY]})
    if not start or start <= _TODAY:
        state["new_ledger"].reveal((), {"entries": [e for e in entries if e["timestamp"] >= _TODAY]})


@touches("fund_account", "withdraw_funds")
def _money_touches(state, args):
    state["account"].forget((), "balance")
    state["new_ledger"].forget((), "entries")


# Orders


def get_order_history(state):
    _need_login(state)
    return {"history": list(state["orders"].keys())}


def get_order_details(state, order_id: int):
    _whole(order_id)
    _need_login(state)
    if order_id not in state["orders"]:
        ids = list(state["orders"].keys())
        return {"error": f"Order with ID {order_id} not found.Here is the list of orders_id: {ids}"}
    order = state["orders"][order_id]
    return {f: order[f] for f in ["id", "order_type", "symbol", "price", "amount", "status"]}


def cancel_order(state, order_id: int):
    _whole(order_id)
    _need_login(state)
    if order_id not in state["orders"]:
        raise Unknown("no recording cancels a missing order")
    order = state["orders"][order_id]
    if order["status"] == "Completed":
        return {"error": f"Can't cancel order {order_id}. Order is already completed."}
    state["orders"][order_id] = order | {"status": "Cancelled"}
    return {"order_id": order_id, "status": "Cancelled"}


def place_order(state, order_type: str, symbol: str, price: float, amount: int):
    _number(price)
    _whole(amount)
    if not _logged_in(state):
        return _refuse_login("place an order")
    if symbol not in state["stocks"]:
        raise Unknown("no recording orders a missing stock")
    if price <= 0 or amount <= 0:
        return {"error": "Price and amount must be positive values."}
    if order_type not in ("Buy", "Sell"):
        raise Unknown("no recording has another order type")
    if order_type == "Buy" and price * amount > state["account"][()]["balance"]:
        raise Unknown("no recording buys for more than the balance")
    new = max(state["orders"].keys()) + 1
    state["orders"][new] = {
        "id": new,
        "order_type": order_type,
        "symbol": symbol,
        "price": price,
        "amount": amount,
        "status": "Open",
    }
    return {"order_id": new, "order_type": order_type, "status": "Pending", "price": price, "amount": amount}


@reveals("get_order_history")
def _history_shown(state, reply, args):
    if _ok(reply) and "history" in reply.value:
        state["orders"].reveal_keys(reply.value["history"])


@reveals("get_order_details")
def _order_shown(state, reply, args):
    if _ok(reply):
        state["orders"].reveal(args["order_id"], reply.value)
        return
    found = re.search(r"list of orders_id: (\[[0-9, ]*\])", reply.text)
    if found:
        state["orders"].reveal_keys(json.loads(found.group(1)))


@reveals("cancel_order")
def _cancel_shown(state, reply, args):
    if _ok(reply):
        state["orders"].reveal_fields(args["order_id"], {"status": "Cancelled"})
    elif "already completed" in reply.text:
        state["orders"].reveal_fields(args["order_id"], {"status": "Completed"})


@reveals("place_order")
def _placed_shown(state, reply, args):
    if _ok(reply):
        v = reply.value
        state["orders"].reveal(
            v["order_id"],
            {
                "id": v["order_id"],
                "order_type": v["order_type"],
                "symbol": args["symbol"],
                "price": v["price"],
                "amount": v["amount"],
                "status": "Open",
            },
        )


@touches("cancel_order")
def _cancel_touches(state, args):
    orders, key = state["orders"], args.get("order_id")
    if not orders.knows(key) or key in orders:
        orders.forget(key, "status")


@touches("place_order")
def _place_touches(state, args):
    state["orders"].may_grow()


# Market


def get_current_time(state):
    return {"current_time": state["current_time"][()]["current_time"]}


def get_stock_info(state, symbol: str):
    if symbol not in state["stocks"]:
        return {"error": f"Stock with symbol '{symbol}' not found."}
    stock = state["stocks"][symbol]
    return {f: stock[f] for f in _QUOTE}


def get_symbol_by_name(state, name: str):
    return {"symbol": state["companies"][name]["symbol"]}


def get_available_stocks(state, sector: str):
    return {"stock_list": state["sectors"][sector]["stock_list"]}


def filter_stocks_by_price(state, stocks: list, min_price: float, max_price: float):
    _number(min_price)
    _number(max_price)
    if not isinstance(stocks, list):
        raise Unknown("stocks is not a list")
    found = []
    for symbol in stocks:
        if symbol not in state["stocks"]:
            if min_price <= 0:
                raise Unknown("a missing stock may count as priced at 0")
        elif min_price <= state["stocks"][symbol]["price"] <= max_price:
            found.append(symbol)
    return {"filtered_stocks": found}


def notify_price_change(state, stocks: list, threshold: float):
    _number(threshold)
    if not isinstance(stocks, list):
        raise Unknown("stocks is not a list")
    moved = []
    for symbol in stocks:
        if symbol in state["stocks"]:
            change = abs(state["stocks"][symbol]["percent_change"])
            if change == threshold:
                raise Unknown("no recording has a change equal to the threshold")
            if change > threshold:
                moved.append(symbol)
    if not moved:
        return {"notification": "No significant price changes in the selected stocks."}
    return {"notification": f"Stocks {', '.join(moved)} have significant price changes."}


@reveals("get_current_time")
def _time_shown(state, reply, args):
    if _ok(reply):
        state["current_time"].reveal((), reply.value)


@reveals("get_stock_info")
def _stock_shown(state, reply, args):
    if _ok(reply):
        state["stocks"].reveal(args["symbol"], {"symbol": args["symbol"]} | reply.value)
    elif "not found" in reply.text:
        state["stocks"].reveal_missing(args["symbol"])


@reveals("get_symbol_by_name")
def _symbol_shown(state, reply, args):
    if _ok(reply):
        state["companies"].reveal(args["name"], {"name": args["name"]} | reply.value)


@reveals("get_available_stocks")
def _sector_shown(state, reply, args):
    if _ok(reply):
        state["sectors"].reveal(args["sector"], {"sector": args["sector"]} | reply.value)


@touches("get_stock_info", "filter_stocks_by_price")
def _reads_only(state, args):
    pass


# Watchlist


def get_watchlist(state):
    if not _logged_in(state):
        return "['Error: User not authenticated. Please log in to view the watchlist.']"
    return {"watchlist": state["watchlist"][()]["watchlist"]}


def add_to_watchlist(state, stock: str):
    _need_login(state)
    symbols = state["watchlist"][()]["watchlist"]
    if stock not in symbols:
        if stock not in state["stocks"]:
            raise Unknown("no recording watches a missing stock")
        symbols = symbols + [stock]
        state["watchlist"][()] = {"watchlist": symbols}
    return {"watchlist": symbols}


def remove_stock_from_watchlist(state, symbol: str):
    _need_login(state)
    symbols = state["watchlist"][()]["watchlist"]
    if symbol not in symbols:
        return {"error": f"Stock {symbol} not found in watchlist."}
    state["watchlist"][()] = {"watchlist": [s for s in symbols if s != symbol]}
    return {"status": f"Stock {symbol} removed from watchlist successfully."}


@reveals("get_watchlist", "add_to_watchlist")
def _watchlist_shown(state, reply, args):
    if _ok(reply) and "watchlist" in reply.value:
        state["watchlist"].reveal((), {"watchlist": reply.value["watchlist"]})
