"""The tracker of a coding agent's tools. A tool is recognised by its arguments, whatever it is called."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from nextstate.core.types import Action, Observation
from nextstate.domains.shell.attempt import UNKNOWN_TEXT, Attempt, Setting
from nextstate.domains.shell.disk import Disk
from nextstate.domains.shell.evidence import NOTHING_SEEN, Seen
from nextstate.domains.shell.interpreter import analyse
from nextstate.domains.shell.machine import Machine
from nextstate.domains.shell.programs import after_anything, may_write
from nextstate.domains.shell.run import Run, run_action, run_script
from nextstate.domains.shell.spec import Frame
from nextstate.domains.shell.tracker import ShellTracker

_READ_ONLY_ARGUMENTS = ("pattern", "query", "glob", "regex", "todos", "thought", "url")
"""A tool with one of these searches or plans, and changes no file."""
NUMBERED = re.compile(r"( *)(\d+)(\t|\u2192|: |\| )")
WORKING_DIRECTORY = re.compile(r"Working directory: (/\S*)")
NO_SUCH_FILE = "Error: no such file: {path}"
TIMED_OUT = "[stopped after 120 seconds]"
NOT_ONCE = "Error: old_string occurs {count} times in {path}, and must occur once"


class SweCall(NamedTuple):
    kind: Literal["read", "write", "edit", "shell", "look", "other"]
    """`read` reads a whole file, `look` is any other call that changes nothing, and `other` may change something."""
    path: str = ""
    text: str = ""
    """The content to write, the edit's new text, or the shell command."""
    old: str = ""
    """The text that an edit replaces."""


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
    if isinstance(command, str) and not path:
        return SweCall("shell", text=command)
    return SweCall("other", path)


def _text_argument(action: Action, *spellings: str) -> str | None:
    for name in spellings:
        if isinstance(value := action.arguments.get(name), str):
            return value
    return None


def add_frame(frame: Frame, path: str, body: str) -> str:
    """Returns a tool's reply: the body inside the tool's own wording."""
    if frame.numbering and (numbering := re.fullmatch(r"\{:>(\d)\}(.*)", frame.numbering, re.S)):
        width, separator = int(numbering[1]), numbering[2]
        lines = body.removesuffix("\n").split("\n")
        body = "\n".join(str(number).rjust(width) + separator + line for number, line in enumerate(lines, 1))
    return frame.before.replace("{path}", path) + body + frame.after.replace("{path}", path)


def strip_frame(frame: Frame, path: str, text: str) -> str | None:
    """Returns the body of a tool's reply, or None if the reply does not fit the frame or is incomplete."""
    before = frame.before.replace("{path}", path)
    after = frame.after.replace("{path}", path)
    fits = text.startswith(before) and text.endswith(after) and len(text) >= len(before) + len(after)
    if not fits or "[output cut" in text:
        return None
    body = text[len(before) : len(text) - len(after)]
    if not frame.numbering:
        return body
    lines = []
    for number, line in enumerate(body.split("\n"), 1):
        prefix = NUMBERED.match(line)
        if prefix is None or int(prefix[2]) != number:
            return None
        lines.append(line[prefix.end() :] + "\n")
    return "".join(lines)


def call_may_change(action: Action) -> bool:
    call = classify(action)
    if call.kind != "shell":
        return call.kind not in ("read", "look")
    analysis = analyse(call.text)
    return analysis is None or may_write(analysis)


@dataclass
class SweTracker(ShellTracker):
    def __post_init__(self) -> None:
        super().__post_init__()
        found = WORKING_DIRECTORY.match(self.start)
        self.begin_in(found[1] if found else self.repository.root or self.spec.root, Machine())

    def may_change(self, action: Action) -> bool:
        return call_may_change(action)

    def kept_after(self, machine: Machine) -> Machine:
        """Each call starts a new shell, so only its effects on the file system last."""
        return replace(machine, shell=self.machine.shell)

    def runs_of(self, action: Action, machine: Machine, setting: Setting) -> Sequence[Run]:
        call = classify(action)
        if call.kind == "shell":
            return [run_script(machine, call.text, setting)]
        return [run_action(machine, setting, lambda attempt: _use_file_tool(attempt, call))]

    def reply_to(self, action: Action, runs: Sequence[Run]) -> Observation | None:
        (run,) = runs
        if run.output is None or (frame_name(action) not in self.spec.frames and not run.hit_condition):
            return None
        return self._worded(action, run.first)

    def _worded(self, action: Action, attempt: Attempt) -> Observation:
        call, output = classify(action), attempt.output or ""
        if attempt.waits:
            return Observation(output + TIMED_OUT, is_error=True, source="code")
        if attempt.status:
            ending = f"[exit code {attempt.status}]" if call.kind == "shell" else ""
            return Observation(output + ending, is_error=True, source="code")
        text = add_frame(self.spec.frames.get(frame_name(action), Frame()), call.path, output)
        return Observation(text, source="code" if self.may_change(action) else "state")

    def follow(self, action: Action, observation: Observation | None) -> None:
        (run,) = self.runs_of(action, self.machine, Setting())
        frame = self.spec.frames.get(frame_name(action))
        seen = NOTHING_SEEN
        if observation and frame:
            output = None if observation.is_error else strip_frame(frame, classify(action).path, observation.text)
            seen = Seen(lambda attempt: self._worded(action, attempt).text == observation.text, output, 0)
        self.take_in(action, run, seen)


def _use_file_tool(attempt: Attempt, call: SweCall) -> None:
    disk = Disk(attempt)
    path = attempt.machine.locate(call.path or ".")
    try:
        if call.kind == "write":
            disk.make_folder(posixpath.dirname(path), parents=True)
            disk.write(path, call.text.encode(errors="replace"))
        elif call.kind == "read":
            attempt.output = disk.read(path).decode(errors="replace")
        elif call.kind == "edit":
            text = disk.read(path).decode(errors="replace")
            if text.count(call.old) == 1:
                disk.write(path, text.replace(call.old, call.text).encode(errors="replace"))
            else:
                attempt.output, attempt.status = NOT_ONCE.format(count=text.count(call.old), path=call.path), 1
        else:
            attempt.output = None
            if call.kind == "other":
                files = attempt.machine.files.forget(path)
                attempt.machine = (
                    replace(attempt.machine, files=files) if call.path else after_anything(attempt.machine)
                )
    except OSError as error:
        if attempt.gaps:
            attempt.output = f"{UNKNOWN_TEXT}\n"
            if call.kind == "edit":
                attempt.output = None
                attempt.machine = replace(attempt.machine, files=attempt.machine.files.forget(path))
        elif isinstance(error, FileNotFoundError | IsADirectoryError) and call.kind != "write":
            attempt.output, attempt.status = NO_SUCH_FILE.format(path=call.path), 1
        else:
            attempt.output, attempt.status = f"Error: {error}" + ("" if error.errno == 28 else f": '{call.path}'"), 1


def frame_name(action: Action) -> str:
    """Returns the action's key in `ShellSpec.frames`. One tool may read, write and edit, with a wording for each."""
    return f"{action.name} {classify(action).kind}"
