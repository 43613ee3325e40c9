# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""An airline's booking system. AGENTS.md describes the interface."""

import re

from nextstate import Observation, Table, Unknown, reveals, touches

# `exact` on a user or a departure is forgotten when a write's effect on balances or seats is not
# settled by the recordings. The stored numbers are then lower bounds, fit for checks but not for showing.
tables = {
    "reservations": Table(key="reservation_id"),
    "users": Table(key="user_id"),
    "accounts": Table(key="user_id", fields=["user_id", "exact"]),
    "schedule": Table(key="flight_number", fields=["flight_number", "origin", "destination", "departs", "arrives"]),
    "departures": Table(
        key=("flight_number", "date"), fields=["flight_number", "date", "status", "prices", "seats", "exact"]
    ),
    "routes": Table(key=("origin", "destination"), fields=["origin", "destination", "numbers"]),
    "connections": Table(key=("origin", "destination"), fields=["origin", "destination", "pairs"]),
    "session": Table(rows=[{"booked": 0}]),
}

NOW = "2024-05-15T15:00:00"
FIRST, LAST = "2024-05-16", "2024-05-30"  # every flight is on sale on each of these days
NEW_IDS = ["HATHAT", "HATHAU", "HATHAV"]
CERTIFICATE = "certificate_3221322"
CABINS = ["basic_economy", "economy", "business"]
BAG_FEE, INSURANCE_FEE = 50, 30


def _need(condition, why):
    if not condition:
        raise Unknown(why)


def _whole(n):
    _need(isinstance(n, (int, float)) and not isinstance(n, bool) and n == int(n) and n >= 0, "not a whole number")
    return int(n)


def _on_sale(date):
    return isinstance(date, str) and bool(re.fullmatch(r"2024-05-\d\d", date)) and FIRST <= date <= LAST


def _second_date(state, first, date):
    if "+1" in state["schedule"][first]["arrives"]:
        return date[:8] + str(int(date[8:]) + 1)
    return date


def _reservation(state, reservation_id):
    _need(reservation_id in state["reservations"], "no recording names a missing reservation")
    return state["reservations"][reservation_id]


def _user(state, user_id):
    _need(user_id in state["users"], "no recording names a missing user")
    return state["users"][user_id]


def _passengers(passengers):
    _need(isinstance(passengers, list) and passengers, "no passengers")
    for p in passengers:
        _need(isinstance(p, dict) and sorted(p.keys()) == ["dob", "first_name", "last_name"], "odd passenger")
    return passengers


def _offer(state, number, date, shown_date):
    flight = state["schedule"][number]
    day = state["departures"][(number, date)]
    _need(day["exact"], "seats may have changed")
    return {
        "flight_number": number,
        "origin": flight["origin"],
        "destination": flight["destination"],
        "status": "available",
        "scheduled_departure_time_est": flight["departs"],
        "scheduled_arrival_time_est": flight["arrives"],
        "date": shown_date,
        "available_seats": day["seats"],
        "prices": day["prices"],
    }


def _leg(state, wanted, cabin, count):
    number, date = wanted["flight_number"], wanted["date"]
    _need(cabin in CABINS and _on_sale(date), "the refusal of a flight not on sale is not recorded")
    flight = state["schedule"][number]
    day = state["departures"][(number, date)]
    _need(day["seats"][cabin] >= count, "the refusal for too few seats is not recorded")
    return {
        "flight_number": number,
        "origin": flight["origin"],
        "destination": flight["destination"],
        "date": date,
        "price": day["prices"][cabin],
    }


def _charge(state, reservation, payment_id, amount):
    """Pay for a change (or refund it), and return the new payment history."""
    user_id = reservation["user_id"]
    history = reservation["payment_history"]
    used_before = payment_id in [p["payment_id"] for p in history]
    gift = payment_id.startswith("gift_card")
    _need(gift or payment_id.startswith("credit_card"), "no recording pays for a change this way")
    if not state["users"].knows(user_id, "payment_methods") and used_before and (not gift or amount <= 0):
        if gift and amount:
            state["users"].forget(user_id, "payment_methods")
    else:
        user = _user(state, user_id)
        methods = user["payment_methods"]
        _need(payment_id in methods, "the refusal of a foreign payment method is not recorded")
        if gift and amount:
            _need(methods[payment_id]["amount"] >= amount, "the refusal for a low balance is not recorded")
            methods[payment_id]["amount"] -= amount
            state["users"][user_id] = user | {"payment_methods": methods}
    return history + ([{"payment_id": payment_id, "amount": amount}] if amount else [])


