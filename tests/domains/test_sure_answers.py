"""Small logs in which a careless learner would be confidently wrong."""

import asyncio
import json
from dataclasses import replace
from datetime import date, timedelta

import pytest

from benchmarks.domains import explore
from nextstate import Action, Simulator, World
from nextstate.core.errors import NoModelError
from nextstate.evaluate.lockstep import lockstep
from nextstate.example.explorer import starting_state
from nextstate.real.explorers.shell import typed
from nextstate.sim import world as world_module
from tests import library
from tests.helpers import Session, cli, episode, openai_log, scripted, write_jsonl


def unanswered(call, **arguments):
    with pytest.raises(NoModelError):
        call(**arguments)


def folder_logs():
    for n in range(8):
        yield episode(
            ("list", {"path": "/"}, "notes.txt and todo.txt, which are all the files in this folder so far"),
            ("make", {"path": f"/new{n}"}, f"Made /new{n}"),
            ("move", {"source": "/notes.txt", "to": f"/new{n}/notes.txt"}, "Moved"),
        )


def test_a_write_that_always_worked_is_not_taken_to_work_on_anything():
    unanswered(Session(World.build(folder_logs())).move, source="/no-such-file", to="/new1/x")


def test_an_unanswered_write_makes_reads_unknown():
    session = Session(World.build(folder_logs()))
    assert session.list(path="/").startswith("notes.txt")
    unanswered(session.make, path="/other")
    unanswered(session.list, path="/")


def test_an_unanswered_command_makes_files_unknown():
    session = Session(World.build([asyncio.run(explore("terminal", None, 0, 12))]))
    session.keystrokes(**typed("echo one > a.txt").arguments)
    assert "one" in session.keystrokes(**typed("cat a.txt").arguments)
    unanswered(session.keystrokes, **typed("./mystery a.txt").arguments)
    unanswered(session.keystrokes, **typed("cat a.txt").arguments)


def loan_logs(due_of):
    for n in range(20):
        calls = []
        for k in range(3):
            start = date(2026, 1, 1) + timedelta((37 * n + 101 * k * k) % 300)
            loan = {"id": f"ln_{n:02}a{k}f9", "start": str(start), "due": due_of(start)}
            calls += [("borrow", {"start": str(start)}, loan), ("get_loan", {"id": loan["id"]}, loan)]
        yield episode(*calls)


@pytest.mark.parametrize("time", ["", "T12:00:00Z"])
def test_a_date_that_follows_from_an_argument_is_not_the_clock(time):
    world = World.build(loan_logs(lambda start: f"{start + timedelta(14)}{time}"))
    unanswered(Session(world).borrow, start="2027-03-01")


def test_a_table_is_not_named_after_its_foreign_key():
    writers = [{"id": n, "name": name} for n, name in enumerate(["ida", "joe", "kim"], 1)]
    essays = [{"id": n, "title": f"essay {n}", "writerId": (n - 1) % 3 + 1} for n in range(1, 8)]

    def run(n):
        essay, writer = essays[n % 7], writers[n % 3]
        edited = essay | {"writerId": essay["id"] % 3 or 3, "title": f"new {n}"}
        return episode(
            ("get_writer", {"id": writer["id"]}, writer),
            ("list_essays", {"writerId": writer["id"]}, [e for e in essays if e["writerId"] == writer["id"]]),
            ("list_essays", {}, essays),
            ("get_essay", {"id": essay["id"]}, essay),
            ("update_essay", edited, edited),
        )

    session = Session(World.build(map(run, range(12)), state={"writers": writers, "essays": essays}))
    assert session.list_essays() == essays
    assert session.get_writer(id=2) == writers[1]


def test_a_polled_job_goes_on_as_recorded_and_is_never_stuck():
    def polls(job):
        return episode(*[("poll", {"job": job}, {"job": job, "state": s}) for s in ("queued", "running", "done")])

    session = Session(World.build(map(polls, ["J1", "J2", "J3"])))
    assert [session.poll(job="J2")["state"] for _ in range(3)] == ["queued", "running", "done"]
    unanswered(session.poll, job="J2")


