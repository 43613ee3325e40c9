# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A grain elevator: contracts, inbound loads, bins and settlements."""

import datetime
import json
import math

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "growers": Table(key="id"),
    "commodities": Table(key="name"),
    "bins": Table(key="id", fields=["id", "commodity", "capacity_bu", "stored_bu"]),
    "contracts": Table(key="id"),
    "loads": Table(
        key="id",
        fields=[
            "id",
            "date",
            "grower_id",
            "contract_id",
            "commodity",
            "truck",
            "status",
            "gross_lb",
            "moisture",
            "foreign_matter",
            "tare_lb",
            "net_bu",
            "bin",
            "paid",
            "void_reason",
        ],
    ),
}

TODAY = "2025-10-14"
SUMMARY = ["id", "date", "grower_id", "commodity", "truck", "status", "gross_lb", "net_bu"]
STATUSES = ["weighed_in", "graded", "unloaded", "settled", "void"]
COMMODITIES = ["corn", "soybeans", "wheat", "oats"]


def _r(x):
    """Round to cents, halves up."""
    return math.floor(x * 100 + 0.5 + 1e-7) / 100


def _day(n):
    return (datetime.date(2025, 10, 14) + datetime.timedelta(days=n)).isoformat()


def _err(code, message):
    return Observation(json.dumps({"error": {"code": code, "message": message}}), is_error=True)


def _missing(kind, key):
    return _err("not_found", f"No {kind} with id {key}")


def _wrong_status(load, expected):
    return _err("wrong_status", f"Load {load['id']} is {load['status']}, expected {expected}")


def _closed(contract):
    return _err("contract_closed", f"Contract {contract['id']} is {contract['status']}")


def _too_big(value, limit):
    return _err("invalid_arguments", f"Invalid arguments: {value} is greater than the maximum of {limit}")


def _valid(ok):
    if not ok:
        raise Unknown("the wording of this argument refusal was not recorded")


def _ints(*values):
    _valid(all(isinstance(v, int) and not isinstance(v, bool) for v in values))


def _filter(**values):
    return {k: v for k, v in values.items() if v is not None}


def _rows(table, **values):
    values = _filter(**values)
    return list(table.where(**values)) if values else list(table.values())


def cancel_contract(state, contract_id: int):
    _ints(contract_id)
    if contract_id not in state["contracts"]:
        return _missing("contract", contract_id)
    contract = state["contracts"][contract_id]
    if contract["status"] != "open":
        return _closed(contract)
    for load in state["loads"].where(contract_id=contract_id):
        if load["status"] in ("weighed_in", "graded"):
            raise Unknown("no recording cancels a contract with a truck on site")
    left = _r(contract["bushels"] - contract["delivered_bu"])
    fee = _r(left * 0.05)
    contract = contract | {"status": "cancelled"}
    state["contracts"][contract_id] = contract
    grower = state["growers"][contract["grower_id"]]
    state["growers"][grower["id"]] = grower | {"fees_owed": _r(grower["fees_owed"] + fee)}
    return {"contract": contract, "undelivered_bu": left, "fee": fee}


def create_contract(state, grower_id: int, commodity: str, bushels: int, delivery_days=30):
    _ints(grower_id, bushels, delivery_days)
    _valid(commodity in COMMODITIES and bushels >= 1 and delivery_days >= 1)
    if delivery_days > 180:
        return _too_big(delivery_days, 180)
    if grower_id not in state["growers"]:
        return _missing("grower", grower_id)
    grower = state["growers"][grower_id]
    if grower["on_hold"]:
        if bushels % 500:
            raise Unknown("which of two refusals comes first was not recorded")
        return _err("account_on_hold", f"The account of {grower['name']} is on hold")
    if bushels % 500:
        return _err("invalid_quantity", "Contracts are written in multiples of 500 bushels")
    key = max(state["contracts"].keys()) + 1
    contract = {
        "id": key,
        "grower_id": grower_id,
        "commodity": commodity,
        "bushels": bushels,
        "delivered_bu": 0.0,
        "price": state["commodities"][commodity]["bid"],
        "written_on": TODAY,
        "deliver_by": _day(delivery_days),
        "status": "open",
    }
    state["contracts"][key] = contract
    return contract


