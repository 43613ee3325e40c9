"""Real git repositories for tests, made without the user's configuration."""

import os
import subprocess

_VARIABLES = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}
_USER = ["-c", "user.name=Ada Birch", "-c", "user.email=ada.birch@harbourmail.org"]


def real_git(folder, *words, check=True):
    """Returns what git prints on both streams, and its status."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(["git", *_USER, *words], cwd=folder, env=_VARIABLES, check=check, **streams)
    return done.stdout.decode(), done.returncode


def commit_files(folder, files, message):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    real_git(folder, "add", "-A")
    real_git(folder, "commit", "-m", message)


def make_repository(folder, files):
    folder.mkdir(exist_ok=True)
    real_git(folder, "init", "-b", "main")
    commit_files(folder, files, "First")
    return folder
