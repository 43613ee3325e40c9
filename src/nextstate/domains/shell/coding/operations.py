"""Reading and editing a file, as the file tools of coding agents do. Each operation returns an `Outcome`."""

import errno
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from nextstate.domains.shell.bash.attempt import Attempt, Doubt
from nextstate.domains.shell.bash.disk import Disk
from nextstate.domains.shell.coding.calls import Replacement, SweCall
from nextstate.domains.shell.coding.templates import slots_in
from nextstate.domains.shell.coding.wordings import NUMBERED, Editor, Outcome, failure
from nextstate.domains.shell.coding.wrapper import mentions_a_cut
from nextstate.domains.shell.files import ABSENT, File, Folder, Node

_MOST_LINES = _LONGEST_LINE = 2000
_SNIPPETS = ((3, 4), (4, 4), (4, 5), (5, 3))
"""How many lines the harnesses show above and below a change."""
_DEEPEST_UNDO = 5


class Window(NamedTuple):
    """The file that SWE-agent's viewer has open, and the index of the first line that it shows, if that is known."""

    path: str
    top: int | None = None


@dataclass(frozen=True)
class Memory:
    """What a harness remembers from one call of a file tool to the next."""

    read: Mapping[str, Node] = field(default_factory=dict)
    """Each file that the agent has read or written, as it was then."""
    earlier: Mapping[str, tuple[Node, ...]] = field(default_factory=dict)
    """What each file was before its last edits."""
    window: Window | None = None

    def after(self, call: SweCall, path: str, old: Node, new: Node) -> Self:
        """Returns the memory after a call that succeeded."""
        versions = self.earlier.get(path, ())
        if call.kind == "undo":
            versions = versions[:-1]
        elif call.kind != "read":
            versions = (*versions, new if call.kind == "write" else old)
        if len(versions) > _DEEPEST_UNDO:
            versions = (File(), *versions[1 - _DEEPEST_UNDO :])
        return replace(self, read={**self.read, path: new}, earlier={**self.earlier, path: versions})


@dataclass(frozen=True)
class FileCall:
    """One attempt at a call of a file tool. An operation returns None if its outcome is not known."""

    attempt: Attempt
    call: SweCall
    editor: Editor
    memory: Memory

    @property
    def disk(self) -> Disk:
        return Disk(self.attempt)

    @property
    def path(self) -> str:
        machine = self.attempt.machine
        return machine.files.resolve(machine.locate(self.call.path or "."))

    def text_at(self, path: str) -> str:
        return self.disk.read(path).decode(errors="replace")

    def store(self, path: str, text: str) -> None:
        self.disk.write(path, text.encode(errors="replace"))

    def forget(self, path: str) -> None:
        self.attempt.machine = replace(self.attempt.machine, files=self.attempt.machine.files.forget(path))

    def may_differ(self, point: str) -> bool:
        """Notes that harnesses differ on a point, and returns whether this attempt takes the less usual side."""
        return self.attempt.assumes(Doubt.DETAILS, point)

    def is_altered_by_reading(self, text: str) -> bool:
        """Harnesses decode files and convert line ends in ways of their own, and SWE-agent expands tabs."""
        if self.editor.style == "swe-agent" and self.call.kind != "window" and "\t" in text:
            return True
        return self.editor.style != "nextstate" and any(mark in text for mark in "\r\ufffd\ufeff")


def refusal(use: FileCall) -> Outcome | None:
    """Returns why the harness refuses the call before it looks into the file."""
    call, rules = use.call, use.editor.usual
    if "relative" in rules and not call.path.startswith("/"):
        return failure("relative")
    if "same_text" in rules and call.kind == "edit" and any(old == new for old, new, _ in call.replacements):
        return failure("same_text", old=call.replacements[0].old, new=call.replacements[0].new)
    node = use.disk.node(use.path)
    if call.kind == "write" and "exists" in rules and node is not ABSENT:
        return failure("exists")
    creates = call.kind == "write" or (call.replacements and not call.replacements[0].old)
    if node is ABSENT and not creates:
        return failure("missing")
    if isinstance(node, Folder) and call.kind != "write" and not (call.kind == "read" and "folder" in rules):
        return failure("is_folder")
    if call.lacks:
        return failure("lacks_argument", argument=call.lacks, command=call.arguments.get("command"))
    if "unread" in rules and call.kind != "read" and isinstance(node, File):
        seen = use.memory.read.get(use.path)
        if seen is None:
            return failure("unread")
        if isinstance(seen, File) and None not in (seen.content, node.content) and seen.content != node.content:
            return failure("changed_since_read")
    return None


