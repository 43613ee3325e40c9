"""Turns groups of record paths into named collections, with the views that show them and the links between them."""

import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from nextstate.core.errors import InputError
from nextstate.core.mcp import server_of, split_name
from nextstate.core.schemas import infer_schema, types_of
from nextstate.core.times import is_date
from nextstate.core.types import Json
from nextstate.core.values import canonical, leaves
from nextstate.domains.mcp.learn.record_paths import PathGroup, RecordPath, field_overlap
from nextstate.domains.mcp.learn.recorded_calls import RecordedCall, all_names, count_distinct, looks_like_id
from nextstate.domains.mcp.spec import BUILT_IN_NAMES, View
from nextstate.state.collection import Collection, Link, key_text
from nextstate.state.dates import date_sample
from nextstate.state.exports import best_collection
from nextstate.state.rows import Tables, plain_name

_ENVELOPE_WORDS = set("data result results items output records rows value response structured text body".split())


@dataclass
class LearnedCollection:
    """A collection, and all that the recordings show of it."""

    name: str
    spec: Collection
    paths: PathGroup
    records: list[dict[str, Json]]
    views: list[tuple[RecordPath, View]] = field(default_factory=list)
    known_keys: set[str] = field(default_factory=set)
    implicit: bool = False
    """It only holds one tool's replies, keyed by its argument. They may turn out to follow from other records."""

    _labels: dict[str, list[Json] | None] = field(default_factory=dict)

    def values(self, name: str) -> list[Json]:
        return [record[name] for record in self.records if name in record]

    def labels(self, name: str) -> list[Json] | None:
        """Returns the field's values if they are a few labels, such as statuses, and None if they are data."""
        if name not in self._labels:
            self._labels[name] = self._find_labels(name)
        return self._labels[name]

    def _find_labels(self, name: str) -> list[Json] | None:
        values = self.values(name)
        if name in self.spec.key or name in self.spec.links or not values or not all(map(_may_be_label, values)):
            return None
        labels = sorted(set(values), key=str)
        # Where each record has a value of its own, it is a name and not a label.
        pairs = {(self.spec.key_of(record), record[name]) for record in self.records if name in record}
        is_name = len(pairs) == len(labels) == len({key for key, _ in pairs}) > 2
        return labels if len(labels) <= 8 and not is_name else None

    def is_unique(self, name: str) -> bool:
        """Whether the field holds text, and no recording shows two records with the same text."""
        keys = defaultdict(set)
        for path in self.paths:
            for call, record in path.shown:
                text = record.get(name)
                if isinstance(text, str) and text and not is_date(text):
                    keys[call.recording, text].add(self.spec.key_of(record))
        return bool(keys) and max(map(len, keys.values())) == 1 and name not in self.spec.links

    def is_named_by(self, name: str) -> bool:
        """Whether an argument or a field with this name sounds like a reference to this collection."""
        key = plain_name("".join(self.spec.key))
        return plain_name(singular(self.name)) in plain_name(name) or (key != "id" and key == plain_name(name))


def _may_be_label(value: Json) -> bool:
    if isinstance(value, str):
        return len(value) < 40 and not is_date(value)
    return value is None or isinstance(value, bool)


