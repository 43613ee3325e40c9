# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A scaffold hire firm: sites, quotes, bookings, hire, inspections and bills."""

import base64
import datetime
import math
import re

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "sites": Table(key="id", fields=["id", "created_at", "address", "town", "builder", "on_pavement", "billed"]),
    "kits": Table(key="kind", fields=["kind", "price_per_bay", "weekly_per_bay", "max_lifts", "bays_in_yard"]),
    "crews": Table(key="id", fields=["id", "max_lifts"]),
    "scaffolds": Table(
        key="id",
        fields=[
            "id",
            "created_at",
            "site_id",
            "kind",
            "length_m",
            "lifts",
            "bays",
            "price",
            "state",
            "crew",
            "erect_on",
            "hired_from",
            "hired_to",
            "inspection_due",
        ],
    ),
    "inspections": Table(key="id", fields=["id", "created_at", "scaffold_id", "day", "inspector", "result", "defects"]),
}

_BAY_M = 2.5
_PAVEMENT_FEE = 145
_INCLUDED_DAYS = 28
_FIRST_OPEN_DAY = "2025-06-30"  # the earliest day that any recorded write uses
_STATES = ["quoted", "booked", "in_use", "tagged_out", "struck", "cancelled"]
_ON_HIRE = ["in_use", "tagged_out"]


def _error(text):
    return Observation("Error: " + text, is_error=True)


def _missing(what, key):
    return _error(f"{what} '{key}' was not found.")


def _strings(*values):
    for value in values:
        if not isinstance(value, str) or not value.strip():
            raise Unknown("no recording has a blank or non-text argument")


