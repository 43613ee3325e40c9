import json
from dataclasses import replace
from functools import cache

import pytest

from nextstate import Action, Observation, Tool, Turn, World
from nextstate.learn.check import check
from nextstate.learn.report_text import report_text
from tests import depot
from tests.helpers import cli, episode, openai_log, write_jsonl

every_world = pytest.mark.parametrize(
    "kind", [(program, state) for program in (True, False) for state in (True, False)], ids=str
)


@cache
def depot_world(kind):
    has_program, has_export = kind
    world = World.build(map(depot.recording, range(30)), state=depot.export() if has_export else None)
    return world.with_program(depot.PROGRAM) if has_program else world


def later_runs(change=lambda name, reply: reply, since=30):
    """Twenty more tasks. From task `since` on, each reply goes through `change`."""
    runs = []
    for number in range(30, 50):
        calls = []
        for turn in depot.recording(number).turns:
            name, text = turn.action.name, turn.observation.text
            reply = json.loads(text) if text.startswith("{") else text
            calls.append((name, turn.action.arguments, change(name, reply) if number >= since else reply))
        runs.append(episode(*calls, id=f"run-{number}"))
    return runs


def parcels(change):
    return lambda name, reply: change(reply) if name == "get_parcel" and isinstance(reply, dict) else reply


def texts(old, new):
    return lambda name, reply: reply.replace(old, new) if isinstance(reply, str) else reply


def found(report):
    return sorted((one.kind, one.example.tool) for one in report.drift)


def lookups(reply_of, numbers, **fields):
    return [episode(("look", {"id": f"K{n}"}, reply_of(n)), id=f"run-{n}", **fields) for n in numbers]


def compared(before, now):
    return check(World.build(lookups(before, range(30))), lookups(now, range(30, 45)))


@every_world
def test_more_logs_of_the_same_system_pass(kind):
    report = check(depot_world(kind), later_runs())
    assert (report.drift, report.passed) == ([], True)
    assert report_text(report).endswith("No drift.")


@every_world
def test_a_database_that_has_moved_on_is_no_drift(kind, monkeypatch):
    world, state = depot_world(kind), depot.export()
    for number, parcel in enumerate(state["parcels"]):
        parcel |= {"grams": parcel["grams"] + 5, "status": depot.STATUSES[(number + 1) % 4]}
    state["parcels"].append({"id": "P935", "owner": "C1", "status": "waiting", "grams": 1})
    monkeypatch.setattr(depot, "export", lambda: state)
    assert check(world, later_runs()).passed
    if kind == (True, True):
        assert check(world.with_program(depot.TOOLS), later_runs()).passed


@every_world
@pytest.mark.parametrize("since", [30, 42])
@pytest.mark.parametrize(
    ("change", "name", "words"),
    [
        (lambda one: one | {"lane": "north"}, "field added", '"lane" is new'),
        (lambda one: {key: one[key] for key in one if key != "owner"}, "field removed", '"owner" is missing'),
        (lambda one: one | {"owner": [one["owner"]]}, "field retyped", '"owner" was text, and is a list'),
    ],
)
def test_a_changed_field_is_one_entry(kind, since, change, name, words):
    report = check(depot_world(kind), later_runs(parcels(change), since))
    assert (found(report), report.passed) == ([(name, "get_parcel")], False)
    (one,) = report.drift
    assert words in one.message
    assert (one.count, one.example.recording, one.example.turn) == (2 * (50 - since), f"run-{since}", 1)


@every_world
def test_a_new_wording_of_an_error_names_both(kind):
    report = check(depot_world(kind), later_runs(texts("no parcel", "we cannot find")))
    assert found(report) == [("new wording", "cancel_parcel"), ("new wording", "get_parcel")]
    assert all("no parcel" in one.message and "we cannot find" in one.message for one in report.drift)


@every_world
def test_a_new_wording_of_a_fixed_text(kind):
    report = check(depot_world(kind), later_runs(texts("saving", "which saves")))
    assert found(report) == [("new wording", "cancel_parcel")]


@pytest.mark.parametrize("kind", [(True, True), (True, False), (False, True)], ids=str)
def test_a_write_with_another_effect_is_a_rule_that_no_longer_holds(kind):
    change = parcels(lambda one: one | {"status": one["status"].replace("cancelled", "void"), "lane": 1})
    report = check(depot_world(kind), later_runs(change))
    assert found(report) == [("field added", "get_parcel"), ("rule no longer holds", "get_parcel")]
    assert "reply.status" in report_text(report)


def test_a_sum_that_is_wrong_while_every_record_agrees_is_a_rule_that_no_longer_holds():
    report = check(depot_world((True, True)), later_runs(texts(" parcels, ", " parcels, 1")))
    assert found(report) == [("rule no longer holds", "total_weight")]


@every_world
@pytest.mark.parametrize("error", ["Error: 429 Too Many Requests", "Error: 503", "503 Service Unavailable"])
def test_passing_errors_are_no_drift(kind, error):
    runs = later_runs(lambda name, reply: error if name == "get_customer" else reply)
    assert check(depot_world(kind), runs).passed


