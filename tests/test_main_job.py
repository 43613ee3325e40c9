"""The README's path, on logs of the real server-filesystem. A kept program stands in for the coding agent's work."""

import asyncio
import json
import shlex

import mcp
import pytest

from benchmarks.systems import filesystem
from benchmarks.systems.catalogue import SYSTEMS
from benchmarks.systems.measure import PROGRAMS
from benchmarks.systems.servers import InWorkspace
from nextstate import Action
from nextstate.traces import store
from tests.helpers import NEXTSTATE, cli, program

TASK = """
task: Archive Monday's notes.
verify:
  required:
    - {tool: move_file, arguments: {destination: /workspace/archive/monday.txt}}
"""
AGENT = """
def agent(task, tools):
    tools["create_directory"](path="/workspace/archive")
    tools["move_file"](source="/workspace/notes/monday.txt", destination="/workspace/archive/monday.txt")
    return "Done"
"""
NEW_CALLS = [
    filesystem.at("create_directory", "drafts"),
    filesystem.at("write_file", "drafts/plan.md", content="one\ntwo\n"),
    filesystem.move("drafts/plan.md", "docs/plan.md"),
    filesystem.at("list_directory", "docs"),
    filesystem.at("read_text_file", "docs/plan.md", head=1),
    filesystem.at("read_text_file", "drafts/plan.md"),
]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    program("mcp-server-filesystem")
    folder = tmp_path_factory.mktemp("main_job")
    store.append(folder / "logs", asyncio.run(SYSTEMS["filesystem"].training()))
    (folder / "export.json").write_text(json.dumps(filesystem.export()))
    built = cli("build", folder / "logs", "--state", folder / "export.json", "-o", folder / "world")
    assert "nextstate author" in built.stdout
    command = shlex.join(["cp", str(PROGRAMS / "filesystem.export.py"), "program.py"])
    cli("author", folder / "world", "--command", command)
    return folder / "world"


def test_check_finds_nothing_wrong_on_sealed_tasks(world):
    sealed = json.loads(cli("check", world, "--json").stdout)["sealed"]
    assert sealed["wrong"] == 0
    assert sealed["exact"] > 0.9 * sealed["turns"]


def test_a_client_gets_the_real_servers_replies_to_calls_that_nobody_recorded(world):
    async def simulated():
        arguments = [*NEXTSTATE[1:], "serve", str(world), "--model", "none"]
        async with mcp.Client(mcp.StdioServerParameters(command=NEXTSTATE[0], args=arguments)) as client:
            replies = [await client.call_tool(name, given) for name, given in NEW_CALLS]
        return [(reply.content[0].text, reply.is_error) for reply in replies]

    async def real():
        server = InWorkspace(filesystem.prepare)
        await server.reset()
        replies = [await server.step(Action(name, given)) for name, given in NEW_CALLS]
        await server.close()
        return [(reply.text, reply.is_error) for reply in replies]

    assert asyncio.run(simulated()) == asyncio.run(real())


def test_stress_finds_that_an_agent_ignores_errors(world, tmp_path):
    (tmp_path / "task.yaml").write_text(TASK)
    (tmp_path / "agent.py").write_text(AGENT)
    options = ["--agent", f"{tmp_path / 'agent.py'}:agent", "--model", "none", "-o", tmp_path / "run", "--json"]
    report = json.loads(cli("stress", world, tmp_path / "task.yaml", *options).stdout)
    success = {row["fault"]: row["success"] for row in report["faults"]}
    assert (success["clean"], success["rate_limit"]) == (1, 0)
