"""All that an episode knows of the machine."""

import functools
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field

from nextstate.domains.shell.conditions import Conditions
from nextstate.domains.shell.files import FileKind, Files, is_within


class Unsure(Exception):
    """The command is followed, but its outcome depends on something that is not known."""


@functools.lru_cache(maxsize=1024)
def _located(folder: str, name: str) -> str:
    return posixpath.normpath("/" + posixpath.join(folder, name).lstrip("/"))


@dataclass(frozen=True)
class Machine:
    files: Files = field(default_factory=Files)
    cwd: str | None = None
    home: str | None = None
    own: str | None = None
    """The folder that the user is sure to be allowed to write in."""
    variables: Mapping[str, str] = field(default_factory=dict)
    is_stock: bool = True
    """No alias, option or special variable has changed how the shell behaves."""
    harmless: frozenset[str] = frozenset()
    conditions: Conditions = field(default_factory=Conditions)

    def locate(self, name: str) -> str:
        """Where a name points, by its letters alone."""
        if not name or (self.cwd is None and not name.startswith("/")):
            raise Unsure
        return _located(self.cwd or "/", name)

    def path(self, name: str) -> str:
        """As `locate`, where whatever stands before `..` or a closing slash is known to be a folder."""
        parts = name.split("/")
        for at, part in enumerate(parts[1:], 1):
            if part == ".." or (part in ("", ".") and at == len(parts) - 1):
                folder = self.locate("/".join(parts[:at]) or "/")
                if self.files.get(folder) is not FileKind.FOLDER and not is_within(self.cwd or "", folder):
                    raise Unsure
        return self.locate(name)
