"""A browser's tabs: which one the agent sees, its dialogs, and when it has come to rest."""

import asyncio
import contextlib
import time
from collections import deque
from typing import Literal

from playwright.async_api import BrowserContext, CDPSession, Dialog, Error, Frame, Page, Request
from playwright.async_api import TimeoutError as PlaywrightTimeout

from nextstate.real.web_screen import has_document

Activity = Literal["loading", "busy", "idle"]

_POLL_SECONDS = 0.04
_IDLE_POLLS = 3
"""How many polls in a row must find nothing happening. One piece of work often starts just after another ends."""
_ANSWER_SECONDS = 1
_ENDLESS_REQUESTS = ("eventsource", "media")
_MOST_DIALOGS_SHOWN = 10


class Tabs:
    """The agent sees the newest tab that is open. It has no action for a dialog, so each one is accepted."""

    def __init__(self, context: BrowserContext, load_seconds: float, settle_seconds: float) -> None:
        self._context = context
        self._load_seconds = load_seconds
        self._settle_seconds = settle_seconds
        self._inspectors: dict[Page, CDPSession] = {}
        self._first_indexes: dict[Page, int] = {}  # Where the episode began in a tab's history.
        self._requests: set[Request] = set()
        self._has_new_request = False
        self._dialog_lines: deque[str] = deque(maxlen=_MOST_DIALOGS_SHOWN)
        context.on("dialog", self._accept)
        context.on("request", self._request_started)
        context.on("requestfinished", self._request_ended)
        context.on("requestfailed", self._request_ended)

    @property
    def is_open(self) -> bool:
        return bool(self._context.pages)

    @property
    def page(self) -> Page:
        return self._context.pages[-1]

    async def inspector(self) -> CDPSession:
        if (page := self.page) not in self._inspectors:
            self._inspectors[page] = await self._context.new_cdp_session(page)
        return self._inspectors[page]

    async def mark_start(self) -> None:
        """Makes the current page the earliest that `go_back` returns to."""
        if self.is_open:
            self._first_indexes[self.page] = await self._history_index()

    async def _history_index(self) -> int:
        history = await (await self.inspector()).send("Page.getNavigationHistory")
        return int(history["currentIndex"])

    async def goto(self, url: str) -> None:
        # Playwright's wait is kept short, because `settle` is what waits for a slow page.
        with contextlib.suppress(PlaywrightTimeout):
            await self.page.goto(url, wait_until="commit")

    async def go_back(self) -> None:
        """Goes to the previous page. From the first page of a new tab, that is the tab before it."""
        if await self._history_index() > self._first_indexes.get(self.page, 0):
            with contextlib.suppress(PlaywrightTimeout):
                await self.page.go_back(wait_until="commit")
        elif len(self._context.pages) > 1:
            await self.page.close()

    async def _accept(self, dialog: Dialog) -> None:
        words = [f"{dialog.type} {dialog.message!r}"]
        if dialog.default_value:
            words.append(f"value={dialog.default_value!r}")
        self._dialog_lines.append("\t" + ", ".join([*words, "accepted"]))
        with contextlib.suppress(Error):  # The tab may have closed already.
            await dialog.accept(dialog.default_value)

    def take_dialog_lines(self) -> list[str]:
        """Returns a line for each dialog since the last call."""
        lines = list(self._dialog_lines)
        self._dialog_lines.clear()
        return lines

    def _request_started(self, request: Request) -> None:
        if request.resource_type not in _ENDLESS_REQUESTS:
            self._requests.add(request)
            self._has_new_request = True

    def _request_ended(self, request: Request) -> None:
        self._requests.discard(request)

    def forget_requests(self) -> None:
        """Stops waiting for the requests so far, so that a long poll does not hold up every step."""
        self._requests = {request for request in self._requests if _loads_a_tab(request)}

    async def settle(self) -> bool:
        """Waits until the tab is at rest, or its time is up. Returns False if a page never came and was stopped."""
        load_deadline = time.monotonic() + self._load_seconds
        settle_deadline = time.monotonic() + self._settle_seconds
        idle_polls = 0
        while idle_polls < _IDLE_POLLS:
            await asyncio.sleep(_POLL_SECONDS)
            activity = await self._activity()
            now = time.monotonic()
            if activity == "loading":
                if now > load_deadline:
                    await self._stop_loading()
                    return False
                settle_deadline = now + self._settle_seconds
            elif now > settle_deadline:
                break
            idle_polls = idle_polls + 1 if activity == "idle" else 0
        return True

    async def _activity(self) -> Activity:
        if any(map(_loads_a_tab, self._requests)):
            return "loading"
        if not self.is_open:
            return "idle"
        main, *inner = await asyncio.gather(*map(_frame_activity, self.page.frames))
        # A document that a script wrote and never closed says "loading" for ever, but has no request.
        if (main == "loading" and self._requests) or any(map(_loads_a_tab, self._requests)):
            return "loading"
        is_busy = self._has_new_request or self._requests or "busy" in (main, *inner)
        self._has_new_request = False
        return "busy" if is_busy else "idle"

    async def _stop_loading(self) -> None:
        self._requests.clear()
        if self.is_open:
            await (await self.inspector()).send("Page.stopLoading")


def _loads_a_tab(request: Request) -> bool:
    if not request.is_navigation_request():
        return False
    try:
        return request.frame.parent_frame is None and not request.frame.page.is_closed()
    except Error:
        return True  # The first request of a new tab is made before the tab has a frame.


async def _frame_activity(frame: Frame) -> Activity:
    if not has_document(frame):
        return "idle"
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            activity: Activity = await frame.evaluate("__nextstate.activity()")
            return activity
    except (Error, TimeoutError):
        return "busy"  # The frame is between two pages, or is running a script.
