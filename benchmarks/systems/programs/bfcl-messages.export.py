# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A workspace messaging system. All users share one list of messages."""

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "users": Table(key="user_name", fields=["user_name", "user_id"]),
    # The same text can be sent twice to one receiver, so rows are numbered.
    "messages": Table(key="#", fields=["receiver_id", "message"]),
    "session": Table(fields=["user_count", "message_count", "current_user"]),
    # Message ids come from a seeded generator: only its first value is recorded.
    "id_generator": Table(rows=[{"used": False}]),
}

FIRST_MESSAGE_ID = 67410
LOGGED_OUT = {"error": "No user is currently logged in."}


def _text(*values):
    if not all(isinstance(value, str) for value in values):
        raise Unknown("no recording passes an argument that is not text")


def _logged_in(state):
    return state["session"][()]["current_user"] is not None


def _has_id(state, user_id):
    return len(state["users"].where(user_id=user_id)) > 0


def add_contact(state, user_name: str):
    _text(user_name)
    if not _logged_in(state):
        raise Unknown("no recording adds a contact while logged out")
    if user_name in state["users"]:
        return {"error": f"User name '{user_name}' already exists."}
    session = state["session"][()]
    count = session["user_count"] + 1
    user_id = f"USR{count:03d}"
    state["session"][()] = session | {"user_count": count}
    state["users"][user_name] = {"user_name": user_name, "user_id": user_id}
    return {"added_status": True, "user_id": user_id, "message": f"Contact '{user_name}' added successfully."}


def delete_message(state, receiver_id: str):
    _text(receiver_id)
    if not _logged_in(state):
        return LOGGED_OUT
    sent = state["messages"].where(receiver_id=receiver_id)
    if not sent:
        return {"error": f"Receiver ID {receiver_id} not found."}
    del state["messages"][sent[-1]["#"]]
    return {
        "deleted_status": True,
        "receiver_id": receiver_id,
        "message": f"Receiver {receiver_id}'s latest message deleted successfully.",
    }


def get_message_stats(state):
    if not _logged_in(state):
        return LOGGED_OUT
    receivers = [row["receiver_id"] for row in state["messages"].values()]
    return {"stats": {"received_count": len(receivers), "total_contacts": len(set(receivers))}}


def get_user_id(state, user: str):
    _text(user)
    if user not in state["users"]:
        return {"error": f"User '{user}' not found in the workspace."}
    return {"user_id": state["users"][user]["user_id"]}


def list_users(state):
    return {"user_list": list(state["users"].keys())}


def message_get_login_status(state):
    return {"login_status": _logged_in(state)}


def message_login(state, user_id: str):
    _text(user_id)
    if not _has_id(state, user_id):
        return {"login_status": False, "message": f"User ID '{user_id}' not found."}
    state["session"][()] = state["session"][()] | {"current_user": user_id}
    return {"login_status": True, "message": f"User '{user_id}' logged in successfully."}


def search_messages(state, keyword: str):
    _text(keyword)
    if not _logged_in(state):
        return LOGGED_OUT
    return {
        "results": [
            {"receiver_id": row["receiver_id"], "message": row["message"]}
            for row in state["messages"].values()
            if keyword.lower() in row["message"].lower()
        ]
    }


def send_message(state, receiver_id: str, message: str):
    _text(receiver_id, message)
    if not _logged_in(state):
        return LOGGED_OUT
    if not _has_id(state, receiver_id):
        return {"error": f"Receiver ID '{receiver_id}' not found."}
    new_id = state.random.randint(10000, 99999) if state["id_generator"][()]["used"] else FIRST_MESSAGE_ID
    state["id_generator"][()] = {"used": True}
    number = max([0] + list(state["messages"].keys())) + 1
    state["messages"][number] = {"#": number, "receiver_id": receiver_id, "message": message}
    return {
        "sent_status": True,
        "message_id": {"new_id": new_id},
        "message": f"Message sent to '{receiver_id}' successfully.",
    }


def view_messages_sent(state):
    if not _logged_in(state):
        return LOGGED_OUT
    grouped = {}
    for row in state["messages"].values():
        grouped.setdefault(row["receiver_id"], []).append(row["message"])
    return {"messages": grouped}


@touches("add_contact")
def _contact_unanswered(state, args):
    state["users"].may_grow()
    state["session"].forget((), "user_count")


@reveals("add_contact")
def _contact_added(state, reply, args):
    if not reply.is_error:
        name, user_id = args["user_name"], reply.value["user_id"]
        state["users"].reveal(name, {"user_name": name, "user_id": user_id})
        state["session"].reveal_fields((), {"user_count": int(user_id[3:])})
    elif "already exists" in reply.text:
        state["users"].reveal_fields(args["user_name"], {"user_name": args["user_name"]})


@reveals("get_user_id")
def _user_shown(state, reply, args):
    if not reply.is_error:
        state["users"].reveal(args["user"], {"user_name": args["user"], "user_id": reply.value["user_id"]})
    elif "not found in the workspace" in reply.text:
        state["users"].reveal_missing(args["user"])


@reveals("list_users")
def _users_listed(state, reply, args):
    if not reply.is_error:
        state["users"].reveal_keys(reply.value["user_list"])


@reveals("message_login")
def _login_shown(state, reply, args):
    if not reply.is_error and reply.value["login_status"]:
        state["session"].reveal_fields((), {"current_user": args["user_id"]})


@reveals(
    "message_get_login_status",
    "delete_message",
    "get_message_stats",
    "search_messages",
    "send_message",
    "view_messages_sent",
)
def _logged_out_shown(state, reply, args):
    if reply.value == LOGGED_OUT or reply.value == {"login_status": False}:
        state["session"].reveal_fields((), {"current_user": None})
