"""BFCL's TicketAPI, with all of its tools."""

from benchmarks.systems.bfcl import BfclEnvironment
from benchmarks.systems.scripted import rows_of, scripted_system, sometimes
from nextstate.core.values import seeded

USERS = ["ana", "ben", "chen"]
THINGS = ["Printer", "VPN", "Laptop", "Calendar", "Badge reader", "Wiki"]
TROUBLES = ["is offline", "is slow", "shows an error", "needs an update"]
DETAILS = ["Started this morning.", "Affects the whole floor.", "Happens once a day.", "A restart did not help."]
FIXES = ["Replaced the cable.", "Installed the update.", "Reset the account.", "Cleared the cache."]


def problem(draw):
    return {"title": f"{draw.choice(THINGS)} {draw.choice(TROUBLES)}", "description": draw.choice(DETAILS)}


def export():
    draw = seeded(0, "bfcl-tickets")
    tickets = []
    for number in range(1, 16):
        status = "Open" if number < 7 else draw.choice(["Open", "In Progress", "Resolved", "Closed"])
        ticket = {"id": number} | problem(draw)
        ticket |= {"status": status, "priority": draw.randint(1, 5), "created_by": USERS[number % 3]}
        if status == "Resolved":
            ticket["resolution"] = draw.choice(FIXES)
        tickets.append(ticket)
    return {"tickets": tickets, "session": {"ticket_counter": 16, "current_user": None}}


def make_environment():
    state = export()
    return BfclEnvironment("TicketAPI", {"ticket_queue": state["tickets"]} | state["session"])


def log_in(user):
    return "ticket_login", {"username": user, "password": f"{user}-pass"}


def get(ticket):
    return "get_ticket", {"ticket_id": ticket}


def edit(ticket, **updates):
    return "edit_ticket", {"ticket_id": ticket, "updates": updates}


def close(ticket):
    return "close_ticket", {"ticket_id": ticket}


def resolve(ticket, resolution):
    return "resolve_ticket", {"ticket_id": ticket, "resolution": resolution}


def report_a_problem(draw):
    """File a ticket."""
    fields = problem(draw) | {"priority": draw.randint(1, 5)}
    if sometimes(draw):
        yield "create_ticket", fields
    yield "ticket_get_login_status", {}
    yield log_in(draw.choice(USERS))
    if sometimes(draw):
        yield "create_ticket", fields | {"priority": draw.choice([0, 6, 10])}
    ticket = yield "create_ticket", fields
    yield get(ticket["id"])
    yield "get_user_tickets", {}
    yield "logout", {}


def resolve_my_tickets(draw):
    """Resolve two of a user's open tickets."""
    yield log_in(draw.choice(USERS))
    tickets = rows_of((yield "get_user_tickets", {"status": "Open"}))
    for ticket in draw.sample(tickets, 2):
        fix = draw.choice(FIXES)
        yield resolve(ticket["id"], fix)
        if sometimes(draw, 0.4):
            yield resolve(ticket["id"], fix)
        yield get(ticket["id"])
    yield "get_user_tickets", {"status": "Resolved"}


def close_listed_tickets(draw):
    """Close the tickets that a colleague listed."""
    yield log_in(draw.choice(USERS))
    for ticket in draw.sample(range(1, 19), 3):
        yield get(ticket)
        yield close(ticket)
    yield "get_user_tickets", {"status": "Closed"}


def raise_a_priority(draw):
    """Make a ticket more urgent."""
    ticket = draw.randint(1, 15)
    yield log_in(draw.choice(USERS))
    if sometimes(draw):
        yield get(ticket + 100)
    yield get(ticket)
    if sometimes(draw):
        yield edit(ticket, **{draw.choice(["urgency", "severity"]): 5})
    yield edit(ticket, priority=draw.randint(4, 5))
    yield get(ticket)
    yield "get_user_tickets", {}
    yield "logout", {}


def review_my_queue(draw):
    """Report on a user's tickets."""
    if sometimes(draw, 0.7):
        yield "get_user_tickets", {}
    yield log_in(draw.choice(USERS))
    yield "ticket_get_login_status", {}
    tickets = rows_of((yield "get_user_tickets", {}))
    yield "get_user_tickets", {"status": draw.choice(["open", "closed", "In Progress"])}
    yield get(draw.choice(tickets)["id"])
    yield "logout", {}
    yield "ticket_get_login_status", {}


