# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A support ticket system with one login session."""

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    # Only some tickets have a resolution.
    "tickets": Table(key="id", fields=["id", "title", "description", "status", "priority", "created_by"]),
    # Every recording starts logged out, and its first new ticket is 16.
    "session": Table(rows=[{"user": None}]),
    "counter": Table(rows=[{"next_id": 16}]),
}

_ORDER = ["id", "title", "description", "status", "priority", "created_by", "resolution"]
_EDITABLE = {"title": str, "description": str, "status": str, "priority": int}


def _user(state):
    return state["session"][()]["user"]


def _shown(ticket):
    return {field: ticket[field] for field in _ORDER if field in ticket}


def _need(value, kind):
    if not isinstance(value, kind) or isinstance(value, bool):
        raise Unknown("no recording passes an argument of this type")


def _missing(state, ticket_id):
    # Assumed: calls by id need no login. They ignore who owns the ticket,
    # but none was recorded while logged out.
    _need(ticket_id, int)
    # Ids are sequential, so one the counter has not reached does not exist.
    if not state["tickets"].knows(ticket_id) and ticket_id >= state["counter"][()]["next_id"]:
        return True
    return ticket_id not in state["tickets"]


def _not_found(ticket_id):
    return {"error": f"Ticket with ID {ticket_id} not found."}


def close_ticket(state, ticket_id: int):
    if _missing(state, ticket_id):
        return _not_found(ticket_id)
    ticket = state["tickets"][ticket_id]
    if ticket["status"].lower() == "closed":
        raise Unknown("no recording closes a closed ticket")
    state["tickets"][ticket_id] = ticket | {"status": "Closed"}
    return {"status": f"Ticket {ticket_id} has been closed successfully."}


def create_ticket(state, title: str, description="", priority=1):
    _need(title, str)
    _need(description, str)
    _need(priority, int)
    user = _user(state)
    if user is None:
        return {"error": "User not authenticated. Please log in to create a ticket."}
    if not 1 <= priority <= 5:
        return {"error": "Invalid priority. Priority must be between 1 and 5."}
    new_id = state["counter"][()]["next_id"]
    ticket = {
        "id": new_id,
        "title": title,
        "description": description,
        "status": "Open",
        "priority": priority,
        "created_by": user,
    }
    state["tickets"][new_id] = ticket
    state["counter"][()] = {"next_id": new_id + 1}
    return ticket


def edit_ticket(state, ticket_id: int, updates: dict):
    _need(updates, dict)
    if _missing(state, ticket_id):
        return _not_found(ticket_id)
    invalid = [field for field in updates if field not in _EDITABLE]
    if len(invalid) > 1:
        raise Unknown("no recording lists several invalid fields")
    if invalid:
        return {"error": f"Invalid fields for update: {invalid[0]}"}
    for field, value in updates.items():
        _need(value, _EDITABLE[field])
    if not updates or not 1 <= updates.get("priority", 1) <= 5:
        raise Unknown("no recording has an empty edit or edits a priority out of range")
    state["tickets"][ticket_id] = state["tickets"][ticket_id] | updates
    return {"status": f"Ticket {ticket_id} has been updated successfully."}


def get_ticket(state, ticket_id: int):
    if _missing(state, ticket_id):
        return _not_found(ticket_id)
    return _shown(state["tickets"][ticket_id])


def get_user_tickets(state, status=None):
    user = _user(state)
    if user is None:
        return [{"error": "User not authenticated. Please log in to view tickets."}]
    tickets = state["tickets"].where(created_by=user)
    if status is not None:
        _need(status, str)
        if status in ("", "None"):
            raise Unknown("no recording shows whether this status is a filter")
        tickets = [t for t in tickets if t["status"].lower() == status.lower()]
    return [_shown(t) for t in sorted(tickets, key=lambda t: t["id"])]


def logout(state):
    if _user(state) is None:
        raise Unknown("no recording logs out while logged out")
    state["session"][()] = {"user": None}
    return {"success": True}


