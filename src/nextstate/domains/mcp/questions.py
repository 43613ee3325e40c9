"""What the model is told and allowed to write, and the checks on what it wrote."""

from collections.abc import Iterator

from nextstate.core.schemas import Checker, types_of
from nextstate.core.times import mask_times
from nextstate.core.types import Json, Observation
from nextstate.core.values import canonical, compact, failed, is_prose, leaves, value_at
from nextstate.domains.base import Question
from nextstate.domains.mcp.commits import ObservedRecord, gives, lists_in, shown_in, shows_every_match
from nextstate.domains.mcp.rules import ListQuery, Scope, apply_changes, evaluate, items_of, refusal, unaccounted
from nextstate.domains.mcp.spec import RefusalRule, View
from nextstate.rules.expressions import holds
from nextstate.rules.inspection import missing_record
from nextstate.state.collection import EXISTENCE, LEFT_OUT, MARKERS
from nextstate.state.records import Record, RecordTable, Undetermined
from nextstate.state.store import Row, State

MOST_FACTS = 30
_LONGEST_LIST = 20


def _succeeded(call: Scope) -> State:
    """The state as the rules have it if the call succeeds."""
    state = call.state.copy()
    try:
        for item in items_of(call) if call.tool.effect == "write" else ():
            apply_changes(item.but(state=state.copy()), state)
    except Undetermined:
        pass
    return state


def _single_views(call: Scope, after: State) -> Iterator[tuple[View, Record]]:
    for name, record in call.known_records():
        if (view := call.tool.shows.get(name)) and not view.many and not view.bare and record.key is not None:
            yield view, record.within(after)


def ask(call: Scope) -> Question:
    after = _succeeded(call)
    schema = _pinned_schema(call, after)
    base = edit_schema = None
    for view, record in _single_views(call, after):
        # An invented owner starts with just the records known to be its own, which a small model would leave out.
        for field, members in _known_members(record).items():
            schema = _pin(schema, [*view.at, field], members)
        fields = view.fields or list(after.collections[record.collection].fields)
        if not view.at and all(field in record.row.known or field in record.row.stale for field in fields):
            base = {field: value for field, value in record.last_seen().items() if field in fields}
            # A list of members that the known records bear out is not the model's to rewrite.
            is_borne_out = not _against_record(ObservedRecord(record.collection, record.key or "", base), after)
            links = after.collections[record.collection].links
            settled = {*record.row.known, *(field for field, link in links.items() if link.back and is_borne_out)}
            edit_schema = _edit_schema(base, [f for f in fields if f not in settled], call.tool.reply_schema)
    open_cases = [case for case in call.tool.fails if not case.when or holds(case.when, call) is not False]
    return Question(
        facts=list(dict.fromkeys(_facts(call, after, base)))[:MOST_FACTS],
        schema=schema and _bounded(schema),
        base=base,
        edit_schema=edit_schema and _bounded(edit_schema),
        errors=[_wording(case, call) for case in open_cases if not case.quiet],
        may_fail=bool(open_cases) or not _sure_to_succeed(call),
        may_succeed=_sure_to_fail(call) is None,
    )


def nothing_can_contradict(call: Scope, is_as_at_start: bool) -> bool:
    """The call reads a record that is in no export and that no write has reached, or asks about free text."""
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
    members = {}
    for field, link in record.state.collections[record.collection].links.items():
        if link.back and field not in record.row.known and field not in record.row.stale:
            others = (
                o for o in RecordTable(record.state, link.to).known() if o.row.known.get(link.back) == record.key_value
            )
            members[field] = [other.row.known[record.state.collections[link.to].key[0]] for other in others]
    return {field: keys for field, keys in members.items() if keys}


def _sure_to_fail(call: Scope) -> str | None:
    """A condition under which the call fails, though the wording may be for the model to find."""
    refusing = [case.when for case in call.tool.fails if case.when and not case.quiet]
    concerned = {*call.tool.shows, *(change.record for change in call.tool.changes or ())}
    absent = [doubt for doubt in call.tool.doubts if missing_record(doubt) in concerned - {None}]
    return next((condition for condition in refusing + absent if holds(condition, call)), None)


def _sure_to_succeed(call: Scope) -> bool:
    try:
        return not unaccounted(call) and call.tool.reply_schema is not None and not any(map(refusal, items_of(call)))
    except Undetermined:
        return False


def _wording(case: RefusalRule, call: Scope) -> str:
    try:
        value = evaluate(case.reply, call)
    except Undetermined:
        return case.example
    return value if isinstance(value, str) else compact(value)


def _facts(call: Scope, after: State, base: Json) -> Iterator[str]:
    if call.clock:
        yield f"The time is {call.clock.isoformat()}."
    if call.new_id is not None:
        yield f"If this call creates a record, its id is {compact(call.new_id)}."
    try:
        items = items_of(call)
    except Undetermined:
        items = []
    for name, record in (pair for item in items for pair in item.known_records()):
        if record.row.exists is False and record.key is not None and call.new_id is None:
            yield f"There is no {name} {record.key}."
        elif record.last_seen() and not (base is not None and name in call.tool.shows):
            yield describe_record(name, record)
    for view in call.tool.shows.values():
        if view.many:
            query = ListQuery(view, call)
            for (collection, key), row in after.rows.items():
                if collection == view.collection and row.exists is False and row.touched:
                    yield f"{key} was deleted from {collection}."
            records = sorted(RecordTable(after, view.collection).known(), key=lambda record: not record.row.touched)
            for record in records[:1000]:
                if record.last_seen() and query.accepts(record) is not False:
                    yield describe_record(f"In {view.collection}", record)


