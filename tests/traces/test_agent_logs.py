"""Inspect, Codex, Gemini CLI and OpenCode. The files under logs/ were written by those programs."""

import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from nextstate import InputError, read_logs
from tests.helpers import write_jsonl

INSPECT = Path(__file__).parent / "logs" / "inspect"
AGENTS = Path(__file__).parent / "logs" / "coding_agents"


def turns(run):
    return [(t.action.name, t.action.arguments, t.observation.text, t.observation.is_error) for t in run.turns]


def read_whole(path):
    logs = read_logs(path)
    runs = list(logs)
    assert not logs.skipped + logs.unpaired + logs.warnings
    return runs


def bike_turns(tool):
    return [(tool, {"bike_id": "B1"}, "B1 is free", False), (tool, {"bike_id": "B9"}, "no bike B9", True)]


def lines_of(name):
    return [json.loads(line) for line in (AGENTS / name).read_text().splitlines()]


def rent_sample():
    return next(s for s in json.loads((INSPECT / "hire.json").read_text())["samples"] if s["id"] == "rent")


RENT = [
    ("get_bike", {"bike_id": "B1"}, '{"bike_id": "B1", "status": "free"}', False),
    ("get_bike", {"bike_id": "B9"}, "no bike B9", True),
    (
        "rent_bike",
        {"bike_id": "B1", "hours": 2},
        "Bring the bike back to a dock, lock it, and keep the receipt. " * 3,
        False,
    ),
]


@pytest.mark.parametrize("name", ["hire.json", "hire.eval"])
def test_an_inspect_log_has_a_run_for_each_sample(name):
    ask, rent = sorted(read_whole(INSPECT / name), key=lambda run: run.task_id)
    assert turns(rent) == RENT
    assert (rent.task, rent.task_id, rent.reward, ask.reward) == ("Rent B1 or B9.", "hire/rent", 1, 0)
    assert rent.tools[1].description.startswith("Rents a bike")
    assert rent.tools[1].input_schema["required"] == ["bike_id", "hours"]


@pytest.mark.parametrize("kept_messages", [None, 2])
def test_a_single_sample_has_its_calls_in_its_messages_or_else_in_its_events(tmp_path, kept_messages):
    sample = rent_sample()
    sample["messages"] = sample["messages"][:kept_messages]
    (run,) = read_whole(write_jsonl(tmp_path / "sample.json", [sample]))
    assert (turns(run), run.task) == (RENT, "Rent B1 or B9.")


def test_an_older_archive_is_deflated_and_its_last_copy_of_a_sample_counts(tmp_path):
    with zipfile.ZipFile(tmp_path / "log.eval", "w", zipfile.ZIP_DEFLATED) as archive, pytest.warns(UserWarning):
        archive.writestr("_journal/start.json", "{}")
        archive.writestr("samples/rent_epoch_1.json", "{}")
        archive.writestr("samples/rent_epoch_1.json", json.dumps(rent_sample()))
    assert list(map(turns, read_whole(tmp_path / "log.eval"))) == [RENT]


def test_a_corrupt_sample_is_named_and_the_others_are_read(tmp_path):
    data = bytearray((INSPECT / "hire.eval").read_bytes())
    start = zipfile.ZipFile(INSPECT / "hire.eval").getinfo("samples/ask_epoch_1.json").header_offset + 200
    data[start : start + 50] = bytes(50)
    (tmp_path / "log.eval").write_bytes(data)
    logs = read_logs(tmp_path / "log.eval")
    assert list(map(turns, logs)) == [RENT]
    assert [entry.place for entry in logs.skipped] == ["samples/ask_epoch_1.json"]


def test_another_zip_archive_is_refused_as_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.writestr("a.jsonl", "{}")
    with pytest.raises(InputError, match="zip archive, but not an Inspect log"):
        list(read_logs(tmp_path / "logs.zip"))


def test_a_codex_rollout():
    (run,) = read_whole(AGENTS / "codex.jsonl")
    shell, search, *bikes, patch = turns(run)
    assert run.task == "List the docks."
    assert shell[0] == "exec_command" and shell[2].endswith("Output:\nnorth, south\n")
    assert search[:2] == ("tool_search", {"query": "get_bike"}) and "Gets a bike." in search[2]
    assert bikes == bike_turns("mcp__hire__get_bike")
    assert patch[0] == "apply_patch" and patch[1]["input"].startswith("*** Begin Patch")
    assert [(tool.name, *tool.input_schema["properties"]) for tool in run.tools] == [("mcp__hire__get_bike", "bike_id")]


