import contextlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from nextstate import Action, NextstateError
from nextstate.real.web import WebEnvironment
from tests.helpers import program

pytestmark = pytest.mark.anyio

SHOW = "<p id=out>Nothing</p><script>const show = text => { out.textContent = text }</script>"
PAGES = {
    "/data": "Loaded",
    "/next": "<title>Next</title><button onclick='window.close()'>Close</button><a href=/data>Data</a>",
    "/form": "<button onclick=\"fetch('/data?delay=0.4').then(() => this.textContent = 'Sent')\">Send</button>",
    "/nested": "<iframe src=/form></iframe>",
}


class _Handler(BaseHTTPRequestHandler):
    """Serves the pages. `?delay=SECONDS` holds a reply back."""

    def do_GET(self):
        address = urlsplit(self.path)
        self.server.closing.wait(float(parse_qs(address.query).get("delay", [0])[0]))
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Access-Control-Allow-Origin", "*")  # A sandboxed frame has an origin of its own.
            self.end_headers()
            self.wfile.write(self.server.pages.get(address.path, "").encode())

    def log_message(self, *arguments):
        pass


class Browser:
    """Acts on elements by name, as an agent that reads the screen would."""

    def __init__(self, server):
        self._server = server
        self._environment = None

    async def open(self, page, **limits):
        self._server.pages = {**PAGES, "/": f"<!doctype html><title>Start</title>{SHOW}{page}"}
        self._environment = WebEnvironment(f"http://127.0.0.1:{self._server.server_port}/", **limits)
        self.screen = (await self._environment.reset()).text

    def ids(self, name):
        return re.findall(rf"\[(\w+)\] (?:button|link|textbox|combobox) '{name}'", self.screen)

    async def step(self, name, **arguments):
        reply = await self._environment.step(Action(name, arguments))
        self.screen = reply.text
        return reply

    async def click(self, name):
        assert self.ids(name), self.screen
        return await self.step("click", bid=self.ids(name)[-1])

    async def aclose(self):
        if self._environment:
            await self._environment.close()


@pytest.fixture
async def browser():
    program("chromium")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.closing = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        async with contextlib.aclosing(Browser(server)) as browser:
            yield browser
        server.closing.set()
        server.shutdown()


def button(script, name="Go"):
    return f'<button onclick="{script}">{name}</button>'


LOAD = "fetch('/data?delay=0.4').then(reply => reply.text()).then(show)"


@pytest.mark.parametrize(
    "script",
    [
        LOAD,
        f"fetch('/data?delay=0.4').then(() => {LOAD})",
        f"setTimeout(() => {LOAD}, 500)",
        "setTimeout(show, 700, 'Loaded')",
        "const timer = setInterval(() => { clearInterval(timer); show('Loaded') }, 500)",
        "out.animate({opacity: [0, 1]}, 600).finished.then(() => show('Loaded'))",
        "setTimeout(() => location = '/data?delay=0.4', 300)",
    ],
)
async def test_the_screen_is_read_after_what_a_click_started(browser, script):
    await browser.open(button(script))
    assert "'Loaded'" in (await browser.click("Go")).text


async def test_the_first_screen_is_read_after_the_page_has_fetched_its_data(browser):
    await browser.open(f"<script>{LOAD}</script>")
    assert "'Loaded'" in browser.screen


@pytest.mark.parametrize(
    "script",
    [
        "setInterval(() => fetch('/data'), 50)",
        "fetch('/data?delay=600')",
        "setInterval(() => document.body.dataset.now = Date.now(), 20)",
    ],
)
async def test_a_page_that_never_rests_is_still_read(browser, script):
    await browser.open(f"<script>{script}</script>{button(LOAD)}", settle_seconds=2)
    reply = await browser.click("Go")
    assert "'Loaded'" in reply.text and not reply.is_error


async def test_a_long_timer_is_not_waited_for(browser):
    await browser.open(button("show('Saved'); setTimeout(show, 300000, 'Gone')"), settle_seconds=600)
    assert "'Saved'" in (await browser.click("Go")).text


async def test_dialogs_are_accepted_and_shown_once(browser):
    await browser.open(button("alert('Careful'); show(confirm('Delete?') + ' ' + prompt('Name?', 'Ann'))"))
    lines = (await browser.click("Go")).text.splitlines()
    assert "'true Ann'" in browser.screen
    assert lines[-3:] == [
        "\talert 'Careful', accepted",
        "\tconfirm 'Delete?', accepted",
        "\tprompt 'Name?', value='Ann', accepted",
    ]
    assert "accepted" not in (await browser.step("noop")).text


async def test_a_page_that_asks_before_it_is_left_can_be_left(browser):
    await browser.open("<script>onbeforeunload = event => event.preventDefault()</script><a href=/next>Go</a>")
    assert (await browser.click("Go")).text.startswith("RootWebArea 'Next'")


