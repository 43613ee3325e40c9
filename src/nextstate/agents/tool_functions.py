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
    """Returns a function for each tool. Steps are taken in `loop`, so call the functions from another thread."""

    def function(tool: Tool) -> Callable[..., Any]:
        def submit(positional: tuple[Json, ...], named: dict[str, Json]) -> concurrent.futures.Future[Observation]:
            action = _action(tool, positional, named)
            if loop.is_closed():
                raise EpisodeOver
            return asyncio.run_coroutine_threadsafe(environment.step(action), loop)

        def blocking(*positional: Json, **named: Json) -> ToolReply:
            try:
                return ToolReply.of(submit(positional, named).result())
            except concurrent.futures.CancelledError:
                raise EpisodeOver from None

        async def awaitable(*positional: Json, **named: Json) -> ToolReply:
            return ToolReply.of(await asyncio.wrap_future(submit(positional, named)))

        return _with_signature(tool, awaitable if is_async else blocking)

    return {tool.name: function(tool) for tool in environment.tools}


def _parameters(tool: Tool) -> dict[str, bool]:
    """Maps the name of each parameter to whether it is required. The required ones come first."""
    required = tool.input_schema.get("required", ())
    names = sorted(tool.input_schema.get("properties", ()), key=lambda name: name not in required)
    return {name: name in required for name in names if name.isidentifier() and not keyword.iskeyword(name)}


def _action(tool: Tool, positional: tuple[Json, ...], named: dict[str, Json]) -> Action:
    parameters = _parameters(tool)
    if len(positional) > len(parameters):
        raise TypeError(f"{tool.name}() takes {len(parameters)} arguments, and {len(positional)} were given")
    given = dict(zip(parameters, positional, strict=False)) | named
    kept = {name: value for name, value in given.items() if value is not None or parameters.get(name)}
    return Action(tool.name, json.loads(json.dumps(kept, default=str)))


def _with_signature(tool: Tool, function: Any) -> Callable[..., Any]:
    """Gives the function the name, signature and docstring from which agent frameworks make a tool's schema."""
    schemas = tool.input_schema.get("properties", {})
    parameters = []
    for name, is_required in _parameters(tool).items():
        hint = _type_hint(schemas[name])
        default = inspect.Parameter.empty if is_required else None
        annotation = hint if is_required or hint is Any else hint | None
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation)
        )
    notes = [
        f"    {name}: {schema['description']}"
        for name, schema in schemas.items()
        if isinstance(schema, dict) and schema.get("description")
    ]
    function.__name__ = function.__qualname__ = tool.name
    function.__doc__ = tool.description or tool.name
    if notes:
        function.__doc__ += "\n\nArgs:\n" + "\n".join(notes)
    function.__signature__ = inspect.Signature(parameters, return_annotation=str)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters} | {"return": str}
    return cast(Callable[..., Any], function)


def _type_hint(schema: Json) -> Any:
    if not isinstance(schema, dict):
        return Any
    options = [option for option in schema.get("anyOf", ()) if types_of(option) != ["null"]]
    if len(options) == 1:
        return _type_hint(options[0])
    if schema.get("enum") and all(isinstance(choice, str | int) for choice in schema["enum"]):
        return Literal[tuple(schema["enum"])]
    types = [name for name in types_of(schema) if name != "null"]
    if types == ["array"]:
        return list[_type_hint(schema.get("items"))]  # type: ignore[misc]
    return _TYPES.get(types[0], Any) if len(types) == 1 else Any
