# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A grain elevator: growers, forward contracts, inbound loads and bins."""

import datetime
import json

from nextstate import Observation, Table, Unknown, reveals, touches

TODAY = "2025-10-14"
FIRST_LOAD = 52001
LAST_OLD_LOAD = 52132
BRIEF = ["id", "date", "grower_id", "commodity", "truck", "status", "gross_lb", "net_bu"]
LOAD = [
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
]

tables = {
    # The loads. Under the name "loads", shared with the learned rules, list rows were taken for whole records.
    "tickets": Table(key="id", fields=LOAD),
    "contracts": Table(key="id"),
    "growers": Table(key="id"),
    "bids": Table(key="name"),
    "bins": Table(key="id"),
    "counters": Table(key="name", rows=[{"name": "load", "last": LAST_OLD_LOAD}, {"name": "contract", "last": 7055}]),
    # Facts about the starting data that no tool changes. They say when a partly known table is known well enough.
    "load_counts": Table(key="scope", fields=["scope", "total"]),
    "load_ranks": Table(key="slot", fields=["slot", "load_id"]),
    "load_terms": Table(key="id", fields=["id", "price", "drying"]),
    "grower_counts": Table(key="scope", fields=["scope", "name", "state", "total"]),
}


def _err(code, message):
    return Observation(json.dumps({"error": {"code": code, "message": message}}), is_error=True)


def _missing(kind, key):
    return _err("not_found", f"No {kind} with id {key}")


def _wrong_status(load, expected):
    return _err("wrong_status", f"Load {load['id']} is {load['status']}, expected {expected}")


def _closed(contract):
    return _err("contract_closed", f"Contract {contract['id']} is {contract['status']}")


def _day(days):
    return (datetime.date(2025, 10, 14) + datetime.timedelta(days=days)).isoformat()


def _cents(x):
    """Two decimals. Every recorded exact half, in bushels or in money, rounds up."""
    return round(x + 1e-8, 2)


def _ints(*values):
    for v in values:
        if v is not None and (isinstance(v, bool) or not isinstance(v, int) or v < 1):
            raise Unknown("no recording has such an invalid number")


def _enum(value, options):
    if value is not None and value not in options:
        raise Unknown("no recording has a value outside an enum")


def _commodity(value):
    _enum(value, ["corn", "soybeans", "wheat", "oats"])


def _no_load(state, load_id):
    _ints(load_id)
    if load_id < FIRST_LOAD - 1:
        return True
    if load_id > LAST_OLD_LOAD:
        return load_id > state["counters"]["load"]["last"]
    return load_id not in state["tickets"]


def _next(state, name):
    n = state["counters"][name]["last"] + 1
    state["counters"][name] = {"name": name, "last": n}
    return n


def _filter(**values):
    return {k: v for k, v in values.items() if v is not None}


def _scope(grower_id, commodity):
    return f"{grower_id}/{commodity}"


# ---- growers, bids, bins


def _grower_matches(g, name, region):
    return name in g["name"].lower() and (not region or g["state"] == region)


def search_growers(state, name=None, state_=None):
    q = (name or "").lower()
    region = state_ or ""
    if q != q.strip() or region != region.upper() or (region and len(region) != 2):
        raise Unknown("how search terms are normalised is not recorded")
    known = state["growers"].known()
    names = [g["name"].lower() for g in known]
    # Names are unique, are "<family> <kind>" with three to a family, and never end in Inc.
    family = q.split(" ")[0]
    complete = q in names or q.endswith(" inc") or len([n for n in names if n.split(" ")[0] == family]) == 3
    for c in state["grower_counts"].known():
        if c["name"] in q and c["state"] in ("", region):
            if len([g for g in known if _grower_matches(g, c["name"], c["state"])]) == c["total"]:
                complete = True
    if not complete:
        raise Unknown("growers that no recording shows could match")
    found = sorted([g for g in known if _grower_matches(g, q, region)], key=lambda g: g["name"])
    return {"growers": found, "count": len(found)}


def get_bids(state, commodity=None):
    _commodity(commodity)
    return {"date": TODAY, "bids": [state["bids"][commodity]] if commodity else list(state["bids"].values())}


def list_bins(state, commodity=None):
    _commodity(commodity)
    bins = state["bins"].where(commodity=commodity) if commodity else list(state["bins"].values())
    return {"bins": sorted(bins, key=lambda b: int(b["id"][1:]))}


# ---- contracts


def list_contracts(state, grower_id: int, status=None):
    _ints(grower_id)
    _enum(status, ["open", "filled", "cancelled"])
    rows = state["contracts"].where(grower_id=grower_id)
    return {"contracts": sorted([c for c in rows if status is None or c["status"] == status], key=lambda c: c["id"])}


