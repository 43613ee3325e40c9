"""What an episode knows of a file system. Every change makes a new value."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Self


class FileKind(Enum):
    ABSENT = "absent"
    FOLDER = "folder"
    FILE = "file"
    """A file whose content is not known."""


Entry = str | FileKind | None
"""A file's content, a kind, or None for unknown."""


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


@dataclass(frozen=True)
class Files:
    entries: Mapping[str, Entry] = field(default_factory=dict)
    """By absolute path. An entry of None was invalidated, so it is unknown even in a complete folder."""
    complete: frozenset[str] = frozenset()
    """Folders in which whatever has no entry is absent."""
    stale: Mapping[str, str] = field(default_factory=dict)
    """The last known content of invalidated files."""
    suspect: frozenset[str] = frozenset()
    """Paths that an opaque command named, and so may have locked or linked."""
    links: frozenset[str] = frozenset()
    """Symbolic links. Nothing is known through one, and a write through one may change anything."""

    def get(self, path: str) -> Entry:
        if self.links and self.is_linked(path):
            return None
        if path in self.entries or path == "/":
            return self.entries.get(path, FileKind.FOLDER)
        parent = path.rpartition("/")[0] or "/"
        above = self.get(parent)
        if isinstance(above, str) or above is FileKind.FILE:
            return None  # A path through a file is not simply missing: the tools say "Not a directory".
        return FileKind.ABSENT if parent in self.complete or above is FileKind.ABSENT else None

    def is_linked(self, path: str) -> bool:
        return any(is_within(path, link) for link in self.links)

    def is_file(self, path: str) -> bool:
        return isinstance(entry := self.get(path), str) or entry is FileKind.FILE

    def may_be_folder(self, path: str) -> bool:
        """Whether the path was invalidated, and was not a known file before that."""
        return path in self.entries and self.entries[path] is None and path not in self.stale

    def put(self, path: str, entry: Entry) -> Self:
        """Sets an entry. If it exists, any unknown folders above it are marked as existing too."""
        parent = posixpath.dirname(path)
        above = self.put(parent, FileKind.FOLDER) if entry is not FileKind.ABSENT and self.get(parent) is None else self
        return type(self)({**above.entries, path: entry}, self.complete, self.stale, self.suspect, self.links)

    def make_folder(self, path: str) -> Self:
        return replace(self.put(path, FileKind.FOLDER), complete=self.complete | {path})

    def remove(self, path: str) -> Self:
        entries = {known: entry for known, entry in self.entries.items() if not is_within(known, path)}
        complete = frozenset(folder for folder in self.complete if not is_within(folder, path))
        return replace(self, entries=entries | {path: FileKind.ABSENT}, complete=complete)

    def copy(self, source: str, target: str) -> Self:
        def moved(paths: Iterable[str]) -> dict[str, str]:
            return {path: target + path[len(source) :] for path in paths if is_within(path, source)}

        entries = {new: self.entries[old] for old, new in moved(self.entries).items()}
        cleared = self.remove(target)
        return replace(
            cleared,
            entries={**cleared.entries, target: self.get(source), **entries},
            complete=cleared.complete.union(moved(self.complete).values()),
            suspect=self.suspect.union(moved(self.suspect).values()),
        )

    def forget(self, paths: Iterable[str] = ("/",), *, reshaped: bool = False) -> Self:
        """Invalidates these paths and all that is within them. If `reshaped`, files may have become folders."""
        roots = ["/" if self.is_linked(path) else path for path in paths]
        lost = {path: entry for path, entry in self.entries.items() if any(is_within(path, root) for root in roots)}
        stale = {path: text for path, text in self.stale.items() if lost.get(path) is None}
        stale |= {path: entry for path, entry in lost.items() if isinstance(entry, str)}
        # What was absent is now merely unseen, unless it was named.
        kept = {path: entry for path, entry in self.entries.items() if lost.get(path) is not FileKind.ABSENT}
        unknown = dict.fromkeys([*(lost.keys() & kept.keys()), *(root for root in roots if root != "/")])
        if reshaped:
            stale = {path: text for path, text in stale.items() if path not in unknown}
        complete = frozenset(folder for folder in self.complete if not any(is_within(folder, root) for root in roots))
        return replace(self, entries=kept | unknown, complete=complete, stale=stale)

    @classmethod
    def seeded(cls, root: str, contents: Mapping[str, str | None]) -> Self:
        """Returns a folder that is known in full. A content of None is a file that is not text.

        As in `ls -F`, a name that ends in `/` is a folder, and one with no content that ends in `@` a link.
        """
        links = {
            posixpath.join(root, name[:-1]) for name, text in contents.items() if text is None and name[-1:] == "@"
        }
        entries: dict[str, Entry] = {root: FileKind.FOLDER}
        for name, content in contents.items():
            path = posixpath.normpath(posixpath.join(root, name))
            if path[:-1] not in links:
                file_entry = FileKind.FILE if content is None else content
                entries[path] = FileKind.FOLDER if name.endswith("/") else file_entry
            parent = posixpath.dirname(path)
            while is_within(parent, root) and parent not in entries:
                entries[parent] = FileKind.FOLDER
                parent = posixpath.dirname(parent)
        folders = frozenset(path for path, entry in entries.items() if entry is FileKind.FOLDER)
        return cls(entries, folders, links=frozenset(links))
