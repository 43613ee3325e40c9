"""Turns places into named collections, with the views that show them and the links between them."""

import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from operator import methodcaller

from nextstate.core.schemas import infer_schema, types_of
from nextstate.core.times import is_date
from nextstate.core.types import Json
from nextstate.core.values import canonical, leaves
from nextstate.domains.mcp.learn.places import RecordPath, overlap
from nextstate.domains.mcp.learn.steps import RecordedCall, looks_like_id
from nextstate.domains.mcp.spec import BUILT_IN_NAMES, View
from nextstate.state.collection import Collection, Link, key_text
from nextstate.state.dates import date_sample
from nextstate.state.exports import Tables, best_collection, plain_name

_ENVELOPE_WORDS = {"data", "result", "results", "items", "output", "records", "rows", "value", "response"}


@dataclass
class LearnedCollection:
    """A collection, and all that the recordings show of it."""

    name: str
    collection: Collection
    places: list[RecordPath]
    records: list[dict[str, Json]]
    views: list[tuple[RecordPath, View]] = field(default_factory=list)
    keys: set[str] = field(default_factory=set)
    implicit: bool = False
    """Only one tool's reply, kept under its argument. It may turn out to be worked out from others."""

    _choices: dict[str, list[Json] | None] = field(default_factory=dict)

    def values(self, name: str) -> list[Json]:
        return [record[name] for record in self.records if name in record]

    def choices(self, name: str) -> list[Json] | None:
        """The field's values, if they are a few labels and not data."""
        if name not in self._choices:
            self._choices[name] = self._find_choices(name)
        return self._choices[name]

    def _find_choices(self, name: str) -> list[Json] | None:
        values = self.values(name)
        if name in self.collection.key or name in self.collection.links or not values:
            return None
        if not all(
            v is None or isinstance(v, bool) or (isinstance(v, str) and len(v) < 40 and not is_date(v)) for v in values
        ):
            return None
        distinct = sorted(set(values), key=str)
        # Where each record has a value of its own, it is a name and not a label.
        pairs = {(self.collection.key_of(record), record[name]) for record in self.records if name in record}
        is_name = len(pairs) == len(distinct) == len({key for key, _ in pairs}) > 2
        return distinct if len(distinct) <= 8 and not is_name else None

    def is_unique(self, name: str) -> bool:
        """It holds text, and no recording shows two records with the same."""
        keys = defaultdict(set)
        for step, record in (sighting for place in self.places for sighting in place.shown):
            if isinstance(text := record.get(name), str) and text and not is_date(text):
                keys[step.recording, text].add(self.collection.key_of(record))
        return bool(keys) and max(map(len, keys.values())) == 1 and name not in self.collection.links

    def is_named_by(self, name: str) -> bool:
        key = plain_name("".join(self.collection.key))
        return plain_name(singular(self.name)) in plain_name(name) or (key != "id" and key == plain_name(name))


def singular(name: str) -> str:
    return re.sub(r"ies$", "y", name) if name.endswith("ies") else re.sub(r"(?<=ss)es$|(?<![su])s$", "", name)


def _plural(name: str) -> str:
    return (
        name if singular(name) != name else re.sub(r"(?<![aeiou])y$", "ie", name) + ("es" if name[-1] == "s" else "s")
    )


