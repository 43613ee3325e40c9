"""The behaviour of this world: contacts, segments, campaigns, single e-mails and a budget."""

import datetime
import re

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "segments": Table(key="id"),
    "contacts": Table(key="id"),
    "campaigns": Table(key="id"),
    "emails": Table(key="id"),
    "budget": Table(),
    # The highest e-mail id that was given out, deleted e-mails included.
    "counters": Table(rows=[{"last_email": 0}]),
}

_PER_RECIPIENT = 0.4
_PER_EMAIL = 0.25
_CONTACT = ["id", "name", "email", "country", "segment_id", "subscribed", "created_at"]
_CAMPAIGN = ["id", "subject", "segment_id", "status", "recipients", "cost", "sent_at"]


def _error(tool, message):
    return Observation(f"Error executing tool {tool}: {message}", is_error=True)


def _now():
    return datetime.datetime.now().strftime("%Y-%m-%dT%H:%M:%SZ")


def _pick(record, fields):
    return {field: record[field] for field in fields}


def _next_id(table):
    return max([0] + list(table.keys())) + 1


def _typed(kind, *values):
    for value in values:
        if value is not None and (not isinstance(value, kind) or (kind is int and isinstance(value, bool))):
            raise Unknown("no recording has an argument of another type")


def _not_blank(*values):
    _typed(str, *values)
    for value in values:
        if value is not None and (not value or value != value.strip()):
            raise Unknown("no recording has blank or padded text")


def _subscribers(state, segment_id):
    return len(state["contacts"].where(segment_id=segment_id, subscribed=True))


def _charge(state, cost):
    budget = state["budget"][()]
    spent = round(budget["spent"] + cost, 2)
    state["budget"][()] = budget | {"spent": spent, "remaining": round(budget["total"] - spent, 2)}


def _address_problem(state, email, own_id=None):
    if "@" not in email:
        return f"'{email}' is not an e-mail address"
    if not re.fullmatch(r"[a-z0-9._+-]+@[a-z0-9-]+(\.[a-z0-9-]+)+", email):
        raise Unknown("no recording has an address of this form")
    for other in state["contacts"].where(email=email):
        if other["id"] == own_id:
            raise Unknown("no recording sets a contact's own address again")
        return f"A contact with the address {email} already exists"
    return None


def add_funds(state, amount: float):
    if isinstance(amount, bool) or not isinstance(amount, (int, float)):
        raise Unknown("the amount is not a number")
    if amount <= 0:
        return _error("add_funds", "The amount must be positive")
    if round(amount, 2) != amount:
        raise Unknown("no recording adds a fraction of a cent")
    budget = state["budget"][()]
    total = round(float(budget["total"] + amount), 2)
    state["budget"][()] = budget | {"total": total, "remaining": round(total - budget["spent"], 2)}
    return "ok"


def count_audience(state, segment_id: int):
    _typed(int, segment_id)
    if segment_id not in state["segments"]:
        raise Unknown("no recording counts a missing segment", wording_only=True)
    return {"subscribers": _subscribers(state, segment_id)}


def create_campaign(state, subject: str, segment_id: int):
    _typed(int, segment_id)
    _not_blank(subject)
    if segment_id not in state["segments"]:
        return _error("create_campaign", f"Segment {segment_id} not found")
    id = _next_id(state["campaigns"])
    state["campaigns"][id] = {
        "id": id,
        "subject": subject,
        "segment_id": segment_id,
        "status": "draft",
        "recipients": 0,
        "cost": 0.0,
        "sent_at": None,
    }
    return {"id": id}


