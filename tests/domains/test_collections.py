"""Creates, deletes, searches, counts and sums, on the bundled example."""

import itertools
import re
from datetime import UTC, datetime

import pytest

from nextstate import Scenario, World
from nextstate.core.errors import CheckError, NoModelError
from nextstate.example.explorer import starting_state
from tests.helpers import Session, episode, scripted

PERSON = {"name": "Zed Quince", "email": "zed@example.net", "country": "NZ", "segment_id": 5}


def test_a_create_and_a_delete_show_in_gets_searches_and_counts(marketing):
    session = Session(marketing)
    id = session.create_contact(**PERSON)["id"]
    assert session.get_contact(contact_id=id).items() >= PERSON.items()
    assert [contact["id"] for contact in session.search_contacts(query="QUINCE")["contacts"]] == [id]
    assert session.count_audience(segment_id=5) == {"subscribers": 1}
    assert session.delete_contact(contact_id=id) == "ok"
    assert session.search_contacts(query="quince") == {"total": 0, "contacts": [], "has_more": False}
    assert session.count_audience(segment_id=5) == {"subscribers": 0}
    assert session.get_contact(contact_id=id).endswith(f"Contact {id} not found")


def test_pages_follow_on_in_order(marketing):
    session = Session(marketing)
    pages = [session.search_contacts(limit=10, offset=offset) for offset in range(0, 40, 10)]
    names = [contact["name"] for page in pages for contact in page["contacts"]]
    assert names == sorted(contact["name"] for contact in starting_state()["contacts"])
    assert [page["has_more"] for page in pages] == [True, True, True, False]


def test_new_ids_look_real_never_collide_and_follow_the_seed(marketing):
    def ids(seed):
        session = Session(marketing, seed=seed)
        return [session.create_contact(**PERSON | {"email": f"{n}@example.net"})["id"] for n in range(30)]

    assert len(set(ids(1))) == 30
    assert all(re.fullmatch(r"ct_[0-9a-f]{8}", id) for id in ids(1))
    assert ids(1) == ids(1) != ids(2)


def test_spending_moves_the_budget_until_it_runs_out(marketing):
    session = Session(marketing)
    charged = session.send_campaign(campaign_id=4)["charged"]
    assert session.get_budget()["remaining"] == pytest.approx(7.2 - charged)
    again = session.create_campaign(subject="Again", segment_id=1)["id"]
    assert f"Not enough budget: this costs {charged:.2f}" in session.send_campaign(campaign_id=again)
    assert session.get_campaign(campaign_id=again)["status"] == "draft"


def test_the_scenario_sets_the_state_and_the_clock(marketing):
    scenario = Scenario(state={"contacts": []}, clock=datetime(2031, 5, 6, 7, 8, 9, tzinfo=UTC))
    session = Session(marketing, scenario)
    id = session.create_contact(**PERSON)["id"]
    assert session.get_contact(contact_id=id)["created_at"] == "2031-05-06T07:08:09Z"
    assert session.search_contacts()["total"] == 1


def notes_logs(list_reply=lambda notes: notes):
    """Adding is only acknowledged, and there is no export."""
    start = [{"id": f"n{n}", "text": f"old note {n}"} for n in (1, 2, 3)]
    for number in range(6):
        added, gone = {"id": "n4", "text": f"new note {number}"}, start[number % 3]
        yield episode(
            ("show", {}, list_reply(start)),
            ("add", {"text": added["text"]}, "ok"),
            ("show", {}, list_reply([*start, added])),
            ("drop", {"id": gone["id"]}, "ok"),
            ("show", {}, list_reply([note for note in [*start, added] if note != gone])),
        )


def test_a_recorded_listing_stands_in_for_an_export():
    session = Session(World.build(notes_logs()))
    session.drop(id="n2")
    session.add(text="unheard of")
    assert [note["text"] for note in session.show()] == ["old note 1", "old note 3", "unheard of"]


def test_a_list_sent_as_one_block_for_each_element_is_a_list():
    def blocks(notes):
        return "\n".join(f'{{"id": "{note["id"]}", "text": "{note["text"]}"}}' for note in notes)

    session = Session(World.build(notes_logs(blocks)))
    session.drop(id="n1")
    assert session.show() == '{"id": "n2", "text": "old note 2"}\n{"id": "n3", "text": "old note 3"}'


def test_a_model_may_not_bring_back_a_deleted_record(marketing):
    gone = {key: starting_state()["contacts"][0][key] for key in ("id", "name", "email")}
    answer = {"reply": {"total": 1, "contacts": [gone], "has_more": False}}
    session = Session(marketing, model=scripted(answer, answer))
    session.delete_contact(contact_id=gone["id"])
    with pytest.raises(CheckError, match="deleted"):
        session.search_contacts(sort="an argument that no recording has")


def test_a_search_is_not_recalled_after_a_write_that_may_have_changed_it(marketing_recordings):
    session = Session(World.build(marketing_recordings))
    search = next(
        turn for t in marketing_recordings for turn in t.turns[:1] if turn.action.arguments.keys() == {"limit"}
    )
    first = session.search_contacts(**search.action.arguments)["contacts"][0]
    session.delete_contact(contact_id=first["id"])
    with pytest.raises(NoModelError):
        session.search_contacts(**search.action.arguments)


def tracker_logs(wrap=lambda body, number: body, first_id=1, carried_on=False):
    """Each episode opens a task, closes it and looks at it. Also returns the tasks that there are at the end."""
    tasks, logs, calls = [], [], itertools.count(1000)
    for number in range(8):
        task = {"id": first_id + (number if carried_on else 0), "title": f"Job {number}", "state": "open"}
        replies = [
            ("open", {"title": task["title"]}, {"id": task["id"]}),
            ("look", {"id": task["id"]}, task),
            ("shut", {"id": task["id"]}, {"done": True}),
            ("look", {"id": task["id"]}, task | {"state": "closed"}),
        ]
        logs.append(episode(*((name, arguments, wrap(body, next(calls))) for name, arguments, body in replies)))
        tasks.append(task | {"state": "closed"})
    return logs, tasks


def test_an_export_taken_after_the_logs_is_a_starting_state_and_no_evidence():
    logs, tasks = tracker_logs(carried_on=True)
    session = Session(World.build(logs, state={"tasks": tasks}))
    assert session.look(id=3) == tasks[2]
    assert session.open(title="Another") == {"id": 9}
    session.shut(id=9)
    assert session.look(id=9) == {"id": 9, "title": "Another", "state": "closed"}


def test_an_envelope_with_a_request_id_is_not_a_record():
    logs, _ = tracker_logs(lambda body, number: {"request_id": f"req_{number * 7919}", "body": body})
    session = Session(World.build(logs))
    first, second = session.open(title="Mine"), session.open(title="Yours")
    assert first["request_id"] != second["request_id"] and re.fullmatch(r"req_\d{7}", first["request_id"])
    assert session.look(id=first["body"]["id"])["body"]["title"] == "Mine"


def test_a_text_reply_about_another_episodes_new_record_is_not_recalled():
    logs = [
        episode(("book", {"title": f"Talk {n}"}, "Booked event 5."), ("show", {"event_id": 5}, f"Event 5: Talk {n}"))
        for n in range(4)
    ]
    logs.append(episode(("drop", {"event_id": 1}, "Cancelled event 1."), ("show", {"event_id": 2}, "Event 2: Gym")))
    with pytest.raises(NoModelError):
        Session(World.build(logs)).show(event_id=5)
