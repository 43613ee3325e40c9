"""Inspect's logs: a `.json` log, a single sample, or an `.eval` archive of samples."""

import copy
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from nextstate.core.types import Action, Json, Trajectory
from nextstate.core.values import parse_or_text
from nextstate.traces.documents import MAX_RECORD_CHARACTERS, Damage, Item, UnreadableFile, unpacked_limit
from nextstate.traces.formats.base import LogFormat, first_of
from nextstate.traces.formats.conversation import Conversation, arguments_of, text_of
from nextstate.traces.formats.tools import read_tools

_ZIP_ZSTANDARD = 93
_ATTACHMENT_PREFIXES = ("attachment://", "tc://")
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}


def _resolved(value: Json, attachments: dict[str, str]) -> Json:
    """Puts back the long texts that Inspect stores once and refers to by their hashes."""
    if isinstance(value, str) and value.startswith(_ATTACHMENT_PREFIXES):
        return attachments.get(value.partition("://")[2], value)
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    return value


def _solver_events(events: list[Json]) -> Iterator[dict[str, Json]]:
    """Yields the events up to the scoring, whose calls are not the agent's."""
    for event in events:
        if event.get("event") in ("span_begin", "step") and event.get("type") in ("scorers", "scorer"):
            return
        yield event
        yield from _solver_events(event.get("events") or [])


def _outcome(entry: dict[str, Json], key: str) -> tuple[Json, bool | None]:
    """Returns a tool's reply and its error flag. A tool that did not raise may still have reported an error."""
    if error := entry.get("error"):
        return first_of(error, "message") or entry.get(key) or error, True
    return entry.get(key) if entry.get(key) != [] else "", None


def _read_message(conversation: Conversation, message: dict[str, Json]) -> None:
    content = message.get("content")
    if message["role"] == "tool":
        reply, is_error = _outcome(message, "content")
        conversation.reply(reply, message.get("tool_call_id"), name=message.get("function"), is_error=is_error)
        return
    blocks = content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
    conversation.say(message["role"], "\n".join(block["text"] for block in blocks if block.get("type") == "text"))
    for block in blocks:
        if block.get("type") == "tool_use":  # The model's provider ran this tool.
            reply, is_error = _outcome(block, "result")
            conversation.turn(Action(block["name"], arguments_of(block.get("arguments"))), reply, is_error=is_error)
    conversation.next_message()
    for call in message.get("tool_calls") or []:
        conversation.call(call["function"], call.get("arguments"), call.get("id"))


def _read_tool_event(conversation: Conversation, event: dict[str, Json]) -> None:
    conversation.next_message()
    conversation.call(event["function"], event.get("arguments"), event.get("id"))
    if not event.get("pending"):
        reply, is_error = _outcome(event, "result")
        conversation.reply(reply, event.get("id"), is_error=is_error)


def _read_sample(sample: dict[str, Json]) -> Trajectory:
    attachments = sample.get("attachments") or {}
    messages = _resolved(sample.get("messages") or [], attachments)
    events = list(_solver_events(sample.get("events") or []))
    tool_events = [event for event in events if event.get("event") == "tool"]
    in_events = Counter(event.get("id") for event in tool_events)
    in_messages = Counter(call.get("id") for message in messages for call in message.get("tool_calls") or [])
    conversation = Conversation()
    if in_events > in_messages:
        # A sub-agent's calls, and those that a solver cut from the conversation, are only in the events.
        for message in messages:
            if message["role"] not in ("system", "user"):
                break
            _read_message(conversation, message)
        for number, event in enumerate(tool_events, 1):
            conversation.at(f"tool event {number}")
            _read_tool_event(conversation, _resolved(event, attachments))
    else:
        for number, message in enumerate(messages, 1):
            conversation.at(f"message {number}")
            _read_message(conversation, message)
        for number, event in enumerate(tool_events, 1):
            if event.get("id") not in in_messages:
                call = f"a call of {event['function']} (id {event.get('id')})"
                conversation.unpaired(f"tool event {number}: {call} is left out: it has no place among the messages")
    declared: dict[str, Json] = {}
    for event in events:
        if event.get("event") == "model":
            declared |= {tool["name"]: tool for tool in event.get("tools") or []}
    return conversation.trajectory(
        task=_request(_resolved(sample.get("input"), attachments)),
        task_id=f"{sample['task']}/{sample['id']}" if sample.get("task") else sample["id"],
        reward=_reward(sample.get("scores")),
        tools=read_tools(_resolved(list(declared.values()), attachments)),
    )


