"""The rules that are learned for the status, headers and links of an HTTP API."""

import json
import math
from urllib.parse import parse_qsl, urlsplit

import pytest

from nextstate import Action, Simulator, SimulatorError, Trajectory, World
from nextstate.http.messages import Request, Response, turn_of

pytestmark = pytest.mark.anyio
SITE = "https://garden.example.org"
PLANTS = [{"id": number, "name": f"Plant {number}", "bed": number % 3, "height": number} for number in range(1, 12)]


class Garden:
    """An API that pages as GitHub does, and that sends a total only with a page."""

    def __init__(self):
        self.plants = [dict(plant) for plant in PLANTS]

    def turn(self, method, target, body=None):
        status, headers, value = self._answer(method, urlsplit(target), body)
        sent = json.dumps(body).encode() if body else b""
        response = Response(status, headers | {"content-type": "application/json"}, json.dumps(value).encode())
        return turn_of(Request(method, SITE + target, {"content-type": "application/json"}, sent), response)

    def _answer(self, method, url, body):
        if method == "POST":
            self.plants.append({"id": len(self.plants) + 1} | body)
            return 201, {"location": f"{SITE}/plants/{len(self.plants)}"}, self.plants[-1]
        if url.path != "/plants":
            plant = self.plants[int(url.path.rpartition("/")[2]) - 1]
            plant.update(body or {})
            return 200, {}, plant
        query = {name: int(value) for name, value in parse_qsl(url.query)}
        if not query:
            return 200, {}, self.plants
        page, size = query["page"], query["per_page"]
        last = math.ceil(len(self.plants) / size)
        pages = {"first": 1, "prev": page - 1} if page > 1 else {}
        if page < last:
            pages |= {"next": page + 1, "last": last}
        link = ", ".join(f'<{SITE}/plants?page={to}&per_page={size}>; rel="{name}"' for name, to in pages.items())
        return 200, {"link": link, "x-total-count": str(len(self.plants))}, self.plants[(page - 1) * size :][:size]


def recording(seed):
    garden = Garden()
    requests = [
        ("GET", "/plants"),
        ("GET", f"/plants?page={seed % 3 + 1}&per_page={seed % 2 + 3}"),
        ("POST", "/plants", {"name": f"Seedling {seed}", "bed": seed % 3, "height": seed + 1}),
        ("PATCH", f"/plants/{seed + 1}", {"height": seed + 40}),
        ("GET", f"/plants/{seed + 1}"),
        ("GET", "/plants/12"),
    ]
    return Trajectory(tuple(garden.turn(*request) for request in requests))


@pytest.fixture(scope="module")
def world():
    return World.build(map(recording, range(9)))


@pytest.fixture
async def ask(world):
    simulator = Simulator(world)
    await simulator.reset()

    async def ask(operation, **arguments):
        return json.loads((await simulator.step(Action(operation, arguments))).text)

    return ask


async def test_a_location_follows_the_new_id_although_every_recording_had_the_same(ask):
    await ask("create_plant", name="Fern", bed=1, height=2)
    assert await ask("create_plant", name="Moss", bed=2, height=1) == {
        "status": 201,
        "headers": {"Location": "https://api.example/plants/13"},
        "body": {"id": 13, "name": "Moss", "bed": 2, "height": 1},
    }


async def test_the_total_and_the_links_follow_the_state(ask):
    assert await ask("list_plants") == {"status": 200, "body": PLANTS}
    await ask("create_plant", name="Fern", bed=1, height=2)
    await ask("create_plant", name="Moss", bed=2, height=1)
    reply = await ask("list_plants", page=2, per_page=2)
    assert reply["headers"] == {"X-Total-Count": 13}
    assert reply["links"] == {"first": {"page": 1}, "prev": {"page": 1}, "next": {"page": 3}, "last": {"page": 7}}
    assert reply["body"] == PLANTS[2:4]


async def test_a_size_without_a_page_is_not_guessed(ask):
    with pytest.raises(SimulatorError):
        await ask("list_plants", per_page=2)


async def test_a_field_that_records_are_created_with_can_be_patched(ask):
    assert (await ask("update_plant", plant_id=2, name="Rose"))["body"] == PLANTS[1] | {"name": "Rose"}


async def test_a_null_in_a_patch_is_not_taken_for_a_field_that_was_left_out(ask):
    with pytest.raises(SimulatorError):
        await ask("update_plant", plant_id=2, height=5, name=None)
    with pytest.raises(SimulatorError):
        await ask("get_plant", plant_id=2)
