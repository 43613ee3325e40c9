# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A scaffold hire yard: sites, quotes, bookings, inspections and final bills."""

import base64
import datetime
import json
import math
import re

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "sites": Table(key="id"),
    "kits": Table(key="kind"),
    "crews": Table(key="id"),
    "scaffolds": Table(key="id"),
    "inspections": Table(key="id"),
}

BAY_METRES = 2.5
PAVEMENT_FEE = 145
INCLUDED_DAYS = 28
FIRST_OPEN_DAY = "2025-06-30"
STATES = ["quoted", "booked", "in_use", "tagged_out", "struck", "cancelled"]
KIT_FIELDS = ["kind", "price_per_bay", "weekly_per_bay", "max_lifts", "bays_in_yard"]


def _error(text):
    return Observation("Error: " + text, is_error=True)


def _missing(what, key):
    return _error(f"{what} '{key}' was not found.")


def _now():
    return datetime.datetime.now().strftime("%Y-%m-%dT%H:%M:%SZ")


def _date(day):
    if not isinstance(day, str) or not re.fullmatch(r"\d{4}-\d\d-\d\d", day):
        raise Unknown("no recording has a malformed date")
    try:
        return datetime.date.fromisoformat(day)
    except ValueError:
        raise Unknown("no recording has an impossible date")


def _plus(day, days):
    return (_date(day) + datetime.timedelta(days=days)).isoformat()


