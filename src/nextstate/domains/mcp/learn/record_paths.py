"""Finds where replies show records, which paths show the same kind of record, and which calls created them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from nextstate.core.schemas import is_map
from nextstate.core.times import is_date
from nextstate.core.types import Json
from nextstate.core.values import canonical, leaves
from nextstate.domains.mcp.learn.recorded_calls import RecordedCall, Recordings, all_names, by_tool, looks_like_id
from nextstate.domains.mcp.replies import wording

_MAX_DEPTH = 3
_REQUEST_ID_NAME = re.compile(r"req|trace|correlation|query|search|response", re.I)

ReplyLocation = tuple[str, ...]
"""The names that lead from the top of a reply to a part of it."""
ShownRecord = tuple[RecordedCall, dict[str, Json]]


@dataclass(eq=False)
class RecordPath:
    """A part of one tool's replies that holds an object, or a list of objects."""

    tool: str
    location: ReplyLocation
    many: bool
    shown: list[ShownRecord]
    """Every object that was seen there, with the call that showed it."""
    key: tuple[str, ...] = ()
    """The fields that identify a record, if any do."""
    children: list["RecordPath"] = field(default_factory=list)

    @cached_property
    def fields(self) -> list[str]:
        return all_names(record for _, record in self.shown)

    def key_of(self, record: dict[str, Json]) -> str:
        return canonical([record.get(name) for name in self.key])


PathGroup = list[RecordPath]
"""The paths that show one kind of record. The path with the most fields comes first."""


def field_overlap(left: RecordPath, right: RecordPath) -> float:
    return len({*left.fields} & {*right.fields}) / (len({*left.fields, *right.fields}) or 1)


def find_record_paths(calls: list[RecordedCall]) -> list[RecordPath]:
    """Returns the paths that hold records with keys. For a tool that has none, the reply itself is the path."""
    worked = by_tool(call for call in calls if call.ok)
    roots_by_tool = [_root_paths(tool, tool_calls) for tool, tool_calls in worked.items()]
    by_fields: dict[frozenset[str], list[RecordPath]] = defaultdict(list)
    for roots in roots_by_tool:
        for path in _walk(roots):
            by_fields[frozenset(path.fields)].append(path)
    passed = _PassedValues(calls)
    for paths in by_fields.values():
        key = _find_key(paths, passed)
        for path in paths:
            path.key = key
    found = []
    for roots in roots_by_tool:
        found += _keyed_paths(roots) or [path for path in roots if not path.many]
    return found


def _root_paths(tool: str, calls: list[RecordedCall]) -> list[RecordPath]:
    """The object that holds a reply's parts looks the same for every tool, so it is never taken for a record."""
    if not calls[0].has_parts:
        return _object_paths(tool, (), [(call, call.reply) for call in calls])
    for part in ("structured", "text"):
        values = [(call, call.reply.get(part)) for call in calls if isinstance(call.reply, dict)]
        if paths := _object_paths(tool, (part,), values):
            return paths
    return []


def _object_paths(tool: str, location: ReplyLocation, values: list[tuple[RecordedCall, Json]]) -> list[RecordPath]:
    """Returns the path at this location with its children, or no path if the values there are not objects."""
    listed = [(call, item) for call, value in values if isinstance(value, list) for item in value]
    if listed and all(isinstance(item, dict) for _, item in listed):
        return [RecordPath(tool, location, many=True, shown=listed)]
    objects = [(call, value) for call, value in values if isinstance(value, dict)]
    if not objects or is_map([value for _, value in objects]):
        return []
    path = RecordPath(tool, location, many=False, shown=objects)
    if len(location) < _MAX_DEPTH:
        for name in path.fields:
            parts = [(call, value.get(name)) for call, value in objects]
            path.children += _object_paths(tool, (*location, name), parts)
    return [path]


def _walk(paths: list[RecordPath]) -> Iterator[RecordPath]:
    for path in paths:
        yield path
        yield from _walk(path.children)


