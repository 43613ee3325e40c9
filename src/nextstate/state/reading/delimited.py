"""The table in a text file whose cells are separated by commas, semicolons, tabs or bars."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from nextstate.core.errors import InputError
from nextstate.state.reading.grids import read_grid
from nextstate.state.rows import Rows

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",;\t|"
_ROWS_TO_JUDGE_BY = 500
_LONGEST_CELL = 2**31 - 1


def read_delimited(path: Path, text: str, *, trim: bool = True) -> Rows:
    """Returns the table's rows. Without `trim`, cells keep the spaces and line breaks around their text."""
    csv.field_size_limit(_LONGEST_CELL)
    # Fixed-width exports pad their cells with NUL.
    lines = io.StringIO(text.replace("\0", ""), newline="").readlines()
    if declared := re.match(r"\"?sep=([^\"\r\n ])\"?\r?\n", text):
        separator = declared[1]
        lines[0] = "\n"
    else:
        separator = max(_SEPARATORS, key=lambda mark: _how_well_it_splits(lines, mark))
    try:
        grid = list(_numbered_rows(path, lines, separator, trim))
    except csv.Error as error:
        raise InputError(f"{path}: not readable as CSV ({error}). Save it again.") from None
    rows = read_grid(f"{path}, line", grid)
    if rows is None:
        raise InputError(f"{path} is empty. An empty table still needs its header row.")
    return rows


def _split(lines: Iterable[str], separator: str, *, strict: bool = False, trim: bool = True) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=trim, strict=strict)


def _how_well_it_splits(lines: list[str], separator: str) -> tuple[int, int]:
    """Returns how many rows have several cells, and how many of those have the same number of them."""
    widths = Counter(len(row) for row in islice(_split(lines, separator), _ROWS_TO_JUDGE_BY) if len(row) > 1)
    return widths.total(), max(widths.values(), default=0)


def _numbered_rows(path: Path, lines: list[str], separator: str, trim: bool) -> Iterator[tuple[int, list[str]]]:
    # With a further line, a quote that is left open in the last row runs over two lines, like any other.
    lines = [*lines, "\n"]
    reader = _split(lines, separator, trim=trim)
    start = 0
    for row in reader:
        if reader.line_num > start + 1 and _has_open_quote(lines[start : reader.line_num], separator, len(row)):
            raise InputError(
                f"{path}, line {start + 1}: a quote opens in this row and is not closed. "
                'Close it, and write a quote inside a quoted cell as "".'
            )
        yield start + 1, [cell.strip() for cell in row] if trim else row
        start = reader.line_num


def _has_open_quote(lines: list[str], separator: str, width: int) -> bool:
    """Whether the lines of one row hold an unclosed quote. A stray quote some rows down may seem to close it."""
    try:
        next(_split(lines, separator, strict=True))
    except csv.Error:
        return True
    return width > 2 and all(line.count(separator) == width - 1 for line in lines)
