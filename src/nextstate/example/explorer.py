"""A seeded stand-in for the team's agent. It writes, often reads what it wrote, and makes mistakes."""

import random
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager

import mcp
from mcp.server.mcpserver import MCPServer

from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Json, Trajectory, Turn
from nextstate.core.values import parse_or_text, seeded
from nextstate.example.database import COUNTRIES, FIRST_NAMES, LAST_NAMES, export, open_database
from nextstate.example.server import Marketing, make_server
from nextstate.real.mcp import McpEnvironment

_TOPICS = [
    "spring sale",
    "webinar",
    "price change",
    "new feature",
    "survey",
    "meetup",
    "case study",
    "roadmap",
]
_SUBJECTS = ["Our {}", "About the {}", "Do not miss the {}!", "Everything you need to know about the {}"]


_idle_servers: list[tuple[Marketing, MCPServer]] = []


@asynccontextmanager
async def _connected(state: Mapping[str, Json] | None) -> AsyncIterator[mcp.Client]:
    """Declaring a server's tools takes ten times as long as an episode, so servers are used again."""
    database = open_database(state=state)
    if _idle_servers:
        marketing, server = _idle_servers.pop()
        marketing.database = database
    else:
        marketing = Marketing(database)
        server = make_server(marketing)
    async with mcp.Client(server) as client:
        yield client
    _idle_servers.append((marketing, server))


def marketing_environment(state: Mapping[str, Json] | None = None) -> McpEnvironment:
    """The real server, with a fresh database for every episode."""
    return McpEnvironment(lambda seed: _connected(state))


def real_environment(scenario: Scenario) -> McpEnvironment:
    """The real server, for `--real`. It runs in this process, so it starts far sooner than a program would."""
    return marketing_environment(scenario.state)


def starting_state() -> dict[str, Json]:
    return export(open_database())


