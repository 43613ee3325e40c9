import contextlib
import gzip
import json
import random
import re

import pytest

from nextstate import Action, InputError, read_logs
from nextstate.traces import documents, store
from nextstate.traces.logs import Logs
from tests.helpers import ROOT, TRACES, needs_traces, openai_log, write_jsonl

EXPECTED = json.loads((TRACES / "expected.json").read_text()) if TRACES.is_dir() else []


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def typed(*keystrokes, duration=0.1):
    return Action("keystrokes", {"commands": [{"keystrokes": keys, "duration": duration} for keys in keystrokes]})


def otlp(*, status=2, **attributes):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    span = {"traceId": "t", "spanId": "s", "name": "execute_tool get", "attributes": pairs, "status": {"code": status}}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


GET = Action("get", {"id": 1})
KEYS = [
    {
        "type": "function_call",
        "call_id": k,
        "name": "bash_command",
        "arguments": json.dumps({"keystrokes": k, "duration": 0.1}),
    }
    for k in ("a\n", "b\n")
]
BARE_TOOL_SPAN = {"gen_ai.operation.name": "execute_tool"}
TOOL_SPAN = BARE_TOOL_SPAN | {"gen_ai.tool.call.arguments": '{"id": 1}'}
CAST_OUTPUT = [[0.1, "o", "\x1b[32mme$\x1b[0m "], [0.2, "o", "lx\b \bs"], [0.3, "o", "\r\na.txt\r\nme$ "]]
# Each sample has one turn: its domain, the action, and the observation.
SAMPLES = {
    "responses": (
        jsonl({"input": "Go", "output": [*KEYS, {"type": "function_call_output", "call_id": "a\n", "output": "$ "}]}),
        ("terminal", typed("a\n", "b\n"), "$ "),
    ),
    "tags": (
        jsonl(
            {
                "conversations": [
                    {
                        "from": "gpt",
                        "value": "<think><tool_call>x</think>"
                        "<tool_call>\n<function=get><parameter=id>1</parameter></function></tool_call>",
                    },
                    {"from": "human", "value": "<tool_response>\nfound\n</tool_response>"},
                ]
            }
        ),
        ("mcp", GET, "found"),
    ),
    "bare messages": (jsonl(*openai_log(("get", {"id": 1}, "found"))["messages"]), ("mcp", GET, "found")),
    "ui messages": (
        jsonl(
            {
                "role": "assistant",
                "parts": [
                    {
                        "type": "tool-get",
                        "toolCallId": "c",
                        "state": "output-error",
                        "input": {"id": 1},
                        "errorText": "no",
                    }
                ],
            }
        ),
        ("mcp", GET, "no"),
    ),
    "adk events": (
        jsonl(
            *(
                {"author": "clerk", "invocationId": "i", "content": {"parts": [part]}}
                for part in (
                    {"functionCall": {"name": "get", "args": {"id": 1}}},
                    {"functionResponse": {"name": "get", "response": {"result": "found"}}},
                )
            )
        ),
        ("mcp", GET, "found"),
    ),
    "wrapped records": (
        jsonl({"runs": [openai_log(("web_search", {"query": "q"}, "[1]"))]}),
        ("search", Action("web_search", {"query": "q"}), "[1]"),
    ),
    "spans": (jsonl(otlp(**TOOL_SPAN, **{"gen_ai.tool.call.result": "gone"})), ("mcp", GET, "gone")),
    "atif": (
        jsonl(
            {
                "steps": [
                    {
                        "step_id": n,
                        "source": "agent",
                        "is_copied_context": n == 1,
                        "observation": {"results": [{"content": "ok"}]},
                        "tool_calls": [{"function_name": "get", "arguments": {"id": 1}}],
                    }
                    for n in (1, 2)
                ]
            }
        ),
        ("mcp", GET, "ok"),
    ),
    "openhands": (
        json.dumps(
            [
                {"id": 1, "source": "agent", "action": "run", "args": {"command": "ls", "thought": "hm"}},
                {"id": 2, "source": "agent", "observation": "run", "cause": 1, "content": "a.txt"},
            ]
        ),
        ("swe", Action("run", {"command": "ls"}), "a.txt"),
    ),
    "agentworldbench": (
        jsonl(
            {
                "task": "lwm/web",
                "id": 3,
                "system_str": "You simulate.",
                "turn_idx": 1,
                "prompt": [
                    "### Turn 1\n**Current State:**\nHome\n**Action:**\n```python\nfill('7', 'hi')\n```\nPredict it."
                ],
                "response": ["**Environment Observation:**\nHome\u2028hi"],
            }
        ),
        ("web", Action("fill", {"bid": "7", "value": "hi"}), "Home\u2028hi"),
    ),
    "osworld": (
        jsonl(
            {"step_num": 0, "instruction": "Add", "accessibility_tree": "label\t0"},
            {"step_num": 1, "action": "pyautogui.press('7')", "accessibility_tree": "label\t7"},
        ),
        ("os", Action("pyautogui", {"code": "pyautogui.press('7')"}), "label\t7"),
    ),
    "autodroid": (
        "records:\n- {Choice: 2, Input: hi, State: one}\n- {Choice: -1, Input: 'null', State: two}\n",
        ("android", Action("type", {"id": 2, "text": "hi"}), "two"),
    ),
    "browsergym": (
        "".join(
            f"2025-01-01 10:00:00,000 - 1 - agent - INFO - {entry}\n"
            for entry in (
                "# Instructions\n# Goal\nBuy\n"
                "# Current page Accessibility Tree\n\nShop\n\n# Action Space\n```click('0')```",
                "action:\nI click.\n```click('4')```",
                "# Instructions\n# Current page Accessibility Tree\n\nCart\n\n# Action Space",
            )
        ),
        ("web", Action("click", {"bid": "4"}), "Cart"),
    ),
    "asciicast v2, output only": (
        jsonl({"version": 2, "width": 80, "height": 24}, *CAST_OUTPUT),
        ("terminal", typed("ls\n"), "me$ ls\na.txt\nme$"),
    ),
    "asciicast v3, with input": (
        jsonl({"version": 3, "term": {"cols": 80, "rows": 24}}, CAST_OUTPUT[0], [5, "i", "l"], [1, "i", "s\r"])
        + "# a comment\n"
        + jsonl([0.2, "o", "ls"], CAST_OUTPUT[2], [1, "x", "0"]),
        ("terminal", typed("ls\n", duration=0.5), "me$ ls\na.txt\nme$"),
    ),
}


