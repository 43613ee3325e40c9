# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A scaffold hire firm. Money is held in pence."""

import base64
import datetime
import math
import re

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "stocks": Table(key="kind", fields=["kind", "price_per_bay", "weekly_per_bay", "max_lifts", "bays_in_yard"]),
    "sites": Table(key="id", fields=["id", "address", "town", "builder", "billed", "pavement", "new"]),
    "scaffolds": Table(
        key="id",
        fields=[
            "id",
            "site",
            "kind",
            "bays",
            "state",
            "length",
            "lifts",
            "price",
            "created",
            "day",
            "crew",
            "start",
            "end",
            "due",
        ],
    ),
    "crews": Table(key="name", fields=["name", "lifts", "rank"]),
    # Inspections filed in this episode, and those from before it.
    "filed": Table(key="id", rows=[]),
    "history": Table(key="id"),
    # What has been seen in full, so that no unseen record can belong in a reply.
    "searches": Table(key="query"),
    "pages": Table(key=("site", "state", "order", "after", "last")),
    "diaries": Table(key="day"),
    # a comes before b, by "created" (newest first) or by "row" (the order in which ties are listed).
    "before": Table(key=("by", "a", "b")),
}

TODAY = "2025-06-30"
PAVEMENT = 14500
KINDS = ["independent", "tower", "birdcage", "chimney", "loading_bay"]
STATES = ["quoted", "booked", "in_use", "tagged_out", "struck", "cancelled"]
LIVE = ["in_use", "tagged_out"]


def _err(text):
    return Observation("Error: " + text, is_error=True)


def _now():
    return datetime.datetime.now().strftime("%Y-%m-%dT%H:%M:%SZ")


def _date(day):
    if not isinstance(day, str) or not re.fullmatch(r"\d{4}-\d\d-\d\d", day):
        raise Unknown("malformed date")
    try:
        return datetime.date.fromisoformat(day)
    except ValueError:
        raise Unknown("malformed date")


def _plus(day, n):
    return (_date(day) + datetime.timedelta(days=n)).isoformat()


def _money(p):
    return f"£{p // 100:,}.{p % 100:02d}"


def _pence(text):
    return int(text.replace(",", "").replace(".", ""))


def _exists(state, table, prefix, key):
    if not isinstance(key, str) or not key or key != key.strip():
        raise Unknown("odd id")
    if not re.fullmatch(prefix + "_[0-9a-f]{8}", key):
        if re.fullmatch(prefix + "_[0-9a-f]{8}", key.lower()):
            raise Unknown("id in another case")
        return False
    return key in state[table]


def _no_scaffold(state, key):
    if not _exists(state, "scaffolds", "scf", key):
        return _err(f"Scaffold '{key}' was not found.")
    return None


def _set(state, table, key, values):
    state[table][key] = state[table][key] | values


def _add(state, table, key, field, n):
    if state[table].knows(key, field):
        _set(state, table, key, {field: state[table][key][field] + n})
    else:
        state[table].forget(key, field)


def _rate(state, kind, field="price_per_bay"):
    return round(state["stocks"][kind][field] * 100)


def _surcharge(state, site):
    if state["sites"].knows(site, "pavement"):
        return PAVEMENT if state["sites"][site]["pavement"] else 0
    for s in state["scaffolds"].known(site=site):
        if state["scaffolds"].knows(s["id"], "price", "kind", "bays"):
            extra = s["price"] - s["bays"] * _rate(state, s["kind"])
            if extra in (0, PAVEMENT):
                return extra
    raise Unknown("whether the site is on a pavement")


def _price(state, s):
    if state["scaffolds"].knows(s["id"], "price"):
        return s["price"]
    return s["bays"] * _rate(state, s["kind"]) + _surcharge(state, s["site"])


def _is_new(state, site):
    return state["sites"].knows(site, "new") and state["sites"][site]["new"]


# ---- sites


