"""The state and outcome of running one script or file tool, and the writes that it can make."""

import posixpath
from dataclasses import dataclass, field, replace

from nextstate.domains.shell.conditions import NO_SPACE, NOT_FOUND, PAGE, Conditions, pages
from nextstate.domains.shell.files import FileKind, Files, is_within
from nextstate.domains.shell.machine import Machine, Unsure


class WriteRefused(Exception):
    """The system refused a write. `folder` names the folder that could not be made, if that was the write."""

    def __init__(self, reason: str, folder: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.folder = folder


@dataclass
class ScriptRun:
    """The functions in `script`, `programs` and `invalidation` fill this in, and the trackers read it."""

    machine: Machine
    """The machine after the commands so far."""
    assume_success: bool = False
    """The real run is known to have printed no error, so writes of unknown outcome did succeed."""
    on_terminal: bool = False
    may_ask: bool = False
    """Programs may ask before they act, as they do on a terminal."""

    output: str | None = ""
    """What has been printed, or None once that is not known."""
    status: int = 0
    waits: bool = False
    """The last command has not ended: it hangs, or `output` ends with its question."""
    changed: bool = False
    """The run may have changed the machine."""
    hit_condition: bool = False
    """A condition such as a full disk affected the run, so no recording shows its outcome."""
    repeatable: bool = True
    """The run prints the same whenever the state is the same, unlike `date` or `echo $?`."""
    named_paths: list[str] = field(default_factory=list)
    """Every argument and redirection target, read as a path."""
    unknown_files: list[str] = field(default_factory=list)
    """The files that the run printed, and whose content is not known."""
    opaque_commands: list[str] = field(default_factory=list)
    """The commands that may have changed anything, named as in `ShellSpec.harmless`."""

    def print(self, text: str) -> None:
        if self.output is not None:
            self.output += text

    def update(self, files: Files, conditions: Conditions | None = None) -> None:
        self.machine = replace(self.machine, files=files, conditions=conditions or self.machine.conditions)
        self.changed = True

    def obstacle(self, path: str) -> str | None:
        """Returns the error with which a condition stops changes to the path, and notes that the run met it."""
        reason = self.machine.conditions.obstacle(path)
        if reason is not None:
            self.hit_condition = True
        return reason

    def check_can_open(self, path: str) -> None:
        """Raises `WriteRefused` if the file is known not to open for writing."""
        files = self.machine.files
        parent = posixpath.dirname(path)
        if files.get(parent) is FileKind.ABSENT:
            raise WriteRefused(NOT_FOUND)
        if reason := self.obstacle(parent if files.get(path) is FileKind.ABSENT else path):
            if files.is_file(parent) or files.get(path) is FileKind.FOLDER:
                raise Unsure
            raise WriteRefused(reason)

    def require_sure_write(self, path: str) -> None:
        """Raises `Unsure` unless a write to the path is known to succeed."""
        files = self.machine.files
        if files.get(path) is FileKind.FOLDER or files.is_linked(path):
            raise Unsure
        if self.assume_success:
            return
        parent = posixpath.dirname(path)
        writable_folder = self.machine.writable_folder
        is_permitted = writable_folder is not None and is_within(parent, writable_folder)
        parent_exists = files.get(parent) is FileKind.FOLDER or parent == writable_folder
        if not is_permitted or not parent_exists or files.may_be_folder(path) or files.suspect & {path, parent}:
            raise Unsure

    def write(self, name: str, content: str | None, *, append: bool = False) -> None:
        """Writes a file, whose content is None if unknown. A full disk keeps what fits, and raises `WriteRefused`."""
        path = self.machine.path(name)
        if path == "/dev/null":
            return
        self.check_can_open(path)
        files, conditions = self.machine.files, self.machine.conditions
        old = files.get(path)
        kept = old if append and isinstance(old, str) else ""
        whole = stored = kept + (content or "")
        if disk := conditions.disk_at(path):
            if content is None:
                self.hit_condition = True
            old_pages = pages(kept if append else old)
            available = disk.free + old_pages
            if pages(whole) > available:
                stored = whole.encode(errors="replace")[: available * PAGE].decode(errors="ignore")
            conditions = conditions.freeing(path, old_pages - pages(stored))
        if stored == whole or old is FileKind.FOLDER:
            self.require_sure_write(path)
        if old is FileKind.ABSENT:
            conditions = conditions.with_mode(path, writable=True)
        is_known = content is not None and (not append or isinstance(old, str) or old is FileKind.ABSENT)
        self.update(files.put(path, stored if is_known else FileKind.FILE), conditions)
        if stored != whole:
            self.hit_condition = True
            raise WriteRefused(NO_SPACE)

    def make_folder(self, name: str, *, parents: bool) -> None:
        """Makes a folder as `mkdir` does, or with `parents` as `mkdir -p` does."""
        path = self.machine.path(name)
        entry = self.machine.files.get(path)
        parent = posixpath.dirname(path)
        if parents and entry is FileKind.FOLDER:
            return
        if self.machine.files.get(parent) is FileKind.ABSENT:
            if not parents:
                raise WriteRefused(NOT_FOUND, name)
            self.make_folder(posixpath.dirname(name) or parent, parents=True)
        if entry not in (None, FileKind.ABSENT):
            raise Unsure
        if reason := self.obstacle(parent):
            raise WriteRefused(reason, name)
        files, conditions = self.machine.files, self.machine.conditions
        # Something unknown may be in the way, but `mkdir -p` is taken to succeed on a path that was never seen.
        if entry is None and not self.assume_success and (not parents or path in files.entries):
            raise Unsure
        self.require_sure_write(path)
        if entry is FileKind.ABSENT or not parents:
            self.update(files.make_folder(path), conditions.with_mode(path, writable=True, recursive=True))
        else:
            self.update(files.put(path, FileKind.FOLDER))  # It may have existed, so its content is not known.
