"""Each long command meets a full disk, Ctrl-C and `kill -9` in turn, and then has to finish as if it had not."""

import contextlib
import json
import resource
import signal
import subprocess
import time

import pytest

from nextstate import read_logs
from nextstate.example.stress import SCENARIOS
from nextstate.traces import store
from tests.helpers import NEXTSTATE, cli

AGENT = "--agent nextstate.example.agents:naive --model none --seeds 1"
COMMANDS = {
    "import": "import {logs}",
    "split": "split {logs}",
    "build": "build {logs} --no-validate",
    "eval": "eval {world} {logs} --model none",
    "export": "export {logs}",
    "record": "record search {corpus} --episodes 40 --steps 20",
    "invent": "invent --count 8 --rows 40 --questions 3",
    "vary": "vary {world} {seeds} --count 12",
    "stress": f"stress {{world}} {SCENARIOS} {AGENT}",
    "transfer": f"transfer {{world}} {SCENARIOS} {AGENT} --real nextstate.example.explorer:real_environment",
}


@pytest.fixture(scope="module")
def places(marketing_folder, marketing_recordings, tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("inputs")
    store.append(folder / "logs", marketing_recordings[:8])
    call = {
        "name": "create_contact",
        "arguments": {"name": "Al Ash", "email": "al@example.net", "country": "DE", "segment_id": 1},
    }
    verify = {"required": [{"tool": call["name"], "arguments": call["arguments"]}]}
    task = "Add Al Ash (al@example.net, DE) to segment 1."
    (folder / "add.yaml").write_text(json.dumps({"task": task, "verify": verify, "solution": [call]}))
    cli("play", marketing_folder, "--model", "none")
    corpus = pytestconfig.rootpath / "tests/real/corpus"
    return {"logs": folder / "logs", "world": marketing_folder, "seeds": folder / "add.yaml", "corpus": corpus}


def sizes(folder):
    with contextlib.suppress(FileNotFoundError):
        return {file: file.stat().st_size for file in folder.rglob("*") if file.is_file()}


def contents(folder):
    """Without the order in which episodes ended, the folder's own name, and the real server's ids and times."""
    files = (
        file for file in sorted(folder.rglob("[!.]*")) if file.is_file() and "/." not in str(file.relative_to(folder))
    )
    found = {"trajectories": []}
    for file in files:
        if file.suffix == ".parquet":
            found["trajectories"] += [run.turns for run in read_logs(file)]
        elif file.name == "episodes.jsonl":
            found[file.relative_to(folder)] = len([*map(json.loads, file.read_text().splitlines())])
        elif file.suffix != ".sqlite" and file.parent.name != "replays" and ".index" not in file.parts:
            found[file.relative_to(folder)] = file.read_text().replace(str(folder), "")
    return found


def strike(command, folder, sent):
    """As soon as it writes. Returns whether it had finished by then."""
    before = sizes(folder)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and sizes(folder) == before:
            time.sleep(0.002)
        process.send_signal(sent)
        assert "Traceback" not in process.stderr.read()
    return process.returncode == 0


@pytest.mark.parametrize("name", COMMANDS)
def test_a_rerun_completes_what_was_interrupted(name, places, tmp_path):
    words, struck = COMMANDS[name].format(**places).split(), tmp_path / "struck"
    cli(*words, "-o", tmp_path / "calm")
    command, room = (
        [*NEXTSTATE, *words, "-o", struck],
        max(size for file, size in sizes(tmp_path / "calm").items() if ".index" not in file.parts) // 2,
    )
    full = subprocess.run(
        command,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert full.returncode == 1 and "Traceback" not in full.stderr, full.stderr
    if not any(strike(command, struck, sent) for sent in (signal.SIGINT, signal.SIGKILL)):
        last = subprocess.run(command, capture_output=True, text=True)
        assert last.returncode == 0 or "holds a finished run" in last.stderr, last.stderr
    assert contents(struck) == contents(tmp_path / "calm")