def create_contract(state, grower_id: int, commodity: str, bushels: int, delivery_days=30):
    _ints(grower_id, bushels, delivery_days)
    _commodity(commodity)
    if delivery_days > 180:
        return _err("invalid_arguments", f"Invalid arguments: {delivery_days} is greater than the maximum of 180")
    if grower_id not in state["growers"]:
        return _missing("grower", grower_id)
    grower = state["growers"][grower_id]
    if grower["on_hold"]:
        if bushels % 500:
            raise Unknown("which of two refusals comes first is not recorded")
        return _err("account_on_hold", f"The account of {grower['name']} is on hold")
    if bushels % 500:
        return _err("invalid_quantity", "Contracts are written in multiples of 500 bushels")
    if bushels > 10000:
        raise Unknown("a contract far larger than any recorded may meet a limit")
    n = _next(state, "contract")
    row = {
        "id": n,
        "grower_id": grower_id,
        "commodity": commodity,
        "bushels": bushels,
        "delivered_bu": 0.0,
        "price": state["bids"][commodity]["bid"],
        "written_on": TODAY,
        "deliver_by": _day(delivery_days),
        "status": "open",
    }
    state["contracts"][n] = row
    return row


def cancel_contract(state, contract_id: int):
    _ints(contract_id)
    if (
        contract_id < 7000
        or contract_id > state["counters"]["contract"]["last"]
        or contract_id not in state["contracts"]
    ):
        return _missing("contract", contract_id)
    contract = state["contracts"][contract_id]
    if contract["status"] != "open":
        return _closed(contract)
    for load in state["tickets"].known(contract_id=contract_id):
        if load["status"] in ("weighed_in", "graded"):
            raise Unknown("no recording cancels a contract with a truck on site")
    left = round(float(contract["bushels"] - contract["delivered_bu"]), 2)
    fee = _cents(left * 0.05)
    contract = contract | {"status": "cancelled"}
    state["contracts"][contract_id] = contract
    gid = contract["grower_id"]
    if state["growers"].knows(gid, "fees_owed"):
        grower = state["growers"][gid]
        state["growers"][gid] = grower | {"fees_owed": round(grower["fees_owed"] + fee, 2)}
    return {"contract": contract, "undelivered_bu": left, "fee": fee}


# ---- loads


def get_load(state, load_id: int):
    if _no_load(state, load_id):
        return _missing("load", load_id)
    load = state["tickets"][load_id]
    return {f: load[f] for f in LOAD}


def _old_loads(state, grower_id, commodity):
    return [
        r
        for r in state["tickets"].known(**_filter(grower_id=grower_id, commodity=commodity))
        if r["id"] <= LAST_OLD_LOAD
    ]


def _all_old_known(state, grower_id, commodity):
    for g, c in [(grower_id, commodity), (grower_id, None), (None, commodity), (None, None)]:
        scope = _scope(g, c)
        if state["load_counts"].knows(scope, "total") and scope in state["load_counts"]:
            if len(_old_loads(state, g, c)) == state["load_counts"][scope]["total"]:
                return True
    return False


def list_loads(state, grower_id=None, commodity=None, status=None, sort=None, page=None, per_page=8):
    _ints(grower_id, page, per_page)
    _commodity(commodity)
    _enum(status, ["weighed_in", "graded", "unloaded", "settled", "void"])
    _enum(sort, ["newest", "oldest", "heaviest"])
    if per_page > 25:
        return _err("invalid_arguments", f"Invalid arguments: {per_page} is greater than the maximum of 25")
    sort = sort or "newest"
    page = page or 1
    start = (page - 1) * per_page
    new = [state["tickets"][i] for i in range(LAST_OLD_LOAD + 1, state["counters"]["load"]["last"] + 1)]
    new = [r for r in new if grower_id in (None, r["grower_id"]) and commodity in (None, r["commodity"])]
    if _all_old_known(state, grower_id, commodity):
        rows = [r for r in _old_loads(state, grower_id, commodity) + new if status is None or r["status"] == status]
        total = len(rows)
        rows = sorted(rows, key=lambda r: r["id"], reverse=sort == "newest")
        if sort == "heaviest":
            rows = sorted(rows, key=lambda r: -r["gross_lb"])
            weights = [r["gross_lb"] for r in rows]
            if any([weights.count(w) > 1 for w in weights[start : start + per_page]]):
                raise Unknown("the order of equally heavy loads is not recorded")
        rows = rows[start : start + per_page]
    elif status is None and not new:
        scope = _scope(grower_id, commodity)
        total = state["load_counts"][scope]["total"]
        rows = [
            state["tickets"][state["load_ranks"][f"{scope}/{sort}/{i}"]["load_id"]]
            for i in range(start, min(total, start + per_page))
        ]
    else:
        raise Unknown("loads that no recording shows could match")
    if not rows:
        raise Unknown("no recording shows an empty page")
    return {
        "loads": [{f: r[f] for f in BRIEF} for r in rows],
        "page": page,
        "pages": (total + per_page - 1) // per_page,
        "total": total,
    }


