"""Loads and runs the user's own `--python` file, in this process and with no sandbox."""

import copy
import inspect
import json
import sys
import traceback
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from random import Random

import pydantic

from nextstate.core.errors import InputError, ProgramError, Unknown
from nextstate.core.files import read_text
from nextstate.core.types import Json, Observation, Tool
from nextstate.programs.call import PARTLY_KNOWN, ProgramCall
from nextstate.programs.footprint import ANY_TABLE, Footprint, footprint_of
from nextstate.programs.interface import PartialRecord, Table, ToolState, call_function
from nextstate.programs.program import Program, ToolFunction, functions_in, hooks_in, parse_source, read_declarations
from nextstate.state.records import Undetermined


def load_python_file(path: Path) -> Program:
    """Runs the file and returns it as a program. Its tools are the public functions that take `state` first."""
    tree = parse_source(read_text(path), str(path))
    module = types.ModuleType(f"nextstate_tools_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(tree, path, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{_error_location(error, path)}: {type(error).__name__}: {error}") from error
    hooks = hooks_in(tree, str(path))
    defined = functions_in(tree)
    tools = {}
    for name, function in inspect.getmembers(module, inspect.isfunction):
        is_hook = any(hook.name == name for hook in hooks)
        if not name.startswith("_") and not is_hook and list(inspect.signature(function).parameters)[:1] == ["state"]:
            footprint = footprint_of(defined[name], defined) if name in defined else Footprint(whole={ANY_TABLE})
            tools[name] = _tool_function(name, function, footprint)
    if not tools:
        raise InputError(f"{path} defines no tool. Write one as `def tool_name(state, argument, ...)`.")
    # The file may use the name `tables` for something else.
    tables = vars(module).get("tables")
    settings = {}
    if isinstance(tables, dict):
        settings = {name: table.settings for name, table in tables.items() if isinstance(table, Table)}
    return Program(str(path), tools, hooks, *read_declarations(settings, str(path)), _InProcess(module))


def _tool_function(name: str, function: Callable[..., Json], footprint: Footprint) -> ToolFunction:
    parameters = list(inspect.signature(function).parameters.values())[1:]
    named = [
        parameter for parameter in parameters if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    ]
    return ToolFunction(
        name=name,
        parameters=[parameter.name for parameter in named],
        required=[parameter.name for parameter in named if parameter.default is parameter.empty],
        takes_any=any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters),
        footprint=footprint,
        describe=lambda: _describe(name, function),
    )


def _describe(name: str, function: Callable[..., Json]) -> Tool:
    fields: dict[str, Json] = {}
    for parameter in list(inspect.signature(function, eval_str=True).parameters.values())[1:]:
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            annotation = Json if parameter.annotation is parameter.empty else parameter.annotation
            fields[parameter.name] = (annotation, ... if parameter.default is parameter.empty else parameter.default)
    return Tool(name, inspect.getdoc(function) or "", pydantic.create_model(name, **fields).model_json_schema())


@dataclass(frozen=True)
class _InProcess:
    module: types.ModuleType

    def run(self, call: ProgramCall, function: str, arguments: Mapping[str, Json], reply: Json = None) -> Json:
        def request(*message: Json) -> Json:
            try:
                return copy.deepcopy(call.request(*copy.deepcopy(message)))
            except Undetermined as reason:
                raise Unknown(str(reason)) from None

        code = getattr(self.module, function)
        random = Random(call.randomness.seed)
        random_state = random.getstate()
        state = ToolState(request, call.randomness.clock, random)
        listener_token = Unknown.listener.set(call.abstain)
        try:
            result = call_function(code, state, call.role, copy.deepcopy(dict(arguments)), copy.deepcopy(reply))
            if not isinstance(result, Observation):
                result = json.loads(json.dumps(result))
        except (Exception, SystemExit, Unknown) as error:
            if isinstance(error, TypeError) and PartialRecord.__name__ in str(error):
                call.abstain(PARTLY_KNOWN)
            if call.abstention is None:
                location = _error_location(error, Path(code.__code__.co_filename))
                raise ProgramError(f"The Python tool {function} failed at {location}: {error!r}") from error
        finally:
            Unknown.listener.reset(listener_token)
        if call.abstention is not None:
            raise Undetermined(call.abstention)
        call.made_something_up |= random.getstate() != random_state
        return result


def _error_location(error: BaseException, path: Path) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    return f"{path}, line {lines[-1]}" if lines else str(path)
