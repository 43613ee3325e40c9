"""An environment's tools as plain Python functions, and a Python function as an agent."""

import asyncio
import concurrent.futures
import functools
import importlib
import inspect
import json
import keyword
import runpy
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self, cast

from nextstate.agents.bridge import Driver
from nextstate.core.environment import Environment
from nextstate.core.errors import InputError, suggest
from nextstate.core.schemas import types_of
from nextstate.core.types import Action, Json, Observation, Tool
from nextstate.core.values import failed

Functions = dict[str, Callable[..., Any]]
_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "object": dict[str, Any]}


class Reply(str):
    """What a tool returns. A failure is text too, as a model would see it."""

    is_error: bool

    @classmethod
    def of(cls, observation: Observation) -> Self:
        reply = cls(observation.text)
        reply.is_error = failed(observation)
        return reply


class EpisodeOver(BaseException):
    """Stops an agent's thread. It is no `Exception`, which the agent might catch and try again."""


def async_functions(environment: Environment) -> Functions:
    def function(tool: Tool) -> Callable[..., Any]:
        async def call(*values: Json, **named: Json) -> Reply:
            return Reply.of(await environment.step(_action(tool, values, named)))

        return _dressed_as(tool, call)

    return {tool.name: function(tool) for tool in environment.tools}


def blocking_functions(environment: Environment, loop: asyncio.AbstractEventLoop) -> Functions:
    """For a thread other than the one in which `loop` runs."""

    def function(tool: Tool) -> Callable[..., Any]:
        def call(*values: Json, **named: Json) -> Reply:
            if loop.is_closed():
                raise EpisodeOver
            step = environment.step(_action(tool, values, named))
            try:
                return Reply.of(asyncio.run_coroutine_threadsafe(step, loop).result())
            except concurrent.futures.CancelledError:
                raise EpisodeOver from None

        return _dressed_as(tool, call)

    return {tool.name: function(tool) for tool in environment.tools}


def _parameters(tool: Tool) -> dict[str, bool]:
    """Whether each is required, with those that are first."""
    required = tool.input_schema.get("required", ())
    names = sorted(tool.input_schema.get("properties", ()), key=lambda name: name not in required)
    return {name: name in required for name in names if name.isidentifier() and not keyword.iskeyword(name)}


def _action(tool: Tool, values: tuple[Json, ...], named: dict[str, Json]) -> Action:
    parameters = _parameters(tool)
    if len(values) > len(parameters):
        raise TypeError(f"{tool.name}() takes {len(parameters)} arguments, and {len(values)} were given")
    given = dict(zip(parameters, values, strict=False)) | named
    kept = {name: value for name, value in given.items() if value is not None or parameters.get(name)}
    return Action(tool.name, json.loads(json.dumps(kept, default=str)))


def _dressed_as(tool: Tool, function: Any) -> Callable[..., Any]:
    """With the name, signature and docstring from which agent frameworks make a tool's schema."""
    schemas, parameters = tool.input_schema.get("properties", {}), []
    for name, is_required in _parameters(tool).items():
        hint, default = _hint(schemas[name]), inspect.Parameter.empty if is_required else None
        annotation = hint if is_required or hint is Any else hint | None
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation)
        )
    notes = [f"    {n}: {s['description']}" for n, s in schemas.items() if isinstance(s, dict) and s.get("description")]
    function.__name__ = function.__qualname__ = tool.name
    function.__doc__ = "\n".join([tool.description or tool.name, *["", "Args:"] * bool(notes), *notes])
    function.__signature__ = inspect.Signature(parameters, return_annotation=str)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters} | {"return": str}
    return cast(Callable[..., Any], function)


def _hint(schema: Json) -> Any:
    if not isinstance(schema, dict):
        return Any
    options = [option for option in schema.get("anyOf", ()) if types_of(option) != ["null"]]
    if len(options) == 1:
        return _hint(options[0])
    if schema.get("enum") and all(isinstance(choice, str | int) for choice in schema["enum"]):
        return Literal[tuple(schema["enum"])]
    kinds = [kind for kind in types_of(schema) if kind != "null"]
    if kinds == ["array"]:
        return list[_hint(schema.get("items"))]  # type: ignore[misc]
    return _TYPES.get(kinds[0], Any) if len(kinds) == 1 else Any


def function_driver(agent: Callable[..., Any]) -> Driver:
    """`agent(task, tools)` gets blocking tools in a thread of its own, or async ones if it is async itself."""

    async def drive(environment: Environment, task: str) -> str:
        task = f"{task}\n\n{(await environment.reset()).text}".strip()
        if inspect.iscoroutinefunction(agent):
            answer = await agent(task, async_functions(environment))
        else:
            tools = blocking_functions(environment, asyncio.get_running_loop())
            answer = await _in_a_thread(functools.partial(agent, task, tools))
        return answer if isinstance(answer, str) else "" if answer is None else json.dumps(answer, default=str)

    return drive


async def _in_a_thread(work: Callable[[], Any]) -> Any:
    """A daemon, unlike an executor's threads, so that an agent that hangs cannot keep the process alive."""
    outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except EpisodeOver:
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


def load_function(reference: str) -> Callable[..., Any]:
    """`file.py:name` or `package.module:name`. This runs the module."""
    place, _, name = reference.rpartition(":")
    is_file = place.endswith(".py")
    sys.path.insert(0, str(Path(place).resolve().parent if is_file else Path.cwd()))
    try:
        names = runpy.run_path(place) if is_file else vars(importlib.import_module(place))
    except Exception as error:
        raise InputError(f"{place} could not be loaded ({type(error).__name__}: {error}).") from error
    functions: Functions = {key: value for key, value in names.items() if callable(value)}
    if name not in functions:
        raise InputError(f'{place} has no function "{name}". {suggest(name, functions)}')
    try:
        inspect.signature(functions[name]).bind("task", "tools")
    except TypeError:
        raise InputError(f"{reference} must take two arguments: the task, and the tools by name.") from None
    return functions[name]
