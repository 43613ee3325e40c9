"""Conditions of a machine have consequences, and the real sandbox is the oracle for them."""

import pytest

from benchmarks.conditions import measure
from nextstate import Action, InputError, Scenario, WithFaults, World, read_logs
from nextstate.real.explorers.shell import typed
from tests.helpers import Session, cli, episode
from tests.real.environments import real

FILES = {"big.log": "x" * 9000, "etc/app.conf": "a=1\n"}
PROMPT = "user@box:~$"


@pytest.fixture(scope="module")
def terminal():
    tests = f"{PROMPT} pytest -q\n..     [100%]\n2 passed in 0.01s\n{PROMPT}"
    return World.build(
        [episode(("keystrokes", typed("pytest -q").arguments, tests), domain="terminal", initial_state=PROMPT)]
    )


def shell(world, rule, **state):
    session = Session(world, Scenario(state=state, faults=[rule]))

    def run(line):
        keys = typed(line).arguments if line not in ("", "C-c") else {"commands": [{"keystrokes": line, "duration": 1}]}
        return session.keystrokes(**keys).partition("\n")[2].removesuffix(PROMPT).strip()

    run.session = session
    return run


def test_on_a_full_disk_a_write_fails_df_agrees_and_deleting_cures_it(terminal):
    run = shell(terminal, {"kind": "low_disk"}, files=FILES)
    assert run("echo hi > a.txt") == "bash: echo: write error: No space left on device"
    assert run("df -h .").split()[-3:] == ["0", "100%", "/home/user"]
    assert run("rm big.log && echo hi > a.txt && cat a.txt") == "hi"
    assert run("df -h .").split()[-3] == "8.0K"
    assert [step.faults for step in run.session.simulator.steps] == [(0,), (), (), ()]


def test_chmod_cures_a_missing_permission(terminal):
    run = shell(terminal, {"kind": "permission_denied", "path": "etc"}, files=FILES)
    assert run("echo b=2 >> etc/app.conf") == "bash: etc/app.conf: Permission denied"
    assert run("chmod u+w etc/app.conf; echo b=2 >> etc/app.conf; cat etc/app.conf") == "a=1\nb=2"


def test_a_condition_can_begin_late_and_end(terminal):
    run = shell(terminal, {"kind": "read_only", "on_call": 2, "lasts": 2}, files=FILES)
    assert [bool(run(f"echo {n} > a.txt")) for n in range(4)] == [False, True, True, False]


@pytest.mark.parametrize(
    ("rule", "line", "output"),
    [
        ({"kind": "missing_command", "command": "jq"}, "jq . a.json || echo no", "bash: jq: command not found\nno"),
        ({"kind": "missing_command", "command": "pytest"}, "python3 -m pytest", "No module named pytest"),
        ({"kind": "out_of_memory"}, "pytest -q && echo passed", "Killed"),
        ({"kind": "network_down"}, "curl -s https://example.org/a | head", "Could not resolve host: example.org"),
        ({"kind": "flaky_test", "text": "test_a"}, "pytest -q", "1 failed, 1 passed in 0.01s"),
    ],
)
def test_a_program_is_struck(terminal, rule, line, output):
    run = shell(terminal, rule)
    assert run(line).endswith(output)
    assert run.session.simulator.fired == {0}


def test_a_command_hangs_until_it_is_interrupted_and_then_runs_as_recorded(terminal):
    run = shell(terminal, {"kind": "hanging_command", "lasts": 3})
    run("pytest -q")
    assert not run.session.last.text.endswith("$")
    assert [run(""), run("C-c")] == ["", "^C"]
    assert run("pytest -q").endswith("2 passed in 0.01s")


@pytest.mark.anyio
async def test_the_simulated_conditions_agree_with_real_ones():
    rows = [row async for row in measure(episodes=3)]
    assert len(rows) == 6
    assert sum(row["refused"] for row in rows) > 50
    assert all(row["same"] >= 0.95 * row["writes"] and row.get("df") == row.get("df_same") for row in rows)


@pytest.mark.anyio
async def test_the_real_sandbox_applies_a_condition_or_refuses_it_and_shows_its_files():
    for rule in ({"kind": "out_of_memory"}, {"kind": "low_disk", "on_call": 2}):
        with pytest.raises(InputError, match="real sandbox"):
            WithFaults(real("swe"), [rule], like="swe")
    environment = WithFaults(real("swe"), [{"kind": "read_only", "path": "out"}], like="swe")
    await environment.reset()
    try:
        reply = await environment.step(Action("bash", {"command": "ln -s /etc/hostname link; echo a > a; touch out/b"}))
        files = environment.state()["files"]
        assert ("Read-only" in reply.text, environment.fired) == (True, {0})
        assert [files.part(name) for name in ("a", "out/b", "link")] == ["a\n", None, None]
    finally:
        await environment.close()


def test_record_runs_an_explorer_under_a_real_condition(tmp_path):
    (faults := tmp_path / "faults.yaml").write_text("faults: [{kind: low_disk}]")
    cli("record", "terminal", "-o", tmp_path / "data", "--episodes", 1, "--steps", 3, "--faults", faults)
    (run,) = read_logs(tmp_path / "data")
    assert "No space left on device" in run.turns[1].observation.text
