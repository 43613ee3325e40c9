"""Codex's `apply_patch`."""

import posixpath
import re
from collections.abc import Callable

from nextstate.domains.shell.coding.operations import FileCall, lines_of
from nextstate.domains.shell.coding.wordings import Outcome, failure
from nextstate.domains.shell.files import absolute

_SECTION = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n(?:\*\*\* Move to: (.+)\n)?", re.M)
_END_OF_FILE = "*** End of File"
_COMPARISONS: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip)
"""Lines are compared as they are, and then with less regard for white space."""


def patched_paths(use: FileCall) -> list[str]:
    names = [name for _, *names in _SECTION.findall(use.call.text) for name in names if name]
    return [_locate(use, name) for name in names]


def _locate(use: FileCall, name: str) -> str:
    return absolute(use.attempt.machine.locate(use.call.folder or "."), name.strip())


def apply_patch(use: FileCall) -> Outcome | None:
    """Changes no file unless the whole patch applies."""
    patch = use.call.text.strip()
    opening, *parts = _SECTION.split(patch.removesuffix("*** End Patch"))
    if opening.strip() != "*** Begin Patch" or not patch.endswith("\n*** End Patch") or not parts:
        return failure("bad_patch")
    texts: dict[str, str | None] = {}
    summary = []
    for verb, name, new_name, body in zip(parts[::4], parts[1::4], parts[2::4], parts[3::4], strict=True):
        path = _locate(use, name)
        if verb != "Add" and path not in texts and not use.disk.exists(path):
            return failure("bad_patch")
        if verb == "Delete":
            texts[path] = None
        elif verb == "Add":
            if not all(line.startswith("+") for line in lines_of(body)):
                return failure("bad_patch")
            texts[path] = "".join(f"{line[1:]}\n" for line in lines_of(body))
        else:
            text = _updated(texts.get(path) or use.text_at(path), body)
            if text is None:
                return failure("bad_patch")
            texts[path] = None
            texts[_locate(use, new_name or name)] = text
        summary.append(f"{'M' if verb == 'Update' else verb[0]} {(new_name or name).strip()}")
    for path, text in texts.items():
        if text is None:
            use.disk.remove(path, recursive=False)
        else:
            use.disk.make_folder(posixpath.dirname(path), parents=True)
            use.store(path, text)
    return Outcome("patched", {"summary": "\n".join(sorted(summary, key=lambda row: "AMD".index(row[0])))})


def _updated(text: str, body: str) -> str | None:
    """Returns the text with the hunks applied, or None if one does not fit."""
    lines, position = lines_of(text), 0
    for hunk in filter(None, re.split(r"^(?=@@)", body, flags=re.M)):
        rows = lines_of(hunk)
        heading = rows.pop(0)[3:] if hunk.startswith("@@") else ""
        if heading:
            found = _find(lines, [heading], position)
            if found is None:
                return None
            position = found + 1
        is_at_end = rows[-1:] == [_END_OF_FILE]
        rows = rows[:-1] if is_at_end else rows
        if any(row[:1] not in " +-" for row in rows):
            return None
        old = [row[1:] for row in rows if not row.startswith("+")]
        new = [row[1:] for row in rows if not row.startswith("-")]
        if not old:
            lines += new
            continue
        start = _find(lines, old, max(0, len(lines) - len(old)) if is_at_end else position)
        if start is None and old[-1] == "":
            old, new = old[:-1], new[:-1] if new[-1:] == [""] else new
            start = _find(lines, old, position)
        if start is None:
            return None
        lines[start : start + len(old)] = new
        position = start + len(new)
    return "".join(f"{line}\n" for line in lines)


def _find(lines: list[str], wanted: list[str], position: int) -> int | None:
    for compared in _COMPARISONS:
        haystack, needle = list(map(compared, lines)), list(map(compared, wanted))
        for start in range(position, len(lines) - len(wanted) + 1):
            if haystack[start : start + len(wanted)] == needle:
                return start
    return None