def create_contact(state, name: str, email: str, country: str, segment_id: int):
    _typed(int, segment_id)
    _not_blank(name, email, country)
    if segment_id not in state["segments"]:
        return _error("create_contact", f"Segment {segment_id} not found")
    problem = _address_problem(state, email)
    if problem:
        return _error("create_contact", problem)
    if not re.fullmatch(r"[A-Z]{2}", country):
        raise Unknown("no recording has a country that is not a two-letter code")
    id = state["contacts"].new_id(like="ct_a648a7dd")
    state["contacts"][id] = {
        "id": id,
        "name": name,
        "email": email,
        "country": country,
        "segment_id": segment_id,
        "subscribed": True,
        "created_at": _now(),
    }
    return {"id": id}


def create_segment(state, name: str):
    _not_blank(name)
    names = [segment["name"] for segment in state["segments"].values()]
    if name in names:
        return _error("create_segment", f"A segment named '{name}' already exists")
    if name.lower() in [other.lower() for other in names]:
        raise Unknown("no recording has segment names that differ only in case")
    id = _next_id(state["segments"])
    state["segments"][id] = {"id": id, "name": name}
    return {"id": id, "name": name}


def delete_contact(state, contact_id: str):
    if contact_id not in state["contacts"]:
        return _error("delete_contact", f"Contact {contact_id} not found")
    for email in state["emails"].where(contact_id=contact_id):
        del state["emails"][email["id"]]
    del state["contacts"][contact_id]
    return "ok"


def get_budget(state):
    return _pick(state["budget"][()], ["total", "spent", "remaining"])


def get_campaign(state, campaign_id: int):
    _typed(int, campaign_id)
    if campaign_id not in state["campaigns"]:
        return _error("get_campaign", f"Campaign {campaign_id} not found")
    return _pick(state["campaigns"][campaign_id], _CAMPAIGN)


def get_contact(state, contact_id: str):
    if contact_id not in state["contacts"]:
        return _error("get_contact", f"Contact {contact_id} not found")
    return _pick(state["contacts"][contact_id], _CONTACT)


def list_campaigns(state, status=None):
    if status not in (None, "draft", "sent"):
        raise Unknown("no recording has another status", wording_only=True)
    found = [c for c in state["campaigns"].values() if status is None or c["status"] == status]
    found = sorted(found, key=lambda c: -c["id"])
    return {"campaigns": [_pick(c, ["id", "subject", "status"]) for c in found]}


def list_emails(state, contact_id=None):
    _not_blank(contact_id)
    found = state["emails"].values() if contact_id is None else state["emails"].where(contact_id=contact_id)
    found = sorted(found, key=lambda e: e["id"])
    return {"emails": [_pick(e, ["id", "contact_id", "subject", "sent_at"]) for e in found]}


def list_segments(state):
    return {"segments": [_pick(s, ["id", "name"]) for s in state["segments"].values()]}


def review_subject(state, subject: str):
    _not_blank(subject)
    words = subject.split()
    if "!" in subject:
        if len(words) > 6:
            raise Unknown("no recording has a subject that is both long and spammy")
        return {"verdict": "spammy", "advice": "Drop the capitals and exclamation marks."}
    if re.search(r"[A-Z]{2}", subject):
        raise Unknown("no recording has a subject with words in capitals")
    if len(words) > 6:
        return {"verdict": "long", "advice": "Keep it to six words."}
    return {"verdict": "good", "advice": "Send it as it is."}


def search_contacts(state, query=None, segment_id=None, country=None, limit=5, offset=0):
    _typed(int, segment_id, limit, offset)
    _not_blank(query, country)
    if limit is None or offset is None or not 1 <= limit <= 50 or offset < 0:
        raise Unknown("no recording has such a limit or offset")
    filters = {}
    if segment_id is not None:
        if segment_id not in state["segments"]:
            raise Unknown("no recording searches a missing segment")
        filters["segment_id"] = segment_id
    if country is not None:
        if country != country.upper():
            raise Unknown("no recording has a country in lower case")
        filters["country"] = country
    found = state["contacts"].where(**filters) if filters else list(state["contacts"].values())
    if query is not None:
        part = query.lower()
        found = [c for c in found if part in c["name"].lower() or part in c["email"].lower()]
    found = sorted(found, key=lambda c: c["name"])  # equal names stay in the order of creation
    folded = [c["name"].lower() for c in found]
    if folded != sorted(folded):
        raise Unknown("no recording shows whether case matters to the order")
    return {
        "total": len(found),
        "contacts": [_pick(c, ["id", "name", "email"]) for c in found[offset : offset + limit]],
        "has_more": offset + limit < len(found),
    }


