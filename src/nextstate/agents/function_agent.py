"""A Python function as an agent. It runs in other threads, so that whatever it does, the limits hold."""

import asyncio
import concurrent.futures
import functools
import importlib
import inspect
import json
import runpy
import sys
import threading
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

from nextstate.agents.bridge import Driver
from nextstate.agents.loop import AgentFailed
from nextstate.agents.tool_functions import EpisodeOver, Functions, functions_of
from nextstate.core.environment import Environment
from nextstate.core.errors import InputError, suggest


def function_driver(agent: Callable[..., Any]) -> Driver:
    """`agent(task, tools)` gets blocking tools, or async ones if it is async itself."""
    is_async = any(map(inspect.iscoroutinefunction, (agent, inspect.unwrap(agent), type(agent).__call__)))

    async def drive(environment: Environment, task: str) -> str:
        task = f"{task}\n\n{(await environment.reset()).text}".strip()
        tools = functions_of(environment, asyncio.get_running_loop(), is_async=is_async)
        work = functools.partial(agent, task, tools)
        running = (
            asyncio.run_coroutine_threadsafe(_catching_exits(work), _agents_loop()) if is_async else _in_a_thread(work)
        )
        answer = await asyncio.wrap_future(running)
        if inspect.iscoroutine(answer):
            answer.close()
            raise AgentFailed("the agent returned a coroutine. Declare it with `async def`.")
        if answer is None:
            return ""
        return answer if isinstance(answer, str) else json.dumps(answer, default=str)

    return drive


@functools.cache
def _agents_loop() -> asyncio.AbstractEventLoop:
    """Returns the event loop of all async agents. It is shared, since an HTTP client belongs to its first loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


async def _catching_exits(work: Callable[[], Awaitable[Any]]) -> Any:
    """Turns an exit into the agent's failure, so that it cannot stop the loop that all async agents share."""
    try:
        return await work()
    except (SystemExit, KeyboardInterrupt, EpisodeOver) as error:
        raise AgentFailed(repr(error)) from None


def _in_a_thread(work: Callable[[], Any]) -> concurrent.futures.Future[Any]:
    """Runs the work in a daemon thread. An executor's thread would let an agent that hangs keep the process alive."""
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error if isinstance(error, Exception) else AgentFailed(repr(error)))

    threading.Thread(target=run, daemon=True).start()
    return future


def load_function(reference: str, parameters: Sequence[str] = ("task", "tools")) -> Callable[..., Any]:
    """Loads `file.py:name` or `package.module:name`, which runs the module, and checks the function's parameters."""
    module, _, name = reference.rpartition(":")
    is_file = module.endswith(".py")
    sys.path.insert(0, str(Path(module).resolve().parent if is_file else Path.cwd()))
    try:
        names = runpy.run_path(module) if is_file else vars(importlib.import_module(module))
    except Exception as error:
        raise InputError(f"{module} could not be loaded ({type(error).__name__}: {error}).") from error
    functions: Functions = {key: value for key, value in names.items() if callable(value)}
    if name not in functions:
        raise InputError(f'{module} has no function "{name}". {suggest(name, functions)}')
    try:
        inspect.signature(functions[name]).bind(*parameters)
    except TypeError:
        raise InputError(f"{reference} must take exactly these arguments: {', '.join(parameters)}.") from None
    return functions[name]
