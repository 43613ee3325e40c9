"""The `mcpServers` file: recording every server in it, simulating them, and using it as `--real`."""

import json
import shutil
import sys

import mcp
import pytest

from nextstate import Action, InputError, World, read_logs
from nextstate.real.catalogue import real_environments
from nextstate.real.mcp_config import ConfigFile
from tests import hire, hire_server
from tests.helpers import cli
from tests.hire import answer
from tests.real.test_mcp_whole import hire_at_a_url

pytestmark = pytest.mark.anyio
CALLS = [("get_place", {}), ("show_bell", {}), ("rent_bike", {"bike_id": "B1"})]


def written(path, servers):
    path.write_text(json.dumps({"mcpServers": servers, "theme": "dark"}))
    return path


def local_entry(folder):
    """A server with a relative path, in a folder whose modules would break nextstate if it imported them."""
    (folder / "shop").mkdir()
    shutil.copy(hire_server.__file__, folder / "shop/server.py")
    (folder / "shop/typer.py").write_text("raise SystemExit('the wrong typer')")
    environment = {"TOWN": "York", "PYTHONPATH": str(folder / "shop")}
    return {"command": sys.executable, "args": ["server.py"], "cwd": str(folder / "shop"), "env": environment}


def remote_entry(url, token="open-sesame"):
    return {"type": "http", "url": url, "headers": {"Authorization": f"Bearer {token}"}}


async def use_every_server(path):
    answers = {}
    for name, entry in json.loads(path.read_text())["mcpServers"].items():
        fields = {key: entry[key] for key in ("command", "args", "env", "cwd") if key in entry}
        async with mcp.Client(mcp.StdioServerParameters(**{"cwd": "/", **fields})) as client:
            answers[name] = [await answer(client.list_tools())]
            answers[name] += [await answer(client.call_tool(*call)) for call in CALLS]
    return answers


async def test_every_server_is_recorded_and_then_simulated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with hire_at_a_url("open-sesame") as url:
        written(tmp_path / "real.json", {"York shop": local_entry(tmp_path), "remote": remote_entry(url)})
        cli("mcp-config", "record", "real.json", "--data", "data", "-o", "recording.json")
        real = await use_every_server(tmp_path / "recording.json")
    assert json.loads(real["York shop"][1]["result"]["content"][0]["text"]) == {"folder": "shop", "town": "York"}
    runs = list(read_logs(tmp_path / "data"))
    assert [run.turns[0].action.name for run in runs] == ["mcp__York_shop__get_place", "mcp__remote__get_place"]
    assert "open-sesame" not in repr(runs)

    cli("build", "data", "-o", "world", "--no-validate")
    (tmp_path / "faults.yaml").write_text("faults: [{kind: rate_limit, tool: mcp__remote__rent_bike, message: Busy}]")
    options = ["--model", "none", "--faults=faults.yaml"]
    cli("mcp-config", "simulate", "world", "--like", "real.json", "-o", "simulated.json", "--", *options)
    assert "open-sesame" not in (tmp_path / "simulated.json").read_text()
    real["remote"][-1] = {"result": {"content": [hire_server.text("Busy")], "isError": True}}
    assert await use_every_server(tmp_path / "simulated.json") == real


async def test_the_file_is_a_real_target(tmp_path, monkeypatch):
    monkeypatch.setenv("HIRE_TOKEN", "open-sesame")
    async with hire_at_a_url("open-sesame") as url:
        servers = {"york": local_entry(tmp_path), "remote": remote_entry(url, "${env:HIRE_TOKEN}")}
        path = written(tmp_path / "my servers.json", servers | {"off": {"command": "absent", "disabled": True}})
        real = real_environments("mcp", f"'{path}'")()
        await real.reset()
        await real.step(Action("mcp__york__rent_bike", {"bike_id": "B1"}))
        replies = [await real.step(Action(f"mcp__{name}__get_bike", {"bike_id": "B1"})) for name in servers]
        assert [reply.text for reply in replies] == ["Bike B1 is rented.", "Bike B1 is free."]
        assert len(real.tools) == 2 * len(hire_server.TOOLS)
        await real.close()

        monkeypatch.setenv("HIRE_TOKEN", "wrong")
        with pytest.raises(InputError, match=r'Server "remote".*401'):
            await real_environments("mcp", f"'{path}'")().reset()
    monkeypatch.delenv("HIRE_TOKEN")
    with pytest.raises(InputError, match=r'server "remote".*HIRE_TOKEN'):
        real_environments("mcp", f"'{path}'")


def test_a_header_is_not_saved_in_a_run(tmp_path):
    World.build([hire.recording(CALLS, "only")]).save(tmp_path / "world")
    (tmp_path / "task.yaml").write_text("task: Look.\nverify: {required: [{tool: get_place}]}\n")
    (tmp_path / "agent.py").write_text("def run(task, tools):\n    return tools['get_place']()\n")
    real = ["--real", f"{sys.executable} {hire_server.__file__}", "--header", "X-Team: blue-herons"]
    options = ["--agent", f"{tmp_path}/agent.py:run", "--faults", "none", "--seeds", 1, "-o", tmp_path / "run"]
    result = cli("stress", tmp_path / "world", tmp_path / "task.yaml", *real, *options)
    saved = [path.read_text() for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert saved and "blue-herons" not in "".join([*saved, result.stdout, result.stderr])


def test_the_simulators_file_has_no_credentials_and_no_real_server(tmp_path):
    entry = {"transport": "sse", "url": "http://127.0.0.1/sse", "oauth": {"clientSecret": "s"}, "timeout": 9}
    config = ConfigFile(written(tmp_path / "real.json", {"a": entry, "unrecorded": {"command": "real"}}))
    simulated = config.for_simulator(tmp_path, ["a"], [])
    assert simulated["theme"] == "dark" and list(simulated["mcpServers"]) == ["a"]
    assert simulated["mcpServers"]["a"].keys() == {"transport", "timeout", "command", "args"}
    recording = config.for_recording(tmp_path)["mcpServers"]["a"]
    assert recording["transport"] == "stdio" and recording["args"][-3:] == ["--sse", "--", entry["url"]]


@pytest.mark.parametrize(
    ("servers", "message"),
    [
        ({}, 'no "mcpServers"'),
        ({"a": {"args": []}}, 'needs a "command" or a "url"'),
        ({"a": {"command": "x", "args": "-v"}}, '"args" has to be a list'),
        ({"a": {"command": "x", "env": ["A=1"]}}, '"env" has to be an object'),
        ({"a b": {"command": "x"}, "a.b": {"command": "x"}}, "differ only in punctuation"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, servers, message):
    with pytest.raises(InputError, match=message):
        ConfigFile(written(tmp_path / "servers.json", servers))


def test_a_file_is_not_wrapped_twice(tmp_path):
    wrapped = ConfigFile(written(tmp_path / "servers.json", {"a": {"command": "x"}})).for_recording(tmp_path)
    with pytest.raises(InputError, match="already runs nextstate"):
        ConfigFile(written(tmp_path / "again.json", wrapped["mcpServers"]))
