"""The few programs that the simulator follows: what each prints, and what it does to the known files.

Each function returns what its program prints, errors included, and sets `run.status` if the program fails.
It raises `Unsure` whenever the outcome depends on something that is not known. A `name` is a path as it was typed,
and a `path` is absolute.
"""

import posixpath
import re
from dataclasses import replace
from typing import NamedTuple

from nextstate.domains.shell.conditions import (
    DENIED,
    NO_SPACE,
    NOT_FOUND,
    READ_ONLY,
    UNKNOWN_PAGES,
    pages,
    pages_within,
)
from nextstate.domains.shell.files import FileKind, is_within
from nextstate.domains.shell.machine import Unsure
from nextstate.domains.shell.readers import FileFilter, list_folder, parse_filter, parse_substitution
from nextstate.domains.shell.run import ScriptRun, WriteRefused

_KNOWN_OPTIONS = {"mkdir": {"-p"}, "rm": {"-f", "-r", "-rf"}, "ls": {"-A", "-R"}, "df": {"-h"}, "chmod": {"-R"}}
_PLAIN_NAME = re.compile(r"[\w./-]+", re.A)
_GRANTS_WRITING = re.compile(r"[uag]*\+r?wx?|0?[67][0-7][0-7]")


class AwaitsAnswer(Exception):
    """The program waits for an answer to the question that this holds."""


def run_program(
    run: ScriptRun, program: str, arguments: list[str], heredoc: str | None, *, to_screen: bool
) -> str | None:
    """Runs one program and returns what it prints, or None if it prints text that is not known."""
    if program == "echo":
        return _echo(arguments)
    if file_filter := parse_filter(program, arguments):
        return _filter_file(run, file_filter)
    if program == "sed" and (substitution := parse_substitution(arguments)):
        return _sed_in_place(run, substitution)
    options = {word for word in arguments if word.startswith("-")}
    operands = [word for word in arguments if word not in options]
    if not options.issubset(_KNOWN_OPTIONS.get(program, ())):
        raise Unsure
    match program:
        case ":":
            return ""
        case "printf":
            return _printf(operands)
        case "pwd":
            return run.machine.path(".") + "\n"
        case "cat":
            return _cat(run, operands) if operands else heredoc
        case "cd" if len(operands) <= 1:
            return _cd(run, operands[0] if operands else run.machine.home or "")
        case "ls" if len(operands) <= 1:
            return _ls(run, operands[0] if operands else ".", options, in_a_row=to_screen)
        case "df" if len(operands) <= 1:
            return _df(run, operands, human=bool(options))
        case "touch" if operands:
            return "".join(_touch(run, name) for name in operands)
        case "mkdir" if operands:
            return "".join(_mkdir(run, name, parents=bool(options)) for name in operands)
        case "rm" if operands:
            letters = "".join(options)
            return "".join(_rm(run, name, force="f" in letters, recursive="r" in letters) for name in operands)
        case "cp" | "mv" if len(operands) == 2:
            return _cp_or_mv(run, program, *operands)
        case "chmod" if len(operands) >= 2:
            return _chmod(run, operands[0], operands[1:], recursive=bool(options))
    raise Unsure


def _fail(run: ScriptRun, name: str, message: str, reason: str = NOT_FOUND, *, status: int = 1) -> str:
    """Sets the exit status, and returns the line of an error whose message quotes `name`."""
    _require_plain_name(name)
    run.status = status
    return f"{message}: {reason}\n"


def _require_plain_name(name: str) -> None:
    if not _PLAIN_NAME.fullmatch(name):
        raise Unsure  # Each GNU tool has its own way to quote an odd name.


def _echo(words: list[str]) -> str:
    if words[:1] == ["-n"] and words[1:2] != ["-n"]:
        return _echo(words[1:])[:-1]
    if words and re.fullmatch(r"-[neE]+", words[0]):
        raise Unsure
    return " ".join(words) + "\n"


def _printf(words: list[str]) -> str:
    if len(words) != 1 or re.search(r"%|\\(?![nt])", words[0]):
        raise Unsure
    return words[0].replace("\\n", "\n").replace("\\t", "\t")


def _cat(run: ScriptRun, names: list[str]) -> str | None:
    printed = ""
    is_known = True
    for name in names:
        path = run.machine.path(name)
        entry = run.machine.files.get(path)
        if isinstance(entry, str):
            printed += entry
        elif entry is FileKind.ABSENT:
            printed += _fail(run, name, f"cat: {name}")
        elif entry is FileKind.FOLDER:
            raise Unsure
        else:
            run.unknown_files.append(path)
            is_known = False
    return printed if is_known else None


