"""BFCL's MessageAPI, with all of its tools.

Message ids are five-digit numbers from a generator with a fixed seed, so every episode draws the same sequence.
"""

from benchmarks.systems.bfcl import BfclEnvironment
from benchmarks.systems.scripted import scripted_system, sometimes
from nextstate.core.values import seeded

USERS = {"Ana": "USR001", "Ben": "USR002", "Chen": "USR003", "Dana": "USR004", "Emil": "USR005", "Farah": "USR006"}
NAMES = list(USERS)
TOPICS = ["budget", "report", "meeting", "invoice", "launch"]
PHRASES = ["The {} is ready.", "Can you check the {}?", "Any news on the {}?", "I moved the {} to Friday."]


def text(draw):
    return draw.choice(PHRASES).format(draw.choice(TOPICS))


def export():
    draw = seeded(0, "bfcl-messages")
    messages = []
    for _ in range(9):
        messages.append({"receiver_id": USERS[draw.choice(NAMES[:5])], "message": text(draw)})
    return {
        "users": [{"user_name": name, "user_id": user_id} for name, user_id in USERS.items()],
        "messages": messages,
        "session": {"user_count": len(USERS), "message_count": len(messages), "current_user": None},
    }


def make_environment():
    state = export()
    inbox = [{row["receiver_id"]: row["message"]} for row in state["messages"]]
    return BfclEnvironment("MessageAPI", {"user_map": USERS, "inbox": inbox} | state["session"])


def log_in(name):
    return "message_login", {"user_id": USERS[name]}


def send(receiver, message):
    return "send_message", {"receiver_id": receiver, "message": message}


def delete(receiver):
    return "delete_message", {"receiver_id": receiver}


def search(keyword):
    return "search_messages", {"keyword": keyword}


def message_a_colleague(draw):
    """Send one message."""
    sender, receiver = draw.sample(NAMES, 2)
    message = text(draw)
    yield "list_users", {}
    reply = yield "get_user_id", {"user": receiver}
    if sometimes(draw):
        yield send(reply["user_id"], message)
    yield "message_get_login_status", {}
    yield log_in(sender)
    if sometimes(draw):
        yield send(receiver, message)
    yield send(reply["user_id"], message)
    yield "view_messages_sent", {}


def welcome_a_contact(draw):
    """Add a contact and greet them."""
    name = draw.choice(["Goran", "Hana", "Ivo", "Jade"])
    yield log_in(draw.choice(NAMES))
    if sometimes(draw):
        yield "get_user_id", {"user": name}
    reply = yield "add_contact", {"user_name": name}
    if sometimes(draw):
        yield "add_contact", {"user_name": draw.choice([name, *NAMES])}
    yield "list_users", {}
    yield send(reply["user_id"], f"Welcome, {name}!")
    yield search("welcome")
    yield "get_message_stats", {}


def take_back_a_message(draw):
    """Delete the latest message to someone."""
    sender, receiver = draw.sample(NAMES, 2)
    if sometimes(draw):
        yield "view_messages_sent", {}
    yield log_in(sender)
    yield "view_messages_sent", {}
    yield "get_user_id", {"user": receiver}
    yield delete(USERS[receiver])
    yield "view_messages_sent", {}
    yield "get_message_stats", {}


def search_the_history(draw):
    """Find what was said on some topics."""
    name = draw.choice(NAMES)
    if sometimes(draw):
        yield "message_login", {"user_id": name}
    if sometimes(draw):
        yield search(draw.choice(TOPICS))
    yield "get_user_id", {"user": name}
    yield log_in(name)
    for keyword in draw.sample([*TOPICS, "Friday", "holiday"], 3):
        yield search(keyword)
    yield "get_message_stats", {}


