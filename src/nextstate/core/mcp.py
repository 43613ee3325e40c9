"""What MCP sends, as actions and observations, and the names that keep several servers' tools apart."""

import re
from collections.abc import Mapping
from typing import Any

from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import compact, parse_or_text

READ_METHODS = {"resources/read": "resources", "prompts/get": "prompts", "completion/complete": "completions"}
"""The requests that become actions although they are not tool calls, each with the capability that offers it."""
LIST_METHODS = {
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}
"""The requests that describe a server, each with the key of its list."""
SIMULATOR_FAILURE = {"nextstate": "simulator failure"}
"""The `data` of the protocol error that a simulator sends when it has no answer."""
SERVER_NAME = re.compile(r"[A-Za-z0-9]+(?:[_-][A-Za-z0-9]+)*")
_QUALIFIED = re.compile(rf"mcp__({SERVER_NAME.pattern})__(.+)", re.S)
_TRANSPORT_KEYS = ("_meta", "resultType", "ttlMs", "cacheScope", "inputResponses", "requestState")


def qualified(server: str, tool: str) -> str:
    """Returns `mcp__SERVER__TOOL`, as coding agents write it in their logs. A server with no name adds nothing."""
    return f"mcp__{server}__{tool}" if server else tool


def plain_server_name(name: str) -> str:
    """Returns the name in a form that can stand in a tool's name and in a URL."""
    return re.sub(r"[_-]*[^A-Za-z0-9_-][^A-Za-z0-9]*|[_-]{2,}", "_", name).strip("_-") or "server"


def split_name(name: str) -> tuple[str, str]:
    """Returns the server, or "" if the name has none, and the name that the server itself uses."""
    found = _QUALIFIED.fullmatch(name) if name.startswith("mcp__") else None
    return (found[1], found[2]) if found else ("", name)


def server_of(name: str) -> str:
    return split_name(name)[0]


def are_apart(server: str, other: str) -> bool:
    """Whether these are two servers, which share no state. A tool of no server, such as a shell, may reach any."""
    return bool(server and other) and server != other


def is_tool(name: str) -> bool:
    """False for the reading of a resource and the like, which is not offered to an agent as a tool."""
    return split_name(name)[1] not in READ_METHODS


def action_from(method: str, params: Mapping[str, Json], server: str = "") -> Action:
    """Converts a `tools/call` request, or one of `READ_METHODS`."""
    if method == "tools/call":
        return Action(qualified(server, params["name"]), params.get("arguments") or {})
    # A prompt with empty arguments is the same request as one with none.
    given = {key: value for key, value in _without_transport_keys(params).items() if value != {}}
    return Action(qualified(server, method), given)


def observation_from(method: str, response: Mapping[str, Json]) -> Observation:
    """Converts a JSON-RPC response, which has either a `result` or an `error`."""
    if error := response.get("error"):
        return Observation(error["message"], is_error=True, error_code=error["code"])
    result = response["result"]
    if method != "tools/call":
        return Observation(compact(_without_transport_keys(result)))
    return with_blocks(result.get("content") or [], result.get("structuredContent"), bool(result.get("isError")))


def with_blocks(blocks: list[dict[str, Json]], structured: Json = None, is_error: bool = False) -> Observation:
    """Returns the observation with these content blocks. Its text is what a model that reads only text would see."""
    blocks = [{key: value for key, value in block.items() if value is not None} for block in blocks]
    if len(blocks) == 1 and blocks[0].keys() == {"type", "text"}:
        return Observation(blocks[0]["text"], structured, is_error)
    text = "\n".join(map(_block_text, blocks))
    if not blocks and structured not in (None, {"result": []}):
        text = compact(structured)
    return Observation(text, structured, is_error, blocks=blocks)


def _block_text(block: dict[str, Json]) -> str:
    content = block.get("resource") or block
    if isinstance(content.get("text"), str):
        return str(content["text"])
    return f"[{block.get('type')} {content['uri']}]" if "uri" in content else f"[{block.get('type')}]"


def is_binary(owner: Mapping[str, Any], key: str) -> bool:
    """Whether this field of a content block or a resource holds base64, and not text."""
    return (key == "blob" and "uri" in owner) or (key == "data" and owner.get("type") in ("image", "audio"))


def result_from(method: str, observation: Observation) -> Json:
    """The inverse of `observation_from`, for a reply that is not a protocol error."""
    if method != "tools/call":
        return parse_or_text(observation.text)
    blocks = [{"type": "text", "text": observation.text}] if observation.blocks is None else observation.blocks
    result = {"content": blocks, "isError": observation.is_error}
    if observation.structured is not None:
        result["structuredContent"] = observation.structured
    return result


def _without_transport_keys(fields: Mapping[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if key not in _TRANSPORT_KEYS and value is not None}