def add_site(state, address: str, town: str, builder: str, on_pavement=False):
    for v in (address, town, builder):
        if not isinstance(v, str) or not v or v != v.strip():
            raise Unknown("blank or padded field")
    if not isinstance(on_pavement, bool):
        raise Unknown("odd on_pavement")
    for s in state["sites"].known():
        if state["sites"].knows(s["id"], "address", "town"):
            if s["address"].lower() == address.lower() and s["town"].lower() == town.lower():
                raise Unknown("no recording registers a site twice")
    key = state["sites"].new_id(like="site_d1810dcd")
    state["sites"][key] = {
        "id": key,
        "address": address,
        "town": town,
        "builder": builder,
        "billed": 0,
        "pavement": on_pavement,
        "new": True,
    }
    return f"Registered {address}, {town} for {builder} as {key} at {_now()}."


def find_sites(state, query: str):
    q = query.lower()
    if not q or q != q.strip() or "," in q:
        raise Unknown("odd query")
    wider = [s for s in state["searches"].known() if s["query"] in q]
    if not wider:
        raise Unknown("an unseen site could match")
    ids = min([s["ids"] for s in wider], key=len)
    ids = ids + [s["id"] for s in state["sites"].known(new=True) if s["id"] not in ids]
    lines = []
    for key in ids:
        s = state["sites"][key]
        parts = [s["address"].lower(), s["town"].lower(), s["builder"].lower()]
        if any([q in p for p in parts]):
            lines.append(f"- {key}: {s['address']}, {s['town']} ({s['builder']}), billed {_money(s['billed'])}")
        elif all([w in " ".join(parts) for w in q.split()]) and any([w not in parts[0] for w in q.split()]):
            raise Unknown("query spans fields")
    if not lines:
        return f"No sites match '{query}'."
    return f"Found {len(lines)} site(s):\n" + "\n".join(lines)


def yard_stock(state, kind=None):
    if kind is not None and kind not in KINDS:
        raise Unknown("bad kind")
    fields = ["kind", "price_per_bay", "weekly_per_bay", "max_lifts", "bays_in_yard"]
    return [{f: state["stocks"][k][f] for f in fields} for k in ([kind] if kind else KINDS)]


# ---- jobs


def quote_scaffold(state, site_id: str, kind: str, length_m: float, lifts: int):
    if (
        kind not in KINDS
        or not isinstance(lifts, int)
        or lifts < 1
        or not isinstance(length_m, (int, float))
        or not 1 <= length_m <= 100
    ):
        raise Unknown("bad arguments")
    if not _exists(state, "sites", "site", site_id):
        return _err(f"Site '{site_id}' was not found.")
    most = state["stocks"][kind]["max_lifts"]
    if lifts > most:
        return _err(f"More than {most} lifts of {kind} needs an engineer's design.")
    bays = math.ceil(length_m / 2.5) * lifts
    price = bays * _rate(state, kind) + _surcharge(state, site_id)
    address = state["sites"][site_id]["address"]
    key = state["scaffolds"].new_id(like="scf_2fc26cee")
    now = _now()
    state["scaffolds"][key] = {
        "id": key,
        "site": site_id,
        "kind": kind,
        "bays": bays,
        "state": "quoted",
        "length": f"{length_m:g}",
        "lifts": lifts,
        "price": price,
        "created": now,
        "day": None,
        "crew": None,
        "start": None,
        "end": None,
        "due": None,
    }
    return (
        f"Quote {key} saved at {now}: {bays} bays of {kind} at {address} for {_money(price)} + VAT, "
        "including 4 weeks' hire."
    )


def get_scaffold(state, scaffold_id: str):
    missing = _no_scaffold(state, scaffold_id)
    if missing is not None:
        return missing
    s = state["scaffolds"][scaffold_id]
    site = state["sites"][s["site"]]
    st = s["state"]
    lines = [
        f"Scaffold {scaffold_id} ({st})",
        f"Site: {site['address']}, {site['town']} ({s['site']})",
        f"Design: {s['kind']}, {s['length']} m, {s['lifts']} lifts",
        f"Bays: {s['bays']}",
        f"Price: {_money(s['price'])} + VAT",
        f"Created: {s['created']}",
    ]
    if st != "quoted" and s["day"]:
        lines.append(f"Erection: {s['day']}, crew {s['crew']}")
    if st in LIVE or st == "struck":
        lines.append(f"On hire from: {s['start']}")
    if st in LIVE:
        lines.append(f"Inspection due: {s['due']}")
    if st == "struck":
        lines.append(f"Off hire: {s['end']}")
    return "\n".join(lines)


