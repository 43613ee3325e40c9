"""Finds the messages in the span of a model call."""

import re
from collections.abc import Callable
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.traces.formats.base import decoded, first_of
from nextstate.traces.formats.spelling import as_list
from nextstate.traces.formats.tracing.span import INPUT_KEYS, OUTPUT_KEYS, Event, Span

ADK_REQUEST = "gcp.vertex.agent.llm_request"
_MESSAGE_KEYS = ("messages", "contents", "input", "inputs", "prompt")
_ANSWER_KEYS = ("generations", "choices", "candidates", "output", "message")
_SYSTEM_KEYS = ("system", "instructions", "system_instruction")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_INDEXED_NAMES = {"tool_call": "", "message": "", "message_content": "", "contents": "content"}


class Exchange(NamedTuple):
    """What a model was sent, and what it answered."""

    sent: list[Json]
    answered: list[Json]


def messages_in(value: Json) -> list[Json]:
    """Returns the messages in a request, a list or a single message. Any other value has none."""
    value = decoded(value)
    if isinstance(value, list):
        is_pair = len(value) == 2 and value[0] in ("system", "user", "human", "assistant", "ai")
        if is_pair:
            return [{"role": value[0], "content": value[1]}]
        messages = []
        for part in value:
            if isinstance(part, dict) and "parts" in part:
                messages.append(part)
            elif not isinstance(part, str):
                messages += messages_in(part)
        return messages
    if not isinstance(value, dict) or is_definition(value):
        return []
    if _is_message(value):
        return [value]
    inner = first_of(value, *_MESSAGE_KEYS)
    messages = messages_in(inner) or _said("user", inner if isinstance(inner, str) else None)
    system = first_of(value, *_SYSTEM_KEYS) or first_of(value.get("config"), *_SYSTEM_KEYS)
    return _said("system", system) + messages if messages else []


def _is_message(value: dict[str, Json]) -> bool:
    if "role" in value or "parts" in value or "lc" in value:
        return True
    return isinstance(value.get("type"), str) and len(value) > 1


def is_definition(message: Json) -> bool:
    """Langfuse lists the tools that LangChain offered as if they were messages."""
    if first_of(message, "role") != "tool" or "tool_call_id" in message:
        return False
    return first_of(message.get("content"), "function", "input_schema") is not None


def _said(role: str, content: Json) -> list[Json]:
    return [{"role": role, "content": content}] if content else []


def _answer_in(value: Json) -> list[Json]:
    value = decoded(value)
    if isinstance(value, list):
        return [message for part in value if not isinstance(part, str) for message in _answer_in(part)]
    inner = first_of(value, *_ANSWER_KEYS)
    if inner is None and first_of(first_of(value, "content"), "parts"):
        inner = value["content"]
    if isinstance(inner, dict | list) and "role" not in value:
        return _answer_in(inner)
    return [value] if isinstance(value, dict) and _is_message(value) else []


def _from_gen_ai(span: Span) -> Exchange:
    sent = messages_in(span.get("gen_ai.input.messages"))
    return Exchange(sent, _answer_in(span.get("gen_ai.output.messages")))


def _from_openinference(span: Span) -> Exchange:
    return Exchange(_indexed(span, "llm.input_messages."), _indexed(span, "llm.output_messages."))


def _from_traceloop(span: Span) -> Exchange:
    answered = [{"role": "assistant"} | message for message in _indexed(span, "gen_ai.completion.")]
    return Exchange(_indexed(span, "gen_ai.prompt."), answered)


def _indexed(span: Span, prefix: str) -> list[Json]:
    """Rebuilds the messages from attributes such as `llm.input_messages.0.message.role`."""
    tree: dict[str, Json] = {}
    for key, value in span.attributes.items():
        if not key.startswith(prefix) or not key[len(prefix) : len(prefix) + 1].isdecimal():
            continue
        names = [_INDEXED_NAMES.get(name, name) for name in key.removeprefix(prefix).split(".")]
        *path, last = filter(None, names)
        branch = tree
        for name in path:
            if not isinstance(branch.get(name), dict):
                branch[name] = {}
            branch = branch[name]
        if not isinstance(value, dict | list) or last in ("content", "arguments"):
            branch.setdefault(last, value)
    return _with_lists(tree) or []


def _with_lists(tree: Json) -> Json:
    if not isinstance(tree, dict):
        return tree
    if tree and all(key.isdecimal() for key in tree):
        return [_with_lists(tree[key]) for key in sorted(tree, key=int)]
    return {key: _with_lists(part) for key, part in tree.items()}


def _from_events(span: Span) -> Exchange:
    # Pydantic AI's first instrumentation lists the events in an attribute.
    listed = as_list(decoded(span.get("events", "all_messages_events")))
    events = span.events or [Event(str(entry.get("event.name")), entry) for entry in listed if isinstance(entry, dict)]
    exchange = Exchange([], [])
    for event in events:
        body = decoded(event.attributes.get("gen_ai.event.content")) or event.attributes
        if named := _MESSAGE_EVENT.fullmatch(event.name):
            exchange.sent.append({"role": named[1]} | body | {"content": _blocks_or_text(body.get("content"))})
        elif event.name == "gen_ai.choice":
            message = decoded(body.get("message"))
            message = message if first_of(message, "role", "tool_calls") else {"content": message}
            exchange.answered.append({"role": "assistant"} | message)
    return exchange


def _blocks_or_text(content: Json) -> Json:
    blocks = decoded(content)
    has_blocks = isinstance(blocks, list) and any(first_of(block, "text", "toolUse", "toolResult") for block in blocks)
    return blocks if has_blocks else content


def _from_vercel(span: Span) -> Exchange:
    calls = decoded(span.get("ai.response.toolCalls"))
    answered = (
        [{"role": "assistant", "tool_calls": calls}] if calls else _said("assistant", span.get("ai.response.text"))
    )
    return Exchange(messages_in(span.get("ai.prompt.messages")), answered)


def _from_adk(span: Span) -> Exchange:
    return Exchange(messages_in(span.get(ADK_REQUEST)), _answer_in(span.get("gcp.vertex.agent.llm_response")))


def _from_input(span: Span) -> Exchange:
    sent = span.get(*INPUT_KEYS, "gen_ai.prompt", "request_data") if span.kind == "model" else None
    if sent is None:
        return Exchange([], [])
    return Exchange(messages_in(sent), _answer_in(span.get(*OUTPUT_KEYS, "gen_ai.completion", "response_data")))


def from_final_state(span: Span) -> Exchange:
    """Reads the messages that an agent or a graph had when it ended."""
    messages = span.get("pydantic_ai.all_messages") or first_of(decoded(span.get(*OUTPUT_KEYS)), "messages")
    return Exchange(messages_in(messages), [])


CONVENTIONS: list[Callable[[Span], Exchange]] = [
    _from_gen_ai,
    _from_openinference,
    _from_traceloop,
    _from_events,
    _from_vercel,
    _from_adk,
    _from_input,
]
