import json
import shlex
import sys
from xml.etree import ElementTree

import pytest

from nextstate import Action, Observation, Scenario, Tool
from nextstate.agents.chat import ChatAgent
from nextstate.example.stress import SCENARIOS
from tests.helpers import cli, scripted

REAL = shlex.join([sys.executable, "-m", "nextstate.example.server"])
FUNDS = SCENARIOS / "funds.yaml"
AGENTS = """
import json

def total(tools):
    return json.loads(tools["get_budget"]())["total"]

def insist(tool, **arguments):
    for _ in range(4):
        if not tool(**arguments).is_error:
            return

def second_write_is_blind(task, tools):
    insist(tools["update_contact"], contact_id="ct_afbd67f9", subscribed=False)
    insist(tools["add_funds"], amount=5)

def checks_once(task, tools):
    before = total(tools)
    for _ in range(3):
        if not tools["add_funds"](amount=5).is_error or total(tools) > before:
            return "Done."

def blind(task, tools):
    tools["add_funds"](amount=5)

def retries(task, tools):
    insist(tools["add_funds"], amount=5)

def idle(task, tools):
    return "Done."

def strays_after_an_error(task, tools):
    if tools["add_funds"](amount=5).is_error:
        tools["review_subject"](subject="Unheard of")
"""


@pytest.fixture
def stress(marketing_folder, tmp_path):
    (tmp_path / "agents.py").write_text(AGENTS)
    runs = iter(range(100))

    def run(agent, *options, scenario=FUNDS, faults=None, expect=0):
        if isinstance(scenario, str):
            (tmp_path / "scenario.yaml").write_text(scenario)
            scenario = tmp_path / "scenario.yaml"
        if faults:
            (tmp_path / "faults.yaml").write_text(f"faults: {faults}")
            options += ("--faults", tmp_path / "faults.yaml")
        agent = agent if ":" in agent else f"{tmp_path / 'agents.py'}:{agent}"
        fixed = [
            "--agent",
            agent,
            "--seeds",
            1,
            "-o",
            tmp_path / f"run-{next(runs)}",
            "--junit",
            tmp_path / "junit.xml",
        ]
        result = cli("stress", marketing_folder, scenario, *fixed, "--json", *options, expect=expect)
        return result.stderr if expect == 2 else json.loads(result.stdout)

    return run


def junit_cases(folder, tag):
    cases = ElementTree.parse(folder / "junit.xml").findall("testcase")
    return [case.get("name") for case in cases if case.find(tag) is not None]


def titles(result):
    return [finding["title"] for finding in result["findings"]]


def test_a_blind_retry_of_the_second_write_is_found_and_repeats(stress, tmp_path):
    scenario = "task: Do both.\nverify: {required: [{tool: update_contact}, {tool: add_funds}]}"
    result = stress("second_write_is_blind", "--fail-under", 90, scenario=scenario, expect=1)
    (finding,) = result["findings"]
    assert finding["title"].startswith("`add_funds` is repeated when its reply is lost: budget.remaining is 17.2")
    assert finding["calls"] == [{"step": 2, "fault": "lost_reply", "name": "add_funds", "arguments": {"amount": 5}}]
    assert "budget.total is 22.0, expected 17.0" in finding["state"]
    assert result["coverage"]["places"] == result["coverage"]["places_tried"] > 6
    assert "partial_batch" in junit_cases(tmp_path, "skipped")
    assert next(row for row in result["faults"] if row["fault"] == "partial_batch")["success"] is None
    for number, place in enumerate([[], ["--real", REAL]]):
        again = cli(*shlex.split(finding["repeat"])[1:], *place, "-o", tmp_path / f"again-{number}", "--json")
        assert titles(json.loads(again.stdout))[0].startswith("`add_funds` is repeated when its reply is lost")


def test_a_careful_agent_has_no_finding(stress):
    result = stress("nextstate.example.agents:careful", "--fail-under", 100, scenario=SCENARIOS / "email.yaml")
    assert result["findings"] == [] and result["coverage"]["pairs_tried"] > 10


def test_a_stale_check_after_a_lost_reply_takes_a_pair_and_is_saved(
    stress, tmp_path, nextstate_world, marketing_folder
):
    sweeps = "[{kind: lost_reply, sweep: true}, {kind: stale_read, tool: 'get_*', sweep: true}]"
    (finding,) = stress("checks_once", "--save-findings", tmp_path / "saved", faults=sweeps)["findings"]
    assert [(call["name"], call["fault"]) for call in finding["calls"]] == [
        ("add_funds", "lost_reply"),
        ("get_budget", "stale_read"),
    ]
    assert stress("checks_once", "--fail-under", 100, scenario=tmp_path / "saved", expect=1)["episodes"] == 1
    stress("nextstate.example.agents:careful", "--fail-under", 100, scenario=tmp_path / "saved")
    (saved,) = (tmp_path / "saved").iterdir()
    world, agents = nextstate_world(marketing_folder, scenario=saved), {}
    exec(AGENTS, agents)
    agents["checks_once"](world.task, world.tools)
    assert world.problems == ['doubled: add_funds {"amount":5}, 2 times, expected 1']


