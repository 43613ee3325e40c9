"""A machine in trouble. Errors are worded as Linux, bash and the GNU tools word them."""

import math
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from nextstate.core.faults import Fault
from nextstate.domains.shell.files import Entry, FileKind, Files, is_within

NO_SPACE, READ_ONLY, DENIED = "No space left on device", "Read-only file system", "Permission denied"
NOT_FOUND = "No such file or directory"
ERROR_NUMBERS = {NOT_FOUND: 2, NO_SPACE: 28, READ_ONLY: 30, DENIED: 13}
PAGE = 4096
RESERVED_PAGES = 256
"""Taken by what the user cannot see or delete, so that even an empty disk has a size."""
UNKNOWN_PAGES = 256
"""What a file of unknown size is taken to free."""


def pages(entry: Entry) -> int:
    if isinstance(entry, str):
        return math.ceil(len(entry.encode(errors="replace")) / PAGE)
    return UNKNOWN_PAGES if entry is FileKind.FILE else 0


def pages_within(files: Files, folder: str) -> int:
    return sum(pages(entry) for path, entry in files.entries.items() if is_within(path, folder))


def path_of(rule: Fault, root: str) -> str:
    """A rule's path is relative to the folder that the episode starts in."""
    return posixpath.normpath("/" + posixpath.join(root, (rule.path or ".").removeprefix("~/")).lstrip("/"))


class Disk(NamedTuple):
    """Sizes are in pages."""

    mount: str
    size: int
    free: int

    def report(self, *, human: bool) -> str:
        """What `df` prints."""
        used = self.size - self.free
        amounts = [_human(n * PAGE) if human else str(n * PAGE // 1024) for n in (self.size, used, self.free)]
        headings = ["Size", "Used", "Avail"] if human else ["1K-blocks", "Used", "Available"]
        widths = [max(5, *map(len, column)) for column in zip(headings, amounts, strict=True)]
        rows = [
            ("Filesystem", headings, "Use%", "Mounted on"),
            ("tmpfs", amounts, f"{math.ceil(100 * used / self.size)}%", self.mount),
        ]
        return "".join(
            f"{name:14} {' '.join(map(str.rjust, cells, widths))} {share:>4} {mount}\n"
            for name, cells, share, mount in rows
        )


def _human(size: float) -> str:
    for unit in "KMGT" if size else "":
        if (size := size / 1024) < 1024:
            tenths = math.ceil(size * 10) / 10
            return f"{tenths:.1f}{unit}" if tenths < 10 else f"{math.ceil(size)}{unit}"
    return f"{size:.0f}"


class Mode(NamedTuple):
    path: str
    recursive: bool
    writable: bool


@dataclass(frozen=True)
class Conditions:
    rules: tuple[Fault, ...] = ()
    disk: Disk | None = None
    read_only: tuple[str, ...] = ()
    modes: tuple[Mode, ...] = ()
    """Later ones overrule earlier ones."""
    installed: frozenset[str] = frozenset()

    def changed_to(self, rules: Sequence[Fault], files: Files, root: str) -> Self:
        """What the agent did about a condition that goes on, such as freeing space, is kept."""
        old, new = (
            {kind: [rule for rule in given if rule.kind == kind] for kind in ("low_disk", "permission_denied")}
            for given in (self.rules, rules)
        )
        disk, modes = self.disk, self.modes
        if new["low_disk"] != old["low_disk"]:
            disk = _disk(new["low_disk"][-1], files, root) if new["low_disk"] else None
        if (locks := new["permission_denied"]) != old["permission_denied"]:
            modes = tuple(Mode(path_of(rule, root), recursive=True, writable=False) for rule in locks)
        read_only = tuple(path_of(rule, root) for rule in rules if rule.kind == "read_only")
        return replace(self, rules=tuple(rules), disk=disk, read_only=read_only, modes=modes)

    def disk_at(self, path: str) -> Disk | None:
        return self.disk if self.disk and is_within(path, self.disk.mount) else None

    def freeing(self, path: str, count: int) -> Self:
        if not (disk := self.disk_at(path)):
            return self
        return replace(self, disk=disk._replace(free=min(disk.free + count, disk.size)))

    def is_read_only(self, path: str) -> bool:
        return any(is_within(path, mount) for mount in self.read_only)

    def is_locked(self, path: str) -> bool:
        applying = (
            mode for mode in self.modes[::-1] if path == mode.path or (mode.recursive and is_within(path, mode.path))
        )
        return not next((mode.writable for mode in applying), True)

    def with_mode(self, path: str, *, writable: bool, recursive: bool = False) -> Self:
        return replace(self, modes=(*self.modes, Mode(path, recursive, writable))) if self.modes else self

    def obstacle(self, path: str) -> str | None:
        """Why this file's content, or this folder's list of names, cannot be changed."""
        return READ_ONLY if self.is_read_only(path) else DENIED if self.is_locked(path) else None


def _disk(rule: Fault, files: Files, root: str) -> Disk:
    mount, free = path_of(rule, root), (rule.free or 0) // PAGE
    return Disk(mount, RESERVED_PAGES + pages_within(files, mount) + free, free)