def correct_a_ticket(draw):
    """File a ticket in a hurry, and then correct it."""
    yield log_in(draw.choice(USERS))
    ticket = yield "create_ticket", {"title": problem(draw)["title"]}
    if sometimes(draw, 0.7):
        yield edit(ticket["id"] + 1, description=draw.choice(DETAILS))
    yield edit(ticket["id"], **problem(draw))
    yield get(ticket["id"])
    yield edit(ticket["id"], status="In Progress")
    yield get(ticket["id"])


def merge_duplicates(draw):
    """Fold one ticket into another."""
    first, second = draw.sample(range(1, 16), 2)
    kept = yield get(first)
    duplicate = yield get(second)
    if sometimes(draw, 0.7):
        yield edit(second, duplicate_of=first)
    description = f"{kept['description']} See also ticket {second}."
    yield edit(first, description=description, priority=max(kept["priority"], duplicate["priority"]))
    yield resolve(second, f"Duplicate of ticket {first}.")
    yield close(second)
    yield get(second)
    yield get(first)


def hand_over_a_ticket(draw):
    """File a ticket again under another user, and close the original."""
    giver, taker = draw.sample(USERS, 2)
    yield log_in(giver)
    tickets = rows_of((yield "get_user_tickets", {}))
    old = draw.choice(tickets)
    fields = {name: old[name] for name in ("title", "description", "priority")}
    yield close(old["id"])
    yield "logout", {}
    if sometimes(draw, 0.8):
        yield "create_ticket", fields
    yield log_in(taker)
    yield "create_ticket", fields
    yield "get_user_tickets", {"status": "Open"}
    yield get(old["id"])


def reopen_a_ticket(draw):
    """A fix did not hold: reopen the ticket and resolve it again."""
    ticket = draw.randint(1, 15)
    yield resolve(ticket, "Restarted the service.")
    yield close(ticket)
    if sometimes(draw):
        yield close(ticket)
    if sometimes(draw):
        yield edit(ticket, status="Open", resolution="")
    yield edit(ticket, status="Open", priority=5)
    yield get(ticket)
    yield resolve(ticket, draw.choice(["Replaced the unit.", "Rolled back the release."]))
    yield get(ticket)


def track_an_outage(draw):
    """File a ticket for each site in an outage, and settle them as the sites come back."""
    yield log_in(draw.choice(["dana", "emil", "ben"]))
    created = []
    for site in draw.sample(["Lisbon", "Oslo", "Ghent", "Turin"], 3):
        fields = {"title": f"Network down in {site}", "priority": draw.choice([4, 5, 5, 9])}
        reply = yield "create_ticket", fields
        if "error" in reply:
            reply = yield "create_ticket", fields | {"priority": 5}
        created.append(reply["id"])
    yield resolve(created[0], "The provider restored the line.")
    yield close(created[1])
    if sometimes(draw):
        yield resolve(created[-1] + 1, "The provider restored the line.")
    yield "get_user_tickets", {}


def triage_two_queues(draw):
    """Lower the priority of the most urgent open ticket of each of two users."""
    for user in draw.sample(USERS, 2):
        if sometimes(draw):
            yield "ticket_login", {"username": user, "password": ""}
            yield "get_user_tickets", {"status": "OPEN"}
        yield log_in(user)
        tickets = rows_of((yield "get_user_tickets", {"status": "OPEN"}))
        urgent = max(tickets, key=lambda ticket: ticket["priority"])
        yield edit(urgent["id"], priority=1, title=f"[later] {urgent['title']}")
        yield get(urgent["id"])
        yield "logout", {}


SYSTEM = scripted_system(
    "bfcl-tickets",
    make_environment,
    [report_a_problem, resolve_my_tickets, close_listed_tickets, raise_a_priority, review_my_queue, correct_a_ticket],
    [merge_duplicates, hand_over_a_ticket, reopen_a_ticket, track_an_outage, triage_two_queues],
    export,
)