def get_bids(state, commodity=None):
    _valid(commodity is None or commodity in COMMODITIES)
    return {"date": TODAY, "bids": _rows(state["commodities"], name=commodity)}


def get_load(state, load_id: int):
    _ints(load_id)
    if load_id not in state["loads"]:
        return _missing("load", load_id)
    return state["loads"][load_id]


def grade_load(state, load_id: int, moisture: float, foreign_matter=0.0):
    _ints(load_id)
    _valid(all(isinstance(v, (int, float)) and 0 <= v <= 100 for v in (moisture, foreign_matter)))
    if load_id not in state["loads"]:
        return _missing("load", load_id)
    load = state["loads"][load_id]
    if load["status"] == "graded":
        raise Unknown("no recording grades a load twice")
    if load["status"] != "weighed_in":
        raise Unknown("the statuses that grading expects were not recorded")
    limit = state["commodities"][load["commodity"]]["max_moisture"]
    if moisture > limit:
        if isinstance(moisture, int):
            raise Unknown("how a whole-number moisture is printed was not recorded")
        return _err("too_wet", f"Moisture {moisture}% is over the {float(limit)}% limit for {load['commodity']}")
    load = load | {"status": "graded", "moisture": float(moisture), "foreign_matter": float(foreign_matter)}
    state["loads"][load_id] = load
    return load


def list_bins(state, commodity=None):
    _valid(commodity is None or commodity in COMMODITIES)
    rows = _rows(state["bins"], commodity=commodity)
    return {"bins": [b | {"free_bu": _r(b["capacity_bu"] - b["stored_bu"])} for b in rows]}


def list_contracts(state, grower_id: int, status=None):
    _ints(grower_id)
    _valid(status in (None, "open", "filled", "cancelled"))
    if grower_id not in state["growers"]:
        raise Unknown("no recording lists the contracts of a missing grower")
    return {"contracts": _rows(state["contracts"], grower_id=grower_id, status=status)}


def list_loads(state, grower_id=None, commodity=None, status=None, sort="newest", page=1, per_page=8):
    _ints(page, per_page)
    _valid(page >= 1 and per_page >= 1 and sort in ("newest", "oldest", "heaviest"))
    _valid((commodity is None or commodity in COMMODITIES) and (status is None or status in STATUSES))
    if per_page > 25:
        return _too_big(per_page, 25)
    rows = _rows(state["loads"], grower_id=grower_id, commodity=commodity, status=status)
    rows = sorted(rows, key=lambda r: r["id"], reverse=sort == "newest")
    if sort == "heaviest":
        rows = sorted(rows, key=lambda r: -r["gross_lb"])
    shown = rows[(page - 1) * per_page : page * per_page]
    if not shown:
        raise Unknown("no recording shows an empty page")
    if sort == "heaviest":
        weights = [r["gross_lb"] for r in rows]
        if any(weights.count(r["gross_lb"]) > 1 for r in shown):
            raise Unknown("the order of equally heavy loads was not recorded")
    return {
        "loads": [{f: r[f] for f in SUMMARY} for r in shown],
        "page": page,
        "pages": (len(rows) + per_page - 1) // per_page,
        "total": len(rows),
    }


def search_growers(state, name=None, state_=None):
    _valid(all(v is None or isinstance(v, str) for v in (name, state_)))
    if state_ is not None and (state_ != state_.strip().upper() or not state_):
        raise Unknown("how a state is normalised was not recorded")
    rows = _rows(state["growers"], state=state_)
    rows = sorted([g for g in rows if (name or "").lower() in g["name"].lower()], key=lambda g: g["name"])
    return {"growers": rows, "count": len(rows)}


