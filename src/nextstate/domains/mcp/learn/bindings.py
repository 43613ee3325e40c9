"""Finds the records that a call concerns, and gives each a name for the tool's rules to use."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from nextstate.core.types import Json
from nextstate.core.values import value_at
from nextstate.domains.mcp.learn.learned_collections import (
    LearnedCollection,
    identifier,
    referenced_collections,
    singular,
    without_id_suffix,
)
from nextstate.domains.mcp.learn.record_paths import ShownRecord
from nextstate.domains.mcp.learn.recorded_calls import RecordedCall, all_names, looks_like_id
from nextstate.domains.mcp.spec import McpTool
from nextstate.rules.expressions import access
from nextstate.state.rows import plain_name

Role = Literal[
    "new",  # The record that the call creates.
    "named",  # A record that an argument names.
    "listed",  # The records that a list in the arguments names.
    "linked",  # A record that a named record points to.
    "single",  # The only record of a collection without a key.
    "referring",  # The records that point to one that the call deletes.
]


@dataclass
class Binding:
    """A name in a tool's rules, and the record or records that it stands for."""

    name: str
    collection: LearnedCollection
    role: Role
    key: str = ""
    """The expression for the key, where there is one."""
    referring_field: str = ""
    incidental: bool = False
    """The call names this record only so that another can point to it, or is about other records."""

    @property
    def is_one_record(self) -> bool:
        return self.role not in ("listed", "referring")


