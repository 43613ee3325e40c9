"""Fields that were added, removed or retyped between a tool's recorded values and its new ones."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from nextstate.core.schemas import is_map
from nextstate.core.types import Json
from nextstate.core.values import canonical
from nextstate.learn.evidence import (
    SEVERAL,
    VERY_UNLIKELY,
    DriftFinding,
    LoggedCall,
    chance_all_among,
    distinct,
    is_lasting,
)

ADDED, REMOVED, RETYPED = "field added", "field removed", "field retyped"
ANY_ITEM, ANY_KEY = "[]", "*"
_TYPES = {bool: "true or false", int: "a number", float: "a number", str: "text", list: "a list", dict: "an object"}
_NULLS_FOR_A_CHANGE = 5

Path = tuple[str, ...]
Values = Mapping[LoggedCall, Sequence[Json]]
"""What each call has at one path. Below a list, that can be several values."""


class _Sighting(NamedTuple):
    """Where the new values have something that no recorded one has."""

    calls: list[LoggedCall]
    is_lasting: bool
    is_frequent: bool
    """Only some values have it, but too many for the recordings to have missed it."""


@dataclass(frozen=True)
class Shapes:
    data: Set[str]
    """Texts that occur as values. An object with such keys is keyed by data."""
    names: Set[str]
    """The field names that the world has anywhere."""

    def changes(self, old: Values, new: Values, path: Path) -> Iterator[DriftFinding]:
        """`path` starts with a name for the whole value."""
        if not old or not new:
            return
        yield from self._retyped(old, new, path)
        yield from self.changes(_parts(old, list, list), _parts(new, list, list), (*path, ANY_ITEM))
        old, new = _parts(old, dict, lambda one: [one]), _parts(new, dict, lambda one: [one])
        if not old or not new:
            return
        if self._is_keyed_by_data(_all(old), _all(new)):
            yield from self.changes(_parts(old, dict, dict.values), _parts(new, dict, dict.values), (*path, ANY_KEY))
            return
        old_keys = {key for one in _all(old) for key in one}
        for key in dict.fromkeys(key for one in (*_all(old), *_all(new)) for key in one):
            if key in old_keys:
                yield from _removed(old, new, (*path, key))
                yield from self.changes(_field(old, key), _field(new, key), (*path, key))
            else:
                yield from self._added(old, new, (*path, key))

    def _is_keyed_by_data(self, old: list[dict[str, Json]], new: list[dict[str, Json]]) -> bool:
        objects = old + new
        if is_map(old) or not any(old):
            return any(old) or len({frozenset(one) for one in new}) > 1 or is_map(new) or self._are_data(new)
        if self._are_data(objects):
            return True
        parts = [part for one in objects for part in one.values()]
        if all(isinstance(part, dict) for part in parts) and len({key for one in old for key in one}) > 1:
            return len({frozenset(part) for one in old for part in one.values()}) == 1
        return False

    def _are_data(self, objects: list[dict[str, Json]]) -> bool:
        keys = {key for one in objects for key in one}
        types = {_TYPES[type(part)] for one in objects for part in one.values() if part is not None}
        as_data = [key for key in keys if key in self.data or re.search(r"\d|[@/.]|^[A-Z]+$", key)]
        return len(types) <= 1 and 2 * len(as_data) > len(keys)

    def _added(self, old: Values, new: Values, path: Path) -> Iterator[DriftFinding]:
        key = path[-1]
        is_known = key in self.names
        seen = _sighting(old, new, lambda one: key in one, SEVERAL if is_known else 2)
        if path[0] != "arguments" and all(_asks_for(call, key) for call in seen.calls):
            return
        has_fixed_fields = bool(set.intersection(*map(set, _all(old))))
        is_drift = seen.is_lasting or (seen.is_frequent and has_fixed_fields and not is_known)
        is_drift = is_drift and not _is_another_sort(_all(old), [one for one in _all(new) if key in one])
        message = f"{_named(path)} is new: {_share(seen, new)} have it, and none of the {len(old)} recorded ones did"
        yield DriftFinding(ADDED, message, seen.calls, is_drift, path)

    def _retyped(self, old: Values, new: Values, path: Path) -> Iterator[DriftFinding]:
        before = {_TYPES[type(one)] for one in _all(old) if one is not None}
        if not before:
            return
        if None not in _all(old):
            nulls = _sighting(old, new, lambda one: one is None, _NULLS_FOR_A_CHANGE)
            if nulls.is_lasting and len({call.request for call in nulls.calls}) >= _NULLS_FOR_A_CHANGE:
                message = f"{_named(path)} was never null, and is null in {_share(nulls, new)}"
                yield DriftFinding(RETYPED, message, nulls.calls, field=path)
        old, new = (_parts(side, object, lambda one: [] if one is None else [one]) for side in (old, new))
        now = {_TYPES[type(one)] for one in _all(new)} - before
        if now:
            seen = _sighting(old, new, lambda one: _TYPES[type(one)] in now, 2)
            is_drift = seen.is_lasting or (seen.is_frequent and len(before) == 1 and len(path) > 1)
            was, became = (" or ".join(sorted(types)) for types in (before, now))
            message = f"{_named(path)} was {was}, and is {became} in {_share(seen, new)}"
            yield DriftFinding(RETYPED, message, seen.calls, is_drift, path)


def _removed(old: Values, new: Values, path: Path) -> Iterator[DriftFinding]:
    key = path[-1]
    if not all(key in one for one in _all(old)) or all(_asks_for(call, key) for call in old):
        return
    seen = _sighting(old, new, lambda one: key not in one, SEVERAL)
    if seen.calls:
        message = f"{_named(path)} is missing from {_share(seen, new)}, and all {len(old)} recorded ones had it"
        is_drift = seen.is_lasting and not _is_another_sort(_all(old), [one for one in _all(new) if key not in one])
        yield DriftFinding(REMOVED, message, seen.calls, is_drift, path)


def _is_another_sort(old: list[dict[str, Json]], changed: list[dict[str, Json]]) -> bool:
    """Whether a field such as a type has one word in all the recorded objects, and another in the changed ones."""
    for key, word in old[0].items():
        if isinstance(word, str) and word.isalpha() and all(one.get(key) == word for one in old):
            other = changed[0].get(key)
            if isinstance(other, str) and other != word and all(one.get(key) == other for one in changed):
                return True
    return False


def _sighting(old: Values, new: Values, has: Callable[[Json], bool], least: int) -> _Sighting:
    calls = [call for call, values in new.items() if any(map(has, values))]
    if not calls:
        return _Sighting([], False, False)
    before, cases = len(distinct(old)), distinct(new)
    lasts = is_lasting(before, [all(map(has, new[call])) for call in cases], least)
    hits = min(len(distinct(calls)), len({canonical(one) for one in _all(new) if has(one)}))
    return _Sighting(calls, lasts, hits >= SEVERAL and chance_all_among(hits, len(cases), before) <= VERY_UNLIKELY)


def _asks_for(call: LoggedCall, key: str) -> bool:
    """A query or a list of columns chooses the fields of its reply, and a write may store any that it is given."""
    given = canonical(list(call.arguments.values()))
    return re.search(rf"(?<!\w){re.escape(key)}(?!\w)", given) is not None


def _parts(values: Values, kind: type, parts_of: Callable[[Json], Iterable[Json]]) -> Values:
    found = {
        call: [part for one in own if isinstance(one, kind) for part in parts_of(one)] for call, own in values.items()
    }
    return {call: parts for call, parts in found.items() if parts}


def _field(objects: Values, key: str) -> Values:
    return _parts(objects, dict, lambda one: [one[key]] if key in one else [])


def _all(values: Values) -> list[Json]:
    return [one for own in values.values() for one in own]


def _share(seen: _Sighting, new: Values) -> str:
    return f"{len(seen.calls)} of {len(new)} calls"


def _named(path: Path) -> str:
    if len(path) == 1:
        return f"the {path[0]}"
    name = ".".join(path[1:]).replace(f".{ANY_ITEM}", ANY_ITEM)
    if path[0] == "arguments":
        return f'the argument "{name}"'
    return f'the field "{name}"' if path[0] == "reply" else f'the field "{name}" of the {path[0]}'
