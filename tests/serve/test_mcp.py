"""`nextstate serve`, driven by the official client."""

import asyncio
import json
import re
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager

import mcp
import pytest

from nextstate import Simulator, World
from nextstate.serve.episodes import Episodes
from nextstate.serve.mcp import mcp_server
from tests.helpers import NEXTSTATE, cli, episode

pytestmark = pytest.mark.anyio
MODES = ["auto", "legacy"]
PERSON = {"name": "Zed Quince", "email": "zed@example.net", "country": "NZ", "segment_id": 5}


@contextmanager
def serving(world, *options):
    command = [*NEXTSTATE, "serve", str(world), "--model", "none", "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stderr.readline())[0]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url(marketing_folder):
    with serving(marketing_folder) as address:
        yield address


async def call(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).structured_content


@pytest.mark.parametrize("mode", MODES)
async def test_stdio(marketing_folder, mode):
    arguments = [*NEXTSTATE[1:], "serve", str(marketing_folder), "--model", "none"]
    async with mcp.Client(mcp.StdioServerParameters(command=NEXTSTATE[0], args=arguments), mode=mode) as client:
        assert (client.protocol_version >= "2026") == (mode == "auto")
        assert len((await client.list_tools()).tools) == 17
        assert await call(client, "add_funds", amount=3) == {"result": "ok"}
        assert (await client.call_tool("add_funds", {"amount": -1})).is_error
        with pytest.raises(mcp.MCPError, match="Simulator failure"):
            await client.call_tool("review_subject", {"subject": "Only a model could say"})
        assert (await call(client, "get_budget"))["total"] == 15


@pytest.mark.parametrize("mode", MODES)
async def test_concurrent_episodes_are_isolated(url, mode):
    async def run(number):
        async with mcp.Client(f"{url}?episode={mode}{number}", mode=mode) as client:
            await asyncio.gather(*(call(client, "add_funds", amount=number) for _ in range(3)))
        async with mcp.Client(f"{url}?episode={mode}{number}", mode=mode) as reconnected:
            return (await call(reconnected, "get_budget"))["total"]

    assert await asyncio.gather(*map(run, range(1, 9))) == [12 + 3 * number for number in range(1, 9)]


async def test_the_seed_travels_in_the_url(url):
    async def new_id(query):
        async with mcp.Client(f"{url}?{query}") as client:
            return await call(client, "create_contact", **PERSON)

    assert await new_id("episode=a&seed=5") == await new_id("episode=b&seed=5") != await new_id("episode=c&seed=6")


async def test_a_client_can_end_its_episode(url):
    ending = urllib.request.Request(url.replace("/mcp", "/episode?episode=mine"), method="DELETE")
    async with mcp.Client(f"{url}?episode=mine") as client:
        await call(client, "add_funds", amount=1)
        assert urllib.request.urlopen(ending).status == 204
        with pytest.raises(urllib.error.HTTPError, match="404"):
            urllib.request.urlopen(ending)
        assert (await call(client, "get_budget"))["total"] == 12


async def test_a_token_is_required_once_set(marketing_folder):
    with serving(marketing_folder, "--token", "open-sesame") as address:
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(f"{address}?token=guess", json.dumps({}).encode())
        async with mcp.Client(f"{address}?token=open-sesame") as client:
            assert (await call(client, "get_budget"))["total"] == 12


def test_any_address_but_loopback_needs_a_token(marketing_folder):
    result = cli("serve", marketing_folder, "--model", "none", "--port", "0", "--host", "0.0.0.0", expect=2)
    assert "--token" in result.stderr


async def test_a_world_that_starts_on_a_screen_can_show_it():
    phone = World.build([episode(("touch", {"id": 0}, "Settings"), domain="android", initial_state="[0] Icon")])
    async with mcp.Client(mcp_server(Episodes(lambda _: Simulator(phone)))) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["touch", "current_observation"]
        calls = [("current_observation", {}), ("touch", {"id": 0}), ("current_observation", {})]
        assert [(await client.call_tool(*call)).content[0].text for call in calls] == [
            "[0] Icon",
            "Settings",
            "Settings",
        ]


async def test_served_faults_count_each_episodes_calls_and_survive_the_clients_schema_check(marketing_folder, tmp_path):
    (faults := tmp_path / "faults.yaml").write_text("faults: [{kind: rate_limit, on_call: 2}, {kind: truncated_reply}]")
    with serving(marketing_folder, "--faults", faults) as address:
        for key in "ab":
            async with mcp.Client(f"{address}?episode={key}") as client:
                replies = [await client.call_tool("get_budget") for _ in range(3)]
            assert [reply.is_error for reply in replies] == [False, True, False]
            assert not replies[0].content[0].text.endswith("}")