def _money(amount):
    pence = int(round(amount * 100))
    pounds = str(pence // 100)
    tail = ""
    while len(pounds) > 3:
        tail = "," + pounds[-3:] + tail
        pounds = pounds[:-3]
    return "£" + pounds + tail + "." + str(pence % 100).zfill(2)


def _texts(*values):
    for value in values:
        if not isinstance(value, str) or not value or value != value.strip():
            raise Unknown("no recording has blank, padded or non-text input")


def _update(table, key, changes):
    table[key] = table[key] | changes


def _restock(state, kind, bays):
    kits = state["kits"]
    if kits.knows(kind, "bays_in_yard"):
        _update(kits, kind, {"bays_in_yard": kits[kind]["bays_in_yard"] + bays})


def _cursor(key):
    return base64.b64encode(key.encode()).decode()


def add_site(state, address: str, town: str, builder: str, on_pavement=False):
    _texts(address, town, builder)
    if not isinstance(on_pavement, bool):
        raise Unknown("on_pavement is not a boolean")
    sites = state["sites"]
    for site in sites.values():
        if site["address"].lower() == address.lower() and site["town"].lower() == town.lower():
            raise Unknown("no recording registers a site twice")
    key = sites.new_id(like="site_0cff0658")
    now = _now()
    sites[key] = {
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
    date = _date(day)
    scaffolds = state["scaffolds"]
    if scaffold_id not in scaffolds:
        return _missing("Scaffold", scaffold_id)
    job = scaffolds[scaffold_id]
    if job["state"] != "quoted":
        raise Unknown("no recording books a job that is not quoted")
    if crew not in state["crews"]:
        raise Unknown("no recording books an unknown crew")
    if day < FIRST_OPEN_DAY:
        raise Unknown("no recording books a past day")
    if date.weekday() >= 5:
        return _error(f"{day} is a weekend. Crews work Monday to Friday.")
    if job["lifts"] > state["crews"][crew]["max_lifts"]:
        raise Unknown("no recording books a crew above its lifts")
    others = [
        s
        for s in scaffolds.values()
        if s["state"] not in ("quoted", "cancelled") and s["crew"] == crew and s["erect_on"] == day
    ]
    if len(others) >= 2:
        raise Unknown("no crew is ever seen with three jobs in a day")
    if job["bays"] > state["kits"][job["kind"]]["bays_in_yard"]:
        raise Unknown("no recording runs out of stock")
    _restock(state, job["kind"], -job["bays"])
    _update(scaffolds, scaffold_id, {"state": "booked", "crew": crew, "erect_on": day})
    return f"Booked {scaffold_id} with crew {crew} on {day}. {job['bays']} bays reserved."


def cancel_scaffold(state, scaffold_id: str):
    scaffolds = state["scaffolds"]
    if scaffold_id not in scaffolds:
        return _missing("Scaffold", scaffold_id)
    job = scaffolds[scaffold_id]
    if job["state"] not in ("quoted", "booked"):
        return _error(f"Cannot cancel {scaffold_id} while it is {job['state']}.")
    _update(scaffolds, scaffold_id, {"state": "cancelled"})
    if job["state"] == "quoted":
        return f"Cancelled {scaffold_id} at no charge."
    fee = round(job["price"] * 0.15, 2)
    if round(fee * 100) != (round(job["price"] * 100) * 15 + 50) // 100:
        raise Unknown("no recording shows how a half penny is rounded")
    _restock(state, job["kind"], job["bays"])
    # No recording shows whether the booking is cleared, or whether the fee is billed to the site.
    scaffolds.forget(scaffold_id, "crew", "erect_on")
    state["sites"].forget(job["site_id"], "billed")
    return f"Cancelled {scaffold_id} and released {job['bays']} bays. Cancellation fee: {_money(fee)}."


def crew_diary(state, day: str):
    if _date(day).weekday() >= 5:
        raise Unknown("no recording shows a weekend diary")
    jobs = [
        s for s in state["scaffolds"].values() if s["state"] not in ("quoted", "cancelled") and s["erect_on"] == day
    ]
    if any(s["state"] != "booked" for s in jobs):
        raise Unknown("no recording shows whether built jobs stay in the diary")
    lines = [f"Diary for {day}:"]
    for crew in state["crews"].values():
        ids = [s["id"] for s in jobs if s["crew"] == crew["id"]]
        if len(ids) > 1:
            raise Unknown("no recording shows how two jobs are listed")
        lines.append(f"- {crew['id']} (up to {crew['max_lifts']} lifts): {ids[0] if ids else 'free'}")
    return "\n".join(lines)


def find_sites(state, query: str):
    _texts(query)
    needle = query.lower()
    lines = []
    for s in state["sites"].values():
        parts = [s["address"].lower(), s["town"].lower(), s["builder"].lower()]
        if any(needle in part for part in parts):
            lines.append(f"- {s['id']}: {s['address']}, {s['town']} ({s['builder']}), billed {_money(s['billed'])}")
        elif needle in " ".join(parts) or needle in ", ".join(parts):
            raise Unknown("no recording has a query that spans fields")
    if not lines:
        return f"No sites match '{query}'."
    if len(lines) > 8:
        raise Unknown("no recording shows whether long results are cut short")
    return "\n".join([f"Found {len(lines)} site(s):"] + lines)


def get_scaffold(state, scaffold_id: str):
    if scaffold_id not in state["scaffolds"]:
        return _missing("Scaffold", scaffold_id)
    job = state["scaffolds"][scaffold_id]
    site = state["sites"][job["site_id"]]
    length = job["length_m"]
    if length == int(length):
        length = int(length)
    lines = [
        f"Scaffold {scaffold_id} ({job['state']})",
        f"Site: {site['address']}, {site['town']} ({job['site_id']})",
        f"Design: {job['kind']}, {length} m, {job['lifts']} lifts",
        f"Bays: {job['bays']}",
        f"Price: {_money(job['price'])} + VAT",
        f"Created: {job['created_at']}",
    ]
    if job["erect_on"]:
        lines.append(f"Erection: {job['erect_on']}, crew {job['crew']}")
    for label, field in [
        ("On hire from", "hired_from"),
        ("Off hire", "hired_to"),
        ("Inspection due", "inspection_due"),
    ]:
        if job[field]:
            lines.append(f"{label}: {job[field]}")
    return "\n".join(lines)


def hand_over(state, scaffold_id: str, day: str):
    due = _plus(day, 7)
    if scaffold_id not in state["scaffolds"]:
        return _missing("Scaffold", scaffold_id)
    job = state["scaffolds"][scaffold_id]
    if job["state"] != "booked":
        return _error(f"Cannot hand over {scaffold_id} while it is {job['state']}.")
    if day < job["erect_on"]:
        return _error(f"{scaffold_id} is not being erected until {job['erect_on']}.")
    _update(state["scaffolds"], scaffold_id, {"state": "in_use", "hired_from": day, "inspection_due": due})
    return (
        f"{scaffold_id} handed over on {day}. First inspection is due {due}. "
        f"Included hire runs to {_plus(day, INCLUDED_DAYS)}."
    )


def list_inspections(state, scaffold_id: str):
    if scaffold_id not in state["scaffolds"]:
        return _missing("Scaffold", scaffold_id)
    reports = list(state["inspections"].where(scaffold_id=scaffold_id))
    if not reports:
        return f"No inspections on file for {scaffold_id}."
    days = [r["day"] for r in reports]
    if days != sorted(set(days)):
        raise Unknown("no recording lists reports that were filed out of order")
    lines = []
    for r in reports[::-1]:
        line = f"- {r['day']} {r['result'].upper()} by {r['inspector']} ({r['id']})"
        if r["defects"]:
            line += ": " + "; ".join(r["defects"])
        lines.append(line)
    return "\n".join(lines)


def _page(jobs, limit, cursor):
    start = 0
    if cursor is not None:
        cursors = [_cursor(s["id"]) for s in jobs]
        if cursor not in cursors:
            raise Unknown("no recording has a well-formed cursor from outside the list")
        start = cursors.index(cursor) + 1
    page = jobs[start : start + limit]
    if not page:
        raise Unknown("no recording shows an empty list")
    lines = []
    for s in page:
        line = f"- {s['id']}: {s['kind']}, {s['bays']} bays, site {s['site_id']} [{s['state']}]"
        if s["inspection_due"]:
            line += f", inspection due {s['inspection_due']}"
        lines.append(line)
    if start + limit < len(jobs):
        lines.append("More results. Next cursor: " + _cursor(page[-1]["id"]))
    return "\n".join(lines)


def list_scaffolds(state, site_id=None, state_=None, order_by=None, limit=6, cursor=None):
    if state_ not in STATES + [None] or order_by not in (None, "created", "bays", "inspection_due"):
        raise Unknown("no recording has a value outside the schema")
    if not isinstance(limit, int) or not 1 <= limit <= 20 or site_id == "" or cursor == "":
        raise Unknown("no recording has a value outside the schema")
    filters = {}
    if site_id is not None:
        if site_id not in state["sites"]:
            return _missing("Site", site_id)
        filters["site_id"] = site_id
    if state_ is not None:
        filters["state"] = state_
    if cursor is not None and not re.fullmatch(r"c2NmX[A-Za-z0-9+/]{11}=*", cursor):
        return _error("That cursor is not valid. Start again without one.")
    jobs = list(state["scaffolds"].where(**filters) if filters else state["scaffolds"].values())
    if order_by == "bays":
        return _page(sorted(jobs, key=lambda s: -s["bays"]), limit, cursor)
    if order_by == "inspection_due":
        if any(not s["inspection_due"] for s in jobs) and len(jobs) > 1:
            raise Unknown("no recording sorts jobs that have no due date")
        return _page(sorted(jobs, key=lambda s: s["inspection_due"] or ""), limit, cursor)
    reply = _page(jobs[::-1], limit, cursor)
    if reply != _page(sorted(jobs, key=lambda s: s["created_at"])[::-1], limit, cursor):
        raise Unknown("no recording tells order of creation from order of created_at")
    return reply


def off_hire(state, scaffold_id: str, day: str):
    date = _date(day)
    if scaffold_id not in state["scaffolds"]:
        return _missing("Scaffold", scaffold_id)
    job = state["scaffolds"][scaffold_id]
    # The export has jobs that were struck after a failed inspection.
    if job["state"] not in ("in_use", "tagged_out"):
        return _error(f"Cannot off-hire {scaffold_id} while it is {job['state']}.")
    days = (date - _date(job["hired_from"])).days
    if days < 1:
        raise Unknown("no recording ends a hire on or before its first day")
    weeks = max(0, math.ceil((days - INCLUDED_DAYS) / 7))
    extra = round(weeks * job["bays"] * state["kits"][job["kind"]]["weekly_per_bay"], 2)
    vat = round((job["price"] + extra) * 0.2, 2)
    total = round(job["price"] + extra + vat, 2)
    _restock(state, job["kind"], job["bays"])
    _update(state["scaffolds"], scaffold_id, {"state": "struck", "hired_to": day, "inspection_due": None})
    sites = state["sites"]
    if sites.knows(job["site_id"], "billed"):
        _update(sites, job["site_id"], {"billed": round(sites[job["site_id"]]["billed"] + total, 2)})
    return (
        f"{scaffold_id} is off hire after {days} days, and {job['bays']} bays go back to the yard.\n"
        f"Contract price: {_money(job['price'])}\n"
        f"Extra hire ({weeks} weeks): {_money(extra)}\n"
        f"VAT: {_money(vat)}\n"
        f"Total: {_money(total)}, payable by {_plus(day, 30)}"
    )


def quote_scaffold(state, site_id: str, kind: str, length_m: float, lifts: int):
    if not isinstance(length_m, (int, float)) or not isinstance(lifts, int):
        raise Unknown("no recording has a value outside the schema")
    if kind not in state["kits"] or not 1 <= length_m <= 100 or lifts < 1:
        raise Unknown("no recording has a value outside the schema")
    if site_id not in state["sites"]:
        return _missing("Site", site_id)
    site = state["sites"][site_id]
    kit = state["kits"][kind]
    if lifts > kit["max_lifts"]:
        return _error(f"More than {kit['max_lifts']} lifts of {kind} needs an engineer's design.")
    bays = math.ceil(length_m / BAY_METRES) * lifts
    price = round(bays * kit["price_per_bay"] + (PAVEMENT_FEE if site["on_pavement"] else 0), 2)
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
    _date(day)
    _texts(inspector)
    defects = defects or []
    if result not in ("pass", "fail") or not isinstance(defects, list):
        raise Unknown("no recording has a value outside the schema")
    _texts(*defects)
    if scaffold_id not in state["scaffolds"]:
        return _missing("Scaffold", scaffold_id)
    job = state["scaffolds"][scaffold_id]
    if job["state"] not in ("in_use", "tagged_out"):
        raise Unknown("no recording inspects a job that is not standing")
    reports = state["inspections"].where(scaffold_id=scaffold_id)
    for r in reports:
        if [r["day"], r["inspector"], r["result"], r["defects"]] == [day, inspector, result, defects]:
            return _error(f"This inspection is already on file as {r['id']}.")
    if day < job["hired_from"] or any(r["day"] >= day for r in reports):
        raise Unknown("no recording backdates a report, or files two different ones in a day")
    if result == "fail" and not defects:
        return _error("A failed inspection must list at least one defect.")
    if result == "pass" and (defects or job["state"] == "tagged_out"):
        raise Unknown("no recording passes a job that has defects or is tagged out")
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
    _update(state["scaffolds"], scaffold_id, {"state": "in_use" if passed else "tagged_out", "inspection_due": due})
    outcome = f"passed. Next inspection is due {due}." if passed else f"FAILED and is tagged out. Reinspect by {due}."
    return f"Report {key} filed at {now}. {scaffold_id} {outcome}"


def yard_stock(state, kind=None):
    if kind is not None and kind not in state["kits"]:
        raise Unknown("no recording asks for an unknown kind")
    kits = state["kits"].values() if kind is None else [state["kits"][kind]]
    return [{field: kit[field] for field in KIT_FIELDS} for kit in kits]


# What an unanswered write may have changed.


def _forget_job(state, args, fields, stock=False, bill=False):
    key = args.get("scaffold_id")
    scaffolds = state["scaffolds"]
    if not isinstance(key, str):
        return
    if scaffolds.knows(key, "kind", "site_id"):
        if key not in scaffolds:
            return
        job = scaffolds[key]
        if stock:
            state["kits"].forget(job["kind"], "bays_in_yard")
        if bill:
            state["sites"].forget(job["site_id"], "billed")
    else:
        if stock:
            state["kits"].forget_all("bays_in_yard")
        if bill:
            state["sites"].forget_all("billed")
    scaffolds.forget(key, *fields)


@touches("add_site")
def _site_added(state, args):
    state["sites"].may_grow()


@touches("quote_scaffold")
def _quoted(state, args):
    state["scaffolds"].may_grow()


@touches("book_erection")
def _booked(state, args):
    _forget_job(state, args, ["state", "crew", "erect_on"], stock=True)


@touches("cancel_scaffold")
def _cancelled(state, args):
    _forget_job(state, args, ["state", "crew", "erect_on"], stock=True, bill=True)


@touches("hand_over")
def _handed_over(state, args):
    _forget_job(state, args, ["state", "hired_from", "inspection_due"])


@touches("off_hire")
def _off_hired(state, args):
    _forget_job(state, args, ["state", "hired_to", "inspection_due"], stock=True, bill=True)


@touches("record_inspection")
def _inspected(state, args):
    _forget_job(state, args, ["state", "inspection_due"])
    state["inspections"].may_grow()


# What replies show.


def _amount(text):
    return float(text.replace(",", ""))


@reveals("yard_stock")
def _stock_shown(state, reply, args):
    if not reply.is_error:
        for kit in reply.value:
            state["kits"].reveal(kit["kind"], kit)


@reveals("find_sites")
def _sites_shown(state, reply, args):
    for key, address, town, builder, billed in re.findall(
        r"- (site_\w+): (.*), (.*) \((.*)\), billed £([\d,.]+)", reply.text
    ):
        state["sites"].reveal_fields(
            key, {"address": address, "town": town, "builder": builder, "billed": _amount(billed)}
        )


@reveals("add_site")
def _new_site_shown(state, reply, args):
    m = re.fullmatch(r"Registered (.*), (.*) for (.*) as (site_\w+) at (\S+)\.", reply.text)
    if m:
        state["sites"].reveal_fields(
            m.group(4),
            {
                "address": m.group(1),
                "town": m.group(2),
                "builder": m.group(3),
                "created_at": m.group(5),
                "on_pavement": args.get("on_pavement", False),
            },
        )


@reveals("quote_scaffold")
def _quote_shown(state, reply, args):
    m = re.match(r"Quote (scf_\w+) saved at (\S+): (\d+) bays .* for £([\d,.]+) ", reply.text)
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
        r"Scaffold (\w+) \((\w+)\)\nSite: .* \((\w+)\)\nDesign: (\w+), ([\d.]+) m, (\d+) lifts\n"
        r"Bays: (\d+)\nPrice: £([\d,.]+) \+ VAT\nCreated: (\S+)",
        reply.text,
    )
    if not m:
        return
    job = {
        "state": m.group(2),
        "site_id": m.group(3),
        "kind": m.group(4),
        "length_m": json.loads(m.group(5)),
        "lifts": int(m.group(6)),
        "bays": int(m.group(7)),
        "price": _amount(m.group(8)),
        "created_at": m.group(9),
    }
    for field, pattern in [
        ("erect_on", r"\nErection: ([\d-]+)"),
        ("crew", r", crew (\w+)"),
        ("hired_from", r"\nOn hire from: (\S+)"),
        ("hired_to", r"\nOff hire: (\S+)"),
        ("inspection_due", r"\nInspection due: (\S+)"),
    ]:
        found = re.search(pattern, reply.text)
        job[field] = found.group(1) if found else None
    state["scaffolds"].reveal_fields(m.group(1), job)


@reveals("list_scaffolds")
def _scaffolds_shown(state, reply, args):
    pattern = r"- (scf_\w+): (\w+), (\d+) bays, site (\w+) \[(\w+)\](?:, inspection due (\S+))?"
    for key, kind, bays, site, status, due in re.findall(pattern, reply.text):
        state["scaffolds"].reveal_fields(
            key, {"kind": kind, "bays": int(bays), "site_id": site, "state": status, "inspection_due": due or None}
        )


@reveals("crew_diary")
def _diary_shown(state, reply, args):
    for crew, lifts, jobs in re.findall(r"- (\w+) \(up to (\d+) lifts\): (.*)", reply.text):
        state["crews"].reveal_fields(crew, {"max_lifts": int(lifts)})
        for key in re.findall(r"scf_\w+", jobs):
            state["scaffolds"].reveal_fields(key, {"crew": crew, "erect_on": args["day"]})


@reveals("list_inspections")
def _inspections_shown(state, reply, args):
    if reply.is_error:
        return
    rows = re.findall(r"- (\S+) (PASS|FAIL) by (.*) \((insp_\w+)\)(?:: (.*))?", reply.text)[::-1]
    for day, result, inspector, key, defects in rows:
        state["inspections"].reveal_fields(
            key,
            {
                "scaffold_id": args["scaffold_id"],
                "day": day,
                "result": result.lower(),
                "inspector": inspector,
                "defects": defects.split("; ") if defects else [],
            },
        )
    state["inspections"].reveal_keys([row[3] for row in rows], scaffold_id=args["scaffold_id"])


@reveals("record_inspection")
def _report_shown(state, reply, args):
    m = re.match(r"Report (insp_\w+) filed at (\S+)\. .* (\d{4}-\d\d-\d\d)\.", reply.text)
    if m:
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
        state["scaffolds"].reveal_fields(
            args["scaffold_id"],
            {"state": "in_use" if args["result"] == "pass" else "tagged_out", "inspection_due": m.group(3)},
        )


@reveals("book_erection", "cancel_scaffold", "hand_over", "off_hire")
def _progress_shown(state, reply, args):
    text = reply.text
    refused = re.search(r" while it is (\w+)\.", text)
    if refused:
        shown = {"state": refused.group(1)}
    elif reply.is_error:
        return
    elif text.startswith("Booked "):
        shown = {"state": "booked", "crew": args["crew"], "erect_on": args["day"]}
    elif text.startswith("Cancelled "):
        shown = {"state": "cancelled"}
    elif " handed over on " in text:
        shown = {"state": "in_use", "hired_from": args["day"], "inspection_due": _plus(args["day"], 7)}
    elif " is off hire " in text:
        shown = {"state": "struck", "hired_to": args["day"], "inspection_due": None}
    else:
        return
    state["scaffolds"].reveal_fields(args["scaffold_id"], shown)
