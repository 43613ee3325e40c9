"""What exploring shows, and what it does to a world."""

import asyncio
import itertools
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nextstate.explore.recordings import explored_in
from nextstate.http.messages import Request, action_of
from nextstate.http.operations import Api
from nextstate.sim.seal import Seal
from nextstate.sim.world import World
from tests.explore.fakes import DOCUMENT, Desk, Shelves, explored

TOKEN = "s3cr3t-t0ken-4711"
PROGRAM = """
def get_settings(state):
    return {"status": 200, "body": {"motto": "untidy"}}
"""


def test_every_operation_is_seen_to_work_and_to_refuse(tmp_path):
    shelves = Shelves()
    policy = {"calls": 400, "writes": True, "allow": ["* /shelves*"]}
    tallies = asyncio.run(explored(shelves, tmp_path, reset=shelves.restore, **policy)).tallies
    assert len(tallies) == 9
    assert all(tally.successes >= 3 for tally in tallies.values())
    assert [name for name, tally in tallies.items() if not tally.refusals] == ["list_shelves"]
    assert any(action.arguments.get("page", 0) > 1 for action in shelves.sent)


def test_episodes_open_with_reads_and_some_are_sealed(tmp_path):
    desk = Desk()
    asyncio.run(explored(desk, tmp_path, calls=200, writes=True, reset=desk.restore))
    runs = explored_in(tmp_path, None)
    assert {run.turns[0].action.name for run in runs} == {"list_cards"}
    assert len(Seal().sealed_among(runs)) == len(runs) // 5 > 0


def test_the_seed_decides_the_calls_and_a_later_run_makes_others(tmp_path):
    desks = [Desk(), Desk(), Desk()]
    for desk, folder in zip(desks, "aba", strict=True):
        asyncio.run(explored(desk, tmp_path / folder, calls=60, writes=True, reset=desk.restore))
    assert desks[0].sent == desks[1].sent != desks[2].sent


def test_an_interrupted_run_loses_nothing(tmp_path):
    class Interrupted(Desk):
        async def step(self, action):
            if len(self.sent) == 17:
                raise asyncio.CancelledError
            return await super().step(action)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(explored(Interrupted(), tmp_path, writes=True))
    assert [len(run.turns) for run in explored_in(tmp_path, None)] == [17]


@pytest.fixture
def address():
    shelves = Shelves()
    api = Api(shelves.tools)

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            sent = self.rfile.read(int(self.headers.get("content-length", 0)))
            action = api.call_for(action_of(Request(self.command, f"http://localhost{self.path}", {}, sent)))
            status, body = shelves.answer(action.name, action.arguments)
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body, indent=2).encode())

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def nextstate(*words):
    done = subprocess.run(
        [sys.executable, "-m", "nextstate", *map(str, words), "--json"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_command_makes_a_world_and_later_keeps_its_edits_program_and_recordings(tmp_path, address, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder, document = tmp_path / "world", tmp_path / "openapi.json"
    document.write_text(json.dumps(DOCUMENT))
    common = ["explore", folder, "--real", address, "--calls", 30, "--header", f"Authorization: Bearer {TOKEN}"]
    first = nextstate(*common, "--tools", document, "--deny", "wipe", "--writes")
    assert first["calls"] == first["agreed"] + first["differed"] + first["unanswered"] <= 30
    assert first["agreement"]["low"] <= first["agreement"]["mean"] <= first["agreement"]["high"]
    assert "wipe" not in World.load(folder).spec.tools

    (folder / "program.py").write_text(PROGRAM)
    with (folder / "world.yaml").open("a") as file:
        file.write("notes: Mine.\n")
    second = nextstate(*common, "--no-validate")
    rebuilt = nextstate("build", "-o", folder, "--tools", document, "--no-validate")
    assert rebuilt["turns"] == first["calls"] + second["calls"]
    world = World.load(folder)
    assert (world.spec.notes, world.program) == ("Mine.", PROGRAM)
    assert world.spec.tools["list_shelves"].http.style == "indent 2"
    assert {run.origin.format for run in world.recordings()} == {"explore"}
    assert TOKEN not in repr(list(world.recordings()))
    stored = [(tmp_path / first["run"] / name).read_text() for name in ("run.json", "episodes.jsonl")]
    assert "list_shelves" in stored[1] and TOKEN not in "".join(stored)


def test_every_record_of_the_start_is_read_before_the_first_write(tmp_path):
    shelves = Shelves()
    asyncio.run(explored(shelves, tmp_path, calls=200, writes=True, reset=shelves.restore, allow=["* /shelves*"]))
    operations = Api(shelves.tools).operations
    before = itertools.takewhile(lambda action: operations[action.name].method == "GET", shelves.sent)
    listed = {tuple(action.arguments.values()) for action in before if operations[action.name].path.endswith("/boxes")}
    assert listed >= {("attic",), ("ledger",)}
