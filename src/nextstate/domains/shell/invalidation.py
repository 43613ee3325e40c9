"""Forgets whatever an opaque command may have changed. A command is opaque if its outcome cannot be computed.

In `words` and `target`, None stands for a word whose value is not known.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from nextstate.domains.shell.conditions import UNKNOWN_PAGES
from nextstate.domains.shell.files import FileKind
from nextstate.domains.shell.machine import Machine
from nextstate.domains.shell.run import ScriptRun
from nextstate.domains.shell.syntax import Command

FILTERS = frozenset("cat cut egrep grep head nl sed sort tail tr uniq".split())
_READS = FILTERS.union(": date df diff du echo file find id ls printf pwd stat tree true uname wc which whoami".split())
_WRITING_OPTION = {
    "sed": re.compile(r"-[A-Za-z]*i|--in-place"),
    "sort": re.compile(r"-[A-Za-z]*o|--output"),
    "tree": re.compile(r"-[A-Za-z]*o"),
    "find": re.compile(r"-(exec|delete|ok|fprint)"),
}
NEVER_WRITES = _READS - _WRITING_OPTION.keys()
CHANGES_ITS_OPERANDS = frozenset("chmod cp mkdir mv rm rmdir tee touch truncate".split())
_CHANGES_THE_SHELL = frozenset(
    ". source eval cd pushd popd export unset read declare let for select do then else".split()
)
_IN_PLACE_WITHOUT_BACKUP = re.compile(r"-[A-Za-hj-z]*i|--in-place")


def forget_effects_of(run: ScriptRun, command: Command, words: list[str | None], target: str | None) -> None:
    """Forgets as little as the command allows: nothing, the paths that it names, or every file."""
    program = words[0] if words else ":"
    operands = words[1:]
    unknown_words = [typed for typed, word in zip(command.words, words, strict=True) if word is None]
    if program == "date" or any("$" in typed for typed in unknown_words):
        run.repeatable = False

    option = _WRITING_OPTION.get(program or "")
    writing_options = [word for word in command.words[1:] if option and option.match(word)]
    edits_in_place = (
        program == "sed" and writing_options and all(map(_IN_PLACE_WITHOUT_BACKUP.fullmatch, writing_options))
    )
    only_reads = program in _READS or operands in (["--help"], ["--version"])
    changed_names = [target] if command.target else []
    if program in CHANGES_ITS_OPERANDS or edits_in_place:
        changed_names += [word for word in operands if not (word and word.startswith("-"))]
    elif not only_reads or writing_options or any("$(" in word for word in command.words):
        _forget_after_unknown_program(run, command, words)
    if changed_names:
        _forget_paths(run, changed_names, program or "")


def forget_everything(run: ScriptRun, *, shell_state: bool) -> None:
    """Forgets every file. With `shell_state`, forgets the working directory and the variables too."""
    run.output = None
    run.update(run.machine.files.forget())
    if shell_state:
        run.machine = replace(run.machine, cwd=None, variables={})


def _forget_after_unknown_program(run: ScriptRun, command: Command, words: list[str | None]) -> None:
    """Forgets every file, unless the recordings have shown the command to be harmless."""
    program, *operands = words
    may_change_shell = program is None or program in _CHANGES_THE_SHELL or "=" in program
    if not may_change_shell and None not in words:
        length = _name_length(command.words)
        name = re.sub(r"\b\d+\b", "0", " ".join(command.words[:length]))
        name_with_file = f"{name} FILE"
        named_files = [word for word in words[length:] if word and _may_be_file(run.machine, word)]
        run.opaque_commands.append(name)
        if named_files:
            run.opaque_commands.append(name_with_file)
        if name in run.machine.harmless or name_with_file in run.machine.harmless:
            # Its reply can still depend on whether it ran before, so it has to count in the history.
            run.changed = True
            if named_files and name_with_file not in run.machine.harmless:
                _forget_paths(run, named_files, program or "")
            return
    forget_everything(run, shell_state=may_change_shell)
    files, conditions = run.machine.files, run.machine.conditions
    if "install" in operands:
        conditions = replace(conditions, installed=conditions.installed.union(filter(None, operands)))
    run.update(replace(files, suspect=files.suspect.union(run.named_paths)), conditions)


def _name_length(words: Sequence[str]) -> int:
    """Counts the words that name a program and its task, as in `git status` or `python -m pytest`."""
    for index in range(1, len(words)):
        if not words[index].startswith("-"):
            return index + 1
    return len(words)


def _may_be_file(machine: Machine, word: str) -> bool:
    if not machine.cwd or word.startswith("-"):
        return False
    return machine.files.get(machine.locate(word)) is not FileKind.ABSENT


def _forget_paths(run: ScriptRun, names: Sequence[str | None], program: str) -> None:
    """Forgets the named files and folders, or every file if one of them cannot be located."""
    machine = run.machine
    files, conditions = machine.files, machine.conditions
    paths = [machine.locate(name) for name in names if name] if all(names) and machine.cwd else ["/"]

    likely_paths = [machine.cwd or "/"] if paths == ["/"] else paths
    for path in likely_paths:
        if conditions.obstacle(path) or (program != "rm" and conditions.disk_at(path)):
            run.hit_condition = True
        if program in ("rm", "truncate"):
            conditions = conditions.freeing(path, UNKNOWN_PAGES)

    if program == "mkdir":
        parents = [str(folder) for path in paths for folder in PurePosixPath(path).parents]
        paths += [folder for folder in parents if files.get(folder) is FileKind.ABSENT]
    files = files.forget(paths, reshaped=program in ("mv", "cp", "mkdir"))
    if program == "chmod":
        files = replace(files, suspect=files.suspect.union(paths))
    run.update(files, conditions)
