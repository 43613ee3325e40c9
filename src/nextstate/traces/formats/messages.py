"""Logs that are lists of messages, in any API's or framework's spelling, and the files that wrap them."""

from collections.abc import Iterator

from nextstate.core.types import Action, Json, Trajectory
from nextstate.traces.formats.base import BadRecord, LogFormat, decoded, first_of
from nextstate.traces.formats.conversation import RAW_ARGUMENTS, Conversation, Speaker, text_of
from nextstate.traces.formats.inline import (
    MALFORMED_CALL,
    action_before,
    call_from,
    holds_action,
    json_values,
    tagged,
    tagged_calls,
)
from nextstate.traces.formats.parts import (
    ITEM_TYPES,
    LINK_KEYS,
    ToolPart,
    kind_of,
    listed_call,
    listed_result,
    tool_part,
)
from nextstate.traces.formats.spelling import as_list, fields_of, snake_case
from nextstate.traces.formats.tools import read_tools

_MESSAGE_LISTS = ("messages", "traj", "conversations", "conversation", "contents")
# These names are common in other logs, so they count only if they hold messages.
_OTHER_MESSAGE_LISTS = ("history", "chat_history", "message_history", "all_messages", "ui_messages", "new_items")
_SPEAKERS: dict[str, Speaker] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "ai", "model"), "assistant"),
}
_REPLYING_ROLES = ("tool", "function", "observation", "tool_response", "tool_result", "function_response", "ipython")
_CALLING_ROLES = ("function_call", "tool_call")
_LANGCHAIN_TYPES = ("system", "human", "ai", "tool")
_TOOL_LISTING_ITEMS = ("tool_search_output", "mcp_list_tools", "additional_tools")
_ITEMS = {*ITEM_TYPES, *_TOOL_LISTING_ITEMS, "reasoning"}


def is_pydantic_message(value: dict[str, Json]) -> bool:
    return value.get("kind") in ("request", "response") and isinstance(value.get("parts"), list)


def _plain_message(message: dict[str, Json]) -> dict[str, Json]:
    """Returns a message's fields, out of the object that a framework saves it in."""
    fields = fields_of(message)
    if "lc" in fields and "kwargs" in fields:  # LangChain's `dumpd`, whose id is the path of a class.
        return {"type": fields["id"][-1]} | fields_of(fields["kwargs"])
    if "role" not in fields and isinstance(fields.get("data"), dict):  # LangChain's `messages_to_dict`
        return fields_of(fields["data"] | {"type": fields.get("type")})
    if "raw_item" in fields:  # A run item of the OpenAI Agents SDK. An approval repeats the call that it is about.
        return {} if fields.get("type") == "tool_approval_item" else fields_of(fields["raw_item"])
    if is_pydantic_message(fields):
        return fields | {"role": "user" if fields["kind"] == "request" else "assistant"}
    if first_of(fields.get("content"), "parts") and _role_of(fields) not in _REPLYING_ROLES:
        # An ADK event. A partial one is a piece of a stream, which a later event has whole.
        role = fields.get("role") or ("user" if fields.get("author") == "user" else "model")
        return {} if fields.get("partial") else {"role": role, "parts": fields["content"]["parts"]}
    return fields


def _role_of(message: dict[str, Json]) -> str:
    role = snake_case(str(message.get("role") or first_of(message, "from", "type") or ""))
    if role in _SPEAKERS or role in _REPLYING_ROLES or role in _ITEMS:
        return role
    if message.get("tool_calls"):
        return "assistant"
    if not role and "parts" in message:
        return "user"  # Gemini's default.
    return role.removesuffix("_chunk").removesuffix("message").removesuffix("_")  # LangChain's class names.


def _content_of(message: dict[str, Json]) -> Json:
    # Where Vercel's messages have both, `content` is only the text of the parts.
    return message.get("parts") or message.get("content") or first_of(message, "value", "parts", "content")


def _texts_in(content: Json) -> list[str]:
    """Returns what is said in a string, a part or a list of these. Images and the like are left out."""
    texts = []
    for part in as_list(content):
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(text := first_of(part, "text"), str):
            texts.append(text)
        elif isinstance(part, dict) and (part.get("part_kind") or part.get("type")) in ("text", "user-prompt"):
            texts += _texts_in(part.get("content"))
    return texts


