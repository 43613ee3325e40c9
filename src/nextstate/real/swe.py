"""File and shell tools over a copy of a repository, inside the sandbox."""

import asyncio
import json
import subprocess
from pathlib import Path

from nextstate.core.errors import NotResetError
from nextstate.core.types import Action, Observation
from nextstate.core.values import parse_or_text
from nextstate.domains.shell.actions import SWE_TOOLS
from nextstate.domains.simple import action_error
from nextstate.real import sandbox, swe_worker
from nextstate.real.programs import require, stop


class SweEnvironment(sandbox.Sandboxed):
    """Tests run on the system's Python, with the packages that are installed under /usr."""

    tools = SWE_TOOLS
    root = "/repo"

    def __init__(self, repository: Path) -> None:
        self._repository = repository

    async def reset(self, seed: int = 0) -> Observation:
        await self.close()
        worker = [require("/usr/bin/python3", "python3"), "-I", "-c", Path(swe_worker.__file__).read_text()]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        variables = {"PYTHONDONTWRITEBYTECODE": "1"}
        self._process = sandbox.start(worker, self.root, self._repository, variables, self._conditions, **pipes)
        if (greeting := await self._exchange(b"")) != "ready\n":
            await self.close()
            raise sandbox.refusal_to_start(greeting)
        names = sandbox.first_names(self._repository)
        return Observation(f"Working directory: {self.root}\n" + "\n".join(names))

    async def step(self, action: Action) -> Observation:
        if self._process is None:
            raise NotResetError
        if problem := action_error(self.tools, action):
            return Observation(problem, is_error=True)
        request = json.dumps([action.name, action.arguments]).encode() + b"\n"
        match parse_or_text(await self._exchange(request)):
            case [str(text), bool(failed)]:
                return Observation(text, is_error=failed)
        return Observation("Error: the sandbox has stopped", is_error=True, done=True)

    async def _exchange(self, request: bytes) -> str:
        """Sends a line to the worker, and returns its next line, or "" if it has stopped."""
        assert self._process and self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(request)
            self._process.stdin.flush()
            reading = asyncio.to_thread(self._process.stdout.readline, 2**20)
            return (await asyncio.wait_for(reading, swe_worker.SECONDS + 10)).decode(errors="replace")
        except (BrokenPipeError, TimeoutError):
            return ""

    async def close(self) -> None:
        if self._process:
            stop(self._process)
        self._process = None
