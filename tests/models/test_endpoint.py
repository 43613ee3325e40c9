"""The differences between servers, each played by a local mock."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nextstate import load_model
from nextstate.core.errors import ContextOverflowError, ModelError
from nextstate.models.chat import Request


def said(finish_reason="stop", **message):
    return 200, {"choices": [{"message": {"role": "assistant", **message}, "finish_reason": finish_reason}]}


def refused(message, **details):
    return 400, {"error": {"message": message, **details}}


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            mock.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.do_GET()

        def do_GET(self):
            status, body = mock.replies.pop(0)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.requests, mock.chat = [], load_model("m", base_url=f"http://127.0.0.1:{mock.server_port}/v1").chat
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()


def ask(server, *replies):
    server.replies = list(replies)
    return asyncio.run(server.chat.complete(Request([], 50, temperature=0.6, schema={"type": "string"})))


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_is_kept_apart_and_an_unreported_cache_is_unknown(server, field):
    completion = ask(server, said(content="yes", **{field: "hmm"}))
    assert (completion.text, completion.reasoning, completion.cached_tokens) == ("yes", "hmm", None)


def test_parameters_that_a_server_refuses_are_replaced_once_and_for_all(server):
    refusals = refused("Unsupported", param="max_tokens"), refused("Unsupported value", param="temperature")
    ask(server, *refusals, said(content="yes"))
    ask(server, said(content="yes"))
    assert server.requests[-1].keys() == {"model", "messages", "max_completion_tokens", "seed", "response_format"}


def test_rate_limits_are_waited_out(server):
    assert ask(server, (429, {}), (503, {}), said(content="yes")).text == "yes"


@pytest.mark.parametrize(
    "refusal",
    [
        refused("'max_tokens' is too large. This model's maximum context length is 4096 tokens"),
        refused("The input is longer than the model's context length"),
        refused("Too long", code="context_length_exceeded"),
    ],
)
def test_overflow_is_recognised(server, refusal):
    with pytest.raises(ContextOverflowError):
        ask(server, refusal)


@pytest.mark.parametrize(
    "reply", [said("length", content="ye"), said("content_filter", content=""), said(), (200, {}), (200, b"<html>")]
)
def test_nothing_but_a_finished_answer_is_an_answer(server, reply):
    with pytest.raises(ModelError):
        ask(server, reply)


@pytest.mark.parametrize(
    ("card", "context"), [({"max_model_len": 9000}, 9000), ({"owned_by": "library"}, 4096), ({}, None)]
)
def test_the_context_is_read_from_the_list_of_models(server, card, context):
    server.replies = [(200, {"data": [{"id": "m", **card}]})]
    assert asyncio.run(server.chat.context_length()) == context