def _listed_calls(message: dict[str, Json]) -> list[ToolPart]:
    """Returns the calls that a message lists beside its content."""
    entries = as_list(decoded(message.get("tool_calls")) or None)
    if invalid := message.get("invalid_tool_calls"):
        entries = entries + [{"name": MALFORMED_CALL} | fields_of(entry) for entry in invalid]
    # Older versions of LangChain keep the provider's own fields under `additional_kwargs`.
    extra = message.get("additional_kwargs")
    entries = entries or as_list(message.get("function_call") or first_of(extra, "tool_calls", "function_call"))
    return [listed_call(entry) for entry in entries if entry]


class _MessageReader:
    def __init__(self) -> None:
        self.conversation = Conversation()
        self.declared: list[Json] = []
        self._agent_said = ""  # The previous message, if it was the agent's and may hold an action as text.
        self._acts_in_text = False
        self._written_actions: list[int] = []  # The messages that seem to hold an action, and have no result yet.
        self._number = 0
        self._instructions = ""
        self._calls_have_ids = False

    def read(self, messages: Json) -> None:
        if not isinstance(messages, list):
            raise BadRecord("its messages are not a list")
        for number, message in enumerate(messages, 1):
            if not isinstance(message, dict):
                raise BadRecord(f"message {number} is not an object")
            self._number = number
            self.conversation.at(f"message {number}")
            self._read_message(_plain_message(message))
        # A fenced command is only an example in a run where none got a result.
        if self._acts_in_text:
            for number in self._written_actions:
                self.conversation.unpaired(f"message {number}: the action in its text is left out: it has no result")

    def _read_message(self, message: dict[str, Json]) -> None:
        role, content = _role_of(message), _content_of(message)
        if role in _TOOL_LISTING_ITEMS:
            self.declared += as_list(message.get("tools"))
        if speaker := _SPEAKERS.get(role):
            self._read_speech(speaker, message, content)
        elif "tool_messages" in message:
            for inner in message["tool_messages"]:
                self._read_message(_plain_message(inner))
        elif role in _REPLYING_ROLES:
            self._read_reply(message, content)
        elif role in _CALLING_ROLES and "name" not in message:
            self.conversation.next_message()
            for call in as_list(decoded(content)):
                self._read_written_call(call)
        elif part := tool_part({"type": role} | message) or listed_result(message):
            self._add(part)

    def _read_written_call(self, call: Json) -> None:
        action = call_from(call) or Action(MALFORMED_CALL, {RAW_ARGUMENTS: call})
        self._add(ToolPart(action.name, as_list(first_of(call, "id")), is_call=True, arguments=action.arguments))

    def _add(self, part: ToolPart) -> None:
        id, *other_ids = part.ids or [None]
        if part.is_call:
            self._calls_have_ids = any(part.ids)
            self.conversation.call(part.name, part.arguments, id, other_ids=other_ids)
        if part.not_run:
            self.conversation.not_run(id, part.not_run)
        elif part.is_result:
            # Where calls have no ids either, as in chat templates, order is how the format pairs them.
            in_order = part.in_order or not self._calls_have_ids
            self.conversation.reply(
                part.result, id, name=part.name, is_error=part.is_error, other_ids=other_ids, in_order=in_order
            )

    def _read_reply(self, message: dict[str, Json], content: Json) -> None:
        ids = as_list(first_of(message, *LINK_KEYS, "tool_call_ids"))
        results = message.get("tool_results") or content
        may_hold_results = isinstance(results, list) or (isinstance(results, dict) and not ids)
        if may_hold_results and self._read_results(results, needs_types=bool(ids)):
            return
        is_error = first_of(message, "is_error", "error")
        if message.get("status") in ("error", "success"):
            is_error = message["status"] == "error"
        if content is None:
            content = first_of(message, "output", "result", "response")
        is_tagged = isinstance(content, str) and content.lstrip().startswith("<tool_response>")
        ids = ids or as_list(message.get("id"))
        name = first_of(message, "name", "tool_name")
        for result in tagged(content, "tool_response") if is_tagged else [content]:
            self._add(ToolPart(name, ids, is_result=True, result=result, is_error=is_error, in_order=is_tagged))

    def _read_results(self, content: Json, *, needs_types: bool) -> bool:
        """Reads a tool's message if it is a list of results, and returns whether it was."""
        is_list_of_results = False
        for block in as_list(content):
            fields = fields_of(block)
            part = tool_part(fields)
            if part is None and not needs_types:
                part = listed_result(block)
            if part and not part.is_call:
                self._add(part)
                is_list_of_results = True
            elif kind_of(fields) == "tool_approval_response":
                is_list_of_results = True
        return is_list_of_results

    def _read_speech(self, speaker: Speaker, message: dict[str, Json], content: Json) -> None:
        self.conversation.next_message()
        if isinstance(instructions := message.get("instructions"), str) and instructions != self._instructions:
            self._instructions = instructions
            self.conversation.say("system", instructions)
        listed = _listed_calls(message)
        blocks = as_list(content)
        if "tool_invocations" in message and not any(first_of(block, "toolInvocation") for block in blocks):
            blocks = blocks + [{"toolInvocation": invocation} for invocation in message["tool_invocations"]]
        texts: list[str] = []
        for block in blocks:
            if isinstance(block, str):
                texts.append(block)
                continue
            fields = fields_of(block)
            if part := tool_part(fields):
                # LangChain lists a call, and keeps the provider's block for it too.
                if part.is_call and any(id in call.ids for call in listed for id in part.ids):
                    continue
                if part.is_call:
                    self.conversation.say(speaker, "\n".join(texts))
                    texts.clear()
                self._add(part)
            elif fields.get("part_kind") == "system-prompt":
                self.conversation.say("system", text_of(fields.get("content")))
            else:
                texts += _texts_in(block)
        self._read_text(speaker, "\n".join(texts), has_calls=bool(listed))
        for call in listed:
            self._add(call)

    def _read_text(self, speaker: Speaker, text: str, *, has_calls: bool) -> None:
        said = self._agent_said
        self._agent_said = text if speaker == "assistant" and not has_calls else ""
        if self._agent_said and holds_action(text):
            self._written_actions.append(self._number)
        if speaker == "assistant" and "<tool_call>" in text and not has_calls:
            self.conversation.say(speaker, text.partition("<tool_call>")[0])
            for action in tagged_calls(text):
                self._add(ToolPart(action.name, [], is_call=True, arguments=action.arguments))
        elif speaker == "user" and text.lstrip().startswith("<tool_response>"):
            self._read_reply({}, text)
        elif speaker == "user" and said and (inline := action_before(said, text)):
            self.conversation.turn(inline, text)
            self._acts_in_text = True
            if holds_action(said):
                self._written_actions.pop()
        else:
            self.conversation.say(speaker, text)
            if speaker != "assistant" and "<tools>" in text:
                self.declared += (value for part in tagged(text, "tools") for value in json_values(part))


