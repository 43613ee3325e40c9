"""Measures a world of Gitea's API against real Gitea. A command that needs Gitea starts one of its own."""

# Each command imports what it needs, because `reset` runs before every episode and has to start quickly.
import argparse
import contextlib
import signal
import sys
from pathlib import Path

from benchmarks.gitea.server import Gitea, running

CACHE = Path("runs/gitea")


def serve_command(arguments):
    with running(arguments.folder, arguments.port) as gitea, contextlib.suppress(KeyboardInterrupt):
        print(f"Gitea answers at {gitea.url} until Ctrl-C.")
        print(f"Token: {gitea.folder / 'token'}\nOpenAPI file: {gitea.specification}")
        print(f"Reset: {gitea.reset_command}", flush=True)
        signal.pause()


def reset_command(arguments):
    Gitea(arguments.folder).reset()


def record_command(arguments):
    from benchmarks.gitea import measure

    print(measure.describe(run(measure.recorded_tasks(arguments.cache))))


def check_command(arguments):
    from benchmarks.gitea import measure

    score = run(measure.score_gitea_itself(arguments.cache, arguments.pauses))
    print(measure.summary(score))
    if score.wrong:
        raise SystemExit(measure.wrong_replies(score))


def measure_command(arguments):
    from benchmarks.gitea import measure

    score = run(measure.score_world(arguments.world, arguments.cache))
    if arguments.show_wrong:
        print(measure.wrong_replies(score))
    print(measure.summary(score))


def explore_command(arguments):
    from benchmarks.gitea import explore

    sys.exit(explore.explore_once(arguments.world, arguments.calls, arguments.seed, arguments.options))


def logs_command(arguments):
    from benchmarks.gitea import stress

    stress.build_from_agent_logs(arguments.world)


def stress_command(arguments):
    from benchmarks.gitea import stress

    stress.stress_both(arguments.world, arguments.options)


def speed_command(arguments):
    from benchmarks.gitea import measure, speed

    episodes = {episode.id: episode for episode in run(measure.recorded_tasks(arguments.cache))}
    if arguments.episode not in episodes:
        raise SystemExit(f'There is no episode "{arguments.episode}". Choose from: {", ".join(episodes)}')
    speed.compare(arguments.world, episodes[arguments.episode], arguments.seconds)


def run(coroutine):
    import asyncio

    from nextstate import NextstateError

    try:
        return asyncio.run(coroutine)
    except NextstateError as error:
        raise SystemExit(str(error)) from None


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gitea", description=__doc__)
    commands = parser.add_subparsers(required=True)

    def add_command(name, function, description):
        command = commands.add_parser(name, help=description, description=description)
        command.set_defaults(function=function)
        return command

    serve = add_command("serve", serve_command, "run Gitea on loopback, in the starting state")
    serve.add_argument("--port", type=int, default=3931)
    reset = add_command("reset", reset_command, "bring the running Gitea back to the starting state")
    record = add_command("record", record_command, "run the test tasks on Gitea, unless the cache has them")
    check = add_command("check", check_command, "play the test tasks on Gitea again, and compare the replies")
    check.add_argument("--pauses", type=float, default=0.2, help="the chance of waiting a second before a call")
    measure = add_command("measure", measure_command, "score a world on the test tasks, with no model")
    measure.add_argument("--show-wrong", action="store_true", help="print where each wrong reply differs")
    explore = add_command("explore", explore_command, "explore Gitea for one round, and add what is seen to a world")
    explore.add_argument("--calls", type=int, default=500)
    explore.add_argument("--seed", type=int, default=0)
    logs = add_command("from-logs", logs_command, "build a world from recorded runs of the py-gitea agent")
    stress = add_command("stress", stress_command, "stress the py-gitea agent, with and without its retry bug")
    speed = add_command("speed", speed_command, "time the simulator against Gitea and Prism")
    speed.add_argument("--episode", default="triage-10000", help="the test episode whose requests are sent")
    speed.add_argument("--seconds", type=float, default=3, help="the length of each timing")

    for command in (serve, reset):
        command.add_argument("--folder", type=Path, default=CACHE / "server", help="where Gitea keeps its files")
    for command in (record, check, measure, speed):
        command.add_argument("--cache", type=Path, default=CACHE, metavar="DIR")
    for command in (measure, explore, logs, stress, speed):
        command.add_argument("world", type=Path, metavar="WORLD")
    for command in (explore, stress):
        command.epilog = "Any other option is passed on to the nextstate command of this name."

    arguments, other_options = parser.parse_known_args()
    arguments.options = other_options
    if arguments.options and arguments.function not in (explore_command, stress_command):
        parser.error(f"unrecognized arguments: {' '.join(arguments.options)}")
    return arguments


def main():
    arguments = parse_arguments()
    # An exit runs the code that stops the servers, which the signal's default action would skip.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    arguments.function(arguments)


if __name__ == "__main__":
    main()
