"""The real system that `--real` names."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nextstate.core.addresses import is_local
from nextstate.core.environment import Environment
from nextstate.core.errors import InputError
from nextstate.core.types import Json, Tool
from nextstate.real.catalogue import names_config_file, real_environments, split_command
from nextstate.real.mcp_config import ConfigFile
from nextstate.sim.world import World
from nextstate.traces.formats.tools import read_tools_file


class Target(NamedTuple):
    environment: Environment
    is_local: bool
    folders: list[str]
    """Those that a server's command or a hint names."""


def open_target(
    target: str,
    world: World | None,
    tools_file: Path | None,
    headers: Sequence[str] | None,
    hints: Mapping[str, Sequence[Json]],
) -> Target:
    if world and world.spec.domain != "mcp":
        raise InputError(f"{world.folder} is a {world.spec.domain} world. For that, use `nextstate record`.")
    operations = _operations(world, tools_file)
    environment = real_environments("mcp", target, None, headers, operations)()
    words = [target] if operations else split_command(target)
    if names_config_file(words):
        words += _urls_and_arguments(ConfigFile(Path(words[0])))
    urls = [word for word in words if "://" in word]
    named = [word.rpartition("=")[2] for word in words[1:]]
    named += [value for values in hints.values() for value in values if str(value).startswith("/")]
    folders = [Path(word).resolve().as_posix() for word in named if word and Path(word[:255]).is_dir()]
    return Target(environment, all(map(is_local, urls)), list(dict.fromkeys(folders)))


def _urls_and_arguments(config: ConfigFile) -> list[str]:
    words = []
    for server in config.servers():
        if isinstance(server.address, str):
            words.append(server.address)
        else:
            words += server.address.args
    return words


def _operations(world: World | None, tools_file: Path | None) -> Sequence[Tool]:
    """Returns none for an MCP server, which lists its own tools."""
    if tools_file is None:
        return [tool for tool in world.spec.action_space() if tool.http] if world else []
    tools = read_tools_file(tools_file)
    if not all(tool.http for tool in tools):
        raise InputError(
            f"{tools_file} is not an OpenAPI file. An MCP server lists its own tools, so leave out --tools."
        )
    if world and world.spec.tools and not world.spec.is_http:
        raise InputError(f"{world.folder} is not a world of an HTTP API. Choose another folder.")
    return tools
