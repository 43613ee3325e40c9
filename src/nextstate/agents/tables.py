"""Item F1 and row F1 of an answer against a table."""

import csv
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from nextstate.agents.cells import plain, same_cell
from nextstate.core.scenario import AnswerTable
from nextstate.core.values import after_thinking
from nextstate.traces.formats.inline import tagged

Rows = list[list[str]]
_LONGEST_ANSWER = 100_000


class TableScores(NamedTuple):
    item_f1: float
    row_f1: float


def markdown_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def table_f1(answer: str, truth: AnswerTable, *, count_given: bool = True) -> TableScores:
    """Scores an answer. A row counts only if its keys are right, and only once. Extra rows lower the precision."""
    given = _aligned(_read(answer[-_LONGEST_ANSWER:], truth), truth)
    first_scored = truth.keys if truth.keys_given and not count_given else 0
    unmatched = list(truth.rows)
    right_cells = right_rows = 0
    for row in given:
        matches = [list(map(same_cell, row, true_row)) for true_row in unmatched]
        candidates = [(sum(same), index) for index, same in enumerate(matches) if all(same[: truth.keys]) and any(same)]
        if not candidates:
            continue
        _, best = max(candidates)
        right_cells += sum(matches[best][first_scored:])
        if all(matches[best]):
            right_rows += 1
        del unmatched[best]
    rows = len(given) + len(truth.rows)
    return TableScores(2 * right_cells / (rows * (len(truth.columns) - first_scored)), 2 * right_rows / rows)


def _read(answer: str, truth: AnswerTable) -> Rows:
    """Returns the rows of the block that looks most like the table that was asked for. In a tie, the last wins."""
    answer = after_thinking(answer).replace("\0", "")
    if in_tags := tagged(answer, "answer"):
        answer = in_tags[-1]
    width = len(truth.columns)
    blocks = [_markdown_rows(block) for block in re.findall(r"(?:^.*\|.*(?:\n|\Z))+", answer, re.M)]
    if width > 1:
        blocks += _delimited_blocks(answer, width)
    elif not any(len(block) > 1 for block in blocks):
        return _values(answer)
    wanted = {_name(column) for column in truth.columns}

    def rank(rows: Rows) -> tuple[bool, bool]:
        has_header = bool(rows) and any(_name(cell) in wanted for cell in rows[0])
        return has_header, len(rows) > 1

    return max(reversed(blocks), key=rank, default=[])


def _delimited_blocks(answer: str, width: int) -> list[Rows]:
    """Returns each run of lines that commas, semicolons or tabs split into at least `width` cells."""
    lines = [line.strip() for line in answer.splitlines() if "|" not in line and not line.rstrip().endswith(":")]
    blocks = []
    for delimiter in ",;\t":
        rows = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for line in lines)
        blocks += [list(run) for is_wide, run in itertools.groupby(rows, lambda row: len(row) >= width) if is_wide]
    return blocks


def _markdown_rows(block: str) -> Rows:
    lines = (line.strip() for line in block.splitlines() if not re.fullmatch(r"[\s|:-]*", line))
    cells = (re.split(r"(?<!\\)\|", line.removeprefix("|").removesuffix("|")) for line in lines)
    return [[cell.strip().replace(r"\|", "|") for cell in row] for row in cells]


def _values(answer: str) -> Rows:
    """Returns a row for each line after the last "Answer:". A sentence that ends in "is X" gives X."""
    said = re.split(r"(?i)\banswer(?: is)?\**:\**", answer)[-1]
    lines = (re.sub(r"^(?:[-*]|\d+[.)]) ", "", line.strip()) for line in said.splitlines())
    kept = (line for line in lines if line and not line.endswith(":") and not re.match(r"(?i)```|\W*sources?\b", line))
    return [[re.split(r" (?:is|was) ", line)[-1]] for line in kept]


def _aligned(rows: Rows, truth: AnswerTable) -> Rows:
    """Returns the rows without their header, and with their cells in the order of the true columns."""
    if not rows:
        return []
    body = rows[1:] if _has_header(rows, truth) else rows
    given_column = _match_columns(rows[0], body, truth)
    order = [given_column.get(column) for column in range(len(truth.columns))]
    return [[row[index] if index is not None and index < len(row) else "" for index in order] for row in body]


def _has_header(rows: Rows, truth: AnswerTable) -> bool:
    """The first row is a header if it names a column, or if it has neither a number nor a true value."""
    if {*map(_name, rows[0])} & {*map(_name, truth.columns)}:
        return True
    if len(rows) <= 1 or len(truth.columns) <= 1 or _has_number(rows[0]):
        return False
    return not any(same_cell(cell, true) for cell in rows[0] for row in truth.rows for true in row)


def _match_columns(first_row: list[str], body: Rows, truth: AnswerTable) -> dict[int, int]:
    """Maps the index of each true column to that of a given one: by name, or else by how many cells agree."""
    names = [_name(cell) for cell in first_row]
    matched = {true: names.index(name) for true, name in enumerate(map(_name, truth.columns)) if name in names}

    def are_free(true: int, given: int) -> bool:
        return true not in matched and given not in matched.values()

    agreement = {}
    for true, given in itertools.product(range(len(truth.columns)), range(len(names))):
        if are_free(true, given):
            cells = [row[given] for row in body if given < len(row)]
            agreement[true, given] = sum(any(same_cell(cell, row[true]) for row in truth.rows) for cell in cells)
    # In a tie, a column stays where it is.
    for true, given in sorted(agreement, key=lambda pair: (-agreement[pair], pair[0] != pair[1])):
        if are_free(true, given):
            matched[true] = given
    return matched


def _name(heading: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", plain(heading))


def _has_number(row: Sequence[str]) -> bool:
    return any(re.match(r"\W*\d", cell) for cell in row)
