"""Gets a world's folder ready for a coding agent, and runs one there."""

import itertools
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.files import read_text, write_text
from nextstate.domains.mcp.spec import McpSpec
from nextstate.learn.brief import INSTRUCTIONS, Brief
from nextstate.learn.check import report_of
from nextstate.learn.differences import shortened
from nextstate.learn.report_text import report_text
from nextstate.learn.stub import stub
from nextstate.programs.program import python_name
from nextstate.sim.audit import Audit
from nextstate.sim.world import PROGRAM_FILE, World
from nextstate.state.collection import EXISTENCE
from nextstate.state.store import UNFILTERED, listing_topic, record_topic

BRIEF_FILE, EXAMPLES_FILE = "AGENTS.md", "examples.jsonl"
PROMPT = f"Read {BRIEF_FILE} in this folder, and do what it says."
_MARK = "<!-- Written by `nextstate author`, which writes it again on each run. -->"
_EXAMPLES_MARK = '{"recording": '
_MOST_EXAMPLES, _LONGEST_REPORT = 10_000, 6000


def prepare(world: World, folder: Path) -> list[Path]:
    """Writes the brief and the examples, and a stub where there is no program. Returns the files of the brief."""
    brief = Brief(world)
    parts = brief.parts()
    names = [f"AGENTS-{number}.md" for number in range(1, len(parts) + 1)] if len(parts) > 1 else []
    for name, mark in {BRIEF_FILE: _MARK, EXAMPLES_FILE: _EXAMPLES_MARK, **dict.fromkeys(names, _MARK)}.items():
        if (folder / name).exists() and (text := read_text(folder / name)) and not text.startswith(mark):
            raise InputError(f"{folder / name} was not written by `nextstate author`, and would be lost. Move it away.")
    world.seal.show(brief.open)
    world.seal.save(folder)
    workflow = Path(__file__).with_name("workflow.md").read_text(encoding="utf-8")
    sections = [_MARK, "# Write this world's program", INSTRUCTIONS, workflow, _standing(world), brief.tables()]
    if names:
        listed = [f"- `{name}`: {', '.join(map(python_name, part))}" for name, part in zip(names, parts, strict=True)]
        sections.append("## The tools\n\nTake these files one at a time, and check after each:\n\n" + "\n".join(listed))
    else:
        sections.append(brief.tools(parts[0]))
    for old in folder.glob("AGENTS-*.md"):
        if read_text(old).startswith(_MARK):
            old.unlink()
    for name, part in zip(names, parts, strict=False):
        write_text(folder / name, f"{_MARK}\n\n{brief.tools(part)}\n")
    write_text(folder / BRIEF_FILE, "\n\n".join(section.strip() for section in sections if section) + "\n")
    write_text(folder / EXAMPLES_FILE, "".join(itertools.islice(brief.example_lines(), _MOST_EXAMPLES)))
    if world.program is None:
        write_text(folder / PROGRAM_FILE, stub(world))
    return [folder / name for name in (BRIEF_FILE, *names)]


def _standing(world: World) -> str:
    """Where there is a program already, the job is to mend it."""
    try:
        if not world.code.tools:
            return ""
        audit = world.audit()
    except InputError as error:
        return (
            f"## Where the program stands\n\n`program.py` does not load. Mend it, and do not start over.\n\n    {error}"
        )
    report = shortened(report_text(report_of(world, audit)), _LONGEST_REPORT)
    lines = ["## Where the program stands", "`program.py` exists. Mend and extend it, and do not start over."]
    if missing := [python_name(name) for name in world.spec.tools if name not in world.code.tools]:
        lines.append(f"It does not have these tools yet: {', '.join(missing)}.")
    gaps = "\n".join(_gaps(world, audit, name) for name in world.code.tables.collections)
    return "\n\n".join([*lines, gaps, "The latest check:", "    " + report.replace("\n", "\n    ")])


def _gaps(world: World, audit: Audit, name: str) -> str:
    assert isinstance(world.bound_spec, McpSpec)
    table = world.code.tables.collection_of(name)
    given = world.bound_spec.fit(world.state)[0].get(table)
    if given is not None and world.code.tables.declarations[table].complete:
        return f"- `{name}` starts with {len(given)} records, and is complete."
    versions = (audit.facts.versions(record_topic(table), key) for key in audit.facts.keys(record_topic(table)))
    revealed = sum(any(one.values.get(EXISTENCE) for one in own) for own in versions)
    is_listed = bool(audit.facts.versions(listing_topic(table), UNFILTERED))
    rest = "One of them lists all its keys." if is_listed else "It may have others."
    return f"- `{name}` starts with {len(given or ())} records, and recordings reveal {revealed}. {rest}"


def run_coding_agent(words: Sequence[str], folder: Path) -> int:
    """Returns its exit status.

    It gets the prompt in place of `{prompt}`, or else on standard input. What it prints goes to standard error.
    """
    program = shutil.which(words[0]) if words else None
    if program is None:
        raise InputError(f'There is no program "{"".join(words[:1])}". Give the command that starts your coding agent.')
    takes_prompt = any("{prompt}" in word for word in words)
    done = subprocess.run(
        [Path(program).absolute(), *(word.replace("{prompt}", PROMPT) for word in words[1:])],
        cwd=folder,
        # So that the agent finds this very `nextstate`, even if its environment is not activated.
        env=os.environ | {"PATH": f"{os.environ.get('PATH', '')}{os.pathsep}{sysconfig.get_path('scripts')}"},
        input=b"" if takes_prompt else PROMPT.encode(),
        stdout=sys.stderr,
        check=False,
    )
    return done.returncode
