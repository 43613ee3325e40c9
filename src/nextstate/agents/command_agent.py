"""Any program as an agent. It is handed the task, and MCP addresses that share one episode."""

import asyncio
import contextlib
import json
import os
import re
import secrets
import shutil
import signal
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO
from urllib.parse import urlencode

from nextstate.agents.bridge import Driver
from nextstate.agents.loop import AgentFailed
from nextstate.agents.user import MESSAGE_USER
from nextstate.core.environment import Environment
from nextstate.core.errors import InputError, suggest

ServeMcp = Callable[[Environment, str], contextlib.AbstractAsyncContextManager[str]]
"""Serves an environment over MCP to whoever has the token, and yields the address. `serve.app` has one."""

_PLACEHOLDER = re.compile(r"\{(task|config|base_url|url(?::[\w-]+)?)\}")
_LONGEST_ANSWER = 20_000


def command_driver(
    words: Sequence[str], servers: Mapping[str, Sequence[str]], serve: ServeMcp, recorded_servers: Sequence[str] = ()
) -> Driver:
    """Returns a driver that runs the command `words`.

    `servers` maps a server's name to patterns for its tools. Without any, the agent gets the `recorded_servers`.
    """
    if servers or "" in recorded_servers:
        recorded_servers = ()
    if shutil.which(words[0]) is None:
        raise InputError(f'There is no program "{words[0]}". Give the command that starts your agent.')
    for word in words:
        for placeholder in _PLACEHOLDER.findall(word):
            name = placeholder.partition(":")[2]
            if name and name not in (*servers, *recorded_servers, "user"):
                raise InputError(f"{{url:{name}}} names no --server. {suggest(name, [*servers, *recorded_servers])}")

    async def drive(environment: Environment, task: str) -> str:
        token = secrets.token_urlsafe()
        offered = dict(servers)
        if (servers or recorded_servers) and MESSAGE_USER in environment.tools:
            offered["user"] = [MESSAGE_USER.name]
        async with serve(environment, token) as address:
            query = urlencode({"episode": "agent", "token": token})
            url = f"{address}?{query}"
            urls = {name: f"{url}&{urlencode({'tools': ','.join(tools)})}" for name, tools in offered.items()}
            urls |= {name: f"{address}/{name}?{query}" for name in recorded_servers}
            with tempfile.TemporaryDirectory() as folder:
                config = Path(folder, "mcp.json")
                config.write_text(_mcp_config(urls or {"nextstate": url}))
                values = {"task": task.replace("\0", ""), "url": url, "config": str(config)}
                values["base_url"] = f"{address.removesuffix('/mcp')}/token/{token}/api/agent"
                values |= {f"url:{name}": server_url for name, server_url in urls.items()}
                return await _run(words, values)

    return drive


def _mcp_config(urls: Mapping[str, str]) -> str:
    return json.dumps({"mcpServers": {name: {"type": "http", "url": url} for name, url in urls.items()}})


def _variable(placeholder: str) -> str:
    """Returns the name of the environment variable that also holds a placeholder's value."""
    if placeholder == "task":
        return "NEXTSTATE_TASK"
    if placeholder == "base_url":
        return "NEXTSTATE_API_URL"
    return f"NEXTSTATE_MCP_{re.sub('[:-]', '_', placeholder).upper()}"


async def _run(words: Sequence[str], values: Mapping[str, str]) -> str:
    """Runs the command with its placeholders filled in, and returns the end of what it printed."""
    # The streams are files, because a child that the agent leaves behind would hold a pipe open.
    with tempfile.TemporaryFile() as task, tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        task.write(values["task"].encode(errors="replace"))
        task.seek(0)
        process = await asyncio.create_subprocess_exec(
            *(_PLACEHOLDER.sub(lambda found: values.get(found[1], values["url"]), word) for word in words),
            env=os.environ | {_variable(name): value for name, value in values.items()},
            stdin=task,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        try:
            status = await process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                if hasattr(os, "killpg"):
                    os.killpg(process.pid, signal.SIGKILL)
                else:
                    process.kill()
            await process.wait()
        if status:
            raise AgentFailed(f"the agent exited with status {status}: {_cause_in(_tail(errors))}")
        return _tail(output)


def _cause_in(errors: str) -> str:
    """Returns the last line that names an error, or else the last line. The others are mostly a traceback."""
    lines = errors.splitlines() or [""]
    naming = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
    return (naming or lines)[-1].strip()[:300]


def _tail(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _LONGEST_ANSWER, 0))
    return file.read().decode(errors="replace").strip()
