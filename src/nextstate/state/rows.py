"""The rows of an exported table, and where each was read."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from nextstate.core.errors import InputError
from nextstate.core.types import Json

RowDict = dict[str, Json]
Tables = dict[str, list[RowDict]]
RowLocation = tuple[str, int]
"""A source and a number in it, such as `("orders.csv, row", 5)`."""
_FRACTION = re.compile(r"-?\d+\.\d+")


class Rows(list[RowDict]):
    """Rows that know their files, so that an error can name them. To everything else they are a plain list."""

    def __init__(self, rows: Iterable[RowDict] = (), places: Iterable[RowLocation] = ()) -> None:
        super().__init__(rows)
        self.places = list(places)


@functools.lru_cache(maxsize=100_000)
def plain_name(name: str) -> str:
    """Returns a name without case or punctuation, so that `Contact ID`, `contactId` and `contact_id` are equal."""
    return re.sub(r"[\W_]", "", name).casefold()


def as_tables(state: Mapping[str, Json]) -> Tables:
    """Returns each table as a list of rows, whether it came as a list, as an object keyed by id, or as one record.

    The keys of an object go into a column named "".
    """
    tables: Tables = {}
    for name, table in state.items():
        if isinstance(table, dict):
            if all(isinstance(row, dict) for row in table.values()):
                table = [{"": key} | row for key, row in table.items()]
            else:
                table = [table]
        if not isinstance(table, list) or not all(isinstance(row, dict) for row in table):
            raise InputError(f'State "{name}": expected a list of records, or one record.')
        tables[name] = table
    return tables


def numbered(rows: Sequence[RowDict], source: str) -> Rows:
    """Returns the rows with their places. Rows that have none yet are numbered from 1, as records of `source`."""
    if isinstance(rows, Rows) and len(rows.places) == len(rows):
        return rows
    label = f"{source}, record"
    return Rows(rows, ((label, number) for number in range(1, len(rows) + 1)))


def place_text(place: RowLocation) -> str:
    return f"{place[0]} {place[1]}"


def by_source(rows: list[RowDict]) -> Iterator[list[RowDict]]:
    """Yields the parts that these rows were joined from."""
    if not isinstance(rows, Rows) or not rows.places or rows.places[0][0] == rows.places[-1][0]:
        yield rows
        return
    for _, part in groupby(zip(rows, rows.places, strict=False), key=lambda pair: pair[1][0]):
        yield [row for row, _ in part]


def columns_of(rows: Iterable[RowDict]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def joined(parts: Sequence[Rows]) -> Rows:
    """Joins the parts of a table. Columns keep their first spelling. A row that an earlier part has is kept once."""
    spellings: dict[str, str] = {}
    seen: set[frozenset[tuple[str, str]]] = set()
    whole = Rows()
    for part in parts:
        columns = columns_of(part)
        names = {column: spellings.get(plain_name(column), column) for column in columns}
        spellings |= {plain_name(name): name for name in names.values()}
        rows = [{names[column]: cell for column, cell in row.items()} for row in part]
        contents = [frozenset(zip(row, map(_comparable, row.values()), strict=True)) for row in rows]
        # Where rows repeat within one part, as in a log of events, equal rows are not the same row.
        has_repeats = len(set(contents)) < len(contents)
        for row, content, place in zip(rows, contents, part.places, strict=True):
            if has_repeats or content not in seen:
                whole.append(row)
                whole.places.append(place)
        seen.update(contents)
    return whole


def _comparable(cell: Json) -> str:
    """Returns the same text for a value, whichever format its part was saved in."""
    text = "" if cell is None else str(cell)
    if text in ("True", "TRUE", "False", "FALSE"):
        return text.lower()
    return text.rstrip("0").removesuffix(".") if _FRACTION.fullmatch(text) else text
