"""What commands print. Results go to standard output, and everything else to standard error."""

import itertools
import json
import logging
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO, TypeVar

from nextstate.core.types import Json

if TYPE_CHECKING:
    from nextstate.evaluate.scores import Scorecard
    from nextstate.evaluate.statistics import Estimate

Item = TypeVar("Item")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Escapes control characters, so that text from logs and models cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def reserve_standard_output() -> None:
    """From now on, what other code prints goes to standard error, even from a thread that outlives its episode."""
    sys.stdout = sys.stderr


def _results() -> TextIO:
    return sys.__stdout__ or sys.stdout


def say(text: str) -> None:
    """Prints a result."""
    print(printable(text), file=_results(), flush=True)


def note(text: str) -> None:
    """Prints a remark, a warning or an error."""
    print(printable(text), file=sys.stderr, flush=True)


def next_step(goal: str, *arguments: object) -> str:
    """Returns the advice that a command ends with, such as "To use it: nextstate serve 'my world'"."""
    return f"To {goal}: nextstate {shlex.join(map(str, arguments))}"


class NoteHandler(logging.Handler):
    """What is logged may quote an agent or a server, so it is made printable too."""

    def emit(self, record: logging.LogRecord) -> None:
        note(self.format(record))


def emit(result: Json) -> None:
    """Prints a result as one line of JSON."""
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
    """Shows progress. Yields a function to call after each item, with an optional status.

    Off a terminal there is no bar, and each tenth of the items gets a line.
    """
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TextColumn

    is_live = sys.stderr.isatty()
    done = itertools.count(1)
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


def points(estimate: "Estimate | None", *, interval: bool = True) -> str:
    if estimate is None:
        return "-"
    mean, low, high = (100 * value for value in estimate)
    return f"{mean:.2f} ({low:.1f} to {high:.1f})" if interval else f"{mean:.2f}"


def show_scorecard(scorecard: "Scorecard") -> None:
    headings = ["with 95% intervals", "exact", "metadata masked", "right outcome", "valid shape", "F1 of changes"]
    labels = {"plain replay": "lookup baseline"}
    table(headings, [(labels.get(name, name), *row.values()) for name, row in scorecard.estimates().items()])


def show_rejections(counts: Mapping[str, Mapping[str, int]]) -> None:
    """Shows how many of a data-writing model's answers were rejected."""
    if counts:
        table(
            ["the model wrote", "asked for", "answers", "rejected", "dropped"],
            [
                (
                    kind,
                    row["asked"],
                    row["answers"],
                    share(row["rejected"], row["answers"]),
                    share(row["dropped"], row["asked"]),
                )
                for kind, row in counts.items()
            ],
        )
