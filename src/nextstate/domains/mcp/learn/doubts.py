"""The states and arguments in which a tool was never seen to succeed. There its rules do not answer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from nextstate.core.times import is_date
from nextstate.core.types import Json
from nextstate.core.values import canonical, is_number, is_prose
from nextstate.domains.mcp.learn.bindings import Binding
from nextstate.domains.mcp.learn.catalogue import LearnedCollection
from nextstate.domains.mcp.learn.conditions import Refusals
from nextstate.domains.mcp.learn.queries import SIZE_NAME
from nextstate.domains.mcp.learn.samples import UNKNOWN, distinct, value_of
from nextstate.domains.mcp.learn.steps import looks_like_id
from nextstate.domains.mcp.rules import Scope
from nextstate.domains.mcp.spec import Change, McpTool
from nextstate.rules.expressions import access, expression, holds
from nextstate.rules.inspection import calls, is_label, last_name, subtracts_from, uses

_STAGE_NAME = re.compile(r"status|state|stage|phase", re.I)
_MOST_CHOICES = 8
_CALLS_TO_SHOW_AN_OWNER = 3
_CALLS_FOR_EACH_CHOICE = 2
_CALLS_TO_TRUST_A_SCHEMA = 8


@dataclass
class Doubts:
    tool: McpTool
    refusals: Refusals
    given_fields: set[tuple[str, str]]
    """The fields that some write fills from an argument, by collection."""
    spent: list[str]
    """Amounts that the tool lowers, by how much is not understood."""

    @property
    def _worked(self) -> list[Scope]:
        return self.refusals.worked

    @property
    def _changes(self) -> list[Change]:
        return self.tool.changes or []

    def find(self) -> list[str]:
        found = [*self._missing_records(), *self._unlike_arguments(), *self._longer_lists()]
        if self.tool.effect == "write":
            found += [*self._unseen_labels(), *self._duplicates(), *self._overdrafts(), *self._still_referred_to()]
            found += [*self._strangers(), *self._unexplained_arguments()]
        refused = {case.when for case in self.tool.fails}
        found = [source for source in dict.fromkeys(found) if source not in refused]
        return [source for source in found if not any(holds(source, scope) for scope in self._worked)]

    def _values(self, term: str) -> list[Json]:
        return [value for scope in self._worked if (value := value_of(term, scope)) is not UNKNOWN]

    def _bindings(self, *roles: str) -> list[Binding]:
        return [binding for binding in self.refusals.bindings if binding.role in roles]

    def _kind(self, name: str) -> LearnedCollection:
        return next(kind for kind in self.refusals.kinds if kind.name == name)

    # The state

    def _missing_records(self) -> Iterator[str]:
        created = {change.record for change in self._changes if change.create}
        for binding in self._bindings("named"):
            if binding.name in created:
                yield f"taken({binding.name})"
            elif not (self.tool.effect == "write" and binding.kind.implicit):
                yield f"missing({binding.name})"
        for change in self._changes:
            links = self._kind(change.collection).collection.links
            for field in links.keys() & change.set.keys() & set(self.tool.arguments or ()):
                term = access("args", field)
                if all(binding.key != term for binding in self.refusals.bindings) and not any(self._values(term)):
                    yield f"missing({links[field].to}[{term}])"
        yield from (f"any([missing(x) for x in {binding.name}])" for binding in self._bindings("listed"))

    def _unseen_labels(self) -> Iterator[str]:
        """A record that is in another stage than any that the tool worked on."""
        edits = [change for change in self._changes if not change.create]
        moved = {(c.record, field): new for c in edits for field, new in c.set.items() if is_label(new)}
        for binding in self._bindings("named", "single"):
            for field in binding.kind.collection.fields:
                term, choices = access(binding.name, field), binding.kind.choices(field)
                place, values = (binding.kind.name, field), self._values(term)
                is_switch = choices and (_STAGE_NAME.search(field) or all(isinstance(c, bool) for c in choices))
                is_stage = place in self.refusals.stages or (is_switch and place not in self.given_fields)
                new_label = moved.get((binding.name, field))
                if values and (new_label or (is_stage and 2 * len(values) >= len(self._worked))):
                    yield f"{term} not in {_sorted(values)!r}"
                elif new_label:
                    yield f"{term} == {new_label}"

    def _duplicates(self) -> Iterator[str]:
        """A name or an address that no two records share may well have to be unique."""
        for change in self._changes:
            kind = self._kind(change.collection)
            for field, source in change.set.items() if kind.collection.key and not kind.implicit else ():
                term = next((term for term in self.refusals.explainer.terms.given if uses(source, term)), None)
                is_a_name = field.lower().endswith("name") or not any(map(is_prose, kind.values(field)))
                if term and is_a_name and kind.is_unique(field):
                    elsewhere = "" if change.create else f" and {term} != {access(change.record or 'row', field)}"
                    yield f"taken(find({kind.name}, {field!r}, {term})){elsewhere}"

    def _overdrafts(self) -> Iterator[str]:
        if any(not any(uses(case.when or "None", amount) for case in self.tool.fails) for amount in self.spent):
            yield "unknown()"
        for change in self._changes:
            for field, source in change.set.items():
                is_lowered = subtracts_from(source, access(change.record or "row", field))
                if is_lowered and "row" not in expression(source).names:
                    yield self.refusals.when_given(f"{source} < 0")

    def _still_referred_to(self) -> Iterator[str]:
        yield from (f"len({binding.name}) > 0" for binding in self._bindings("referring"))

    def _longer_lists(self) -> Iterator[str]:
        """A list that comes in pages may have a page size that no recorded call reached."""
        properties = self.tool.input_schema.get("properties", ())
        limits = [access("args", name) for name in properties if SIZE_NAME.search(name)]
        for name, view in self.tool.shows.items():
            if view.where is None or not self.tool.reply or not (limits or uses(self.tool.reply, f"{name}.more")):
                continue
            unlimited = [scope for scope in self._worked if value_of(view.size or "None", scope) is None]
            counts = [count for scope in unlimited if (count := value_of(f"{name}.count", scope)) is not UNKNOWN]
            if view.size is None or view.size in limits:
                yield f"{name}.size is None and {name}.count > {max(counts, default=0)}"

    # The arguments

    def _strangers(self) -> Iterator[str]:
        """An id that belongs to none of the records concerned, where in recorded calls it did."""
        owners = ", ".join(binding.name for binding in self._bindings("named", "linked"))
        keys = {binding.key for binding in self.refusals.bindings}
        for name in self.tool.arguments or () if owners else ():
            if looks_like_id(name) and "." not in name and access("args", name) not in keys:
                source = f"not mentions([{owners}], {access('args', name)})"
                given = [scope for scope in self._worked if scope.args.get(name) is not None]
                if sum(holds(source, scope) is False for scope in given) >= _CALLS_TO_SHOW_AN_OWNER:
                    yield source

    def _unlike_arguments(self) -> Iterator[str]:
        keys = {binding.key for binding in self.refusals.bindings}
        required = _required_names(self.tool.input_schema)
        for term in self.refusals.explainer.terms.given:
            values = self._values(term)
            given = [value for value in values if value is not None]
            if not given or term == "new_id" or self.tool.reply is None:
                continue
            may_be_left_out = len(given) < len(values) or self._is_optional(term)
            if not may_be_left_out and term != "item" and last_name(term) not in required:
                yield f"{term} is None"
            for test in self._unlike(term, given) if term not in keys else ():
                yield f"{term} is not None and {test}" if may_be_left_out and test != f"{term} == ''" else test

    def _is_optional(self, term: str) -> bool:
        """The rules say what happens without it."""
        sources = [source for place, source in self.tool.sources() if source and place[0] in ("changes", "shows")]
        is_a_filter = self.tool.effect == "read" and any(uses(source, term) for source in sources)
        return is_a_filter or any(uses(source, term) and calls(source, "first") for source in sources)

    def _unlike(self, term: str, values: list[Json]) -> Iterator[str]:
        # A schema that its makers wrote, and that the calls bear out, says which values are allowed.
        is_free = self.tool.effect == "read" or (not self.tool.inferred and len(values) >= _CALLS_TO_TRUST_A_SCHEMA)
        if all(map(is_number, values)):
            lowest = min(values)
            yield f"{term} <= 0" if lowest > 0 else f"{term} < {lowest!r}"
            if self.tool.effect == "write" and (not is_free or _are_choices(values)):
                yield f"{term} > {max(values)!r}"
        elif all(isinstance(value, str) for value in values):
            yield f"{term} == ''"
            if all(map(is_date, values)):
                yield f"not is_date({term})"
            if self.tool.effect == "write":
                yield from _unlike_text(term, values, is_free)
        elif all(isinstance(value, list) and value for value in values):
            yield f"len({term}) == 0"

    def _unexplained_arguments(self) -> Iterator[str]:
        """No rule says what these do, so only the combinations that were recorded are known to work."""
        places = ("records", "changes", "let", "each")
        sources = [source for place, source in self.tool.sources() if source and place[0] in places]
        used = {name for source in sources for name in expression(source).arguments}
        names = [name for name in self.tool.arguments or () if "." not in name and name not in used]
        terms = [access("args", name) for name in names]
        terms = [term for term in terms if not all(v is None or is_prose(v) for v in self._values(term))]
        if terms:
            together = terms[0] if len(terms) == 1 else f"[{', '.join(terms)}]"
            values = self._values(together)
            yield f"{together} not in {_sorted(values)!r}" if _are_choices(values) else "unknown()"


def _sorted(values: list[Json]) -> list[Json]:
    return [value for _, value in sorted({canonical(value): value for value in values}.items())]


def _are_choices(values: list[Json]) -> bool:
    return distinct(values) <= min(_MOST_CHOICES, len(values) / _CALLS_FOR_EACH_CHOICE)


def _required_names(schema: Json) -> set[str]:
    """At any depth."""
    if not isinstance(schema, dict):
        return set()
    own = schema.get("required")
    return set(own if isinstance(own, list) else ()).union(*map(_required_names, schema.values()))


def _unlike_text(term: str, values: list[str], is_free: bool) -> Iterator[str]:
    if any(map(is_prose, values)):
        return
    if _are_choices(values) and not is_free and all(value.replace("_", "").isalpha() for value in values):
        yield f"{term} not in {_sorted(values)!r}"
        return
    for mark in sorted(set.intersection(*({c for c in value if not (c.isalnum() or c == "_")} for value in values))):
        yield f"{mark!r} not in {term}"
    if distinct(values) > 2 and distinct(map(len, values)) == 1 and len(values[0]) < 12:
        yield f"len({term}) != {len(values[0])}"
