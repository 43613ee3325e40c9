"""Translates the patterns of grep and find. RE2 matches as POSIX does, and never takes exponential time."""

import fnmatch
import functools
import re
from collections.abc import Callable
from typing import Any

import re2

from nextstate.domains.shell.bash.attempt import NotFollowed

_TOKEN = re.compile(r"\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|\\.|.", re.S)
_OPERATORS = {*"(){}|+?"}
"""Each is an operator if it is bare in an extended expression, or escaped in a basic one."""
_ASCII_CLASSES = {r"\w": r"\w", r"\W": r"\W", r"\s": "[[:space:]]", r"\S": "[^[:space:]]", r"\b": r"\b"}
_UNICODE_CLASSES = {
    r"\w": r"[\pL\pN_]",
    r"\W": r"[^\pL\pN_]",
    "[:alpha:]": r"\pL",
    "[:alnum:]": r"\pL\pN",
    "[:upper:]": r"\p{Lu}",
    "[:lower:]": r"\p{Ll}",
    "[:print:]": r"\PC",
}


def translate(pattern: str, *, is_extended: bool) -> str:
    """Returns a POSIX expression in RE2's syntax."""
    parts: list[str] = []
    tokens = _TOKEN.findall(pattern)
    for at, token in enumerate(tokens):
        is_at_start = not parts or parts[-1] in ("(", "|", "^")
        is_at_end = tokens[at + 1 : at + 2] in ([], [r"\)"], [r"\|"])
        is_anchor = is_at_start if token == "^" else is_at_end
        is_operator = token[-1] in _OPERATORS and len(token) == (1 if is_extended else 2)
        if is_operator or token == "*":
            repeats = token[-1] in "*+?{"
            if repeats and (is_at_start or parts[-1] in ("*", "+", "?", "}")):
                raise NotFollowed
            parts.append(token[-1])
        elif token == "." or (token in ("^", "$") and (is_extended or is_anchor)):
            parts.append(token)
        else:
            parts.append(_atom(token))
    translated = "".join(parts)
    if re.search(r"(?<!\\)\{(?!\d+(,\d*)?\})", translated):
        raise NotFollowed
    return translated


def _atom(token: str) -> str:
    if token in _ASCII_CLASSES:
        return _ASCII_CLASSES[token]
    if token in (r"\<", r"\>"):
        return r"\b"
    if token in ("[", "\\", "[]", "[^]") or re.match(r"\\[\w`']|\[:.*:\]$|\[.*\[[.=]", token):
        raise NotFollowed
    return token.replace("\\", "\\\\") if token.startswith("[") else re2.escape(token[-1])


@functools.lru_cache(maxsize=128)
def compiled(expression: str, *, is_ascii: bool, is_posix: bool) -> Any:
    """Returns an expression that matches within the lines of a text. Unicode's classes are slow to compile."""
    if not is_ascii:
        expression = re.sub(r"\\.|\[:\w+:\]", lambda part: _UNICODE_CLASSES.get(part[0], part[0]), expression)
    options = re2.Options()
    options.never_nl = options.never_capture = True
    options.longest_match, options.log_errors = is_posix, False
    try:
        return re2.compile(f"(?m){expression}".encode(), options)
    except re2.error:
        raise NotFollowed from None


def glob_matcher(pattern: str, *, ignores_case: bool = False) -> Callable[[str], object]:
    if re.search(r"\\|\[[\^:]|\[.*\[:", pattern):
        raise NotFollowed
    return re.compile(fnmatch.translate(pattern), re.I if ignores_case else 0).match
