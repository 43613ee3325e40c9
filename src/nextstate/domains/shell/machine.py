"""All that an episode knows of the machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Self

from nextstate.domains.shell.conditions import Conditions
from nextstate.domains.shell.files import UNSEEN, Folder, absolute, is_within, with_folder
from nextstate.domains.shell.git.history import History

FOLDERS_OF_ANY_MACHINE = ("/etc", "/tmp", "/usr")
_USUAL_TIME = datetime(2026, 1, 5, 9, 30, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Shell:
    """What a shell keeps from one command to the next."""

    cwd: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    exported: frozenset[str] = frozenset()
    status: int | None = 0
    """The exit status of the last command."""
    is_reconfigured: bool = False
    """An alias, an option or a function may have changed what any command does."""


@dataclass(frozen=True, slots=True)
class Machine:
    files: Folder = field(default_factory=lambda: Folder(others=UNSEEN))
    shell: Shell = field(default_factory=Shell)
    root: str = "/"
    """The folder that the episode started in."""
    home: str | None = None
    user: str | None = None
    host: str | None = None
    clock: datetime = _USUAL_TIME
    """The time that files and commits are given, where times may be made up."""
    git: History | None = None
    """The git repository whose work tree is `root`."""
    conditions: Conditions = field(default_factory=Conditions)
    harmless: frozenset[str] = frozenset()
    """The commands of `ShellSpec.harmless`."""
    may_have_caches: bool = False
    """Python has run, and may have left `__pycache__` folders."""
    refused_writes: tuple[tuple[str, str], ...] = ()
    """The path and the text of each write that failed."""

    def locate(self, name: str) -> str:
        """Makes a name absolute. Where the working directory is not known, it is taken to be the root."""
        return absolute(self.shell.cwd or self.root, name)

    def is_own(self, path: str) -> bool:
        """Whether the user is sure to be allowed to write here, unless a condition forbids it."""
        return self.user == "root" or any(
            is_within(path, folder) for folder in (self.root, "/tmp", self.home) if folder
        )

    def in_folder(self, cwd: str) -> Self:
        """Returns the machine with the knowledge that its shell is in this folder."""
        return replace(self, files=with_folder(self.files, self.files.resolve(cwd)), shell=replace(self.shell, cwd=cwd))