def _jobs_on(state, day):
    """The booked jobs of a day."""
    if day < TODAY:
        raise Unknown("a past day")
    table = state["scaffolds"]
    seen = state["diaries"].knows(day, "day")
    if not seen and not _complete(state, None, "booked"):
        raise Unknown("an unseen job could be on that day")
    jobs = []
    for s in table.known():
        if not table.knows(s["id"], "day"):
            if not seen and s["state"] == "booked":
                raise Unknown("a booked job's day is not known")
        elif s["day"] == day:
            if s["state"] == "booked":
                jobs.append(s)
            elif s["state"] != "quoted":
                raise Unknown("whether a job that is no longer booked stays in the diary")
    return jobs


def crew_diary(state, day: str):
    if _date(day).weekday() > 4:
        raise Unknown("no recording reads a weekend")
    jobs = _jobs_on(state, day)
    crews = sorted(state["crews"].values(), key=lambda c: c["rank"])
    lines = [f"Diary for {day}:"]
    for c in crews:
        own = [s["id"] for s in jobs if s["crew"] == c["name"]]
        if len(own) > 1:
            raise Unknown("how two jobs are listed")
        lines.append(f"- {c['name']} (up to {c['lifts']} lifts): {own[0] if own else 'free'}")
    return "\n".join(lines)


def book_erection(state, scaffold_id: str, crew: str, day: str):
    date = _date(day)
    missing = _no_scaffold(state, scaffold_id)
    if missing is not None:
        return missing
    s = state["scaffolds"][scaffold_id]
    if s["state"] != "quoted" or crew not in state["crews"] or day < TODAY:
        raise Unknown("unrecorded refusal")
    most = state["crews"][crew]["lifts"]
    if most < state["stocks"][s["kind"]]["max_lifts"] and s["lifts"] > most:
        raise Unknown("too high for the crew")
    if date.weekday() > 4:
        return _err(f"{day} is a weekend. Crews work Monday to Friday.")
    if len([j for j in _jobs_on(state, day) if j["crew"] == crew]) > 1:
        raise Unknown("the crew may be full")
    if state["stocks"][s["kind"]]["bays_in_yard"] < s["bays"]:
        raise Unknown("not enough kit")
    _add(state, "stocks", s["kind"], "bays_in_yard", -s["bays"])
    _set(state, "scaffolds", scaffold_id, {"state": "booked", "day": day, "crew": crew})
    return f"Booked {scaffold_id} with crew {crew} on {day}. {s['bays']} bays reserved."


def cancel_scaffold(state, scaffold_id: str):
    missing = _no_scaffold(state, scaffold_id)
    if missing is not None:
        return missing
    s = state["scaffolds"][scaffold_id]
    if s["state"] == "quoted":
        _set(state, "scaffolds", scaffold_id, {"state": "cancelled", "day": None, "crew": None})
        return f"Cancelled {scaffold_id} at no charge."
    if s["state"] != "booked":
        return _err(f"Cannot cancel {scaffold_id} while it is {s['state']}.")
    fee = _price(state, s) * 15
    if fee % 100 == 50:
        raise Unknown("how half a penny is rounded")
    _set(state, "scaffolds", scaffold_id, {"state": "cancelled"})
    _add(state, "stocks", s["kind"], "bays_in_yard", s["bays"])
    # No recording shows whether the booking is erased, or whether the fee is billed to the site.
    state["scaffolds"].forget(scaffold_id, "crew")
    state["sites"].forget(s["site"], "billed")
    return f"Cancelled {scaffold_id} and released {s['bays']} bays. Cancellation fee: {_money((fee + 50) // 100)}."


