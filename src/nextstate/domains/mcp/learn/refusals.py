"""Learns a tool's refusals: the conditions under which it was seen to fail, each with its error."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.core.values import is_number, leaves, same_reply
from nextstate.domains.mcp.learn.bindings import Binding
from nextstate.domains.mcp.learn.expression_search import ExpressionSearch, numeric_columns
from nextstate.domains.mcp.learn.learned_collections import LearnedCollection
from nextstate.domains.mcp.learn.recorded_calls import looks_like_id
from nextstate.domains.mcp.learn.replay import ScopedTurn
from nextstate.domains.mcp.learn.terms import UNKNOWN, ObservedValue, agreed, label_conditions, value_of
from nextstate.domains.mcp.replies import observation_of, wording
from nextstate.domains.mcp.rules import Scope
from nextstate.domains.mcp.spec import RefusalRule
from nextstate.rules.expressions import access, holds
from nextstate.rules.inspection import calls, missing_record, uses
from nextstate.state.rows import plain_name

_NOT_FOUND = re.compile(r"not[ _]?found|no such|(not|n't) exist|unknown|\b404\b|no \w+ with|could ?n.t find", re.I)
_TAKEN = re.compile(r"exists|duplicate|taken|in use|already (used|registered)|still has", re.I)
_NO_ACCESS = re.compile(r"log(ged)?[ -]?in|sign(ed)?[ -]?in|auth|permission|forbidden|denied|session|\b40[13]\b", re.I)
_MAX_WORDINGS = 12
_ODDS_AGAINST_CHANCE = 20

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
