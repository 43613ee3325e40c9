"""What a reply that code did not compute, from the real machine or from a model, shows of that machine."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from nextstate.domains.shell.bash.attempt import (
    FREE_CHOICES,
    UNKNOWN_TEXT,
    Attempt,
    Call,
    Doubt,
    PathGap,
    ProgramGap,
    Result,
)
from nextstate.domains.shell.bash.run import Run
from nextstate.domains.shell.files import (
    ABSENT,
    UNSEEN,
    File,
    Folder,
    Link,
    Node,
    Unknown,
    as_folder,
    changes,
    text_file,
    with_folder,
)
from nextstate.domains.shell.machine import Machine

_LONG_ENTRY = re.compile(
    r"(?P<kind>[-dl])[-rwxsStT]{9}[.+@]? +\d+ \S+ +\S+ +(?P<size>\S+) +\S+ +\d+ +[\d:]+ (?P<name>[\w.+@-]+)"
    r"(?: -> (?P<target>\S+))?"
)
_SPLITS_STREAMS = re.compile(r"2>(?!&1)|(?<![2&])>")


class Seen(NamedTuple):
    """A reply to one run."""

    fits: Callable[[Attempt], bool]
    """Whether an attempt would have given this reply."""
    output: str | None = None
    """Exactly what was printed, if the reply shows that."""
    status: int | None = None


NOTHING_SEEN = Seen(lambda _: True)


class Finding(NamedTuple):
    machine: Machine
    contradicts: bool = False
    """The machine was not as it was thought to be."""
    file: tuple[str, str] | None = None
    """The path and the text of a file that nobody had seen."""
    program: tuple[ProgramGap, Result] | None = None


def weigh(run: Run, seen: Seen) -> Finding:
    """Returns what is known after the run, given its reply."""
    if _depends_on_a_choice(run):
        return Finding(run.machine)
    narrowed = run.narrowed(seen.fits)
    if narrowed is None:
        return Finding(_without_what_was_used(run), contradicts=True)
    explained = [attempt for attempt in narrowed.attempts if attempt.output and not attempt.gaps and seen.fits(attempt)]
    if explained and seen is not NOTHING_SEEN:
        # An attempt that lacks a file may have printed the same, unless the reply is an error that names the file.
        rivals = [attempt for attempt in narrowed.attempts if _lacks_unnamed_path(attempt, explained[0].output or "")]
        return Finding(replace(narrowed, attempts=[*explained, *rivals]).machine)
    for attempt in narrowed.attempts:
        if any(question.doubt is Doubt.STATUS for question in attempt.assumed):
            continue
        if seen.output is not None and (text := _printed_by_only_gap(attempt, seen.output)) is not None:
            return _filled(narrowed, attempt, Result(text, status=seen.status or 0), seen)
    return Finding(narrowed.machine)


def _lacks_unnamed_path(attempt: Attempt, output: str) -> bool:
    names = [posixpath.basename(gap.path) for gap in attempt.gaps if isinstance(gap, PathGap)]
    return any(not re.search(rf"^(?!bash).*{re.escape(name)}.*: No such file", output, re.M) for name in names)


def _depends_on_a_choice(run: Run) -> bool:
    """Whether the output depends on something that has more than the two answers that were tried."""
    chosen = [other for other in run.attempts if any(question.doubt in FREE_CHOICES for question in other.assumed)]
    return any(other.output != run.first.output for other in chosen)


def _without_what_was_used(run: Run) -> Machine:
    files = run.machine.files
    written = [change.path for change in changes(run.before.files, run.first.machine.files)]
    named = [call.path(word) for call in run.first.calls for word in call.arguments if not word.startswith("-")]
    for path in [*run.first.looked_at, *written, *named]:
        node = files.get(path)
        if isinstance(node, Folder):
            files = files.put(path, replace(node, others=Unknown(was=node.others)))
        elif isinstance(node, File | Link) or path in written:
            files = files.forget(path)
    return replace(run.machine, files=files)


def _printed_by_only_gap(attempt: Attempt, output: str) -> str | None:
    """Returns the part of the output that is the gap's, if there is one gap and no tool has filtered it."""
    if attempt.output is None or len(attempt.gaps) != 1 or attempt.output.count(UNKNOWN_TEXT) != 1:
        return None
    gap, last = attempt.gaps[0], attempt.calls[-1] if attempt.calls else None
    if isinstance(gap, ProgramGap) and last != gap.call:
        return None
    if isinstance(gap, PathGap) and last and not _reads_only(last, gap.path, attempt.machine):
        return None
    before, mark, after = attempt.output.partition(f"{UNKNOWN_TEXT}\n")
    if not mark or len(output) < len(before + after) or not (output.startswith(before) and output.endswith(after)):
        return None
    return output[len(before) : len(output) - len(after)]