def settle_loads(state, grower_id: int, load_ids: list):
    _valid(isinstance(load_ids, list) and len(load_ids) > 0)
    _ints(grower_id, *load_ids)
    _valid(len(set(load_ids)) == len(load_ids))
    if grower_id not in state["growers"]:
        return _missing("grower", grower_id)
    grower = state["growers"][grower_id]
    if grower["on_hold"]:
        raise Unknown("no recording settles for a grower on hold")
    lines = []
    for key in load_ids:
        if key not in state["loads"]:
            return _missing("load", key)
        load = state["loads"][key]
        if load["grower_id"] != grower_id:
            raise Unknown("no recording settles another grower's load")
        if load["status"] != "unloaded":
            return _wrong_status(load, "unloaded")
        grain = state["commodities"][load["commodity"]]
        price = grain["bid"]
        if load["contract_id"] is not None:
            contract = state["contracts"][load["contract_id"]]
            if contract["status"] == "cancelled":
                raise Unknown("no recording prices a load of a cancelled contract")
            price = contract["price"]
        net = load["net_bu"]
        value = _r(net * price)
        drying = _r(net * max(0, load["moisture"] - grain["base_moisture"]) * grain["drying_per_point"])
        checkoff = _r(value * 0.005)
        amount = _r(value - drying - checkoff)
        lines.append(
            {
                "load_id": key,
                "net_bu": net,
                "price": price,
                "value": value,
                "drying": drying,
                "checkoff": checkoff,
                "amount": amount,
            }
        )
        state["loads"][key] = load | {"status": "settled", "paid": amount}
    gross = _r(sum(line["amount"] for line in lines))
    fees = min(grower["fees_owed"], gross)
    total = _r(gross - fees)
    state["growers"][grower_id] = grower | {
        "fees_owed": _r(grower["fees_owed"] - fees),
        "paid_ytd": _r(grower["paid_ytd"] + total),
    }
    return {
        "grower_id": grower_id,
        "lines": lines,
        "fees_withheld": fees,
        "total": total,
        "pay_on": _day(grower["payment_days"]),
    }


def void_load(state, load_id: int, reason: str):
    _ints(load_id)
    _valid(isinstance(reason, str) and reason.strip())
    if load_id not in state["loads"]:
        return _missing("load", load_id)
    load = state["loads"][load_id]
    if load["status"] not in ("weighed_in", "graded"):
        raise Unknown("no recording voids a load that has left")
    state["loads"][load_id] = load | {"status": "void", "void_reason": reason}
    return {"id": load_id, "status": "void"}