def _save(state, reservation):
    state["reservations"][reservation["reservation_id"]] = reservation
    return reservation


def book_reservation(
    state,
    user_id: str,
    origin: str,
    destination: str,
    flight_type: str,
    cabin: str,
    flights: list,
    passengers: list,
    payment_methods: list,
    total_baggages: float,
    nonfree_baggages: float,
    insurance: str,
):
    user = _user(state, user_id)
    booked = state["session"][()]["booked"]
    _need(booked < len(NEW_IDS), "no recording books a fourth reservation")
    _need(flights and flight_type in ["one_way", "round_trip"] and insurance in ["yes", "no"], "odd booking")
    count = len(_passengers(passengers))
    legs = [_leg(state, f, cabin, count) for f in flights]
    total = sum(f["price"] for f in legs) * count + BAG_FEE * _whole(nonfree_baggages)
    if insurance == "yes":
        total += INSURANCE_FEE * count
    methods = user["payment_methods"]
    payments = [{"payment_id": p["payment_id"], "amount": _whole(p["amount"])} for p in payment_methods]
    for p in payments:
        _need(p["payment_id"] in methods, "the refusal of a foreign payment method is not recorded")
        method = methods[p["payment_id"]]
        if method["source"] != "credit_card":
            _need(method["amount"] >= p["amount"], "the refusal for a low balance is not recorded")
            method["amount"] -= p["amount"]
    paid = sum(p["amount"] for p in payments)
    if paid != total:
        return Observation(
            f"Error: Payment amount does not add up, total price is {total}, but paid {paid}", is_error=True
        )
    for p in payments:
        if p["payment_id"].startswith("certificate"):
            methods.pop(p["payment_id"], None)
            state["accounts"].forget(user_id, "exact")
    for f in legs:
        key = (f["flight_number"], f["date"])
        day = state["departures"][key]
        seats = day["seats"]
        seats[cabin] -= count
        state["departures"][key] = day | {"seats": seats}
        state["departures"].forget(key, "exact")
    new_id = NEW_IDS[booked]
    state["session"][()] = {"booked": booked + 1}
    state["users"][user_id] = user | {"payment_methods": methods, "reservations": user["reservations"] + [new_id]}
    return _save(
        state,
        {
            "reservation_id": new_id,
            "user_id": user_id,
            "origin": origin,
            "destination": destination,
            "flight_type": flight_type,
            "cabin": cabin,
            "flights": legs,
            "passengers": passengers,
            "payment_history": payments,
            "created_at": NOW,
            "total_baggages": _whole(total_baggages),
            "nonfree_baggages": _whole(nonfree_baggages),
            "insurance": insurance,
            "status": None,
        },
    )


def _factor(tokens):
    _need(tokens, "malformed expression")
    token = tokens.pop(0)
    if token == "-":
        return -_factor(tokens)
    if token == "+":
        return _factor(tokens)
    if token == "(":
        value = _sum(tokens)
        _need(tokens and tokens.pop(0) == ")", "malformed expression")
        return value
    _need(re.fullmatch(r"(0|[1-9]\d*)(\.\d+)?", token), "malformed expression")
    return float(token) if "." in token else int(token)


def _product(tokens):
    value = _factor(tokens)
    while tokens and tokens[0] in ["*", "/"]:
        op = tokens.pop(0)
        other = _factor(tokens)
        _need(op == "*" or other != 0, "division by zero")
        value = value * other if op == "*" else value / other
    return value


def _sum(tokens):
    value = _product(tokens)
    while tokens and tokens[0] in ["+", "-"]:
        op = tokens.pop(0)
        other = _product(tokens)
        value = value + other if op == "+" else value - other
    return value


def calculate(state, expression: str):
    tokens = re.findall(r"[0-9.]+|[^ ]", expression)
    value = float(_sum(tokens))
    _need(not tokens, "malformed expression")
    _need(value == round(value, 2), "no recording shows how results are rounded")
    return str(value)


