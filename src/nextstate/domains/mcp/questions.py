"""What the model is allowed to write, and the checks on what it wrote."""

import contextlib
from collections.abc import Iterator

from nextstate.core.mcp import is_binary
from nextstate.core.schemas import SchemaChecker, types_of
from nextstate.core.times import mask_times
from nextstate.core.types import Json, Observation
from nextstate.core.values import canonical, compact, failed, is_prose, leaves, value_at
from nextstate.domains.base import Question
from nextstate.domains.mcp.commits import (
    ObservedRecord,
    is_reply_of,
    lists_in,
    shown_in,
    shows_every_match,
)
from nextstate.domains.mcp.rules import Scope, apply_changes, evaluate, items_of, refusal, unaccounted
from nextstate.domains.mcp.spec import RefusalRule, View
from nextstate.rules.expressions import holds
from nextstate.rules.inspection import missing_record
from nextstate.state.collection import EXISTENCE, LEFT_OUT
from nextstate.state.records import Record, RecordTable, Undetermined
from nextstate.state.store import Row, State

_LONGEST_LIST = 20


def _state_after_success(call: Scope) -> State:
    state = call.state.copy()
    if call.tool.effect == "write":
        with contextlib.suppress(Undetermined):
            for item in items_of(call):
                apply_changes(item.but(state=state.copy()), state)
    return state


def _single_views(call: Scope, after: State) -> Iterator[tuple[View, Record]]:
    for name, record in call.known_records():
        if (view := call.tool.shows.get(name)) and not view.many and not view.bare and record.key is not None:
            yield view, record.within(after)


def ask(call: Scope) -> Question:
    """Returns the forms that the model's answer may take. The question has no facts yet."""
    after = _state_after_success(call)
    schema = _pinned_schema(call, after)
    base = edit_schema = None
    for view, record in _single_views(call, after):
        # An invented owner starts with just the records known to be its own, which a small model would leave out.
        for field, members in _known_members(record).items():
            schema = _pin(schema, [*view.at, field], members)
        fields = view.fields or list(after.collections[record.collection].fields)
        if not view.at and all(field in record.row.known or field in record.row.stale for field in fields):
            base = {field: value for field, value in record.last_seen().items() if field in fields}
            settled = _settled_fields(record, base, after)
            open_fields = [field for field in fields if field not in settled]
            edit_schema = _edit_schema(base, open_fields, call.tool.reply_schema)
    open_cases = [case for case in call.tool.fails if not case.when or holds(case.when, call) is not False]
    return Question(
        schema=_bounded(schema) if schema else schema,
        base=base,
        edit_schema=_bounded(edit_schema) if edit_schema else None,
        errors=[_error_text(case, call) for case in open_cases if not case.quiet],
        may_fail=bool(open_cases) or not _sure_to_succeed(call),
        may_succeed=_condition_for_failure(call) is None,
    )


def _settled_fields(record: Record, base: dict[str, Json], after: State) -> set[str]:
    """Returns the fields that the model may not edit: known ones, and lists of members that known records confirm."""
    settled = set(record.row.known)
    if not _record_contradiction(ObservedRecord(record.collection, record.key or "", base), after):
        settled.update(field for field, link in after.collections[record.collection].links.items() if link.back)
    return settled


def nothing_can_contradict(call: Scope, is_as_at_start: bool) -> bool:
    """Whether the call reads a record that is in no export and that no write has reached, or asks about free text."""
    if call.tool.effect == "write" or any(view.many for view in call.tool.shows.values()):
        return False
    records = [record for name, record in call.known_records() if name in call.tool.shows]
    if records:
        return not any(
            record.row.touched or record.row.exists is False or record.collection in call.state.export
            for record in records
        )
    texts = [value for value in leaves(call.args) if isinstance(value, str)]
    return is_as_at_start and not call.tool.records and bool(texts) and all(map(is_prose, texts))