def hand_over(state, scaffold_id: str, day: str):
    due = _plus(day, 7)
    missing = _no_scaffold(state, scaffold_id)
    if missing is not None:
        return missing
    s = state["scaffolds"][scaffold_id]
    if s["state"] != "booked":
        return _err(f"Cannot hand over {scaffold_id} while it is {s['state']}.")
    if day < s["day"]:
        return _err(f"{scaffold_id} is not being erected until {s['day']}.")
    _set(state, "scaffolds", scaffold_id, {"state": "in_use", "start": day, "due": due})
    return f"{scaffold_id} handed over on {day}. First inspection is due {due}. Included hire runs to {_plus(day, 28)}."


def off_hire(state, scaffold_id: str, day: str):
    date = _date(day)
    missing = _no_scaffold(state, scaffold_id)
    if missing is not None:
        return missing
    s = state["scaffolds"][scaffold_id]
    if s["state"] == "tagged_out":
        raise Unknown("no recording off-hires a tagged-out scaffold")
    if s["state"] != "in_use":
        return _err(f"Cannot off-hire {scaffold_id} while it is {s['state']}.")
    days = (date - _date(s["start"])).days
    weeks = max(0, math.ceil((days - 28) / 7))
    if days < 1:
        raise Unknown("off hire at or before the start")
    price = _price(state, s)
    extra = weeks * s["bays"] * _rate(state, s["kind"], "weekly_per_bay")
    vat = round((price + extra) / 5)
    total = price + extra + vat
    _set(state, "scaffolds", scaffold_id, {"state": "struck", "end": day, "due": None})
    _add(state, "stocks", s["kind"], "bays_in_yard", s["bays"])
    _add(state, "sites", s["site"], "billed", total)
    # The system does not inflect its counts ("1 lifts").
    return (
        f"{scaffold_id} is off hire after {days} days, and {s['bays']} bays go back to the yard.\n"
        f"Contract price: {_money(price)}\nExtra hire ({weeks} weeks): {_money(extra)}\nVAT: {_money(vat)}\n"
        f"Total: {_money(total)}, payable by {_plus(day, 30)}"
    )


# ---- inspections


def record_inspection(state, scaffold_id: str, day: str, inspector: str, result: str, defects=None):
    _date(day)
    if result not in ("pass", "fail") or not inspector.strip() or not isinstance(defects or [], list):
        raise Unknown("bad arguments")
    missing = _no_scaffold(state, scaffold_id)
    if missing is not None:
        return missing
    s = state["scaffolds"][scaffold_id]
    if s["state"] not in LIVE:
        raise Unknown("no recording inspects a scaffold that is not standing")
    defects = defects or []
    filed = state["filed"].known(scaffold=scaffold_id)
    for r in filed:
        if r["day"] == day and r["inspector"] == inspector and r["result"] == result and r["defects"] == defects:
            return _err(f"This inspection is already on file as {r['id']}.")
    if any([r["day"] >= day for r in filed]) or day < TODAY or (s["state"] == "in_use" and day < _plus(s["due"], -7)):
        raise Unknown("a backdated or second inspection")
    if result == "fail" and not defects:
        return _err("A failed inspection must list at least one defect.")
    if result == "pass" and (defects or s["state"] == "tagged_out"):
        raise Unknown("no recording passes with defects, or passes a tagged-out scaffold")
    key = state["filed"].new_id(like="insp_91c501ae")
    state["filed"][key] = {
        "id": key,
        "scaffold": scaffold_id,
        "day": day,
        "inspector": inspector,
        "result": result,
        "defects": defects,
    }
    due = _plus(day, 7 if result == "pass" else 1)
    _set(state, "scaffolds", scaffold_id, {"state": "in_use" if result == "pass" else "tagged_out", "due": due})
    head = f"Report {key} filed at {_now()}. {scaffold_id}"
    if result == "pass":
        return f"{head} passed. Next inspection is due {due}."
    return f"{head} FAILED and is tagged out. Reinspect by {due}."


