"""Runs the real `nextstate` command."""

import json
import subprocess
import sys


def nextstate(*arguments):
    """Returns its JSON. Exit status 1 is a failed gate, which comes with JSON too."""
    command = [sys.executable, "-m", "nextstate", *map(str, arguments), "--json"]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode not in (0, 1) or not process.stdout:
        raise SystemExit(f"{' '.join(command)} failed:\n{process.stderr}")
    return json.loads(process.stdout)
