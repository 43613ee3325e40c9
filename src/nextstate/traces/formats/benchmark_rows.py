"""AgentWorldBench rows: each holds a conversation with a world model, one entry a turn."""

import re

from nextstate.core.types import DOMAIN_NAMES, Action, Json, Trajectory
from nextstate.core.values import parse_or_text
from nextstate.traces.formats.base import LogFormat
from nextstate.traces.formats.conversation import Conversation
from nextstate.traces.formats.gui_calls import browser_action, desktop_action
from nextstate.traces.formats.inline import call_from

_HEADING = re.compile(r"^\*\*(Task Instruction|Current State|Action):\*\*", re.M)
_OBSERVATION_HEADING = "**Environment Observation:**"


def _action(section: str, domain: str) -> Action:
    # The block ends at the last fence, since the action itself may hold fences.
    fenced = re.match(r"\s*```[\w-]*\n?(.*)```", section, re.S)
    code = (fenced[1] if fenced else section).strip()
    value = parse_or_text(code)
    commands = value.get("commands") if isinstance(value, dict) else value
    if domain == "terminal" and isinstance(commands, list):
        return Action("keystrokes", {"commands": commands})
    if call := call_from(value[0] if isinstance(value, list) and len(value) == 1 else value):
        return call
    if domain == "os":
        return desktop_action(code)
    if isinstance(value, dict):
        return Action(str(value.get("action_type") or value.get("action") or "action"), value)
    parsed = browser_action(code)
    return Action("action", {"text": code}) if parsed.name == "malformed_call" else parsed


def read_row(row: dict[str, Json]) -> Trajectory:
    domain = str(row.get("task")).rpartition("/")[2]
    conversation = Conversation()
    opening: dict[str, str] = {}
    conversation.say("system", str(row.get("system_str") or ""))
    for prompt, response in zip(row["prompt"], row["response"], strict=False):
        parts = _HEADING.split(prompt)
        sections = dict(zip(parts[1::2], parts[2::2], strict=True))
        opening = opening or sections
        observation = response.lstrip().removeprefix(_OBSERVATION_HEADING).removeprefix("\n")
        conversation.turn(_action(sections.get("Action", prompt), domain), observation)
    return conversation.trajectory(
        domain=domain if domain in DOMAIN_NAMES else "mcp",
        task=opening.get("Task Instruction", "").strip(),
        task_id=row.get("id"),
        initial_state=opening.get("Current State", "").strip("\n"),
    )


def _is_row(row: dict[str, Json]) -> bool:
    return isinstance(row.get("prompt"), list) and isinstance(row.get("response"), list)


FORMATS = [LogFormat("agentworldbench", _is_row, read_row, marks=("prompt",))]
