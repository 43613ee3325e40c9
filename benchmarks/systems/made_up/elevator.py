"""The scale house of a grain elevator. The service is made up, and a model wrote it.

Replies are JSON, ids are sequential, and lists are paged by number.
"""

import json
import math
import random
from datetime import date, timedelta

from .service import INTEGER, TEXT, Refusal, Service, one_of, rounded, tool, where

BUSINESS_DATE = date(2025, 10, 14)
SHRINK_PER_POINT = 0.014
FREE_FOREIGN_MATTER = 1.0
CHECKOFF_RATE = 0.005
CANCELLATION_FEE_PER_BUSHEL = 0.05
FIRST_IDS = {"growers": 101, "contracts": 7001, "loads": 52001}

COMMODITY = one_of("corn", "soybeans", "wheat", "oats")
PERCENT = {"type": "number", "minimum": 0, "maximum": 100}
POUNDS = {"type": "integer", "minimum": 1}

TOOLS = (
    tool("search_growers", "Find grower accounts.", optional={"name": TEXT, "state": TEXT}),
    tool("get_bids", "Today's cash bids and discount schedule.", optional={"commodity": COMMODITY}),
    tool("list_bins", "Storage bins and their contents.", optional={"commodity": COMMODITY}),
    tool(
        "list_contracts",
        "A grower's forward contracts.",
        {"grower_id": INTEGER},
        {"status": one_of("open", "filled", "cancelled")},
    ),
    tool(
        "create_contract",
        "Write a forward contract at the current bid.",
        {"grower_id": INTEGER, "commodity": COMMODITY, "bushels": {"type": "integer", "minimum": 1}},
        {"delivery_days": {"type": "integer", "minimum": 1, "maximum": 180, "default": 30}},
    ),
    tool("cancel_contract", "Cancel a contract. Fees may apply.", {"contract_id": INTEGER}),
    tool(
        "list_loads",
        "List inbound loads.",
        optional={
            "grower_id": INTEGER,
            "commodity": COMMODITY,
            "status": one_of("weighed_in", "graded", "unloaded", "settled", "void"),
            "sort": one_of("newest", "oldest", "heaviest"),
            "page": {"type": "integer", "minimum": 1},
            "per_page": {"type": "integer", "minimum": 1, "maximum": 25, "default": 8},
        },
    ),
    tool("get_load", "One load in full.", {"load_id": INTEGER}),
    tool(
        "weigh_in",
        "Open a load for a truck on the inbound scale.",
        {"grower_id": INTEGER, "commodity": COMMODITY, "truck": TEXT, "gross_lb": POUNDS},
        {"contract_id": INTEGER},
    ),
    tool(
        "grade_load",
        "Enter the results of the probe sample.",
        {"load_id": INTEGER, "moisture": PERCENT},
        {"foreign_matter": PERCENT},
    ),
    tool(
        "weigh_out",
        "Record the empty weight and the bin that took the grain.",
        {"load_id": INTEGER, "tare_lb": POUNDS, "bin": TEXT},
    ),
    tool("void_load", "Void a load.", {"load_id": INTEGER, "reason": TEXT}),
    tool(
        "settle_loads",
        "Pay a grower for delivered loads.",
        {"grower_id": INTEGER, "load_ids": {"type": "array", "items": INTEGER, "minItems": 1, "uniqueItems": True}},
    ),
)