def _keyed_paths(paths: list[RecordPath]) -> list[RecordPath]:
    """Returns the outermost paths that have a key, but looks inside a page or a thin envelope around other records."""
    found = []
    for path in paths:
        inner = _keyed_paths(path.children)
        example = path.shown[0][1]
        scalar_fields = sum(not isinstance(value, dict | list) for value in example.values())
        is_envelope = bool(inner) and scalar_fields < 3 and len(example) <= 4
        is_page = any(child.many for child in inner) and not looks_like_id("".join(path.key[:1]))
        if path.key and not is_page and not is_envelope:
            found.append(path)
        else:
            found += inner
    return found


class _PassedValues:
    """The values that agents passed as arguments. A field whose values they pass back is likely to be a key."""

    def __init__(self, calls: list[RecordedCall]) -> None:
        self.texts = {leaf for call in calls for leaf in leaves(call.args) if isinstance(leaf, str)}
        self.scalars_as_text = {str(leaf) for call in calls for leaf in leaves(call.args)}
        lists = (value for call in calls for value in call.args.values() if isinstance(value, list))
        self.objects = {canonical(item) for items in lists for item in items if isinstance(item, dict)}
        self.objects |= {canonical(call.args) for call in calls}


def _find_key(paths: list[RecordPath], passed: _PassedValues) -> tuple[str, ...]:
    """Returns the fields that identify a record at these paths, which all have the same fields."""
    shown = [(path, call, record) for path in paths for call, record in path.shown]
    is_listed = any(path.many for path in paths)
    usable = [
        name
        for name in paths[0].fields
        if all(type(record.get(name)) in (str, int) and 0 < len(str(record[name])) < 300 for *_, record in shown)
    ]
    ranked = []
    for position, name in enumerate(usable):
        if len({(id(path), id(call), record[name]) for path, call, record in shown}) < len(shown):
            continue  # Two records in one list have the same value.
        values = {record[name] for *_, record in shown}
        # An id that is new in every reply, and that nobody passes back, names the request and not a record.
        is_used = len(values) < len(shown) or len(shown) < 4 or not passed.scalars_as_text.isdisjoint(map(str, values))
        is_id = looks_like_id(name) and (is_used or is_listed or any(_makes_records(path, name) for path in paths))
        is_asked_for = all(path.many or record[name] in leaves(call.args) for path, call, record in shown)
        if is_id or (len(values) > 1 and is_asked_for and not values.isdisjoint(passed.texts)):
            variety = len({(call.recording, record[name]) for _, call, record in shown}) if is_id else 0
            rank = name.lower() in ("id", "_id", "uuid"), is_id, variety, -position
            ranked.append((rank, name))
    if ranked:
        return (max(ranked)[1],)
    # A record that agents pass back whole, such as an edge of a graph, is identified by all its fields together.
    is_edge = len(usable) == len(paths[0].fields) > 1 and is_listed
    return tuple(usable) if is_edge and any(canonical(record) in passed.objects for *_, record in shown) else ()


def _makes_records(path: RecordPath, id_field: str) -> bool:
    """Whether each reply repeats what the call gave, which suggests that its new id belongs to a new record."""
    if _REQUEST_ID_NAME.search(id_field):
        return False
    repeated = [sum(value in record.values() for value in call.args.values()) for call, record in path.shown]
    is_called_twice = len({canonical(call.args) for call, _ in path.shown}) < len(path.shown)
    return min(repeated) >= (1 if is_called_twice else 2)


# Paths that show the same kind of record


def group_paths(paths: list[RecordPath]) -> list[PathGroup]:
    groups: list[PathGroup] = []
    for path in sorted(paths, key=lambda path: (-len(path.fields), -len(path.shown))):
        for group in groups:
            if any(_show_same_kind(path, other) for other in group):
                group.append(path)
                break
        else:
            groups.append([path])
    return groups


