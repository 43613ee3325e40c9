"""Your own Android device, through adb. It has been tested only against a fake adb server."""

import asyncio
import re
from collections.abc import Iterator
from xml.etree import ElementTree

import adbutils

from nextstate.core.errors import InputError, NextstateError, NotResetError
from nextstate.core.types import Action, Observation
from nextstate.domains.screens.actions import ANDROID_TOOLS, MISSING_ELEMENT, VIEW_FLAGS, failure, view_line
from nextstate.domains.simple import action_error

_DUMP = "/data/local/tmp/nextstate.xml"
_DUMP_ATTEMPTS = 5
_SWIPE_MILLISECONDS = 300
_DIRECTIONS = {"UP": (0, -1), "DOWN": (0, 1), "LEFT": (-1, 0), "RIGHT": (1, 0)}


def attached_serial(port: int = 5037) -> str | None:
    """Returns the serial of the device that an episode would use, or None if there is none, which `reset` reports."""
    try:
        return str(adbutils.AdbClient("127.0.0.1", port).device().serial)
    except (adbutils.AdbError, OSError):
        return None


class AndroidEnvironment:
    """A reset restarts `package`. The app's data is never cleared."""

    tools = ANDROID_TOOLS

    def __init__(self, package: str, serial: str | None = None, port: int = 5037, pause: float = 0.5) -> None:
        self._package = package
        self._serial = serial
        self._pause = pause
        self._client = adbutils.AdbClient("127.0.0.1", port)
        self._device: adbutils.AdbDevice | None = None
        self._boxes: list[list[int]] = []  # The left, top, right and bottom of each view, by its id.

    async def reset(self, seed: int = 0) -> Observation:
        try:
            self._device = await asyncio.to_thread(self._client.device, self._serial)
        except (adbutils.AdbError, OSError) as error:
            raise InputError(
                f"No Android device ({error}). Install adb (apt-get install adb), and see `adb devices`."
            ) from None
        await self._shell("am", "force-stop", self._package)
        await self._shell("monkey", "-p", self._package, "-c", "android.intent.category.LAUNCHER", "1")
        return Observation(await self._read_screen())

    async def step(self, action: Action) -> Observation:
        if self._device is None:
            raise NotResetError
        arguments = action.arguments
        problem = action_error(self.tools, action)
        if not problem and action.name != "back" and not 0 <= arguments["id"] < len(self._boxes):
            problem = MISSING_ELEMENT.format(id=arguments["id"])
        if problem:
            return failure(problem, self._screen)
        if action.name == "back":
            await self._shell("input", "keyevent", "BACK")
            return Observation(await self._read_screen())
        left, top, right, bottom = self._boxes[int(arguments["id"])]
        x, y = (left + right) // 2, (top + bottom) // 2
        if action.name == "swipe":
            x_sign, y_sign = _DIRECTIONS[arguments["direction"]]
            end_x = x + x_sign * (right - left) // 3
            end_y = y + y_sign * (bottom - top) // 3
            await self._shell("input", "swipe", x, y, end_x, end_y, _SWIPE_MILLISECONDS)
        else:
            await self._shell("input", "tap", x, y)
        if action.name == "type":
            await self._shell("input", "text", arguments["text"].replace(" ", "%s"))
        return Observation(await self._read_screen())

    async def _shell(self, *words: str | int) -> str:
        assert self._device
        try:
            # adbutils quotes the words of a list, so typed text cannot reach the device's shell as code.
            return str(await asyncio.to_thread(self._device.shell, [*map(str, words)]))
        except (adbutils.AdbError, OSError) as error:
            raise NextstateError(f"The Android device stopped answering ({error}).") from error

    async def _read_screen(self) -> str:
        root = await self._dump_views()
        self._boxes = []
        self._screen = "\n".join(self._lines(root, 0))
        return self._screen

    async def _dump_views(self) -> ElementTree.Element:
        """Returns the view hierarchy. While the screen changes, uiautomator prints an error and still exits with 0."""
        for attempt in range(1, _DUMP_ATTEMPTS + 1):
            await asyncio.sleep(self._pause * attempt)
            output = await self._shell("uiautomator", "dump", _DUMP)
            # Without this line of output, the file may be one that an interrupted run left behind.
            if f"dumped to: {_DUMP}" not in output:
                problem = output.strip()[-200:] or "no output"
                continue
            dumped = await self._shell("cat", _DUMP)
            await self._shell("rm", "-f", _DUMP)
            try:
                return ElementTree.fromstring(dumped)
            except ElementTree.ParseError:
                problem = f"its file is not valid XML: {dumped[:200]}"
        advice = "Is the screen on and unlocked, and is no other tool using uiautomator?"
        if "could not get idle state" in problem:
            advice = "The screen keeps changing. Turn off animations in the developer options, and pause any video."
        raise NextstateError(f"uiautomator gave no view hierarchy in {_DUMP_ATTEMPTS} attempts ({problem}). {advice}")

    def _lines(self, parent: ElementTree.Element, depth: int) -> Iterator[str]:
        for view in parent:
            self._boxes.append([int(number) for number in re.findall(r"-?\d+", view.get("bounds", "0,0,0,0"))])
            labels = [view.get("text", ""), view.get("content-desc", "")]
            flags = [flag for flag in VIEW_FLAGS if view.get(flag) == "true"]
            yield view_line(
                depth, len(self._boxes) - 1, view.get("class", ""), view.get("resource-id", ""), labels, flags
            )
            yield from self._lines(view, depth + 1)

    async def close(self) -> None:
        self._device = None