def _filter_file(run: ScriptRun, file_filter: FileFilter) -> str:
    name = file_filter.name
    entry = run.machine.files.get(run.machine.path(name))
    if entry is FileKind.ABSENT:
        return _fail(run, name, file_filter.missing_message, status=file_filter.missing_status)
    if not isinstance(entry, str):
        raise Unsure
    _require_plain_name(name)
    output = file_filter.apply(entry)
    if file_filter.fails_if_empty and not output:
        run.status = 1
    return output


def _sed_in_place(run: ScriptRun, substitution: FileFilter) -> str:
    text = _filter_file(run, substitution)
    if run.status:
        return text
    path = run.machine.path(substitution.name)
    # sed writes a temporary file beside the old one, and its errors then name that file.
    if run.obstacle(posixpath.dirname(path)) or run.obstacle(path) or run.machine.conditions.disk_at(path):
        raise Unsure
    run.write(substitution.name, text)
    return ""


def _cd(run: ScriptRun, name: str) -> str:
    machine = run.machine
    path = machine.locate(name) if run.assume_success else machine.path(name)
    if machine.files.get(path) is not FileKind.FOLDER and not run.assume_success:
        raise Unsure
    run.machine = replace(machine, cwd=path, files=machine.files.put(path, FileKind.FOLDER))
    return ""


def _ls(run: ScriptRun, name: str, options: set[str], *, in_a_row: bool) -> str:
    path = run.machine.path(name)
    if run.machine.files.get(path) is FileKind.ABSENT:
        return _fail(run, name, f"ls: cannot access '{name}'", status=2)
    heading = name if "-R" in options else None
    if heading and (heading.endswith("/") or not _PLAIN_NAME.fullmatch(heading)):
        raise Unsure
    return list_folder(run.machine.files, path, hidden="-A" in options, in_a_row=in_a_row, heading=heading)


def _df(run: ScriptRun, names: list[str], *, human: bool) -> str:
    """Only the disk of a `low_disk` condition is known."""
    disk = run.machine.conditions.disk
    if not disk or not all(is_within(run.machine.path(name), disk.mount) for name in names):
        raise Unsure
    run.hit_condition = True
    return disk.report(human=human)


def _chmod(run: ScriptRun, mode: str, names: list[str], *, recursive: bool) -> str:
    """It is followed only where it lifts a `permission_denied` condition."""
    files, conditions = run.machine.files, run.machine.conditions
    if not conditions.modes or not _GRANTS_WRITING.fullmatch(mode):
        raise Unsure
    for path in map(run.machine.path, names):
        if files.get(path) is FileKind.ABSENT or conditions.is_read_only(path):
            raise Unsure
        conditions = conditions.with_mode(path, writable=True, recursive=recursive)
    run.update(files, conditions)
    return ""


def _touch(run: ScriptRun, name: str) -> str:
    try:
        run.write(name, "", append=True)
    except WriteRefused as refused:
        # The owner may set the time of a file even without write permission.
        if refused.reason != DENIED or not run.machine.files.is_file(run.machine.path(name)):
            return _fail(run, name, f"touch: cannot touch '{name}'", refused.reason)
    return ""


def _mkdir(run: ScriptRun, name: str, *, parents: bool) -> str:
    entry = run.machine.files.get(run.machine.path(name.rstrip("/")))
    if not parents and entry not in (None, FileKind.ABSENT):
        return _fail(run, name, f"mkdir: cannot create directory \u2018{name}\u2019", "File exists")
    try:
        run.make_folder(name.rstrip("/"), parents=parents)
    except WriteRefused as refused:
        return _fail(run, name, f"mkdir: cannot create directory \u2018{refused.folder}\u2019", refused.reason)
    return ""


def _rm(run: ScriptRun, name: str, *, force: bool, recursive: bool) -> str:
    files, conditions = run.machine.files, run.machine.conditions
    path = run.machine.path(name)
    parent = posixpath.dirname(path)
    entry = files.get(path)
    if entry is FileKind.ABSENT:
        return "" if force else _fail(run, name, f"rm: cannot remove '{name}'")
    if not force and run.may_ask and conditions.is_locked(path):
        run.hit_condition = True
        if not files.is_file(path):
            raise Unsure
        description = "regular empty file" if entry == "" else "regular file"
        raise AwaitsAnswer(f"rm: remove write-protected {description} '{name}'? ")
    if entry is not FileKind.FOLDER and (reason := run.obstacle(parent)):
        return _fail(run, name, f"rm: cannot remove '{name}'", reason)
    folders = [known for known in files.entries if is_within(known, path) and files.get(known) is FileKind.FOLDER]
    if any(run.obstacle(folder) for folder in [parent, *folders]):
        raise Unsure  # The errors come in the order of the entries on the disk, which is not known.
    is_removable = files.is_file(path) or (entry is FileKind.FOLDER and recursive)
    if not run.assume_success and (not is_removable or any(is_within(suspect, path) for suspect in files.suspect)):
        raise Unsure
    run.require_sure_write(f"{path}.sibling")  # Removing an entry takes the same permission as adding one.
    freed = UNKNOWN_PAGES if entry is None else pages_within(files, path)
    run.update(files.remove(path), conditions.freeing(path, freed))
    return ""


