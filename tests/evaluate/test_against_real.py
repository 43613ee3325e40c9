import json
import shlex
import shutil
import sys

import pytest

from benchmarks.domains import explore
from nextstate import Scenario, World
from nextstate.domains.shell.repository import read_repository
from nextstate.evaluate.axes import make_cases, read_cases, try_cases
from nextstate.example.explorer import marketing_environment, record_episode
from nextstate.example.stress import SCENARIOS
from nextstate.sim.simulator import Predictor
from tests.helpers import ROOT, cli, scripted

SERVER = shlex.join([sys.executable, "-m", "nextstate.example.server"])


@pytest.mark.anyio
async def test_the_axes_pass_the_simulator_and_fail_a_model_that_always_says_ok(marketing):
    runs = [await record_episode(seed) for seed in range(200, 204)]
    episodes, shares = [one async for one in make_cases(marketing, runs, marketing_environment)], []
    for model in (None, scripted(*["ok"] * 500)):
        results = []
        for one in episodes:
            predictors = lambda m=model: Predictor(marketing, Scenario(), m, bool(m), None)  # noqa: E731
            results += await try_cases(marketing, one, predictors, instruct=bool(model))
        axes = {result.axis for result in results}
        shares.append(
            {a: sum(r.passed for r in results if r.axis == a) / sum(r.axis == a for r in results) for a in axes}
        )
    assert min(shares[0]["state"], shares[0]["errors"]) >= 0.95
    assert [shares[1][axis] for axis in ("state", "errors", "control by instruction")] == [0, 0, 0]


def test_cases_are_made_in_the_real_terminal_saved_and_used_again(tmp_path):
    (home := tmp_path / "home").mkdir()
    for name, seed, episodes in (("train", 0, 12), ("test", 50, 3)):
        cli("record", "terminal", home, "-o", tmp_path / name, "--seed", seed, "--episodes", episodes)
    cli("build", tmp_path / "train", "--state", home, "-o", tmp_path / "world", "--no-validate")
    options = ["--cases", tmp_path / "cases.jsonl", "--model", "none", "--json"]
    made = json.loads(cli("bench", "rules", tmp_path / "world", tmp_path / "test", "--real", home, *options).stdout)
    assert json.loads(cli("bench", "rules", tmp_path / "world", *options).stdout) == made
    assert made["control by faults"]["passed"] == made["control by faults"]["cases"] == 9
    assert made["state"]["passed"] >= 0.9 * made["state"]["cases"] > 10


@pytest.mark.anyio
async def test_a_world_learns_its_machine_from_the_recordings(tmp_path):
    runs = [await explore("terminal", str(tmp_path), seed, 20) for seed in range(25)]
    spec = World.build(runs, state=read_repository([tmp_path])).spec
    assert spec.read_only == ["/usr"]
    assert spec.missing_commands


def test_replay_finds_a_false_success_and_where_it_began(marketing_folder, tmp_path):
    (tasks := tmp_path / "tasks").mkdir()
    shutil.copy(SCENARIOS / "campaign.yaml", tasks)
    (tasks / "mail.yaml").write_text(
        'task: E-mail Omar Oak with the subject "Hi".\nverify: {required: [{tool: send_email}]}'
    )
    # Omar Oak has unsubscribed, which this stand-in for the tool does not check.
    (lax := tmp_path / "lax.py").write_text("def send_email(state, contact_id, subject, body):\n    return 'Sent'")
    options = ["--agent", "nextstate.example.agents:careful", "--faults", "none", "--seeds", 1, "--model", "none"]
    cli("stress", marketing_folder, tasks, *options, "--python", lax, "-o", tmp_path / "run")
    result = json.loads(cli("replay", tmp_path / "run", "--real", SERVER, "--fail-over", 5, "--json", expect=1).stdout)
    assert [result[key] for key in ("simulated_successes", "false_successes", "differing")] == [2, 1, 1]
    difference = result["differences"][0]["first_difference"]
    assert (difference["step"], difference["simulated"]["text"], "unsubscribed" in difference["real"]) == (
        3,
        "Sent",
        True,
    )


def test_a_run_and_cases_stored_in_format_1_still_open(marketing_folder):
    stored = ROOT / "tests/stored"
    result = json.loads(cli("replay", stored / "run-1", "--world", marketing_folder, "--real", SERVER, "--json").stdout)
    assert [result[key] for key in ("episodes", "differing", "real_successes")] == [2, 0, 1]
    assert Scenario.load(stored / "run-1/replays/1-lost_reply.yaml").faults[0].effect == "write"
    (cases,) = read_cases(stored / "cases-1.jsonl")
    assert (list(cases.positions.values()), cases.shown) == (["control"], cases.run.turns[-1].observation)
