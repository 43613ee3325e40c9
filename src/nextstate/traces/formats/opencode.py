"""OpenCode's sessions: from `opencode export`, from `opencode run --format json`, or from its own storage."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from nextstate.core.types import Json, Trajectory
from nextstate.core.values import parse_or_text
from nextstate.traces.documents import Damage, Item, UnreadableFile, read_json
from nextstate.traces.formats.base import LogFormat, first_of
from nextstate.traces.formats.conversation import Conversation

_PARTS_OF_A_SESSION = """
    SELECT message.data, part.data FROM message JOIN part ON part.message_id = message.id
    WHERE message.session_id = ? ORDER BY message.time_created, message.id, part.id
"""


def _read_messages(messages: list[Json]) -> Trajectory:
    conversation = Conversation()
    for message in messages:
        for part in message["parts"]:
            if part.get("type") == "tool":
                _read_call(conversation, part)
            elif part.get("type") == "text" and message["info"]["role"] != "user":
                conversation.say("assistant", part["text"])
            elif part.get("type") == "text" and not part.get("ignored"):
                conversation.say("system" if part.get("synthetic") else "user", part["text"])
    return conversation.trajectory()


def _read_call(conversation: Conversation, part: dict[str, Json]) -> None:
    state = part["state"]
    conversation.next_message()
    conversation.call(part["tool"], state.get("input"), part["callID"])
    if state["status"] == "completed":
        conversation.reply(state.get("output"), part["callID"])
    elif state["status"] == "error":
        conversation.reply(state.get("error"), part["callID"], is_error=True)


def _read_events(events: list[Json]) -> Trajectory:
    """Events come as their parts finish, and the parts' ids sort in the order in which they began."""
    parts = {event["part"]["id"]: event["part"] for event in events}
    return _read_messages([{"info": {"role": "assistant"}, "parts": [parts[id] for id in sorted(parts)]}])


def _is_message(value: Json) -> bool:
    return isinstance(first_of(value, "parts"), list) and first_of(value.get("info"), "role") is not None


def _is_export(value: dict[str, Json]) -> bool:
    messages = value.get("messages")
    return isinstance(value.get("info"), dict) and isinstance(messages, list) and any(map(_is_message, messages[:1]))


def is_storage(folder: Path) -> bool:
    """Says whether this is the `storage` folder in which earlier versions kept a file for each message and part."""
    return (folder / "part").is_dir() and any((folder / "message").glob("ses_*"))


def read_storage(folder: Path) -> Iterator[Item | Damage]:
    """Yields each session of a `storage` folder as `opencode export` would write it."""
    damaged: list[Damage] = []

    def values_in(subfolder: Path) -> Iterator[Json]:
        for file in sorted(subfolder.glob("*.json")):
            for item in read_json(file):
                if isinstance(item, Damage):
                    damaged.append(replace(item, place=f"{file.relative_to(folder)}, {item.place}"))
                elif isinstance(item.value, dict):
                    yield item.value

    for session in sorted((folder / "message").glob("ses_*")):
        messages = []
        for info in values_in(session):
            parts = list(values_in(folder / "part" / Path(str(info.get("id"))).name))
            messages.append({"info": info, "parts": parts})
        if messages:
            yield Item({"info": {}, "messages": messages}, f"session {session.name}")
    yield from damaged


def read_database(path: Path) -> Iterator[Item | Damage]:
    """Yields each session of `opencode.db` as `opencode export` would write it."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
            if not tables >= {"message", "part"}:
                raise UnreadableFile("it is an SQLite database, but not OpenCode's. Save its calls as CSV")
            sessions = database.execute("SELECT session_id FROM message GROUP BY 1 ORDER BY min(time_created)")
            for (session,) in sessions.fetchall():
                rows = database.execute(_PARTS_OF_A_SESSION, [session])
                messages = [{"info": parse_or_text(info), "parts": [parse_or_text(part)]} for info, part in rows]
                if messages:
                    yield Item({"info": {}, "messages": messages}, f"session {session}")
    except sqlite3.Error as error:
        raise UnreadableFile(f"it cannot be read as OpenCode's database ({error})") from error


FORMATS = [
    LogFormat("opencode", _is_export, lambda export: _read_messages(export["messages"]), marks=("info",)),
    LogFormat(
        "opencode",
        _is_message,
        _read_messages,
        run_id=lambda message: str(message["info"].get("sessionID")),
        marks=("info",),
    ),
    LogFormat(
        "opencode",
        lambda event: "sessionID" in event and first_of(event.get("part"), "messageID") is not None,
        _read_events,
        run_id=lambda event: str(event["sessionID"]),
        marks=("sessionID",),
    ),
]
