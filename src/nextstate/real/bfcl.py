"""The Berkeley Function Calling Leaderboard's tasks, on its own backends and judged by its own checkers.

Its executor passes calls to `eval`, so it is never used: a call is looked up by name and given its arguments as data.
"""

import ast
import copy
import functools
import importlib
import importlib.util
import inspect
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from nextstate.core.errors import InputError, NotResetError, suggest
from nextstate.core.types import Action, Json, Observation, Tool
from nextstate.traces.formats.tools import read_tools

MULTI_TURN = ("multi_turn_base", "multi_turn_miss_param", "multi_turn_long_context")
SINGLE_TURN = ("simple_python", "multiple", "parallel", "parallel_multiple", "irrelevance")
CATEGORIES = (
    *MULTI_TURN,
    *SINGLE_TURN,
    "live_simple",
    "live_multiple",
    "live_parallel",
    "live_parallel_multiple",
    "live_irrelevance",
)


def _rows(name: str) -> list[Json]:
    if not ((package := importlib.util.find_spec("bfcl_eval")) and package.origin):
        raise InputError(
            "BFCL is not installed. Its pins clash with ours, so run: pip install --no-deps bfcl-eval mpmath"
        )
    path = Path(package.origin).with_name("data") / name
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()] if path.exists() else []


@functools.cache
def entries(category: str) -> dict[str, Json]:
    """By id, each with its `ground_truth`."""
    if category not in CATEGORIES:
        raise InputError(f'There is no BFCL category "{category}" that runs offline. {suggest(category, CATEGORIES)}')
    truths = {row["id"]: row["ground_truth"] for row in _rows(f"possible_answer/BFCL_v4_{category}.json")}
    return {row["id"]: row | {"ground_truth": truths.get(row["id"], [])} for row in _rows(f"BFCL_v4_{category}.json")}


def _module(name: str) -> Any:
    return importlib.import_module(f"bfcl_eval.{name}")


@functools.cache
def _documented(backend: str) -> tuple[Tool, ...]:
    files = _module("constants.executable_backend_config").MULTI_TURN_FUNC_DOC_FILE_MAPPING
    return read_tools(_rows(f"multi_turn_func_doc/{files[backend]}"))


class Backends:
    def __init__(self, entry: Json) -> None:
        settings = _module("constants.executable_backend_config")
        self.instances, self._methods = dict[str, Any](), dict[str, Callable[..., Any]]()
        for name in entry["involved_classes"]:
            backend = self.instances[name] = getattr(
                importlib.import_module(settings.CLASS_FILE_PATH_MAPPING[name]), name
            )()
            if name not in settings.STATELESS_CLASSES:
                start = copy.deepcopy(entry["initial_config"].get(name, {}))
                backend._load_scenario(start, long_context="long_context" in entry["id"])
            self._methods |= {tool.name: getattr(backend, tool.name) for tool in _documented(name)}

    def parse(self, call: str) -> Action:
        """One of the benchmark's own calls, whose arguments are literals."""
        tree = ast.parse(call, mode="eval").body
        assert isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name)
        names = inspect.signature(self._methods[tree.func.id]).parameters
        given = dict(zip(names, tree.args, strict=False)) | {str(part.arg): part.value for part in tree.keywords}
        return Action(tree.func.id, json.loads(json.dumps({name: ast.literal_eval(v) for name, v in given.items()})))

    def call(self, action: Action) -> Observation:
        """In the very words of the benchmark's executor, which its checker compares."""
        try:
            if action.name not in self._methods:
                raise NameError(f"name '{action.name}' is not defined")
            result = self._methods[action.name](**copy.deepcopy(action.arguments))
        except Exception as error:
            return Observation(f"Error during execution: {error}", is_error=True)
        try:
            return Observation(json.dumps(result) if isinstance(result, dict) else str(result))
        except TypeError:
            return Observation(str(result))


class MultiTurn:
    def __init__(self, entry: Json) -> None:
        self._entry = entry
        self._own: Backends | None = None
        self.tools = [tool for name in entry["involved_classes"] for tool in _documented(name)]

    async def reset(self, seed: int = 0) -> Observation:
        self._own, self._gold = Backends(self._entry), Backends(self._entry)
        self._turns_left, self._replies, self._problems = list(self._entry["ground_truth"]), list[str](), list[str]()
        return Observation("")

    async def step(self, action: Action) -> Observation:
        if self._own is None:
            raise NotResetError
        self._replies.append((reply := self._own.call(action)).text)
        return reply

    def user_spoke(self) -> None:
        if not (self._turns_left and self._own):
            return
        checker, number = (
            _module("eval_checker.multi_turn_eval.multi_turn_checker"),
            len(self._entry["question"]) - len(self._turns_left),
        )
        if expected := [self._gold.call(self._gold.parse(call)).text for call in self._turns_left.pop(0)]:
            checks = (
                checker.state_checker(self._own.instances, self._gold.instances),
                checker.response_checker(self._replies, expected, number),
            )
            self._problems += [f"turn {number + 1}: {check['error_message']}" for check in checks if not check["valid"]]

    def problems(self) -> list[str]:
        self.user_spoke()
        return self._problems + [f"{len(self._turns_left)} turns were never reached"] * bool(self._turns_left)

    async def close(self) -> None:
        self._own = None


class SingleTurn:
    """These functions have no backend. The calls themselves are judged."""

    def __init__(self, entry: Json) -> None:
        self._entry, self.tools = entry, read_tools(entry["function"])
        self._calls: list[Json] | None = None

    async def reset(self, seed: int = 0) -> Observation:
        self._calls = []
        return Observation("")

    async def step(self, action: Action) -> Observation:
        if self._calls is None:
            raise NotResetError
        self._calls.append({action.name: action.arguments})
        return Observation("")

    def user_spoke(self) -> None:
        pass

    def problems(self) -> Sequence[str]:
        if not (truth := self._entry["ground_truth"]):
            return ["no function should have been called"] * bool(self._calls)
        # The checker wants only one flag from this table, which imports every model vendor's SDK.
        flags = defaultdict[str, Any](lambda: SimpleNamespace(underscore_to_dot=False))
        sys.modules.setdefault("bfcl_eval.constants.model_config", SimpleNamespace(MODEL_CONFIG_MAPPING=flags))  # type: ignore[arg-type]
        checker, python = _module("eval_checker.ast_eval.ast_checker"), _module("constants.enums").Language.PYTHON
        check = checker.ast_checker(self._entry["function"], self._calls, truth, python, self._entry["id"], "nextstate")
        return [] if check["valid"] else [str(check["error"][0])]

    async def close(self) -> None:
        self._calls = None


def environment_for(task_id: str) -> MultiTurn | SingleTurn:
    category = task_id.rpartition("_")[0]
    if category not in CATEGORIES or task_id not in entries(category):
        raise InputError(
            f'"{task_id}" is no BFCL task. `nextstate bench bfcl` writes scenarios whose `recording` is one.'
        )
    return (MultiTurn if category in MULTI_TURN else SingleTurn)(entries(category)[task_id])
