"""Any environment as an MCP server, on stdio or streamable HTTP."""

import asyncio
import contextlib
import hmac
import ipaddress
import logging
import socket
from collections.abc import AsyncIterator, Callable, Generator
from typing import Any

import mcp
import uvicorn
from mcp.server import Server
from mcp.server.stdio import stdio_server
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from nextstate.core.errors import InputError, SimulatorError
from nextstate.core.patterns import is_named
from nextstate.core.types import Action, Tool
from nextstate.serve.episodes import Episodes, Running

_LOOPBACK = "127.0.0.1"
_log = logging.getLogger(__name__)
# MCP has no reset, so an environment that starts with a screen needs another way to show it.
_LOOK = Tool("current_observation", "See the first screen, or the latest observation. Takes no step.")


def mcp_server(episodes: Episodes) -> Server[Any]:
    async def episode_of(context: Any) -> Running:
        """The key and seed travel in the URL, since the current revision of MCP has no sessions."""
        if context.request is None:
            return await episodes.get("")
        query = context.request.query_params
        try:
            seed = int(query["seed"]) if "seed" in query else None
        except ValueError:
            raise mcp.MCPError(mcp.types.INVALID_PARAMS, "The `seed` in the URL must be a whole number.") from None
        return await episodes.get(query.get("episode") or context.request.headers.get("mcp-session-id", ""), seed)

    async def list_tools(context: Any, params: Any) -> mcp.types.ListToolsResult:
        episode = await episode_of(context)
        tools = [
            *(t for t in episode.environment.tools if _is_offered(t.name, context)),
            *[_LOOK] * bool(episode.start.text),
        ]
        return mcp.types.ListToolsResult(tools=[_definition(tool) for tool in tools])

    async def call_tool(context: Any, params: mcp.types.CallToolRequestParams) -> mcp.types.CallToolResult:
        episode = await episode_of(context)
        if params.name != _LOOK.name and not _is_offered(params.name, context):
            raise mcp.MCPError(mcp.types.INVALID_PARAMS, f"Unknown tool: {params.name}")
        try:
            if params.name != _LOOK.name or not episode.start.text:
                episode.latest = await episode.environment.step(Action(params.name, params.arguments or {}))
        except SimulatorError as error:
            # A protocol error: as a tool's error, the agent would take it for the environment's answer.
            _log.warning("Simulator failure, so the episode is invalid: %s", error)
            raise mcp.MCPError(mcp.types.INTERNAL_ERROR, f"Simulator failure: {error}") from error
        reply = episode.latest
        return mcp.types.CallToolResult(
            content=[mcp.types.TextContent(type="text", text=reply.text)],
            structured_content=reply.structured,
            is_error=reply.is_error,
            _meta={"nextstate/source": reply.source},
        )

    return Server("nextstate", on_list_tools=list_tools, on_call_tool=call_tool)


def _is_offered(name: str, context: Any) -> bool:
    """With `tools` in the URL, one episode can stand for several servers."""
    return context.request is None or is_named(name, context.request.query_params.get("tools", "*").split(","))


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


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _listen(host: str, port: int, token: str | None) -> socket.socket:
    if not token and not is_loopback(host):
        raise InputError(f"Serving on {host} reaches beyond this machine, so it needs --token or NEXTSTATE_TOKEN.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}:{port} ({error}). Choose another --port.") from None


def _address(host: str, listener: socket.socket) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/mcp"


def _configure(episodes: Episodes, host: str, token: str | None, log_level: str) -> uvicorn.Config:
    app: ASGIApp = mcp_server(episodes).streamable_http_app(host=host, json_response=True)
    return uvicorn.Config(_guarded(app, token) if token else app, log_level=log_level, timeout_graceful_shutdown=2)


async def serve_http(
    episodes: Episodes, host: str, port: int, token: str | None, announce: Callable[[str], None]
) -> None:
    with _listen(host, port, token) as listener:
        announce(_address(host, listener))
        await uvicorn.Server(_configure(episodes, host, token, "warning")).serve([listener])


class _Guest(uvicorn.Server):
    """Leaves Ctrl-C to the program that it runs in."""

    @contextlib.contextmanager
    def capture_signals(self) -> Generator[None]:
        yield


@contextlib.asynccontextmanager
async def serving(episodes: Episodes, token: str | None = None) -> AsyncIterator[str]:
    """Yields an address on loopback, which answers until the block ends."""
    with _listen(_LOOPBACK, 0, token) as listener:
        server = _Guest(_configure(episodes, _LOOPBACK, token, "critical"))
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield _address(_LOOPBACK, listener)
        finally:
            server.should_exit = True
            await running


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            request = Request(scope)
            offered = request.query_params.get("token") or request.headers.get("authorization", "")
            if not hmac.compare_digest(offered.removeprefix("Bearer ").encode(), token.encode()):
                refusal = {"error": "Send the server's token as `Authorization: Bearer ...` or as `token` in the URL."}
                return await JSONResponse(refusal, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        return await app(scope, receive, send)

    return guard
