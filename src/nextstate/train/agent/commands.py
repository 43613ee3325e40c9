"""Runs the user's own commands from a recipe."""

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from nextstate.core.errors import InputError, NextstateError
from nextstate.real.catalogue import split_command


def run_command(command: str, placeholders: Mapping[str, str | Path]) -> str:
    """Fills in the placeholders, runs the command without a shell, and returns the last line that it printed."""
    # The command is split first, so that a path with spaces stays one word.
    words = split_command(command)
    for name, value in placeholders.items():
        words = [word.replace(f"{{{name}}}", str(value)) for word in words]
    in_this_environment = {"nextstate": [sys.executable, "-m", "nextstate"], "python": [sys.executable]}
    try:
        program = in_this_environment.get(words[0], words[:1])
        done = subprocess.run([*program, *words[1:]], stdout=subprocess.PIPE, text=True, errors="replace")
    except (OSError, IndexError) as error:
        raise InputError(f"`{command}` cannot be started ({error}).") from None
    if done.returncode:
        raise NextstateError(
            f"`{command}` ended with status {done.returncode}. Mend it, and run again.\n{done.stdout[-1000:]}"
        )
    return done.stdout.strip().rpartition("\n")[2]
