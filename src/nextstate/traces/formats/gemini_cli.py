"""Gemini CLI's chat recordings, as JSON or JSONL, and the checkpoints that `/chat save` and `/restore` use."""

import re
from collections.abc import Iterator

from nextstate.core.types import Json, Trajectory
from nextstate.traces.documents import Item
from nextstate.traces.formats.base import LogFormat, decoded, first_of
from nextstate.traces.formats.conversation import Conversation, text_of

_MESSAGE_TYPES = ("user", "gemini", "info", "error", "warning")
_UPDATES = ("$set", "$patch", "$rewindTo")
_UNTRUSTED = re.compile(r"<untrusted_context>\n(.*)\n</untrusted_context>", re.S)
_MCP_ERROR = re.compile(r"MCP tool '.*?' reported tool error for function call: .*? with response: (\[.*\])", re.S)
_NO_OUTPUT = "Tool execution succeeded."


def _parts(content: Json) -> list[dict[str, Json]]:
    parts = content if isinstance(content, list) else [content]
    return [{"text": part} if isinstance(part, str) else part for part in parts if part]


def _text_in(content: Json) -> str:
    return "\n".join(part["text"] for part in _parts(content) if part.get("text") and not part.get("thought"))


def _outcome(response: Json) -> tuple[Json, bool | None]:
    """Returns the tool's own reply, without what the CLI wraps around it, and its error flag."""
    if error := first_of(response, "error"):
        if wrapped := _MCP_ERROR.fullmatch(text_of(error)):
            result = first_of(first_of(_parts(decoded(wrapped[1]))[0], "functionResponse"), "response")
            error = first_of(first_of(result, "error") or result, "content") or error
        return error, True
    output = first_of(response, "output", "content")
    if isinstance(output, str) and (wrapped := _UNTRUSTED.fullmatch(output)):
        output = wrapped[1]
    return response if output is None else output, None


def _responses(content: Json) -> list[dict[str, Json]]:
    return [part["functionResponse"] for part in _parts(content) if "functionResponse" in part]


def _is_header(value: dict[str, Json]) -> bool:
    return "projectHash" in value and "sessionId" in value


def _is_recorded(value: dict[str, Json]) -> bool:
    if value.get("type") in _MESSAGE_TYPES and value.keys() >= {"id", "timestamp", "content"}:
        # Claude Code's lines, and rows of other logs, name their session.
        return not value.keys() & {"role", "sessionId", "session_id"}
    return _is_header(value) or (len(value) == 1 and next(iter(value)) in _UPDATES)


def _sessions(lines: list[Item]) -> Iterator[Item]:
    sessions: dict[Json, Item] = {}
    id = None
    for line in lines:
        id = line.value["sessionId"] if _is_header(line.value) else id
        sessions.setdefault(id, Item([], line.place)).value.append(line.value)
    yield from sessions.values()


def _message_versions(lines: list[Json]) -> Iterator[dict[str, Json]]:
    """Yields a message each time it is written. Rewinds and removals are passed over: those calls did run."""
    for line in lines:
        patch = line.get("$patch") or {}
        yield from (entry for entry in (line, patch) if "id" in entry)
        yield from first_of(line.get("$set") or line, "messages") or []
        yield from patch.get("updates") or []


def _read_recording(lines: list[Json]) -> Trajectory:
    messages: dict[str, dict[str, Json]] = {}
    calls: dict[Json, dict[Json, dict[str, Json]]] = {}  # By their message's id, and then by their own.
    results: dict[Json, Json] = {}
    for version in _message_versions(lines):
        id = version["id"]
        if "type" in version and not _text_in(first_of(messages.get(id), "content")):
            messages[id] = version
        sent = [part["functionCall"] for part in _parts(version.get("content")) if "functionCall" in part]
        for call in [*(call for call in sent if "id" in call), *(version.get("toolCalls") or [])]:
            known = calls.setdefault(id, {})
            known[call["id"]] = known.get(call["id"], {}) | call
            # The first result is kept, since the CLI later shortens old ones to save context.
            if call.get("result"):
                results.setdefault(call["id"], call["result"])
        for response in _responses(version.get("content")):
            results.setdefault(response.get("id"), [{"functionResponse": response}])
    conversation = Conversation()
    seen = set()
    for number, (id, message) in enumerate(messages.items(), 1):
        conversation.at(f"message {number}")
        if message["type"] in ("user", "gemini") and not _responses(message.get("content")):
            conversation.say("user" if message["type"] == "user" else "assistant", _text_in(message.get("content")))
        for call_id, call in calls.get(id, {}).items():
            if call_id not in seen:
                seen.add(call_id)
                _read_call(conversation, call, results.get(call_id))
    for call_id in results:
        if call_id not in seen:
            conversation.unpaired(f"a result (id {call_id}) is left out: no call has its id")
    return conversation.trajectory()


def _read_call(conversation: Conversation, call: dict[str, Json], result: Json) -> None:
    conversation.next_message()
    conversation.call(call["name"], call.get("args"), call["id"])
    if result is None:
        return
    responses = _responses(result)
    reply, is_error = _outcome(responses[0].get("response")) if responses else (_NO_OUTPUT, None)
    if reply == _NO_OUTPUT:  # A reply of several parts follows this stand-in.
        reply = _text_in(result) or reply
    conversation.reply(reply, call["id"], is_error=is_error or call.get("status") in ("error", "cancelled") or None)


def _is_checkpoint(value: dict[str, Json]) -> bool:
    history = first_of(value, "clientHistory", "history")
    if not isinstance(history, list):
        return False
    return any(first_of(part, "functionCall") for entry in history for part in first_of(entry, "parts") or [])


def _read_checkpoint(checkpoint: dict[str, Json]) -> Trajectory:
    conversation = Conversation()
    for number, message in enumerate(first_of(checkpoint, "clientHistory", "history"), 1):
        conversation.at(f"message {number}")
        conversation.next_message()
        parts = _parts(message.get("parts"))
        for response in _responses(parts):
            reply, is_error = _outcome(response.get("response"))
            conversation.reply(reply, response.get("id"), name=response.get("name"), is_error=is_error, in_order=True)
        if not _responses(parts):
            conversation.say("assistant" if message.get("role") == "model" else "user", _text_in(parts))
        for part in parts:
            if call := part.get("functionCall"):
                conversation.call(call.get("name"), call.get("args"), call.get("id"))
    return conversation.trajectory()


FORMATS = [
    LogFormat(
        "gemini-cli", _is_recorded, _read_recording, group=_sessions, marks=("timestamp", "projectHash", *_UPDATES)
    ),
    LogFormat("gemini-cli", _is_checkpoint, _read_checkpoint, marks=("clientHistory", "history")),
]
