"""Runs `nextstate stress` on the agent that uses py-gitea, with and without its planted bug."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.gitea.operations import write_covered_part
from benchmarks.gitea.processes import LOOPBACK, NEXTSTATE, free_port, installed, listening
from benchmarks.gitea.server import Gitea, temporary_gitea
from benchmarks.gitea.tasks import TITLES

AGENT = Path(__file__).with_name("agent.py")
SCENARIOS = Path(__file__).with_name("scenarios")
VERSIONS = {"careful": [], "retry bug": ["--retry-bug"]}
_LOGGED_RUNS = 5


def agent_command(base_url: str, flags: list[str]) -> list[str]:
    library = installed("py-gitea", "gitea-tools")
    return ["env", f"PYTHONPATH={library}", sys.executable, str(AGENT), base_url, *flags]


def stress_both(world: Path, other_options: list[str]) -> None:
    for version, flags in VERSIONS.items():
        agent = shlex.join(agent_command("{base_url}", flags))
        command = [NEXTSTATE, "stress", world, SCENARIOS, "--command", agent, "--json", *other_options]
        finished = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        if not finished.stdout:
            raise SystemExit(finished.returncode)
        results = json.loads(finished.stdout)
        print(f"{version}: {len(results['findings'])} findings in {results['episodes']} episodes ({results['run']})")
        for finding in results["findings"]:
            print(f"  {finding['title'].splitlines()[0]}")
        for failure in results["failures"]:
            print(f"  {failure}")


def build_from_agent_logs(world: Path) -> None:
    """Builds a world from `nextstate record http` logs of the careful agent, on other tasks than the scenarios."""
    with temporary_gitea() as gitea, tempfile.TemporaryDirectory() as logs:
        for run in range(_LOGGED_RUNS):
            first, second = TITLES[2 * run : 2 * run + 2]
            task = f"- File: {first}\n- Close: {run + 1}\n- File: {second}\n- Close: {run + 1}\n- File: {first}\n"
            _record_agent(gitea, task, Path(logs))
        specification = write_covered_part(gitea.specification, gitea.folder / "covered.json")
        subprocess.run([NEXTSTATE, "build", logs, "--tools", specification, "--output", world], check=True)


def _record_agent(gitea: Gitea, task: str, logs: Path) -> None:
    gitea.reset()
    port = free_port()
    proxy = [NEXTSTATE, "record", "http", gitea.url, "--port", str(port), "--output", logs]
    with listening(proxy, port, gitea.folder / "proxy.log"):
        agent = agent_command(f"http://{LOOPBACK}:{port}", VERSIONS["careful"])
        variables = os.environ | {"GITEA_TOKEN": gitea.token}
        subprocess.run(agent, input=task, text=True, env=variables, stdout=subprocess.DEVNULL, check=True)
