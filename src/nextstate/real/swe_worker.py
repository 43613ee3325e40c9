"""Runs inside the sandbox, on the system's Python: a JSON line in, a JSON line out."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

SECONDS, MOST_CHARACTERS = 120, 30_000


def run(command: list[str]) -> tuple[str, int | None]:
    """The output, and the exit status unless the time ran out."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(SECONDS)
        status = process.poll()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        output.seek(0)
        return output.read(MOST_CHARACTERS + 1).decode(errors="replace"), status


def act(name: str, given: dict[str, str]) -> tuple[str, bool]:
    if name == "bash":
        text, status = run(["bash", "-c", given["command"]])
        ending = f"[stopped after {SECONDS} seconds]" if status is None else f"[exit code {status}]" * bool(status)
        return text + ending, status != 0
    if name == "search":
        listing = 'grep -rnIF --exclude-dir=__pycache__ -- "$0" "$1" | sort -t: -k1,1 -k2,2n | head -50'
        return run(["bash", "-c", listing, given["pattern"], given.get("path", ".")])[0] or "No matches.", False
    path = Path(given["path"])
    if name == "write_file":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(given["content"].encode())
        return f"Wrote {given['path']}", False
    if not path.is_file():
        return f"Error: no such file: {given['path']}", True
    text = path.read_bytes().decode(errors="replace")
    if name == "read_file":
        return text, False
    if (count := text.count(given["old_string"])) != 1:
        return f"Error: old_string occurs {count} times in {given['path']}, and must occur once", True
    path.write_bytes(text.replace(given["old_string"], given["new_string"]).encode())
    return f"Edited {given['path']}", False


if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        try:
            reply, failed = act(*json.loads(line))
        except (OSError, ValueError, MemoryError) as error:
            reply, failed = f"Error: {error}", True
        cut = reply[:MOST_CHARACTERS] + "\n[output cut]" * (len(reply) > MOST_CHARACTERS)
        print(json.dumps([cut, failed]), flush=True)