def identifier(name: str, taken: Iterable[str]) -> str:
    base = re.sub(r"\W+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name), flags=re.A).strip("_").lower()
    base = base if base[:1].isalpha() else f"the_{base}"
    used = {*taken, *BUILT_IN_NAMES, *keyword.kwlist, "x"}
    return next(name for number in range(1, 1000) if (name := f"{base}_{number}".removesuffix("_1")) not in used)


def stem(name: str) -> str:
    return re.sub(r"[_\s-]?(ids?|uuid|key|number|code|name)s?$", "", name, flags=re.I)


def make_kinds(
    groups: list[list[RecordPath]], worked: Mapping[str, list[RecordedCall]], writes: set[str], tables: Tables
) -> list[LearnedCollection]:
    kinds: list[LearnedCollection] = []
    for group in groups:
        if not group[0].key:
            # Without a key it is a record only if there is just one: a read needs no argument to find it.
            group = [p for p in group if p.tool in writes or not any(step.args for step, _ in p.shown)]
        reads = [place for place in group if place.tool not in writes]
        if (reads or (len(group) > 1 and group[0].key)) and len(group[0].fields) > min(len(group[0].key), 1):
            kinds.append(_kind(group, reads or group, kinds))
    shown = {place.tool for kind in kinds for place in kind.places}
    passed_to_writes = {name for tool in writes for step in worked.get(tool, ()) for name in step.args}
    for tool, steps in worked.items():
        if steps and tool not in writes and tool not in shown and any(_shows_part_of(kind, steps) for kind in kinds):
            continue
        if (
            steps
            and tool not in writes
            and tool not in shown
            and (kind := _implicit_kind(steps, passed_to_writes, kinds))
        ):
            kinds.append(kind)
    _adopt_tables(kinds, tables)
    for kind in kinds:
        kind.keys |= {key for record in kind.records if (key := kind.collection.key_of(record)) is not None}
    for kind in kinds:
        kind.collection.links = _links(kind, kinds)
    _pair_links(kinds)
    return kinds


def _kind(group: list[RecordPath], sources: list[RecordPath], others: list[LearnedCollection]) -> LearnedCollection:
    fields = list(dict.fromkeys(name for place in sources for name in place.fields))
    optional = {name for place in sources for _, record in place.shown for name in place.fields if name not in record}
    # A write's reply may be an acknowledgement with a record's key, and a `status` of its own.
    shown = {
        place: [name for name in fields if name in optional or name in place.fields]
        if place in sources or overlap(place, sources[0]) >= 0.7
        else [name for name in fields if name in place.fields and _seen_elsewhere(name, place, sources)]
        for place in group
    }
    for place in group:
        if set(fields) - optional - set(place.fields):
            shown[place] = [name for name in shown[place] if name in place.fields]
    records = [{n: record[n] for n in shown[place] if n in record} for place in group for _, record in place.shown]
    dates = {name: sample for name in fields if (sample := date_sample([record.get(name) for record in records]))}
    collection = Collection(key=list(group[0].key), fields=_field_types(fields, records, optional), dates=dates)
    kind = LearnedCollection(identifier(_name(group), (other.name for other in others)), collection, group, records)
    for place in group:
        subset = None if shown[place] == fields else shown[place]
        if shown[place]:
            kind.views.append((place, View(collection="", at=list(place.path), many=place.many, fields=subset)))
    return kind


def _seen_elsewhere(name: str, place: RecordPath, sources: list[RecordPath]) -> bool:
    theirs = {canonical(record.get(name)) for source in sources for _, record in source.shown}
    return name in place.key or any(canonical(record.get(name)) in theirs for _, record in place.shown)


def _field_types(fields: list[str], records: list[dict[str, Json]], optional: set[str]) -> dict[str, str]:
    described = {}
    for name in fields:
        values = [record[name] for record in records if name in record]
        types = types_of(infer_schema([type(v)() if isinstance(v, dict | list) else v for v in values]))
        if all(is_date(value) or value is None for value in values):
            types = ["date" if kind == "string" else kind for kind in types]
        described[name] = "|".join(types) + "?" * (name in optional)
    return described


def _name(group: list[RecordPath]) -> str:
    """Only a label, so here a tool's name may help."""
    key = group[0].key
    names = [stem(key[0])] if len(key) == 1 and looks_like_id(key[0]) else []
    names += [place.path[-1] for place in group if place.path and place.path[-1] not in _ENVELOPE_WORDS]
    for place in group if len(key) == 1 else ():
        # An argument that is named as another field, such as a post's `authorId`, equals the key only by chance.
        given = [name for name in place.shown[0][0].args if looks_like_id(name) and name not in place.fields]
        names += [stem(n) for n in given if all(step.args.get(n) == record[key[0]] for step, record in place.shown)]
    simplest = min(group, key=lambda place: len(place.shown[0][0].args))
    name = next(filter(None, names), _noun(simplest.tool))
    return _plural(name) if key else name


def _noun(tool: str) -> str:
    return identifier(tool, ()).split("_", 1)[-1]


def _shows_part_of(kind: LearnedCollection, steps: list[RecordedCall]) -> bool:
    """Adds the view, if the tool takes this kind's key and answers with some of its fields, such as a balance."""
    if kind.implicit or len(kind.collection.key) != 1 or any(len(step.args) != 1 for step in steps):
        return False
    key, known = kind.collection.key[0], defaultdict(list)
    for record in kind.records:
        known[canonical(record.get(key))].append(record)
    asked = [(step, *step.args.values()) for step in steps]
    compared = [(step.reply, known[canonical(value)]) for step, value in asked if canonical(value) in known]

    def agrees(field: str, read: Callable[[Json], Json]) -> bool:
        same = [read(reply) for reply, records in compared if any(r.get(field) == read(reply) for r in records)]
        return len({canonical(value) for value in same}) > 1 and 3 * len(same) >= len(compared)

    bare = not all(isinstance(step.reply, dict) for step in steps)
    if bare:
        fields = [f for f in kind.collection.fields if f != key and agrees(f, lambda reply: reply)][:1]
    else:
        fields = [
            f for f in steps[0].reply if f in kind.collection.fields and f != key and agrees(f, methodcaller("get", f))
        ]
    if fields:
        shown = [(s, {key: v} | {f: s.reply if bare else s.reply.get(f) for f in fields}) for s, v in asked]
        kind.views.append(
            (RecordPath(steps[0].tool, (), False, shown, (key,)), View(collection="", fields=fields, bare=bare))
        )
    return bool(fields)


def _implicit_kind(
    steps: list[RecordedCall], passed_to_writes: set[str], others: list[LearnedCollection]
) -> LearnedCollection | None:
    """A read with one argument, such as a key and its value, or with none and a number for a reply."""
    names = {name for step in steps for name in step.args}
    if names:
        (key, *more) = names
        scalar = all(type(step.args.get(key)) in (str, int) for step in steps)
        is_content = any(key in other.collection.fields and key not in other.collection.key for other in others)
        if more or not scalar or key not in passed_to_writes or (is_content and not looks_like_id(key)):
            return None
    elif not all(isinstance(step.reply, int | float) for step in steps):
        return None
    bare = not all(isinstance(step.reply, dict) and len(step.reply) < 30 for step in steps)
    shown = [(step, step.args | ({"value": step.reply} if bare else step.reply)) for step in steps]
    if bare and "value" in names:
        return None
    place = RecordPath(steps[0].tool, (), False, shown, tuple(names))
    records = [record for _, record in shown]
    optional = {name for name in place.fields for record in records if name not in record}
    collection = Collection(key=list(names), opaque=bool(names), fields=_field_types(place.fields, records, optional))
    fields = ["value"] if bare else list(dict.fromkeys(name for step in steps for name in step.reply))
    view = View(collection="", fields=fields, bare=bare)
    name = identifier(_noun(place.tool), (other.name for other in others))
    return LearnedCollection(name, collection, [place], records, [(place, view)], implicit=True) if fields else None


def _adopt_tables(kinds: list[LearnedCollection], tables: Tables) -> None:
    """An export names the collections, and shows keys that no recording does."""
    free = {kind.name: kind for kind in kinds}
    for table, rows in tables.items():
        if match := best_collection(table, rows, {name: kind.collection for name, kind in free.items()}):
            kind = free.pop(match)
            kind.name = identifier(table, (other.name for other in kinds if other is not kind))
            key = plain_name("".join(kind.collection.key))
            kind.keys |= {key_text(v) for row in rows for column, v in row.items() if plain_name(column) in (key, "")}
    for kind in kinds:
        for _, view in kind.views:
            view.collection = kind.name


def named_kinds(name: str, values: list[Json], kinds: list[LearnedCollection]) -> list[LearnedCollection]:
    """The collections whose keys these values, passed or stored under `name`, seem to be."""
    keys = {key_text(value) for value in values if type(value) in (str, int)}
    keyed = [kind for kind in kinds if len(kind.collection.key) == 1]
    if not keys or (all(key.isdecimal() and len(key) < 5 for key in keys) and not looks_like_id(name)):
        return []
    shares = {kind.name: len(keys & kind.keys) / len(keys) for kind in keyed}
    by_name = [k for k in keyed if k.is_named_by(name) and (shares[k.name] or looks_like_id(name))]
    return by_name or [kind for kind in keyed if shares[kind.name] >= 0.5]


def _links(kind: LearnedCollection, kinds: list[LearnedCollection]) -> dict[str, Link]:
    links = {}
    for name, types in kind.collection.fields.items():
        values = kind.values(name)
        nested = any(isinstance(item, dict) for value in values if isinstance(value, list) for item in value)
        if [name] != kind.collection.key and "object" not in types and not nested:
            targets = [other for other in named_kinds(name, list(leaves(values)), kinds) if not other.implicit]
            if len(targets) == 1 and (targets[0] is not kind or looks_like_id(name)):
                links[name] = Link(to=targets[0].name)
    return links


def _pair_links(kinds: list[LearnedCollection]) -> None:
    """A list of keys whose records all point back is one relation, seen from both ends."""
    by_name = {kind.name: kind for kind in kinds}
    for kind in kinds:
        for name, link in kind.collection.links.items():
            other = by_name[link.to]
            if "array" not in kind.collection.fields[name] or len(kind.collection.key) != 1:
                continue
            owners = {key_text(k): r[kind.collection.key[0]] for r in kind.records for k in leaves(r.get(name, []))}
            for back in (back for back, inverse in other.collection.links.items() if inverse.to == kind.name):
                members = (
                    (other.collection.key_of(record), record[back]) for record in other.records if back in record
                )
                agreements = Counter(owners[key] == owner for key, owner in members if key in owners)
                if agreements[True] and not agreements[False]:
                    link.back = back
