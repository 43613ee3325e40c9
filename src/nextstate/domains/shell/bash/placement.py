"""Reads from a script's text where a command's input and output go. bashkit does not tell a command that."""

import functools
import re
from typing import NamedTuple

_TEXT = re.compile(
    r"""(?<!<)<<-?\s*['"\\]?(?P<end>\w+)['"]?(?P<rest>[^\n]*)\n(?:.*?\n)??\t*(?P=end)$"""
    r"""|\\.|"(?:[^"\\]|\\.)*"|'[^']*'|(?<!\S)#[^\n]*""",
    re.S | re.M,
)
_END_OF_GROUP = r"(\b(done|fi|esac)|\)|(?<=[\s;])\})[ \t]*"
_GROUP_IS_REDIRECTED = re.compile(
    _END_OF_GROUP
    + r"(<[^|;&\n]*)?(\|(?!\|)|[\d&]?>)|\(\)|(^|[;&|(])\s*(function|exec|eval|source|bash|sh|\S*/\S*|\.)\s",
    re.M,
)
_GROUP_IS_FED = re.compile(_END_OF_GROUP + r"<|(?<!\|)\|\s*((while|until|for|if)\b|[{(])")
_PIPE_TO_STREAM_READER = r"(?P<pipe>(?<!\|)\|&?\s*(\w+=[\w.-]*\s+)*)(?=(cat|grep|tr)(?![\w.-]))"
"""bashkit may give the commands of these names a stream that cannot be read from Python."""
_TEXT_OR_PIPE = re.compile(f"{_TEXT.pattern}|{_PIPE_TO_STREAM_READER}", _TEXT.flags)
_REST_OF_COMMAND = r"(?P<words>(?:[<>]&|&>|[^;&|\n)`])*)(?P<pipe>\|(?!\|))?"


class Placement(NamedTuple):
    """What holds for every call of one command in a script. None means that the calls differ, or that it is unclear."""

    is_shown: bool | None = None
    """Its output is the script's, and so is neither piped nor redirected."""
    joins_errors: bool | None = None
    """Its errors go where its output goes."""
    is_saved: bool = False
    """Its output is sure to be redirected to a file."""


@functools.lru_cache(maxsize=256)
def without_text(script: str) -> str:
    """Returns the script with a plain word for each quotation, and without comments and here-documents."""

    def masked(text: re.Match[str]) -> str:
        if text["end"]:
            return "<_" + without_text(text["rest"])
        return "" if text[0][0] == "#" or text[0] == "\\\n" else "_"

    return _TEXT.sub(masked, script)


@functools.lru_cache(maxsize=256)
def without_streams(script: str) -> str:
    """Returns the script with `command` before each reader of a stream, which makes bashkit collect its input."""

    def rewritten(part: re.Match[str]) -> str:
        if part["pipe"]:
            return f"{part[0]}command "
        if part["end"]:
            return part[0].replace(part["rest"], without_streams(part["rest"]), 1)
        if part[0].startswith('"'):
            return re.sub(r"\$\([^()]*", lambda inner: without_streams(inner[0]), part[0])
        return part[0]

    return _TEXT_OR_PIPE.sub(rewritten, script)


def may_read_stream(code: str) -> bool:
    return bool(re.search(rf"""{_PIPE_TO_STREAM_READER}|(?<!\|)\|\s*("?\$\{{?\w|\\[a-z]{{2}})""", code))


def _calls(name: str, code: str) -> list[re.Match[str]]:
    return list(re.finditer(rf"(?<![\w./=-]){re.escape(name)}(?![\w./=-])(?={_REST_OF_COMMAND})", code))


@functools.lru_cache(maxsize=256)
def placement_of(name: str, script: str) -> Placement:
    code = without_text(script)
    is_substituted = re.search(rf"([$<]\(|`)[^\n]*\b{re.escape(name)}\b", script)
    if is_substituted or _GROUP_IS_REDIRECTED.search(code + "\n"):
        return Placement()
    shown, joined, saved = set(), set(), set()
    for call in _calls(name, code):
        is_shown = not call["pipe"] and not re.search(r"(?<! 2)(?<!>)>", call["words"])
        shown.add(is_shown)
        saved.add(bool(re.search(r"(?<! 2)(?<!>)>>? *[^\s&>]", call["words"])))
        joined.add(call["words"].rstrip().endswith("2>&1") or (is_shown and ">" not in call["words"]))
    return Placement(_agreed(shown), _agreed(joined), saved == {True})


def _agreed(answers: set[bool]) -> bool | None:
    return next(iter(answers)) if len(answers) == 1 else None


def may_share_input(name: str, script: str) -> bool:
    """Whether the command may read the input of a whole loop or group. bashkit gives that to each command afresh."""
    code = without_text(script)
    if not _GROUP_IS_FED.search(code):
        return False
    calls = _calls(name, code)
    return not all("<" in call["words"] or re.search(r"[^|]\|\s*(command )?$", code[: call.start()]) for call in calls)
