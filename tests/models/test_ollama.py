"""Ollama, played by a mock of its own routes."""

import asyncio

import pytest

from nextstate.core.errors import ContextOverflowError
from nextstate.models.chat import CutOff, Unusable
from tests.models.mock_server import CHAT, said

NAME = "hf.co/unsloth/Qwen3-8B-GGUF"
TOO_LONG = (
    "the prompt is longer than the context length currently available to the model; shorten the prompt, adjust the "
    "context length in settings, or use a model with a longer context length"
)


def play_ollama(server, version="0.21.0", done_reason="stop"):
    loaded = [{"name": "llama3.2:latest", "context_length": 131_072}]

    def chat(body):
        if body["model"] != NAME:
            return 404, {"error": f"model '{body['model']}' not found"}
        context = body["options"].get("num_ctx", 32_768)
        loaded[1:] = [{"name": f"{NAME}:latest", "context_length": context}]
        if not body["messages"]:
            return 200, {"message": {"role": "assistant", "content": ""}, "done": True, "done_reason": "load"}
        if len(body["messages"][0]["content"]) // 4 > context and version == "0.21.0" and not body["truncate"]:
            return 400, {"error": TOO_LONG}
        message = {"role": "assistant", "content": "{}", "thinking": "hmm"}
        counts = {"prompt_eval_count": 11, "eval_count": 7}
        return 200, {"message": message, "done": True, "done_reason": done_reason, **counts}

    server.lists({"id": f"{NAME}:latest", "object": "model", "owned_by": "unsloth"})
    server.routes["/api/version"] = 200, {"version": version}
    server.routes["/api/ps"] = lambda _: (200, {"models": loaded})
    server.routes["/api/chat"] = chat


@pytest.mark.parametrize(("wanted", "context"), [(None, 32_768), (16_000, 16_000)])
def test_the_context_is_the_one_that_the_model_is_loaded_with(server, wanted, context):
    play_ollama(server)
    assert asyncio.run(server.model(NAME, context=wanted).chat.context_length()) == context


def test_a_request_is_translated_and_forbids_cutting(server):
    play_ollama(server)
    completion = server.ask(chat=server.model(NAME).chat, schema={"type": "object"})
    assert (completion.text, completion.reasoning, completion.output_tokens) == ("{}", "hmm", 7)
    assert server.requests[-1] == {
        "model": NAME,
        "messages": [{"role": "user", "content": "Hello"}],
        "options": {"num_predict": 50, "seed": 0, "temperature": 0.6},
        "format": {"type": "object"},
        "stream": False,
        "truncate": False,
        "shift": False,
    }


@pytest.mark.parametrize("version", ["0.21.0", "0.11.4"])
def test_a_long_prompt_is_never_cut_silently(server, version):
    play_ollama(server, version)
    with pytest.raises(ContextOverflowError):
        server.ask(chat=server.model(NAME).chat, text="word " * 40_000)


def test_an_answer_that_reaches_the_end_of_the_context_is_cut_off(server):
    play_ollama(server, done_reason="length")
    with pytest.raises(CutOff):
        server.ask(chat=server.model(NAME).chat)


def test_a_name_that_it_lacks_gets_no_context_and_a_clear_error(server):
    play_ollama(server)
    assert asyncio.run(server.chat.context_length()) is None
    with pytest.raises(Unusable, match="model 'm' not found"):
        server.ask()


def test_a_cloud_model_has_its_whole_context(server):
    play_ollama(server)
    server.routes["/api/chat"] = 200, {"done": True, "done_reason": "load"}
    server.routes["/api/show"] = 200, {"model_info": {"gptoss.context_length": 131_000}}
    assert asyncio.run(server.model("gpt-oss:120b-cloud").chat.context_length()) == 131_000


@pytest.mark.parametrize("card", [{"id": "m:latest", "owned_by": "library"}, {"id": NAME, "owned_by": "unsloth"}])
def test_behind_a_proxy_for_v1_alone_the_smallest_context_is_assumed(server, card):
    server.lists(card)
    server.routes[CHAT] = said("yes")
    with pytest.raises(ContextOverflowError):
        server.ask(text="word " * 4000)
    assert server.ask(chat=server.model(context=8192).chat, text="word " * 4000).text == "yes"


def test_another_server_with_a_version_is_not_taken_for_it(server):
    server.lists({"id": "m"})
    server.routes["/api/version"] = 200, {"version": "1.0"}
    assert server.ask(said("yes")).text == "yes"
