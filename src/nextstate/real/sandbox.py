"""The bubblewrap sandbox: no network, no host files but /usr, and limits on memory, disk and time."""

import io
import os
import subprocess
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from nextstate.core.errors import InputError
from nextstate.real.programs import require, spawn

MEMORY_BYTES, DISK_BYTES, CPU_SECONDS, PROCESSES = 2**30, 2**28, 600, 512
_NOBODY = "65534"
_PASSWD = b"user:x:1000:1000::/home/user:/bin/bash\n"


def _holding(data: bytes) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file


def _archive(folder: Path | None) -> bytes:
    """The folder goes in as data, so the sandbox never has a path to the original."""
    if folder and not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for child in sorted(folder.iterdir()) if folder else ():
            archive.add(child, child.name, filter=lambda entry: None if entry.name == ".git" else entry)
    return packed.getvalue()


def start(
    command: Sequence[str], root: str, seed: Path | None, variables: Mapping[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    """Run `command` in `root`, which starts as a copy of `seed`. There is no way to run it unsandboxed."""
    bubblewrap = require("bwrap", "bubblewrap")
    environment = {"HOME": "/home/user", "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "USER": "user", **variables}
    with _holding(_PASSWD) as passwd, _holding(b"user:x:1000:\n") as group, _holding(_archive(seed)) as archive:
        data = {"/etc/passwd": passwd, "/etc/group": group, "/seed.tar": archive}
        words = [
            bubblewrap,
            "--unshare-all",
            "--die-with-parent",
            "--uid",
            "1000",
            "--gid",
            "1000",
            "--hostname",
            "box",
        ]
        words += ["--ro-bind", "/usr", "/usr", "--ro-bind-try", "/etc/alternatives", "/etc/alternatives", "--clearenv"]
        for name in ("bin", "sbin", "lib", "lib64"):
            words += ["--symlink", f"usr/{name}", f"/{name}"]
        for path, file in data.items():
            words += ["--ro-bind-data", str(file.fileno()), path]
        words += ["--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev"]
        for folder in dict.fromkeys(("/tmp", "/home/user", root)):
            words += ["--size", str(DISK_BYTES), "--tmpfs", folder]
        for name, value in environment.items():
            words += ["--setenv", name, value]
        limits = ["prlimit", f"--as={MEMORY_BYTES}", f"--cpu={CPU_SECONDS}", f"--nproc={PROCESSES}", "--core=0"]
        unpack = ["sh", "-c", 'tar xf /seed.tar && chmod -R u+w . && exec "$@"', "sh"]
        words += ["--remount-ro", "/", "--chdir", root, *limits, *unpack, *command]
        # Under root, the sandbox's user would still be root to the files that it can see.
        demoted = ["--reuid", _NOBODY, "--regid", _NOBODY, "--clear-groups"] if os.geteuid() == 0 else []
        return spawn([*demoted, *words], pass_fds=[file.fileno() for file in data.values()], **options)


def refusal_to_start(output: str) -> InputError:
    return InputError(
        f"The sandbox did not start ({output.strip()[-300:] or 'no output'}). bubblewrap needs unprivileged "
        "user namespaces; nothing is ever run without it."
    )
