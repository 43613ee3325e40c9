"""What every tool needs: its options, its operands, and somewhere to print."""

import getopt
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nextstate.domains.shell.bash.attempt import Attempt, Call, NotFollowed, Result
from nextstate.domains.shell.bash.disk import Disk, Known
from nextstate.domains.shell.bash.placement import Placement, may_read_stream, may_share_input, placement_of
from nextstate.domains.shell.files import ABSENT, File, Folder, Link

PLAIN_NAME = re.compile(r"[\w./@+,%-]+", re.A)
"""A name that no tool quotes or escapes in a way of its own."""
_SIMPLY_QUOTED = re.compile(r"[\w./@+,%*? -]+", re.A)
_NEVER_QUOTES = ("cmp", "grep", "rev", "sed")


@dataclass
class ToolRun:
    """One call of a tool. An `OSError` that the tool does not word itself means that the call is not followed."""

    disk: Disk
    call: Call
    status: int = 0
    speaker: str = ""
    """The name that its errors begin with, if that is not the name it was called by."""
    printed: list[Result] = field(default_factory=list)
    given: list[tuple[str, str]] = field(default_factory=list)
    """The options in order, each with its value."""

    @property
    def attempt(self) -> Attempt:
        return self.disk.attempt

    @property
    def placement(self) -> Placement:
        return placement_of(self.call.name, self.attempt.script)

    def parse(
        self, letters: str, long: Mapping[str, str] | None = None, words: Sequence[str] | None = None
    ) -> tuple[dict[str, str], list[str]]:
        """Returns each option's last value, and the operands. `long` gives the key of each long option."""
        long = long or {}
        try:
            pairs, operands = getopt.gnu_getopt(list(self.call.arguments if words is None else words), letters, [*long])
        except getopt.GetoptError:
            raise NotFollowed from None
        keys = {f"--{name.removesuffix('=')}": key for name, key in long.items()}
        self.given = [(keys.get(option, option[1:]), value) for option, value in pairs]
        return dict(self.given), operands

    def path(self, name: str) -> str:
        """Makes an operand absolute, provided that Linux would read it as it is written."""
        if not name:
            raise NotFollowed
        parts = name.split("/")
        for at, part in enumerate(parts[1:], 1):
            if part in ("", ".", "..") and parts[at - 1] not in ("", ".", ".."):
                node = self.disk.node(self.call.path("/".join(parts[:at])))
                if not isinstance(node, Folder) and (part or node is not ABSENT):
                    raise NotFollowed
        if ".." in parts and self.disk.files.resolve(self.call.cwd) != self.call.cwd:
            raise NotFollowed
        return self.call.path(name)

    def node(self, name: str, *, follows_link: bool = True) -> Known:
        return self.disk.node(self.disk.files.resolve(self.path(name), follows_last=follows_link))

    def existing(self, name: str, message: str, status: int = 1, *, follows_link: bool = True) -> Known | None:
        """Returns what an operand names, or else prints the tool's error."""
        try:
            node = self.disk.existing(self.disk.files.resolve(self.path(name), follows_last=follows_link))
        except OSError as error:
            self.fail(message, name, reason=error.strerror, status=status)
            return None
        if follows_link and isinstance(node, Link):
            raise NotFollowed
        return node

    def read(self, name: str) -> bytes:
        return self.input().encode() if name == "-" else self.disk.read(self.path(name))

    def input(self) -> str:
        if self.call.input is None and may_read_stream(self.disk.code):
            self.disk.is_spoiled = True
        waits_for_keys = self.call.input is None and self.attempt.setting.is_interactive
        if waits_for_keys or may_share_input(self.call.name, self.disk.code):
            raise NotFollowed
        return self.call.input or ""

    def print(self, output: str) -> None:
        self.printed.append(Result(output))

    def fail(self, message: str, *names: str, reason: str | None = None, status: int = 1) -> None:
        """Prints an error. Each `{}` in the message stands for one of the names."""
        speaker = self.speaker or self.call.name
        is_checked = all(map(_SIMPLY_QUOTED.fullmatch, names))
        if speaker not in _NEVER_QUOTES and not re.search("['\u2018]{", message):
            names = tuple(name if PLAIN_NAME.fullmatch(name) else f"'{name}'" for name in names)
        errors = f"{speaker}: {message.format(*names)}" + (f": {reason}\n" if reason else "\n")
        self.printed.append(Result(errors=errors if is_checked else self.attempt.unchecked(errors)))
        self.status = status

    def result(self) -> Result:
        output = "".join(piece.output for piece in self.printed)
        errors = "".join(piece.errors for piece in self.printed)
        if output and errors and self.placement.joins_errors:
            return Result("".join(piece.output + piece.errors for piece in self.printed), status=self.status)
        return Result(output, errors, self.status)


def text_of(content: bytes) -> str:
    """Only UTF-8 can pass between Python and bashkit."""
    try:
        return content.decode()
    except UnicodeError:
        raise NotFollowed from None


def lines_of(text: str) -> list[str]:
    """Returns the lines with their ends. Unlike `str.splitlines`, it takes only a line feed for one."""
    lines = text.splitlines(keepends=True)
    if len(lines) == text.count("\n") + (not text.endswith("\n")):
        return lines
    return io.StringIO(text, newline="\n").readlines()


def whole_number(word: str) -> int:
    if not re.fullmatch(r"\d{1,9}", word, re.A):
        raise NotFollowed
    return int(word)


def size_of(file: File) -> int:
    if file.size is None:
        raise NotFollowed
    return file.size