def describe_record(name: str, record: Record) -> str:
    outdated = [field for field in record.row.stale if field not in record.row.known and field not in MARKERS]
    warning = f" (since then a write may have changed: {', '.join(outdated)})" if outdated else ""
    return f"{name}: {compact(record.disclosed())}{warning}"


def _pinned_schema(call: Scope, after: State) -> Json:
    """The reply's shape, with every known field fixed to its value."""
    schema = call.tool.reply_schema
    pins = [(call.tool.creates.id_at, call.new_id)] if call.tool.creates and call.new_id is not None else []
    for view, record in _single_views(call, after):
        known = after.collections[record.collection].key_fields(record.key_value) | record.row.known
        pins += [([*view.at, field], value) for field, value in known.items() if value != LEFT_OUT]
    for path, value in pins:
        schema = _pin(schema, path, value) if path else schema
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
            field for field in open_fields if field in base and Checker(shapes.get(field, {})).problem(base[field])
        ],
    }


def _edit_of(value: Json, shape: Json) -> Json:
    if isinstance(value, dict):
        shapes = {key: shape.get("properties", {}).get(key, shape.get("additionalProperties", {})) for key in value}
        return {"type": "object", "properties": {key: _edit_of(value[key], shapes[key]) for key in value}}
    item = shape.get("items", {})
    if isinstance(value, list) and value and "object" in types_of(item):
        positions = {str(at): _edit_of(element, item) for at, element in enumerate(value)}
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
    schema = _pinned_schema(call, _succeeded(call))
    if schema is None or types_of(schema) == ["string"]:
        return None
    reply = call.tool.parse(observation.text)
    if (problem := Checker(schema).problem(reply)) and "string" in types_of(schema):
        problem = Checker(schema).problem(observation.text)
    return problem and f"the reply does not have this tool's shape ({problem})"


def contradiction(call: Scope, observation: Observation) -> str | None:
    """How a reply, recorded or imagined, goes against what the episode knows."""
    for case in call.tool.fails:
        verdict = holds(case.when, call) if case.when and not case.quiet else None
        if verdict is False and gives(case, call, observation):
            if not any(o.when != case.when and not o.quiet and gives(o, call, observation) for o in call.tool.fails):
                return f"that error needs `{case.when}`, which is not so"
    if failed(observation):
        return None
    if condition := _sure_to_fail(call):
        return f"the call must fail, because `{condition}`"
    creation = call.tool.creates
    if creation and call.new_id is not None and str(call.new_id) in call.state.keys_ever_used(creation.collection):
        if call.state.row(creation.collection, str(call.new_id)).exists is not None or observation.source == "model":
            return f"the id {call.new_id} is already in use"
    after, reply = _succeeded(call), call.tool.parse(observation.text)
    problems = (_against_record(seen, after) for seen in shown_in(call, reply))
    return next(filter(None, problems), None) or next(_against_lists(call.but(after=after), after, reply), None)


def _against_record(seen: ObservedRecord, state: State) -> str | None:
    row = state.row(seen.collection, seen.key)
    if row.exists is False:
        return f"{seen.key} is not in {seen.collection}: it was deleted, or never existed"
    for field, value in seen.values.items():
        if field in row.known and mask_times(canonical(value)) != mask_times(canonical(row.known[field])):
            return f"the {field} of {seen.key} is known to be {compact(row.known[field])}"
    kind = state.collections[seen.collection]
    for field, link in kind.links.items():
        listed = seen.values.get(field)
        if not link.back or not isinstance(listed, list) or field in row.known:
            continue
        for (collection, key), other in state.rows.items():
            if collection == link.to and other.exists and link.back in other.known:
                belongs = other.known[link.back] == seen.values[kind.key[0]]
                if belongs != (key in map(str, leaves(listed))):
                    return f"{key} {'belongs' if belongs else 'does not belong'} in the {field} of {seen.key}"
    return None


def _against_lists(call: Scope, after: State, reply: Json) -> Iterator[str]:
    for view, query, keys in lists_in(call, reply) if not unaccounted(call) else ():
        listed = set(keys)
        if len(listed) < len(keys):
            yield "a record is listed twice"
        for key, shown in zip(keys, value_at(reply, view.at), strict=False):
            row = after.row(view.collection, key)
            if query.accepts(Record(after, view.collection, key, Row({EXISTENCE: True} | row.known | shown))) is False:
                yield f"{key} does not match the call's filter"
        for record in RecordTable(after, view.collection).known() if shows_every_match(query, keys) else ():
            if record.key not in listed and record.row.exists and query.accepts(record):
                yield f"{record.key} matches the call's filter and is missing from the list"
