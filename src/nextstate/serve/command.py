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
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO
from urllib.parse import urlencode

from nextstate.agents.bridge import Driver
from nextstate.agents.loop import AgentFailed
from nextstate.agents.user import MESSAGE_USER
from nextstate.core.environment import Environment
from nextstate.core.errors import InputError, suggest
from nextstate.serve.episodes import Episodes
from nextstate.serve.mcp import serving

_PLACEHOLDER = re.compile(r"\{(task|config|url(?::[\w-]+)?)\}")
_LONGEST_ANSWER = 20_000


def command_driver(words: Sequence[str], servers: Mapping[str, Sequence[str]]) -> Driver:
    """`servers` gives each name its tools, as patterns."""
    if shutil.which(words[0]) is None:
        raise InputError(f'There is no program "{words[0]}". Give the command that starts your agent.')
    for name in (found[4:] for word in words for found in _PLACEHOLDER.findall(word) if found.startswith("url:")):
        if name not in (*servers, "user"):
            raise InputError(f"{{url:{name}}} names no --server. {suggest(name, servers)}")

    async def drive(environment: Environment, task: str) -> str:
        token = secrets.token_urlsafe()
        async with serving(Episodes(lambda _: environment), token=token) as address:
            url = f"{address}?{urlencode({'episode': 'agent', 'token': token})}"
            named = {
                **servers,
                **({"user": [MESSAGE_USER.name]} if servers and MESSAGE_USER in environment.tools else {}),
            }
            urls = {name: f"{url}&{urlencode({'tools': ','.join(tools)})}" for name, tools in named.items()}
            with tempfile.TemporaryDirectory() as folder:
                config = Path(folder, "mcp.json")
                entries = {name: {"type": "http", "url": own} for name, own in (urls or {"nextstate": url}).items()}
                config.write_text(json.dumps({"mcpServers": entries}))
                values = {"task": task.replace("\0", ""), "url": url, "config": str(config)}
                return await _run(words, values | {f"url:{name}": own for name, own in urls.items()})

    return drive


def _variable(placeholder: str) -> str:
    return f"NEXTSTATE_{'MCP_' * (placeholder != 'task')}{re.sub('[:-]', '_', placeholder).upper()}"


async def _run(words: Sequence[str], values: Mapping[str, str]) -> str:
    # Files, not pipes: a child that the agent leaves behind would hold a pipe open.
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
                os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
            await process.wait()
        if status:
            raise AgentFailed(f"the agent exited with status {status}: {_ending(errors)[-300:]}")
        return _ending(output)


def _ending(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _LONGEST_ANSWER, 0))
    return file.read().decode(errors="replace").strip()
