"""The JSON-RPC messages between an MCP client and a server, from a cassette or from the recording proxy."""

from collections.abc import Iterator
from dataclasses import replace

from nextstate.core.mcp import LIST_METHODS, READ_METHODS, action_from, observation_from, plain_server_name, qualified
from nextstate.core.types import Action, Json, Tool, Trajectory, Turn
from nextstate.traces.formats.base import LogFormat, decoded, first_of
from nextstate.traces.formats.conversation import arguments_of
from nextstate.traces.formats.tools import read_tools

_ACTION_METHODS = ("tools/call", *READ_METHODS)
_SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
_HEADER_MISMATCH = -32020
_REPLY_KEYS = ("content", "contents", "messages", "completion")
_CLIENT_METHODS = ("sampling/", "elicitation/", "roots/", "ping")
"""What a server may ask of its client."""
_CLIENT_RESULT_KEYS = ("model", "action", "roots")
_CALL_KEYS = {"tool", "tool_name", "name", "arguments", "args"}
_LIST_KEYS = {"session", "interactions", "exchanges", "entries", "messages"}
_MAX_DEPTH = 4
_MESSAGE_KEYS = (
    "session",
    "initialize_request",
    "initialize_response",
    "interactions",
    "exchanges",
    "entries",
    "messages",
    "request",
    "response",
    "message",
    "payload",
    "data",
)
"""Where cassettes keep their messages. A request's key comes before that of its response."""


class McpSession:
    """Matches responses to requests, and collects the turns, the tools and the server's description."""

    def __init__(self, server: str = "") -> None:
        """The names of the tools begin with `server`, if it is given."""
        self._server = server
        self.pending: dict[Json, dict[str, Json]] = {}
        self.tools: dict[str, Tool] = {}
        self._description: dict[str, Json] = {}
        self._next_cursors: dict[str, str | None] = {}
        self._tasks: dict[str, dict[str, Json]] = {}
        """The parameters of each call that runs as a task, by the task's id."""
        self._turns: list[Turn] = []
        self._unpaired: list[str] = []

    def request(self, message: dict[str, Json]) -> None:
        """Takes a request of the client's."""
        if replaced := self.pending.get(message["id"]):
            self._unpaired += _without_response(replaced)
        self.pending[message["id"]] = message

    def response(self, message: dict[str, Json]) -> None:
        """Takes a response of the server's."""
        request = self.pending.pop(message.get("id"), None)
        if request:
            self.exchange(request["method"], request.get("params") or {}, message)
        elif message.get("error") or first_of(message.get("result"), *_REPLY_KEYS) is not None:
            self._unpaired.append(f"the result with id {message.get('id')} has no call")

    def exchange(self, method: str, params: dict[str, Json], response: dict[str, Json]) -> None:
        """Takes a request together with its response."""
        result = response.get("result") or {}
        if method in ("initialize", "server/discover") and result:
            info = result.get("serverInfo") or first_of(result.get("_meta"), _SERVER_INFO_KEY)
            found = {"info": info, "instructions": result.get("instructions")}
            self._description |= {key: value for key, value in found.items() if value}
            self._description["capabilities"] = _names_of(result.get("capabilities") or {})
        elif method == "tools/list":
            self.tools |= {tool.name: tool for tool in read_tools(result.get("tools"))}
            self._description["tools"] = list(self.tools)
        elif method in LIST_METHODS and result:
            self._note_page(LIST_METHODS[method], params.get("cursor"), result)
        elif method == "tasks/result" and params.get("taskId") in self._tasks:
            self._note_turn("tools/call", self._tasks.pop(params["taskId"]), response)
        elif method == "tools/call" and "task" in result:
            self._tasks[result["task"]["taskId"]] = params
        elif method in _ACTION_METHODS:
            self._note_turn(method, params, response)

    def _note_page(self, key: str, cursor: str | None, page: dict[str, Json]) -> None:
        """Keeps only the first listing, because a later one may show what this session's own writes made."""
        if key not in self._description or (cursor and cursor == self._next_cursors[key]):
            self._description[key] = self._description.get(key, []) + (page.get(key) or [])
            self._next_cursors[key] = page.get("nextCursor")

    def _note_turn(self, method: str, params: dict[str, Json], response: dict[str, Json]) -> None:
        kind = first_of(response.get("result"), "resultType") or "complete"
        if kind == "input_required" or first_of(response.get("error"), "code") == _HEADER_MISMATCH:
            return  # The client sends this request again, with what was missing.
        has_reply = response.get("error") or isinstance(response.get("result"), dict)
        if kind != "complete" or not has_reply or (method == "tools/call" and "name" not in params):
            self._unpaired.append(f'the call "{_subject_of(params)}" has no result')
            return
        action = action_from(method, params, self._server)
        action = Action(action.name, arguments_of(action.arguments))
        self._turns.append(Turn(action, observation_from(method, response)))

    def trajectory(self) -> Trajectory:
        unanswered = [text for request in self.pending.values() for text in _without_response(request)]
        unanswered += [f'the task "{_subject_of(params)}" has no result' for params in self._tasks.values()]
        return Trajectory(
            tuple(self._turns),
            tools=tuple(replace(tool, name=qualified(self._server, name)) for name, tool in self.tools.items()),
            servers={self._server: dict(self._description)} if self._description else {},
            unpaired=(*self._unpaired, *unanswered),
        )


