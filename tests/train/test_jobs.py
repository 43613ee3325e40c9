"""Exported jobs, with a script in place of each stack. `make stacks` gives them to the stacks themselves."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.helpers import cli

RECORDER = """#!/bin/sh
printf '%s\\n' "$@"
mkdir -p "$OUTPUT" && echo 7 > "$OUTPUT/latest_checkpointed_iteration.txt"
"""


def launched_arguments(script, *arguments):
    """Runs a launch file, and returns the arguments that it gives to its stack."""
    programs = script.parent / "programs"
    programs.mkdir()
    for name in ("swift", "python", "torchrun"):
        (programs / name).write_text(RECORDER)
        (programs / name).chmod(0o755)
    variables = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "OUTPUT": str(script.parent / "output")}
    done = subprocess.run(["sh", script, *arguments], env=variables, capture_output=True, text=True, check=True)
    return done.stdout.splitlines()


@pytest.mark.parametrize(
    ("stack", "stage", "files"),
    [
        ("verl", "cpt", {"cpt.parquet", "verl_dataset.py"}),
        ("verl", "warm-up", {"warm-up.parquet", "verl_reward.py"}),
        ("ms-swift", "sft", {"sft.jsonl"}),
        ("ms-swift", "rl", {"rl.jsonl", "swift_reward.py"}),
    ],
)
def test_a_moved_job_launches_with_its_own_files(stack, stage, files, pools, tmp_path):
    written = json.loads(
        cli("export", pools / "rl", "--for", stack, "--stage", stage, "-o", tmp_path / "a", "--json").stdout
    )
    job = (tmp_path / "a").rename(tmp_path / "moved here")
    arguments = launched_arguments(job / Path(written["launch"]).name, "my/model", "one-more")
    named = {Path(word.rpartition("=")[2].strip("'")) for word in arguments if str(job) in word}
    assert {path.name for path in named if path.is_file()} == files
    assert arguments[-1] == "one-more" and any("my/model" in word for word in arguments)
    assert (job / "output/last").is_symlink() == (stack == "verl")


def test_a_launch_file_of_the_users_is_not_overwritten(pools, tmp_path):
    (tmp_path / "rl.sh").write_text("mine")
    assert "would be lost" in cli("export", pools / "rl", "--for", "verl", "-o", tmp_path, expect=2).stderr
