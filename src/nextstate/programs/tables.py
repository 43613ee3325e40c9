"""One table of the episode's state, as a program reads it, writes it and learns about it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.core.values import canonical, compact
from nextstate.state.collection import (
    EVERY_FIELD,
    EXISTENCE,
    FIELDS,
    LEFT_OUT,
    MARKERS,
    Collection,
    Declaration,
    field_names,
    field_text,
    key_text,
)
from nextstate.state.facts import conflict
from nextstate.state.records import Undetermined
from nextstate.state.store import UNFILTERED, WHOLE_RECORD, Listing, Provenance, Row, State, listing_topic

Fields = Mapping[str, Json]


class Mistake(ValueError):
    """The program used the interface wrongly."""


class TableEntry(NamedTuple):
    """A record that exists."""

    key: Json
    known: dict[str, Json]
    missing: list[str] | None
    """The fields whose values are unknown. None if their names are unknown too."""


@dataclass(frozen=True, slots=True)
class TableAccess:
    """One table of a state. A read that the state does not settle raises `Undetermined`, with the reason."""

    state: State
    name: str
    declaration: Declaration | None = None

    @property
    def declared_fields(self) -> Sequence[str]:
        return self.declaration.fields if self.declaration else ()

    @property
    def collection(self) -> Collection:
        return self.state.collections[self.name]

    def text_of(self, key: Json) -> str:
        """Returns the key as the state stores it."""
        size = len(self.collection.key)
        if size != 1 and not (isinstance(key, list | tuple) and len(key) == size):
            raise Mistake(f"the key of {self.name} is the tuple ({', '.join(self.collection.key)}), not {key!r}")
        return key_text(list(key) if isinstance(key, tuple) else key)

    def row(self, key: Json) -> Row:
        return self.state.row(self.name, self.text_of(key))

    def unknown(self, key: Json, field: str | None = None) -> Undetermined:
        """Returns the exception that says why a record, or one of its fields, is not known."""
        row = self.row(key)
        subject = f"{self.name}[{key!r}]"
        if field is None and row.exists:
            subject = f"the whole of {subject}"
        elif row.exists:
            subject = f'the field "{field}" of {subject}'
        if row.touched and (field is None or not row.touched.isdisjoint({field, EVERY_FIELD})):
            return Undetermined(f"{subject} is not known, since an earlier call may have changed it")
        return Undetermined(f"{subject} is not known: it is in no snapshot, and no reply has revealed it")

    # Reading

    def get(self, key: Json) -> TableEntry | None:
        row = self.row(key)
        if row.exists is None:
            raise self.unknown(key)
        return self._entry(row, key) if row.exists else None

    def _entry(self, row: Row, key: Json) -> TableEntry:
        names = row.known.get(FIELDS)
        if names is None and FIELDS not in row.touched and EVERY_FIELD not in row.touched:
            names = self._usual_fields(row)
        order = dict.fromkeys([*(names or self.collection.key), *row.known])
        values = row.known if all(name in row.known for name in self.collection.key) else self._with_key(key, row.known)
        known = {name: values[name] for name in order if name not in MARKERS and values.get(name, LEFT_OUT) != LEFT_OUT}
        if names is None:
            return TableEntry(key, known, None)
        expected = dict.fromkeys([*names, *sorted(row.touched - MARKERS)])
        return TableEntry(key, known, [name for name in expected if name not in values])

    def _usual_fields(self, row: Row) -> list[str] | None:
        """Returns the fields that a record is expected to have, or None if they are not known.

        They are those of the learned collection. In a table that is not declared, an exported record is whole as it is.
        """
        if self.declaration is None and self.name in self.state.export:
            return [name for name in self.collection.fields if name in row.known]
        learned = [name for name in self.collection.fields if name not in self.collection.volatile]
        return [*field_names(learned, self.declared_fields)] if learned else None

    def _key_in(self, row: Row, text: str) -> Json:
        values = [row.known.get(name, row.stale.get(name, text)) for name in self.collection.key]
        return values[0] if len(values) == 1 else values

    def knows(self, key: Json, fields: Sequence[str]) -> bool:
        row = self.row(key)
        if not row.exists:
            return row.exists is False
        entry = self._entry(row, key)
        unsure = (field for field in fields if field not in entry.known)
        return not any(entry.missing is None or field in entry.missing for field in unsure)

    def known(self, wanted: Fields) -> list[TableEntry]:
        """Returns the matches among the records that are known. There may be others."""
        return [
            self._entry(row, self._key_in(row, text))
            for text, row in self.state.scan(self.name)
            if row.exists and self._matches(row, wanted)
        ]

    def where(self, wanted: Fields) -> list[TableEntry]:
        return [self._entry(row, self._key_in(row, text)) for text, row in self.matching_rows(wanted)]

    def matching_rows(self, wanted: Fields) -> Iterator[tuple[str, Row]]:
        """Yields every match, in the table's order. This needs a listing of all keys, or of a filter's matches."""
        if not self.collection.key:
            row = self.row(())
            if row.exists:
                yield "", row
            return
        filters = {_filter({name: value}): {name} for name, value in wanted.items()} | {_filter(wanted): set(wanted)}
        listed = self.state.listed(self.name, filters)
        if listed is None:
            subject = f"the {self.name} with {compact(dict(wanted))}" if wanted else f"the records of {self.name}"
            cause = (
                "an earlier call may have changed them"
                if self._was_invalidated()
                else "no snapshot or reply lists them"
            )
            raise Undetermined(f"{subject} are not all known: {cause}")
        listed_filter, keys = listed
        members = set(keys)
        # A record outside the listing can only have joined it if the episode wrote one of these fields.
        deciding = WHOLE_RECORD | filters.get(listed_filter, set())
        for text, row in self.state.scan(self.name, keys):
            if text not in members and row.touched.isdisjoint(deciding):
                continue
            is_match = self._matches(row, wanted)
            if is_match is False:
                continue
            if is_match is None or not row.exists:
                unknown_field = next((name for name in wanted if name not in row.known), None)
                raise self.unknown(self._key_in(row, text), unknown_field)
            if text not in members and not row.created and listed_filter != UNFILTERED:
                raise Undetermined(f"the place of {self.name}[{text!r}] among the other matches is not known")
            yield text, row

    def _was_invalidated(self) -> bool:
        return self.name in self.state.forgotten or self.name in self.state.grown

    def _matches(self, row: Row, wanted: Fields) -> bool | None:
        """Whether the row has the wanted values, or None if that depends on an unknown field."""
        verdict: bool | None = True
        for name, value in wanted.items():
            if name in row.known:
                actual = None if row.known[name] == LEFT_OUT else row.known[name]
                if actual != value:
                    return False
            elif name in row.touched or name in row.known.get(FIELDS, [name]):
                verdict = None
            elif value is not None:
                return False
        return verdict

    # Writing

    def _with_key(self, key: Json, record: Json) -> dict[str, Json]:
        """Returns the record with its key fields set to this key."""
        if not isinstance(record, dict):
            raise Mistake(f"a record of {self.name} is a dict, not {type(record).__name__}")
        parts = self.collection.key_fields(key)
        differing = {name: part for name, part in parts.items() if key_text(record.get(name)) != key_text(part)}
        absent = {name: part for name, part in differing.items() if name not in record}
        return absent | record | differing

    def _as_whole_record(self, record: dict[str, Json]) -> dict[str, Json]:
        optional = {name: LEFT_OUT for name, types in self.collection.fields.items() if types.endswith("?")}
        return optional | record | {FIELDS: field_names(record, self.declared_fields)}

    def put(self, key: Json, record: Json) -> None:
        text = self.text_of(key)
        values = self._as_whole_record(self._with_key(key, record))
        row = self.row(key)
        old = self._entry(row, key) if row.exists else None
        if old is None or old.missing != []:
            self.state.replace(self.name, text, values)
        else:
            self._update(text, row, dict.fromkeys(old.known, LEFT_OUT) | values)

    def put_fields(self, key: Json, fields: Json) -> None:
        """Changes some fields of a record that is only partly known."""
        text = self.text_of(key)
        values = self._with_key(key, fields)
        row = self.row(key)
        if not row.exists:
            self.state.replace(self.name, text, values)
            return
        self._update(text, row, values)
        if FIELDS not in row.known and not self.collection.fields and not values.keys() <= row.known.keys():
            # The record may not have had this field at the start, so a later look shows nothing about that.
            self.state.update(self.name, text, {}, [FIELDS])

    def put_partial(self, key: Json, fields: Json) -> None:
        """Stores a partly known record under another key."""
        self.state.replace(self.name, self.text_of(key), self._with_key(key, fields))

    def _update(self, text: str, row: Row, values: Fields) -> None:
        """Writes only the values that differ, so that the other fields still tell how the episode started."""
        changed = {
            name: value
            for name, value in values.items()
            if name not in row.known or repr(row.known[name]) != repr(value)
        }
        if changed:
            self.state.update(self.name, text, changed)

    def delete(self, key: Json) -> None:
        self.state.update(self.name, self.text_of(key), {EXISTENCE: False}, WHOLE_RECORD)

    def forget(self, key: Json, fields: Sequence[str]) -> None:
        text = self.text_of(key)
        if not fields:
            # A table of one record always has that record.
            kept = self.collection.key_fields(key) if self.collection.key else {EXISTENCE: True}
            self.state.update(self.name, text, kept, WHOLE_RECORD)
            self.state.rows[self.name, text] = replace(self.state.rows[self.name, text], created=False)
        elif self.row(key).exists is not False:
            self.state.update(self.name, text, {}, fields)

    def forget_all(self, fields: Sequence[str] = ()) -> None:
        if not self.collection.key:
            self.forget((), fields)
        elif fields:
            self.state.forget(self.name, fields)
        else:
            self.state.forget_collection(self.name)

    def may_grow(self) -> None:
        self.state.mark_incomplete(self.name)

    # Learning from a reply. Each returns how the reply contradicts what was known, and the reply prevails.

    def reveal(self, key: Json, record: Json, is_whole: bool, provenance: Provenance) -> list[str]:
        row = self.row(key)
        values = self._with_key(key, record)
        contradictions = [f"{self.name}[{key!r}] is known not to exist"] if row.exists is False else []
        for name, value in values.items():
            if name not in self.collection.key and conflict({name: value}, row.known):
                known = field_text(row.known[name])
                contradictions.append(f'"{name}" of {self.name}[{key!r}] is known to be {known}, not {compact(value)}')
        # A record whose fields are known may have more of them than replies show.
        if is_whole and FIELDS not in row.known:
            values = self._as_whole_record(values)
        self.state.reveal(self.name, self.text_of(key), {EXISTENCE: True} | values, provenance)
        return contradictions

    def reveal_missing(self, key: Json, provenance: Provenance) -> list[str]:
        existed = self.row(key).exists
        self.state.reveal(self.name, self.text_of(key), {EXISTENCE: False}, provenance)
        return [f"{self.name}[{key!r}] is known to exist"] if existed else []

    def reveal_keys(self, keys: Sequence[Json], wanted: Fields, provenance: Provenance) -> list[str]:
        """Notes that these are the keys of all records with the `wanted` values, in order."""
        texts = dict.fromkeys(map(self.text_of, keys))
        is_as_at_start = not self._has_touched(WHOLE_RECORD.union(wanted))
        contradictions = []
        for key in keys:
            contradictions += self.reveal(key, dict(wanted), is_whole=False, provenance=provenance)
        for text, row in list(self.state.scan(self.name)):
            if text in texts or not (row.exists or row.touched):
                continue
            key = self._key_in(row, text)
            if not wanted:
                contradictions += self.reveal_missing(key, provenance)
            elif row.exists and self._matches(row, wanted):
                contradictions.append(f"{self.name}[{key!r}] is known to have {compact(dict(wanted))}")
                self.forget(key, ())
        for text in texts:
            # The list gives its place, so it no longer goes to the end as a new record does.
            self.state.rows[self.name, text] = replace(self.state.rows[self.name, text], created=False)
        self.state.listings[self.name, _filter(wanted)] = Listing(tuple(texts), complete=True)
        if is_as_at_start:
            self.state.recorded_facts.witness(listing_topic(self.name), _filter(wanted), {"keys": list(texts)})
        return contradictions

    def _has_touched(self, fields: Iterable[str]) -> bool:
        rows = (row for (name, _), row in self.state.rows.items() if name == self.name)
        return self._was_invalidated() or any(not row.touched.isdisjoint(fields) for row in rows)


def _filter(wanted: Fields) -> str:
    return canonical(dict(wanted)) if wanted else UNFILTERED
