"""What a call of a coding agent's tool asks for. A tool is recognised by its arguments, whatever it is called."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from nextstate.core.types import Action, Json
from nextstate.domains.shell.bash.interpreter import analyse
from nextstate.domains.shell.bash.programs import may_write

Kind = Literal["shell", "read", "write", "edit", "insert", "undo", "patch", "window", "search", "list", "look", "other"]
"""`look` is any other call that changes no file, and `other` may change some."""

_PATH = ("path", "file_path", "filePath", "filename", "target_file", "absolute_path")
_OLD = ("old_string", "oldString", "old_str", "oldText", "old_text")
_NEW = ("new_string", "newString", "new_str", "newText", "new_text", "insert_text")
_FOLDER = ("workdir", "cwd", "working_dir", "working_directory", "directory", "dir_path")
_DOES_NOT_RUN_AT_ONCE = ("run_in_background", "is_background", "background", "is_input")
"""With one of these, a command starts a job or is typed into one, so the reply is not its output."""
_CHANGES_NO_FILE = frozenset("pattern query glob regex todos plan thought url bash_id shell_id questions".split())
"""A tool with one of these arguments searches, plans, or attends to a job in the background."""
_NAMED_AS_HARMLESS = re.compile(r"(?i)todo|think|finish|submit|plan|task_?(tracker|output|list)")
_EDITOR_COMMANDS: Mapping[str, Kind] = {
    "view": "read",
    "create": "write",
    "str_replace": "edit",
    "insert": "insert",
    "undo_edit": "undo",
}
_REQUIRED = {"create": ["file_text"], "str_replace": ["old_str"], "insert": ["insert_line", "new_str"]}
_PATCH_START = "*** Begin Patch"
_TYPED_PATCH = re.compile(r"(?:cd ([\w./-]+) && )?apply_?patch <<-? ?(['\"]?)(\w+)\2\n(.*)\n\3\s*", re.S)


class Replacement(NamedTuple):
    old: str
    new: str
    is_for_all: bool = False


class SweCall(NamedTuple):
    kind: Kind
    path: str = ""
    text: str = ""
    """The content to write or insert, the patch, or the command."""
    replacements: Sequence[Replacement] = ()
    first: int | None = None
    """The first line to read, or the line to insert after."""
    last: int | None = None
    folder: str = ""
    """Where a command is to run."""
    is_typed: bool = False
    """It is a command, so its reply is in the shell tool's wrapper."""
    lacks: str = ""
    """A required argument that was not given."""
    arguments: Mapping[str, Json] = {}


def classify(action: Action) -> SweCall:
    arguments = action.arguments
    path = _text(arguments, *_PATH) or ""
    command = arguments.get("cmd", arguments.get("command"))
    if path and isinstance(command, str) and command in _EDITOR_COMMANDS:
        return _editor_call(command, path, arguments)
    patch = _text(arguments, "input", "patch", "patchText") or ""
    if patch.lstrip().startswith(_PATCH_START):
        return SweCall("patch", text=patch)
    if not path and (typed := _typed_call(command, _text(arguments, *_FOLDER) or "")):
        is_detached = any(arguments.get(name) in (True, "true") for name in _DOES_NOT_RUN_AT_ONCE)
        return SweCall("other") if is_detached else typed
    if path and (replacements := _replacements(arguments)):
        return SweCall("edit", path, replacements=replacements, arguments=arguments)
    content = _text(arguments, "content", "file_text", "contents")
    if path and content is not None:
        is_plain = not arguments.keys() & {"append", "mode", "command", "line", "start_line"}
        return SweCall("write" if is_plain else "other", path, content)
    if _text(arguments, "pattern") and action.name.lower() in ("glob", "grep"):
        return SweCall("search", path, action.name.lower(), arguments=arguments)
    if arguments.keys() & _CHANGES_NO_FILE or (not path and _NAMED_AS_HARMLESS.search(action.name)):
        return SweCall("look", path)
    if path and re.search("read|view|open|cat", action.name, re.I):
        return _read_call(path, arguments)
    if re.match(r"(?i)ls$|list", action.name):
        return SweCall("list" if path and len(arguments) == 1 else "look", path)
    return SweCall("other", path)


