"""A coding agent's tools, known by their arguments whatever they are called."""

import posixpath
import re
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from nextstate.core.types import Action, Observation
from nextstate.core.values import digest
from nextstate.domains.shell.conditions import ERROR_NUMBERS, NO_SPACE
from nextstate.domains.shell.files import FileKind
from nextstate.domains.shell.machine import Unsure
from nextstate.domains.shell.run import ScriptRun
from nextstate.domains.shell.tracker import Frame, ShellTracker
from nextstate.domains.shell.writer import Refused

_SPELLINGS = {
    "path": ("path", "file_path", "filePath", "filename"),
    "content": ("content", "file_text", "contents"),
    "old": ("old_string", "oldString", "old_str"),
    "new": ("new_string", "newString", "new_str"),
}
_SEARCHES = ("pattern", "query", "glob", "regex")
_PLANNING = ("todos", "thought", "url")
NUMBERED = re.compile(r"( *)(\d+)(\t|\u2192|: |\| )")
WORKING_DIRECTORY = re.compile(r"Working directory: (/\S*)")
NO_SUCH_FILE = "Error: no such file: {path}"
TIMED_OUT = "[stopped after 120 seconds]"
NOT_ONCE = "Error: old_string occurs {count} times in {path}, and must occur once"


class SweCall(NamedTuple):
    kind: Literal["read", "write", "edit", "shell", "look", "other"]
    path: str = ""
    text: str = ""
    old: str = ""


def classify(action: Action) -> SweCall:
    given = action.arguments
    found = {
        role: next((given[n] for n in names if isinstance(given.get(n), str)), None)
        for role, names in _SPELLINGS.items()
    }
    path, command = found["path"], given.get("command")
    if path and found["old"] is not None:
        is_plain = found["old"] and not (given.get("replace_all") or given.get("replaceAll"))
        return SweCall("edit", path, found["new"] or "", found["old"]) if is_plain else SweCall("other", path)
    if path and found["content"] is not None:
        return SweCall("write", path, found["content"])
    if any(key in given for key in (*_SEARCHES, *_PLANNING)):
        return SweCall("look", path or "")
    if path and (command == "view" or re.search("read|view|open|cat", action.name, re.I)):
        return SweCall("read" if len(given) == 1 + (command == "view") else "look", path)
    return SweCall("shell", text=command) if isinstance(command, str) and not path else SweCall("other", path or "")


def framed(frame: Frame, path: str, body: str) -> str:
    if frame.numbering:
        width = re.fullmatch(r"\{:>(\d)\}(.*)", frame.numbering, re.S)
        lines = enumerate(body.removesuffix("\n").split("\n"), 1)
        body = "\n".join(f"{str(n).rjust(int(width[1]))}{width[2]}{line}" for n, line in lines) if width else body
    return frame.before.replace("{path}", path) + body + frame.after.replace("{path}", path)


def unframed(frame: Frame, path: str, text: str) -> str | None:
    before, after = (part.replace("{path}", path) for part in (frame.before, frame.after))
    if (
        not (text.startswith(before) and text.endswith(after))
        or len(text) < len(before + after)
        or "[output cut" in text
    ):
        return None
    body = text[len(before) : len(text) - len(after)]
    if not frame.numbering:
        return body
    lines = [(NUMBERED.match(line), line) for line in body.split("\n")]
    is_whole = all(number and int(number[2]) == at for at, (number, _) in enumerate(lines, 1))
    return "".join(line[number.end() :] + "\n" for number, line in lines if number) if is_whole else None


