"""What agents do at the grain elevator. The service and these tasks are made up, and a model wrote them."""

from .elevator import new_truck, starting_state

START = starting_state()
COMMODITIES = ["corn", "corn", "soybeans", "wheat", "oats"]


def failed(reply):
    return "error" in reply


def look_up_grower(draw, grower_id=None):
    """The agent has a name from the user, and finds the account."""
    growers = [row for row in START["growers"] if not row["on_hold"]]
    if grower_id is not None:
        growers = [row for row in START["growers"] if row["id"] == grower_id]
    grower = draw.choice(growers)
    if draw.random() < 0.15:
        yield "search_growers", {"name": grower["name"] + " Inc"}
    yield "search_growers", {"name": draw.choice([grower["name"], grower["name"].split()[0].lower()])}
    return grower["id"]


def read_load(draw, load_id):
    if draw.random() < 0.25:
        yield "get_load", {"load_id": load_id - 50000}
    return (yield "get_load", {"load_id": load_id})


def arrival(draw, grower_id, commodity):
    gross_lb = draw.randrange(56000, 88000, 20)
    return {"grower_id": grower_id, "commodity": commodity, "truck": new_truck(draw), "gross_lb": gross_lb}


def sample(draw, load):
    moisture = round(draw.uniform(12, 17), 1)
    return {"load_id": load["id"], "moisture": moisture, "foreign_matter": round(draw.uniform(0.2, 3.5), 1)}


def unload(draw, load):
    """Grades the load if it needs it, and weighs it out."""
    reply = yield "list_bins", {"commodity": load["commodity"]}
    roomiest = max(reply["bins"], key=lambda row: row["free_bu"])
    departure = {"load_id": load["id"], "tare_lb": draw.randrange(24000, 30000, 20), "bin": roomiest["id"]}
    if load["status"] == "weighed_in":
        if draw.random() < 0.35:
            yield "weigh_out", departure
        yield "grade_load", sample(draw, load)
    if draw.random() < 0.35:
        reply = yield "weigh_out", departure | {"bin": draw.choice(["B1", "B3", "B4", roomiest["id"][1:]])}
        if not failed(reply):
            return
    yield "weigh_out", departure


def receive_spot_load(draw):
    """Receive a truck of grain that is sold at today's bid."""
    grower_id = yield from look_up_grower(draw)
    truck = arrival(draw, grower_id, draw.choice(COMMODITIES))
    yield "get_bids", {"commodity": truck["commodity"]}
    load = yield "weigh_in", truck
    if draw.random() < 0.35:
        yield "weigh_in", truck
    yield from unload(draw, load)
    yield from read_load(draw, load["id"])


def receive_contract_load(draw):
    """Receive a truck against a grower's contract, and report how much is left to deliver."""
    contract = draw.choice(START["contracts"])
    grower_id = yield from look_up_grower(draw, contract["grower_id"])
    yield "list_contracts", {"grower_id": grower_id}
    truck = arrival(draw, grower_id, contract["commodity"])
    load = yield "weigh_in", truck | {"contract_id": contract["id"]}
    if failed(load):
        load = yield "weigh_in", truck
    if failed(load):
        yield "list_loads", {"grower_id": grower_id}
    else:
        yield from unload(draw, load)
    yield "list_contracts", {"grower_id": grower_id, "status": "open"}


def pay_grower(draw):
    """Pay a grower for everything that has been delivered and not yet settled."""
    unpaid = [row for row in START["loads"] if row["status"] == "unloaded"]
    grower_id = yield from look_up_grower(draw, draw.choice(unpaid)["grower_id"])
    reply = yield "list_loads", {"grower_id": grower_id, "per_page": 20}
    every_id = [row["id"] for row in reply["loads"]]
    load_ids = [row["id"] for row in reply["loads"] if row["status"] == "unloaded"]
    yield from read_load(draw, load_ids[0])
    if every_id != load_ids and draw.random() < 0.5:
        yield "settle_loads", {"grower_id": grower_id, "load_ids": every_id}
    yield "settle_loads", {"grower_id": grower_id, "load_ids": load_ids}
    yield "list_loads", {"grower_id": grower_id, "status": "settled"}
    yield from look_up_grower(draw, grower_id)


def revise_contracts(draw):
    """Write a new contract for a grower, and cancel one that they no longer want."""
    grower_id = yield from look_up_grower(draw, draw.choice(START["contracts"])["grower_id"])
    yield "get_bids", {}
    reply = yield "list_contracts", {"grower_id": grower_id}
    order = {"grower_id": grower_id, "commodity": draw.choice(COMMODITIES), "bushels": draw.randrange(1000, 8000, 500)}
    if draw.random() < 0.5:
        order["delivery_days"] = draw.choice([45, 60, 90])
    if draw.random() < 0.4:
        yield "create_contract", order | {"bushels": order["bushels"] + 200}
    yield "create_contract", order
    unwanted = {"contract_id": draw.choice(reply["contracts"])["id"]}
    yield "cancel_contract", unwanted
    if draw.random() < 0.3:
        yield "cancel_contract", unwanted
    yield "list_contracts", {"grower_id": grower_id}


def turn_away_wet_load(draw):
    """Weigh and sample a truck of wet grain, and send it away if it cannot be taken."""
    grower_id = yield from look_up_grower(draw)
    load = yield "weigh_in", arrival(draw, grower_id, draw.choice(COMMODITIES))
    graded = yield "grade_load", {"load_id": load["id"], "moisture": round(draw.uniform(18, 28), 1)}
    yield "get_bids", {"commodity": load["commodity"]}
    if failed(graded):
        yield "void_load", {"load_id": load["id"], "reason": draw.choice(["too wet", "over moisture limit"])}
    else:
        yield from unload(draw, graded)
    yield from read_load(draw, load["id"])