def _show_same_kind(left: RecordPath, right: RecordPath) -> bool:
    """Whether the paths have the same key, and either nearly the same fields or records that agree."""
    if left.key != right.key:
        return False
    if not left.key:
        return _show_same_singleton(left, right)
    shared = [name for name in left.fields if name in right.fields and name not in left.key]
    fewest_fields = min(len(left.fields), len(right.fields)) - len(left.key)
    has_small_ids = left.key[0].lower() == "id" and all(type(record[left.key[0]]) is int for _, record in left.shown)
    if has_small_ids and len(shared) < 0.75 * fewest_fields:
        return False  # Many tables have a record 1, and it takes more than a field or two to tell them apart.
    are_alike = field_overlap(left, right) >= 0.7 and (len(shared) >= 2 or left.key[0].lower() != "id")
    if are_alike and len(shared) >= 3:
        return True
    right_values: dict[tuple[str, str], set[str]] = defaultdict(set)
    for _, record in right.shown:
        for name in shared:
            right_values[right.key_of(record), name].add(canonical(record.get(name)))
    agreements = []
    for _, record in left.shown:
        for name in shared:
            if values := right_values.get((left.key_of(record), name)):
                agreements.append(canonical(record.get(name)) in values)
    if agreements:
        return sum(agreements) >= 0.4 * len(agreements)
    is_a_summary = len(shared) == fewest_fields >= 2
    return are_alike or is_a_summary


def _show_same_singleton(left: RecordPath, right: RecordPath) -> bool:
    """Whether two paths without a key show the same object.

    Two switches can both answer `{"enabled": ...}`, so the values must also agree in calls that follow each other.
    """
    shared = [name for name in left.fields if name in right.fields]
    are_alike = field_overlap(left, right) >= 0.6
    if not shared or (not are_alike and len(shared) < min(len(left.fields), len(right.fields))):
        return False
    right_records = {(call.recording, call.turn): record for call, record in right.shown}
    agreements = []
    for call, record in left.shown:
        for turn in (call.turn - 1, call.turn + 1):
            if other := right_records.get((call.recording, turn)):
                agreements.append(all(record.get(name) == other.get(name) for name in shared))
    if len(shared) > 1 and are_alike:
        return not agreements or any(agreements)
    return len(agreements) > 1 and all(agreements)


# Calls that created the records


class CreatedRecords(NamedTuple):
    """The records that one tool made, under ids that the system chose."""

    group: PathGroup
    id_location: ReplyLocation | None
    """Where the reply gives the new id, if it does."""
    keys: dict[RecordedCall, Json]


class _FirstSeen(NamedTuple):
    turn: int
    record: dict[str, Json]
    """The first value that was seen in each field."""


_FirstSeenByRecording = dict[int, dict[Json, _FirstSeen]]


def find_creations(recordings: Recordings, groups: list[PathGroup]) -> dict[str, CreatedRecords]:
    """Returns what each creating tool made, and sets `RecordedCall.created` on its calls.

    A lookup also reveals an id that the episode had not seen. What marks a creation is that the
    record, once seen, holds little but what the call supplied.
    """
    found: dict[str, CreatedRecords] = {}
    worked = by_tool(call for calls in recordings for call in calls if call.ok and call.args)
    only_acknowledge = {tool for tool, calls in worked.items() if _have_one_wording(calls)}
    for group in groups:
        if len(group[0].key) != 1 or len(group[0].fields) < 2:
            continue
        first_seen = _first_seen(group)
        finders = {path.tool for path in group if _shows_existing_records(path)}
        nearby = by_tool(call for number in sorted(first_seen) for call in recordings[number] if call.ok and call.args)
        for tool, calls in nearby.items():
            if tool in finders:
                continue
            created = _created_by(calls, group, recordings, first_seen, tool in only_acknowledge)
            if created and (tool not in found or len(created.keys) > len(found[tool].keys)):
                found[tool] = created
    for created in found.values():
        for call, key in created.keys.items():
            call.created = key
    return found


def _shows_existing_records(path: RecordPath) -> bool:
    """Whether the tool lists records, or is given the key of the one that it shows."""
    return path.many or all(record[path.key[0]] in call.args.values() for call, record in path.shown)


def _have_one_wording(calls: list[RecordedCall]) -> bool:
    first = wording(calls[0].observation.text, calls[0].args)
    return all(wording(call.observation.text, call.args) == first for call in calls)


