"""Visits and rewrites every piece of text in a trajectory."""

import re
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import quote, unquote

from nextstate.core.mcp import is_binary, is_tool
from nextstate.core.types import Action, Json, Trajectory, Turn
from nextstate.core.values import compact, parse_or_text
from nextstate.http.messages import method_and_path

LONE_SURROGATE = re.compile("[\ud800-\udfff]")
Rewriter = Callable[[str, str], str]
"""Takes a text and the key that it stands under (empty if none), and returns the new text."""


def all_text(trajectory: Trajectory) -> str:
    """Returns the texts that `rewrite` visits, joined into one string to search."""
    parts = [trajectory.task, trajectory.initial_state, *(said.text for said in trajectory.talk)]
    for turn in trajectory.turns:
        parts += [compact(turn.action.arguments), turn.observation.text]
        if request := method_and_path(turn.action):
            parts += map(unquote, request[1].split("/"))
        if turn.observation.structured is not None:
            parts.append(compact(turn.observation.structured))
        if turn.observation.blocks:
            parts.append(compact(turn.observation.blocks))
    if trajectory.servers:
        parts.append(compact(trajectory.servers))
    parts += [f"{tool.title}\n{tool.description}\n{compact(tool.input_schema)}" for tool in trajectory.tools]
    return "\n".join(parts)


def rewrite_value(value: Json, change: Rewriter, key: str = "") -> Json:
    if isinstance(value, str):
        return change(value, key)
    if type(value) is int and value >= 1000:
        # Phone numbers and postcodes are sometimes stored as numbers.
        return int(changed) if (changed := change(str(value), key)).isdecimal() else changed
    if isinstance(value, list):
        return [rewrite_value(item, change, key) for item in value]
    if isinstance(value, dict):
        return {
            change(name, ""): item if is_binary(value, name) else rewrite_value(item, change, name)
            for name, item in value.items()
        }
    return value


def _rewrite_text(turn: Turn, change: Rewriter) -> str:
    """The text of a resource or a prompt is MCP's whole result, in which base64 has to stay as it is."""
    text = turn.observation.text
    if not is_tool(turn.action.name) and isinstance(result := parse_or_text(text), dict):
        return compact(rewrite_value(result, change))
    return change(text, "")


def _rewritten_name(action: Action, change: Rewriter) -> str:
    """The name of a recorded HTTP request holds its path, and so values such as an e-mail address."""
    request = method_and_path(action)
    if request is None:
        return action.name
    method, path = request
    segments = []
    for segment in path.split("/"):
        changed = change(unquote(segment), "")
        segments.append(segment if changed == unquote(segment) else quote(changed, safe=""))
    return f"{method} {'/'.join(segments)}"


def rewrite(trajectory: Trajectory, change: Rewriter) -> Trajectory:
    def turn(old: Turn) -> Turn:
        reply = old.observation
        return Turn(
            Action(_rewritten_name(old.action, change), rewrite_value(old.action.arguments, change)),
            replace(
                reply,
                text=_rewrite_text(old, change),
                structured=rewrite_value(reply.structured, change),
                blocks=rewrite_value(reply.blocks, change),
            ),
        )

    return replace(
        trajectory,
        turns=tuple(map(turn, trajectory.turns)),
        task_id=change(trajectory.task_id, ""),
        task=change(trajectory.task, ""),
        initial_state=change(trajectory.initial_state, ""),
        talk=tuple(replace(said, text=change(said.text, "")) for said in trajectory.talk),
        servers={name: rewrite_value(server, change) for name, server in trajectory.servers.items()},
        tools=tuple(
            replace(
                tool,
                title=change(tool.title, ""),
                description=change(tool.description, ""),
                input_schema=rewrite_value(tool.input_schema, change),
            )
            for tool in trajectory.tools
        ),
    )


def well_formed(trajectory: Trajectory, text: str | None = None) -> Trajectory:
    """Replaces lone surrogates, which a string cut inside an emoji leaves. Pass `all_text` as `text` to reuse it."""
    try:
        (text or all_text(trajectory)).encode()
    except UnicodeEncodeError:
        return rewrite(trajectory, lambda part, _: LONE_SURROGATE.sub("\ufffd", part))
    return trajectory
