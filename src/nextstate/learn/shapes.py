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

ADDED = "field added"
REMOVED = "field removed"
RETYPED = "field retyped"
ANY_ITEM = "[]"
ANY_KEY = "*"
_TYPES = {bool: "true or false", int: "a number", float: "a number", str: "text", list: "a list", dict: "an object"}
_NULLS_FOR_A_CHANGE = 5

Path = tuple[str, ...]
Values = Mapping[LoggedCall, Sequence[Json]]
"""What each call has at one path. Below a list, that can be several values."""


def last_key(path: Sequence[str]) -> str | None:
    """Returns the name of the field that a path leads to, or None for the whole value."""
    return next((key for key in reversed(path[1:]) if key not in (ANY_ITEM, ANY_KEY)), None)


class _Novelty(NamedTuple):
    """The new calls whose values have something that no recorded value has."""

    calls: list[LoggedCall]
    is_lasting: bool
    is_frequent: bool
    """Whether too many values have it for the recordings to have missed it by chance."""


@dataclass(frozen=True)
class Shapes:
    data: Set[str]
    """Texts that occur as values. An object with such keys is keyed by data."""
    names: Set[str]
    """The field names that the world has anywhere."""

    def changes(self, old: Values, new: Values, path: Path) -> Iterator[DriftFinding]:
        """Yields the changes at `path` and below it. A path starts with a name for the whole value."""
        if not old or not new:
            return
        yield from self._retyped(old, new, path)
        yield from self.changes(_parts(old, list, list), _parts(new, list, list), (*path, ANY_ITEM))
        old, new = _objects(old), _objects(new)
        if not old or not new:
            return
        if self._is_keyed_by_data(_all(old), _all(new)):
            yield from self.changes(_parts(old, dict, dict.values), _parts(new, dict, dict.values), (*path, ANY_KEY))
            return
        old_keys = {key for value in _all(old) for key in value}
        for key in dict.fromkeys(key for value in (*_all(old), *_all(new)) for key in value):
            if key in old_keys:
                yield from _removed(old, new, (*path, key))
                yield from self.changes(_field(old, key), _field(new, key), (*path, key))
            else:
                yield from self._added(old, new, (*path, key))

    def _is_keyed_by_data(self, old: list[dict[str, Json]], new: list[dict[str, Json]]) -> bool:
        """Whether the keys of these objects are data, such as ids, so that a new key is not a new field."""
        if is_map(old):
            return True
        if not any(old):
            return len({frozenset(value) for value in new}) > 1 or is_map(new) or self._are_data(new)
        objects = old + new
        if self._are_data(objects):
            return True
        parts = [part for value in objects for part in value.values()]
        if all(isinstance(part, dict) for part in parts) and len({key for value in old for key in value}) > 1:
            return len({frozenset(part) for value in old for part in value.values()}) == 1
        return False

    def _are_data(self, objects: list[dict[str, Json]]) -> bool:
        keys = {key for value in objects for key in value}
        types = {_TYPES[type(part)] for value in objects for part in value.values() if part is not None}
        as_data = [key for key in keys if key in self.data or re.search(r"\d|[@/.]|^[A-Z]+$", key)]
        return len(types) <= 1 and 2 * len(as_data) > len(keys)

    def _added(self, old: Values, new: Values, path: Path) -> Iterator[DriftFinding]:
        key = path[-1]
        is_known = key in self.names
        seen = _novelty(old, new, lambda value: key in value, SEVERAL if is_known else 2)
        if path[0] != "arguments" and all(_asks_for(call, key) for call in seen.calls):
            return
        has_fixed_fields = bool(set.intersection(*map(set, _all(old))))
        is_drift = seen.is_lasting or (seen.is_frequent and has_fixed_fields and not is_known)
        is_drift = is_drift and not _is_another_variant(_all(old), [value for value in _all(new) if key in value])
        message = f"{_named(path)} is new: {_share(seen, new)} have it, and none of the {len(old)} recorded ones did"
        yield DriftFinding(ADDED, message, seen.calls, is_drift, path)

    def _retyped(self, old: Values, new: Values, path: Path) -> Iterator[DriftFinding]:
        before = {_TYPES[type(value)] for value in _all(old) if value is not None}
        if not before:
            return
        if None not in _all(old):
            nulls = _novelty(old, new, lambda value: value is None, _NULLS_FOR_A_CHANGE)
            if nulls.is_lasting and len({call.request for call in nulls.calls}) >= _NULLS_FOR_A_CHANGE:
                message = f"{_named(path)} was never null, and is null in {_share(nulls, new)}"
                yield DriftFinding(RETYPED, message, nulls.calls, field=path)
        old, new = _without_nulls(old), _without_nulls(new)
        now = {_TYPES[type(value)] for value in _all(new)} - before
        if now:
            seen = _novelty(old, new, lambda value: _TYPES[type(value)] in now, 2)
            is_drift = seen.is_lasting or (seen.is_frequent and len(before) == 1 and len(path) > 1)
            was = " or ".join(sorted(before))
            became = " or ".join(sorted(now))
            message = f"{_named(path)} was {was}, and is {became} in {_share(seen, new)}"
            yield DriftFinding(RETYPED, message, seen.calls, is_drift, path)


