"""The few programs that are followed: what each prints, and what it does to the known files."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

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
from nextstate.domains.shell.readers import ReaderOutput, listing, reading, substitution
from nextstate.domains.shell.writer import FileWriter, Refused

_PLAIN_NAME = re.compile(r"[\w./-]+", re.A)
_GRANTS_WRITING = re.compile(r"[uag]*\+r?wx?|0?[67][0-7][0-7]")


class Asks(Exception):
    """The program waits for an answer to this question."""


@dataclass
class Programs(FileWriter):
    on_terminal: bool = False
    asks: bool = False
    """Programs may ask before they act, as they do on a terminal."""
    status: int = 0
    unread: list[str] = field(default_factory=list)
    """Files that it printed, and whose content is not known."""

    def printed_by(self, program: str, rest: list[str], heredoc: str | None, *, to_screen: bool) -> str | None:
        if read := reading(program, rest):
            return self._read(read)
        if program == "sed" and (edit := substitution(rest)):
            return self._edit(edit)
        options = {word for word in rest if word.startswith("-")} if program != "echo" else set()
        operands = [word for word in rest if word not in options]
        forms: dict[str, tuple[set[str], Callable[[], str | None]]] = {
            ":": (set(), lambda: ""),
            "echo": (set(), lambda: self._echo(rest)),
            "printf": (set(), lambda: self._printf(rest)),
            "pwd": (set(), lambda: self.machine.path(".") + "\n"),
            "cat": (set(), lambda: heredoc if not operands else self._cat(operands)),
            "cd": (set(), lambda: self._cd(operands)),
            "touch": (set(), lambda: self._each(operands, self._touch)),
            "mkdir": ({"-p"}, lambda: self._each(operands, lambda name: self._mkdir(name, parents=bool(options)))),
            "rm": ({"-f", "-r", "-rf"}, lambda: self._each(operands, lambda name: self._rm(name, "".join(options)))),
            "mv": (set(), lambda: self._copy(operands, move=True)),
            "cp": (set(), lambda: self._copy(operands, move=False)),
            "ls": ({"-A", "-R"}, lambda: self._ls(operands, options, in_a_row=to_screen)),
            "df": ({"-h"}, lambda: self._df(operands, human=bool(options))),
            "chmod": ({"-R"}, lambda: self._chmod(operands, recursive=bool(options))),
        }
        if program not in forms or not options <= forms[program][0]:
            raise Unsure
        return forms[program][1]()

    def _each(self, names: list[str], act: Callable[[str], str | None]) -> str:
        if not names:
            raise Unsure
        return "".join(act(name) or "" for name in names)

    def fail(self, name: str, message: str, reason: object = NOT_FOUND) -> str:
        if not _PLAIN_NAME.fullmatch(name):
            raise Unsure  # The GNU tools quote an odd name in ways of their own.
        self.status = 1
        return f"{message}: {reason}\n"

    def _echo(self, words: list[str]) -> str:
        if words[:1] == ["-n"] and words[1:2] != ["-n"]:
            return self._echo(words[1:])[:-1]
        if words and re.fullmatch(r"-[neE]+", words[0]):
            raise Unsure
        return " ".join(words) + "\n"

    def _printf(self, words: list[str]) -> str:
        if len(words) != 1 or re.search(r"%|\\(?![nt])|^-", words[0]):
            raise Unsure
        return words[0].replace("\\n", "\n").replace("\\t", "\t")

    def _cat(self, names: list[str]) -> str | None:
        parts: list[str | None] = []
        for name in names:
            entry = self.machine.files.get(path := self.machine.path(name))
            if entry is FileKind.ABSENT:
                parts.append(self.fail(name, f"cat: {name}"))
            elif entry is FileKind.FOLDER:
                raise Unsure
            else:
                parts.append(entry if isinstance(entry, str) else None)
                self.unread += [path] * (parts[-1] is None)
        return None if None in parts else "".join(filter(None, parts))

    def _read(self, read: ReaderOutput) -> str:
        entry = self.machine.files.get(self.machine.path(read.name))
        if entry is FileKind.ABSENT:
            message, self.status = self.fail(read.name, read.missing), read.missing_status
            return message
        if not isinstance(entry, str) or not _PLAIN_NAME.fullmatch(read.name):
            raise Unsure
        output = read.output(entry)
        self.status = int(read.needs_output and not output)
        return output

    def _edit(self, edit: ReaderOutput) -> str:
        """sed writes a new file beside the old one, which any condition would have a say in."""
        text, path = self._read(edit), self.machine.path(edit.name)
        if self.status:
            return text
        if self._obstacle(posixpath.dirname(path)) or self._obstacle(path) or self.machine.conditions.disk_at(path):
            raise Unsure
        self.write(edit.name, text)
        return ""

    def _ls(self, names: list[str], options: set[str], *, in_a_row: bool) -> str:
        if len(names) > 1:
            raise Unsure
        name = names[0] if names else "."
        if self.machine.files.get(path := self.machine.path(name)) is FileKind.ABSENT:
            message, self.status = self.fail(name, f"ls: cannot access '{name}'"), 2
            return message
        heading = name if "-R" in options else None
        if heading and (heading.endswith("/") or not _PLAIN_NAME.fullmatch(heading)):
            raise Unsure
        return listing(self.machine.files, path, hidden="-A" in options, in_a_row=in_a_row, heading=heading)

    def _cd(self, names: list[str]) -> str:
        name = names[0] if len(names) == 1 else "" if names else self.machine.home or ""
        path = self.machine.locate(name) if self.trusting else self.machine.path(name)
        if self.machine.files.get(path) is not FileKind.FOLDER and not self.trusting:
            raise Unsure
        self.machine = replace(self.machine, cwd=path, files=self.machine.files.put(path, FileKind.FOLDER))
        return ""

    def _df(self, names: list[str], *, human: bool) -> str:
        disk = self.machine.conditions.disk
        if not disk or len(names) > 1 or (names and not is_within(self.machine.path(names[0]), disk.mount)):
            raise Unsure
        self.hindered = True
        return disk.report(human=human)

    def _chmod(self, words: list[str], *, recursive: bool) -> str:
        """Followed only as the cure of a condition."""
        conditions, files = self.machine.conditions, self.machine.files
        paths = [self.machine.path(name) for name in words[1:]]
        if not (conditions.modes and paths and _GRANTS_WRITING.fullmatch(words[0])):
            raise Unsure
        for path in paths:
            if files.get(path) is FileKind.ABSENT or conditions.is_read_only(path):
                raise Unsure
            conditions = conditions.with_mode(path, writable=True, recursive=recursive)
        self._set(files, conditions)
        return ""

    def _touch(self, name: str) -> str | None:
        try:
            self.write(name, "", append=True)
        except Refused as refused:
            # The owner may set the time of a file that is locked.
            if refused.args[0] != DENIED or not self.machine.files.is_file(self.machine.path(name)):
                return self.fail(name, f"touch: cannot touch '{name}'", refused)
        return None

    def _mkdir(self, name: str, *, parents: bool) -> str | None:
        entry = self.machine.files.get(self.machine.path(name.rstrip("/")))
        if not parents and entry not in (None, FileKind.ABSENT):
            return self.fail(name, f"mkdir: cannot create directory \u2018{name}\u2019", "File exists")
        try:
            self.make_folder(name.rstrip("/"), parents=parents)
        except Refused as refused:
            reason, first = refused.args
            return self.fail(name, f"mkdir: cannot create directory \u2018{first}\u2019", reason)
        return None

    def _rm(self, name: str, options: str) -> str | None:
        files, conditions = self.machine.files, self.machine.conditions
        entry = files.get(path := self.machine.path(name))
        if entry is FileKind.ABSENT:
            return None if "f" in options else self.fail(name, f"rm: cannot remove '{name}'")
        if "f" not in options and self.asks and conditions.is_locked(path):
            self.hindered = True
            if not files.is_file(path):
                raise Unsure
            raise Asks(f"rm: remove write-protected regular {'empty ' * (entry == '')}file '{name}'? ")
        if entry is not FileKind.FOLDER and (reason := self._obstacle(posixpath.dirname(path))):
            return self.fail(name, f"rm: cannot remove '{name}'", reason)
        inside = [known for known in files.entries if is_within(known, path) and files.get(known) is FileKind.FOLDER]
        if any(map(self._obstacle, [posixpath.dirname(path), *inside])):
            raise Unsure  # The complaints come in the order of the disk.
        is_removable = files.is_file(path) or (entry is FileKind.FOLDER and "r" in options)
        if not self.trusting and (not is_removable or any(is_within(p, path) for p in files.suspect)):
            raise Unsure
        self._writable(f"{path}.sibling")
        freed = UNKNOWN_PAGES if entry is None else pages_within(files, path)
        self._set(files.remove(path), conditions.freeing(path, freed))
        return None

    def _copy(self, names: list[str], *, move: bool) -> str:
        if len(names) != 2:
            raise Unsure
        files, (source, target), (old, new) = self.machine.files, map(self.machine.path, names), names
        if files.get(source) is FileKind.ABSENT:
            return self.fail(old, f"{'mv' if move else 'cp'}: cannot stat '{old}'")
        if files.get(target) is FileKind.FOLDER:
            target, new = (posixpath.join(folder, posixpath.basename(source)) for folder in (target, new))
        if source == target and files.is_file(source):
            self.fail(old + new, "")
            return f"{'mv' if move else 'cp'}: '{old}' and '{new}' are the same file\n"
        # A target that is not known could be a folder, unless it is named like a file.
        is_placed = files.get(target) is not None or (
            "." in posixpath.basename(target) and not files.may_be_folder(target)
        )
        is_folder = move and files.get(source) is FileKind.FOLDER and files.get(target) is FileKind.ABSENT
        if (
            not is_placed
            or is_within(target, source)
            or not (files.is_file(source) or is_folder)
            or source in files.suspect
        ):
            raise Unsure
        return self._move(source, target, old, new) if move else self._duplicate(source, target, old, new)

    def _duplicate(self, source: str, target: str, old: str, new: str) -> str:
        content, was_absent = self.machine.files.get(source), self.machine.files.get(target) is FileKind.ABSENT
        try:
            self.write(target, content if isinstance(content, str) else None)
        except Refused as refused:
            if refused.args[0] == NO_SPACE:
                return self.fail(old + new, f"cp: error copying '{old}' to '{new}'", refused)
            return self.fail(new, f"cp: cannot create regular file '{new}'", refused)
        if was_absent and self.machine.conditions.is_locked(source):
            self._set(self.machine.files, self.machine.conditions.with_mode(target, writable=False))
        return ""

    def _move(self, source: str, target: str, old: str, new: str) -> str:
        files, conditions = self.machine.files, self.machine.conditions
        leaving, entering = (self._obstacle(posixpath.dirname(path)) for path in (source, target))
        if (
            conditions.disk_at(source) != conditions.disk_at(target)
            or files.get(posixpath.dirname(target)) is FileKind.ABSENT
        ):
            self.hindered |= conditions.disk is not None
            raise Unsure
        if files.is_file(target) and self.asks and self._obstacle(target):
            mode = "0444 (r--r--r--)" if conditions.is_locked(target) else "0644 (rw-r--r--)"
            raise Asks(f"mv: replace '{new}', overriding mode {mode}? ")
        if (leaving == READ_ONLY) != (entering == READ_ONLY):
            return self._move_between_mounts(source, target, old, new)
        if leaving or entering:
            return self.fail(old + new, f"mv: cannot move '{old}' to '{new}'", leaving or entering)
        self._writable(target)
        conditions = conditions.freeing(target, pages(files.get(target)))
        moved = conditions.with_mode(target, writable=not conditions.is_locked(source), recursive=True)
        self._set(files.copy(source, target).remove(source), moved)
        return ""

    def _move_between_mounts(self, source: str, target: str, old: str, new: str) -> str:
        """That is a copy and then a removal, and one of the two mounts is read-only."""
        files = self.machine.files
        if not files.is_file(source):
            raise Unsure
        if self.machine.conditions.is_read_only(source):
            return self._duplicate(source, target, old, new) or self.fail(old, f"mv: cannot remove '{old}'", READ_ONLY)
        if files.is_file(target):
            message = f"mv: inter-device move failed: '{old}' to '{new}'; unable to remove target"
            return self.fail(old + new, message, READ_ONLY)
        return self.fail(new, f"mv: cannot create regular file '{new}'", READ_ONLY)
