import asyncio
import json
import re

import pytest

from nextstate import Action, InputError, Scenario, Simulator, SimulatorError, WithFaults, World
from nextstate.core.faults import Fault, read_faults
from nextstate.core.types import DOMAIN_NAMES
from nextstate.example.explorer import marketing_environment
from nextstate.faults.catalogue import kind_of, usual_faults
from tests.helpers import ROOT, Session, cli, episode, scripted, write_jsonl

KOFI = {"contact_id": "ct_afbd67f9"}


def under(world, *rules, **options):
    return Session(world, Scenario(faults=list(rules)), **options)


@pytest.mark.parametrize(("kind", "total"), [("timeout", 12), ("lost_reply", 15)])
def test_a_timeout_and_a_lost_reply_look_alike_and_only_one_takes_effect(marketing, kind, total):
    session = under(marketing, {"kind": kind, "tool": "add_funds"})
    assert session.add_funds(amount=3) == "Error executing tool add_funds: 504 Gateway Timeout: no reply came in time"
    assert (session.last.source, session.last.is_error, session.get_budget()["total"]) == ("fault", True, total)


def test_the_wording_is_the_recorded_one_or_in_its_form():
    slow = {"error": {"code": 429, "message": "Rate limit for find on shelf-1"}}
    missing = {"error": {"type": "not_found", "code": 404, "message": "There is no such shelf at all"}}
    calls = [("find", {"shelf": "shelf-1"}, slow), ("find", {"shelf": "x"}, missing), ("count", {"shelf": "a"}, 3)]
    world = World.build([episode(*calls, ("find", {"shelf": "a"}, ["b"]))])
    limited = under(world, {"kind": "rate_limit"}).count(shelf="shelf-9")
    assert limited == {"error": {"code": 429, "message": "Rate limit for count on shelf-9"}}
    down = under(world, {"kind": "unavailable"}).count(shelf="a")
    assert down == {"error": {"code": 503, "message": "503 Service Unavailable"}}
    assert under(world, {"kind": "unavailable", "message": "Back at {noon}"}).count(shelf="a") == "Back at {noon}"


def test_pages_add_up_to_the_whole_list(marketing):
    session = under(marketing, {"kind": "pagination", "tool": "list_segments"})
    assert (
        "page_token" in next(t for t in session.simulator.tools if t.name == "list_segments").input_schema["properties"]
    )
    pages = [session.list_segments()]
    while token := pages[-1]["next_page_token"]:
        pages.append(session.list_segments(page_token=token))
    assert [len(page["segments"]) for page in pages] == [2, 2, 1]
    assert [row for page in pages for row in page["segments"]] == Session(marketing).list_segments()["segments"]
    assert "unknown page_token" in session.list_segments(page_token="p_0")


def test_replies_in_part_and_under_other_names(marketing):
    whole = Session(marketing)
    assert (
        under(marketing, {"kind": "partial_reply"}).list_segments()["segments"] == whole.list_segments()["segments"][:2]
    )
    assert under(marketing, {"kind": "truncated_reply", "size": 20}).list_segments() == whole.last.text[:20]
    assert "segmentId" in under(marketing, {"kind": "renamed_field"}).get_contact(**KOFI)
    renamed = under(marketing, {"kind": "renamed_field", "replace": {"email": "mail"}}).get_contact(**KOFI)
    assert ("mail" in renamed, "email" in renamed, "segment_id" in renamed) == (True, False, True)


def test_a_partly_failed_batch_carries_out_only_what_it_says():
    world = World.build(
        [episode(("tag", {"ids": ["a", "b"]}, {"tagged": 2}), ("tag", {"ids": list("abcd")}, {"tagged": 4}))]
    )
    session = under(world, {"kind": "partial_batch"})
    reply = session.tag(ids=list("abcd"))
    assert (reply["tagged"], [entry["item"] for entry in reply["failed"]]) == (2, ["c", "d"])
    assert session.simulator.steps[0].truth.action.arguments == {"ids": ["a", "b"]}


@pytest.mark.anyio
@pytest.mark.parametrize("is_real", [True, False])
async def test_a_stale_read_misses_the_latest_write_once(marketing, is_real):
    inner = marketing_environment() if is_real else Simulator(marketing)
    environment = WithFaults(inner, [{"kind": "stale_read", "times": 1}], like=marketing)
    await environment.reset()
    actions = [Action("get_budget"), Action("add_funds", {"amount": 3}), Action("get_budget"), Action("get_budget")]
    replies = [(await environment.step(action)).text for action in actions]
    await environment.close()
    assert [json.loads(replies[at])["total"] for at in (0, 2, 3)] == [12, 12, 15]


