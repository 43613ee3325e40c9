"""Logs with tasks: requests that the marketing team makes, carried out on the real server."""

from dataclasses import replace

from nextstate.agents.bridge import Bridge
from nextstate.agents.function_agent import function_driver
from nextstate.agents.loop import Limits, run_episode
from nextstate.core.types import Trajectory
from nextstate.core.values import seeded
from nextstate.example.agents import naive
from nextstate.example.database import COUNTRIES, FIRST_NAMES, LAST_NAMES
from nextstate.example.explorer import marketing_environment, starting_state

_SUBJECTS = ["Your invoice", "A new price list", "Our summer party", "Your feedback", "Planned downtime"]
_REQUESTS = [
    'E-mail {name} with the subject "{subject}".',
    "Add {amount} to the budget.",
    "Unsubscribe everyone in Partners.",
    'Send {segment} a campaign with the subject "{subject}".',
    "Add {first} {last} ({address}, {country}) to {segment}.",
    "Move {name} to {other_segment}.",
    "Delete the contact {name}.",
    "Change the address of {name} to {address}.",
    'Create a segment named "{subject}".',
    'Send the draft "{draft}".',
    "Take {name} off the mailing list.",
]


def task_for(seed: int) -> str:
    draw = seeded(seed, "task")
    state = starting_state()
    contact = draw.choice([row for row in state["contacts"] if row["subscribed"]])
    segments = {row["id"]: row["name"] for row in state["segments"] if row["name"] != "Press"}
    taken = {row["name"] for row in state["contacts"]}
    first, last = draw.choice([(a, b) for a in FIRST_NAMES for b in LAST_NAMES if f"{a} {b}" not in taken])
    return _REQUESTS[seed % len(_REQUESTS)].format(
        name=contact["name"],
        subject=draw.choice(_SUBJECTS),
        amount=draw.randint(2, 30),
        segment=draw.choice([*segments.values()]),
        other_segment=draw.choice([name for id, name in segments.items() if id != contact["segment_id"]]),
        first=first,
        last=last,
        address=f"{first[0]}{last}{draw.randint(1, 99)}@example.net".lower(),
        country=draw.choice(COUNTRIES),
        draft=draw.choice([row["subject"] for row in state["campaigns"] if row["status"] == "draft"]),
    )


async def record_task(seed: int) -> Trajectory:
    task = task_for(seed)
    rollout = await run_episode(marketing_environment(), Bridge(function_driver(naive), task), seed, Limits(), task)
    return replace(rollout.trajectory, id=f"task-{seed}")
