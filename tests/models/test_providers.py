"""Hosted providers, each played by a mock that has its wording and the shape of its errors."""

import json

import pytest

from nextstate import load_model
from nextstate.core.errors import ContextOverflowError, ModelError
from nextstate.evaluate.judge.judge import DIMENSIONS
from nextstate.models.chat import RateLimited, RequestTooLarge, Unusable
from nextstate.models.retry import with_retries
from tests.helpers import cli, write_jsonl
from tests.models.mock_server import CHAT, refused, said
from tests.models.test_endpoint import review


def from_gemini(message):
    return 400, [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}]


def test_gemini_is_not_sent_a_seed_twice(server):
    server.ask(from_gemini('Invalid JSON payload received. Unknown name "seed": Cannot find field.'), said("yes"))
    server.ask(said("yes"))
    assert ["seed" in request for request in server.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("message", "error"),
    [
        ("The input token count (34000) exceeds the maximum number of tokens allowed (32768).", ContextOverflowError),
        ("The input token count exceeds the maximum number of tokens allowed 1048576.", ContextOverflowError),
        ("API key not valid. Please pass a valid API key.", Unusable),
        ("Request contains an invalid argument.", ModelError),
    ],
)
def test_geminis_errors_are_typed_and_quoted(server, message, error):
    with pytest.raises(ModelError) as raised:
        server.ask(from_gemini(message))
    assert type(raised.value) is error
    assert message in str(raised.value)


def from_openrouter(code, raw, *, in_choice):
    error = {"code": code, "message": "Provider returned error", "metadata": {"raw": raw, "provider_name": "Some"}}
    choice = {"finish_reason": "error", "message": {"role": "assistant", "content": "half an"}, "error": error}
    return 200, {"choices": [choice]} if in_choice else {"error": error}


@pytest.mark.parametrize("in_choice", [False, True])
@pytest.mark.parametrize(
    ("code", "raw", "error"),
    [
        (429, "m is temporarily rate-limited upstream", RateLimited),
        (400, "This endpoint's maximum context length is 131072 tokens", ContextOverflowError),
        (402, "Insufficient credits", Unusable),
    ],
)
def test_openrouters_errors_inside_a_200_are_typed_and_quoted(server, monkeypatch, code, raw, error, in_choice):
    monkeypatch.setattr("nextstate.models.connection._RETRIES", 0)
    with pytest.raises(error, match=raw):
        server.ask(from_openrouter(code, raw, in_choice=in_choice))


def test_openrouters_passing_error_inside_a_200_is_retried(server):
    assert server.ask(from_openrouter(502, "Network connection lost.", in_choice=True), said("yes")).text == "yes"


def too_large(requested):
    message = (
        "Request too large for gpt-4o in organization org-x on tokens per min (TPM): "
        f"Limit 30000, Requested {requested}. "
        "The input or output tokens must be reduced in order to run successfully."
    )
    return refused(message, 429, type="tokens", param=None, code="rate_limit_exceeded")


def test_a_request_that_is_too_large_is_never_waited_for(server):
    with pytest.raises(RequestTooLarge, match="--context"):
        server.ask(too_large(62_051), chat=with_retries(server.model()).chat)
    assert len(server.requests) == 1


def test_a_request_that_is_too_large_for_its_cap_gets_a_lower_one(server):
    server.ask(too_large(33_000), said("yes"), max_tokens=32_768)
    assert server.requests[-1]["max_tokens"] == 29_768


def test_the_simulator_shortens_a_request_that_is_too_large(server, marketing):
    def limited(body):
        return too_large(62_051) if len(server.requests) == 1 else said("fine")

    server.routes[CHAT] = limited
    assert review(marketing, server.model()).text == "fine"
    first, second = (len(json.dumps(request["messages"])) for request in server.requests)
    assert second < first


def test_bench_and_its_judge_count_a_request_that_is_too_large_as_unfinished(server, tmp_path):
    row = {"task": "mcp", "id": 1, "prompt": ["p"], "response": ["r"], "system_str": "S", "turn_idx": 1}
    write_jsonl(tmp_path / "mcp_test.jsonl", [row])
    infer = ["infer", "--data-dir", tmp_path, "--model-name", "m", "--model-base-url", server.url]
    judge = ["judge", "--predictions", tmp_path / "out/predictions.jsonl"]
    judge += ["--judge-model", "j", "--judge-base-url", server.url]
    verdict = f"<final_evaluation>{json.dumps({'scores': dict.fromkeys(DIMENSIONS, 5)})}</final_evaluation>"
    for command, answer in [(infer, "<predicted_observation>x</predicted_observation>"), (judge, verdict)]:
        server.requests.clear()
        server.routes[CHAT] = too_large(99_000)
        cli("bench", *command, "--output-dir", tmp_path / "out", expect=1)
        assert len(server.requests) == 1
        server.routes[CHAT] = said(answer)
        cli("bench", *command, "--output-dir", tmp_path / "out")
        assert len(server.requests) == 2


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens is too large: 32768. This model supports at most 16384 completion tokens, whereas you provided "
        "32768.",
        "max_tokens: 32768 > 16384, which is the maximum allowed number of output tokens for claude-haiku-4-5",
    ],
)
def test_a_cap_above_the_models_own_is_lowered_once_and_for_all(server, message):
    server.ask(refused(message, param="max_tokens"), said("yes"), max_tokens=32_768)
    server.ask(said("yes"), max_tokens=32_768)
    assert [request["max_tokens"] for request in server.requests] == [32_768, 16_384, 16_384]


@pytest.mark.parametrize("route", ["", "/", "/chat/completions"])
@pytest.mark.parametrize(
    ("key", "headers"), [("0a1b2c3d", ["0a1b2c3d", None]), ("eyJ0eXAi.x.y", [None, "Bearer eyJ0eXAi.x.y"])]
)
def test_azure_gets_its_version_and_its_key(server, monkeypatch, route, key, headers):
    monkeypatch.setenv("NEXTSTATE_API_KEY", key)
    server.routes["/openai/deployments/d/chat/completions"] = said("yes")
    server.ask(
        chat=load_model("d", base_url=f"{server.origin}/openai/deployments/d{route}?api-version=2024-10-21").chat
    )
    assert server.last_path == "/openai/deployments/d/chat/completions?api-version=2024-10-21"
    assert [server.last_headers["api-key"], server.last_headers["Authorization"]] == headers


def test_an_error_never_shows_the_key(server, monkeypatch):
    monkeypatch.setenv("NEXTSTATE_API_KEY", "0a1b2c3d")
    with pytest.raises(Unusable, match=r"provided: \[key\]"):
        server.ask(refused("Incorrect API key provided: 0a1b2c3d", 401), chat=server.model().chat)
