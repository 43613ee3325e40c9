"""Which paths a command is about, and how it prints them."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from nextstate.domains.shell.git.options import require

_NEEDS_NO_QUOTES = re.compile(r"[\w./+@=,~#%()\[\]-]+", re.ASCII)


class Pathspec:
    """With no words, it matches every path."""

    def __init__(self, words: Sequence[str] = (), cwd: str = "/", root: str = "/") -> None:
        self.patterns: dict[str, str] = {}
        """Each word, and what it is as a path from the root."""
        require(len(set(words)) == len(words))
        for word in words:
            path = posixpath.relpath(posixpath.join(cwd, word), root)
            require(word and word[0] != ":" and not re.search(r"[\[\\]", path) and path.split("/")[0] != "..")
            self.patterns[word] = "" if path == "." else path + "/" * word.endswith(("/", "/."))

    def matches(self, path: str) -> bool:
        return not self.patterns or any(_matches(pattern, path) for pattern in self.patterns.values())

    def may_match_within(self, folder: str) -> bool:
        starts = [re.split(r"[*?]", pattern)[0] for pattern in self.patterns.values()]
        return not starts or any(
            start.startswith(f"{folder}/") or folder.startswith(start.rstrip("/")) for start in starts
        )

    def unmatched(self, paths: Iterable[str]) -> list[str]:
        """Returns the words that match none of these paths."""
        paths = list(paths)
        return [word for word, pattern in self.patterns.items() if not any(_matches(pattern, path) for path in paths)]

    @property
    def has_wildcards(self) -> bool:
        return any("*" in pattern or "?" in pattern for pattern in self.patterns.values())


def _matches(pattern: str, path: str) -> bool:
    return not pattern or path.startswith(pattern.rstrip("/") + "/") or fnmatchcase(path, pattern)


def printed(path: str, folder: str = "") -> str:
    """Returns the path as git prints it from within a folder. git's quoting is not followed."""
    require(_NEEDS_NO_QUOTES.fullmatch(path))
    return posixpath.relpath(f"/{path}", f"/{folder}") + "/" * path.endswith("/")


def folders_above(path: str) -> list[str]:
    """Returns the folders between the root and the path, outermost first."""
    return [path[:at] for at, character in enumerate(path) if character == "/"]
