"""Runs a program in Monty, a Python interpreter in a worker process that has no access to the machine.

Whatever the program asks of the operating system suspends it and arrives here. Only the clock and random bytes are
answered, and both come from the episode.
"""

import ast
import atexit
import functools
import json
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pydantic_monty as monty

from nextstate.core.errors import ProgramError
from nextstate.core.types import Json, Observation
from nextstate.programs import limits
from nextstate.programs.call import PARTLY_KNOWN, DeclaredTables, ProgramCall, Randomness
from nextstate.programs.tables import Mistake
from nextstate.state.facts import RecordedFacts
from nextstate.state.records import Undetermined
from nextstate.state.store import State

_MAX_SESSIONS = 4
_PROGRAM_FILE = "<python-input-1>"
"""Monty numbers the pieces of code that a session is fed. The first is our own."""


@dataclass(frozen=True)
class Sandbox:
    path: str
    code: str
    lines: Mapping[int, int]
    """For each line of `code`, the line of the file that it came from."""

    def declarations(self) -> Json:
        empty_call = ProgramCall(
            "tool", DeclaredTables(), State({}, {}, RecordedFacts()), Randomness("", None, datetime.min)
        )
        return json.loads(self._evaluate("_declarations(_program)", "", empty_call, "loading"))

    def run(self, call: ProgramCall, function: str, arguments: Mapping[str, Json], reply: Json = None) -> Json:
        clock = call.randomness.clock
        now = clock.isoformat() if clock else None
        message = json.dumps([function, call.role, arguments, reply, now, call.randomness.seed])
        value, observation, used_random = json.loads(
            self._evaluate("_run(_program, _message)", message, call, function)
        )
        call.made_something_up |= used_random
        if observation is None:
            return value
        text, structured, is_error, blocks = observation
        if not isinstance(text, str):
            raise ProgramError(f"{self.path}, in {function}: an Observation's text has to be a str. Use json.dumps.")
        if blocks is not None and not (isinstance(blocks, list) and all(isinstance(block, dict) for block in blocks)):
            raise ProgramError(f"{self.path}, in {function}: an Observation's blocks have to be a list of dicts.")
        return Observation(text, structured, bool(is_error), blocks=blocks)

    def _evaluate(self, code: str, message: str, call: ProgramCall, function: str) -> str:
        workers = _workers(os.getpid())
        with workers.lock:
            try:
                session = workers.session_for(self.code)
                call.deadline = time.monotonic() + limits.SECONDS
                result = _run_with_restarts(session, code, message, call)
            except BaseException as error:
                if not _leaves_session_usable(error):
                    workers.discard(self.code)
                if not isinstance(error, monty.MontyError | ProgramError):
                    raise
                raise self._explain(error, call, function) from None
        if call.abstention is not None:
            raise Undetermined(call.abstention)
        return result

    def _explain(self, error: Exception, call: ProgramCall, function: str) -> Exception:
        """Turns an error of the interpreter into `Undetermined`, or a `ProgramError` that names the line."""
        frames = error.traceback() if isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError) else []
        lines = [self.lines.get(frame.line) for frame in frames if frame.filename == _PROGRAM_FILE]
        lines = [line for line in lines if line]
        call.line = lines[-1] if lines else None
        cause = error.exception() if isinstance(error, monty.MontyError) else error
        if call.abstention is not None:
            return Undetermined(call.abstention)
        if isinstance(cause, TypeError) and "PartialRecord" in str(cause):
            return Undetermined(PARTLY_KNOWN)
        if isinstance(cause, ProgramError):
            reason = str(cause)
        elif isinstance(cause, TimeoutError) or getattr(error, "timed_out", False):
            reason = limits.TOO_SLOW
        elif isinstance(cause, MemoryError):
            reason = limits.TOO_MUCH_MEMORY
        else:
            reason = f"{type(cause).__name__}: {str(cause)[:500]}"
        place = f"{self.path}, line {lines[-1]}" if lines else self.path
        called_from = f" (called from line {lines[0]})" if len(set(lines)) > 1 else ""
        return ProgramError(f"{place}{called_from}, in {function}: {reason}")


def _leaves_session_usable(error: BaseException) -> bool:
    """Whether this is an ordinary exception. A broken limit or an interruption stops the interpreter midway."""
    return isinstance(error, monty.MontyRuntimeError) and not isinstance(error.exception(), TimeoutError | MemoryError)


def _run_with_restarts(session: "_Session", code: str, message: str, call: ProgramCall) -> str:
    """Starts the call again for as long as it is broken off for a request. `inside_sandbox._Exchange` says why."""
    while True:
        try:
            return _answer_requests(session, code, message, call)
        except monty.MontyRuntimeError as error:
            if call.abstention is not None or not _leaves_session_usable(error):
                raise
            if not _answer_requests(session, "'again' if _exchange.catch_up() else ''", message, call):
                raise
            code = "_run_again(_program, _message)"


