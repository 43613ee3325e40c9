# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A workspace messaging system: users, one shared ordered message log, and a session."""

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "users": Table(key="user_name", fields=["user_name", "user_id"]),
    # The same text can be sent twice to one receiver, so rows have no key.
    "messages": Table(key="#", fields=["receiver_id", "message"]),
    "session": Table(fields=["user_count", "current_user"]),
    # Whether the id generator has been used in this episode.
    "id_generator": Table(rows=[{"used": False}], fields=["used"]),
}

_NO_LOGIN = "No user is currently logged in."
_FIRST_ID = 67410  # The generator is seeded: every episode's first id is the same.


def _logged_in(state):
    return state["session"][()]["current_user"] is not None


def _has_id(state, user_id):
    return len(state["users"].where(user_id=user_id)) > 0


def _need_text(*values):
    for value in values:
        if not isinstance(value, str):
            raise Unknown("no recording passes an argument that is not a string")


def add_contact(state, user_name: str):
    _need_text(user_name)
    if not _logged_in(state):
        raise Unknown("no recording adds a contact while logged out")
    if user_name in state["users"]:
        return {"error": f"User name '{user_name}' already exists."}
    session = state["session"][()]
    count = session["user_count"] + 1
    user_id = f"USR{count:03d}"
    if _has_id(state, user_id):
        raise Unknown("the next user id is taken")
    state["session"][()] = session | {"user_count": count}
    state["users"][user_name] = {"user_name": user_name, "user_id": user_id}
    return {"added_status": True, "user_id": user_id, "message": f"Contact '{user_name}' added successfully."}


def delete_message(state, receiver_id: str):
    _need_text(receiver_id)
    if not _logged_in(state):
        return {"error": _NO_LOGIN}
    keys = [key for key, row in state["messages"].items() if row["receiver_id"] == receiver_id]
    if not keys:
        return {"error": f"Receiver ID {receiver_id} not found."}
    del state["messages"][keys[-1]]
    return {
        "deleted_status": True,
        "receiver_id": receiver_id,
        "message": f"Receiver {receiver_id}'s latest message deleted successfully.",
    }


def get_message_stats(state):
    if not _logged_in(state):
        return {"error": _NO_LOGIN}
    receivers = [row["receiver_id"] for row in state["messages"].values()]
    return {"stats": {"received_count": len(receivers), "total_contacts": len(set(receivers))}}


def get_user_id(state, user: str):
    _need_text(user)
    if user not in state["users"]:
        return {"error": f"User '{user}' not found in the workspace."}
    return {"user_id": state["users"][user]["user_id"]}


def list_users(state):
    return {"user_list": list(state["users"].keys())}


def message_get_login_status(state):
    return {"login_status": _logged_in(state)}


def message_login(state, user_id: str):
    _need_text(user_id)
    if not _has_id(state, user_id):
        return {"login_status": False, "message": f"User ID '{user_id}' not found."}
    state["session"][()] = state["session"][()] | {"current_user": user_id}
    return {"login_status": True, "message": f"User '{user_id}' logged in successfully."}


def search_messages(state, keyword: str):
    _need_text(keyword)
    if not _logged_in(state):
        return {"error": _NO_LOGIN}
    return {
        "results": [
            {"receiver_id": row["receiver_id"], "message": row["message"]}
            for row in state["messages"].values()
            if keyword.lower() in row["message"].lower()
        ]
    }


def send_message(state, receiver_id: str, message: str):
    _need_text(receiver_id, message)
    if not _logged_in(state):
        return {"error": _NO_LOGIN}
    if not _has_id(state, receiver_id):
        return {"error": f"Receiver ID '{receiver_id}' not found."}
    number = max([0] + list(state["messages"].keys())) + 1
    state["messages"][number] = {"#": number, "receiver_id": receiver_id, "message": message}
    new_id = state.random.randint(10000, 99999) if state["id_generator"][()]["used"] else _FIRST_ID
    state["id_generator"][()] = {"used": True}
    return {
        "sent_status": True,
        "message_id": {"new_id": new_id},
        "message": f"Message sent to '{receiver_id}' successfully.",
    }


def view_messages_sent(state):
    if not _logged_in(state):
        return {"error": _NO_LOGIN}
    grouped = {}
    for row in state["messages"].values():
        grouped.setdefault(row["receiver_id"], []).append(row["message"])
    return {"messages": grouped}


@touches("add_contact")
def _contact_unanswered(state, args):
    state["users"].may_grow()
    name = args.get("user_name")
    if isinstance(name, str) and not state["users"].known(user_name=name):
        state["users"].forget(name)
    state["session"].forget((), "user_count")


@touches("message_login")
def _login_unanswered(state, args):
    state["session"].forget((), "current_user")


@reveals("add_contact")
def _contact_shown(state, reply, args):
    if not reply.is_error:
        name, user_id = args["user_name"], reply.value["user_id"]
        state["users"].reveal(name, {"user_name": name, "user_id": user_id})
        state["session"].reveal_fields((), {"user_count": int(user_id[3:])})
    elif "User name" in reply.text and "already exists" in reply.text:
        state["users"].reveal_fields(args["user_name"], {"user_name": args["user_name"]})


@reveals("get_user_id")
def _user_shown(state, reply, args):
    if not reply.is_error:
        state["users"].reveal(args["user"], {"user_name": args["user"], "user_id": reply.value["user_id"]})
    elif "not found in the workspace" in reply.text and isinstance(args.get("user"), str):
        state["users"].reveal_missing(args["user"])


@reveals("list_users")
def _users_shown(state, reply, args):
    if not reply.is_error:
        state["users"].reveal_keys(reply.value["user_list"])


@reveals("message_login")
def _login_shown(state, reply, args):
    if not reply.is_error and reply.value["login_status"]:
        state["session"].reveal_fields((), {"current_user": args["user_id"]})


@reveals("message_get_login_status")
def _status_shown(state, reply, args):
    if not reply.is_error and not reply.value["login_status"]:
        state["session"].reveal_fields((), {"current_user": None})


@reveals("add_contact", "delete_message", "get_message_stats", "search_messages", "send_message", "view_messages_sent")
def _logged_out_shown(state, reply, args):
    if reply.is_error and _NO_LOGIN in reply.text:
        state["session"].reveal_fields((), {"current_user": None})


@reveals("send_message")
def _id_shown(state, reply, args):
    if not reply.is_error:
        state["id_generator"].reveal((), {"used": True})
