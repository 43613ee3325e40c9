"""What agents do at the scaffolding hire desk. The service and these tasks are made up, and a model wrote them."""

import re

from .scaffolding import BUILDERS, CREWS, DEFECTS, INSPECTORS, KINDS, TOWNS, days_after, new_address, starting_state
from .service import where

START = starting_state()
MONDAY = "2025-06-30"


def failed(reply):
    return reply.startswith("Error:")


def scaffold_ids(reply):
    return re.findall(r"scf_[0-9a-f]{8}", reply)


def field(reply, label):
    return re.search(rf"{label}: ([\w=-]+)", reply).group(1)


def known_scaffold(draw, state):
    return draw.choice(where(START["scaffolds"], state=state))


def weekday(draw, week=0):
    return days_after(MONDAY, 7 * week + draw.randrange(5))


def design(draw, site_id):
    length_m = draw.randint(6, 36) / 2
    return {"site_id": site_id, "kind": draw.choice(KINDS), "length_m": length_m, "lifts": draw.randint(1, 4)}


def look_up_site(draw, site_id):
    """The agent has an address from the user, and finds the site."""
    site = where(START["sites"], id=site_id)[0]
    if draw.random() < 0.15:
        yield "list_scaffolds", {"site_id": site["address"]}
    yield "find_sites", {"query": draw.choice([site["address"], site["address"].lower(), site["builder"]])}
    return site


def read_scaffold(draw, scaffold_id):
    if draw.random() < 0.15:
        yield "get_scaffold", {"scaffold_id": scaffold_id.removeprefix("scf_")}
    return (yield "get_scaffold", {"scaffold_id": scaffold_id})


def register_site(draw):
    site = {"address": new_address(draw), "town": draw.choice(TOWNS), "builder": draw.choice(BUILDERS)}
    if draw.random() < 0.4:
        site["on_pavement"] = True
    yield "find_sites", {"query": site["address"]}
    reply = yield "add_site", site
    if draw.random() < 0.3:
        yield "add_site", site
    return re.search(r"site_[0-9a-f]{8}", reply).group()


def quote(draw, wanted):
    if draw.random() < 0.2:
        yield "quote_scaffold", wanted | {"lifts": draw.randint(9, 12)}
    reply = yield "quote_scaffold", wanted
    return scaffold_ids(reply)[0]


def book(draw, scaffold_id, day):
    """Books a crew, and tries the senior crew if the first is refused."""
    yield "crew_diary", {"day": day}
    booking = {"scaffold_id": scaffold_id, "crew": draw.choice(CREWS), "day": day}
    if draw.random() < 0.25:
        slip = draw.choice([{"day": "2025-07-12"}, {"day": "2025-07-20"}, {"crew": booking["crew"].lower()}])
        yield "book_erection", booking | slip
    reply = yield "book_erection", booking
    if reply.startswith("Error: Crew"):
        yield "book_erection", booking | {"crew": "Alder"}


def inspect(draw, scaffold_id, day, result):
    report = {"scaffold_id": scaffold_id, "day": day, "inspector": draw.choice(INSPECTORS), "result": result}
    if result == "fail":
        if draw.random() < 0.4:
            yield "record-inspection", dict(report)
        report["defects"] = draw.sample(DEFECTS, draw.randint(1, 2))
    yield "record-inspection", report
    if draw.random() < 0.2:
        yield "record-inspection", report


def quote_new_site(draw):
    """Register a builder's new site, and quote for a scaffold there."""
    site_id = yield from register_site(draw)
    wanted = design(draw, site_id)
    yield "yard_stock", {"kind": wanted["kind"]}
    scaffold_id = yield from quote(draw, wanted)
    yield from read_scaffold(draw, scaffold_id)
    yield "list_scaffolds", {"site_id": site_id}


