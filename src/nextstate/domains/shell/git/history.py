"""What is known of a git repository, apart from its work tree."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from nextstate.domains.shell.files import File, Folder, Link, Unknown

Tracked = File | Link | Folder
"""A folder here is a submodule."""
Snapshot = Mapping[str, Tracked]
"""The tracked files, by their paths. A file of unknown content is unchanged only while it is the very same node."""


@dataclass(frozen=True)
class Commit:
    id: str
    parents: tuple[str, ...]
    author: str
    time: datetime
    message: str
    files: Snapshot | None = None
    """None for an older commit, whose content is not held."""
    is_made_up: bool = False
    """The episode made it, so its real id, time and author are not known."""

    @property
    def subject(self) -> str:
        lines = [line.rstrip() for line in self.message.split("\n")]
        return "\n".join(lines).strip("\n").partition("\n\n")[0].replace("\n", " ")


@dataclass(frozen=True)
class Stash:
    branch: str | None
    message: str | None
    base: Commit
    files: Mapping[str, Tracked | Unknown]


@dataclass(frozen=True)
class History:
    branch: str | None
    """None if HEAD is detached."""
    commits: tuple[Commit, ...] = ()
    """The latest commits, as `git log` orders them."""
    index: Snapshot = field(default_factory=dict)
    other_branches: Mapping[str, tuple[Commit, ...] | None] = field(default_factory=dict)
    """The commits of each, or None if they are not held."""
    doubted_branch: str | None = None
    """A branch whose name or upstream is not known."""
    has_all_commits: bool = True
    id_length: int = 7
    is_id_length_known: bool = True
    exclude: str = ""
    """The ignore rules that are in no `.gitignore`."""
    stashes: tuple[Stash, ...] = ()
    has_older_stashes: bool = False
    has_hooks: bool = False
    user: Mapping[str, str] = field(default_factory=lambda: {"name": "user", "email": "user@example.com"})

    @property
    def head(self) -> Snapshot:
        return (self.commits[0].files or {}) if self.commits else {}
