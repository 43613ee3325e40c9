"""The `mcpServers` file, in which an MCP client lists its servers."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import mcp

from nextstate.core.errors import InputError
from nextstate.core.files import read_text
from nextstate.core.types import Json
from nextstate.real.mcp import McpServer

HEADERS_VARIABLE = "NEXTSTATE_HEADERS"
_SECTIONS = ("mcpServers", "servers")
_URL_KEYS = ("url", "httpUrl", "serverUrl")
_NEXTSTATE = ["-m", "nextstate"]


def read_headers(lines: Iterable[str] | None) -> dict[str, str]:
    """Reads lines of `Name: value`, together with those in the environment, where other users cannot see them."""
    headers = {}
    for line in [*os.environ.get(HEADERS_VARIABLE, "").splitlines(), *(lines or ())]:
        name, colon, value = line.partition(":")
        if not colon:
            raise InputError(f"Write each --header, and each line of {HEADERS_VARIABLE}, as `Name: value`.")
        headers[name.strip()] = value.strip()
    return headers


def plain_server_name(name: str) -> str:
    """Returns the name in a form that can stand in a tool's name and in a URL."""
    return re.sub(r"[_-]*[^A-Za-z0-9_-][^A-Za-z0-9]*|[_-]{2,}", "_", name).strip("_-") or "server"


class ConfigFile:
    def __init__(self, path: Path) -> None:
        try:
            self._document = json.loads(read_text(path))
        except ValueError as error:
            raise InputError(f"{path} is not JSON ({error}). Give the file that lists your MCP servers.") from None
        sections = [key for key in _SECTIONS if isinstance(self._document, dict) and self._document.get(key)]
        if not sections or not isinstance(self._document[sections[0]], dict):
            raise InputError(f'{path} has no "mcpServers". Give the file that lists your MCP servers.')
        self._section = sections[0]
        self.entries: dict[str, dict[str, Json]] = self._document[self._section]
        for name, entry in self.entries.items():
            if not isinstance(entry, dict) or not (entry.get("command") or _url_of(entry)):
                raise InputError(f'{path}, server "{name}": it needs a "command" or a "url".')
            if entry.get("args", [])[:2] == _NEXTSTATE:
                raise InputError(f'{path}, server "{name}": this already runs nextstate. Give the original file.')
        if len(set(map(plain_server_name, self.entries))) < len(self.entries):
            raise InputError(f"{path}: two servers' names differ only in punctuation. Rename one.")

    def servers(self) -> list[McpServer]:
        """Returns the servers that are switched on, with `${NAME}` filled in from the environment."""
        servers = []
        for name, entry in self.entries.items():
            if entry.get("disabled"):
                continue
            address: str | mcp.StdioServerParameters = os.path.expandvars(_url_of(entry) or "")
            if not address:
                address = mcp.StdioServerParameters(
                    command=os.path.expandvars(entry["command"]),
                    args=[os.path.expandvars(word) for word in entry.get("args", [])],
                    env=os.environ | _expanded(entry.get("env", {})),
                    cwd=entry.get("cwd"),
                )
            headers = _expanded(entry.get("headers", {}))
            servers.append(McpServer(address, headers, plain_server_name(name), entry.get("type") == "sse"))
        return servers

    def for_recording(self, data: Path) -> Json:
        """Returns the same file with each server behind the recording proxy."""
        entries = {}
        for name, entry in self.entries.items():
            words = ["record", "mcp", "-o", str(data.resolve()), "--name", plain_server_name(name)]
            if entry.get("type") == "sse":
                words.append("--sse")
            target = [url] if (url := _url_of(entry)) else [entry["command"], *entry.get("args", [])]
            wrapped = _running_nextstate(entry, [*words, "--", *target])
            if headers := entry.get("headers"):
                lines = "\n".join(f"{header}: {value}" for header, value in headers.items())
                wrapped["env"] = entry.get("env", {}) | {HEADERS_VARIABLE: lines}
            entries[name] = wrapped
        return self._document | {self._section: entries}

    def for_simulator(self, world: Path, servers: Sequence[str], serve_options: Sequence[str]) -> Json:
        """Returns the same file with each server simulated, and without its credentials.

        A server that the world does not have is left out, so that the agent cannot reach the real one.
        """
        entries = {}
        for name, entry in self.entries.items():
            if (server := plain_server_name(name)) in servers:
                entries[name] = _running_nextstate(entry, _serve_words(world, server, serve_options))
                entries[name].pop("env", None)
                entries[name].pop("cwd", None)
        return self._document | {self._section: entries}


def simulator_config(world: Path, servers: Sequence[str], serve_options: Sequence[str]) -> Json:
    """Returns a file with an entry for each of a world's servers."""
    entries = {}
    for server in servers:
        entries[server or world.resolve().name] = _running_nextstate({}, _serve_words(world, server, serve_options))
    return {"mcpServers": entries}


def _serve_words(world: Path, server: str, serve_options: Sequence[str]) -> list[str]:
    # The client starts the server in a folder of its own choice.
    absolute = [str(Path(word).resolve()) if word and Path(word).exists() else word for word in serve_options]
    return ["serve", str(world.resolve()), *(["--server", server] if server else []), *absolute]


def _running_nextstate(entry: Mapping[str, Json], words: list[str]) -> dict[str, Json]:
    """Returns the entry with nextstate as its command. The client's own settings for the server stay."""
    kept = {key: value for key, value in entry.items() if key not in (*_URL_KEYS, "headers")}
    if "type" in kept:
        kept["type"] = "stdio"
    return kept | {"command": sys.executable, "args": [*_NEXTSTATE, *words]}


def _url_of(entry: Mapping[str, Json]) -> str | None:
    return next((entry[key] for key in _URL_KEYS if entry.get(key)), None)


def _expanded(values: Mapping[str, Json]) -> dict[str, str]:
    return {name: os.path.expandvars(str(value)) for name, value in values.items()}
