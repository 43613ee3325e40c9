"""The `mcpServers` file, in which an MCP client lists its servers."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import mcp

from nextstate.core.errors import InputError
from nextstate.core.files import read_text
from nextstate.core.mcp import plain_server_name
from nextstate.core.types import Json
from nextstate.real.mcp import McpServer, server_from

HEADERS_VARIABLE = "NEXTSTATE_HEADERS"
_SECTIONS = ("mcpServers", "servers")
_URL_KEYS = ("url", "httpUrl", "serverUrl")
_CREDENTIAL_KEYS = ("env", "envFile", "auth", "oauth", "headersHelper")
# The folder and the PYTHONPATH of an entry are meant for its server, so nextstate must import nothing from them.
_NEXTSTATE = ["-E", "-P", "-m", "nextstate"]
_VARIABLE = re.compile(r"\$\{(?:env:)?([^}]+?)(?::-([^}]*))?\}")


def read_headers(lines: Iterable[str] | None) -> dict[str, str]:
    """Reads lines of `Name: value`, together with those in the environment, where other users cannot see them."""
    headers = {}
    for line in [*os.environ.get(HEADERS_VARIABLE, "").splitlines(), *(lines or ())]:
        name, colon, value = line.partition(":")
        if not colon:
            raise InputError(f"Write each --header, and each line of {HEADERS_VARIABLE}, as `Name: value`.")
        headers[name.strip()] = value.strip()
    return headers


class ConfigFile:
    def __init__(self, path: Path) -> None:
        self._path = path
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
            if problem := _problem_with(entry):
                raise InputError(f'{path}, server "{name}": {problem}')
        if len(set(map(plain_server_name, self.entries))) < len(self.entries):
            raise InputError(f"{path}: two servers' names differ only in punctuation. Rename one.")

    def servers(self) -> list[McpServer]:
        """Returns the servers that are switched on, with `${NAME}` filled in from the environment."""
        servers = []
        for name, entry in self.entries.items():
            if entry.get("disabled"):
                continue
            try:
                servers.append(_server_of(name, entry))
            except KeyError as error:
                raise InputError(f'{self._path}, server "{name}": set the environment variable {error}.') from None
        return servers

    def for_recording(self, data: Path) -> Json:
        """Returns the same file with each server behind the recording proxy."""
        entries = {}
        for name, entry in self.entries.items():
            words = ["record", "mcp", "-o", str(data.resolve()), "--name", plain_server_name(name)]
            if _uses_sse(entry):
                words.append("--sse")
            target = [url] if (url := _url_of(entry)) else [entry["command"], *_arguments_of(entry)]
            wrapped = _running_nextstate(entry, [*words, "--", *target])
            if headers := entry.get("headers"):
                lines = "\n".join(f"{header}: {value}" for header, value in headers.items())
                wrapped["env"] = (entry.get("env") or {}) | {HEADERS_VARIABLE: lines}
            entries[name] = wrapped
        return self._document | {self._section: entries}

    def for_simulator(self, world: Path, servers: Sequence[str], serve_options: Sequence[str]) -> Json:
        """Returns the same file with each server simulated, and without its credentials.

        A server that the world does not have is left out, so that the agent cannot reach the real one.
        """
        entries = {}
        for name, entry in self.entries.items():
            if (server := plain_server_name(name)) in servers:
                settings = {key: value for key, value in entry.items() if key not in (*_CREDENTIAL_KEYS, "cwd")}
                entries[name] = _running_nextstate(settings, _serve_words(world, server, serve_options))
        return self._document | {self._section: entries}


def simulator_config(world: Path, servers: Sequence[str], serve_options: Sequence[str]) -> Json:
    """Returns a file with an entry for each of a world's servers."""
    entries = {}
    for server in servers:
        entries[server or world.resolve().name] = _running_nextstate({}, _serve_words(world, server, serve_options))
    return {"mcpServers": entries}


def _serve_words(world: Path, server: str, serve_options: Sequence[str]) -> list[str]:
    words = ["serve", str(world.resolve())]
    if server:
        words += ["--server", server]
    return words + [_with_absolute_path(word) for word in serve_options]


def _with_absolute_path(word: str) -> str:
    """The client starts the server in a folder of its own choice, where a relative path would lead nowhere."""
    option, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
    return f"{option}{equals}{Path(value).resolve()}" if value and Path(value).exists() else word


def _running_nextstate(entry: Mapping[str, Json], words: list[str]) -> dict[str, Json]:
    """Returns the entry with nextstate as its command. The client's own settings for the server stay."""
    kept = {key: value for key, value in entry.items() if key not in (*_URL_KEYS, "headers")}
    for key in kept.keys() & {"type", "transport"}:
        kept[key] = "stdio"
    return kept | {"command": sys.executable, "args": [*_NEXTSTATE, *words]}


def _url_of(entry: Mapping[str, Json]) -> str | None:
    return next((entry[key] for key in _URL_KEYS if entry.get(key)), None)


def _problem_with(entry: Json) -> str | None:
    if not isinstance(entry, dict) or not isinstance(_url_of(entry) or entry.get("command") or None, str):
        return 'it needs a "command" or a "url".'
    if not isinstance(entry.get("args") or [], list):
        return '"args" has to be a list.'
    for key in ("env", "headers"):
        if not isinstance(entry.get(key) or {}, dict):
            return f'"{key}" has to be an object.'
    if _arguments_of(entry)[: len(_NEXTSTATE)] == _NEXTSTATE:
        return "this already runs nextstate. Give the original file."
    return None


def _arguments_of(entry: Mapping[str, Json]) -> list[str]:
    return [str(word) for word in entry.get("args") or ()]


def _uses_sse(entry: Mapping[str, Json]) -> bool:
    return "sse" in (entry.get("type"), entry.get("transport"))


def _server_of(name: str, entry: Mapping[str, Json]) -> McpServer:
    if url := _url_of(entry):
        server = server_from([_expanded(url)], _expanded_values(entry.get("headers")))
        return replace(server, name=plain_server_name(name), uses_sse=server.uses_sse or _uses_sse(entry))
    command = mcp.StdioServerParameters(
        command=_expanded(entry["command"]),
        args=[_expanded(word) for word in _arguments_of(entry)],
        env=os.environ | _expanded_values(entry.get("env")),
        cwd=_expanded(entry.get("cwd") or "") or None,
    )
    return McpServer(command, name=plain_server_name(name))


def _expanded(text: str) -> str:
    """Fills in `${NAME}`, `${env:NAME}` and `${NAME:-default}`. Raises `KeyError` for a variable that is not set."""

    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        return os.environ[name] if default is None else os.environ.get(name) or default

    return _VARIABLE.sub(value, text)


def _expanded_values(values: Mapping[str, Json] | None) -> dict[str, str]:
    return {name: _expanded(str(value)) for name, value in (values or {}).items()}
