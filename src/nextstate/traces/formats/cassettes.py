"""The JSON-RPC messages between an MCP client and a server."""

from nextstate.traces.formats.base import LogFormat

FORMATS: list[LogFormat] = []
