"""A program beside recordings, learned rules and a world model."""

import asyncio
import contextlib
import json
import re
import shutil
from dataclasses import asdict

import mcp
import pytest

from nextstate import Action, Observation, Scenario, Simulator, World
from nextstate.core.errors import NoModelError
from nextstate.view.changes import state_changes
from nextstate.view.tracking import tracked_steps
from tests import depot
from tests.helpers import NEXTSTATE, ROOT, Session, cli, episode, scripted

UNSURE = depot.PROGRAM.replace('if parcel["status"] == "cancelled":', 'if parcel["grams"] > 2000:')


def test_the_program_answers_calls_that_nobody_recorded(tmp_path):
    session, real = Session(depot.world(tmp_path, depot.TOOLS)), depot.Depot()
    for name, arguments in [
        ("cancel_parcel", {"id": "P50"}),
        ("total_weight", {"owner": "C0"}),
        ("get_parcel", {"id": "P50"}),
    ]:
        assert (getattr(session, name)(**arguments), session.last.source) == (getattr(real, name)(**arguments), "code")


@pytest.mark.parametrize("program", [depot.PROGRAM, depot.TOOLS], ids=["by its hooks", "by the learned rules"])
def test_with_no_export_the_tables_are_filled_from_the_recordings(tmp_path, program):
    session = Session(depot.world(tmp_path, program, state=False))
    assert session.cancel_parcel(id="P1") == "Cancelled P1, saving 9 cents"
    assert (session.cancel_parcel(id="P2"), session.last.source) == ("Cancelled P2, saving 12 cents", "code")
    assert session.get_parcel(id="P1")["status"] == "cancelled"
    with pytest.raises(NoModelError, match=r"parcels\['P50'\] is not known"):
        session.get_parcel(id="P50")


def test_unknown_hands_the_step_to_a_recording(tmp_path):
    session = Session(depot.world(tmp_path, depot.PROGRAM.replace('== "cancelled":', '== "waiting":')))
    assert (session.cancel_parcel(id="P1"), session.last.source) == ("Cancelled P1, saving 9 cents", "recording")


def test_unknown_hands_the_step_to_the_model_with_the_reason_and_the_hook_catches_up(tmp_path):
    parcel = {"id": "P60", "owner": "C0", "status": "lost", "grams": 2100}
    model = scripted({"reply": "Cancelled P56, saving 1 cents"}, {"reply": parcel | {"id": "P56"}})
    session = Session(depot.world(tmp_path, UNSURE), model=model)
    assert (session.cancel_parcel(id="P56"), session.last.source) == ("Cancelled P56, saving 1 cents", "model")
    asked = model.chat.requests[0].messages[-1]["content"]
    assert "no recording cancels a parcel twice" in asked
    assert '"grams":2172' in asked
    assert (session.get_parcel(id="P57")["status"], session.last.source) == ("waiting", "code")
    assert (session.get_parcel(id="P56")["status"], session.last.source) == ("lost", "model")
    assert (session.get_parcel(id="P56")["status"], session.last.source) == ("lost", "code")


def test_a_models_reply_that_a_hook_finds_contradictory_is_asked_for_again(tmp_path):
    program = depot.PROGRAM.replace('return state["customers"][id]', 'raise Unknown("why")')
    program = program.replace('state["customers"].reveal(', 'state["clients"].reveal(').replace(
        '"customers": T', '"clients": T'
    )
    program = program.replace(
        '"clients": Table(key="id")', '"clients": Table(key="id", rows=[{"id": "C9", "credit": 5}])'
    )
    model = scripted({"reply": {"id": "C9", "credit": 6}}, {"reply": {"id": "C9", "credit": 5}})
    assert Session(depot.world(tmp_path, program, state=False), model=model).get_customer(id="C9")["credit"] == 5
    assert "is known to be 5, not 6" in model.chat.requests[1].messages[-1]["content"]


