"""Codex's rollout files. Its `response_item` lines are the conversation, and `event_msg` lines repeat parts of it."""

import re
from collections.abc import Iterator

from nextstate.core.types import Action, Json, Trajectory
from nextstate.traces.documents import Item
from nextstate.traces.formats.base import LogFormat, decoded, first_of
from nextstate.traces.formats.conversation import Conversation, Speaker, arguments_of, text_of
from nextstate.traces.formats.parts import NOT_RUN
from nextstate.traces.formats.tools import read_tools

_LINE_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted", "world_state")
_SPEAKERS: dict[str, Speaker] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_TIMING = re.compile(r"\AWall time: [\d.]+ seconds\nOutput:\n?")
_REQUEST_AFTER_EDITOR_CONTEXT = "## My request for Codex:"
_EXIT_CODE = re.compile(r"(?:(?:Chunk ID|Wall time): .*\n)*(?:Exit code:|Process exited with code) (-?\d+)\n")
_INTERRUPTED = re.compile(r"(?:Wall time: .*\n)?aborted(?: by user(?: after [\d.]+s)?)?")
_DENIALS = ("exec command rejected by user", "patch rejected by user")


def _is_line(value: dict[str, Json]) -> bool:
    return isinstance(value.get("payload"), dict) and (
        value.get("type") in _LINE_TYPES or value.keys() >= {"ordinal", "timestamp", "type"}
    )


def _sessions(lines: list[Item]) -> Iterator[Item]:
    """Cuts rollouts that were joined into one file. A fork opens with two headers, its own and its parent's."""
    session: list[Item] = []
    ids: set[str] = set()
    for line in lines:
        if line.value["type"] == "session_meta":
            id = str(line.value["payload"].get("id"))
            if id not in ids and any(earlier.value["type"] == "response_item" for earlier in session):
                yield Item(session, session[0].place)
                session, ids = [], set()
            ids.add(id)
        session.append(line)
    yield Item(session, session[0].place)


def _full_name(namespace: Json, name: str) -> str:
    return f"{namespace.removesuffix('__')}__{name}" if namespace else name


def _mcp_call_in(line: dict[str, Json]) -> dict[str, Json] | None:
    """Returns the MCP call that an event reports as finished. Only there does a rollout say whether one failed."""
    event = line["payload"] if line["type"] == "event_msg" else {}
    if event.get("type") == "mcp_tool_call_end":
        outcome = {"result": first_of(event["result"], "Ok"), "error": first_of(event["result"], "Err")}
        return {"id": event["call_id"], **(event.get("invocation") or {}), **outcome}
    is_finished = event.get("type") == "item_completed" and first_of(event.get("item"), "type") == "McpToolCall"
    return event["item"] if is_finished else None


def _mcp_reply(call: dict[str, Json]) -> tuple[Json, bool]:
    result, error = call.get("result"), call.get("error")
    if result is None:
        return first_of(error, "message") or error, True
    return result.get("content") or first_of(result, "structuredContent") or "", bool(result.get("isError"))


def _command_in(line: dict[str, Json]) -> dict[str, Json] | None:
    """Returns the shell command that an event reports as finished."""
    event = line["payload"] if line["type"] == "event_msg" else {}
    if event.get("type") == "exec_command_end":
        return event | {"id": event.get("call_id")}
    is_finished = event.get("type") == "item_completed" and first_of(event.get("item"), "type") == "CommandExecution"
    return event["item"] if is_finished else None


def _has_failed(output: str) -> bool | None:
    """Reads the outcome that Codex puts around what a command or a script printed. It is None if there is none."""
    if header := _EXIT_CODE.match(output):
        return header[1] != "0"
    if output.startswith("Script failed\n"):
        return True
    if output.startswith('{"output":'):  # Earlier versions wrote JSON.
        exit_code = first_of(first_of(decoded(output), "metadata"), "exit_code")
        return None if exit_code is None else exit_code != 0
    return None


def _why_not_run(output: Json) -> str:
    if output in _DENIALS:
        return NOT_RUN["denied"]
    return NOT_RUN["interrupted"] if isinstance(output, str) and _INTERRUPTED.fullmatch(output) else ""


def _output_of(item: dict[str, Json], call_name: str) -> tuple[Json, bool | None]:
    if item["type"] == "tool_search_output":
        return item.get("tools"), False
    output = item.get("output")
    if isinstance(output, dict) and "content" in output:
        return output["content"], output.get("success") is False or _has_failed(text_of(output["content"]))
    if call_name.startswith("mcp__"):
        text = _TIMING.sub("", text_of(output))
        blocks = decoded(text)
        is_blocks = isinstance(blocks, list) and all(first_of(block, "type") == "text" for block in blocks)
        return blocks if blocks and is_blocks else text, None
    return output, _has_failed(text_of(output))