def test_a_codex_rollout_without_events_gives_the_same_task_and_replies(tmp_path):
    lines = [line for line in lines_of("codex.jsonl") if line["type"] != "event_msg"]
    (run,) = read_whole(write_jsonl(tmp_path / "log.jsonl", lines))
    assert (run.task, run.turns[2].observation.text) == ("List the docks.", "B1 is free")


def line(kind, **payload):
    return {"timestamp": "2026-01-01T00:00:00Z", "type": kind, "payload": payload}


def codex_call(id, output=None):
    call = line("response_item", type="function_call", call_id=id, name="shell", arguments="{}")
    reply = line("response_item", type="function_call_output", call_id=id, output=output)
    return [call] if output is None else [call, reply]


@pytest.mark.parametrize(
    ("output", "is_error"),
    [
        ("Exit code: 2\nWall time: 0.1 seconds\nOutput:\nno docks", True),
        ("Exit code: 0\nWall time: 0.1 seconds\nOutput:\nExit code: 2\n", False),
        ("Chunk ID: a1\nWall time: 0.1 seconds\nProcess exited with code 127\nOutput:\n", True),
        ("Chunk ID: a1\nWall time: 9.0 seconds\nProcess running with session ID 7\nOutput:\n", False),
        ('{"output":"no docks","metadata":{"exit_code":1}}', True),
        ('{"output":"north","metadata":{"exit_code":0}}', False),
        ([{"type": "input_text", "text": "Script failed\nWall time 0.0 seconds\nOutput:\n"}], True),
        ([{"type": "input_text", "text": "Script completed\nWall time 0.0 seconds\nOutput:\n"}], False),
    ],
)
def test_a_codex_command_that_failed_is_an_error(tmp_path, output, is_error):
    (run,) = read_whole(write_jsonl(tmp_path / "log.jsonl", codex_call("c1", output)))
    assert run.turns[0].observation.is_error is is_error


def test_a_codex_rollout_that_ends_early_has_its_results_in_events(tmp_path):
    command = {"type": "CommandExecution", "id": "c2", "aggregated_output": "no docks", "exit_code": 1}
    result = {"Ok": {"content": [{"type": "text", "text": "free"}]}}
    lines = [
        *(call for id in ("c1", "c2", "c3", "c4") for call in codex_call(id)),
        line("event_msg", type="item_completed", item=command),
        line("event_msg", type="exec_command_end", call_id="c1", aggregated_output="", exit_code=0),
        line("event_msg", type="mcp_tool_call_end", call_id="c3", result=result),
    ]
    logs = read_logs(write_jsonl(tmp_path / "log.jsonl", lines))
    (run,) = logs
    assert [turn[2:] for turn in turns(run)] == [("", False), ("no docks", True), ("free", False)]
    (unpaired,) = logs.unpaired
    assert "(id c4)" in unpaired.reason


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ("aborted by user after 3.5s", "interrupted"),
        ("Wall time: 3.5 seconds\naborted by user", "interrupted"),
        ("exec command rejected by user", "denied"),
    ],
)
def test_a_codex_call_that_the_user_stopped_gives_no_turn(tmp_path, output, reason):
    logs = read_logs(write_jsonl(tmp_path / "log.jsonl", codex_call("c1", "north") + codex_call("c2", output)))
    assert [len(run.turns) for run in logs] == [1]
    (unpaired,) = logs.unpaired
    assert reason in unpaired.reason


