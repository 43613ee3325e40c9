import json
import pickle
import subprocess
import sys

import pytest

from nextstate import read_logs
from tests.helpers import write_jsonl

CALL = {"type": "tool_call", "session_id": "a", "tool": "get", "arguments": {}}
ROWS = [CALL | {"result": "ok"}, CALL | {"call_id": "c2"}, CALL | {"call_id": "c3", "session_id": "b"}]


def nextstate(*arguments):
    return subprocess.run([sys.executable, "-m", "nextstate", *map(str, arguments)], capture_output=True, text=True)


def test_import_counts_and_names_what_is_unpaired_also_in_a_run_without_turns(tmp_path):
    log = write_jsonl(tmp_path / "log.jsonl", ROWS)
    done = nextstate("import", log, "-o", tmp_path / "data", "--json")
    report = json.loads(done.stdout)
    assert (report["trajectories"], report["turns"], report["unpaired"]) == (1, 1, 2)
    assert report["unpaired_places"] == [
        {"file": str(log), "place": place, "reason": f"{call} is left out: it has no result"}
        for place, call in [
            ("line 1 (id a)", "line 2: a call of get (id c2)"),
            ("line 3 (id b)", "line 3: a call of get (id c3)"),
        ]
    ]
    assert done.stderr.count("Unpaired:") == 2


def test_map_is_an_option_of_the_command_line(tmp_path):
    log = write_jsonl(tmp_path / "log.jsonl", [{"op": "get", "args": {}, "result": "ok", "job": job} for job in "ab"])
    done = nextstate("import", log, "-o", tmp_path / "data", "--map", "tool=op", "--map", "run=job")
    assert done.stdout.startswith("Read 2 trajectories with 2 turns.")


def test_reports_come_back_from_a_worker(tmp_path):
    logs = read_logs(write_jsonl(tmp_path / "log.jsonl", ROWS))
    logs.spread = lambda work, items: (pickle.loads(pickle.dumps(found)) for item in items for found in work(item))
    for _ in range(2):
        assert (len(list(logs)), len(logs.unpaired), len(logs.skipped)) == (1, 2, 1)


def atif_step(number, call_ids, results):
    calls = [{"function_name": "get", "tool_call_id": id} for id in call_ids]
    return {"step_id": number, "source": "agent", "tool_calls": calls, "observation": {"results": results}}


STEP_LOGS = {
    "atif": (
        {
            "steps": [
                atif_step(1, "a", [{"source_call_id": "a", "content": "ok"}, {"content": "stray"}]),
                atif_step(2, "b", []),
            ]
        },
        ["step 1: a result", "step 2: a call"],
    ),
    "swe-agent": ({"trajectory": [{"action": "ls", "observation": "ok"}, {"action": "pwd"}]}, ["step 2: a call"]),
    "openhands": (
        {
            "history": [
                {"id": 1, "source": "agent", "action": "run"},
                {"id": 2, "source": "agent", "observation": "run", "cause": 1, "content": "ok"},
                {"id": 3, "source": "agent", "observation": "error", "content": "stray"},
                {"id": 4, "source": "agent", "action": "run"},
            ]
        },
        ["event 3: a result", "event 4: a call"],
    ),
    "tapeagents": (
        {
            "steps": [
                {"kind": "page_observation", "text": "start"},
                {"kind": "hover_action"},
                {"kind": "click_action"},
                {"kind": "page_observation", "text": "ok"},
                {"kind": "page_observation", "text": "stray"},
            ]
        },
        ["step 2: a call", "step 5: a result"],
    ),
}


@pytest.mark.parametrize("name", STEP_LOGS)
def test_step_logs_report_every_call_and_result_that_gives_no_turn(tmp_path, name):
    record, openings = STEP_LOGS[name]
    logs = read_logs(write_jsonl(tmp_path / "log.json", [record]))
    assert [turn.observation.text for run in logs for turn in run.turns] == ["ok"]
    reasons = sorted(entry.reason for entry in logs.unpaired)
    assert [reason[: len(opening)] for reason, opening in zip(reasons, openings, strict=True)] == openings