def accept_quote(draw):
    """The builder has accepted a quote. Book the erection."""
    scaffold = known_scaffold(draw, "quoted")
    day = weekday(draw, draw.randint(0, 2))
    yield from look_up_site(draw, scaffold["site_id"])
    yield "list_scaffolds", {"site_id": scaffold["site_id"], "state": "quoted"}
    if draw.random() < 0.25:
        yield "hand_over", {"scaffold_id": scaffold["id"], "day": day}
    yield from book(draw, scaffold["id"], day)
    yield from read_scaffold(draw, scaffold["id"])
    yield "yard_stock", {}


def hand_over_jobs(draw):
    """Hand over two scaffolds that the crews have finished."""
    reply = yield "list_scaffolds", {"state": "booked", "limit": draw.choice([10, 20])}
    for scaffold_id in draw.sample(scaffold_ids(reply), 2):
        details = yield from read_scaffold(draw, scaffold_id)
        day = field(details, "Erection")
        if draw.random() < 0.3:
            yield "hand_over", {"scaffold_id": scaffold_id, "day": days_after(day, -1)}
        yield "hand_over", {"scaffold_id": scaffold_id, "day": days_after(day, draw.randint(0, 1))}
    yield "get_scaffold", {"scaffold_id": scaffold_id}


def file_inspections(draw):
    """File the reports from today's round of inspections."""
    query = {"state": "in_use", "order_by": "inspection_due"}
    first = yield "list_scaffolds", query
    second = yield "list_scaffolds", query | {"cursor": field(first, "cursor")}
    day = weekday(draw)
    for scaffold_id in draw.sample(scaffold_ids(first + second), 3):
        yield from inspect(draw, scaffold_id, day, draw.choice(["pass", "pass", "fail"]))
    yield "list_inspections", {"scaffold_id": scaffold_id}
    yield from read_scaffold(draw, scaffold_id)


def end_hire(draw):
    """The builder has finished with a scaffold. End the hire and report the bill."""
    scaffold = known_scaffold(draw, "in_use")
    site = yield from look_up_site(draw, scaffold["site_id"])
    yield "list_scaffolds", {"site_id": site["id"]}
    yield "list_inspections", {"scaffold_id": scaffold["id"]}
    if draw.random() < 0.35:
        yield "cancel_scaffold", {"scaffold_id": scaffold["id"]}
    ending = {"scaffold_id": scaffold["id"], "day": weekday(draw, draw.randint(0, 1))}
    yield "off_hire", ending
    if draw.random() < 0.25:
        yield "off_hire", ending
    yield from read_scaffold(draw, scaffold["id"])
    yield "find_sites", {"query": site["address"]}


def cancel_job(draw):
    """Find a job that has fallen through, and cancel it."""
    query = {"state": draw.choice(["quoted", "booked"]), "order_by": draw.choice(["created", "bays"]), "limit": 5}
    first = yield "list_scaffolds", query
    cursor = field(first, "cursor")
    if draw.random() < 0.2:
        yield "list_scaffolds", query | {"cursor": cursor[:-3]}
    second = yield "list_scaffolds", query | {"cursor": cursor}
    scaffold_id = draw.choice(scaffold_ids(first + second))
    yield from read_scaffold(draw, scaffold_id)
    if draw.random() < 0.3:
        yield "off_hire", {"scaffold_id": scaffold_id, "day": MONDAY}
    yield "cancel_scaffold", {"scaffold_id": scaffold_id}
    yield "list_scaffolds", {"state": "cancelled"}
    yield "yard_stock", {}


def enter_paper_job(draw):
    """Enter a job that was run on paper, from the new site to the final bill."""
    site_id = yield from register_site(draw)
    scaffold_id = yield from quote(draw, design(draw, site_id))
    day = weekday(draw, -draw.randint(5, 8))
    yield from book(draw, scaffold_id, day)
    if draw.random() < 0.4:
        yield from inspect(draw, scaffold_id, day, "pass")
    yield "hand_over", {"scaffold_id": scaffold_id, "day": day}
    yield from inspect(draw, scaffold_id, days_after(day, 7), "pass")
    yield "off_hire", {"scaffold_id": scaffold_id, "day": days_after(day, draw.randint(10, 31))}
    yield "get_scaffold", {"scaffold_id": scaffold_id}
    yield "list_inspections", {"scaffold_id": scaffold_id}


