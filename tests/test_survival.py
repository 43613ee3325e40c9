"""Lost workers, failing servers and budgets."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nextstate import Action, Scenario, Simulator, SimulatorError, load_model, read_logs
from nextstate.agents.attempt import attempt
from nextstate.agents.loop import Limits
from nextstate.agents.reference import ReferenceAgent
from nextstate.example.stress import SCENARIOS
from nextstate.traces import store
from tests.helpers import NEXTSTATE, cli, openai_log, scripted, write_jsonl

REVIEW = {"reply": {"verdict": "good", "advice": "Go."}}
ONE_WORKER_DIES = """
import os, pathlib, signal, sys
from nextstate.core.parallel import here, on_ray

def work(item, mark=pathlib.Path(sys.argv[1])):
    yield item, "begun"
    if item == 3 and not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    yield item, "done"

assert list(on_ray(work, range(8))) == list(here(work, range(8)))

from nextstate.cli import app
for command in sys.argv[2:]:
    app([*command.split(), "--ray"], standalone_mode=False)
"""


def completion(content, reason="stop"):
    choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": reason}
    return json.dumps({"choices": [choice], "usage": {"prompt_tokens": 90, "completion_tokens": 10}}).encode()


@pytest.fixture
def server():
    """Starts one that gives this status and body to every request, and keeps what it was asked."""
    started = []

    def start(status, body):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                own.asked.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
                if status:
                    self.send_response(status)
                    self.send_header("content-type", "application/json")
                    self.send_header("retry-after-ms", "1")
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, *_):
                pass

        started.append(own := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        own.asked, own.url = [], f"http://127.0.0.1:{own.server_port}/v1"
        threading.Thread(target=own.serve_forever, args=[0.01], daemon=True).start()
        return own

    yield start
    for one in started:
        one.shutdown()


async def review(simulator, *subjects):
    await simulator.reset()
    return [await simulator.step(Action("review_subject", {"subject": subject})) for subject in subjects]


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (None, b""),
        (429, b"{}"),
        (500, b"{}"),
        (200, b"<html>"),
        (200, completion("Sure!")[:40]),
        (200, completion("Sure!")),
        (200, completion(json.dumps(REVIEW), "length")),
    ],
)
def test_no_failure_of_a_server_becomes_an_observation(status, body, server, marketing):
    simulator = Simulator(marketing, model=load_model("m", base_url=server(status, body).url))
    with pytest.raises(SimulatorError):
        asyncio.run(review(simulator, "Unheard of"))
    assert (simulator.steps, simulator.failures) == ((), 1)


def test_an_answer_that_was_cut_off_counts_as_a_call(server, marketing):
    simulator = Simulator(marketing, model=load_model("m", base_url=server(200, completion("{", "length")).url))
    with pytest.raises(SimulatorError, match="cut off"):
        asyncio.run(review(simulator, "Unheard of"))
    assert (simulator.usage.calls, simulator.usage.output_tokens) == (1, 10)


def test_a_simulator_that_stalls_is_not_the_agents_failure(marketing):
    async def stall(request):
        await asyncio.sleep(60)

    (model := scripted()).chat.complete = stall
    scenario = Scenario(solution=[{"name": "review_subject", "arguments": {"subject": "Unheard of"}}])
    playing = attempt(
        Simulator(marketing, model=model), scenario, lambda *_: ReferenceAgent(scenario), 0, Limits(seconds=1)
    )
    assert asyncio.run(playing).is_invalid


def test_an_episode_keeps_to_one_server_and_avoids_one_that_refuses(server, marketing):
    good, refusing = [server(200, completion(json.dumps(REVIEW))) for _ in range(2)], server(401, b"{}")
    model = load_model("m", base_url=",".join(one.url for one in [*good, refusing]))
    for number in range(20):
        asyncio.run(review(Simulator(marketing, model=model), f"One of episode-{number}", f"Two of episode-{number}"))
    episodes = [
        Counter(asked["messages"][-1]["content"].rpartition("episode-")[2] for asked in one.asked) for one in good
    ]
    assert all(episodes) and {*episodes[0].values(), *episodes[1].values()} == {2} and len(refusing.asked) <= 1


def test_a_budget_stops_a_run_and_the_same_command_finishes_it(server, marketing_folder, tmp_path):
    agent = server(200, completion('{"answer": "No."}'))
    run = [
        "stress",
        marketing_folder,
        SCENARIOS,
        "--agent",
        "m",
        "--agent-base-url",
        agent.url,
        "--faults",
        "none",
        "--model",
        "none",
        "-o",
        tmp_path,
        "--json",
    ]
    assert "500 tokens, which cost 0.50" in cli("--cost-budget", 0.5, "--prices", 1000, 1000, *run, expect=1).stderr
    (clean,) = json.loads(cli("--token-budget", 10_000, *run).stdout)["faults"]
    assert (clean["episodes"], clean["invalid"], len(agent.asked)) == (12, 0, 12)


def test_an_api_key_reaches_no_file_or_message_though_the_server_repeats_it(
    server, marketing_folder, tmp_path, monkeypatch
):
    monkeypatch.setenv("NEXTSTATE_API_KEY", key := "plain-words-no-scanner-knows")
    for status in (401, 500):
        url = server(status, json.dumps({"error": {"message": f"Bad key {key}"}}).encode()).url
        options = ["--agent", "m", "--agent-base-url", url, "--faults", "none", "--seeds", "1", "--model", "none"]
        command = [
            *NEXTSTATE,
            "stress",
            marketing_folder,
            SCENARIOS / "funds.yaml",
            *options,
            "-o",
            tmp_path / str(status),
        ]
        done = subprocess.run(command, capture_output=True, text=True)
        written = [file.read_text() for file in tmp_path.rglob("*") if file.is_file()]
        assert done.stderr and not any(key in text for text in (done.stdout, done.stderr, *written))


def test_ray_gives_the_local_output_though_a_worker_is_killed(server, marketing_recordings, tmp_path):
    for number in range(4):
        (tmp_path / "logs").mkdir(exist_ok=True)
        runs = [openai_log(*[("get", {"id": at % 3}, "ok")] * (1 + at)) for at in range(number, number + 3)]
        write_jsonl(tmp_path / f"logs/{number}.jsonl", runs)
    store.append(tmp_path / "held-out", marketing_recordings[:3])
    cli("bench", "make", tmp_path / "held-out", "-o", tmp_path / "rows")
    url = server(200, completion("Something.")).url

    def commands(side):
        infer = f"bench infer --data-dir {tmp_path}/rows --model m --base-url {url} -o {side}/results"
        return [f"import {tmp_path}/logs -o {side}/raw", f"clean {side}/raw -o {side}/clean", infer]

    for command in commands(tmp_path / "local"):
        cli(*command.split())
    environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    subprocess.run(
        [sys.executable, "-c", ONE_WORKER_DIES, tmp_path / "died", *commands(tmp_path / "ray")],
        check=True,
        env=environment,
        timeout=150,
    )
    assert (tmp_path / "died").exists()
    for name in ("raw", "clean"):
        assert list(read_logs(tmp_path / "ray" / name)) == list(read_logs(tmp_path / "local" / name))
    assert len({(tmp_path / side / "results/predictions.jsonl").read_text() for side in ("ray", "local")}) == 1
