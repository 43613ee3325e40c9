"""All that an episode knows of the machine."""

import functools
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field

from nextstate.domains.shell.conditions import Conditions
from nextstate.domains.shell.files import FileKind, Files, is_within


class Unsure(Exception):
    """A command's outcome depends on something that is not known, so it cannot be computed."""


@functools.lru_cache(maxsize=1024)
def _absolute_path(folder: str, name: str) -> str:
    return posixpath.normpath("/" + posixpath.join(folder, name).lstrip("/"))


@dataclass(frozen=True)
class Machine:
    files: Files = field(default_factory=Files)
    cwd: str | None = None
    home: str | None = None
    writable_folder: str | None = None
    """The folder that the user is sure to be allowed to write in."""
    variables: Mapping[str, str] = field(default_factory=dict)
    is_reconfigured: bool = False
    """An alias, an option or a special variable has changed how the shell behaves."""
    harmless: frozenset[str] = frozenset()
    """The commands of `ShellSpec.harmless`."""
    conditions: Conditions = field(default_factory=Conditions)

    def locate(self, name: str) -> str:
        """Makes a name absolute, without looking at the files. Raises `Unsure` if that needs an unknown `cwd`."""
        if not name or (self.cwd is None and not name.startswith("/")):
            raise Unsure
        return _absolute_path(self.cwd or "/", name)

    def path(self, name: str) -> str:
        """Like `locate`, but also raises `Unsure` unless what precedes `..` or a final slash is a known folder."""
        parts = name.split("/")
        for index, part in enumerate(parts[1:], 1):
            if part == ".." or (part in ("", ".") and index == len(parts) - 1):
                folder = self.locate("/".join(parts[:index]) or "/")
                if self.files.get(folder) is not FileKind.FOLDER and not is_within(self.cwd or "", folder):
                    raise Unsure
        return self.locate(name)
