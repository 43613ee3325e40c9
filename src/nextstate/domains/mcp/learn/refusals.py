"""Learns when a tool's rules must not answer with success.

A refusal is a condition under which the tool was seen to fail, with its error. A doubt is a condition under which it
was never seen to succeed. Where a doubt holds, the rules give no answer at all.
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from nextstate.core.times import is_date
from nextstate.core.types import Json
from nextstate.core.values import canonical, is_number, is_prose, leaves, same_reply
from nextstate.domains.mcp.learn.bindings import Binding, Role
from nextstate.domains.mcp.learn.expression_search import ExpressionSearch, numeric_columns
from nextstate.domains.mcp.learn.learned_collections import LearnedCollection
from nextstate.domains.mcp.learn.recorded_calls import count_distinct, looks_like_id, looks_like_page_size
from nextstate.domains.mcp.learn.replay import ScopedTurn
from nextstate.domains.mcp.learn.terms import UNKNOWN, ObservedValue, agreed, label_conditions, value_of
from nextstate.domains.mcp.replies import observation_of, wording
from nextstate.domains.mcp.rules import Scope
from nextstate.domains.mcp.spec import McpTool, RefusalRule
from nextstate.rules.expressions import access, expression, holds
from nextstate.rules.inspection import calls, is_label, last_name, missing_record, subtracts_from, uses
from nextstate.state.rows import plain_name

_NOT_FOUND = re.compile(r"not[ _]?found|no such|(not|n't) exist|unknown|\b404\b|no \w+ with|could ?n.t find", re.I)
_TAKEN = re.compile(r"exists|duplicate|taken|in use|already (used|registered)|still has", re.I)
_NO_ACCESS = re.compile(r"log(ged)?[ -]?in|sign(ed)?[ -]?in|auth|permission|forbidden|denied|session|\b40[13]\b", re.I)
_STATUS_NAME = re.compile(r"status|state|stage|phase", re.I)
_MAX_WORDINGS = 12
_ODDS_AGAINST_CHANCE = 20
_MAX_CHOICES = 8
_CALLS_FOR_EACH_CHOICE = 2
_CALLS_TO_SHOW_AN_OWNER = 3
_CALLS_TO_TRUST_A_SCHEMA = 8

CollectionField = tuple[str, str]


class _Candidate(NamedTuple):
    """A condition that may be the cause of some refusals."""

    source: str
    min_refusals: int = 1
    has_rivals: bool = False
    """Others of its sort often fit the same few refusals by chance."""
    is_last_resort: bool = False


@dataclass
class RefusalSearch:
    bindings: list[Binding]
    collections: list[LearnedCollection]
    search: ExpressionSearch
    status_fields: set[CollectionField]
    """The fields that some write moves to a fixed label."""
    worked: list[Scope]

    def learn(self, refused: list[ScopedTurn]) -> list[RefusalRule]:
        """Groups the refusals by their wording, and returns a rule for each cause of each wording."""
        by_wording: dict[str, list[ScopedTurn]] = defaultdict(list)
        for turn, scope in refused:
            text = wording(turn.call.observation.text, [turn.call.args, self._quotable_values(scope)])
            by_wording[text].append((turn, scope))
        found = []
        for alike in sorted(by_wording.values(), key=len, reverse=True)[:_MAX_WORDINGS]:
            for when, covered in self._causes(alike):
                found.append((self._rule(when, covered), [scope for _, scope in covered]))
        return _in_order_of_checking(found)

    def _quotable_values(self, scope: Scope) -> list[Json]:
        """Returns what an error may quote. Statuses are left out, as "already sent" differs from "already paid"."""
        values = []
        for _, record in scope.known_records():
            fields = record.last_seen().items()
            values += [value for name, value in fields if (record.collection, name) not in self.status_fields]
        return values

    def _rule(self, when: str | None, refused: list[ScopedTurn]) -> RefusalRule:
        first_turn, first_scope = refused[0]
        call = first_turn.call
        # Some tools write their errors in another style than their results.
        written = observation_of(call.reply, first_scope.tool.style, is_error=call.observation.is_error)
        is_in_style = same_reply(written.text, call.observation.text)
        samples = [
            ObservedValue(scope, turn.call.reply if is_in_style else turn.call.observation.text)
            for turn, scope in refused
        ]
        reply = replace(self.search, min_samples=1, allows_now=False, doubts_numbers=False).explain(samples)
        example = "" if call.ok else call.observation.text[:500]
        return RefusalRule(when=when, reply=reply, example=example, is_error=call.observation.is_error)

    def _causes(self, refused: list[ScopedTurn]) -> Iterator[tuple[str | None, list[ScopedTurn]]]:
        """Yields conditions that hold in these refusals and in no success, each with the refusals that it covers."""
        while refused:
            scopes = [scope for _, scope in refused]
            call = refused[0][0].call
            text = call.observation.text
            when = self._missing_record(scopes, text, call.args) or self._best_cause(scopes, text)
            if when is None:
                yield None, refused
                return
            yield when, [(turn, scope) for turn, scope in refused if holds(when, scope) is not False]
            refused = [(turn, scope) for turn, scope in refused if holds(when, scope) is False]

    def _missing_record(self, refused: list[Scope], text: str, arguments: dict[str, Json]) -> str | None:
        """Goes by the wording of a "not found" error, since a record's absence can rarely be seen any other way."""
        if not _NOT_FOUND.search(text):
            return None
        quoted = [value for value in leaves(arguments) if isinstance(value, str) and value in text]

        def mentioned_first(binding: Binding) -> tuple[bool, bool]:
            return str(value_of(binding.key or "''", refused[0])) not in text, binding.name not in text.lower()

        for binding in sorted((binding for binding in self.bindings if binding.role == "named"), key=mentioned_first):
            source = f"missing({binding.name})"
            if any(holds(source, scope) is False for scope in refused) or self.holds_in_a_success(source):
                continue
            if not quoted or not binding.key or value_of(binding.key, refused[0]) in quoted:
                return source
        return None

    def holds_in_a_success(self, source: str) -> bool:
        return any(holds(source, scope) for scope in self.worked)

    def _best_cause(self, refused: list[Scope], text: str) -> str | None:
        """Returns the candidate that fits best. Of equally good ones, the first is the likeliest."""
        fitting = []
        for position, candidate in enumerate(self._candidates(refused, text)):
            source = self.when_given(candidate.source)
            verdicts = [holds(source, scope) for scope in refused]
            covered, missed = verdicts.count(True), verdicts.count(False)
            if covered < max(candidate.min_refusals, 2 if missed else 1):
                continue
            if candidate.has_rivals and covered < (len(refused) - missed) / 2:
                continue
            in_successes = [holds(source, scope) for scope in self.worked]
            if True in in_successes:
                continue
            # A likely cause needs only to fit. Any other must be too good a fit for one of so many to be chance.
            is_likely = candidate.min_refusals == 1 and (False in in_successes or _wording_confirms(source, text))
            odds = math.comb(covered + in_successes.count(False), covered)
            if is_likely or odds >= _ODDS_AGAINST_CHANCE * (position + 1):
                score = not missed, not candidate.is_last_resort, covered
                fitting.append((score, candidate._replace(source=source)))
                if covered == len(refused) and not candidate.has_rivals:
                    break
        if not fitting:
            return None
        best_score = max(score for score, _ in fitting)
        best = [candidate for score, candidate in fitting if score == best_score]
        if not best[0].has_rivals:
            return best[0].source
        rivals = [candidate.source for candidate in best if candidate.has_rivals]
        return agreed(*rivals[:3])

    def when_given(self, source: str) -> str:
        """Guards the condition so that it does not hold where a call leaves out an argument that it uses."""
        used = [term for term in self.search.terms.given if uses(source, term)]
        optional = [term for term in used if any(value_of(term, scope) is None for scope in self.worked)]
        return " and ".join([*(f"{term} is not None" for term in optional), source])

    def _candidates(self, refused: list[Scope], text: str) -> Iterator[_Candidate]:
        """Yields the possible causes, likeliest first."""
        for binding in self.bindings:
            if binding.role in ("named", "linked"):
                yield _Candidate(f"missing({binding.name})")
            if binding.role == "named":
                yield _Candidate(f"taken({binding.name})")
            if binding.role == "listed":
                yield _Candidate(f"any([missing(x) for x in {binding.name}])")
        records = [binding for binding in self.bindings if binding.is_one_record and binding.role != "new"]
        yield from self._wrong_labels(records, refused, text, of_statuses=True)
        yield from self._conflicts(records)
        yield from self._invalid_arguments(refused, text)
        yield from self._insufficient_amounts(refused)
        yield from self._wrong_labels(records, refused, text, of_statuses=False)

    def _wrong_labels(
        self, records: list[Binding], refused: list[Scope], text: str, *, of_statuses: bool
    ) -> Iterator[_Candidate]:
        for binding in records:
            for field in binding.collection.spec.fields:
                is_status = (binding.collection.name, field) in self.status_fields
                if is_status != of_statuses or not binding.collection.labels(field):
                    continue
                term = access(binding.name, field)
                needed = 1 if is_status or binding.role == "single" or field.lower() in text.lower() else 3
                good = _scalar_values(term, self.worked)
                bad = [value for value in _scalar_values(term, refused) if value not in good]
                # "Only drafts can be sent" names the one label that works.
                if len(good) == 1 and (len(bad) > 1 or str(good[0]).lower() in text.lower()):
                    yield _Candidate(f"{term} != {good[0]!r}", needed)
                yield _Candidate(f"{term} == {bad[0]!r}" if len(bad) == 1 else f"{term} in {bad!r}", needed)

    def _conflicts(self, records: list[Binding]) -> Iterator[_Candidate]:
        """Yields conditions that a value which must be unique is in use, or that other records refer to this one."""
        named = [binding for binding in records if binding.role == "named"]
        for collection in self.collections:
            spec = collection.spec
            if not spec.key or collection.implicit:
                continue
            edited = next((binding for binding in named if binding.collection is collection), None)
            for field, term in itertools.product(spec.fields, self.search.terms.given):
                if plain_name(term).endswith(plain_name(field)) and field not in (*spec.key, *spec.links):
                    by_another = f" and {term} != {access(edited.name, field)}" if edited else ""
                    yield _Candidate(f"taken(find({collection.name}, {field!r}, {term})){by_another}")
            for (field, link), binding in itertools.product(spec.links.items(), named):
                if link.to == binding.collection.name and binding.key:
                    yield _Candidate(f"taken(find({collection.name}, {field!r}, {binding.key}))", has_rivals=True)
                    referring = f"for row in {collection.name} if {access('row', field)} == {binding.key}"
                    for condition in label_conditions(collection):
                        yield _Candidate(f"any([{condition} {referring}])", 3, has_rivals=True)

    def _invalid_arguments(self, refused: list[Scope], text: str) -> Iterator[_Candidate]:
        for term in self.search.terms.given:
            good = [value for value in _scalar_values(term, self.worked) if value is not None]
            bad = [value for value in _scalar_values(term, refused) if value is not None]
            if not good or not bad or any(binding.key == term for binding in self.bindings):
                continue
            if all(isinstance(value, str) for value in good + bad):
                yield _Candidate(f"{term} == ''")
                # An error that quotes an argument is probably about it.
                needed = 1 if any(value in text for value in bad) else 2
                are_words = all(re.fullmatch(r"[A-Za-z_ -]+", value) for value in good)
                if are_words and len(good) <= 6 and len(self.worked) >= 4 * len(good):
                    # Other words may be allowed too, so only those that were tried are settled.
                    yield _Candidate(f"agreed({term} not in {good!r}, {term} in {bad!r})", needed)
                if not _TAKEN.search(text) and not _NOT_FOUND.search(text):
                    for mark in "@:/.-":
                        if all(mark in value for value in good):
                            yield _Candidate(f"{mark!r} not in {term}", needed, has_rivals=True)
            elif all(map(is_number, good + bad)) and not looks_like_id(term.rpartition(".")[2]):
                yield _Candidate(f"{term} < 0")
                yield _Candidate(f"{term} <= 0")
                if above := [value for value in bad if value > max(good)]:
                    too_large = f"agreed({term} > {max(good)}, {term} >= {min(above)})"
                    yield _Candidate(too_large, 2, has_rivals=True, is_last_resort=True)

    def _insufficient_amounts(self, refused: list[Scope]) -> Iterator[_Candidate]:
        """Yields conditions that an amount is zero, or that the call asks for more than a record has."""
        terms = self.search.terms
        samples = [ObservedValue(scope, None) for scope in refused[:8]]
        amounts = list(numeric_columns(terms.given + terms.stored, samples))[:24]
        requested = [term for term in amounts if term.isidentifier() or term in terms.given]
        held = [term for term in amounts if term not in requested]
        yield from (_Candidate(f"{term} == 0", 2) for term in [*requested, *held])
        differences = [f"{a} - {b}" for a, b in itertools.permutations(held, 2) if a.split(".")[0] == b.split(".")[0]]
        for wanted, available in itertools.product(requested, held + differences):
            yield _Candidate(f"{wanted} > {available}", 1 if available in held else 2, has_rivals=True)


