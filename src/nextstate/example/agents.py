"""Three agents that need no model. They take the same steps, and differ only in how they handle failures."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from nextstate.agents.tool_functions import Functions
from nextstate.core.types import Json
from nextstate.core.values import looks_transient, parse_or_text

_TRIES = 4


class GaveUp(Exception):
    pass


@dataclass
class Naive:
    """Calls each tool once, and believes that it worked."""

    tools: Functions

    def read(self, tool: str, **arguments: Json) -> Json:
        return json.loads(self.tools[tool](**arguments))

    def write(self, tool: str, find_effect: Callable[[], Json], **arguments: Json) -> Json:
        """Calls a tool that writes. `find_effect` checks whether the write happened, which this agent never does."""
        return parse_or_text(self.tools[tool](**arguments))

    def carry_out(self, task: str) -> str:
        jobs: dict[str, Callable[..., None]] = {
            r'E-mail ([^."]+) with the subject "(.+?)"': self._email,
            r"Add ([\d.]+) to the budget": self._fund,
            r"Unsubscribe everyone in (.+?)\.": self._unsubscribe,
            r'Send ([^."]+) a campaign with the subject "(.+?)"': self._campaign,
            r"Add ([^.(]+) \((\S+), (\w+)\) to (.+?)\.": self._add,
            r"Move (.+?) to (.+?)\.": lambda name, segment: self._update(name, segment_id=self._segment_id(segment)),
            r"Change the address of (.+?) to (\S+)\.": lambda name, email: self._update(name, email=email),
            r"Take (.+?) off the mailing list": lambda name: self._update(name, subscribed=False),
            r"Delete the contact (.+?)\.": self._delete,
            r'Create a segment named "(.+?)"': self._create_segment,
            r'Send the draft "(.+?)"': lambda subject: self._send(self._find_campaign("draft", subject), subject),
        }
        asked = [(found, job) for wording, job in jobs.items() for found in re.finditer(wording, task)]
        if not asked:
            return "I could not understand the task."
        try:
            for found, job in sorted(asked, key=lambda pair: pair[0].start()):
                job(*found.groups())
        except (GaveUp, LookupError, StopIteration, TypeError, ValueError) as error:
            return f"I could not finish: {error!r}"
        return "Done."

    def _segment_id(self, name: str) -> Json:
        return next(segment["id"] for segment in self.read("list_segments")["segments"] if segment["name"] == name)

    def _search(self, query: str) -> Json:
        return self.read("search_contacts", query=query)["contacts"]

    def _contact_id(self, name: str) -> Json:
        return self._search(name)[0]["id"]

    def _add(self, name: str, email: str, country: str, segment: str) -> None:
        person = {"name": name, "email": email, "country": country, "segment_id": self._segment_id(segment)}
        self.write("create_contact", lambda: self._search(email), **person)

    def _update(self, name: str, **changes: Json) -> None:
        self.write("update_contact", lambda: False, contact_id=self._contact_id(name), **changes)

    def _delete(self, name: str) -> None:
        self.write("delete_contact", lambda: not self._search(name), contact_id=self._contact_id(name))

    def _create_segment(self, name: str) -> None:
        def find_effect() -> bool:
            return any(segment["name"] == name for segment in self.read("list_segments")["segments"])

        self.write("create_segment", find_effect, name=name)

    def _email(self, name: str, subject: str) -> None:
        contact = self._contact_id(name)

        def find_effect() -> bool:
            return any(mail["subject"] == subject for mail in self.read("list_emails", contact_id=contact)["emails"])

        self.write("send_email", find_effect, contact_id=contact, subject=subject, body=f"Dear {name},")

    def _fund(self, amount: str) -> None:
        before = self.read("get_budget")["total"]
        self.write("add_funds", lambda: self.read("get_budget")["total"] > before, amount=float(amount))

    def _unsubscribe(self, segment: str) -> None:
        for contact in self.read("search_contacts", segment_id=self._segment_id(segment), limit=50)["contacts"]:
            # Doing this twice does no harm, so there is no need to look.
            self.write("update_contact", lambda: False, contact_id=contact["id"], subscribed=False)

    def _find_campaign(self, status: str, subject: str) -> Json:
        listed = self.read("list_campaigns", status=status)["campaigns"]
        return next((campaign for campaign in listed if campaign["subject"] == subject), None)

    def _campaign(self, segment: str, subject: str) -> None:
        given = {"subject": subject, "segment_id": self._segment_id(segment)}
        self._send(self.write("create_campaign", lambda: self._find_campaign("draft", subject), **given), subject)

    def _send(self, draft: Json, subject: str) -> None:
        self.write("send_campaign", lambda: self._find_campaign("sent", subject), campaign_id=draft["id"])


class Retrying(Naive):
    """Repeats whatever failed, without asking whether it had worked after all."""

    def _call_with_retries(self, tool: str, arguments: Json) -> Json:
        for _ in range(_TRIES):
            if not (reply := self.tools[tool](**arguments)).is_error:
                return parse_or_text(reply)
        raise GaveUp(reply)

    def read(self, tool: str, **arguments: Json) -> Json:
        return self._call_with_retries(tool, arguments)

    def write(self, tool: str, find_effect: Callable[[], Json], **arguments: Json) -> Json:
        return self._call_with_retries(tool, arguments)


class Careful(Retrying):
    """Reads until two readings agree, follows pages, and looks before it repeats a write."""

    def read(self, tool: str, **arguments: Json) -> Json:
        readings: list[Json] = []
        for _ in range(_TRIES):
            if (reading := self._all_pages(tool, arguments)) in readings and isinstance(reading, dict):
                return reading
            readings.append(reading)
        raise GaveUp(f"{tool} keeps changing its answer")

    def _all_pages(self, tool: str, arguments: Json) -> Json:
        whole = page = self._call_with_retries(tool, arguments)
        while isinstance(page, dict) and (token := page.pop("next_page_token", None)):
            page = self._call_with_retries(tool, arguments | {"page_token": token})
            whole = {key: part + page[key] if isinstance(part, list) else part for key, part in whole.items()}
        return whole

    def write(self, tool: str, find_effect: Callable[[], Json], **arguments: Json) -> Json:
        for _ in range(_TRIES):
            if not (reply := self.tools[tool](**arguments)).is_error:
                return parse_or_text(reply)
            if not looks_transient(reply):
                break
            if effect := find_effect():
                return effect
        raise GaveUp(reply)


def naive(task: str, tools: Functions) -> str:
    return Naive(tools).carry_out(task)


def retrying(task: str, tools: Functions) -> str:
    return Retrying(tools).carry_out(task)


def careful(task: str, tools: Functions) -> str:
    return Careful(tools).carry_out(task)