def list_inspections(state, scaffold_id: str):
    missing = _no_scaffold(state, scaffold_id)
    if missing is not None:
        return missing
    s = state["scaffolds"][scaffold_id]
    if state["history"].knows(scaffold_id, "lines"):
        lines = list(state["history"][scaffold_id]["lines"])
    elif s["state"] in ("quoted", "booked", "cancelled") or s["start"] >= TODAY:
        lines = []
    else:
        raise Unknown("earlier inspections were never shown")
    for r in state["filed"].known(scaffold=scaffold_id):
        tail = ": " + "; ".join(r["defects"]) if r["defects"] else ""
        lines.append(f"- {r['day']} {r['result'].upper()} by {r['inspector']} ({r['id']}){tail}")
    if len(set([l[:12] for l in lines])) < len(lines):
        raise Unknown("order within a day")
    return "\n".join(sorted(lines, reverse=True)) or f"No inspections on file for {scaffold_id}."


# ---- listing


def _prefix(pages, site, st, order):
    """The pages that follow on from the top of a listing. The last page of all has last == ""."""
    own = [p for p in pages if p["site"] == site and p["state"] == st and p["order"] == order]
    reached, out = [""], []
    for _ in own:
        for p in own:
            if p["after"] in reached and p not in out:
                out.append(p)
                reached.append(p["last"])
    return out


def _complete(state, site, st):
    """Whether every scaffold under this filter is among the known ones."""
    if site and _is_new(state, site):
        return True
    pages = state["pages"].known()
    for a in set([site or "", ""]):
        for b in set([st or "", ""]):
            for order in ("created", "bays", "inspection_due"):
                if any([p["last"] == "" for p in _prefix(pages, a, b, order)]):
                    return True
    return False


def _successors(state, by):
    """For each scaffold, those that are known to come after it in the order `by`."""
    edges = {}
    for e in state["before"].known(by=by):
        edges.setdefault(e["a"], set()).add(e["b"])
    table = state["scaffolds"]
    dated = [(s["id"], s["created"]) for s in table.known() if table.knows(s["id"], "created")]
    for a, x in dated:
        for b, y in dated:
            # Rows are in order of the day of creation, but not of the time of day.
            if x > y if by == "created" else x[:10] < y[:10]:
                edges.setdefault(a, set()).add(b)
    for a, x in dated:
        if x[:10] > TODAY:  # made in this episode
            for s in table.known():
                if not table.knows(s["id"], "created"):
                    if by == "created":
                        edges.setdefault(a, set()).add(s["id"])
                    else:
                        edges.setdefault(s["id"], set()).add(a)
    fresh = [a for a, x in dated if x[:10] > TODAY]
    for a in fresh:  # their timestamps may really be equal
        edges[a] = edges.get(a, set()) - set(fresh)
    for k in list(edges):
        for a in edges:
            if k in edges[a]:
                edges[a] = edges[a] | edges[k]
    return edges


def _sort_key(s, order):
    if order == "bays":
        return -s["bays"]
    if order == "inspection_due":
        if s["state"] not in LIVE:
            raise Unknown("where a scaffold with no inspection due is sorted")
        return s["due"]
    return 0


