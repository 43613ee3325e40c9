"""The viewer, in real Chromium."""

import asyncio
import json
import os
from dataclasses import asdict

import pytest
from playwright.sync_api import expect, sync_playwright

from nextstate import Action, Simulator
from nextstate.example.stress import SCENARIOS
from nextstate.traces import store
from nextstate.view.library import Library
from nextstate.view.pages import episode_view, render
from tests.helpers import cli, episode, program, scripted, served

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>{{ 7 * 7 }}'
SCREENS = {
    "terminal": "user@box:~$ ls\nnotes.txt\nuser@box:~$",
    "web": "RootWebArea 'Shop'\n\t[3] heading 'Basket'\n\t[4] checkbox 'Gift wrap', checked\n"
    "\t[5] textbox 'Code'\n\t[6] button 'Pay'",
    "os": "frame\tCalculator\t\t10\t10\t220\t120\ntext\t\t42\t20\t20\t200\t40\npush button\t=\t\t170\t80\t50\t34",
}


@pytest.fixture
def page(request):
    with sync_playwright() as playwright:
        browser, addresses = playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"]), []
        page = browser.new_page(viewport={"width": 1100, "height": 760})
        page.on("request", lambda sent: addresses.append(sent.url))
        yield page
        if folder := os.environ.get("NEXTSTATE_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{request.node.name}.png", full_page=True)
    assert all(address.startswith(("http://127.0.0.1", "file:", "data:")) for address in addresses)


@pytest.fixture(scope="module")
def stress_run(marketing_folder, tmp_path_factory):
    agent, folder = ["--agent", "nextstate.example.agents:retrying"], tmp_path_factory.mktemp("stress")
    cli("stress", marketing_folder, SCENARIOS, *agent, "--seeds", 1, "--model", "none", "-o", folder)
    return folder


def press(page, name):
    """By keyboard alone."""
    for _ in range(200):
        page.keyboard.press("Tab")
        if name in page.evaluate(
            "document.activeElement.matches('a, button') ? document.activeElement.textContent : ''"
        ):
            with page.expect_navigation():
                page.keyboard.press("Enter")
            return
    pytest.fail(f"Tab never reaches {name}")


def test_from_a_chart_to_an_episode_to_a_fork_of_it(page, stress_run):
    with served("view", stress_run, "--model", "none") as url:
        page.goto(url)
        press(page, "lost_reply")
        press(page, "Add 5 to the budget")
        expect(page.locator(".turn", has_text="add_funds").first).to_contain_text("What really happened")
        assert ["budget total", "17.0", "22.0"] in [
            row.all_inner_texts() for row in (r.locator("td") for r in page.locator("tr").all())
        ]
        page.get_by_role("button", name="Fork before this").last.click()
        page.select_option("[name=name]", "get_budget")
        press(page, "Take the action")
        expect(page.locator(".turn").last).to_contain_text('"total": 17.0')


def test_the_playground_switches_a_fault_on_and_goes_back(page, marketing_folder):
    with served("view", marketing_folder, "--model", "none") as url:
        page.goto(f"{url}/play")
        press(page, "Start")
        page.fill("[name=arguments]", "{amount: 5")
        press(page, "Take the action")
        expect(page.get_by_role("alert")).to_contain_text("one JSON object")
        for fault in (None, "rate_limit"):
            if fault:
                page.select_option("[name=kind]", fault)
                press(page, "Switch it on")
            page.fill("[name=arguments]", '{"amount": 5}')
            press(page, "Take the action")
        expect(page.locator(".turn").last).to_contain_text("fault rate_limit")
        page.get_by_role("link", name="Fork before this").first.click()
        expect(page.locator(".turn")).to_have_count(0)


def test_a_saved_report_needs_nothing_else(page, stress_run, tmp_path):
    cli("view", stress_run, "-o", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    page.locator("table").get_by_role("link", name="truncated_reply").click()
    page.locator(".saved:target a").first.click()
    expect(page.locator(".saved:target .turn").first).to_be_visible()


def test_predicted_stands_beside_real(marketing_recordings, marketing_folder, page, tmp_path):
    runs = marketing_recordings[:3]
    store.append(
        tmp_path / "logs",
        [*runs, episode(("get_budget", {}, {"total": 99.0, "spent": 4.8, "remaining": 7.2}), id="odd")],
    )
    cli("eval", marketing_folder, tmp_path / "logs", "--model", "none", "-o", tmp_path / "run")
    with served("view", tmp_path / "run", "--model", "none") as url:
        page.goto(url)
        press(page, "get_budget")
        press(page, "odd")
        assert (page.inner_text("del"), page.inner_text("ins")) == ("12", "99")


def test_screens_look_like_screens_and_text_stays_text(page, tmp_path):
    runs = [
        episode((MARKUP, {"a": MARKUP}, f"{text}\n{MARKUP}"), id=name, domain=name, task=MARKUP)
        for name, text in SCREENS.items()
    ]
    store.append(tmp_path / "data", runs)
    with served("view", tmp_path / "data") as url:
        for path, drawn in {
            "": "table",
            "episodes": "select",
            "episodes/1": ".terminal b",
            "episodes/3": ".desktop rect",
            "episodes/2": ".check.on",
        }.items():
            page.goto(f"{url}/{path}")
            assert MARKUP in page.text_content("main")
            assert page.locator(drawn).count() and not page.locator("img, script").count()


def test_a_step_by_the_model_shows_its_prompt_and_answer(marketing, marketing_folder):
    simulator = Simulator(
        marketing,
        model=scripted(*[f"<think>Short.</think>{json.dumps({'reply': {'verdict': 'good', 'advice': 'Go.'}})}"] * 2),
    )
    asyncio.run(simulator.reset())
    for subject in ("Unheard of", "Another"):
        asyncio.run(simulator.step(Action("review_subject", {"subject": subject})))
    library, played = Library.open(marketing_folder), {"start": "", "steps": [*map(asdict, simulator.steps)]}
    html = render("episode", library, entry=library.entries[0], view=episode_view(library, played)).decode()
    assert html.count("# Action space") == 1 and html.count("&lt;think&gt;Short.") == 2
