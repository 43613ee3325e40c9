"""A real MCP server as an environment."""

import asyncio
import json
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from nextstate.core.errors import InputError, NextstateError, NotResetError
from nextstate.core.types import Action, Json, Observation, Tool
from nextstate.traces.formats.conversation import text_of
from nextstate.traces.formats.tools import read_tools

_REFUSALS = (mcp.types.INVALID_PARAMS, mcp.types.METHOD_NOT_FOUND)


def server_from(words: Sequence[str]) -> str | mcp.StdioServerParameters:
    """Reads a command line as a URL, or as the command that starts a server on stdio."""
    if words[0].startswith(("http://", "https://")):
        return words[0]
    if shutil.which(words[0]) is None:
        raise InputError(f'There is no program "{words[0]}". After --, give the command that starts your server.')
    return mcp.StdioServerParameters(command=words[0], args=list(words[1:]), env=dict(os.environ))


def transport(server: str | mcp.StdioServerParameters, headers: Mapping[str, str]) -> Any:
    if isinstance(server, str):
        client = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(30, read=None))
        return streamable_http_client(server, http_client=client)
    return mcp.stdio_client(server)


def connect(server: str | mcp.StdioServerParameters, headers: Mapping[str, str]) -> mcp.Client:
    return mcp.Client(transport(server, headers))


@asynccontextmanager
async def started_in(server: str | mcp.StdioServerParameters, state: Mapping[str, Json]) -> AsyncIterator[mcp.Client]:
    """Connects to a server. One that we start finds the scenario's state in the file that `NEXTSTATE_STATE` names."""
    with tempfile.TemporaryDirectory() as folder:
        if state and not isinstance(server, str):
            path = Path(folder, "state.json")
            path.write_text(json.dumps(state))
            server = server.model_copy(update={"env": {**(server.env or {}), "NEXTSTATE_STATE": str(path)}})
        async with connect(server, {}) as client:
            yield client


def observation_from(result: dict[str, Json]) -> Observation:
    """Converts a tool's result, in the JSON form that MCP sends, to an observation."""
    structured = result.get("structuredContent")
    content = result.get("content")
    if not content:
        content = None if structured == {"result": []} else structured
    return Observation(text_of(content), structured, is_error=bool(result.get("isError")))


def to_wire(model: Any) -> dict[str, Json]:
    """Returns one of the SDK's objects in the JSON form that MCP sends."""
    return dict(model.model_dump(by_alias=True, exclude_unset=True, mode="json"))


def root_cause(error: BaseException) -> BaseException:
    return root_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


class McpEnvironment:
    """`connect` gives a fresh client for a seed. Whether the server's state is fresh too is up to it."""

    def __init__(self, connect: Callable[[int], AbstractAsyncContextManager[mcp.Client]]) -> None:
        self._connect = connect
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
                page = await client.list_tools()
                listed = list(page.tools)
                while page.next_cursor:
                    page = await client.list_tools(cursor=page.next_cursor)
                    listed += page.tools
                self._client, self.tools = client, read_tools([to_wire(tool) for tool in listed])
                ready.set_result(None)
                await self._closing.wait()
        except Exception as error:
            if not ready.done():
                ready.set_exception(
                    InputError(f"The MCP server did not answer ({root_cause(error)}). Check that it runs.")
                )

    async def step(self, action: Action) -> Observation:
        if self._client is None:
            raise NotResetError
        try:
            return observation_from(to_wire(await self._client.call_tool(action.name, action.arguments)))
        except mcp.MCPError as error:
            if error.code not in _REFUSALS:
                raise NextstateError(f"The MCP server failed on {action.name}: {error.message}") from error
            return Observation(error.message, is_error=True)

    async def close(self) -> None:
        self._closing.set()
        if self._connection_task:
            await self._connection_task
        self._client = self._connection_task = None
