"""An environment's tools as plain Python functions."""

import asyncio
import concurrent.futures
import inspect
import json
import keyword
from collections.abc import Callable
from typing import Any, Literal, Self, cast

from nextstate.core.environment import Environment
from nextstate.core.schemas import types_of
from nextstate.core.types import Action, Json, Observation, Tool
from nextstate.core.values import failed

Functions = dict[str, Callable[..., Any]]
_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "object": dict[str, Any]}


class ToolReply(str):
    """What a tool returns. A failure is text too, as a model would see it."""

    is_error: bool

    @classmethod
    def of(cls, observation: Observation) -> Self:
        reply = cls(observation.text)
        reply.is_error = failed(observation)
        return reply


class EpisodeOver(BaseException):
    """Stops an agent's thread. It is no `Exception`, which the agent might catch and try again."""


def functions_of(environment: Environment, loop: asyncio.AbstractEventLoop, *, is_async: bool = False) -> Functions:
    """For any thread but the one in which `loop` runs."""

    def function(tool: Tool) -> Callable[..., Any]:
        def submit(values: tuple[Json, ...], named: dict[str, Json]) -> concurrent.futures.Future[Observation]:
            action = _action(tool, values, named)
            if loop.is_closed():
                raise EpisodeOver
            return asyncio.run_coroutine_threadsafe(environment.step(action), loop)

        def blocking(*values: Json, **named: Json) -> ToolReply:
            try:
                return ToolReply.of(submit(values, named).result())
            except concurrent.futures.CancelledError:
                raise EpisodeOver from None

        async def awaitable(*values: Json, **named: Json) -> ToolReply:
            return ToolReply.of(await asyncio.wrap_future(submit(values, named)))

        return _dressed_as(tool, awaitable if is_async else blocking)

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
