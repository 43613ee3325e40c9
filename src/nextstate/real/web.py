"""Chromium through Playwright, seen as an accessibility tree with element ids."""

import asyncio
import contextlib
import importlib.util
import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from playwright.async_api import ElementHandle, Error, Route, async_playwright
from playwright.async_api import TimeoutError as PlaywrightTimeout

from nextstate.core.errors import InputError, NextstateError, NotResetError, suggest
from nextstate.core.types import Action, Observation
from nextstate.domains.screens.actions import MISSING_ELEMENT, WEB_TOOLS, element_ids, failure, target_of
from nextstate.domains.simple import action_error
from nextstate.real.programs import require
from nextstate.real.web_screen import Screen
from nextstate.real.web_tabs import Tabs

_LOCAL_SITE = "http://site.localhost/"
_BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_START_TASK = """seed => {
    Math.seedrandom(seed);
    core.EPISODE_MAX_TIME = 1e7;
    core.startEpisodeReal();
    for (const id of ['reward-display', 'sync-task-cover', 'click-canvas'])
        document.getElementById(id)?.setAttribute('aria-hidden', true);
}"""
_TASK_REWARD = "window.WOB_DONE_GLOBAL ? {reward: WOB_RAW_REWARD_GLOBAL} : null"
_NOOP_SECONDS = 1
_READ_ATTEMPTS = 5


def _miniwob_pages() -> Path:
    if (package := importlib.util.find_spec("miniwob")) is None or package.origin is None:
        raise InputError("MiniWoB's pages are not installed. Run: pip install --no-deps miniwob")
    return Path(package.origin).with_name("html")


