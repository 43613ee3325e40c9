"""One round of `nextstate explore` on real Gitea. The explorer gets the OpenAPI file, and no logs or tasks."""

import subprocess
from pathlib import Path

from benchmarks.gitea.operations import OPERATIONS
from benchmarks.gitea.processes import NEXTSTATE
from benchmarks.gitea.server import temporary_gitea


def explore_once(world: Path, calls: int, seed: int, other_options: list[str]) -> int:
    """Returns the command's exit status."""
    with temporary_gitea() as gitea:
        command = [NEXTSTATE, "explore", world, "--real", gitea.url, "--tools", gitea.specification]
        command += ["--writes", "--reset", gitea.reset_command, "--header", f"Authorization: token {gitea.token}"]
        command += ["--calls", str(calls), "--seed", str(seed)]
        for operation in OPERATIONS:
            command += ["--allow", operation]
        return subprocess.run([*command, *other_options]).returncode
