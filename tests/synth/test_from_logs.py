import asyncio
import json
from dataclasses import replace

from benchmarks.scenario_verdicts import measure
from nextstate import Scenario, World
from nextstate.core.types import Utterance
from nextstate.example.tasks import record_task
from nextstate.synth.from_logs import draft_scenarios, with_worded_tasks
from nextstate.synth.writer import DataGenerator
from tests.helpers import TRACES, cli, episode, needs_traces, openai_log, scripted, write_jsonl

SENT = ("send_email", {"contact_id": "ct_afbd67f9", "subject": "Hi", "body": "Words that nobody else would pick"}, "ok")


def recorded(seed):
    return asyncio.run(record_task(seed))


def test_new_ids_and_the_agents_own_prose_are_left_out(marketing):
    made = ("create_campaign", {"subject": "News", "segment_id": 1}, {"id": 5})
    person = (
        "create_contact",
        {"name": "A B", "email": "a@b.c", "country": "US", "segment_id": 1},
        {"id": "ct_0123abcd"},
    )
    calls = made, person, ("get_budget", {}, {}), SENT, ("delete_contact", {"contact_id": "ct_0123abcd"}, "ok")
    (draft,) = draft_scenarios(marketing, [episode(*calls, ("add_funds", {"amount": 0}, "Error: no"), task="Do it")])
    required = {pattern.tool[0]: pattern.arguments for pattern in draft.scenario.verify.required}
    assert list(required) == ["create_campaign", "create_contact", "send_email", "delete_contact"]
    assert (required["send_email"], required["delete_contact"]) == ({"contact_id": "ct_afbd67f9", "subject": "Hi"}, {})


def test_files_and_screens_are_checked_by_their_state():
    edit = episode(("write_file", {"path": "/w/a.py", "content": "x = 1\n"}, "Wrote it"), domain="swe", task="Set x")
    page = "RootWebArea 'Shop'\n\t[1] button 'Buy'"
    click = episode(("click", {"bid": "1"}, f"{page}\n\t[7] alert 'Ordered', focused"), domain="web", task="Buy")
    checks = [
        draft.scenario.verify.state
        for run in (edit, replace(click, initial_state=page))
        for draft in draft_scenarios(World.build([run]), [run])
    ]
    assert checks == [
        ["files['/w/a.py'] is not None and 'x = 1' in files['/w/a.py']"],
        ["\"alert 'Ordered'\" in screen"],
    ]


def test_the_command_uses_outcomes_and_keeps_what_was_edited(marketing_folder, tmp_path):
    runs = [openai_log(SENT, task_id="won", reward=1), openai_log(SENT, SENT, task_id="lost", reward=0)]
    runs += [
        openai_log(SENT, SENT, SENT, task_id="won", reward=0),
        openai_log(SENT, ("get_budget", {}, {}), task_id="../x"),
    ]
    arguments = [
        "scenarios",
        marketing_folder,
        write_jsonl(tmp_path / "log.jsonl", runs),
        "-o",
        tmp_path / "s",
        "--json",
    ]
    result = json.loads(cli(*arguments).stdout)
    assert (result["scenarios"], result["unconfirmed"]) == (2, 1)
    assert result["left_out"] == [{"task": "task-lost", "reason": "every run of it failed"}]
    won, unjudged = (Scenario.load(tmp_path / f"s/task-{name}.yaml").verify for name in ("won", "-x"))
    assert (won.confirmed, won.required[0].times, unjudged.confirmed) == (True, 1, False)
    (tmp_path / "s/task-won.yaml").write_text("task: mine")
    assert json.loads(cli(*arguments).stdout)["kept"] == ["task-won.yaml"]
    assert (tmp_path / "s/task-won.yaml").read_text() == "task: mine"


@needs_traces
def test_scenarios_judge_another_agents_runs_as_the_logs_own_rewards_do():
    counts = measure(*(TRACES / f"tau2-bench/retail-{name}.json.gz" for name in ("gpt-4.1", "gpt-4.1-sft")))
    assert counts["same"] >= 0.95 * counts["runs"] > 30
    assert counts["caught"]


def test_the_last_state_is_checked_where_it_is_known(marketing):
    drafts = {draft.scenario.task: draft.scenario for draft in draft_scenarios(marketing, map(recorded, (0, 1)))}
    mail, funds = (scenario.verify.state for scenario in drafts.values())
    assert "len([row for row in emails]) == 1" in mail
    amount = next(call for call in [*drafts.values()][1].solution if call.name == "add_funds").arguments["amount"]
    assert f"budget.total == {12 + amount}" in funds


def test_a_run_that_only_reads_requires_the_reads_behind_its_answer(marketing):
    calls = [
        ("list_segments", {}, {"segments": [{"id": 1, "name": "Press"}]}),
        ("get_budget", {}, {"remaining": 7.2}),
        ("list_campaigns", {}, {"campaigns": []}),
    ]
    run = episode(*calls, task="What is left?", talk=(Utterance("assistant", "You have 7.2 left.", 3),))
    (draft,) = draft_scenarios(marketing, [run])
    assert [pattern.tool for pattern in draft.scenario.verify.required] == [["get_budget"]]


def test_logs_with_no_task_give_tasks_from_their_calls_or_from_a_model(marketing, tmp_path):
    runs = [replace(recorded(1), task="", talk=(), id=name) for name in "ab"]
    (draft,) = draft_scenarios(marketing, runs)
    amount = int(draft.scenario.verify.required[0].arguments["amount"])
    assert "2. add_funds" in draft.scenario.task
    writer = DataGenerator(
        scripted({"request": "Top it up."}, {"request": f"Top it up by {amount}."}), tmp_path / "answers"
    )
    (worded,) = asyncio.run(with_worded_tasks([draft], writer))
    assert worded.scenario.task == f"Top it up by {amount}."