def _known_members(record: Record) -> dict[str, list[Json]]:
    """For each of the record's unseen lists of members, returns the keys of the known records that link back to it."""
    members: dict[str, list[Json]] = {}
    for field, link in record.state.collections[record.collection].links.items():
        if not link.back or field in record.row.known or field in record.row.stale:
            continue
        for other in RecordTable(record.state, link.to).known():
            if other.row.known.get(link.back) == record.key_value:
                key_field = record.state.collections[link.to].key[0]
                members.setdefault(field, []).append(other.row.known[key_field])
    return members


def _condition_for_failure(call: Scope) -> str | None:
    """Returns a condition that holds and makes the call fail. The error's wording may still be unknown."""
    refusing = [case.when for case in call.tool.fails if case.when and not case.quiet]
    concerned = {*call.tool.shows, *(change.record for change in call.tool.changes or ())}
    absent = [doubt for doubt in call.tool.doubts if missing_record(doubt) in concerned - {None}]
    return next((condition for condition in refusing + absent if holds(condition, call)), None)


def _sure_to_succeed(call: Scope) -> bool:
    try:
        return not unaccounted(call) and call.tool.reply_schema is not None and not any(map(refusal, items_of(call)))
    except Undetermined:
        return False


def _error_text(case: RefusalRule, call: Scope) -> str:
    try:
        value = evaluate(case.reply, call)
    except Undetermined:
        return case.example
    return value if isinstance(value, str) else compact(value)


def _pinned_schema(call: Scope, after: State) -> Json:
    """Returns the reply's schema, with every known field fixed to its value."""
    schema = call.tool.reply_schema
    pins = [(call.tool.creates.id_at, call.new_id)] if call.tool.creates and call.new_id is not None else []
    for view, record in _single_views(call, after):
        known = after.collections[record.collection].key_fields(record.key_value) | record.row.known
        pins += [([*view.at, field], value) for field, value in known.items() if value != LEFT_OUT]
    for path, value in pins:
        if path:
            schema = _pin(schema, path, value)
    return schema


def _pin(schema: Json, path: list[str], value: Json) -> Json:
    if not path:
        return {"const": value}
    properties = (schema or {}).get("properties", {})
    if path[0] not in properties:
        return schema
    return schema | {"properties": properties | {path[0]: _pin(properties[path[0]], path[1:], value)}}


def _bounded(schema: Json) -> Json:
    """Closes objects and caps lists, which keeps a small model from writing on for ever."""
    if "const" in schema:
        return schema
    bounded = dict(schema)
    if "properties" in schema:
        bounded["properties"] = {name: _bounded(part) for name, part in schema["properties"].items()}
        bounded["additionalProperties"] = False
    if "anyOf" in schema:
        bounded["anyOf"] = [_bounded(option) for option in schema["anyOf"]]
    for keyword, cap in (("items", "maxItems"), ("additionalProperties", "maxProperties")):
        if isinstance(schema.get(keyword), dict):
            bounded |= {keyword: _bounded(schema[keyword]), cap: schema.get(cap, _LONGEST_LIST)}
    return bounded


def _edit_schema(base: dict[str, Json], open_fields: list[str], reply_schema: Json) -> Json:
    shapes = (reply_schema or {}).get("properties", {})
    return {
        "type": "object",
        "properties": {field: _edit_of(base.get(field), shapes.get(field, {})) for field in open_fields},
        # A field whose old value would be out of shape in this reply has to be written.
        "required": [
            field
            for field in open_fields
            if field in base and SchemaChecker(shapes.get(field, {})).problem(base[field])
        ],
    }


def _edit_of(value: Json, shape: Json) -> Json:
    """Returns the schema of an edit to this value."""
    if isinstance(value, dict):
        shapes = {key: shape.get("properties", {}).get(key, shape.get("additionalProperties", {})) for key in value}
        return {"type": "object", "properties": {key: _edit_of(value[key], shapes[key]) for key in value}}
    item = shape.get("items", {})
    if isinstance(value, list) and value and "object" in types_of(item):
        positions = {str(position): _edit_of(element, item) for position, element in enumerate(value)}
        added = {"type": "array", "items": item, "maxItems": 4}
        return {
            "anyOf": [
                {"type": "object", "properties": positions | {"+": added}, "additionalProperties": False},
                shape | {"maxItems": len(value) + 2},
            ]
        }
    return shape


