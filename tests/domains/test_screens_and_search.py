import asyncio

import pytest

from nextstate import Simulator, World
from nextstate.core.errors import CheckError
from nextstate.evaluate.fidelity import predict_turns
from tests.helpers import Session, episode, scripted

HOME = "RootWebArea 'Home'\n\t[1] link 'Help'\n\t[2] checkbox 'Gift'\n\t[3] link 'News'"
HELP = "RootWebArea 'Help'\n\t[1] link 'Home'"
BACK = "go_back", {}, HOME


def visit(*calls, start=HOME, **fields):
    return episode(*calls, domain="web", initial_state=start, **fields)


@pytest.fixture(scope="module")
def site():
    return World.build([visit(("click", {"bid": "1"}, HELP), BACK)])


def test_an_episode_starts_on_a_recorded_screen_and_recalls_its_transitions(site):
    session = Session(site)
    assert asyncio.run(session.simulator.reset()).text == HOME
    assert (session.click(bid="1"), session.last.source) == (HELP, "recording")


def test_an_element_that_is_not_on_the_screen_cannot_be_acted_on(site):
    session = Session(site)
    session.click(bid="1")
    assert session.click(bid="2") == f"Error: there is no element 2 on the screen\n\n{HELP}"
    assert session.go_back() == HOME


def test_the_model_edits_the_screen_and_going_back_returns_to_the_one_that_was_left(site):
    model = scripted(
        {"edit": {"9": "too far"}}, {"edit": {"2": "\t[2] checkbox 'Gift', checked"}}, {"reply": "RootWebArea 'News'"}
    )
    session = Session(site, model=model)
    assert (checked := session.click(bid="2")) == HOME.replace("'Gift'", "'Gift', checked")
    assert "2| \t[2] checkbox 'Gift'" in model.chat.requests[0].messages[-1]["content"]
    assert (session.simulator.usage.edits, session.simulator.usage.edits_applied) == (2, 1)
    assert session.click(bid="3") == "RootWebArea 'News'"
    assert (session.go_back(), session.last.source) == (checked, "state")


@pytest.mark.parametrize(
    ("replies", "answered"), [([HELP], False), ([HELP, HELP], True), ([HELP, HELP, "Busy"], False)]
)
def test_scoring_recalls_a_transition_where_two_recordings_agree(replies, answered):
    world = World.build(visit(("click", {"bid": "1"}, reply), id=str(n)) for n, reply in enumerate(replies))
    outcomes = []
    elsewhere = visit(("click", {"bid": "1"}, HOME), ("click", {"bid": "1"}, HELP), start=HELP)
    asyncio.run(predict_turns(lambda: Simulator(world), [elsewhere], outcomes.append))
    assert outcomes[1].exact == answered == bool(outcomes[1].predicted)


def result(snippet):
    return f"[1] https://a.example/kelp\nTitle: Kelp\nSnippet: {snippet}\nDate: unknown"


@pytest.fixture(scope="module")
def engine():
    calls = (
        ("web_search", {"query": "kelp"}, result("Kelp grows half a metre a day")),
        ("web_extractor", {"url": "u"}, "A page"),
    )
    return World.build([episode(*calls, domain="search")])


def test_an_invented_page_holds_its_snippet_and_reads_the_same_again(engine):
    session = Session(engine, model=scripted({"reply": "Something about the sea."}))
    session.web_search(query="kelp")
    page = session.web_extractor(url="https://a.example/kelp")
    assert page == "# Kelp\n\nKelp grows half a metre a day\n\nSomething about the sea."
    assert session.web_extractor(url="https://a.example/kelp/#top") == page


def test_an_invented_snippet_must_come_from_a_page_already_read(engine):
    session = Session(engine, model=scripted({"reply": "Kelp is brown."}, *[{"reply": result("Purple trees")}] * 2))
    session.web_extractor(url="https://a.example/kelp")
    with pytest.raises(CheckError, match="not from that page"):
        session.web_search(query="seaweed")
