"""Real MCP servers as environments."""

import asyncio
import json
import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TextIO

import httpx2
import mcp
import pydantic
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError

from nextstate.core.errors import InputError, NextstateError, NotResetError, SimulatorError, suggest
from nextstate.core.mcp import (
    LIST_METHODS,
    READ_METHODS,
    SIMULATOR_FAILURE,
    observation_from,
    qualified,
    split_name,
)
from nextstate.core.types import Action, Json, Observation, Tool
from nextstate.core.values import parse_or_text
from nextstate.traces.formats.base import first_of
from nextstate.traces.formats.cassettes import McpSession
from nextstate.traces.formats.tools import read_tools

_LOG_LINES_SHOWN = 15


@dataclass(frozen=True)
class McpServer:
    """How to reach a server: a command that starts it on stdio, or a URL."""

    address: str | mcp.StdioServerParameters
    headers: Mapping[str, str] = field(default_factory=dict)
    name: str = ""
    """Keeps its tools apart from other servers'."""
    uses_sse: bool = False
    """It has the HTTP transport of 2024, with a separate stream of events."""


def server_from(words: Sequence[str], headers: Mapping[str, str] | None = None) -> McpServer:
    """Reads a command line as a URL, or as the command that starts a server on stdio."""
    if words[0].startswith(("http://", "https://")):
        return McpServer(words[0], headers or {}, uses_sse=httpx2.URL(words[0]).path.endswith("/sse"))
    if shutil.which(words[0]) is None:
        raise InputError(f'There is no program "{words[0]}". After --, give the command that starts your server.')
    return McpServer(mcp.StdioServerParameters(command=words[0], args=list(words[1:]), env=dict(os.environ)))


