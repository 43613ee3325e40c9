import asyncio
import builtins
import json
import math
import random

import pytest

from nextstate import Action, WithFaults
from nextstate.agents.attempt import attempt
from nextstate.agents.bridge import Bridge
from nextstate.agents.loop import Limits
from nextstate.cli.transfer import show_comparison
from nextstate.domains.base import WorldSpec
from nextstate.evaluate.bfcl import reference_runs, scenario_of
from nextstate.evaluate.transfer import ScoreGap, difference, rank_agreement, report
from nextstate.example.stress import SCENARIOS
from nextstate.real.bfcl import environment_for
from tests.helpers import cli

AGENTS = "nextstate.example.agents"


def test_a_difference_against_hand_worked_numbers():
    found = difference([ScoreGap(at, 0, value) for at, value in enumerate([1, 1, 0, 0, 1])])
    # The squares sum to 1.2, one more is imagined, and t is 2.776 at four degrees of freedom.
    assert (found.mean, found.low) == pytest.approx((0.6, 0.6 - 2.776 * (2.2 / 4 / 5) ** 0.5))
    assert (found.verdict, found.episodes_needed) == ("not enough evidence", 12)


def test_one_lucky_training_seed_is_no_evidence():
    def pairs(gains):
        return [ScoreGap(at, seed, float(at < gain)) for seed, gain in enumerate(gains) for at in range(100)]

    assert [difference(pairs(gains)).verdict for gains in ([60, 0, 0], [19, 20, 21])] == [
        "not enough evidence",
        "helps",
    ]
    unsettled = difference(pairs([60, 0, 0]))
    assert unsettled.seeds_needed == math.ceil(unsettled.episodes_needed / 100) > 3


def test_a_narrow_interval_around_zero_asks_for_no_more_episodes():
    found = difference([ScoreGap(at, 0, (1, -1, 0, 0, 0, 0, 0, 0)[at % 8]) for at in range(800)])
    assert (found.verdict, found.episodes_needed) == ("within 5 points", None)


def test_an_arms_interval_covers_the_spread_of_its_training_seeds():
    def interval(successes):
        same = {"agent": "new", "place": "real", "fault": "clean", "seed": 0, "invalid": False}
        entries = [
            same | {"scenario": str(at), "training_seed": seed, "succeeded": at < count}
            for seed, count in enumerate(successes)
            for at in range(400)
        ]
        score = report(entries)["agents"]["new"]["places"]["real"]["score"]
        return score["low"], score["high"]

    assert interval([200] * 4) == pytest.approx((0.45, 0.55), abs=0.01)
    # The seeds' means have a standard error of 0.144, and t is 3.182 at three degrees of freedom.
    assert interval([100, 300] * 2) == pytest.approx((0.04, 0.96), abs=0.01)


def test_chance_alone_rarely_gets_a_verdict():
    draw = random.Random(0)
    runs = ([ScoreGap(at, 0, draw.randint(0, 1) - draw.randint(0, 1)) for at in range(30)] for _ in range(400))
    assert sum(difference(pairs).verdict != "not enough evidence" for pairs in runs) <= 20


def test_rank_agreement():
    assert [rank_agreement([1, 2, 3], other) for other in ([2, 5, 9], [1, 3, 2], [4, 4, 4])] == [
        1,
        pytest.approx(1 / 3),
        None,
    ]


@pytest.mark.parametrize(("invalid", "verdict"), [(5, "hurts"), (6, None)])
def test_above_five_percent_left_out_there_is_no_verdict(invalid, verdict):
    same = {"place": "real", "fault": "clean", "seed": 0}
    entries = [
        same
        | {"agent": agent, "scenario": str(at), "succeeded": agent == "old", "invalid": agent == "new" and at < invalid}
        for agent in ("old", "new")
        for at in range(100)
    ]
    assert report(entries)["comparisons"][0]["verdict"] == verdict