@dataclass
class SweTracker(ShellTracker):
    _lost_track: bool = False
    """A command may have changed files that have no entry."""

    def __post_init__(self) -> None:
        super().__post_init__()
        root = found[1] if (found := WORKING_DIRECTORY.match(self.start)) else self.spec.root
        self.begin_in(root, None)

    def run(self, action: Action, *, trusting: bool = False) -> ScriptRun:
        call, run = classify(action), ScriptRun(self.machine, trusting)
        if call.kind == "shell" or (call.kind == "other" and not call.path):
            run.script(call.text if call.kind == "shell" else "(")
            # Each call starts a new shell.
            run.machine = replace(self.machine, files=run.machine.files, conditions=run.machine.conditions)
            return run
        path = self.machine.locate(call.path or ".")
        run.named, entry = [path], self._entry(path)
        try:
            self._file_tool(call, run, self.machine.path(call.path or "."), entry)
        except Refused as refused:
            reason, *folder = refused.args
            named = "" if reason == NO_SPACE else f": '{posixpath.normpath(folder[0] if folder else call.path)}'"
            run.output, run.status = f"Error: [Errno {ERROR_NUMBERS[reason]}] {reason}{named}", 1
        except Unsure:
            run.output, run.changed = None, call.kind not in ("read", "look")
            run.machine = replace(self.machine, files=self.machine.files.forget([path] * run.changed))
        return run

    def _entry(self, path: str) -> str | FileKind | None:
        """A file that this episode cannot have changed is as the recordings read it."""
        files = self.machine.files
        if files.get(path) is None and path not in files.entries and not self._lost_track:
            return self.recorded_facts.fork().recall("file", digest(self.start, path)).get("content")
        return files.get(path)

    def _file_tool(self, call: SweCall, run: ScriptRun, path: str, entry: str | FileKind | None) -> None:
        if call.kind in ("read", "edit") and entry is FileKind.ABSENT:
            run.output, run.status = NO_SUCH_FILE.format(path=call.path), 1
        elif call.kind == "read":
            run.output = entry if isinstance(entry, str) else None
            run.unread = [path] * (run.output is None)
        elif call.kind == "write":
            if run.machine.files.get(posixpath.dirname(path)) is not FileKind.FOLDER:
                run.make_folder(posixpath.dirname(call.path) or ".", parents=True)
            run.write(path, call.text)
        elif call.kind == "edit" and isinstance(entry, str) and entry.count(call.old) != 1:
            run.output, run.status = NOT_ONCE.format(count=entry.count(call.old), path=call.path), 1
        elif call.kind == "edit" and isinstance(entry, str):
            run.trusting |= path not in run.machine.files.suspect
            run.write(path, entry.replace(call.old, call.text))
        else:
            raise Unsure

    def by_code(self, action: Action) -> Observation | None:
        run, call, frame = self.run(action), classify(action), self.spec.frames.get(frame_name(action))
        if run.output is None or (frame is None and not run.hindered):
            return None
        if run.status or run.waits:
            ending = TIMED_OUT if run.waits else f"[exit code {run.status}]" * (call.kind == "shell")
            return Observation(run.output + ending, is_error=True, source="code")
        frame = frame or Frame()
        return Observation(framed(frame, call.path, run.output), source="code" if run.changed else "state")

    def commit_unanswered(self, action: Action) -> None:
        self._lost_track |= self.run(action).changed and classify(action).kind in ("shell", "other")
        super().commit_unanswered(action)

    def note(self, action: Action, observation: Observation) -> None:
        call, frame, expected = classify(action), self.spec.frames.get(frame_name(action)), self.run(action)
        output = unframed(frame, call.path, observation.text) if frame and not observation.is_error else None
        worked = not observation.is_error and (output == "" or call.kind in ("write", "edit"))
        run = self.run(action, trusting=True) if expected.output is None and worked else expected
        if expected.output is not None and (
            bool(expected.status or expected.waits) != observation.is_error
            or (call.kind == "shell" and output not in (None, expected.output))
        ):
            run = ScriptRun(
                replace(self.machine, files=self.machine.files.forget(expected.named)), output=None, changed=True
            )
        if call.kind == "read" and output is not None:
            if (path := run.named[0] if run.named else "") not in self.machine.files.entries and not self._lost_track:
                self.recorded_facts.witness("file", digest(self.start, path), {"content": output})
            run = ScriptRun(self.machine, output=None, unread=expected.named, named=expected.named)
        self._lost_track |= run.changed and call.kind in ("shell", "other")
        self.settle(action, observation, run, output)


def frame_name(action: Action) -> str:
    """One tool may read, write and edit, with a wording for each."""
    return f"{action.name} {classify(action).kind}"
