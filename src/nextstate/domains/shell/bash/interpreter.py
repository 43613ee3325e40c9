"""Runs one attempt in bashkit, an interpreter of bash that lives in this process.

bashkit sees only the attempt's `Disk`: no host file is mounted, and it has no network. It runs the shell's own
language itself, and hands every other command to a function. That function may pass the command on to bashkit's
version of the tool, with `run_stock_tool`.
"""

import functools
import os
import shlex
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import bashkit

from nextstate.domains.shell.bash.attempt import Call, NotFollowed, Result
from nextstate.domains.shell.bash.disk import PROGRAM_FOLDER, RUN_PROGRAM, Disk
from nextstate.domains.shell.bash.mount import Mount

SHELL_COMMANDS = frozenset(
    """. : [ bash break builtin cd command continue declare echo env eval exec exit export false getopts let local
    mapfile printf pwd read readarray readonly return set sh shift shopt source test timeout trap true typeset unset
    wait""".split()
)
"""The commands that bashkit runs unwatched: the shell's own, and those that only start another command."""
_INPUT = "/.input"
_STREAMS, _COPIED_STREAMS = "/dev/fd/", "/.fd/"
"""bashkit keeps the paths of process substitutions to the shell that made them."""
_SECONDS = 20
_USES_OF_ONE_SHELL = 200
"""bashkit counts what a shell has run over its whole life, and stops it at a limit."""
_DEEPEST_CALL = 3

Handler = Callable[[Call], Result]


class Finished(NamedTuple):
    is_whole: bool
    """False if bashkit could not run the script to its end."""
    status: int
    state: bashkit.ShellState


class _Runtime:
    """The shells of this process. One script runs at a time."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.mount = Mount()
        self.handler: Handler
        self.disk: Disk
        self.depth = 0
        self.set_up: tuple[bashkit.Bash, str] | None = None
        """The shell and the preamble of the last script, if that script left the shell as the preamble had made it."""
        self.commands = frozenset(bashkit.Bash().capabilities().builtins) - SHELL_COMMANDS
        self._shells: dict[tuple[int, str], tuple[bashkit.Bash, int]] = {}
        # bashkit cannot be entered again on a thread that it is already running on.
        self.threads = [ThreadPoolExecutor(1, "nextstate-shell") for _ in range(_DEEPEST_CALL)]
        self.pristine = self.shell("").snapshot(exclude_filesystem=True)
        self.pristine_state = self.shell("").shell_state()

    def shell(self, stock_tool: str) -> bashkit.Bash:
        """Returns a shell for the current depth. It hands over every command but `stock_tool`."""
        key = (self.depth, stock_tool)
        shell, uses = self._shells.get(key, (None, 0))
        if shell is None or uses >= _USES_OF_ONE_SHELL:
            handed_over = dict.fromkeys({*self.commands, RUN_PROGRAM} - {stock_tool}, self._hand_over)
            shell = bashkit.Bash(env={"PATH": PROGRAM_FOLDER}, custom_builtins=handed_over, timeout_seconds=_SECONDS)
            shell.mount("/", self.mount.file_system)
            uses = 0
        self._shells[key] = (shell, uses + 1)
        return shell

    def _hand_over(self, context: bashkit.BuiltinContext) -> bashkit.BuiltinResult:
        words = context.argv if context.name == RUN_PROGRAM else [context.name, *context.argv]
        try:
            for word in words:
                if word.startswith(_STREAMS):
                    streams = self.disk.attempt.streams
                    streams[word] = streams[word.replace(_STREAMS, _COPIED_STREAMS)] = context.fs.read_file(word)
                elif word == "/dev/stdin":
                    self.disk.attempt.streams[word] = (context.stdin or "").encode()
            return bashkit.BuiltinResult(*self.handler(Call(words[0], words[1:], context.cwd, context.stdin)))
        except BaseException as failure:
            self.mount.failure = failure
            return bashkit.BuiltinResult(exit_code=1)


_runtime = functools.cache(_Runtime)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_runtime.cache_clear)


@functools.cache
def _parser() -> bashkit.Bash:
    return bashkit.Bash()


@functools.lru_cache(maxsize=256)
def analyse(script: str) -> bashkit.ScriptAnalysis | None:
    """Returns the commands and redirections in a script, or None if it does not parse."""
    try:
        return _parser().analyze(script)
    except (bashkit.BashError, UnicodeError):
        return None


def pristine_state() -> bashkit.ShellState:
    """Returns the variables that bashkit makes up for a new shell."""
    return _runtime().pristine_state


def interpret(
    preamble: str, script: str, disk: Disk, handler: Handler, printed: list[Result], *, leaves_shell_alone: bool
) -> Finished:
    """Runs a script in a new shell, after a preamble. What each of its pipelines prints is added to `printed` at once.

    Scripts that leave the shell alone share one, for as long as their preamble is the same.
    """
    runtime = _runtime()
    with runtime.lock:
        runtime.mount.target = runtime.disk = disk
        runtime.handler = handler
        shell = runtime.shell("")
        if not leaves_shell_alone or runtime.set_up != (shell, preamble):
            shell.restore_snapshot(runtime.pristine)
            script = preamble + script
        runtime.set_up = None
        result = shell.execute_sync(script, lambda output, errors: printed.append(Result(output, errors)))
        failure, runtime.mount.failure = runtime.mount.failure, None
        if failure:
            raise failure
        streamed = "".join(piece.output for piece in printed), "".join(piece.errors for piece in printed)
        is_whole = not (result.error or result.stdout_truncated) and streamed == (result.stdout, result.stderr)
        if is_whole and leaves_shell_alone:
            runtime.set_up = shell, preamble
        return Finished(is_whole, result.exit_code, shell.shell_state())


def run_command(call: Call) -> Result:
    """Runs a command that a tool starts, from within the handler of a running script."""
    runtime = _runtime()
    if call.name not in SHELL_COMMANDS:
        return runtime.handler(call)
    # Any other is a program outside the shell, or would need the shell's variables.
    if call.name not in ("echo", "printf", "test", "true", "false"):
        raise NotFollowed
    result = run_stock_tool(call)
    if result.errors or (call.name == "test" and {"-r", "-w"}.intersection(call.arguments)):
        raise NotFollowed
    return result


def run_stock_tool(call: Call) -> Result:
    """Runs bashkit's version of a tool, from within the handler of a running script."""
    runtime = _runtime()
    if runtime.depth == _DEEPEST_CALL:
        raise NotFollowed
    words = [word.replace(_STREAMS, _COPIED_STREAMS) if word.startswith(_STREAMS) else word for word in call.arguments]
    line = f"cd {shlex.quote(call.cwd)} && {shlex.join([call.name, *words])}"
    if call.input is not None:
        runtime.disk.attempt.streams[_INPUT] = call.input.encode()
        line += f" < {_INPUT}"
    thread = runtime.threads[runtime.depth]
    runtime.depth += 1
    try:
        result = thread.submit(lambda: runtime.shell(call.name).execute_sync(line)).result()
    finally:
        runtime.depth -= 1
    # Text crosses to Python as UTF-8, which spoils any other bytes.
    if result.error or result.stdout_truncated or "\ufffd" in result.stdout:
        raise NotFollowed
    output = result.stdout if words == call.arguments else result.stdout.replace(_COPIED_STREAMS, _STREAMS)
    return Result(output, result.stderr, result.exit_code)