def report_on_receipts(draw):
    """Report on the receipts of one commodity, and on the growers of one state."""
    query = {"commodity": draw.choice(COMMODITIES), "sort": draw.choice(["newest", "oldest", "heaviest"])}
    if draw.random() < 0.3:
        yield "list_loads", query | {"per_page": 100}
    first = yield "list_loads", query
    for page in range(2, min(first["pages"], 3) + 1):
        yield "list_loads", query | {"page": page}
    for row in draw.sample(first["loads"], 3):
        yield from read_load(draw, row["id"])
    yield "list_bins", {}
    yield "search_growers", {"state": draw.choice(["IA", "MN", "SD"])}


def close_the_scale(draw):
    """Finish or void the loads that are still open at closing time."""
    for status in draw.sample(["graded", "weighed_in"], 2):
        reply = yield "list_loads", {"status": status, "sort": "oldest"}
        finished, abandoned = draw.sample(reply["loads"], 2)
        yield from unload(draw, finished)
        if draw.random() < 0.3:
            yield "void_load", {"load_id": finished["id"], "reason": "left open at close"}
        yield "void_load", {"load_id": abandoned["id"], "reason": "driver left"}
    yield "list_loads", {"per_page": 12}
    yield "list_bins", {}


def fill_new_contract(draw):
    """Write a small contract, take trucks until it is filled, and pay for them."""
    grower_id = yield from look_up_grower(draw)
    commodity = draw.choice(COMMODITIES)
    order = {"grower_id": grower_id, "commodity": commodity, "bushels": draw.choice([500, 1000]), "delivery_days": 10}
    if draw.random() < 0.5:
        yield "create_contract", order | {"bushels": order["bushels"] - 250}
    contract = yield "create_contract", order
    load_ids = []
    for _ in range(2):
        load = yield "weigh_in", arrival(draw, grower_id, commodity) | {"contract_id": contract["id"]}
        if failed(load):
            break
        load_ids.append(load["id"])
        yield from unload(draw, load)
    yield "list_contracts", {"grower_id": grower_id, "status": "filled"}
    yield "settle_loads", {"grower_id": grower_id, "load_ids": load_ids}
    yield "get_load", {"load_id": load_ids[0]}


def move_load_to_other_account(draw):
    """A truck was weighed in under the wrong account. Enter it again under the right one."""
    reply = yield "list_loads", {"status": draw.choice(["weighed_in", "graded"])}
    old = yield from read_load(draw, draw.choice(reply["loads"])["id"])
    grower_id = yield from look_up_grower(draw)
    truck = {"grower_id": grower_id, "commodity": old["commodity"], "truck": old["truck"], "gross_lb": old["gross_lb"]}
    if draw.random() < 0.5:
        yield "weigh_in", truck
    yield "void_load", {"load_id": old["id"], "reason": "wrong account"}
    load = yield "weigh_in", truck
    yield from unload(draw, load)
    if draw.random() < 0.4:
        yield "settle_loads", {"grower_id": grower_id, "load_ids": [old["id"]]}
    yield "settle_loads", {"grower_id": grower_id, "load_ids": [load["id"]]}
    yield "get_load", {"load_id": old["id"]}


def close_account(draw):
    """A grower is retiring. Cancel their contracts, pay what is due, and give the final balance."""
    grower_id = yield from look_up_grower(draw, draw.choice(START["loads"])["grower_id"])
    reply = yield "list_contracts", {"grower_id": grower_id, "status": "open"}
    for contract in reply["contracts"][:3]:
        outcome = yield "cancel_contract", {"contract_id": contract["id"]}
        if failed(outcome) and outcome["error"]["code"] == "load_in_progress":
            load_id = int(outcome["error"]["message"].split()[1])
            yield "void_load", {"load_id": load_id, "reason": "account closing"}
            yield "cancel_contract", {"contract_id": contract["id"]}
    reply = yield "list_loads", {"grower_id": grower_id, "status": "unloaded", "sort": "oldest"}
    payment = {"grower_id": grower_id, "load_ids": [row["id"] for row in reply["loads"]]}
    yield "settle_loads", payment
    if draw.random() < 0.5:
        yield "settle_loads", payment
    yield "list_contracts", {"grower_id": grower_id, "status": "cancelled"}
    yield from look_up_grower(draw, grower_id)


def run_payments(draw):
    """Pay for the first few loads in the queue of unpaid ones, and check what is left."""
    query = {"status": "unloaded", "sort": draw.choice(["oldest", "heaviest"]), "per_page": draw.randint(4, 6)}
    reply = yield "list_loads", query
    yield "list_loads", query | {"page": 2}
    if draw.random() < 0.5:
        load_ids = [row["id"] for row in reply["loads"]]
        yield "settle_loads", {"grower_id": reply["loads"][0]["grower_id"], "load_ids": load_ids}
    for row in reply["loads"]:
        yield "settle_loads", {"grower_id": row["grower_id"], "load_ids": [row["id"]]}
    yield "list_loads", query
    yield from read_load(draw, reply["loads"][0]["id"])
    yield "search_growers", {"state": "NE"}


TRAINING = [
    receive_spot_load,
    receive_contract_load,
    pay_grower,
    revise_contracts,
    turn_away_wet_load,
    report_on_receipts,
]
TEST = [close_the_scale, fill_new_contract, move_load_to_other_account, close_account, run_payments]
