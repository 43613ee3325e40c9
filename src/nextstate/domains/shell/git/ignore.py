"""The rules of `.gitignore` files."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class IgnoreRules:
    """The rules that hold in one folder. Whoever walks a tree does not enter a folder that they ignore."""

    layers: tuple[tuple[str, str], ...] = ()
    """The text of each file of rules, after the prefix of the paths that it is for. Later ones overrule."""

    def with_file(self, prefix: str, text: str) -> Self:
        return type(self)((*self.layers, (prefix, text))) if text else self

    def ignores(self, path: str, *, is_folder: bool) -> bool:
        for prefix, text in reversed(self.layers):
            for matches, is_ignored in reversed(_rules(text)):
                if matches(path.removeprefix(prefix), is_folder):
                    return is_ignored
        return False


@functools.lru_cache(maxsize=256)
def _rules(text: str) -> list[tuple[Callable[[str, bool], bool], bool]]:
    lines = [line for line in text.lstrip("\ufeff").splitlines() if line.strip() and not line.startswith("#")]
    return [(matcher(line.removeprefix("!")), not line.startswith("!")) for line in lines]


@functools.lru_cache(maxsize=4096)
def matcher(pattern: str) -> Callable[[str, bool], bool]:
    """Returns a test of whether the pattern names a path itself. pathspec would also match all that is below it."""
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    if not pattern.endswith("\\ "):
        pattern = pattern.rstrip(" ")
    name = pattern.rstrip("/")
    has_folder = "/" in name
    if name.endswith("/**"):
        name += "/*"
    elif not has_folder:
        name = "/" + name
    try:
        # The last part keeps a folder's pattern from matching the paths within the folder.
        compiled = GitIgnoreSpecPattern(f"{name}/\0")
    except ValueError:
        return lambda path, is_folder: False

    def matches(path: str, is_folder: bool) -> bool:
        if pattern.endswith("/") and not is_folder:
            return False
        subject = path if has_folder else path.rpartition("/")[2]
        return compiled.match_file(f"{subject}/\0") is not None

    return matches
