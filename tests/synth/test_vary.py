import asyncio
import json
import random
import sys

import pytest

from benchmarks.varied_for_real import judged
from nextstate import Scenario, Simulator, World, read_logs
from nextstate.core.files import dump_yaml, write_text
from nextstate.core.scenario import read_scenarios
from nextstate.example.stress import SCENARIOS
from nextstate.example.tasks import record_task
from nextstate.synth.from_logs import draft_scenarios
from nextstate.synth.vary.renaming import Renaming
from nextstate.synth.vary.seeds import Unfit, make_seed
from nextstate.synth.vary.variation import Variation
from nextstate.synth.vary.wording import reworded
from nextstate.synth.writer import DataGenerator
from tests.helpers import TRACES, cli, needs_traces, scripted


def seed_of(world, scenario, name="one"):
    return asyncio.run(make_seed(name, scenario, world, lambda given: Simulator(world, given)))


@pytest.fixture(scope="module")
def command(marketing, marketing_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    for name, scenario, *_ in draft_scenarios(marketing, [asyncio.run(record_task(seed)) for seed in range(11)]):
        write_text(folder / f"{name}.yaml", dump_yaml(scenario.portable()))
    return ["vary", marketing_folder, folder, SCENARIOS, "--count", 24, "--json", "-o"]


@pytest.fixture(scope="module")
def varied(command, tmp_path_factory):
    result = json.loads(cli(*command, folder := tmp_path_factory.mktemp("varied")).stdout)
    assert (result["scenarios"], result["seeds"], result["structures"] > 11) == (24, 14, True)
    return folder


def test_the_real_server_accepts_the_solution_and_the_words_still_mean_it(marketing, varied):
    for path in varied.glob("*/*.yaml"):
        assert set(asyncio.run(judged(marketing, Scenario.load(path))).values()) == {1}, path.read_text()


def test_splits_share_no_seed_and_references_stay_intact(varied):
    train, test = (read_scenarios([varied / split]).values() for split in ("train", "test"))
    assert {name for one in train for name in one.varied_from}.isdisjoint(
        name for one in test for name in one.varied_from
    )
    assert all(bool(one.faults) == (one.difficulty == "hard") for one in train)
    for state in (one.state for one in train):
        assert {row["segment_id"] for row in state["contacts"] + state["campaigns"]} <= {
            s["id"] for s in state["segments"]
        }
        assert all(row["email"].startswith(row["name"].lower().replace(" ", ".")) for row in state["contacts"])
    assert len({len(one.state["contacts"]) for one in train}) > 3


def test_a_stopped_run_resumes_to_the_same_files(command, varied, tmp_path):
    header = json.loads((varied / "run.json").read_text())
    del header["results"]
    (tmp_path / "run.json").write_text(json.dumps(header))
    (tmp_path / "episodes.jsonl").write_text("".join((varied / "episodes.jsonl").read_text().splitlines(True)[:15]))
    cli(*command, tmp_path)
    made = [*tmp_path.glob("*/*.yaml")]
    assert 0 < len(made) < 24
    assert all(path.read_text() == (varied / path.relative_to(tmp_path)).read_text() for path in made)


def test_a_real_server_is_handed_the_varied_state(marketing_folder, varied, tmp_path):
    real = ["--real", f"{sys.executable} -m nextstate.example.server", "--faults", "none", "--seeds", 1]
    agent = ["--agent", "nextstate.example.agents:careful", "--fail-under", 100, "-o", tmp_path]
    easy = next(path for path in sorted(varied.glob("*/*.yaml")) if "contact_id" in path.read_text())
    assert "100%" in cli("stress", marketing_folder, easy, *real, *agent).stdout


def test_what_a_task_only_alludes_to_keeps_its_name(marketing):
    checks = {"required": [{"tool": "send_campaign", "arguments": {"campaign_id": 4}}]}
    seed = seed_of(marketing, Scenario(task="Send the one for winter.", verify=checks))
    for number in range(10):
        renamed = Renaming(marketing.spec, seed.scenario, seed.tables, lambda *_: [], random.Random(number)).apply()
        sent = renamed.solution[0].arguments["campaign_id"]
        assert [row["subject"] for row in renamed.state["campaigns"] if row["id"] == sent] == ["The winter newsletter"]


@pytest.mark.parametrize(
    ("checks", "reason"),
    [
        ({"forbidden": [{"tool": "send_*"}]}, "doing nothing passes"),
        ({"required": [{"tool": "send_email"}]}, "solution fails"),
    ],
)
def test_a_scenario_that_proves_nothing_is_not_kept(marketing, checks, reason):
    with pytest.raises(Unfit, match=reason):
        seed_of(marketing, Scenario(verify=checks, solution=[{"name": "get_budget"}]))


def test_an_answer_is_renamed_with_its_question(marketing):
    table = {"columns": ["address"], "rows": [["nora.yew@example.com"]]}
    seed = seed_of(marketing, Scenario(task="What is the address of Nora Yew?", verify={"table": table}))
    variation = Variation(marketing, [seed], lambda given: Simulator(marketing, given), ["easy"], {}, 0)
    varied = asyncio.run(variation.attempt("0")).scenario
    (contact,) = (row for row in varied.state["contacts"] if row["name"] in varied.task)
    assert varied.verify.table.rows == [[contact["email"]]] != table["rows"]


def test_a_models_wording_has_to_keep_names_and_numbers(tmp_path):
    answers = ({"request": text} for text in ("Pay 5 to her, please.", "Kindly pay Ada Elm 5."))
    generator = DataGenerator(scripted(*answers), tmp_path / "answers.jsonl")
    assert asyncio.run(reworded(generator, "Pay 5 to Ada Elm.", ["Ada Elm"], 0)) == "Kindly pay Ada Elm 5."


@needs_traces
def test_logs_with_no_export_give_their_own_records_as_the_state():
    runs = list(read_logs(TRACES / "tau2-bench/retail-toolorchestra.json.gz"))
    world, seeds = World.build(runs), []
    for name, scenario, *_ in draft_scenarios(world, runs):
        try:
            seeds += [seed_of(world, scenario, name)] if scenario else []
        except Unfit:
            continue
    seed = next(seed for seed in seeds if seed.scenario.solution[-1].name == "cancel_pending_order")
    variation = Variation(world, [seed], lambda given: Simulator(world, given), ["easy"], {}, 0)
    assert asyncio.run(variation.attempt("0")).scenario.state != seed.scenario.state
