"""Updates the state with a reply: first the changes that the call made, then the records that the reply shows.

This is the same whether the reply came from a recording, a rule or the model.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from nextstate.core.mcp import are_apart, server_of
from nextstate.core.types import Json, Observation
from nextstate.core.values import leaves, same_reply, value_at
from nextstate.domains.mcp.calls import names_in
from nextstate.domains.mcp.replies import observation_of, wording
from nextstate.domains.mcp.rules import ListQuery, Scope, Touch, apply_changes, evaluate, items_of, unaccounted
from nextstate.domains.mcp.spec import RefusalRule, View
from nextstate.programs.code import HookFindings
from nextstate.rules.expressions import holds
from nextstate.rules.inspection import calls, label_test, missing_record
from nextstate.state.collection import EXISTENCE, LEFT_OUT, key_text
from nextstate.state.records import Record, Undetermined
from nextstate.state.store import Listing, Provenance, State, listing_topic


class ObservedRecord(NamedTuple):
    """What a reply shows of one record."""

    collection: str
    key: str
    values: dict[str, Json]


@dataclass
class Trace:
    """What one commit did to the state."""

    touched: list[Touch] = field(default_factory=list)
    expected: State | None = None
    """The state after the rules' changes, before the records in the reply were taken in."""
    gone: list[ObservedRecord] = field(default_factory=list)
    """The records that a refusal showed not to exist."""
    findings: HookFindings = field(default_factory=HookFindings)


def _provenance(observation: Observation) -> Provenance:
    return "invented" if observation.source == "model" else "recorded"


def is_reply_of(case: RefusalRule, scope: Scope, observation: Observation) -> bool:
    """Whether the observation is what this refusal would answer."""
    if calls(case.reply, "fresh"):
        return wording(case.example, {}) == wording(observation.text, scope.args)
    try:
        reply = observation_of(evaluate(case.reply, scope), scope.tool.style, is_error=case.is_error)
        return same_reply(reply.text, observation.text)
    except Undetermined:
        return False


def known_items(call: Scope) -> list[Scope]:
    """Returns the scopes of a batch's items, or none if they are undetermined."""
    try:
        return items_of(call)
    except Undetermined:
        return []


def commit_refusal(call: Scope, observation: Observation) -> tuple[State, Trace]:
    """A refusal changes nothing, but it may show that a record does not exist, or what one of its fields is."""
    trace = Trace(expected=call.state.copy())
    missing = _record_not_found(call, observation)
    if missing is not None and missing.key is not None:
        gone = ObservedRecord(missing.collection, missing.key, {EXISTENCE: False})
        trace.gone.append(gone)
        call.state.reveal(*gone, _provenance(observation))
    if not call.tool.each:
        for case in call.tool.fails:
            if not label_test(case.when) or not is_reply_of(case, call, observation):
                continue
            if sum(is_reply_of(other, call, observation) for other in call.tool.fails) == 1:
                _infer_label(case, call, held=True)
    return call.state, trace


def _record_not_found(call: Scope, observation: Observation) -> Record | None:
    """Returns the record that a refusal says is missing, if only one can be meant."""
    candidates = []
    for item in known_items(call):
        for case in call.tool.fails:
            wanted = missing_record(case.when)
            if wanted and is_reply_of(case, item, observation):
                candidates += [record for name, record in item.known_records() if name == wanted]
    candidates = [record for record in candidates if not record.row.exists] or candidates
    return candidates[0] if len(candidates) == 1 else None


def _infer_label(case: RefusalRule, call: Scope, *, held: bool) -> None:
    """Reveals a field that no reply shows, such as being logged in, from whether the refusal's condition `held`."""
    if not (test := label_test(case.when)) or holds(case.when or "", call) is not None:
        return
    name, flag, value = test
    if not held and not isinstance(value, bool):
        return  # The field has another value, and there is no telling which.
    with contextlib.suppress(Undetermined):
        for record in call.records(name):
            if record.key is not None and record.row.exists:
                call.state.reveal(record.collection, record.key, {flag: value if held else not value}, "recorded")


def commit_success(call: Scope, observation: Observation) -> tuple[State, Trace]:
    """Applies a write's changes, and then takes in the records and lists that the reply shows."""
    state = call.state
    trace = Trace()
    if not call.tool.each:
        for case in call.tool.fails:
            _infer_label(case, call, held=False)
    if call.tool.effect == "write":
        items = known_items(call.but())
        for item in items:
            scope = item if item.state is state else item.but(state=state)
            state = state.copy()
            skipped = _does_nothing(scope, observation, alone=len(items) == 1)
            if not skipped:
                trace.touched += apply_changes(scope, state, blind=skipped is None)
                trace.touched += _forget_unaccounted(scope, state)
        trace.touched += _forget_mentioned(call, observation, state, trace.touched)
        state.drop_partial_listings(server_of(call.name))
        state.last = {**state.last, call.name: call.args}
    trace.expected = state.copy()
    reply = call.tool.value_of(observation)
    for shown in shown_in(call, reply):
        for record in (shown, *_implied_by(shown, state)):
            state.reveal(*record, _provenance(observation))
    if not unaccounted(call):
        for view, query, keys in lists_in(call.but(after=state), reply):
            _note_listing(view.collection, query, keys, state)
    return state, trace


def commit_computed_write(call: Scope) -> None:
    """After a program's write, invalidates the learned collections that the program does not update. Works in place."""
    apply_changes(call, call.state)
    call.state.drop_partial_listings(server_of(call.name))
    call.state.last = {**call.state.last, call.name: call.args}


