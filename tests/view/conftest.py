"""A real Chromium at two widths, and the runs that it looks at.

With NEXTSTATE_SCREENSHOTS set to a folder, each page that a test checks with `look` is saved there.
"""

import contextlib
import functools
import itertools
import os

import anyio
import pytest
from anyio.from_thread import start_blocking_portal
from playwright.sync_api import expect, sync_playwright

from nextstate import World
from nextstate.example.demo import PROGRAM
from nextstate.example.stress import SCENARIOS
from nextstate.serve.http import running
from nextstate.traces import store
from nextstate.view.app import Viewer
from nextstate.view.library import Library
from nextstate.view.playground import Playground
from tests.helpers import cli, episode, program

WIDTHS = {"desktop": 1200, "phone": 390}
SMALLEST_TEXT = """() => {
    const sizes = [...document.querySelectorAll("main *")]
        .filter((element) => element.checkVisibility() && element.textContent.trim() && !element.closest(".desktop"))
        .map((element) => parseFloat(getComputedStyle(element).fontSize) * (element.getScreenCTM?.().a ?? 1));
    return Math.min(...sizes);
}"""


@pytest.fixture(scope="module")
def tab(marketing_folder):
    """Playwright keeps an event loop running, so the world, which needs one of its own, is made first."""
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"]).new_page()


@pytest.fixture(params=WIDTHS)
def page(request, tab):
    tab.set_viewport_size({"width": WIDTHS[request.param], "height": 800})
    tab.goto("about:blank")
    requests, errors = [], []
    listeners = {"request": lambda sent: requests.append(sent.url), "pageerror": lambda error: errors.append(error)}
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not errors
    assert all(address.startswith(("http://127.0.0.1", "file:", "data:")) for address in requests)


@pytest.fixture
def look(request, page):
    """Checks that the page fits its width, and that all of its text is large enough to read."""
    numbers = itertools.count(1)

    def check():
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        assert page.evaluate(SMALLEST_TEXT) >= 12
        if folder := os.environ.get("NEXTSTATE_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{request.node.name}-{next(numbers)}.png")

    return check


@pytest.fixture(scope="module")
def viewer():
    """Serves a run, a world or a data set, and returns its address."""
    with start_blocking_portal() as portal, contextlib.ExitStack() as servers:

        @functools.cache
        def opened(path):
            return portal.call(anyio.to_thread.run_sync, Library.open, path)

        def serve(path, model=None):
            library = opened(path)
            playground = Playground(library.world, model) if library.world else None
            return servers.enter_context(portal.wrap_async_context_manager(running(Viewer(library, playground).app())))

        yield serve


@pytest.fixture(scope="session")
def programmed_world(marketing, marketing_recordings, tmp_path_factory):
    """It has few recordings, since each is checked whenever the world is opened."""
    world = World(marketing.spec, marketing_recordings[:10], marketing.state, program=PROGRAM.read_text())
    world.save(folder := tmp_path_factory.mktemp("programmed"))
    return folder


@pytest.fixture(scope="session")
def stress_run(marketing_folder, tmp_path_factory):
    agent, folder = ["--agent", "nextstate.example.agents:retrying"], tmp_path_factory.mktemp("stress")
    cli("stress", marketing_folder, SCENARIOS, *agent, "--seeds", 1, "--model", "none", "-o", folder)
    return folder


@pytest.fixture(scope="session")
def surprising_logs(tmp_path_factory):
    """The real system refuses what the world would allow, and one call needs a model."""
    budget = {"total": 12.0, "spent": 4.8, "remaining": 7.2}
    refused = episode(
        ("get_budget", {}, budget),
        ("review_subject", {"subject": "Unheard of"}, {"verdict": "good", "advice": "Send it as it is."}),
        ("add_funds", {"amount": 5}, "Error: the card was declined"),
        ("get_budget", {}, budget),
        id="refused",
    )
    richer = [
        episode(("get_budget", {}, budget | {"total": 99.0 + number}), id=f"richer {number}") for number in (0, 1)
    ]
    store.append(folder := tmp_path_factory.mktemp("logs"), [refused, *richer])
    return folder


@pytest.fixture(scope="session")
def eval_run(marketing_folder, surprising_logs, tmp_path_factory):
    cli("eval", marketing_folder, surprising_logs, "--model", "none", "-o", folder := tmp_path_factory.mktemp("eval"))
    return folder
