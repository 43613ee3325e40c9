"""Learns a tool's doubts: the conditions under which it was never seen to succeed, so its rules give no answer."""

import re
from collections.abc import Iterator

from nextstate.core.times import is_date
from nextstate.core.types import Json
from nextstate.core.values import canonical, is_number, is_prose
from nextstate.domains.mcp.learn.bindings import Binding, Role
from nextstate.domains.mcp.learn.learned_collections import LearnedCollection
from nextstate.domains.mcp.learn.recorded_calls import count_distinct, looks_like_id, looks_like_page_size
from nextstate.domains.mcp.learn.refusals import CollectionField, RefusalSearch
from nextstate.domains.mcp.learn.terms import UNKNOWN, value_of
from nextstate.domains.mcp.spec import McpTool
from nextstate.rules.expressions import access, expression, holds
from nextstate.rules.inspection import calls, is_label, last_name, subtracts_from, uses

_STATUS_NAME = re.compile(r"status|state|stage|phase", re.I)
_MAX_CHOICES = 8
_CALLS_FOR_EACH_CHOICE = 2
_CALLS_TO_SHOW_AN_OWNER = 3
_CALLS_TO_TRUST_A_SCHEMA = 8


class DoubtSearch:
    """Each method yields conditions that might make a call fail. `find` keeps those that no success disproves."""

    def __init__(
        self, tool: McpTool, refusals: RefusalSearch, argument_fields: set[CollectionField], spent: list[str]
    ) -> None:
        """`argument_fields` are the fields that some write fills from an argument.

        `spent` are the amounts that the tool lowers, where it is not understood by how much.
        """
        self._tool = tool
        self._refusals = refusals
        self._argument_fields = argument_fields
        self._spent = spent
        self._worked = refusals.worked
        self._given = refusals.search.terms.given
        self._keys = {binding.key for binding in refusals.bindings}
        self._collections = {collection.name: collection for collection in refusals.collections}
        self._changes = tool.changes or []

    def find(self) -> list[str]:
        found = [*self._missing_records(), *self._unfamiliar_arguments(), *self._longer_lists()]
        if self._tool.effect == "write":
            found += [*self._unseen_labels(), *self._duplicates(), *self._overdrafts(), *self._still_referred_to()]
            found += [*self._unrelated_ids(), *self._unexplained_arguments()]
        refused = {rule.when for rule in self._tool.fails}
        found = [source for source in dict.fromkeys(found) if source not in refused]
        return [source for source in found if not self._refusals.holds_in_a_success(source)]

    def _values(self, term: str) -> list[Json]:
        """Returns the term's known values in the calls that worked."""
        return [value for scope in self._worked if (value := value_of(term, scope)) is not UNKNOWN]

    def _bindings(self, *roles: Role) -> list[Binding]:
        return [binding for binding in self._refusals.bindings if binding.role in roles]

    def _missing_records(self) -> Iterator[str]:
        created = {change.record for change in self._changes if change.create}
        for binding in self._bindings("named"):
            if binding.name in created:
                yield f"taken({binding.name})"
            elif not (self._tool.effect == "write" and binding.collection.implicit):
                yield f"missing({binding.name})"
        for change in self._changes:
            links = self._collections[change.collection].spec.links
            for field in links.keys() & change.set.keys() & set(self._tool.arguments or ()):
                term = access("args", field)
                if term not in self._keys and not any(self._values(term)):
                    yield f"missing({links[field].to}[{term}])"
        yield from (f"any([missing(x) for x in {binding.name}])" for binding in self._bindings("listed"))

    def _unseen_labels(self) -> Iterator[str]:
        """The record has a status that no record had which the tool worked on."""
        new_labels: dict[tuple[str | None, str], str] = {}
        for change in self._changes:
            if not change.create:
                new_labels |= {(change.record, field): new for field, new in change.set.items() if is_label(new)}
        for binding in self._bindings("named", "single"):
            for field in binding.collection.spec.fields:
                term = access(binding.name, field)
                values = self._values(term)
                new_label = new_labels.get((binding.name, field))
                is_mostly_known = 2 * len(values) >= len(self._worked)
                if values and (new_label or (is_mostly_known and self._is_status(binding.collection, field))):
                    yield f"{term} not in {_sorted_distinct(values)!r}"
                elif new_label:
                    yield f"{term} == {new_label}"

    def _is_status(self, collection: LearnedCollection, field: str) -> bool:
        if (collection.name, field) in self._refusals.status_fields:
            return True
        labels = collection.labels(field)
        if not labels or (collection.name, field) in self._argument_fields:
            return False
        return bool(_STATUS_NAME.search(field)) or all(isinstance(label, bool) for label in labels)

    def _duplicates(self) -> Iterator[str]:
        """The call repeats a name or an address that no two records share, and that may have to be unique."""
        for change in self._changes:
            collection = self._collections[change.collection]
            if not collection.spec.key or collection.implicit:
                continue
            for field, source in change.set.items():
                term = next((term for term in self._given if uses(source, term)), None)
                is_a_name = field.lower().endswith("name") or not any(map(is_prose, collection.values(field)))
                if term and is_a_name and collection.is_unique(field):
                    by_another = "" if change.create else f" and {term} != {access(change.record or 'row', field)}"
                    yield f"taken(find({collection.name}, {field!r}, {term})){by_another}"

    def _overdrafts(self) -> Iterator[str]:
        """The call takes an amount below zero. If it is not known how much it takes, that is always in doubt."""
        for amount in self._spent:
            if not any(uses(rule.when or "None", amount) for rule in self._tool.fails):
                yield "unknown()"
        for change in self._changes:
            for field, source in change.set.items():
                is_lowered = subtracts_from(source, access(change.record or "row", field))
                if is_lowered and "row" not in expression(source).names:
                    yield self._refusals.when_given(f"{source} < 0")

    def _still_referred_to(self) -> Iterator[str]:
        yield from (f"len({binding.name}) > 0" for binding in self._bindings("referring"))

    def _longer_lists(self) -> Iterator[str]:
        """The list is longer than any recorded one, so it may reach a page size that no call revealed."""
        tool = self._tool
        limits = [
            access("args", name) for name in tool.input_schema.get("properties", ()) if looks_like_page_size(name)
        ]
        for name, view in tool.shows.items():
            if view.where is None or not tool.reply or not (limits or uses(tool.reply, f"{name}.more")):
                continue
            if view.size is None or view.size in limits:
                unlimited = [scope for scope in self._worked if value_of(view.size or "None", scope) is None]
                counts = [count for scope in unlimited if (count := value_of(f"{name}.count", scope)) is not UNKNOWN]
                yield f"{name}.size is None and {name}.count > {max(counts, default=0)}"

    def _unrelated_ids(self) -> Iterator[str]:
        """An id belongs to none of the records concerned, where in recorded calls it did."""
        owners = ", ".join(binding.name for binding in self._bindings("named", "linked"))
        if not owners:
            return
        for name in self._tool.arguments or ():
            if looks_like_id(name) and "." not in name and access("args", name) not in self._keys:
                source = f"not mentions([{owners}], {access('args', name)})"
                given = [scope for scope in self._worked if scope.args.get(name) is not None]
                if sum(holds(source, scope) is False for scope in given) >= _CALLS_TO_SHOW_AN_OWNER:
                    yield source

    def _unfamiliar_arguments(self) -> Iterator[str]:
        """An argument that was always given is left out, or has a value unlike the recorded ones."""
        if self._tool.reply is None:
            return
        required = _required_names(self._tool.input_schema)
        for term in self._given:
            values = self._values(term)
            given = [value for value in values if value is not None]
            if not given or term == "new_id":
                continue
            may_be_left_out = len(given) < len(values) or self._has_rule_for_omission(term)
            if not may_be_left_out and term != "item" and last_name(term) not in required:
                yield f"{term} is None"
            if term not in self._keys:
                for test in self._unfamiliar_values(term, given):
                    yield f"{term} is not None and {test}" if may_be_left_out and test != f"{term} == ''" else test

    def _has_rule_for_omission(self, term: str) -> bool:
        for source in self._sources_in("changes", "shows"):
            if uses(source, term) and (self._tool.effect == "read" or calls(source, "first")):
                return True
        return False

    def _sources_in(self, *sections: str) -> list[str]:
        return [source for location, source in self._tool.sources() if source and location[0] in sections]

    def _unfamiliar_values(self, term: str, values: list[Json]) -> Iterator[str]:
        is_write = self._tool.effect == "write"
        # A schema that its makers wrote, and that the calls bear out, says which values are allowed.
        trusts_schema = not self._tool.inferred and len(values) >= _CALLS_TO_TRUST_A_SCHEMA
        if all(map(is_number, values)):
            lowest = min(values)
            yield f"{term} <= 0" if lowest > 0 else f"{term} < {lowest!r}"
            if is_write and (not trusts_schema or _are_choices(values)):
                yield f"{term} > {max(values)!r}"
        elif all(isinstance(value, str) for value in values):
            yield f"{term} == ''"
            if all(map(is_date, values)):
                yield f"not is_date({term})"
            if is_write and not any(map(is_prose, values)):
                yield from _unfamiliar_texts(term, values, trusts_schema)
        elif all(isinstance(value, list) and value for value in values):
            yield f"len({term}) == 0"

    def _unexplained_arguments(self) -> Iterator[str]:
        """Arguments that no rule uses come in a combination that was not recorded."""
        sources = self._sources_in("records", "changes", "let", "each")
        used = {name for source in sources for name in expression(source).arguments}
        unused = [access("args", name) for name in self._tool.arguments or () if "." not in name and name not in used]
        terms = [term for term in unused if not all(value is None or is_prose(value) for value in self._values(term))]
        if terms:
            together = terms[0] if len(terms) == 1 else f"[{', '.join(terms)}]"
            values = self._values(together)
            yield f"{together} not in {_sorted_distinct(values)!r}" if _are_choices(values) else "unknown()"


