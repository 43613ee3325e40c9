import json
import shlex

from nextstate import World
from nextstate.cli import app
from nextstate.cli.help import GROUPS
from nextstate.traces.logs import read_logs
from tests.helpers import cli, openai_log, write_jsonl


def logs_of(path, tasks):
    runs = []
    for task in tasks:
        for attempt in range(2):
            run = openai_log(("get_note", {"id": task, "attempt": attempt}, json.dumps({"id": task})))
            runs.append({"task_id": str(task), "messages": [{"role": "user", "content": f"Read {task}"}, *calls(run)]})
    return write_jsonl(path, runs)


def calls(run):
    return [message for message in run["messages"] if message["role"] != "user"]


def tasks_in(runs):
    return {run.task for run in runs}


def test_the_help_lists_every_command_once_under_its_job():
    names = [command.name for command in [*app.registered_commands, *app.registered_groups]]
    assert sorted(name for group in GROUPS.values() for name in group) == sorted(names)
    shown = cli("--help").stdout
    headings = [shown.index(f"\n{heading}:") for heading in ["  The main path", "Simulate", "Test", "Data", "Train"]]
    assert headings == sorted(headings)


def test_held_out_tasks_stay_out_of_the_world_when_logs_are_added(tmp_path):
    world, held_out = tmp_path / "my world", tmp_path / "held out"
    earlier = set()
    for count in (10, 20):
        logs = logs_of(tmp_path / "logs.jsonl", range(count))
        printed = cli("build", logs, "-o", world, "--hold-out", held_out, "--no-validate").stdout
        kept, held = tasks_in(World.load(world).recordings()), tasks_in(read_logs(held_out))
        assert (len(kept), len(held)) == (count * 4 // 5, count // 5)
        assert kept.isdisjoint(held) and earlier <= held
        earlier = held
    advice = next(line for line in printed.splitlines() if "nextstate eval" in line)
    scored = cli(*shlex.split(advice.partition("nextstate ")[2]), "--json")
    assert json.loads(scored.stdout)["overlap"] == 0


def test_the_only_task_is_not_held_out(tmp_path):
    logs = logs_of(tmp_path / "logs.jsonl", [1])
    result = cli("build", logs, "-o", tmp_path / "world", "--hold-out", tmp_path / "test", expect=2)
    assert "No task would be left" in result.stderr
    assert not (tmp_path / "test").exists()
