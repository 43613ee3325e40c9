"""Which records a call concerns: those that its arguments name, and those linked to them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from nextstate.core.types import Json
from nextstate.core.values import value_at
from nextstate.domains.mcp.learn.catalogue import LearnedCollection, identifier, named_kinds, singular, stem
from nextstate.domains.mcp.learn.steps import RecordedCall, looks_like_id
from nextstate.domains.mcp.spec import McpTool
from nextstate.rules.expressions import access
from nextstate.state.exports import plain_name

Role = Literal["new", "named", "listed", "linked", "single", "referring"]


@dataclass
class Binding:
    name: str
    kind: LearnedCollection
    role: Role
    key: str = ""
    """The expression for the key, where there is one."""
    via: str = ""
    """For records that refer to a deleted one: the field that does."""
    incidental: bool = False
    """The call names this record only so that another can point to it, or is about other records."""

    @property
    def is_one(self) -> bool:
        return self.role not in ("listed", "referring")


class Binder:
    """Fills in a tool's `each`, `records` and `shows`."""

    def __init__(self, name: str, tool: McpTool, steps: list[RecordedCall], kinds: list[LearnedCollection]) -> None:
        self._name, self._tool, self._kinds = name, tool, kinds
        self._steps = [step for step in steps if step.ok] or steps
        self._views = [(kind, place, view) for kind in kinds for place, view in kind.views if place.tool == name]
        self.bindings: list[Binding] = []
        # A list of relations depends on the list of what they relate, which therefore comes first.
        self._views.sort(key=lambda view: len(view[0].collection.links))
        if tool.creates:
            self._add(next(k for k in kinds if k.name == tool.creates.collection), "new", "new_id")
        self._bind_fields("args", [step.args for step in self._steps])
        if tool.effect == "write":
            self._bind_lists()
        self._bind_views()
        if tool.effect == "read" and not self.bindings and all(isinstance(step.reply, str) for step in self._steps):
            self._bind_found_key()
        for binding in self.bindings[1:]:
            main = self.bindings[0].kind
            links = main.collection.links.items()
            pointed_to = any(
                link.to == binding.kind.name and "array" not in main.collection.fields[f] for f, link in links
            )
            binding.incidental = pointed_to and binding.role == "named"
        for binding in list(self.bindings) if tool.effect == "write" else ():
            self._bind_links(binding)
        for kind in kinds:
            if not kind.collection.key and all(binding.kind is not kind for binding in self.bindings):
                self.bindings.append(Binding(kind.name, kind, "single", incidental=bool(tool.records)))

    def _free(self, wish: str) -> str:
        return identifier(wish, [*self._tool.records, *self._tool.shows, *(kind.name for kind in self._kinds)])

    def _add(self, kind: LearnedCollection, role: Role, key: str, source: str = "", wish: str = "") -> Binding:
        plain = singular(kind.name) if singular(kind.name) != kind.name else "record"
        name = self._free(plain if plain not in self._tool.records or not wish else wish)
        self._tool.records[name] = source or f"{kind.name}[{key}]"
        self.bindings.append(Binding(name, kind, role, key))
        return self.bindings[-1]

    def _bind_fields(self, owner: str, objects: list[dict[str, Json]]) -> None:
        names = list(dict.fromkeys(name for item in objects for name in item))
        for kind in self._kinds:
            if len(kind.collection.key) > 1 and set(kind.collection.key) <= set(names) and not self._lists(kind):
                self._add(kind, "named", f"[{', '.join(access(owner, name) for name in kind.collection.key)}]")
        for name in names:
            values = [item[name] for item in objects if type(item.get(name)) in (str, int)]
            for kind in self._named_by(name, values):
                self._add(kind, "named", access(owner, name), wish=f"{stem(name)}_{singular(kind.name)}")

    def _lists(self, kind: LearnedCollection) -> bool:
        return self._tool.effect == "read" and any(k is kind and place.many for k, place, _ in self._views)

    def _is_about(self, kind: LearnedCollection) -> bool:
        return (
            len(kind.collection.key) == 1
            and not kind.implicit
            and plain_name(singular(kind.name)) in plain_name(self._name)
        )

    def _named_by(self, name: str, values: list[Json]) -> list[LearnedCollection]:
        echoed = [
            kind
            for kind, place, _ in self._views
            if not place.many and len(place.key) == 1 and values
            if all(step.args.get(name) == record[place.key[0]] for step, record in place.shown)
        ]
        named = named_kinds(name, values, self._kinds)
        if looks_like_id(name) and not any(kind.is_named_by(name) for kind in named) and values:
            # Small numbers are the ids of many tables at once, so there the tool's name decides.
            is_small = all(str(value).isdecimal() and len(str(value)) < 5 for value in values)
            named = [kind for kind in self._kinds if is_small and self._is_about(kind)] or named
        kinds = echoed + [kind for kind in named if kind not in echoed and (not echoed or kind.is_named_by(name))]
        new = self._tool.creates and self._tool.creates.collection
        return [k for k in kinds if not self._lists(k) and (k.name != new or k.is_named_by(name))]

    def _bind_lists(self) -> None:
        for name in dict.fromkeys(name for step in self._steps for name in step.args):
            items = [item for step in self._steps if isinstance(step.args.get(name), list) for item in step.args[name]]
            source, before = access("args", name), len(self.bindings)
            objects = [item for item in items if isinstance(item, dict)]
            if not self.bindings:
                self._bind_fields("item", objects)
                for kind in self._named_by(name, items):
                    self._add(kind, "named", "item")
                self._tool.each = source if len(self.bindings) > before else None
            elif not self._tool.each:
                for key, kind in self._listed_keys(name, items, objects):
                    listed = f"[{kind.name}[{key}] for x in first({source}, [])]"
                    self._add(kind, "listed", "", listed, wish=f"listed_{kind.name}")

    def _listed_keys(
        self, name: str, items: list[Json], objects: list[dict[str, Json]]
    ) -> Iterator[tuple[str, LearnedCollection]]:
        yield from (("x", kind) for kind in named_kinds(name, items, self._kinds))
        for field in dict.fromkeys(field for item in objects for field in item):
            values = [item.get(field) for item in objects]
            yield from ((access("x", field), kind) for kind in named_kinds(field, values, self._kinds))

    def _bind_views(self) -> None:
        for kind, place, view in self._views:
            own = (b for b in self.bindings if b.kind is kind and b.is_one and b.name not in self._tool.shows)
            binding = None if place.many else next(own, None)
            if binding is None and not kind.collection.key:
                binding = Binding(kind.name, kind, "single")
                self.bindings.append(binding)
            elif binding is None and not place.many:
                binding = self._bind_lookup(kind, place.shown)
            self._tool.shows[
                binding.name if binding else self._free("found" if len(self._views) == 1 else f"{kind.name}_found")
            ] = view.model_copy()

    def _bind_lookup(
        self, kind: LearnedCollection, shown: list[tuple[RecordedCall, dict[str, Json]]]
    ) -> Binding | None:
        """The one record that has the arguments in some of its fields, such as a user by e-mail address."""
        names, parts = shown[0][0].args, []
        if not names or any(step.args.keys() != names.keys() for step, _ in shown):
            return None
        for name in names:
            for path in _text_paths(shown[0][1]):
                if all(value_at(record, path) == step.args[name] for step, record in shown):
                    parts += [repr(".".join(path)), access("args", name)]
                    break
            else:
                return None
        return self._add(kind, "named", "", f"find({kind.name}, {', '.join(parts)})")

    def _bind_found_key(self) -> None:
        """For a read that answers with nothing but the key of such a record."""
        for kind in self._kinds:
            records = {kind.collection.key_of(record): record for record in reversed(kind.records)}
            shown = [(step, records[step.reply]) for step in self._steps if step.reply in records]
            if 2 * len(shown) > len(self._steps) and self._bind_lookup(kind, shown):
                return

    def _bind_links(self, binding: Binding) -> None:
        for field, link in binding.kind.collection.links.items() if binding.role == "named" else ():
            if (
                not any(isinstance(value, list) for value in binding.kind.values(field))
                and field not in binding.kind.collection.key
            ):
                kind = next(kind for kind in self._kinds if kind.name == link.to)
                self._add(kind, "linked", access(binding.name, field), wish=f"{binding.name}_{singular(kind.name)}")

    def bind_referrers(self, deleted: Binding) -> list[Binding]:
        """Deleting a record may also delete or change those that refer to it, and theirs. Returns the new bindings."""
        before = len(self.bindings)
        if deleted.key:
            self._bind_referrers(deleted.kind, deleted.key)
        for child in self.bindings[before:]:
            if len(key := child.kind.collection.key) == 1:
                self._bind_referrers(child.kind, f"[{access('x', key[0])} for x in {child.name}]")
        return self.bindings[before:]

    def _bind_referrers(self, target: LearnedCollection, key: str) -> None:
        for kind in self._kinds:
            for field, link in kind.collection.links.items():
                source = f"referring({kind.name}, {field!r}, {key})"
                if link.to == target.name and source not in self._tool.records.values():
                    name = self._free(f"{kind.name}_by_{field}")
                    self._tool.records[name] = source
                    self.bindings.append(Binding(name, kind, "referring", key, via=field))


def _text_paths(record: dict[str, Json]) -> Iterator[list[str]]:
    for name, value in record.items():
        if isinstance(value, str):
            yield [name]
        elif isinstance(value, dict):
            yield from ([name, inner] for inner, part in value.items() if isinstance(part, str))