class Elevator(Service):
    tools = TOOLS

    def __init__(self):
        super().__init__()
        self.today = BUSINESS_DATE

    def starting_tables(self):
        return starting_state()

    def error_text(self, refusal):
        code, message = refusal.args
        return json.dumps({"error": {"code": code, "message": message}})

    def find(self, noun, key):
        rows = where(self.tables[f"{noun}s"], id=key)
        if not rows:
            raise Refusal("not_found", f"No {noun} with id {key}")
        return rows[0]

    def insert(self, table, fields):
        row = {"id": FIRST_IDS[table] + len(self.tables[table])} | fields
        self.tables[table].append(row)
        return row

    def terms(self, commodity):
        return where(self.tables["commodities"], name=commodity)[0]

    def active_grower(self, grower_id):
        grower = self.find("grower", grower_id)
        if grower["on_hold"]:
            raise Refusal("account_on_hold", f"The account of {grower['name']} is on hold")
        return grower

    def load_in_status(self, load_id, *statuses):
        load = self.find("load", load_id)
        if load["status"] not in statuses:
            raise Refusal("wrong_status", f"Load {load_id} is {load['status']}, expected {' or '.join(statuses)}")
        return load

    def open_contract(self, contract_id):
        contract = self.find("contract", contract_id)
        if contract["status"] != "open":
            raise Refusal("contract_closed", f"Contract {contract_id} is {contract['status']}")
        return contract

    def search_growers(self, name="", state=None):
        growers = [row for row in where(self.tables["growers"], state=state) if name.lower() in row["name"].lower()]
        return {"growers": sorted(growers, key=lambda row: row["name"]), "count": len(growers)}

    def get_bids(self, commodity=None):
        return {"date": self.today.isoformat(), "bids": where(self.tables["commodities"], name=commodity)}

    def list_bins(self, commodity=None):
        bins = []
        for row in where(self.tables["bins"], commodity=commodity):
            bins.append(row | {"free_bu": rounded(row["capacity_bu"] - row["stored_bu"])})
        return {"bins": bins}

    def list_contracts(self, grower_id, status=None):
        self.find("grower", grower_id)
        return {"contracts": where(self.tables["contracts"], grower_id=grower_id, status=status)}

    def create_contract(self, grower_id, commodity, bushels, delivery_days=30):
        self.active_grower(grower_id)
        if bushels % 500:
            raise Refusal("invalid_quantity", "Contracts are written in multiples of 500 bushels")
        contract = {
            "grower_id": grower_id,
            "commodity": commodity,
            "bushels": bushels,
            "delivered_bu": 0.0,
            "price": self.terms(commodity)["bid"],
            "written_on": self.today.isoformat(),
            "deliver_by": (self.today + timedelta(days=delivery_days)).isoformat(),
            "status": "open",
        }
        return self.insert("contracts", contract)

    def cancel_contract(self, contract_id):
        contract = self.open_contract(contract_id)
        for load in where(self.tables["loads"], contract_id=contract_id):
            if load["status"] in ("weighed_in", "graded"):
                raise Refusal("load_in_progress", f"Load {load['id']} is being delivered on this contract")
        undelivered = rounded(contract["bushels"] - contract["delivered_bu"])
        fee = rounded(undelivered * CANCELLATION_FEE_PER_BUSHEL)
        grower = self.find("grower", contract["grower_id"])
        grower["fees_owed"] = rounded(grower["fees_owed"] + fee)
        contract["status"] = "cancelled"
        return {"contract": contract, "undelivered_bu": undelivered, "fee": fee}

    def list_loads(self, grower_id=None, commodity=None, status=None, sort="newest", page=1, per_page=8):
        loads = where(self.tables["loads"], grower_id=grower_id, commodity=commodity, status=status)
        if sort == "newest":
            loads.reverse()
        elif sort == "heaviest":
            loads.sort(key=lambda load: load["gross_lb"], reverse=True)
        fields = ("id", "date", "grower_id", "commodity", "truck", "status", "gross_lb", "net_bu")
        summaries = []
        for load in loads[int((page - 1) * per_page) : int(page * per_page)]:
            summaries.append({field: load[field] for field in fields})
        return {"loads": summaries, "page": page, "pages": math.ceil(len(loads) / per_page), "total": len(loads)}

    def get_load(self, load_id):
        return self.find("load", load_id)

    def weigh_in(self, grower_id, commodity, truck, gross_lb, contract_id=None):
        self.active_grower(grower_id)
        for load in where(self.tables["loads"], truck=truck):
            if load["status"] in ("weighed_in", "graded"):
                raise Refusal("truck_on_site", f"Truck {truck} already has open load {load['id']}")
        if contract_id is not None:
            contract = self.open_contract(contract_id)
            if contract["grower_id"] != grower_id or contract["commodity"] != commodity:
                raise Refusal("contract_mismatch", f"Contract {contract_id} is for another grower or commodity")
        load = {
            "date": self.today.isoformat(),
            "grower_id": grower_id,
            "contract_id": contract_id,
            "commodity": commodity,
            "truck": truck,
            "status": "weighed_in",
            "gross_lb": gross_lb,
        }
        filled_later = ("moisture", "foreign_matter", "tare_lb", "net_bu", "bin", "paid", "void_reason")
        return self.insert("loads", load | dict.fromkeys(filled_later))

    def grade_load(self, load_id, moisture, foreign_matter=0.0):
        load = self.load_in_status(load_id, "weighed_in", "graded")
        limit = self.terms(load["commodity"])["max_moisture"]
        if moisture > limit:
            raise Refusal("too_wet", f"Moisture {moisture}% is over the {limit}% limit for {load['commodity']}")
        load.update(status="graded", moisture=moisture, foreign_matter=foreign_matter)
        return load

    def wet_points(self, load):
        return max(0, load["moisture"] - self.terms(load["commodity"])["base_moisture"])

    def weigh_out(self, load_id, tare_lb, bin):
        load = self.load_in_status(load_id, "graded")
        if tare_lb >= load["gross_lb"]:
            raise Refusal("invalid_weight", f"Tare must be below the gross weight of {load['gross_lb']} lb")
        storage = self.find("bin", bin)
        if storage["commodity"] != load["commodity"]:
            raise Refusal("wrong_bin", f"Bin {bin} holds {storage['commodity']}")
        gross_bu = (load["gross_lb"] - tare_lb) / self.terms(load["commodity"])["lb_per_bu"]
        dockage = max(0, load["foreign_matter"] - FREE_FOREIGN_MATTER) / 100
        net_bu = rounded(gross_bu * (1 - self.wet_points(load) * SHRINK_PER_POINT - dockage))
        if storage["stored_bu"] + net_bu > storage["capacity_bu"]:
            raise Refusal("bin_full", f"Bin {bin} has no room for {net_bu} bu")
        storage["stored_bu"] = rounded(storage["stored_bu"] + net_bu)
        load.update(status="unloaded", tare_lb=tare_lb, net_bu=net_bu, bin=bin)
        if load["contract_id"] is not None:
            contract = self.find("contract", load["contract_id"])
            contract["delivered_bu"] = rounded(contract["delivered_bu"] + net_bu)
            if contract["delivered_bu"] >= contract["bushels"]:
                contract["status"] = "filled"
        return load

    def void_load(self, load_id, reason):
        load = self.load_in_status(load_id, "weighed_in", "graded")
        load.update(status="void", void_reason=reason)
        return {"id": load_id, "status": "void"}

    def settlement_line(self, load):
        terms = self.terms(load["commodity"])
        price = terms["bid"]
        if load["contract_id"] is not None:
            price = self.find("contract", load["contract_id"])["price"]
        value = rounded(load["net_bu"] * price)
        drying = rounded(load["net_bu"] * self.wet_points(load) * terms["drying_per_point"])
        checkoff = rounded(value * CHECKOFF_RATE)
        return {
            "load_id": load["id"],
            "net_bu": load["net_bu"],
            "price": price,
            "value": value,
            "drying": drying,
            "checkoff": checkoff,
            "amount": rounded(value - drying - checkoff),
        }

    def settle_loads(self, grower_id, load_ids):
        grower = self.active_grower(grower_id)
        lines = []
        for load_id in load_ids:
            if self.find("load", load_id)["grower_id"] != grower_id:
                raise Refusal("wrong_grower", f"Load {load_id} does not belong to grower {grower_id}")
            lines.append(self.settlement_line(self.load_in_status(load_id, "unloaded")))
        for line in lines:
            self.find("load", line["load_id"]).update(status="settled", paid=line["amount"])
        subtotal = rounded(sum(line["amount"] for line in lines))
        withheld = min(subtotal, grower["fees_owed"])
        total = rounded(subtotal - withheld)
        grower["fees_owed"] = rounded(grower["fees_owed"] - withheld)
        grower["paid_ytd"] = rounded(grower["paid_ytd"] + total)
        pay_on = self.today + timedelta(days=grower["payment_days"])
        return {
            "grower_id": grower_id,
            "lines": lines,
            "fees_withheld": withheld,
            "total": total,
            "pay_on": pay_on.isoformat(),
        }


