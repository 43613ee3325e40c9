"""Checks against libraries that need an environment of their own: `make stacks`."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from tests.helpers import ROOT, SMALL_MODEL


@pytest.fixture(scope="session")
def model_folder():
    return snapshot_download(SMALL_MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])


@pytest.fixture
def run_in(tmp_path):
    """Runs a script from `users` in a stack's environment, and returns the JSON on its last line."""

    def run(stack, script, *arguments):
        command = [ROOT / ".tools/stacks" / stack / "bin/python", Path(__file__).parent / "users" / script, *arguments]
        offline = {"HF_HUB_OFFLINE": "1", "USE_HF": "1", "GRADIO_ANALYTICS_ENABLED": "False"}
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=os.environ | offline)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout.splitlines()[-1])

    return run