def _date(day):
    if isinstance(day, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", day):
        try:
            return datetime.date.fromisoformat(day)
        except ValueError:
            pass
    raise Unknown("no recording has a malformed date")


def _plus(day, days):
    return (_date(day) + datetime.timedelta(days=days)).isoformat()


def _now():
    return datetime.datetime.now().strftime("%Y-%m-%dT%H:%M:%SZ")


def _money(amount):
    return f"£{amount:,.2f}"


def _amount(text):
    return float(text.replace(",", ""))


def _move_bays(state, kind, bays):
    kit = state["kits"][kind]
    state["kits"][kind] = kit | {"bays_in_yard": kit["bays_in_yard"] + bays}


def _cursor(key):
    return base64.b64encode(key.encode()).decode()


def add_site(state, address: str, town: str, builder: str, on_pavement=False):
    _strings(address, town, builder)
    if not isinstance(on_pavement, bool):
        raise Unknown("on_pavement is not a boolean")
    for site in state["sites"].values():
        if site["address"].lower() == address.strip().lower() and site["town"].lower() == town.strip().lower():
            raise Unknown("no recording registers a site twice")
    key = state["sites"].new_id(like="site_0cff0658")
    now = _now()
    state["sites"][key] = {
        "id": key,
        "created_at": now,
        "address": address,
        "town": town,
        "builder": builder,
        "on_pavement": on_pavement,
        "billed": 0.0,
    }
    return f"Registered {address}, {town} for {builder} as {key} at {now}."


def book_erection(state, scaffold_id: str, crew: str, day: str):
    _strings(scaffold_id, crew)
    date = _date(day)
    if scaffold_id not in state["scaffolds"]:
        return _missing("Scaffold", scaffold_id)
    job = state["scaffolds"][scaffold_id]
    if job["state"] != "quoted":
        raise Unknown("refusal to book a job that is not quoted", wording_only=True)
    if crew not in state["crews"]:
        if crew.strip().lower() in [key.lower() for key in state["crews"].keys()]:
            raise Unknown("crew named in another case")
        raise Unknown("refusal of an unknown crew", wording_only=True)
    if job["lifts"] > state["crews"][crew]["max_lifts"]:
        raise Unknown("refusal of a job too tall for the crew", wording_only=True)
    if day < _FIRST_OPEN_DAY:
        raise Unknown("no recording books a day in the past")
    if date.weekday() >= 5:
        return _error(f"{day} is a weekend. Crews work Monday to Friday.")
    if job["bays"] > state["kits"][job["kind"]]["bays_in_yard"]:
        raise Unknown("refusal for lack of bays", wording_only=True)
    others = [
        s
        for s in state["scaffolds"].values()
        if s["state"] not in ("quoted", "cancelled") and s["erect_on"] == day and s["crew"] == crew
    ]
    if len(others) >= 2:
        raise Unknown("no crew is ever seen with three jobs in a day")
    _move_bays(state, job["kind"], -job["bays"])
    state["scaffolds"][scaffold_id] = job | {"state": "booked", "crew": crew, "erect_on": day}
    return f"Booked {scaffold_id} with crew {crew} on {day}. {job['bays']} bays reserved."


def cancel_scaffold(state, scaffold_id: str):
    _strings(scaffold_id)
    if scaffold_id not in state["scaffolds"]:
        return _missing("Scaffold", scaffold_id)
    job = state["scaffolds"][scaffold_id]
    if job["state"] not in ("quoted", "booked"):
        return _error(f"Cannot cancel {scaffold_id} while it is {job['state']}.")
    state["scaffolds"][scaffold_id] = job | {"state": "cancelled"}
    if job["state"] == "quoted":
        return f"Cancelled {scaffold_id} at no charge."
    _move_bays(state, job["kind"], job["bays"])
    # Never shown: whether the booking is wiped, and whether the fee goes on the site's bill.
    state["scaffolds"].forget(scaffold_id, "crew", "erect_on")
    state["sites"].forget(job["site_id"], "billed")
    fee = round(job["price"] * 0.15, 2)
    if round(fee * 100) != (round(job["price"] * 100) * 15 + 50) // 100:
        raise Unknown("how half a penny is rounded", wording_only=True)
    return f"Cancelled {scaffold_id} and released {job['bays']} bays. Cancellation fee: {_money(fee)}."


def crew_diary(state, day: str):
    if _date(day).weekday() >= 5:
        raise Unknown("no recording shows the diary of a weekend")
    jobs = [s for s in state["scaffolds"].values() if s["state"] != "quoted" and s["erect_on"] == day]
    if any(s["state"] != "booked" for s in jobs):
        raise Unknown("whether the diary shows jobs that are no longer booked")
    lines = [f"Diary for {day}:"]
    for crew in state["crews"].values():
        ids = [s["id"] for s in jobs if s["crew"] == crew["id"]]
        if len(ids) > 1:
            raise Unknown("how the diary shows two jobs for one crew")
        lines.append(f"- {crew['id']} (up to {crew['max_lifts']} lifts): {ids[0] if ids else 'free'}")
    return "\n".join(lines)


def find_sites(state, query: str):
    _strings(query)
    needle = query.lower()
    words = needle.replace(",", " ").split()
    found = []
    for site in state["sites"].values():
        parts = [site[field].lower() for field in ("address", "town", "builder")]
        if any(needle in part for part in parts):
            found.append(site)
        elif " ".join(words) in " ".join(parts):
            raise Unknown("whether a query can span fields or is trimmed")
    if not found:
        return f"No sites match '{query}'."
    if len(found) > 10:
        raise Unknown("whether a long list of sites is cut short")
    return "\n".join(
        [f"Found {len(found)} site(s):"]
        + [f"- {s['id']}: {s['address']}, {s['town']} ({s['builder']}), billed {_money(s['billed'])}" for s in found]
    )


def get_scaffold(state, scaffold_id: str):
    _strings(scaffold_id)
    if scaffold_id not in state["scaffolds"]:
        return _missing("Scaffold", scaffold_id)
    job = state["scaffolds"][scaffold_id]
    site = state["sites"][job["site_id"]]
    lines = [
        f"Scaffold {scaffold_id} ({job['state']})",
        f"Site: {site['address']}, {site['town']} ({job['site_id']})",
        f"Design: {job['kind']}, {job['length_m']:g} m, {job['lifts']} lifts",
        f"Bays: {job['bays']}",
        f"Price: {_money(job['price'])} + VAT",
        f"Created: {job['created_at']}",
    ]
    if job["erect_on"]:
        lines.append(f"Erection: {job['erect_on']}, crew {job['crew']}")
    for label, field in (
        ("On hire from", "hired_from"),
        ("Off hire", "hired_to"),
        ("Inspection due", "inspection_due"),
    ):
        if job[field]:
            lines.append(f"{label}: {job[field]}")
    return "\n".join(lines)


def hand_over(state, scaffold_id: str, day: str):
    _strings(scaffold_id)
    due = _plus(day, 7)
    if scaffold_id not in state["scaffolds"]:
        return _missing("Scaffold", scaffold_id)
    job = state["scaffolds"][scaffold_id]
    if job["state"] != "booked":
        return _error(f"Cannot hand over {scaffold_id} while it is {job['state']}.")
    if day < job["erect_on"]:
        return _error(f"{scaffold_id} is not being erected until {job['erect_on']}.")
    state["scaffolds"][scaffold_id] = job | {"state": "in_use", "hired_from": day, "inspection_due": due}
    return (
        f"{scaffold_id} handed over on {day}. First inspection is due {due}. "
        f"Included hire runs to {_plus(day, _INCLUDED_DAYS)}."
    )


def list_inspections(state, scaffold_id: str):
    _strings(scaffold_id)
    if scaffold_id not in state["scaffolds"]:
        return _missing("Scaffold", scaffold_id)
    reports = list(state["inspections"].where(scaffold_id=scaffold_id))[::-1]
    if not reports:
        return f"No inspections on file for {scaffold_id}."
    days = [r["day"] for r in reports]
    if days != sorted(set(days), reverse=True):
        raise Unknown("order of reports filed on one day or out of order")
    return "\n".join(
        [
            f"- {r['day']} {r['result'].upper()} by {r['inspector']} ({r['id']})"
            + (": " + "; ".join(r["defects"]) if r["defects"] else "")
            for r in reports
        ]
    )


def _orderings(jobs, order_by):
    """Every order of the jobs that fits the recordings."""
    if order_by == "bays":
        return [sorted(jobs, key=lambda s: -s["bays"])]
    if order_by == "inspection_due":
        dated = sorted([s for s in jobs if s["inspection_due"]], key=lambda s: s["inspection_due"])
        undated = [s for s in jobs if not s["inspection_due"]]
        return [dated + undated, undated + dated, dated]
    if len(jobs) < 2:
        return [jobs]
    return [jobs[::-1], sorted(jobs, key=lambda s: s["created_at"], reverse=True)]


def _page(jobs, limit, cursor):
    if cursor is not None:
        cursors = [_cursor(s["id"]) for s in jobs]
        if cursor not in cursors:
            raise Unknown("cursor of a scaffold that is not in this list")
        jobs = jobs[cursors.index(cursor) + 1 :]
    if not jobs:
        raise Unknown("no recording shows an empty list of scaffolds")
    lines = [
        f"- {s['id']}: {s['kind']}, {s['bays']} bays, site {s['site_id']} [{s['state']}]"
        + (f", inspection due {s['inspection_due']}" if s["inspection_due"] else "")
        for s in jobs[:limit]
    ]
    if len(jobs) > limit:
        lines.append("More results. Next cursor: " + _cursor(jobs[limit - 1]["id"]))
    return "\n".join(lines)


def list_scaffolds(state, site_id=None, state_=None, order_by=None, limit=6, cursor=None):
    _strings(*[value for value in (site_id, cursor) if value is not None])
    if (
        state_ not in _STATES + [None]
        or order_by not in (None, "created", "bays", "inspection_due")
        or isinstance(limit, bool)
        or not isinstance(limit, int)
        or not 1 <= limit <= 20
    ):
        raise Unknown("argument outside the schema")
    filters = {}
    if site_id is not None:
        if site_id not in state["sites"]:
            return _missing("Site", site_id)
        filters["site_id"] = site_id
    if state_ is not None:
        filters["state"] = state_
    if cursor is not None and cursor not in [_cursor(key) for key in state["scaffolds"].keys()]:
        return _error("That cursor is not valid. Start again without one.")
    jobs = list(state["scaffolds"].where(**filters) if filters else state["scaffolds"].values())
    pages = [_page(ordered, limit, cursor) for ordered in _orderings(jobs, order_by)]
    if len(set(pages)) > 1:
        raise Unknown("the recordings do not settle the order of these scaffolds")
    return pages[0]


def off_hire(state, scaffold_id: str, day: str):
    _strings(scaffold_id)
    date = _date(day)
    if scaffold_id not in state["scaffolds"]:
        return _missing("Scaffold", scaffold_id)
    job = state["scaffolds"][scaffold_id]
    # The export has a scaffold that was struck straight after failing, so tagged_out is allowed.
    if job["state"] not in _ON_HIRE:
        return _error(f"Cannot off-hire {scaffold_id} while it is {job['state']}.")
    days = (date - _date(job["hired_from"])).days
    if days < 0:
        raise Unknown("refusal to end a hire before it began", wording_only=True)
    if days == 0:
        raise Unknown("no recording ends a hire on its first day")
    weeks = max(0, math.ceil((days - _INCLUDED_DAYS) / 7))
    extra = round(weeks * job["bays"] * state["kits"][job["kind"]]["weekly_per_bay"], 2)
    vat = round((job["price"] + extra) * 0.2, 2)
    total = round(job["price"] + extra + vat, 2)
    _move_bays(state, job["kind"], job["bays"])
    if state["sites"].knows(job["site_id"], "billed"):
        site = state["sites"][job["site_id"]]
        state["sites"][job["site_id"]] = site | {"billed": round(site["billed"] + total, 2)}
    state["scaffolds"][scaffold_id] = job | {"state": "struck", "hired_to": day, "inspection_due": None}
    return (
        f"{scaffold_id} is off hire after {days} days, and {job['bays']} bays go back to the yard.\n"
        f"Contract price: {_money(job['price'])}\n"
        f"Extra hire ({weeks} weeks): {_money(extra)}\n"
        f"VAT: {_money(vat)}\n"
        f"Total: {_money(total)}, payable by {_plus(day, 30)}"
    )


def quote_scaffold(state, site_id: str, kind: str, length_m: float, lifts: int):
    _strings(site_id, kind)
    if (
        isinstance(length_m, bool)
        or isinstance(lifts, bool)
        or not isinstance(length_m, (int, float))
        or not isinstance(lifts, int)
    ):
        raise Unknown("argument of the wrong type")
    if kind not in state["kits"] or not 1 <= length_m <= 100 or lifts < 1:
        raise Unknown("refusal of an argument outside the schema", wording_only=True)
    if site_id not in state["sites"]:
        return _missing("Site", site_id)
    site = state["sites"][site_id]
    kit = state["kits"][kind]
    if lifts > kit["max_lifts"]:
        return _error(f"More than {kit['max_lifts']} lifts of {kind} needs an engineer's design.")
    bays = math.ceil(length_m / _BAY_M) * lifts
    price = round(bays * kit["price_per_bay"] + (_PAVEMENT_FEE if site["on_pavement"] else 0), 2)
    key = state["scaffolds"].new_id(like="scf_150b5cd5")
    now = _now()
    state["scaffolds"][key] = {
        "id": key,
        "created_at": now,
        "site_id": site_id,
        "kind": kind,
        "length_m": length_m,
        "lifts": lifts,
        "bays": bays,
        "price": price,
        "state": "quoted",
        "crew": None,
        "erect_on": None,
        "hired_from": None,
        "hired_to": None,
        "inspection_due": None,
    }
    return (
        f"Quote {key} saved at {now}: {bays} bays of {kind} at {site['address']} "
        f"for {_money(price)} + VAT, including 4 weeks' hire."
    )


def record_inspection(state, scaffold_id: str, day: str, inspector: str, result: str, defects=None):
    _strings(scaffold_id, inspector)
    _date(day)
    defects = [] if defects is None else defects
    if result not in ("pass", "fail") or not isinstance(defects, list):
        raise Unknown("refusal of an argument outside the schema", wording_only=True)
    _strings(*defects)
    if scaffold_id not in state["scaffolds"]:
        return _missing("Scaffold", scaffold_id)
    job = state["scaffolds"][scaffold_id]
    if job["state"] not in _ON_HIRE:
        raise Unknown("refusal to inspect a scaffold that is not on hire", wording_only=True)
    reports = state["inspections"].where(scaffold_id=scaffold_id)
    for r in reports:
        if r["day"] == day and r["inspector"] == inspector and r["result"] == result and r["defects"] == defects:
            return _error(f"This inspection is already on file as {r['id']}.")
    if day < job["hired_from"] or any(r["day"] >= day for r in reports):
        raise Unknown("no recording backdates a report, or files a different one on the same day")
    if result == "fail" and not defects:
        return _error("A failed inspection must list at least one defect.")
    if result == "pass" and defects:
        raise Unknown("no recording passes a scaffold with defects")
    key = state["inspections"].new_id(like="insp_7f560e76")
    now = _now()
    state["inspections"][key] = {
        "id": key,
        "created_at": now,
        "scaffold_id": scaffold_id,
        "day": day,
        "inspector": inspector,
        "result": result,
        "defects": defects,
    }
    passed = result == "pass"
    due = _plus(day, 7 if passed else 1)
    state["scaffolds"][scaffold_id] = job | {"state": "in_use" if passed else "tagged_out", "inspection_due": due}
    head = f"Report {key} filed at {now}. {scaffold_id}"
    if not passed:
        return f"{head} FAILED and is tagged out. Reinspect by {due}."
    if job["state"] == "tagged_out":
        raise Unknown("no recording passes a tagged-out scaffold", wording_only=True)
    return f"{head} passed. Next inspection is due {due}."


def yard_stock(state, kind=None):
    if kind is not None and (not isinstance(kind, str) or kind not in state["kits"]):
        raise Unknown("kind outside the schema")
    kits = state["kits"].values() if kind is None else [state["kits"][kind]]
    return [
        {field: kit[field] for field in ("kind", "price_per_bay", "weekly_per_bay", "max_lifts", "bays_in_yard")}
        for kit in kits
    ]


# What replies show.


@reveals(
    "book_erection",
    "cancel_scaffold",
    "get_scaffold",
    "hand_over",
    "list_inspections",
    "list_scaffolds",
    "off_hire",
    "quote_scaffold",
    "record_inspection",
)
def _refusal_shown(state, reply, args):
    m = re.fullmatch(r"Error: (Scaffold|Site) '(.*)' was not found\.", reply.text)
    if m:
        state["sites" if m.group(1) == "Site" else "scaffolds"].reveal_missing(m.group(2))
    m = re.fullmatch(r"Error: Cannot .* (scf_\w+) while it is (\w+)\.", reply.text)
    if m:
        state["scaffolds"].reveal_fields(m.group(1), {"state": m.group(2)})
    m = re.fullmatch(r"Error: (scf_\w+) is not being erected until (\S+)\.", reply.text)
    if m:
        state["scaffolds"].reveal_fields(m.group(1), {"state": "booked", "erect_on": m.group(2)})


@reveals("yard_stock")
def _kits_shown(state, reply, args):
    if not reply.is_error and isinstance(reply.value, list):
        for kit in reply.value:
            state["kits"].reveal(kit["kind"], kit)


@reveals("find_sites")
def _sites_shown(state, reply, args):
    for key, address, town, builder, billed in re.findall(
        r"- (site_\w+): (.*), (.*?) \((.*)\), billed £([\d,]+\.\d\d)", reply.text
    ):
        state["sites"].reveal_fields(
            key, {"address": address, "town": town, "builder": builder, "billed": _amount(billed)}
        )


@reveals("add_site")
def _site_added(state, reply, args):
    m = re.fullmatch(r"Registered .* as (site_\w+) at (\S+)\.", reply.text)
    if m:
        state["sites"].reveal(
            m.group(1),
            {
                "id": m.group(1),
                "created_at": m.group(2),
                "address": args["address"],
                "town": args["town"],
                "builder": args["builder"],
                "on_pavement": args.get("on_pavement", False),
                "billed": 0.0,
            },
        )


@reveals("quote_scaffold")
def _quote_saved(state, reply, args):
    m = re.match(r"Quote (scf_\w+) saved at (\S+): (\d+) bays .* for £([\d,]+\.\d\d)", reply.text)
    if m:
        state["scaffolds"].reveal(
            m.group(1),
            {
                "id": m.group(1),
                "created_at": m.group(2),
                "site_id": args["site_id"],
                "kind": args["kind"],
                "length_m": args["length_m"],
                "lifts": args["lifts"],
                "bays": int(m.group(3)),
                "price": _amount(m.group(4)),
                "state": "quoted",
                "crew": None,
                "erect_on": None,
                "hired_from": None,
                "hired_to": None,
                "inspection_due": None,
            },
        )


@reveals("get_scaffold")
def _scaffold_shown(state, reply, args):
    m = re.match(
        r"Scaffold (scf_\w+) \((\w+)\)\nSite: .* \((site_\w+)\)\nDesign: (\w+), ([\d.]+) m, (\d+) lifts\n"
        r"Bays: (\d+)\nPrice: £([\d,.]+) \+ VAT\nCreated: (\S+)",
        reply.text,
    )
    if not m:
        return
    length = m.group(5)
    fields = {
        "state": m.group(2),
        "site_id": m.group(3),
        "kind": m.group(4),
        "length_m": float(length) if "." in length else int(length),
        "lifts": int(m.group(6)),
        "bays": int(m.group(7)),
        "price": _amount(m.group(8)),
        "created_at": m.group(9),
    }
    for field, pattern in (
        ("erect_on", r"\nErection: ([\d-]+)"),
        ("crew", r"\nErection: .*, crew (.*)"),
        ("hired_from", r"\nOn hire from: (\S+)"),
        ("hired_to", r"\nOff hire: (\S+)"),
        ("inspection_due", r"\nInspection due: (\S+)"),
    ):
        hit = re.search(pattern, reply.text)
        fields[field] = hit.group(1) if hit else None
    state["scaffolds"].reveal_fields(m.group(1), fields)


@reveals("list_scaffolds")
def _scaffolds_listed(state, reply, args):
    for line in reply.text.split("\n"):
        m = re.fullmatch(r"- (scf_\w+): (\w+), (\d+) bays, site (\w+) \[(\w+)\](?:, inspection due (\S+))?", line)
        if m:
            state["scaffolds"].reveal_fields(
                m.group(1),
                {
                    "kind": m.group(2),
                    "bays": int(m.group(3)),
                    "site_id": m.group(4),
                    "state": m.group(5),
                    "inspection_due": m.group(6),
                },
            )


@reveals("crew_diary")
def _diary_shown(state, reply, args):
    for crew, lifts, jobs in re.findall(r"- (\w+) \(up to (\d+) lifts\): (.*)", reply.text):
        state["crews"].reveal_fields(crew, {"max_lifts": int(lifts)})
        for key in re.findall(r"scf_\w+", jobs):
            state["scaffolds"].reveal_fields(key, {"crew": crew, "erect_on": args["day"]})


@reveals("book_erection")
def _booked(state, reply, args):
    m = re.match(r"Booked (scf_\w+) with crew (\w+) on ([\d-]+)", reply.text)
    if m:
        state["scaffolds"].reveal_fields(m.group(1), {"state": "booked", "crew": m.group(2), "erect_on": m.group(3)})


@reveals("cancel_scaffold")
def _cancelled(state, reply, args):
    if reply.text.startswith("Cancelled "):
        state["scaffolds"].reveal_fields(args["scaffold_id"], {"state": "cancelled"})


@reveals("hand_over")
def _handed_over(state, reply, args):
    m = re.match(r"(scf_\w+) handed over on ([\d-]+)\. First inspection is due ([\d-]+)", reply.text)
    if m:
        state["scaffolds"].reveal_fields(
            m.group(1), {"state": "in_use", "hired_from": m.group(2), "inspection_due": m.group(3)}
        )


@reveals("off_hire")
def _struck(state, reply, args):
    if not reply.is_error and " is off hire " in reply.text:
        state["scaffolds"].reveal_fields(
            args["scaffold_id"], {"state": "struck", "hired_to": args["day"], "inspection_due": None}
        )


@reveals("record_inspection")
def _report_filed(state, reply, args):
    m = re.match(r"Report (insp_\w+) filed at (\S+)\. ", reply.text)
    if not m:
        return
    state["inspections"].reveal(
        m.group(1),
        {
            "id": m.group(1),
            "created_at": m.group(2),
            "scaffold_id": args["scaffold_id"],
            "day": args["day"],
            "inspector": args["inspector"],
            "result": args["result"],
            "defects": args.get("defects") or [],
        },
    )
    due = re.search(r"(?:is due|Reinspect by) ([\d-]+)", reply.text)
    if due:
        state["scaffolds"].reveal_fields(
            args["scaffold_id"],
            {"state": "in_use" if args["result"] == "pass" else "tagged_out", "inspection_due": due.group(1)},
        )


@reveals("list_inspections")
def _reports_listed(state, reply, args):
    for line in reply.text.split("\n")[::-1]:
        m = re.fullmatch(r"- (\S+) (PASS|FAIL) by (.*) \((insp_\w+)\)(?:: (.*))?", line)
        if m:
            state["inspections"].reveal_fields(
                m.group(4),
                {
                    "scaffold_id": args["scaffold_id"],
                    "day": m.group(1),
                    "result": m.group(2).lower(),
                    "inspector": m.group(3),
                    "defects": m.group(5).split("; ") if m.group(5) else [],
                },
            )


# What an unanswered write may have changed.


def _forget_job(state, args, fields, stock=False, bill=False):
    key = args.get("scaffold_id")
    jobs = state["scaffolds"].known(id=key) if isinstance(key, str) else []
    if jobs and state["scaffolds"].knows(key, "kind", "site_id"):
        if stock:
            state["kits"].forget(jobs[0]["kind"], "bays_in_yard")
        if bill:
            state["sites"].forget(jobs[0]["site_id"], "billed")
    else:
        if stock:
            state["kits"].forget_all("bays_in_yard")
        if bill:
            state["sites"].forget_all("billed")
    if isinstance(key, str):
        state["scaffolds"].forget(key, *fields)


@touches("add_site")
def _add_site_touches(state, args):
    state["sites"].may_grow()


@touches("quote_scaffold")
def _quote_touches(state, args):
    state["scaffolds"].may_grow()


@touches("book_erection")
def _book_touches(state, args):
    _forget_job(state, args, ["state", "crew", "erect_on"], stock=True)


@touches("cancel_scaffold")
def _cancel_touches(state, args):
    _forget_job(state, args, ["state", "crew", "erect_on"], stock=True, bill=True)


@touches("hand_over")
def _hand_over_touches(state, args):
    _forget_job(state, args, ["state", "hired_from", "inspection_due"])


@touches("off_hire")
def _off_hire_touches(state, args):
    _forget_job(state, args, ["state", "hired_to", "inspection_due"], stock=True, bill=True)


@touches("record_inspection")
def _inspection_touches(state, args):
    _forget_job(state, args, ["state", "inspection_due"])
    state["inspections"].may_grow()
