# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A grain elevator: growers, forward contracts, inbound loads, bins and settlements."""

import datetime
import json

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "growers": Table(key="id"),
    "commodities": Table(key="name"),
    "bins": Table(key="id", fields=["id", "commodity", "capacity_bu", "stored_bu"]),
    "contracts": Table(key="id"),
    "loads": Table(key="id"),
}

TODAY = "2025-10-14"
SUMMARY = ["id", "date", "grower_id", "commodity", "truck", "status", "gross_lb", "net_bu"]
ON_SITE = ["weighed_in", "graded"]


def _error(code, message):
    return {"error": {"code": code, "message": message}}


def _refuse(code, message):
    return Observation(json.dumps(_error(code, message)), is_error=True)


def _missing(kind, key):
    return _refuse("not_found", f"No {kind} with id {key}")


def _wrong_status(load, expected):
    return _refuse("wrong_status", f"Load {load['id']} is {load['status']}, expected {expected}")


def _closed(contract):
    return _refuse("contract_closed", f"Contract {contract['id']} is {contract['status']}")


def _on_hold(grower):
    return _refuse("account_on_hold", f"The account of {grower['name']} is on hold")


def _r2(x):
    """Round to two places, halves upward."""
    return round(x + 1e-9, 2)


def _in_days(days):
    return (datetime.date(2025, 10, 14) + datetime.timedelta(days=days)).isoformat()


def _valid(ok):
    if not ok:
        raise Unknown("arguments outside the schema", wording_only=True)


def _ints(*values):
    for value in values:
        _valid(isinstance(value, int) and not isinstance(value, bool))


def _commodity(name):
    _valid(name in ["corn", "soybeans", "wheat", "oats"])


def _only(faults):
    """The refusal for a call with one fault. None stands for a wording that nobody recorded."""
    if len(faults) > 1:
        raise Unknown("several faults, and the order of the checks is not recorded", wording_only=True)
    if faults[0] is None:
        raise Unknown("the wording of this refusal is not recorded", wording_only=True)
    return faults[0]


def cancel_contract(state, contract_id: int):
    _ints(contract_id)
    if contract_id not in state["contracts"]:
        return _missing("contract", contract_id)
    contract = state["contracts"][contract_id]
    if contract["status"] != "open":
        return _closed(contract)
    for load in state["loads"].where(contract_id=contract_id):
        if load["status"] in ON_SITE:
            raise Unknown("no recording cancels a contract with a truck on site")
    left = _r2(contract["bushels"] - contract["delivered_bu"])
    fee = _r2(left * 0.05)
    contract = contract | {"status": "cancelled"}
    state["contracts"][contract_id] = contract
    grower = state["growers"][contract["grower_id"]]
    state["growers"][grower["id"]] = grower | {"fees_owed": _r2(grower["fees_owed"] + fee)}
    return {"contract": contract, "undelivered_bu": left, "fee": fee}


def create_contract(state, grower_id: int, commodity: str, bushels: int, delivery_days=30):
    _ints(grower_id, bushels, delivery_days)
    _commodity(commodity)
    if delivery_days > 180:
        return _refuse("invalid_arguments", f"Invalid arguments: {delivery_days} is greater than the maximum of 180")
    _valid(bushels >= 1 and delivery_days >= 1)
    if grower_id not in state["growers"]:
        return _missing("grower", grower_id)
    grower = state["growers"][grower_id]
    faults = []
    if grower["on_hold"]:
        faults.append(_on_hold(grower))
    if bushels % 500:
        faults.append(_refuse("invalid_quantity", "Contracts are written in multiples of 500 bushels"))
    if faults:
        return _only(faults)
    key = max(state["contracts"].keys()) + 1
    state["contracts"][key] = {
        "id": key,
        "grower_id": grower_id,
        "commodity": commodity,
        "bushels": bushels,
        "delivered_bu": 0.0,
        "price": state["commodities"][commodity]["bid"],
        "written_on": TODAY,
        "deliver_by": _in_days(delivery_days),
        "status": "open",
    }
    return state["contracts"][key]


def get_bids(state, commodity=None):
    if commodity is not None:
        _commodity(commodity)
    return {"date": TODAY, "bids": [c for c in state["commodities"].values() if commodity in (None, c["name"])]}


def get_load(state, load_id: int):
    _ints(load_id)
    if load_id not in state["loads"]:
        return _missing("load", load_id)
    return state["loads"][load_id]