def resolve_ticket(state, ticket_id: int, resolution: str):
    _need(resolution, str)
    if _missing(state, ticket_id):
        return _not_found(ticket_id)
    ticket = state["tickets"][ticket_id]
    if ticket["status"] == "Resolved":
        return {"error": f"Ticket with ID {ticket_id} is already resolved."}
    if ticket["status"].lower() in ("closed", "resolved"):
        raise Unknown("no recording resolves a ticket with this status")
    state["tickets"][ticket_id] = ticket | {"status": "Resolved", "resolution": resolution}
    return {"status": f"Ticket {ticket_id} has been resolved successfully."}


def ticket_get_login_status(state):
    return {"login_status": _user(state) is not None}


def ticket_login(state, username: str, password: str):
    if not username or password != f"{username}-pass":
        raise Unknown("no recording tries another kind of password")
    state["session"][()] = {"user": username}
    return {"success": True}


def _reveal_absent(state, reply, args):
    if reply.is_error and "not found" in reply.text:
        state["tickets"].reveal_missing(args["ticket_id"])


@reveals("get_ticket")
def _got(state, reply, args):
    _reveal_absent(state, reply, args)
    if not reply.is_error:
        state["tickets"].reveal(reply.value["id"], reply.value)


@reveals("create_ticket")
def _created(state, reply, args):
    if not reply.is_error:
        state["tickets"].reveal(reply.value["id"], reply.value)
        state["counter"].reveal((), {"next_id": reply.value["id"] + 1})
        state["session"].reveal((), {"user": reply.value["created_by"]})
    elif "not authenticated" in reply.text:
        state["session"].reveal((), {"user": None})


@reveals("close_ticket")
def _closed(state, reply, args):
    _reveal_absent(state, reply, args)
    if not reply.is_error:
        state["tickets"].reveal_fields(args["ticket_id"], {"status": "Closed"})


@reveals("resolve_ticket")
def _resolved(state, reply, args):
    _reveal_absent(state, reply, args)
    if not reply.is_error:
        state["tickets"].reveal_fields(args["ticket_id"], {"status": "Resolved", "resolution": args["resolution"]})
    elif "already resolved" in reply.text:
        state["tickets"].reveal_fields(args["ticket_id"], {"status": "Resolved"})


@reveals("edit_ticket")
def _edited(state, reply, args):
    _reveal_absent(state, reply, args)
    if not reply.is_error and isinstance(args["updates"], dict):
        state["tickets"].reveal_fields(args["ticket_id"], {k: v for k, v in args["updates"].items() if v is not None})


@reveals("get_user_tickets")
def _listed(state, reply, args):
    tickets = reply.value
    if not isinstance(tickets, list) or not tickets:
        return
    if "error" in tickets[0]:
        state["session"].reveal((), {"user": None})
        return
    user = tickets[0]["created_by"]
    state["session"].reveal((), {"user": user})
    for ticket in tickets:
        state["tickets"].reveal(ticket["id"], ticket)
    if args.get("status") is None:
        state["tickets"].reveal_keys([t["id"] for t in tickets], created_by=user)


@reveals("ticket_login")
def _logged_in(state, reply, args):
    if reply.value == {"success": True}:
        state["session"].reveal((), {"user": args["username"]})


@reveals("logout")
def _logged_out(state, reply, args):
    if not reply.is_error:
        state["session"].reveal((), {"user": None})


@reveals("ticket_get_login_status")
def _login_shown(state, reply, args):
    if reply.value == {"login_status": False}:
        state["session"].reveal((), {"user": None})


@touches("create_ticket")
def _may_create(state, args):
    state["tickets"].may_grow()
    state["counter"].forget(())


@touches("close_ticket")
def _may_close(state, args):
    state["tickets"].forget(args["ticket_id"], "status")


@touches("resolve_ticket")
def _may_resolve(state, args):
    state["tickets"].forget(args["ticket_id"], "status", "resolution")


@touches("edit_ticket")
def _may_edit(state, args):
    state["tickets"].forget(args["ticket_id"], *_EDITABLE)
