"""How text looks on a terminal, and what a harness puts around a screen."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nextstate.core.files import Settings
from nextstate.core.types import Trajectory
from nextstate.domains.shell.actions import COLUMNS, ROWS

_PROMPT = re.compile(r"(?P<user>[a-z_][\w-]{0,31})@(?P<host>[\w.-]+):(?P<cwd>[~/][^\n$#]*)(?P<sign>[$#])\s*\Z")
_ANY_PROMPT = re.compile(r"[a-z_][\w-]{0,31}@[\w.-]+:[~/][^\n$#]*[$#]")


def rows_of(text: str) -> list[str]:
    """Lays text out as a terminal does: tabs become spaces, and long lines wrap."""
    lines = (line.expandtabs() for line in text.split("\n"))
    return [line[start : start + COLUMNS].rstrip() for line in lines for start in range(0, len(line) or 1, COLUMNS)]


def on_screen(text: str) -> str:
    """Returns the rows that stay on the screen."""
    return "\n".join(rows_of(text)[-ROWS:]).rstrip("\n")


def final_prompt(screen: str) -> re.Match[str] | None:
    """Finds the prompt that the screen ends with, if it has one."""
    screen = screen.rstrip()
    return _PROMPT.search(screen, max(0, len(screen) - 500))


class PromptStyle(NamedTuple):
    """The parts of a prompt before and after the directory, such as `user@box:` and `$`."""

    prefix: str
    sign: str

    @classmethod
    def of(cls, prompt: re.Match[str]) -> "PromptStyle":
        return cls(f"{prompt['user']}@{prompt['host']}:", prompt["sign"])


class ScreenFrame(Settings):
    """How a harness presents what is new on the terminal."""

    header: str = ""
    first_header: str | None = None
    """The header of an episode's first reply, if it is another."""
    keeps_blank_rows: bool = False
    """The reply ends with the rows of the screen that are still empty, and it also has the rows that scrolled off."""

    def header_at(self, *, is_first: bool) -> str:
        return self.first_header if is_first and self.first_header is not None else self.header

    def around(self, text: str, *, is_first: bool, free_rows: int) -> str:
        """Returns the reply for text that starts on the prompt's row, below which `free_rows` were empty."""
        if not self.keeps_blank_rows:
            return self.header_at(is_first=is_first) + on_screen(text)
        rows = rows_of(text)
        blank = max(0, free_rows - (len(rows) - 1))
        return self.header_at(is_first=is_first) + "\n".join(rows) + "\n" * (1 + blank)

    def within(self, reply: str, *, is_first: bool) -> str:
        """Returns the rows that a reply shows."""
        return reply.removeprefix(self.header_at(is_first=is_first)).rstrip("\n")


def free_rows_after(reply: str) -> int:
    return max(0, len(reply) - len(reply.rstrip("\n")) - 1)


def learn_screen(trajectories: Sequence[Trajectory]) -> ScreenFrame:
    """Takes for the header what most often stands before the prompt at which the keys were typed."""
    replies = [
        [turn.observation.text for turn in run.turns if turn.action.name == "keystrokes"] for run in trajectories
    ]
    first = _commonest_header(run[0] for run in replies if run)
    later = _commonest_header(reply for run in replies for reply in run[1:])
    header = next((header for header in (later, first) if header is not None), "")
    ended = [reply for run in replies for reply in run if final_prompt(reply)]
    keeps_blank_rows = 2 * sum(reply.endswith("\n") for reply in ended) > len(ended)
    return ScreenFrame(
        header=header, first_header=None if first == header else first, keeps_blank_rows=keeps_blank_rows
    )


def _commonest_header(replies: Iterable[str]) -> str | None:
    headers = Counter(reply[: prompt.start()] for reply in replies if (prompt := _ANY_PROMPT.search(reply)))
    for header, count in headers.most_common(1):
        if 2 * count > headers.total() and header.count("\n") <= 3:
            return header
    return None