def send_campaign(state, campaign_id: int):
    _typed(int, campaign_id)
    if campaign_id not in state["campaigns"]:
        return _error("send_campaign", f"Campaign {campaign_id} not found")
    campaign = state["campaigns"][campaign_id]
    if campaign["status"] == "sent":
        return _error("send_campaign", f"Campaign {campaign_id} was already sent")
    segment_id = campaign["segment_id"]
    count = _subscribers(state, segment_id)
    if count == 0:
        return _error("send_campaign", f"Segment {segment_id} has no subscribers")
    cost = round(count * _PER_RECIPIENT, 2)
    left = state["budget"][()]["remaining"]
    if cost > left:
        return _error("send_campaign", f"Not enough budget: this costs {cost:.2f} and {left:.2f} is left")
    _charge(state, cost)
    state["campaigns"][campaign_id] = campaign | {
        "status": "sent",
        "recipients": count,
        "cost": cost,
        "sent_at": _now(),
    }
    return {"delivered": count, "charged": cost}


def send_email(state, contact_id: str, subject: str, body: str):
    _not_blank(subject, body.strip())
    if contact_id not in state["contacts"]:
        return _error("send_email", f"Contact {contact_id} not found")
    contact = state["contacts"][contact_id]
    address = contact["email"]
    if not contact["subscribed"]:
        return _error("send_email", f"{address} has unsubscribed")
    if state["budget"][()]["remaining"] < _PER_EMAIL:
        raise Unknown("no recording sends an e-mail without the budget for it", wording_only=True)
    id = _next_id(state["emails"])
    last = state["counters"][()]["last_email"]
    _charge(state, _PER_EMAIL)
    if id <= last:
        state["emails"].forget(id)
        state["emails"].forget(last + 1)
        state["counters"].forget((), "last_email")
        raise Unknown("no recording shows whether a deleted e-mail's id is used again", wording_only=True)
    state["emails"][id] = {"id": id, "contact_id": contact_id, "subject": subject, "sent_at": _now()}
    state["counters"][()] = {"last_email": id}
    return f"Sent e-mail {id} to {address}"


def update_contact(state, contact_id: str, name=None, email=None, segment_id=None, subscribed=None):
    _typed(int, segment_id)
    _typed(bool, subscribed)
    _not_blank(name, email)
    if contact_id not in state["contacts"]:
        return _error("update_contact", f"Contact {contact_id} not found")
    problem = None if email is None else _address_problem(state, email, contact_id)
    if segment_id is not None and segment_id not in state["segments"]:
        if problem:
            raise Unknown("no recording shows which of two refusals comes first", wording_only=True)
        problem = f"Segment {segment_id} not found"
    if problem:
        return _error("update_contact", problem)
    given = {"name": name, "email": email, "segment_id": segment_id, "subscribed": subscribed}
    state["contacts"][contact_id] = state["contacts"][contact_id] | {k: v for k, v in given.items() if v is not None}
    return _pick(state["contacts"][contact_id], _CONTACT)


@reveals("get_contact", "update_contact", "delete_contact", "send_email")
def _contact_shown(state, reply, args):
    id = args.get("contact_id")
    if reply.is_error:
        if reply.text.endswith(f"Contact {id} not found"):
            state["contacts"].reveal_missing(id)
        elif reply.text.endswith(" has unsubscribed"):
            state["contacts"].reveal_fields(id, {"subscribed": False, "email": reply.text.split()[-3]})
    elif isinstance(reply.value, dict):
        state["contacts"].reveal(id, reply.value)
    elif reply.text == "ok":
        state["contacts"].reveal_missing(id)


