"""How many turns of other people's coding and terminal logs code answers, with no model.

Each coding run is predicted by a world built from the other runs of its harness, with its repository at the task's
commit. Terminal runs have no repository, and are held out a fifth at a time.
"""

import argparse
import asyncio
import json
from collections import Counter
from pathlib import Path

from nextstate import Scenario, Simulator, World, read_logs
from nextstate.domains.shell.bash.interpreter import SHELL_COMMANDS, analyse
from nextstate.domains.shell.keystrokes import typed_lines
from nextstate.evaluate.fidelity import predict_turns

# Each log, with its repository, the task's commit, and the folder that it was in where the other logs cannot say.
CODING_RUNS = {
    "mini-swe-agent": {
        "pvlib-python-1154.traj.json": ("pvlib-python", "0b8f24c2", None),
        "pydicom-1256.traj.json": ("pydicom", "49a3da4a", None),
        "pydicom-1694.traj.json": ("pydicom", "f8cf45b6", None),
        "pydicom-901.traj.json": ("pydicom", "3746878d", None),
        "pyvista-4315.traj.json": ("pyvista", "db6ee8dd", None),
    },
    "swe-agent": {
        "marshmallow-1867.traj": ("marshmallow", "bfd2593d", "/testbed"),
        "pydicom-1458.traj": ("pydicom", "8da0b9b2", "/pydicom__pydicom"),
    },
}
TERMINAL_LOGS = ["terminus-chat", "openai-responses/terminus-2-terminal-bench.jsonl"]
NOT_PROGRAMS = SHELL_COMMANDS.union(
    """awk basename cat chmod chown cmp comm cp cut date df diff dirname du egrep file find git grep head join ln ls
    md5sum mkdir mktemp mv nl paste readlink realpath rev rm rmdir sed seq sha256sum sleep sort stat tac tail tee touch
    tr tree uniq wc which whoami create edit find_file goto insert open search_dir search_file submit""".split()
)
"""The shell, the usual tools, git and SWE-agent's commands, whether or not the interpreter follows them."""


def runs_a_program(action):
    scripts = typed_lines(action) if action.name == "keystrokes" else [action.arguments.get("command", "")]
    if scripts and scripts[0].startswith(("edit ", "insert ")):
        return False
    analyses = [analyse(script) for script in scripts or ()]
    return any(name not in NOT_PROGRAMS for analysis in analyses if analysis for name in analysis.command_names)


def outcome_of(result):
    if result.predicted is None:
        return "unanswered"
    if result.exact:
        return "exact"
    is_reordered = sorted(result.predicted.text.split("\n")) == sorted(result.turn.observation.text.split("\n"))
    return "wrong, but only in order" if is_reordered else "wrong"


def score(world, scenario, runs, counts, *, invent, show):
    def report(result):
        outcome = outcome_of(result)
        counts["all turns"][outcome] += 1
        if not runs_a_program(result.turn.action):
            counts["no program"][outcome] += 1
        if outcome in show and not (outcome == "unanswered" and runs_a_program(result.turn.action)):
            print(outcome, result.position, json.dumps(result.turn.action.arguments)[:300])
            if result.predicted:
                print(
                    f"  real      {result.turn.observation.text[:900]!r}\n  predicted {result.predicted.text[:900]!r}"
                )

    asyncio.run(predict_turns(lambda: Simulator(world, scenario), runs, report, invent=invent))


def new_counts():
    return {"all turns": Counter(), "no program": Counter()}


def coding_rows(traces, repositories, harness, **options):
    logs = {name: list(read_logs(traces / harness / name)) for name in CODING_RUNS[harness]}
    for name, (repository, commit, root) in CODING_RUNS[harness].items():
        world = World.build([run for other, runs in logs.items() if other != name for run in runs])
        clone = repositories / repository
        given = [Path(f"{clone}@{commit}")] if clone.exists() else []
        counts = new_counts()
        score(world, Scenario(state_files=given, state={"root": root} if root else {}), logs[name], counts, **options)
        yield f"{harness}/{name}" + ("" if given else " (no repository)"), counts


def terminal_row(traces, log, **options):
    runs, counts = list(read_logs(traces / log)), new_counts()
    for fold in range(5):
        world = World.build([run for number, run in enumerate(runs) if number % 5 != fold])
        score(world, Scenario(), runs[fold::5], counts, **options)
    return log, counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("repositories", type=Path, help="a folder with a clone of each repository, under its name")
    parser.add_argument("--only", default="", help="a part of the name of the logs to score")
    parser.add_argument("--simulate", action="store_true", help="make up orders and times, as a simulation does")
    parser.add_argument("--show", action="append", default=[], help="print the turns with this outcome")
    given = parser.parse_args()
    options = {"invent": given.simulate, "show": given.show}
    for harness in (harness for harness in CODING_RUNS if given.only in harness):
        for name, counts in coding_rows(given.traces, given.repositories, harness, **options):
            print(name, json.dumps(counts), flush=True)
    for log in (log for log in TERMINAL_LOGS if given.only in log):
        name, counts = terminal_row(given.traces, log, **options)
        print(name, json.dumps(counts), flush=True)
