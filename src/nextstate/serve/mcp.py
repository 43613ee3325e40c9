"""Any environment as an MCP server."""

import contextlib
import functools
import logging
from collections.abc import AsyncIterator, Mapping
from typing import Any

import mcp
import pydantic
from mcp.server import Server
from mcp.server.stdio import stdio_server

from nextstate.core.errors import SimulatorError
from nextstate.core.mcp import (
    LIST_METHODS,
    READ_METHODS,
    SIMULATOR_FAILURE,
    action_from,
    is_tool,
    result_from,
    split_name,
)
from nextstate.core.patterns import matches_any_name
from nextstate.core.types import Json, Observation, Tool
from nextstate.serve.episodes import Episodes, Expired, Overloaded, Running

Servers = Mapping[str, Mapping[str, Json]]
"""What each of a world's servers says about itself, by name. A world's only server has the name ""."""

_REFUSED = -32000
_log = logging.getLogger(__name__)
# MCP has no reset, so an environment that starts with a screen needs another way to show it.
_CURRENT_OBSERVATION = Tool("current_observation", "See the first screen, or the latest observation. Takes no step.")
_RESULTS: dict[str, Any] = {
    "resources/list": mcp.types.ListResourcesResult,
    "resources/templates/list": mcp.types.ListResourceTemplatesResult,
    "prompts/list": mcp.types.ListPromptsResult,
    "resources/read": mcp.types.ReadResourceResult,
    "prompts/get": mcp.types.GetPromptResult,
    "completion/complete": mcp.types.CompleteResult,
}
_READ_PARAMETERS: dict[str, Any] = {
    "resources/read": mcp.types.ReadResourceRequestParams,
    "prompts/get": mcp.types.GetPromptRequestParams,
    "completion/complete": mcp.types.CompleteRequestParams,
}


def mcp_server(episodes: Episodes, servers: Servers | None = None, name: str = "") -> Server[Any]:
    """Returns the server with this name. With no name, it has every tool under the name that the world gives it."""
    servers = servers or {}
    description = servers.get(name, {})
    handlers = _Handlers(episodes, name, description)
    shown = [description] if name else servers.values()
    info = description.get("info", {})
    server: Server[Any] = Server(
        info.get("name", name or "nextstate"),
        version=info.get("version", ""),
        title=info.get("title"),
        instructions="\n\n".join(part["instructions"] for part in shown if "instructions" in part) or None,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
    )
    # Otherwise the SDK lists every tool before each call, to check headers that we do not use, and makes a span of it.
    server.get_tool_input_schema = lambda _: None
    server.middleware.clear()
    capabilities = description.get("capabilities", ())
    for method in LIST_METHODS:
        if method.partition("/")[0] in capabilities:
            handler = functools.partial(handlers.list_described, method)
            server.add_request_handler(method, mcp.types.PaginatedRequestParams, handler)
    for method, capability in READ_METHODS.items():
        if capability in capabilities:
            server.add_request_handler(method, _READ_PARAMETERS[method], functools.partial(handlers.read, method))
    if "subscriptions" in capabilities:
        server.add_request_handler("resources/subscribe", mcp.types.SubscribeRequestParams, _accept)
        server.add_request_handler("resources/unsubscribe", mcp.types.UnsubscribeRequestParams, _accept)
    if "logging" in capabilities:
        server.add_request_handler("logging/setLevel", mcp.types.SetLevelRequestParams, _accept)
    return server


