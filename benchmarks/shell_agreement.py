"""Runs the commands of logs in the interpreter and in the real sandbox, from the same files, and compares the replies.

Only commands that run no program count: those made of the shell and the standard file and text tools. A command that
the interpreter does not follow is run in neither, so both keep the same files. What the log recorded is not used.
"""

import argparse
import asyncio
import json
import re
import shlex
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from nextstate import Action, read_logs
from nextstate.domains.shell.bash.attempt import Doubt, Setting
from nextstate.domains.shell.bash.interpreter import SHELL_COMMANDS, analyse
from nextstate.domains.shell.bash.run import run_script
from nextstate.domains.shell.files import Folder
from nextstate.domains.shell.keystrokes import typed_lines
from nextstate.domains.shell.machine import Machine, Shell
from nextstate.domains.shell.repository import Repository, read_repository
from nextstate.real.swe import SweEnvironment
from nextstate.real.swe_worker import MOST_CHARACTERS

STANDARD_TOOLS = frozenset(
    """awk base64 basename cat chmod chown cksum cmp comm cp cut dd diff dirname du egrep expand expr fgrep find fmt
    fold grep head join ln ls md5sum mkdir mktemp mv nl od paste readlink realpath rev rm rmdir sed seq sha1sum
    sha256sum sha512sum shuf sleep sort split stat tac tail tee touch tr truncate uniq wc whoami xargs""".split()
)
TOP_FOLDER = re.compile(r"(?:\w:|cd |mkdir -p |> )(/(?!(?:bin|dev|etc|home|proc|tmp|usr|var)\b)[a-z][\w-]+)")
MADE_UP_DETAILS = re.compile(
    r"^total \S+$|^d[rwxt-]{9} +\d+ \w+ +\w+ +\S+ \w{3} +\d+ +[\d:]+|\t\d{4}-\d\d-\d\d .*"
    r"|(?<=^[l-][rwx-]{3})[rwx-]{6} +\d+ \w+ +\w+ +| \w{3} +\d+ +[\d:]{4,5}(?= )",
    re.M,
)


def commands_of(trajectory):
    for turn in trajectory.turns:
        arguments = turn.action.arguments
        if isinstance(arguments.get("command"), str) and "path" not in arguments:
            yield arguments["command"]
        else:
            yield from typed_lines(turn.action) or ()


def runs_no_program(command):
    analysis = analyse(command)
    if analysis is None or not analysis.command_names or analysis.is_opaque:
        return False
    started = re.findall(r"(?:-exec|xargs(?: -\S+)*|timeout \S+) +([a-z][\w.-]*)", command)
    return {*analysis.command_names, *started} <= STANDARD_TOOLS | SHELL_COMMANDS


def verdict(machine, command, ours, truth):
    if ours == truth:
        return "agreed"
    run = run_script(machine, command, Setting())
    unusual = [other for other in run.attempts if other.output != run.first.output]
    doubts = {question.doubt for other in unusual for question in other.assumed}
    if Doubt.DETAILS in doubts:
        ours, truth = (MADE_UP_DETAILS.sub("", text) for text in (ours, truth))
        if ours == truth:
            return "times_only"
    # Where `head` cuts a search short, another order shows other lines.
    is_cut = re.search(r"\| *(head|tail)\b", command) and ours.count("\n") == truth.count("\n")
    if Doubt.ORDER in doubts and (sorted(ours.split("\n")) == sorted(truth.split("\n")) or is_cut):
        return "order_only"
    return "binary_files" if Doubt.BINARY in doubts and "binary file matches" in truth else "differed"


async def compare(trajectory, folder, misses):
    commands = list(filter(runs_no_program, commands_of(trajectory)))
    if not commands:
        return Counter()
    tops = list(dict.fromkeys(TOP_FOLDER.findall("\n".join([trajectory.initial_state[-100:], *commands]))))
    root, *others = tops or ["/repo"]
    # The sandbox can write to only one such folder, so the others move to /tmp.
    for other in others:
        commands = [re.sub(rf"(?<![\w.]){other}\b", f"/tmp{other}", command) for command in commands]
    files = Machine().files.put("/tmp", Folder()).put("/home/user", Folder())
    files = files.put(root, Repository.of(read_repository([folder])).files or Folder())
    for other in others:
        files = files.put(f"/tmp{other}", Folder())
    machine = Machine(files, Shell(root), root, home="/home/user", user="user")
    counts, real = Counter(), SweEnvironment(folder)
    real.root = root
    await real.reset()
    try:
        await real.step(
            Action("bash", {"command": shlex.join(["mkdir", "-p", "/tmp", *(f"/tmp{top}" for top in others)])})
        )
        for command in commands:
            run = run_script(machine, command, Setting(may_choose=True))
            if run.output is None:
                counts["not_followed"] += 1
                misses.append(("not_followed", command))
                continue
            line = f"cd {shlex.quote(machine.shell.cwd)}; {command}"
            truth = (await real.step(Action("bash", {"command": line}))).text
            ours = run.output + (f"[exit code {run.first.status}]" if run.first.status else "")
            outcome = verdict(machine, command, ours[:MOST_CHARACTERS], truth[:MOST_CHARACTERS])
            counts[outcome] += 1
            if outcome == "differed":
                misses.append((outcome, command, truth, ours))
            cwd = run.machine.shell.cwd if trajectory.domain == "terminal" else None
            machine = replace(run.machine, shell=Shell(cwd or machine.shell.cwd))
    finally:
        await real.close()
    return counts


async def main(logs, show_misses):
    total, misses = Counter(), []
    with tempfile.TemporaryDirectory() as empty:
        for log in logs:
            path, _, repository = log.partition("=")
            counts = Counter()
            for trajectory in read_logs(path):
                counts.update(await compare(trajectory, Path(repository or empty), misses))
            print(json.dumps({"log": Path(path).name, "commands": counts.total(), **counts}), flush=True)
            total.update(counts)
    print(json.dumps({"log": "all", "commands": total.total(), **total}))
    for miss in misses if show_misses else ():
        print(*(repr(part)[:400] for part in miss), sep="\n    ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", metavar="LOG[=FOLDER]", help="FOLDER has the files that the log starts with")
    parser.add_argument("--show-misses", action="store_true")
    asyncio.run(main(**vars(parser.parse_args())))
