"""Traces of spans. The files in logs/spans were written by real SDKs, as their README says."""

import csv
import gzip
import json
import re
from pathlib import Path

import pytest

from nextstate.core.errors import InputError
from nextstate.traces.formats.base import decoded
from nextstate.traces.formats.envelopes import unwrap_result
from nextstate.traces.logs import read_logs

LOGS = Path(__file__).parent / "logs" / "spans"
TASK = "Rent me a bike."
FREE = {"bike_id": "B1", "status": "free"}
RENTED = {"bike_id": "B1", "status": "rented", "hours": 2}
SCHEMA = {"type": "object", "properties": {"bike_id": {"type": "string"}}}
DEFINITIONS = json.dumps([{"name": "get_bike", "parameters": SCHEMA}])
# Each log's format, the reply of the call that raises, and whether the log has schemas.
RECORDED = {
    "adk-v1.jsonl": ("spans", '{"error": "no bike B9"}', True),
    "adk-v2.jsonl": ("spans", '{"error": "no bike B9"}', True),
    "langchain-both.jsonl.gz": ("spans", "no bike B9", True),
    "langchain-openinference.jsonl.gz": ("spans", "no bike B9", True),
    "langchain-traceloop.jsonl.gz": ("spans", "no bike B9", True),
    "langfuse-otel.jsonl.gz": ("spans", "no bike B9", True),
    "langsmith.jsonl.gz": ("langsmith", "no bike B9", True),
    "mlflow-v2.jsonl": ("mlflow", "no bike B9", False),
    "mlflow-v2-rows.jsonl": ("mlflow", "no bike B9", False),
    "mlflow-v3.jsonl.gz": ("mlflow", "no bike B9", True),
    "mlflow-v3-rows.csv.gz": ("mlflow", "no bike B9", True),
    "openai-agents-js.jsonl": (
        "openai-agents-trace",
        "An error occurred while running the tool. Please try again.",
        False,
    ),
    "openai-agents-python.jsonl": ("openai-agents-trace", "An error occurred while running the tool.", False),
    "pydantic-ai-v1.jsonl": ("spans", "no bike B9\n\nFix the errors and try again.", True),
    "pydantic-ai-v2.jsonl": ("spans", "no bike B9", True),
    "pydantic-ai-v6.jsonl": ("spans", "no bike B9", True),
    "strands.jsonl": ("spans", "Error: no bike B9", True),
    "strands-latest.jsonl": ("spans", "Error: no bike B9", True),
    "vercel-otlp.jsonl": ("spans", "no bike B9", True),
}


def records_of(name):
    data = (LOGS / name).read_bytes()
    return [json.loads(line) for line in (gzip.decompress(data) if name.endswith(".gz") else data).splitlines()]


@pytest.fixture
def read(tmp_path):
    def read(*records):
        path = tmp_path / "log.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return list(read_logs(path))

    return read


@pytest.fixture
def read_csv(tmp_path):
    def read_csv(rows):
        with (tmp_path / "log.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
            writer.writeheader()
            writer.writerows(rows)
        return list(read_logs(tmp_path / "log.csv"))

    return read_csv


def turns_of(run):
    return [(t.action.name, t.action.arguments, t.observation.text, t.observation.is_error) for t in run.turns]


def check_hire(run):
    """Checks the run that all scripts play, and returns the reply of the call that raises."""
    # The first two calls run at the same time, so either may start first.
    found, missing = sorted(turns_of(run)[:2], key=lambda turn: turn[1]["bike_id"])
    (rented,) = turns_of(run)[2:]
    assert found[:2] == ("get_bike", {"bike_id": "B1"})
    assert missing[:2] == ("get_bike", {"bike_id": "B9"})
    assert rented[:2] == ("rent_bike", {"bike_id": "B1", "hours": 2})
    assert [json.loads(turn[2].replace("'", '"')) for turn in (found, rented)] == [FREE, RENTED]
    assert not found[3] and not rented[3]
    assert (run.task, run.unpaired) == (TASK, ())
    return missing[2:]


def span(number, attributes, *, name="span", parent=None, trace="t", **fields):
    ids = {"traceId": trace, "spanId": f"s{number}", "parentSpanId": parent}
    times = {"startTimeUnixNano": str(number * 10), "endTimeUnixNano": str(number * 10 + 5)}
    return ids | times | {"name": name, "attributes": attributes} | fields


def tool(number, arguments=None, result=None, attributes=None, **fields):
    content = {"gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": result}
    content = {key: value if isinstance(value, str) else json.dumps(value) for key, value in content.items() if value}
    named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "get_bike"}
    return span(number, named | content | (attributes or {}), **fields)