def test_a_tool_that_shows_nothing_new_may_write():
    logs = [
        episode(
            ("look", {"bill": f"B{n}"}, {"bill": f"B{n}", "sum": 20 + n}), ("pay", {"bill": f"B{n}"}, {"paid": 20 + n})
        )
        for n in range(12)
    ]
    assert {name: tool.effect for name, tool in World.build(logs).spec.tools.items()} == {
        "look": "read",
        "pay": "write",
    }


@pytest.mark.parametrize("seeds", [range(5), range(10, 20), range(20, 35)], ids=len)
def test_a_few_episodes_give_no_wrong_reply(seeds, marketing_recordings):
    logs = [replace(marketing_recordings[seed], tools=()) for seed in seeds]
    world = World.build(logs, state=starting_state())

    async def pairs(run):
        simulator = Simulator(world)
        await simulator.reset()
        return [pair async for pair in lockstep(simulator, run.turns, starting_state()) if pair.simulated]

    answered = [pair for run in marketing_recordings[35:] for pair in asyncio.run(pairs(run))]
    assert len(answered) > 20
    assert [(pair.action, pair.simulated.text) for pair in answered if not pair.same] == []
    assert all(len(asyncio.run(pairs(run))) == len(run.turns) for run in logs)


def test_a_rule_is_withdrawn_if_a_recording_outside_the_sample_shows_it_wrong(monkeypatch):
    def run(n):
        lamp = {"id": f"L{n}", "room": f"room {n}", "state": "off"}
        reply = "Error: the bulb is gone" if n == 59 else lamp | {"state": "on"}
        return episode(("get_lamp", {"id": lamp["id"]}, lamp), ("turn_on", {"id": lamp["id"]}, reply))

    logs = [run(n) for n in range(60)]
    monkeypatch.setattr(world_module, "_MOST_TURNS_TO_LEARN_FROM", 40)
    monkeypatch.setattr(world_module, "_sample", lambda recordings: recordings[:20])
    assert Session(World.build(logs[:20])).turn_on(id="L3")["state"] == "on"
    assert Session(World.build(logs)).turn_on(id="L59") == "Error: the bulb is gone"


def test_a_tool_that_is_wrong_on_held_out_runs_stops_answering(tmp_path):
    def run(n):
        return openai_log(
            ("weather", {"city": "Oslo"}, f"{['Rain', 'Sun'][n == 0]} all day, with wind from the west " * 3)
        )

    logs = [run(n) | {"task_id": str(n), "id": str(n)} for n in range(2)]
    built = json.loads(cli("build", write_jsonl(tmp_path / "log.jsonl", logs), "-o", tmp_path / "w", "--json").stdout)
    assert built["by_tool"][0]["wrong"]
    session = Session(World.load(tmp_path / "w"))
    assert "all day" in session.weather(city="Oslo")
    unanswered(session.weather, city="Oslo")


def test_an_export_answers_lookups_and_need_not_have_columns_that_start_null():
    people = [{"id": f"u_{n}", "email": f"p{n}@example.org", "home": {"zip": f"{1000 + n}"}} for n in range(40)]
    logs = [
        episode(("find", {"email": one["email"]}, one["id"]), ("get", {"id": one["id"]}, one | {"left_on": None}))
        for one in people[:25]
    ]
    session = Session(World.build(logs, state={"people": people}))
    assert session.find(email="p33@example.org") == "u_33"
    assert session.get(id="u_33") == people[33] | {"left_on": None}
    unanswered(session.find, email="P33@example.org")


def test_a_tool_that_few_logs_lack_is_not_said_not_to_exist():
    session = Session(World.build([episode(("get_note", {"id": 1}, "Buy milk")), episode(("count", {}, 4))]))
    unanswered(session.delete_note, id=1)
    assert "unknown tool" in session.get_notes(id=1)


def test_the_default_model_invents_an_unseen_record_and_decides_no_write(lending):
    book = library.BOOKS["B-111"]
    session = Session(lending, model=replace(scripted({"reply": book}), is_default=True))
    assert (session.alpha(book_id="B-111"), session.last.source) == (book, "model")
    with pytest.raises(NoModelError, match=r"nextstate author.*--model"):
        session.echo(book_id="B-111")
    unanswered(session.alpha, book_id="B-111")


