"""A GTK program under Xvfb, read through AT-SPI. It runs as you, unsandboxed, with a home of its own."""

import asyncio
import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jeepney import DBusAddress, DBusErrorResponse, Properties, new_method_call
from jeepney.io.blocking import DBusConnection, open_dbus_connection
from jeepney.wrappers import unwrap_msg

from nextstate.core.errors import InputError, NotResetError
from nextstate.core.types import Action, Observation
from nextstate.domains.screens.actions import OS_TOOLS, failure
from nextstate.domains.screens.pyautogui_calls import to_xdotool
from nextstate.domains.simple import action_error
from nextstate.real.programs import require, spawn, stop

_PACKAGES = {"Xvfb": "xvfb", "dbus-daemon": "dbus", "openbox": "openbox", "xdotool": "xdotool"}
_SHOWING = 1 << 25
_STATES = {"checked": 1 << 4, "focused": 1 << 12, "selected": 1 << 23}
_LAYOUT_ROLES = ("filler", "panel", "separator", "scroll pane", "scroll bar", "viewport")
_TEXT_ROLES = ("text", "entry", "edit bar")
_ROOT_NODE = ("org.a11y.atspi.Registry", "/org/a11y/atspi/accessible/root")


class DesktopEnvironment:
    tools = OS_TOOLS

    def __init__(self, application: Sequence[str]) -> None:
        for program, package in _PACKAGES.items():
            require(program, package)
        # The program starts in a folder of its own.
        self._application = [str(Path(require(application[0], application[0])).absolute()), *application[1:]]
        self._exits = contextlib.ExitStack()
        self._bus: DBusConnection | None = None

    async def reset(self, seed: int = 0) -> Observation:
        await self.close()
        try:
            return Observation(await self._start())
        except BaseException:
            await self.close()
            raise

    async def _start(self) -> str:
        home = self._exits.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        self._variables = {"PATH": os.environ["PATH"], "HOME": home, "XDG_RUNTIME_DIR": home, "TMPDIR": home}
        self._variables |= {"LANG": "C.UTF-8", "GSETTINGS_BACKEND": "memory", "GIO_USE_VFS": "local"}
        display = await self._launch(
            ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x800x24", "-nolisten", "tcp"], read_first_line=True
        )
        self._variables["DISPLAY"] = f":{display}"
        session = await self._launch(
            ["dbus-daemon", "--session", "--nofork", "--print-address", f"--address=unix:path={home}/bus"],
            read_first_line=True,
        )
        self._variables["DBUS_SESSION_BUS_ADDRESS"] = session
        with open_dbus_connection(session) as connection:
            request = new_method_call(DBusAddress("/org/a11y/bus", "org.a11y.Bus", "org.a11y.Bus"), "GetAddress")
            try:
                (address,) = unwrap_msg(connection.send_and_get_reply(request, timeout=20))
            except DBusErrorResponse:
                raise InputError(
                    "AT-SPI is not installed. On Debian or Ubuntu: sudo apt-get install at-spi2-core"
                ) from None
        self._bus = self._exits.enter_context(open_dbus_connection(address))
        await self._launch(["openbox"])
        await asyncio.sleep(0.3)
        await self._launch(self._application)
        deadline = time.monotonic() + 30
        while not await self._stable_screen():
            if time.monotonic() > deadline:
                raise InputError(f"{self._application[0]} showed no accessibility tree. Is it a GTK 3 program?")
        await asyncio.sleep(0.3)
        return await self._stable_screen()

    async def _launch(self, command: Sequence[str], *, read_first_line: bool = False) -> str:
        output = subprocess.PIPE if read_first_line else subprocess.DEVNULL
        process = spawn(command, env=self._variables, cwd=self._variables["HOME"], stdout=output)
        self._exits.callback(stop, process, gently=command[0] == "Xvfb")
        if process.stdout is None:
            return ""
        line = await asyncio.to_thread(process.stdout.readline)
        return line.decode().strip()

    async def step(self, action: Action) -> Observation:
        if self._bus is None:
            raise NotResetError
        try:
            if problem := action_error(self.tools, action):
                return failure(problem, self._screen)
            commands = to_xdotool(action.arguments["code"])
        except ValueError as error:
            return failure(f"Error: {error}", self._screen)
        for words in commands:
            await asyncio.to_thread(subprocess.run, ["xdotool", *words], env=self._variables, capture_output=True)
        screen = await self._stable_screen()
        return Observation(screen, done=not screen)

    async def _stable_screen(self) -> str:
        """Reads the screen until two readings agree, so that a dialog is not caught half closed."""
        earlier = None
        for _ in range(10):
            await asyncio.sleep(0.1)
            with contextlib.suppress(DBusErrorResponse, TimeoutError):
                self._screen = await asyncio.to_thread(self._read_screen)
                if self._screen == earlier:
                    break
                earlier = self._screen
        return earlier or ""

    def _call_atspi(self, node: tuple[str, str], interface: str, method: str, *call: Any) -> Any:
        assert self._bus
        bus_name, object_path = node
        address = DBusAddress(object_path, bus_name, f"org.a11y.atspi.{interface}")
        message = Properties(address).get(method) if method == "Name" else new_method_call(address, method, *call)
        return unwrap_msg(self._bus.send_and_get_reply(message, timeout=5))[0]

    def _read_screen(self) -> str:
        lines: list[str] = []
        for application in self._children(_ROOT_NODE):
            for window in self._children(application):
                lines += self._lines(window)
        return "\n".join(lines)

    def _children(self, node: tuple[str, str]) -> Any:
        return self._call_atspi(node, "Accessible", "GetChildren")

    def _lines(self, node: tuple[str, str]) -> Iterator[str]:
        """Yields a line for each visible element: its role, name, text, left, top, width, height and states."""
        state = self._call_atspi(node, "Accessible", "GetState")[0]
        if not state & _SHOWING:
            return
        role = self._call_atspi(node, "Accessible", "GetRoleName")
        name = self._call_atspi(node, "Accessible", "Name")[1]
        if role not in _LAYOUT_ROLES:
            text = self._call_atspi(node, "Text", "GetText", "ii", (0, -1)) if role in _TEXT_ROLES else ""
            box = self._call_atspi(node, "Component", "GetExtents", "u", (0,))
            states = ",".join(word for word, bit in _STATES.items() if state & bit)
            escaped = [repr(part)[1:-1] for part in (name.strip(), text)]
            yield "\t".join([role, *escaped, *map(str, box), states]).rstrip()
        for child in self._children(node):
            yield from self._lines(child)

    async def close(self) -> None:
        self._bus = None
        self._exits.close()
