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
    collection: Collection
    rows: list[Record]

    @cached_property
    def labels(self) -> list[str]:
        """The text fields, apart from keys and times, in which no two rows agree."""
        others = (
            field for field in self.collection.fields if field not in (*self.collection.key, *self.collection.links)
        )
        return [
            field
            for field in others
            if "date" not in self.collection.fields[field]
            and all(isinstance(row.get(field), str) and re.search(r"[^\W\d_]{3}", row[field]) for row in self.rows)
            and len({row[field] for row in self.rows}) == len(self.rows) > 0
        ]

    @cached_property
    def name_field(self) -> str | None:
        """The label whose values are made of words that recur, as people's names are, if there is one."""
        for field in self.labels:
            if not all(_PERSONAL.fullmatch(row[field]) for row in self.rows):
                continue
            words = [word for row in self.rows for word in row[field].split()]
            if len(set(words)) < len(words):
                return field
        return None

    def name_parts(self, position: int) -> list[str]:
        return sorted({row[self.name_field].split()[position] for row in self.rows}) if self.name_field else []

    def key_of(self, row: Record) -> str:
        return self.collection.key_of(row) or ""

    def identifiers(self, row: Record) -> list[str]:
        """Returns the texts by which a task or a reply can name this row."""
        keys = [row[field] for field in self.collection.key if isinstance(row[field], str) and len(row[field]) >= 4]
        return keys + [row[field] for field in self.labels]

    def targets(self, row: Record) -> Iterator[tuple[str, str]]:
        """Yields the collection and key of each record that this row links to."""
        for field, link in self.collection.links.items():
            yield from ((link.to, key_text(key)) for key in leaves(row.get(field)) if key is not None)


Tables = Mapping[str, SeedTable]


def links_are_known(tables: Tables) -> bool:
    """Says whether every table's fields are known. If only a program uses a table, any field may be a link."""
    return all(table.collection.fields for table in tables.values())
