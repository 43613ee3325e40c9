"""Content blocks, structured content and protocol errors, in replies that nobody recorded."""

import base64
import contextlib
import json
import random
from dataclasses import replace

import pytest

from nextstate import Action, Observation, Scenario, Trajectory, Turn, World
from nextstate.core.errors import SimulatorError
from nextstate.core.faults import Fault
from nextstate.core.mcp import observation_from, with_blocks
from nextstate.traces.secrets import placeholder, scrub
from tests import hire
from tests.helpers import Session, cli, scripted
from tests.hire import answer, client_of
from tests.hire_server import IMAGE, Hire, text

pytestmark = pytest.mark.anyio
PROGRAM = """
from nextstate import Observation, Table

tables = {"bikes": Table(key="bike_id")}


def rent_bike(state, bike_id: str):
    if bike_id not in state["bikes"]:
        return Observation(f"Bike {bike_id} not found", is_error=True)
    if state["bikes"][bike_id]["status"] == "rented":
        return Observation(f"Bike {bike_id} is already rented", is_error=True)
    state["bikes"][bike_id] = state["bikes"][bike_id] | {"status": "rented"}
    return Observation(f"Rented {bike_id}.", state["bikes"][bike_id])


def find_manual(state, bike_id: str):
    link = {"type": "resource_link", "uri": f"hire://manuals/{bike_id}", "name": "Manual"}
    return Observation("", blocks=[{"type": "text", "text": "See the manual."}, link])
"""


@pytest.fixture(scope="module")
def world():
    return World.build(hire.recordings())


@pytest.fixture(scope="module")
def exported():
    return World.build(hire.recordings(10), state={"bikes": list(Hire().bikes.values())})


def with_program(world, program):
    return World(world.spec, list(world.recordings()), world.state, program=program)


async def assert_as_real(world, calls):
    real = Hire()
    async with client_of(world) as client:
        for name, arguments in calls:
            expected = real.respond("tools/call", {"name": name, "arguments": arguments})
            assert await answer(client.call_tool(name, arguments)) == expected, (name, arguments)


async def test_structured_content_follows_a_call_that_nobody_recorded(world):
    bike = {"bike_id": "B35"}
    await assert_as_real(world, [("get_bike", bike), ("rent_bike", bike), ("get_bike", bike)])


async def test_a_computed_list_has_a_block_for_each_item(world):
    await assert_as_real(world, [("rent_bike", {"bike_id": "B36"}), ("list_bikes", {"dock": "north"})])


async def test_media_stay_as_recorded(world):
    await assert_as_real(world, [("show_bell", {})])


def test_a_link_is_not_taken_from_another_call(world):
    with pytest.raises(SimulatorError):
        Session(world).find_manual(bike_id="B37")


async def test_each_tool_keeps_its_own_kind_of_error(exported):
    """Both tools say "Bike ... not found", but only one of them says it as a protocol error."""
    calls = [("get_bike", {"bike_id": "B77"}), ("rent_bike", {"bike_id": "B77"})]
    await assert_as_real(exported, [*calls, *[("rent_bike", {"bike_id": "B38"})] * 2])


def test_one_recording_does_not_lend_its_structured_content_to_another_call():
    session = Session(World.build([hire.recording([("rent_bike", {"bike_id": "B1"})], "only")]))
    with pytest.raises(SimulatorError):
        session.rent_bike(bike_id="B2")


@pytest.mark.parametrize("count", [1, 6])
def test_a_value_that_never_varied_does_not_become_part_of_the_prose(count):
    calls = [("list_bikes", {"dock": "north"})]
    for number in range(1, count + 1):
        calls += [(tool, {"bike_id": f"B{number}"}) for tool in ("rent_bike", "get_bike")]
    session = Session(World.build([hire.recording(calls, "only")]))
    with contextlib.suppress(SimulatorError):
        assert session.get_bike(bike_id="B9") == "Bike B9 is free."


async def test_a_program_gives_structured_content_blocks_and_protocol_errors(exported):
    bike = {"bike_id": "B39"}
    calls = [("rent_bike", bike), ("rent_bike", bike), ("rent_bike", {"bike_id": "B77"}), ("find_manual", bike)]
    await assert_as_real(with_program(exported, PROGRAM), calls)


@pytest.mark.parametrize(
    ("right", "wrong", "tool", "field"),
    [
        ('.", state["bikes"][bike_id])', '.", state["bikes"]["B40"])', "rent_bike", "structured.bike_id"),
        ('"name": "Manual"', '"name": "Guide"', "find_manual", "blocks[1].name"),
    ],
)
def test_check_finds_a_wrong_part_beside_the_right_text(exported, tmp_path, right, wrong, tool, field):
    exported.save(tmp_path)
    (tmp_path / "program.py").write_text(PROGRAM.replace(right, wrong))
    report = json.loads(cli("check", tmp_path, "--json", expect=1).stdout)
    assert {example["tool"] for example in report["counterexamples"]} == {tool}
    assert field in json.dumps(report["counterexamples"][0])


def test_a_model_writes_the_structured_content_with_the_text(world):
    bike = {"bike_id": "B50", "status": "free", "dock": "north"}
    reply = {"is_error": False, "reply": {"text": "Bike B50 is free.", "structured": bike}}
    session = Session(world, model=scripted(reply))
    session.get_bike(bike_id="B50")
    assert session.last == Observation("Bike B50 is free.", bike, source="model")
    assert session.rent_bike(bike_id="B50") == "Rented B50."
    assert session.last.structured == bike | {"status": "rented"}