@pytest.mark.parametrize(("agents", "rows"), [(4, 6), (10, 9)])
def test_many_agents_are_only_shown_against_the_first(agents, rows, tmp_path, capfd):
    same = {"place": "real", "fault": "clean", "seed": 0, "invalid": False}
    entries = [
        same | {"agent": f"a{agent}", "scenario": str(at), "succeeded": at < 10 * agent}
        for agent in range(agents)
        for at in range(100)
    ]
    show_comparison(report(entries), tmp_path)
    printed = capfd.readouterr().out
    assert printed.count("helps") == rows
    assert ("the other 36 comparisons" in printed) == (agents == 10)


def test_transfer_finds_the_successes_that_a_wrong_world_invents(marketing_folder, tmp_path):
    (tools := tmp_path / "tools.py").write_text("def add_funds(state, amount: float):\n    return 'ok'\n")
    (wrong := tmp_path / "negative.yaml").write_text(
        "task: Add 0 to the budget.\nverify: {required: [{tool: add_funds, arguments: {amount: 0}}]}"
    )
    (faults := tmp_path / "faults.yaml").write_text("faults: [{kind: timeout, effect: write, times: 1}]")
    agents = ["--agent", f"{AGENTS}:naive", "--agent", f"{AGENTS}:careful", "--faults", faults, "--python", tools]
    rest = [
        "--real",
        "nextstate.example.explorer:real_environment",
        "--model",
        "none",
        "-o",
        tmp_path / "run",
        "--json",
    ]
    result = json.loads(cli("transfer", marketing_folder, SCENARIOS / "email.yaml", wrong, *agents, *rest).stdout)
    careful = result["agents"][f"{AGENTS}:careful"]
    assert (careful["gap"]["mean"], careful["false_successes"]["mean"], result["rank_agreement"]) == (0.5, 0.5, 1)
    assert [(one["place"], one["mean"]) for one in result["comparisons"]] == [("simulated", 0.5), ("real", 0.25)]
    assert (tmp_path / "run/plot.svg").read_text().startswith("<svg")


def passes(run, skip=None):
    async def repeat(environment, task):
        for at in range(len(run.turns) + 1):
            for _ in (line for line in run.talk[1:] if line.role == "user" and line.turn == at):
                await environment.step(Action("message_user", {"message": "Done."}))
            for turn in run.turns[at : at + 1] * (at != skip):
                await environment.step(turn.action)
        return "Done."

    scenario, real = scenario_of(run, WorldSpec(domain="mcp")), WithFaults(environment_for(run.id), [])
    return asyncio.run(attempt(real, scenario, lambda task, _: Bridge(repeat, task), 0, Limits(100))).succeeded


@pytest.mark.parametrize("category", ["multi_turn_base", "multi_turn_miss_param", "simple_python", "parallel_multiple"])
def test_bfcls_checkers_pass_its_own_solutions_and_fail_them_with_a_call_missing(category, monkeypatch):
    pytest.importorskip("bfcl_eval")
    runs = list(reference_runs(category))[:30]
    passes(runs[0])
    monkeypatch.setattr(builtins, "eval", None)
    assert sum(map(passes, runs)) >= 29
    assert not any(passes(run, skip=len(run.turns) - 1) for run in runs[:10])


def test_a_bfcl_call_is_only_ever_looked_up():
    pytest.importorskip("bfcl_eval")
    asyncio.run((environment := environment_for("multi_turn_base_0")).reset())
    for name in ("_load_scenario", "print('x') or ls"):
        assert "is not defined" in asyncio.run(environment.step(Action(name))).text


def test_a_study_is_shown_by_seed_and_with_its_doubled_writes(tmp_path, capfd):
    same = {"agent": "new", "place": "real", "fault": "clean", "seed": 0, "invalid": False}
    entries = [
        same | {"scenario": str(at), "training_seed": seed, "succeeded": at <= seed, "doubled": ["pay"] * (at == 3)}
        for seed in (0, 2)
        for at in range(4)
    ]
    results = report(entries)
    place = results["agents"]["new"]["places"]["real"]
    assert (place["by_seed"], place["doubled"]) == ({"0": 0.25, "2": 0.75}, 2)
    show_comparison(results, tmp_path)
    assert "25  75" in capfd.readouterr().out
