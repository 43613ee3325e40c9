"""The endpoint client, and another party's agent framework, against a real llama-server."""

import asyncio
import json
import shlex
import sys
from pathlib import Path

import pytest

from benchmarks.llama import llama_server
from nextstate import Action, Simulator, load_model
from nextstate.core.errors import ContextOverflowError, ModelError
from nextstate.core.values import parse_or_text
from nextstate.example.stress import SCENARIOS
from nextstate.models.chat import Request
from tests.helpers import ROOT, SMALL_MODEL, cli, program
from tests.library import BOOKS

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def url():
    options = ["-c", 2048, "-np", 1, "-t", 1, "--api-key", "letmein"]
    options += ["--jinja", "--chat-template-file", Path(__file__).with_name("tool_calls.jinja")]
    with llama_server(SMALL_MODEL, *options, program=program("llama-server")) as address:
        yield address


@pytest.fixture
def model(url, monkeypatch):
    monkeypatch.setenv("NEXTSTATE_API_KEY", "letmein")
    return load_model("smol", base_url=url, preset="small")


def asking(text, max_tokens=300):
    return Request([{"role": "user", "content": text}], max_tokens, temperature=0)


async def test_it_answers_and_reports_its_context_and_cache(model):
    first, second = [await model.chat.complete(asking("What is the capital of France?")) for _ in range(2)]
    assert "Paris" in first.text
    assert second.cached_tokens >= first.prompt_tokens - 1
    assert await model.chat.context_length() == 2048


async def test_a_cut_off_answer_and_an_overflow_are_typed_errors(model):
    with pytest.raises(ModelError, match="cut off"):
        await model.chat.complete(asking("Tell me a long story.", max_tokens=3))
    with pytest.raises(ContextOverflowError):
        await model.chat.complete(asking("word " * 3000))


async def test_a_wrong_key_says_what_to_set(url, monkeypatch):
    monkeypatch.setenv("NEXTSTATE_API_KEY", "wrong")
    with pytest.raises(ModelError, match="NEXTSTATE_API_KEY"):
        await load_model("smol", base_url=url).chat.complete(asking("Hello"))


async def test_it_serves_as_the_world_model_in_an_episode_that_outgrows_its_context(model, lending):
    simulator = Simulator(lending, model=model)
    await simulator.reset()
    for _ in range(40):
        await simulator.step(Action("alpha", {"book_id": "B-113"}))
    reply = await asyncio.wait_for(simulator.step(Action("echo", {"book_id": "B-112"})), 200)
    assert reply.source == "model"
    assert parse_or_text(reply.text) | {"rating": 0} == BOOKS["B-112"] | {"rating": 0}
    assert simulator.usage.calls == 1


@pytest.mark.parametrize("over_mcp", [True, False])
def test_the_openai_agents_sdk_runs_in_a_world(url, marketing_folder, tmp_path, monkeypatch, over_mcp):
    settings = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "letmein", "OPENAI_MODEL": "smol", "ONE_CALL": "1"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    example = ROOT / "examples/openai_agents_sdk.py"
    command = ["--command", shlex.join([sys.executable, str(example), "{url}", "{task}"])]
    (faults := tmp_path / "faults.yaml").write_text("faults: [{kind: rate_limit}]")
    options = [SCENARIOS / "funds.yaml", "--faults", faults, "--seeds", 1, "--model", "none", "-o", tmp_path / "run"]
    agent = command if over_mcp else ["--agent", f"{example}:with_functions"]
    rows = json.loads(cli("stress", marketing_folder, *options, *agent, "--json").stdout)["faults"]
    assert [(row["fault"], row["success"], row["fired"]) for row in rows] == [("rate_limit", 0, 1), ("clean", 1, 0)]


def test_try_model_finds_its_context_and_that_it_enforces_a_schema(url, monkeypatch):
    monkeypatch.setenv("NEXTSTATE_API_KEY", "letmein")
    options = ["--model", "smol", "--base-url", url, "--preset", "small", "--max-tokens", 300, "--json"]
    result = json.loads(cli("try-model", *options).stdout)
    assert (result["context"]["tokens"], result["schema"]["obeyed"], result["thinking"]["thinks"]) == (
        2048,
        True,
        False,
    )
    assert result["step"]["usage"]["calls"] >= 1
