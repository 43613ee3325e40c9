# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A workspace with one message log, shared by whoever is logged in."""

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "people": Table(key="name", fields=["name", "id"]),
    # The log by receiver, in order of each receiver's first message.
    "threads": Table(key="receiver", fields=["receiver", "messages"]),
    # What searches have shown of the order of the log across receivers.
    "precedes": Table(key=("r1", "m1", "r2", "m2")),
    "session": Table(rows=[{"logged_in": False}]),
    # The end of the log: this episode's messages, and how many ids were drawn.
    "outbox": Table(rows=[{"tail": [], "drawn": 0}]),
}

_NO_LOGIN = {"error": "No user is currently logged in."}
_FIRST_ID = 67410  # the id generator is seeded: every episode starts with this


def _logged_in(state):
    return state["session"][()]["logged_in"]


def _text(*values):
    for value in values:
        if not isinstance(value, str):
            raise Unknown("no recording passes an argument that is not text")


def _is_user(state, user_id):
    if state["people"].known(id=user_id):
        return True
    return any(p["id"] == user_id for p in state["people"].values())


def add_contact(state, user_name: str):
    _text(user_name)
    if not _logged_in(state):
        raise Unknown("no recording adds a contact while logged out")
    if user_name in state["people"]:
        return {"error": f"User name '{user_name}' already exists."}
    if not user_name.strip():
        raise Unknown("no recording adds a blank name")
    user_id = f"USR{len(state['people']) + 1:03d}"
    state["people"][user_name] = {"name": user_name, "id": user_id}
    return {"added_status": True, "user_id": user_id, "message": f"Contact '{user_name}' added successfully."}


def delete_message(state, receiver_id: str):
    _text(receiver_id)
    if not _logged_in(state):
        return _NO_LOGIN
    threads = state["threads"]
    if receiver_id not in threads:
        return {"error": f"Receiver ID {receiver_id} not found."}
    left = threads[receiver_id]["messages"][:-1]
    if left:
        threads[receiver_id] = {"receiver": receiver_id, "messages": left}
    else:
        del threads[receiver_id]
    if state["outbox"].knows((), "tail"):
        box = state["outbox"][()]
        tail = box["tail"]
        own = [i for i, entry in enumerate(tail) if entry[0] == receiver_id]
        if own:
            state["outbox"][()] = box | {"tail": tail[: own[-1]] + tail[own[-1] + 1 :]}
    return {
        "deleted_status": True,
        "receiver_id": receiver_id,
        "message": f"Receiver {receiver_id}'s latest message deleted successfully.",
    }


def get_message_stats(state):
    if not _logged_in(state):
        return _NO_LOGIN
    counts = [len(t["messages"]) for t in state["threads"].values()]
    return {"stats": {"received_count": sum(counts), "total_contacts": len(counts)}}


def get_user_id(state, user: str):
    _text(user)
    if user not in state["people"]:
        return {"error": f"User '{user}' not found in the workspace."}
    return {"user_id": state["people"][user]["id"]}


def list_users(state):
    return {"user_list": list(state["people"].keys())}


def message_get_login_status(state):
    return {"login_status": _logged_in(state)}


def message_login(state, user_id: str):
    _text(user_id)
    if not _is_user(state, user_id):
        return {"login_status": False, "message": f"User ID '{user_id}' not found."}
    state["session"][()] = {"logged_in": True}
    return {"login_status": True, "message": f"User '{user_id}' logged in successfully."}


