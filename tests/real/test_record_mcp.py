"""Recording real servers through the proxy, and serving worlds built from the recordings."""

import json
import os
import subprocess

import mcp
import pytest

from nextstate import read_logs
from tests.helpers import NEXTSTATE, cli, program, write_jsonl
from tests.serve.test_mcp import MODES, serving

pytestmark = pytest.mark.anyio


def nextstate(*arguments, **environment):
    words = [*NEXTSTATE[1:], *map(str, arguments)]
    return mcp.StdioServerParameters(command=NEXTSTATE[0], args=words, env=dict(os.environ) | environment)


async def run(server, calls, mode="auto"):
    async with mcp.Client(server, mode=mode) as client:
        tools = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        results = [await client.call_tool(name, arguments) for name, arguments in calls]
        return tools, [(result.content[0].text, result.structured_content, result.is_error) for result in results]


@pytest.mark.parametrize("mode", MODES)
async def test_a_world_from_the_real_git_server_answers_as_it_did(tmp_path, mode):
    repository = tmp_path / "repository"
    subprocess.run(["git", "init", "-q", repository], check=True)
    (repository / "a.txt").write_text("hello\n")
    at = {"repo_path": str(repository)}
    calls = [
        ("git_status", at),
        ("git_add", at | {"files": ["a.txt"]}),
        ("git_status", at),
        ("git_commit", at | {"message": "First"}),
        ("git_log", at),
        ("git_checkout", at | {"branch_name": "nowhere"}),
    ]
    real = await run(nextstate("record", "mcp", "-o", tmp_path / "data", "--", program("mcp-server-git")), calls, mode)
    assert real[1][0] != real[1][2] and real[1][-1][2]
    cli("build", tmp_path / "data", "-o", tmp_path / "world")
    assert await run(nextstate("serve", tmp_path / "world", "--model", "none"), calls, mode) == real


async def test_a_world_from_the_real_memory_server_answers_calls_that_nobody_recorded(tmp_path):
    def calls(*names):
        entities = [{"name": name, "entityType": f"{name} type", "observations": [f"about {name}"]} for name in names]
        creations = [("create_entities", {"entities": [entity]}) for entity in entities]
        look = ("read_graph", {})
        return [look, *creations, look, ("delete_entities", {"entityNames": [names[0]]}), look]

    async def real(names, data):
        server = program("mcp-server-memory")
        memory = str(tmp_path / f"{names[0]}.jsonl")
        return await run(nextstate("record", "mcp", "-o", data, "--", server, MEMORY_FILE_PATH=memory), calls(*names))

    # Four, since it takes ten looks to believe that the list of relations is always empty.
    for names in (["Ash", "Bay", "Cay"], ["Dee", "Eve"], ["Fay", "Gus"], ["Hal", "Ivy"]):
        await real(names, tmp_path / "data")
    cli("build", tmp_path / "data", "-o", tmp_path / "world", "--no-validate")
    simulated = await run(nextstate("serve", tmp_path / "world", "--model", "none"), calls("Xi", "Yo", "Zu"))
    assert simulated == await real(["Xi", "Yo", "Zu"], tmp_path / "unused")


@pytest.mark.parametrize("mode", MODES)
async def test_the_proxy_stands_in_front_of_a_server_at_a_url(tmp_path, marketing_folder, mode):
    with serving(marketing_folder, "--token", "open-sesame") as url:
        proxy = nextstate("record", "mcp", "-o", tmp_path, "--header", "Authorization: Bearer open-sesame", url)
        _, ((text, *_),) = await run(proxy, [("get_budget", {})], mode)
    ((turn,),) = (trajectory.turns for trajectory in read_logs(tmp_path))
    assert turn.observation.text == text and json.loads(text)["total"] == 12


def test_a_killed_proxy_has_saved_every_call_that_it_answered(tmp_path):
    server = [NEXTSTATE[0], "-m", "nextstate.example.server"]
    client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    command = [*NEXTSTATE, "record", "mcp", "-o", tmp_path, "--", *server]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as proxy:
        for id, (method, params) in enumerate([("initialize", client), ("tools/call", {"name": "get_budget"})]):
            print(
                json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}),
                file=proxy.stdin,
                flush=True,
            )
            assert "result" in json.loads(proxy.stdout.readline())
        proxy.kill()
    assert [len(trajectory.turns) for trajectory in read_logs(tmp_path)] == [1]


def test_calls_can_come_from_a_file(tmp_path):
    actions = write_jsonl(tmp_path / "calls.jsonl", [{"name": "get_budget"}, {"name": "add_funds", "arguments": {}}])
    server = [NEXTSTATE[0], "-m", "nextstate.example.server"]
    result = cli("record", "mcp", "-o", tmp_path / "data", "--actions", actions, "--json", "--", *server)
    assert json.loads(result.stdout) == {"trajectories": 1, "turns": 2}
    assert "no program" in cli("record", "mcp", "-o", tmp_path / "data", "--", "no-such-server", expect=2).stderr
