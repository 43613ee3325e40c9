"""Chromium through Playwright, seen as an accessibility tree with element ids."""

import asyncio
import contextlib
import importlib.util
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from playwright.async_api import Error, Page, Route, async_playwright

from nextstate.core.errors import InputError, NotResetError, suggest
from nextstate.core.types import Action, Json, Observation
from nextstate.domains.screens.actions import MISSING_ELEMENT, WEB_TOOLS, element_ids, failure, target_of
from nextstate.domains.simple import action_error
from nextstate.real.programs import require

_LOCAL_SITE = "http://site.localhost/"
_BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_NUMBER_ELEMENTS = """() => {
    for (const element of document.querySelectorAll(':not([bid])'))
        element.setAttribute('bid', window.lastBid = (window.lastBid || 0) + 1);
}"""
_START_TASK = """seed => {
    Math.seedrandom(seed);
    core.EPISODE_MAX_TIME = 1e7;
    core.startEpisodeReal();
    for (const id of ['reward-display', 'sync-task-cover', 'click-canvas'])
        document.getElementById(id)?.setAttribute('aria-hidden', true);
}"""
_STATES = ("checked", "selected", "expanded", "disabled", "focused")


def _miniwob_pages() -> Path:
    if (package := importlib.util.find_spec("miniwob")) is None or package.origin is None:
        raise InputError("MiniWoB's pages are not installed. Run: pip install --no-deps miniwob")
    return Path(package.origin).with_name("html")


class WebEnvironment:
    """`site` is a URL, a folder with an index.html, or `miniwob/TASK`. No other site can be reached."""

    tools = WEB_TOOLS

    def __init__(self, site: str) -> None:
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
        self._page: Page | None = None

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
            raise InputError(f"Chromium could not open {self._url} ({error.message.splitlines()[0]}).") from None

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
        self._page = page = await context.new_page()
        self._inspector = await context.new_cdp_session(page)
        await page.goto(self._url, timeout=30_000)
        if self._is_task:
            await page.evaluate(_START_TASK, str(seed))
        self._start_index = await self._history_index()
        return Observation(await self._read_screen(page))

    async def _history_index(self) -> int:
        history = await self._inspector.send("Page.getNavigationHistory")
        return int(history["currentIndex"])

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
        if (page := self._page) is None:
            raise NotResetError
        problem = action_error(self.tools, action)
        target = target_of(action)
        if not problem and target is not None and target not in element_ids(self._screen):
            problem = MISSING_ELEMENT.format(id=target)
        if problem:
            return failure(problem, self._screen)
        try:
            await self._act(page, action.name, action.arguments)
            await page.wait_for_load_state()
        except Error as error:
            return failure(f"Error: {error.message.splitlines()[0]}", await self._read_screen(page))
        done = self._is_task and bool(await page.evaluate("window.WOB_DONE_GLOBAL"))
        reward = {"reward": await page.evaluate("WOB_RAW_REWARD_GLOBAL")} if done else None
        return Observation(await self._read_screen(page), reward, done=done)

    async def _act(self, page: Page, name: str, arguments: dict[str, Json]) -> None:
        element = page.locator(f'[bid="{arguments.get("bid")}"]').first
        match name:
            case "click":
                await element.click()
            case "fill":
                await element.fill(arguments["value"])
            case "select_option":
                await element.select_option(arguments["options"])
            case "press":
                await element.press(arguments["key_comb"])
            case "goto":
                url = urljoin(page.url, arguments["url"])
                if urlsplit(url)[:2] != urlsplit(self._url)[:2]:  # Compares the scheme and the host.
                    raise Error("that address is outside this site")
                await page.goto(url)
            case "go_back" if await self._history_index() > self._start_index:
                await page.go_back()

    async def _read_screen(self, page: Page) -> str:
        await page.evaluate(_NUMBER_ELEMENTS)
        document = await self._inspector.send("DOM.getDocument", {"depth": -1})
        nodes = (await self._inspector.send("Accessibility.getFullAXTree"))["nodes"]
        bids = dict(_bids(document["root"]))
        self._screen = "\n".join(_lines(nodes[0], {node["nodeId"]: node for node in nodes}, bids, page.url))
        return self._screen

    async def close(self) -> None:
        self._page = None
        await self._exits.aclose()


def _bids(root: dict[str, Json]) -> Iterator[tuple[int, str]]:
    """Yields the browser's own id of each element with its `bid`, the id that the agent sees."""
    stack = [root]
    while stack:
        node = stack.pop()
        stack += node.get("children", [])
        pairs = node.get("attributes", [])
        if bid := dict(zip(pairs[::2], pairs[1::2], strict=True)).get("bid"):
            yield node["backendNodeId"], bid


def _lines(
    node: Json, nodes: dict[str, Json], bids: dict[int, str], url: str, depth: int = 0, parent_text: str = ""
) -> Iterator[str]:
    """Yields the lines of a node and its descendants. It skips nodes that only lay out or repeat their parent."""
    role, name, value = (str(node.get(key, {}).get("value", "")).strip() for key in ("role", "name", "value"))
    adds_nothing = role in ("generic", "none", "StaticText") and name in ("", parent_text)
    if not (node.get("ignored") or role in ("InlineTextBox", "LineBreak") or adds_nothing):
        details = [f"url={url!r}"] if role == "RootWebArea" else _details(node, value)
        bid = f"[{bids[node['backendDOMNodeId']]}] " if node.get("backendDOMNodeId") in bids else ""
        yield "\t" * depth + ", ".join([f"{bid}{role} {name!r}", *details])
        depth += 1
        parent_text = value or name
    for child in node.get("childIds", []):
        if child in nodes:
            yield from _lines(nodes[child], nodes, bids, url, depth, parent_text)


def _details(node: Json, value: str) -> list[str]:
    details = [f"value={value!r}"] if value else []
    for state in node.get("properties", []):
        if state["name"] in _STATES and state["value"].get("value") in (True, "true"):
            details.append(state["name"])
    return details