def chat(number, sent, answered=(), **fields):
    messages = {"gen_ai.input.messages": json.dumps(sent), "gen_ai.output.messages": json.dumps(answered)}
    return span(number, {"gen_ai.operation.name": "chat"} | messages, **fields)


def says(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def calls(id, bike, name="get_bike"):
    call = {"type": "tool_call", "id": id, "name": name, "arguments": {"bike_id": bike}}
    return {"role": "assistant", "parts": [call]}


def answers(id, text):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": text}]}


B1 = {"bike_id": "B1"}
B1_IS_FREE = ("get_bike", B1, "free", False)
B2_IS_TAKEN = ("get_bike", {"bike_id": "B2"}, "taken", False)
ASK = says("user", TASK)


@pytest.mark.parametrize("name", RECORDED)
def test_a_real_trace_gives_every_call_once(name):
    log_format, error, has_schemas = RECORDED[name]
    logs = read_logs(LOGS / name)
    (run,) = logs
    assert check_hire(run) == (error, True)
    assert (run.origin.format, logs.skipped) == (log_format, [])
    if has_schemas:
        parameters = {tool.name: list(tool.input_schema["properties"]) for tool in run.tools}
        assert parameters == {"get_bike": ["bike_id"], "rent_bike": ["bike_id", "hours"]}


def without_tool_spans(value):
    def is_tool(entry):
        if not isinstance(entry, dict) or not entry.keys() & {"attributes", "run_type", "span_data"}:
            return False
        name = entry.get("name") or entry["span_data"].get("name", "")
        return re.search(r"_bike|running tool$|toolCall", name)

    if isinstance(value, list):
        return [without_tool_spans(entry) for entry in value if not is_tool(entry)]
    return {key: without_tool_spans(part) for key, part in value.items()} if isinstance(value, dict) else value


@pytest.mark.parametrize("name", [name for name in RECORDED if "mlflow-v2" not in name and "csv" not in name])
def test_the_model_spans_of_a_real_trace_are_enough(name, read):
    (run,) = read(*without_tool_spans(records_of(name)))
    error, _ = check_hire(run)
    assert "no bike B9" in error or "An error occurred" in error


def test_content_capture_is_advised_only_where_it_is_off(read):
    with pytest.raises(InputError, match="Turn content capture on"):
        list(read_logs(LOGS / "adk-no-content.jsonl"))
    empty = dict.fromkeys(("gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"), "{}")
    for hidden in (tool(1, attributes=empty), tool(1, B1, "__REDACTED__"), tool(1, "__REDACTED__", "free")):
        with pytest.raises(InputError, match="Turn content capture on"):
            read(hidden)
    for record, reason in (
        (tool(1, attributes={"acme.tool.result": "free"}), 'results in "acme.tool.result"'),
        (tool(1, B1), "arguments but no results"),
    ):
        with pytest.raises(InputError, match=reason) as raised:
            read(record)
        assert "content capture" not in str(raised.value)


def test_a_tool_span_that_gives_no_turn_is_reported(read):
    paused = {"code": 2, "message": "GraphInterrupt((Interrupt(value='ok?'),))"}
    (run,) = read(tool(1, B1, "free"), tool(2, B1), tool(3, B1, status={"code": 2}), tool(4, B1, status=paused))
    assert turns_of(run) == [B1_IS_FREE]
    assert run.unpaired == (
        "span s2: a call of get_bike is left out: its span has no result",
        "span s3: a call of get_bike is left out: it failed, and its span has no message",
        "span s4: a call of get_bike is left out: the run paused before it had a result",
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"status": {"code": "STATUS_CODE_ERROR", "message": "no bike"}},
        {"status": {"status_code": "ERROR", "description": "KeyError('no bike')Traceback (most recent call last):\n"}},
        {"events": [{"name": "exception", "attributes": {"exception.message": "no bike"}}]},
        {
            "logs": [
                {"fields": [{"key": "event", "value": "exception"}, {"key": "exception.message", "value": "no bike"}]}
            ]
        },
        {"is_exception": True, "exception_message": "no bike"},
    ],
)
def test_a_call_that_raised_is_a_turn_with_an_error(fields, read):
    (run,) = read(tool(1, B1, **fields))
    assert turns_of(run) == [("get_bike", B1, "no bike", True)]


