"""The hire desk of a scaffolding contractor. The service is made up, and a model wrote it.

Replies are mostly prose, new records get random ids and the real time, and lists are paged by cursor.
"""

import base64
import math
import random
import secrets
from datetime import UTC, date, datetime, timedelta

from .service import DATE, TEXT, Refusal, Service, one_of, rounded, tool, where

VAT_RATE = 0.2
PAVEMENT_LICENCE = 145.0
INCLUDED_WEEKS = 4
CANCELLATION_RATE = 0.15
JOBS_PER_DAY = 2
STANDING = ("in_use", "tagged_out")
KINDS = ("independent", "tower", "birdcage", "chimney", "loading_bay")
CREWS = ("Alder", "Birch", "Rowan", "Hazel")
INSPECTORS = ("M. Okonjo", "T. Pryce", "S. Varga", "D. Whitlow")
DEFECTS = ("missing toe board", "loose tie", "base plate undermined", "guardrail removed", "split board")
TOWNS = ("Askerby", "Brindleford", "Colmouth", "Dunthwaite", "Elverstoke")
BUILDERS = ("Harkaway Roofing", "Pell & Dunn", "Norcott Homes", "Ibbet Masonry", "Quarrie Build", "Tansey Solar")

TOOLS = (
    tool("find_sites", "Search sites by address, town or builder.", {"query": TEXT}),
    tool(
        "add_site",
        "Register a site.",
        {"address": TEXT, "town": TEXT, "builder": TEXT},
        {"on_pavement": {"type": "boolean", "default": False}},
    ),
    tool("yard_stock", "Kit in the yard, with rates.", optional={"kind": one_of(*KINDS)}),
    tool(
        "list_scaffolds",
        "List scaffolds. Pass the cursor to get more.",
        optional={
            "site_id": TEXT,
            "state": one_of("quoted", "booked", "in_use", "tagged_out", "struck", "cancelled"),
            "order_by": one_of("created", "bays", "inspection_due"),
            "limit": {"type": "integer", "minimum": 1, "maximum": 20, "default": 6},
            "cursor": TEXT,
        },
    ),
    tool("get_scaffold", "Details of a scaffold.", {"scaffold_id": TEXT}),
    tool(
        "quote_scaffold",
        "Price a scaffold and save the quote.",
        {
            "site_id": TEXT,
            "kind": one_of(*KINDS),
            "length_m": {"type": "number", "minimum": 1, "maximum": 100},
            "lifts": {"type": "integer", "minimum": 1, "description": "Working levels"},
        },
    ),
    tool("crew_diary", "Erections booked for a day.", {"day": DATE}),
    tool("book_erection", "Accept a quote and book a crew.", {"scaffold_id": TEXT, "crew": TEXT, "day": DATE}),
    tool("hand_over", "Hand a finished scaffold to the builder. Starts the hire.", {"scaffold_id": TEXT, "day": DATE}),
    tool(
        "record-inspection",
        "File an inspection report.",
        {"scaffold_id": TEXT, "day": DATE, "inspector": TEXT, "result": one_of("pass", "fail")},
        {"defects": {"type": "array", "items": TEXT}},
    ),
    tool("list_inspections", "Inspection history.", {"scaffold_id": TEXT}),
    tool("off_hire", "End the hire and raise the final bill.", {"scaffold_id": TEXT, "day": DATE}),
    tool("cancel_scaffold", "Cancel a job that has not been built.", {"scaffold_id": TEXT}),
)


def days_after(day, days):
    return (date.fromisoformat(day) + timedelta(days=days)).isoformat()


def pounds(amount):
    return f"£{amount:,.2f}"


def write_cursor(scaffold):
    return base64.urlsafe_b64encode(scaffold["id"].encode()).decode()


def describe(scaffold):
    line = f"{scaffold['id']}: {scaffold['kind']}, {scaffold['bays']} bays, site {scaffold['site_id']}"
    line += f" [{scaffold['state']}]"
    if scaffold["inspection_due"]:
        line += f", inspection due {scaffold['inspection_due']}"
    return line