def grade_load(state, load_id: int, moisture: float, foreign_matter=0.0):
    _ints(load_id)
    for value in (moisture, foreign_matter):
        _valid(isinstance(value, (int, float)) and 0 <= value <= 100)
    if load_id not in state["loads"]:
        return _missing("load", load_id)
    load = state["loads"][load_id]
    if load["status"] == "graded":
        raise Unknown("no recording grades a load twice")
    if load["status"] != "weighed_in":
        return _wrong_status(load, "weighed_in")
    limit = state["commodities"][load["commodity"]]["max_moisture"]
    if moisture > limit:
        if isinstance(moisture, int):
            raise Unknown("how a whole-number moisture is printed", wording_only=True)
        return _refuse("too_wet", f"Moisture {moisture}% is over the {limit}% limit for {load['commodity']}")
    state["loads"][load_id] = load | {"status": "graded", "moisture": moisture, "foreign_matter": foreign_matter}
    return state["loads"][load_id]


def list_bins(state, commodity=None):
    if commodity is not None:
        _commodity(commodity)
    return {
        "bins": [
            b | {"free_bu": _r2(b["capacity_bu"] - b["stored_bu"])}
            for b in state["bins"].values()
            if commodity in (None, b["commodity"])
        ]
    }


def list_contracts(state, grower_id: int, status=None):
    _ints(grower_id)
    _valid(status in [None, "open", "filled", "cancelled"])
    if grower_id not in state["growers"]:
        raise Unknown("an unknown grower may be refused or give an empty list")
    return {
        "contracts": [
            c for c in state["contracts"].where(grower_id=grower_id) if status is None or c["status"] == status
        ]
    }


def list_loads(state, grower_id=None, commodity=None, status=None, sort="newest", page=1, per_page=8):
    _ints(page, per_page)
    _valid(sort in ["newest", "oldest", "heaviest"] and page >= 1 and per_page >= 1)
    _valid(status in [None, "weighed_in", "graded", "unloaded", "settled", "void"])
    wanted = {}
    if commodity is not None:
        _commodity(commodity)
        wanted["commodity"] = commodity
    if per_page > 25:
        return _refuse("invalid_arguments", f"Invalid arguments: {per_page} is greater than the maximum of 25")
    if grower_id is not None:
        _ints(grower_id)
        if grower_id not in state["growers"]:
            raise Unknown("an unknown grower may be refused or give an empty list")
        wanted["grower_id"] = grower_id
    if status is not None:
        wanted["status"] = status
    rows = state["loads"].where(**wanted) if wanted else list(state["loads"].values())
    if sort == "heaviest":
        rows = sorted(rows, key=lambda r: (-r["gross_lb"], r["id"]))
    else:
        rows = sorted(rows, key=lambda r: r["id"], reverse=sort == "newest")
    if not rows:
        raise Unknown("an empty list may have 0 pages or 1")
    pages = (len(rows) + per_page - 1) // per_page
    if page > pages:
        raise Unknown("no recording asks for a page past the end")
    shown = rows[(page - 1) * per_page : page * per_page]
    return {"loads": [{f: r[f] for f in SUMMARY} for r in shown], "page": page, "pages": pages, "total": len(rows)}


def search_growers(state, name=None, state_=None):
    rows = list(state["growers"].values())
    if name is not None:
        _valid(isinstance(name, str))
        rows = [g for g in rows if name.lower() in g["name"].lower()]
    if state_ is not None:
        _valid(isinstance(state_, str))
        rows = [g for g in rows if g["state"] == state_.upper()]
        if not state_ or (rows and state_ != state_.upper()):
            raise Unknown("how a lower-case or empty state is matched")
    return {"growers": sorted(rows, key=lambda g: g["name"]), "count": len(rows)}


