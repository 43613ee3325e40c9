"""The JSON-RPC messages between an MCP client and a server, from a cassette or from the recording proxy."""

from collections.abc import Iterator
from dataclasses import replace

from nextstate.core.mcp import LIST_METHODS, READ_METHODS, action_from, observation_from, qualified
from nextstate.core.types import Action, Json, Tool, Trajectory, Turn
from nextstate.traces.formats.base import LogFormat, decoded, first_of
from nextstate.traces.formats.conversation import arguments_of
from nextstate.traces.formats.tools import read_tools

_ACTION_METHODS = ("tools/call", *READ_METHODS)
_SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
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
        elif first_of(message.get("result"), "content") is not None:
            self._unpaired.append(f"the result with id {message.get('id')} has no call")

    def exchange(self, method: str, params: dict[str, Json], response: dict[str, Json]) -> None:
        """Takes a request together with its response."""
        result = response.get("result") or {}
        if method in ("initialize", "server/discover") and result:
            info = result.get("serverInfo") or first_of(result.get("_meta"), _SERVER_INFO_KEY)
            found = {"info": info, "instructions": result.get("instructions")}
            self._description |= {key: value for key, value in found.items() if value}
            self._description["capabilities"] = sorted(result.get("capabilities") or ())
        elif method == "tools/list":
            self.tools |= {tool.name: tool for tool in read_tools(result.get("tools"))}
            self._description["tools"] = list(self.tools)
        elif method in LIST_METHODS and result:
            key = LIST_METHODS[method]
            earlier = self._description.get(key, [])
            self._description[key] = earlier + [item for item in result.get(key) or () if item not in earlier]
        elif method in _ACTION_METHODS and _is_final(result) and (method != "tools/call" or "name" in params):
            action = action_from(method, params, self._server)
            action = Action(action.name, arguments_of(action.arguments))
            self._turns.append(Turn(action, observation_from(method, response)))

    def trajectory(self) -> Trajectory:
        unanswered = [text for request in self.pending.values() for text in _without_response(request)]
        return Trajectory(
            tuple(self._turns),
            tools=tuple(replace(tool, name=qualified(self._server, name)) for name, tool in self.tools.items()),
            servers={self._server: dict(self._description)} if self._description else {},
            unpaired=(*self._unpaired, *unanswered),
        )


def _is_final(result: dict[str, Json]) -> bool:
    """False for a result that asks the client for input, or that starts a task. Neither is yet the tool's reply."""
    return result.get("resultType", "complete") == "complete" and "task" not in result


def _without_response(request: dict[str, Json]) -> list[str]:
    if request["method"] not in _ACTION_METHODS:
        return []
    name = first_of(request.get("params"), "name", "uri")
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
    heads = [
        record[key][:3] if isinstance(record[key], list) else record[key] for key in _MESSAGE_KEYS if key in record
    ]
    return any(_messages_in(heads))


def _read_cassette(records: Json) -> Trajectory:
    session = McpSession()
    asked_by_server: set[Json] = set()
    for message in _messages_in(records):
        method = message.get("method")
        if message.get("id") is None:
            continue
        if method and method.startswith(("sampling/", "elicitation/", "roots/")):
            asked_by_server.add(message["id"])  # Each side numbers its own requests, so the ids may clash.
        elif method:
            session.request(message)
        elif message["id"] in asked_by_server:
            asked_by_server.remove(message["id"])
        else:
            session.response(message)
    return session.trajectory()


def _is_one_message(record: dict[str, Json]) -> bool:
    return not record.keys() & {"session", "interactions", "exchanges", "entries", "messages"} and _has_messages(record)


def _session_of(record: Json) -> str:
    return str(first_of(record, "session_id", "sessionId", "server") or "")


FORMATS = [
    LogFormat("mcp", _is_one_message, _read_cassette, run_id=_session_of),
    LogFormat("mcp", _has_messages, _read_cassette),
]
