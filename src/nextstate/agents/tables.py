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
    """A row counts only if its keys are right, and only once. Rows that are too many lower the precision."""
    given = _aligned(_read(answer[-_LONGEST_ANSWER:], truth), truth)
    first = 0 if count_given or not truth.keys_given else truth.keys
    left, cells, whole = list(truth.rows), 0, 0
    for row in given:
        matches = [[*map(same_cell, row, true)] for true in left]
        if fitting := [(sum(same), at) for at, same in enumerate(matches) if all(same[: truth.keys]) and any(same)]:
            at = max(fitting)[1]
            cells, whole = cells + sum(matches[at][first:]), whole + all(matches[at])
            del left[at]
    rows = len(given) + len(truth.rows)
    return TableScores(2 * cells / (rows * (len(truth.columns) - first)), 2 * whole / rows)


def _read(answer: str, truth: AnswerTable) -> Rows:
    """The block that is most like the table that was asked for, and of those the last."""
    answer = after_thinking(answer).replace("\0", "")
    answer, width = next(reversed(tagged(answer, "answer")), answer), len(truth.columns)
    blocks = [*map(_markdown_rows, re.findall(r"(?:^.*\|.*(?:\n|\Z))+", answer, re.M))]
    if width == 1 and not any(len(block) > 1 for block in blocks):
        return _values(answer)
    lines = [line.strip() for line in answer.splitlines() if not line.rstrip().endswith(":")]
    for mark in ",;\t" if width > 1 else "":
        rows = (
            next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for line in lines if "|" not in line
        )
        blocks += [[*run] for is_wide, run in itertools.groupby(rows, lambda row: len(row) >= width) if is_wide]
    wanted = {*map(_name, truth.columns)}
    return max(
        reversed(blocks), key=lambda rows: (bool(rows and wanted & {*map(_name, rows[0])}), len(rows) > 1), default=[]
    )


def _markdown_rows(block: str) -> Rows:
    lines = (line.strip() for line in block.splitlines() if not re.fullmatch(r"[\s|:-]*", line))
    cells = (re.split(r"(?<!\\)\|", line.removeprefix("|").removesuffix("|")) for line in lines)
    return [[cell.strip().replace(r"\|", "|") for cell in row] for row in cells]


def _values(answer: str) -> Rows:
    """One for each line after the last "Answer:". Of a sentence that ends in "is X", that is X."""
    said = re.split(r"(?i)\banswer(?: is)?\**:\**", answer)[-1]
    lines = (re.sub(r"^(?:[-*]|\d+[.)]) ", "", line.strip()) for line in said.splitlines())
    kept = (line for line in lines if line and not line.endswith(":") and not re.match(r"(?i)```|\W*sources?\b", line))
    return [[re.split(r" (?:is|was) ", line)[-1]] for line in kept]


def _aligned(rows: Rows, truth: AnswerTable) -> Rows:
    """Without the header, and in the truth's order of columns, which are told by name or else by content."""
    if not rows:
        return []
    names, wanted = [_name(cell) for cell in rows[0]], [_name(column) for column in truth.columns]
    is_known = any(same_cell(cell, true) for cell in rows[0] for row in truth.rows for true in row)
    has_header = bool({*names} & {*wanted}) or (
        len(rows) > 1 and len(wanted) > 1 and not is_known and not _has_number(rows[0])
    )
    body, places = rows[has_header:], {at: names.index(name) for at, name in enumerate(wanted) if name in names}
    agreement = {
        (at, place): sum(any(same_cell(row[place], true[at]) for true in truth.rows) for row in body if row[place:])
        for at in range(len(wanted))
        for place in range(len(names))
        if at not in places and place not in places.values()
    }
    for at, place in sorted(agreement, key=lambda pair: (-agreement[pair], pair[0] != pair[1])):
        if at not in places and place not in places.values():
            places[at] = place
    return [
        [row[places[at]] if places.get(at, len(row)) < len(row) else "" for at in range(len(wanted))] for row in body
    ]


def _name(heading: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", plain(heading))


def _has_number(row: Sequence[str]) -> bool:
    return any(re.match(r"\W*\d", cell) for cell in row)
