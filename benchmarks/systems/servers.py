"""Runs other people's servers in a temporary folder that the logs know as /workspace."""

import os
import shutil
import sys
import tempfile
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import mcp

from nextstate import Action
from nextstate.core.errors import InputError
from nextstate.real.mcp import McpEnvironment

WORKSPACE = "/workspace"
TOOLS = Path(__file__).parents[2] / ".tools" / "bin"


def find_program(name):
    folders = [str(TOOLS), str(Path(sys.executable).parent), os.environ.get("PATH", "")]
    program = shutil.which(name, path=os.pathsep.join(folders))
    if program is None:
        raise InputError(f"{name} is not installed. Run `make tools`.")
    return program


def mcp_server(name, arguments=(), variables=None):
    """An environment that starts the program `name` on stdio at each reset."""
    server = mcp.StdioServerParameters(command=find_program(name), args=list(arguments), env=variables)

    @asynccontextmanager
    async def connect(seed):
        with Path(os.devnull).open("w") as quiet:
            async with mcp.Client(mcp.stdio_client(server, errlog=quiet)) as client:
                yield client

    return McpEnvironment(connect)


def write_files(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)


def replace_text(value, old, new):
    """Replaces text in every string of a JSON value."""
    if isinstance(value, str):
        return value.replace(old, new)
    if isinstance(value, list):
        return [replace_text(item, old, new) for item in value]
    if isinstance(value, dict):
        return {key: replace_text(item, old, new) for key, item in value.items()}
    return value


class InWorkspace:
    """`prepare(folder)` fills a fresh folder and returns the environment that works in it.

    `other_paths` maps any other real folder that can show in a reply to the name that it gets in the logs.
    """

    def __init__(self, prepare, other_paths=None):
        self._prepare = prepare
        self._other_paths = other_paths or {}
        self._root = None
        self._environment = None
        self.tools = ()

    async def reset(self, seed=0):
        await self.close()
        self._root = Path(tempfile.mkdtemp()).resolve()
        self._environment = self._prepare(self._root)
        observation = await self._environment.reset(seed)
        self.tools = self._environment.tools
        return observation

    async def step(self, action):
        arguments = replace_text(action.arguments, WORKSPACE, str(self._root))
        reply = await self._environment.step(Action(action.name, arguments))
        paths = {str(self._root): WORKSPACE} | self._other_paths
        for real, shown in paths.items():
            text = reply.text.replace(real, shown)
            reply = replace(reply, text=text, structured=replace_text(reply.structured, real, shown))
        return reply

    async def close(self):
        if self._environment is not None:
            await self._environment.close()
            self._environment = None
        if self._root is not None:
            shutil.rmtree(self._root)
            self._root = None