def test_an_exception_that_the_tool_caught_is_no_error(read):
    (run,) = read(tool(1, B1, "free", events=[{"name": "exception", "attributes": {"exception.message": "retrying"}}]))
    assert turns_of(run) == [B1_IS_FREE]


@pytest.mark.parametrize(
    "sent",
    [
        "B1",
        '"B1"',
        {"input": "B1"},
        {"input": "{'bike_id': 'B1'}"},
        {"args": ["B1"], "kwargs": {}},
        {"args": [], "sanitize_inputs_outputs": False, "kwargs": B1},
        {"input_str": "B1", "tags": [], "inputs": None, "kwargs": {}},
        {"type": "tool_call", "name": "get_bike", "id": "c1", "args": B1},
    ],
)
def test_arguments_are_unwrapped_and_named_by_the_schema(sent, read):
    (run,) = read(span(1, {"gen_ai.tool.definitions": DEFINITIONS}), tool(2, sent, "free"))
    assert turns_of(run) == [B1_IS_FREE]


def test_a_lone_argument_is_not_named_by_a_guess(read):
    (run,) = read(tool(1, "B1", "free"), tool(2, {"input": "B1"}, "free"))
    assert [turn.action.arguments for turn in run.turns] == [{"_raw": "B1"}, {"input": "B1"}]
    (run,) = read(chat(1, [ASK], [calls("c1", "B1")]), tool(2, "B1", "free"))
    assert turns_of(run) == [B1_IS_FREE]
    (run,) = read(span(1, {"gen_ai.tool.definitions": DEFINITIONS}), tool(2, "17", "free"))
    assert run.turns[0].action.arguments == {"bike_id": "17"}


MESSAGE = {"type": "tool", "content": "free", "tool_call_id": "c1"}
MCP_RESULT = {"content": [{"type": "text", "text": "free"}], "isError": False}


@pytest.mark.parametrize(
    "result",
    [
        {"output": MESSAGE},
        {"output": "free", "kwargs": {"name": "get_bike"}},
        "content='free' name='get_bike' tool_call_id='c1'",
        {"graph": None, "update": {"messages": [MESSAGE]}, "goto": []},
        {"content": "free", "tool_name": "get_bike", "raw_input": {}, "raw_output": "free"},
        {"id": "c1", "name": "get_bike", "response": MCP_RESULT},
        MCP_RESULT,
    ],
)
def test_a_result_is_taken_out_of_its_envelope(result, read):
    (run,) = read(tool(1, B1, result))
    assert turns_of(run) == [B1_IS_FREE]


@pytest.mark.parametrize(
    "reply",
    [{"output": "free"}, {"content": "hi", "tool_call_id": "c1"}, {"content": [{"type": "page"}]}, {"content": []}],
)
def test_a_reply_that_only_resembles_an_envelope_is_kept(reply, read):
    (run,) = read(tool(1, B1, reply))
    assert run.turns[0].observation.text == unwrap_result(json.dumps(reply)).content == json.dumps(reply)


def test_an_mcp_result_keeps_its_error_and_its_structured_content(read):
    (run,) = read(tool(1, B1, MCP_RESULT | {"isError": True, "structuredContent": FREE}))
    assert (run.turns[0].observation.is_error, run.turns[0].observation.structured) == (True, FREE)


def test_the_messages_decide_whether_the_agent_saw_an_envelope(read):
    for result, seen in ((MCP_RESULT, json.dumps(MCP_RESULT)), ({"output": "free"}, "free")):
        history = [ASK, calls("c1", "B1"), answers("c1", seen)]
        (run,) = read(chat(1, history[:1], history[1:2]), tool(2, B1, result), chat(3, history))
        assert turns_of(run) == [("get_bike", B1, seen, False)]


def test_spans_that_group_calls_are_not_calls(read):
    merged = tool(2, "N/A", {"parts": []}, {"gen_ai.tool.name": "(merged tools)"})
    parent = span(3, {"openinference.span.kind": "TOOL"}, name="running tools")
    (run,) = read(tool(1, B1, "free"), merged, parent)
    assert (turns_of(run), run.unpaired) == ([B1_IS_FREE], ())