def weigh_in(state, grower_id: int, commodity: str, truck: str, gross_lb: int, contract_id=None):
    _ints(grower_id, gross_lb)
    _valid(commodity in COMMODITIES and gross_lb >= 1 and isinstance(truck, str))
    if grower_id not in state["growers"]:
        return _missing("grower", grower_id)
    if state["growers"][grower_id]["on_hold"]:
        raise Unknown("no recording weighs in for a grower on hold")
    if truck != truck.strip().upper():
        raise Unknown("how a plate is normalised was not recorded")
    refusals = []
    for load in state["loads"].where(truck=truck):
        if load["status"] in ("weighed_in", "graded"):
            refusals.append(_err("truck_on_site", f"Truck {truck} already has open load {load['id']}"))
    if contract_id is not None:
        _ints(contract_id)
        if contract_id not in state["contracts"]:
            refusals.append(_missing("contract", contract_id))
        else:
            contract = state["contracts"][contract_id]
            if contract["grower_id"] != grower_id or contract["commodity"] != commodity:
                raise Unknown("no recording names a contract that does not match the load")
            if contract["status"] != "open":
                refusals.append(_closed(contract))
    if len(refusals) > 1:
        raise Unknown("which of two refusals comes first was not recorded")
    if refusals:
        return refusals[0]
    key = max(state["loads"].keys()) + 1
    load = {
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
    state["loads"][key] = load
    return load


def weigh_out(state, load_id: int, tare_lb: int, bin: str):
    _ints(load_id, tare_lb)
    _valid(tare_lb >= 1 and isinstance(bin, str))
    if load_id not in state["loads"]:
        return _missing("load", load_id)
    load = state["loads"][load_id]
    if load["status"] != "graded":
        return _wrong_status(load, "graded")
    if tare_lb >= load["gross_lb"]:
        raise Unknown("no recording has a tare over the gross weight")
    if bin not in state["bins"]:
        if bin.strip().upper() in state["bins"]:
            raise Unknown("how a bin id is normalised was not recorded")
        return _missing("bin", bin)
    store = state["bins"][bin]
    if store["commodity"] != load["commodity"]:
        return _err("wrong_bin", f"Bin {bin} holds {store['commodity']}")
    grain = state["commodities"][load["commodity"]]
    shrink = max(0, load["moisture"] - grain["base_moisture"]) * 0.014
    dockage = max(0, load["foreign_matter"] - 1) / 100
    net = _r((load["gross_lb"] - tare_lb) / grain["lb_per_bu"] * (1 - shrink - dockage))
    if store["stored_bu"] + net > store["capacity_bu"]:
        raise Unknown("no recording overfills a bin")
    state["bins"][bin] = store | {"stored_bu": _r(store["stored_bu"] + net)}
    if load["contract_id"] is not None:
        contract = state["contracts"][load["contract_id"]]
        if contract["status"] != "open":
            raise Unknown("no recording unloads against a closed contract")
        delivered = _r(contract["delivered_bu"] + net)
        state["contracts"][contract["id"]] = contract | {
            "delivered_bu": delivered,
            "status": "filled" if delivered >= contract["bushels"] else "open",
        }
    load = load | {"status": "unloaded", "tare_lb": tare_lb, "net_bu": net, "bin": bin}
    state["loads"][load_id] = load
    return load


@touches("get_load")
def _reads_only(state, args):
    pass


@reveals("get_load", "grade_load", "weigh_in", "weigh_out")
def _load_shown(state, reply, args):
    if not reply.is_error:
        state["loads"].reveal(reply.value["id"], reply.value)
    elif "No load with id" in reply.text:
        state["loads"].reveal_missing(args["load_id"])


@reveals("list_loads")
def _loads_shown(state, reply, args):
    if not reply.is_error:
        for row in reply.value["loads"]:
            if not state["loads"].knows(row["id"], *SUMMARY):
                state["loads"].reveal_fields(row["id"], row)


@reveals("void_load")
def _void_shown(state, reply, args):
    if not reply.is_error:
        state["loads"].reveal_fields(args["load_id"], {"status": "void", "void_reason": args["reason"]})


@reveals("settle_loads")
def _settlement_shown(state, reply, args):
    if not reply.is_error:
        for line in reply.value["lines"]:
            state["loads"].reveal_fields(line["load_id"], {"status": "settled", "paid": line["amount"]})


@reveals("create_contract", "cancel_contract", "list_contracts")
def _contracts_shown(state, reply, args):
    if not reply.is_error:
        value = reply.value
        for row in value.get("contracts", [value.get("contract", value)]):
            state["contracts"].reveal(row["id"], row)


@reveals("search_growers")
def _growers_shown(state, reply, args):
    if not reply.is_error:
        for row in reply.value["growers"]:
            state["growers"].reveal(row["id"], row)


@reveals("list_bins")
def _bins_shown(state, reply, args):
    if not reply.is_error:
        for row in reply.value["bins"]:
            state["bins"].reveal(row["id"], {k: v for k, v in row.items() if k != "free_bu"})


@reveals("get_bids")
def _bids_shown(state, reply, args):
    if not reply.is_error:
        for row in reply.value["bids"]:
            state["commodities"].reveal(row["name"], row)
