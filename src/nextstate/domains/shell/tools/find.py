"""`find` and `xargs`, which start other commands."""

import math
import posixpath
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nextstate.domains.shell.bash.attempt import UNKNOWN_TEXT, Call, Doubt, NotFollowed
from nextstate.domains.shell.bash.disk import Known
from nextstate.domains.shell.bash.interpreter import run_command
from nextstate.domains.shell.files import File, Folder, Link
from nextstate.domains.shell.tools.base import ToolRun, size_of, whole_number
from nextstate.domains.shell.tools.patterns import glob_matcher

_TYPES = {"f": File, "d": Folder, "l": Link}
_SIZE_UNITS = {"c": 1, "": 512, "k": 2**10, "M": 2**20, "G": 2**30}
_LONGEST_COMMAND = 100_000
"""Beyond about this many characters, the real tools start the command more than once."""
_MOST_COMMANDS = 3000


class _Entry(NamedTuple):
    name: str
    """The path as find prints it."""
    path: str
    node: Known


_Test = Callable[[_Entry], object]


def _start(run: ToolRun, words: Sequence[str]) -> int:
    """Runs a command, and returns its exit status."""
    if sum(map(len, words)) > _LONGEST_COMMAND or len(run.attempt.calls) > _MOST_COMMANDS:
        raise NotFollowed
    result = run_command(Call(words[0], words[1:], run.call.cwd, None if run.call.name == "find" else ""))
    if result.status > 125:
        raise NotFollowed
    run.printed.append(result)
    return result.status


def find(run: ToolRun) -> None:
    words = list(run.call.arguments)
    starts = []
    while words and not words[0].startswith(("-", "(", "!")):
        starts.append(words.pop(0))
    search = _Find(run, words)
    for name in starts or ["."]:
        if node := run.existing(name, "\u2018{}\u2019", follows_link=False):
            search.visit(_Entry(name, run.path(name), node), 0)
    search.finish()


