"""The commands of SWE-agent's file viewer, which are typed into bash and show a file through a window."""

import builtins
import posixpath
import re
import shlex
import symtable
import warnings
from collections import Counter
from collections.abc import Iterator

from nextstate.domains.shell.bash.attempt import UNKNOWN_TEXT, Doubt
from nextstate.domains.shell.bash.script import make_attempt
from nextstate.domains.shell.coding.calls import SweCall, words_of
from nextstate.domains.shell.coding.operations import FileCall, Window, lines_of
from nextstate.domains.shell.coding.wordings import Outcome, failure
from nextstate.domains.shell.files import Folder

HEADER = re.compile(r"^\[File: (.+) \((\d+) lines total\)\]\n(?:\((\d+) more lines above\)\n)?", re.M)
_HEIGHT = 100
_LINES_ABOVE = (15, 16, 17, 50)
"""How far above its line the versions start a window."""
_OVERLAPS = (0, 2)
_MOST_MATCHES = 100
_EDITS = ("create", "edit", "insert")
_COMMANDS = (*_EDITS, "open", "goto", "scroll_up", "scroll_down", "find_file", "search_dir", "search_file", "submit")
_EDIT_OF_LINES = re.compile(r"edit (\d+):(\d+)(?: << ?'?end_of_edit'?)?\n(.*?)\n?end_of_edit\s*", re.S)


def window_call(script: str, window: Window | None) -> SweCall | None:
    """Returns the call if the script is a command of the viewer. Its `path` is the file or the folder that it uses."""
    if found := _EDIT_OF_LINES.fullmatch(script):
        words = ["edit", *found.groups()]
    else:
        words = words_of(script) if script.lstrip().startswith(_COMMANDS) else []
    if not words or words[0] not in _COMMANDS:
        return None
    name, *operands = words
    path = window.path if window else ""
    if name in ("open", "create") and operands:
        path = operands.pop(0)
    elif name in ("find_file", "search_dir", "search_file") and len(operands) == 2:
        path = operands.pop()
    elif name in ("find_file", "search_dir", "submit"):
        path = "."
    arguments = {"operands": operands, "by_lines": found is not None}
    return SweCall("window", path, name, is_typed=True, arguments=arguments)


def edits_a_file(call: SweCall) -> bool:
    return call.text in _EDITS


def window_after(call: SweCall, path: str, output: str | None, before: Window | None) -> Window | None:
    """Returns the window after a command. A reply that shows one window says where it is."""
    headers = HEADER.findall(output or "")
    if len(headers) == 1:
        return Window(path, int(headers[0][2] or 0))
    moves = call.path and not call.text.startswith(("find", "search", "submit"))
    return Window(path) if output is None and moves else before


def use_window(use: FileCall) -> Outcome | None:
    name, operands = use.call.text, use.call.arguments["operands"]
    if not use.call.path:
        return None if name in (*_EDITS, "open") else failure("window_closed")
    if name == "submit":
        diff = _printed_by(use, "git add -A && git diff --cached")
        return Outcome("submitted", {"diff": diff}) if diff else None
    if name in ("find_file", "search_dir", "search_file"):
        return _search(use, name, operands[0]) if len(operands) == 1 else None
    exists = use.disk.exists(use.path)
    if name == "create":
        if exists:
            return failure("window_exists")
        use.disk.make_folder(posixpath.dirname(use.path), parents=True)
        is_empty = "(0 lines" in "".join(use.editor.templates("window_created")[:1])
        use.store(use.path, "" if is_empty else "\n")
        return Outcome("window_created")
    if not exists:
        return failure("window_missing")
    text = use.text_at(use.path)
    if name in _EDITS:
        return _change(use, text, operands)
    top = use.memory.window.top if use.memory.window else 0
    if use.is_altered_by_reading(text):
        return None
    if name.startswith("scroll") and top is not None and not operands:
        direction = 1 if name == "scroll_down" else -1
        return _windows("window_scrolled", text, {lap: top + direction * (_HEIGHT - lap) for lap in _OVERLAPS})
    if name == "open" and not operands and top == 0:
        return _around("window_opened", text, 0)
    if len(operands) == 1 and operands[0].isdecimal() and 0 < int(operands[0]) <= len(lines_of(text)):
        return _around("window_opened" if name == "open" else "window_moved", text, int(operands[0]) - 1)
    return None


def _around(name: str, text: str, line: int) -> Outcome:
    return _windows(name, text, {above: line - above for above in _LINES_ABOVE})


