"""Runs inside the sandbox, on the system's Python. It reads each call as a line of JSON, and answers with another."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

SECONDS = 120
MOST_CHARACTERS = 30_000


def run(command: list[str]) -> tuple[str, int | None]:
    """Returns a command's output and its exit status, which is None if the time ran out."""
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


def call_tool(name: str, arguments: dict[str, str]) -> tuple[str, bool]:
    """Returns a tool's reply, and whether it is an error."""
    if name == "bash":
        text, status = run(["bash", "-c", arguments["command"]])
        if status is None:
            text += f"[stopped after {SECONDS} seconds]"
        elif status != 0:
            text += f"[exit code {status}]"
        return text, status != 0
    if name == "search":
        listing = 'grep -rnIF --exclude-dir=__pycache__ -- "$0" "$1" | sort -t: -k1,1 -k2,2n | head -50'
        text, _ = run(["bash", "-c", listing, arguments["pattern"], arguments.get("path", ".")])
        return text or "No matches.", False
    path = Path(arguments["path"])
    if name == "write_file":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(arguments["content"].encode())
        return f"Wrote {arguments['path']}", False
    if not path.is_file():
        return f"Error: no such file: {arguments['path']}", True
    text = path.read_bytes().decode(errors="replace")
    if name == "read_file":
        return text, False
    if (count := text.count(arguments["old_string"])) != 1:
        return f"Error: old_string occurs {count} times in {arguments['path']}, and must occur once", True
    path.write_bytes(text.replace(arguments["old_string"], arguments["new_string"]).encode())
    return f"Edited {arguments['path']}", False


if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        try:
            reply, failed = call_tool(*json.loads(line))
        except (OSError, ValueError, MemoryError) as error:
            reply, failed = f"Error: {error}", True
        if len(reply) > MOST_CHARACTERS:
            reply = reply[:MOST_CHARACTERS] + "\n[output cut]"
        print(json.dumps([reply, failed]), flush=True)
