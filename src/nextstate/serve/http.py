"""Runs an HTTP server, and checks every request before the application sees it."""

import asyncio
import contextlib
import functools
import hmac
import ipaddress
import socket
from collections.abc import AsyncIterator, Generator
from dataclasses import dataclass
from typing import Protocol, runtime_checkable
from urllib.parse import urlsplit

import uvicorn
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from nextstate.core.errors import InputError

LOOPBACK = "127.0.0.1"
LARGEST_REQUEST = 4 << 20
FAILURE_STATUS = 599
"""No API sends this status, so a failure of ours cannot be taken for the API's own reply."""
TOKEN_PATH = "/token/"
"""A path may begin with this and the token, for a client that needs `Authorization` for the simulated API."""


@functools.lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if not token and not is_loopback(host):
        raise InputError(f"Serving on {host} reaches beyond this machine, so it needs --token or NEXTSTATE_TOKEN.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}:{port} ({error}). Choose another --port.") from None
    # Connections inherit this. Without it, a body waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address(host: str, listener: socket.socket) -> str:
    if ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{listener.getsockname()[1]}"


def failure_response(reason: str) -> JSONResponse:
    return JSONResponse({"simulator_failure": reason}, FAILURE_STATUS, {"nextstate-failure": "true"})


@runtime_checkable
class StandsInForAnApi(Protocol):
    """An application whose clients would take a 401 or a 403 of ours for the API's."""

    def refusal(self, scope: Scope, status: int, reason: str) -> ASGIApp | None:
        """Returns the response to a refused request, or None for the usual one."""


@dataclass(frozen=True)
class RequestGuard:
    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.token and scope.get("path", "").startswith(TOKEN_PATH):
            scope["root_path"] = "/".join(scope["path"].split("/")[:3])
        if scope["type"] == "lifespan" or (refusal := self._refusal(HTTPConnection(scope))) is None:
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            status, message = refusal
            headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
            response = self.app.refusal(scope, status, message) if isinstance(self.app, StandsInForAnApi) else None
            await (response or JSONResponse({"error": message}, status, headers))(scope, receive, send)

    def _refusal(self, request: HTTPConnection) -> tuple[int, str] | None:
        """Returns the status and the reason for refusing a request, or None.

        Without a token, only Host and Origin keep a web page in the user's browser from calling us.
        """
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        try:
            is_local = is_loopback(urlsplit(f"//{host}").hostname or "")
            is_same_origin = urlsplit(origin or "").netloc == host
        except ValueError:
            return 400, "The Host or Origin header is malformed."
        if not (self.token or is_local):
            return 421, "This server answers only to a loopback name. Give it a --token to use another."
        if origin and not is_same_origin:
            return 403, "Pages from another origin may not call this server."
        if self.token and request.scope["path"] != "/health" and not _has_token(request, self.token):
            return 401, "Send the server's token as `Authorization: Bearer ...` or as `token` in the URL."
        length = request.headers.get("content-length", "0")
        if not length.isdecimal() or int(length) > LARGEST_REQUEST:
            return 413, f"A request may have {LARGEST_REQUEST >> 20} MiB at most."
        return None


def _has_token(request: HTTPConnection, token: str) -> bool:
    offered = (
        request.scope["root_path"].removeprefix(TOKEN_PATH)
        or request.query_params.get("token")
        or request.headers.get("authorization", "").removeprefix("Bearer ")
    )
    return hmac.compare_digest(offered.encode(), token.encode())


def _configuration(app: ASGIApp, token: str | None, log_level: str) -> uvicorn.Config:
    limits = {"ws_max_size": LARGEST_REQUEST, "timeout_graceful_shutdown": 2, "timeout_keep_alive": 75}
    unused = {"access_log": False, "server_header": False}
    return uvicorn.Config(RequestGuard(app, token), log_level=log_level, **limits, **unused)  # type: ignore[arg-type]


async def run_server(app: ASGIApp, listener: socket.socket, token: str | None) -> None:
    await uvicorn.Server(_configuration(app, token, "warning")).serve([listener])


class _EmbeddedServer(uvicorn.Server):
    """Leaves Ctrl-C to the program that it runs in."""

    @contextlib.contextmanager
    def capture_signals(self) -> Generator[None]:
        yield


@contextlib.asynccontextmanager
async def running(app: ASGIApp, token: str | None = None) -> AsyncIterator[str]:
    """Yields an address on loopback, which answers until the block ends."""
    with listen(LOOPBACK, 0, token) as listener:
        server = _EmbeddedServer(_configuration(app, token, "critical"))
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield address(LOOPBACK, listener)
        finally:
            server.should_exit = True
            await task