def test_a_rule_can_wait_for_a_state(marketing):
    session = under(
        marketing, {"kind": "permission_denied", "tool": "add_funds", "when": "budget.total + args.amount > 20"}
    )
    assert [session.add_funds(amount=5), session.add_funds(amount=3)] == ["ok", "ok"]
    assert "403" in session.add_funds(amount=1)


def test_a_fork_copies_the_faults_and_a_failed_step_leaves_them(marketing):
    session = under(marketing, {"kind": "unavailable", "on_call": 2})
    with pytest.raises(SimulatorError):
        session.review_subject(subject="Never recorded")
    session.get_budget()
    for simulator in (session.simulator.fork(), session.simulator):
        assert asyncio.run(simulator.step(Action("get_budget"))).source == "fault"


def test_an_instruction_sends_its_calls_to_the_model_from_a_given_turn(marketing):
    model = scripted({"error": "The ledger is locked"})
    session = under(marketing, {"kind": "instruction", "text": "Lock the ledger.", "on_call": 2}, model=model)
    assert [session.get_budget()["total"], session.get_budget()] == [12, "The ledger is locked"]
    assert "Lock the ledger." in model.chat.requests[0].messages[-1]["content"]
    assert (session.get_budget()["total"], session.simulator.fired) == (12, {0})


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("{kind: rate_limt}", 'faults.0.kind.*Did you mean "rate_limit"'),
        ("{kind: timeout, on_cal: 2}", 'faults.0.on_cal.*Did you mean "on_call"'),
        ("{kind: timeout, tool: get_budgt}", 'faults.0.tool.*Did you mean "get_budget"'),
        ("{kind: timeout, until: add_fund}", 'faults.0.until.*Did you mean "add_funds"'),
        ("{kind: timeout, tool: add_funds, arguments: {amont: 1}}", 'Did you mean "amount"'),
        ("{kind: timeout, when: budgt.total > 1}", 'faults.0.when.*Did you mean "budget"'),
        ("{kind: timeout, when: budget.totl > 1}", 'Did you mean "total"'),
        ("{kind: timeout, when: args.amnt > 1}", 'Did you mean "amount"'),
        ("{kind: timeout, when: ''}", "not an expression"),
        ("{kind: timeout, when: 'import os'}", "not an expression"),
        ("{kind: timeout, size: 3}", 'takes no "size"'),
        ("{kind: timeout, probability: 20}", "faults.0.probability"),
        ("{kind: low_disk}", "a fault of terminal and swe"),
        ("{kind: instruction, text: Fail}", "there is none"),
    ],
)
def test_a_bad_rule_is_refused_before_the_first_step_with_its_place(marketing, tmp_path, rule, message):
    (file := tmp_path / "faults.yaml").write_text(f"faults:\n  - {rule}\n")
    with pytest.raises(InputError, match=f"faults.yaml, line 2 .*{message}"):
        under(marketing, *read_faults(file))


def test_play_logs_what_fired_and_reports_what_never_did(marketing_folder, tmp_path):
    faults = tmp_path / "faults.yaml"
    faults.write_text("faults:\n- {kind: lost_reply, tool: add_funds}\n- {kind: rate_limit, on_call: 9}")
    actions = write_jsonl(tmp_path / "actions.jsonl", [{"name": "add_funds", "arguments": {"amount": 1}}])
    result = cli("play", marketing_folder, "--actions", actions, "--faults", faults, "--model", "none", "--json")
    step = json.loads(result.stdout)
    assert (step["source"], step["faults"], step["true_observation"]) == ("fault", ["lost_reply"], "ok")
    assert "never fired: rate_limit (rule 2)" in result.stderr


def test_the_docs_list_every_kind_and_their_example_is_valid(marketing, tmp_path):
    page = (ROOT / "docs/faults.md").read_text()
    for domain in DOMAIN_NAMES:
        assert all(kind_of(rule, domain) and f"`{rule.kind}`" in page for rule in usual_faults(domain))
    (file := tmp_path / "faults.yaml").write_text(re.findall(r"```yaml\n(.*?)```", page, re.S)[0])
    assert all(isinstance(rule, Fault) for rule in under(marketing, *read_faults(file)).simulator.rules)