class WebEnvironment:
    """`site` is a URL, a folder with an index.html, or `miniwob/TASK`. No other site can be reached.

    After an action, a new page has `load_seconds` to arrive, and then at most `settle_seconds` to come to rest.
    """

    tools = WEB_TOOLS

    def __init__(self, site: str, *, load_seconds: float = 30, settle_seconds: float = 5) -> None:
        self._load_seconds = load_seconds
        self._settle_seconds = settle_seconds
        self._is_task = site.startswith("miniwob/")
        self._folder: Path | None = None
        if self._is_task:
            self._folder = _miniwob_pages()
        elif "://" not in site:
            self._folder = Path(site).resolve()
        start = f"{site}.html" if self._is_task else "index.html"
        self._url = _LOCAL_SITE + start if self._folder else site
        if self._folder and not (self._folder / start).is_file():
            tasks = (f"miniwob/{page.stem}" for page in self._folder.glob("miniwob/*.html"))
            raise InputError(f"There is no page {start} for {site}. {suggest(site, tasks) if self._is_task else ''}")
        self._browser = shutil.which("google-chrome") or require("chromium", "chromium")
        self._exits = contextlib.AsyncExitStack()
        self._tabs: Tabs | None = None

    async def reset(self, seed: int = 0) -> Observation:
        await self.close()
        opening = asyncio.create_task(self._open(seed))
        try:
            return await asyncio.shield(opening)
        except asyncio.CancelledError:
            # A browser that is stopped half way through its start leaves its files behind.
            await asyncio.gather(opening, return_exceptions=True)
            await self.close()
            raise
        except Error as error:
            await self.close()
            raise InputError(f"Chromium could not open {self._url} ({_reason(error)}).") from None
        except NextstateError:
            await self.close()
            raise

    async def _open(self, seed: int) -> Observation:
        scratch = self._exits.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        playwright = await self._exits.enter_async_context(async_playwright())
        browser = await playwright.chromium.launch(
            executable_path=self._browser,
            args=_BROWSER_FLAGS,
            handle_sigint=False,
            env={**os.environ, "TMPDIR": scratch},
        )
        await self._exits.enter_async_context(browser)
        context = await browser.new_context(service_workers="block", accept_downloads=False)
        context.set_default_timeout(3000)
        await context.route("**/*", self._serve)
        await context.add_init_script(path=Path(__file__).with_name("web_page.js"))
        self._tabs = tabs = Tabs(context, self._load_seconds, self._settle_seconds)
        page = await context.new_page()
        await page.goto(self._url, wait_until="domcontentloaded", timeout=self._load_seconds * 1000)
        async with self._watchdog():
            if self._is_task:
                await page.wait_for_load_state(timeout=self._load_seconds * 1000)
                await page.evaluate(_START_TASK, str(seed))
            await tabs.settle()
            await self._read_screen(tabs)
            await tabs.mark_start()
        return Observation(self._text)

    async def _serve(self, route: Route) -> None:
        address = urlsplit(route.request.url)
        if address.netloc != urlsplit(self._url).netloc:
            await route.abort()
        elif self._folder is None:
            await route.continue_()
        elif (file := self._folder / unquote(address.path).lstrip("/")).is_file() and ".." not in file.parts:
            await route.fulfill(path=file)
        else:
            await route.fulfill(status=404, body="404 Not Found")

    async def step(self, action: Action) -> Observation:
        if (tabs := self._tabs) is None:
            raise NotResetError
        problem = action_error(self.tools, action)
        target = target_of(action)
        if not problem and target is not None and target not in element_ids(self._text):
            problem = MISSING_ELEMENT.format(id=target)
        if problem:
            return failure(problem, self._text)
        async with self._watchdog():
            tabs.forget_requests()
            problem = await self._try_action(tabs, action)
            if not await tabs.settle():
                problem = f"Error: the page did not load in {self._load_seconds:g} seconds"
            await self._read_screen(tabs)
            if not tabs.is_open:
                return Observation(self._text, done=True)
            reward = await tabs.page.evaluate(_TASK_REWARD) if self._is_task else None
        if problem and reward is None:
            return failure(problem, self._text)
        return Observation(self._text, reward, done=reward is not None)

    @contextlib.asynccontextmanager
    async def _watchdog(self) -> AsyncIterator[None]:
        """Raises our own error if the browser crashes or a script never ends. Playwright would wait for ever."""
        try:
            async with asyncio.timeout(3 * self._load_seconds + self._settle_seconds):
                yield
        except (Error, TimeoutError) as error:
            reason = _reason(error) if isinstance(error, Error) else "a script on the page may never end"
            raise NextstateError(f"Chromium stopped answering ({reason}). Reset the environment.") from None

    async def _try_action(self, tabs: Tabs, action: Action) -> str | None:
        """Returns the error to show the agent, if the action could not be done."""
        if not tabs.is_open:
            return None
        page, bid = tabs.page, action.arguments.get("bid", "")
        try:
            if action.name in ("goto", "go_back", "noop"):
                await self._act_on_tab(tabs, action)
            elif element := await self._screen.element(bid):
                await _act_on_element(element, action)
            else:
                return MISSING_ELEMENT.format(id=bid)
        except PlaywrightTimeout:
            lacks_option = ", or has no such option" if action.name == "select_option" else ""
            return f"Error: element {bid} is hidden, covered, disabled or read-only{lacks_option}"
        except Error as error:
            # An action that closes its own tab is reported as failed, though it worked.
            return None if page.is_closed() else f"Error: {_reason(error)}"
        return None

    async def _act_on_tab(self, tabs: Tabs, action: Action) -> None:
        match action.name:
            case "goto":
                base = tabs.page.url if self._is_on_site(tabs.page.url) else self._url
                url = urljoin(base, action.arguments["url"])
                if not self._is_on_site(url):
                    raise Error("that address is outside this site")
                await tabs.goto(url)
            case "go_back":
                await tabs.go_back()
            case "noop":
                await asyncio.sleep(_NOOP_SECONDS)

    def _is_on_site(self, url: str) -> bool:
        return urlsplit(url)[:2] == urlsplit(self._url)[:2]  # Compares the scheme and the host.

    async def _read_screen(self, tabs: Tabs) -> None:
        for attempt in range(1, _READ_ATTEMPTS + 1):
            if not tabs.is_open:
                self._text = "The page closed the last tab."
                return
            self._screen = Screen()
            try:
                await self._screen.read(tabs.page.main_frame, await tabs.inspector())
                break
            except Error:
                # The tab went to another page, or closed, while it was being read.
                if attempt == _READ_ATTEMPTS:
                    raise
                await tabs.settle()
        self._text = "\n".join([*self._screen.lines, *tabs.take_dialog_lines()])

    async def close(self) -> None:
        self._tabs = None
        await self._exits.aclose()


async def _act_on_element(element: ElementHandle, action: Action) -> None:
    """Does not wait for a page that the action opens, so a timeout means that the element could not be used."""
    match action.name:
        case "click":
            await element.click(no_wait_after=True)
        case "fill":
            await element.fill(action.arguments["value"])
        case "select_option":
            await element.select_option(action.arguments["options"])
        case "press":
            await element.press(action.arguments["key_comb"], no_wait_after=True)


def _reason(error: Error) -> str:
    """Returns the first line of Playwright's message, without the name of its method."""
    return re.sub(r"^\w+\.\w+: (Error: )?", "", error.message.partition("\n")[0])
