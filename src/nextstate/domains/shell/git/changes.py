"""How two snapshots differ."""

import re
from collections import Counter
from typing import NamedTuple

from nextstate.domains.shell.bash.attempt import NotFollowed
from nextstate.domains.shell.files import File, Link
from nextstate.domains.shell.git.history import Snapshot, Tracked
from nextstate.domains.shell.git.options import require
from nextstate.domains.shell.git.paths import Pathspec

_CHUNK = re.compile(rb"[^\n]{0,63}\n|[^\n]{1,64}")
_SURELY_UNRELATED = 0.4
"""git sees a rename from a similarity of 0.5, which it estimates with hashes."""
_MOST_PAIRS = 400


class Change(NamedTuple):
    path: str
    old: Tracked | None
    new: Tracked | None
    renamed_from: str | None = None

    @property
    def letter(self) -> str:
        if self.renamed_from:
            return "R"
        if self.old is None:
            return "A"
        return "D" if self.new is None else "M"


def content_of(node: Tracked | None) -> bytes:
    if node is None:
        return b""
    if isinstance(node, Link):
        return node.target.encode()
    if isinstance(node, File) and node.content is not None:
        return node.content
    raise NotFollowed


def mode_of(node: Tracked | None) -> str:
    if isinstance(node, File):
        return "100755" if node.mode is not None and node.mode & 0o100 else "100644"
    require(isinstance(node, Link))
    return "120000"


def differs(old: Tracked | None, new: Tracked | None) -> bool:
    if old is new or old is None or new is None:
        return old is not new
    require(type(old) is type(new))
    if isinstance(old, File) and isinstance(new, File) and None not in (old.size, new.size) and old.size != new.size:
        return True
    return (content_of(old), mode_of(old)) != (content_of(new), mode_of(new))


def compare(old: Snapshot, new: Snapshot, pathspec: Pathspec | None = None, *, renames: bool = True) -> list[Change]:
    paths = [path for path in old.keys() | new.keys() if old.get(path) is not new.get(path)]
    changes = [
        Change(path, old.get(path), new.get(path)) for path in sorted(filter((pathspec or Pathspec()).matches, paths))
    ]
    changes = [change for change in changes if differs(change.old, change.new)]
    return _with_renames(changes) if renames else changes


def _with_renames(changes: list[Change]) -> list[Change]:
    """Only a rename that keeps the content, and that has no rival, is followed."""
    deleted = [change for change in changes if change.new is None]
    added = [change for change in changes if change.old is None]
    require(len(deleted) * len(added) <= _MOST_PAIRS)
    by_path = {change.path: change for change in changes}
    for gone in deleted:
        for made in added:
            if not differs(gone.old, made.new):
                require(gone.path in by_path and by_path[made.path] is made)
                del by_path[gone.path]
                by_path[made.path] = Change(made.path, gone.old, made.new, gone.path)
            else:
                require(_similarity(content_of(gone.old), content_of(made.new)) < _SURELY_UNRELATED)
    return list(by_path.values())


def _similarity(old: bytes, new: bytes) -> float:
    chunks = [Counter(_CHUNK.findall(content.replace(b"\r\n", b"\n"))) for content in (old, new)]
    shared = sum(len(chunk) * count for chunk, count in (chunks[0] & chunks[1]).items())
    return 1 if old == new else shared / max(len(old), len(new))
