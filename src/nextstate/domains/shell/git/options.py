"""The words of a git command."""

import re
from collections.abc import Sequence

from nextstate.domains.shell.bash.attempt import NotFollowed


class Options:
    def __init__(self, words: Sequence[str], flags: str = "", valued: str = "") -> None:
        """Takes the options that are followed, such as `-q|--quiet`. Each is then known by its first spelling."""
        self.given: dict[str, list[str]] = {}
        self.operands: list[str] = []
        self.paths: list[str] | None = None
        """The words after `--`, or None if that is not there."""
        flag_names, valued_names = _spellings(flags), _spellings(valued)
        waiting = list(words)
        while waiting:
            word = waiting.pop(0)
            if word == "--":
                self.paths = waiting
                break
            if not word.startswith("-"):
                self.operands.append(word)
                continue
            if re.fullmatch(r"-\d+", word):
                word = f"--max-count={word[1:]}"
            name, _, rest = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
            if word in flag_names:
                self.given[flag_names[word]] = []
            elif name in flag_names and len(name) == 2:
                self.given[flag_names[name]] = []
                waiting.insert(0, f"-{rest}")
            elif name in valued_names and (rest or (waiting and word == name and name not in _ONLY_JOINED)):
                self.given.setdefault(valued_names[name], []).append(rest or waiting.pop(0))
            else:
                raise NotFollowed

    def has(self, *names: str) -> bool:
        return any(name in self.given for name in names)

    def value(self, name: str) -> str | None:
        return self.given[name][-1] if name in self.given else None

    def number(self, name: str) -> int | None:
        value = self.value(name)
        require(value is None or value.isdecimal())
        return None if value is None else int(value)

    @property
    def words(self) -> list[str]:
        return [*self.operands, *(self.paths or ())]


_ONLY_JOINED = ("-U", "--unified", "-u", "--untracked-files", "--format", "--pretty")
"""These take no value from the next word."""


def _spellings(options: str) -> dict[str, str]:
    return {spelling: option.split("|")[0] for option in options.split() for spelling in option.split("|")}


def require(condition: object) -> None:
    """Leaves the call to the model unless this holds."""
    if not condition:
        raise NotFollowed
