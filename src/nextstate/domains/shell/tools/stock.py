"""Runs bashkit's version of a tool, on the options and the input for which it agrees with the real one."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from nextstate.domains.shell.bash.attempt import Doubt, NotFollowed
from nextstate.domains.shell.bash.interpreter import run_stock_tool
from nextstate.domains.shell.files import ABSENT, File
from nextstate.domains.shell.tools.base import PLAIN_NAME, ToolRun, lines_of, text_of


class Filter(NamedTuple):
    """A tool whose operands are the files that it reads."""

    options: str
    """The followed options, as `getopt` takes them."""
    missing: str = "{}"
    """How its error names a file that does not exist."""
    missing_status: int = 1
    most_files: int | None = None


FILTERS = {
    "base64": Filter("dw:", most_files=1),
    "cat": Filter("AbEnsTv"),
    "cmp": Filter("s", missing_status=2, most_files=2),
    "comm": Filter("123", most_files=2),
    "cut": Filter("c:d:f:s"),
    "head": Filter("c:n:q", "cannot open '{}' for reading"),
    "join": Filter("a:e:o:t:v:", most_files=2),
    "nl": Filter("b:n:s:v:w:"),
    "od": Filter("c", most_files=1),
    "paste": Filter("d:s"),
    "rev": Filter("", "cannot open {}"),
    "sort": Filter("fhk:no:rst:uV", "cannot read: {}", 2),
    "tac": Filter("", "failed to open '{}' for reading"),
    "tail": Filter("c:n:q", "cannot open '{}' for reading"),
    "uniq": Filter("cdiu", most_files=1),
    "wc": Filter("clLmw"),
    **dict.fromkeys(("cksum", "md5sum", "sha1sum", "sha256sum", "sha512sum"), Filter("")),
}
_STOPS_AT_A_MISSING_FILE = ("cmp", "comm", "join", "paste", "sort")
_DIFFERS_BETWEEN_AWKS = re.compile(
    r"\bfor\s*\(\s*\w+\s+in\b|\\[sSwWdDyB<>]|\{\d+(,\d*)?\}|\$\w+\s*[=!]=\s*0|\|\s*(\"|getline)|/dev/|\bRS\b"
    r"|\b(gensub|asorti?|patsplit|strftime|systime|mktime|strtonum|system|s?rand|ENVIRON|PROCINFO|IGNORECASE|FPAT"
    r"|BEGINFILE|ENDFILE)\b|\bmatch\s*\([^,]*,[^,]*/\s*,"
)
_COUNTS_CHARACTERS = re.compile(r"\b(length|substr|index|match|s?printf|toupper|tolower)\b")
_LETTER_CLASS = re.compile(r"\[:(alpha|alnum|upper|lower|print|graph|punct):\]")
_ADDRESS = r"(?:\d+|\$|/(?:[^/\\]|\\.)*/)"
_TEXT_COMMAND = rf"\s*(?:{_ADDRESS}(?:,\+?{_ADDRESS})?)?[\s!]*[aic]"
_ADDS_TEXT = re.compile(rf"({_TEXT_COMMAND})[ \t]*(?:\\\n|\\(?=[^\n]))?(.*)", re.S)
_MISREAD_TEXT = re.compile(rf"(^|[;{{]){_TEXT_COMMAND}(\\\\\n|.*\\[a-z])", re.S | re.M)
_LITERAL_SUBSTITUTION = re.compile(r"s/([^][/\\.*^$\n]+)/([^/\\&\n]*)/(g?)")
_SHORTER_ALTERNATIVE_FIRST = re.compile(r"\b(\w+)\\?\|(\S*\|)?\1\w")


def _run(run: ToolRun, words: Sequence[str] | None = None, statuses: Sequence[int] = (0,)) -> str:
    """Returns what the tool prints. bashkit's errors are not the real ones, so a call that fails is not followed."""
    result = run_stock_tool(run.call if words is None else run.call._replace(arguments=words))
    if result.errors or result.status not in statuses:
        raise NotFollowed
    run.status = result.status
    return result.output


def _inputs(run: ToolRun, names: Sequence[str], missing: str, status: int) -> list[str] | None:
    """Returns the text of each file, or of the input. Returns None after the error for a missing file."""
    absent = [name for name in names if name != "-" and run.node(name) is ABSENT]
    texts = [text_of(run.read(name)) for name in names or ["-"] if name not in absent]
    if not absent:
        return texts
    if len(names) > 1 and run.call.name not in _STOPS_AT_A_MISSING_FILE:
        raise NotFollowed
    run.existing(absent[0], missing, status)
    return None