class _Operand(NamedTuple):
    name: str
    path: str


def _cp_or_mv(run: ScriptRun, program: str, source_name: str, target_name: str) -> str:
    files = run.machine.files
    source = _Operand(source_name, run.machine.path(source_name))
    target = _Operand(target_name, run.machine.path(target_name))
    source_entry = files.get(source.path)
    if source_entry is FileKind.ABSENT:
        return _fail(run, source.name, f"{program}: cannot stat '{source.name}'")
    if files.get(target.path) is FileKind.FOLDER:
        base_name = posixpath.basename(source.path)
        target = _Operand(posixpath.join(target.name, base_name), posixpath.join(target.path, base_name))
    if source.path == target.path and files.is_file(source.path):
        _require_plain_name(source.name + target.name)
        run.status = 1
        return f"{program}: '{source.name}' and '{target.name}' are the same file\n"

    target_entry = files.get(target.path)
    # A target that is not known could be a folder, unless it is named like a file.
    if target_entry is None and ("." not in posixpath.basename(target.path) or files.may_be_folder(target.path)):
        raise Unsure
    renames_folder = program == "mv" and source_entry is FileKind.FOLDER and target_entry is FileKind.ABSENT
    if not (files.is_file(source.path) or renames_folder):
        raise Unsure
    if is_within(target.path, source.path) or source.path in files.suspect:
        raise Unsure
    return _move(run, source, target) if program == "mv" else _copy(run, source, target)


def _copy(run: ScriptRun, source: _Operand, target: _Operand) -> str:
    content = run.machine.files.get(source.path)
    is_new = run.machine.files.get(target.path) is FileKind.ABSENT
    try:
        run.write(target.path, content if isinstance(content, str) else None)
    except WriteRefused as refused:
        if refused.reason == NO_SPACE:
            message = f"cp: error copying '{source.name}' to '{target.name}'"
            return _fail(run, source.name + target.name, message, NO_SPACE)
        return _fail(run, target.name, f"cp: cannot create regular file '{target.name}'", refused.reason)
    if is_new and run.machine.conditions.is_locked(source.path):
        run.update(run.machine.files, run.machine.conditions.with_mode(target.path, writable=False))
    return ""


def _move(run: ScriptRun, source: _Operand, target: _Operand) -> str:
    files, conditions = run.machine.files, run.machine.conditions
    target_parent = posixpath.dirname(target.path)
    source_obstacle = run.obstacle(posixpath.dirname(source.path))
    target_obstacle = run.obstacle(target_parent)
    changes_disk = conditions.disk_at(source.path) != conditions.disk_at(target.path)
    if changes_disk or files.get(target_parent) is FileKind.ABSENT:
        if conditions.disk is not None:
            run.hit_condition = True
        raise Unsure
    if files.is_file(target.path) and run.may_ask and run.obstacle(target.path):
        mode = "0444 (r--r--r--)" if conditions.is_locked(target.path) else "0644 (rw-r--r--)"
        raise AwaitsAnswer(f"mv: replace '{target.name}', overriding mode {mode}? ")
    if (source_obstacle == READ_ONLY) != (target_obstacle == READ_ONLY):
        return _move_between_mounts(run, source, target)
    if reason := source_obstacle or target_obstacle:
        return _fail(run, source.name + target.name, f"mv: cannot move '{source.name}' to '{target.name}'", reason)
    run.require_sure_write(target.path)
    conditions = conditions.freeing(target.path, pages(files.get(target.path)))
    conditions = conditions.with_mode(target.path, writable=not conditions.is_locked(source.path), recursive=True)
    run.update(files.copy(source.path, target.path).remove(source.path), conditions)
    return ""


def _move_between_mounts(run: ScriptRun, source: _Operand, target: _Operand) -> str:
    """`mv` copies and then removes. One of the two mounts is read-only, so one of those steps fails."""
    files = run.machine.files
    if not files.is_file(source.path):
        raise Unsure
    if run.machine.conditions.is_read_only(source.path):
        copy_error = _copy(run, source, target)
        return copy_error or _fail(run, source.name, f"mv: cannot remove '{source.name}'", READ_ONLY)
    if files.is_file(target.path):
        message = f"mv: inter-device move failed: '{source.name}' to '{target.name}'; unable to remove target"
        return _fail(run, source.name + target.name, message, READ_ONLY)
    return _fail(run, target.name, f"mv: cannot create regular file '{target.name}'", READ_ONLY)