def test_earlier_codex_items_compaction_and_joined_rollouts(tmp_path):
    shell = line("response_item", type="local_shell_call", call_id="c1", action={"type": "exec", "command": ["ls"]})
    output = line("response_item", type="function_call_output", call_id="c1", output="a.txt")
    result = {"Ok": {"content": [{"type": "text", "text": "gone"}], "isError": True}}
    lines = [
        *(line("session_meta", id="one"), shell, output),
        line("compacted", message="", replacement_history=[shell["payload"], output["payload"]]),
        line("response_item", type="function_call", call_id="c2", name="hire__get", arguments="{}"),
        line("event_msg", type="mcp_tool_call_end", call_id="c2", result=result),
        line("response_item", type="function_call_output", call_id="c2", output='[{"type":"text","text":"gone"}]'),
        line("response_item", type="web_search_call", action={"query": "docks"}),
        *(line("session_meta", id="two"), shell, output),
    ]
    logs = read_logs(write_jsonl(tmp_path / "log.jsonl", lines))
    listing = ("local_shell", {"type": "exec", "command": ["ls"]}, "a.txt", False)
    assert list(map(turns, logs)) == [[listing, ("hire__get", {}, "gone", True)], [listing]]
    assert [entry.reason[:25] for entry in logs.unpaired] == ["line 8: a web_search_call"]


GEMINI = [("read_file", {"file_path": "docks.txt"}, "north, south\n", False), *bike_turns("mcp_hire_get_bike")]


def gemini_messages():
    return list({line["id"]: line for line in lines_of("gemini.jsonl") if "id" in line}.values())


def test_a_gemini_recording_as_lines_and_as_one_object(tmp_path):
    messages = [message for message in gemini_messages() if "functionResponse" not in str(message["content"])]
    whole = write_jsonl(tmp_path / "session.json", [lines_of("gemini.jsonl")[0] | {"messages": messages}])
    for path in (AGENTS / "gemini.jsonl", whole):
        (run,) = read_whole(path)
        assert (turns(run), run.task) == (GEMINI, "List the docks.")


def test_a_gemini_recording_keeps_calls_that_were_later_compressed_away(tmp_path):
    rewritten = [message | {"id": f"new-{message['id']}"} for message in gemini_messages()[-3:]]
    lines = [*lines_of("gemini.jsonl"), {"$set": {"messages": rewritten}}]
    assert list(map(turns, read_whole(write_jsonl(tmp_path / "log.jsonl", lines)))) == [GEMINI]


@pytest.mark.parametrize("key", ["history", "clientHistory"])
def test_a_gemini_checkpoint(tmp_path, key):
    history = []
    for message in gemini_messages():
        calls = [{"functionCall": {"name": c["name"], "args": c["args"]}} for c in message.get("toolCalls", [])]
        is_user = message["type"] == "user"
        history.append({"role": "user" if is_user else "model", "parts": message["content"] if is_user else calls})
    (run,) = read_whole(write_jsonl(tmp_path / "checkpoint.json", [{key: history}]))
    assert (turns(run), run.task) == (GEMINI, "List the docks.")


OPENCODE = [
    ("bash", {"command": "cat docks.txt", "description": "Lists the docks"}, "north, south\n", False),
    *bike_turns("hire_get_bike"),
]


def opencode_messages():
    return json.loads((AGENTS / "opencode.json").read_text())["messages"]


@pytest.mark.parametrize(("name", "task"), [("opencode.json", '"List the docks."'), ("opencode-events.jsonl", "")])
def test_an_opencode_export_and_its_event_stream(name, task):
    (run,) = read_whole(AGENTS / name)
    assert (turns(run), run.task) == (OPENCODE, task)


def test_an_opencode_storage_folder(tmp_path):
    for message in opencode_messages():
        files = {f"part/{part['messageID']}/{part['id']}.json": part for part in message["parts"]}
        files["message/{sessionID}/{id}.json".format(**message["info"])] = message["info"]
        for name, value in files.items():
            (tmp_path / "storage" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "storage" / name).write_text(json.dumps(value, indent=2))
    assert list(map(turns, read_whole(tmp_path))) == [OPENCODE]


def test_an_opencode_database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "opencode.db")) as database, database:
        database.execute("CREATE TABLE message (id, session_id, time_created, data)")
        database.execute("CREATE TABLE part (id, message_id, data)")
        for message in reversed(opencode_messages()):
            info = message["info"]
            row = (info["id"], info["sessionID"], info["time"]["created"], json.dumps(info))
            database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)
            rows = [(part["id"], info["id"], json.dumps(part)) for part in message["parts"]]
            database.executemany("INSERT INTO part VALUES (?, ?, ?)", rows)
    assert list(map(turns, read_whole(tmp_path / "opencode.db"))) == [OPENCODE]
