"""What a call of a coding agent's tool asks for. A tool is recognised by its arguments, whatever it is called."""

import re
import shlex
from typing import Literal, NamedTuple

from nextstate.core.types import Action
from nextstate.domains.shell.interpreter import analyse
from nextstate.domains.shell.programs import may_write

_READ_ONLY_ARGUMENTS = ("pattern", "query", "glob", "regex", "todos", "thought", "url")
"""A tool with one of these searches or plans, and changes no file."""


class SweCall(NamedTuple):
    kind: Literal["read", "write", "edit", "shell", "look", "other"]
    """`read` reads a whole file, `look` is any other call that changes nothing, and `other` may change something."""
    path: str = ""
    text: str = ""
    """The content to write, the edit's new text, or the shell command."""
    old: str = ""
    """The text that an edit replaces."""
    folder: str = ""
    """Where a command is to run."""


def classify(action: Action) -> SweCall:
    arguments = action.arguments
    path = _text_argument(action, "path", "file_path", "filePath", "filename") or ""
    old = _text_argument(action, "old_string", "oldString", "old_str")
    if path and old is not None:
        if not old or arguments.get("replace_all") or arguments.get("replaceAll"):
            return SweCall("other", path)
        return SweCall("edit", path, _text_argument(action, "new_string", "newString", "new_str") or "", old)
    content = _text_argument(action, "content", "file_text", "contents")
    if path and content is not None:
        return SweCall("write", path, content)
    if any(name in arguments for name in _READ_ONLY_ARGUMENTS):
        return SweCall("look", path)
    command = arguments.get("command")
    if path and (command == "view" or re.search("read|view|open|cat", action.name, re.I)):
        # Any further argument, such as a range of lines, may mean that only a part is shown.
        is_whole_file = len(arguments) == (2 if command == "view" else 1)
        return SweCall("read" if is_whole_file else "look", path)
    script = _script(arguments.get("cmd", command))
    if script is not None and not path:
        return SweCall("shell", text=script, folder=_text_argument(action, "workdir", "cwd", "working_dir") or "")
    return SweCall("other", path)


def _script(command: object) -> str | None:
    match command:
        case str(script) | ["bash" | "/bin/bash" | "sh" | "/bin/sh" | "zsh" | "/bin/zsh", "-c" | "-lc", str(script)]:
            return script
        case [*words] if words:
            return shlex.join(map(str, words))
    return None


def _text_argument(action: Action, *spellings: str) -> str | None:
    for name in spellings:
        if isinstance(value := action.arguments.get(name), str):
            return value
    return None


def call_may_change(action: Action) -> bool:
    call = classify(action)
    if call.kind != "shell":
        return call.kind not in ("read", "look")
    analysis = analyse(call.text)
    return analysis is None or may_write(analysis)


def frame_name(action: Action) -> str:
    """Returns the action's key in `ShellSpec.frames`. One tool may read, write and edit, with a wording for each."""
    return f"{action.name} {classify(action).kind}"
