"""Calls that no recording holds, made against the real server."""

from pathlib import Path

from nextstate.core.types import Action, Json, Turn
from nextstate.core.values import parse_or_text
from nextstate.example.explorer import marketing_environment

RECORDED_EPISODES, RECORDED_TASKS = 60, 44
PROGRAM = Path(__file__).with_name("program.py")


async def unrecorded_turns() -> list[Turn]:
    """A new person, a new segment and a new campaign, none of which the explorer can produce."""
    server = marketing_environment()
    turns = []

    async def call(tool: str, **arguments: Json) -> Json:
        action = Action(tool, arguments)
        turns.append(Turn(action, await server.step(action)))
        return parse_or_text(turns[-1].observation.text)

    await server.reset()
    try:
        segment = (await call("create_segment", name="Beta testers"))["id"]
        person = {
            "name": "Tamsin Quince",
            "email": "tamsin@example.net",
            "country": "NZ",
            "segment_id": segment,
        }
        contact = (await call("create_contact", **person))["id"]
        await call("create_contact", **person)
        await call("search_contacts", query="quince")
        await call("review_subject", subject="LAST CHANCE TO JOIN THE BETA!")
        campaign = (await call("create_campaign", subject="Welcome to the beta", segment_id=segment))["id"]
        await call("send_campaign", campaign_id=campaign)
        await call("send_campaign", campaign_id=campaign)
        await call("get_budget")
        await call("delete_contact", contact_id=contact)
        await call("search_contacts", query="quince")
        await call("get_contact", contact_id=contact)
        await call("count_audience", segment_id=segment)
        await call("review_subject", subject="BETA NOTES")
    finally:
        await server.close()
    return turns