def cancel_reservation(state, reservation_id: str):
    reservation = _reservation(state, reservation_id)
    _need(reservation["status"] is None, "no recording cancels twice")
    history = reservation["payment_history"]
    refunds = [{"payment_id": p["payment_id"], "amount": -p["amount"]} for p in history]
    if any(not p["payment_id"].startswith("credit_card") for p in history):
        state["accounts"].forget(reservation["user_id"], "exact")
    for f in reservation["flights"]:
        state["departures"].forget((f["flight_number"], f["date"]), "exact")
    return _save(state, reservation | {"payment_history": history + refunds, "status": "cancelled"})


def get_flight_status(state, flight_number: str, date: str):
    if _on_sale(date):
        _need(flight_number in state["schedule"], "no recording names a missing flight")
        return "available"
    return state["departures"][(flight_number, date)]["status"]


def get_reservation_details(state, reservation_id: str):
    return _reservation(state, reservation_id)


def get_user_details(state, user_id: str):
    user = _user(state, user_id)
    _need(state["accounts"][user_id]["exact"], "balances may have changed")
    return user


def list_all_airports(state):
    raise Unknown("never recorded")


def _nothing_on_sale(date):
    _need(re.fullmatch(r"\d{4}-\d\d-\d\d", date), "odd date")
    _need(date != "2024-05-31", "the last day on sale is not recorded")
    return not _on_sale(date)


def search_direct_flight(state, origin: str, destination: str, date: str):
    if _nothing_on_sale(date):
        return []
    return [_offer(state, n, date, None) for n in state["routes"][(origin, destination)]["numbers"]]


def search_onestop_flight(state, origin: str, destination: str, date: str):
    if _nothing_on_sale(date):
        return []
    found = []
    for first, second in state["connections"][(origin, destination)]["pairs"]:
        later = _second_date(state, first, date)
        found.append([_offer(state, first, date, date), _offer(state, second, later, later)])
    return found


def send_certificate(state, user_id: str, amount: float):
    user = _user(state, user_id)
    methods = user["payment_methods"]
    _need(CERTIFICATE not in methods, "the id of a second certificate is not recorded")
    _whole(amount)
    methods[CERTIFICATE] = {"source": "certificate", "id": CERTIFICATE, "amount": float(amount)}
    state["users"][user_id] = user | {"payment_methods": methods}
    return f"Certificate {CERTIFICATE} added to user {user_id} with amount {amount}."


def transfer_to_human_agents(state, summary: str):
    return "Transfer successful"


def update_reservation_baggages(
    state, reservation_id: str, total_baggages: float, nonfree_baggages: float, payment_id: str
):
    reservation = _reservation(state, reservation_id)
    extra = _whole(nonfree_baggages) - reservation["nonfree_baggages"]
    _need(extra >= 0, "no recording removes a paid bag")
    history = _charge(state, reservation, payment_id, BAG_FEE * extra)
    return _save(
        state,
        reservation
        | {
            "payment_history": history,
            "total_baggages": _whole(total_baggages),
            "nonfree_baggages": _whole(nonfree_baggages),
        },
    )


def update_reservation_flights(state, reservation_id: str, cabin: str, flights: list, payment_id: str):
    reservation = _reservation(state, reservation_id)
    _need(flights, "no flights")
    count = len(reservation["passengers"])
    legs = []
    for f in flights:
        kept = [
            old
            for old in reservation["flights"]
            if cabin == reservation["cabin"] and old["flight_number"] == f["flight_number"] and old["date"] == f["date"]
        ]
        legs.append(kept[0] if kept else _leg(state, f, cabin, count))
    difference = (sum(f["price"] for f in legs) - sum(f["price"] for f in reservation["flights"])) * count
    history = _charge(state, reservation, payment_id, difference)
    return _save(state, reservation | {"cabin": cabin, "flights": legs, "payment_history": history})


def update_reservation_passengers(state, reservation_id: str, passengers: list):
    reservation = _reservation(state, reservation_id)
    _need(
        len(_passengers(passengers)) == len(reservation["passengers"]), "no recording changes the number of passengers"
    )
    return _save(state, reservation | {"passengers": passengers})


# What replies show