def _sorted_distinct(values: list[Json]) -> list[Json]:
    return [value for _, value in sorted({canonical(value): value for value in values}.items())]


def _are_choices(values: list[Json]) -> bool:
    """Whether the values repeat so often that they seem to come from a fixed set."""
    return count_distinct(values) <= min(_MAX_CHOICES, len(values) / _CALLS_FOR_EACH_CHOICE)


def _required_names(schema: Json) -> set[str]:
    """Returns the names that the schema requires, at any depth."""
    if not isinstance(schema, dict):
        return set()
    required = schema.get("required")
    return set(required if isinstance(required, list) else ()).union(*map(_required_names, schema.values()))


def _unfamiliar_texts(term: str, values: list[str], trusts_schema: bool) -> Iterator[str]:
    """Yields conditions that a text is not among the recorded choices, or lacks their punctuation or their length."""
    if _are_choices(values) and not trusts_schema and all(value.replace("_", "").isalpha() for value in values):
        yield f"{term} not in {_sorted_distinct(values)!r}"
        return
    for mark in sorted(set.intersection(*map(set, values))):
        if not mark.isalnum() and mark != "_":
            yield f"{mark!r} not in {term}"
    if count_distinct(values) > 2 and count_distinct(map(len, values)) == 1 and len(values[0]) < 12:
        yield f"len({term}) != {len(values[0])}"