@reveals("send_email")
def _email_sent(state, reply, args):
    match = re.fullmatch(r"Sent e-mail (\d+) to (.+)", reply.text)
    if match:
        id = int(match.group(1))
        state["emails"].reveal_fields(id, {"id": id, "contact_id": args["contact_id"], "subject": args["subject"]})
        state["contacts"].reveal_fields(args["contact_id"], {"email": match.group(2), "subscribed": True})
        state["counters"].reveal((), {"last_email": id})


@reveals("create_contact")
def _contact_created(state, reply, args):
    if not reply.is_error:
        state["contacts"].reveal_fields(reply.value["id"], {"segment_id": int(args["segment_id"]), "subscribed": True})


@reveals("search_contacts")
def _contacts_found(state, reply, args):
    if not reply.is_error:
        for contact in reply.value["contacts"]:
            state["contacts"].reveal_fields(contact["id"], contact)


@reveals("get_budget")
def _budget_shown(state, reply, args):
    if not reply.is_error:
        state["budget"].reveal((), reply.value)


@reveals("get_campaign", "send_campaign")
def _campaign_shown(state, reply, args):
    id = args.get("campaign_id")
    if not isinstance(id, int):
        return
    if reply.is_error:
        if reply.text.endswith(f"Campaign {id} not found"):
            state["campaigns"].reveal_missing(id)
        elif reply.text.endswith("was already sent"):
            state["campaigns"].reveal_fields(id, {"status": "sent"})
    elif "delivered" in reply.value:
        state["campaigns"].reveal_fields(
            id, {"status": "sent", "recipients": reply.value["delivered"], "cost": reply.value["charged"]}
        )
    else:
        state["campaigns"].reveal(id, reply.value)


@reveals("create_campaign")
def _campaign_created(state, reply, args):
    if not reply.is_error:
        state["campaigns"].reveal_fields(
            reply.value["id"],
            {"segment_id": int(args["segment_id"]), "status": "draft", "recipients": 0, "cost": 0.0, "sent_at": None},
        )


@reveals("list_campaigns")
def _campaigns_listed(state, reply, args):
    if not reply.is_error:
        for campaign in reply.value["campaigns"]:
            state["campaigns"].reveal_fields(campaign["id"], campaign)
        if args.get("status") is None:
            state["campaigns"].reveal_keys(sorted([c["id"] for c in reply.value["campaigns"]]))


@reveals("list_emails")
def _emails_listed(state, reply, args):
    if reply.is_error:
        return
    for email in reply.value["emails"]:
        state["emails"].reveal(email["id"], email)
    keys = [email["id"] for email in reply.value["emails"]]
    if args.get("contact_id") is None:
        state["emails"].reveal_keys(keys)
    elif args["contact_id"]:
        state["emails"].reveal_keys(keys, contact_id=args["contact_id"])


@reveals("list_segments", "create_segment")
def _segments_shown(state, reply, args):
    if reply.is_error:
        return
    if "segments" in reply.value:
        for segment in reply.value["segments"]:
            state["segments"].reveal(segment["id"], segment)
        state["segments"].reveal_keys([segment["id"] for segment in reply.value["segments"]])
    else:
        state["segments"].reveal(reply.value["id"], reply.value)


@touches("create_contact")
def _contact_maybe_created(state, args):
    state["contacts"].may_grow()


@touches("create_campaign")
def _campaign_maybe_created(state, args):
    state["campaigns"].may_grow()


@touches("create_segment")
def _segment_maybe_created(state, args):
    state["segments"].may_grow()


@touches("send_email")
def _email_maybe_sent(state, args):
    state["emails"].may_grow()
    state["counters"].forget((), "last_email")
    state["budget"].forget((), "spent", "remaining")
