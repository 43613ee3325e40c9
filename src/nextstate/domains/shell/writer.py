"""Writes to the known files as the system would allow them, for programs and file tools alike."""

import posixpath
from dataclasses import dataclass, replace

from nextstate.domains.shell.conditions import (
    NO_SPACE,
    NOT_FOUND,
    PAGE,
    Conditions,
    pages,
)
from nextstate.domains.shell.files import FileKind, Files, is_within
from nextstate.domains.shell.machine import Machine, Unsure


class Refused(Exception):
    """The system refused a write. It holds the system's reason, and the path where that is not the one named."""


@dataclass
class FileWriter:
    machine: Machine
    trusting: bool = False
    """The run is known to have printed no error, so writes of unknown outcome did succeed."""
    changed: bool = False
    hindered: bool = False
    """A condition had a say, so no recording shows this run."""

    def _set(self, files: Files, conditions: Conditions | None = None) -> None:
        self.machine = replace(self.machine, files=files, conditions=conditions or self.machine.conditions)
        self.changed = True

    def _obstacle(self, path: str) -> str | None:
        reason = self.machine.conditions.obstacle(path)
        self.hindered |= reason is not None
        return reason

    def permit(self, path: str) -> None:
        """Raises `Refused` where this file cannot be opened for writing."""
        files, parent = self.machine.files, posixpath.dirname(path)
        if files.get(parent) is FileKind.ABSENT:
            raise Refused(NOT_FOUND)
        if reason := self._obstacle(parent if files.get(path) is FileKind.ABSENT else path):
            if files.is_file(parent) or files.get(path) is FileKind.FOLDER:
                raise Unsure
            raise Refused(reason)

    def _writable(self, path: str) -> None:
        files, parent, own = self.machine.files, posixpath.dirname(path), self.machine.own
        is_ours = own is not None and is_within(parent, own)
        is_there = (files.get(parent) is FileKind.FOLDER or parent == own) and not files.may_be_folder(path)
        is_sure = self.trusting or (is_ours and is_there and not files.suspect & {path, parent})
        if files.get(path) is FileKind.FOLDER or files.is_linked(path) or not is_sure:
            raise Unsure

    def write(self, name: str, content: str | None, *, append: bool = False) -> None:
        """On a full disk it keeps as much as fits, and then raises `Refused`."""
        if (path := self.machine.path(name)) == "/dev/null":
            return
        self.permit(path)
        files, conditions = self.machine.files, self.machine.conditions
        old = files.get(path)
        kept = old if append and isinstance(old, str) else ""
        whole = stored = kept + (content or "")
        if disk := conditions.disk_at(path):
            self.hindered |= content is None
            held = pages(kept if append else old)
            if pages(whole) > disk.free + held:
                stored = whole.encode(errors="replace")[: (disk.free + held) * PAGE].decode(errors="ignore")
            conditions = conditions.freeing(path, held - pages(stored))
        if stored == whole or old is FileKind.FOLDER:
            self._writable(path)
        is_known = content is not None and (not append or isinstance(old, str) or old is FileKind.ABSENT)
        conditions = conditions.with_mode(path, writable=True) if old is FileKind.ABSENT else conditions
        self._set(files.put(path, stored if is_known else FileKind.FILE), conditions)
        if stored != whole:
            self.hindered = True
            raise Refused(NO_SPACE)

    def make_folder(self, name: str, *, parents: bool) -> None:
        entry = self.machine.files.get(path := self.machine.path(name))
        parent = posixpath.dirname(path)
        if parents and entry is FileKind.FOLDER:
            return
        if self.machine.files.get(parent) is FileKind.ABSENT:
            if not parents:
                raise Refused(NOT_FOUND, name)
            self.make_folder(posixpath.dirname(name) or parent, parents=True)
        if entry in (None, FileKind.ABSENT) and (reason := self._obstacle(parent)):
            raise Refused(reason, name)
        if entry is not FileKind.ABSENT and not (
            entry is None and (self.trusting or (parents and path not in self.machine.files.entries))
        ):
            raise Unsure
        self._writable(path)
        files, conditions = self.machine.files, self.machine.conditions
        if entry is FileKind.ABSENT or not parents:
            self._set(files.make_folder(path), conditions.with_mode(path, writable=True, recursive=True))
        else:
            self._set(files.put(path, FileKind.FOLDER))
