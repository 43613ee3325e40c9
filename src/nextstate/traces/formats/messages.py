"""Logs that are lists of messages: OpenAI's two APIs, Anthropic's, ShareGPT, and the files that wrap them."""

import re
from collections.abc import Iterator

from nextstate.core.types import Json, Trajectory
from nextstate.traces.formats.base import BadRecord, LogFormat, decoded, first_of
from nextstate.traces.formats.conversation import Conversation, Speaker, text_of
from nextstate.traces.formats.inline import action_before, call_from, json_values, tagged, tagged_calls
from nextstate.traces.formats.tools import read_tools

_MESSAGE_LISTS = ("messages", "traj", "conversations", "conversation", "contents")
_SPEAKERS: dict[str, Speaker] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "ai", "model"), "assistant"),
}
_REPLYING_ROLES = ("tool", "function", "observation", "tool_response", "function_response", "ipython")
_CALLING_ROLES = ("function_call", "tool_call")
_RESPONSES_ITEM = re.compile(r"(function|custom_tool|local_shell|shell|mcp|computer)_call(_output)?|reasoning")


class _MessageReader:
    def __init__(self) -> None:
        self.conversation = Conversation()
        self.declared: list[Json] = []
        self._agent_said = ""  # The previous message, if it was the agent's and may hold an action as text.

    def read(self, messages: Json) -> None:
        if not isinstance(messages, list):
            raise BadRecord("its messages are not a list")
        for number, message in enumerate(messages, 1):
            if not isinstance(message, dict):
                raise BadRecord(f"message {number} is not an object")
            self.conversation.at(f"message {number}")
            self._read_message(message)

    def _read_message(self, message: dict[str, Json]) -> None:
        if "role" not in message and isinstance(message.get("data"), dict):
            message = message["data"] | {"type": message.get("type")}  # As LangChain saves a message.
        role = message.get("role") or first_of(message, "from", "type")
        content = message.get("content") or first_of(message, "value", "parts", "content")
        if role in _REPLYING_ROLES and "tool_messages" not in message:
            self._read_reply(message, content)
        elif speaker := _SPEAKERS.get(role):
            self._read_speech(speaker, message, content)
        elif "tool_messages" in message:
            self.read(message["tool_messages"])
        elif role in _CALLING_ROLES and "name" not in message:
            self.conversation.next_message()
            for call in _as_list(decoded(content)):
                if action := call_from(call):
                    self.conversation.call(action.name, action.arguments)
        elif isinstance(role, str) and _RESPONSES_ITEM.fullmatch(role):
            self._read_responses_item(role, message)

    def _read_reply(self, message: dict[str, Json], content: Json) -> None:
        if isinstance(content, list) and sum(map(self._read_tool_block, content)):
            return
        is_error = first_of(message, "is_error", "error")
        if message.get("status") in ("error", "success"):
            is_error = message["status"] == "error"
        is_tagged = isinstance(content, str) and content.lstrip().startswith("<tool_response>")
        parts = tagged(content, "tool_response") if is_tagged else [content]
        id = first_of(message, "tool_call_id", "id")
        for part in parts:
            self.conversation.reply(part, id, name=message.get("name"), is_error=is_error, in_order=is_tagged)

    def _read_responses_item(self, kind: str, item: dict[str, Json]) -> None:
        """Reads a call or an output, which OpenAI's Responses API lists beside the messages."""
        id = first_of(item, "call_id", "id")
        if kind.endswith("_call"):
            arguments = first_of(item, "arguments", "action") or ({"input": item["input"]} if "input" in item else None)
            self.conversation.call(item.get("name") or kind, arguments, id)
        if kind.endswith("_output") or first_of(item, "output", "error") is not None:
            self.conversation.reply(first_of(item, "output", "error"), id, is_error=item.get("error"))

    def _read_speech(self, speaker: Speaker, message: dict[str, Json], content: Json) -> None:
        self.conversation.next_message()
        texts = []
        for block in _as_list(content):
            if isinstance(block, str):
                texts.append(block)
            elif not self._read_tool_block(block, say=(speaker, texts)) and isinstance(
                text := first_of(block, "text"), str
            ):
                texts.append(text)
        calls = decoded(message.get("tool_calls")) or [message.get("function_call")]
        structured = [call for call in calls if call]
        self._read_text(speaker, "\n".join(texts), has_calls=bool(structured))
        for call in structured:
            function = first_of(call, "function", "custom") or call
            self.conversation.call(
                function.get("name"), first_of(function, "arguments", "args", "input"), call.get("id")
            )

    def _read_text(self, speaker: Speaker, text: str, *, has_calls: bool) -> None:
        said = self._agent_said
        self._agent_said = text if speaker == "assistant" and not has_calls else ""
        if speaker == "assistant" and "<tool_call>" in text and not has_calls:
            self.conversation.say(speaker, text.partition("<tool_call>")[0])
            for action in tagged_calls(text):
                self.conversation.call(action.name, action.arguments)
        elif speaker == "user" and text.lstrip().startswith("<tool_response>"):
            self._read_reply({}, text)
        elif speaker == "user" and said and (inline := action_before(said, text)):
            self.conversation.turn(inline, text)
        else:
            self.conversation.say(speaker, text)
            if speaker != "assistant" and "<tools>" in text:
                self.declared += (value for part in tagged(text, "tools") for value in json_values(part))

    def _read_tool_block(self, block: Json, say: tuple[Speaker, list[str]] | None = None) -> bool:
        """Reads a block if it is a call or a reply, and returns whether it was.

        It knows Anthropic's, Bedrock's, Gemini's and OpenTelemetry's spellings. `say` holds the speaker and the texts
        of the blocks so far, which are recorded ahead of a call.
        """
        kind = str(first_of(block, "type")).replace("-", "_")
        call = block if kind.endswith(("tool_use", "tool_call")) else first_of(block, "toolUse", "functionCall")
        reply = first_of(block, "toolResult", "functionResponse")
        reply = block if kind.endswith(("tool_result", "tool_call_response")) else reply
        id = first_of(call or reply, "tool_use_id", "toolUseId", "toolCallId", "id")
        if call:
            if say:
                speaker, texts = say
                self.conversation.say(speaker, "\n".join(texts))
                texts.clear()
            self.conversation.call(first_of(call, "name", "toolName"), first_of(call, "input", "args", "arguments"), id)
        elif reply:
            is_error = True if reply.get("status") == "error" else reply.get("is_error")
            content = first_of(reply, "content", "response", "result", "output")
            if isinstance(content, dict) and content.keys() == {"type", "value"}:
                is_error = str(content["type"]).startswith("error") or is_error
                content = content["value"]
            self.conversation.reply("" if content == [] else content, id, name=reply.get("name"), is_error=is_error)
        return bool(call or reply)


