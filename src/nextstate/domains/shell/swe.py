"""The tracker of a coding agent's tools. A tool is recognised by its arguments, whatever it is called."""

import posixpath
import re
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from nextstate.core.types import Action, Observation
from nextstate.core.values import digest
from nextstate.domains.shell.conditions import ERROR_NUMBERS, NO_SPACE
from nextstate.domains.shell.files import FileKind
from nextstate.domains.shell.machine import Unsure
from nextstate.domains.shell.run import ScriptRun, WriteRefused
from nextstate.domains.shell.script import run_script
from nextstate.domains.shell.tracker import Frame, ShellTracker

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


@dataclass
class SweTracker(ShellTracker):
    _unseen_files_may_differ: bool = False
    """A command may have changed files that have no entry."""

    def __post_init__(self) -> None:
        super().__post_init__()
        found = WORKING_DIRECTORY.match(self.start)
        self.begin_in(found[1] if found else self.spec.root, home=None)

    def run(self, action: Action, *, assume_success: bool = False) -> ScriptRun:
        call = classify(action)
        if call.kind == "shell" or (call.kind == "other" and not call.path):
            run = run_script(self.machine, call.text if call.kind == "shell" else None, assume_success=assume_success)
            # Each call starts a new shell, so only its effects on the file system last.
            run.machine = replace(self.machine, files=run.machine.files, conditions=run.machine.conditions)
            return run
        path = self.machine.locate(call.path or ".")
        run = ScriptRun(self.machine, assume_success, named_paths=[path])
        try:
            self._run_file_tool(call, run, self.machine.path(call.path or "."), self._entry(path))
        except WriteRefused as refused:
            run.output = f"Error: [Errno {ERROR_NUMBERS[refused.reason]}] {refused.reason}"
            if refused.reason != NO_SPACE:
                run.output += f": '{posixpath.normpath(refused.folder or call.path)}'"
            run.status = 1
        except Unsure:
            run.output = None
            run.changed = call.kind not in ("read", "look")
            run.machine = replace(self.machine, files=self.machine.files.forget([path] if run.changed else []))
        return run

    def _entry(self, path: str) -> str | FileKind | None:
        """Looks a path up. A file that this episode cannot have changed has the content that the recordings read."""
        files = self.machine.files
        if files.get(path) is None and path not in files.entries and not self._unseen_files_may_differ:
            return self.recorded_facts.fork().recall("file", digest(self.start, path)).get("content")
        return files.get(path)

    def _run_file_tool(self, call: SweCall, run: ScriptRun, path: str, entry: str | FileKind | None) -> None:
        if call.kind in ("read", "edit") and entry is FileKind.ABSENT:
            run.output = NO_SUCH_FILE.format(path=call.path)
            run.status = 1
        elif call.kind == "read" and isinstance(entry, str):
            run.output = entry
        elif call.kind == "read":
            run.output = None
            run.unknown_files = [path]
        elif call.kind == "write":
            if run.machine.files.get(posixpath.dirname(path)) is not FileKind.FOLDER:
                run.make_folder(posixpath.dirname(call.path) or ".", parents=True)
            run.write(path, call.text)
        elif call.kind == "edit" and isinstance(entry, str) and entry.count(call.old) != 1:
            run.output = NOT_ONCE.format(count=entry.count(call.old), path=call.path)
            run.status = 1
        elif call.kind == "edit" and isinstance(entry, str):
            if path not in run.machine.files.suspect:
                run.assume_success = True
            run.write(path, entry.replace(call.old, call.text))
        else:
            raise Unsure

    def compute_reply(self, action: Action) -> Observation | None:
        run = self.run(action)
        call = classify(action)
        frame = self.spec.frames.get(frame_name(action))
        if run.output is None or (frame is None and not run.hit_condition):
            return None
        if run.waits:
            return Observation(run.output + TIMED_OUT, is_error=True, source="code")
        if run.status:
            ending = f"[exit code {run.status}]" if call.kind == "shell" else ""
            return Observation(run.output + ending, is_error=True, source="code")
        return Observation(
            add_frame(frame or Frame(), call.path, run.output), source="code" if run.changed else "state"
        )

    def commit_unanswered(self, action: Action) -> None:
        if self.run(action).changed and classify(action).kind in ("shell", "other"):
            self._unseen_files_may_differ = True
        super().commit_unanswered(action)

    def note(self, action: Action, observation: Observation) -> None:
        call = classify(action)
        frame = self.spec.frames.get(frame_name(action))
        output = strip_frame(frame, call.path, observation.text) if frame and not observation.is_error else None
        run = expected = self.run(action)
        if expected.output is None:
            if not observation.is_error and (output == "" or call.kind in ("write", "edit")):
                run = self.run(action, assume_success=True)
        else:
            is_status_wrong = bool(expected.status or expected.waits) != observation.is_error
            is_output_wrong = call.kind == "shell" and output not in (None, expected.output)
            if is_status_wrong or is_output_wrong:
                # The files that the call named are not as they were thought to be.
                files = self.machine.files.forget(expected.named_paths)
                run = ScriptRun(replace(self.machine, files=files), output=None, changed=True)
        if call.kind == "read" and output is not None:
            path = run.named_paths[0] if run.named_paths else ""
            if path not in self.machine.files.entries and not self._unseen_files_may_differ:
                self.recorded_facts.witness("file", digest(self.start, path), {"content": output})
            # Treating the file as unknown makes `adopt_run` store the content that was read.
            run = ScriptRun(
                self.machine, output=None, unknown_files=expected.named_paths, named_paths=expected.named_paths
            )
        if run.changed and call.kind in ("shell", "other"):
            self._unseen_files_may_differ = True
        self.adopt_run(action, observation, run, output)


def frame_name(action: Action) -> str:
    """Returns the action's key in `ShellSpec.frames`. One tool may read, write and edit, with a wording for each."""
    return f"{action.name} {classify(action).kind}"
