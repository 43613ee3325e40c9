"""The ways in for other trainers, and what keeps a shared server standing."""

import asyncio
import json
import time

import httpx2
import mcp
import pytest
from gymnasium.utils.env_checker import check_env
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from nextstate import SimulatorError
from nextstate.core.scenario import read_scenarios
from nextstate.example.stress import SCENARIOS
from nextstate.serve.gym import GymEnv
from tests.helpers import served

FUND = {"name": "add_funds", "arguments": {"amount": 5}}


@pytest.fixture
def gym(marketing):
    environment = GymEnv(marketing, [read_scenarios([SCENARIOS])["funds"]], steps=2)
    yield environment
    environment.close()


def test_gymnasiums_checker_accepts_it(gym):
    check_env(gym, skip_render_check=True)


def test_the_reward_comes_at_the_end_and_a_limit_is_a_truncation(gym):
    assert gym.reset(seed=0)[0] == "Add 5 to the budget."
    assert [gym.step(move)[1:4] for move in (json.dumps(FUND), "Done.")] == [(0, False, False), (1, True, False)]
    gym.reset()
    assert [gym.step(f"<tool_call>{json.dumps(FUND)}</tool_call>")[1:4] for _ in range(3)][-1] == (0, False, True)
    gym.reset()
    with pytest.raises(SimulatorError):
        gym.step('{"name": "review_subject", "arguments": {"subject": "Never recorded"}}')


@pytest.fixture(scope="module")
def url(marketing_folder):
    with served(
        "serve", marketing_folder, "--scenario", SCENARIOS, "--model", "none", "--max-episodes", 2, "--idle", 7
    ) as url:
        yield url


def test_openenvs_protocol(url):
    with connect(f"ws{url[4:]}/ws") as socket:

        def send(kind, data):
            socket.send(json.dumps({"type": kind, "data": data}))
            return json.loads(socket.recv())["data"]

        assert "reset" in send("step", FUND)["message"]
        assert 'Did you mean "funds"' in send("reset", {"scenario": "fund"})["message"]
        assert len(send("reset", {"scenario": "funds"})["observation"]["tools"]) == 17
        assert send("step", FUND)["observation"]["text"] == "ok"
        assert send("step", {"answer": "Done."})["reward"] == 1
        send("reset", {})
        assert send("step", {"name": "review_subject", "arguments": {"subject": "?"}})["code"] == "EXECUTION_ERROR"


def test_other_hosts_other_origins_and_large_requests_are_refused(url):
    assert httpx2.get(f"{url}/health").json()["status"] == "healthy"
    assert httpx2.get(f"{url}/health", headers={"Host": "other.example"}).status_code == 421
    assert httpx2.post(f"{url}/mcp", headers={"Origin": "https://other.example"}).status_code == 403
    assert httpx2.post(f"{url}/mcp", content=b" " * (5 << 20)).status_code == 413
    with pytest.raises(InvalidStatus), connect(f"ws{url[4:]}/ws", origin="https://other.example"):
        pass


def test_a_full_server_refuses_and_an_idle_episode_ends_for_good(url):
    async def call(*keys):
        for key in keys:
            async with mcp.Client(f"{url}/mcp?episode={key}") as client:
                try:
                    yield (await client.call_tool("add_funds", {"amount": 1})).content[0].text
                except mcp.MCPError as error:
                    yield error.message

    async def replies(*keys):
        return [reply async for reply in call(*keys)]

    *accepted, refused = asyncio.run(replies(*"abc"))
    assert accepted == ["ok", "ok"] and "--max-episodes" in refused
    while httpx2.get(f"{url}/health").json()["episodes"]:
        time.sleep(0.2)
    ended, fresh = asyncio.run(replies("a", "z"))
    assert "idle" in ended and fresh == "ok"
