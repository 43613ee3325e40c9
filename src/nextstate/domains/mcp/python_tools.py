"""Tools that the user writes in Python, over the episode's state."""

import copy
import importlib.machinery
import inspect
import json
import sys
import traceback
import types
from collections.abc import Callable, Iterator, MutableMapping
from datetime import datetime
from pathlib import Path
from random import Random

import pydantic

from nextstate.core.errors import InputError, SimulatorError, suggest
from nextstate.core.types import Json, Observation, Tool
from nextstate.state.collection import LEFT_OUT, key_text
from nextstate.state.ids import fresh_id
from nextstate.state.records import Record, Table, Undetermined
from nextstate.state.store import State

PythonTool = Callable[..., Json]


class Records(MutableMapping[Json, dict[str, Json]]):
    """One collection, by key. A record that is read is a copy: assign it back to change it.

    A collection of one record, such as a budget, has the key `()`.
    """

    def __init__(self, state: State, name: str, random: Random) -> None:
        self._state, self._name, self._random = state, name, random
        self._kind = state.collections[name]

    def _record(self, key: Json) -> Record:
        text = key_text(list(key) if isinstance(key, tuple) else key)
        return Record(self._state, self._name, text, self._state.row(self._name, text))

    def __getitem__(self, key: Json) -> dict[str, Json]:
        record = self._record(key)
        if record.row.exists is False:
            raise KeyError(key)
        if not record.row.exists or any(field not in record.row.known for field in record.row.stale):
            raise SimulatorError(f"{self._name} {key} is not known in this episode. Start from an export that has it.")
        return copy.deepcopy(record.last_seen())

    def __setitem__(self, key: Json, values: dict[str, Json]) -> None:
        record = self._record(key)
        values = dict.fromkeys(record.last_seen(), LEFT_OUT) | self._kind.key_fields(key) | copy.deepcopy(values)
        if record.row.exists:
            self._state.update(self._name, record.key or "", values)
        else:
            optional = {field: LEFT_OUT for field, kind in self._kind.fields.items() if kind.endswith("?")}
            self._state.create(self._name, record.key or "", optional | values)

    def __delitem__(self, key: Json) -> None:
        record = self._record(key)
        if record.row.exists is False:
            raise KeyError(key)
        self._state.delete(self._name, record.key or "")

    def __iter__(self) -> Iterator[Json]:
        try:
            keys = [tuple(map(record.part, self._kind.key)) for record in Table(self._state, self._name)]
        except Undetermined:
            raise SimulatorError(f"Not all {self._name} are known. Start the episode from an export.") from None
        return (key[0] if len(key) == 1 else key for key in keys)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def new_id(self) -> Json:
        """An unused id that looks like the real ones."""
        return fresh_id(self._kind, self._state.keys_ever_used(self._name), self._random)


class ToolState:
    """The first argument of a Python tool. `state["orders"]` is a mapping from key to record."""

    def __init__(self, state: State, now: datetime | None, random: Random) -> None:
        self._state = state
        self.now = now
        """The scenario's clock, if it has one."""
        self.random = random
        """Seeded by the episode and the turn."""

    def __getitem__(self, collection: str) -> Records:
        if collection not in self._state.collections:
            raise SimulatorError(
                f'There is no collection "{collection}". {suggest(collection, self._state.collections)}'
            )
        return Records(self._state, collection, self.random)


def load_python_tools(path: Path) -> dict[str, PythonTool]:
    """The file's public functions whose first parameter is named `state`."""
    loader = importlib.machinery.SourceFileLoader(f"nextstate_tools_{path.stem}", str(path))
    module = types.ModuleType(loader.name)
    module.__file__ = str(path)
    sys.modules[loader.name] = module
    try:
        loader.exec_module(module)
    except Exception as error:
        raise InputError(f"{_place(error, path)}: {type(error).__name__}: {error}") from error
    tools: dict[str, PythonTool] = {
        name: function
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if not name.startswith("_") and list(inspect.signature(function).parameters)[:1] == ["state"]
    }
    if not tools:
        raise InputError(f"{path} defines no tool. Write one as `def tool_name(state, argument, ...)`.")
    return tools


def describe(name: str, function: PythonTool) -> Tool:
    """The definition of a tool that no log has shown."""
    parameters = list(inspect.signature(function, eval_str=True).parameters.values())[1:]
    fields: dict[str, Json] = {
        p.name: (
            Json if p.annotation is p.empty else p.annotation,
            ... if p.default is p.empty else p.default,
        )
        for p in parameters
        if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }
    return Tool(name, inspect.getdoc(function) or "", pydantic.create_model(name, **fields).model_json_schema())


def run_python_tool(function: PythonTool, state: ToolState, arguments: dict[str, Json]) -> Json:
    try:
        result = function(state, **copy.deepcopy(arguments))
        return result if isinstance(result, Observation) else json.loads(json.dumps(result))
    except (Exception, SystemExit) as error:
        place = _place(error, Path(function.__code__.co_filename))
        raise SimulatorError(f"The Python tool {function.__name__} failed at {place}: {error!r}") from error


def _place(error: BaseException, path: Path) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    return f"{path}, line {line}" if line else str(path)
