"""The file operations of the interpreter and of the file tools, on what an attempt knows.

Each fails as Linux would, and obeys the conditions. Where it needs something unknown, it notes a doubt or a gap.
"""

import errno
import posixpath
import re
import shlex
from dataclasses import dataclass, field, replace

from nextstate.domains.shell.bash.attempt import UNKNOWN_TEXT, Attempt, Doubt, PathGap, Question
from nextstate.domains.shell.bash.mount import Status, os_error
from nextstate.domains.shell.bash.placement import placement_of, without_streams
from nextstate.domains.shell.bash.unlisted import listed_with_extras, unlisted_node
from nextstate.domains.shell.conditions import PAGE, pages
from nextstate.domains.shell.files import (
    ABSENT,
    Absent,
    File,
    Folder,
    Link,
    Node,
    Unknown,
    is_within,
    last_known,
    with_folder,
)

PROGRAM_FOLDER = "/.programs"
"""The only folder on the interpreter's PATH. Every name is in it, as a script that calls `RUN_PROGRAM`."""
RUN_PROGRAM = "__program"
FILE_MODE, FOLDER_MODE, EXECUTABLE_MODE = 0o644, 0o755, 0o755
_HAS_SUFFIX = re.compile(r"\w\.[A-Za-z]\w+$")

Known = File | Link | Folder | Absent


