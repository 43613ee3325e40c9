import json
import random
from dataclasses import replace

import pytest

from nextstate import World
from nextstate.domains.mcp.spec import McpSpec
from nextstate.learn.check import check
from nextstate.learn.report_text import report_text
from nextstate.sim.seal import Seal
from tests import depot
from tests.helpers import ROOT, cli, episode, openai_log, write_jsonl


def sealed_runs(world):
    sealed = world.seal.sealed_among(world.recordings())
    return [run for run in world.recordings() if run.id in sealed]


def test_a_right_program_passes_and_the_headline_is_the_sealed_figure(tmp_path):
    depot.world(tmp_path, depot.PROGRAM)
    result = json.loads(cli("check", tmp_path, "--json").stdout)
    assert [result[name] for name in ("turns", "exact", "wrong", "unknown", "crashed")] == [120, 120, 0, 0, 0]
    assert (result["sealed"]["exact"], result["counterexamples"], result["drift"]) == (24, [], [])
    assert "Sealed tasks, by the program: 100.0% exact, 100.0% answered" in cli("check", tmp_path).stdout


def test_a_counterexample_has_the_place_the_difference_the_writes_and_the_reads(tmp_path):
    depot.world(tmp_path, depot.TOOLS.replace('{"status": "cancelled"}', '{"status": "void"}'))
    result = json.loads(cli("check", tmp_path, "--json", expect=1).stdout)
    first = result["counterexamples"][0]
    id = first["arguments"]["id"]
    assert (first["recording"], first["turn"], first["tool"]) == (f"run-{id[1:]}", 3, "get_parcel")
    assert first["differences"] == [{"at": "reply.status", "real": '"cancelled"', "computed": '"void"'}]
    assert first["earlier_writes"] == [{"turn": 2, "name": "cancel_parcel", "arguments": {"id": id}}]
    assert [(read["key"], read["origin"]) for read in first["reads"]] == [(id, "written earlier in this episode")]
    assert len({one["recording"] for one in result["counterexamples"]}) == len(result["counterexamples"])
    assert (result["wrong"], result["withheld"]) == (15, ["cancel_parcel", "get_parcel"])


def test_crashes_and_abstentions_are_counted_apart_and_listed_by_reason(tmp_path):
    source = depot.PROGRAM.replace('state["customers"][id]', "1 / 0").replace('== "cancelled":', '== "shipped":')
    report = check(depot.world(tmp_path, source))
    assert (report.total.crashed, report.total.unknown, report.total.wrong, report.passed) == (20, 5, 0, False)
    assert [(one.count, "line 12, in get_customer: ZeroDivisionError" in one.reason) for one in report.crashes] == [
        (16, True)
    ]
    assert [one.reason for one in report.abstentions] == ["line 20: no recording cancels a parcel twice"]


def test_abstaining_everywhere_shows_in_the_headline(tmp_path):
    source = "from nextstate import Unknown\ndef get_parcel(state, id):\n    raise Unknown('why')"
    assert "by the program: 0.0% exact, 0.0% answered" in report_text(check(depot.world(tmp_path, source)))


def test_looking_up_recorded_replies_scores_badly_on_the_sealed_tasks(tmp_path):
    world = depot.world(tmp_path, "")
    shown = [turn for run in world.recordings() if run not in sealed_runs(world) for turn in run.turns]
    replies = {
        turn.action.arguments["id"]: turn.observation.text for turn in shown if turn.action.name == "cancel_parcel"
    }
    source = f"""
from nextstate import Unknown
def cancel_parcel(state, id):
    return {replies!r}.get(id) or Unknown('new')
"""
    report = check(world.with_program(source))
    assert (report.by_tool["cancel_parcel"].unknown, report.sealed.exact) == (0, 0)


def test_a_hook_that_stores_replies_gains_nothing_from_the_sealed_tasks(tmp_path):
    source = """
from nextstate import Table, reveals
tables = {"replies": Table(key="call")}
def cancel_parcel(state, id):
    return state["replies"][id]["text"]
@reveals("cancel_parcel")
def _store(state, reply, args):
    state["replies"].reveal(args["id"], {"text": reply.text})
"""
    twice = [replace(depot.recording(number), id=f"{number}-{copy}") for number in range(20) for copy in "ab"]
    source += '@touches("cancel_parcel")\ndef _nothing(state, args):\n    pass'
    report = check(World.build(twice).with_program(source))
    assert (report.by_tool["cancel_parcel"].unknown, report.sealed.exact) == (0, 0)


def test_a_sealed_task_is_shown_only_once_it_is_unsealed_and_its_failure_still_counts(tmp_path):
    hidden = sealed_runs(depot.world(tmp_path, ""))[0].turns[0].action.arguments["id"]
    wrong = depot.PROGRAM.replace(
        '    return state["parcels"].get',
        f'    if id == "{hidden}":\n        return "x"\n    return state["parcels"].get',
    )
    (tmp_path / "program.py").write_text(wrong)
    checked = cli("check", tmp_path, "--json", expect=1)
    assert (f'"{hidden}"' in checked.stdout, "--unseal" in checked.stderr) == (False, True)
    assert json.loads(checked.stdout)["withheld"] == ["get_parcel"]
    assert f'"{hidden}"' in cli("check", tmp_path, "--unseal", expect=1).stdout
    (tmp_path / "program.py").write_text(depot.PROGRAM)
    result = json.loads(cli("check", tmp_path, "--json").stdout)
    assert (result["wrong"], result["sealed"]) == (0, json.loads(checked.stdout)["sealed"])


