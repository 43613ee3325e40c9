"""A file of tools, whichever way it is run: its tools, its hooks and its tables."""

import ast
import keyword
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import pydantic

from nextstate.core.errors import InputError
from nextstate.core.types import Json, Tool
from nextstate.programs.call import ProgramCall
from nextstate.programs.footprint import Footprint
from nextstate.state.collection import Declaration

_JSON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


@dataclass(frozen=True)
class ToolFunction:
    name: str
    parameters: Sequence[str]
    """The names of the parameters after `state`."""
    required: Sequence[str]
    takes_any: bool
    """Whether it has `**keywords`."""
    footprint: Footprint
    describe: Callable[[], Tool]
    """What agents are offered, if the world has no tool of this name."""
    source: Callable[[], Sequence[str]] = tuple
    """Its code and that of its helpers, for a model. The user's own Python file is never shown, so it has none."""

    def parameter_for(self, argument: str) -> str:
        """An argument such as `from`, `page-size` or `state` goes to `from_`, `page_size` or `state_`."""
        if argument in self.parameters:
            return argument
        renamed = "state_" if argument == "state" else python_name(argument)
        return renamed if renamed in self.parameters else argument


@dataclass(frozen=True)
class Hook:
    name: str
    role: str
    tools: Sequence[str]
    line: int


class Runner(Protocol):
    def run(self, call: ProgramCall, function: str, arguments: Mapping[str, Json], reply: Json = None) -> Json:
        """Runs a function of the program, and returns its result: a JSON value or an `Observation`.

        Raises `Undetermined` if it abstained, and `ProgramError` if it crashed or broke a limit.
        """


@dataclass(frozen=True)
class Program:
    path: str
    tools: Mapping[str, ToolFunction]
    hooks: Sequence[Hook]
    keys: Mapping[str, Sequence[str]]
    """The key of each table that it declares."""
    declarations: Mapping[str, Declaration]
    runner: Runner


def python_name(name: str) -> str:
    """Returns the name of the function for a tool, or of the parameter for an argument."""
    plain = re.sub(r"\W", "_", name)
    if not plain[:1].isalpha():
        return f"x{plain}"
    return f"{plain}_" if keyword.iskeyword(plain) else plain


def parse_source(source: str, path: str) -> ast.Module:
    try:
        tree = ast.parse(source)
        compile(tree, path, "exec", dont_inherit=True)  # Finds such mistakes as a repeated parameter. Nothing is run.
    except SyntaxError as error:
        advice = " Name the argument's parameter `state_`." if "duplicate argument 'state'" in error.msg else ""
        raise InputError(f"{path}, line {error.lineno}: SyntaxError: {error.msg}.{advice}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{path}: not readable as Python ({error or 'nested too deeply'}).") from None
    return tree


def functions_in(tree: ast.Module) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def hooks_in(tree: ast.Module, path: str) -> list[Hook]:
    hooks = []
    for function in functions_in(tree).values():
        for decorator in function.decorator_list:
            called = decorator.func if isinstance(decorator, ast.Call) else decorator
            role = ast.unparse(called).removeprefix("nextstate.")
            if role not in ("reveals", "touches"):
                continue
            given = decorator.args if isinstance(decorator, ast.Call) else []
            tools = [node.value for node in given if isinstance(node, ast.Constant) and isinstance(node.value, str)]
            if not tools or len(tools) < len(given):
                raise InputError(f'{path}, line {decorator.lineno}: name the tools in quotes: @{role}("get_order").')
            hooks.append(Hook(function.name, role, tools, decorator.lineno))
    return hooks


def json_type(python_type: str) -> str | None:
    return _JSON_TYPES.get(python_type)


class _TableSettings(pydantic.BaseModel):
    key: list[str]
    fields: list[str]
    types: dict[str, str]
    rows: list[dict[str, Json]] | None
    complete: bool
    sql: str


def read_declarations(tables: Json, path: str) -> tuple[dict[str, list[str]], dict[str, Declaration]]:
    """Returns the key and the declaration of each table, from the `settings` of each `Table`."""
    if not isinstance(tables, dict) or None in tables.values():
        raise InputError(f'{path}: `tables` has to be a dict of tables, such as {{"orders": Table(key="id")}}.')
    keys, declarations = {}, {}
    for name, given in tables.items():
        try:
            settings = _TableSettings.model_validate(given)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise InputError(f'{path}, table "{name}", `{first["loc"][0]}`: {first["msg"]}.') from None
        types = {field: json_type(python_type) or "any" for field, python_type in settings.types.items()}
        keys[name] = settings.key
        declarations[name] = Declaration(settings.fields, types, settings.rows, settings.complete, settings.sql)
    return keys, declarations
