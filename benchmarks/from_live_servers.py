"""Makes a world of each MCP server with `nextstate explore` alone, and scores it beside the world from logs.

Both are scored on the test tasks of `benchmarks.systems`, and neither gets an export. A world that is there already is
scored as it is. One without a program gets the one in `systems/programs`, which a model wrote from such a world.
"""

import argparse
import asyncio
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.systems import filesystem, git, memory, report, sqlite
from benchmarks.systems.cache import Cache
from benchmarks.systems.measure import PROGRAMS, Score, measure, score_method
from benchmarks.systems.servers import WORKSPACE, find_program
from nextstate import NextstateError, Simulator, World
from nextstate.traces import store
from nextstate.traces.rewrite import rewrite

SERVERS = {"memory": memory, "filesystem": filesystem, "git": git, "sqlite": sqlite}
NEXTSTATE = Path(sys.executable).with_name("nextstate")


def server_command(name: str, root: Path) -> list[str]:
    """The command that the benchmark's logs were recorded with, for the files that `prepare` writes."""
    program = find_program(f"mcp-server-{name}")
    git_settings = [f"{variable}={value}" for variable, value in git.SETTINGS.items()]
    commands = {
        "memory": ["env", f"MEMORY_FILE_PATH={root / 'memory.jsonl'}", program],
        "filesystem": [program, str(root)],
        "git": ["env", *git_settings, program, "--repository", str(root)],
        "sqlite": [program, "--db-path", str(root / "shop.db")],
    }
    return commands[name]


def explore(name: str, world: Path, calls: int, seed: int) -> None:
    """Explores the server in a temporary folder, and builds `world` with that folder renamed to /workspace."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        start, root = folder / "start", folder / "workspace"
        start.mkdir()
        SERVERS[name].prepare(start)
        shutil.copytree(start, root)
        reset = f"{shlex.join(['rm', '-rf', str(root)])} && {shlex.join(['cp', '-a', str(start), str(root)])}"

        command = [NEXTSTATE, "explore", "explored", "--real", shlex.join(server_command(name, root))]
        command += ["--writes", "--reset", reset, "--calls", str(calls), "--seed", str(seed), "--no-validate"]
        subprocess.run(command, cwd=folder, stdout=sys.stderr, check=True)

        def rename(text, key):
            return text.replace(str(root), WORKSPACE)

        explored = World.load(folder / "explored")
        store.append(folder / "renamed", [rewrite(run, rename) for run in explored.recordings()])
        subprocess.run([NEXTSTATE, "build", folder / "renamed", "--output", world], stdout=sys.stderr, check=True)


async def score_explored(cache: Cache, folder: Path) -> list[Score]:
    if not (folder / "program.py").exists():
        shutil.copyfile(PROGRAMS / f"{cache.system.name}.live.py", folder / "program.py")
    with tempfile.TemporaryDirectory() as temporary:
        copy = shutil.copytree(folder, Path(temporary, "world"), ignore=shutil.ignore_patterns("program.py"))
        with_rules = World.load(copy)
        scores = [await score_method(cache, "live server", "rules", lambda: Simulator(with_rules))]
    with_program = World.load(folder)
    scores.append(await score_method(cache, "live server", "program", lambda: Simulator(with_program)))
    return scores


async def compare(name: str, arguments: argparse.Namespace) -> list[Score]:
    cache = Cache(arguments.cache, SERVERS[name].SYSTEM)
    await cache.record()
    world = arguments.output / name
    if not (world / "world.yaml").exists():
        logged_calls = sum(len(run.turns) for run in cache.training())
        explore(name, world.resolve(), arguments.calls or logged_calls, arguments.seed)
    return await measure(cache, "logs", with_program=True) + await score_explored(cache, world)


def as_markdown(scores: list[Score]) -> str:
    by_world = {}
    for score in scores:
        by_world.setdefault((score.system, score.variant), {})[score.method] = score
    rows = []
    for (system, source), by_method in by_world.items():
        cells = [report.score_cell(by_method.get(method)) for method in ("rules", "program")]
        rows.append([system, source, by_method["rules"].calls, *cells])
    legend = "A cell gives the exact share, and then: exact (strictly equal) / wrong / unanswered."
    return f"{legend}\n\n{report.markdown_table(['System', 'From', 'Calls', 'Learned rules', 'Program'], rows)}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.from_live_servers", description=__doc__)
    parser.add_argument("systems", nargs="*", metavar="SYSTEM", help=f"by default all of: {', '.join(SERVERS)}")
    parser.add_argument("--cache", type=Path, default=Path("runs/systems"), metavar="DIR")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/live"), metavar="DIR", help="for the worlds")
    parser.add_argument("--calls", type=int, help="by default as many as the system's logs have")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show-wrong", action="store_true", help="print each wrong reply beside the real one")
    arguments = parser.parse_args()
    for name in arguments.systems:
        if name not in SERVERS:
            parser.error(f'there is no server "{name}". Choose from: {", ".join(SERVERS)}')

    scores = []
    try:
        for name in arguments.systems or SERVERS:
            scores += asyncio.run(compare(name, arguments))
    except (NextstateError, subprocess.CalledProcessError) as error:
        raise SystemExit(str(error)) from None
    for score in scores:
        if arguments.show_wrong and score.variant == "live server":
            print(report.wrong_replies(score))
    print(as_markdown(scores))


if __name__ == "__main__":
    main()