def _text(arguments: Mapping[str, Json], *spellings: str) -> str | None:
    for name in spellings:
        if name in arguments and isinstance(value := arguments[name], str):
            return value
    return None


def _editor_call(command: str, path: str, arguments: Mapping[str, Json]) -> SweCall:
    given = {**arguments, "new_str": _text(arguments, *_NEW)}
    lacks = next((name for name in _REQUIRED.get(command, ()) if given.get(name) is None), "")
    text = _text(given, "file_text" if command == "create" else "new_str") or ""
    call = SweCall(_EDITOR_COMMANDS[command], path, text, _replacements(given), lacks=lacks, arguments=arguments)
    match call.kind, arguments.get("view_range"), arguments.get("insert_line"):
        case "read", [int(first), int(last)], _:
            return call._replace(first=first, last=None if last == -1 else last)
        case "read", view_range, _ if view_range:
            return SweCall("look", path)
        case "insert", _, int(line):
            return call._replace(first=line)
        case "insert", _, _ if not lacks:
            return SweCall("other", path)
    return call


def _replacements(arguments: Mapping[str, Json]) -> list[Replacement]:
    edits = arguments.get("edits")
    replacements = []
    for edit in edits if isinstance(edits, list) else [dict(arguments)]:
        old = _text(edit, *_OLD) if isinstance(edit, dict) else None
        if old is None:
            return []
        is_for_all = bool(edit.get("replace_all") or edit.get("replaceAll"))
        replacements.append(Replacement(old, _text(edit, *_NEW) or "", is_for_all))
    return replacements


def _read_call(path: str, arguments: Mapping[str, Json]) -> SweCall:
    numbers = {name: value for name, value in arguments.items() if name not in _PATH and value is not None}
    if numbers.keys() - {"offset", "limit"} or not all(type(value) is int and value > 0 for value in numbers.values()):
        return SweCall("look", path)
    first = numbers.get("offset", 1 if numbers else None)
    return SweCall("read", path, first=first, last=first + numbers["limit"] - 1 if "limit" in numbers else None)


def _typed_call(command: Json, folder: str) -> SweCall | None:
    match command:
        case ["apply_patch" | "applypatch", str(patch)]:
            return SweCall("patch", text=patch, folder=folder, is_typed=True)
        case str(script) | ["bash" | "/bin/bash" | "sh" | "/bin/sh" | "zsh" | "/bin/zsh", "-c" | "-lc", str(script)]:
            pass
        case [*words] if words:
            script = shlex.join(map(str, words))
        case _:
            return None
    typed = _TYPED_PATCH.fullmatch(script)
    if typed and not (typed[1] and folder) and f"\n{typed[3]}\n" not in typed[4]:
        return SweCall("patch", text=typed[4], folder=typed[1] or folder, is_typed=True)
    if script.startswith("str_replace_editor ") and (call := _typed_editor_call(script)):
        return call._replace(is_typed=True)
    return SweCall("shell", text=script, folder=folder, is_typed=True)


def _typed_editor_call(script: str) -> SweCall | None:
    words = words_of(script)
    if len(words) < 3 or words[1] not in _EDITOR_COMMANDS:
        return None
    arguments: dict[str, Json] = {"command": words[1]}
    rest = words[3:]
    try:
        while rest:
            name = rest.pop(0).removeprefix("--")
            if name == "view_range":
                arguments[name] = [int(rest.pop(0)), int(rest.pop(0))]
            else:
                arguments[name] = int(rest.pop(0)) if name == "insert_line" else rest.pop(0)
    except (IndexError, ValueError):
        return None
    return _editor_call(words[1], words[2], arguments)


def words_of(script: str) -> list[str]:
    """Returns the words of a script that is one command with nothing to expand, or else none."""
    analysis = analyse(script)
    if analysis is None or len(analysis.commands) != 1 or analysis.redirects:
        return []
    words = [analysis.commands[0].name, *analysis.commands[0].args]
    return [] if None in words else [word or "" for word in words]


def call_may_change(action: Action) -> bool:
    call = classify(action)
    if call.kind != "shell":
        return call.kind not in ("read", "search", "list", "look")
    return may_write(call.text)