def shape_problem(call: Scope, observation: Observation) -> str | None:
    if failed(observation):
        return "this call cannot fail in the known state" if _sure_to_succeed(call) else None
    if any(is_binary(part, key) for part in _blocks_and_resources(observation) for key in part):
        return "a model cannot write an image, a sound or a binary file"
    schema = _pinned_schema(call, _state_after_success(call))
    if schema is None or types_of(schema) == ["string"]:
        return None
    reply = call.tool.value_of(observation)
    if (problem := SchemaChecker(schema).problem(reply)) and "string" in types_of(schema):
        problem = SchemaChecker(schema).problem(observation.text)
    return f"the reply does not have this tool's shape ({problem})" if problem else None


def _blocks_and_resources(observation: Observation) -> list[dict[str, Json]]:
    blocks = observation.blocks or []
    return blocks + [block["resource"] for block in blocks if isinstance(block.get("resource"), dict)]


def contradiction(call: Scope, observation: Observation) -> str | None:
    """Returns how a reply, recorded or imagined, goes against what the episode knows."""
    refusals = [case for case in call.tool.fails if not case.quiet]
    for case in refusals:
        if case.when and holds(case.when, call) is False and is_reply_of(case, call, observation):
            has_other_cause = any(
                other.when != case.when and is_reply_of(other, call, observation) for other in refusals
            )
            if not has_other_cause:
                return f"that error needs `{case.when}`, which is not so"
    if failed(observation):
        return None
    if condition := _condition_for_failure(call):
        return f"the call must fail, because `{condition}`"
    creation = call.tool.creates
    if creation and call.new_id is not None and str(call.new_id) in call.state.keys_ever_used(creation.collection):
        if call.state.row(creation.collection, str(call.new_id)).exists is not None or observation.source == "model":
            return f"the id {call.new_id} is already in use"
    after = _state_after_success(call)
    reply = call.tool.value_of(observation)
    for shown in shown_in(call, reply):
        if problem := _record_contradiction(shown, after):
            return problem
    return next(_list_contradictions(call.but(after=after), after, reply), None)


def _record_contradiction(seen: ObservedRecord, state: State) -> str | None:
    row = state.row(seen.collection, seen.key)
    if row.exists is False:
        return f"{seen.key} is not in {seen.collection}: it was deleted, or never existed"
    for field, value in seen.values.items():
        if field in row.known and mask_times(canonical(value)) != mask_times(canonical(row.known[field])):
            return f"the {field} of {seen.key} is known to be {compact(row.known[field])}"
    definition = state.collections[seen.collection]
    for field, link in definition.links.items():
        listed = seen.values.get(field)
        if not link.back or not isinstance(listed, list) or field in row.known:
            continue
        for (collection, key), other in state.rows.items():
            if collection == link.to and other.exists and link.back in other.known:
                belongs = other.known[link.back] == seen.values[definition.key[0]]
                if belongs != (key in map(str, leaves(listed))):
                    return f"{key} {'belongs' if belongs else 'does not belong'} in the {field} of {seen.key}"
    return None


def _list_contradictions(call: Scope, after: State, reply: Json) -> Iterator[str]:
    if unaccounted(call):
        return
    for view, query, keys in lists_in(call, reply):
        listed = set(keys)
        if len(listed) < len(keys):
            yield "a record is listed twice"
        for key, shown in zip(keys, value_at(reply, view.at), strict=False):
            row = after.row(view.collection, key)
            if query.accepts(Record(after, view.collection, key, Row({EXISTENCE: True} | row.known | shown))) is False:
                yield f"{key} does not match the call's filter"
        if not shows_every_match(query, keys):
            continue
        for record in RecordTable(after, view.collection).known():
            if record.key not in listed and record.row.exists and query.accepts(record):
                yield f"{record.key} matches the call's filter and is missing from the list"