def settle_loads(state, grower_id: int, load_ids: list):
    _valid(isinstance(load_ids, list) and len(load_ids) > 0)
    _ints(grower_id, *load_ids)
    _valid(len(set(load_ids)) == len(load_ids))
    if grower_id not in state["growers"]:
        return _missing("grower", grower_id)
    grower = state["growers"][grower_id]
    if grower["on_hold"]:
        for key in load_ids:
            if key not in state["loads"] or state["loads"][key]["status"] != "unloaded":
                raise Unknown("several faults, and the order of the checks is not recorded", wording_only=True)
        return _on_hold(grower)
    for key in load_ids:
        if key not in state["loads"]:
            return _missing("load", key)
        load = state["loads"][key]
        if load["grower_id"] != grower_id:
            raise Unknown("the refusal of another grower's load", wording_only=True)
        if load["status"] != "unloaded":
            return _wrong_status(load, "unloaded")
    lines = []
    for key in load_ids:
        load = state["loads"][key]
        terms = state["commodities"][load["commodity"]]
        price = terms["bid"]
        if load["contract_id"] is not None:
            contract = state["contracts"][load["contract_id"]]
            price = contract["price"]
        value = _r2(load["net_bu"] * price)
        points = max(0.0, load["moisture"] - terms["base_moisture"])
        drying = _r2(points * terms["drying_per_point"] * load["net_bu"])
        checkoff = _r2(value * 0.005)
        amount = _r2(value - drying - checkoff)
        lines.append(
            {
                "load_id": key,
                "net_bu": load["net_bu"],
                "price": price,
                "value": value,
                "drying": drying,
                "checkoff": checkoff,
                "amount": amount,
            }
        )
        state["loads"][key] = load | {"status": "settled", "paid": amount}
    due = _r2(sum(line["amount"] for line in lines))
    withheld = min(grower["fees_owed"], due)
    total = _r2(due - withheld)
    state["growers"][grower_id] = grower | {
        "fees_owed": _r2(grower["fees_owed"] - withheld),
        "paid_ytd": _r2(grower["paid_ytd"] + total),
    }
    return {
        "grower_id": grower_id,
        "lines": lines,
        "fees_withheld": withheld,
        "total": total,
        "pay_on": _in_days(grower["payment_days"]),
    }


def void_load(state, load_id: int, reason: str):
    _ints(load_id)
    _valid(isinstance(reason, str))
    if load_id not in state["loads"]:
        return _missing("load", load_id)
    load = state["loads"][load_id]
    if load["status"] == "unloaded":
        raise Unknown("no recording voids an unloaded load")
    if load["status"] not in ON_SITE:
        raise Unknown("the refusal to void a closed load", wording_only=True)
    state["loads"][load_id] = load | {"status": "void", "void_reason": reason}
    return {"id": load_id, "status": "void"}


def weigh_in(state, grower_id: int, commodity: str, truck: str, gross_lb: int, contract_id=None):
    _ints(grower_id, gross_lb)
    _commodity(commodity)
    _valid(isinstance(truck, str) and gross_lb >= 1)
    if grower_id not in state["growers"]:
        return _missing("grower", grower_id)
    faults = []
    for load in state["loads"].where(truck=truck):
        if load["status"] in ON_SITE:
            faults.append(_refuse("truck_on_site", f"Truck {truck} already has open load {load['id']}"))
    if contract_id is not None:
        _ints(contract_id)
        if contract_id not in state["contracts"]:
            faults.append(_missing("contract", contract_id))
        else:
            contract = state["contracts"][contract_id]
            if contract["grower_id"] != grower_id or contract["commodity"] != commodity:
                faults.append(None)
            if contract["status"] != "open":
                faults.append(_closed(contract))
    if faults:
        return _only(faults)
    if state["growers"][grower_id]["on_hold"]:
        raise Unknown("no recording weighs in for an account on hold")
    key = max(state["loads"].keys()) + 1
    state["loads"][key] = {
        "id": key,
        "date": TODAY,
        "grower_id": grower_id,
        "contract_id": contract_id,
        "commodity": commodity,
        "truck": truck,
        "status": "weighed_in",
        "gross_lb": gross_lb,
        "moisture": None,
        "foreign_matter": None,
        "tare_lb": None,
        "net_bu": None,
        "bin": None,
        "paid": None,
        "void_reason": None,
    }
    return state["loads"][key]


def _net_bu(load, tare_lb, terms):
    shrink = max(0.0, load["moisture"] - terms["base_moisture"]) * 0.014
    dockage = max(0.0, load["foreign_matter"] - 1.0) * 0.01
    return _r2((load["gross_lb"] - tare_lb) / terms["lb_per_bu"] * (1 - shrink - dockage))