def follow_up(draw):
    """Remind someone of an earlier message."""
    yield log_in(draw.choice(NAMES))
    yield "message_get_login_status", {}
    sent = yield "view_messages_sent", {}
    topic = draw.choice(TOPICS)
    yield search(topic)
    if sometimes(draw, 0.7):
        yield send(f"USR0{draw.randint(10, 30)}", f"A reminder about the {topic}.")
    yield send(draw.choice(sorted(sent["messages"])), f"A reminder about the {topic}.")
    yield search(topic)


def check_the_directory(draw):
    """Look up the ids of several people."""
    yield "message_get_login_status", {}
    yield "list_users", {}
    for name in draw.sample([*NAMES, "ana", "Benjamin"], 3):
        yield "get_user_id", {"user": name}
    if sometimes(draw):
        yield "get_message_stats", {}
    yield log_in(draw.choice(NAMES))
    yield "get_message_stats", {}


def announce_to_a_group(draw):
    """Tell several people the same thing, adding whoever is not yet a contact."""
    message = f"The office is closed on {draw.choice(['Monday', 'Tuesday', 'Thursday'])}."
    yield log_in(draw.choice(NAMES))
    for name in draw.sample([*NAMES, "Kofi", "Lena", "Mona"], 4):
        reply = yield "get_user_id", {"user": name}
        if "error" in reply:
            reply = yield "add_contact", {"user_name": name}
        yield send(reply["user_id"], message)
    yield search("office")
    yield "get_message_stats", {}


def correct_a_message(draw):
    """Replace a message that gave the wrong time."""
    sender, receiver = draw.sample(NAMES, 2)
    hour = draw.randint(8, 15)
    if sometimes(draw):
        yield send(USERS[receiver], f"See you at {hour}.")
    yield log_in(sender)
    yield send(USERS[receiver], f"See you at {hour}.")
    if sometimes(draw):
        yield delete(receiver)
    yield delete(USERS[receiver])
    yield send(USERS[receiver], f"See you at {hour + 1}.")
    yield search("see you")
    yield "view_messages_sent", {}


def clear_a_conversation(draw):
    """Delete everything that was sent to one person."""
    yield log_in(draw.choice(NAMES))
    yield "get_message_stats", {}
    sent = yield "view_messages_sent", {}
    receiver = draw.choice(sorted(sent["messages"]))
    for _ in sent["messages"][receiver]:
        yield delete(receiver)
    if sometimes(draw, 0.8):
        yield delete(receiver)
    yield "get_message_stats", {}
    yield "view_messages_sent", {}


def act_for_a_new_account(draw):
    """Set up an account, and exchange messages between it and a colleague."""
    name = draw.choice(["Support", "Reception", "Payroll"])
    colleague = draw.choice(NAMES)
    if sometimes(draw):
        yield send(USERS[colleague], f"{name} is here to help.")
    if sometimes(draw):
        yield "message_login", {"user_id": "USR007"}
    account = yield "add_contact", {"user_name": name}
    yield "message_login", {"user_id": account["user_id"]}
    yield send(USERS[colleague], f"{name} is here to help.")
    yield log_in(colleague)
    yield send(account["user_id"], "Thank you.")
    yield "view_messages_sent", {}
    yield "list_users", {}


def forward_messages(draw):
    """Pass what was said on a topic to someone new."""
    topic = draw.choice(TOPICS)
    name = draw.choice(["Nils", "Omar", "Farah", "Emil"])
    if sometimes(draw):
        yield search(topic.title())
    yield "add_contact", {"user_name": name}
    reader = yield "get_user_id", {"user": name}
    yield log_in(draw.choice(NAMES[:4]))
    found = yield search(topic.title())
    for result in found["results"][:3]:
        yield send(reader["user_id"], f"Fwd: {result['message']}")
    yield search("fwd:")
    yield "get_message_stats", {}


SYSTEM = scripted_system(
    "bfcl-messages",
    make_environment,
    [message_a_colleague, welcome_a_contact, take_back_a_message, search_the_history, follow_up, check_the_directory],
    [announce_to_a_group, correct_a_message, clear_a_conversation, act_for_a_new_account, forward_messages],
    export,
)