class HttpStatus:
    """Notes the requests that failed at the level of HTTP. The SDK reports those as if the tool had failed."""

    def __init__(self) -> None:
        self.problems: dict[Json, str] = {}
        """By the id of the request."""
        self.latest: str | None = None
        """What was wrong with the request that was answered last, if anything."""

    async def note(self, response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        self.latest = await _problem_with(response)
        if self.latest:
            self.problems[first_of(parse_or_text(response.request.content.decode()), "id")] = self.latest


async def _problem_with(response: httpx2.Response) -> str | None:
    if not response.is_error:
        return None
    problem = f"The MCP server answered {response.status_code} {response.reason_phrase}."
    if response.status_code in (401, 403):
        return f'{problem} Send its credentials with --header "Authorization: Bearer ...".'
    await response.aread()
    is_from_mcp = first_of(parse_or_text(response.text), "jsonrpc") is not None
    return None if is_from_mcp else problem


class ServerLog:
    """Keeps a server's standard error, for the message about its failure."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._text = ""

    @contextmanager
    def open_in(self, folder: Path) -> Iterator[TextIO]:
        self._path = path = folder / "stderr.txt"
        try:
            with path.open("w") as file:
                yield file
        finally:
            self._path, self._text = None, path.read_text(errors="replace")

    def ending(self) -> str:
        text = self._path.read_text(errors="replace") if self._path else self._text
        lines = text.strip().splitlines()[-_LOG_LINES_SHOWN:]
        return "\n  ".join(["\nIts standard error ended with:", *lines]) if lines else ""


def transport(server: McpServer, status: HttpStatus, log: TextIO | None = None) -> Any:
    if not isinstance(server.address, str):
        return mcp.stdio_client(server.address, log or sys.stderr)
    if server.uses_sse:
        return sse_client(server.address, dict(server.headers))
    client = httpx2.AsyncClient(
        headers=server.headers, timeout=httpx2.Timeout(30, read=None), event_hooks={"response": [status.note]}
    )
    return streamable_http_client(server.address, http_client=client)


def environment_of(server: McpServer, state: Mapping[str, Json] | None = None) -> "McpEnvironment":
    """A server that we start finds the scenario's state in the file that `NEXTSTATE_STATE` names.

    It starts anew for every episode, so its standard error is shown only if it fails.
    """
    status = HttpStatus()
    log = ServerLog()

    @asynccontextmanager
    async def connect(seed: int) -> AsyncIterator[mcp.Client]:
        address = server.address
        with tempfile.TemporaryDirectory() as folder, log.open_in(Path(folder)) as log_file:
            if state and not isinstance(address, str):
                path = Path(folder, "state.json")
                path.write_text(json.dumps(state))
                address = address.model_copy(update={"env": {**(address.env or {}), "NEXTSTATE_STATE": str(path)}})
            async with mcp.Client(transport(replace(server, address=address), status, log_file)) as client:
                yield client

    return McpEnvironment(connect, status, log)


def to_wire(model: Any) -> dict[str, Json]:
    """Returns one of the SDK's objects in the JSON form that MCP sends."""
    return dict(model.model_dump(by_alias=True, exclude_unset=True, mode="json"))


def root_cause(error: BaseException) -> BaseException:
    return root_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def request_for(action: Action) -> tuple[str, dict[str, Json]]:
    """Returns the method and the parameters that take this action."""
    if action.name in READ_METHODS:
        return action.name, action.arguments
    return "tools/call", {"name": action.name, "arguments": action.arguments}


async def _send(client: mcp.Client, method: str, params: dict[str, Json]) -> Any:
    if method == "tools/call":
        return await client.call_tool(params["name"], params["arguments"])
    if method == "resources/read":
        return await client.read_resource(params.get("uri", ""))
    if method == "prompts/get":
        return await client.get_prompt(params.get("name", ""), params.get("arguments"))
    if method == "completion/complete":
        request = mcp.types.CompleteRequest.model_validate({"params": params})
        return await client.session.send_request(request, mcp.types.CompleteResult)
    listers: dict[str, Any] = {
        "tools/list": client.list_tools,
        "resources/list": client.list_resources,
        "resources/templates/list": client.list_resource_templates,
        "prompts/list": client.list_prompts,
    }
    return await listers[method](cursor=params.get("cursor"))


class McpEnvironment:
    """`connect` gives a fresh client for a seed. Whether the server's state is fresh too is up to it."""

    def __init__(
        self,
        connect: Callable[[int], AbstractAsyncContextManager[mcp.Client]],
        status: HttpStatus | None = None,
        log: ServerLog | None = None,
    ) -> None:
        self._connect = connect
        self._status = status or HttpStatus()
        self._log = log or ServerLog()
        self._client: mcp.Client | None = None
        self._connection_task: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self.tools: Sequence[Tool] = ()

    async def reset(self, seed: int = 0) -> Observation:
        await self.close()
        self._closing = asyncio.Event()
        ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._connection_task = asyncio.create_task(self._keep_connected(seed, ready))
        await ready
        return Observation("")

    async def _keep_connected(self, seed: int, ready: asyncio.Future[None]) -> None:
        """Holds the connection until `close`. The SDK needs one task to open and close it, and callers may be many."""
        try:
            async with self._connect(seed) as client:
                self._client = client
                self.tools = read_tools([tool for page in await self._pages("tools/list") for tool in page["tools"]])
                ready.set_result(None)
                await self._closing.wait()
        except Exception as error:
            if not ready.done():
                cause = root_cause(error)
                problem = str(cause) if isinstance(cause, NextstateError) else self._status.latest
                ready.set_exception(
                    InputError(
                        problem or f"The MCP server did not answer ({cause}). Check that it runs.{self._log.ending()}"
                    )
                )

    async def step(self, action: Action) -> Observation:
        method, params = request_for(action)
        return observation_from(method, await self.request(method, params))

    async def request(self, method: str, params: dict[str, Json]) -> dict[str, Json]:
        """Returns the server's response, with its `result` or its `error`."""
        if self._client is None:
            raise NotResetError
        try:
            return {"result": to_wire(await _send(self._client, method, params))}
        except mcp.MCPError as error:
            if error.data == SIMULATOR_FAILURE:
                raise SimulatorError(error.message) from error
            if self._status.latest:
                raise NextstateError(self._status.latest) from error
            if isinstance(error, ConnectionClosedError | RequestTimeoutError | SessionNotFoundError):
                raise NextstateError(
                    f"The MCP server failed on {params.get('name', method)}: {error.message}{self._log.ending()}"
                ) from error
            return {"error": {"code": error.code, "message": error.message}}
        except (RuntimeError, pydantic.ValidationError) as error:
            raise NextstateError(f"The MCP server's reply to {method} is not valid: {error}") from error

    async def _pages(self, method: str) -> list[dict[str, Json]]:
        """Returns every page of a list, or none if the server has no such list."""
        pages: list[dict[str, Json]] = []
        cursors = [None]
        while page := (await self.request(method, {"cursor": cursors[-1]})).get("result"):
            pages.append(page)
            if page.get("nextCursor") in cursors:
                break
            cursors.append(page["nextCursor"])
        return pages

    async def describe(self, session: McpSession) -> None:
        """Tells the session all that the server says about itself."""
        if self._client is None:
            raise NotResetError
        greeting: dict[str, Json] = {
            "serverInfo": self._client.server_info and to_wire(self._client.server_info),
            "instructions": self._client.instructions,
            "capabilities": to_wire(self._client.server_capabilities),
        }
        session.exchange("initialize", {}, {"result": greeting})
        for method in ("tools/list", *LIST_METHODS):
            if method != "tools/list" and method.partition("/")[0] not in greeting["capabilities"]:
                continue
            cursor = None
            for page in await self._pages(method):
                session.exchange(method, {"cursor": cursor}, {"result": page})
                cursor = page.get("nextCursor")

    async def close(self) -> None:
        self._closing.set()
        if self._connection_task:
            await self._connection_task
        self._client = self._connection_task = None


class SeveralServers:
    """One environment of several servers, whose tools are named `mcp__SERVER__TOOL`."""

    def __init__(self, servers: Sequence[McpServer], state: Mapping[str, Json] | None = None) -> None:
        self._environments = {server.name: environment_of(server, state) for server in servers}

    @property
    def tools(self) -> Sequence[Tool]:
        tools = []
        for server, environment in self._environments.items():
            tools += [replace(tool, name=qualified(server, tool.name)) for tool in environment.tools]
        return tools

    async def reset(self, seed: int = 0) -> Observation:
        for server, environment in self._environments.items():
            try:
                await environment.reset(seed)
            except InputError as error:
                await self.close()
                raise InputError(f'Server "{server}": {error}') from error
        return Observation("")

    async def step(self, action: Action) -> Observation:
        server, name = split_name(action.name)
        if server not in self._environments:
            hint = suggest(action.name, (tool.name for tool in self.tools))
            return Observation(f'Error: unknown tool "{action.name}". {hint}', is_error=True)
        return await self._environments[server].step(Action(name, action.arguments))

    async def close(self) -> None:
        for environment in self._environments.values():
            await environment.close()
