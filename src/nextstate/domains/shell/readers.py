"""The simplest uses of a few programs that only read, worked out from known text."""

import posixpath
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from nextstate.domains.shell.actions import COLUMNS
from nextstate.domains.shell.files import FileKind, Files
from nextstate.domains.shell.machine import Unsure

_PLAIN_NAME = re.compile(r"[\w.+-]+", re.A)


class ReaderOutput(NamedTuple):
    name: str
    """Of the one file that is read."""
    output: Callable[[str], str]
    missing: str
    """How it words a missing file."""
    missing_status: int
    needs_output: bool = False
    """It fails when it prints nothing."""


def reading(program: str, words: list[str]) -> ReaderOutput | None:
    *options, name = words or ["-"]
    given = " ".join(options)
    if name.startswith("-"):
        return None
    if program == "wc" and given == "-l":
        return ReaderOutput(name, lambda text: f"{text.count(chr(10))} {name}\n", f"wc: {name}", 1)
    if program in ("head", "tail") and (count := re.fullmatch(r"|-(?:n ?)?([1-9]\d*)", given)):
        wanted = slice(int(count[1] or 10)) if program == "head" else slice(-int(count[1] or 10), None)
        return ReaderOutput(
            name, lambda text: "".join(_lines(text)[wanted]), f"{program}: cannot open '{name}' for reading", 1
        )
    if program == "sort" and not given:
        return ReaderOutput(name, lambda text: "".join(_sorted(_whole_lines(text))), f"sort: cannot read: {name}", 2)
    if program == "grep" and options[:-1] in ([], ["-n"]) and options and re.fullmatch(r"\w[\w ]*", options[-1], re.A):

        def matches(text: str) -> str:
            lines = enumerate(_whole_lines(text), 1)
            return "".join(f"{at}:" * (len(options) == 2) + line for at, line in lines if options[-1] in line)

        return ReaderOutput(name, matches, f"grep: {name}", 2, needs_output=True)
    return None


def substitution(words: list[str]) -> ReaderOutput | None:
    """`sed -i s/old/new/ FILE` with plain words. Its output is the file's new text."""
    if len(words) != 3 or words[0] != "-i" or not (parts := re.fullmatch(r"s/([\w ]+)/([\w ]*)/(g?)", words[1], re.A)):
        return None

    def substitute(text: str) -> str:
        return "".join(line.replace(parts[1], parts[2], -1 if parts[3] else 1) for line in _lines(text))

    return ReaderOutput(words[2], substitute, f"sed: can't read {words[2]}", 2)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _whole_lines(text: str) -> list[str]:
    return [line.removesuffix("\n") + "\n" for line in _lines(text)]


def _sorted(texts: Iterable[str]) -> list[str]:
    """Only where the locale makes no difference."""
    plain = sorted(texts)
    if plain != sorted(plain, key=lambda text: re.sub(r"[\W_]", "", text).casefold()):
        raise Unsure
    return plain


def listing(files: Files, path: str, *, hidden: bool, in_a_row: bool, heading: str | None = None) -> str:
    """`ls` of a folder that is known in full. With a `heading`, of those within it too."""
    inside = {
        posixpath.basename(known): files.get(known) for known in files.entries if posixpath.dirname(known) == path
    }
    has_link = any(posixpath.dirname(link) == path for link in files.links)
    if path not in files.complete or None in inside.values() or has_link:
        raise Unsure
    names = _sorted(
        name for name, entry in inside.items() if entry is not FileKind.ABSENT and (hidden or name[0] != ".")
    )
    text = ("  " if in_a_row else "\n").join(names)
    if not all(map(_PLAIN_NAME.fullmatch, names)) or (in_a_row and len(text) >= COLUMNS - 2):
        raise Unsure
    text += "\n" * bool(names)
    if heading is None:
        return text
    below = (
        listing(files, f"{path}/{name}", hidden=hidden, in_a_row=in_a_row, heading=f"{heading}/{name}")
        for name in names
        if inside[name] is FileKind.FOLDER
    )
    return "\n".join([f"{heading}:\n{text}", *below])