@dataclass
class _Find:
    run: ToolRun
    words: list[str]
    """What is left of the expression to read."""
    depths: dict[str, int] = field(default_factory=dict)
    has_action: bool = False
    acted_on: list[_Entry] = field(default_factory=list)
    pruned: set[str] = field(default_factory=set)
    deleted: list[_Entry] = field(default_factory=list)
    batches: list[tuple[list[str], list[str]]] = field(default_factory=list)
    """For each `-exec ... +`, its command and the names so far."""

    def __post_init__(self) -> None:
        self.test = self._alternatives() if self.words else lambda _: True
        if self.words:
            raise NotFollowed

    def visit(self, entry: _Entry, depth: int) -> None:
        if depth >= self.depths.get("-mindepth", 0) and self.test(entry) and not self.has_action:
            self._print(entry, "\n")
        if isinstance(entry.node, Folder) and depth != self.depths.get("-maxdepth") and entry.name not in self.pruned:
            prefix, folder = entry.name.removesuffix("/"), entry.path.rstrip("/")
            for name, node in self.run.disk.in_disk_order(entry.path):
                self.visit(_Entry(f"{prefix}/{name}", f"{folder}/{name}", node), depth + 1)

    def finish(self) -> None:
        if len(self.acted_on) > 1:
            self.run.attempt.assumes(Doubt.ORDER)
        for entry in reversed(self.deleted):
            self.run.disk.remove(entry.path, recursive=False)
        for command, names in self.batches:
            if names and _start(self.run, [*command, *names]):
                self.run.status = 1

    def _take(self, *wanted: str) -> bool:
        is_next = bool(self.words) and self.words[0] in wanted
        if is_next:
            del self.words[0]
        return is_next

    def _word(self) -> str:
        if not self.words:
            raise NotFollowed
        return self.words.pop(0)

    def _alternatives(self) -> _Test:
        left = self._sequence()
        if not self._take("-o", "-or"):
            return left
        right = self._alternatives()
        return lambda entry: left(entry) or right(entry)

    def _sequence(self) -> _Test:
        left = self._term()
        if not self.words or self.words[0] in ("-o", "-or", ")"):
            return left
        self._take("-a", "-and")
        right = self._sequence()
        return lambda entry: left(entry) and right(entry)

    def _term(self) -> _Test:
        word = self._word()
        match word:
            case "!" | "-not":
                negated = self._term()
                return lambda entry: not negated(entry)
            case "(":
                group = self._alternatives()
                if not self._take(")"):
                    raise NotFollowed
                return group
            case "-name" | "-iname" | "-path" | "-ipath" | "-wholename":
                pattern, is_of_name = self._word(), word in ("-name", "-iname")
                # find warns of these, though only on a terminal.
                if pattern.endswith("/") or (is_of_name and "/" in pattern):
                    raise NotFollowed
                matches = glob_matcher(pattern, ignores_case=word.startswith("-i"))
                return lambda entry: matches(posixpath.basename(entry.name.rstrip("/")) if is_of_name else entry.name)
            case "-type" if self.words and self.words[0] in _TYPES:
                node_type = _TYPES[self._word()]
                return lambda entry: isinstance(entry.node, node_type)
            case "-maxdepth" | "-mindepth":
                self._set_depth(word)
                return lambda _: True
            case "-empty" if "-delete" not in self.run.call.arguments:
                return self._is_empty
            case "-size":
                return self._size_test(self._word())
            case "-prune" if "-delete" not in self.run.call.arguments:
                return self._prune
        self.has_action = True
        return self._action(word)

    def _set_depth(self, option: str) -> None:
        arguments = self.run.call.arguments
        comes_after_a_test = any(re.match(r"-(?!m..depth)", word) for word in arguments[: arguments.index(option)])
        if comes_after_a_test and self.run.attempt.setting.is_interactive:
            raise NotFollowed
        self.depths[option] = whole_number(self._word())

    def _is_empty(self, entry: _Entry) -> bool:
        if isinstance(entry.node, Folder):
            return not self.run.disk.children(entry.path)
        return isinstance(entry.node, File) and not size_of(entry.node)

    def _size_test(self, size: str) -> _Test:
        if not (parts := re.fullmatch(r"([+-]?)(\d+)([ckMG]?)", size)):
            raise NotFollowed

        def has_size(entry: _Entry) -> bool:
            if not isinstance(entry.node, File):
                raise NotFollowed
            excess = math.ceil(size_of(entry.node) / _SIZE_UNITS[parts[3]]) - int(parts[2])
            return {"+": excess > 0, "-": excess < 0, "": excess == 0}[parts[1]]

        return has_size

    def _prune(self, entry: _Entry) -> bool:
        self.pruned.add(entry.name)
        return True

    def _action(self, word: str) -> _Test:
        if word in ("-print", "-print0"):
            return lambda entry: self._print(entry, "\n" if word == "-print" else "\0")
        if word == "-delete" and not {"-print", "-exec"}.intersection(self.run.call.arguments):
            return self._delete
        if word != "-exec":
            raise NotFollowed
        command = [self._word()]
        while command[-1] != ";" and command[-2:] != ["{}", "+"]:
            command.append(self._word())
        if len(command) < 3 or (command[-1] == "+" and "{}" in "".join(command[:-2])):
            raise NotFollowed
        names: list[str] = []
        if command[-1] == "+":
            self.batches.append((command[:-2], names))

        def execute(entry: _Entry) -> bool:
            self.acted_on.append(entry)
            if command[-1] == "+":
                names.append(entry.name)
                return True
            return not _start(self.run, [word.replace("{}", entry.name) for word in command[:-1]])

        return execute

    def _delete(self, entry: _Entry) -> bool:
        if entry.name != ".":
            self.deleted.append(entry)
        return True

    def _print(self, entry: _Entry, ending: str) -> bool:
        self.acted_on.append(entry)
        self.run.print(entry.name + ending)
        return True


def xargs(run: ToolRun) -> None:
    options, command = run.parse("+0d:I:n:r", {"null": "0", "no-run-if-empty": "r"})
    text, command = run.input(), command or ["echo"]
    if options.get("d", r"\n") not in (r"\n", "\n") or ("I" in options and "n" in options):
        raise NotFollowed
    if UNKNOWN_TEXT in text:
        commands = [[*command, UNKNOWN_TEXT]]
    elif "I" in options:
        commands = [[word.replace(options["I"], item) for word in command] for item in _items(text, options)]
    else:
        items = _items(text, options)
        count = whole_number(options.get("n", "0")) or len(items) or 1
        commands = [[*command, *items[at : at + count]] for at in range(0, len(items), count)]
        if not items and "r" not in options:
            commands = [command]
    for words in commands:
        if _start(run, words):
            run.status = 123


def _items(text: str, options: dict[str, str]) -> list[str]:
    if "0" in options or "d" in options:
        separator = "\0" if "0" in options else "\n"
        return text.removesuffix(separator).split(separator) if text else []
    if re.search(r"""[\\\0\r]|['"].*\n.*['"]""", text) or ("I" in options and re.search("['\"]", text)):
        raise NotFollowed
    if "I" in options:
        return [line.lstrip(" \t") for line in text.split("\n") if line.strip(" \t")]
    try:
        return shlex.split(text) if re.search("['\"]", text) else re.findall(r"[^ \t\n]+", text)
    except ValueError:
        raise NotFollowed from None