def make_collections(
    groups: list[PathGroup],
    worked: Mapping[str, list[RecordedCall]],
    writes: set[str],
    tables: Tables,
    taken: Sequence[str],
) -> list[LearnedCollection]:
    """`worked` has each tool's successful calls, `tables` is any export, and other servers have `taken` names."""
    collections: list[LearnedCollection] = []
    for group in groups:
        if not group[0].key:
            # An object without a key is a record only if there is just one, so a read needs no argument to find it.
            group = [path for path in group if path.tool in writes or not any(call.args for call, _ in path.shown)]
        reads = [path for path in group if path.tool not in writes]
        if (reads or (len(group) > 1 and group[0].key)) and len(group[0].fields) > min(len(group[0].key), 1):
            collections.append(_make_collection(group, reads or group, collections))
    tools_with_records = {path.tool for collection in collections for path in collection.paths}
    passed_to_writes = {name for tool in writes for call in worked.get(tool, ()) for name in call.args}
    for tool, calls in worked.items():
        if not calls or tool in writes or tool in tools_with_records:
            continue
        for collection in collections:
            if view := _partial_view(collection, calls):
                collection.views.append(view)
                break
        else:
            is_media = calls[0].has_parts and calls[0].observation.structured is None
            if not is_media and (implicit := _implicit_collection(calls, passed_to_writes, collections)):
                collections.append(implicit)
    _adopt_tables(collections, tables)
    for collection in collections:
        if collection.name in taken:
            name = f"{server_of(collection.paths[0].tool)}_{collection.name}"
            if collection.name in tables:
                raise InputError(
                    f'The snapshot\'s table "{collection.name}" fits records of two servers. '
                    f'Begin its name with that of its server, as in "{name}".'
                )
            collection.name = identifier(name, [*taken, *(other.name for other in collections)])
        for _, shown_as in collection.views:
            shown_as.collection = collection.name
        collection.known_keys |= {key for key in map(collection.spec.key_of, collection.records) if key is not None}
    for collection in collections:
        collection.spec.links = _find_links(collection, collections)
    _pair_links(collections)
    return collections


def _make_collection(group: PathGroup, trusted: list[RecordPath], others: list[LearnedCollection]) -> LearnedCollection:
    """The `trusted` paths decide which fields there are. They are the paths of reads, where there are any."""
    fields = all_names(path.fields for path in trusted)
    optional = {name for path in trusted for _, record in path.shown for name in path.fields if name not in record}
    records = []
    views = []
    for path in group:
        shown = [name for name in fields if name in path.fields]
        if path not in trusted and field_overlap(path, trusted[0]) < 0.7:
            # A write's reply may be an acknowledgement with a record's key, and a `status` of its own.
            shown = [name for name in shown if _is_seen_elsewhere(name, path, trusted)]
        elif set(fields) - optional <= set(path.fields):
            shown = fields
        records += [{name: record[name] for name in shown if name in record} for _, record in path.shown]
        if shown:
            subset = None if shown == fields else shown
            views.append((path, View(collection="", at=list(path.location), many=path.many, fields=subset)))
    dates = {}
    for name in fields:
        if sample := date_sample([record.get(name) for record in records]):
            dates[name] = sample
    spec = Collection(key=list(group[0].key), fields=_field_types(fields, records, optional), dates=dates)
    name = identifier(_choose_name(group), (other.name for other in others))
    return LearnedCollection(name, spec, group, records, views)


def _is_seen_elsewhere(name: str, path: RecordPath, others: list[RecordPath]) -> bool:
    """Whether the field is part of the key, or has a value at this path that it also has at another."""
    other_values = {canonical(record.get(name)) for other in others for _, record in other.shown}
    return name in path.key or any(canonical(record.get(name)) in other_values for _, record in path.shown)


def _field_types(fields: list[str], records: list[dict[str, Json]], optional: set[str]) -> dict[str, str]:
    described = {}
    for name in fields:
        values = [record[name] for record in records if name in record]
        emptied = [type(value)() if isinstance(value, dict | list) else value for value in values]
        types = types_of(infer_schema(emptied))
        if all(is_date(value) or value is None for value in values):
            types = ["date" if type_name == "string" else type_name for type_name in types]
        described[name] = "|".join(types)
        if name in optional:
            described[name] += "?"
    return described


