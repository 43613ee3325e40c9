"""Runs real Gitea on loopback, and resets it without a restart.

This imports nothing from nextstate, so that the `reset` command starts quickly.
"""

import getpass
import os
import secrets
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.gitea import starting_state
from benchmarks.gitea.client import Client
from benchmarks.gitea.processes import LOOPBACK, ROOT, free_port, installed, listening

# A reset replaces the database under the running server, so Gitea must keep no copy of it in a cache or an index.
# The write-ahead log is Gitea's faster way to use SQLite.
_SETTINGS = """\
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = {host}
HTTP_PORT = {port}
ROOT_URL = http://{host}:{port}/
DISABLE_SSH = true
SSH_USER = git
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {gitea.database}
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 10000
[repository]
ROOT = {gitea.repositories}
[indexer]
ISSUE_INDEXER_TYPE = db
[cache]
ITEM_TTL = -1
[queue]
TYPE = channel
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = error
"""


@dataclass(frozen=True)
class Gitea:
    """A server, known by the folder that it works in."""

    folder: Path

    @property
    def database(self) -> Path:
        return self.folder / "data" / "gitea.db"

    @property
    def repositories(self) -> Path:
        return self.folder / "data" / "repositories"

    @property
    def saved(self) -> Path:
        """The copy of the starting state."""
        return self.folder / "start"

    @property
    def specification(self) -> Path:
        return self.folder / "swagger.json"

    @property
    def url(self) -> str:
        return (self.folder / "url").read_text()

    @property
    def token(self) -> str:
        return (self.folder / "token").read_text()

    @property
    def reset_command(self) -> str:
        """A shell command that works from any folder."""
        words = [sys.executable, "-m", "benchmarks.gitea", "reset", "--folder", str(self.folder)]
        return shlex.join(["env", f"PYTHONPATH={ROOT}", *words])

    def reset(self) -> None:
        """Brings back the starting state. The counters of ids are in the database, so they come back too."""
        if not (self.saved / "gitea.db").exists():
            raise SystemExit(f"No Gitea has been started in {self.folder}. Run `make gitea`.")
        _copy_database(self.saved / "gitea.db", self.database)
        shutil.rmtree(self.repositories)
        shutil.copytree(self.saved / "repositories", self.repositories)


def _copy_database(source: Path, target: Path) -> None:
    """SQLite's backup takes the locks that make this safe while Gitea has the file open."""
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)


@contextmanager
def running(folder: Path, port: int = 0) -> Iterator[Gitea]:
    """Installs Gitea afresh in `folder`, and runs it in the starting state while the block runs."""
    program = installed("gitea/bin/gitea", "gitea")
    gitea = Gitea(folder.resolve())
    port = free_port(port)
    _write_settings(gitea, port)
    variables = {
        "GITEA_WORK_DIR": str(gitea.folder),
        "HOME": str(gitea.folder),
        "USER": getpass.getuser(),
        "PATH": f"{program.parent}{os.pathsep}{os.defpath}",
        "TZ": "UTC",
    }
    (gitea.folder / "token").write_text(_create_user(program, variables))
    with listening([program, "web"], port, gitea.folder / "log", variables):
        with closing(Client(gitea.url, gitea.token)) as client:
            gitea.specification.write_bytes(client.expect_success("GET", "/swagger.v1.json"))
            starting_state.fill(client)
        _save_starting_state(gitea)
        gitea.reset()
        yield gitea


@contextmanager
def temporary_gitea() -> Iterator[Gitea]:
    with tempfile.TemporaryDirectory() as folder, running(Path(folder)) as gitea:
        yield gitea


def _write_settings(gitea: Gitea, port: int) -> None:
    settings = gitea.folder / "custom" / "conf" / "app.ini"
    if (gitea.folder / "url").exists() and settings.exists():
        shutil.rmtree(gitea.folder)
    elif gitea.folder.exists() and any(gitea.folder.iterdir()):
        raise SystemExit(f"{gitea.folder} holds other files. Give --folder an empty or a new folder.")
    settings.parent.mkdir(parents=True)
    settings.write_text(_SETTINGS.format(user=getpass.getuser(), host=LOOPBACK, port=port, gitea=gitea))
    (gitea.folder / "url").write_text(f"http://{LOOPBACK}:{port}")


def _create_user(program: Path, variables: dict[str, str]) -> str:
    """Creates the database and the user, and returns the user's token."""

    def run(*words: str) -> str:
        finished = subprocess.run([program, *words], env=variables, capture_output=True, text=True)
        if finished.returncode:
            raise SystemExit(f"gitea {words[0]} failed:\n{finished.stdout}{finished.stderr}")
        return finished.stdout.strip()

    name = starting_state.USER
    account = ["--username", name, "--email", f"{name}@example.com", "--password", secrets.token_hex()]
    run("migrate")
    run("admin", "user", "create", *account, "--must-change-password=false")
    printed = run("admin", "user", "generate-access-token", "--username", name, "--scopes", "all", "--raw")
    return printed.splitlines()[-1]  # Warnings come first.


def _save_starting_state(gitea: Gitea) -> None:
    shutil.copytree(gitea.repositories, gitea.saved / "repositories")
    _copy_database(gitea.database, gitea.saved / "gitea.db")
    with closing(sqlite3.connect(gitea.saved / "gitea.db")) as database:
        starting_state.fix_times(database)
