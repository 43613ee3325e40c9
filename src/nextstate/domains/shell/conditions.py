"""Conditions of the file system: a full disk, a read-only mount and missing permissions.

Errors are worded as Linux, bash and the GNU tools word them.
"""

import errno
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from nextstate.core.faults import Fault
from nextstate.domains.shell.files import File, Folder, Node, absolute, is_within

NO_SPACE = "No space left on device"
READ_ONLY = "Read-only file system"
DENIED = "Permission denied"
PAGE = 4096
RESERVED_PAGES = 256
"""The pages that the user cannot see or free, so that even an empty disk has a size."""
UNKNOWN_PAGES = 256
"""The size that a file of unknown content is assumed to have."""


def pages(node: Node) -> int:
    """Returns how many pages of the disk a file or a folder takes."""
    if isinstance(node, Folder):
        return sum(map(pages, node.children.values()))
    if not isinstance(node, File):
        return 0
    return UNKNOWN_PAGES if node.size is None else math.ceil(node.size / PAGE)


def path_of(rule: Fault, root: str) -> str:
    """Returns a rule's path, which is given relative to `root`, as an absolute one."""
    return absolute(root, (rule.path or ".").removeprefix("~/"))


class Disk(NamedTuple):
    """The disk of a `low_disk` condition. Sizes are in pages."""

    mount: str
    size: int
    free: int

    def report(self, *, human: bool) -> str:
        """Returns what `df` prints, or with `human` what `df -h` prints."""
        used = self.size - self.free
        amounts = [human_size(n * PAGE) if human else str(n * PAGE // 1024) for n in (self.size, used, self.free)]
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


def human_size(size: float) -> str:
    """Writes a number of bytes as `df -h` and `ls -h` do, which round up."""
    if size < 1024:
        return f"{size:.0f}"
    for unit in "KMGT":
        size /= 1024
        if size < 1024:
            rounded = math.ceil(size * 10) / 10
            return f"{rounded:.1f}{unit}" if rounded < 10 else f"{math.ceil(size)}{unit}"
    return f"{size:.0f}"


class Mode(NamedTuple):
    path: str
    recursive: bool
    writable: bool


@dataclass(frozen=True)
class Conditions:
    """The condition rules that hold on a machine, and the state that they and the agent have led to."""

    rules: tuple[Fault, ...] = ()
    disk: Disk | None = None
    read_only: tuple[str, ...] = ()
    modes: tuple[Mode, ...] = ()
    """Write permissions, tracked only under `permission_denied`. Later ones overrule earlier ones."""
    installed: frozenset[str] = frozenset()
    """What the agent has installed, which `missing_command` then no longer affects."""

    def changed_to(self, rules: Sequence[Fault], files: Folder, root: str) -> Self:
        """Replaces the rules. What the agent did about a condition that still holds, such as freeing space, is kept."""
        disk, modes = self.disk, self.modes
        disk_rules = _of_kind(rules, "low_disk")
        if disk_rules != _of_kind(self.rules, "low_disk"):
            disk = _disk(disk_rules[-1], files, root) if disk_rules else None
        permission_rules = _of_kind(rules, "permission_denied")
        if permission_rules != _of_kind(self.rules, "permission_denied"):
            modes = tuple(Mode(path_of(rule, root), recursive=True, writable=False) for rule in permission_rules)
        read_only = tuple(path_of(rule, root) for rule in _of_kind(rules, "read_only"))
        return replace(self, rules=tuple(rules), disk=disk, read_only=read_only, modes=modes)

    def disk_at(self, path: str) -> Disk | None:
        return self.disk if self.disk and is_within(path, self.disk.mount) else None

    def freeing(self, path: str, count: int) -> Self:
        """Returns the conditions with `count` more free pages on the path's disk. A negative count uses them up."""
        if not (disk := self.disk_at(path)):
            return self
        return replace(self, disk=disk._replace(free=max(0, min(disk.free + count, disk.size))))

    def is_read_only(self, path: str) -> bool:
        return any(is_within(path, mount) for mount in self.read_only)

    def is_locked(self, path: str) -> bool:
        """Whether the path lacks write permission."""
        for mode in reversed(self.modes):
            if path == mode.path or (mode.recursive and is_within(path, mode.path)):
                return not mode.writable
        return False

    def with_mode(self, path: str, *, writable: bool, recursive: bool = False) -> Self:
        return replace(self, modes=(*self.modes, Mode(path, recursive, writable))) if self.modes else self

    def obstacle(self, path: str) -> int | None:
        """Returns the `errno` with which a change to this file, or to this folder's list of names, fails."""
        if self.is_read_only(path):
            return errno.EROFS
        return errno.EACCES if self.is_locked(path) else None

    def has_obstacle_within(self, folder: str) -> bool:
        places = [*self.read_only, *(mode.path for mode in self.modes)]
        return any(self.obstacle(path) for path in [folder, *places] if is_within(path, folder))

    def may_hinder(self, paths: Sequence[str]) -> bool:
        """Whether a condition may get in the way of a program that writes to one of these paths."""
        return any(self.disk_at(path) or self.obstacle(path) for path in paths)


def _of_kind(rules: Sequence[Fault], kind: str) -> list[Fault]:
    return [rule for rule in rules if rule.kind == kind]


def _disk(rule: Fault, files: Folder, root: str) -> Disk:
    mount = path_of(rule, root)
    free = (rule.free or 0) // PAGE
    return Disk(mount, RESERVED_PAGES + pages(files.get(mount)) + free, free)