@reveals(
    "get_reservation_details",
    "book_reservation",
    "cancel_reservation",
    "update_reservation_baggages",
    "update_reservation_flights",
    "update_reservation_passengers",
)
def _reservation_shown(state, reply, args):
    if reply.is_error:
        return
    state["reservations"].reveal(reply.value["reservation_id"], reply.value)
    for f in reply.value["flights"]:
        state["schedule"].reveal_fields(f["flight_number"], {"origin": f["origin"], "destination": f["destination"]})


@reveals("book_reservation")
def _booking_counted(state, reply, args):
    if not reply.is_error and reply.value["reservation_id"] in NEW_IDS:
        state["session"].reveal((), {"booked": NEW_IDS.index(reply.value["reservation_id"]) + 1})


@reveals("get_user_details")
def _user_shown(state, reply, args):
    if not reply.is_error:
        state["users"].reveal(args["user_id"], reply.value)
        state["accounts"].reveal_fields(args["user_id"], {"exact": True})


@reveals("get_flight_status")
def _status_shown(state, reply, args):
    if not reply.is_error:
        state["schedule"].reveal_fields(args["flight_number"], {"flight_number": args["flight_number"]})
        state["departures"].reveal_fields((args["flight_number"], args["date"]), {"status": reply.text})


def _offer_shown(state, f, date):
    state["schedule"].reveal_fields(
        f["flight_number"],
        {
            "origin": f["origin"],
            "destination": f["destination"],
            "departs": f["scheduled_departure_time_est"],
            "arrives": f["scheduled_arrival_time_est"],
        },
    )
    state["departures"].reveal_fields(
        (f["flight_number"], date),
        {"status": f["status"], "prices": f["prices"], "seats": f["available_seats"], "exact": True},
    )


@reveals("search_direct_flight")
def _direct_shown(state, reply, args):
    if reply.is_error:
        return
    for f in reply.value:
        _offer_shown(state, f, args["date"])
    if _on_sale(args["date"]):
        state["routes"].reveal_fields(
            (args["origin"], args["destination"]), {"numbers": [f["flight_number"] for f in reply.value]}
        )


@reveals("search_onestop_flight")
def _onestop_shown(state, reply, args):
    if reply.is_error:
        return
    for pair in reply.value:
        for f in pair:
            _offer_shown(state, f, f["date"])
    if _on_sale(args["date"]) and args["date"] < LAST:
        state["connections"].reveal_fields(
            (args["origin"], args["destination"]),
            {"pairs": [[f["flight_number"] for f in pair] for pair in reply.value]},
        )


# What unanswered writes may have changed


def _forget_balances(state, reservation_id):
    if state["reservations"].knows(reservation_id, "user_id") and reservation_id in state["reservations"]:
        state["users"].forget(state["reservations"][reservation_id]["user_id"], "payment_methods")
    else:
        state["users"].forget_all("payment_methods")


@touches("book_reservation")
def _booking_touches(state, args):
    state["reservations"].may_grow()
    state["session"].forget((), "booked")
    state["users"].forget(args["user_id"], "payment_methods", "reservations")
    for f in args["flights"]:
        state["departures"].forget((f["flight_number"], f["date"]), "seats", "exact")


@touches("cancel_reservation")
def _cancel_touches(state, args):
    id = args["reservation_id"]
    _forget_balances(state, id)
    if state["reservations"].knows(id, "flights") and id in state["reservations"]:
        for f in state["reservations"][id]["flights"]:
            state["departures"].forget((f["flight_number"], f["date"]), "exact")
    else:
        state["departures"].forget_all("exact")
    state["reservations"].forget(id, "payment_history", "status")


@touches("update_reservation_flights")
def _flights_touches(state, args):
    if args["payment_id"].startswith("gift_card"):
        _forget_balances(state, args["reservation_id"])
    state["reservations"].forget(args["reservation_id"], "cabin", "flights", "payment_history")


@touches("update_reservation_baggages")
def _bags_touches(state, args):
    if args["payment_id"].startswith("gift_card"):
        _forget_balances(state, args["reservation_id"])
    state["reservations"].forget(args["reservation_id"], "total_baggages", "nonfree_baggages", "payment_history")


@touches("update_reservation_passengers")
def _passengers_touches(state, args):
    state["reservations"].forget(args["reservation_id"], "passengers")


@touches("send_certificate")
def _certificate_touches(state, args):
    state["users"].forget(args["user_id"], "payment_methods")


@touches("transfer_to_human_agents")
def _transfer_touches(state, args):
    pass