def _scalar_values(term: str, scopes: list[Scope]) -> list[Json]:
    values = (value_of(term, scope) for scope in scopes)
    return sorted({value for value in values if value is not UNKNOWN and not isinstance(value, dict | list)}, key=str)


def _wording_confirms(condition: str, text: str) -> bool:
    """Whether the error's wording bears out a condition on a record's existence."""
    if calls(condition, "taken"):
        return text == "[]" or _TAKEN.search(text) is not None
    return calls(condition, "missing") and _NOT_FOUND.search(text) is not None


def _in_order_of_checking(found: list[tuple[RefusalRule, list[Scope]]]) -> list[RefusalRule]:
    """Orders the rules, each given with its refusals. Where two conditions held, the error that came back is first."""
    waiting = sorted(found, key=lambda pair: (pair[0].when is None, not missing_record(pair[0].when)))

    def times_overruled(position: int) -> float:
        rule = waiting[position][0]
        if rule.when is None:
            return -1 if _NO_ACCESS.search(rule.example) else 0.5  # Systems check access before anything else.
        other_refusals = (scope for other, scopes in waiting if other is not rule for scope in scopes)
        return sum(bool(holds(rule.when, scope)) for scope in other_refusals)

    ordered = []
    while waiting:
        rule, scopes = waiting.pop(min(range(len(waiting)), key=times_overruled))
        rivals = [other.when for other, _ in waiting if other.when and other.reply != rule.reply]
        rule.doubts = [when for when in rivals if not any(holds(when, scope) for scope in scopes)]
        ordered.append(rule)
    return ordered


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
