"""Small tools that change nothing."""

import posixpath
import re

from nextstate.domains.shell.bash.attempt import NotFollowed
from nextstate.domains.shell.files import File, Folder, Link, is_within
from nextstate.domains.shell.tools import stock
from nextstate.domains.shell.tools.base import PLAIN_NAME, ToolRun, lines_of, text_of

_LONGEST_SLEEP = 20
_LONGEST_SLEEP_AT_A_PROMPT = 0.1
"""After a longer one, the screen may be read before the prompt is back."""


def cat(run: ToolRun) -> None:
    options, names = run.parse(stock.FILTERS["cat"].options)
    if options.keys() - {"n"} or (options and len(names) > 1):
        stock.run_filter(run)
        return
    for name in names or ["-"]:
        node = File() if name == "-" else run.existing(name, "{}")
        if isinstance(node, Folder):
            run.fail("{}", name, reason="Is a directory")
        elif node:
            text = text_of(run.read(name))
            run.print(_numbered(text) if options else text)


def _numbered(text: str) -> str:
    return "".join([f"{str(number).rjust(6)}\t{line}" for number, line in enumerate(lines_of(text), 1)])


def head_or_tail(run: ToolRun) -> None:
    """Takes lines from one input here, which is several times as fast as in bashkit."""
    words = list(run.call.arguments)
    is_head = run.call.name == "head"
    if words and re.fullmatch(r"-\d+", words[0]) and (is_head or len(words) <= 2):
        words[0] = f"-n{words[0][1:]}"
    run.call = run.call._replace(arguments=words)
    options, names = run.parse(stock.FILTERS["head"].options)
    count = options.pop("n", "10")
    if any(name.startswith("+") for name in names):
        raise NotFollowed
    if options or len(names) > 1 or not re.fullmatch(r"[1-9]\d{0,8}", count):
        stock.run_filter(run)
    elif names in ([], ["-"]) or run.existing(names[0], stock.FILTERS["head"].missing):
        lines = lines_of(text_of(run.read(names[0] if names else "-")))
        run.print("".join(lines[: int(count)] if is_head else lines[-int(count) :]))


def wc(run: ToolRun) -> None:
    """Counts the lines of one input here, since that needs no columns."""
    options, names = run.parse(stock.FILTERS["wc"].options)
    if options.keys() != {"l"} or len(names) > 1 or not all(map(PLAIN_NAME.fullmatch, names)):
        stock.run_filter(run)
    elif names in ([], ["-"]) or run.existing(names[0], "{}"):
        count = run.read(names[0] if names else "-").count(b"\n")
        run.print(" ".join([str(count), *names]) + "\n")


def realpath(run: ToolRun) -> None:
    _, names = run.parse("")
    _print_resolved(run, names)


def readlink(run: ToolRun) -> None:
    options, names = run.parse("f")
    if options or len(names) != 1:
        _print_resolved(run, names if options else [])
    elif isinstance(node := run.node(names[0], follows_link=False), Link):
        run.print(f"{node.target}\n")
    else:
        run.status = 1


def _print_resolved(run: ToolRun, names: list[str]) -> None:
    if not names:
        raise NotFollowed
    for name in names:
        path = run.disk.files.resolve(run.path(name))
        # Elsewhere, what is taken for a file or a folder may be a link.
        is_known = is_within(path, run.attempt.machine.root) and run.disk.files.get(path) != File()
        if not is_known or not isinstance(run.disk.files.get(posixpath.dirname(path)), Folder):
            raise NotFollowed
        if not isinstance(run.disk.files.get(path), File | Folder):
            run.disk.children(posixpath.dirname(path))
        run.print(f"{path}\n")


def df(run: ToolRun) -> None:
    """Only the disk of a `low_disk` condition is known."""
    options, names = run.parse("h")
    disk = run.attempt.machine.conditions.disk
    if not disk or len(names) > 1 or not all(is_within(run.path(name), disk.mount) for name in names):
        raise NotFollowed
    run.attempt.hit_condition = True
    run.print(disk.report(human=bool(options)))


def sleep(run: ToolRun) -> None:
    seconds = " ".join(run.call.arguments)
    longest = _LONGEST_SLEEP_AT_A_PROMPT if run.attempt.setting.is_interactive else _LONGEST_SLEEP
    if not re.fullmatch(r"\d*\.?\d+", seconds) or float(seconds) > longest or "timeout" in run.disk.code:
        raise NotFollowed


def whoami(run: ToolRun) -> None:
    if run.call.arguments or run.attempt.machine.user is None:
        raise NotFollowed
    run.print(f"{run.attempt.machine.user}\n")