def _reads_only(call: Call, path: str, machine: Machine) -> bool:
    """Whether the call is a plain `cat` or an `ls` of just this path."""
    operands = [word for word in call.arguments if call.name != "ls" or not word.startswith("-")] or ["."]
    is_this_path = [machine.files.resolve(call.path(word)) for word in operands] == [path]
    return call.name in ("cat", "ls") and is_this_path and call.input is None


def _filled(run: Run, attempt: Attempt, result: Result, seen: Seen) -> Finding:
    gap = attempt.gaps[0]
    call = attempt.calls[-1] if attempt.calls else None
    is_listing = call is not None and call.name == "ls"
    machine = with_listing(run.machine, call, result.output) if call and is_listing else run.machine
    if isinstance(gap, ProgramGap):
        # The script's status is the program's if the attempt in which the program fails ends with its status too.
        statuses = {other.status for other in run.attempts if other.output == attempt.output}
        is_whole = seen.status is not None and statuses == {0, 1} and not _SPLITS_STREAMS.search(attempt.script)
        return Finding(machine, program=(gap, result) if is_whole else None)
    if is_listing or result.status or result.output.startswith("cat: "):
        return Finding(machine)
    machine = replace(machine, files=machine.files.put(gap.path, text_file(result.output)))
    is_as_at_the_start = run.before.files.get(gap.path) is UNSEEN and ">" not in attempt.script
    return Finding(machine, file=(gap.path, result.output) if is_as_at_the_start else None)


def with_listing(machine: Machine, call: Call, output: str) -> Machine:
    """Returns the machine with the folder that `ls -la` has listed. Any other output of `ls` leaves it as it is."""
    options = "".join(word for word in call.arguments if word.startswith("-"))
    operands = [word for word in call.arguments if not word.startswith("-")] or ["."]
    lines = output.splitlines()
    entries = [entry for entry in map(_LONG_ENTRY.fullmatch, lines[1:]) if entry]
    is_whole_listing = output.startswith("total ") and len(entries) == len(lines) - 1
    if len(operands) != 1 or not is_whole_listing or set(options) - set("-lAahtrS"):
        return machine
    path = machine.files.resolve(call.path(operands[0]))
    files = with_folder(machine.files, path)
    known = files.get(path)
    assert isinstance(known, Folder)
    children = {entry["name"]: _listed_node(entry, files.get(posixpath.join(path, entry["name"]))) for entry in entries}
    children = {name: node for name, node in children.items() if name not in (".", "..")}
    if "a" in options.lower():
        return replace(machine, files=files.put(path, Folder(children, ABSENT, known.mode)))
    return replace(machine, files=files.put(path, replace(known, children={**known.children, **children})))


def _listed_node(entry: re.Match[str], known: Node) -> Node:
    if entry["kind"] == "l":
        return Link(entry["target"]) if entry["target"] else UNSEEN
    if entry["kind"] == "d":
        return as_folder(known if isinstance(known, Folder | Unknown) else UNSEEN)
    if isinstance(known, File) and (not entry["size"].isdigit() or known.size == int(entry["size"])):
        return known
    return File(b"" if entry["size"] == "0" else None)