def task_logs(*, refusals=()):
    """Each run looks for a task that is not there yet, makes one, and moves it."""
    for n in range(24):
        task = {"id": f"T{n + 1}", "title": f"task number {n}", "due": f"2026-03-{n + 1:02}", "points": n % 5 + 1}
        moved = task | {"due": f"2026-04-{n + 1:02}", "points": n % 4 + 2}
        yield episode(
            ("get_task", {"id": "T99"}, "Error: task T99 not found"),
            ("add_task", {name: task[name] for name in ("title", "due", "points")}, task),
            ("get_task", {"id": task["id"]}, task),
            ("edit_task", {name: moved[name] for name in ("id", "due", "points")}, moved),
            ("get_task", {"id": task["id"]}, moved),
            *refusals,
        )


@pytest.mark.parametrize("has_looked", [False, True])
def test_a_record_may_exist_after_a_creation_that_went_unanswered(has_looked):
    session = Session(World.build(task_logs()))
    if has_looked:
        assert "not found" in session.get_task(id="T99")
    unanswered(session.add_task, title="task number 1", due="2026-03-02", points=2, colour="red")
    unanswered(session.get_task, id="T99")


def test_a_date_that_does_not_exist_is_not_accepted():
    session = Session(World.build(task_logs()))
    task = session.add_task(title="a new task", due="2026-03-02", points=2)
    assert session.edit_task(id=task["id"], due="2026-02-28", points=3)["due"] == "2026-02-28"
    unanswered(session.edit_task, id=task["id"], due="2026-02-31", points=3)


def test_a_value_that_one_tool_checks_is_not_accepted_by_another():
    refused = ("add_task", {"title": "task number 0", "due": "2026-03-08", "points": 3}, "Error: due is a holiday")
    tasks = [{"id": "T70", "title": "an old task", "due": "2026-01-05", "points": 1}]
    session = Session(World.build(task_logs(refusals=[refused]), state={"tasks": tasks}))
    unanswered(session.edit_task, id="T70", due="2026-03-08", points=3)


def test_a_refusal_is_not_given_where_one_of_access_may_come_first():
    logs = [*task_logs(), *[episode(("get_task", {"id": f"T{n}"}, "Error: you are not logged in")) for n in (1, 2)]]
    tool = World.build(logs).spec.tools["get_task"]
    assert [case.when for case in tool.fails] == [None, "missing(task)"]


def test_of_two_refusals_in_an_unknown_order_neither_is_given():
    refusals = [
        ("edit_task", {"id": "T99", "due": "2026-04-02", "points": 2}, "Error: task T99 not found"),
        ("edit_task", {"id": "T70", "due": "2026-04-02", "points": -1}, "Error: points must not be negative"),
        ("get_task", {"id": "T70"}, {"id": "T70", "title": "an old task", "due": "2026-01-05", "points": 1}),
    ]
    session = Session(World.build(task_logs(refusals=refusals)))
    assert "not found" in session.edit_task(id="T99", due="2026-04-03", points=3)
    unanswered(session.edit_task, id="T99", due="2026-04-03", points=-2)


def test_a_call_that_takes_an_amount_and_reports_a_balance_writes():
    def run(n):
        amount = 5 + n
        reply = f"Here is your {amount}. You have {100 - amount} left in the account."
        return episode(("balance", {}, "Your balance is 100 at the moment."), ("withdraw", {"amount": amount}, reply))

    session = Session(World.build(map(run, range(12))))
    assert "95 left" in session.withdraw(amount=5)
    unanswered(session.balance)


def test_a_call_that_comes_back_under_a_new_id_writes_though_nobody_uses_the_id():
    def run(n):
        given = {"payer_id": f"P{n % 7}", "sum": 10 + 3 * n}
        return episode(("bill", given, {"id": f"b_{n * 7919:x}e"} | given))

    assert World.build(map(run, range(20))).spec.effect_of(Action("bill")) == "write"