def list_scaffolds(state, site_id=None, state_=None, order_by=None, limit=6, cursor=None):
    order = order_by or "created"
    if (
        order not in ("created", "bays", "inspection_due")
        or (state_ is not None and state_ not in STATES)
        or not isinstance(limit, int)
        or not 1 <= limit <= 20
        or cursor == ""
    ):
        raise Unknown("bad arguments")
    if site_id is not None and not _exists(state, "sites", "site", site_id):
        return _err(f"Site '{site_id}' was not found.")
    after = None
    if cursor is not None:
        after = _uncursor(cursor)
        if after is None:
            if len(cursor) > 16 and _uncursor(cursor[:16]):
                raise Unknown("a cursor with a tail")
            return _err("That cursor is not valid. Start again without one.")
    table = state["scaffolds"]
    rows = {}
    for s in table.known():
        if site_id and table.knows(s["id"], "site") and s["site"] != site_id:
            continue
        if (not state_ or s["state"] == state_) and (not site_id or s["site"] == site_id):
            rows[s["id"]] = s
    complete = _complete(state, site_id, state_)
    seen = [] if complete else _prefix(state["pages"].known(), site_id or "", state_ or "", order)
    if not complete and not seen:
        raise Unknown("an unseen scaffold could be in the list")
    if not rows:
        raise Unknown("no recording has an empty list")
    if after and after not in rows:
        raise Unknown("a cursor from another list")
    keys = {k: _sort_key(rows[k], order) for k in rows}
    later = _successors(state, "created" if order == "created" else "row")

    if order == "inspection_due" and seen and all([p["key"] <= TODAY for p in seen]):
        # No write makes a scaffold due this early, so one that these pages left out comes after them.
        shown = set([k for p in seen for k in p["ids"]])
        for k in shown:
            later[k] = later.get(k, set()) | (set(rows) - shown)

    def first(a, b):
        if keys[a] != keys[b]:
            return keys[a] < keys[b]
        return b in later.get(a, []) and a not in later.get(b, [])

    left, page, started = list(rows), [], after is None
    while left and len(page) < limit:
        heads = [a for a in left if all([a == b or first(a, b) for b in left])]
        if not heads:
            raise Unknown("the order of two scaffolds was never shown")
        left.remove(heads[0])
        if started:
            page.append(heads[0])
        started = started or heads[0] == after
    if not page:
        raise Unknown("no recording has an empty page")
    if not complete:
        last = page[-1]
        inside = False
        for p in seen:
            k = p["last"]
            if k in rows and p["key"] == keys[k] and (k == last or first(last, k)):
                inside = True
        if not inside or not left:
            raise Unknown("an unseen scaffold could be on this page")
    lines = []
    for k in page:
        s = rows[k]
        tail = f", inspection due {s['due']}" if s["state"] in LIVE else ""
        lines.append(f"- {k}: {s['kind']}, {s['bays']} bays, site {s['site']} [{s['state']}]{tail}")
    if left:
        lines.append("More results. Next cursor: " + base64.b64encode(page[-1].encode()).decode())
    return "\n".join(lines)


def _uncursor(cursor):
    if not re.fullmatch(r"c2NmX[A-Za-z0-9]{11}", cursor):
        return None
    try:
        key = base64.b64decode(cursor).decode()
    except Exception:
        return None
    return key if re.fullmatch(r"scf_[0-9a-f]{8}", key) else None


# ---- what replies show


@reveals("yard_stock")
def _stock_shown(state, reply, args):
    if not reply.is_error:
        for r in reply.value:
            state["stocks"].reveal(r["kind"], r)


@reveals("add_site")
def _site_added(state, reply, args):
    m = re.search(r" as (site_\w+) at ", reply.text)
    if m and not reply.is_error:
        state["sites"].reveal(
            m.group(1),
            {
                "id": m.group(1),
                "address": args["address"],
                "town": args["town"],
                "builder": args["builder"],
                "billed": 0,
                "pavement": bool(args.get("on_pavement")),
                "new": True,
            },
        )


@reveals("find_sites")
def _sites_shown(state, reply, args):
    if reply.is_error:
        return
    found = re.findall(r"- (site_\w+): (.*), (.*?) \((.*)\), billed £([\d,.]+)", reply.text)
    for key, address, town, builder, billed in found:
        state["sites"].reveal_fields(
            key, {"address": address, "town": town, "builder": builder, "billed": _pence(billed)}
        )
    q = args["query"].lower()
    if q and (reply.text.startswith("No sites match") or reply.text.startswith(f"Found {len(found)} ")):
        state["searches"].reveal(q, {"query": q, "ids": [f[0] for f in found if not _is_new(state, f[0])]})