def return_to_service(draw):
    """Repairs are done. Reinspect the scaffolds that are tagged out, and strike any that still fail."""
    reply = yield "list_scaffolds", {"state": "tagged_out", "order_by": "inspection_due"}
    day = weekday(draw)
    for scaffold_id in draw.sample(scaffold_ids(reply), 2):
        yield "list_inspections", {"scaffold_id": scaffold_id}
        if draw.random() < 0.3:
            yield "hand_over", {"scaffold_id": scaffold_id, "day": day}
        result = draw.choice(["pass", "pass", "fail"])
        yield from inspect(draw, scaffold_id, day, result)
        if result == "fail":
            yield "off_hire", {"scaffold_id": scaffold_id, "day": day}
        yield from read_scaffold(draw, scaffold_id)
    yield "list_scaffolds", {"state": "tagged_out"}


def change_design(draw):
    """The builder wants a different scaffold from the one that is booked. Replace it, and keep the day."""
    scaffold = known_scaffold(draw, "booked")
    yield from read_scaffold(draw, scaffold["id"])
    if draw.random() < 0.4:
        yield "book_erection", {"scaffold_id": scaffold["id"], "crew": "Rowan", "day": scaffold["erect_on"]}
    replacement = yield from quote(draw, design(draw, scaffold["site_id"]) | {"kind": scaffold["kind"]})
    yield "cancel_scaffold", {"scaffold_id": scaffold["id"]}
    yield from book(draw, replacement, scaffold["erect_on"])
    yield "crew_diary", {"day": scaffold["erect_on"]}
    yield "list_scaffolds", {"site_id": scaffold["site_id"], "order_by": "bays"}
    yield "yard_stock", {"kind": scaffold["kind"]}


def shut_down_site(draw):
    """Work on a site has stopped. End or cancel everything there, and report what has been billed."""
    site = yield from look_up_site(draw, known_scaffold(draw, "in_use")["site_id"])
    reply = yield "list_scaffolds", {"site_id": site["id"], "limit": 15}
    day = weekday(draw, 2)
    for line in reply.splitlines():
        scaffold_id = scaffold_ids(line)[0]
        if "[struck]" in line or "[cancelled]" in line:
            continue
        outcome = yield "off_hire", {"scaffold_id": scaffold_id, "day": day}
        if failed(outcome):
            yield "cancel_scaffold", {"scaffold_id": scaffold_id}
    yield "list_scaffolds", {"site_id": site["id"]}
    yield "find_sites", {"query": site["town"]}
    yield "yard_stock", {}


def free_kit_for_large_job(draw):
    """Book a large job. If the yard is short, end the hire of the biggest scaffolds of that kind first."""
    site = yield from look_up_site(draw, draw.choice(START["sites"])["id"])
    kind = draw.choice(["chimney", "loading_bay"])
    stock = yield "yard_stock", {"kind": kind}
    length_m = round(stock[0]["bays_in_yard"] * 2.5 / 4) + draw.randint(1, 4)
    scaffold_id = yield from quote(draw, {"site_id": site["id"], "kind": kind, "length_m": length_m, "lifts": 4})
    booking = {"scaffold_id": scaffold_id, "crew": draw.choice(["Alder", "Rowan"]), "day": weekday(draw, 4)}
    outcome = yield "book_erection", booking
    query = {"state": "in_use", "order_by": "bays", "limit": 8}
    reply = yield "list_scaffolds", query
    reply += "\n" + (yield "list_scaffolds", query | {"cursor": field(reply, "cursor")})
    for line in reply.splitlines():
        if failed(outcome) and f": {kind}," in line:
            yield "off_hire", {"scaffold_id": scaffold_ids(line)[0], "day": weekday(draw, 3)}
            outcome = yield "book_erection", booking
    yield "yard_stock", {"kind": kind}
    yield "crew_diary", {"day": booking["day"]}


TRAINING = [quote_new_site, accept_quote, hand_over_jobs, file_inspections, end_hire, cancel_job]
TEST = [enter_paper_job, return_to_service, change_design, shut_down_site, free_kit_for_large_job]
