"""Reads the few shell forms that the simulator follows. It is not a shell: anything else is opaque."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""[ \t]*(?:(?P<operator>&&|\|\||2>&1|2> ?/dev/null|>>|<<|[;|>\n])"""
    r"""|(?P<word>(?:'[^']*'|"(?:[^"\\`!]|\\[^"$`\\\n])*"|[^\s'"\\;&|<>()`!#]|(?<=\S)\#)+))"""
)
_PIECE = re.compile(r"""'([^']*)'|"([^"]*)"|([^'"]+)""")
_AS_WRITTEN = re.compile(r"""[\w./+=:,-]+|'([^']*)'|"([^"$]*)["]""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})?")


class Opaque(Exception):
    """The text uses a form that is not followed."""


@dataclass
class Command:
    words: list[str] = field(default_factory=list)
    """The words as they were typed, with their quotes."""
    joined_by: str = ";"
    """The operator before it."""
    target: str | None = None
    """The file that its output is redirected to."""
    appends: bool = False
    heredoc: str | None = None
    errors_to: str | None = None
    line: int = 1


@functools.lru_cache(maxsize=256)
def parse(text: str) -> Sequence[Command]:
    """Splits a script into commands. Raises `Opaque` for any form that is not followed."""
    text = text.strip() + "\n"
    commands = [Command()]
    position = 0
    open_heredoc: tuple[Command, str] | None = None  # A command and its end marker. The text starts on the next line.
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None:
            raise Opaque
        position = token.end()
        current = commands[-1]
        operator = token["operator"]
        if word := token["word"]:
            current.words.append(word)
        elif operator in (">", ">>", "<<"):
            operand = _TOKEN.match(text, position)
            names_descriptor = token.start() == token.start("operator") and text[token.start() - 1].isdigit()
            if operand is None or not operand["word"] or names_descriptor:
                raise Opaque
            position = operand.end()
            if operator == "<<":
                open_heredoc = current, operand["word"]
            else:
                current.target = operand["word"]
                current.appends = operator == ">>"
        elif operator.startswith("2>"):
            current.errors_to = operator[2:].strip()
        elif not (current.words or current.target):
            if operator != "\n" or (position == len(text) and current.joined_by != ";"):
                raise Opaque  # An operator has no command before it, or none after.
            current.line += 1
        else:
            if operator == "\n" and open_heredoc:
                reader, marker = open_heredoc
                reader.heredoc, position = _read_heredoc(text, position, marker)
                open_heredoc = None
            commands.append(Command(joined_by=operator.replace("\n", ";"), line=text.count("\n", 0, position) + 1))
    return [command for command in commands if command.words or command.target]


def _read_heredoc(text: str, position: int, marker: str) -> tuple[str, int]:
    """Returns the here-document that starts at `position`, and the position after its end marker."""
    bare = marker.strip("'\"")
    end = text.find(f"\n{bare}\n", position - 1)
    if end < 0 or (marker == bare and re.search(r"[$`\\]", text[position:end])):
        raise Opaque
    return text[position : end + 1], end + len(bare) + 2


def expand(word: str, variables: Mapping[str, str], home: str | None) -> str | None:
    """Returns the word's value, or None if it has a glob pattern or a variable that is not known."""
    if plain := _AS_WRITTEN.fullmatch(word):
        return plain[plain.lastindex or 0]
    parts: list[str | None] = []
    for single_quoted, double_quoted, bare in _PIECE.findall(word):
        if re.search("[=:]~", bare):
            return None  # That is the home directory in an assignment, and plain text elsewhere.
        if bare.startswith("~") and not parts:
            parts.append(home if bare == "~" or bare.startswith("~/") else None)
            bare = bare[1:]
        unquoted = list(_substituted(bare, variables))
        if any(part and re.search(r"[\s*?\[{]", part) for part in unquoted):
            return None  # The shell would split it, or match it against files.
        parts += [single_quoted, *_substituted(double_quoted, variables), *unquoted]
    return None if None in parts else "".join(filter(None, parts))


def _substituted(text: str, variables: Mapping[str, str]) -> Iterator[str | None]:
    """Yields the pieces of the text, with each variable replaced by its value, or by None if that is not known."""
    position = 0
    for variable in _VARIABLE.finditer(text):
        yield text[position : variable.start()]
        yield variables.get(variable[1] or variable[2] or "")
        position = variable.end()
    yield text[position:]
