"""Builds worlds from the logs of real systems, and measures them on tasks that are not in the logs."""

import argparse
import asyncio
import sys
from pathlib import Path

from benchmarks.systems import prompts, report
from benchmarks.systems.cache import Cache, variants
from benchmarks.systems.catalogue import SYSTEMS
from benchmarks.systems.measure import measure
from nextstate import NextstateError, World
from nextstate.core.values import failed

# How the SQLite server and BFCL's lists begin a failure that `failed` does not recognise.
OTHER_FAILURES = ("Database error:", "[{'error':", "['Error:")


async def record_command(caches, arguments):
    for cache in caches:
        await cache.record()
        for part in ("training", "test"):
            runs = cache.runs(part)
            replies = [turn.observation for run in runs for turn in run.turns]
            failures = sum(failed(reply) or reply.text.startswith(OTHER_FAILURES) for reply in replies)
            counts = f"{len(runs)} episodes, {len(replies)} calls, {failures / len(replies):.0%} failed"
            print(f"{cache.system.name}, {part}: {counts}", flush=True)


async def worlds_command(caches, arguments):
    for cache in caches:
        await cache.record()
        for variant in variants(cache.system):
            folder = arguments.output / f"{cache.system.name}.{variant}"
            World.load(await asyncio.to_thread(cache.build_world, variant)).save(folder)
            print(folder, flush=True)


async def measure_command(caches, arguments):
    scores = []
    for cache in caches:
        await cache.record()
        for variant in variants(cache.system):
            print(f"Measuring {cache.system.name}.{variant}", file=sys.stderr)
            if arguments.rebuild:
                await asyncio.to_thread(cache.build_world, variant)
            scores += await measure(cache, variant, with_program=not (arguments.no_programs or arguments.episodes))
    if arguments.show_wrong:
        for score in scores:
            print(report.wrong_replies(score), file=sys.stderr if arguments.json else sys.stdout)
    print(report.as_json(scores) if arguments.json else report.as_markdown(scores))


async def prompts_command(caches, arguments):
    scores = []
    for cache in caches:
        await cache.record()
        for variant in variants(cache.system):
            print(f"Measuring {cache.system.name}.{variant}", file=sys.stderr)
            scores += await prompts.measure_prompts(cache, variant, arguments.tasks)
    if arguments.show_misses:
        for score in scores:
            for miss in score.misses:
                print(miss)
    print(prompts.as_markdown(scores))


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.systems", description=__doc__)
    commands = parser.add_subparsers(required=True)

    def add_command(name, run, description):
        command = commands.add_parser(name, help=description, description=description)
        command.add_argument("systems", nargs="*", metavar="SYSTEM", help=f"by default all of: {', '.join(SYSTEMS)}")
        command.add_argument("--cache", type=Path, default=Path("runs/systems"), metavar="DIR")
        command.set_defaults(run=run, episodes=None)
        return command

    add_command("record", record_command, "run the training and test tasks that the cache lacks")
    worlds = add_command("worlds", worlds_command, "build worlds from the training runs, and cache them too")
    worlds.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    measuring = add_command("measure", measure_command, "score each method on the test tasks")
    measuring.add_argument("--json", action="store_true")
    measuring.add_argument("--show-wrong", action="store_true", help="print each wrong reply beside the real one")
    measuring.add_argument("--rebuild", action="store_true", help="build the cached worlds again first")
    measuring.add_argument("--episodes", type=int, metavar="N", help="build from the first N runs, with no program")
    measuring.add_argument("--no-programs", action="store_true")
    prompting = add_command("prompts", prompts_command, "count the needed records that the model's prompts hold")
    prompting.add_argument("--tasks", type=int, metavar="N", help="use only the first N test tasks of each system")
    prompting.add_argument("--show-misses", action="store_true", help="print each record that a prompt lacks")
    arguments = parser.parse_args()
    for name in arguments.systems:
        if name not in SYSTEMS:
            parser.error(f'there is no system "{name}". Choose from: {", ".join(SYSTEMS)}')
    return arguments


def main():
    arguments = parse_arguments()
    caches = [Cache(arguments.cache, SYSTEMS[name], arguments.episodes) for name in arguments.systems or SYSTEMS]
    try:
        asyncio.run(arguments.run(caches, arguments))
    except NextstateError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