def weigh_out(state, load_id: int, tare_lb: int, bin: str):
    _ints(load_id, tare_lb)
    _valid(isinstance(bin, str) and tare_lb >= 1)
    if load_id not in state["loads"]:
        return _missing("load", load_id)
    load = state["loads"][load_id]
    if load["status"] != "graded":
        if bin not in state["bins"]:
            raise Unknown("several faults, and the order of the checks is not recorded", wording_only=True)
        return _wrong_status(load, "graded")
    if tare_lb >= load["gross_lb"]:
        raise Unknown("the refusal of a tare over the gross weight", wording_only=True)
    if bin not in state["bins"]:
        return _missing("bin", bin)
    store = state["bins"][bin]
    if store["commodity"] != load["commodity"]:
        return _refuse("wrong_bin", f"Bin {bin} holds {store['commodity']}")
    net = _net_bu(load, tare_lb, state["commodities"][load["commodity"]])
    if store["stored_bu"] + net > store["capacity_bu"]:
        raise Unknown("the refusal of a full bin", wording_only=True)
    if load["contract_id"] is not None:
        contract = state["contracts"][load["contract_id"]]
        if contract["status"] != "open":
            raise Unknown("no recording unloads against a contract that closed meanwhile")
        delivered = _r2(contract["delivered_bu"] + net)
        state["contracts"][contract["id"]] = contract | {
            "delivered_bu": delivered,
            "status": "filled" if delivered >= contract["bushels"] else "open",
        }
    state["bins"][bin] = store | {"stored_bu": _r2(store["stored_bu"] + net)}
    state["loads"][load_id] = load | {"status": "unloaded", "tare_lb": tare_lb, "net_bu": net, "bin": bin}
    return state["loads"][load_id]


@reveals("get_load", "grade_load", "weigh_in", "weigh_out")
def _load_shown(state, reply, args):
    if not reply.is_error:
        state["loads"].reveal(reply.value["id"], reply.value)
    elif "No load with id" in reply.text:
        state["loads"].reveal_missing(args["load_id"])


@reveals("void_load")
def _void_shown(state, reply, args):
    if not reply.is_error:
        state["loads"].reveal_fields(args["load_id"], {"status": "void", "void_reason": args["reason"]})


@reveals("list_loads")
def _loads_shown(state, reply, args):
    if not reply.is_error:
        for load in reply.value["loads"]:
            state["loads"].reveal_fields(load["id"], load)


@reveals("settle_loads")
def _settlement_shown(state, reply, args):
    if not reply.is_error:
        for line in reply.value["lines"]:
            state["loads"].reveal_fields(
                line["load_id"], {"status": "settled", "paid": line["amount"], "net_bu": line["net_bu"]}
            )


@reveals("create_contract", "cancel_contract")
def _contract_shown(state, reply, args):
    if not reply.is_error:
        contract = reply.value.get("contract", reply.value)
        state["contracts"].reveal(contract["id"], contract)


@reveals("list_contracts")
def _contracts_shown(state, reply, args):
    if not reply.is_error:
        for contract in reply.value["contracts"]:
            state["contracts"].reveal(contract["id"], contract)
        if "status" not in args:
            state["contracts"].reveal_keys([c["id"] for c in reply.value["contracts"]], grower_id=args["grower_id"])


@reveals("search_growers")
def _growers_shown(state, reply, args):
    if not reply.is_error:
        for grower in reply.value["growers"]:
            state["growers"].reveal(grower["id"], grower)


@reveals("list_bins")
def _bins_shown(state, reply, args):
    if not reply.is_error:
        for b in reply.value["bins"]:
            state["bins"].reveal(b["id"], {f: b[f] for f in b if f != "free_bu"})


@reveals("get_bids")
def _bids_shown(state, reply, args):
    if not reply.is_error:
        for terms in reply.value["bids"]:
            state["commodities"].reveal(terms["name"], terms)


@touches("cancel_contract")
def _cancel_touches(state, args):
    key = args["contract_id"]
    if state["contracts"].knows(key, "grower_id") and key in state["contracts"]:
        state["growers"].forget(state["contracts"][key]["grower_id"], "fees_owed")
    else:
        state["growers"].forget_all("fees_owed")
    state["contracts"].forget(key, "status")


@touches("create_contract")
def _create_touches(state, args):
    state["contracts"].may_grow()


@touches("weigh_in")
def _weigh_in_touches(state, args):
    state["loads"].may_grow()


@touches("grade_load")
def _grade_touches(state, args):
    state["loads"].forget(args["load_id"], "status", "moisture", "foreign_matter")


@touches("weigh_out", "void_load")
def _unload_touches(state, args):
    state["loads"].forget(args["load_id"], "status", "tare_lb", "net_bu", "bin", "void_reason")
    state["bins"].forget_all("stored_bu")
    state["contracts"].forget_all("delivered_bu", "status")


@touches("settle_loads")
def _settle_touches(state, args):
    for key in args["load_ids"]:
        state["loads"].forget(key, "status", "paid")
    state["growers"].forget(args["grower_id"], "fees_owed", "paid_ytd")


@touches("get_load")
def _get_load_touches(state, args):
    pass
