"""A small made-up parcel depot: the real thing, its logs, and a program for it."""

import random

from nextstate import World
from tests.helpers import episode

STATUSES = ["waiting", "waiting", "waiting", "shipped"]


def export():
    parcels = [
        {"id": f"P{n}", "owner": f"C{n % 5}", "status": STATUSES[n % 4], "grams": 100 + 37 * n} for n in range(60)
    ]
    return {"parcels": parcels, "customers": [{"id": f"C{n}", "credit": 10 * n} for n in range(5)]}


class Depot:
    def __init__(self):
        self.parcels, self.customers = ({row["id"]: row for row in rows} for rows in export().values())

    def get_parcel(self, id):
        return dict(self.parcels[id]) if id in self.parcels else f"Error: no parcel {id}"

    def get_customer(self, id):
        return dict(self.customers[id])

    def cancel_parcel(self, id):
        if id not in self.parcels:
            return f"Error: no parcel {id}"
        parcel = self.parcels[id]
        if parcel["status"] != "waiting":
            return f"Error: {id} is {parcel['status']}"
        parcel["status"] = "cancelled"
        return f"Cancelled {id}, saving {parcel['grams'] * 7 // 100} cents"

    def total_weight(self, owner):
        own = [one for one in self.parcels.values() if one["owner"] == owner and one["status"] == "waiting"]
        return f"{len(own)} parcels, {sum(one['grams'] for one in own) / 1000:.2f} kg"


def recording(number):
    depot, draw = Depot(), random.Random(number)
    id, owner = f"P{number}", f"C{number % 5}"
    calls = [("get_parcel", {"id": id}), ("cancel_parcel", {"id": id}), ("get_parcel", {"id": id})]
    calls += [("total_weight", {"owner": owner}), ("get_customer", {"id": owner})]
    calls += [(draw.choice(["get_parcel", "cancel_parcel"]), {"id": f"P{900 + number}"})]
    turns = [(name, arguments, getattr(depot, name)(**arguments)) for name, arguments in calls]
    return episode(*turns, id=f"run-{number}", task=f"Cancel parcel {id}.", task_id=str(number))


def world(folder, program=None, *, state=True, runs=20):
    World.build(map(recording, range(runs)), state=export() if state else None).save(folder)
    if program is not None:
        (folder / "program.py").write_text(program)
    return World.load(folder)


TOOLS = """
from nextstate import Observation, Table, Unknown, reveals, touches

tables = {"parcels": Table(key="id"), "customers": Table(key="id")}


def get_parcel(state, id: str):
    return state["parcels"].get(id, f"Error: no parcel {id}")


def get_customer(state, id: str):
    return state["customers"][id]


def cancel_parcel(state, id: str):
    if id not in state["parcels"]:
        return Observation(f"Error: no parcel {id}", is_error=True)
    parcel = state["parcels"][id]
    if parcel["status"] == "cancelled":
        raise Unknown("no recording cancels a parcel twice")
    if parcel["status"] != "waiting":
        return Observation(f"Error: {id} is {parcel['status']}", is_error=True)
    state["parcels"][id] = parcel | {"status": "cancelled"}
    return f"Cancelled {id}, saving {parcel['grams'] * 7 // 100} cents"


def total_weight(state, owner: str):
    own = state["parcels"].where(owner=owner, status="waiting")
    return f"{len(own)} parcels, {sum(one['grams'] for one in own) / 1000:.2f} kg"
"""
HOOKS = """

@reveals("get_parcel")
def _parcel_shown(state, reply, args):
    if reply.is_error:
        state["parcels"].reveal_missing(args["id"])
    else:
        state["parcels"].reveal(args["id"], reply.value)


@reveals("get_customer")
def _customer_shown(state, reply, args):
    state["customers"].reveal(args["id"], reply.value)
"""
PROGRAM = TOOLS + HOOKS
