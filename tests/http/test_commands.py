import asyncio
import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import requests

from nextstate import Action, Turn, World, read_logs
from nextstate.core.errors import SimulatorError
from nextstate.core.types import Delivery
from nextstate.real.http import HttpEnvironment
from nextstate.real.recorder import Recorder
from nextstate.serve.http_proxy import RecordingProxy
from tests.helpers import NEXTSTATE, cli
from tests.http.notes_api import TOKEN, notes_api
from tests.http.traffic import entry, serving_app, write_har

AGENT = shlex.join([sys.executable, "-S", str(Path(__file__).with_name("agent.py")), "{base_url}"])
SCENARIO = """
task: Add milk.
verify: {required: [{tool: create_note, arguments: {title: milk}}], other_writes: forbidden}
"""


def test_record_adds_a_header_and_stores_no_credential(tmp_path):
    with notes_api() as api:
        options = ["-o", tmp_path, "--header", f"Authorization: Bearer {TOKEN}", "--keep-secrets", "--json"]
        command = [*NEXTSTATE, "record", "http", f"{api.url}/v1", *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                proxy = process.stderr.readline().split()[-1]
                assert requests.get(f"{proxy}/whoami").json()["notes_url"] == f"{proxy}/notes"
                assert requests.get(f"{proxy}/notes").links["next"]["url"] == f"{proxy}/notes?page=2"
                requests.post(f"{proxy}/echo", data=iter([b"mine=", TOKEN.encode()]))
            finally:
                process.send_signal(signal.SIGINT)
            assert json.load(process.stdout) == {"trajectories": 1, "turns": 4}
    assert {headers["Authorization"] for _, _, headers in api.seen} == {f"Bearer {TOKEN}"}
    (run,) = read_logs(tmp_path, keep_secrets=True)
    assert run.turns[0].action.name == "GET /v1/whoami"
    assert TOKEN not in repr(run)
    assert TOKEN[::-1] not in repr(run)


def test_the_proxy_does_not_speak_for_an_api_that_is_down(tmp_path):
    with notes_api() as api:
        pass
    with serving_app(RecordingProxy(api.url, Recorder(tmp_path), {})) as proxy:
        assert requests.get(f"{proxy}/v1/notes").status_code == 599
    assert not list(tmp_path.iterdir())


def test_build_says_what_it_left_out_and_eval_takes_a_har(tmp_path):
    orders = [entry(f"GET /orders/{number}", {"id": number}) for number in (1, 2)]
    others = [entry("POST https://ads.test/hit", "", 204), entry("GET /orders", "", 0)]
    log = write_har(tmp_path / "a.har", *orders, *others)
    notes = cli("build", log, "-o", tmp_path / "world", "--no-validate").stderr
    assert "ads.test (1)" in notes
    assert "a.har, line 1: entry 4, a GET request, is left out: it got no response" in notes
    log = write_har(tmp_path / "b.har", entry("GET https://staging.test/orders/2", {"id": 2}))
    result = json.loads(cli("eval", tmp_path / "world", log, "--model", "none", "--json").stdout)
    assert (result["turns"], result["exact"]) == (1, 1)


@pytest.fixture
def stress(notes_folder, tmp_path):
    (tmp_path / "milk.yaml").write_text(SCENARIO)

    def run(path, faults, *options, expect=0):
        (tmp_path / "faults.yaml").write_text(f"faults: {faults}")
        options = ["--faults", tmp_path / "faults.yaml" if faults else "none", "--seeds", 1, "--json", *options]
        options += ["--command", f"{AGENT} {path}", "-o", tmp_path / "run"]
        result = cli("stress", notes_folder, tmp_path / "milk.yaml", *options, expect=expect)
        episodes = map(json.loads, (tmp_path / "run/episodes.jsonl").read_text().splitlines())
        return json.loads(result.stdout), list(episodes)

    return run


def test_stress_finds_a_write_that_is_repeated(stress):
    result, episodes = stress("BASE/notes", [{"kind": "lost_reply", "sweep": True}], "--budget", 2)
    (finding,) = result["findings"]
    assert "`create_note` is repeated when its reply is lost" in json.dumps(finding)
    lost = Turn.from_json(episodes[1]["steps"][0])
    assert lost.action == Action("create_note", {"title": "milk"})
    assert lost.observation.delivery == Delivery(is_dropped=True)


@pytest.mark.parametrize("path", ["BASE/tags", "/v1/notes"], ids=["unknown path", "without the base URL's path"])
def test_under_stress_a_failure_of_ours_is_not_the_agents(stress, path):
    _, (episode,) = stress(path, [], expect=1)
    assert episode["invalid"]


def test_a_path_that_the_world_lacks_is_not_sent_to_the_real_api(notes):
    async def send(environment):
        await environment.reset()
        await environment.step(Action("DELETE /v1/tags"))

    with notes_api() as api, pytest.raises(SimulatorError, match="no such operation"):
        asyncio.run(send(HttpEnvironment(api.url, notes.tools)))
    assert not api.seen


def test_stress_against_the_real_api(stress):
    with notes_api() as api:
        real = ["--real", f"{api.url}/v1", "--header", f"Authorization: Bearer {TOKEN}", "--concurrency", 1]
        _, episodes = stress("BASE/notes", [{"kind": "lost_reply", "times": 1}], *real)
    assert [episode["succeeded"] for episode in episodes] == [True, False]
    assert [note["title"] for note in api.notes.values()][5:] == ["milk"] * 3
    assert api.seen[0][2]["Authorization"] == f"Bearer {TOKEN}"


def test_runs_of_a_server_that_got_another_port_each_time_are_all_kept(tmp_path):
    orders = [entry(f"GET http://localhost:4001/orders/{number}", {"id": number}) for number in (1, 2)]
    first = write_har(tmp_path / "a.har", *orders)
    second = write_har(tmp_path / "b.har", entry("GET http://localhost:4002/users/1", {"id": 1, "name": "Ida"}))
    assert sorted(tool.name for tool in World.build(read_logs(first, second)).tools) == ["get_order", "get_user"]