class _Handlers:
    def __init__(self, episodes: Episodes, name: str, description: Mapping[str, Json]) -> None:
        self._episodes = episodes
        self._name = name
        self._description = description

    @contextlib.asynccontextmanager
    async def _episode(self, context: Any) -> AsyncIterator[Running]:
        try:
            async with self._episodes.using(*_key_and_seed(context)) as episode:
                yield episode
        except SimulatorError as error:
            # This is a protocol error, because the agent would take a tool's error for the environment's answer.
            _log.warning("Simulator failure, so the episode is invalid: %s", error)
            raise _simulator_failure(str(error)) from error
        except (Overloaded, Expired) as error:
            raise mcp.MCPError(_REFUSED, str(error)) from None

    async def list_tools(self, context: Any, params: Any) -> Json:
        definitions = []
        async with self._episode(context) as episode:
            for tool in episode.environment.tools:
                server, own_name = split_name(tool.name)
                if _is_offered(tool.name, context) and self._name in ("", server):
                    definitions.append(_definition(own_name if self._name else tool.name, tool))
        positions = {name: number for number, name in enumerate(self._description.get("tools", ()))}
        definitions.sort(key=lambda tool: positions.get(tool.name, len(positions)))
        if episode.start.text:
            definitions.append(_definition(_CURRENT_OBSERVATION.name, _CURRENT_OBSERVATION))
        return mcp.types.ListToolsResult(tools=definitions)

    async def call_tool(self, context: Any, params: mcp.types.CallToolRequestParams) -> Json:
        action = action_from("tools/call", {"name": params.name, "arguments": params.arguments}, self._name)
        only_looks = params.name == _CURRENT_OBSERVATION.name
        if not (only_looks or _is_offered(action.name, context)) or not is_tool(action.name):
            raise mcp.MCPError(mcp.types.INVALID_PARAMS, f"Unknown tool: {params.name}")
        async with self._episode(context) as episode:
            if not (only_looks and episode.start.text):
                episode.latest = await episode.environment.step(action)
        reply = episode.latest
        if reply.error_code is not None:
            raise mcp.MCPError(reply.error_code, reply.text)
        try:
            return mcp.types.CallToolResult.model_validate(result_from("tools/call", reply) | _source_of(reply))
        except pydantic.ValidationError:
            raise _simulator_failure(f"The reply of {params.name} has a content block that is not valid.") from None

    async def read(self, method: str, context: Any, params: Any) -> Json:
        """Answers one of `READ_METHODS`. These have no `isError`, so every error is a protocol error."""
        action = action_from(method, params.model_dump(by_alias=True, exclude_none=True, mode="json"), self._name)
        async with self._episode(context) as episode:
            reply = await episode.environment.step(action)
        result = result_from(method, reply)
        if isinstance(result, dict) and not reply.is_error:
            with contextlib.suppress(pydantic.ValidationError):
                return _RESULTS[method].model_validate(result | _source_of(reply))
        if not reply.is_error and reply.source != "fault":
            raise _simulator_failure(f"The reply is not a valid result of {method}: {reply.text[:200]}")
        raise mcp.MCPError(reply.error_code or mcp.types.INTERNAL_ERROR, reply.text)

    async def list_described(self, method: str, context: Any, params: Any) -> Json:
        key = LIST_METHODS[method]
        if key not in self._description:
            raise _simulator_failure(f"No recording asked for {method}.")
        return _RESULTS[method].model_validate({key: self._description[key]})


async def _accept(context: Any, params: Any) -> Json:
    """Answers a request for notifications, so that the client goes on. A simulator sends none."""
    return mcp.types.EmptyResult()


def _simulator_failure(reason: str) -> mcp.MCPError:
    return mcp.MCPError(mcp.types.INTERNAL_ERROR, f"Simulator failure: {reason}", SIMULATOR_FAILURE)


def _source_of(reply: Observation) -> dict[str, Json]:
    return {"_meta": {"nextstate/source": reply.source}}


def _key_and_seed(context: Any) -> tuple[str, int | None]:
    """The key and seed travel in the URL, since the current revision of MCP has no sessions."""
    if context.request is None:
        return "", None
    query = context.request.query_params
    try:
        seed = int(query["seed"]) if "seed" in query else None
    except ValueError:
        raise mcp.MCPError(mcp.types.INVALID_PARAMS, "The `seed` in the URL must be a whole number.") from None
    return query.get("episode") or context.request.headers.get("mcp-session-id", ""), seed


def _is_offered(name: str, context: Any) -> bool:
    """With `tools` in the URL, one episode can stand for several servers."""
    return context.request is None or matches_any_name(name, context.request.query_params.get("tools", "*").split(","))


def _definition(name: str, tool: Tool) -> mcp.types.Tool:
    return mcp.types.Tool(
        name=name,
        title=tool.title or None,
        description=tool.description or None,
        input_schema=tool.input_schema | {"type": "object"},
        output_schema=tool.output_schema,
        annotations=mcp.types.ToolAnnotations.model_validate(tool.annotations) if tool.annotations else None,
    )


async def serve_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())
