"""Results go to standard output, and everything else to standard error."""

import itertools
import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO, TypeVar

from nextstate.core.types import Json

Item = TypeVar("Item")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Text from logs and models must not steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def reserve_standard_output() -> None:
    """From now on, what other code prints goes to standard error, even from a thread that outlives its episode."""
    sys.stdout = sys.stderr


def _results() -> TextIO:
    return sys.__stdout__ or sys.stdout


def say(text: str) -> None:
    print(printable(text), file=_results(), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


class NoteHandler(logging.Handler):
    """What is logged may quote an agent or a server, so it is made printable too."""

    def emit(self, record: logging.LogRecord) -> None:
        note(self.format(record))


def emit(result: Json) -> None:
    print(json.dumps(result), file=_results(), flush=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, lines: bool = False) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(heading, overflow="fold") for heading in headings)
    grid = Table(*columns, box=box.HORIZONTALS if lines else box.SIMPLE_HEAD, show_lines=lines, pad_edge=False)
    for row in rows:
        grid.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(file=_results(), width=None if _results().isatty() else 140).print(grid)


def share(part: int, whole: int) -> str:
    return f"{part} ({part / whole:.1%})" if whole else "-"


@contextmanager
def working(message: str) -> Iterator[None]:
    if not sys.stderr.isatty():
        note(f"{message}...")
        yield
        return
    from rich.console import Console

    with Console(stderr=True).status(message):
        yield


def progress(items: Iterable[Item], message: str) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, message, console=Console(stderr=True), transient=True)


@contextmanager
def counting(message: str, total: int) -> Iterator[Callable[..., None]]:
    """Yields what to call after each item, with a word on how it stands. Off a terminal, each tenth gets a line."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TextColumn

    is_live, done = sys.stderr.isatty(), itertools.count(1)
    columns = [
        *Progress.get_default_columns()[1:],
        MofNCompleteColumn(),
        TextColumn("{task.description}", markup=False),
    ]
    if message:
        note(f"{message}...")
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not is_live) as bar:
        task = bar.add_task("", total=total)

        def advance(status: str = "") -> None:
            bar.update(task, advance=1, description=status)
            if next(done) % max(total // 10, 25) == 0 and not is_live:
                note(f"{bar.tasks[0].completed:.0f} of {total} {status}")

        yield advance