def _removed(old: Values, new: Values, path: Path) -> Iterator[DriftFinding]:
    key = path[-1]
    if not all(key in value for value in _all(old)) or all(_asks_for(call, key) for call in old):
        return
    seen = _novelty(old, new, lambda value: key not in value, SEVERAL)
    if seen.calls:
        message = f"{_named(path)} is missing from {_share(seen, new)}, and all {len(old)} recorded ones had it"
        is_drift = seen.is_lasting and not _is_another_variant(
            _all(old), [value for value in _all(new) if key not in value]
        )
        yield DriftFinding(REMOVED, message, seen.calls, is_drift, path)


def _is_another_variant(old: list[dict[str, Json]], changed: list[dict[str, Json]]) -> bool:
    """Whether a field such as a type has one word in all the recorded objects, and another in the changed ones."""
    for key, word in old[0].items():
        if isinstance(word, str) and word.isalpha() and all(value.get(key) == word for value in old):
            other = changed[0].get(key)
            if isinstance(other, str) and other != word and all(value.get(key) == other for value in changed):
                return True
    return False


def _novelty(old: Values, new: Values, has: Callable[[Json], bool], least: int) -> _Novelty:
    calls = [call for call, values in new.items() if any(map(has, values))]
    if not calls:
        return _Novelty([], False, False)
    before = len(distinct(old))
    cases = distinct(new)
    lasts = is_lasting(before, [all(map(has, new[call])) for call in cases], least)
    hits = min(len(distinct(calls)), len({canonical(value) for value in _all(new) if has(value)}))
    return _Novelty(calls, lasts, hits >= SEVERAL and chance_all_among(hits, len(cases), before) <= VERY_UNLIKELY)


def _asks_for(call: LoggedCall, key: str) -> bool:
    """Whether the call's arguments name the field, as a query, a list of columns or a write that stores it does."""
    given = canonical(list(call.arguments.values()))
    return re.search(rf"(?<!\w){re.escape(key)}(?!\w)", given) is not None


def _parts(values: Values, of_type: type, parts_of: Callable[[Json], Iterable[Json]]) -> Values:
    """Replaces each value of this type by its parts. Other values, and calls left with none, are dropped."""
    found = {}
    for call, call_values in values.items():
        parts: list[Json] = []
        for value in call_values:
            if isinstance(value, of_type):
                parts += parts_of(value)
        if parts:
            found[call] = parts
    return found


def _objects(values: Values) -> Values:
    return _parts(values, dict, lambda value: [value])


def _without_nulls(values: Values) -> Values:
    return _parts(values, object, lambda value: [] if value is None else [value])


def _field(objects: Values, key: str) -> Values:
    return _parts(objects, dict, lambda value: [value[key]] if key in value else [])


def _all(values: Values) -> list[Json]:
    return [value for call_values in values.values() for value in call_values]


def _share(seen: _Novelty, new: Values) -> str:
    return f"{len(seen.calls)} of {len(new)} calls"


def _named(path: Path) -> str:
    if len(path) == 1:
        return f"the {path[0]}"
    name = ".".join(path[1:]).replace(f".{ANY_ITEM}", ANY_ITEM)
    if path[0] == "arguments":
        return f'the argument "{name}"'
    return f'the field "{name}"' if path[0] == "reply" else f'the field "{name}" of the {path[0]}'
