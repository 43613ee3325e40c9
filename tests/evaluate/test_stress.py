import json
import shlex
import sys
from xml.etree import ElementTree

import pytest

from nextstate import Simulator, WithFaults
from nextstate.evaluate.statistics import estimate
from nextstate.example.explorer import marketing_environment
from nextstate.example.stress import SCENARIOS, compare_agents
from tests.helpers import cli

EMAIL = SCENARIOS / "email.yaml"
PROGRAM = """
import asyncio, json, os, sys, mcp

async def main():
    servers = json.load(open(sys.argv[1]))["mcpServers"]
    assert sys.stdin.read() == os.environ["NEXTSTATE_TASK"] == sys.argv[2]
    async with mcp.Client(servers["crm"]["url"]) as crm, mcp.Client(os.environ["NEXTSTATE_MCP_URL_MAIL"]) as mail:
        assert [tool.name for tool in (await mail.list_tools()).tools] == ["list_emails", "send_email"]
        (contact,) = (await crm.call_tool("search_contacts", {"query": "Kofi Hazel"})).structured_content["contacts"]
        await mail.call_tool("send_email", {"contact_id": contact["id"], "subject": "Your invoice", "body": "Hi"})
    print("Sent.")

asyncio.run(main())
"""


@pytest.fixture
def stress(marketing_folder, tmp_path):
    (faults := tmp_path / "faults.yaml").write_text("faults: [{kind: lost_reply, tool: send_email, times: 1}]")

    def run(*options, expect=0, scenario=EMAIL):
        fixed = ["--faults", faults, "--model", "none", "--seeds", 1, "-o", tmp_path / "run", "--json"]
        return cli("stress", marketing_folder, scenario, *fixed, *options, expect=expect)

    return run


def test_intervals_against_hand_worked_numbers():
    # Wilson's interval for 0 of 10 ends at z^2 / (n + z^2). Repeating each cluster's score adds nothing.
    assert estimate((n, 0) for n in range(10)) == pytest.approx((0, 0, 3.8415 / 13.8415), abs=1e-4)
    once, often = ([(n, n % 2) for n in range(20) for _ in range(repeats)] for repeats in (1, 50))
    assert estimate(once) == pytest.approx((0.5, 0.295, 0.705), abs=1e-3) == estimate(often)


@pytest.mark.anyio
async def test_three_agents_are_told_apart_and_ranked_as_on_the_real_server(marketing):
    simulated = await compare_agents(lambda scenario: Simulator(marketing, scenario), seeds=1)
    real = await compare_agents(
        lambda scenario: WithFaults(marketing_environment(), scenario.faults, like=marketing), 1
    )
    for reports in (simulated, real):
        totals = [sum(row.successes for row in reports[name]) for name in ("naive", "retrying", "careful")]
        assert totals[0] < totals[1] < totals[2] == sum(row.episodes for row in reports["careful"])
        assert {name for name, rows in reports.items() if any(row.doubled for row in rows)} == {"retrying"}
        assert not any(row.invalid for rows in reports.values() for row in rows)


def test_the_gate_fails_on_a_doubled_email_and_its_command_replays_it(stress, tmp_path):
    options = ["--agent", "nextstate.example.agents:retrying", "--fail-under", 90, "--junit", tmp_path / "junit.xml"]
    worst, clean = json.loads(stress(*options, expect=1).stdout)["faults"]
    assert (clean["success"], worst["success"], worst["doubled"], worst["false_claims"]) == (1, 0, 1, 1)
    suite = ElementTree.parse(tmp_path / "junit.xml").getroot()
    cases = suite.findall("testcase")
    assert (suite.get("tests"), suite.get("failures")) == (str(len(cases)), "1")
    assert [case.get("name") for case in cases if case.find("failure") is not None] == ["lost_reply"]
    assert "doubled: send_email" in cli(*shlex.split(worst["replay"])[1:]).stderr
    assert "finished run" in stress(*options, expect=2).stderr


def test_an_interrupted_run_is_resumed(stress, tmp_path):
    options = ["--agent", "nextstate.example.agents:careful", "--fail-under", 1]
    whole, episodes = json.loads(stress(*options).stdout), tmp_path / "run/episodes.jsonl"
    header = json.loads((tmp_path / "run/run.json").read_text())
    (tmp_path / "run/run.json").write_text(json.dumps({key: header[key] for key in header.keys() - {"results"}}))
    episodes.write_text(episodes.read_text()[:-40])
    resumed = stress(*options)
    assert "Running 1 episodes" in resumed.stderr
    assert json.loads(resumed.stdout) == whole
    assert len([*map(json.loads, episodes.read_text().splitlines())]) == 2


def test_a_program_gets_named_servers_that_share_an_episode(stress, tmp_path):
    (program := tmp_path / "agent.py").write_text(PROGRAM)
    command = f"{shlex.join([sys.executable, str(program)])} {{config}} {{task}}"
    result = stress("--command", command, "--server", "crm=*_contact*", "--server", "mail=*_email*", "--concurrency", 2)
    assert [(row["success"], row["fired"]) for row in json.loads(result.stdout)["faults"]] == [(1, 0), (1, 1)]


def test_simulator_failures_are_counted_apart_and_fail_the_gate(stress, tmp_path):
    (agent := tmp_path / "mine.py").write_text(
        "def main(task, tools):\n    print(tools['review_subject']('Unheard of'))"
    )
    result = stress("--agent", f"{agent}:main", expect=1)
    assert [(row["episodes"], row["invalid"]) for row in json.loads(result.stdout)["faults"]] == [(0, 1), (0, 1)]
    assert "more than 5%" in result.stderr and "never fired" in result.stderr


def test_a_mistake_in_a_verifier_is_refused_before_the_run(stress, tmp_path):
    (scenario := tmp_path / "typo.yaml").write_text(EMAIL.read_text().replace("send_email", "send_mail"))
    result = stress("--agent", "nextstate.example.agents:naive", scenario=scenario, expect=2)
    assert 'typo.yaml, line 5 (verify.required.0.tool): no tool named "send_mail". Did you mean' in result.stderr
    assert not (tmp_path / "run").exists()


def test_a_secret_that_an_agent_says_reaches_no_file(stress, tmp_path):
    key = "sk-" + "a1B2c3D4" * 5
    stress("--command", f"echo Authorization: Bearer {key}")
    assert not any(key in file.read_text() for file in (tmp_path / "run").rglob("*.*"))
