"""`nextstate try-model`, against mocks."""

import json

import pytest

from tests.helpers import cli
from tests.models.mock_server import CHAT, in_turn, refused, said

OBEYED = said('{"error": "E1"}')


def try_model(server, *options, expect=0):
    return cli("try-model", "--model", "m", "--base-url", server.url, *options, expect=expect).stdout


def test_it_reports_the_context_the_schema_the_thinking_and_a_step(server, marketing_folder):
    server.lists({"id": "m", "max_model_len": 32_000})
    thought = said("107", usage={"completion_tokens": 70, "completion_tokens_details": {"reasoning_tokens": 64}})
    server.routes[CHAT] = in_turn(OBEYED, thought, said("a reply"))
    result = json.loads(try_model(server, marketing_folder, "--plain", "--json"))
    assert list(result) == ["model", "usable", "context", "schema", "thinking", "step"]
    assert (result["context"]["tokens"], result["schema"]["obeyed"], result["thinking"]["tokens"]) == (32_000, True, 64)
    assert "max_model_len" in result["context"]["source"]
    assert (result["usable"], result["step"]["observation"], result["step"]["exact"]) == (True, "a reply", False)


def test_each_problem_comes_with_a_remedy(server):
    server.routes[CHAT] = in_turn(said("107"), said("<think>Let me see", "length"), said("Sure!"))
    result = json.loads(try_model(server, "--json", expect=1))
    checks = [result[name] for name in ("context", "schema", "thinking", "step")]
    assert [check["status"] for check in checks] == ["warning", "warning", "failed", "failed"]
    assert all(check["remedy"] for check in checks)


def test_it_stops_at_a_wrong_key(server):
    server.routes[CHAT] = refused("Incorrect API key provided", 401)
    assert "NEXTSTATE_API_KEY" in try_model(server, expect=1)
    assert len(server.requests) == 1


@pytest.mark.parametrize("options", [["--model", "none"], ["no-such-world"], ["--preset", "nothing"]])
def test_bad_usage_exits_2_before_any_request(server, options):
    try_model(server, *options, expect=2)
    assert server.requests == []
