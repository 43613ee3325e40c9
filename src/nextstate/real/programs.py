"""Finds system programs, and makes sure that those we start do not outlive us."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Sequence
from typing import Any

from nextstate.core.errors import InputError


def require(program: str, package: str) -> str:
    """Returns a program's path, or raises an error that names the package to install."""
    if path := shutil.which(program):
        return path
    raise InputError(f"{program} is not installed. On Debian or Ubuntu: sudo apt-get install {package}")


def spawn(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Starts a command in a session of its own. It ends with this process, even if this process is killed."""
    tied = [require("setpriv", "util-linux"), "--pdeathsig", "KILL"]
    options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL) | options
    return subprocess.Popen([*tied, *command], start_new_session=True, text=False, **options)


def stop(process: subprocess.Popen[bytes], *, gently: bool = False) -> None:
    """Kills a process and its group. `gently` first gives it time to remove its files, such as a socket."""
    if gently:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(2)
    with contextlib.suppress(ProcessLookupError, BrokenPipeError), process:
        os.killpg(process.pid, signal.SIGKILL)
