"""Follows the guides as a reader would, in one folder, with fewer steps and tasks.

A block with a title is saved under that name, and an `sh` block is run. A `shell` block needs what CI lacks.
A command must succeed, unless it ends with the comment `# exits 1`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.llama import llama_server
from tests.helpers import ROOT, SMALL_MODEL, program

GUIDES = [
    "http",
    "explore",
    "simulate",
    "stress-in-ci",
    "program",
    "keep-up-to-date",
    "served-model",
    "train-world-model",
    "train-agent",
    "warm-up",
    "extend",
]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.M | re.S)
SMALLER = {
    r"steps: \d+": "steps: 2",
    r"turns: \d+": "turns: 2",
    r"--count \d+": "--count 20",
    r"--calls \d+": "--calls 60",
}
EXPECTED_FAILURE = {r"(.+?) +# exits 1": r"status=0; \1 || status=$?; test $status = 1"}
ISOLATED = {"pip install": "pip install --target installed"}
SHOWN = {
    "http": 'get_note [recording] {"status":200,"body":{"id":1,"title":"Buy milk"}}',
    "explore": "Made 60 calls",
    "simulate": '[state] {"total":17',
    "stress-in-ci": "lost_reply",
    "program": 'get_price [code] {"price":21}',
    "keep-up-to-date": '"oversize":true}\nnotes: A held parcel',
    "served-model": "review_subject [model",
    "train-world-model": "--model runs/world-model/rl",
    "train-agent": "before RL",
    "warm-up": "same compute",
    "extend": "ping",
}


@pytest.fixture(scope="module")
def follow(tmp_path_factory):
    folder, printed = tmp_path_factory.mktemp("reader"), {}
    installed = str(folder / "installed")
    settings = {"PYTHONPATH": installed, "MODEL": "smol", "AGENT": "runs/world-model/rl"}
    settings["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def follow_one(name, **more):
        for language, title, text in BLOCK.findall((ROOT / f"docs/guides/{name}.md").read_text()):
            for written, run in (SMALLER | ISOLATED | EXPECTED_FAILURE).items():
                text = re.sub(written, run, text)
            if title:
                (folder / title).parent.mkdir(exist_ok=True)
                (folder / title).write_text(text)
            elif language == "sh":
                environment = os.environ | settings | more
                done = subprocess.run(
                    ["bash", "-ec", text], cwd=folder, env=environment, capture_output=True, text=True
                )
                assert done.returncode == 0, f"{text}\n{done.stdout[-1000:]}\n{done.stderr[-2000:]}"
                yield done.stdout

    def follow_up_to(last):
        for name in (name for name in GUIDES[: GUIDES.index(last) + 1] if name not in printed):
            if name == "served-model":
                with llama_server(SMALL_MODEL, program=program("llama-server")) as url:
                    printed[name] = "".join(follow_one(name, URL=url))
            else:
                printed[name] = "".join(follow_one(name))
        return printed[last]

    return follow_up_to


@pytest.mark.parametrize("name", GUIDES)
def test_a_guides_commands_work(name, follow):
    assert SHOWN[name] in follow(name)


def test_every_guide_is_followed_and_every_link_in_the_docs_leads_somewhere():
    assert {path.stem for path in (ROOT / "docs/guides").iterdir()} == set(GUIDES)
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.+)", path.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings], (
                    f"{page.name}: {anchor}"
                )
