"""What the followed commands do to the known files, and what the opaque ones may have done."""

import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from nextstate.domains.shell.files import Files, Kind, is_within
from nextstate.domains.shell.syntax import Command, Opaque, expand, parse

_READS = frozenset(
    re.findall(
        r"\w+",
        "cat cut date df diff du echo egrep file find grep head id ls nl "
        "printf pwd sed sort stat tail tr tree true uname wc which whoami",
    )
)
_CHANGES_ITS_OPERANDS = frozenset(("chmod", "cp", "mkdir", "mv", "rm", "rmdir", "tee", "touch", "truncate"))
_CHANGES_THE_SHELL = frozenset(
    (".", "source", "eval", "cd", "pushd", "popd", "export", "unset", "set", "read", "declare", "alias")
)
_WRITING_OPTION = re.compile(r"-(i|o|exec|delete|ok|fprint|-in-place|-output)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)
_PLAIN_NAME = re.compile(r"[\w./-]+", re.A)


class Unsure(Exception):
    """The command is followed, but its outcome depends on something that is not known."""


@dataclass(frozen=True)
class Machine:
    files: Files = field(default_factory=Files)
    cwd: str | None = None
    home: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)

    def path(self, name: str) -> str:
        if not name or (self.cwd is None and not name.startswith("/")):
            raise Unsure
        return posixpath.normpath(posixpath.join(self.cwd or "/", name))


