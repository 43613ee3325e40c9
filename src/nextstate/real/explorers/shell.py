"""Explorers of a terminal and of a repository."""

import random
import re

from nextstate.core.types import Action, Observation
from nextstate.real.explorers import WORDS, Moves, phrase


def typed(line: str) -> Action:
    return Action("keystrokes", {"commands": [{"keystrokes": f"{line}\n", "duration": 5}]})


def explore_terminal(draw: random.Random, start: Observation) -> Moves:
    """Keeps to a few names, so that later commands depend on earlier ones, and some name what is gone."""
    names = [f"{word}.{draw.choice(['txt', 'log', 'md'])}" for word in draw.sample(WORDS, 4)]
    written: list[str] = []
    yield typed(draw.choice(["ls -A", "pwd", "whoami"]))
    while True:
        new = draw.choice(names)
        old = draw.choice(written[-3:] or names)
        folder = draw.choice(WORDS[:3])
        writes = [
            f"echo '{phrase(draw)}' > {new}",
            f"cat > {new} <<'EOF'\n{phrase(draw)}\n{phrase(draw)}\nEOF",
            f"printf '{phrase(draw)}\\n{phrase(draw)}\\n' > {new}",
        ]
        changes = [
            f'echo "{phrase(draw)}" >> {old}',
            f"mv {old} {new}",
            f"cp {old} {new}",
            f"rm {old}",
            f"sed -i s/a/A/ {old}",
        ]
        reads = [f"wc -l {old}", f"grep -n {draw.choice('aeo')} {old}", f"sort {old}", f"head -1 {old}", "ls", "ls -R"]
        others = [f"mkdir -p {folder} && cd {folder} && pwd", "cd", f"N={draw.randint(1, 99)}", 'echo "N is $N"']
        others += [f"{draw.choice(WORDS)} --help", "touch /usr/note", f"python3 -c 'print({draw.randint(2, 99)} ** 2)'"]
        weights = [3, 3, 5, 3, 2] if written else [1, 0, 0, 0, 0]
        group = draw.choices([writes, changes, [f"cat {old}"], reads, others], weights)[0]
        line = draw.choice(group)
        if new in line:
            written.append(new)
        yield typed(line)


def explore_repository(draw: random.Random, start: Observation) -> Moves:
    """Reads code, breaks a line, tests, and mends it, with notes on the side."""
    listing = yield Action("bash", {"command": "find . -type f -name '*.py' -size -24k | sort | head -60"})
    sources = [line.removeprefix("./") for line in listing.text.split()] or ["README.md"]
    sources = draw.sample(sources, min(3, len(sources)))
    notes = f"notes/{draw.choice(WORDS)}.md"
    while True:
        path = draw.choice(sources)
        match draw.choice(["edit", "edit", "note", "search", "mistake"]):
            case "edit":
                source = yield Action("read_file", {"path": path})
                old = draw.choice(re.findall(r"^ +return \w.*", source.text, re.M) or ["import"])
                new = f"{old}  # {phrase(draw)}" if draw.random() < 0.5 else f"{old} and None"
                yield Action("edit_file", {"path": path, "old_string": old, "new_string": new})
                checks = [
                    f"python3 -m py_compile {path}; wc -l {path}",
                    "python3 -m pytest -qx -p no:cacheprovider | tail -5",
                ]
                yield draw.choice(
                    [Action("read_file", {"path": path}), Action("bash", {"command": draw.choice(checks)})]
                )
            case "note":
                yield Action("write_file", {"path": notes, "content": f"{phrase(draw)}\n"})
                yield Action("bash", {"command": f"echo '{phrase(draw)}' >> {notes} && cat {notes}"})
            case "search":
                yield Action(
                    "search", {"pattern": draw.choice(["raise ", "import os", "class ", "TODO"]), "path": path}
                )
            case "mistake":
                yield Action("read_file", {"path": draw.choice([notes, f"{draw.choice(WORDS)}.py"])})