def new_truck(draw):
    return f"{draw.choice(['KW', 'PB', 'MK', 'FL', 'IH'])}-{draw.randint(1000, 9999)}"


def add_reference_data(elevator, draw):
    fields = ("name", "bid", "lb_per_bu", "base_moisture", "max_moisture", "drying_per_point")
    commodities = [
        ("corn", 4.12, 56, 15.0, 24.0, 0.045),
        ("soybeans", 9.87, 60, 13.0, 18.0, 0.06),
        ("wheat", 5.34, 60, 13.5, 17.0, 0.05),
        ("oats", 3.05, 32, 14.0, 17.5, 0.035),
    ]
    elevator.tables["commodities"] = [dict(zip(fields, row, strict=True)) for row in commodities]
    for number, commodity in enumerate(["corn", "corn", "soybeans", "wheat", "oats"] * 2, start=1):
        storage = {"id": f"B{number}", "commodity": commodity, "capacity_bu": draw.choice([60000, 80000, 120000])}
        elevator.tables["bins"].append(storage | {"stored_bu": float(draw.randint(4000, 20000))})
    families = "Aldvik Brunsma Cedarholm Dravec Eskeland Fenske Grotjan Halbur Iverlund Jurgemeyer Kolstad Lubbers"
    for family in families.split():
        for ending in draw.sample(["Farms", "Bros", "Acres", "Grain LLC", "Family Trust", "& Sons"], 3):
            grower = {
                "name": f"{family} {ending}",
                "state": draw.choice(["IA", "IA", "MN", "SD", "NE"]),
                "payment_days": draw.choice([3, 7, 14]),
                "on_hold": False,
                "fees_owed": 0.0,
                "paid_ytd": 0.0,
            }
            elevator.insert("growers", grower)


