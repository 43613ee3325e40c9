"""Reads, writes, edits and links, learned from tools whose names say nothing."""

from dataclasses import replace

import pytest

from nextstate import Tool, World
from nextstate.core.errors import CheckError, NoModelError
from tests import library
from tests.helpers import Session, episode, scripted
from tests.library import BOOKS, GIVE_BACK, LEND, LIKE, LOOK, MEMBER, MEMBERS

RECORDED, LISTED_ONLY = "B-112", "B-124"


def test_reads_and_writes_are_told_apart(lending):
    effects = {name: tool.effect for name, tool in lending.spec.tools.items()}
    assert effects == {LOOK: "read", MEMBER: "read", LEND: "write", GIVE_BACK: "write", LIKE: "write"}


def test_annotations_settle_what_recordings_cannot():
    log = [episode(("touch", {"name": "a"}, "3 things"))]
    for read_only, effect in ((True, "read"), (False, "write")):
        world = World.build(log, tools=[Tool("touch", annotations={"readOnlyHint": read_only})])
        assert world.spec.tools["touch"].effect == effect


def test_an_edit_that_all_recordings_agree_on_is_applied_by_code(lending):
    session = Session(lending)
    assert (session.alpha(book_id=RECORDED), session.last.source) == (BOOKS[RECORDED], "recording")
    lent = BOOKS[RECORDED] | {"state": "lent", "note": "a new note"}
    assert (session.charlie(book_id=RECORDED, note="a new note"), session.last.source) == (lent, "code")
    assert (session.alpha(book_id=RECORDED), session.last.source) == (lent, "state")


def test_a_write_fails_where_the_recordings_show_that_it_does(lending):
    session = Session(lending)
    session.charlie(book_id=RECORDED, note="once")
    assert session.charlie(book_id=RECORDED, note="twice") == "Error: that book is already lent"
    assert session.last.is_error
    assert session.alpha(book_id=RECORDED)["note"] == "once"


def test_code_does_not_guess_in_a_state_that_no_recording_shows(lending):
    with pytest.raises(NoModelError):
        Session(lending).delta(book_id=RECORDED)


def test_a_write_updates_a_linked_record(lending):
    session = Session(lending)
    session.charlie(book_id=RECORDED, note="soon")
    assert session.bravo(member_id="m_700")["fees"] == MEMBERS["m_700"]["fees"] + 1.25
    assert session.bravo(member_id="m_701") == MEMBERS["m_701"]


def test_an_invalidated_fact_never_falls_back_to_an_earlier_recording():
    def erratic(number, trajectory):
        turns = list(trajectory.turns)
        member = MEMBERS[turns[5].action.arguments["member_id"]] | {"fees": 90.0 + number**2}
        turns[5] = episode((MEMBER, turns[5].action.arguments, member)).turns[0]
        return replace(trajectory, turns=tuple(turns))

    session = Session(World.build(erratic(*pair) for pair in enumerate(library.recordings())))
    assert session.bravo(member_id="m_700") == MEMBERS["m_700"]
    session.charlie(book_id=RECORDED, note="soon")
    with pytest.raises(NoModelError):
        session.bravo(member_id="m_700")


def test_the_model_writes_only_the_fields_that_code_cannot(lending):
    model = scripted({"edit": {"rating": 0.5}})
    session = Session(lending, model=model)
    assert session.echo(book_id=RECORDED) == BOOKS[RECORDED] | {"rating": 0.5}
    assert list(model.chat.requests[0].schema["anyOf"][0]["properties"]["edit"]["properties"]) == ["rating"]
    assert (session.alpha(book_id=RECORDED)["rating"], session.last.source) == (0.5, "state")


def test_an_invented_record_belongs_to_whoever_points_to_it(lending):
    invented = BOOKS[LISTED_ONLY] | {"title": "Invented"}
    model = scripted({"reply": invented | {"member_id": "m_705"}}, {"reply": invented})
    session = Session(lending, model=model)
    assert session.alpha(book_id=LISTED_ONLY) == invented
    assert model.chat.requests[0].schema["anyOf"][0]["properties"]["reply"]["properties"]["member_id"] == {
        "const": "m_700"
    }
    assert "m_700" in model.chat.requests[1].messages[-1]["content"]
    assert session.charlie(book_id=LISTED_ONLY, note="n")["title"] == "Invented"


def test_an_invented_owner_lists_the_records_already_invented_for_it(lending):
    book, owner = BOOKS["B-111"], MEMBERS["m_711"]
    session = Session(lending, model=scripted({"reply": book}, *[{"reply": owner | {"books": []}}] * 2))
    session.alpha(book_id="B-111")
    with pytest.raises(CheckError, match="B-111 belongs"):
        session.bravo(member_id="m_711")


def test_a_record_reported_missing_stays_missing(lending):
    session = Session(lending, model=scripted({"error": "Error: no such book B-555"}))
    session.alpha(book_id="B-555")
    assert (session.alpha(book_id="B-555"), session.last.source) == ("Error: no such book B-555", "code")


@pytest.mark.parametrize("error", ["Error: 503 Service Unavailable", "Error: the hamster fell off"])
def test_a_passing_error_is_not_state(error):
    flaky = episode((LOOK, {"book_id": RECORDED}, error), (LOOK, {"book_id": RECORDED}, BOOKS[RECORDED]))
    only_failed = episode((LOOK, {"book_id": "B-111"}, error))
    world = World.build([flaky, only_failed, *library.recordings()])
    assert all(Session(world, seed=seed).alpha(book_id=RECORDED) == BOOKS[RECORDED] for seed in range(5))
    with pytest.raises(NoModelError):
        Session(world).alpha(book_id="B-111")


def test_a_malformed_call_gets_the_recorded_wording():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    log = episode(("double", {"n": "four"}, "Error: n must be an integer"), ("double", {"n": 4}, "8"))
    session = Session(World.build([log], tools=[Tool("double", input_schema=schema)]))
    assert session.double(n="five") == "Error: n must be an integer"
    assert '"n" is a required property' in session.double()


def test_a_value_stored_under_a_key_reads_back():
    logs = [
        episode(("put", {"key": f"k{n}", "text": f"value {n}"}, "OK"), ("fetch", {"key": f"k{n}"}, f"value {n}"))
        for n in range(4)
    ]
    session = Session(World.build(logs))
    session.put(key="fresh", text="never recorded")
    assert session.fetch(key="fresh") == "never recorded"