def test_a_call_traced_twice_is_one_and_a_call_sent_twice_is_two(read):
    inner = {"mcp.method.name": "tools/call", "input.value": json.dumps(B1), "output.value": json.dumps(MCP_RESULT)}
    (run,) = read(tool(1, B1), span(2, inner, name="tools/call get_bike", parent="s1"))
    assert (turns_of(run), run.unpaired) == ([B1_IS_FREE], ())
    (run,) = read(tool(1, B1, "free", endTimeUnixNano="99"), tool(2, B1, "free"))
    assert turns_of(run) == [B1_IS_FREE] * 2


def test_the_messages_fill_in_what_the_tool_spans_lack(read):
    history = [ASK, calls("c1", "B1"), answers("c1", "free"), calls("c2", "B2"), answers("c2", "taken")]
    (run,) = read(
        chat(1, history[:1], history[1:2]),
        tool(2, attributes={"gen_ai.tool.call.id": "c1"}),
        chat(3, history[:3], history[3:4]),
        chat(4, history, [calls("c3", "B1", name="rent_bike")]),
    )
    assert turns_of(run) == [B1_IS_FREE, B2_IS_TAKEN]
    assert run.unpaired == ("a model span: a call of rent_bike is left out: it has no tool span and no result",)


@pytest.mark.parametrize("kept", [9, 2, 1])
def test_requests_may_repeat_all_of_the_history_or_only_its_end(kept, read):
    history = [ASK, calls("c1", "B1"), answers("c1", "free"), calls("c2", "B1"), answers("c2", "free")]
    (run,) = read(*(chat(end, history[:end][-kept:], history[end : end + 1]) for end in (1, 3, 5)))
    assert (turns_of(run), run.unpaired) == ([B1_IS_FREE] * 2, ())


def test_a_request_may_repeat_a_call_under_its_other_id(read):
    (run,) = read(
        chat(1, [ASK], [calls("call_1", "B1")]), chat(2, [ASK, calls("fc_1", "B1"), answers("call_1", "free")])
    )
    assert (turns_of(run), run.unpaired) == ([B1_IS_FREE], ())


def test_model_calls_that_are_each_a_trace_make_one_run(read):
    spans = []
    for task, bike, reply in (("First.", "B1", "free"), ("Second.", "B2", "taken")):
        history = [says("user", task), calls("c1", bike), answers("c1", reply), says("assistant", "Done.")]
        history.append(says("user", "Thanks."))
        spans += [chat(end, history[:end], history[end : end + 1], trace=f"{bike}-{end}") for end in (5, 3, 1)]
    runs = read(*spans)
    assert [(run.task, turns_of(run)) for run in runs] == [("First.", [B1_IS_FREE]), ("Second.", [B2_IS_TAKEN])]


def test_a_later_trace_of_a_chat_has_only_its_own_request_and_calls(read):
    earlier = [ASK, calls("c1", "B1"), answers("c1", "free"), says("assistant", "B1?"), says("user", "No, B2.")]
    later = [*earlier, calls("c2", "B2"), answers("c2", "taken")]
    (run,) = read(chat(1, earlier, later[5:6]), tool(2, {"bike_id": "B2"}, "taken"), chat(3, later))
    assert (run.task, turns_of(run), run.unpaired) == ("No, B2.", [B2_IS_TAKEN], ())


def test_the_task_is_the_request_and_not_the_template_around_it(read):
    root = span(1, {"openinference.span.kind": "CHAIN", "input.value": json.dumps({"question": TASK})})
    (run,) = read(root, chat(2, [says("user", f"Use the tools.\nQuestion: {TASK}")], parent="s1"), tool(3, B1, "free"))
    assert run.task == TASK


def test_a_broken_trace_does_not_take_the_others_with_it(read):
    (run,) = read(span(1, [{"value": 1}], trace="broken"), tool(2, B1, "free"))
    assert turns_of(run) == [B1_IS_FREE]