def commit_unanswered_write(call: Scope) -> State:
    """Returns the state in which all that the write may have changed is unknown, as it may not have happened."""
    state = call.state.copy()
    for item in known_items(call) or [call]:
        apply_changes(item, state, blind=True)
    _forget_mentioned(call, Observation(""), state, [])
    state.drop_partial_listings(server_of(call.name))
    state.last = {name: arguments for name, arguments in state.last.items() if name != call.name}
    return state


def _does_nothing(scope: Scope, observation: Observation, *, alone: bool) -> bool | None:
    """Whether a quiet refusal applies, such as creating what is already there. None if that is unknown."""
    quiet = [case for case in scope.tool.fails if case.when and case.quiet]
    if alone:
        return any(is_reply_of(case, scope, observation) for case in quiet)
    verdicts = {holds(case.when or "", scope) for case in quiet}
    if True in verdicts:
        return True
    return None if None in verdicts else False


def _forget_mentioned(call: Scope, observation: Observation, state: State, touched: list[Touch]) -> list[Touch]:
    """In each opaque collection, invalidates the records that the call or its reply names and no rule has touched."""
    opaque = {
        name: collection
        for name, collection in state.collections.items()
        if collection.opaque and not are_apart(collection.server, server_of(call.name))
    }
    if not opaque:
        return []
    mentioned = sorted(names_in(call.args, call.tool.value_of(observation)))
    understood = {(touch.collection, touch.key) for touch in touched}
    touches = []
    for name, collection in opaque.items():
        fields = frozenset(collection.everything()) - set(collection.key)
        for key in mentioned:
            if (name, key) not in understood and len(key) < 300:
                state.update(name, key, {}, fields)
                touches.append(Touch(name, key, fields))
    return touches


def _forget_unaccounted(scope: Scope, state: State) -> list[Touch]:
    """Invalidates what an argument that no recording showed may have changed: the field of its name, or else any."""
    named = [name.rpartition(".")[2] for name in unaccounted(scope)]
    if not named:
        return []
    touches = []
    for _, record in scope.known_records():
        if record.key is None or state.row(record.collection, record.key).exists is False:
            continue
        collection = state.collections[record.collection]
        fields = named
        if not set(named) <= collection.fields.keys():
            fields = [name for name in collection.fields if name not in collection.key]
        state.update(record.collection, record.key, {}, fields)
        touches.append(Touch(record.collection, record.key, frozenset(fields)))
    return touches


def shown_by(name: str, view: View, scope: Scope, reply: Json) -> list[ObservedRecord]:
    """Returns the records that the reply shows in one view."""
    collection = scope.state.collections[view.collection]
    found = value_at(reply, view.at)
    if view.bare and view.fields:
        found = {view.fields[0]: found}
    if not view.many:
        found = [found]
    if not isinstance(found, list):
        return []
    records = []
    for shown in found:
        if not isinstance(shown, dict):
            continue
        if collection.key_of(shown) is None:
            named = next((record for known, record in scope.known_records() if known == name), None)
            if named:
                shown = shown | collection.key_fields(named.key_value)
        if (key := collection.key_of(shown)) is not None:
            fields = (*collection.key, *(view.fields or collection.fields))
            values = {field_name: shown.get(field_name, LEFT_OUT) for field_name in fields}
            records.append(ObservedRecord(view.collection, key, {EXISTENCE: True} | values))
    return records


def shown_in(scope: Scope, reply: Json) -> list[ObservedRecord]:
    """Returns the records that the reply shows in any of the tool's views."""
    return [record for name, view in scope.tool.shows.items() for record in shown_by(name, view, scope, reply)]


def _implied_by(record: ObservedRecord, state: State) -> Iterator[ObservedRecord]:
    """Yields what a record's links show: a customer who lists an order shows that it exists, and whose it is."""
    collection = state.collections[record.collection]
    for field_name, link in collection.links.items():
        linked = state.collections[link.to]
        if link.back and isinstance(keys := record.values.get(field_name), list):
            for key in filter(None, leaves(keys)):
                if state.row(link.to, key_text(key)).exists is None:
                    values = {EXISTENCE: True, link.back: record.values[collection.key[0]]} | linked.key_fields(key)
                    yield ObservedRecord(link.to, key_text(key), values)


def lists_in(scope: Scope, reply: Json) -> Iterator[tuple[View, ListQuery, list[str]]]:
    """Yields each list in the reply whose filter is understood, with the keys in it."""
    for name, view in scope.tool.shows.items():
        if view.many and view.where is not None and isinstance(value_at(reply, view.at), list):
            yield view, ListQuery(view, scope), [seen.key for seen in shown_by(name, view, scope, reply)]


def _is_last_page(query: ListQuery, keys: list[str]) -> bool:
    size = query.window()[1]
    return size is None or len(keys) < size


def shows_every_match(query: ListQuery, keys: list[str]) -> bool:
    try:
        return not query.window()[0] and _is_last_page(query, keys)
    except Undetermined:
        return False


def _note_listing(collection: str, query: ListQuery, keys: list[str], state: State) -> None:
    """Notes which records match the query's filter. A page counts only if the pages before it were seen."""
    try:
        start = query.window()[0]
    except Undetermined:
        return
    filter_key = query.filter()
    earlier = state.listings.get((collection, filter_key or ""), Listing((), False))
    if filter_key is None or (start and (earlier.complete or start != len(earlier.keys))):
        return
    listing = Listing((*earlier.keys[:start], *keys), _is_last_page(query, keys))
    if earlier.complete and not listing.complete:
        return
    if not listing.complete or collection not in state.export or state.listed(collection) is None:
        state.listings[collection, filter_key] = listing
    if listing.complete and not state.has_changed(collection):
        state.recorded_facts.witness(listing_topic(collection), filter_key, {"keys": list(listing.keys)})
