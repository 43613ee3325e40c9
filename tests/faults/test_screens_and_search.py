"""These faults lie around an environment, so they are tried around the real ones."""

import re
from contextlib import asynccontextmanager

import pytest

from nextstate import Action, WithFaults
from nextstate.domains.search.actions import read_results
from nextstate.real.search import SearchEnvironment
from tests.real.environments import ACTIONS, real

pytestmark = pytest.mark.anyio
SEARCH = Action("web_search", {"query": "lighthouse"})


@asynccontextmanager
async def started(inner, domain, *rules):
    environment = WithFaults(inner, rules, like=domain)
    try:
        yield environment, await environment.reset()
    finally:
        await environment.close()


def press(domain, screen, label):
    line = next(line for line in screen.split("\n") if label in line and "utton" in line)
    if domain == "os":
        left, top = map(int, line.split("\t")[3:5])
        return Action("pyautogui", {"code": f"pyautogui.click({left + 5}, {top + 5})"})
    id = re.search(r"\[(\d+)\]", line)[1]
    return Action("click", {"bid": id}) if domain == "web" else Action("touch", {"id": int(id)})


@pytest.mark.parametrize("domain", ["web", "android", "os"])
async def test_each_screen_fault_in_turn(domain, adb_port):
    write, rules = ACTIONS[domain][1], [{"kind": "expired_login", "on_call": 3}, {"kind": "consent_banner"}]
    rules += [{"kind": "slow_loading", "times": 1}]
    async with started(real(domain, adb_port), domain, *rules) as (environment, start):
        assert "Accept all" in (await environment.step(write)).text
        plain = (await environment.step(press(domain, start.text, "Accept all"))).text
        assert start.text.startswith(plain) and "Accept all" not in plain
        signed_out = (await environment.step(write)).text
        assert (await environment.step(press(domain, signed_out, "Sign in again"))).text == plain
        assert not any(step.truth for step in environment.steps)
        assert "Loading" in (await environment.step(write)).text
        assert (
            (await environment.step(ACTIONS[domain][0])).text == environment.steps[-2].truth.observation.text != plain
        )


async def test_shifted_ids_must_be_read_again_and_a_stale_element_tried_again(adb_port):
    rules = {"kind": "stale_element", "on_call": 1}, {"kind": "shifted_ids", "size": 100}
    async with started(real("android", adb_port), "android", *rules) as (environment, start):
        old = ACTIONS["android"][1]
        new = Action(old.name, old.arguments | {"id": old.arguments["id"] + 100})
        assert f"[{new.arguments['id']}]" in start.text
        assert "is stale" in (await environment.step(new)).text
        assert (await environment.step(old)).text.startswith(f"Error: there is no element {old.arguments['id']} ")
        assert not (await environment.step(new)).is_error
        assert environment.steps[-1].truth.action == old


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "tower.md").write_text("# The tower\n\nThe lighthouse was built in 1874 by Mara Quill.")
    return SearchEnvironment(tmp_path)


async def look(environment):
    (result,) = read_results((await environment.step(SEARCH)).text)
    return result.snippet, await environment.step(Action("web_extractor", {"url": result.url}))


@pytest.mark.parametrize("text", [[], ["1874", "mara quill"]])
async def test_a_withheld_answer_is_only_on_the_page(corpus, text):
    async with started(corpus, "search", {"kind": "withheld_answer", "text": text}) as (environment, _):
        snippet, page = await look(environment)
        assert "lighthouse" in snippet and not re.search("1874|Quill", snippet)
        assert "1874 by Mara Quill" in page.text


async def test_no_results_once_and_a_link_that_stays_dead(corpus):
    rules = {"kind": "no_results", "times": 1}, {"kind": "dead_link", "times": 1}
    async with started(corpus, "search", *rules) as (environment, _):
        assert (await environment.step(SEARCH)).text == "No results."
        assert ["404" in (await look(environment))[1].text for _ in "12"] == [True, True]


@pytest.mark.parametrize("kind", ["outdated_page", "contradicting_page"])
async def test_a_wrong_page_stays_wrong_in_the_same_way(corpus, kind):
    async with started(corpus, "search", {"kind": kind, "times": 1}) as (environment, _):
        (_, first), (snippet, second) = await look(environment), await look(environment)
        year = re.search(r"\d{4}", first.text)[0]
        assert year < "1874" and year in snippet and first.text == second.text
        assert ("archived" in first.text) == (kind == "outdated_page")
