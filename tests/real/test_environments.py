import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import pytest

from nextstate import Action, InputError, read_logs
from nextstate.domains.screens.pyautogui_calls import to_xdotool
from nextstate.real.catalogue import real_environments
from nextstate.real.explorers.shell import typed
from nextstate.real.terminal import TerminalEnvironment
from tests.helpers import NEXTSTATE, cli
from tests.real.environments import TARGETS, play, real

pytestmark = pytest.mark.anyio


async def test_the_sandbox_has_no_network_and_no_host_files_and_limits_memory():
    lines = [
        "tail -n +3 /proc/net/dev | cut -d: -f1",
        f"ls {Path(__file__)}",
        "touch /usr/x",
        "python3 -c 'bytearray(2**31)'",
    ]
    network, host, system, memory = (reply.text for reply in await play(real("terminal"), *map(typed, lines)))
    assert "lo" in network.split() and "eth" not in network
    assert "No such file" in host and "Read-only file system" in system and "MemoryError" in memory


async def test_the_terminal_survives_a_flood_and_takes_ctrl_c():
    def keys(text, duration):
        return Action("keystrokes", {"commands": [{"keystrokes": text, "duration": duration}]})

    flood, _, after, gone = await play(
        real("terminal"), keys("yes\n", 0.3), keys("C-c", 5), typed("echo $((6*7))"), typed("exit")
    )
    assert set(flood.text.split()) == {"y"} and len(flood.text.split()) <= 40
    assert after.text == "user@box:~$ echo $((6*7))\n42\nuser@box:~$"
    assert gone.done


async def test_without_its_sandbox_the_terminal_refuses_to_run(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="apt-get install bubblewrap"):
        await TerminalEnvironment().reset()


async def test_a_repositorys_tests_run_on_a_copy():
    tests = Action("bash", {"command": "python3 -m pytest -q"})
    bug = Action("edit_file", {"path": "maths.py", "old_string": "* 2", "new_string": "* 3"})
    before, _, after = await play(real("swe"), tests, bug, tests)
    assert "1 passed" in before.text and "1 failed" in after.text and after.is_error
    assert "* 2" in (TARGETS["swe"] / "maths.py").read_text()


async def test_search_treats_a_query_as_text():
    found, page = await play(
        real("search"),
        Action("web_search", {"query": 'what\'s "volcanic" AND (rock'}),
        Action("web_extractor", {"url": "https://corpus.example/basalt.md"}),
    )
    assert found.text.startswith("[1] https://corpus.example/basalt.md\nTitle: Basalt\nSnippet: ")
    assert page.text.startswith("# Basalt")


async def test_the_browser_follows_links_goes_back_and_keeps_to_its_site():
    actions = [Action("click", {"bid": "10"}), Action("go_back"), Action("goto", {"url": "file:///"})]
    about, home, outside = await play(real("web"), *actions)
    assert "We sell kelp." in about.text and home.text.startswith("RootWebArea 'Home'")
    assert outside.is_error and "outside this site" in outside.text


async def test_the_calculator_calculates():
    (reply,) = await play(real("os"), Action("pyautogui", {"code": "pyautogui.write('7*6')\npyautogui.press('enter')"}))
    assert "text\t\t42\t" in reply.text


@pytest.mark.parametrize(
    "code", ["import os; os.system('x')", "pyautogui.click(len('a'), 1)", "pyautogui.press('exec')"]
)
def test_desktop_code_is_parsed_and_never_run(code):
    with pytest.raises(ValueError, match="not a supported"):
        to_xdotool(code)


async def test_text_typed_on_android_stays_text(adb_port):
    (reply,) = await play(real("android", adb_port), Action("type", {"id": 2, "text": "a; b & 'c'"}))
    assert "[2] EditText \"a; b & 'c'\"" in reply.text


@pytest.mark.parametrize("domain", ["terminal", "swe", "search", "web"])
def test_record_build_eval_and_play(tmp_path, domain):
    real(domain)
    recording = ["--episodes", 3, "--steps", 8, "--concurrency", 2, "--json"]
    recorded = json.loads(cli("record", domain, TARGETS[domain], "-o", tmp_path / "data", *recording).stdout)
    assert (recorded["trajectories"], recorded["turns"]) == (3, 24)
    cli("build", tmp_path / "data", "-o", tmp_path / "world")
    assert f"domain: {domain}" in (tmp_path / "world/world.yaml").read_text()
    scores = json.loads(cli("eval", tmp_path / "world", tmp_path / "data", "--model", "none", "--json").stdout)
    assert scores["exact"] == scores["answered"] > 0
    first = next(iter(read_logs(tmp_path / "data"))).turns[0]
    played = cli("play", tmp_path / "world", "--model", "none", "--json", stdin=json.dumps(asdict(first.action)))
    assert json.loads(played.stdout)["observation"] == first.observation.text


@pytest.fixture
def scratch():
    """Short, since Chromium puts a socket in it."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def processes_with(marker):
    """A sandbox has none of our variables, so it is known by its working directory."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if marker.encode() in (process / "environ").read_bytes() or (process / "cwd").readlink() == Path(marker):
                found.append(process.name)
    return found


@pytest.mark.parametrize("domain", ["terminal", "web", "os"])
def test_nothing_outlives_ctrl_c(tmp_path, scratch, domain):
    real(domain)
    command = [
        *NEXTSTATE,
        "record",
        domain,
        TARGETS[domain],
        "-o",
        tmp_path / "data",
        "--episodes",
        "500",
        "--steps",
        "3",
    ]
    with subprocess.Popen(
        command, cwd=scratch, env=os.environ | {"TMPDIR": str(scratch)}, stderr=subprocess.PIPE, text=True
    ) as recorder:
        assert recorder.stderr.readline().startswith("Episode 1")
        time.sleep(1.2)
        recorder.send_signal(signal.SIGINT)
        assert "Traceback" not in recorder.stderr.read()
    for _ in range(100):
        if not processes_with(str(scratch)):
            break
        time.sleep(0.1)
    assert not processes_with(str(scratch)) and not list(scratch.iterdir())
    assert list(read_logs(tmp_path / "data"))


def test_another_system_is_told_what_needs_linux(monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Windows")
    with pytest.raises(InputError, match="needs Linux"):
        real_environments("terminal", None)
