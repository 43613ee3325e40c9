"""What an episode knows of a file system, as a tree that never changes.

A change makes a new tree that shares all the rest with the old one, so a fork costs nothing.
"""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

_MOST_LINKS = 40


@dataclass(frozen=True, slots=True)
class File:
    content: bytes | None = None
    """None if it is not known."""
    mode: int | None = None
    """The permission bits, or None if they are not known."""
    binary_size: int | None = None
    """The size of a file that is known to be binary. Such a file's content is not kept."""

    @property
    def text(self) -> str | None:
        return None if self.content is None else self.content.decode(errors="replace")

    @property
    def size(self) -> int | None:
        return self.binary_size if self.content is None else len(self.content)


@dataclass(frozen=True, slots=True)
class Link:
    target: str


@dataclass(frozen=True, slots=True)
class Absent:
    """Nothing is at the path."""


@dataclass(frozen=True, slots=True)
class Unknown:
    """Anything may be at the path, or nothing."""

    was: "Node | None" = None
    """What was there before something may have changed it. None if nothing in the episode has touched the path."""


ABSENT = Absent()
UNSEEN = Unknown()


@dataclass(frozen=True, slots=True)
class Folder:
    """Paths given to the methods are relative to this folder, with or without a leading slash."""

    children: Mapping[str, "Node"] = field(default_factory=dict)
    others: Absent | Unknown = ABSENT
    """What stands for every name that is not among the children."""
    mode: int | None = None

    @property
    def is_complete(self) -> bool:
        """Whether all the names in this folder are known."""
        return self.others is ABSENT and not any(isinstance(child, Unknown) for child in self.children.values())

    def existing(self) -> dict[str, "File | Link | Folder"]:
        """Returns the children that are known to exist, in the order of their names."""
        return {name: node for name, node in sorted(self.children.items()) if isinstance(node, File | Link | Folder)}

    def get(self, path: str) -> "Node":
        """Returns what is at the path. No link is followed: see `resolve`."""
        node: Node = self
        for name in path.split("/"):
            if name:
                node = _child(node, name)
        return node

    def put(self, path: str, node: "Node") -> "Folder":
        """Returns the tree with this node at the path. The folders above it then exist."""
        name, _, rest = path.strip("/").partition("/")
        if not name:
            return as_folder(node)
        if rest:
            node = as_folder(_child(self, name)).put(rest, node)
        children = {**self.children, name: node}
        if node is ABSENT and self.others is ABSENT:
            del children[name]
        return Folder(children, self.others, self.mode)

    def forget(self, path: str) -> "Folder":
        """Returns the tree after something may have changed the path, and all that is within it."""
        parent = posixpath.dirname(path.rstrip("/"))
        if parent.strip("/") and not isinstance(self.get(parent), Folder):
            return self.forget(parent)
        return self.put(path, forgotten(self.get(path)))

    def resolve(self, path: str, *, follows_last: bool = True) -> str:
        """Returns the path that this absolute path leads to, through the links that are known."""
        for _ in range(_MOST_LINKS):
            names = [name for name in path.split("/") if name]
            node: Node = self
            for count, name in enumerate(names if follows_last else names[:-1], 1):
                node = _child(node, name)
                if isinstance(node, Link):
                    path = absolute("/" + "/".join(names[: count - 1]), posixpath.join(node.target, *names[count:]))
                    break
            else:
                break
        return path

    def walk(self, prefix: str = "") -> Iterator[tuple[str, "File | Link | Folder"]]:
        """Yields everything that is known to exist within this folder, each folder before its content."""
        for name, node in self.existing().items():
            yield prefix + name, node
            if isinstance(node, Folder):
                yield from node.walk(f"{prefix}{name}/")


Node = File | Link | Folder | Absent | Unknown


class Change(NamedTuple):
    path: str
    old: Node
    new: Node


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def absolute(folder: str, name: str) -> str:
    return posixpath.normpath("/" + posixpath.join(folder, name).lstrip("/"))


def text_file(text: str, mode: int | None = None) -> File:
    return File(text.encode(errors="replace"), mode)


def forgotten(node: Node) -> Unknown:
    return node if isinstance(node, Unknown) and node.was is not None else Unknown(was=node)


def last_known(node: Node) -> Node:
    return last_known(node.was) if isinstance(node, Unknown) and node.was is not None else node


def changes(old: Node, new: Node, path: str = "") -> Iterator[Change]:
    """Yields the files and links that differ between two trees, and the places that have become unknown."""
    if old is new:
        return
    folders = [node for node in (old, new) if isinstance(node, Folder)]
    if not folders or isinstance(new, Unknown):
        if old != new:
            yield Change(path, old, new)
        return
    if isinstance(old, File | Link) or isinstance(new, File | Link):
        yield Change(path, old, new)
    for name in sorted({name for folder in folders for name in folder.children}):
        yield from changes(_child(old, name), _child(new, name), f"{path}/{name}")


def common(left: Node, right: Node, before: Node) -> Node:
    """Returns what is known if either of two trees may be the true one. Both came from `before`."""
    if left is right:
        return left
    if isinstance(left, Folder) and isinstance(right, Folder):
        names = {**left.children, **right.children}
        children = {name: common(_child(left, name), _child(right, name), _child(before, name)) for name in names}
        others = right.others if left.others is ABSENT else left.others
        return Folder(children, others, left.mode if left.mode == right.mode else None)
    if left == right:
        return left
    if isinstance(left, File) and isinstance(right, File):
        content = left.content if left.content == right.content else None
        return File(content, left.mode if left.mode == right.mode else None)
    return before if _is_only_a_guess(left, before) and _is_only_a_guess(right, before) else forgotten(before)


def _is_only_a_guess(node: Node, before: Node) -> bool:
    """Whether the node says what kind of thing an unknown path is, and shows no write to it."""
    if not isinstance(before, Unknown):
        return False
    if isinstance(node, Folder):
        return node.others is not ABSENT and all(_is_only_a_guess(child, before) for child in node.children.values())
    return node in (before, ABSENT, File())


def _child(node: Node, name: str) -> Node:
    if isinstance(node, Folder):
        return node.children.get(name, node.others)
    if isinstance(node, Unknown):
        return node if node.was is None else forgotten(_child(node.was, name))
    return UNSEEN if isinstance(node, Link) else ABSENT


def as_folder(node: Node) -> Folder:
    """Returns what is known of a node once it is known to be a folder."""
    if isinstance(node, Folder):
        return node
    if not isinstance(node, Unknown):
        return Folder()
    if isinstance(node.was, Folder):
        children = {name: forgotten(child) for name, child in node.was.children.items()}
        return Folder(children, forgotten(node.was.others), node.was.mode)
    return Folder(others=node)


def with_folder(files: Folder, path: str) -> Folder:
    """Returns the tree with the knowledge that the path is a folder."""
    node = files.get(path)
    return files if isinstance(node, Folder) else files.put(path, as_folder(node))
