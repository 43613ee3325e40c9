"""Starts and stops the benchmark's servers, all on loopback."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
NEXTSTATE = Path(sys.executable).with_name("nextstate")
LOOPBACK = "127.0.0.1"
_SECONDS_TO_START = 120


def installed(path: str, target: str) -> Path:
    """Returns a path under .tools, which `make TARGET` installs."""
    found = ROOT / ".tools" / path
    if not found.exists():
        raise SystemExit(f"{found} is not installed. Run `make {target}`.")
    return found


def free_port(wanted: int = 0) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, wanted))
        except OSError:
            raise SystemExit(f"Port {wanted} is in use. Choose another with --port.") from None
        return probe.getsockname()[1]


@contextmanager
def listening(command: list, port: int, log: Path, variables: dict | None = None) -> Iterator[subprocess.Popen]:
    """Runs a server while the block runs. The block starts when the server accepts connections."""
    with log.open("w") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=variables)
    try:
        deadline = time.monotonic() + _SECONDS_TO_START
        while not _accepts_connections(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.05)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _accepts_connections(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