def run_filter(run: ToolRun) -> None:
    name = run.call.name
    tool = FILTERS[name]
    options, names = run.parse(tool.options)
    if len(names) > (tool.most_files or len(names)) or (name == "cmp" and options and ABSENT in map(run.node, names)):
        raise NotFollowed
    if (texts := _inputs(run, names, tool.missing, tool.missing_status)) is None:
        return
    if _is_known_to_differ(run, options, names, texts):
        raise NotFollowed
    if name == "sort" and not options:
        lines = (line for text in texts if text for line in text.removesuffix("\n").split("\n"))
        run.print("".join(f"{line}\n" for line in sorted(lines)))
        return
    output = _run(run, statuses=(0, 1) if name == "cmp" else (0,))
    run.print(output.replace(" differ: char ", " differ: byte ") if name == "cmp" else output)


def _is_known_to_differ(run: ToolRun, options: dict[str, str], names: list[str], texts: list[str]) -> bool:
    match run.call.name:
        case "cut":
            return "c" in options and not all(text.isascii() for text in texts)
        case "nl":
            return any("\r" in text or "\\:" in text for text in texts)
        case "wc":
            # The width of the columns depends on whether the input is a file or a pipe.
            has_stream = "-" in names or any(name.startswith("/dev/") for name in names)
            return has_stream or (not names and len(options) != 1 and "<" in run.attempt.script)
        case "comm":
            return not all(_is_sorted(text.splitlines()) for text in texts)
        case "join":
            keys = [[line.split(options.get("t"))[:1] for line in text.splitlines()] for text in texts]
            return not all(_is_sorted([key[0] if key else "" for key in column]) for column in keys)
    return False


def _is_sorted(lines: list[str]) -> bool:
    return all(line <= following for line, following in itertools.pairwise(lines))


def run_on_words(run: ToolRun) -> None:
    """Runs a tool that reads no file."""
    if run.call.name == "seq":
        if not all(re.fullmatch(r"0|[1-9]\d{0,3}", word) for word in run.parse("s:w")[1]):
            raise NotFollowed
    elif any(re.match(r"-.", word) for word in run.call.arguments):
        raise NotFollowed
    run.print(_run(run, statuses=(0, 1) if run.call.name == "expr" else (0,)))


def tr(run: ToolRun) -> None:
    _, sets = run.parse("cds")
    run.input()
    if not all(word.isascii() for word in sets):
        raise NotFollowed
    run.print(_run(run))


def awk(run: ToolRun) -> None:
    """Follows only what mawk and gawk agree on, since either may be installed."""
    _, operands = run.parse("F:v:")
    if not operands or _DIFFERS_BETWEEN_AWKS.search(operands[0]):
        raise NotFollowed
    program, *names = operands
    reads_nothing = re.fullmatch(r"\s*BEGIN\s*\{[^{}]*\}\s*", program) and "getline" not in program
    text = "" if reads_nothing else "".join(text_of(run.read(name)) for name in names or ["-"])
    if not (text + program).isascii() and _COUNTS_CHARACTERS.search(program):
        raise NotFollowed
    output = _run(run)
    # Old versions of mawk print a large whole number with an exponent.
    if any(number not in text for number in re.findall(r"\d{10,}", output)):
        raise NotFollowed
    run.print(output)