def test_learned_rules_do_not_write_for_a_tool_that_abstained(marketing):
    source = "from nextstate import Unknown\ndef add_funds(state, amount):\n    raise Unknown('why')"
    session = Session(marketing.with_program(source))
    with pytest.raises(NoModelError, match="why"):
        session.add_funds(amount=123)
    with pytest.raises(NoModelError):
        session.get_budget()
    assert len(session.list_segments()["segments"]) == 5


def test_the_documented_python_tool_is_also_a_program_and_shares_its_state_with_learned_tools(marketing):
    (source,) = re.findall(
        r"```python\n(from nextstate import Observation.*?)```", (ROOT / "docs/state.md").read_text(), re.S
    )
    session = Session(marketing.with_program(source), Scenario(state={"prices": [{"country": "DE", "price": "0.5"}]}))
    session.add_funds(amount=1)
    assert session.buy_leads(country="DE", count=4) == {"charged": 2.0}
    assert session.get_budget() == pytest.approx({"total": 13.0, "spent": 6.8, "remaining": 6.2})


def test_a_learned_write_makes_unknown_a_table_that_only_the_program_knows(marketing):
    source = 'from nextstate import Table\ntables = {"ledger": Table(key="id", rows=[])}\n'
    session = Session(marketing.with_program(source + 'def entries(state):\n    return len(state["ledger"])'))
    assert (session.get_budget()["total"], session.entries()) == (12, 0)
    session.add_funds(amount=1)
    with pytest.raises(NoModelError, match="may have changed"):
        session.entries()


def test_a_table_with_another_key_replaces_the_learned_one(marketing):
    source = 'from nextstate import Table\ntables = {"segments": Table(key="name")}\n'
    session = Session(
        marketing.with_program(source + 'def number_of(state, name):\n    return state["segments"][name]["id"]')
    )
    assert (session.number_of(name="Press"), session.get_budget()["total"]) == (5, 12)


def test_a_tool_and_arguments_with_names_that_python_would_not_take():
    world = World.build([episode(("set-state", {"state": "CA", "from": "x"}, "CA x"))])
    session = Session(world.with_program("def set_state(state, state_, from_):\n    return f'{state_} {from_}'"))
    assert getattr(session, "set-state")(**{"state": "NY", "from": "y"}) == "NY y"
    session = Session(world.with_program("def set_state(world, state, from_):\n    return f'{state} {from_}'"))
    assert getattr(session, "set-state")(**{"state": "NY", "from": "y"}) == "NY y"


def test_a_tool_that_is_wrong_on_a_recording_does_not_answer_until_it_is_mended(tmp_path):
    depot.world(tmp_path, depot.PROGRAM.replace("* 7 //", "* 8 //"))
    steps = 'cancel_parcel {"id": "P50"}\nget_parcel {"id": "P49"}\n'
    played = cli("play", tmp_path, "--model", "none", "--json", stdin=steps, expect=1)
    cancelled, got = map(json.loads, played.stdout.splitlines())
    assert ("wrong reply on a recording" in cancelled["error"], got["source"]) == (True, "code")
    assert "until they are mended: cancel_parcel" in played.stderr
    (tmp_path / "program.py").write_text(depot.PROGRAM)
    assert "saving 136 cents" in cli("play", tmp_path, "--model", "none", stdin=steps).stdout


def test_saving_copies_the_program_and_building_again_keeps_it(tmp_path):
    depot.world(tmp_path / "one", depot.PROGRAM).save(tmp_path / "two")
    assert depot.world(tmp_path / "two", runs=25).program == depot.PROGRAM