def _windows(name: str, text: str, tops: dict[int, int]) -> Outcome:
    lines = lines_of(text)
    values: dict[str, object] = {"total": len(lines)}
    for version, wanted in tops.items():
        top = max(0, min(wanted, len(lines) - _HEIGHT))
        rows = [f"{number}:{line}" for number, line in enumerate(lines[top : top + _HEIGHT], top + 1)]
        if top:
            rows.insert(0, f"({top} more lines above)")
        if len(lines) > top + _HEIGHT:
            rows.append(f"({len(lines) - top - _HEIGHT} more lines below)")
        values[f"window_{version}"] = "".join(f"{row}\n" for row in rows)
    return Outcome(name, values)


def _change(use: FileCall, text: str, operands: list[str]) -> Outcome | None:
    lines = lines_of(text)
    top = use.memory.window.top if use.memory.window else None
    in_view = "" if top is None else "\n".join(lines[top : top + _HEIGHT])
    if use.call.arguments["by_lines"] and 0 < int(operands[0]) <= int(operands[1]) and operands[2]:
        name, line = "window_edited", int(operands[0]) - 1
        changed = "\n".join([*lines[:line], operands[2], *lines[int(operands[1]) :]]) + "\n"
    elif use.call.text == "insert" and len(operands) == 1 and operands[0]:
        name, line = "window_inserted", len(lines)
        changed = "\n".join([*lines, operands[0].removesuffix("\n")])
    elif use.call.text == "edit" and len(operands) == 2 and top is not None and in_view.count(operands[0]) == 1:
        start = text.index(operands[0], sum(len(line) + 1 for line in lines[:top]))
        name, line = "window_replaced", text.count("\n", 0, start)
        changed = text[:start] + operands[1] + text[start + len(operands[0]) :]
    else:
        name, line, changed = "", 0, text
    if changed == text or use.is_altered_by_reading(changed):
        use.forget(use.path)
        return None
    may_be_refused = use.path.endswith(".py") and not _passes_the_linter(text, changed)
    if may_be_refused and use.attempt.assumes(Doubt.WORDING, "linter"):
        return failure("refused_by_linter")
    use.store(use.path, changed)
    return _around(name, changed, line)


def _passes_the_linter(before: str, after: str) -> bool:
    """Whether an edit is sure to add no syntax error, no undefined name and no odd indentation."""
    new_lines = set(lines_of(after)) - set(lines_of(before))
    if any((len(line) - len(line.lstrip(" "))) % 4 for line in new_lines if line.strip()):
        return False
    try:
        return _undefined_names(after) <= _undefined_names(before)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def _undefined_names(code: str) -> set[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = symtable.symtable(code, "edited.py", "exec")
    defined = {symbol.get_name() for symbol in module.get_symbols() if symbol.is_assigned() or symbol.is_imported()}
    return set(_global_names(module)) - defined - {*dir(builtins), "__file__"}


def _global_names(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global() and symbol.is_referenced())
    for inner in scope.get_children():
        yield from _global_names(inner)


def _search(use: FileCall, name: str, pattern: str) -> Outcome | None:
    if name != "search_file" and not isinstance(use.disk.node(use.path), Folder):
        return failure("no_folder")
    place, quoted = shlex.quote(use.path), shlex.quote(pattern)
    scripts = {
        "find_file": f"find {place} -type f -name {quoted}",
        "search_dir": f"grep -rnI --exclude='.*' --exclude-dir='.*' -- {quoted} {place} | cut -d: -f1 | sort",
        "search_file": f"grep -n -- {quoted} {place}",
    }
    output = _printed_by(use, scripts[name])
    if output is None or re.search(r"^(grep|find): ", output, re.M):
        return None
    rows = lines_of(output)
    values = {"pattern": pattern, "count": len(rows), "matches": output}
    if name == "search_dir":
        rows = [f"{path} ({count} matches)" for path, count in Counter(rows).items()]
    elif name == "search_file":
        rows = [f"Line {row}" for row in rows]
    if not rows or name == "find_file":
        return Outcome("found_files" if rows else "found_nothing", values)
    values["matches"] = "".join(f"{row}\n" for row in rows)
    return Outcome("found_text", values) if len(rows) <= _MOST_MATCHES else None


def _printed_by(use: FileCall, script: str) -> str | None:
    attempt = use.attempt
    attempt.script = script
    make_attempt(attempt)
    return None if attempt.output is None or attempt.gaps or UNKNOWN_TEXT in attempt.output else attempt.output
