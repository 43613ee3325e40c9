"""Runs a shell script on a known machine, as far as its outcome can be told.

Each command goes to `programs` if that can follow it. Otherwise the output becomes unknown, and `invalidation`
forgets whatever the command may have changed.
"""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace

from nextstate.domains.shell import invalidation
from nextstate.domains.shell.conditions import NO_SPACE
from nextstate.domains.shell.machine import Machine, Unsure
from nextstate.domains.shell.process_faults import process_fault_for
from nextstate.domains.shell.programs import AwaitsAnswer, run_program
from nextstate.domains.shell.run import ScriptRun, WriteRefused
from nextstate.domains.shell.syntax import Command, Opaque, expand, parse

_RECONFIGURES_THE_SHELL = frozenset("alias exec set shopt trap umask".split())
_SPECIAL_VARIABLE = re.compile(r"(PS[12]|IFS|HOME|CDPATH|PROMPT_COMMAND)=|PATH=(?!.*\$\{?PATH)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)


def run_script(
    machine: Machine,
    script: str | None,
    *,
    assume_success: bool = False,
    on_terminal: bool = False,
    may_ask: bool = False,
) -> ScriptRun:
    """Runs a script. None stands for an action that cannot be read as a script, and so may have done anything."""
    run = ScriptRun(machine, assume_success, on_terminal, may_ask)
    commands = None
    if script is not None:
        with contextlib.suppress(Opaque):
            commands = parse(script)
    if commands is None:
        invalidation.forget_everything(run, shell_state=True)
        return run
    for pipeline in _pipelines(commands):
        if not run.waits:
            _run_pipeline(run, pipeline)
    if len(commands) != 1:
        run.unknown_files.clear()  # The other commands' output would be taken for the file's content.
    return run


def may_change_anything(script: str) -> bool:
    """Whether the script might change a machine of which nothing is known."""
    # The simplest scripts are judged by their words alone, which is faster than running them.
    with contextlib.suppress(Opaque):
        commands = parse(script)
        programs = {command.words[0] if command.words else None for command in commands}
        is_redirected = any(command.target not in (None, "/dev/null") for command in commands)
        if is_redirected or programs & invalidation.CHANGES_ITS_OPERANDS:
            return True
        if "$" not in script and programs <= invalidation.NEVER_WRITES:
            return False
    return run_script(Machine(cwd="/workspace"), script).changed


def _pipelines(commands: Sequence[Command]) -> list[list[Command]]:
    pipelines: list[list[Command]] = []
    for command in commands:
        if command.joined_by == "|":
            pipelines[-1].append(command)
        else:
            pipelines.append([command])
    return pipelines


def _run_pipeline(run: ScriptRun, pipeline: list[Command]) -> None:
    operator = pipeline[0].joined_by
    is_status_known = run.output is not None
    skipping_operator = "||" if run.status == 0 else "&&"
    if is_status_known and operator == skipping_operator:
        return
    if run.machine.conditions.rules and _apply_process_fault(run, pipeline):
        return
    is_sure_to_run = is_status_known or operator == ";"
    for command in pipeline:
        is_plain = len(pipeline) == 1 and not command.errors_to and not run.machine.is_reconfigured
        _run_command(run, command, can_follow=is_sure_to_run and is_plain)


def _apply_process_fault(run: ScriptRun, pipeline: list[Command]) -> bool:
    """Ends the pipeline if a condition stops its first command and the others only filter. Returns whether it did."""
    faults = []
    for command in pipeline:
        words = [word.strip("'\"") for word in command.words] or [":"]
        faults.append(process_fault_for(run.machine.conditions, words, _error_prefix(run, command)))
    if any(faults):
        run.hit_condition = True
    first, *rest = pipeline
    fault = faults[0]
    if fault is None or any(command.target for command in pipeline):
        return False
    if not all(command.words and command.words[0] in invalidation.FILTERS for command in rest):
        return False
    if first.errors_to != "/dev/null":
        run.print(fault.output)
    run.waits = fault.status is None
    run.status = 0 if rest or fault.status is None else fault.status
    return True


def _run_command(run: ScriptRun, command: Command, *, can_follow: bool) -> None:
    before = run.machine
    words = [expand(word, before.variables, before.home) for word in command.words]
    target = expand(command.target, before.variables, before.home) if command.target else None
    if before.cwd:
        run.named_paths += [before.locate(word) for word in [*words[1:], target] if word]
    sets_special_variable = _has_assignment_shape(words) and any(map(_SPECIAL_VARIABLE.match, command.words))
    try:
        if not can_follow:
            raise Unsure
        if target:
            run.check_can_open(before.path(target))
        if sets_special_variable or None in words or (command.target and not target):
            raise Unsure
        _follow(run, command, [word or "" for word in words] or [":"], target)
    except WriteRefused as refused:
        run.print(f"{_error_prefix(run, command)}{target}: {refused.reason}\n")
        run.status = 1
    except AwaitsAnswer as question:
        run.print(str(question))
        run.waits = True
    except Unsure:
        run.machine = before
        run.output = None
        invalidation.forget_effects_of(run, command, words, target)
        if sets_special_variable or (words and words[0] in _RECONFIGURES_THE_SHELL):
            run.machine = replace(run.machine, is_reconfigured=True)


def _has_assignment_shape(words: Sequence[str | None]) -> bool:
    """Whether the command is one word, with or without `export` before it."""
    return len(words) == (2 if words and words[0] == "export" else 1)


def _follow(run: ScriptRun, command: Command, words: list[str], target: str | None) -> None:
    """Carries out a command whose words are all known. Raises `Unsure` if its outcome is not."""
    program, *arguments = words
    run.status = 0
    if not target and _has_assignment_shape(words) and (assignment := _ASSIGNMENT.fullmatch(words[-1])):
        name, value = assignment.groups()
        run.machine = replace(run.machine, variables={**run.machine.variables, name: value})
        run.changed = True
    elif target:
        _follow_redirected(run, command, program, arguments, target)
    else:
        printed = run_program(run, program, arguments, command.heredoc, to_screen=run.on_terminal)
        if printed is None:
            raise Unsure
        run.print(printed)


def _follow_redirected(run: ScriptRun, command: Command, program: str, arguments: list[str], target: str) -> None:
    if program not in ("echo", "printf"):
        if program == "ls" or run.machine.path(target) in map(run.machine.locate, arguments):
            raise Unsure  # The shell makes or empties the target before the program reads it.
    printed = run_program(run, program, arguments, command.heredoc, to_screen=False)
    if run.status and program == "cat" and len(arguments) == 1:
        run.print(printed or "")  # That was an error, which is not redirected.
        printed = ""
    elif run.status or (printed is None and not run.assume_success):
        raise Unsure
    try:
        run.write(target, printed, append=command.appends)
    except WriteRefused:
        if program in ("echo", "printf", "pwd"):
            message = f"{_error_prefix(run, command)}{program}: write error"
        elif program == "cat":
            # `cat` copies between files in the kernel unless it has to append, and then it names the source.
            message = f"cat: {arguments[0]}" if arguments and not command.appends else "cat: write error"
        else:
            raise Unsure from None
        run.print(f"{message}: {NO_SPACE}\n")
        run.status = 1


def _error_prefix(run: ScriptRun, command: Command) -> str:
    """Returns what bash puts before its own error messages."""
    return "bash: " if run.on_terminal else f"bash: line {command.line}: "