def search_messages(state, keyword: str):
    _text(keyword)
    if not _logged_in(state):
        return _NO_LOGIN
    word = keyword.lower()
    tail = state["outbox"][()]["tail"]
    old, after, first = [], [], None
    for thread in state["threads"].values():
        receiver, messages = thread["receiver"], thread["messages"]
        count = len(messages) - len([e for e in tail if e[0] == receiver])
        for i in range(count):
            n = len(old)
            old.append((receiver, messages[i]))
            after.append(set())
            if i:
                after[n - 1].add(n)
            else:
                if first is not None:
                    after[first].add(n)
                first = n
    for fact in state["precedes"].known():
        a, b = (fact["r1"], fact["m1"]), (fact["r2"], fact["m2"])
        if old.count(a) == 1 and old.count(b) == 1:
            after[old.index(a)].add(old.index(b))
    for k in range(len(old)):
        for i in range(len(old)):
            if k in after[i]:
                after[i] = after[i] | after[k]
    hits = [i for i in range(len(old)) if word in old[i][1].lower()]
    hits = sorted(hits, key=lambda i: -len(after[i]))
    for i, j in zip(hits, hits[1:]):
        if j not in after[i] or i in after[j]:
            raise Unknown("the order of the matching messages was never shown")
    found = [old[i] for i in hits] + [e for e in tail if word in e[1].lower()]
    return {"results": [{"receiver_id": e[0], "message": e[1]} for e in found]}


def send_message(state, receiver_id: str, message: str):
    _text(receiver_id, message)
    if not _logged_in(state):
        return _NO_LOGIN
    if not _is_user(state, receiver_id):
        return {"error": f"Receiver ID '{receiver_id}' not found."}
    threads = state["threads"]
    earlier = threads[receiver_id]["messages"] if receiver_id in threads else []
    threads[receiver_id] = {"receiver": receiver_id, "messages": earlier + [message]}
    box = state["outbox"][()]
    new_id = state.random.randint(10000, 99999) if box["drawn"] else _FIRST_ID
    state["outbox"][()] = {"tail": box["tail"] + [[receiver_id, message]], "drawn": box["drawn"] + 1}
    return {
        "sent_status": True,
        "message_id": {"new_id": new_id},
        "message": f"Message sent to '{receiver_id}' successfully.",
    }


def view_messages_sent(state):
    if not _logged_in(state):
        return _NO_LOGIN
    return {"messages": {t["receiver"]: t["messages"] for t in state["threads"].values()}}


@reveals("add_contact", "get_user_id")
def _person_shown(state, reply, args):
    name = args.get("user_name", args.get("user"))
    if not isinstance(name, str):
        return
    if not reply.is_error:
        state["people"].reveal(name, {"name": name, "id": reply.value["user_id"]})
    elif "not found in the workspace" in reply.text:
        state["people"].reveal_missing(name)
    elif "already exists" in reply.text:
        state["people"].reveal_fields(name, {"name": name})


@reveals("list_users")
def _people_shown(state, reply, args):
    if not reply.is_error:
        state["people"].reveal_keys(reply.value["user_list"])


@reveals("message_login", "message_get_login_status")
def _login_shown(state, reply, args):
    if not reply.is_error and (reply.value["login_status"] or "user_id" not in args):
        state["session"].reveal((), {"logged_in": reply.value["login_status"]})


@reveals("delete_message", "get_message_stats", "search_messages", "send_message", "view_messages_sent")
def _gate_shown(state, reply, args):
    if reply.value == _NO_LOGIN:
        state["session"].reveal((), {"logged_in": False})
    elif not reply.is_error:
        state["session"].reveal((), {"logged_in": True})


@reveals("view_messages_sent")
def _threads_shown(state, reply, args):
    if not reply.is_error:
        shown = reply.value["messages"]
        for receiver, messages in shown.items():
            state["threads"].reveal(receiver, {"receiver": receiver, "messages": messages})
        state["threads"].reveal_keys(list(shown))


@reveals("delete_message")
def _no_thread_shown(state, reply, args):
    if reply.is_error and "Receiver ID" in reply.text and isinstance(args.get("receiver_id"), str):
        state["threads"].reveal_missing(args["receiver_id"])


@reveals("search_messages")
def _order_shown(state, reply, args):
    if reply.is_error:
        return
    found = [(r["receiver_id"], r["message"]) for r in reply.value["results"]]
    found = [e for e in found if found.count(e) == 1]
    for i, a in enumerate(found):
        for b in found[i + 1 :]:
            state["precedes"].reveal(a + b, {"r1": a[0], "m1": a[1], "r2": b[0], "m2": b[1]})
