"""A small, real MCP server: `python -m nextstate.example.server [DATABASE]`."""

import json
import os
import secrets
import sqlite3
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from nextstate.example.database import open_database

PRICE_PER_RECIPIENT = 0.4
PRICE_PER_EMAIL = 0.25
Record = dict[str, Any]


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


class Marketing:
    """Each public method is a tool."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def _query(self, sql: str, *values: Any) -> list[Record]:
        return [dict(row) for row in self.database.execute(sql, values)]

    def _require(self, table: str, id: str | int) -> Record:
        if not (rows := self._query(f"SELECT * FROM {table} WHERE id = ?", id)):
            raise ToolError(f"{table[:-1].capitalize()} {id} not found")
        return rows[0]

    def _check_address(self, email: str, owner: str = "") -> None:
        if "@" not in email:
            raise ToolError(f"'{email}' is not an e-mail address")
        if self._query("SELECT 1 FROM contacts WHERE email = ? AND id != ?", email, owner):
            raise ToolError(f"A contact with the address {email} already exists")

    def _spend(self, cost: float) -> None:
        remaining = self.get_budget()["remaining"]
        if cost > remaining:
            raise ToolError(f"Not enough budget: this costs {cost:.2f} and {remaining:.2f} is left")
        self._query("UPDATE budget SET spent = round(spent + ?, 2), remaining = round(remaining - ?, 2)", cost, cost)

    def create_contact(self, name: str, email: str, country: str, segment_id: int) -> Record:
        """Add a subscribed contact to a segment."""
        self._require("segments", segment_id)
        self._check_address(email)
        id = f"ct_{secrets.token_hex(4)}"
        self._query("INSERT INTO contacts VALUES (?, ?, ?, ?, ?, 1, ?)", id, name, email, country, segment_id, _now())
        return {"id": id}

    def get_contact(self, contact_id: str) -> Record:
        """One contact, in full."""
        contact = self._require("contacts", contact_id)
        return contact | {"subscribed": bool(contact["subscribed"])}

    def update_contact(
        self,
        contact_id: str,
        name: str | None = None,
        email: str | None = None,
        segment_id: int | None = None,
        subscribed: bool | None = None,
    ) -> Record:
        """Change the given fields of a contact."""
        self._require("contacts", contact_id)
        if segment_id is not None:
            self._require("segments", segment_id)
        if email is not None:
            self._check_address(email, contact_id)
        for field, value in {
            "name": name,
            "email": email,
            "segment_id": segment_id,
            "subscribed": subscribed,
        }.items():
            self._query(f"UPDATE contacts SET {field} = coalesce(?, {field}) WHERE id = ?", value, contact_id)
        return self.get_contact(contact_id)

    def delete_contact(self, contact_id: str) -> str:
        """Delete a contact and the e-mails sent to them."""
        self._require("contacts", contact_id)
        self._query("DELETE FROM emails WHERE contact_id = ?", contact_id)
        self._query("DELETE FROM contacts WHERE id = ?", contact_id)
        return "ok"

    def search_contacts(
        self,
        query: str | None = None,
        segment_id: int | None = None,
        country: str | None = None,
        limit: int = 5,
        offset: int = 0,
    ) -> Record:
        """Find contacts by part of a name or address, a page at a time, in order of name."""
        found = self._query(
            """SELECT id, name, email FROM contacts
            WHERE (?1 IS NULL OR instr(lower(name), lower(?1)) OR instr(lower(email), lower(?1)))
            AND (?2 IS NULL OR segment_id = ?2) AND (?3 IS NULL OR country = ?3) ORDER BY name, rowid""",
            query,
            segment_id,
            country,
        )
        return {
            "total": len(found),
            "contacts": found[offset:][:limit],
            "has_more": offset + limit < len(found),
        }

    def create_segment(self, name: str) -> Record:
        """Add an empty segment."""
        if self._query("SELECT 1 FROM segments WHERE name = ?", name):
            raise ToolError(f"A segment named '{name}' already exists")
        return self._query("INSERT INTO segments (name) VALUES (?) RETURNING *", name)[0]

    def list_segments(self) -> Record:
        """All segments."""
        return {"segments": self._query("SELECT * FROM segments")}

    def count_audience(self, segment_id: int) -> Record:
        """How many subscribed contacts a segment has."""
        self._require("segments", segment_id)
        return {
            "subscribers": len(self._query("SELECT 1 FROM contacts WHERE segment_id = ? AND subscribed", segment_id))
        }

    def create_campaign(self, subject: str, segment_id: int) -> Record:
        """Draft a campaign for a segment."""
        self._require("segments", segment_id)
        return self._query(
            "INSERT INTO campaigns VALUES (NULL, ?, ?, 'draft', 0, 0, NULL) RETURNING id", subject, segment_id
        )[0]

    def get_campaign(self, campaign_id: int) -> Record:
        """One campaign, in full."""
        return self._require("campaigns", campaign_id)

    def list_campaigns(self, status: Literal["draft", "sent"] | None = None) -> Record:
        """Campaigns, newest first."""
        sql = "SELECT id, subject, status FROM campaigns WHERE ?1 IS NULL OR status = ?1 ORDER BY id DESC"
        return {"campaigns": self._query(sql, status)}

    def send_campaign(self, campaign_id: int) -> Record:
        """Send a draft to its segment's subscribers, and pay for each."""
        campaign = self._require("campaigns", campaign_id)
        if campaign["status"] == "sent":
            raise ToolError(f"Campaign {campaign_id} was already sent")
        recipients = self.count_audience(campaign["segment_id"])["subscribers"]
        if not recipients:
            raise ToolError(f"Segment {campaign['segment_id']} has no subscribers")
        cost = round(recipients * PRICE_PER_RECIPIENT, 2)
        self._spend(cost)
        sql = "UPDATE campaigns SET status = 'sent', recipients = ?, cost = ?, sent_at = ? WHERE id = ?"
        self._query(sql, recipients, cost, _now(), campaign_id)
        return {"delivered": recipients, "charged": cost}

    def send_email(self, contact_id: str, subject: str, body: str) -> str:
        """Send one e-mail to a subscribed contact, and pay for it."""
        contact = self.get_contact(contact_id)
        if not contact["subscribed"]:
            raise ToolError(f"{contact['email']} has unsubscribed")
        self._spend(PRICE_PER_EMAIL)
        (email,) = self._query("INSERT INTO emails VALUES (NULL, ?, ?, ?) RETURNING id", contact_id, subject, _now())
        return f"Sent e-mail {email['id']} to {contact['email']}"

    def list_emails(self, contact_id: str | None = None) -> Record:
        """Single e-mails that were sent, oldest first."""
        return {"emails": self._query("SELECT * FROM emails WHERE ?1 IS NULL OR contact_id = ?1", contact_id)}

    def get_budget(self) -> Record:
        """The budget: total, spent and remaining."""
        return self._query("SELECT * FROM budget")[0]

    def add_funds(self, amount: float) -> str:
        """Raise the budget."""
        if amount <= 0:
            raise ToolError("The amount must be positive")
        self._query("UPDATE budget SET total = round(total + ?1, 2), remaining = round(remaining + ?1, 2)", amount)
        return "ok"

    def review_subject(self, subject: str) -> Record:
        """Judge a subject line before it is used."""
        if subject.isupper() or "!" in subject:
            return {"verdict": "spammy", "advice": "Drop the capitals and exclamation marks."}
        if len(subject.split()) > 6:
            return {"verdict": "long", "advice": "Keep it to six words."}
        return {"verdict": "good", "advice": "Send it as it is."}


def make_server(marketing: Marketing) -> MCPServer:
    server = MCPServer("marketing", log_level="CRITICAL")
    for name in vars(Marketing):
        if not name.startswith("_"):
            server.add_tool(getattr(marketing, name))
    return server


if __name__ == "__main__":
    given = os.environ.get("NEXTSTATE_STATE")
    state = json.loads(Path(given).read_bytes()) if given else None
    path = sys.argv[1] if len(sys.argv) > 1 else ":memory:"
    make_server(Marketing(open_database(path, state))).run()
