"""Times one task's requests on real Gitea, on Prism and on the simulator, with one client on one connection."""

import itertools
import json
import statistics
import time
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.gitea.client import Client
from benchmarks.gitea.operations import write_covered_part
from benchmarks.gitea.processes import LOOPBACK, NEXTSTATE, free_port, installed, listening
from benchmarks.gitea.server import Gitea, temporary_gitea
from nextstate import Trajectory
from nextstate.http.operations import Api
from nextstate.traces.formats.tools import read_tools_file

_BASE_PATH = "/api/v1"
_ROUNDS = 3


@dataclass(frozen=True)
class PlannedRequest:
    method: str
    path: str
    """What follows the base path."""
    body: bytes
    real_status: int


def planned_requests(episode: Trajectory, specification: Path) -> list[PlannedRequest]:
    """Ids are the same after every reset, so a recorded episode's requests can be sent again as they are."""
    api = Api(read_tools_file(specification))
    planned = []
    for turn in episode.turns:
        request = api.request_for(turn.action, "")
        status = json.loads(turn.observation.text)["status"]
        planned.append(PlannedRequest(request.method, request.url.removeprefix(_BASE_PATH), request.body, status))
    return planned


def send_all(client: Client, base_path: str, requests: list[PlannedRequest]) -> None:
    """A server that refuses a request does less work, so a wrong status ends the measurement."""
    for request in requests:
        status, reply = client.send(request.method, base_path + request.path, request.body)
        if status != request.real_status:
            call = f"{request.method} {base_path}{request.path}"
            raise SystemExit(f"{call} was answered with {status}, and not {request.real_status}: {reply[:300]!r}")


@contextmanager
def server_url(command: list, log: Path):
    port = free_port()
    with listening([*command, "--host", LOOPBACK, "--port", str(port)], port, log):
        yield f"http://{LOOPBACK}:{port}"


def prism_command(specification: Path) -> list:
    """Prism in its fastest mode: fixed examples, and no log."""
    node = installed("prism-node/bin/node", "gitea-tools")
    prism = installed("prism/node_modules/.bin/prism", "gitea-tools")
    return [node, prism, "mock", specification, "--verboseLevel", "silent"]


def times_a_second(url: str, token: str, work: Callable[[Client], None], seconds: float) -> float:
    with closing(Client(url, token)) as client:
        work(client)  # The first pass fills the server's caches.
        started = time.perf_counter()
        count = 0
        while time.perf_counter() - started < seconds:
            work(client)
            count += 1
        return count / (time.perf_counter() - started)


def compare(world: Path, episode: Trajectory, seconds: float) -> None:
    with temporary_gitea() as gitea:
        specification = write_covered_part(gitea.specification, gitea.folder / "covered.json")
        serve = [NEXTSTATE, "serve", world, "--model", "none"]
        with (
            server_url(serve, gitea.folder / "simulator.log") as simulator,
            server_url(prism_command(specification), gitea.folder / "prism.log") as prism,
        ):
            requests = planned_requests(episode, specification)
            print(f"The task is {episode.id}, with {len(requests)} requests. Each figure is a median of {_ROUNDS}.")
            _report(_rates(gitea, simulator, prism, requests, seconds), len(requests))


def _rates(
    gitea: Gitea, simulator: str, prism: str, requests: list[PlannedRequest], seconds: float
) -> dict[str, float]:
    """Returns how often each piece of work is done in a second."""
    keys = itertools.count()
    first_read = [next(request for request in requests if request.method == "GET")]

    def real_episode(client):
        gitea.reset()
        send_all(client, _BASE_PATH, requests)

    def simulated_episode(client):
        key = next(keys)
        send_all(client, f"/api/{key}{_BASE_PATH}", requests)
        client.expect_success("DELETE", f"/episode?episode={key}")

    # Prism leaves out the base path.
    pieces = {
        "real reset": (gitea.url, lambda client: gitea.reset()),
        "real episode": (gitea.url, real_episode),
        "simulated episode": (simulator, simulated_episode),
        "prism episode": (prism, lambda client: send_all(client, "", requests)),
        "simulated read": (simulator, lambda client: send_all(client, f"/api/read{_BASE_PATH}", first_read)),
        "prism read": (prism, lambda client: send_all(client, "", first_read)),
    }
    rates = {name: [] for name in pieces}
    # The servers take turns, so that a busy moment on the machine does not fall on only one of them.
    for _ in range(_ROUNDS):
        for name, (url, work) in pieces.items():
            rates[name].append(times_a_second(url, gitea.token, work, seconds))
    return {name: statistics.median(values) for name, values in rates.items()}


def _report(rates: dict[str, float], length: int) -> None:
    def line(label: str, simulated: float, other_name: str, other: float) -> None:
        print(f"{label}: simulator {simulated:.1f}, {other_name} {other:.1f} ({simulated / other:.2f} times)")

    line("Episodes a second, reset included", rates["simulated episode"], "Gitea", rates["real episode"])
    print(f"Gitea's reset alone takes {1000 / rates['real reset']:.0f} ms.")
    simulated, prism = length * rates["simulated episode"], length * rates["prism episode"]
    line("Requests a second, the task's", simulated, "Prism", prism)
    line("Requests a second, its first read repeated", rates["simulated read"], "Prism", rates["prism read"])