def weigh_in(state, grower_id: int, commodity: str, truck: str, gross_lb: int, contract_id=None):
    _ints(grower_id, gross_lb, contract_id)
    _commodity(commodity)
    if grower_id not in state["growers"]:
        return _missing("grower", grower_id)
    if state["growers"][grower_id]["on_hold"]:
        raise Unknown("no recording weighs in for an account on hold")
    if not 40000 <= gross_lb <= 88000:
        raise Unknown("a weight far outside the recorded ones may meet a limit")
    if not truck or truck != truck.strip().upper():
        raise Unknown("how truck names are normalised is not recorded")
    on_site = [r for r in state["tickets"].known(truck=truck) if r["status"] in ("weighed_in", "graded")]
    if contract_id is not None:
        contract = state["contracts"][contract_id] if contract_id in state["contracts"] else None
        if contract is None or contract["grower_id"] != grower_id or contract["commodity"] != commodity:
            raise Unknown("no recording uses a contract that does not fit the load")
        if contract["status"] != "open":
            if on_site:
                raise Unknown("which of two refusals comes first is not recorded")
            return _closed(contract)
    if on_site:
        return _err("truck_on_site", f"Truck {truck} already has open load {on_site[0]['id']}")
    n = _next(state, "load")
    row = {f: None for f in LOAD} | {
        "id": n,
        "date": TODAY,
        "grower_id": grower_id,
        "contract_id": contract_id,
        "commodity": commodity,
        "truck": truck,
        "status": "weighed_in",
        "gross_lb": gross_lb,
    }
    state["tickets"][n] = row
    return row


def grade_load(state, load_id: int, moisture: float, foreign_matter=0.0):
    for v in (moisture, foreign_matter):
        if not isinstance(v, (int, float)) or not 0 <= v <= 100:
            raise Unknown("no recording has such an invalid number")
    if _no_load(state, load_id):
        return _missing("load", load_id)
    load = state["tickets"][load_id]
    if load["status"] != "weighed_in":
        raise Unknown("no recording grades a load that is past weigh-in")
    limit = state["bids"][load["commodity"]]["max_moisture"]
    if moisture > limit:
        if isinstance(moisture, int):
            raise Unknown("how a whole-number moisture is printed is not recorded")
        return _err("too_wet", f"Moisture {moisture}% is over the {float(limit)}% limit for {load['commodity']}")
    if foreign_matter > 5:
        raise Unknown("that much foreign matter may meet a limit")
    state["tickets"][load_id] = load | {"status": "graded", "moisture": moisture, "foreign_matter": foreign_matter}
    return get_load(state, load_id)


def weigh_out(state, load_id: int, tare_lb: int, bin: str):
    _ints(tare_lb)
    if _no_load(state, load_id):
        return _missing("load", load_id)
    load = state["tickets"][load_id]
    if load["status"] != "graded":
        if bin not in state["bins"]:
            raise Unknown("which of two refusals comes first is not recorded")
        return _wrong_status(load, "graded")
    if tare_lb >= load["gross_lb"]:
        raise Unknown("no recording has a tare over the gross weight")
    if bin not in state["bins"]:
        if bin.strip().upper() in state["bins"]:
            raise Unknown("how bin names are normalised is not recorded")
        return _missing("bin", bin)
    store = state["bins"][bin]
    if store["commodity"] != load["commodity"]:
        return _err("wrong_bin", f"Bin {bin} holds {store['commodity']}")
    bid = state["bids"][load["commodity"]]
    shrink = max(0, load["moisture"] - bid["base_moisture"]) * 0.014
    dock = max(0, load["foreign_matter"] - 1) / 100
    net = _cents((load["gross_lb"] - tare_lb) / bid["lb_per_bu"] * (1 - shrink - dock))
    if net > store["free_bu"]:
        raise Unknown("no recording overfills a bin")
    stored = round(store["stored_bu"] + net, 2)
    state["bins"][bin] = store | {"stored_bu": stored, "free_bu": round(store["capacity_bu"] - stored, 2)}
    cid = load["contract_id"]
    if cid is not None:
        contract = state["contracts"][cid]
        if contract["status"] != "open":
            raise Unknown("no recording unloads against a closed contract")
        done = round(contract["delivered_bu"] + net, 2)
        state["contracts"][cid] = contract | {
            "delivered_bu": done,
            "status": "filled" if done >= contract["bushels"] else "open",
        }
    state["tickets"][load_id] = load | {"status": "unloaded", "tare_lb": tare_lb, "net_bu": net, "bin": bin}
    return get_load(state, load_id)


