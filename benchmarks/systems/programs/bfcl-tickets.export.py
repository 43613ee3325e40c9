# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A ticketing system with one login session. AGENTS.md describes the interface."""

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "tickets": Table(key="id"),
    "session": Table(),
}

_EDITABLE = ("title", "description", "status", "priority")


def _user(state):
    return state["session"][()]["current_user"]


def _set_session(state, values):
    state["session"][()] = state["session"][()] | values


def _is_int(value):
    return isinstance(value, int) and not isinstance(value, bool)


def _missing(state, ticket_id):
    if not _is_int(ticket_id):
        raise Unknown("no recording has a ticket id that is not an integer")
    return ticket_id not in state["tickets"]


def _not_found(ticket_id):
    return {"error": f"Ticket with ID {ticket_id} not found."}


def close_ticket(state, ticket_id: int):
    if _missing(state, ticket_id):
        return _not_found(ticket_id)
    ticket = state["tickets"][ticket_id]
    if str(ticket["status"]).lower() == "closed":
        raise Unknown("no recording closes a closed ticket")
    state["tickets"][ticket_id] = ticket | {"status": "Closed"}
    return {"status": f"Ticket {ticket_id} has been closed successfully."}


def create_ticket(state, title: str, description="", priority=1):
    user = _user(state)
    if not user:
        return {"error": "User not authenticated. Please log in to create a ticket."}
    if not _is_int(priority):
        raise Unknown("no recording has a priority that is not an integer")
    if priority < 1 or priority > 5:
        return {"error": "Invalid priority. Priority must be between 1 and 5."}
    ticket_id = state["session"][()]["ticket_counter"]
    ticket = {
        "id": ticket_id,
        "title": title,
        "description": description,
        "status": "Open",
        "priority": priority,
        "created_by": user,
    }
    state["tickets"][ticket_id] = ticket
    _set_session(state, {"ticket_counter": ticket_id + 1})
    return ticket


def edit_ticket(state, ticket_id: int, updates: dict):
    if _missing(state, ticket_id):
        return _not_found(ticket_id)
    if not isinstance(updates, dict):
        raise Unknown("no recording has updates that are not an object")
    invalid = [field for field in updates if field not in _EDITABLE]
    if len(invalid) > 1:
        raise Unknown("no recording shows how several invalid fields are listed")
    if invalid:
        return {"error": f"Invalid fields for update: {invalid[0]}"}
    if "priority" in updates and updates["priority"] not in (1, 2, 3, 4, 5, None):
        raise Unknown("no recording edits a priority to outside 1 to 5")
    state["tickets"][ticket_id] = state["tickets"][ticket_id] | updates
    for field in updates:
        if updates[field] is None:  # A null may be stored or skipped.
            state["tickets"].forget(ticket_id, field)
    return {"status": f"Ticket {ticket_id} has been updated successfully."}


def get_ticket(state, ticket_id: int):
    if _missing(state, ticket_id):
        return _not_found(ticket_id)
    return state["tickets"][ticket_id]


def get_user_tickets(state, status=None):
    user = _user(state)
    if not user:
        return [{"error": "User not authenticated. Please log in to view tickets."}]
    if status is not None and (not isinstance(status, str) or status.lower() in ("", "none")):
        raise Unknown("no recording shows whether this status means no filter")
    tickets = state["tickets"].where(created_by=user)
    if status is None:
        return tickets
    return [t for t in tickets if t["status"].lower() == status.lower()]


def logout(state):
    if not _user(state):
        raise Unknown("no recording logs out while logged out")
    _set_session(state, {"current_user": None})
    return {"success": True}


def resolve_ticket(state, ticket_id: int, resolution: str):
    if _missing(state, ticket_id):
        return _not_found(ticket_id)
    ticket = state["tickets"][ticket_id]
    if ticket["status"] == "Resolved":
        return {"error": f"Ticket with ID {ticket_id} is already resolved."}
    if str(ticket["status"]).lower() in ("resolved", "closed"):
        raise Unknown("no recording resolves a ticket with this status")
    state["tickets"][ticket_id] = ticket | {"status": "Resolved", "resolution": resolution}
    return {"status": f"Ticket {ticket_id} has been resolved successfully."}