def _answer_requests(session: "_Session", code: str, message: str, call: ProgramCall) -> str:
    """Answers the program's requests until it ends."""
    progress: Any = session.interpreter.feed_start(code, inputs={"_message": message}, print_callback=_discard_output)
    while not isinstance(progress, monty.MontyComplete):
        if time.monotonic() > call.deadline:
            raise ProgramError(limits.TOO_SLOW)
        name = getattr(progress, "function_name", None)
        if name == "_host":
            request = "".join(map(str, progress.args))
            call.received += len(request)
            if call.received > limits.LARGEST_MESSAGE:
                raise ProgramError(limits.TOO_LARGE)
            progress = progress.resume({"return_value": json.dumps(_answer(request, call, session.kept))})
        elif name in _FROM_THE_EPISODE and progress.is_os_function:
            progress = progress.resume({"return_value": _FROM_THE_EPISODE[name](call, *progress.args)})
        else:
            progress = progress.resume_auto()  # Nothing is mounted or provided, so this raises in the program.
    if call.received + len(progress.output) > limits.LARGEST_MESSAGE:
        raise ProgramError(limits.TOO_LARGE)
    return str(progress.output)


def _answer(message: str, call: ProgramCall, kept: dict[str, object]) -> tuple[str, Json]:
    try:
        operation, *arguments = json.loads(message)
        if operation == "abstain":
            call.abstain(str(arguments[0]), bool(arguments[1]))
            return "unknown", call.abstention
        if operation == "where" and not arguments[1]:
            return _whole_table(arguments[0], call, kept)
        return "value", call.request(operation, *arguments)
    except Undetermined as reason:
        return "unknown", str(reason)
    except Mistake as mistake:
        return "mistake", str(mistake)
    except (TypeError, ValueError, LookupError, AttributeError, RecursionError) as error:
        return "mistake", f"the state cannot take these values ({error})"


def _whole_table(name: str, call: ProgramCall, kept: dict[str, object]) -> tuple[str, Json]:
    """Answers a request for all records of a table, without sending an unchanged export twice.

    `kept` has the exported tables that the sandbox holds a copy of.
    """
    table = call.tables.access(call.state, name)
    exported = call.state.untouched_export(table.name)
    if exported is not None and kept.get(name) is exported:
        call.reads[table.name, None] = None
        return "table", [name, None]
    entries = call.request("where", name, {})
    if exported is None or any(row is not exported[key] for key, row in call.state.scan(table.name)):
        return "value", entries
    kept[name] = exported
    return "table", [name, entries]


def _in_utc(call: ProgramCall) -> datetime:
    now = call.now()
    return now.astimezone(UTC) if now.tzinfo else now.replace(tzinfo=UTC)


def _now(call: ProgramCall, zone: Any = None) -> datetime:
    return _in_utc(call).astimezone(zone) if zone else call.now().replace(tzinfo=None)


_FROM_THE_EPISODE: dict[str, Any] = {
    "datetime.now": _now,
    "date.today": lambda call: call.now().date(),
    "time.time": lambda call, *_: _in_utc(call).timestamp(),
    "os.urandom": lambda call, count: call.random().randbytes(min(count, 2**20)),
}


def _discard_output(stream: str, text: str) -> None:
    """What a program prints must not reach the standard output, which may carry a protocol."""


@dataclass
class _Session:
    interpreter: monty.MontySession
    kept: dict[str, object] = field(default_factory=dict)


class _Workers:
    """One session for each of the programs that ran most recently. It holds nothing of any episode between calls."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._sessions: OrderedDict[str, _Session] = OrderedDict()
        pool = monty.Monty(max_processes=_MAX_SESSIONS + 1, request_timeout=2 * limits.SECONDS)
        self._pool = pool.__enter__()
        atexit.register(self._close)

    def session_for(self, code: str) -> _Session:
        if code not in self._sessions:
            if len(self._sessions) == _MAX_SESSIONS:
                self.discard(next(iter(self._sessions)))
            session = self._pool.checkout(
                limits={
                    "max_feed_duration_secs": limits.SECONDS,
                    "max_memory": limits.MEMORY,
                    "max_suspensions": 2**62,
                },
                os_policy={"datetime": "call_host", "random_start": "call_host", "sleep": "zero"},
            )
            self._sessions[code] = _Session(session.__enter__())
            try:
                session.feed_run(_interface_code())
                session.feed_run(code)
            except BaseException:
                self.discard(code)
                raise
        self._sessions.move_to_end(code)
        return self._sessions[code]

    def discard(self, code: str) -> None:
        if session := self._sessions.pop(code, None):
            session.interpreter.__exit__(None, None, None)

    def _close(self) -> None:
        for code in list(self._sessions):
            self.discard(code)
        self._pool.__exit__(None, None, None)


@functools.cache
def _workers(process_id: int) -> _Workers:
    """Returns the workers of this process. A forked process must not use its parent's."""
    return _Workers()


@functools.cache
def _interface_code() -> str:
    """Returns the code that every session starts with, without the imports that only a type checker needs."""
    lines: list[ast.stmt] = []
    for name in ("interface.py", "inside_sandbox.py"):
        module = ast.parse(Path(__file__).with_name(name).read_text(encoding="utf-8"))
        lines += [line for line in module.body if not isinstance(line, ast.ImportFrom | ast.If)]
    return ast.unparse(ast.Module(lines, []))
