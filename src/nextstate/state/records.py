"""Records and collections as expressions see them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nextstate.core.types import Json
from nextstate.state.collection import EXISTENCE, FIELDS, LEFT_OUT, MARKERS, key_text
from nextstate.state.rows import plain_name
from nextstate.state.store import UNSEEN, Row, State


class Undetermined(Exception):
    """The value cannot be determined from what the episode knows."""


@dataclass(slots=True)
class Record:
    """A record in one state. Reading something that is not known raises `Undetermined`."""

    state: State
    collection: str
    key: str | None
    """None where a search for the record found nothing."""
    row: Row
    key_value: Json = None

    def part(self, name: str) -> Json:
        """Returns the value of a field, or None for an optional field that the record lacks."""
        known = self.row.known
        if name not in known or known.get(EXISTENCE) is False:
            raise Undetermined
        value = known[name]
        return None if value == LEFT_OUT else value

    def shown(self, fields: Sequence[str] | None = None) -> dict[str, Json]:
        """Returns these fields, by default all, as a reply would show them. Each of them has to be known."""
        known = self.row.known
        names = fields or self.state.collections[self.collection].fields or known.get(FIELDS)
        if not self.row.exists or names is None or any(name not in known for name in names):
            raise Undetermined
        return {name: known[name] for name in names if known[name] != LEFT_OUT}

    def last_seen(self) -> dict[str, Json]:
        """Returns the known fields, and the last values of invalidated ones."""
        values = self.row.stale | self.row.known
        names = dict.fromkeys([*self.state.collections[self.collection].fields, *values])
        return {name: values[name] for name in names if name not in MARKERS and values.get(name, LEFT_OUT) != LEFT_OUT}

    def disclosed(self) -> dict[str, Json]:
        """Returns `last_seen` without the hidden fields, for a prompt or a report."""
        return {
            name: value for name, value in self.last_seen().items() if not is_hidden(self.state, self.collection, name)
        }

    def within(self, state: State) -> "Record":
        """Returns the same record in another state."""
        row = self.row if self.key is None else state.row(self.collection, self.key)
        return Record(state, self.collection, self.key, row, self.key_value)


@dataclass(frozen=True, slots=True)
class RecordTable:
    """A collection in one state. Iterating over it raises `Undetermined` unless all of its keys are known."""

    state: State
    name: str

    def part(self, key: Json) -> Record | None:
        """Returns the record with this key, whether or not it exists."""
        if key is None:
            return None
        text = key_text(key)
        return Record(self.state, self.name, text, self.state.row(self.name, text), key)

    def __iter__(self) -> Iterator[Record]:
        if not self.is_complete():
            raise Undetermined
        for record in self.known():
            if record.row.exists is None:
                raise Undetermined
            yield record

    def is_complete(self) -> bool:
        return self.state.listed(self.name) is not None

    def known(self) -> Iterator[Record]:
        """Yields the records about which something is known. There may be others."""
        return (
            Record(self.state, self.name, key, row)
            for key, row in self.state.scan(self.name)
            if row.known or row != UNSEEN
        )


def is_hidden(state: State, collection: str, field: str) -> bool:
    return plain_name(field) in state.hidden_fields(collection)


def plain(value: Json) -> Json:
    """Returns `value` as plain JSON, with every record in it written out."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Record):
        return value.shown()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if item != LEFT_OUT}
    if isinstance(value, list | RecordTable):
        return [plain(item) for item in value]
    raise Undetermined
