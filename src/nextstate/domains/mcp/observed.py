"""What a reply shows of the state: records, their absence, and which records a filter matches."""

from collections.abc import Iterator
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.core.values import leaves, value_at
from nextstate.domains.mcp.scope import ListQuery, Scope
from nextstate.domains.mcp.spec import View
from nextstate.state.collection import EXISTENCE, LEFT_OUT, key_text
from nextstate.state.records import Undetermined
from nextstate.state.store import Listing, Provenance, State, listing_topic


class ObservedRecord(NamedTuple):
    collection: str
    key: str
    values: dict[str, Json]


def shown_by(name: str, view: View, scope: Scope, reply: Json) -> list[ObservedRecord]:
    kind = scope.state.collections[view.collection]
    found = value_at(reply, view.at)
    if view.bare and view.fields:
        found = {view.fields[0]: found}
    sightings = []
    for shown in (found if isinstance(found, list) else []) if view.many else [found]:
        if not isinstance(shown, dict):
            continue
        if kind.key_of(shown) is None:
            named = next((record for known, record in scope.known_records() if known == name), None)
            shown = shown | kind.key_fields(named.key_value) if named else shown
        if (key := kind.key_of(shown)) is not None:
            values = {field: shown.get(field, LEFT_OUT) for field in (*kind.key, *(view.fields or kind.fields))}
            sightings.append(ObservedRecord(view.collection, key, {EXISTENCE: True} | values))
    return sightings


def shown_in(scope: Scope, reply: Json) -> list[ObservedRecord]:
    return [seen for name, view in scope.tool.shows.items() for seen in shown_by(name, view, scope, reply)]


def implied_by(sighting: ObservedRecord, state: State) -> Iterator[ObservedRecord]:
    """A customer who lists an order tells us that the order exists, and whose it is."""
    kind = state.collections[sighting.collection]
    for field, link in kind.links.items():
        other = state.collections[link.to]
        if link.back and isinstance(keys := sighting.values.get(field), list):
            for key in filter(None, leaves(keys)):
                if state.row(link.to, key_text(key)).exists is None:
                    values = {EXISTENCE: True, link.back: sighting.values[kind.key[0]]} | other.key_fields(key)
                    yield ObservedRecord(link.to, key_text(key), values)


def lists_in(scope: Scope, reply: Json) -> Iterator[tuple[View, ListQuery, list[str]]]:
    """Each list in the reply whose filter is understood, with the keys in it."""
    for name, view in scope.tool.shows.items():
        if view.many and view.where is not None and isinstance(value_at(reply, view.at), list):
            yield view, ListQuery(view, scope), [seen.key for seen in shown_by(name, view, scope, reply)]


def is_last_page(query: ListQuery, keys: list[str]) -> bool:
    size = query.window()[1]
    return size is None or len(keys) < size


def shows_every_match(query: ListQuery, keys: list[str]) -> bool:
    try:
        return not query.window()[0] and is_last_page(query, keys)
    except Undetermined:
        return False


def absorb(scope: Scope, reply: Json, state: State, provenance: Provenance, *, lists: bool) -> None:
    for sighting in shown_in(scope, reply):
        for seen in (sighting, *implied_by(sighting, state)):
            state.reveal(*seen, provenance)
    for view, query, keys in lists_in(scope.but(after=state), reply) if lists else ():
        _note_listing(view.collection, query, keys, state)


def _note_listing(collection: str, query: ListQuery, keys: list[str], state: State) -> None:
    try:
        start = query.window()[0]
    except Undetermined:
        return
    filter = query.filter()
    earlier = state.listings.get((collection, filter or ""), Listing((), False))
    if filter is None or (start and (earlier.complete or start != len(earlier.keys))):
        return
    listing = Listing((*earlier.keys[:start], *keys), is_last_page(query, keys))
    if earlier.complete and not listing.complete:
        return
    if not listing.complete or collection not in state.export or state.listed(collection) is None:
        state.listings[collection, filter] = listing
    if listing.complete and not state.has_changed(collection):
        state.recorded_facts.witness(listing_topic(collection), filter, {"keys": list(listing.keys)})
