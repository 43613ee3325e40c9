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
    """Reads one of the JSON Lines files that ship with BFCL. A missing file has no rows."""
    package = importlib.util.find_spec("bfcl_eval")
    if package is None or not package.origin:
        raise InputError(
            "BFCL is not installed. Its pins clash with ours, so run: pip install --no-deps bfcl-eval mpmath"
        )
    path = Path(package.origin).with_name("data") / name
    if not path.exists():
        return []
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


@functools.cache
def entries(category: str) -> dict[str, Json]:
    """Returns a category's tasks by id, each with its `ground_truth`."""
    if category not in CATEGORIES:
        raise InputError(f'There is no BFCL category "{category}" that runs offline. {suggest(category, CATEGORIES)}')
    truths = {row["id"]: row["ground_truth"] for row in _rows(f"possible_answer/BFCL_v4_{category}.json")}
    return {row["id"]: row | {"ground_truth": truths.get(row["id"], [])} for row in _rows(f"BFCL_v4_{category}.json")}


def _module(name: str) -> Any:
    return importlib.import_module(f"bfcl_eval.{name}")


@functools.cache
def _tools_of(backend: str) -> tuple[Tool, ...]:
    files = _module("constants.executable_backend_config").MULTI_TURN_FUNC_DOC_FILE_MAPPING
    return read_tools(_rows(f"multi_turn_func_doc/{files[backend]}"))


class Backends:
    """The Python objects that answer one multi-turn task's calls."""

    def __init__(self, entry: Json) -> None:
        settings = _module("constants.executable_backend_config")
        self.instances: dict[str, Any] = {}
        self._methods: dict[str, Callable[..., Any]] = {}
        for name in entry["involved_classes"]:
            module = importlib.import_module(settings.CLASS_FILE_PATH_MAPPING[name])
            backend = getattr(module, name)()
            if name not in settings.STATELESS_CLASSES:
                start = copy.deepcopy(entry["initial_config"].get(name, {}))
                backend._load_scenario(start, long_context="long_context" in entry["id"])
            self.instances[name] = backend
            self._methods |= {tool.name: getattr(backend, tool.name) for tool in _tools_of(name)}

    def parse(self, call: str) -> Action:
        """Reads one of the benchmark's own calls, which is Python text with literal arguments."""
        tree = ast.parse(call, mode="eval").body
        assert isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name)
        names = inspect.signature(self._methods[tree.func.id]).parameters
        nodes = dict(zip(names, tree.args, strict=False)) | {str(part.arg): part.value for part in tree.keywords}
        arguments = {name: ast.literal_eval(node) for name, node in nodes.items()}
        return Action(tree.func.id, json.loads(json.dumps(arguments)))

    def call(self, action: Action) -> Observation:
        """Runs a call. The reply is worded exactly as by the benchmark's executor, since its checker compares them."""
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
    """A task with several user turns. After each, the agent's backends are compared with those of the right calls."""

    def __init__(self, entry: Json) -> None:
        self._entry = entry
        self._agent_backends: Backends | None = None
        self.tools = [tool for name in entry["involved_classes"] for tool in _tools_of(name)]

    async def reset(self, seed: int = 0) -> Observation:
        self._agent_backends = Backends(self._entry)
        self._expected_backends = Backends(self._entry)
        self._turns_left = list(self._entry["ground_truth"])
        self._replies: list[str] = []
        self._problems: list[str] = []
        return Observation("")

    async def step(self, action: Action) -> Observation:
        if self._agent_backends is None:
            raise NotResetError
        reply = self._agent_backends.call(action)
        self._replies.append(reply.text)
        return reply

    def user_spoke(self) -> None:
        """Checks the turn that has just ended."""
        if not (self._turns_left and self._agent_backends):
            return
        checker = _module("eval_checker.multi_turn_eval.multi_turn_checker")
        turn = len(self._entry["question"]) - len(self._turns_left)
        expected = self._expected_backends
        expected_replies = [expected.call(expected.parse(call)).text for call in self._turns_left.pop(0)]
        if expected_replies:
            checks = (
                checker.state_checker(self._agent_backends.instances, expected.instances),
                checker.response_checker(self._replies, expected_replies, turn),
            )
            self._problems += [f"turn {turn + 1}: {check['error_message']}" for check in checks if not check["valid"]]

    def problems(self) -> list[str]:
        self.user_spoke()
        problems = list(self._problems)
        if self._turns_left:
            problems.append(f"{len(self._turns_left)} turns were never reached")
        return problems

    async def close(self) -> None:
        self._agent_backends = None


class SingleTurn:
    """A task with one user turn. Its functions have no backend, so the calls themselves are judged."""

    def __init__(self, entry: Json) -> None:
        self._entry = entry
        self.tools = read_tools(entry["function"])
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
            return ["no function should have been called"] if self._calls else []
        # The checker wants only one flag from this table, which imports every model vendor's SDK.
        flags: dict[str, Any] = defaultdict(lambda: SimpleNamespace(underscore_to_dot=False))
        sys.modules.setdefault("bfcl_eval.constants.model_config", SimpleNamespace(MODEL_CONFIG_MAPPING=flags))  # type: ignore[arg-type]
        checker = _module("eval_checker.ast_eval.ast_checker")
        python = _module("constants.enums").Language.PYTHON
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
    entry = entries(category)[task_id]
    return MultiTurn(entry) if category in MULTI_TURN else SingleTurn(entry)
