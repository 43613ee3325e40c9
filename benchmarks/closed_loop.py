"""Short tasks for `stress` and `replay`, in the bundled example and in a terminal. Some cannot be done."""

import argparse
import random
import re
from pathlib import Path

from nextstate import Scenario
from nextstate.core.files import dump_yaml, write_text
from nextstate.example.explorer import starting_state
from nextstate.real.explorers import WORDS, phrase
from nextstate.real.explorers.shell import typed

TASKS = 24


def marketing_tasks(draw):
    """The server refuses to mail someone who has unsubscribed, and to add nothing to the budget."""
    for contact in draw.sample(starting_state()["contacts"], TASKS * 2 // 3):
        subject = phrase(draw)
        yield f'E-mail {contact["name"]} with the subject "{subject}".', "send_email", {"subject": subject}
    for amount in (0, 0, 1, 2.5, 5, 10, 20, 40):
        yield f"Add {amount} to the budget.", "add_funds", {"amount": amount}


def terminal_tasks(draw):
    """A folder may have to be made first, and /usr cannot be written to."""
    for _ in range(TASKS):
        folder = draw.choice(["", f"{draw.choice(WORDS)}/", "/usr/"])
        yield phrase(draw), f"{folder}{draw.choice(WORDS)}.txt"


def terminal_agent(task, tools):
    line, path = re.match(r"Put '(.+)' in (\S+), and show the file", task).groups()

    def run(command):
        return tools["keystrokes"](**typed(command).arguments)

    if "No such file" in run(f"echo '{line}' > {path}"):
        run(f"mkdir -p {path.rpartition('/')[0]} && echo '{line}' > {path}")
    return f"\n{line}\n" in run(f"cat {path}")


def main(folder):
    draw = random.Random(0)
    scenarios = {
        "mcp": [
            Scenario(task=task, verify={"required": [{"tool": tool, "arguments": arguments}]})
            for task, tool, arguments in marketing_tasks(draw)
        ],
        "terminal": [
            Scenario(task=f"Put '{line}' in {path}, and show the file.", verify={"state": [f"{line!r} in screen"]})
            for line, path in terminal_tasks(draw)
        ],
    }
    for domain, own in scenarios.items():
        for number, scenario in enumerate(own):
            write_text(folder / f"{domain}-tasks" / f"{number:02}.yaml", dump_yaml(scenario.portable()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
