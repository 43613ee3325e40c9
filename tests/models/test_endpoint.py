"""What holds for any server, played by a local mock."""

import asyncio
import json

import pytest

from nextstate import Action, Simulator
from nextstate.core.errors import ContextOverflowError, ModelError
from nextstate.models.answer_room import room_for_answer
from nextstate.models.chat import Unusable
from nextstate.models.retry import with_retries
from tests.models.mock_server import CHAT, refused, said


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_is_kept_apart_and_an_unreported_cache_is_unknown(server, field):
    completion = server.ask(said("yes", **{field: "hmm"}))
    assert (completion.text, completion.reasoning, completion.cached_tokens) == ("yes", "hmm", None)


def test_parameters_that_a_server_refuses_are_replaced_once_and_for_all(server):
    refusals = refused("Unsupported", param="max_tokens"), refused("Unsupported value", param="temperature")
    server.ask(*refusals, said("yes"))
    server.ask(said("yes"))
    assert server.requests[-1].keys() == {"model", "messages", "max_completion_tokens", "seed"}


def test_rate_limits_are_waited_out(server):
    assert server.ask((429, {}), (503, {}), said("yes")).text == "yes"


@pytest.mark.parametrize(("wait", "most_requests"), [("0", 155), ("86400", 1)])
def test_a_rate_limit_that_never_clears_stops_a_long_run(server, wait, most_requests):
    with pytest.raises(Unusable, match="does not clear"):
        server.ask((429, {}, {"retry-after": wait}), chat=with_retries(server.model()).chat)
    assert len(server.requests) <= most_requests


@pytest.mark.parametrize(
    "refusal",
    [
        refused("'max_tokens' is too large. This model's maximum context length is 4096 tokens"),
        refused("The input is longer than the model's context length"),
        refused("Too long", code="context_length_exceeded"),
        refused("prompt is too long: 34000 tokens > 32768 maximum"),
        (400, {"object": "error", "message": "This model's maximum context length is 4096 tokens"}),
    ],
)
def test_overflow_is_recognised(server, refusal):
    with pytest.raises(ContextOverflowError):
        server.ask(refusal)


@pytest.mark.parametrize(
    "reply",
    [said("ye", "length"), said("", "content_filter"), said(), (200, {}), (200, []), (200, b"<html>"), (400, b"")],
)
def test_nothing_but_a_finished_answer_is_an_answer(server, reply):
    with pytest.raises(ModelError) as raised:
        server.ask(reply)
    assert "NoneType" not in str(raised.value)


@pytest.mark.parametrize(
    ("cards", "context"),
    [
        ([{"id": "other", "max_model_len": 100}, {"id": "m", "max_model_len": 9000}], 9000),
        ([{"id": "m"}], None),
        ([{"id": "other", "context_length": 9000}], None),
        ([{"id": "model.gguf", "owned_by": "llamacpp", "meta": {"n_ctx": 2048}}], 2048),
    ],
)
def test_the_context_is_that_of_the_named_model(server, cards, context):
    server.lists(*cards)
    assert asyncio.run(server.chat.context_length()) == context


def review(world, model):
    async def step():
        simulator = Simulator(world, model=model, plain=True)
        await simulator.reset()
        return await simulator.step(Action("review_subject", {"subject": "Unheard of"}))

    return asyncio.run(step())


@pytest.mark.parametrize("max_tokens", [None, 9000])
def test_an_answer_may_take_more_than_a_third_of_the_context(server, marketing, max_tokens):
    server.lists({"id": "m", "max_model_len": 12_000})
    server.routes[CHAT] = said("fine")
    review(marketing, server.model(max_tokens=max_tokens))
    (request,) = server.requests
    assert request["max_tokens"] == (max_tokens or 8192)
    if max_tokens:
        assert sum(server.chat.count_tokens(message["content"]) for message in request["messages"]) <= 3000


@pytest.mark.parametrize(("max_tokens", "room"), [(None, 4000), (100, 100), (9000, 9000), (12_000, 4000)])
def test_a_prompt_leaves_room_for_the_users_cap_where_it_can(server, max_tokens, room):
    assert room_for_answer(server.model(max_tokens=max_tokens).preset, 12_000) == room


def test_a_server_that_adds_the_cap_to_the_prompt_gets_what_the_prompt_leaves(server):
    def vllm(body):
        if len(json.dumps(body["messages"])) // 4 + body["max_tokens"] > 4096:
            return refused("This model's maximum context length is 4096 tokens. However, you requested more.")
        return said("yes")

    server.lists({"id": "m", "max_model_len": 4096})
    server.routes[CHAT] = vllm
    assert server.ask(text="word " * 300, max_tokens=32_768).text == "yes"
    assert server.requests[-1]["max_tokens"] > 3500
