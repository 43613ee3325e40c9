"""The id that a call gives to a new record."""

from nextstate.core.types import Json, Observation
from nextstate.core.values import seeded, value_at
from nextstate.domains.mcp.scope import Scope
from nextstate.state.collection import EXISTENCE, key_text
from nextstate.state.ids import fresh_id, ids_in, is_counted, next_id, number_in
from nextstate.state.store import State

_TOPIC = "first new id"


def new_id(call: Scope, observation: Observation | None, turn: int) -> Json:
    """From the reply, if there is one. None where it is not known, and may not be made up."""
    if (creation := call.tool.creates) is None:
        return None
    state, kind = call.state, call.state.collections[creation.collection]
    if observation and creation.id_at is not None:
        given = value_at(call.tool.parse(observation.text), creation.id_at)
        if kind.ids and isinstance(given, str) and " " in given:
            return next(iter(ids_in(given, kind.ids, call.args)), None)
        return given if isinstance(given, str | int) else None
    if kind.ids and not kind.ids.sequential and is_counted(kind.ids) and creation.id_at is not None:
        # Small numbers are not random, and the recordings did not show how they go on.
        is_first = not _created(state, creation.collection) and not _has_lost_count(state, creation.collection)
        return _recorded_first_id(state, creation.collection) if is_first else None
    if kind.ids and kind.ids.sequential:
        if _has_lost_count(state, creation.collection):
            return None
        if used := _numbers_used(state, creation.collection):
            highest = max(used, key=lambda key: number_in(key) or 0)
            # Some systems give a deleted record's number out again, and some do not.
            return next_id(kind.ids, used) if state.row(creation.collection, highest).exists else None
        if state.listed(creation.collection):
            return next_id(kind.ids, set())
        if (first := _recorded_first_id(state, creation.collection)) is not None:
            return first
    if not state.invent:
        return None
    return fresh_id(kind, state.keys_ever_used(creation.collection), seeded(call.seed, "id", turn))


def note_first_id(call: Scope) -> None:
    """After a successful call, in the state before it."""
    if call.tool.creates and call.new_id is not None:
        collection = call.tool.creates.collection
        if not _created(call.state, collection) and not _has_lost_count(call.state, collection):
            call.state.recorded_facts.witness(_TOPIC, collection, {"id": call.new_id}, narrows=False)


def _has_lost_count(state: State, collection: str) -> bool:
    is_forgotten = collection in state.grown or EXISTENCE in state.forgotten.get(collection, ())
    return is_forgotten and not state.listed(collection)


def _created(state: State, collection: str) -> set[str]:
    return {key for (name, key), row in state.rows.items() if name == collection and row.created}


def _numbers_used(state: State, collection: str) -> set[str]:
    """Enough of them to include the highest, or none."""
    return state.keys_ever_used(collection) if state.listed(collection) else _created(state, collection)


def _recorded_first_id(state: State, collection: str) -> Json:
    """Known where every recording gave the same id to its first new record."""
    firsts = [values["id"] for values in state.recorded_facts.sightings(_TOPIC, collection)]
    is_agreed = len(set(map(key_text, firsts))) == 1 and (len(firsts) > 1 or state.invent)
    return firsts[0] if is_agreed else None