def _partial_view(collection: LearnedCollection, calls: list[RecordedCall]) -> tuple[RecordPath, View] | None:
    """Returns a view if the tool takes the collection's key and answers with some of its fields, such as a balance."""
    if collection.implicit or len(collection.spec.key) != 1 or any(len(call.args) != 1 for call in calls):
        return None
    key_field = collection.spec.key[0]
    records_by_key = defaultdict(list)
    for record in collection.records:
        records_by_key[canonical(record.get(key_field))].append(record)
    keys = {call: next(iter(call.args.values())) for call in calls}
    comparable = [call for call in calls if canonical(keys[call]) in records_by_key]
    bare = not all(isinstance(call.reply, dict) for call in calls)

    def replied(call: RecordedCall, name: str) -> Json:
        return call.reply if bare else call.reply.get(name)

    def agrees(name: str) -> bool:
        agreeing = [
            replied(call, name)
            for call in comparable
            if any(record.get(name) == replied(call, name) for record in records_by_key[canonical(keys[call])])
        ]
        return count_distinct(agreeing) > 1 and 3 * len(agreeing) >= len(comparable)

    candidates = collection.spec.fields if bare else calls[0].reply
    fields = [name for name in candidates if name in collection.spec.fields and name != key_field and agrees(name)]
    if not fields:
        return None
    if bare:
        fields = fields[:1]
    shown = [(call, {key_field: keys[call]} | {name: replied(call, name) for name in fields}) for call in calls]
    path = RecordPath(calls[0].tool, (), many=False, shown=shown, key=(key_field,))
    return path, View(collection="", fields=fields, bare=bare)


def _implicit_collection(
    calls: list[RecordedCall], passed_to_writes: set[str], others: list[LearnedCollection]
) -> LearnedCollection | None:
    """Makes a collection of a read's replies.

    The read must take one key that writes take too, or else take nothing and give a number.
    """
    names = all_names(call.args for call in calls)
    if names:
        key = names[0]
        is_scalar = all(type(call.args.get(key)) in (str, int) for call in calls)
        is_content = any(key in other.spec.fields and key not in other.spec.key for other in others)
        if len(names) > 1 or not is_scalar or key not in passed_to_writes or (is_content and not looks_like_id(key)):
            return None
    elif not all(isinstance(call.reply, int | float) for call in calls):
        return None
    bare = not all(isinstance(call.reply, dict) and len(call.reply) < 30 for call in calls)
    fields = ["value"] if bare else all_names(call.reply for call in calls)
    if not fields or (bare and "value" in names):
        return None
    shown = [(call, call.args | ({"value": call.reply} if bare else call.reply)) for call in calls]
    path = RecordPath(calls[0].tool, (), many=False, shown=shown, key=tuple(names))
    records = [record for _, record in shown]
    optional = {name for name in path.fields for record in records if name not in record}
    spec = Collection(key=names, opaque=bool(names), fields=_field_types(path.fields, records, optional))
    view = View(collection="", fields=fields, bare=bare)
    name = identifier(_noun_in(path.tool), (other.name for other in others))
    return LearnedCollection(name, spec, [path], records, [(path, view)], implicit=True)


def _adopt_tables(collections: list[LearnedCollection], tables: Tables) -> None:
    """Gives each collection the name and the keys of the export's table that fits it."""
    unmatched = {collection.name: collection for collection in collections}
    for table, rows in tables.items():
        if match := best_collection(table, rows, {name: collection.spec for name, collection in unmatched.items()}):
            collection = unmatched.pop(match)
            collection.name = identifier(table, (other.name for other in collections if other is not collection))
            key_columns = plain_name("".join(collection.spec.key)), ""
            collection.known_keys |= {
                key_text(value) for row in rows for column, value in row.items() if plain_name(column) in key_columns
            }


# Links


def referenced_collections(
    name: str, values: list[Json], collections: list[LearnedCollection]
) -> list[LearnedCollection]:
    """Returns the collections whose keys these values, passed or stored under `name`, seem to be."""
    keys = {key_text(value) for value in values if type(value) in (str, int)}
    if not keys or (all(key.isdecimal() and len(key) < 5 for key in keys) and not looks_like_id(name)):
        return []
    keyed = [target for target in collections if len(target.spec.key) == 1]
    shares = {target.name: len(keys & target.known_keys) / len(keys) for target in keyed}
    by_name = [target for target in keyed if target.is_named_by(name) and (shares[target.name] or looks_like_id(name))]
    return by_name or [target for target in keyed if shares[target.name] >= 0.5]


