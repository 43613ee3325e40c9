"""The records of one episode: a small overlay of its own, over an export and the recordings."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from nextstate.core.types import Json
from nextstate.state.collection import EVERY_FIELD, EXISTENCE, FIELDS, Collection
from nextstate.state.facts import RecordedFacts

Provenance = Literal["recorded", "written", "invented"]
UNFILTERED = ""


@dataclass(frozen=True, slots=True)
class Row:
    """Each field is known, or invalidated (its last value is in `stale`), or unseen."""

    known: dict[str, Json] = field(default_factory=dict)
    stale: dict[str, Json] = field(default_factory=dict)
    touched: frozenset[str] = frozenset()
    """What the episode may have changed. Recordings have no say in these any more."""
    provenance: Provenance = "recorded"
    created: bool = False

    @property
    def exists(self) -> bool | None:
        return self.known.get(EXISTENCE)

    def without(self, fields: Iterable[str]) -> Self:
        if not fields:
            return self
        names = self.known if EVERY_FIELD in fields else fields
        lost = {name: self.known[name] for name in names if name in self.known}
        known = {name: value for name, value in self.known.items() if name not in lost}
        return type(self)(known, self.stale | lost, self.touched.union(fields), self.provenance, self.created)


UNSEEN = Row()
ABSENT = Row({EXISTENCE: False})
WHOLE_RECORD = frozenset({EXISTENCE, EVERY_FIELD})
Export = Mapping[str, Mapping[str, Row]]


class Listing(NamedTuple):
    """The keys that matched a filter, from the first page on."""

    keys: tuple[str, ...]
    complete: bool


def nothing_hidden(collection: str) -> Container[str]:
    return ()


def record_topic(collection: str) -> str:
    return f"record {collection}"


def listing_topic(collection: str) -> str:
    return f"listing {collection}"


@dataclass(slots=True)
class State:
    collections: Mapping[str, Collection]
    export: Export
    recorded_facts: RecordedFacts
    invent: bool = True
    rows: dict[tuple[str, str], Row] = field(default_factory=dict)
    listings: dict[tuple[str, str], Listing] = field(default_factory=dict)
    forgotten: dict[str, frozenset[str]] = field(default_factory=dict)
    """Fields that a write may have changed in any record of a collection."""
    last: Mapping[str, Json] = field(default_factory=dict)
    """The arguments of each write's latest success. A login leaves no other trace."""
    grown: frozenset[str] = frozenset()
    """Collections that gained a record whose key the episode was not told."""
    incomplete: frozenset[str] = frozenset()
    """Collections that have more records than the export holds."""
    hidden_fields: Callable[[str], Container[str]] = nothing_hidden
    """For a collection, the plain names of the fields whose values must reach no prompt and no report."""

    def copy(self) -> Self:
        """Rows are immutable, so this copies only three small indexes."""
        indexes = dict(self.rows), dict(self.listings), dict(self.forgotten)
        shared = self.collections, self.export, self.recorded_facts, self.invent
        return type(self)(*shared, *indexes, self.last, self.grown, self.incomplete, self.hidden_fields)

    def fork(self) -> Self:
        forked = self.copy()
        forked.recorded_facts = self.recorded_facts.fork()
        return forked

    def row(self, collection: str, key: str) -> Row:
        own = self.rows.get((collection, key))
        if own and (own.created or own.exists is False or (FIELDS in own.known and self._is_whole(collection, own))):
            return own
        initial = self._initial(collection, key)
        if lost := self.forgotten.get(collection):
            initial = initial.without(lost)
        if own is None and not initial.exists and collection in self.grown:
            initial = Row(touched=frozenset(self.collections[collection].everything()))
        if own is None:
            if initial.exists is None and (everything := self._listed(collection, UNFILTERED)) is not None:
                return initial if key in everything else ABSENT
            return initial
        if initial.exists is False:
            return own
        beneath = initial.without(own.touched)
        return Row(beneath.known | own.known, beneath.stale | own.stale, beneath.touched, own.provenance)

    def _is_whole(self, collection: str, row: Row) -> bool:
        fields, known = self.collections[collection].fields, row.known.keys()
        if FIELDS in known:
            return known >= fields.keys() and known >= row.known[FIELDS].keys()
        return bool(fields) and known >= fields.keys()

    def _initial(self, collection: str, key: str) -> Row:
        if collection not in self.export or (collection in self.incomplete and key not in self.export[collection]):
            recalled = self.recorded_facts.recall(record_topic(collection), key)
            return Row(recalled if self.collections[collection].key else recalled | {EXISTENCE: True})
        exported = self.export[collection].get(key, ABSENT)
        if exported is ABSENT or self._is_whole(collection, exported):
            return exported
        return Row(self.recorded_facts.recall(record_topic(collection), key) | exported.known)

    def _listed(self, collection: str, filter: str) -> Iterable[str] | None:
        if (listing := self.listings.get((collection, filter))) and listing.complete:
            return listing.keys
        lost = self.forgotten.get(collection, frozenset())
        if collection in self.grown or EXISTENCE in lost or (lost and filter != UNFILTERED):
            return None
        if collection in self.export and collection not in self.incomplete:
            return self.export[collection] if filter == UNFILTERED else None
        keys: list[str] | None = self.recorded_facts.recall(listing_topic(collection), filter).get("keys")
        return keys

    def listed(self, collection: str, filters: Iterable[str] = ()) -> tuple[str, Iterable[str]] | None:
        """The widest of these filters whose matches are all known, and their keys when that was so."""
        for filter in (UNFILTERED, *filters):
            if (keys := self._listed(collection, filter)) is not None:
                return filter, keys
        return None

    def scan(self, collection: str, keys: Iterable[str] | None = None) -> Iterator[tuple[str, Row]]:
        """The rows for `keys` (by default all that are known of), then the episode's own, oldest first."""
        if keys is None:
            listed = self.listed(collection)
            keys = listed[1] if listed else self._keys_heard_of(collection)
        own = {key: row for (name, key), row in self.rows.items() if name == collection}
        ordered = dict.fromkeys(key for key in keys if key not in own or not own[key].created) | own
        # Most rows are as they were exported, and need none of the care that `row` takes.
        exported = {} if collection in self.forgotten else self.export.get(collection, {})
        for key in ordered:
            is_plain = key not in own and (row := exported.get(key)) and self._is_whole(collection, row)
            if (row := exported[key] if is_plain else self.row(collection, key)).known.get(EXISTENCE) is not False:
                yield key, row

    def _keys_heard_of(self, collection: str) -> Iterable[str]:
        if collection in self.incomplete:
            return [*self.export.get(collection, ()), *self.recorded_keys(collection)]
        return self.export.get(collection) or self.recorded_keys(collection)

    def untouched_export(self, collection: str) -> Mapping[str, Row] | None:
        """The export's table, if it is complete and the episode has neither changed it nor learned more of it."""
        has_own = any(name == collection for name, _ in (*self.rows, *self.listings))
        if has_own or collection in self.forgotten or collection in self.grown or collection in self.incomplete:
            return None
        return self.export.get(collection)

    def has_changed(self, collection: str) -> bool:
        written = any(name == collection and row.touched for (name, _), row in self.rows.items())
        return written or collection in self.forgotten or collection in self.grown

    def recorded_keys(self, collection: str) -> Mapping[str, None]:
        return self.recorded_facts.index.keys(record_topic(collection))

    def keys_ever_used(self, collection: str) -> set[str]:
        own = {key for (name, key), row in self.rows.items() if name == collection and (row.touched or row.exists)}
        if listed := self.listed(collection):
            return own.union(listed[1])
        return own.union(self.export.get(collection, ()), self.recorded_keys(collection))

    def drop_partial_listings(self) -> None:
        """After a write, a next page no longer continues the pages before it."""
        self.listings = {place: listing for place, listing in self.listings.items() if listing.complete}

    def create(self, collection: str, key: str, values: Mapping[str, Json]) -> None:
        self.rows.pop((collection, key), None)
        touched = frozenset(self.collections[collection].everything())
        self.rows[collection, key] = Row({EXISTENCE: True, **values}, {}, touched, "written", created=True)

    def update(self, collection: str, key: str, values: Mapping[str, Json], forget: Iterable[str] = ()) -> None:
        row = self.row(collection, key).without([*values, *forget])
        self.rows[collection, key] = Row({**row.known, **values}, row.stale, row.touched, "written", row.created)

    def replace(self, collection: str, key: str, values: Mapping[str, Json]) -> None:
        """The record now has just these values, whatever it had before. A new one goes to the end."""
        old = self.row(collection, key)
        if not old.exists:
            self.rows.pop((collection, key), None)
        is_new = old.created or not old.exists
        self.rows[collection, key] = Row({EXISTENCE: True, **values}, {}, WHOLE_RECORD, "written", is_new)

    def delete(self, collection: str, key: str) -> None:
        self.update(collection, key, {EXISTENCE: False}, self.collections[collection].fields)

    def forget(self, collection: str, fields: Iterable[str]) -> None:
        """Invalidate these fields in every record, seen or not."""
        lost = frozenset(fields) - set(self.collections[collection].key)
        self.forgotten[collection] = self.forgotten.get(collection, frozenset()) | lost
        for (name, key), row in self.rows.items():
            is_deleted = row.exists is False and EXISTENCE in row.touched
            if name == collection and not is_deleted:
                self.rows[name, key] = row.without(lost)
        for name, filter in list(self.listings):
            if name == collection and (filter != UNFILTERED or EXISTENCE in lost):
                del self.listings[name, filter]

    def forget_collection(self, collection: str) -> None:
        """Nothing is known about it any more, not even that a deleted record is still gone."""
        self.forget(collection, WHOLE_RECORD)
        self._forget_absences(collection)

    def _forget_absences(self, collection: str) -> None:
        for (name, key), row in self.rows.items():
            if name == collection and row.exists is False:
                self.rows[name, key] = row.without(WHOLE_RECORD)

    def mark_incomplete(self, collection: str) -> None:
        self.grown |= {collection}
        self._forget_absences(collection)
        self.listings = {place: listing for place, listing in self.listings.items() if place[0] != collection}

    def reveal(self, collection: str, key: str, values: Mapping[str, Json], provenance: Provenance) -> None:
        """A reply showed these values. Those that the episode cannot have changed are its starting state."""
        volatile = self.collections[collection].volatile
        values = {name: value for name, value in values.items() if name not in volatile}
        row = self.row(collection, key)
        if EXISTENCE not in row.touched and (initial := {n: v for n, v in values.items() if n not in row.touched}):
            self.recorded_facts.witness(record_topic(collection), key, initial)
        # Recalled values stay out of the overlay, since their recordings may yet be ruled out.
        own = self.rows.get((collection, key)) or Row(provenance=provenance if row.exists is None else "recorded")
        self.rows[collection, key] = Row({**own.known, **values}, own.stale, row.touched, own.provenance, own.created)