def test_other_logs_are_checked_without_changing_the_world(tmp_path):
    depot.world(tmp_path / "world", depot.PROGRAM)
    calls = [("total_weight", {"owner": "C1"}, "0 parcels"), ("weigh", {"id": "P1"}, "137")]
    log = write_jsonl(tmp_path / "new.jsonl", [openai_log(*calls, id="ticket-77")])
    result = json.loads(cli("check", tmp_path / "world", log, "--json", expect=1).stdout)
    assert (result["turns"], result["wrong"], result["unknown"], result["withheld"]) == (2, 1, 1, [])
    assert result["counterexamples"][0]["log"].startswith("new.jsonl")
    assert "ticket-77" in json.dumps(result["counterexamples"][0])
    assert [(one["kind"], one["example"]["tool"]) for one in result["drift"]] == [("new tool", "weigh")]


def test_learned_rules_are_checked_in_the_same_way(tmp_path):
    depot.world(tmp_path / "world")
    calls = [("cancel_parcel", {"id": "P3"}, "Error: P3 is shipped"), ("get_parcel", {"id": "P99"}, "Error: gone")]
    result = cli("check", tmp_path / "world", write_jsonl(tmp_path / "new.jsonl", [openai_log(*calls)]), expect=1)
    assert "get_parcel (by the learned rules)" in result.stdout


def test_recordings_from_other_data_are_no_fault_of_the_program():
    state = depot.export()
    for parcel in state["parcels"][:2]:
        parcel["grams"] += 1
    report = check(
        World.build(map(depot.recording, range(20)), state=state).with_program(
            depot.PROGRAM.replace("total_weight", "_unused")
        )
    )
    assert (report.total.wrong, len(report.other_starts)) == (0, 2)


def test_an_export_in_another_form_is_not_mistaken_for_other_data():
    state = depot.export()
    state["customers"] = [row | {"credit": row["credit"] * 100 + 1} for row in state["customers"]]
    runs = [
        episode(("get_customer", {"id": f"C{n % 5}"}, {"id": f"C{n % 5}", "credit": n % 5 * 10}), id=str(n))
        for n in range(10)
    ]
    source = depot.TOOLS + depot.HOOKS[depot.HOOKS.index('@reveals("get_customer")') :]
    assert check(World.build(runs, state=state).with_program(source)).withheld == ["get_customer"]


NOTES = """
import datetime
from nextstate import Table
tables = {"notes": Table(key="id", rows=[])}

def add(state, text):
    id = state["notes"].new_id("n_12ab34")
    state["notes"][id] = {"text": text, "link": f"/notes/{id}", "at": datetime.datetime.now().isoformat()}
    return f"Saved {id} with {len(text)} letters"

def link(state, id):
    return state["notes"][id]["link"]

def age(state, id):
    return state["notes"][id]["at"]
"""


def notes_run(number):
    id, text = f"n_{random.Random(number).getrandbits(24):06x}", "x" * number
    calls = [("add", {"text": text}, f"Saved {id} with {number} letters"), ("link", {"id": id}, f"/notes/{id}")]
    return episode(*calls, ("age", {"id": id}, f"2027-01-0{number}T10:00:00"))


def test_new_ids_are_taken_from_the_log_and_a_time_that_it_does_not_show_is_unknown():
    world = World.build(map(notes_run, range(1, 5)))
    report = check(world.with_program(NOTES))
    assert {tool: counts.exact for tool, counts in report.by_tool.items()} == {"add": 4, "link": 4, "age": 0}
    assert (report.total.wrong, report.took_from_reply) == (0, 4)
    assert check(world.with_program(NOTES.replace("len(text)", "len(text) + 1"))).by_tool["add"].wrong == 4


@pytest.mark.parametrize("command", ["check", "author"])
def test_a_world_of_another_domain_is_refused(command):
    assert "worlds of tools" in cli(command, ROOT / "tests/stored/invented-1", expect=2).stderr


def test_an_open_recording_is_never_compared_with_a_sealed_one():
    runs = [
        episode(("get_customer", {"id": f"C{n // 2}"}, {"id": f"C{n // 2}", "credit": 7000 + n}), id=str(n))
        for n in range(30)
    ]
    world = World(McpSpec(domain="mcp"), runs, program=depot.PROGRAM)
    shown = json.dumps(check(world).summary())
    assert "in other recordings" in shown
    assert not [run for run in sealed_runs(world) if str(7000 + int(run.id)) in shown]


def test_a_shown_run_is_not_sealed_when_its_session_has_gone_on():
    runs = [replace(depot.recording(n), task="", task_id="") for n in range(20)]
    seal = Seal()
    sealed = seal.sealed_among(runs)
    seal.show(run for run in runs if run.id not in sealed)
    longer = [replace(run, id=f"{run.id}+", turns=run.turns * 2) for run in runs]
    assert seal.sealed_among(longer) == {f"{id}+" for id in sealed}


LOANS = """
import datetime
from nextstate import Table
tables = {"loans": Table(key="id")}
def borrow(state):
    today = datetime.datetime.now().date()
    return {"id": state["loans"].new_id(like="ln_4f2a"), "on": str(today), "due": str(today + datetime.timedelta(7))}
"""


@pytest.mark.parametrize(
    ("source", "wrong"), [(LOANS, 0), (LOANS.replace("ln_", "bill_"), 6), (LOANS.replace("today +", "today -"), 6)]
)
def test_made_up_ids_and_dates_have_to_fit_the_real_ones(source, wrong):
    replies = [{"id": f"ln_{n}b7{n}", "on": f"2025-03-0{n}", "due": f"2025-03-1{n - 3}"} for n in range(3, 9)]
    world = World.build(episode(("borrow", {}, reply)) for reply in replies)
    total = check(world.with_program(source)).total
    assert (total.exact, total.wrong) == (6 - wrong, wrong)