def _first_seen(group: PathGroup) -> _FirstSeenByRecording:
    first_seen: _FirstSeenByRecording = defaultdict(dict)
    shown = [pair for path in group for pair in path.shown]
    for call, record in sorted(shown, key=lambda pair: pair[0].turn):
        key = record[group[0].key[0]]
        turn, earlier = first_seen[call.recording].get(key, (call.turn, {}))
        first_seen[call.recording][key] = _FirstSeen(turn, record | earlier)
    return first_seen


def _possible_ids(value: Json, location: ReplyLocation = ()) -> Iterator[tuple[ReplyLocation, Json]]:
    """Yields the integers and the words in a reply, outside its lists."""
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _possible_ids(part, (*location, name))
    elif type(value) is int:
        yield location, value
    elif isinstance(value, str) and len(value) < 300:
        words = re.findall(r"[\w#-]+", value) if " " in value else [value]
        for word in words:
            yield location, word
            if word.lstrip("#").isdecimal() and len(word) < 19:
                yield location, int(word.lstrip("#"))


def _created_by(
    calls: list[RecordedCall],
    group: PathGroup,
    recordings: Recordings,
    first_seen: _FirstSeenByRecording,
    only_acknowledges: bool,
) -> CreatedRecords | None:
    """Returns the group's records that these calls of one tool made, if they made any."""
    key_field = group[0].key[0]
    new_keys: dict[ReplyLocation, dict[RecordedCall, Json]] = defaultdict(dict)
    old_keys: Counter[ReplyLocation] = Counter()
    for call in calls:
        seen = first_seen[call.recording]
        for location, value in _possible_ids(call.reply):
            if value in seen and (type(value) is int or value not in leaves(call.args)):
                if seen[value].turn >= call.turn:
                    new_keys[location][call] = value
                elif value not in leaves(call.args) or location[-1:] == (key_field,):
                    old_keys[location] += 1
    candidates = [
        CreatedRecords(group, location, keys)
        for location, keys in new_keys.items()
        if old_keys[location] <= len(keys) / 10
    ]
    if not new_keys and not old_keys and only_acknowledges:
        candidates = [CreatedRecords(group, None, _matched_by_content(calls, first_seen))]
    for created in sorted(candidates, key=lambda created: -len(created.keys)):
        is_echoed = all(key in call.args.values() for call, key in created.keys.items())
        if created.keys and not is_echoed and _is_mostly_supplied(created, recordings, first_seen):
            return created
    return None


def _matched_by_content(calls: list[RecordedCall], first_seen: _FirstSeenByRecording) -> dict[RecordedCall, Json]:
    """Where replies give no id, returns for each call the key of the record that turns up later with its texts."""
    matched = {}
    for call in calls:
        texts = {value for value in call.args.values() if isinstance(value, str)}
        seen = first_seen[call.recording]
        keys = [key for key, first in seen.items() if texts and texts <= {*map(str, first.record.values())}]
        if len(keys) == 1 and seen[keys[0]].turn > call.turn and keys[0] not in leaves(call.args):
            matched[call] = keys[0]
    return matched if len(matched) >= 2 else {}


def _is_mostly_supplied(created: CreatedRecords, recordings: Recordings, first_seen: _FirstSeenByRecording) -> bool:
    """Whether far more of the records' values came from the calls than from nowhere. Common values are defaults."""
    key_field = created.group[0].key[0]
    records = {call: first_seen[call.recording][key].record for call, key in created.keys.items()}
    records_with = Counter(leaf for record in records.values() for leaf in {*leaves(record)})
    supplied = unexplained = 0
    for call, record in records.items():
        given = {str(leaf).casefold() for leaf in leaves(call.args)}
        earlier_calls = recordings[call.recording][: call.turn]
        seen_earlier = {leaf for other in earlier_calls for leaf in leaves([other.reply, other.args])}
        for leaf in leaves({name: value for name, value in record.items() if name != key_field}):
            if str(leaf).casefold() in given:
                supplied += 1
            elif isinstance(leaf, str) and leaf and not is_date(leaf) and leaf not in seen_earlier:
                if records_with[leaf] <= len(records) / 3 or (len(records) < 3 and not leaf.isalpha()):
                    unexplained += 1
    return supplied > 2 * unexplained
