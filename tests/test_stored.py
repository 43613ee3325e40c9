"""What users stored with a release must keep opening."""

import asyncio
import shutil

from benchmarks.fiction import audit
from nextstate import Scenario, Simulator, World, read_logs
from nextstate.agents.policy import AgentConfig
from nextstate.models.presets import choose_preset
from nextstate.synth.vary.seeds import verified_steps
from nextstate.view.library import Library
from nextstate.view.saved import saved_report
from tests.helpers import ROOT, Session
from tests.hire_server import Hire

STORED = ROOT / "tests/stored"


def test_an_invented_world(tmp_path):
    counts = asyncio.run(audit(shutil.copytree(STORED / "invented-1", tmp_path / "world")))
    assert (counts["questions"], counts["opening_item_f1"], counts["contradictions"]) == (2, 2, 0)


def test_a_varied_scenario(marketing):
    scenario = Scenario.load(STORED / "varied-1.yaml")
    assert len(asyncio.run(verified_steps(scenario, lambda given: Simulator(marketing, given)))) == len(
        scenario.solution
    )


def test_a_checkpoints_cards():
    assert choose_preset(None, str(STORED / "checkpoint-1"), served=False).context == 1536
    assert AgentConfig.load(STORED / "checkpoint-1").prompt == "Be brief."


def test_a_data_set_of_format_1():
    run = next(iter(read_logs(next((STORED / "world-1").glob("*.parquet")))))
    assert run.servers == {} and run.turns[0].observation.blocks is None


def test_a_world_with_recordings_of_format_2(tmp_path):
    world = World.load(shutil.copytree(STORED / "world-2", tmp_path / "world"))
    assert world.servers["york"]["instructions"] == "Look a bike up before renting it."
    session = Session(world)
    session.mcp__york__show_bell()
    assert session.last.blocks == Hire().show_bell()["content"]
    assert (session.mcp__york__get_bike(bike_id="B77"), session.last.error_code) == ("Bike B77 not found", -32603)


def test_a_run_in_the_viewer():
    assert b"What really happened" in saved_report(Library.open(STORED / "run-1"))