class Binder:
    """Finds a tool's bindings, and fills in its `each`, `records` and `shows`."""

    def __init__(
        self, name: str, tool: McpTool, calls: list[RecordedCall], collections: list[LearnedCollection]
    ) -> None:
        self._name = name
        self._tool = tool
        self._collections = collections
        self._by_name = {collection.name: collection for collection in collections}
        self._calls = [call for call in calls if call.ok] or calls
        self._views = [(owner, path, view) for owner in collections for path, view in owner.views if path.tool == name]
        # A list of relations depends on the list of what they relate, which therefore comes first.
        self._views.sort(key=lambda view: len(view[0].spec.links))
        self.bindings: list[Binding] = []

        if tool.creates:
            self._add(self._by_name[tool.creates.collection], "new", "new_id")
        self._bind_fields("args", [call.args for call in self._calls])
        if tool.effect == "write":
            self._bind_lists()
        self._bind_views()
        if tool.effect == "read" and not self.bindings and all(isinstance(call.reply, str) for call in self._calls):
            self._bind_found_key()
        self._mark_incidental()
        if tool.effect == "write":
            self._bind_links()
        for collection in collections:
            if not collection.spec.key and all(binding.collection is not collection for binding in self.bindings):
                self.bindings.append(Binding(collection.name, collection, "single", incidental=bool(tool.records)))

    def _unused_name(self, name: str) -> str:
        return identifier(name, [*self._tool.records, *self._tool.shows, *self._by_name])

    def _add(
        self, collection: LearnedCollection, role: Role, key: str, source: str = "", second_name: str = ""
    ) -> Binding:
        """Adds a binding that is named after its collection, or `second_name` if that name is taken."""
        name = singular(collection.name)
        if name == collection.name:
            name = "record"
        if name in self._tool.records and second_name:
            name = second_name
        binding = Binding(self._unused_name(name), collection, role, key)
        self._tool.records[binding.name] = source or f"{collection.name}[{key}]"
        self.bindings.append(binding)
        return binding

    def _bind_fields(self, owner: str, objects: list[dict[str, Json]]) -> None:
        """Binds the records whose keys are in these objects, which `owner` stands for in expressions."""
        names = all_names(objects)
        for collection in self._collections:
            key = collection.spec.key
            if len(key) > 1 and set(key) <= set(names) and not self._lists(collection):
                self._add(collection, "named", f"[{', '.join(access(owner, name) for name in key)}]")
        for name in names:
            values = [item[name] for item in objects if type(item.get(name)) in (str, int)]
            for collection in self._named_by(name, values):
                second_name = f"{without_id_suffix(name)}_{singular(collection.name)}"
                self._add(collection, "named", access(owner, name), second_name=second_name)

    def _lists(self, collection: LearnedCollection) -> bool:
        return self._tool.effect == "read" and any(owner is collection and path.many for owner, path, _ in self._views)

    def _is_in_tool_name(self, collection: LearnedCollection) -> bool:
        has_simple_key = len(collection.spec.key) == 1 and not collection.implicit
        return has_simple_key and plain_name(singular(collection.name)) in plain_name(self._name)

    def _named_by(self, name: str, values: list[Json]) -> list[LearnedCollection]:
        """Returns the collections in which the argument names a record. Those that the reply shows come first."""
        if not values:
            return []
        shown = []
        for collection, path, _ in self._views:
            if not path.many and len(path.key) == 1:
                if all(call.args.get(name) == record[path.key[0]] for call, record in path.shown):
                    shown.append(collection)
        referenced = referenced_collections(name, values, self._collections)
        if looks_like_id(name) and not any(collection.is_named_by(name) for collection in referenced):
            # Small numbers are the ids of many tables at once, so there the tool's name decides.
            if all(str(value).isdecimal() and len(str(value)) < 5 for value in values):
                referenced = list(filter(self._is_in_tool_name, self._collections)) or referenced
        others = [other for other in referenced if other not in shown and (not shown or other.is_named_by(name))]
        created = self._tool.creates.collection if self._tool.creates else None
        return [
            collection
            for collection in shown + others
            if not self._lists(collection) and (collection.name != created or collection.is_named_by(name))
        ]

    def _bind_lists(self) -> None:
        """Binds the records in list arguments. A call that names no other record is a batch, with one run per item."""
        for name in all_names(call.args for call in self._calls):
            items = [item for call in self._calls if isinstance(call.args.get(name), list) for item in call.args[name]]
            objects = [item for item in items if isinstance(item, dict)]
            argument = access("args", name)
            if not self.bindings:
                self._bind_fields("item", objects)
                for collection in self._named_by(name, items):
                    self._add(collection, "named", "item")
                self._tool.each = argument if self.bindings else None
            elif not self._tool.each:
                for key, collection in self._listed_keys(name, items, objects):
                    listed = f"[{collection.name}[{key}] for x in first({argument}, [])]"
                    self._add(collection, "listed", "", listed, second_name=f"listed_{collection.name}")

    def _listed_keys(
        self, name: str, items: list[Json], objects: list[dict[str, Json]]
    ) -> Iterator[tuple[str, LearnedCollection]]:
        """Yields each expression in a list's item `x` that gives a key, with the collection that it belongs to."""
        for collection in referenced_collections(name, items, self._collections):
            yield "x", collection
        for field in all_names(objects):
            for collection in referenced_collections(field, [item.get(field) for item in objects], self._collections):
                yield access("x", field), collection

    def _bind_views(self) -> None:
        """Puts each view in `shows`, under the name of the record that it shows if there is one."""
        for collection, path, view in self._views:
            binding = None if path.many else self._unshown_binding(collection)
            if binding is None and not collection.spec.key:
                binding = Binding(collection.name, collection, "single")
                self.bindings.append(binding)
            elif binding is None and not path.many:
                binding = self._bind_lookup(collection, path.shown)
            if binding:
                name = binding.name
            else:
                name = self._unused_name("found" if len(self._views) == 1 else f"{collection.name}_found")
            self._tool.shows[name] = view.model_copy()

    def _unshown_binding(self, collection: LearnedCollection) -> Binding | None:
        for binding in self.bindings:
            if binding.collection is collection and binding.is_one_record and binding.name not in self._tool.shows:
                return binding
        return None

    def _bind_lookup(self, collection: LearnedCollection, shown: list[ShownRecord]) -> Binding | None:
        """Binds the one record that has the arguments in some of its fields, such as a user by e-mail address."""
        first_call, first_record = shown[0]
        if not first_call.args or any(call.args.keys() != first_call.args.keys() for call, _ in shown):
            return None
        parts = []
        for name in first_call.args:
            for location in _text_locations(first_record):
                if all(value_at(record, location) == call.args[name] for call, record in shown):
                    parts += [repr(".".join(location)), access("args", name)]
                    break
            else:
                return None
        return self._add(collection, "named", "", f"find({collection.name}, {', '.join(parts)})")

    def _bind_found_key(self) -> None:
        """Binds the record of a lookup that answers with nothing but the record's key."""
        for collection in self._collections:
            records = {collection.spec.key_of(record): record for record in reversed(collection.records)}
            shown = [(call, records[call.reply]) for call in self._calls if call.reply in records]
            if 2 * len(shown) > len(self._calls) and self._bind_lookup(collection, shown):
                return

    def _mark_incidental(self) -> None:
        """Marks the named records that the call's first record merely points to."""
        if not self.bindings:
            return
        main = self.bindings[0].collection.spec
        pointed_to = {link.to for field, link in main.links.items() if "array" not in main.fields[field]}
        for binding in self.bindings[1:]:
            binding.incidental = binding.role == "named" and binding.collection.name in pointed_to

    def _bind_links(self) -> None:
        for binding in [binding for binding in self.bindings if binding.role == "named"]:
            collection = binding.collection
            for field, link in collection.spec.links.items():
                holds_lists = any(isinstance(value, list) for value in collection.values(field))
                if not holds_lists and field not in collection.spec.key:
                    second_name = f"{binding.name}_{singular(link.to)}"
                    self._add(self._by_name[link.to], "linked", access(binding.name, field), second_name=second_name)

    def bind_referrers(self, deleted: Binding) -> list[Binding]:
        """Binds the records that refer to a deleted one, and those that refer to them. Returns the new bindings."""
        before = len(self.bindings)
        if deleted.key:
            self._bind_referrers(deleted.collection, deleted.key)
        for child in self.bindings[before:]:
            key = child.collection.spec.key
            if len(key) == 1:
                self._bind_referrers(child.collection, f"[{access('x', key[0])} for x in {child.name}]")
        return self.bindings[before:]

    def _bind_referrers(self, target: LearnedCollection, key: str) -> None:
        for collection in self._collections:
            for field, link in collection.spec.links.items():
                source = f"referring({collection.name}, {field!r}, {key})"
                if link.to == target.name and source not in self._tool.records.values():
                    name = self._unused_name(f"{collection.name}_by_{field}")
                    self._tool.records[name] = source
                    self.bindings.append(Binding(name, collection, "referring", key, referring_field=field))


def _text_locations(record: dict[str, Json]) -> Iterator[list[str]]:
    for name, value in record.items():
        if isinstance(value, str):
            yield [name]
        elif isinstance(value, dict):
            yield from ([name, inner] for inner, part in value.items() if isinstance(part, str))