@pytest.mark.parametrize("opener", ["<a href=/next?delay=0.4 target=_blank>Go</a>", button("window.open('/next')")])
async def test_a_new_tab_is_followed_and_going_back_closes_it(browser, opener):
    await browser.open(opener)
    assert (await browser.click("Go")).text.startswith("RootWebArea 'Next'")
    assert "'Loaded'" in (await browser.click("Data")).text
    assert (await browser.step("go_back")).text.startswith("RootWebArea 'Next'")
    assert (await browser.step("go_back")).text.startswith("RootWebArea 'Start'")
    assert (await browser.step("go_back")).text.startswith("RootWebArea 'Start'")


async def test_a_tab_that_closes_itself_gives_way_to_the_one_before(browser):
    await browser.open(button("window.open('/next')"))
    await browser.click("Go")
    reply = await browser.click("Close")
    assert reply.text.startswith("RootWebArea 'Start'") and not reply.is_error


async def test_a_tab_that_a_script_writes_is_not_taken_to_be_loading(browser):
    await browser.open(button("window.open().document.write('<button>Print</button>')"))
    reply = await browser.click("Go")
    assert browser.ids("Print") and not reply.is_error


@pytest.mark.parametrize("mode", ["open", "closed"])
async def test_elements_in_a_shadow_dom_have_ids(browser, mode):
    await browser.open(f"""<div id=host></div><script>
        const outer = host.attachShadow({{mode: '{mode}'}});
        outer.innerHTML = '<input aria-label=Note><div></div>';
        outer.lastChild.attachShadow({{mode: '{mode}'}}).innerHTML = `{button("show('Clicked')")}`;
        </script>""")
    assert "'Clicked'" in (await browser.click("Go")).text
    assert "value='kelp'" in (await browser.step("fill", bid=browser.ids("Note")[0], value="kelp")).text


@pytest.mark.parametrize("frame", ["src=/form", "src=/nested", "src=/form sandbox=allow-scripts"])
async def test_frames_are_read_and_acted_in(browser, frame):
    await browser.open(f"<iframe {frame}></iframe><button>After</button>")
    await browser.click("Send")
    assert browser.screen.index("'Sent'") < browser.screen.index("'After'")


async def test_frames_that_do_not_load_leave_the_rest_readable(browser):
    lazy = "<div style='height: 50000px'></div><iframe loading=lazy src=/form></iframe>"
    await browser.open(f"{button(LOAD)}<iframe src=/form?delay=600></iframe>{lazy}", settle_seconds=2)
    assert "'Loaded'" in (await browser.click("Go")).text


async def test_a_copied_element_gets_an_id_of_its_own(browser):
    await browser.open(button("this.before(this.cloneNode(true))"))
    (original,) = browser.ids("Go")
    await browser.click("Go")
    assert browser.ids("Go")[0] != browser.ids("Go")[1] == original


async def test_a_slow_link_is_waited_for(browser):
    await browser.open("<a href=/next?delay=4>Go</a>", settle_seconds=1)
    reply = await browser.click("Go")
    assert reply.text.startswith("RootWebArea 'Next'") and not reply.is_error


async def test_a_form_is_sent_with_the_enter_key(browser):
    await browser.open(
        "<form action=/next><input name=delay value=0.4 aria-label=Delay>"
        "<select name=size aria-label=Size><option>S<option>L</select></form>"
    )
    await browser.step("select_option", bid=browser.ids("Size")[0], options="L")
    reply = await browser.step("press", bid=browser.ids("Delay")[0], key_comb="Enter")
    assert reply.text.startswith("RootWebArea 'Next'") and "size=L" in reply.text


async def test_a_page_that_never_loads_is_an_error_and_the_episode_goes_on(browser):
    links = "<a href=/next?delay=600>Never</a><a href=/next?delay=600 target=_blank>Tab</a><a href=/next>Go</a>"
    await browser.open(links, load_seconds=4)
    replies = [await browser.click("Never"), await browser.step("goto", url="/next?delay=600")]
    for reply in [*replies, await browser.click("Tab")]:
        assert reply.is_error
        assert reply.text.startswith("Error: the page did not load in 4 seconds\n\nRootWebArea 'Start'")
    assert (await browser.click("Go")).text.startswith("RootWebArea 'Next'")


async def test_an_action_that_cannot_be_done_is_an_error_in_plain_words(browser):
    await browser.open("<button disabled>Go</button>")
    reply = await browser.click("Go")
    assert reply.is_error and reply.text.startswith(f"Error: element {browser.ids('Go')[0]} is hidden, covered")


async def test_a_page_that_hangs_raises_an_error_of_ours(browser):
    await browser.open(button("setTimeout(() => { while (true); })"), load_seconds=3, settle_seconds=1)
    with pytest.raises(NextstateError, match="stopped answering"):
        await browser.click("Go")