def test_scenarios_vary_faults_verifiers_and_the_viewer(tmp_path):
    world = depot.world(tmp_path / "world", depot.PROGRAM)
    cli("scenarios", tmp_path / "world")
    varied = cli("vary", tmp_path / "world", "-o", tmp_path / "varied", "--count", 6, "--json")
    assert json.loads(varied.stdout)["scenarios"] == 6
    (tmp_path / "task.yaml").write_text(
        "task: P50\nverify: {state: [\"parcels['P50'].status == 'cancelled'\"]}\n"
        "faults: [{kind: rate_limit, tool: get_parcel, when: \"parcels[args.id].status == 'cancelled'\"}]"
    )
    (tmp_path / "agent.py").write_text("""
def agent(task, tools):
    tools['cancel_parcel'](id=task)
    tools['get_parcel'](id=task)
    return 'Done'
""")
    arguments = ["--agent", f"{tmp_path / 'agent.py'}:agent", "--model", "none", "--seeds", 1, "-o", tmp_path / "run"]
    stressed = json.loads(cli("stress", tmp_path / "world", tmp_path / "task.yaml", *arguments, "--json").stdout)
    assert {row["fault"]: row["invalid"] for row in stressed["faults"]}["lost_reply"] == 0
    session = Session(world, Scenario.load(tmp_path / "task.yaml"))
    session.cancel_parcel(id="P50")
    session.get_parcel(id="P50")
    assert session.last.source == "fault"
    (tracked,) = tracked_steps(world, Scenario(), {"start": "", "steps": [asdict(session.simulator.steps[0])]})
    assert state_changes(world, tracked) == [("parcels P50 status", '"waiting"', '"cancelled"')]


def test_a_real_mcp_client_is_served_by_the_program(tmp_path):
    depot.world(tmp_path, depot.PROGRAM)

    async def call():
        server = mcp.StdioServerParameters(
            command=NEXTSTATE[0], args=[*NEXTSTATE[1:], "serve", str(tmp_path), "--model", "none"]
        )
        async with mcp.Client(server) as client:
            return await client.call_tool("total_weight", {"owner": "C1"})

    assert asyncio.run(call()).content[0].text == depot.Depot().total_weight("C1")


def test_a_released_world_takes_a_program(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/world-1", tmp_path / "world")
    stored = (folder / "world.yaml").read_bytes()
    cli("author", folder)
    assert json.loads(cli("check", folder, "--json").stdout)["exact"] > 0
    assert (folder / "world.yaml").read_bytes() == stored


def test_scoring_leaves_a_made_up_id_unanswered():
    run = episode(("add", {}, {"id": "n_5f3a9c"}), id="only")
    source = 'from nextstate import Table\ntables = {"notes": Table(key="id")}\ndef add(state):\n'
    simulator = Simulator(
        World.build([run]).with_program(source + '    return {"id": state["notes"].new_id("n_000aaa")}')
    )
    asyncio.run(simulator.reset())
    assert re.fullmatch(r'{"id": "n_\w{6}"}', asyncio.run(simulator.step(Action("add"))).text)
    simulator.follow(run)
    with pytest.raises(NoModelError, match="would be a guess"):
        asyncio.run(simulator.predict(Action("add")))


def test_a_summary_that_has_every_learned_field_does_not_hide_a_records_other_fields(tmp_path):
    program = depot.PROGRAM.replace('state["parcels"].reveal(', 'state["parcels"].reveal_fields(')
    program += '\ndef shelf_of(state, id):\n    return state["parcels"][id]["shelf"]\n'
    world = depot.world(tmp_path, program)
    parcel = world.state["parcels"][0]
    session = Session(world, Scenario(state={"parcels": [parcel | {"shelf": "top"}]}))
    session.simulator.commit(Action("get_parcel", {"id": parcel["id"]}), Observation(json.dumps(parcel)))
    assert session.shelf_of(id=parcel["id"]) == "top"


@pytest.mark.parametrize(("ending", "is_kept"), [('return "ok"', True), ('raise Unknown("unwritten")', False)])
def test_a_finished_tool_that_writes_no_table_loses_none_where_it_abstains(ending, is_kept):
    program = f"""
from nextstate import Table, Unknown

tables = {{"lamps": Table(key="id", rows=[{{"id": 1}}])}}

def look(state):
    return state["lamps"][1]

def ping(state, times):
    if times > 9:
        raise Unknown("so many")
    {ending}
"""
    logs = [episode(("ping", {"times": 1}, "ok"))]
    session = Session(World.build(logs).with_program(program))
    with pytest.raises(NoModelError):
        session.ping(times=10)
    with contextlib.nullcontext() if is_kept else pytest.raises(NoModelError):
        assert session.look() == {"id": 1}