@pytest.mark.parametrize(
    ("before", "now"),
    [
        (lambda n: {"sum": n}, lambda n: {"sum": n + 0.5}),
        (lambda n: {"n": n, "note": "x" if n % 2 else None}, lambda n: {"n": n, "note": None}),
        (lambda n: {"n": n, "note": None}, lambda n: {"n": n, "note": "x"}),
        (lambda n: {"lines": [{"n": n}] * (n % 2)}, lambda n: {"lines": []}),
        (lambda n: {"n": n} | ({"gift": True} if n % 3 else {}), lambda n: {"n": n}),
        (lambda n: {"n": n}, lambda n: {"n": n} | ({"gift": True} if n == 33 else {})),
        (lambda n: {"stock": {"w1": n, "w2": 1}}, lambda n: {"stock": {"w3": n}}),
        (lambda n: {"by": {"ann": {"n": n}, "bo": {"n": 1}}}, lambda n: {"by": {"cy": {"n": n}}}),
        (lambda n: {"top": "red", "counts": {"red": n}}, lambda n: {"top": "blue", "counts": {"blue": n}}),
    ],
)
def test_other_data_is_no_change_of_shape(before, now):
    assert [one.message for one in compared(before, now).drift if one.field] == []


def test_fields_are_followed_into_lists_and_objects_keyed_by_ids():
    report = compared(
        lambda n: {"lines": [{"n": n, "cost": 2}], "by": {f"u{n}00": {"age": n}}},
        lambda n: {"lines": [{"n": n}], "by": {f"u{n}00": {"age": str(n)}}},
    )
    assert [one.message.split('"')[1] for one in report.drift] == ["lines[].cost", "by.*.age"]


def test_two_replies_without_a_field_are_too_few():
    world = World.build(lookups(lambda n: {"n": n, "size": n * n}, range(30)))
    report = check(world, lookups(lambda n: {"n": n}, range(30, 32)))
    assert (report.passed, [one.kind for one in report.remarks]) == (True, ["field removed"])


@pytest.mark.parametrize("is_in_text", [True, False])
def test_structured_content_is_compared_and_a_copy_of_the_text_counts_once(is_in_text):
    def runs(numbers, extra):
        replies = [(n, {"n": n} | extra) for n in numbers]
        return [
            replace(
                episode(id=str(n)),
                turns=(Turn(Action("look", {"n": n}), Observation(json.dumps(one) if is_in_text else "ok", one)),),
            )
            for n, one in replies
        ]

    assert found(check(World.build(runs(range(20), {})), runs(range(20, 30), {"at": 1}))) == [("field added", "look")]


def test_a_refusal_that_the_world_leaves_unanswered_is_listed_and_passes():
    run = episode(
        *[("cancel_parcel", {"id": "P0"}, reply) for reply in ("Cancelled P0, saving 7 cents", "Error: again")]
    )
    report = check(depot_world((True, True)), [run])
    assert (report.passed, [one.kind for one in report.remarks]) == (True, ["new refusal"])
    assert "never reached" in report_text(report)


def test_a_tool_that_the_agent_made_up_is_not_new():
    runs = [episode(("weigh", {}, "137"), ("wiegh", {}, "Error: no such tool"))]
    assert found(check(depot_world((False, False)), runs)) == [("new tool", "weigh")]


def test_arguments_that_calls_show_to_be_new_or_required():
    world = World.build(lookups(lambda n: {"n": n}, range(30)))
    runs = [episode(("look", {"id": f"K{n}", "site": "north"}, {"n": n})) for n in range(30, 40)]
    assert found(check(world, runs)) == [("new argument", "look")]
    refused = episode(("look", {"id": "K1"}, "Error: site is required"))
    assert found(check(world, [refused, *runs])) == [("argument now required", "look")]


def test_the_logs_own_list_of_tools_is_compared():
    def look(*required):
        return Tool("look", input_schema={"properties": {"id": {}, "site": {}}, "required": list(required)})

    world = World.build(lookups(lambda n: {"n": n}, range(10), tools=(look("id"),)))
    report = check(world, lookups(lambda n: {"n": n}, [11], tools=(look("id", "site"), Tool("weigh"))))
    assert found(report) == [("argument now required", "look"), ("new tool", "weigh")]
    assert "list of tools" in report_text(report)


def test_no_sealed_value_is_quoted():
    world = depot_world((True, True))
    sealed = world.seal.sealed_among(world.recordings())
    report = check(world, [*world.recordings(), *later_runs(texts("no parcel", "we cannot find"))])
    shown = json.dumps(report.summary()) + report_text(report)
    assert report.drift
    assert not [id for id in sealed if f"P{900 + int(id.removeprefix('run-'))}" in shown]


def test_the_command_names_the_drift_and_exits_with_1(tmp_path):
    depot.world(tmp_path / "world", depot.PROGRAM)
    rows = depot.export()["parcels"][30:36]
    logs = [openai_log(("get_parcel", {"id": row["id"]}, row | {"lane": 2})) for row in rows]
    log = write_jsonl(tmp_path / "new.jsonl", logs)
    (one,) = json.loads(cli("check", tmp_path / "world", log, "--json", expect=1).stdout)["drift"]
    assert (one["kind"], one["tool"], one["count"], one["example"]["turn"]) == ("field added", "get_parcel", 6, 1)
    assert '6 x get_parcel, field added: the field "lane"' in cli("check", tmp_path / "world", log, expect=1).stdout