def ticket_get_login_status(state):
    return {"login_status": bool(_user(state))}


def ticket_login(state, username: str, password: str):
    if not username or password != f"{username}-pass":
        raise Unknown("every recorded login has the password <username>-pass")
    _set_session(state, {"current_user": username})
    return {"success": True}


@touches("ticket_login")
def _login_touches(state, args):
    state["session"].forget((), "current_user")


@touches("logout")
def _logout_touches(state, args):
    if not state["session"].knows((), "current_user") or _user(state):
        state["session"].forget((), "current_user")


@touches("close_ticket")
def _close_touches(state, args):
    if _is_int(args.get("ticket_id")):
        state["tickets"].forget(args["ticket_id"], "status")
    else:
        state["tickets"].forget_all("status")


@touches("resolve_ticket")
def _resolve_touches(state, args):
    if _is_int(args.get("ticket_id")):
        state["tickets"].forget(args["ticket_id"], "status", "resolution")
    else:
        state["tickets"].forget_all("status", "resolution")


@touches("edit_ticket")
def _edit_touches(state, args):
    updates = args.get("updates")
    fields = [f for f in _EDITABLE if not isinstance(updates, dict) or f in updates]
    if fields and _is_int(args.get("ticket_id")):
        state["tickets"].forget(args["ticket_id"], *fields)
    elif fields:
        state["tickets"].forget_all(*fields)


@touches("create_ticket")
def _create_touches(state, args):
    state["tickets"].may_grow()
    state["session"].forget((), "ticket_counter")


@reveals("get_ticket", "close_ticket", "resolve_ticket", "edit_ticket")
def _ticket_shown(state, reply, args):
    value, ticket_id, tickets = reply.value, args.get("ticket_id"), state["tickets"]
    if not isinstance(value, dict) or not _is_int(ticket_id):
        return
    message = str(value.get("error") or value.get("status"))
    if "id" in value:
        tickets.reveal(ticket_id, value)
    elif message.endswith("not found."):
        tickets.reveal_missing(ticket_id)
    elif message.endswith("already resolved."):
        tickets.reveal_fields(ticket_id, {"status": "Resolved"})
    elif message.endswith("closed successfully."):
        tickets.reveal_fields(ticket_id, {"status": "Closed"})
    elif message.endswith("resolved successfully."):
        tickets.reveal_fields(ticket_id, {"status": "Resolved", "resolution": args["resolution"]})
    elif message.endswith("updated successfully."):
        tickets.reveal_fields(ticket_id, {k: v for k, v in args["updates"].items() if v is not None})


@reveals("create_ticket")
def _created(state, reply, args):
    value = reply.value
    if isinstance(value, dict) and "id" in value:
        state["tickets"].reveal(value["id"], value)
        state["session"].reveal_fields((), {"ticket_counter": value["id"] + 1, "current_user": value["created_by"]})
    elif "User not authenticated" in reply.text:
        state["session"].reveal_fields((), {"current_user": None})


@reveals("get_user_tickets")
def _listed(state, reply, args):
    rows = reply.value
    if not isinstance(rows, list) or not rows:
        return
    if "error" in rows[0]:
        if "User not authenticated" in reply.text:
            state["session"].reveal_fields((), {"current_user": None})
        return
    user = rows[0]["created_by"]
    state["session"].reveal_fields((), {"current_user": user})
    for row in rows:
        state["tickets"].reveal(row["id"], row)
    if args.get("status") is None:
        state["tickets"].reveal_keys([row["id"] for row in rows], created_by=user)


@reveals("ticket_login")
def _logged_in(state, reply, args):
    if reply.value == {"success": True}:
        state["session"].reveal_fields((), {"current_user": args["username"]})


@reveals("logout", "ticket_get_login_status")
def _logged_out(state, reply, args):
    if reply.value in ({"success": True}, {"login_status": False}):
        state["session"].reveal_fields((), {"current_user": None})
