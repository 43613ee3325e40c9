"""A state's tables, and what can be told about their fields from the values."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from nextstate.core.types import Json
from nextstate.core.values import leaves
from nextstate.state.collection import LEFT_OUT, MARKERS, Collection, key_text
from nextstate.state.store import Row

Record = dict[str, Json]
_PERSONAL = re.compile(r"[A-Z][a-z]+(?: [A-Z][a-z]+){1,2}")


def as_record(row: Row) -> Record:
    return {field: value for field, value in row.known.items() if field not in MARKERS and value != LEFT_OUT}


@dataclass(frozen=True)
class SeedTable:
    name: str
    kind: Collection
    rows: list[Record]

    @cached_property
    def labels(self) -> list[str]:
        """The text fields, apart from keys and times, in which no two rows agree."""
        others = (field for field in self.kind.fields if field not in (*self.kind.key, *self.kind.links))
        return [
            field
            for field in others
            if "date" not in self.kind.fields[field]
            and all(isinstance(row.get(field), str) and re.search(r"[^\W\d_]{3}", row[field]) for row in self.rows)
            and len({row[field] for row in self.rows}) == len(self.rows) > 0
        ]

    @cached_property
    def name_field(self) -> str | None:
        """One whose values are put together from parts that recur, as people's names are."""
        for field in (field for field in self.labels if all(_PERSONAL.fullmatch(row[field]) for row in self.rows)):
            words = [word for row in self.rows for word in row[field].split()]
            if len(set(words)) < len(words):
                return field
        return None

    def name_parts(self, place: int) -> list[str]:
        return sorted({row[self.name_field].split()[place] for row in self.rows}) if self.name_field else []

    def key_of(self, row: Record) -> str:
        return self.kind.key_of(row) or ""

    def identifiers(self, row: Record) -> list[str]:
        """Texts by which a task or a reply can name this row."""
        keys = [row[field] for field in self.kind.key if isinstance(row[field], str) and len(row[field]) >= 4]
        return keys + [row[field] for field in self.labels]

    def targets(self, row: Record) -> Iterator[tuple[str, str]]:
        """The collection and key of each record that this row points to."""
        for field, link in self.kind.links.items():
            yield from ((link.to, key_text(key)) for key in leaves(row.get(field)) if key is not None)


Tables = Mapping[str, SeedTable]


def links_are_known(tables: Tables) -> bool:
    """Nothing is known of the fields of a table that only a program uses, so any of them may point to any record."""
    return all(table.kind.fields for table in tables.values())