@needs_traces
@pytest.mark.parametrize("expected", EXPECTED, ids=lambda expected: expected["path"])
def test_real_logs_give_their_counts_and_read_back_equal(tmp_path, expected):
    trajectories = list(read_logs(TRACES / expected["path"]))
    assert (len(trajectories), sum(len(t.turns) for t in trajectories)) == (expected["trajectories"], expected["turns"])
    assert {trajectory.domain for trajectory in trajectories} == {expected["domain"]}
    assert store.append(tmp_path, trajectories) == len(trajectories)
    assert list(read_logs(tmp_path)) == trajectories


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("save", [str.encode, lambda text: gzip.compress(text.replace("\n", "\r\n").encode("utf-16"))])
def test_each_format_gives_its_turn(tmp_path, name, save):
    (tmp_path / "log").write_bytes(save(SAMPLES[name][0]))
    logs = read_logs(tmp_path / "log")
    ((domain, (turn,)),) = ((trajectory.domain, trajectory.turns) for trajectory in logs)
    assert (domain, turn.action, turn.observation.text) == SAMPLES[name][1]
    assert not logs.skipped


def damaged(text, draw):
    pieces = re.findall(r'"[^"]*"|\w+|.', text, re.S)
    for _ in range(draw.randint(1, 3)):
        replacements = ["", "null", "[]", "{}", "7", '"x"', "[[1]]", '{"a": []}', "1e999", '"\\ud800"', "true", "\n"]
        pieces[draw.randrange(len(pieces))] = draw.choice([*replacements, draw.choice(pieces)])
    return "".join(pieces)


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_gives_a_clear_error_or_something_that_can_be_stored(tmp_path, name):
    draw, stored = random.Random(name), 0
    for _ in range(300):
        (tmp_path / "log").write_text(damaged(SAMPLES[name][0], draw))
        with contextlib.suppress(InputError):
            trajectories = list(Logs([tmp_path / "log"], unwrap_dispatchers=True))
            store.write_part(tmp_path / "part", trajectories)
            stored += len(list(store.read_part(tmp_path / "part")))
    assert 0 < stored < 600


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (jsonl(otlp(status=0, **BARE_TOOL_SPAN)), "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
        (jsonl({"step_num": 1, "action": "WAIT", "screenshot_file": "1.png"}), "no accessibility tree"),
        (jsonl(openai_log(("get", {"id": json.loads("[" * 300 + "]" * 300)}, "ok"))), "nested more than 200"),
        ("records:\n- " + "[" * 100_000, "nest"),
        (
            "a0: &a0 [1]\nrecords:\n- x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "too often",
        ),
    ],
)
def test_a_log_that_cannot_be_used_says_what_to_do(tmp_path, text, message):
    (tmp_path / "log").write_text(text)
    with pytest.raises(InputError, match=message):
        list(read_logs(tmp_path / "log"))


@pytest.mark.parametrize(
    ("limit", "message"), [("MIN_UNPACKED_LIMIT", "unpacks to over"), ("MAX_RECORD_CHARACTERS", "a record of over")]
)
def test_size_limits(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(documents, limit, 2**20)
    (tmp_path / "log").write_bytes(gzip.compress(b'{"messages": "' + b"a" * 2**24))
    with pytest.raises(InputError, match=message):
        list(read_logs(tmp_path / "log"))


def test_a_dispatcher_can_be_unwrapped(tmp_path):
    inner = json.dumps({"content": [{"type": "text", "text": "it's\nbroken"}], "isError": True})
    printed = f"meta=None content=[TextContent(type='text', text={inner!r}, annotations=None)] isError=False"
    call = {"server_name": "files", "tool_name": "get", "params": {"id": 1}}
    log = write_jsonl(tmp_path / "log", [openai_log(("execute-tool", call, printed), ("greet", {"name": "Bo"}, "Hi"))])
    ((first, second),) = (t.turns for t in Logs([log], unwrap_dispatchers=True))
    assert (first.action, first.observation.text, first.observation.is_error) == (GET, "it's\nbroken", True)
    assert second.action.name == "greet"


def test_a_runs_episodes_are_a_log_of_what_the_agent_saw():
    clean, struck = read_logs(ROOT / "tests/stored/run-1/episodes.jsonl")
    assert (clean.task, clean.task_id, clean.reward, struck.reward) == ("Add 5 to the budget.", "funds", 1, 0)
    assert [turn.observation.source for turn in struck.turns].count("fault") == 1