@dataclass
class Disk:
    attempt: Attempt
    read_by_shell: list[bytes] = field(default_factory=list)
    """The files that the shell itself has read, which may be scripts."""
    read_too_early: set[str] = field(default_factory=set)
    """What was looked at by a command that may have a redirection. bash opens that first, and bashkit afterwards."""
    hints: dict[str, type[File | Folder] | None] = field(default_factory=dict)
    last_call_had_effect: bool = False
    """The last call may have a redirection, and it changed a file."""
    is_spoiled: bool = False
    """bashkit has done something that bash would not have, as by opening a redirection late."""

    @property
    def code(self) -> str:
        """The script, and those that it may have run."""
        scripts = [script.decode(errors="replace") for script in self.read_by_shell]
        return "\n".join([without_streams(self.attempt.script), *scripts])

    @property
    def files(self) -> Folder:
        return self.attempt.machine.files

    def node(self, path: str) -> Known:
        """Returns what is at a path that has no link in it. If that is unknown, the attempt makes an assumption."""
        if (special := self._special(path)) is not None:
            return special
        node = self.files.get(path)
        node = self._assume(path) if isinstance(node, Unknown) else node
        if node is ABSENT and self.attempt.tool and self._may_be_redirected():
            self.read_too_early.add(path)
        return node

    def _special(self, path: str) -> Known | None:
        if path in self.attempt.streams:
            return File(self.attempt.streams[path], FILE_MODE)
        if path == "/dev/null":
            return File(b"", 0o666)
        if is_within(path, PROGRAM_FOLDER):
            name = posixpath.basename(path)
            script = f'{RUN_PROGRAM} {shlex.quote(name)} "$@"\n'.encode()
            # `source` looks on the PATH before it looks in the working directory.
            is_nearby = isinstance(self.files.get(self.attempt.machine.locate(name)), File) and "." in name
            return ABSENT if is_nearby else File(script, EXECUTABLE_MODE)
        return unlisted_node(self.attempt, path)

    def _assume(self, path: str) -> Known:
        """Picks what an unknown path is. The tree then says so, in case a real reply bears the attempt out."""
        attempt = self.attempt
        above = posixpath.dirname(path)
        while isinstance(self.files.get(above), Unknown):
            if self._hint(above) is File and attempt.assumes(Doubt.IS_FILE, above):
                self._update(self.files.put(above, File()))
                return ABSENT
            above = posixpath.dirname(above)
        hint = self._hint(path)
        if attempt.assumes(Doubt.IS_FILE, path):
            self._update(self.files.put(path, File()))
            return File()
        is_taken_for_file = attempt.tool is not None and hint is File
        if not is_taken_for_file and attempt.assumes(Doubt.IS_FOLDER, path):
            self._update(with_folder(self.files, path))
            return self.node(path)
        if isinstance(self.files.get(posixpath.dirname(path)), Folder):
            self._update(self.files.put(path, ABSENT))
        return ABSENT

    def _hint(self, path: str) -> type[File | Folder] | None:
        """Returns what an unknown path is likely to be if it exists: what it last was, or what its name suggests."""
        if path not in self.hints:
            node = last_known(self.files.get(path))
            is_file = isinstance(node, File) or _HAS_SUFFIX.search(path)
            self.hints[path] = Folder if isinstance(node, Folder) else File if is_file else None
        return self.hints[path]

    def existing(self, path: str) -> File | Link | Folder:
        node = self.node(path)
        if isinstance(node, Absent):
            raise os_error(errno.ENOTDIR if self._is_through_file(path) else errno.ENOENT)
        return node

    def _is_through_file(self, path: str) -> bool:
        parent = posixpath.dirname(path)
        above = self.files.get(parent)
        return isinstance(above, File) or (above is ABSENT and self._is_through_file(parent))

    def _miss(self, path: str) -> OSError:
        self.attempt.gaps.append(PathGap(path))
        return os_error(errno.EIO)

    def note_look(self, path: str) -> None:
        self.attempt.looked_at.add(path)
        if self._may_be_redirected():
            self.read_too_early.add(path)

    def _may_be_redirected(self) -> bool:
        tool = self.attempt.tool
        return tool is None or not placement_of(tool.name, self.attempt.script).is_shown

    def exists(self, path: str) -> bool:
        return self.node(self.files.resolve(path, follows_last=False)) is not ABSENT

    def status(self, path: str) -> Status:
        path = self.files.resolve(path, follows_last=False)
        node = self.existing(path)
        if isinstance(node, File) and self.attempt.tool is None:
            # The shell's own tests may ask for the size or the mode. A tool's options that would are not followed.
            if node.size is None and self.attempt.assumes(Doubt.IS_EMPTY, path):
                node = replace(node, content=b"")
            if node.mode is None and self.attempt.assumes(Doubt.DETAILS):
                node = replace(node, mode=EXECUTABLE_MODE)
            if node.mode is not None and not node.mode & 0o100 and self.attempt.machine.user != "root":
                # bashkit accepts anyone's permission to execute, and Linux only the owner's.
                node = replace(node, mode=node.mode & ~0o011)
        return _status_of(node)

    def read(self, path: str) -> bytes:
        path = self.files.resolve(path)
        node = self.existing(path)
        self.note_look(path)
        if not isinstance(node, File):
            raise os_error(errno.EISDIR if isinstance(node, Folder) else errno.ELOOP)
        if node.content is None:
            raise self._miss(path)
        if self.attempt.tool is None and not is_within(path, PROGRAM_FOLDER):
            self.read_by_shell.append(node.content)
        return node.content

    def read_link(self, path: str) -> str:
        node = self.existing(self.files.resolve(path, follows_last=False))
        if not isinstance(node, Link):
            raise os_error(errno.EINVAL)
        return node.target

    def children(self, path: str) -> dict[str, File | Link | Folder]:
        """Returns what is in a folder, in the order of the names."""
        path = self.files.resolve(path)
        node = self.existing(path)
        if not isinstance(node, Folder):
            raise os_error(errno.ENOTDIR)
        self.note_look(path)
        children = listed_with_extras(self.attempt, path, node)
        if children is None:
            raise self._miss(path)
        return children

    def in_disk_order(self, path: str) -> list[tuple[str, File | Link | Folder]]:
        """Returns what a search finds in a folder. The caller notes `Doubt.ORDER` if the order turns out to matter."""
        children = list(self.children(path).items())
        return children[::-1] if Question(Doubt.ORDER) in self.attempt.assumed else children

    def entries(self, path: str) -> dict[str, Status]:
        return {name: _status_of(node) for name, node in self.children(path).items()}

    def write(self, path: str, content: bytes) -> None:
        self._store(path, content, appends=False)

    def append(self, path: str, content: bytes) -> None:
        self._store(path, content, appends=True)

    def _store(self, path: str, content: bytes, *, appends: bool) -> None:
        """Writes a file. A full disk keeps what fits."""
        path = self.files.resolve(path)
        if path == "/dev/null":
            return
        try:
            old = self._open_for_writing(path)
        except OSError:
            self._note_refusal(path, content)
            # find and xargs report a command that the broken pipe has ended.
            breaks_pipe = any(call.name == "xargs" or "-exec" in call.arguments for call in self.attempt.calls)
            if self.attempt.tool is None and (self.last_call_had_effect or breaks_pipe):
                self.is_spoiled = True
            raise
        if self.attempt.tool is None:
            self._note_redirection(path, is_new=old is ABSENT, appends=appends)
        kept = old.content if appends and isinstance(old, File) else b""
        mode = old.mode if isinstance(old, File) else FILE_MODE
        # After a gap, what is written may have come from it.
        if kept is None or self.attempt.gaps or UNKNOWN_TEXT.encode() in content:
            self._place(path, File(None, mode))
            return
        whole = kept + content
        disk = self.attempt.machine.conditions.disk_at(path)
        stored = whole[: (disk.free + pages(old)) * PAGE] if disk else whole
        self._place(path, File(stored, mode))
        if stored != whole:
            self.attempt.hit_condition = True
            raise os_error(errno.ENOSPC)

    def _open_for_writing(self, path: str) -> Known:
        """Returns what is at the path, if a file can be written there."""
        old = self.node(path)
        if isinstance(old, Folder):
            raise os_error(errno.EISDIR)
        if old is ABSENT:
            self._check_can_add(path)
        else:
            self.check_can_change(path)
        return old

    def _note_refusal(self, path: str, content: bytes) -> None:
        if self.hints.get(path) is File:
            self.attempt.dismiss(Doubt.IS_FOLDER, path)
        machine = self.attempt.machine
        if text := content.decode(errors="replace").strip():
            self.attempt.machine = replace(machine, refused_writes=(*machine.refused_writes, (path, text)))

    def _note_redirection(self, path: str, *, is_new: bool, appends: bool) -> None:
        if self.hints.get(path) is not Folder:
            self.attempt.dismiss(Doubt.IS_FOLDER, path)
        self.last_call_had_effect = False
        last = self.attempt.calls[-1] if self.attempt.calls else None
        is_found = posixpath.dirname(path) in self.read_too_early and (is_new or (last and last.name == "grep"))
        if appends and not is_new:
            # These tools refuse to read the file that they print to.
            if last and last.name in ("cat", "grep") and path in self.read_too_early:
                self.is_spoiled = self.is_spoiled or path in map(last.path, last.arguments)
        elif path in self.read_too_early or is_found:
            self.attempt.assumes(Doubt.IS_OPENED_FIRST, path)

    def _check_can_add(self, path: str) -> None:
        parent = posixpath.dirname(path)
        if not isinstance(self.existing(parent), Folder):
            raise os_error(errno.ENOTDIR)
        self.check_can_change(parent)

    def check_can_change(self, path: str) -> None:
        """Fails unless this file's content, or this folder's list of names, may be changed."""
        machine = self.attempt.machine
        if number := machine.conditions.obstacle(path):
            self.attempt.hit_condition = True
            raise os_error(number)
        node = self.files.get(path)
        is_protected = isinstance(node, File | Folder) and node.mode is not None and not node.mode & 0o200
        if is_protected and machine.user not in (None, "root"):
            raise os_error(errno.EACCES)
        is_in_doubt = (is_protected and machine.user is None) or not machine.is_own(path)
        if is_in_doubt and self.attempt.assumes(Doubt.IS_FORBIDDEN):
            raise os_error(errno.EACCES)

    def make_folder(self, path: str, parents: bool) -> None:
        path = self.files.resolve(path, follows_last=parents)
        old = self.node(path)
        if self.hints.get(path) is not File:
            self.attempt.dismiss(Doubt.IS_FILE, path)
        if parents and isinstance(old, Folder):
            return
        if old is not ABSENT:
            raise os_error(errno.EEXIST)
        parent = posixpath.dirname(path)
        if parents and self.node(parent) is ABSENT:
            self.make_folder(parent, parents=True)
        self._check_can_add(path)
        self._place(path, Folder(mode=FOLDER_MODE))

    def remove(self, path: str, recursive: bool) -> None:
        path = self.files.resolve(path, follows_last=False)
        node = self.existing(path)
        if isinstance(node, Folder) and not recursive and self.children(path):
            raise os_error(errno.ENOTEMPTY)
        if isinstance(node, Folder) and self.attempt.machine.conditions.has_obstacle_within(path):
            # Part of the folder may go, and the errors come in the order of the entries on the disk.
            self.attempt.hit_condition = True
            if not node.is_complete or node.children:
                raise self._miss(path)
        self.check_can_change(posixpath.dirname(path))
        self._place(path, ABSENT)

    def copy(self, source: str, target: str) -> None:
        node = self.existing(self.files.resolve(source))
        if not isinstance(node, File):
            raise os_error(errno.EISDIR)
        target = self.files.resolve(target)
        old = self._open_for_writing(target)
        mode = old.mode if isinstance(old, File) else node.mode
        if node.content is not None and self.attempt.machine.conditions.disk_at(target):
            self._store(target, node.content, appends=False)
        self._place(target, replace(node, mode=mode))
        if old is ABSENT and self.attempt.machine.conditions.is_locked(source):
            self._set_writable(target, writable=False)

    def rename(self, source: str, target: str) -> None:
        source = self.files.resolve(source, follows_last=False)
        target = self.files.resolve(target, follows_last=False)
        node = self.existing(source)
        old = self.node(target)
        if source == target:
            return
        if is_within(target, source):
            raise os_error(errno.EINVAL)
        if old is not ABSENT and isinstance(old, Folder) != isinstance(node, Folder):
            raise os_error(errno.EISDIR if isinstance(old, Folder) else errno.ENOTDIR)
        if isinstance(old, Folder) and self.children(target):
            raise os_error(errno.ENOTEMPTY)
        self.check_can_change(posixpath.dirname(source))
        self._check_can_add(target)
        is_locked = self.attempt.machine.conditions.is_locked(source)
        self._place(source, ABSENT)
        self._place(target, node)
        self._set_writable(target, writable=not is_locked, recursive=True)

    def make_link(self, target: str, path: str) -> None:
        path = self.files.resolve(path, follows_last=False)
        if self.node(path) is not ABSENT:
            raise os_error(errno.EEXIST)
        self._check_can_add(path)
        self._place(path, Link(target))

    def set_mode(self, path: str, mode: int) -> None:
        path = self.files.resolve(path)
        node = self.existing(path)
        machine = self.attempt.machine
        if machine.conditions.is_read_only(path):
            self.attempt.hit_condition = True
            raise os_error(errno.EROFS)
        if not machine.is_own(path) and self.attempt.assumes(Doubt.IS_FORBIDDEN):
            raise os_error(errno.EPERM)
        if not isinstance(node, Link):
            self._update(self.files.put(path, replace(node, mode=mode & 0o7777)))
            self._set_writable(path, writable=bool(mode & 0o200))

    def _set_writable(self, path: str, *, writable: bool, recursive: bool = False) -> None:
        machine = self.attempt.machine
        conditions = machine.conditions.with_mode(path, writable=writable, recursive=recursive)
        self.attempt.machine = replace(machine, conditions=conditions)

    def _place(self, path: str, node: Node) -> None:
        """Puts a node in the tree, and accounts for the room that it takes."""
        machine = self.attempt.machine
        old = machine.files.get(path)
        conditions = machine.conditions
        if conditions.disk_at(path):
            conditions = conditions.freeing(path, pages(old) - pages(node))
            if isinstance(node, File) and node.size is None:
                self.attempt.hit_condition = True
        if old is ABSENT and Question(Doubt.IS_FOLDER, path) not in self.attempt.doubts:
            conditions = conditions.with_mode(path, writable=True, recursive=True)
        self.attempt.machine = replace(machine, files=machine.files.put(path, node), conditions=conditions)

    def _update(self, files: Folder) -> None:
        self.attempt.machine = replace(self.attempt.machine, files=files)


def _status_of(node: File | Link | Folder) -> Status:
    if isinstance(node, Folder):
        return Status("folder", PAGE, FOLDER_MODE if node.mode is None else node.mode)
    if isinstance(node, Link):
        return Status("link", len(node.target), 0o777)
    return Status("file", 1 if node.size is None else node.size, FILE_MODE if node.mode is None else node.mode)
