"""The files that an episode starts with, as a state holds them. `sources` reads such a state from this machine.

In a state, `files` has an entry for each path. It is the file's text, or None for a file of unknown content. A path
that ends in `/` is a folder. Anything else is a mapping: see `_node`. `git` has the rest of a repository: see `_Git`.
"""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

import pydantic

from nextstate.core.errors import InputError
from nextstate.core.files import Settings
from nextstate.core.types import Json
from nextstate.core.values import digest
from nextstate.domains.shell.bash.disk import EXECUTABLE_MODE, FILE_MODE
from nextstate.domains.shell.files import UNSEEN, File, Folder, Link, Node, text_file
from nextstate.domains.shell.git.history import Commit, History, Snapshot
from nextstate.domains.shell.sources import UNKNOWN_FOLDER, read_repository

__all__ = ["Repository", "read_repository"]


class _Author(Settings):
    name: str
    email: str


class _Commit(Settings):
    id: str
    parents: tuple[str, ...] = ()
    author: _Author
    time: datetime
    message: str


class _Git(Settings):
    branch: str | None = "main"
    is_branch_known: bool = True
    other_branches: list[str] = []
    commits: list[_Commit] = []
    has_all_commits: bool = True
    id_length: int = 7
    is_id_length_known: bool = True
    exclude: str = ""
    has_stashes: bool = False
    has_hooks: bool = False
    submodules: list[str] = []
    index: dict[str, Json] = {}
    """How the index differs from the files: the entry that it has for a path, or False if it has none."""
    head: dict[str, Json] = {}
    """How HEAD differs from the index, in the same way."""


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
        files = _tree(entries)
        # A scenario's files replace the world's, and the world's `git` is not about them.
        has_git = state.get("git") is not None and ".git/" in entries
        return cls(files, _history(state["git"], files) if has_git else None, root, digest(entries))


def _history(given: Json, files: Folder) -> History:
    try:
        git = _Git.model_validate(given)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f'State "git": {".".join(map(str, problem["loc"]))}: {problem["msg"]}.') from None
    present = {path: node for path, node in files.walk() if not isinstance(node, Folder) or path in git.submodules}
    index = _changed(present, git.index)
    commits = [
        Commit(commit.id, commit.parents, f"{commit.author.name} <{commit.author.email}>", commit.time, commit.message)
        for commit in git.commits
    ]
    if commits:
        commits[0] = replace(commits[0], files=_changed(index, git.head))
    return History(
        git.branch,
        tuple(commits),
        index,
        other_branches=dict.fromkeys(git.other_branches),
        doubted_branch=None if git.is_branch_known else git.branch,
        has_all_commits=git.has_all_commits,
        id_length=git.id_length,
        is_id_length_known=git.is_id_length_known,
        exclude=git.exclude,
        has_older_stashes=git.has_stashes,
        has_hooks=git.has_hooks,
    )


def _changed(snapshot: Snapshot, differences: Mapping[str, Json]) -> Snapshot:
    kept = {path: node for path, node in snapshot.items() if path not in differences}
    return kept | {path: _node(path, entry) for path, entry in differences.items() if entry is not False}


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
        if name.endswith("/") and entry == UNKNOWN_FOLDER and path:
            children_of(posixpath.dirname(path))[posixpath.basename(path)] = Folder(others=UNSEEN)
        elif name.endswith("/"):
            children_of(path)
        elif entry is None and name.endswith("@"):
            # Format 1 of a state marks a link so, and does not have its target.
            children_of(posixpath.dirname(path))[posixpath.basename(path)[:-1]] = UNSEEN
        else:
            children_of(posixpath.dirname(path))[posixpath.basename(path)] = _node(name, entry)
    return Folder(children[""])


def _node(name: str, entry: Json) -> File | Link | Folder:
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
        case {"unknown": True}:
            return Folder(others=UNSEEN)
    raise InputError(f'State "files": {name}: expected the file\'s text.')
