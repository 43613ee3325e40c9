"""Message logs: what SDKs write, how calls are paired with results, and what counts as the task."""

import json
from pathlib import Path

import pytest

from nextstate import Action, InputError, read_logs
from nextstate.traces.formats.conversation import Conversation
from nextstate.traces.formats.messages import read_record

LOGS = Path(__file__).parent / "logs" / "messages"
FREE = '{"bike_id":"B1","status":"free"}'


def load(name):
    return json.loads((LOGS / name).read_text())


def read(tmp_path, value):
    (tmp_path / "log").write_text(json.dumps(value))
    logs = read_logs(tmp_path / "log")
    (trajectory,) = logs
    assert not logs.skipped
    return trajectory


def replies(trajectory):
    return [(*turn.action.arguments.values(), turn.observation.text) for turn in trajectory.turns]


def asks(*bikes, ids=True, name="get_bike"):
    calls = [{"id": bike if ids else None, "function": {"name": name, "arguments": {"id": bike}}} for bike in bikes]
    return {"role": "assistant", "tool_calls": calls}


def answers(text, **fields):
    return {"role": "tool", "content": text, **fields}


def run(*messages, **fields):
    return read_record({"messages": list(messages), **fields})


def assert_is_the_hire(trajectory):
    failed, found, rented = trajectory.turns
    assert [turn.action for turn in trajectory.turns] == [
        Action("get_bike", {"bike_id": "B9"}),
        Action("get_bike", {"bike_id": "B1"}),
        Action("rent_bike", {"bike_id": "B1", "hours": 2}),
    ]
    assert [turn.observation.is_error for turn in trajectory.turns] == [True, False, False]
    assert "no bike B9" in failed.observation.text or failed.observation.text.startswith("An error occurred")
    assert found.observation.text.replace(" ", "").replace("'", '"') == FREE
    assert rented.observation.text == "Rented B1 for 2 hours."
    assert not trajectory.unpaired


@pytest.mark.parametrize("name", sorted(path.name for path in LOGS.glob("*.json")))
def test_what_an_sdk_wrote_gives_the_run(tmp_path, name):
    value = load(name)
    forms = [value, {"messages": value}, {"history": value}] if isinstance(value, list) else [value]
    for form in forms:
        trajectory = read(tmp_path, form)
        assert_is_the_hire(trajectory)
        # A run's new items do not include its input.
        assert trajectory.task == ("" if name.endswith("items.json") else "Rent me B9, or else B1.")


def test_other_records_that_hold_googles_and_bedrocks_messages(tmp_path):
    events = load("adk-session-camel.json")["events"]
    streamed = [events[0], events[1] | {"partial": True}, *events[1:]]
    invocation = {"userContent": events[0]["content"], "intermediateData": {"invocationEvents": events[1:]}}
    *history, last = load("gemini-history.json")
    for record in (
        streamed,
        {"eval_cases": [{"eval_id": "e", "conversation": [invocation]}]},
        {"automatic_function_calling_history": history, "candidates": [{"content": last}]},
        {"input": {"inputBodyJson": load("bedrock-request.json")}, "output": {}},
    ):
        assert_is_the_hire(read(tmp_path, record))


def test_version_4_tool_invocations_need_no_parts(tmp_path):
    asked, answered = load("vercel-4-ui.json")
    del answered["parts"]
    assert_is_the_hire(read(tmp_path, [asked, answered]))


@pytest.mark.parametrize("name", ["bedrock-request.json", "gemini-request.json"])
def test_a_requests_schemas_and_system_prompt_are_used(name):
    trajectory = read_record(load(name))
    assert [tool.name for tool in trajectory.tools] == ["get_bike", "rent_bike"]
    assert trajectory.tools[0].input_schema["properties"] == {"bike_id": {"type": "string"}}
    assert trajectory.talk[0].text == "You hire out bikes."


def test_geminis_schemas_become_json_schema():
    docks = {"type": "ARRAY", "max_items": 2, "enum": None, "items": {"type": "STRING", "nullable": True}}
    declaration = {"name": "f", "parameters": {"type": "OBJECT", "any_of": None, "properties": {"dock_ids": docks}}}
    (tool,) = run(config={"tools": [{"function_declarations": [declaration], "retrieval": None}]}).tools
    expected = {"type": "array", "maxItems": 2, "items": {"type": ["string", "null"]}}
    assert tool.input_schema == {"type": "object", "properties": {"dock_ids": expected}}


def test_calls_and_results_without_partners_are_named_by_place():
    trajectory = run(asks("B1", "B2"), answers("two", tool_call_id="B2"), answers("?", tool_call_id="B7", name="x"))
    assert replies(trajectory) == [("B2", "two")]
    assert trajectory.unpaired == (
        "message 1: a call of get_bike (id B1) is left out: it has no result",
        "message 3: a result of x (id B7) is left out: no call is waiting for it",
    )


