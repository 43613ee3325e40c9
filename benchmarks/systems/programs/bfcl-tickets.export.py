# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A support ticket system. AGENTS.md describes the interface."""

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


def _exists(state, ticket_id):
    if not _is_int(ticket_id):
        raise Unknown("no recording has a ticket id that is not an integer")
    if not _user(state):
        raise Unknown("no recording uses a ticket by id while logged out")
    return ticket_id in state["tickets"]


def _not_found(ticket_id):
    return {"error": f"Ticket with ID {ticket_id} not found."}


def close_ticket(state, ticket_id: int):
    if not _exists(state, ticket_id):
        return _not_found(ticket_id)
    ticket = state["tickets"][ticket_id]
    if ticket["status"] == "Closed":
        raise Unknown("no recording closes a closed ticket", wording_only=True)
    if str(ticket["status"]).lower() == "closed":
        raise Unknown("whether the status is compared by case")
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
    if not isinstance(updates, dict):
        raise Unknown("updates is not an object", wording_only=True)
    invalid = [field for field in updates if field not in _EDITABLE]
    if not _exists(state, ticket_id):
        if invalid:
            raise Unknown("which of two refusals comes first", wording_only=True)
        return _not_found(ticket_id)
    if len(invalid) > 1:
        raise Unknown("how several invalid fields are listed", wording_only=True)
    if invalid:
        return {"error": f"Invalid fields for update: {invalid[0]}"}
    if any(value is None for value in updates.values()):
        raise Unknown("no recording updates a field to null")
    if updates.get("priority", 1) not in (1, 2, 3, 4, 5):
        raise Unknown("no recording edits a priority out of range")
    state["tickets"][ticket_id] = state["tickets"][ticket_id] | updates
    return {"status": f"Ticket {ticket_id} has been updated successfully."}


def get_ticket(state, ticket_id: int):
    if not _exists(state, ticket_id):
        return _not_found(ticket_id)
    return state["tickets"][ticket_id]


def get_user_tickets(state, status=None):
    user = _user(state)
    if not user:
        return [{"error": "User not authenticated. Please log in to view tickets."}]
    if status is not None and (not isinstance(status, str) or status in ("", "None")):
        raise Unknown("whether this status counts as no filter")
    tickets = state["tickets"].where(created_by=user)
    return [t for t in tickets if status is None or t["status"].lower() == status.lower()]


def logout(state):
    if not _user(state):
        raise Unknown("no recording logs out while logged out", wording_only=True)
    _set_session(state, {"current_user": None})
    return {"success": True}


def resolve_ticket(state, ticket_id: int, resolution: str):
    if not _exists(state, ticket_id):
        return _not_found(ticket_id)
    ticket = state["tickets"][ticket_id]
    if ticket["status"] == "Resolved":
        return {"error": f"Ticket with ID {ticket_id} is already resolved."}
    if str(ticket["status"]).lower() in ("closed", "resolved"):
        raise Unknown("no recording resolves a ticket with this status")
    state["tickets"][ticket_id] = ticket | {"status": "Resolved", "resolution": resolution}
    return {"status": f"Ticket {ticket_id} has been resolved successfully."}


def ticket_get_login_status(state):
    return {"login_status": bool(_user(state))}


def ticket_login(state, username: str, password: str):
    if not username or password != f"{username}-pass":
        raise Unknown("no recording logs in with such a password")
    _set_session(state, {"current_user": username})
    return {"success": True}


@reveals("get_ticket", "close_ticket", "edit_ticket", "resolve_ticket")
def _missing(state, reply, args):
    if reply.is_error and "not found" in reply.text and _is_int(args.get("ticket_id")):
        state["tickets"].reveal_missing(args["ticket_id"])


@reveals("get_ticket")
def _shown(state, reply, args):
    if not reply.is_error:
        state["tickets"].reveal(reply.value["id"], reply.value)


@reveals("create_ticket")
def _created(state, reply, args):
    if not reply.is_error:
        ticket = reply.value
        state["tickets"].reveal(ticket["id"], ticket)
        state["session"].reveal_fields((), {"ticket_counter": ticket["id"] + 1, "current_user": ticket["created_by"]})
    elif "not authenticated" in reply.text:
        state["session"].reveal_fields((), {"current_user": None})


@reveals("close_ticket")
def _closed(state, reply, args):
    if not reply.is_error:
        state["tickets"].reveal_fields(args["ticket_id"], {"status": "Closed"})


@reveals("resolve_ticket")
def _resolved(state, reply, args):
    if not reply.is_error:
        state["tickets"].reveal_fields(args["ticket_id"], {"status": "Resolved", "resolution": args["resolution"]})
    elif "already resolved" in reply.text:
        state["tickets"].reveal_fields(args["ticket_id"], {"status": "Resolved"})


@reveals("edit_ticket")
def _edited(state, reply, args):
    if not reply.is_error:
        state["tickets"].reveal_fields(args["ticket_id"], {k: v for k, v in args["updates"].items() if v is not None})


@reveals("get_user_tickets")
def _listed(state, reply, args):
    if not isinstance(reply.value, list):
        return
    for ticket in reply.value:
        if "id" in ticket:
            state["tickets"].reveal(ticket["id"], ticket)
            state["session"].reveal_fields((), {"current_user": ticket["created_by"]})
        elif "not authenticated" in ticket.get("error", ""):
            state["session"].reveal_fields((), {"current_user": None})


@reveals("ticket_login")
def _logged_in(state, reply, args):
    if reply.value == {"success": True}:
        state["session"].reveal_fields((), {"current_user": args["username"]})


@reveals("logout", "ticket_get_login_status")
def _logged_out(state, reply, args):
    if reply.value in ({"success": True}, {"login_status": False}):
        state["session"].reveal_fields((), {"current_user": None})


@touches("ticket_login", "logout")
def _touch_user(state, args):
    state["session"].forget((), "current_user")


@touches("close_ticket")
def _touch_close(state, args):
    state["tickets"].forget(args.get("ticket_id"), "status")


@touches("resolve_ticket")
def _touch_resolve(state, args):
    state["tickets"].forget(args.get("ticket_id"), "status", "resolution")


@touches("edit_ticket")
def _touch_edit(state, args):
    updates = args.get("updates")
    for field in _EDITABLE:
        if not isinstance(updates, dict) or field in updates:
            state["tickets"].forget(args.get("ticket_id"), field)


@touches("create_ticket")
def _touch_create(state, args):
    state["tickets"].may_grow()
    state["session"].forget((), "ticket_counter")