def void_load(state, load_id: int, reason: str):
    if _no_load(state, load_id):
        return _missing("load", load_id)
    load = state["tickets"][load_id]
    if load["status"] not in ("weighed_in", "graded") or not reason.strip():
        raise Unknown("no recording voids a closed load, or gives no reason")
    state["tickets"][load_id] = load | {"status": "void", "void_reason": reason}
    return {"id": load_id, "status": "void"}


def _terms(state, load):
    """The price and the drying charge of an unloaded load."""
    if state["load_terms"].knows(load["id"], "price", "drying") and load["id"] <= LAST_OLD_LOAD:
        if not state["contracts"].known(grower_id=load["grower_id"], commodity=load["commodity"], status="cancelled"):
            terms = state["load_terms"][load["id"]]
            return terms["price"], terms["drying"]
    bid = state["bids"][load["commodity"]]
    price = bid["bid"]
    if load["contract_id"] is not None:
        contract = state["contracts"][load["contract_id"]]
        if contract["status"] == "cancelled":
            raise Unknown("no recording settles a load of a cancelled contract")
        price = contract["price"]
    points = max(0.0, load["moisture"] - bid["base_moisture"])
    return price, _cents(points * bid["drying_per_point"] * load["net_bu"])


def settle_loads(state, grower_id: int, load_ids: list):
    _ints(grower_id)
    if not load_ids or len(set(load_ids)) != len(load_ids):
        raise Unknown("no recording has an empty or repeating list")
    if grower_id not in state["growers"]:
        return _missing("grower", grower_id)
    grower = state["growers"][grower_id]
    if grower["on_hold"]:
        raise Unknown("no recording pays an account on hold")
    loads = []
    for i in load_ids:
        if _no_load(state, i):
            return _missing("load", i)
        load = state["tickets"][i]
        if load["grower_id"] != grower_id:
            raise Unknown("no recording settles another grower's load")
        if load["status"] != "unloaded":
            return _wrong_status(load, "unloaded")
        loads.append(load)
    if grower["fees_owed"]:
        raise Unknown("no recording withholds fees")
    lines = []
    for load in loads:
        price, drying = _terms(state, load)
        value = _cents(load["net_bu"] * price)
        checkoff = _cents(value * 0.005)
        amount = round(value - drying - checkoff, 2)
        lines.append(
            {
                "load_id": load["id"],
                "net_bu": load["net_bu"],
                "price": price,
                "value": value,
                "drying": drying,
                "checkoff": checkoff,
                "amount": amount,
            }
        )
        state["tickets"][load["id"]] = load | {"status": "settled", "paid": amount}
    total = round(sum([x["amount"] for x in lines]), 2)
    state["growers"][grower_id] = grower | {"paid_ytd": round(grower["paid_ytd"] + total, 2)}
    return {
        "grower_id": grower_id,
        "lines": lines,
        "fees_withheld": 0.0,
        "total": total,
        "pay_on": _day(grower["payment_days"]),
    }


# ---- what replies show


@reveals("search_growers")
def _growers_shown(state, reply, args):
    if reply.is_error:
        return
    for g in reply.value["growers"]:
        state["growers"].reveal(g["id"], g)
    name = (args.get("name") or "").lower()
    region = args.get("state") or ""
    scope = f"{name}/{region}"
    state["grower_counts"].reveal(scope, {"scope": scope, "name": name, "state": region, "total": reply.value["count"]})


@reveals("get_bids")
def _bids_shown(state, reply, args):
    if reply.is_error:
        return
    for b in reply.value["bids"]:
        state["bids"].reveal(b["name"], b)
    if not args.get("commodity"):
        state["bids"].reveal_keys([b["name"] for b in reply.value["bids"]])


@reveals("list_bins")
def _bins_shown(state, reply, args):
    if reply.is_error:
        return
    for b in reply.value["bins"]:
        state["bins"].reveal(b["id"], b)
    state["bins"].reveal_keys([b["id"] for b in reply.value["bins"]], **_filter(commodity=args.get("commodity")))