class Explorer:
    def __init__(self, draw: random.Random) -> None:
        state = starting_state()
        self._draw = draw
        # A few contacts get all the attention, so that calls depend on earlier ones.
        self._contacts: list[dict[str, Json]] = draw.sample(state["contacts"], 4)
        self._segments = [segment["id"] for segment in state["segments"]]
        self._campaigns = [campaign["id"] for campaign in state["campaigns"]]
        self.reply: Json = None

    def actions(self) -> Iterator[Action]:
        weights = {
            self._add_contact: 3,
            self._edit_contact: 3,
            self._remove_contact: 2,
            self._campaign: 5,
            self._mail: 3,
            self._browse: 3,
            self._fund: 1,
            self._add_segment: 1,
        }
        while True:
            (job,) = self._draw.choices(list(weights), list(weights.values()))
            for name, arguments in job():
                yield Action(name, arguments)

    def _some(self, *calls: tuple[str, Json]) -> list[tuple[str, Json]]:
        return [call for call in calls if self._draw.random() < 0.55]

    def _id_from(self, known: list[int]) -> int:
        """Returns a known id, or now and then one that does not exist."""
        return self._draw.choice(known) if self._draw.random() < 0.93 else self._draw.randint(40, 99)

    def _subject(self) -> str:
        return self._draw.choice(_SUBJECTS).format(self._draw.choice(_TOPICS))

    def _person(self) -> dict[str, Json]:
        first, last = self._draw.choice(FIRST_NAMES), self._draw.choice(LAST_NAMES)
        usual = f"{first[0]}{last}{self._draw.randint(1, 99)}@example.org".lower()
        (email,) = self._draw.choices(
            [usual, self._draw.choice(self._contacts)["email"], usual.replace("@", ".")], [8, 1, 1]
        )
        return {"name": f"{first} {last}", "email": email}

    def _read_back(self, contact: dict[str, Json]) -> list[tuple[str, Json]]:
        word = self._draw.choice([*contact["name"].split(), contact["name"].lower(), contact["email"][:6]])
        return self._some(
            ("get_contact", {"contact_id": contact["id"]}),
            ("search_contacts", {"query": word}),
            self._draw.choice([("count_audience", {"segment_id": contact["segment_id"]}), ("list_emails", {})]),
        )

    def _add_contact(self) -> Iterator[tuple[str, Json]]:
        contact = self._person() | {
            "country": self._draw.choice(COUNTRIES),
            "segment_id": self._id_from(self._segments),
        }
        yield "create_contact", contact
        if isinstance(self.reply, dict):
            self._contacts.append(contact | self.reply)
            yield from self._read_back(self._contacts[-1])

    def _edit_contact(self) -> Iterator[tuple[str, Json]]:
        contact = self._draw.choice(self._contacts)
        options = self._person() | {
            "segment_id": self._id_from(self._segments),
            "subscribed": self._draw.random() < 0.4,
        }
        changes = dict(self._draw.sample(sorted(options.items()), self._draw.randint(1, 2)))
        yield "update_contact", {"contact_id": contact["id"]} | changes
        yield from self._read_back(contact | changes)

    def _remove_contact(self) -> Iterator[tuple[str, Json]]:
        contact = self._draw.choice(self._contacts)
        yield "delete_contact", {"contact_id": contact["id"]}
        yield from self._read_back(contact)

    def _add_segment(self) -> Iterator[tuple[str, Json]]:
        yield (
            "create_segment",
            {"name": self._draw.choice(["Customers", "Press", *map(str.capitalize, _TOPICS)])},
        )
        if isinstance(self.reply, dict):
            self._segments.append(self.reply["id"])
        yield from self._some(("list_segments", {}))

    def _campaign(self) -> Iterator[tuple[str, Json]]:
        campaign = self._id_from(self._campaigns)
        if self._draw.random() < 0.5:
            subject = self._subject()
            yield from self._some(("review_subject", {"subject": subject}))
            yield "create_campaign", {"subject": subject, "segment_id": self._id_from(self._segments)}
            if isinstance(self.reply, dict):
                campaign = self.reply["id"]
                self._campaigns.append(campaign)
        if self._draw.random() < 0.8:
            yield "send_campaign", {"campaign_id": campaign}
        listing = self._draw.choice([{}, {"status": "draft"}, {"status": "sent"}])
        yield from self._some(
            ("get_campaign", {"campaign_id": campaign}), ("get_budget", {}), ("list_campaigns", listing)
        )

    def _mail(self) -> Iterator[tuple[str, Json]]:
        contact = {"contact_id": self._draw.choice(self._contacts)["id"]}
        yield (
            "send_email",
            contact | {"subject": self._subject(), "body": f"A word on the {self._draw.choice(_TOPICS)}."},
        )
        yield from self._some(("list_emails", contact), ("get_budget", {}))

    def _fund(self) -> Iterator[tuple[str, Json]]:
        yield "add_funds", {"amount": self._draw.choice([0, -5, 1, 2.5, 4, 7.25, 10, 20])}
        yield from self._some(("get_budget", {}))

    def _browse(self) -> Iterator[tuple[str, Json]]:
        options = {"segment_id": self._draw.choice(self._segments), "country": self._draw.choice(COUNTRIES)}
        limit = self._draw.randint(2, 8)
        search = dict(self._draw.sample(sorted(options.items()), self._draw.randint(0, 2))) | {"limit": limit}
        yield "search_contacts", search
        if isinstance(self.reply, dict) and self.reply["has_more"]:
            yield "search_contacts", search | {"offset": limit}


async def record_episode(seed: int, calls: int = 20) -> Trajectory:
    environment = marketing_environment()
    explorer = Explorer(seeded(seed, "explorer"))
    await environment.reset(seed)
    try:
        turns = []
        for _, action in zip(range(calls), explorer.actions(), strict=False):
            turns.append(Turn(action, await environment.step(action)))
            explorer.reply = parse_or_text(turns[-1].observation.text)
        return Trajectory(tuple(turns), id=f"marketing-{seed}", tools=tuple(environment.tools))
    finally:
        await environment.close()