def _as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [value]


def read_record(record: Json) -> Trajectory:
    if not isinstance(record, dict):
        raise BadRecord("expected an object that holds messages")
    reader = _MessageReader()
    reader.conversation.say("system", text_of(first_of(record, "system", "instructions")))
    reader.read(decoded(first_of(record, *_MESSAGE_LISTS)))
    return reader.conversation.trajectory(
        tools=read_tools(reader.declared) or read_tools(first_of(record, "tools", "functions")),
        task_id=first_of(record, "task_id", "instance_id"),
        reward=first_of(record.get("reward_info") or record, "reward"),
    )


def _simulations(results: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    tools = first_of(first_of(results.get("info"), "environment_info"), "tool_defs")
    for number, simulation in enumerate(results["simulations"], 1):
        yield f"simulation {number}", {"tools": tools} | simulation if isinstance(simulation, dict) else simulation


def _request_of(record: dict[str, Json]) -> Json:
    request = first_of(record, "responses_create_params", "request", "body") or record
    has_items = isinstance(first_of(request, "input"), list) or isinstance(first_of(request, "output"), list)
    is_request = has_items or "responses_create_params" in record or (request is not record and "messages" in request)
    return request if isinstance(request, dict) and is_request else None


def _read_exchange(record: dict[str, Json]) -> Trajectory:
    """Reads an API request, with or without its response."""
    request = _request_of(record)
    sent = first_of(request, "input", "messages") or []
    answered = first_of(record.get("response") or record, "output")
    messages = [{"role": "user", "content": sent}] if isinstance(sent, str) else sent
    return read_record(record | request | {"messages": messages + (answered if isinstance(answered, list) else [])})


def _read_toolbench(record: dict[str, Json]) -> Trajectory:
    answer = record["answer_generation"]
    prefixes = answer.get("train_messages") or [[]]
    return read_record({"messages": prefixes[-1], "tools": answer.get("function")})


def _message_in(entry: dict[str, Json]) -> Json:
    """Returns the message in one line of a coding agent's session file, or None for another kind of event."""
    inner = first_of(entry, "message", "payload")
    if isinstance(inner, dict):
        return inner if "role" in inner or _RESPONSES_ITEM.fullmatch(str(inner.get("type"))) else None
    is_message = (
        "role" in entry
        or entry.keys() >= {"from", "value"}
        or first_of(entry.get("data"), "content") is not None
        or _RESPONSES_ITEM.fullmatch(str(entry.get("type")))
    )
    return entry if is_message else None


def _is_session_entry(entry: dict[str, Json]) -> bool:
    return bool(_message_in(entry)) or (
        "type" in entry and any(key in entry for key in ("sessionId", "leafUuid", "payload", "messageId"))
    )


def _read_session(entries: list[Json]) -> Trajectory:
    messages = [_message_in(entry) for entry in entries if isinstance(entry, dict)]
    return read_record({"messages": [message for message in messages if message]})


FORMATS = [
    LogFormat("tau2-bench", lambda value: isinstance(value.get("simulations"), list), read_record, split=_simulations),
    LogFormat("messages", lambda value: any(key in value for key in _MESSAGE_LISTS), read_record),
    LogFormat("toolbench", lambda value: "answer_generation" in value, _read_toolbench),
    LogFormat(
        "messages",
        _is_session_entry,
        _read_session,
        run_id=lambda entry: str(first_of(entry, "session_id", "sessionId", "conversation_id") or ""),
    ),
    LogFormat("responses", lambda value: _request_of(value) is not None, _read_exchange),
]