def test_a_reader_that_names_no_places_gets_numbers():
    conversation = Conversation()
    assert not conversation.reply("early", "a")
    conversation.call("get", {}, "a")
    assert conversation.trajectory().unpaired == (
        "call 1: a call of get (id a) is left out: it has no result",
        "result 1: a result (id a) is left out: no call is waiting for it",
    )


def test_a_result_may_name_its_call_by_either_id():
    calls = [
        {"type": "function_call", "id": f"fc{n}", "call_id": f"c{n}", "name": "get", "arguments": {"id": n}}
        for n in (1, 2)
    ]
    results = [{"type": "function_call_output", "call_id": id, "output": id} for id in ("fc2", "c1")]
    assert replies(run(*calls, *results)) == [(1, "c1"), (2, "fc2")]


def test_one_message_may_list_several_results():
    results = [{"tool_call_id": "B2", "output": "two"}, {"toolCallId": "B1", "content": "one"}]
    assert replies(run(asks("B1", "B2"), answers(results))) == [("B1", "one"), ("B2", "two")]


@pytest.mark.parametrize(
    "messages",
    [
        [asks("B1", "B2"), answers("rented"), answers("free")],
        [asks("B1"), asks("B2"), answers("rented"), answers("free")],
        [asks("B1", "B2", ids=False), answers("free")],
        [asks("B1", "B2", ids=False), answers("B2 is rented"), answers("B1 is free")],
    ],
    ids=["ids lost", "ids lost, two messages", "a result missing", "visibly swapped"],
)
def test_an_ambiguous_pairing_is_never_guessed(tmp_path, messages):
    with pytest.raises(InputError, match="the pairing is ambiguous"):
        read(tmp_path, messages)
    trajectory = run(*messages, asks("B3"), answers("three"))
    assert replies(trajectory) == [("B3", "three")]
    assert len(trajectory.unpaired) >= 2
    assert all("the pairing is ambiguous" in description for description in trajectory.unpaired)


def test_results_without_ids_are_paired_where_nothing_is_in_doubt():
    in_order = [("B1", "one"), ("B2", "two")]
    assert replies(run(asks("B1", "B2", ids=False), answers("one"), answers("two"))) == in_order
    by_name = run(asks("B1", name="a"), asks("B2", name="b"), answers("two", name="b"), answers("one", name="a"))
    assert replies(by_name) == in_order
    given_up = run(asks("B1"), {"role": "user", "content": "No, B2."}, asks("B2"), answers("two"))
    assert replies(given_up) == [("B2", "two")]


def test_a_call_that_did_not_run_is_no_turn():
    part = {"type": "tool-rentBike", "toolCallId": "c", "state": "output-denied", "input": {}}
    denied = run({"role": "assistant", "parts": [part]})
    assert not denied.turns
    assert denied.unpaired == (
        "message 1: a call of rentBike (id c) is left out: it was denied, so the tool did not run",
    )


def test_a_last_command_in_text_is_reported():
    said = {"role": "assistant", "content": "```bash\nls\n```"}
    trajectory = run(said, {"role": "user", "content": "<returncode>0</returncode>"}, said)
    assert trajectory.unpaired == ("message 3: the action in its text is left out: it has no result",)
    assert not run(said).unpaired


def test_a_tool_search_is_a_turn_and_declares_what_it_found():
    found = [{"type": "namespace", "name": "hire", "tools": [{"name": "list_docks"}]}]
    trajectory = run(
        {"type": "tool_search_call", "id": "a", "call_id": None, "arguments": {"query": "docks"}},
        {"type": "tool_search_output", "id": "b", "call_id": None, "tools": found},
    )
    assert [turn.action for turn in trajectory.turns] == [Action("tool_search_call", {"query": "docks"})]
    assert [tool.name for tool in trajectory.tools] == ["list_docks"]


@pytest.mark.parametrize(
    ("messages", "task"),
    [
        (["<environment_context><cwd>/srv</cwd></environment_context>", "Go."], "Go."),
        (["# AGENTS.md instructions for /srv\n\n<INSTRUCTIONS>\nBe brief.\n</INSTRUCTIONS>", "Go."], "Go."),
        (["<system-reminder>\na\n</system-reminder>\nGo.\n<system-reminder>b</system-reminder>"], "Go."),
        (["<task>\nGo.\n</task>\n<environment_details>x</environment_details>"], "Go."),
        (
            [
                "<command-name>/model</command-name>\n<command-args>small</command-args>",
                "<local-command-stdout>Set.</local-command-stdout>",
                "Go.",
            ],
            "Go.",
        ),
        (["<command-name>/fix</command-name>\n<command-args>B1</command-args>", "A long template."], "/fix B1"),
        (["Why is <system-reminder>x</system-reminder> shown?"], "Why is <system-reminder>x</system-reminder> shown?"),
        (["<issue>It fails.</issue>\n"], "<issue>It fails.</issue>\n"),
    ],
)
def test_the_task_is_the_users_request(messages, task):
    trajectory = run(*({"role": "user", "content": text} for text in messages))
    assert trajectory.task == task
    assert [said.text for said in trajectory.talk] == messages