def _request(given: Json) -> Json:
    if isinstance(given, list):
        return next((text_of(message["content"]) for message in given if message.get("role") == "user"), None)
    return given


def _reward(scores: Json) -> Json:
    """Returns the first scorer's value, which is the one that Inspect shows for a sample."""
    value = first_of(next(iter(scores.values())), "value") if scores else None
    if isinstance(value, str):
        return _GRADES.get(value)
    return float(value) if isinstance(value, bool) else value


def _samples(log: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    for number, sample in enumerate(log["samples"], 1):
        yield f"sample {number}", _with_task(sample, log)


def _with_task(sample: Json, header: Json) -> Json:
    """Adds the task's name to a sample, as the samples of different tasks have the same ids."""
    return sample | {"task": first_of(first_of(header, "eval"), "task")} if isinstance(sample, dict) else sample


def read_archive(path: Path) -> Iterator[Item | Damage]:
    """Yields the samples of an `.eval` file."""
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise UnreadableFile(f"the zip archive is cut off or corrupt ({error})") from error
    with archive:
        # A sample that was run again is written again under the same name, and the last one counts.
        members = {member.filename: member for member in archive.infolist()}
        header_member = members.get("header.json") or members.get("_journal/start.json")
        if header_member is None:
            raise UnreadableFile("it is a zip archive, but not an Inspect log. Unpack it, or save a workbook as CSV")
        if sum(member.file_size for member in members.values()) > unpacked_limit(path):
            raise UnreadableFile(f"it unpacks to over {unpacked_limit(path) >> 20} MiB; convert it to JSON first")
        header = _read_member(archive, header_member)
        for name, member in members.items():
            if name.startswith("samples/") and name.endswith("/sample.json"):
                yield Damage(name, "a sample in Inspect's chunked layout, which is not read")
            elif name.startswith("samples/") and name.rpartition("_epoch_")[2].removesuffix(".json").isdecimal():
                sample = _read_member(archive, member)
                yield sample if isinstance(sample, Damage) else Item(_with_task(sample, header), name)


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Json | Damage:
    if member.file_size > MAX_RECORD_CHARACTERS:
        return Damage(member.filename, f"over the limit of {MAX_RECORD_CHARACTERS >> 20} MiB for one record")
    try:
        if member.compress_type == _ZIP_ZSTANDARD:
            data = _read_zstandard(archive, member)
        else:
            with archive.open(member) as file:
                data = file.read(member.file_size)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        return Damage(member.filename, f"cut off or corrupt ({error})")
    value = parse_or_text(data.decode(errors="replace"))
    return value if isinstance(value, dict) else Damage(member.filename, "not a JSON object")


def _read_zstandard(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """`zipfile` knows Zstandard only from Python 3.14, so it reads the member as it is stored and Arrow unpacks it."""
    import pyarrow

    stored = copy.copy(member)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored.CRC
    data: bytes = pyarrow.input_stream(pyarrow.py_buffer(archive.read(stored)), "zstd").read(member.file_size)
    if zlib.crc32(data) != member.CRC:
        raise zipfile.BadZipFile("wrong checksum")
    return data


def _is_sample(value: dict[str, Json]) -> bool:
    return "epoch" in value and value.keys() >= {"id", "input", "target"} and ("messages" in value or "events" in value)


FORMATS = [
    LogFormat(
        "inspect",
        lambda value: isinstance(value.get("eval"), dict) and isinstance(value.get("samples"), list),
        _read_sample,
        split=_samples,
        marks=("eval",),
    ),
    LogFormat("inspect", _is_sample, _read_sample, marks=("epoch",)),
]