def _find_links(collection: LearnedCollection, collections: list[LearnedCollection]) -> dict[str, Link]:
    links = {}
    for name, types in collection.spec.fields.items():
        values = collection.values(name)
        lists_objects = any(isinstance(item, dict) for value in values if isinstance(value, list) for item in value)
        if [name] != collection.spec.key and "object" not in types and not lists_objects:
            referenced = referenced_collections(name, list(leaves(values)), collections)
            targets = [target for target in referenced if not target.implicit]
            if len(targets) == 1 and (targets[0] is not collection or looks_like_id(name)):
                links[name] = Link(to=targets[0].name)
    return links


def _pair_links(collections: list[LearnedCollection]) -> None:
    """Sets `Link.back` where a record lists keys, and the records with those keys all point back to it."""
    by_name = {collection.name: collection for collection in collections}
    for collection in collections:
        for name, link in collection.spec.links.items():
            if "array" not in collection.spec.fields[name] or len(collection.spec.key) != 1:
                continue
            owners = {}
            for record in collection.records:
                for member in leaves(record.get(name, [])):
                    owners[key_text(member)] = record[collection.spec.key[0]]
            target = by_name[link.to]
            for back, inverse in target.spec.links.items():
                if inverse.to != collection.name:
                    continue
                members = ((target.spec.key_of(record), record[back]) for record in target.records if back in record)
                agreements = Counter(owners[key] == owner for key, owner in members if key in owners)
                if agreements[True] and not agreements[False]:
                    link.back = back


# Names


def _choose_name(group: PathGroup) -> str:
    """Names a collection after its key, its place in a reply, the argument that gives its key, or else its tool."""
    key = group[0].key
    names = [without_id_suffix(key[0])] if len(key) == 1 and looks_like_id(key[0]) else []
    names += [path.location[-1] for path in group if path.location and path.location[-1] not in _ENVELOPE_WORDS]
    if len(key) == 1:
        for path in group:
            for argument in path.shown[0][0].args:
                # An argument that is named as another field, such as a post's `authorId`, equals the key by chance.
                may_be_key = looks_like_id(argument) and argument not in path.fields
                if may_be_key and all(call.args.get(argument) == record[key[0]] for call, record in path.shown):
                    names.append(without_id_suffix(argument))
    simplest = min(group, key=lambda path: len(path.shown[0][0].args))
    name = next(filter(None, names), _noun_in(simplest.tool))
    return _plural(name) if key else name


def _noun_in(tool: str) -> str:
    """Returns a tool's name without its first word, which is usually a verb."""
    return identifier(split_name(tool)[1], ()).split("_", 1)[-1]


def singular(name: str) -> str:
    return re.sub(r"ies$", "y", name) if name.endswith("ies") else re.sub(r"(?<=ss)es$|(?<![su])s$", "", name)


def _plural(name: str) -> str:
    if singular(name) != name:
        return name
    return re.sub(r"(?<![aeiou])y$", "ie", name) + ("es" if name[-1] == "s" else "s")


def identifier(name: str, taken: Iterable[str]) -> str:
    """Returns the name in snake case for use in expressions, with a number added if it is taken."""
    base = re.sub(r"\W+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name), flags=re.A).strip("_").lower()
    if not base[:1].isalpha():
        base = f"the_{base}"
    used = {*taken, *BUILT_IN_NAMES, *keyword.kwlist, "x"}
    candidate, number = base, 1
    while candidate in used:
        number += 1
        candidate = f"{base}_{number}"
    return candidate


def without_id_suffix(name: str) -> str:
    return re.sub(r"[_\s-]?(ids?|uuid|key|number|code|name)s?$", "", name, flags=re.I)