def read_record(record: Json) -> Trajectory:
    """Reads an object that holds a list of messages, and perhaps a system prompt and tool definitions."""
    if not isinstance(record, dict):
        raise BadRecord("expected an object that holds messages")
    fields = fields_of(record)
    settings = fields_of(fields.get("config")) | fields  # The Gemini SDK has these under `config`.
    reader = _MessageReader()
    system = first_of(fields, "system", "instructions") or settings.get("system_instruction")
    reader.conversation.say("system", "\n".join(_texts_in(first_of(system, "parts") or system)) or text_of(system))
    reader.read(decoded(first_of(fields, *_MESSAGE_LISTS, *_OTHER_MESSAGE_LISTS)))
    definitions = first_of(fields, "tools", "functions") or first_of(fields.get("tool_config"), "tools")
    tools = read_tools(definitions or settings.get("tools")) + read_tools(reader.declared)
    return reader.conversation.trajectory(
        tools=tuple({tool.name: tool for tool in tools}.values()),
        task_id=first_of(fields, "task_id", "instance_id"),
        reward=first_of(fields.get("reward_info") or fields, "reward"),
    )


def _simulations(results: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    tools = first_of(first_of(results.get("info"), "environment_info"), "tool_defs")
    for number, simulation in enumerate(results["simulations"], 1):
        yield f"simulation {number}", {"tools": tools} | simulation if isinstance(simulation, dict) else simulation


def _request_of(record: dict[str, Json]) -> Json:
    request = first_of(record, "responses_create_params", "request", "body") or record
    has_items = isinstance(first_of(request, "input"), list) or isinstance(first_of(request, "output"), list)
    has_messages = first_of(request, "messages", "contents") is not None
    is_request = has_items or has_messages or "responses_create_params" in record
    return request if isinstance(request, dict) and is_request else None


def user_input(sent: Json) -> list[Json]:
    """Returns the messages of an input, which may be just the user's text."""
    return [{"role": "user", "content": sent}] if isinstance(sent, str) else as_list(sent)


def _messages_answered(response: Json) -> list[Json]:
    output = first_of(response, "output")
    if isinstance(output, list):
        return output
    if choices := as_list(first_of(response, "choices", "candidates")):
        message = first_of(choices[0], "message", "content")
    else:
        message = response if first_of(response, "role") else first_of(output, "message")
    return [message] if isinstance(message, dict) else []


def read_exchange(record: dict[str, Json]) -> Trajectory:
    """Reads an API request, with or without its response."""
    request = _request_of(record)
    sent = user_input(first_of(request, "input", "messages", "contents"))
    answered = _messages_answered(record.get("response") or record)
    return read_record(record | request | {"messages": sent + answered})


def _read_toolbench(record: dict[str, Json]) -> Trajectory:
    answer = record["answer_generation"]
    prefixes = answer.get("train_messages") or [[]]
    return read_record({"messages": prefixes[-1], "tools": answer.get("function")})


def _message_in(entry: dict[str, Json]) -> Json:
    """Returns the message in one line of a session file, or None for another kind of event."""
    inner = first_of(entry, "message", "payload")
    if isinstance(inner, dict):
        return inner if "role" in inner or str(inner.get("type")) in _ITEMS else None
    kind = str(entry.get("type"))
    is_message = (
        "role" in entry
        or kind in _ITEMS
        or entry.keys() >= {"from", "value"}
        or first_of(entry.get("data"), "content") is not None
        or first_of(entry.get("kwargs"), "content") is not None
        or first_of(entry, "raw_item", "rawItem") is not None
        or (kind in _LANGCHAIN_TYPES and "content" in entry and "sessionId" not in entry)
        or is_pydantic_message(entry)
    )
    return entry if is_message else None


def _is_session_entry(entry: dict[str, Json]) -> bool:
    return bool(_message_in(entry)) or (
        "type" in entry and any(key in entry for key in ("sessionId", "leafUuid", "payload", "messageId"))
    )


def _read_session(entries: list[Json]) -> Trajectory:
    # An entry that is no message stays in the list as an empty one, so that the messages keep their numbers.
    messages = [_message_in(entry) if isinstance(entry, dict) else None for entry in entries]
    return read_record({"messages": [message or {} for message in messages]})


def _has_other_message_list(record: dict[str, Json]) -> bool:
    listed = first_of(fields_of(record), *_OTHER_MESSAGE_LISTS)
    return isinstance(listed, list) and any(isinstance(entry, dict) and _message_in(entry) for entry in listed[:3])


FORMATS = [
    LogFormat(
        "tau2-bench",
        lambda value: isinstance(value.get("simulations"), list),
        read_record,
        split=_simulations,
        marks=("simulations",),
    ),
    LogFormat("messages", lambda value: any(key in value for key in _MESSAGE_LISTS), read_record, marks=_MESSAGE_LISTS),
    LogFormat("toolbench", lambda value: "answer_generation" in value, _read_toolbench, marks=("answer_generation",)),
    LogFormat(
        "messages",
        _is_session_entry,
        _read_session,
        run_id=lambda entry: str(first_of(entry, "session_id", "sessionId", "conversation_id") or ""),
    ),
    LogFormat("responses", lambda value: _request_of(value) is not None, read_exchange),
    LogFormat("messages", _has_other_message_list, read_record),
]