@dataclass
class Run:
    """One line or script, followed as far as it can be."""

    machine: Machine
    trusting: bool = False
    """The run is known to have printed no error, so writes of unknown outcome did succeed."""
    output: str | None = ""
    """None once it is not determined."""
    status: int = 0
    changed: bool = False
    unread: list[str] = field(default_factory=list)
    """Files that it printed, and whose content is not known."""
    named: list[str] = field(default_factory=list)

    def script(self, text: str) -> "Run":
        try:
            commands = parse(text)
        except Opaque:
            self._lose_everything(shell=True)
            return self
        for at, command in enumerate(commands):
            is_piped = command.joined_by == "|" or (at + 1 < len(commands) and commands[at + 1].joined_by == "|")
            is_sure = (
                self.output is not None or command.joined_by == ";" or (self.trusting and command.joined_by == "&&")
            )
            if (
                command.joined_by in ("&&", "||")
                and self.output is not None
                and (self.status == 0) != (command.joined_by == "&&")
            ):
                continue
            self._command(command, follow=is_sure and not is_piped and not command.errors_redirected)
        return self

    def _command(self, command: Command, *, follow: bool) -> None:
        before = self.machine
        words = [expand(word, before.variables, before.home) for word in command.words]
        target = command.target and expand(command.target, before.variables, before.home)
        self.named += [before.path(word) for word in [*words[1:], target] if word and before.cwd]
        try:
            if not follow or None in words or (command.target and not target) or not words:
                raise Unsure
            self.status = 0
            printed = self._follow([word or "" for word in words], command)
            if target and self.status == 0 and (printed is not None or self.trusting):
                self.write(target, printed, append=command.appends)
            elif target or printed is None:
                raise Unsure
            elif self.output is not None:
                self.output += printed
        except Unsure:
            self.machine, self.output = before, None
            self._opaque(command, words, target)

    def _opaque(self, command: Command, words: list[str | None], target: str | None) -> None:
        program, operands = words[0] if words else "true", words[1:]
        writes = any(_WRITING_OPTION.match(word) for word in command.words[1:]) and program in (
            "sed",
            "sort",
            "find",
            "tree",
        )
        changes = [target] if command.target else []
        if program in _CHANGES_ITS_OPERANDS or (program == "sed" and writes):
            changes += [word for word in operands if not (word and word.startswith("-"))]
        elif program not in _READS or writes or any("$(" in word for word in command.words):
            self._lose_everything(shell=program is None or program in _CHANGES_THE_SHELL or "=" in program)
            self.machine = replace(
                self.machine, files=replace(self.machine.files, suspect=self.machine.files.suspect.union(self.named))
            )
            return
        if changes:
            self.changed = True
            known = all(changes) and self.machine.cwd is not None
            paths = [self.machine.path(name) for name in changes if name] if known else ["/"]
            files = self.machine.files.forget(paths, reshaped=program in ("mv", "cp", "mkdir"))
            suspect = files.suspect.union(paths) if program == "chmod" else files.suspect
            self.machine = replace(self.machine, files=replace(files, suspect=suspect))

    def _lose_everything(self, *, shell: bool) -> None:
        self.output, self.changed = None, True
        self.machine = replace(self.machine, files=self.machine.files.forget())
        if shell:
            self.machine = replace(self.machine, cwd=None, variables={})

    def _follow(self, words: list[str], command: Command) -> str | None:
        program, *rest = words
        options = {word for word in rest if word.startswith("-")} if program != "echo" else set()
        operands = [word for word in rest if word not in options]
        if len(words) == 1 + (program == "export") and (assigned := _ASSIGNMENT.fullmatch(words[-1])):
            self.machine = replace(self.machine, variables={**self.machine.variables, assigned[1]: assigned[2]})
            self.changed = True
            return ""
        forms: dict[str, tuple[set[str], Callable[[], str | None]]] = {
            "echo": (set(), lambda: self._echo(rest)),
            "printf": (set(), lambda: self._printf(rest)),
            "pwd": (set(), lambda: self.machine.path(".") + "\n"),
            "cat": (set(), lambda: command.heredoc if not operands else self._cat(operands)),
            "cd": (set(), lambda: self._cd(operands)),
            "touch": (set(), lambda: self._each(operands, lambda name: self.write(name, "", append=True))),
            "mkdir": ({"-p"}, lambda: self._each(operands, lambda name: self.make_folder(name, parents=bool(options)))),
            "rm": ({"-f", "-r", "-rf"}, lambda: self._each(operands, lambda name: self._rm(name, "".join(options)))),
            "mv": (set(), lambda: self._copy(operands, move=True)),
            "cp": (set(), lambda: self._copy(operands, move=False)),
        }
        if program not in forms or not options <= forms[program][0]:
            raise Unsure
        return forms[program][1]()

    def _each(self, names: list[str], act: Callable[[str], str | None]) -> str:
        if not names:
            raise Unsure
        return "".join(act(name) or "" for name in names)

    def _fail(self, name: str, message: str) -> str:
        if not _PLAIN_NAME.fullmatch(name):
            raise Unsure  # The GNU tools quote an odd name in ways of their own.
        self.status = 1
        return f"{message}: No such file or directory\n"

    def _set(self, files: Files) -> None:
        self.machine, self.changed = replace(self.machine, files=files), True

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
            if entry is Kind.ABSENT:
                parts.append(self._fail(name, f"cat: {name}"))
            elif entry is Kind.FOLDER:
                raise Unsure
            else:
                parts.append(entry if isinstance(entry, str) else None)
                self.unread += [path] * (parts[-1] is None)
        return None if None in parts else "".join(filter(None, parts))

    def _cd(self, names: list[str]) -> str:
        path = self.machine.path(names[0] if len(names) == 1 else "" if names else self.machine.home or "")
        if self.machine.files.get(path) is not Kind.FOLDER and not self.trusting:
            raise Unsure
        self.machine = replace(self.machine, cwd=path, files=self.machine.files.put(path, Kind.FOLDER))
        return ""

    def _writable(self, path: str) -> None:
        files, parent = self.machine.files, posixpath.dirname(path)
        is_ours = self.machine.home is not None and is_within(parent, self.machine.home)
        is_there = files.get(parent) is Kind.FOLDER or parent == self.machine.home
        is_there &= not files.may_be_folder(path)
        if files.get(path) is Kind.FOLDER or not (
            self.trusting or (is_ours and is_there and not files.suspect & {path, parent})
        ):
            raise Unsure

    def write(self, name: str, content: str | None, *, append: bool = False) -> None:
        if (path := self.machine.path(name)) == "/dev/null":
            return
        self._writable(path)
        old = self.machine.files.get(path) if append else ""
        old = "" if old is Kind.ABSENT else old
        self._set(
            self.machine.files.put(path, old + content if isinstance(old, str) and content is not None else Kind.FILE)
        )

    def make_folder(self, name: str, *, parents: bool) -> None:
        entry = self.machine.files.get(path := self.machine.path(name))
        if parents and entry is Kind.FOLDER:
            return
        if parents and self.machine.files.get(parent := posixpath.dirname(path)) is Kind.ABSENT:
            self.make_folder(parent, parents=True)
        if entry is not Kind.ABSENT and not (
            entry is None and (self.trusting or (parents and path not in self.machine.files.entries))
        ):
            raise Unsure
        self._writable(path)
        is_new = entry is Kind.ABSENT or not parents
        self._set(self.machine.files.make_folder(path) if is_new else self.machine.files.put(path, Kind.FOLDER))

    def _rm(self, name: str, options: str) -> str | None:
        entry = self.machine.files.get(path := self.machine.path(name))
        if entry is Kind.ABSENT:
            return None if "f" in options else self._fail(name, f"rm: cannot remove '{name}'")
        is_removable = self.machine.files.is_file(path) or (entry is Kind.FOLDER and "r" in options)
        if not self.trusting and (not is_removable or any(is_within(p, path) for p in self.machine.files.suspect)):
            raise Unsure
        self._writable(f"{path}.sibling")
        self._set(self.machine.files.remove(path))
        return None

    def _copy(self, names: list[str], *, move: bool) -> str:
        if len(names) != 2:
            raise Unsure
        files, (source, target) = self.machine.files, map(self.machine.path, names)
        if files.get(source) is Kind.ABSENT:
            return self._fail(names[0], f"{'mv' if move else 'cp'}: cannot stat '{names[0]}'")
        if files.get(target) is Kind.FOLDER:
            target = posixpath.join(target, posixpath.basename(source))
        # A target that is not known could be a folder, unless it is named like a file.
        is_placed = files.get(target) is not None or (
            "." in posixpath.basename(target) and not files.may_be_folder(target)
        )
        is_folder = move and files.get(source) is Kind.FOLDER and files.get(target) is Kind.ABSENT
        if (
            not is_placed
            or is_within(target, source)
            or not (files.is_file(source) or is_folder)
            or source in files.suspect
        ):
            raise Unsure
        self._writable(target)
        self._set(files.copy(source, target).remove(source) if move else files.copy(source, target))
        return ""
