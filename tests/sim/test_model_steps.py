"""The simulator's side of talking to a model, with a scripted one."""

import asyncio

import pytest

from nextstate import Action, Scenario
from nextstate.core.errors import CheckError, ContextOverflowError, ModelError
from tests.helpers import Session, scripted
from tests.library import BOOKS

UNSEEN = BOOKS["B-111"]


@pytest.mark.parametrize(
    ("answers", "error"),
    [
        ([ModelError("unreachable")], ModelError),
        (["I think it is a book", {"reply": {"book_id": 5}}], CheckError),
        ([{"reply": UNSEEN | {"book_id": "B-999"}}] * 2, CheckError),
    ],
)
def test_a_failure_raises_and_leaves_the_state_as_it_was(lending, answers, error):
    session = Session(lending, model=scripted(*answers, {"reply": UNSEEN}))
    with pytest.raises(error):
        session.alpha(book_id="B-111")
    assert session.simulator.failures == 1
    assert (session.alpha(book_id="B-111"), session.last.source) == (UNSEEN, "model")


def test_predicting_changes_nothing(lending):
    session = Session(lending)
    lend = Action("charlie", {"book_id": "B-112", "note": "n"})
    assert asyncio.run(session.simulator.predict(lend)) == asyncio.run(session.simulator.predict(lend))
    assert session.alpha(book_id="B-112") == BOOKS["B-112"]


def test_the_system_prompt_has_five_parts_in_order_and_prompts_grow_only_at_the_end(lending):
    model = scripted({"reply": UNSEEN}, {"reply": BOOKS["B-110"]})
    session = Session(lending, Scenario(instruction="Be gloomy.", clock="2030-01-01"), model=model)
    session.alpha(book_id="B-111")
    session.alpha(book_id="B-112")
    session.alpha(book_id="B-110")
    first, second = (request.messages for request in model.chat.requests)
    headings = [line for line in first[0]["content"].split("\n") if line.startswith("# ")]
    assert headings == ["# Task", "# Action space", "# Initial state", "# Demonstrations", "# Simulation instruction"]
    assert second[: len(first)] == first
    assert len(second) == len(first) + 4


def test_plain_mode_asks_the_model_for_everything_and_tells_it_no_facts(lending):
    model = scripted("whatever it says", "")
    session = Session(lending, model=model, plain=True)
    assert (session.alpha(book_id="B-112"), session.last.source) == ("whatever it says", "model")
    assert session.alpha(book_id="B-112") == ""
    assert model.chat.requests[0].messages[-1]["content"] == 'Call: alpha({"book_id":"B-112"})'
    assert model.chat.requests[0].schema is None


def test_the_agentworld_preset_uses_its_wire_layout(lending):
    whole = str(BOOKS["B-112"] | {"rating": 0.25}).replace("'", '"').replace("None", "null")
    thinking = "maybe <predicted_observation>no</predicted_observation></think>"
    model = scripted(f"{thinking}<predicted_observation>\n{whole}\n</predicted_observation>", preset="agentworld")
    session = Session(lending, model=model)
    session.alpha(book_id="B-112")
    assert session.echo(book_id="B-112")["rating"] == 0.25
    (request,) = model.chat.requests
    _, asked, answered, last = (message["content"] for message in request.messages)
    assert asked.startswith('### Turn 1\n**Action:**\n```json\n{\n  "name": "alpha"')
    assert answered.startswith("**Environment Observation:**\n{")
    assert last.startswith("### Turn 2\n**Current State:**\n")
    assert (request.temperature, request.max_tokens, request.schema) == (0.6, 32_768, None)


def test_a_long_history_loses_its_oldest_whole_turns_and_only_rarely(lending):
    model = scripted(*[f"reply {n} " + "x" * 200 for n in range(40)], context=3000)
    session = Session(lending, model=model, plain=True)
    for n in range(40):
        session.alpha(book_id=f"B-{n}")
    prompts = [request.messages for request in model.chat.requests]
    assert max(sum(len(message["content"]) // 4 for message in prompt) for prompt in prompts) <= 2000
    assert all(prompt[0] == prompts[0][0] and prompt[1]["role"] == "user" for prompt in prompts)
    assert prompts[-1][-2]["content"].startswith("reply 38")
    assert 2 <= len({prompt[1]["content"] for prompt in prompts}) <= 5


def test_a_server_that_reports_overflow_gets_a_shorter_prompt(lending):
    model = scripted(*["x" * 2000] * 6, ContextOverflowError("too long"), "fine")
    session = Session(lending, model=model, plain=True)
    assert [session.alpha(book_id="B-1") for _ in range(7)][-1] == "fine"
    refused, shortened = (len(request.messages) for request in model.chat.requests[-2:])
    assert shortened < refused


def test_one_call_too_long_for_the_context_is_refused_not_cut(lending):
    with pytest.raises(ContextOverflowError, match="--context"):
        Session(lending, model=scripted(context=2000), plain=True).alpha(book_id="x" * 20_000)
