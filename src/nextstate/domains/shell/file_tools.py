"""The file tools."""

import posixpath
import re
from dataclasses import replace

from nextstate.domains.shell.attempt import UNKNOWN_TEXT, Attempt
from nextstate.domains.shell.calls import SweCall
from nextstate.domains.shell.disk import Disk
from nextstate.domains.shell.programs import after_anything
from nextstate.domains.shell.spec import Frame

NUMBERED = re.compile(r"( *)(\d+)(\t|\u2192|: |\| )")
NO_SUCH_FILE = "Error: no such file: {path}"
NOT_ONCE = "Error: old_string occurs {count} times in {path}, and must occur once"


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


def use_file_tool(attempt: Attempt, call: SweCall) -> None:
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