def _names_of(capabilities: dict[str, Json]) -> list[str]:
    names = sorted(capabilities)
    if first_of(capabilities.get("resources"), "subscribe"):
        names.append("subscriptions")
    return names


def _subject_of(params: Json) -> str:
    return str(first_of(params, "name", "uri") or "")


def _without_response(request: dict[str, Json]) -> list[str]:
    if request["method"] not in _ACTION_METHODS:
        return []
    name = _subject_of(request.get("params"))
    return [f'the call "{name}" with id {request["id"]} has no result']


def _messages_in(value: Json, depth: int = 0) -> Iterator[dict[str, Json]]:
    if isinstance(value, str) and '"jsonrpc"' in value[:200]:
        value = decoded(value)
    if isinstance(value, dict) and "jsonrpc" in value:
        yield value
    elif isinstance(value, dict) and depth < _MAX_DEPTH:
        for key in _MESSAGE_KEYS:
            if key in value:
                yield from _messages_in(value[key], depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _messages_in(item, depth)


def _has_messages(record: dict[str, Json]) -> bool:
    """Looks only at the start of each list, so that a long log of another format costs little."""
    if "jsonrpc" in record:
        return True
    if record.keys() & _CALL_KEYS and not record.keys() & {"request", *_LIST_KEYS}:
        return False  # This is a row of calls, and its tool answers in JSON-RPC.
    values = [record[key] for key in _MESSAGE_KEYS if key in record]
    return any(_messages_in([value[:5] if isinstance(value, list) else value for value in values]))


def _read_cassette(records: Json) -> Trajectory:
    """Each side numbers its own requests, so the client's responses have to be told from the server's."""
    session = McpSession(_server_in(records[0] if isinstance(records, list) else records))
    asked_of_client: set[Json] = set()
    for message in _messages_in(records):
        id, method = message.get("id"), message.get("method")
        if id is None:
            continue
        if method and method.startswith(_CLIENT_METHODS):
            asked_of_client.add(id)
        elif method:
            session.request(message)
        elif id in asked_of_client and _may_be_from_client(message):
            asked_of_client.remove(id)
        else:
            session.response(message)
    return session.trajectory()


def _may_be_from_client(response: dict[str, Json]) -> bool:
    result = response.get("result")
    return not result or first_of(result, *_CLIENT_RESULT_KEYS) is not None


def _server_in(record: Json) -> str:
    """Returns the name by which a log of several servers tells this one from the others, or ""."""
    name = first_of(record, "server") or first_of(first_of(record, "metadata"), "endpoint_id")
    return plain_server_name(name) if name and isinstance(name, str) else ""


def _is_one_message(record: dict[str, Json]) -> bool:
    return not record.keys() & _LIST_KEYS and _has_messages(record)


def _session_of(record: Json) -> str:
    return f"{first_of(record, 'session_id', 'sessionId')} {_server_in(record)}"


_MARKS = ("jsonrpc", *_MESSAGE_KEYS)
FORMATS = [
    LogFormat("mcp", _is_one_message, _read_cassette, run_id=_session_of, marks=_MARKS),
    LogFormat("mcp", _has_messages, _read_cassette, marks=_MARKS),
]
