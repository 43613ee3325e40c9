"""Finds where replies show records, which fields identify them, and which places show the same kind."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from nextstate.core.schemas import is_map
from nextstate.core.types import Json
from nextstate.core.values import canonical, leaves
from nextstate.domains.mcp.learn.steps import RecordedCall, by_tool, looks_like_id

_DEEPEST = 3
_ID_OF_A_REQUEST = re.compile(r"req|trace|correlation|query|search|response", re.I)


@dataclass(eq=False)
class RecordPath:
    tool: str
    path: tuple[str, ...]
    many: bool
    shown: list[tuple[RecordedCall, dict[str, Json]]]
    key: tuple[str, ...] = ()
    children: list["RecordPath"] = field(default_factory=list)

    @cached_property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(name for _, record in self.shown for name in record))

    def key_of(self, record: dict[str, Json]) -> str:
        return canonical([record.get(name) for name in self.key])


def overlap(left: RecordPath, right: RecordPath) -> float:
    return len({*left.fields} & {*right.fields}) / (len({*left.fields, *right.fields}) or 1)


def find_places(steps: list[RecordedCall]) -> list[RecordPath]:
    """Places that hold keyed records, and, for tools that have none, the reply's own object."""
    worked = [step for step in steps if step.ok]
    roots = {tool: _places(tool, (), [(step, step.reply) for step in own]) for tool, own in by_tool(worked).items()}
    alike: dict[frozenset[str], list[RecordPath]] = defaultdict(list)
    for place in _walk([place for places in roots.values() for place in places]):
        alike[frozenset(place.fields)].append(place)
    passed = _Passed(steps)
    for places in alike.values():
        key = _find_key(places, passed)
        for place in places:
            place.key = key
    return [
        place
        for places in roots.values()
        for place in list(_records(places)) or [place for place in places if not place.many]
    ]


def _places(tool: str, path: tuple[str, ...], values: list[tuple[RecordedCall, Json]]) -> list[RecordPath]:
    listed = [(step, item) for step, value in values if isinstance(value, list) for item in value]
    if listed and all(isinstance(item, dict) for _, item in listed):
        return [RecordPath(tool, path, True, listed)]
    objects = [(step, value) for step, value in values if isinstance(value, dict)]
    if not objects or is_map([value for _, value in objects]):
        return []
    place = RecordPath(tool, path, False, objects)
    if len(path) < _DEEPEST:
        for name in place.fields:
            place.children += _places(tool, (*path, name), [(step, value.get(name)) for step, value in objects])
    return [place]


def _walk(places: list[RecordPath]) -> Iterator[RecordPath]:
    for place in places:
        yield place
        yield from _walk(place.children)


def _records(places: list[RecordPath]) -> Iterator[RecordPath]:
    """An object with a key is a record, unless it is a thin envelope around other records."""
    for place in places:
        inner = list(_records(place.children))
        sample = place.shown[0][1]
        own_fields = sum(not isinstance(value, dict | list) for value in sample.values())
        pages = any(child.many for child in inner) and not looks_like_id("".join(place.key[:1]))
        yield from ([place] if place.key and not pages and (own_fields >= 3 or not inner or len(sample) > 4) else inner)


class _Passed:
    """What agents passed as arguments. A key is something that they pass back."""

    def __init__(self, steps: list[RecordedCall]) -> None:
        self.texts = {leaf for step in steps for leaf in leaves(step.args) if isinstance(leaf, str)}
        self.words = {str(leaf) for step in steps for leaf in leaves(step.args)}
        lists = (value for step in steps for value in step.args.values() if isinstance(value, list))
        self.objects = {canonical(item) for items in lists for item in items if isinstance(item, dict)}
        self.objects |= {canonical(step.args) for step in steps}


