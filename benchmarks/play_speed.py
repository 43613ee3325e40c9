"""What one recalled read costs through `nextstate play`, beside forking a shell. Start-up is subtracted."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.step_speed import median_seconds

STEPS = 10_000
NEXTSTATE = [sys.executable, "-m", "nextstate"]


def seconds_to_play(folder, steps):
    action = {"name": "get_parcel", "arguments": {"id": "P1"}}
    (folder / "actions.jsonl").write_text(f"{json.dumps(action)}\n" * steps)
    command = [*NEXTSTATE, "play", folder / "world", "--actions", folder / "actions.jsonl", "--model", "none", "--json"]
    return median_seconds(lambda: subprocess.run(command, check=True, capture_output=True), 5)


def build_world(folder):
    with (folder / "log.jsonl").open("w") as log:
        for number in range(30):
            parcel = {"id": f"P{number % 10}", "status": "waiting", "kilos": number % 10}
            call = {"session_id": number, "tool": "get_parcel", "arguments": {"id": parcel["id"]}, "result": parcel}
            print(json.dumps(call), file=log)
    subprocess.run([*NEXTSTATE, "build", folder / "log.jsonl", "-o", folder / "world"], check=True, capture_output=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        build_world(Path(name))
        read = (seconds_to_play(Path(name), STEPS + 1) - seconds_to_play(Path(name), 1)) / STEPS
    shell = median_seconds(lambda: subprocess.run(["bash", "-c", "ls /"], check=True, capture_output=True), 500)
    print(
        json.dumps(
            {"read_ms": round(1000 * read, 3), "shell_ms": round(1000 * shell, 2), "times": round(shell / read, 1)}
        )
    )
