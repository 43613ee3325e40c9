"""A transparent MCP proxy that records tool calls. It forwards messages and answers none itself."""

import os
import sys
from collections.abc import Callable
from typing import Any

import anyio
import mcp
from mcp.server.stdio import stdio_server
from mcp.shared.message import ClientMessageMetadata, SessionMessage

from nextstate.core.errors import NextstateError
from nextstate.core.types import Action, Json, Observation, Turn
from nextstate.real.mcp import observation_from, root_cause, to_wire, transport
from nextstate.real.recorder import Recorder
from nextstate.traces.formats.conversation import arguments_of
from nextstate.traces.formats.tools import read_tools

_SECONDS_FOR_LAST_REPLIES = 30


class _CallObserver:
    """Matches the server's replies to the agent's requests, and records the tools and their calls."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.pending: dict[Json, dict[str, Json]] = {}
        self.revision: str | None = None

    def from_agent(self, message: dict[str, Json]) -> None:
        if "method" in message and "id" in message:
            self.pending[message["id"]] = message

    def from_server(self, message: dict[str, Json]) -> None:
        request = None if "method" in message else self.pending.pop(message.get("id"), None)
        result = message.get("result") or {}
        match request:
            case {"method": "initialize"}:
                self.revision = result.get("protocolVersion")
            case {"method": "tools/list"}:
                self._recorder.declare(read_tools(result.get("tools")))
            # A result that asks the client for input is not yet the tool's reply.
            case {"method": "tools/call", "params": {"name": str(name), **params}} if (
                result.get("resultType", "complete") == "complete"
            ):
                error = message.get("error")
                reply = Observation(error["message"], is_error=True) if error else observation_from(result)
                self._recorder.add(Turn(Action(name, arguments_of(params.get("arguments"))), reply))

    def headers(self, message: dict[str, Json]) -> dict[str, str]:
        """Returns the headers in which MCP over HTTP repeats parts of a message."""
        params = message.get("params") or {}
        revision = (params.get("_meta") or {}).get(mcp.types.PROTOCOL_VERSION_META_KEY, self.revision)
        headers = {"mcp-protocol-version": revision, "mcp-method": message.get("method")}
        headers["mcp-name"] = params.get("name") or params.get("uri")
        return {name: value for name, value in headers.items() if isinstance(value, str) and value.isascii()}


async def proxy(server: str | mcp.StdioServerParameters, recorder: Recorder, headers: dict[str, str]) -> None:
    """Serves on stdio in front of `server`, until either side hangs up."""
    observer = _CallObserver(recorder)

    def outgoing(message: SessionMessage) -> SessionMessage:
        sent = to_wire(message.message)
        observer.from_agent(sent)
        return SessionMessage(message.message, ClientMessageMetadata(headers=observer.headers(sent)))

    def incoming(message: SessionMessage) -> SessionMessage:
        observer.from_server(to_wire(message.message))
        return SessionMessage(message.message)

    try:
        async with (
            transport(server, headers) as (from_server, to_server),
            stdio_server() as (from_agent, to_agent),
            to_agent,
            anyio.create_task_group() as tasks,
        ):

            async def forward_replies() -> None:
                await _forward(from_server, to_agent, incoming)
                # Reading standard input cannot be cancelled, and the agent must see that its server is gone.
                print(
                    "nextstate: the MCP server stopped. All finished calls are saved.",
                    file=sys.stderr,
                    flush=True,
                )
                os._exit(1)

            tasks.start_soon(forward_replies)
            await _forward(from_agent, to_server, outgoing)
            with anyio.move_on_after(_SECONDS_FOR_LAST_REPLIES):
                while any(request["method"].startswith(("tools/", "init")) for request in observer.pending.values()):
                    await anyio.sleep(0.02)
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise NextstateError(f"The connection to the MCP server failed: {root_cause(group)}") from group


async def _forward(source: Any, target: Any, convert: Callable[[SessionMessage], SessionMessage]) -> None:
    async for message in source:
        if isinstance(message, SessionMessage):
            await target.send(convert(message))
