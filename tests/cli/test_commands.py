import json

import pytest

from tests import library
from tests.helpers import SMALL_MODEL, cli, openai_log, write_jsonl


def as_log(trajectory):
    return openai_log(*((t.action.name, t.action.arguments, t.observation.text) for t in trajectory.turns))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    log = write_jsonl(folder / "log.jsonl", map(as_log, library.recordings()))
    log.write_text(log.read_text() + '{"messages": [')
    (folder / "built.json").write_text(cli("build", log, "-o", folder / "world", "--json").stdout)
    return folder


def test_import_counts_and_names_what_it_skipped(folder):
    first, second = (
        json.loads(cli("import", folder / "log.jsonl", "-o", folder / "data", "--json").stdout) for _ in "12"
    )
    assert (first["trajectories"], first["turns"], first["added"], second["added"]) == (10, 90, 10, 0)
    assert [entry["place"] for entry in first["skipped"]] == ["line 11"]


def test_build_ends_with_a_table_from_held_out_recordings(folder):
    built = json.loads((folder / "built.json").read_text())
    assert (built["trajectories"], built["turns"], built["tools"]) == (10, 90, 5)
    rows = {row.pop("tool"): list(row.values()) for row in built["by_tool"]}
    # Each run has books of its own, and a free-running simulator is never shown them.
    assert rows[library.LEND] == [20, 0, 0, 0, "a snapshot", False, False]
    assert rows[library.LOOK] == [30, 0, 0, 0, "a snapshot", False, False]
    assert rows[library.LIKE] == [10, 0, 0, 0, "a program", True, False]


def test_play_goes_on_after_a_failure_and_exits_1(folder):
    calls = [{"name": library.LOOK, "arguments": {"book_id": id}} for id in ("B-111", "B-112")]
    actions = write_jsonl(folder / "actions.jsonl", calls)
    result = cli("play", folder / "world", "--actions", actions, "--model", "none", "--json", expect=1)
    failed, answered = map(json.loads, result.stdout.splitlines())
    assert "error" in failed and "observation" not in failed
    assert (json.loads(answered["observation"]), answered["source"]) == (library.BOOKS["B-112"], "recording")


def test_play_by_hand_keeps_control_codes_off_the_screen(folder):
    typed = 'alpha {"book_id": "B-112"}\n\x1b[2Jwipe\n'
    result = cli("play", folder / "world", "--model", "none", stdin=typed, expect=1)
    assert "Volume 12" in result.stdout and "wipe [failed]" in result.stdout
    assert "\x1b" not in result.stdout


def test_eval_counts_by_source_beside_plain_replay(folder):
    real = library.Library()
    calls = [real.call(library.LOOK, book_id="B-112"), real.call(library.LEND, book_id="B-112", note="new")]
    calls += [real.call(library.LOOK, book_id=id) for id in ("B-112", "B-111")]
    log = write_jsonl(folder / "test.jsonl", [openai_log(*calls)])
    result = json.loads(cli("eval", folder / "world", log, "--model", "none", "--json").stdout)
    assert (result["turns"], result["answered"], result["exact"]) == (4, 3, 3)
    assert result["by_source"] == dict.fromkeys(["code", "recording", "state"], {"turns": 1, "answered": 1, "exact": 1})  # noqa: RUF024
    assert result["replay"] == {"turns": 4, "answered": 2, "exact": 1}


def test_free_running_goes_on_from_its_own_replies(folder):
    renamed = (library.LOOK, {"book_id": "B-112"}, library.BOOKS["B-112"] | {"title": "Renamed"})
    log = write_jsonl(folder / "renamed.jsonl", [openai_log(renamed, renamed)])
    for option, exact in (([], 1), (["--free-running"], 0)):
        assert (
            json.loads(cli("eval", folder / "world", log, "--model", "none", "--json", *option).stdout)["exact"]
            == exact
        )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("import {}/nothing -o {}/out", "no such file"),
        ("build {}/built.json -o {}/out", "no usable trajectory"),
        ("build {}/log.jsonl -o {}/log.jsonl", "is a file"),
        ("build {}/log.jsonl -o {}/out --tools {}/built.json", "no tool definitions"),
        ("play {} --model none", "not a world"),
        ("play {}/world --model none --actions {}/built.json", "line 1: not an action"),
        ("play {}/world --model none --scenario {}/built.json", "unknown key"),
        ("play {}/world --base-url http://127.0.0.1:1/v1", "needs --model"),
        ("eval {}/world {}/log.jsonl --model none --only alpah", 'Did you mean "alpha"'),
    ],
)
def test_bad_input_is_exit_2_with_the_cause(folder, command, message):
    result = cli(*(word.replace("{}", str(folder)) for word in command.split()), expect=2)
    assert message in result.stderr and not result.stdout
    assert not (folder / "out").exists()


def test_the_demo_runs_the_model_and_reports_each_source():
    result = json.loads(cli("demo", "--model", SMALL_MODEL, "--json").stdout)
    steps, doubling = (
        result["steps"],
        [agent for agent, rows in result["stress"].items() if any(r["doubled"] for r in rows)],
    )
    assert doubling == ["retrying"]
    assert {step["source"] for step in steps} == {"code", "state", "model"}
    assert all(step["same"] for step in steps if step["source"] != "model")
    assert [step["name"] for step in steps if step["by_program"]] == ["review_subject", "count_audience"]
