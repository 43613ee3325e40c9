"""Any environment as an MCP server, on stdio or streamable HTTP."""

import asyncio
import contextlib
import functools
import logging
import re
from collections.abc import AsyncIterator, Callable
from typing import Any

import mcp
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from nextstate.core.environment import Environment
from nextstate.core.errors import SimulatorError
from nextstate.core.patterns import matches_any_name
from nextstate.core.types import Action, Tool
from nextstate.serve.episodes import Episodes, Expired, Overloaded, Running
from nextstate.serve.http import address, listen, run_server, running
from nextstate.serve.openenv import ScenarioChoice, serve_websocket

_REFUSED = -32000
_log = logging.getLogger(__name__)
# MCP has no reset, so an environment that starts with a screen needs another way to show it.
_CURRENT_OBSERVATION = Tool("current_observation", "See the first screen, or the latest observation. Takes no step.")


def mcp_server(episodes: Episodes) -> Server[Any]:
    @contextlib.asynccontextmanager
    async def episode_of(context: Any) -> AsyncIterator[Running]:
        try:
            async with episodes.using(*_key_and_seed(context)) as episode:
                yield episode
        except SimulatorError as error:
            # This is a protocol error, because the agent would take a tool's error for the environment's answer.
            _log.warning("Simulator failure, so the episode is invalid: %s", error)
            raise mcp.MCPError(mcp.types.INTERNAL_ERROR, f"Simulator failure: {error}") from error
        except (Overloaded, Expired) as error:
            raise mcp.MCPError(_REFUSED, str(error)) from None

    async def list_tools(context: Any, params: Any) -> mcp.types.ListToolsResult:
        async with episode_of(context) as episode:
            offered = [tool for tool in episode.environment.tools if _is_offered(tool.name, context)]
        if episode.start.text:
            offered.append(_CURRENT_OBSERVATION)
        return mcp.types.ListToolsResult(tools=[_definition(tool) for tool in offered])

    async def call_tool(context: Any, params: mcp.types.CallToolRequestParams) -> mcp.types.CallToolResult:
        if params.name != _CURRENT_OBSERVATION.name and not _is_offered(params.name, context):
            raise mcp.MCPError(mcp.types.INVALID_PARAMS, f"Unknown tool: {params.name}")
        async with episode_of(context) as episode:
            if params.name != _CURRENT_OBSERVATION.name or not episode.start.text:
                episode.latest = await episode.environment.step(Action(params.name, params.arguments or {}))
        reply = episode.latest
        return mcp.types.CallToolResult(
            content=[mcp.types.TextContent(type="text", text=reply.text)],
            structured_content=reply.structured,
            is_error=reply.is_error,
            _meta={"nextstate/source": reply.source},
        )

    return Server("nextstate", on_list_tools=list_tools, on_call_tool=call_tool)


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


def _definition(tool: Tool) -> mcp.types.Tool:
    return mcp.types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.input_schema | {"type": "object"},
        output_schema=tool.output_schema,
        annotations=mcp.types.ToolAnnotations.model_validate(tool.annotations) if tool.annotations else None,
    )


async def serve_stdio(episodes: Episodes) -> None:
    server = mcp_server(episodes)
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


def http_app(episodes: Episodes, choice: ScenarioChoice | None = None) -> Starlette:
    """Returns the application that serves MCP. With `choice`, it also serves OpenEnv and can end an episode."""
    # `RequestGuard` checks Host and Origin for every route, so MCP's own check is off.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app: Starlette = mcp_server(episodes).streamable_http_app(json_response=True, transport_security=unchecked)
    app.add_route("/health", lambda request: JSONResponse({"status": "healthy", "episodes": len(episodes)}))
    if choice:
        app.add_route("/episode", functools.partial(_release, episodes), ["DELETE"])
        app.router.add_websocket_route("/ws", functools.partial(serve_websocket, choice=choice, episodes=episodes))
    return app


async def _release(episodes: Episodes, request: Request) -> Response:
    key, seed = request.query_params.get("episode", ""), request.query_params.get("seed")
    if seed is not None and not re.fullmatch(r"-?[0-9]{1,100}", seed):
        return JSONResponse({"error": "The `seed` in the URL must be a whole number."}, 400)
    if await episodes.release(key, None if seed is None else int(seed)):
        return Response(status_code=204)
    return JSONResponse({"error": "No episode has this `episode` and `seed`."}, 404)


async def serve_http(
    episodes: Episodes, choice: ScenarioChoice, host: str, port: int, token: str | None, announce: Callable[[str], None]
) -> None:
    with listen(host, port, token) as listener:
        announce(address(host, listener))
        expiring = asyncio.create_task(episodes.keep_expiring())
        try:
            await run_server(http_app(episodes, choice), listener, token)
        finally:
            expiring.cancel()


@contextlib.asynccontextmanager
async def serving(episodes: Episodes, token: str | None = None) -> AsyncIterator[str]:
    """Yields an address on loopback, which answers until the block ends."""
    async with running(http_app(episodes), token) as base:
        yield f"{base}/mcp"


def serving_environment(environment: Environment, token: str) -> contextlib.AbstractAsyncContextManager[str]:
    """Serves one environment, whichever episode a client asks for."""
    return serving(Episodes(lambda _: environment), token)
