"""BFCL's TradingBot, with all of its tools.

Its clock stands still. A transaction's time is drawn within the next day, by a generator with a fixed seed.
Company names and sectors are in its code, and so not in the export.
"""

from benchmarks.systems.bfcl import BfclEnvironment
from benchmarks.systems.scripted import scripted_system, sometimes
from nextstate.core.values import seeded

COMPANIES = {
    "Apple": "AAPL",
    "Google": "GOOG",
    "Tesla": "TSLA",
    "Microsoft": "MSFT",
    "Nvidia": "NVDA",
    "Zeta Corp": "ZETA",
    "Omega Industries": "OMEG",
    "Neptune Systems": "NEPT",
}
SYMBOLS = list(COMPANIES.values())
LOG_IN = ("trading_login", {"username": "ana", "password": "ana-pass"})


def export():
    draw = seeded(0, "bfcl-trading")
    stocks = []
    for symbol in SYMBOLS:
        price = round(draw.uniform(20, 600), 2)
        stock = {
            "symbol": symbol,
            "price": price,
            "percent_change": round(draw.uniform(-3, 3), 2),
            "volume": round(draw.uniform(0.5, 4), 3),
            "MA(5)": round(price * draw.uniform(0.98, 1.02), 2),
            "MA(20)": round(price * draw.uniform(0.95, 1.05), 2),
        }
        stocks.append(stock)
    orders = []
    for number, status in enumerate(["Completed", "Open", "Completed", "Cancelled", "Pending", "Open"], start=501):
        stock = draw.choice(stocks)
        order = {"id": number, "order_type": draw.choice(["Buy", "Sell"]), "symbol": stock["symbol"]}
        orders.append(order | {"price": stock["price"], "amount": draw.randint(1, 12), "status": status})
    return {
        "stocks": stocks,
        "orders": orders,
        "watchlist": [{"symbol": symbol} for symbol in ("NVDA", "TSLA", "ZETA")],
        "transactions": [
            {"type": "deposit", "amount": 9000.0, "timestamp": "2024-07-03 09:15:00"},
            {"type": "withdrawal", "amount": 1000.0, "timestamp": "2024-08-12 14:40:00"},
        ],
        "account": {"account_id": 20417, "balance": 8000.0, "binding_card": 4000123412341234},
        "session": {"authenticated": False, "market_status": "Open", "order_counter": 507},
    }


def make_environment():
    state = export()
    stocks = {}
    for stock in state["stocks"]:
        symbol = stock.pop("symbol")
        stocks[symbol] = stock
    scenario = {
        "stocks": stocks,
        "orders": {order["id"]: order for order in state["orders"]},
        "watch_list": [row["symbol"] for row in state["watchlist"]],
        "transaction_history": state["transactions"],
        "account_info": state["account"],
    }
    return BfclEnvironment("TradingBot", scenario | state["session"])


def place(kind, symbol, price, amount):
    return "place_order", {"order_type": kind, "symbol": symbol, "price": price, "amount": amount}


def quote(symbol):
    return "get_stock_info", {"symbol": symbol}


def details(order):
    return "get_order_details", {"order_id": order}


def cancel(order):
    return "cancel_order", {"order_id": order}


def buy_shares(draw):
    """Buy shares in a company."""
    name = draw.choice(sorted(COMPANIES))
    symbol = COMPANIES[name]
    yield "get_symbol_by_name", {"name": name}
    stock = yield quote(symbol)
    if sometimes(draw):
        yield place("Buy", symbol, stock["price"], 5)
    yield LOG_IN
    if sometimes(draw):
        yield place("Buy", symbol, stock["price"], draw.choice([0, 500, 1000]))
    order = yield place("Buy", symbol, stock["price"], draw.randint(1, 10))
    yield details(order["order_id"])
    yield "get_account_info", {}


def cancel_an_order(draw):
    """Cancel an order."""
    yield "trading_get_login_status", {}
    yield LOG_IN
    reply = yield "get_order_history", {}
    order = draw.choice(reply["history"])
    if sometimes(draw):
        yield draw.choice([details(order + 100), cancel(order + 100)])
    yield details(order)
    yield cancel(order)
    yield details(order)


def deposit_money(draw):
    """Pay money in."""
    amount = draw.randint(1, 40) * 50.0
    if sometimes(draw, 0.7):
        yield draw.choice([("get_account_info", {}), ("fund_account", {"amount": amount})])
    yield LOG_IN
    yield "get_account_info", {}
    yield "fund_account", {"amount": amount}
    yield "get_account_info", {}
    yield "get_transaction_history", {}
    yield "trading_logout", {}