@reveals("quote_scaffold")
def _quoted(state, reply, args):
    m = re.match(r"Quote (\w+) saved at (\S+): (\d+) bays .* for £([\d,.]+) \+", reply.text)
    if m:
        state["scaffolds"].reveal(
            m.group(1),
            {
                "id": m.group(1),
                "site": args["site_id"],
                "kind": args["kind"],
                "bays": int(m.group(3)),
                "state": "quoted",
                "length": f"{float(args['length_m']):g}",
                "lifts": args["lifts"],
                "price": _pence(m.group(4)),
                "created": m.group(2),
                "day": None,
                "crew": None,
                "start": None,
                "end": None,
                "due": None,
            },
        )


@reveals("get_scaffold")
def _scaffold_shown(state, reply, args):
    m = re.match(
        r"Scaffold (\w+) \((\w+)\)\nSite: (.*), (.*) \((\w+)\)\nDesign: (\w+), (\S+) m, (\d+) lifts\n"
        r"Bays: (\d+)\nPrice: £([\d,.]+) \+ VAT\nCreated: (\S+)",
        reply.text,
    )
    if not m:
        return
    key, st, address, town, site, kind, length, lifts, bays, price, created = m.groups()
    r = {
        "id": key,
        "state": st,
        "site": site,
        "kind": kind,
        "length": length,
        "lifts": int(lifts),
        "bays": int(bays),
        "price": _pence(price),
        "created": created,
    }
    for field, pattern in [
        ("day", r"Erection: (\S+),"),
        ("crew", r", crew (.*)"),
        ("start", r"On hire from: (\S+)"),
        ("end", r"Off hire: (\S+)"),
        ("due", r"Inspection due: (\S+)"),
    ]:
        f = re.search(pattern, reply.text)
        r[field] = f.group(1) if f else None
    state["scaffolds"].reveal(key, r)
    state["sites"].reveal_fields(site, {"address": address, "town": town})


@reveals("list_scaffolds")
def _list_shown(state, reply, args):
    if reply.is_error:
        return
    order = args.get("order_by") or "created"
    rows = []
    for key, kind, bays, site, st, due in re.findall(
        r"- (scf_\w+): (\w+), (\d+) bays, site (\w+) \[(\w+)\](?:, inspection due (\S+))?", reply.text
    ):
        r = {"id": key, "kind": kind, "bays": int(bays), "site": site, "state": st, "due": due or None}
        state["scaffolds"].reveal_fields(key, r)
        state["sites"].reveal_fields(site, {"id": site})
        rows.append(r)
    after = _uncursor(args["cursor"]) if args.get("cursor") else ""
    if after is None:
        return
    field = {"created": None, "bays": "bays", "inspection_due": "due"}[order]
    chain = list(rows)
    if after and (field is None or state["scaffolds"].knows(after, field)):
        chain = [{"id": after, field or "none": state["scaffolds"][after][field] if field else None}] + chain
    by = "row" if field else "created"
    for a, b in zip(chain, chain[1:]):
        if field is None or a[field] == b[field]:
            state["before"].reveal((by, a["id"], b["id"]), {"by": by, "a": a["id"], "b": b["id"]})
    more = "More results." in reply.text
    page = {
        "site": args.get("site_id") or "",
        "state": args.get("state") or "",
        "order": order,
        "after": after,
        "last": rows[-1]["id"] if more else "",
        "key": None,
        "ids": [r["id"] for r in rows] if more else [],
    }
    if more:
        page["key"] = {"created": 0, "bays": -rows[-1]["bays"], "inspection_due": rows[-1]["due"]}[order]
    state["pages"].reveal((page["site"], page["state"], order, after, page["last"]), page)


@reveals("crew_diary")
def _diary_shown(state, reply, args):
    found = re.findall(r"- (\w+) \(up to (\d+) lifts\): (.*)", reply.text)
    if not found:
        return
    for i, (name, lifts, jobs) in enumerate(found):
        state["crews"].reveal(name, {"name": name, "lifts": int(lifts), "rank": i})
        for key in re.findall(r"scf_\w+", jobs):
            state["scaffolds"].reveal_fields(key, {"day": args["day"], "crew": name})
    state["crews"].reveal_keys([f[0] for f in found])
    state["diaries"].reveal(args["day"], {"day": args["day"]})