@reveals("list_contracts")
def _contracts_shown(state, reply, args):
    if reply.is_error:
        return
    for c in reply.value["contracts"]:
        state["contracts"].reveal(c["id"], c)
    if not args.get("status"):
        state["contracts"].reveal_keys([c["id"] for c in reply.value["contracts"]], grower_id=args["grower_id"])


@reveals("create_contract")
def _contract_made(state, reply, args):
    if not reply.is_error:
        state["contracts"].reveal(reply.value["id"], reply.value)
        state["counters"].reveal("contract", {"name": "contract", "last": reply.value["id"]})


@reveals("cancel_contract")
def _contract_cancelled(state, reply, args):
    if not reply.is_error:
        state["contracts"].reveal(args["contract_id"], reply.value["contract"])


@reveals("cancel_contract", "weigh_in", "weigh_out", "grade_load", "settle_loads")
def _refused(state, reply, args):
    if not reply.is_error or not isinstance(reply.value, dict):
        return
    error = reply.value["error"]
    words = error["message"].replace(",", "").split(" ")
    if error["code"] == "contract_closed":
        state["contracts"].reveal_fields(int(words[1]), {"status": words[3]})
    elif error["code"] == "wrong_status":
        state["tickets"].reveal_fields(int(words[1]), {"status": words[3]})


@reveals("get_load", "weigh_in", "grade_load", "weigh_out")
def _load_shown(state, reply, args):
    if not reply.is_error:
        state["tickets"].reveal(reply.value["id"], reply.value)
        if "load_id" not in args:
            state["counters"].reveal("load", {"name": "load", "last": reply.value["id"]})


@reveals("void_load")
def _load_voided(state, reply, args):
    if not reply.is_error:
        state["tickets"].reveal_fields(args["load_id"], {"status": "void", "void_reason": args["reason"]})


@reveals("list_loads")
def _loads_shown(state, reply, args):
    if reply.is_error:
        return
    rows = reply.value["loads"]
    for r in rows:
        state["tickets"].reveal_fields(r["id"], r)
    if args.get("status") or any([r["id"] > LAST_OLD_LOAD for r in state["tickets"].known()]):
        return
    scope = _scope(args.get("grower_id"), args.get("commodity"))
    state["load_counts"].reveal(scope, {"scope": scope, "total": reply.value["total"]})
    start = (reply.value["page"] - 1) * args.get("per_page", 8)
    for i, r in enumerate(rows):
        slot = f"{scope}/{args.get('sort') or 'newest'}/{start + i}"
        state["load_ranks"].reveal(slot, {"slot": slot, "load_id": r["id"]})


@reveals("settle_loads")
def _loads_settled(state, reply, args):
    if reply.is_error:
        return
    for line in reply.value["lines"]:
        i = line["load_id"]
        state["tickets"].reveal_fields(i, {"status": "settled", "paid": line["amount"], "net_bu": line["net_bu"]})
        if i <= LAST_OLD_LOAD:
            state["load_terms"].reveal(i, {"id": i, "price": line["price"], "drying": line["drying"]})


# ---- what an unanswered write may change


@touches("get_load")
def _reads_only(state, args):
    pass


@touches("settle_loads")
def _settling(state, args):
    for i in args["load_ids"]:
        state["tickets"].forget(i, "status", "paid")
    state["growers"].forget(args["grower_id"], "paid_ytd", "fees_owed")


@touches("weigh_in")
def _weighing_in(state, args):
    state["tickets"].may_grow()
    state["counters"].forget("load", "last")


@touches("grade_load")
def _grading(state, args):
    state["tickets"].forget(args["load_id"], "status", "moisture", "foreign_matter")


@touches("weigh_out")
def _weighing_out(state, args):
    i = args["load_id"]
    state["tickets"].forget(i, "status", "tare_lb", "net_bu", "bin")
    state["bins"].forget(args["bin"], "stored_bu", "free_bu")
    if not state["tickets"].knows(i, "contract_id") or i not in state["tickets"]:
        state["contracts"].forget_all("delivered_bu", "status")
    elif state["tickets"][i]["contract_id"] is not None:
        state["contracts"].forget(state["tickets"][i]["contract_id"], "delivered_bu", "status")


@touches("create_contract")
def _creating(state, args):
    state["contracts"].may_grow()
    state["counters"].forget("contract", "last")


@touches("cancel_contract")
def _cancelling(state, args):
    i = args["contract_id"]
    state["contracts"].forget(i, "status")
    if state["contracts"].knows(i, "grower_id") and i in state["contracts"]:
        state["growers"].forget(state["contracts"][i]["grower_id"], "fees_owed")
    else:
        state["growers"].forget_all("fees_owed")
