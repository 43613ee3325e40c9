"""The user's own commands in a recipe. They run without a shell, and a path stays one word."""

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from nextstate.core.errors import InputError, NextstateError
from nextstate.real.catalogue import words_of


def run_command(command: str, places: Mapping[str, str | Path]) -> str:
    """Returns the last line that it printed."""
    words = words_of(command)
    for name, place in places.items():
        words = [word.replace(f"{{{name}}}", str(place)) for word in words]
    own = {"nextstate": [sys.executable, "-m", "nextstate"], "python": [sys.executable]}
    try:
        done = subprocess.run(
            [*own.get(words[0], words[:1]), *words[1:]], stdout=subprocess.PIPE, text=True, errors="replace"
        )
    except (OSError, IndexError) as error:
        raise InputError(f"`{command}` cannot be started ({error}).") from None
    if done.returncode:
        raise NextstateError(
            f"`{command}` ended with status {done.returncode}. Mend it, and run again.\n{done.stdout[-1000:]}"
        )
    return done.stdout.strip().rpartition("\n")[2]
