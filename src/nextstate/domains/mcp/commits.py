"""Updates the state with a reply: first the changes that the call made, then the records that the reply shows.

This is the same whether the reply came from a recording, a rule or the model.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from nextstate.core.types import Json, Observation
from nextstate.core.values import leaves, same_reply, value_at
from nextstate.domains.mcp.calls import names_in
from nextstate.domains.mcp.replies import wording, write_reply
from nextstate.domains.mcp.rules import ListQuery, Scope, Touch, apply_changes, evaluate, items_of, unaccounted
from nextstate.domains.mcp.spec import RefusalRule, View
from nextstate.programs.code import HookFindings
from nextstate.rules.expressions import holds
from nextstate.rules.inspection import calls, label_test, missing_record
from nextstate.state.collection import EXISTENCE, LEFT_OUT, key_text
from nextstate.state.records import Undetermined
from nextstate.state.store import Listing, Provenance, State, listing_topic


@dataclass
class Trace:
    touched: list[Touch] = field(default_factory=list)
    expected: State | None = None
    """The state after the rules' changes, before the reply had its say."""
    gone: list[ObservedRecord] = field(default_factory=list)
    findings: HookFindings = field(default_factory=HookFindings)


def _provenance(observation: Observation) -> Provenance:
    return "invented" if observation.source == "model" else "recorded"


def gives(case: RefusalRule, scope: Scope, observation: Observation) -> bool:
    if calls(case.reply, "fresh"):
        return wording(case.example, {}) == wording(observation.text, scope.args)
    try:
        return same_reply(write_reply(evaluate(case.reply, scope), scope.tool.style), observation.text)
    except Undetermined:
        return False


def _items(call: Scope) -> list[Scope]:
    try:
        return items_of(call)
    except Undetermined:
        return []


def commit_refusal(call: Scope, observation: Observation) -> tuple[State, Trace]:
    """A refusal changes nothing, but "not found" shows that a record does not exist."""
    trace = Trace(expected=call.state.copy())
    missing = [(case, name) for case in call.tool.fails if (name := missing_record(case.when))]
    suspects = [
        record
        for scope in _items(call)
        for case, wanted in missing
        if gives(case, scope, observation)
        for name, record in scope.known_records()
        if name == wanted
    ]
    suspects = [record for record in suspects if not record.row.exists] or suspects
    if len(suspects) == 1 and (key := suspects[0].key) is not None:
        trace.gone.append(ObservedRecord(suspects[0].collection, key, {EXISTENCE: False}))
        call.state.reveal(*trace.gone[0], _provenance(observation))
    for case in call.tool.fails if not call.tool.each else ():
        is_telling = label_test(case.when) and gives(case, call, observation)
        if is_telling and sum(gives(other, call, observation) for other in call.tool.fails) == 1:
            _infer_label(case, call, held=True)
    return call.state, trace


def _infer_label(case: RefusalRule, call: Scope, *, held: bool) -> None:
    """Whether a call was refused can show a field that no reply does, such as being logged in."""
    if not (test := label_test(case.when)) or holds(case.when or "", call) is not None:
        return
    name, flag, value = test
    with contextlib.suppress(Undetermined):
        for record in call.records(name) if held or isinstance(value, bool) else ():
            if record.key is not None and record.row.exists:
                call.state.reveal(record.collection, record.key, {flag: value if held else not value}, "recorded")


def commit_success(call: Scope, observation: Observation) -> tuple[State, Trace]:
    state, trace = call.state, Trace()
    for case in call.tool.fails if not call.tool.each else ():
        _infer_label(case, call, held=False)
    if call.tool.effect == "write":
        items = _items(call.but())
        for item in items:
            scope, state = item if item.state is state else item.but(state=state), state.copy()
            skipped = _does_nothing(scope, observation, alone=len(items) == 1)
            if not skipped:
                trace.touched += apply_changes(scope, state, blind=skipped is None)
                trace.touched += _forget_unaccounted(scope, state)
        trace.touched += _forget_mentioned(call, observation, state, trace.touched)
        state.drop_partial_listings()
        state.last = {**state.last, call.name: call.args}
    trace.expected = state.copy()
    absorb(call, call.tool.parse(observation.text), state, _provenance(observation), lists=not unaccounted(call))
    return state, trace


def commit_computed_write(call: Scope) -> None:
    """After a program's write, in place. The learned collections that the program does not keep up become unknown."""
    apply_changes(call, call.state)
    call.state.drop_partial_listings()
    call.state.last = {**call.state.last, call.name: call.args}


def commit_unanswered_write(call: Scope) -> State:
    """The write may or may not have happened."""
    state = call.state.copy()
    for item in _items(call) or [call]:
        apply_changes(item, state, blind=True)
    _forget_mentioned(call, Observation(""), state, [])
    state.drop_partial_listings()
    state.last = {name: arguments for name, arguments in state.last.items() if name != call.name}
    return state


def _does_nothing(scope: Scope, observation: Observation, *, alone: bool) -> bool | None:
    """Whether a quiet refusal applies, such as creating what is already there. None if that is unknown."""
    quiet = [case for case in scope.tool.fails if case.when and case.quiet]
    if alone:
        return any(gives(case, scope, observation) for case in quiet)
    verdicts = {holds(case.when or "", scope) for case in quiet}
    return True if True in verdicts else None if None in verdicts else False


def _forget_mentioned(call: Scope, observation: Observation, state: State, touched: list[Touch]) -> list[Touch]:
    opaque = [name for name, kind in state.collections.items() if kind.opaque]
    words = names_in(call.args, call.tool.parse(observation.text)) if opaque else ()
    understood = {(touch.collection, touch.key) for touch in touched}
    touches = [
        Touch(name, key, frozenset(state.collections[name].everything()) - {*state.collections[name].key})
        for name in opaque
        for key in sorted(words)
        if (name, key) not in understood and len(key) < 300
    ]
    for name, key, fields in touches:
        state.update(name, key or "", {}, fields)
    return touches


def _forget_unaccounted(scope: Scope, state: State) -> list[Touch]:
    """An argument that no recording showed may have changed the field of its name, or else any."""
    touches = []
    for _, record in scope.known_records() if (extra := unaccounted(scope)) else ():
        kind = state.collections[record.collection]
        if record.key is not None and state.row(record.collection, record.key).exists is not False:
            named = [name.rpartition(".")[2] for name in extra]
            fields = named if set(named) <= kind.fields.keys() else [f for f in kind.fields if f not in kind.key]
            state.update(record.collection, record.key, {}, fields)
            touches.append(Touch(record.collection, record.key, frozenset(fields)))
    return touches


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
