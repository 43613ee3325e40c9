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
    """As typed, quotes and all."""
    joined_by: str = ";"
    """The operator before it."""
    target: str | None = None
    appends: bool = False
    heredoc: str | None = None
    errors_to: str | None = None
    line: int = 1


@functools.lru_cache(maxsize=256)
def parse(text: str) -> Sequence[Command]:
    commands, at, awaiting = [Command()], 0, None
    text = text.strip() + "\n"
    while at < len(text):
        token = _TOKEN.match(text, at)
        if token is None:
            raise Opaque
        at, current = token.end(), commands[-1]
        if word := token["word"]:
            current.words.append(word)
        elif (operator := token["operator"]) in (">", ">>", "<<"):
            operand = _TOKEN.match(text, at)
            if (
                operand is None
                or not operand["word"]
                or (text[token.start("operator") - 1].isdigit() and token.start() == token.start("operator"))
            ):
                raise Opaque
            at = operand.end()
            if operator == "<<":
                awaiting = current, operand["word"]
            else:
                current.target, current.appends = operand["word"], operator == ">>"
        elif operator.startswith("2>"):
            current.errors_to = operator[2:].strip()
        elif not (current.words or current.target):
            if operator != "\n" or (at == len(text) and current.joined_by != ";"):
                raise Opaque  # An operator with no command before it, or none after.
            current.line += 1
        else:
            if operator == "\n" and awaiting:
                awaiting[0].heredoc, at = _heredoc(text, at, awaiting[1])
                awaiting = None
            commands.append(Command(joined_by=operator.replace("\n", ";"), line=text.count("\n", 0, at) + 1))
    return [command for command in commands if command.words or command.target]


def _heredoc(text: str, at: int, marker: str) -> tuple[str, int]:
    bare = marker.strip("'\"")
    end = text.find(f"\n{bare}\n", at - 1)
    if end < 0 or (marker == bare and re.search(r"[$`\\]", text[at:end])):
        raise Opaque
    return text[at : end + 1], end + len(bare) + 2


def expand(word: str, variables: Mapping[str, str], home: str | None) -> str | None:
    """The word's value, or None where it has a pattern or a variable that is not known."""
    if plain := _AS_WRITTEN.fullmatch(word):
        return plain[plain.lastindex or 0]
    parts: list[str | None] = []
    for literal, quoted, bare in _PIECE.findall(word):
        if re.search("[=:]~", bare):
            return None  # That is the home directory in an assignment, and plain text elsewhere.
        if bare.startswith("~") and not parts:
            parts.append(home if bare == "~" or bare.startswith("~/") else None)
            bare = bare[1:]
        parts += [literal, *_substituted(quoted, variables)]
        unquoted = list(_substituted(bare, variables))
        parts += [None] if any(part and re.search(r"[\s*?\[{]", part) for part in unquoted) else unquoted
    return None if None in parts else "".join(filter(None, parts))


def _substituted(text: str, variables: Mapping[str, str]) -> Iterator[str | None]:
    at = 0
    for variable in _VARIABLE.finditer(text):
        yield text[at : variable.start()]
        yield variables.get(variable[1] or variable[2] or "")
        at = variable.end()
    yield text[at:]
