"""The table in a grid of cells that people have laid out: titles above it, totals and notes below."""

import contextlib
import math
import re
from collections.abc import Sequence

from nextstate.core.errors import InputError
from nextstate.state.cells import CellError, read_number
from nextstate.state.reading.parts import note_skipped
from nextstate.state.rows import Rows

Line = tuple[int, list[str]]
"""A row's number and its cells."""
NO_VALUE = "\0no value"
"""Stands for a formula that has no result."""

_TOTAL = re.compile(
    r"(.+ total|(grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt(summe)?|合计|合計|总计|итого)\s*(\(.*\)|:.*)?",
    re.I,
)
_AMOUNT = re.compile(r"[^a-z]*\d[^a-z]*", re.I)


def read_grid(source: str, grid: Sequence[Line]) -> Rows | None:
    """Returns the table in the grid, or None if the grid is empty. `source` precedes a row's number in messages."""
    lines = [line for line in grid if any(line[1])]
    if not lines:
        return None
    first = _header_position(lines)
    number, header = lines[first]
    names = [name for name in header if name]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f'{source} {number}: the column "{repeated}" appears twice. Rename or remove one.')
    body = [line for line in lines[first + 1 :] if line[1] != header]
    for number, cells in body:
        if len(cells) < len(header):
            cells += [""] * (len(header) - len(cells))
        elif any(cells[len(header) :]):
            raise InputError(f"{source} {number}: more cells than the header has. Quote cells that hold the separator.")
    body = _without_totals(source, _without_footer(source, body))
    records = (dict(zip(header, cells, strict=False)) for _, cells in body)
    rows = Rows(records, ((source, number) for number, _ in body))
    for position, name in enumerate(header):
        if name:
            continue
        if filled := next((number for number, cells in body if cells[position]), None):
            note_skipped(f"column {position + 1} from {source} {filled} on", "it has no name in the header")
        for row in rows:
            row.pop("", None)
    return rows


def _header_position(lines: Sequence[Line]) -> int:
    """Returns the position of the header. Titles above it fill fewer cells than it does."""
    filled = [len(cells) - cells.count("") for _, cells in lines]
    most = max(filled)
    position = next(index for index, count in enumerate(filled) if 2 * count > most)
    while position + 1 < len(lines) and _is_title_of(lines[position], lines[position + 1]):
        position += 1
    return position


def _is_title_of(line: Line, below: Line) -> bool:
    """Whether `line` is a title, such as `Exported on, 2026-01-05`, above a wider row of column names."""
    names = [cell for cell in below[1] if cell]
    are_names = len(set(names)) == len(names) and not any(map(_AMOUNT.fullmatch, names))
    is_set_apart = below[0] > line[0] + 1 or (len(line[1]) >= _width(below[1]) and any(map(_is_label, line[1])))
    return are_names and is_set_apart and _width(line[1]) < _width(below[1])


def _is_label(cell: str) -> bool:
    return cell.endswith(":") or bool(_AMOUNT.fullmatch(cell))


def _width(cells: list[str]) -> int:
    return max(position + 1 for position, cell in enumerate(cells) if cell)


def _without_footer(source: str, body: list[Line]) -> list[Line]:
    """Drops closing lines such as `Exported by Ann` or `(30 rows)`, where they cannot be records."""
    end = len(body)
    while end and _may_be_a_note(body[end - 1][1]):
        end -= 1
    if end in (0, len(body)):
        return body
    is_set_apart = body[end][0] > body[end - 1][0] + 1 and all(any(cells[1:]) for _, cells in body[:end])
    if not is_set_apart and any(" " in cells[0] for _, cells in body[: end - 1]):
        return body
    for number, _ in body[end:]:
        note_skipped(f"{source} {number}", "it is a note below the table")
    return body[:end]


def _may_be_a_note(cells: list[str]) -> bool:
    return len(cells) > 1 and not any(cells[1:]) and bool(re.search(r" |^[`=*_-]{3,}$", cells[0]))


def _without_totals(source: str, body: list[Line]) -> list[Line]:
    labelled = {number for number, cells in body if _has_total_label(cells)}
    suspects = labelled | {number for number, cells in body[-1:] if not cells[0]}
    records = [cells for number, cells in body if number not in suspects]
    if not suspects or not records:
        return body
    always_filled = [position for position, column in enumerate(zip(*records, strict=False)) if all(column)]
    totals = set()
    for number, cells in body:
        if number not in suspects:
            continue
        has_gaps = not all(cells[position] for position in always_filled)
        if number in labelled:
            is_total = has_gaps or (number == body[-1][0] and _holds_sums(cells, records))
        else:
            is_total = has_gaps and all(map(_is_amount, filter(None, cells))) and _holds_sums(cells, records)
        if is_total:
            totals.add(number)
            note_skipped(f"{source} {number}", "it is a row of totals")
    return [line for line in body if line[0] not in totals]


def _has_total_label(cells: list[str]) -> bool:
    filled = filter(None, cells)
    return bool(_TOTAL.fullmatch(next(filled))) and all(map(_is_amount, filled))


def _is_amount(cell: str) -> bool:
    return cell in (NO_VALUE, "-") or bool(_AMOUNT.fullmatch(cell))


def _holds_sums(cells: list[str], records: list[list[str]]) -> bool:
    """Whether some cell is the sum of its column, or a formula that may be."""
    for cell, column in zip(cells, zip(*records, strict=False), strict=False):
        if cell == NO_VALUE and NO_VALUE not in column:
            return True
        with contextlib.suppress(CellError):
            total = read_number(cell)
            if total and len(column) > 1 and math.isclose(total, sum(map(read_number, filter(None, column)))):
                return True
    return False
