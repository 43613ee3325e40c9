"""The program that an author starts from. It runs, and leaves every tool to the learned rules."""

from collections.abc import Mapping

from nextstate.core.types import Json
from nextstate.domains.mcp.spec import McpSpec, McpTool
from nextstate.programs.program import python_name
from nextstate.sim.world import World
from nextstate.state.exports import ROW_NUMBER, as_tables, best_collection, unique_columns

_PYTHON_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
}


def stub(world: World) -> str:
    spec, state = world.spec, world.state
    assert isinstance(spec, McpSpec)
    tables = [f"    {name!r}: {table}," for name, table in _tables(spec, state).items()]
    lines = [
        '"""The behaviour of this world. AGENTS.md describes the interface. A body of `...` is not written yet."""\n',
        "from nextstate import Observation, Table, Unknown, reveals, touches\n",
        "\n".join(["# The keys are guesses.", "tables = {", *tables, "}"]) if tables else "tables = {}",
    ]
    functions = {python_name(name): _parameters(tool) for name, tool in spec.tools.items()}
    lines += [f"\n\ndef {name}({parameters}):\n    ..." for name, parameters in functions.items()]
    return "\n".join(lines) + "\n"


def _tables(spec: McpSpec, state: Mapping[str, Json]) -> dict[str, str]:
    """Those of the export."""
    tables = {}
    for name, rows in as_tables(state).items():
        learned = best_collection(name, rows, spec.collections)
        if learned and all(field in row for row in rows[:1] for field in spec.collections[learned].key):
            key = spec.collections[learned].key
        elif rows == [state[name]]:
            key = []
        else:
            key = [column for column in unique_columns(rows) if column][:1] or [ROW_NUMBER]
        tables[name] = f"Table(key={key[0] if len(key) == 1 else tuple(key)!r})" if key else "Table()"
    return tables


def _parameters(tool: McpTool) -> str:
    properties, required = tool.input_schema.get("properties", {}), tool.input_schema.get("required", ())
    parameters = {"state": "state"}
    for argument in sorted(properties, key=lambda argument: argument not in required):
        name = "state_" if argument == "state" else python_name(argument)
        schema = properties[argument] if isinstance(properties[argument], dict) else {}
        kind = _PYTHON_TYPES.get(str(schema.get("type")))
        if argument in required:
            parameters[name] = f"{name}: {kind}" if kind else name
        else:
            default = schema.get("default")
            parameters[name] = f"{name}={None if default == 'None' else default!r}"
    return ", ".join(parameters.values())
