"""The files that an episode starts with: how they are read from a folder, and how a state holds them.

In a state, `files` has an entry for each path. It is the file's text, or None for a file of unknown content. A path
that ends in `/` is a folder. Anything else is a mapping: see `_node`.
"""

import os
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nextstate.core.errors import InputError
from nextstate.core.types import Json
from nextstate.core.values import digest
from nextstate.domains.shell.disk import EXECUTABLE_MODE, FILE_MODE
from nextstate.domains.shell.files import UNSEEN, File, Folder, Link, Node, text_file
from nextstate.domains.shell.git.history import History

_LARGEST_FILE = 5_000_000


@dataclass(frozen=True)
class Repository:
    """A state, prepared once for any number of episodes."""

    files: Folder | None = None
    """None if the state gives no files."""
    git: History | None = None
    root: str | None = None
    """Where the files are on the machine, if the state says."""
    identity: str = ""

    @classmethod
    def of(cls, state: Mapping[str, Json]) -> Self:
        entries, root = state.get("files"), state.get("root")
        if root is not None and not (isinstance(root, str) and root.startswith("/")):
            raise InputError('State "root": expected an absolute path, such as /testbed.')
        if entries is None:
            return cls(root=root)
        if not isinstance(entries, dict):
            raise InputError('State "files": expected each file\'s path and its text.')
        return cls(_tree(entries), None, root, digest(entries))


def read_repository(paths: Sequence[Path]) -> dict[str, Json]:
    """Returns the state that has the files of these folders."""
    files: dict[str, Json] = {}
    for folder in paths:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. In this domain the state is a folder of files.")
        for parent, folders, names in os.walk(folder):
            folders[:] = sorted(set(folders) - {".git"})
            for file in (Path(parent, name) for name in sorted([*names, *folders])):
                name = file.relative_to(folder).as_posix()
                if file.is_symlink():
                    files[name] = {"link": str(file.readlink())}
                elif file.is_dir():
                    files[f"{name}/"] = None
                elif file.is_file() and file.stat().st_size <= _LARGEST_FILE:
                    files[name] = entry_of(file.read_bytes(), is_executable=bool(file.stat().st_mode & 0o100))
                else:
                    files[name] = None
    return {"files": files} if paths else {}


def entry_of(content: bytes, *, is_executable: bool) -> Json:
    """Returns a file's entry in a state. A binary file's content is left out, as nothing can scrub it."""
    entry: dict[str, Json]
    if b"\0" in content:
        entry = {"binary": len(content)}
    elif (text := content.decode(errors="replace")).encode() == content:
        if not is_executable:
            return text
        entry = {"text": text}
    else:
        entry = {"latin1": content.decode("latin-1")}
    return entry | {"executable": True} if is_executable else entry


def _tree(entries: Mapping[str, Json]) -> Folder:
    children: dict[str, dict[str, Node]] = {"": {}}
    """The children of each folder. They are filled in before anyone sees the tree."""

    def children_of(folder: str) -> dict[str, Node]:
        if folder not in children:
            children[folder] = {}
            children_of(posixpath.dirname(folder))[posixpath.basename(folder)] = Folder(children[folder])
        return children[folder]

    for name, entry in entries.items():
        path = posixpath.normpath(f"/{name}").strip("/")
        if name.endswith("/"):
            children_of(path)
        elif entry is None and name.endswith("@"):
            # Format 1 of a state marks a link so, and does not have its target.
            children_of(posixpath.dirname(path))[posixpath.basename(path)[:-1]] = UNSEEN
        else:
            children_of(posixpath.dirname(path))[posixpath.basename(path)] = _node(name, entry)
    return Folder(children[""])


def _node(name: str, entry: Json) -> Node:
    mode = EXECUTABLE_MODE if isinstance(entry, dict) and entry.get("executable") else FILE_MODE
    match entry:
        case None:
            return File()
        case str(text) | {"text": str(text)}:
            return text_file(text, mode)
        case {"latin1": str(text)}:
            return File(text.encode("latin-1", errors="replace"), mode)
        case {"binary": int(size)}:
            return File(None, mode, size)
        case {"link": str(target)}:
            return Link(target)
    raise InputError(f'State "files": {name}: expected the file\'s text.')
