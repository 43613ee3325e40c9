"""What is offered here has to keep working in every later release."""

import inspect
import re
import subprocess
import sys

import nextstate
from tests.helpers import ROOT

SIGNATURES = {
    "Action": "name arguments",
    "Observation": "text structured is_error source done blocks error_code delivery",
    "Scenario": "format task instruction state state_files clock recording user faults finding verify "
    "solution varied_from difficulty",
    "Session": "environment scenario steps",
    "Simulator": "world scenario model plain python",
    "Table": "key fields rows complete sql",
    "Tool": "name description input_schema output_schema annotations title http",
    "Trajectory": "turns id domain task task_id initial_state tools talk reward origin servers unpaired",
    "Turn": "action observation",
    "Unknown": "reason wording_only",
    "WithFaults": "environment faults like",
    "load_model": "name base_url preset context max_tokens",
    "read_logs": "paths keep_secrets mapping",
    "reveals": "tools",
    "touches": "tools",
}


def test_the_public_names_and_their_parameters():
    assert set(nextstate.__all__) == {
        *SIGNATURES,
        "Environment",
        "InputError",
        "NextstateError",
        "SimulatorError",
        "World",
    }
    for name, parameters in SIGNATURES.items():
        assert list(inspect.signature(getattr(nextstate, name)).parameters) == parameters.split()
    assert list(inspect.signature(nextstate.World.build).parameters) == ["trajectories", "tools", "state", "domain"]


def test_importing_loads_nothing_heavy():
    code = "import sys, nextstate.cli; print(*{'torch', 'pyarrow', 'mcp', 'openai', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_the_python_example_in_the_docs_runs(marketing_folder, capsys):
    (code,) = re.findall(r"```python\n(import asyncio.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    exec(code.replace('"my-world"', repr(str(marketing_folder))), {})
    assert capsys.readouterr().out.split() == ["17.0", "12.0"]


def test_the_commands_are_those_in_the_docs():
    from nextstate.cli import app

    documented = set(re.findall(r"^\| `([a-z][a-z-]*)", (ROOT / "docs/commands.md").read_text(), re.M))
    assert {entry.name for entry in [*app.registered_commands, *app.registered_groups]} == documented
