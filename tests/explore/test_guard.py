"""What may reach the real system."""

import asyncio
import copy
import json
import time

import pytest

from nextstate.core.errors import InputError, NextstateError
from nextstate.core.types import Action, Observation
from nextstate.explore.guard import Guard, Policy, Refused
from tests.explore.fakes import READ_ONLY, TEXT, Desk, Shelves, call, explored, tool

MARK = "abc1234"


def guarded(system, **policy):
    guard = Guard(system, Policy(writes=True, **policy), MARK)
    asyncio.run(guard.start())
    return guard


def send(guard, action):
    return json.loads(asyncio.run(guard.step(action)).text)


@pytest.mark.parametrize("resets", [False, True])
def test_no_write_reaches_the_real_system_without_writes(tmp_path, resets):
    shelves, desk = Shelves(), Desk()
    for system in (shelves, desk):
        asyncio.run(explored(system, tmp_path, calls=150, reset=system.restore if resets else None))
    assert shelves.methods() == {"GET"}
    assert {action.name for action in desk.sent} == {"list_cards", "get_card"}


@pytest.mark.parametrize("seed", range(4))
def test_without_a_reset_no_existing_record_of_an_api_is_changed(tmp_path, seed):
    shelves = Shelves()
    before = copy.deepcopy(shelves.data)
    result = asyncio.run(explored(shelves, tmp_path, calls=300, writes=True, seed=seed))
    assert all(result.tallies[name].successes for name in ("create_box", "edit_box", "delete_box", "delete_shelf"))
    assert shelves.data == before
    assert result.left_behind == []
    assert len(shelves.sent) == result.calls <= 300


@pytest.mark.parametrize("seed", range(4))
def test_without_a_reset_no_existing_record_of_a_server_is_changed(tmp_path, seed):
    desk = Desk()
    result = asyncio.run(explored(desk, tmp_path, calls=200, writes=True, seed=seed))
    assert result.tallies["update_card"].successes
    assert vars(desk) | {"sent": [], "_ids": 0} == vars(Desk()) | {"_ids": 0}


def test_a_hinted_parent_gets_new_records_and_keeps_its_own(tmp_path):
    shelves = Shelves()
    before = copy.deepcopy(shelves.data)
    policy = {"hints": {"shelf": ["attic"]}, "deny": ["create_shelf"]}
    result = asyncio.run(explored(shelves, tmp_path, calls=200, writes=True, **policy))
    assert result.tallies["edit_box"].successes
    assert shelves.data == before


def test_a_record_is_owned_only_where_a_read_has_shown_it():
    guard, name = guarded(Shelves()), f"spare-{MARK}"
    send(guard, call("create_shelf", name=name))
    send(guard, call("get_shelf", shelf=name))
    number = send(guard, call("create_box", shelf=name, title=f"Lamps {MARK}"))["body"]["number"]
    assert guard.problem(call("delete_box", shelf=name, position=number))
    send(guard, call("get_box", shelf=name, position=number))
    send(guard, call("get_box", shelf="attic", position=number))
    assert guard.problem(call("delete_box", shelf=name, position=number)) is None
    assert guard.problem(call("delete_box", shelf="attic", position=number))


def test_a_missing_record_is_written_to_only_straight_after_a_read_found_nothing():
    guard, delete = guarded(Shelves()), call("delete_shelf", shelf="cellar")
    assert guard.problem(delete)
    send(guard, call("get_shelf", shelf="cellar"))
    assert guard.problem(delete) is None
    send(guard, call("list_shelves"))
    with pytest.raises(Refused):
        send(guard, delete)


class Anything:
    tools = (
        tool("run_statement", sql=TEXT),
        tool("save_file", path=TEXT),
        tool("stage_folder", path=TEXT),
        tool("look_up", READ_ONLY, text=TEXT),
    )

    def __init__(self, *replies):
        self.replies = list(replies)

    async def reset(self, seed=0):
        return Observation("")

    async def step(self, action):
        return self.replies.pop(0)


@pytest.mark.parametrize(
    ("action", "is_sent"),
    [
        (call("run_statement", sql=f"DELETE FROM t_{MARK} WHERE id = 1"), True),
        (call("run_statement", sql=f"DELETE FROM people WHERE name = '{MARK}'"), False),
        (call("run_statement", sql=f"DROP TABLE t_{MARK}; DROP TABLE people"), False),
        (call("save_file", path=f"/data/a-{MARK}.txt"), True),
        (call("save_file", path="/data/notes.txt"), False),
        (call("save_file", path=f"/data/a-{MARK}/../notes.txt"), False),
        (call("save_file", path=f"/elsewhere/a-{MARK}.txt"), False),
        (call("stage_folder", path=f"/data/a-{MARK}"), False),
        (call("look_up", text="DELETE FROM people"), False),
        (call("look_up", text="https://other.invalid/page"), False),
        (Action("undeclared"), False),
    ],
)
def test_sql_paths_and_links_may_name_only_what_the_run_made(action, is_sent):
    assert (guarded(Anything(), folders=["/data"]).problem(action) is None) == is_sent


def test_allow_and_deny_take_names_or_methods_with_paths(tmp_path):
    shelves = Shelves()
    policy = {"allow": ["* /shelves*"], "deny": ["DELETE *", "edit_*"]}
    asyncio.run(explored(shelves, tmp_path, calls=80, writes=True, reset=shelves.restore, **policy))
    assert shelves.methods() == {"GET", "POST"}
    assert not any("settings" in action.name for action in shelves.sent)
    with pytest.raises(InputError, match="No operation matches"):
        asyncio.run(explored(shelves, tmp_path, deny=["DELETE /shelfs"]))


def answering(*replies):
    system = Anything(*(Observation(json.dumps(reply)) for reply in replies))
    system.tools = Shelves.tools
    return system


def test_it_waits_as_long_as_the_rate_and_the_system_ask():
    ok = {"status": 200}
    guard = guarded(answering(ok, {"status": 429, "headers": {"Retry-After": "0.3"}}, ok), rate=10)
    start = time.monotonic()
    replies = [asyncio.run(guard.step(call("list_shelves"))) for _ in range(3)]
    assert time.monotonic() - start >= 0.4
    assert replies[1] is None


def test_it_stops_when_it_is_turned_away_again_and_again():
    guard = guarded(answering(*[{"status": 401}] * 4))
    for _ in range(3):
        asyncio.run(guard.step(call("list_shelves")))
    with pytest.raises(NextstateError, match="--header"):
        asyncio.run(guard.step(call("list_shelves")))
