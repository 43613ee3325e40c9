"""A small service that a seed makes up, and an agent that uses it, mistakes included."""

import copy
import random
from datetime import date, timedelta

from tests.helpers import episode

NOUNS = [("club", "match"), ("farm", "crate"), ("dock", "ferry"), ("lab", "sample"), ("choir", "concert")]
STAGES = [("open", "closed"), ("draft", "sent", "void"), ("new", "done")]
WORDS = "amber birch cedar delta ember fjord grove heron iris jade kelp lotus maple nectar opal pine".split()


class Refusal(Exception):
    pass


class Design:
    """Owners, and items that point to them. Everything else about the service is drawn."""

    def __init__(self, seed):
        draw = random.Random(seed)
        self.owner, self.item = draw.choice(NOUNS)
        self.stages = draw.choice(STAGES)
        self.link = draw.choice([f"{self.owner}Id", f"{self.owner}_id"])
        self.prefixes = draw.choice([None, ("O-", "I-")])
        self.days = draw.choice([0, 7, 30])
        self.price = draw.choice([2, 2.5, 12])
        self.order = draw.choice(["id", "name", "units"])
        self.on_delete = draw.choice(["refuse", "cascade"])
        self.names_are_unique, self.charges, self.wraps, self.echoes = (draw.random() < 0.5 for _ in range(4))
        owners = [
            {"id": self.id_of(0, n), "name": f"{WORDS[n]} house", "credit": draw.randint(20, 300)} for n in range(1, 7)
        ]
        items = [
            self.new_item(n, f"{WORDS[n % 16]} {n}", draw.choice(owners[:5])["id"], draw.randint(1, 9), day(draw))
            | {"stage": draw.choice([self.stages[0], *self.stages])}
            for n in range(1, 15)
        ]
        self.export = {f"{self.owner}s": owners, f"{self.item}s": items}

    def id_of(self, table, number):
        return f"{self.prefixes[table]}{number}" if self.prefixes else number

    def new_item(self, number, name, owner, units, start):
        item = {"id": self.id_of(1, number), "name": name, self.link: owner, "stage": self.stages[0], "units": units}
        due = {"due": str(date.fromisoformat(start) + timedelta(self.days))} if self.days else {}
        return item | {"start": start, "cost": units * self.price} | due


def day(draw):
    return str(date(2026, 1, 1) + timedelta(draw.randint(0, 300)))


class Service:
    def __init__(self, design):
        self.design, self.made = design, 14
        self.owners, self.items = ({row["id"]: row for row in rows} for rows in copy.deepcopy(design.export).values())

    def call(self, verb, arguments):
        try:
            return copy.deepcopy(getattr(self, verb)(**arguments))
        except Refusal as refusal:
            return f"Error: {refusal}"

    def get_owner(self, id):
        if id not in self.owners:
            raise Refusal(f"{self.design.owner} {id} not found")
        return self.owners[id]

    def get_item(self, id):
        if id not in self.items:
            raise Refusal(f"{self.design.item} {id} not found")
        return self.items[id]

    def list_items(self, **filters):
        rows = [row for row in self.items.values() if filters.items() <= row.items()]
        if self.design.order != "id":
            rows.sort(key=lambda row: row[self.design.order])
        return {"results": rows, "total": len(rows)} if self.design.wraps else rows

    def total_of_owner(self, id):
        own = [row for row in self.items.values() if row[self.design.link] == self.get_owner(id)["id"]]
        self.get_owner(id)
        return {"units": sum(row["units"] for row in own), "count": len(own)}

    def create_item(self, name, units, start, **link):
        owner = self.get_owner(link[self.design.link])
        if units <= 0:
            raise Refusal("units must be positive")
        self._require_free(name)
        self.made += 1
        item = self.design.new_item(self.made, name, owner["id"], units, start)
        self.items[item["id"]] = item
        return item if self.design.echoes else {"id": item["id"]}

    def rename_item(self, id, name):
        item = self.get_item(id)
        if name != item["name"]:
            self._require_free(name)
        item["name"] = name
        return item if self.design.echoes else "ok"

    def advance_item(self, id):
        item = self.get_item(id)
        if item["stage"] != self.design.stages[0]:
            raise Refusal(f"it is already {item['stage']}")
        owner = self.owners[item[self.design.link]]
        if self.design.charges:
            if item["cost"] > owner["credit"]:
                raise Refusal("not enough credit")
            owner["credit"] -= item["cost"]
        item["stage"] = self.design.stages[1]
        return item if self.design.echoes else "ok"

    def delete_owner(self, id):
        self.get_owner(id)
        own = [key for key, row in self.items.items() if row[self.design.link] == id]
        if own and self.design.on_delete == "refuse":
            raise Refusal("it is still in use")
        for key in own:
            del self.items[key]
        del self.owners[id]
        return "ok"

    def _require_free(self, name):
        if self.design.names_are_unique and any(row["name"] == name for row in self.items.values()):
            raise Refusal(f"{name} already exists")


def run(design, seed, mistakes):
    """One episode of twelve calls. `mistakes` is the chance of each mistake that the agent can make."""
    draw, service, calls = random.Random(seed), Service(design), []

    def id_in(table, rows):
        return design.id_of(table, draw.randint(40, 90)) if draw.random() < mistakes or not rows else draw.choice(rows)

    item = owner = None
    for _ in range(12):
        if item is None or draw.random() < 0.4:
            item = id_in(1, list(service.items))
            owner = service.items[item][design.link] if item in service.items else id_in(0, list(service.owners))
        taken = [row["name"] for row in service.items.values()]
        name = draw.choice(taken) if taken and draw.random() < mistakes else " ".join(draw.sample(WORDS, 3))
        units = 0 if draw.random() < mistakes / 2 else draw.randint(1, 9)
        filters = draw.choice([{}, {design.link: owner}, {"stage": draw.choice(design.stages)}])
        choices = [
            ("get_item", {"id": item}),
            ("get_owner", {"id": owner}),
            ("list_items", filters),
            ("total_of_owner", {"id": owner}),
            ("create_item", {"name": name, "units": units, "start": day(draw), design.link: owner}),
            ("rename_item", {"id": item, "name": name}),
            ("advance_item", {"id": item}),
            ("delete_owner", {"id": id_in(0, list(service.owners))}),
        ]
        ((verb, arguments),) = draw.choices(choices, weights=[5, 3, 3, 1, 1.5, 1.5, 2, 0.5])
        tool = verb.replace("owner", design.owner).replace("item", design.item)
        calls.append((tool, arguments, service.call(verb, arguments)))
    return episode(*calls, id=f"run-{seed}")
