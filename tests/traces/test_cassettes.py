"""Cassettes of MCP's messages. The layouts are those of mcp-recorder 0.5.0 and agent-vcr 0.1.0."""

import json

import pytest

from nextstate import Observation, read_logs
from tests.helpers import write_jsonl
from tests.hire_server import GREETING, IMAGE, TOOLS, text


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def call(id, bike="B1"):
    return request(id, "tools/call", name="get_bike", arguments={"bike_id": bike})


def result(id, **fields):
    return {"jsonrpc": "2.0", "id": id, "result": fields}


def reply(id, words):
    return result(id, content=[text(words)])


def error(id, code=-32602):
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": "No such bike"}}


def summary(run):
    return [(turn.action.arguments["bike_id"], turn.observation.text) for turn in run.turns]


EXCHANGES = [
    (request(1, "tools/list"), result(1, tools=TOOLS)),
    (call(2), result(2, content=[text("Free."), IMAGE], structuredContent={"status": "free"})),
    (call(3, "B9"), error(3)),
    (call(4, "B2"), None),
]


def mcp_recorder():
    interactions = [{"type": "lifecycle", "request": None, "response": None, "http_method": "GET"}]
    for sent, received in [(request(0, "initialize"), result(0, **GREETING)), *EXCHANGES]:
        interactions.append({"type": "jsonrpc_request", "request": sent, "response": received, "latency_ms": 3})
    interactions.append({"type": "notification", "request": {"jsonrpc": "2.0", "method": "notifications/cancelled"}})
    return {"version": "1.0", "metadata": {"server_url": ""}, "interactions": interactions}


def agent_vcr(endpoint=None):
    interactions = []
    for sent, received in EXCHANGES:
        response = received and {"result": None, "error": None} | received
        interactions.append({"direction": "client_to_server", "request": sent, "response": response})
    session = {"initialize_request": request(0, "initialize"), "initialize_response": result(0, **GREETING)}
    metadata = {"transport": "stdio", "endpoint_id": endpoint}
    return {"format_version": "1.0.0", "metadata": metadata, "session": session | {"interactions": interactions}}


def lines():
    messages = [request(0, "initialize"), result(0, **GREETING)]
    return messages + [message for exchange in EXCHANGES for message in exchange if message]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(mcp_recorder(), indent=2),
        json.dumps(agent_vcr(), indent=2),
        json.dumps(lines()),
        "\n".join(map(json.dumps, lines())),
        "\n".join(json.dumps({"time": 1, "message": json.dumps(message)}) for message in lines()),
    ],
    ids=["mcp-recorder", "agent-vcr", "list", "lines", "wrapped lines"],
)
def test_each_layout_gives_the_same_run(tmp_path, content):
    (tmp_path / "log.vcr").write_text(content)
    (run,) = read_logs(tmp_path)
    assert [turn.observation for turn in run.turns] == [
        Observation("Free.\n[image]", {"status": "free"}, blocks=[text("Free."), IMAGE]),
        Observation("No such bike", is_error=True, error_code=-32602),
    ]
    assert [tool.name for tool in run.tools] == [tool["name"] for tool in TOOLS]
    assert run.servers[""]["instructions"] == GREETING["instructions"]
    assert run.unpaired == ('the call "get_bike" with id 4 has no result',)


def read(tmp_path, *messages):
    (run,) = read_logs(write_jsonl(tmp_path / "log.jsonl", messages))
    return run


def test_results_are_paired_by_id_and_strays_are_counted(tmp_path):
    run = read(tmp_path, call(1), call(2, "B2"), reply(2, "two"), reply(1, "one"), reply(7, "stray"), error(8))
    assert summary(run) == [("B2", "two"), ("B1", "one")]
    assert run.unpaired == ("the result with id 7 has no call", "the result with id 8 has no call")


@pytest.mark.parametrize("method", ["roots/list", "ping"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_servers_own_request_may_have_the_id_of_a_call(tmp_path, method, order):
    from_client = result(1) if method == "ping" else result(1, roots=[])
    run = read(tmp_path, call(1), request(1, method), *[from_client, reply(1, "one")][::order])
    assert (summary(run), run.unpaired) == ([("B1", "one")], ())


def test_a_call_that_asks_for_input_or_runs_as_a_task_is_one_turn(tmp_path):
    asked = [call(1), result(1, resultType="input_required"), call(2), reply(2, "one")]
    task = [call(3, "B3"), result(3, task={"taskId": "t"}), request(4, "tasks/result", taskId="t"), reply(4, "three")]
    run = read(tmp_path, *asked, *task, call(5, "B5"), result(5, task={"taskId": "never read"}))
    assert summary(run) == [("B1", "one"), ("B3", "three")]
    assert run.unpaired == ('the task "get_bike" has no result',)


def test_the_first_listing_is_kept_with_all_its_pages(tmp_path):
    a, b, made_later = ({"uri": f"hire://{name}", "name": name} for name in "abc")
    first = [request(1, "resources/list"), result(1, resources=[a], nextCursor="2")]
    first += [request(2, "resources/list", cursor="2"), result(2, resources=[b])]
    later = [request(4, "resources/list"), result(4, resources=[a, b, made_later])]
    assert read(tmp_path, *first, call(3), reply(3, "made"), *later).servers[""]["resources"] == [a, b]


def test_the_servers_of_one_log_stay_apart(tmp_path):
    rows = [("york", call(1)), ("bath", call(1)), ("bath", reply(1, "in Bath")), ("york", reply(1, "in York"))]
    write_jsonl(tmp_path / "a.jsonl", [{"server": server, "message": message} for server, message in rows])
    (tmp_path / "b.vcr").write_text(json.dumps(agent_vcr("leeds")))
    firsts = [(run.turns[0].action.name, run.turns[0].observation.text) for run in read_logs(tmp_path)]
    assert firsts[:2] == [("mcp__york__get_bike", "in York"), ("mcp__bath__get_bike", "in Bath")]
    assert firsts[2][0] == "mcp__leeds__get_bike"


def test_a_row_whose_tool_answers_in_json_rpc_is_no_cassette(tmp_path):
    response = {"jsonrpc": "2.0", "id": 1, "result": "0x1b4"}
    (turn,) = read(tmp_path, {"tool": "block_number", "arguments": {}, "response": response}).turns
    assert (turn.action.name, json.loads(turn.observation.text)) == ("block_number", response)
