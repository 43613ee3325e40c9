"""bash on a pty inside the sandbox: keystrokes in, and the new part of the screen out."""

import asyncio
import contextlib
import os
import pty
import re
import termios
import time
from pathlib import Path

import pyte

from nextstate.core.errors import NotResetError
from nextstate.core.types import Action, Observation
from nextstate.domains.shell.actions import COLUMNS, ROWS, TERMINAL_TOOLS
from nextstate.domains.simple import action_error
from nextstate.real import sandbox
from nextstate.real.programs import stop
from nextstate.traces.terminal_text import row_text, screen_text

LONGEST_WAIT = 60
# Each prompt ends with this escape sequence, which terminals do not show.
_MARK = b"\x1b]133;A\x07"
_PROMPTS = {"PS1": r"\u@\h:\w\$ \[\e]133;A\a\]", "PS2": r"> \[\e]133;A\a\]"}
_KEYS = {"Enter": "\n", "Escape": "\x1b", "Tab": "\t", "Up": "\x1b[A", "Down": "\x1b[B", "Space": " "}
_MOST_BYTES_SHOWN = 2**15


def _characters_of(keystrokes: str) -> str:
    """Translates a key's name, such as `Enter` or `C-c`. Any other text is typed as it is."""
    if re.fullmatch(r"C-[A-Za-z]", keystrokes):
        return chr(ord(keystrokes[2].lower()) - ord("a") + 1)
    return _KEYS.get(keystrokes, keystrokes)


class TerminalEnvironment(sandbox.Sandboxed):
    tools = TERMINAL_TOOLS
    root = "/home/user"

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder

    async def reset(self, seed: int = 0) -> Observation:
        await self.close()
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self._screen)
        self._pty, inner = pty.openpty()
        self._ended = self._at_prompt = False
        try:
            termios.tcsetwinsize(inner, (ROWS, COLUMNS))
            # A background job ignores Ctrl-C, and would hand that down to whatever the agent runs.
            settings = ["env", "--default-signal", *map("=".join, _PROMPTS.items())]
            shell = ["setsid", "--ctty", "--wait", *settings, "bash", "--norc", "-i"]
            variables = {"TERM": "linux", "PAGER": "cat"}
            self._process = sandbox.start(
                shell, self.root, self._folder, variables, self._conditions, stdin=inner, stdout=inner, stderr=inner
            )
        except BaseException:
            os.close(self._pty)
            raise
        finally:
            os.close(inner)
        os.set_blocking(self._pty, False)
        if not await self._until_prompt(20):
            await self.close()
            raise sandbox.refusal_to_start(screen_text(self._screen))
        return Observation(screen_text(self._screen))

    async def step(self, action: Action) -> Observation:
        if self._process is None:
            raise NotResetError
        if problem := action_error(self.tools, action):
            return Observation(problem, is_error=True)
        if self._at_prompt:
            self._keep_only_the_prompt()
        for command in action.arguments["commands"]:
            keys = _characters_of(command["keystrokes"])
            deadline = time.monotonic() + min(command.get("duration", 1), LONGEST_WAIT)
            # Lines are typed one at a time, so that typing ahead never interleaves with output.
            for line in keys.splitlines(keepends=True) or [""]:
                await self._type(line.encode(errors="replace"))
                await self._until_prompt(max(deadline - time.monotonic(), 0.05))
        return Observation(screen_text(self._screen), done=self._ended)

    async def _type(self, data: bytes) -> None:
        deadline = time.monotonic() + 5
        while data and not self._ended and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                data = data[os.write(self._pty, data) :]
            if data:
                await self._until_prompt(0.01)

    async def _until_prompt(self, seconds: float) -> bool:
        """Puts output on the screen until a prompt comes or the time is up. Returns whether a prompt came."""
        loop = asyncio.get_running_loop()
        readable = asyncio.Event()
        output = b""
        loop.add_reader(self._pty, readable.set)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not self._ended and not output.endswith(_MARK):
                        await readable.wait()
                        readable.clear()
                        output = (output + self._read())[-_MOST_BYTES_SHOWN:]
        finally:
            loop.remove_reader(self._pty)
        self._stream.feed(output.replace(_MARK, b""))
        if output:
            self._at_prompt = output.endswith(_MARK)
        return output.endswith(_MARK)

    def _read(self) -> bytes:
        try:
            return os.read(self._pty, _MOST_BYTES_SHOWN)
        except BlockingIOError:
            return b""
        except OSError:
            self._ended = True
            return b""

    def _keep_only_the_prompt(self) -> None:
        prompt = row_text(self._screen, self._screen.cursor.y)[: self._screen.cursor.x]
        self._screen.reset()
        self._screen.draw(prompt)

    async def close(self) -> None:
        if self._process:
            stop(self._process)
            os.close(self._pty)
        self._process = None