def _definitions(tools: Json, namespace: Json = None) -> Iterator[Json]:
    for tool in tools or []:
        if tool.get("type") == "namespace":
            yield from _definitions(tool.get("tools"), tool["name"])
        elif "name" in tool:
            yield tool | {"name": _full_name(tool.get("namespace") or namespace, tool["name"])}


def _request_in(event: dict[str, Json]) -> str:
    """Returns what the user typed, if the event reports that. The conversation has the harness's messages too."""
    if event.get("type") == "user_message":
        return text_of(event.get("message"))
    if first_of(event.get("item"), "type") == "UserMessage":
        return _text_in(event["item"])
    return ""


def _text_in(message: dict[str, Json]) -> str:
    content = message.get("content") or []
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content if "text" in part)


class _RolloutReader:
    def __init__(self, lines: list[Item]) -> None:
        self._lines = lines
        self._conversation = Conversation()
        self._mcp_calls = {call["id"]: call for line in lines if (call := _mcp_call_in(line.value))}
        self._call_ids = {line.value["payload"].get("call_id") for line in lines if _is_item(line.value)}
        self._names: dict[Json, str] = {}
        self._answered: set[Json] = set()
        self._declared: list[Json] = []

    def read(self) -> Trajectory:
        task = ""
        for line in self._lines:
            self._conversation.at(line.place)
            payload = line.value["payload"]
            if line.value["type"] == "session_meta":
                self._declared += _definitions(payload.get("dynamic_tools"))
            elif _is_item(line.value):
                self._read_item(payload, line.place)
            elif (call := _mcp_call_in(line.value)) and call["id"] not in self._call_ids:
                # A script that the model wrote made this call, so the conversation does not have it.
                reply, is_error = _mcp_reply(call)
                action = Action(f"mcp__{call['server']}__{call['tool']}", arguments_of(call.get("arguments")))
                self._conversation.turn(action, reply, is_error=is_error)
            elif line.value["type"] == "event_msg":
                task = task or _request_in(payload).rpartition(_REQUEST_AFTER_EDITOR_CONTEXT)[2].strip()
        self._answer_from_events()
        return self._conversation.trajectory(task=task, tools=read_tools(self._declared))

    def _answer_from_events(self) -> None:
        """Codex writes replies once all parallel calls are done, so a rollout that ends early has only their events."""
        commands = {command.get("id"): command for line in self._lines if (command := _command_in(line.value))}
        for id in self._names:
            if id in self._answered:
                continue
            command = commands.get(id, {})
            if id in self._mcp_calls:
                reply, is_error = _mcp_reply(self._mcp_calls[id])
                self._conversation.reply(reply, id, is_error=is_error)
            elif command.get("status") == "declined":
                self._conversation.not_run(id, NOT_RUN["denied"])
            elif (output := first_of(command, "aggregated_output")) is not None:
                self._conversation.reply(output, id, is_error=bool(command.get("exit_code")))

    def _read_item(self, item: dict[str, Json], place: str) -> None:
        kind = str(item.get("type"))
        id = first_of(item, "call_id", "id")
        if item.get("role") in _SPEAKERS:
            self._conversation.say(_SPEAKERS[item["role"]], _text_in(item))
        elif kind in ("web_search_call", "image_generation_call"):
            self._conversation.unpaired(f"{place}: a {kind} is left out: OpenAI ran it, and the rollout has no reply")
        elif kind.endswith("_call"):
            self._names[id] = _full_name(item.get("namespace"), item.get("name") or kind.removesuffix("_call"))
            arguments = {"input": item["input"]} if "input" in item else first_of(item, "arguments", "action")
            self._conversation.call(self._names[id], arguments, item.get("call_id"), other_ids=[item.get("id")])
        elif kind.endswith("_output"):
            self._read_output(item, id)
        self._declared += _definitions(item.get("tools"))

    def _read_output(self, item: dict[str, Json], id: Json) -> None:
        self._answered.add(id)
        if reason := _why_not_run(item.get("output")):
            self._conversation.not_run(item.get("call_id"), reason)
            return
        mcp_call = self._mcp_calls.get(id)
        reply, is_error = _mcp_reply(mcp_call) if mcp_call else _output_of(item, self._names.get(id, ""))
        self._conversation.reply(reply, item.get("call_id"), is_error=is_error)


def _is_item(line: dict[str, Json]) -> bool:
    return bool(line["type"] == "response_item")


FORMATS = [
    LogFormat("codex", _is_line, lambda lines: _RolloutReader(lines).read(), group=_sessions, marks=("payload",))
]