def test_a_model_may_not_make_up_an_image():
    def photo(id):
        image = IMAGE | {"data": base64.b64encode(id.encode()).decode()}
        return Turn(Action("get_photo", {"id": id}), with_blocks([image]))

    world = World.build([Trajectory((photo(id),), id) for id in ("P1", "P2", "P3")])
    made_up = {"is_error": False, "reply": {"blocks": [IMAGE]}}
    with pytest.raises(SimulatorError, match="cannot write an image"):
        Session(world, model=scripted(made_up, made_up)).get_photo(id="P4")


def faulty(world, **rule):
    return Session(world, Scenario(faults=[Fault(**rule)]))


def north():
    return Hire().list_bikes("north")["content"]


def test_a_partial_list_keeps_a_block_for_each_item(world):
    session = faulty(world, kind="partial_reply", tool="list_bikes", size=3)
    session.list_bikes(dock="north")
    assert session.last.blocks == north()[:3]


def test_a_renamed_field_is_renamed_in_each_block(world):
    session = faulty(world, kind="renamed_field", tool="list_bikes")
    session.list_bikes(dock="north")
    assert session.last.blocks == [text(block["text"].replace("bike_id", "bikeId")) for block in north()]


def test_a_later_page_does_not_carry_the_whole_list(world):
    session = faulty(world, kind="pagination", tool="list_bikes", size=2)
    token = session.list_bikes(dock="north")["next_page_token"]
    page = session.list_bikes(dock="north", page_token=token)
    assert [bike["bike_id"] for bike in page["items"]] == ["B9", "B12"] and session.last.blocks is None


def test_a_stale_list_has_the_old_blocks(world):
    session = faulty(world, kind="stale_read", tool="list_bikes")
    session.rent_bike(bike_id="B3")
    session.list_bikes(dock="north")
    assert (session.last.source, session.last.blocks) == ("fault", north())


def test_a_partial_reply_keeps_its_first_blocks_whole(world):
    session = faulty(world, kind="partial_reply", tool="show_bell", size=3)
    session.show_bell()
    assert session.last.blocks == [text("The bell:"), text("It rings."), IMAGE]


@pytest.mark.parametrize("kind", ["truncated_reply", "lost_reply", "rate_limit"])
def test_a_fault_does_not_leak_the_true_parts(world, kind):
    session = faulty(world, kind=kind, tool="rent_bike")
    session.rent_bike(bike_id="B3")
    assert (session.last.source, session.last.structured, session.last.blocks) == ("fault", None, None)


def test_secrets_are_scrubbed_everywhere_but_in_base64():
    key = "AKIAIOSFODNN7QXAMPLZ"
    encoded = f"aGk+/{key}/aG"
    notes = {"type": "resource", "resource": {"uri": "hire://notes", "text": f"key {key}"}}
    link = {"type": "resource_link", "uri": f"https://example.com/?key={key}", "name": "Link"}
    contents = [{"uri": "hire://a", "blob": encoded}, {"uri": "hire://b", "text": key}]
    turns = (
        Turn(Action("show"), with_blocks([text(key), notes, link, IMAGE | {"data": encoded}])),
        Turn(Action("resources/read"), observation_from("resources/read", {"result": {"contents": contents}})),
    )
    server = {"instructions": f"Use {key}.", "prompts": [{"name": "a", "description": key}]}
    run = hire.recording([], "run")
    tool = replace(run.tools[0], title=key, description=key)
    scrubbed = scrub(Trajectory(turns, tools=(tool,), servers={"": server}))
    shown, read = (turn.observation for turn in scrubbed.turns)
    assert shown.blocks[0] == text(placeholder(key)) and shown.blocks[3]["data"] == encoded
    assert json.loads(read.text)["contents"] == [contents[0], {"uri": "hire://b", "text": placeholder(key)}]
    assert key not in repr(scrubbed).replace(encoded, "")


def wallet_calls(seed):
    """Two things of which there is only one, in prose with structured content."""
    draw = random.Random(seed)
    balance = 100
    tariff = ("get_tariff", {}, "Rides cost 4 an hour.", {"hourly": 4, "currency": "EUR"})
    calls = [tariff] if seed % 2 else []
    for amount in draw.sample(range(1, 90), 3):
        calls.append(("get_wallet", {}, f"You have {balance}.", {"balance": balance, "owner": "Ada"}))
        balance += amount
        calls.append(("top_up", {"amount": amount}, f"Added {amount}.", {"balance": balance, "owner": "Ada"}))
    calls.append(tariff)
    return [Turn(Action(name, arguments), Observation(*reply)) for name, arguments, *reply in calls]


def test_structured_content_without_an_id_is_state_too():
    session = Session(World.build([Trajectory(tuple(wallet_calls(seed)), str(seed)) for seed in range(20)]))
    assert session.get_tariff() == "Rides cost 4 an hour."
    for amount, balance in [(80, 180), (41, 221), (7, 228), (62, 290)]:
        assert session.top_up(amount=amount) == f"Added {amount}."
        assert session.last.structured == {"balance": balance, "owner": "Ada"}
    assert session.get_wallet() == "You have 290."
    assert session.last.structured == {"balance": 290, "owner": "Ada"}
    with contextlib.suppress(SimulatorError):
        assert session.get_tariff() == "Rides cost 4 an hour."