def lines_of(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _shown(editor: Editor, text: str, first: int = 1) -> dict[str, object]:
    return {
        "text": text,
        "bare_text": text.removesuffix("\n"),
        "lines": editor.numbered(lines_of(text), first),
        "lines_ended": editor.numbered(text.split("\n"), first),
    }


def read(use: FileCall) -> Outcome | None:
    call, editor = use.call, use.editor
    text = use.text_at(use.path)
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    first = 1 if call.first is None else call.first
    last = len(lines) if call.last is None else call.last
    part = "".join(lines[first - 1 : last])
    values = {"first": first, "last": last, "total": len(lines), "next": last + 1, "left": len(lines) - last}
    values_with_text = {**values, **_shown(editor, part, first)}
    if use.is_altered_by_reading(text) or (call.last is not None and last < first):
        return None
    if call.first is not None and not 1 <= first <= len(lines):
        values["last"] = -1 if call.last is None else last
        return Outcome("starts_outside", values, is_failure="starts_outside" in editor.usual)
    if len(part) > editor.longest:
        is_clipped = "clipped" in editor.usual and call.first is None
        return Outcome("clipped", _shown(editor, part[: editor.longest])) if is_clipped else None
    is_large = part.count("\n") >= _MOST_LINES or any(len(line) > _LONGEST_LINE for line in lines_of(part))
    if is_large and editor.style in ("plain", "claude-code"):
        return None
    if call.first is None:
        return Outcome("whole" if text else "empty_file", values_with_text)
    if last > len(lines) and "exists" in editor.usual:
        is_refused = not "".join(editor.templates("ends_too_late")[:1]).startswith("NOTE")
        return Outcome("ends_too_late", values_with_text, is_refused)
    is_rest = call.last is None or last > len(lines) or (last == len(lines) and editor.style == "plain")
    return Outcome("rest" if is_rest else "part", values_with_text)


def text_in_reply(editor: Editor, path: str, reply: str) -> str | None:
    """Returns the file that a reply to a read without a range shows, provided that it shows all of it."""
    templates = editor.templates("whole")
    slots = slots_in(templates[0].replace("{path}", path), reply) if len(templates) == 1 else None
    if slots is None or is_cut_short(reply):
        return None
    if "text" in slots:
        return slots["text"]
    rows = slots.get("lines", slots.get("lines_ended", "")).split("\n")
    lines = []
    for number, row in enumerate(rows, 1):
        prefix = NUMBERED.match(row)
        if prefix is None or int(prefix[2]) != number or len(row) > _LONGEST_LINE:
            return None
        lines.append(row[prefix.end() :])
    return "\n".join(lines) + ("\n" if "lines" in slots else "") if len(lines) < _MOST_LINES else None


def is_cut_short(reply: str) -> bool:
    end = reply[-400:]
    return len(reply) > 1000 and (mentions_a_cut(end) or re.search(r"more lines|(?i:use) offset", end) is not None)


def write(use: FileCall) -> Outcome | None:
    disk, text = use.disk, use.call.text
    is_new = not disk.exists(use.path)
    folder = posixpath.dirname(use.path)
    if "exists" in use.editor.usual and use.attempt.machine.files.get(folder) is ABSENT:
        return failure("no_folder_above")
    try:
        disk.make_folder(folder, parents=True)
    except OSError as error:
        return os_failure(error, _first_folder_to_make(use))
    use.store(use.path, text)
    return Outcome("created" if is_new else "overwritten", {"size": len(text), **_shown(use.editor, text)})


def _first_folder_to_make(use: FileCall) -> str:
    machine, name = use.attempt.machine, posixpath.dirname(use.call.path)
    while machine.files.get(machine.locate(posixpath.dirname(name))) is ABSENT and "/" in name.strip("/"):
        name = posixpath.dirname(name)
    return name


def edit(use: FileCall) -> Outcome | None:
    replacements = use.call.replacements
    if not all(old for old, _, _ in replacements):
        use.forget(use.path)
        return None
    before = text = use.text_at(use.path)
    is_several = "edits" in use.call.arguments
    for replacement in replacements:
        if _is_unsure(use, text, replacement):
            use.forget(use.path)
            return None
        if mismatch := _mismatch(text, replacement):
            return failure("one_of_several_failed") if is_several else mismatch
        old, new, _ = replacement
        takes_line_end = use.editor.style == "claude-code" and not new and not old.endswith("\n") and f"{old}\n" in text
        text = text.replace(f"{old}\n" if takes_line_end else old, new)
    use.store(use.path, text)
    if is_several:
        rows = [
            f'{at}. Replaced "{_start(old)}" with "{_start(new)}"' for at, (old, new, _) in enumerate(replacements, 1)
        ]
        return Outcome("edited_several", {**counted(len(rows)), "summary": "\n".join(rows)})
    old, new, is_for_all = replacements[0]
    line = before.count("\n", 0, before.index(old))
    values = {"old": old, "new": new, **_snippets(use.editor, text, line, line + new.count("\n"))}
    return Outcome("edited_all" if is_for_all else "edited", values)


def counted(count: int) -> dict[str, object]:
    return {"count": count, "plural": "" if count == 1 else "s"}


def _is_unsure(use: FileCall, text: str, replacement: Replacement) -> bool:
    """Most harnesses forgive a difference in white space or quotation marks, each in its own way."""
    old, new, _ = replacement
    if use.editor.style == "nextstate":
        return False
    if use.is_altered_by_reading(text + old + new) or old == new:
        return True
    if use.editor.style in ("openhands", "swe-agent"):
        return old not in text and old.strip() in text
    forgiven = r"[\s'\"\u2018\u2019\u201c\u201d\\]"
    return old not in text and re.sub(forgiven, "", old) in re.sub(forgiven, "", text)


def _mismatch(text: str, replacement: Replacement) -> Outcome | None:
    old, _, is_for_all = replacement
    starts = [found.start() for found in re.finditer(re.escape(old), text)]
    if not starts:
        return failure("not_found", old=old, old_stripped=old.strip())
    if len(starts) == 1 or is_for_all:
        return None
    line_numbers = sorted({text.count("\n", 0, start) + 1 for start in starts})
    return failure("not_unique", old=old, count=len(starts), line_numbers=line_numbers)


def _start(text: str) -> str:
    return text if len(text) <= 50 else f"{text[:50]}..."


def _snippets(editor: Editor, text: str, first: int, last: int) -> dict[str, str]:
    """Returns the views of a change that runs from one index of a line to another."""
    lines = text.split("\n")
    snippets = {}
    for above, below in _SNIPPETS:
        start, end = max(0, first - above), last + below + 1
        shown = lines[start:end]
        snippets[f"snippet_{above}_{below}"] = editor.numbered(shown, start + 1)
        snippets[f"snippet_{above}_{below}_ended"] = editor.numbered(
            [*shown, ""] if end < len(lines) else shown, start + 1
        )
    return snippets


def insert(use: FileCall) -> Outcome | None:
    text, line, added = use.text_at(use.path), use.call.first or 0, use.call.text.split("\n")
    lines = lines_of(text)
    if not 0 <= line <= len(lines):
        return failure("no_such_line", first=line, total=len(lines))
    if use.is_altered_by_reading(text + use.call.text) or (line == len(lines) and not text.endswith("\n")):
        use.forget(use.path)
        return None
    text = "\n".join([*lines[:line], *added, *text.split("\n")[line:]])
    use.store(use.path, text)
    return Outcome("inserted", _snippets(use.editor, text, line, line + len(added) - 1))


def undo(use: FileCall) -> Outcome | None:
    versions = use.memory.earlier.get(use.path)
    if not versions:
        return failure("no_history")
    text = versions[-1].text if isinstance(versions[-1], File) else None
    if text is None:
        use.forget(use.path)
        return None
    use.store(use.path, text)
    return Outcome("undone", _shown(use.editor, text)) if len(text) <= use.editor.longest else None


def os_failure(error: OSError, path: str) -> Outcome:
    return failure("os_error", error=str(error) if error.errno == errno.ENOSPC else f"{error}: '{path}'")
