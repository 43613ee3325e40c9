"""Gets a world's folder ready for a coding agent, and runs one there."""

import itertools
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.core.files import read_text, write_text
from nextstate.core.types import Json
from nextstate.domains.mcp.spec import McpSpec, McpTool
from nextstate.learn.brief import INSTRUCTIONS, Brief
from nextstate.learn.check import report_of
from nextstate.learn.differences import shortened
from nextstate.learn.report_text import report_text
from nextstate.programs.program import python_name
from nextstate.sim.audit import Audit
from nextstate.sim.world import PROGRAM_FILE, World
from nextstate.state.collection import EXISTENCE
from nextstate.state.exports import ROW_NUMBER, best_collection, unique_columns
from nextstate.state.rows import as_tables
from nextstate.state.store import UNFILTERED, listing_topic, record_topic

BRIEF_FILE = "AGENTS.md"
EXAMPLES_FILE = "examples.jsonl"
PROMPT = f"Read {BRIEF_FILE} in this folder, and do what it says."
_MARK = "<!-- Written by `nextstate author`, which writes it again on each run. -->"
_EXAMPLES_MARK = '{"recording": '
_MOST_EXAMPLES = 10_000
_LONGEST_REPORT = 6000
_PYTHON_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
}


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
    sections = [_MARK, "# Write this world's program", INSTRUCTIONS, workflow, _program_status(world), brief.tables()]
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


def _program_status(world: World) -> str:
    """Writes the section that says how an existing program does, or nothing if no tool is written yet."""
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
    gaps = "\n".join(_table_status(world, audit, name) for name in world.code.tables.collections)
    return "\n\n".join([*lines, gaps, "The latest check:", "    " + report.replace("\n", "\n    ")])


def _table_status(world: World, audit: Audit, name: str) -> str:
    assert isinstance(world.bound_spec, McpSpec)
    table = world.code.tables.collection_of(name)
    given = world.bound_spec.fit(world.state)[0].get(table)
    if given is not None and world.code.tables.declarations[table].complete:
        return f"- `{name}` starts with {len(given)} records, and is complete."
    topic = record_topic(table)
    revealed = 0
    for key in audit.facts.keys(topic):
        if any(version.values.get(EXISTENCE) for version in audit.facts.versions(topic, key)):
            revealed += 1
    is_listed = bool(audit.facts.versions(listing_topic(table), UNFILTERED))
    rest = "One of them lists all its keys." if is_listed else "It may have others."
    return f"- `{name}` starts with {len(given or ())} records, and recordings reveal {revealed}. {rest}"


def run_coding_agent(words: Sequence[str], folder: Path) -> int:
    """Runs the agent's command in the folder, and returns its exit status.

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


def stub(world: World) -> str:
    """Returns the program that an author starts from. It runs, and leaves every tool to the learned rules."""
    spec, state = world.spec, world.state
    assert isinstance(spec, McpSpec)
    tables = [f"    {name!r}: {table}," for name, table in _stub_tables(spec, state).items()]
    lines = [
        '"""The behaviour of this world. AGENTS.md describes the interface. A body of `...` is not written yet."""\n',
        "from nextstate import Observation, Table, Unknown, reveals, touches\n",
        "\n".join(["# The keys are guesses.", "tables = {", *tables, "}"]) if tables else "tables = {}",
    ]
    functions = {python_name(name): _stub_parameters(tool) for name, tool in spec.tools.items()}
    lines += [f"\n\ndef {name}({parameters}):\n    ..." for name, parameters in functions.items()]
    return "\n".join(lines) + "\n"


def _stub_tables(spec: McpSpec, state: Mapping[str, Json]) -> dict[str, str]:
    """Returns the source of a `Table` with a guessed key, for each table of the export."""
    tables = {}
    for name, rows in as_tables(state).items():
        learned = best_collection(name, rows, spec.collections)
        if learned and all(field in row for row in rows[:1] for field in spec.collections[learned].key):
            key = spec.collections[learned].key
        elif rows == [state[name]]:
            key = []
        else:
            key = [column for column in unique_columns(rows) if column][:1] or [ROW_NUMBER]
        written_key = key[0] if len(key) == 1 else tuple(key)
        tables[name] = f"Table(key={written_key!r})" if key else "Table()"
    return tables


def _stub_parameters(tool: McpTool) -> str:
    properties = tool.input_schema.get("properties", {})
    required = tool.http.path_parameters if tool.http else tool.input_schema.get("required", ())
    parameters = {"state": "state"}
    for argument in sorted(properties, key=lambda argument: argument not in required):
        name = "state_" if argument == "state" else python_name(argument)
        schema = properties[argument] if isinstance(properties[argument], dict) else {}
        annotation = _PYTHON_TYPES.get(str(schema.get("type")))
        if argument in required:
            parameters[name] = f"{name}: {annotation}" if annotation else name
        else:
            default = schema.get("default")
            parameters[name] = f"{name}={None if default == 'None' else default!r}"
    return ", ".join(parameters.values())