def add_delivery(elevator, draw, contract):
    """One load, taken as far as it would have come by the business date."""
    terms = elevator.terms(contract["commodity"])
    contract_id = None
    if contract["status"] == "open" and draw.random() < 0.7:
        contract_id = contract["id"]
    gross_lb = draw.randrange(58000, 86000, 20)
    load = elevator.weigh_in(contract["grower_id"], terms["name"], new_truck(draw), gross_lb, contract_id)
    is_today = elevator.today == BUSINESS_DATE
    if is_today and draw.random() < 0.5:
        return
    if draw.random() < 0.05:
        elevator.void_load(load["id"], draw.choice(["sour odor", "entered twice"]))
        return
    moisture = round(terms["base_moisture"] + draw.uniform(-1.5, 3), 1)
    elevator.grade_load(load["id"], moisture, round(draw.uniform(0.2, 3), 1))
    if is_today:
        return
    storage = draw.choice(where(elevator.tables["bins"], commodity=terms["name"]))
    elevator.weigh_out(load["id"], draw.randrange(24000, 30000, 20), storage["id"])
    if draw.random() < 0.4:
        elevator.settle_loads(load["grower_id"], [load["id"]])


def starting_state():
    """Twelve days of harvest, entered through the service itself so that the tables agree."""
    draw = random.Random(4417)
    elevator = Elevator()
    tables = {"growers": [], "commodities": [], "bins": [], "contracts": [], "loads": []}
    elevator.tables = tables
    add_reference_data(elevator, draw)
    for days_ago in range(70, 15, -1):
        elevator.today = BUSINESS_DATE - timedelta(days=days_ago)
        commodity = draw.choice(["corn", "corn", "corn", "soybeans", "soybeans", "wheat", "oats"])
        bushels = draw.choice([1000, 1500, 2500, 5000])
        contract = elevator.create_contract(draw.choice(tables["growers"])["id"], commodity, bushels, 90)
        contract["price"] = rounded(contract["price"] * draw.uniform(0.94, 1.1))
    for days_ago in range(11, -1, -1):
        elevator.today = BUSINESS_DATE - timedelta(days=days_ago)
        for contract in draw.sample(tables["contracts"], 11):
            add_delivery(elevator, draw, contract)
    for grower in draw.sample(tables["growers"], 4):
        grower["on_hold"] = True
    tables["bins"][0]["stored_bu"] = tables["bins"][0]["capacity_bu"] - 212.4
    return tables
