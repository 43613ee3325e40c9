"""Computes the output of `wc`, `head`, `tail`, `sort`, `grep`, `sed` and `ls`, in their simplest uses."""

import functools
import posixpath
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from nextstate.domains.shell.actions import COLUMNS
from nextstate.domains.shell.files import FileKind, Files
from nextstate.domains.shell.machine import Unsure

_PLAIN_NAME = re.compile(r"[\w.+-]+", re.A)


class FileFilter(NamedTuple):
    """A command that reads one file, and whose output depends only on that file's text."""

    name: str
    """The file's name, as it was typed."""
    apply: Callable[[str], str]
    missing_message: str
    """The start of the error for a file that does not exist."""
    missing_status: int
    fails_if_empty: bool = False


def parse_filter(program: str, words: list[str]) -> FileFilter | None:
    """Returns None for any other program, and for options that are not followed."""
    if not words or words[-1].startswith("-"):
        return None
    *options, name = words
    option_text = " ".join(options)
    if program == "wc" and option_text == "-l":
        return FileFilter(name, lambda text: str(text.count("\n")) + f" {name}\n", f"wc: {name}", 1)
    if program in ("head", "tail") and (found := re.fullmatch(r"|-(?:n ?)?([1-9]\d*)", option_text)):
        count = int(found[1] or 10)
        wanted = slice(count) if program == "head" else slice(-count, None)
        missing_message = f"{program}: cannot open '{name}' for reading"
        return FileFilter(name, lambda text: "".join(_lines(text)[wanted]), missing_message, 1)
    if program == "sort" and not option_text:
        return FileFilter(name, lambda text: "".join(_sorted(_whole_lines(text))), f"sort: cannot read: {name}", 2)
    if program == "grep" and options:
        *flags, pattern = options
        if flags in ([], ["-n"]) and re.fullmatch(r"\w[\w ]*", pattern, re.A):
            grep = functools.partial(_grep, pattern, numbered=bool(flags))
            return FileFilter(name, grep, f"grep: {name}", 2, fails_if_empty=True)
    return None


def _grep(pattern: str, text: str, *, numbered: bool) -> str:
    matches = [(number, line) for number, line in enumerate(_whole_lines(text), 1) if pattern in line]
    return "".join(f"{number}:{line}" if numbered else line for number, line in matches)


def parse_substitution(words: list[str]) -> FileFilter | None:
    """Reads the arguments of `sed -i s/old/new/ FILE`, with plain words. The filter gives the file's new text."""
    if len(words) != 3 or words[0] != "-i" or not (parts := re.fullmatch(r"s/([\w ]+)/([\w ]*)/(g?)", words[1], re.A)):
        return None

    def substitute(text: str) -> str:
        return "".join(line.replace(parts[1], parts[2], -1 if parts[3] else 1) for line in _lines(text))

    return FileFilter(words[2], substitute, f"sed: can't read {words[2]}", 2)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _whole_lines(text: str) -> list[str]:
    return [line.removesuffix("\n") + "\n" for line in _lines(text)]


def _sorted(texts: Iterable[str]) -> list[str]:
    """Sorts the texts, and raises `Unsure` if the order would depend on the locale."""
    plain = sorted(texts)
    if plain != sorted(plain, key=lambda text: re.sub(r"[\W_]", "", text).casefold()):
        raise Unsure
    return plain


def list_folder(files: Files, path: str, *, hidden: bool, in_a_row: bool, heading: str | None = None) -> str:
    """Returns what `ls` prints for a folder that is known in full. With a `heading`, it is `ls -R`."""
    children = {
        posixpath.basename(known): files.get(known) for known in files.entries if posixpath.dirname(known) == path
    }
    has_link = any(posixpath.dirname(link) == path for link in files.links)
    if path not in files.complete or None in children.values() or has_link:
        raise Unsure
    present = [name for name, entry in children.items() if entry is not FileKind.ABSENT]
    names = _sorted(name for name in present if hidden or name[0] != ".")
    text = ("  " if in_a_row else "\n").join(names)
    if not all(map(_PLAIN_NAME.fullmatch, names)) or (in_a_row and len(text) >= COLUMNS - 2):
        raise Unsure
    if names:
        text += "\n"
    if heading is None:
        return text
    sections = [f"{heading}:\n{text}"]
    for name in names:
        if children[name] is FileKind.FOLDER:
            sections.append(
                list_folder(files, f"{path}/{name}", hidden=hidden, in_a_row=in_a_row, heading=f"{heading}/{name}")
            )
    return "\n".join(sections)