def withdraw_money(draw):
    """Take money out."""
    yield "get_current_time", {}
    yield LOG_IN
    if sometimes(draw, 0.8):
        yield "withdraw_funds", {"amount": draw.choice([-100.0, 9000.0, 20000.0])}
    yield "get_account_info", {}
    yield "withdraw_funds", {"amount": draw.randint(1, 40) * 50.0}
    yield "get_transaction_history", {"start_date": draw.choice(["2024-08-01", "2024-09-01"])}
    yield "trading_logout", {}
    yield "trading_get_login_status", {}


def edit_the_watchlist(draw):
    """Watch one stock and stop watching another."""
    added, removed = draw.sample(SYMBOLS, 2)
    if sometimes(draw, 0.4):
        yield "get_watchlist", {}
    yield LOG_IN
    yield "get_watchlist", {}
    yield quote(added)
    yield "add_to_watchlist", {"stock": added}
    yield "remove_stock_from_watchlist", {"symbol": removed}
    yield "get_watchlist", {}


def screen_a_sector(draw):
    """Look for stocks in a sector."""
    reply = yield "get_available_stocks", {"sector": draw.choice(["Technology", "Automobile"])}
    stocks = reply["stock_list"]
    yield "filter_stocks_by_price", {"stocks": stocks, "min_price": 10.0, "max_price": draw.randint(2, 12) * 50.0}
    yield "notify_price_change", {"stocks": stocks, "threshold": draw.choice([0.5, 1.5, 2.5])}
    for symbol in draw.sample(stocks, 3):
        yield quote(symbol)


def reprice_an_order(draw):
    """Replace an open order by one at a better price."""
    old = yield details(draw.choice([502, 505, 506]))
    yield cancel(old["id"])
    replacement = place(old["order_type"], old["symbol"], round(old["price"] * draw.uniform(0.9, 1), 2), old["amount"])
    if sometimes(draw, 0.8):
        yield replacement
    yield LOG_IN
    order = yield replacement
    yield "get_order_history", {}
    yield details(order["order_id"])
    yield details(old["id"])


def fund_a_purchase(draw):
    """Pay in what a large purchase lacks, and make it."""
    symbol = draw.choice(SYMBOLS)
    yield LOG_IN
    stock = yield quote(symbol)
    amount = int(draw.randint(9000, 12000) / stock["price"])
    yield place("Buy", symbol, stock["price"], amount)
    account = yield "get_account_info", {}
    yield "fund_account", {"amount": round(stock["price"] * amount - account["balance"]) + 100.0}
    yield place("Buy", symbol, stock["price"], amount)
    yield "add_to_watchlist", {"stock": symbol}
    yield "get_account_info", {}


def sell_what_is_watched(draw):
    """Sell two watched stocks, and stop watching them."""
    yield LOG_IN
    reply = yield "get_watchlist", {}
    yield "notify_price_change", {"stocks": reply["watchlist"], "threshold": draw.choice([1.0, 2.0])}
    for symbol in draw.sample(reply["watchlist"], 2):
        stock = yield quote(symbol)
        if sometimes(draw):
            yield place("Sell", symbol.lower(), stock["price"], 10)
        yield place("Sell", symbol, stock["price"], draw.randint(5, 60))
        yield "remove_stock_from_watchlist", {"symbol": symbol}
    yield "get_watchlist", {}
    yield "get_order_history", {}


def empty_the_account(draw):
    """Cancel orders and withdraw everything."""
    yield LOG_IN
    reply = yield "get_order_history", {}
    for order in draw.sample(reply["history"], 3):
        yield cancel(order)
    first = draw.randint(10, 70) * 100.0
    reply = yield "withdraw_funds", {"amount": first}
    if sometimes(draw, 0.4):
        yield "withdraw_funds", {"amount": 8000.0}
    yield "withdraw_funds", {"amount": reply["new_balance"]}
    yield "get_transaction_history", {"start_date": "2024-07-15", "end_date": "2024-12-31"}
    yield "get_account_info", {}
    yield "trading_logout", {}


def watch_named_companies(draw):
    """Watch some companies from the news, and see which are affordable."""
    for name in draw.sample([*COMPANIES, "Amazon", "Gorilla", "Initech"], 3):
        reply = yield "get_symbol_by_name", {"name": name}
        yield quote(reply["symbol"])
        watched = yield "add_to_watchlist", {"stock": reply["symbol"]}
    limits = {"min_price": draw.choice([0.0, 50.0]), "max_price": draw.randint(15, 45) * 10.0}
    yield "filter_stocks_by_price", {"stocks": watched["watchlist"]} | limits
    if sometimes(draw):
        yield "remove_stock_from_watchlist", {"symbol": watched["watchlist"][0]}


SYSTEM = scripted_system(
    "bfcl-trading",
    make_environment,
    [buy_shares, cancel_an_order, deposit_money, withdraw_money, edit_the_watchlist, screen_a_sector],
    [reprice_an_order, fund_a_purchase, sell_what_is_watched, empty_the_account, watch_named_companies],
    export,
)