class HireDesk(Service):
    tools = TOOLS

    def starting_tables(self):
        return starting_state()

    def error_text(self, refusal):
        return f"Error: {refusal.args[-1]}"

    def new_record(self, prefix):
        return {"id": f"{prefix}_{secrets.token_hex(4)}", "created_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}

    def insert(self, table, prefix, fields):
        row = self.new_record(prefix) | fields
        self.tables[table].append(row)
        return row

    def find(self, noun, key):
        rows = where(self.tables[f"{noun}s"], id=key)
        if not rows:
            raise Refusal(f"{noun.capitalize()} '{key}' was not found.")
        return rows[0]

    def scaffold_for(self, verb, scaffold_id, states):
        scaffold = self.find("scaffold", scaffold_id)
        if scaffold["state"] not in states:
            raise Refusal(f"Cannot {verb} {scaffold_id} while it is {scaffold['state']}.")
        return scaffold

    def kit(self, kind):
        return where(self.tables["kits"], kind=kind)[0]

    def charge(self, scaffold, amount):
        site = self.find("site", scaffold["site_id"])
        site["billed"] = rounded(site["billed"] + amount)

    def find_sites(self, query):
        lines = []
        for site in self.tables["sites"]:
            label = f"{site['address']}, {site['town']} ({site['builder']})"
            if query.lower() in label.lower():
                lines.append(f"- {site['id']}: {label}, billed {pounds(site['billed'])}")
        if not lines:
            return f"No sites match '{query}'."
        return "\n".join([f"Found {len(lines)} site(s):", *lines])

    def add_site(self, address, town, builder, on_pavement=False):
        for site in where(self.tables["sites"], town=town):
            if site["address"].lower() == address.lower():
                raise Refusal(f"{site['address']}, {town} is already registered as {site['id']}.")
        fields = {"address": address, "town": town, "builder": builder, "on_pavement": on_pavement, "billed": 0.0}
        site = self.insert("sites", "site", fields)
        return f"Registered {address}, {town} for {builder} as {site['id']} at {site['created_at']}."

    def yard_stock(self, kind=None):
        return where(self.tables["kits"], kind=kind)

    def list_scaffolds(self, site_id=None, state=None, order_by="created", limit=6, cursor=None):
        if site_id is not None:
            self.find("site", site_id)
        ordered = list(self.tables["scaffolds"])
        if order_by == "created":
            ordered.reverse()
        elif order_by == "bays":
            ordered.sort(key=lambda row: row["bays"], reverse=True)
        else:
            ordered.sort(key=lambda row: row["inspection_due"] or date.max.isoformat())
        if cursor is not None:
            cursors = [write_cursor(row) for row in ordered]
            if cursor not in cursors:
                raise Refusal("That cursor is not valid. Start again without one.")
            ordered = ordered[cursors.index(cursor) + 1 :]
        matches = where(ordered, site_id=site_id, state=state)
        if not matches:
            return "No scaffolds found."
        page = matches[: int(limit)]
        lines = [f"- {describe(row)}" for row in page]
        if len(matches) > limit:
            lines.append(f"More results. Next cursor: {write_cursor(page[-1])}")
        return "\n".join(lines)

    def get_scaffold(self, scaffold_id):
        scaffold = self.find("scaffold", scaffold_id)
        site = self.find("site", scaffold["site_id"])
        lines = [
            f"Scaffold {scaffold_id} ({scaffold['state']})",
            f"Site: {site['address']}, {site['town']} ({site['id']})",
            f"Design: {scaffold['kind']}, {scaffold['length_m']:g} m, {scaffold['lifts']} lifts",
            f"Bays: {scaffold['bays']}",
            f"Price: {pounds(scaffold['price'])} + VAT",
            f"Created: {scaffold['created_at']}",
        ]
        if scaffold["crew"]:
            lines.append(f"Erection: {scaffold['erect_on']}, crew {scaffold['crew']}")
        if scaffold["hired_from"]:
            lines.append(f"On hire from: {scaffold['hired_from']}")
        if scaffold["inspection_due"]:
            lines.append(f"Inspection due: {scaffold['inspection_due']}")
        if scaffold["hired_to"]:
            lines.append(f"Off hire: {scaffold['hired_to']}")
        return "\n".join(lines)

    def quote_scaffold(self, site_id, kind, length_m, lifts):
        site = self.find("site", site_id)
        kit = self.kit(kind)
        if lifts > kit["max_lifts"]:
            raise Refusal(f"More than {kit['max_lifts']} lifts of {kind} needs an engineer's design.")
        bays = math.ceil(length_m / 2.5) * lifts
        price = bays * kit["price_per_bay"]
        if site["on_pavement"]:
            price += PAVEMENT_LICENCE
        fields = {"site_id": site_id, "kind": kind, "length_m": length_m, "lifts": lifts, "bays": bays}
        fields.update(price=rounded(price), state="quoted")
        fields.update(dict.fromkeys(["crew", "erect_on", "hired_from", "hired_to", "inspection_due"]))
        scaffold = self.insert("scaffolds", "scf", fields)
        return (
            f"Quote {scaffold['id']} saved at {scaffold['created_at']}: {bays} bays of {kind} at {site['address']} "
            f"for {pounds(scaffold['price'])} + VAT, including {INCLUDED_WEEKS} weeks' hire."
        )

    def crew_diary(self, day):
        lines = [f"Diary for {day}:"]
        for crew in self.tables["crews"]:
            jobs = where(self.tables["scaffolds"], crew=crew["id"], erect_on=day)
            booked = ", ".join(job["id"] for job in jobs) or "free"
            lines.append(f"- {crew['id']} (up to {crew['max_lifts']} lifts): {booked}")
        return "\n".join(lines)

    def book_erection(self, scaffold_id, crew, day):
        scaffold = self.scaffold_for("book", scaffold_id, ["quoted"])
        max_lifts = self.find("crew", crew)["max_lifts"]
        if scaffold["lifts"] > max_lifts:
            raise Refusal(f"Crew {crew} is only carded for {max_lifts} lifts.")
        if date.fromisoformat(day).weekday() >= 5:
            raise Refusal(f"{day} is a weekend. Crews work Monday to Friday.")
        if len(where(self.tables["scaffolds"], crew=crew, erect_on=day)) >= JOBS_PER_DAY:
            raise Refusal(f"Crew {crew} is fully booked on {day}.")
        kit = self.kit(scaffold["kind"])
        if kit["bays_in_yard"] < scaffold["bays"]:
            raise Refusal(f"Not enough {kit['kind']} kit: {scaffold['bays']} bays needed, {kit['bays_in_yard']} left.")
        kit["bays_in_yard"] -= scaffold["bays"]
        scaffold.update(state="booked", crew=crew, erect_on=day)
        return f"Booked {scaffold_id} with crew {crew} on {day}. {scaffold['bays']} bays reserved."

    def hand_over(self, scaffold_id, day):
        scaffold = self.scaffold_for("hand over", scaffold_id, ["booked"])
        if day < scaffold["erect_on"]:
            raise Refusal(f"{scaffold_id} is not being erected until {scaffold['erect_on']}.")
        scaffold.update(state="in_use", hired_from=day, inspection_due=days_after(day, 7))
        return (
            f"{scaffold_id} handed over on {day}. First inspection is due {scaffold['inspection_due']}. "
            f"Included hire runs to {days_after(day, 7 * INCLUDED_WEEKS)}."
        )

    def record_inspection(self, scaffold_id, day, inspector, result, defects=()):
        scaffold = self.scaffold_for("inspect", scaffold_id, STANDING)
        if day < scaffold["hired_from"]:
            raise Refusal(f"The inspection cannot be before the handover on {scaffold['hired_from']}.")
        if result == "fail" and not defects:
            raise Refusal("A failed inspection must list at least one defect.")
        if earlier := where(self.tables["inspections"], scaffold_id=scaffold_id, day=day, result=result):
            raise Refusal(f"This inspection is already on file as {earlier[0]['id']}.")
        fields = {"scaffold_id": scaffold_id, "day": day, "inspector": inspector, "result": result}
        report = self.insert("inspections", "insp", fields | {"defects": list(defects)})
        filed = f"Report {report['id']} filed at {report['created_at']}."
        if result == "fail":
            scaffold.update(state="tagged_out", inspection_due=days_after(day, 1))
            return f"{filed} {scaffold_id} FAILED and is tagged out. Reinspect by {scaffold['inspection_due']}."
        scaffold.update(state="in_use", inspection_due=days_after(day, 7))
        return f"{filed} {scaffold_id} passed. Next inspection is due {scaffold['inspection_due']}."

    def list_inspections(self, scaffold_id):
        self.find("scaffold", scaffold_id)
        reports = where(self.tables["inspections"], scaffold_id=scaffold_id)
        lines = []
        for report in sorted(reports, key=lambda row: row["day"], reverse=True):
            line = f"- {report['day']} {report['result'].upper()} by {report['inspector']} ({report['id']})"
            if report["defects"]:
                line += ": " + "; ".join(report["defects"])
            lines.append(line)
        return "\n".join(lines) or f"No inspections on file for {scaffold_id}."

    def off_hire(self, scaffold_id, day):
        scaffold = self.scaffold_for("off-hire", scaffold_id, STANDING)
        days = (date.fromisoformat(day) - date.fromisoformat(scaffold["hired_from"])).days
        if days < 0:
            raise Refusal(f"The hire only began on {scaffold['hired_from']}.")
        kit = self.kit(scaffold["kind"])
        extra_weeks = max(0, math.ceil(days / 7) - INCLUDED_WEEKS)
        extra_hire = rounded(extra_weeks * scaffold["bays"] * kit["weekly_per_bay"])
        vat = rounded((scaffold["price"] + extra_hire) * VAT_RATE)
        total = rounded(scaffold["price"] + extra_hire + vat)
        kit["bays_in_yard"] += scaffold["bays"]
        scaffold.update(state="struck", hired_to=day, inspection_due=None)
        self.charge(scaffold, total)
        return (
            f"{scaffold_id} is off hire after {days} days, and {scaffold['bays']} bays go back to the yard.\n"
            f"Contract price: {pounds(scaffold['price'])}\n"
            f"Extra hire ({extra_weeks} weeks): {pounds(extra_hire)}\n"
            f"VAT: {pounds(vat)}\n"
            f"Total: {pounds(total)}, payable by {days_after(day, 30)}"
        )

    def cancel_scaffold(self, scaffold_id):
        scaffold = self.scaffold_for("cancel", scaffold_id, ["quoted", "booked"])
        was_booked = scaffold["state"] == "booked"
        scaffold.update(state="cancelled", crew=None, erect_on=None)
        if not was_booked:
            return f"Cancelled {scaffold_id} at no charge."
        fee = rounded(scaffold["price"] * CANCELLATION_RATE)
        self.kit(scaffold["kind"])["bays_in_yard"] += scaffold["bays"]
        self.charge(scaffold, fee)
        return f"Cancelled {scaffold_id} and released {scaffold['bays']} bays. Cancellation fee: {pounds(fee)}."


class PastHireDesk(HireDesk):
    """Enters the starting records, with ids and times that are the same in every episode."""

    def __init__(self, draw):
        super().__init__()
        self.draw = draw
        self.day = "2025-03-28"

    def new_record(self, prefix):
        time = f"{self.draw.randint(8, 16):02}:{self.draw.randrange(60):02}:{self.draw.randrange(60):02}"
        return {"id": f"{prefix}_{self.draw.getrandbits(32):08x}", "created_at": f"{self.day}T{time}Z"}


def new_address(draw):
    street = draw.choice(["Tenter Lane", "Maltings Row", "Osier Close", "Kiln Street", "Glebe Road", "Fuller's Walk"])
    return f"{draw.randint(1, 180)} {street}"


def add_job(desk, draw, quoted_on):
    """One scaffold, taken as far as it would have come by Monday 30 June 2025."""
    desk.day = quoted_on
    site = draw.choice(desk.tables["sites"])
    desk.quote_scaffold(site["id"], draw.choice(KINDS), draw.randint(3, 16), draw.randint(1, 3))
    scaffold = desk.tables["scaffolds"][-1]
    if draw.random() < 0.2:
        if draw.random() < 0.25:
            desk.cancel_scaffold(scaffold["id"])
        return
    day = days_after(quoted_on, 21)
    while date.fromisoformat(day).weekday() >= 5:
        day = days_after(day, 1)
    free_crews = [crew for crew in CREWS if len(where(desk.tables["scaffolds"], crew=crew, erect_on=day)) < 2]
    desk.book_erection(scaffold["id"], draw.choice(free_crews), day)
    if day >= "2025-06-30":
        return
    desk.hand_over(scaffold["id"], day)
    ends_on = days_after(day, draw.randint(14, 70))
    while scaffold["inspection_due"] < min(ends_on, "2025-06-28"):
        desk.day = scaffold["inspection_due"]
        if draw.random() < 0.1:
            desk.record_inspection(scaffold["id"], desk.day, draw.choice(INSPECTORS), "fail", [draw.choice(DEFECTS)])
            break
        desk.record_inspection(scaffold["id"], desk.day, draw.choice(INSPECTORS), "pass")
    if ends_on < "2025-06-30":
        desk.off_hire(scaffold["id"], ends_on)


def starting_state():
    """A spring's jobs, entered through the service itself so that the tables agree."""
    draw = random.Random(9023)
    desk = PastHireDesk(draw)
    desk.tables = {"sites": [], "kits": [], "crews": [], "scaffolds": [], "inspections": []}
    rates = [(46.5, 2.35, 8), (61.25, 3.1, 6), (54.8, 2.75, 4), (88.4, 4.45, 5), (97.15, 5.2, 4)]
    for kind, (price, weekly, max_lifts) in zip(KINDS, rates, strict=True):
        kit = {"kind": kind, "price_per_bay": price, "weekly_per_bay": weekly, "max_lifts": max_lifts}
        desk.tables["kits"].append(kit | {"bays_in_yard": 500})
    for crew, max_lifts in zip(CREWS, [8, 3, 6, 3], strict=True):
        desk.tables["crews"].append({"id": crew, "max_lifts": max_lifts})
    for _ in range(32):
        desk.add_site(new_address(draw), draw.choice(TOWNS), draw.choice(BUILDERS), draw.random() < 0.3)
    for number in range(84):
        add_job(desk, draw, days_after("2025-04-21", number * 4 // 5))
    for kit, bays in zip(desk.tables["kits"], [210, 96, 64, 28, 41], strict=True):
        kit["bays_in_yard"] = bays
    return desk.tables
