"""The records of one episode.

They come from three layers. The episode's overlay holds what it has written or seen. Beneath that is the export,
and beneath the export are the facts of the recordings. A listing is the list of keys that match a filter.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from nextstate.core.mcp import are_apart
from nextstate.core.types import Json
from nextstate.state.collection import EVERY_FIELD, EXISTENCE, FIELDS, Collection
from nextstate.state.facts import RecordedFacts

Provenance = Literal["recorded", "written", "invented"]
UNFILTERED = ""


@dataclass(frozen=True, slots=True)
class Row:
    """What is known about one record. Each field is known, or invalidated (its last value is in `stale`), or unseen."""

    known: dict[str, Json] = field(default_factory=dict)
    stale: dict[str, Json] = field(default_factory=dict)
    touched: frozenset[str] = frozenset()
    """The fields that the episode may have changed. Their values are no longer taken from recordings."""
    provenance: Provenance = "recorded"
    created: bool = False

    @property
    def exists(self) -> bool | None:
        """Whether the record exists, or None if that is unknown."""
        return self.known.get(EXISTENCE)

    def without(self, fields: Iterable[str]) -> Self:
        """Returns the row with these fields invalidated."""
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
"""The exported rows, by collection and then by key."""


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
    """Whether the simulator may make up what nobody has seen."""
    rows: dict[tuple[str, str], Row] = field(default_factory=dict)
    """The overlay, by collection and key."""
    listings: dict[tuple[str, str], Listing] = field(default_factory=dict)
    """The listings that the episode has seen, by collection and filter."""
    forgotten: dict[str, frozenset[str]] = field(default_factory=dict)
    """Fields that a write may have changed in any record of a collection."""
    last: Mapping[str, Json] = field(default_factory=dict)
    """For each writing tool, the arguments of its latest successful call. Some, such as a login, change no record."""
    grown: frozenset[str] = frozenset()
    """Collections that gained a record whose key the episode was not told."""
    incomplete: frozenset[str] = frozenset()
    """Collections that have more records than the export holds."""
    hidden_fields: Callable[[str], Container[str]] = nothing_hidden
    """For a collection, the plain names of the fields whose values must reach no prompt and no report."""

    def copy(self) -> Self:
        """Returns a copy that shares `recorded_facts`. It is cheap, because rows are immutable."""
        return type(self)(
            self.collections,
            self.export,
            self.recorded_facts,
            self.invent,
            dict(self.rows),
            dict(self.listings),
            dict(self.forgotten),
            self.last,
            self.grown,
            self.incomplete,
            self.hidden_fields,
        )

    def fork(self) -> Self:
        """Returns a copy that also has its own view of the recorded facts."""
        forked = self.copy()
        forked.recorded_facts = self.recorded_facts.fork()
        return forked

    def row(self, collection: str, key: str) -> Row:
        """Returns what is known about a record now: the overlay's row, on top of what the episode started with."""
        overlay = self.rows.get((collection, key))
        if overlay and (overlay.created or overlay.exists is False):
            return overlay
        if overlay and FIELDS in overlay.known and self._is_whole(collection, overlay):
            return overlay
        initial = self._initial_row(collection, key)
        if forgotten := self.forgotten.get(collection):
            initial = initial.without(forgotten)
        if overlay is None:
            if not initial.exists and collection in self.grown:
                # This may be the record that was added under an unknown key.
                initial = Row(touched=frozenset(self.collections[collection].everything()))
            if initial.exists is None:
                all_keys = self._listed_keys(collection, UNFILTERED)
                if all_keys is not None and key not in all_keys:
                    return ABSENT
            return initial
        if initial.exists is False:
            return overlay
        beneath = initial.without(overlay.touched)
        return Row(beneath.known | overlay.known, beneath.stale | overlay.stale, beneath.touched, overlay.provenance)

    def _is_whole(self, collection: str, row: Row) -> bool:
        """Whether every field of the record is known."""
        fields = self.collections[collection].fields
        known = row.known.keys()
        if FIELDS in known:
            return known >= fields.keys() and known >= row.known[FIELDS].keys()
        return bool(fields) and known >= fields.keys()

    def _initial_row(self, collection: str, key: str) -> Row:
        """Returns the record as it was when the episode started, from the export and the recordings."""
        if collection not in self.export or (collection in self.incomplete and key not in self.export[collection]):
            recalled = self.recorded_facts.recall(record_topic(collection), key)
            return Row(recalled if self.collections[collection].key else recalled | {EXISTENCE: True})
        exported = self.export[collection].get(key, ABSENT)
        if exported is ABSENT or self._is_whole(collection, exported):
            return exported
        return Row(self.recorded_facts.recall(record_topic(collection), key) | exported.known)

    def _listed_keys(self, collection: str, filter: str) -> Iterable[str] | None:
        """Returns the keys of all records that match the filter, or None if they are not all known."""
        if (listing := self.listings.get((collection, filter))) and listing.complete:
            return listing.keys
        forgotten = self.forgotten.get(collection, frozenset())
        if collection in self.grown or EXISTENCE in forgotten or (forgotten and filter != UNFILTERED):
            return None
        if collection in self.export and collection not in self.incomplete:
            return self.export[collection] if filter == UNFILTERED else None
        keys: list[str] | None = self.recorded_facts.recall(listing_topic(collection), filter).get("keys")
        return keys

    def listed(self, collection: str, filters: Iterable[str] = ()) -> tuple[str, Iterable[str]] | None:
        """Returns a filter whose matches are all known, and the keys that it matched when it was listed.

        The unfiltered listing is tried first, and then `filters` in order. Returns None if none of them is known.
        """
        for filter in (UNFILTERED, *filters):
            if (keys := self._listed_keys(collection, filter)) is not None:
                return filter, keys
        return None

    def scan(self, collection: str, keys: Iterable[str] | None = None) -> Iterator[tuple[str, Row]]:
        """Yields the rows for `keys` (by default, all known keys), and then the overlay's other rows, oldest first.

        Records that are known not to exist are left out.
        """
        if keys is None:
            listed = self.listed(collection)
            keys = listed[1] if listed else self._known_keys(collection)
        overlay = {key: row for (name, key), row in self.rows.items() if name == collection}
        ordered = dict.fromkeys(key for key in keys if key not in overlay or not overlay[key].created) | overlay
        # Most rows are still as they were exported. Taking those directly is much faster than calling `row`.
        exported = {} if collection in self.forgotten else self.export.get(collection, {})
        for key in ordered:
            row = None if key in overlay else exported.get(key)
            if row is None or not self._is_whole(collection, row):
                row = self.row(collection, key)
            if row.known.get(EXISTENCE) is not False:
                yield key, row

    def _known_keys(self, collection: str) -> Iterable[str]:
        if collection in self.incomplete:
            return [*self.export.get(collection, ()), *self.recorded_keys(collection)]
        return self.export.get(collection) or self.recorded_keys(collection)

    def untouched_export(self, collection: str) -> Mapping[str, Row] | None:
        """Returns the export's table if it is complete, and the episode has neither changed it nor added to it."""
        has_overlay = any(name == collection for name, _ in (*self.rows, *self.listings))
        if has_overlay or collection in self.forgotten or collection in self.grown or collection in self.incomplete:
            return None
        return self.export.get(collection)

    def has_changed(self, collection: str) -> bool:
        written = any(name == collection and row.touched for (name, _), row in self.rows.items())
        return written or collection in self.forgotten or collection in self.grown

    def recorded_keys(self, collection: str) -> Mapping[str, None]:
        return self.recorded_facts.index.keys(record_topic(collection))

    def keys_ever_used(self, collection: str) -> set[str]:
        in_overlay = {
            key for (name, key), row in self.rows.items() if name == collection and (row.touched or row.exists)
        }
        if listed := self.listed(collection):
            return in_overlay.union(listed[1])
        return in_overlay.union(self.export.get(collection, ()), self.recorded_keys(collection))

    def drop_partial_listings(self, server: str) -> None:
        """Forgets the listings that lack their last page, because after a write the next page no longer fits."""
        self.listings = {
            key: listing
            for key, listing in self.listings.items()
            if listing.complete or are_apart(server, self.collections[key[0]].server)
        }

    def create(self, collection: str, key: str, values: Mapping[str, Json]) -> None:
        self.rows.pop((collection, key), None)
        touched = frozenset(self.collections[collection].everything())
        self.rows[collection, key] = Row({EXISTENCE: True, **values}, {}, touched, "written", created=True)

    def update(self, collection: str, key: str, values: Mapping[str, Json], forget: Iterable[str] = ()) -> None:
        """Sets these values, and invalidates the fields in `forget`."""
        row = self.row(collection, key).without([*values, *forget])
        self.rows[collection, key] = Row({**row.known, **values}, row.stale, row.touched, "written", row.created)

    def replace(self, collection: str, key: str, values: Mapping[str, Json]) -> None:
        """Gives the record just these values, whatever it had before. A new record goes to the end."""
        old = self.row(collection, key)
        if not old.exists:
            self.rows.pop((collection, key), None)
        is_new = old.created or not old.exists
        self.rows[collection, key] = Row({EXISTENCE: True, **values}, {}, WHOLE_RECORD, "written", is_new)

    def delete(self, collection: str, key: str) -> None:
        self.update(collection, key, {EXISTENCE: False}, self.collections[collection].fields)

    def forget(self, collection: str, fields: Iterable[str]) -> None:
        """Invalidates these fields in every record, seen or not. Key fields stay known."""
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
        """Invalidates everything about the collection, even that a deleted record is still gone."""
        self.forget(collection, WHOLE_RECORD)
        self._forget_absences(collection)

    def _forget_absences(self, collection: str) -> None:
        for (name, key), row in self.rows.items():
            if name == collection and row.exists is False:
                self.rows[name, key] = row.without(WHOLE_RECORD)

    def mark_incomplete(self, collection: str) -> None:
        """Notes that the collection may have gained a record with an unknown key. It is added to `grown`."""
        self.grown |= {collection}
        self._forget_absences(collection)
        self.listings = {key: listing for key, listing in self.listings.items() if key[0] != collection}

    def reveal(self, collection: str, key: str, values: Mapping[str, Json], provenance: Provenance) -> None:
        """Stores values that a reply showed. Those that the episode cannot have changed are facts about its start."""
        volatile = self.collections[collection].volatile
        values = {name: value for name, value in values.items() if name not in volatile}
        row = self.row(collection, key)
        if EXISTENCE not in row.touched:
            initial = {name: value for name, value in values.items() if name not in row.touched}
            if initial:
                self.recorded_facts.witness(record_topic(collection), key, initial)
        # Values from recordings stay out of the overlay, because those recordings may yet be ruled out.
        old = self.rows.get((collection, key))
        if old is None:
            old = Row(provenance=provenance if row.exists is None else "recorded")
        self.rows[collection, key] = Row({**old.known, **values}, old.stale, row.touched, old.provenance, old.created)
