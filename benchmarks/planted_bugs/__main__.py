"""Plants one bug at a time in a careful agent, and counts how many `nextstate stress` finds."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.planted_bugs import report
from benchmarks.planted_bugs.measure import AGENT_MODULES, measure
from nextstate import NextstateError


def parse_arguments():
    names = ", ".join(AGENT_MODULES)
    parser = argparse.ArgumentParser(prog="python -m benchmarks.planted_bugs", description=__doc__)
    parser.add_argument("worlds", nargs="*", metavar="WORLD", help=f"by default all of: {names}")
    parser.add_argument("--cache", type=Path, default=Path("runs/systems"), metavar="DIR")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="a new folder in which to keep the runs")
    arguments = parser.parse_args()
    for world in arguments.worlds:
        if world not in AGENT_MODULES:
            parser.error(f'there is no world "{world}". Choose from: {names}')
    if arguments.output and arguments.output.exists():
        parser.error(f"{arguments.output} already exists")
    return arguments


def main():
    arguments = parse_arguments()
    results = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.output or Path(temporary)
        try:
            for world in arguments.worlds or AGENT_MODULES:
                results += measure(world, folder / world, arguments.cache)
        except NextstateError as error:
            raise SystemExit(str(error)) from None
    print(report.as_markdown(results))


if __name__ == "__main__":
    main()