def _find_key(places: list[RecordPath], passed: _Passed) -> tuple[str, ...]:
    shown = [(place, step, record) for place in places for step, record in place.shown]
    usable = [
        name
        for name in places[0].fields
        if all(type(record.get(name)) in (str, int) and 0 < len(str(record[name])) < 300 for *_, record in shown)
    ]
    ranked = []
    for position, name in enumerate(usable):
        if len({(id(place), id(step), record[name]) for place, step, record in shown}) < len(shown):
            continue
        values = {record[name] for *_, record in shown}
        # An id that is new in every reply, and that nobody passes back, names the request and not a record.
        is_used = len(values) < len(shown) or len(shown) < 4 or not {*map(str, values)}.isdisjoint(passed.words)
        named = looks_like_id(name) and (is_used or any(place.many or _makes_records(place, name) for place in places))
        asked_for = all(place.many or record[name] in leaves(step.args) for place, step, record in shown)
        if named or (len(values) > 1 and asked_for and not values.isdisjoint(passed.texts)):
            distinct = len({(step.recording, record[name]) for _, step, record in shown})
            ranked.append(((name.lower() in ("id", "_id", "uuid"), named, distinct if named else 0, -position), name))
    if ranked:
        return (max(ranked)[1],)
    is_edge = len(usable) == len(places[0].fields) > 1 and any(place.many for place in places)
    return tuple(usable) if is_edge and any(canonical(record) in passed.objects for *_, record in shown) else ()


def _makes_records(place: RecordPath, id_field: str) -> bool:
    """Each reply repeats what the call gave, under an id that the call did not give."""
    if _ID_OF_A_REQUEST.search(id_field):
        return False
    repeated = [sum(value in record.values() for value in step.args.values()) for step, record in place.shown]
    is_called_twice = len({canonical(step.args) for step, _ in place.shown}) < len(place.shown)
    return min(repeated) >= (1 if is_called_twice else 2)


def group_places(places: list[RecordPath]) -> list[list[RecordPath]]:
    """The places that show one kind of record, richest first."""
    groups: list[list[RecordPath]] = []
    for place in sorted(places, key=lambda place: (-len(place.fields), -len(place.shown))):
        home = next((group for group in groups if any(_same_kind(place, other) for other in group)), None)
        if home:
            home.append(place)
        else:
            groups.append([place])
    return groups


def _same_single(left: RecordPath, right: RecordPath) -> bool:
    """Two switches can both answer `{"enabled": ...}`, so what counts is whether close looks agree."""
    shared = [name for name in left.fields if name in right.fields]
    if not shared or (overlap(left, right) < 0.6 and len(shared) < min(len(left.fields), len(right.fields))):
        return False
    theirs = {(step.recording, step.turn): record for step, record in right.shown}
    near = ((record, theirs.get((step.recording, step.turn + gap))) for step, record in left.shown for gap in (-1, 1))
    agreements = [all(ours.get(name) == other.get(name) for name in shared) for ours, other in near if other]
    if len(shared) > 1 and overlap(left, right) >= 0.6:
        return not agreements or any(agreements)
    return len(agreements) > 1 and all(agreements)


def _same_kind(left: RecordPath, right: RecordPath) -> bool:
    if left.key != right.key:
        return False
    if not left.key:
        return _same_single(left, right)
    shared = [name for name in left.fields if name in right.fields and name not in left.key]
    smaller = min(len(left.fields), len(right.fields)) - len(left.key)
    has_small_ids = left.key[0].lower() == "id" and all(type(record[left.key[0]]) is int for _, record in left.shown)
    if has_small_ids and len(shared) < 0.75 * smaller:
        return False  # Many tables have a record 1, and it takes more than a field or two to tell them apart.
    theirs: dict[tuple[str, str], set[str]] = defaultdict(set)
    for _, record in right.shown:
        for name in shared:
            theirs[right.key_of(record), name].add(canonical(record.get(name)))
    agreements = [
        canonical(record.get(name)) in theirs[left.key_of(record), name]
        for _, record in left.shown
        for name in shared
        if (left.key_of(record), name) in theirs
    ]
    is_a_summary = len(shared) == smaller >= 2
    alike = overlap(left, right) >= 0.7 and (len(shared) >= 2 or left.key[0].lower() != "id")
    return (alike and len(shared) >= 3) or (
        sum(agreements) >= 0.4 * len(agreements) if agreements else alike or is_a_summary
    )