def phoenix_rows():
    for record in records_of("langchain-openinference.jsonl.gz"):
        row = {f"context.{key}": record["context"][key] for key in ("span_id", "trace_id")}
        row |= {key: record[key] for key in ("name", "parent_id", "start_time", "end_time", "events")}
        row |= {"span_kind": record["attributes"].pop("openinference.span.kind")}
        row |= {"status_code": record["status"]["status_code"], "status_message": record["status"].get("description")}
        for key, value in record["attributes"].items():
            if listed := re.fullmatch(r"(llm\.\w+)\.(\d+)\.(.*)", key):
                entries = row.setdefault(f"attributes.{listed[1]}", [])
                entries += [{}] if int(listed[2]) == len(entries) else []
                entries[int(listed[2])][listed[3]] = value
            else:
                row[f"attributes.{key}"] = value
        yield row


def test_phoenix_rows_are_read_as_json_and_as_csv(read, read_csv):
    rows = list(phoenix_rows())
    for (run,) in (read(*rows), read_csv(rows)):
        assert check_hire(run) == ("no bike B9", True)
        assert len(run.tools) == 2
    (run,) = read(*(row for row in rows if row["span_kind"] != "TOOL"))
    check_hire(run)


def test_attributes_may_be_nested_at_their_dots(read):
    nested = {"openinference": {"span": {"kind": "TOOL"}}, "tool": {"name": "get_bike"}}
    (run,) = read(span(1, nested | {"input": {"value": json.dumps(B1)}, "output": {"value": "free"}}))
    assert turns_of(run) == [B1_IS_FREE]


def langfuse_observations(trace_id="t1"):
    """Returns the SDK's spans with the fields that the server's exports give them."""
    observations = []
    for record in records_of("langfuse-otel.jsonl.gz"):
        given = {key.removeprefix("langfuse.observation."): value for key, value in record["attributes"].items()}
        observations.append(
            {"id": record["context"]["span_id"], "traceId": trace_id, "parentObservationId": record["parent_id"]}
            | {"name": record["name"], "startTime": record["start_time"], "endTime": record["end_time"]}
            | {"type": given["type"].upper(), "level": given.get("level", "DEFAULT")}
            | {"statusMessage": given.get("status_message"), "input": given.get("input"), "output": given.get("output")}
        )
    return observations


def test_langfuse_is_read_in_each_of_its_exports(read, read_csv):
    observations = langfuse_observations()
    trace = {"id": "t1", "timestamp": "2026-01-01T00:00:00Z", "tags": [], "input": None}
    parsed = [entry | {key: decoded(entry[key]) for key in ("input", "output")} for entry in observations]
    snake = [{re.sub("([A-Z])", r"_\1", key).lower(): part for key, part in entry.items()} for entry in observations]
    quoted = [{key: json.dumps(part or "") for key, part in entry.items()} for entry in observations]
    for (run,) in (
        read({"trace": trace, "observations": observations}),
        read(trace | {"observations": parsed}),
        read({"data": parsed[:9], "meta": {"page": 1}}, {"data": parsed[9:], "meta": {"page": 2}}),
        read(parsed),
        read(*snake),
        read_csv(observations),
        read_csv(quoted),
    ):
        assert check_hire(run) == ("no bike B9", True)
        assert (run.origin.format, len(run.tools)) == ("langfuse", 2)
    assert len(read_csv(observations + langfuse_observations("t2"))) == 2


def test_langfuse_keeps_a_frameworks_attributes_in_its_metadata(read):
    observation = {"id": "o", "traceId": "t", "type": "SPAN", "startTime": "2026-01-01", "name": "ai.toolCall"}
    metadata = json.dumps({"attributes": {"ai.toolCall.name": "get_bike"}})
    (run,) = read(observation | {"input": json.dumps(B1), "output": "free", "metadata": metadata})
    assert turns_of(run) == [B1_IS_FREE]


def test_a_langfuse_trace_without_observations_says_what_to_export(read):
    with pytest.raises(InputError, match="without its observations"):
        read({"data": [{"id": "t1", "timestamp": "2026-01-01", "tags": [], "input": TASK, "observations": ["o1"]}]})


def test_langsmith_runs_may_be_flat_and_in_any_order(read, read_csv):
    def flattened(run):
        children = run.pop("child_runs")
        return [run] + [inner for child in children for inner in flattened(child)]

    runs = flattened(records_of("langsmith.jsonl.gz")[0])[::-1]
    for (run,) in (read(*runs), read({"runs": runs, "cursors": {}}), read_csv(runs)):
        assert check_hire(run) == ("no bike B9", True)
