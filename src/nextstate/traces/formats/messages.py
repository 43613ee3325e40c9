"""Logs that are lists of chat messages: OpenAI, Anthropic, tau-bench and tau2-bench."""

from collections.abc import Iterator
from typing import Literal

from nextstate.core.types import Json, Trajectory
from nextstate.core.values import is_number
from nextstate.traces.formats.base import BadRecord, Layout
from nextstate.traces.formats.conversation import Conversation, text_of
from nextstate.traces.formats.tools import decoded, first_of, read_tools

_MESSAGE_LISTS = ("messages", "traj")
_SPEAKERS: dict[str, Literal["system", "user", "assistant"]] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}


def read_messages(messages: Json, conversation: Conversation) -> None:
    if not isinstance(messages, list):
        raise BadRecord("its messages are not a list")
    for number, message in enumerate(messages, 1):
        if not isinstance(message, dict):
            raise BadRecord(f"message {number} is not an object")
        _read_message(message, conversation)


def _read_message(message: dict[str, Json], conversation: Conversation) -> None:
    role, content = message.get("role"), message.get("content")
    if isinstance(parallel := message.get("tool_messages"), list):
        read_messages(parallel, conversation)
    elif role in ("tool", "function"):
        conversation.reply(
            content,
            first_of(message, "tool_call_id", "id"),
            name=message.get("name"),
            is_error=first_of(message, "is_error", "error"),
        )
    elif speaker := _SPEAKERS.get(str(role)):
        conversation.next_message()
        for block in content if isinstance(content, list) else [content]:
            _read_block(block, speaker, conversation)
        for call in message.get("tool_calls") or filter(None, [message.get("function_call")]):
            function = first_of(call, "function") or call
            conversation.call(function.get("name"), first_of(function, "arguments", "args"), call.get("id"))


def _read_block(block: Json, speaker: Literal["system", "user", "assistant"], conversation: Conversation) -> None:
    kind = str(first_of(block, "type") or "")
    if kind.endswith("tool_use"):
        conversation.call(block.get("name"), block.get("input"), block.get("id"))
    elif kind.endswith("tool_result"):
        conversation.reply(block.get("content") or "", block.get("tool_use_id"), is_error=block.get("is_error"))
    else:
        conversation.say(speaker, text_of(first_of(block, "text") if isinstance(block, dict) else block))


def _read_record(record: Json) -> Trajectory:
    if not isinstance(record, dict):
        raise BadRecord("expected an object that holds messages")
    conversation = Conversation()
    conversation.say("system", text_of(record.get("system")))
    read_messages(decoded(first_of(record, *_MESSAGE_LISTS)), conversation)
    reward = first_of(record.get("reward_info") or record, "reward")
    task_id = first_of(record, "task_id", "instance_id")
    return conversation.trajectory(
        tools=read_tools(first_of(record, "tools", "functions")),
        task_id="" if task_id is None else str(task_id),
        reward=float(reward) if is_number(reward) else None,
    )


def _simulations(results: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    tools = first_of(first_of(results.get("info"), "environment_info"), "tool_defs")
    for number, simulation in enumerate(results["simulations"], 1):
        yield (
            f"simulation {number}",
            {"tools": tools} | simulation if isinstance(simulation, dict) else simulation,
        )


LAYOUTS = [
    Layout("tau2-bench", lambda value: isinstance(value.get("simulations"), list), _read_record, _simulations),
    Layout("messages", lambda value: any(key in value for key in _MESSAGE_LISTS), _read_record),
    Layout(
        "messages",
        lambda value: "role" in value,
        lambda messages: _read_record({"messages": messages}),
        run_of=lambda message: str(first_of(message, "session_id", "conversation_id") or ""),
    ),
]