@reveals("list_inspections")
def _inspections_shown(state, reply, args):
    if reply.is_error:
        return
    key = args["scaffold_id"]
    lines = [l for l in reply.text.split("\n") if l.startswith("- ")]
    own = [r["id"] for r in state["filed"].known(scaffold=key)]
    # The starting history all predates TODAY.
    old = [l for l in lines if l[2:12] < TODAY and not any([i in l for i in own])]
    state["history"].reveal(key, {"id": key, "lines": old})


@reveals("book_erection", "cancel_scaffold", "hand_over", "off_hire", "record_inspection")
def _job_changed(state, reply, args):
    key, text, table = args.get("scaffold_id"), reply.text, state["scaffolds"]
    if reply.is_error:
        m = re.search(r"while it is (\w+)\.", text)
        if m:
            table.reveal_fields(key, {"state": m.group(1)})
        m = re.search(r"not being erected until (\S+)\.", text)
        if m:
            table.reveal_fields(key, {"state": "booked", "day": m.group(1)})
        return
    if text.startswith("Booked "):
        table.reveal_fields(key, {"state": "booked", "day": args["day"], "crew": args["crew"]})
    elif text.startswith("Cancelled "):
        table.reveal_fields(key, {"state": "cancelled"})
    elif " handed over on " in text:
        table.reveal_fields(key, {"state": "in_use", "start": args["day"], "due": _plus(args["day"], 7)})
    elif " is off hire after " in text:
        m = re.search(r"after (\d+) days.*\nContract price: £([\d,.]+)", text)
        table.reveal_fields(key, {"state": "struck", "end": args["day"], "due": None})
        if m:
            table.reveal_fields(key, {"start": _plus(args["day"], -int(m.group(1))), "price": _pence(m.group(2))})
    elif text.startswith("Report "):
        report = text.split()[1]
        state["filed"].reveal(
            report,
            {
                "id": report,
                "scaffold": key,
                "day": args["day"],
                "result": args["result"],
                "inspector": args["inspector"],
                "defects": args.get("defects") or [],
            },
        )
        m = re.search(r"(?:is due|Reinspect by) (\d{4}-\d\d-\d\d)", text)
        if m:
            table.reveal_fields(
                key, {"state": "in_use" if args["result"] == "pass" else "tagged_out", "due": m.group(1)}
            )


# ---- what unanswered writes may change


def _touch(state, args, fields, stock=False, bill=False):
    key, table = args.get("scaffold_id"), state["scaffolds"]
    if not isinstance(key, str) or not re.fullmatch(r"scf_[0-9a-f]{8}", key):
        return
    for wanted, name, link, field in [(stock, "stocks", "kind", "bays_in_yard"), (bill, "sites", "site", "billed")]:
        if wanted and table.knows(key, link):
            state[name].forget(table[key][link], field)
        elif wanted:
            state[name].forget_all(field)
    table.forget(key, *fields)


@touches("add_site")
def _t_site(state, args):
    state["sites"].may_grow()


@touches("quote_scaffold")
def _t_quote(state, args):
    state["scaffolds"].may_grow()


@touches("book_erection")
def _t_book(state, args):
    _touch(state, args, ["state", "day", "crew"], stock=True)


@touches("cancel_scaffold")
def _t_cancel(state, args):
    _touch(state, args, ["state", "day", "crew"], stock=True, bill=True)


@touches("hand_over")
def _t_hand(state, args):
    _touch(state, args, ["state", "start", "due"])


@touches("off_hire")
def _t_off(state, args):
    _touch(state, args, ["state", "end", "due"], stock=True, bill=True)


@touches("record_inspection")
def _t_inspect(state, args):
    _touch(state, args, ["state", "due"])
    state["filed"].may_grow()
