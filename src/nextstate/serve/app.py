"""The HTTP application of a simulator, with all of its routes."""

import asyncio
import contextlib
import functools
import re
from collections.abc import AsyncIterator, Callable

from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp

from nextstate.core.environment import Environment, Simulated
from nextstate.core.errors import SimulatorError
from nextstate.serve.api import ApiApp
from nextstate.serve.episodes import Episodes
from nextstate.serve.http import address, listen, run_server, running
from nextstate.serve.mcp import Servers, mcp_server
from nextstate.serve.openenv import ScenarioChoice, serve_websocket
from nextstate.sim.world import World


def http_app(episodes: Episodes, world: World, choice: ScenarioChoice | None = None) -> ASGIApp:
    """Returns the application that serves MCP, and the world's HTTP API if it has one.

    With `choice`, it also serves OpenEnv and can end an episode.
    """
    others = _routed_app(episodes, world.servers, choice)
    return ApiApp(episodes, world.tools, others) if world.spec.is_http else others


def _routed_app(episodes: Episodes, servers: Servers, choice: ScenarioChoice | None) -> Starlette:
    # `RequestGuard` checks Host and Origin for every route, so MCP's own check is off.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    by_path = {f"/mcp/{name}".rstrip("/"): mcp_server(episodes, servers, name) for name in {"", *servers}}
    routes: list[BaseRoute] = []
    for path, server in by_path.items():
        routes += server.streamable_http_app(
            streamable_http_path=path, json_response=True, transport_security=unchecked
        ).routes

    @contextlib.asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            for server in by_path.values():
                await stack.enter_async_context(server.session_manager.run())
            yield

    app = Starlette(routes=routes, lifespan=lifespan)
    app.add_route("/health", lambda request: JSONResponse({"status": "healthy", "episodes": len(episodes)}))
    if choice:
        app.add_route("/episode", functools.partial(_episode, episodes), ["GET", "DELETE"])
        app.router.add_websocket_route("/ws", functools.partial(serve_websocket, choice=choice, episodes=episodes))
    return app


async def _episode(episodes: Episodes, request: Request) -> Response:
    """DELETE ends an episode. GET says whether it is valid."""
    key, seed = request.query_params.get("episode", ""), request.query_params.get("seed")
    if seed is not None and not re.fullmatch(r"-?[0-9]{1,100}", seed):
        return JSONResponse({"error": "The `seed` in the URL must be a whole number."}, 400)
    number = None if seed is None else int(seed)
    if request.method == "DELETE" and await episodes.release(key, number):
        return Response(status_code=204)
    if request.method != "DELETE" and episodes.has(key, number):
        episode = await episodes.get(key, number)
        failures = episode.failures
        if isinstance(episode.environment, Simulated):
            failures += episode.environment.failures
        return JSONResponse({"valid": not failures, "simulator_failures": failures})
    return JSONResponse({"error": "No episode has this `episode` and `seed`."}, 404)


async def serve_http(
    app: ASGIApp, episodes: Episodes, host: str, port: int, token: str | None, announce: Callable[[str], None]
) -> None:
    with listen(host, port, token) as listener:
        announce(address(host, listener))
        expiring = asyncio.create_task(episodes.keep_expiring())
        try:
            await run_server(app, listener, token)
        finally:
            expiring.cancel()


@contextlib.asynccontextmanager
async def serving(episodes: Episodes, world: World, token: str | None = None) -> AsyncIterator[str]:
    """Yields MCP's address on loopback, which answers until the block ends."""
    async with running(http_app(episodes, world), token) as base:
        yield f"{base}/mcp"


@contextlib.asynccontextmanager
async def serving_environment(environment: Environment, token: str, world: World) -> AsyncIterator[str]:
    """Serves one environment, whichever episode a client asks for.

    Raises `SimulatorError` at the end if the client got a failure of ours in place of the API's reply.
    """
    app = http_app(Episodes(lambda _: environment), world)
    async with running(app, token) as base:
        try:
            yield f"{base}/mcp"
        finally:
            if isinstance(app, ApiApp) and app.latest_failure:
                raise SimulatorError(app.latest_failure)