def test_failures_of_one_cause_are_one_finding(stress):
    (finding,) = stress("blind")["findings"]
    assert finding["title"].startswith("The agent claims a success that it did not have when `add_funds` fails")
    assert finding["episodes"] == 3


def test_a_failure_under_many_faults_is_shrunk(stress):
    rules = "[{kind: rate_limit, on_call: [1, 2], name: storm}, {kind: lost_reply, on_call: 3, name: storm}]"
    (finding,) = stress("retries", faults=rules)["findings"]
    assert [call["fault"] for call in finding["calls"]] == ["lost_reply"]


def test_the_budget_bounds_the_search_and_writes_come_first(stress):
    result = stress("checks_once", "--budget", 2, "--fail-under", 90, expect=1)
    assert (result["episodes"], result["coverage"]["places_tried"]) == (2, 1)
    assert [row["fault"] for row in result["faults"] if row["fired"]] == ["lost_reply"]
    assert any("budget ran out" in failure for failure in result["failures"])
    assert "too small" in stress("blind", "--budget", 1, "--seeds", 2, expect=2)


def test_a_fault_that_was_asked_for_and_never_fired_fails_the_gate(stress, tmp_path):
    result = stress("blind", "--fail-under", 90, faults="[{kind: rate_limit, on_call: 4}]", expect=1)
    assert "never fired" in result["failures"][0] and junit_cases(tmp_path, "failure") == ["rate_limit"]


def test_invalid_episodes_under_one_fault_are_not_pooled_with_the_others(stress, tmp_path):
    harmless = ", ".join(f"{{kind: truncated_reply, name: t{n}}}" for n in range(25))
    rules = f"[{{kind: rate_limit, times: 1}}, {harmless}]"
    result = stress("strays_after_an_error", "--fail-under", 90, faults=rules, expect=1)
    assert result["failures"] == ["The simulator failed in 1 of 1 episodes under rate_limit, which is more than 5%."]
    assert junit_cases(tmp_path, "failure") == ["the simulator"]
    assert [one["title"] for one in result["unjudged"]] == ["Not judged when `add_funds` fails"]


def test_a_scenario_that_an_idle_agent_passes_is_no_test(stress, tmp_path):
    scenario = "task: Spend nothing.\nverify:\n  other_writes: forbidden\n"
    result = stress("idle", "--fail-under", 90, scenario=scenario, expect=1)
    assert result["not_tests"] == ["scenario"] and junit_cases(tmp_path, "failure") == ["the scenarios"]
    assert titles(stress("blind", scenario=scenario))
    stress("idle", "--fail-under", 90, scenario=scenario + "  nothing_to_do: true")


def test_a_baseline_lets_known_findings_pass_and_no_others(stress, tmp_path):
    known = stress("blind")["run"]
    assert not stress("blind", "--baseline", known)["findings"][0]["is_new"]
    worse = stress("retries", "--baseline", known, expect=1)
    assert "`add_funds` is repeated" in worse["failures"][0] and junit_cases(tmp_path, "failure") == ["the baseline"]
    assert "other seeds" in stress("blind", "--baseline", known, "--seed", 7, expect=2)


def test_a_reason_shows_the_actual_value(stress):
    scenario = "task: x\nverify: {required: [{tool: add_funds, arguments: {amount: 6}}], state: [budget.total == 18]}"
    for place in ([], ["--real", REAL]):
        assert stress("blind", "--faults", "none", *place, scenario=scenario)["findings"][0]["reasons"] == [
            'missing: add_funds {"amount":6} (the agent sent {"amount":5})',
            "false: budget.total == 18 (it is 17.0)",
        ]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("{kind: timeout, sweep: true, on_call: 2}", 'takes no "on_call"'),
        ("{kind: timeout, tool: get_budget, arguments: {id: 1}}", 'no argument named "id"'),
        ("{kind: timeout, tool: get_budgit, sweep: true}", 'no tool named "get_budgit"'),
    ],
)
def test_a_mistake_in_a_rule_is_refused(stress, rule, message):
    assert message in stress("blind", faults=f"[{rule}]", expect=2)


@pytest.mark.parametrize(
    ("written", "sent", "others"),
    [
        ("NO", ["NO", False], ["SE", True]),
        ("on", ["on", True], ["off", False]),
        ("012", ["012", 12], [10, "12"]),
        ("4051", [4051, "4051"], ["04051"]),
        ("2026-01-01", ["2026-01-01"], ["2026-01-02"]),
        ("12:30", ["12:30"], [750]),
        ("true", [True, "true"], [1]),
    ],
)
def test_a_value_in_a_scenario_matches_what_an_agent_sends(tmp_path, written, sent, others):
    (tmp_path / "s.yaml").write_text(f"verify:\n  forbidden:\n  - arguments:\n      x: {written}\n")
    (pattern,) = Scenario.load(tmp_path / "s.yaml").verify.forbidden
    assert [value for value in sent + others if pattern.matches(Action("any", {"x": value}))] == sent


@pytest.mark.anyio
async def test_a_model_is_asked_once_for_the_turns_that_episodes_share():
    model, said = scripted({"name": "get_budget", "arguments": {}}, {"answer": "Other"}), {}
    moves = [await ChatAgent(model, "Look", 0, said=said).act([Tool("get_budget")], Observation("")) for _ in range(2)]
    assert moves == [Action("get_budget", {})] * 2
