"""A transparent MCP proxy that records what passes. It forwards messages and answers none itself."""

import os
import sys
from collections.abc import Callable
from typing import Any

import anyio
import mcp
from mcp.server.stdio import stdio_server
from mcp.shared.inbound import encode_header_value, mcp_param_headers, x_mcp_header_map
from mcp.shared.message import ClientMessageMetadata, SessionMessage

from nextstate.core.errors import NextstateError
from nextstate.core.types import Json
from nextstate.real.mcp import HttpStatus, McpServer, root_cause, to_wire, transport
from nextstate.real.recorder import Recorder
from nextstate.traces.formats.cassettes import McpSession

_SECONDS_FOR_LAST_REPLIES = 30


class _Observer:
    """Sees the messages in both directions, and saves the session after each response."""

    def __init__(self, session: McpSession, recorder: Recorder) -> None:
        self.session = session
        self.status = HttpStatus()
        self._recorder = recorder
        self._revision: str | None = None

    def from_agent(self, message: SessionMessage) -> SessionMessage:
        sent = to_wire(message.message)
        if "method" in sent and "id" in sent:
            self.session.request(sent)
        return SessionMessage(message.message, ClientMessageMetadata(headers=self._headers(sent)))

    def from_server(self, message: SessionMessage) -> SessionMessage:
        received = to_wire(message.message)
        if "method" in received:
            return SessionMessage(message.message)
        if "error" in received and (problem := self.status.problems.pop(received.get("id"), None)):
            # The request never reached a tool, so this is no reply to record.
            self.session.pending.pop(received.get("id"), None)
            error = mcp.types.ErrorData(code=received["error"]["code"], message=problem)
            return SessionMessage(mcp.types.JSONRPCError(jsonrpc="2.0", id=received["id"], error=error))
        self._revision = self._revision or (received.get("result") or {}).get("protocolVersion")
        self.session.response(received)
        self._recorder.save(self.session.trajectory())
        return SessionMessage(message.message)

    def _headers(self, message: dict[str, Json]) -> dict[str, str]:
        """Returns the headers in which MCP over HTTP repeats parts of a message."""
        params = message.get("params") or {}
        name = params.get("name") or params.get("uri")
        repeated = {
            "mcp-protocol-version": (params.get("_meta") or {}).get(
                mcp.types.PROTOCOL_VERSION_META_KEY, self._revision
            ),
            "mcp-method": message.get("method"),
            "mcp-name": name,
        }
        headers = {key: encode_header_value(value) for key, value in repeated.items() if isinstance(value, str)}
        if message.get("method") == "tools/call" and (tool := self.session.tools.get(str(name))):
            headers |= mcp_param_headers(x_mcp_header_map(tool.input_schema), params.get("arguments") or {})
        return headers

    def awaits_a_reply(self) -> bool:
        return any(not request["method"].startswith("subscriptions/") for request in self.session.pending.values())


async def proxy(server: McpServer, recorder: Recorder) -> None:
    """Serves on stdio in front of `server`, until either side hangs up."""
    observer = _Observer(McpSession(server.name), recorder)
    try:
        async with (
            transport(server, observer.status) as (from_server, to_server),
            stdio_server() as (from_agent, to_agent),
            to_agent,
            anyio.create_task_group() as tasks,
        ):

            async def forward_replies() -> None:
                await _forward(from_server, to_agent, observer.from_server)
                # Reading standard input cannot be cancelled, and the agent must see that its server is gone.
                print("nextstate: the MCP server stopped. All finished calls are saved.", file=sys.stderr, flush=True)
                os._exit(1)

            tasks.start_soon(forward_replies)
            await _forward(from_agent, to_server, observer.from_agent)
            with anyio.move_on_after(_SECONDS_FOR_LAST_REPLIES):
                while observer.awaits_a_reply():
                    await anyio.sleep(0.02)
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise NextstateError(f"The connection to the MCP server failed: {root_cause(group)}") from group


async def _forward(source: Any, target: Any, convert: Callable[[SessionMessage], SessionMessage]) -> None:
    async for message in source:
        if isinstance(message, SessionMessage):
            await target.send(convert(message))