def sed(run: ToolRun) -> None:
    in_place = [word for word in run.call.arguments if re.fullmatch(r"-i\.\w+|--in-place(=\.\w+)?", word)]
    if any(re.match(r"-[nErs]*i[^.]", word) for word in run.call.arguments):
        raise NotFollowed
    words = [word for word in run.call.arguments if word not in in_place]
    options, names = run.parse("e:Einrs", {"quiet": "n", "expression=": "e", "regexp-extended": "E"}, words)
    scripts = [value for option, value in run.given if option == "e"]
    if not scripts and not names:
        raise NotFollowed
    scripts = [_with_plain_text(script) for script in scripts or [names.pop(0)]]
    if any(map(_SHORTER_ALTERNATIVE_FIRST.search, scripts)):
        raise NotFollowed
    # Under a condition, sed's errors name a temporary file.
    conditions = run.attempt.machine.conditions
    if (in_place or "i" in options) and conditions.may_hinder([run.path(name) for name in names]):
        raise NotFollowed
    if (texts := _inputs(run, names, "can't read {}", 2)) is None:
        return
    if _LETTER_CLASS.search("".join(scripts)) and not all(text.isascii() for text in texts):
        raise NotFollowed
    flags = [f"-{option}" for option in options if option != "e"]
    span = re.fullmatch(r"([1-9]\d{0,8}),(\d{1,9})p", "\n".join(scripts))
    literal = _LITERAL_SUBSTITUTION.fullmatch("\n".join(scripts))
    if literal and flags == ["-i"] and len(names) == 1 and not in_place and _is_writable_file(run, names[0]):
        old, new, count = literal[1], literal[2], -1 if literal[3] else 1
        lines = [line.replace(old, new, count) for line in texts[0].split("\n")]
        run.disk.write(run.path(names[0]), "\n".join(lines).encode())
    elif span and flags == ["-n"] and len(texts) == 1 and not in_place:
        run.print("".join(lines_of(texts[0])[int(span[1]) - 1 : max(int(span[1]), int(span[2]))]))
    else:
        run.print(_run(run, [*flags, *in_place, *(word for script in scripts for word in ("-e", script)), *names]))


def _is_writable_file(run: ToolRun, name: str) -> bool:
    """Whether writing to the file is the same as replacing it, which is what sed does."""
    node = run.node(name, follows_link=False)
    is_own = name != "-" and run.attempt.machine.is_own(run.disk.files.resolve(run.path(name)))
    return is_own and isinstance(node, File) and (node.mode is None or bool(node.mode & 0o200))


def _with_plain_text(script: str) -> str:
    r"""Spells out `\n` and `\t` in the text of an `a`, `i` or `c` command, where bashkit does not read them."""
    command = _ADDS_TEXT.fullmatch(script)
    if command is None or re.search(r"^\\\n|(?<!\\)\n.", command[2]):
        if _MISREAD_TEXT.search(script):
            raise NotFollowed
        return script

    def spelled_out(escape: re.Match[str]) -> str:
        if escape[1] in "acdforvx":
            raise NotFollowed
        return {"n": "\\\n", "t": "\t"}.get(escape[1], escape[0])

    text = re.sub(r"\\(.)", spelled_out, command[2], flags=re.S)
    return script if text == command[2] else f"{command[1]}\\\n{text}"


def diff(run: ToolRun) -> None:
    options, names = run.parse("qu", {"brief": "q"})
    if len(names) != 2 or not all(map(PLAIN_NAME.fullmatch, names)):
        raise NotFollowed
    nodes = [name == "-" or run.existing(name, "{}", status=2) for name in names]
    texts = [text_of(run.read(name)) for name, node in zip(names, nodes, strict=True) if node]
    if len(texts) < 2:
        return
    old, new = texts
    if old == new:
        return
    if "q" in options:
        run.print(f"Files {names[0]} and {names[1]} differ\n")
        run.status = 1
        return
    if any(re.search(r"[\0\r]|[^\n]\Z", text) for text in (old, new)):
        raise NotFollowed
    output = _run(run, statuses=(1,))
    hunks = output.split("\n", 2)[2] if "u" in options else output
    marks = ("-", r"\+") if options else ("< ", "> ")
    removed, added = (set(re.findall(rf"^{mark}(.*)", hunks, re.M)) for mark in marks)
    if not _is_only_alignment(old.split("\n"), new.split("\n"), removed, added):
        raise NotFollowed
    if "u" in options:
        clock = run.attempt.machine.clock
        stamp = f"{clock:%Y-%m-%d %H:%M:%S}.{int(run.attempt.assumes(Doubt.DETAILS)):09} +0000"
        run.print(f"--- {names[0]}\t{stamp}\n+++ {names[1]}\t{stamp}\n")
    run.print(hunks)


def _is_only_alignment(old: list[str], new: list[str], removed: set[str], added: set[str]) -> bool:
    """Whether no other choice of unchanged lines is as good. Where there is a choice, GNU diff has its own rules."""

    def common_start(left: list[str], right: list[str]) -> int:
        pairs = enumerate(zip(left, right, strict=False))
        return next((at for at, (one, other) in pairs if one != other), min(len(left), len(right)))

    start, end = common_start(old, new), common_start(old[::-1], new[::-1])
    if start + end > min(len(old), len(new)):
        return False
    old, new = (lines[max(start - 1, 0) : len(lines) - end + 1] for lines in (old, new))
    return removed.isdisjoint(new) and added.isdisjoint(old)
