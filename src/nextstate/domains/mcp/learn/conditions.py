"""Learns when a call is refused."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.core.values import is_number, leaves, same_reply
from nextstate.domains.mcp.learn.arithmetic import numeric
from nextstate.domains.mcp.learn.bindings import Binding
from nextstate.domains.mcp.learn.catalogue import LearnedCollection
from nextstate.domains.mcp.learn.explain import Explainer
from nextstate.domains.mcp.learn.replay import ReplayedTurn
from nextstate.domains.mcp.learn.samples import UNKNOWN, ObservedValue, agreed, value_of
from nextstate.domains.mcp.learn.steps import looks_like_id
from nextstate.domains.mcp.learn.terms import labels
from nextstate.domains.mcp.replies import wording, write_reply
from nextstate.domains.mcp.rules import Scope
from nextstate.domains.mcp.spec import RefusalRule
from nextstate.rules.expressions import access, holds
from nextstate.rules.inspection import calls, missing_record, uses
from nextstate.state.exports import plain_name

_NOT_FOUND = re.compile(r"not[ _]?found|no such|(not|n't) exist|unknown|\b404\b|no \w+ with|could ?n.t find", re.I)
_TAKEN = re.compile(r"exists|duplicate|taken|in use|already (used|registered)|still has", re.I)
_NO_ACCESS = re.compile(r"log(ged)?[ -]?in|sign(ed)?[ -]?in|auth|permission|forbidden|denied|session|\b40[13]\b", re.I)
"""Systems check access before anything else."""
_MOST_CASES = 12
_ODDS_AGAINST_CHANCE = 20


class Candidate(NamedTuple):
    source: str
    least: int = 1
    """How many refusals it takes to believe it."""
    rivals: bool = False
    """Others of its sort often fit the same few refusals by chance."""
    last_resort: bool = False


@dataclass
class Refusals:
    bindings: list[Binding]
    kinds: list[LearnedCollection]
    explainer: Explainer
    stages: set[tuple[str, str]]
    """Fields that writes move from one label to another, by collection."""
    worked: list[Scope]

    def learn(self, refused: list[tuple[ReplayedTurn, Scope]]) -> list[RefusalRule]:
        alike: dict[str, list[tuple[ReplayedTurn, Scope]]] = defaultdict(list)
        for moment, scope in refused:
            alike[wording(moment.step.observation.text, [moment.step.args, self._data_in(scope)])].append(
                (moment, scope)
            )
        found = [
            (self._case(when, covered), [scope for _, scope in covered])
            for calls in sorted(alike.values(), key=len, reverse=True)[:_MOST_CASES]
            for when, covered in self._causes(calls)
        ]
        return _in_order_of_checking(found)

    def _data_in(self, scope: Scope) -> list[Json]:
        """Values that an error may quote. Labels are left out, as "already sent" differs from "already paid"."""
        fields = ((r.collection, *field) for _, r in scope.known_records() for field in r.last_seen().items())
        return [value for collection, name, value in fields if (collection, name) not in self.stages]

    def _case(self, when: str | None, calls: list[tuple[ReplayedTurn, Scope]]) -> RefusalRule:
        step = calls[0][0].step
        # Some tools write their errors in another style than their results.
        is_in_style = same_reply(write_reply(step.reply, calls[0][1].tool.style), step.observation.text)
        samples = [ObservedValue(scope, m.step.reply if is_in_style else m.step.observation.text) for m, scope in calls]
        reply = replace(self.explainer, least=1, has_clock=False, doubts_numbers=False).explain(samples)
        example = "" if step.ok else step.observation.text[:500]
        return RefusalRule(when=when, reply=reply, example=example, is_error=step.observation.is_error)

    def _causes(
        self, calls: list[tuple[ReplayedTurn, Scope]]
    ) -> Iterator[tuple[str | None, list[tuple[ReplayedTurn, Scope]]]]:
        """Conditions that hold in these refusals and in no success, each with the refusals that it covers."""
        while calls:
            scopes = [scope for _, scope in calls]
            when = self._not_found(calls) or self._best_cause(scopes, calls[0][0].step.observation.text)
            if when is None:
                yield None, calls
                return
            yield when, [call for call in calls if holds(when, call[1]) is not False]
            calls = [call for call in calls if holds(when, call[1]) is False]

    def _not_found(self, calls: list[tuple[ReplayedTurn, Scope]]) -> str | None:
        """That a record is absent can rarely be seen any other way, so here the wording counts."""
        text = calls[0][0].step.observation.text
        named = [binding for binding in self.bindings if binding.role == "named"]
        for binding in sorted(
            named,
            key=lambda b: (str(value_of(b.key or "''", calls[0][1])) not in text, b.name not in text.lower()),
        ):
            source = f"missing({binding.name})"
            fits = all(holds(source, scope) is not False for _, scope in calls) and not self._spoils_success(source)
            others = [value for value in leaves(calls[0][0].step.args) if isinstance(value, str) and value in text]
            if (
                fits
                and _NOT_FOUND.search(text)
                and (not others or not binding.key or value_of(binding.key, calls[0][1]) in others)
            ):
                return source
        return None

    def _spoils_success(self, source: str) -> bool:
        return any(holds(source, scope) for scope in self.worked)

    def _best_cause(self, scopes: list[Scope], text: str) -> str | None:
        ranked = []
        for position, (source, least, rivals, last_resort) in enumerate(self._candidates(scopes, text)):
            source = self.when_given(source)
            verdicts = [holds(source, scope) for scope in scopes]
            covered, missed = verdicts.count(True), verdicts.count(False)
            if covered < max(least, 2 if missed else 1, rivals * (len(scopes) - missed) / 2):
                continue
            elsewhere = [holds(source, scope) for scope in self.worked]
            # A likely cause needs only to fit. Any other must be too good a fit for one of so many to be chance.
            orders = math.comb(covered + elsewhere.count(False), covered)
            is_likely = least == 1 and (False in elsewhere or _says_the_same(source, text))
            if True not in elsewhere and (is_likely or orders >= _ODDS_AGAINST_CHANCE * (position + 1)):
                ranked.append(((not missed, not last_resort), covered, -position, source, rivals))
                if covered == len(scopes) and not rivals:
                    break
        if not ranked:
            return None
        best = max(ranked)
        tied = [entry[3] for entry in ranked if entry[:2] == best[:2] and entry[4]]
        return agreed(*tied[:3]) if best[4] else best[3]

    def when_given(self, source: str) -> str:
        """A condition on an argument that a call left out does not hold."""
        used = [term for term in self.explainer.terms.given if uses(source, term)]
        optional = [term for term in used if any(value_of(term, scope) is None for scope in self.worked)]
        return " and ".join([*(f"{term} is not None" for term in optional), source])

    def _candidates(self, refused: list[Scope], text: str) -> Iterator[Candidate]:
        records = [binding for binding in self.bindings if binding.is_one and binding.role != "new"]
        for binding in self.bindings:
            if binding.role in ("named", "linked"):
                yield Candidate(f"missing({binding.name})")
                yield from [Candidate(f"taken({binding.name})")] if binding.role == "named" else ()
            elif binding.role == "listed":
                yield Candidate(f"any([missing(x) for x in {binding.name}])")
        yield from self._labels(records, refused, text, stages=True)
        yield from self._clashes(records)
        yield from self._odd_arguments(refused, text)
        yield from self._amounts(refused)
        yield from self._labels(records, refused, text, stages=False)

    def _seen(self, term: str, scopes: list[Scope]) -> list[Json]:
        values = (value_of(term, scope) for scope in scopes)
        return sorted({v for v in values if v is not UNKNOWN and not isinstance(v, dict | list)}, key=str)

    def _labels(self, records: list[Binding], refused: list[Scope], text: str, *, stages: bool) -> Iterator[Candidate]:
        for binding in records:
            for field in binding.kind.collection.fields:
                term = access(binding.name, field)
                if ((binding.kind.name, field) in self.stages) != stages:
                    continue
                least = 1 if stages or binding.role == "single" or field.lower() in text.lower() else 3
                if binding.kind.choices(field):
                    good = self._seen(term, self.worked)
                    bad = [value for value in self._seen(term, refused) if value not in good]
                    # "Only drafts can be sent" names the one label that works.
                    if len(good) == 1 and (len(bad) > 1 or str(good[0]).lower() in text.lower()):
                        yield Candidate(f"{term} != {good[0]!r}", least)
                    yield Candidate(f"{term} == {bad[0]!r}" if len(bad) == 1 else f"{term} in {bad!r}", least)

    def _clashes(self, records: list[Binding]) -> Iterator[Candidate]:
        """A value that must be unique is in use, or other records still refer to this one."""
        for kind in (kind for kind in self.kinds if kind.collection.key and not kind.implicit):
            own = next((b for b in records if b.kind is kind and b.role == "named"), None)
            for field, term in itertools.product(kind.collection.fields, self.explainer.terms.given):
                if plain_name(term).endswith(plain_name(field)) and field not in (
                    *kind.collection.key,
                    *kind.collection.links,
                ):
                    elsewhere = f" and {term} != {access(own.name, field)}" if own else ""
                    yield Candidate(f"taken(find({kind.name}, {field!r}, {term})){elsewhere}")
            for (field, link), binding in itertools.product(kind.collection.links.items(), records):
                if link.to == binding.kind.name and binding.role == "named" and binding.key:
                    yield Candidate(f"taken(find({kind.name}, {field!r}, {binding.key}))", rivals=True)
                    referring = f"for row in {kind.name} if {access('row', field)} == {binding.key}"
                    yield from (Candidate(f"any([{label} {referring}])", 3, True) for label in labels(kind))

    def _odd_arguments(self, refused: list[Scope], text: str) -> Iterator[Candidate]:
        for term in self.explainer.terms.given:
            good, bad = ([v for v in self._seen(term, scopes) if v is not None] for scopes in (self.worked, refused))
            if not good or not bad or any(binding.key == term for binding in self.bindings):
                continue
            if all(isinstance(value, str) for value in good + bad):
                yield Candidate(f"{term} == ''")
                # An error that quotes an argument is probably about it.
                least = 1 if any(value in text for value in bad) else 2
                are_words = all(re.fullmatch(r"[A-Za-z_ -]+", value) for value in good)
                if are_words and len(good) <= 6 and len(self.worked) >= 4 * len(good):
                    # Other words may be allowed too, so only those that were tried are settled.
                    yield Candidate(f"agreed({term} not in {good!r}, {term} in {bad!r})", least)
                marks = set.intersection(*({c for c in value if c in "@.:/-"} for value in good))
                marks = set() if _TAKEN.search(text) or _NOT_FOUND.search(text) else marks
                yield from (Candidate(f"{mark!r} not in {term}", least, True) for mark in sorted(marks, reverse=True))
            elif all(map(is_number, good + bad)) and not looks_like_id(term.rpartition(".")[2]):
                yield from (Candidate(f"{term} {relation} 0") for relation in ("<", "<="))
                if above := [value for value in bad if value > max(good)]:
                    yield Candidate(f"agreed({term} > {max(good)}, {term} >= {min(above)})", 2, True, True)

    def _amounts(self, refused: list[Scope]) -> Iterator[Candidate]:
        terms = self.explainer.terms
        amounts = list(numeric(terms.given + terms.stored, [ObservedValue(scope, None) for scope in refused[:8]]))[:24]
        worked_out = [term for term in amounts if term.isidentifier() or term in terms.given]
        held = [term for term in amounts if term not in worked_out]
        yield from (Candidate(f"{term} == 0", 2) for term in [*worked_out, *held])
        siblings = [(a, b) for a, b in itertools.permutations(held, 2) if a.split(".")[0] == b.split(".")[0]]
        headroom = [f"{a} - {b}" for a, b in siblings]
        for wanted, available in itertools.product(worked_out, held + headroom):
            yield Candidate(f"{wanted} > {available}", 1 if available in held else 2, True)


def _says_the_same(condition: str, text: str) -> bool:
    """Whether the error's wording bears out a condition on a record's existence."""
    if calls(condition, "taken"):
        return text == "[]" or _TAKEN.search(text) is not None
    return calls(condition, "missing") and _NOT_FOUND.search(text) is not None


def _in_order_of_checking(found: list[tuple[RefusalRule, list[Scope]]]) -> list[RefusalRule]:
    """Where two conditions held at once, the error that came back was checked first."""
    waiting = sorted(found, key=lambda pair: (pair[0].when is None, not missing_record(pair[0].when)))

    def overruled(pair: tuple[RefusalRule, list[Scope]]) -> float:
        case = pair[0]
        if case.when is None:
            return -1 if _NO_ACCESS.search(case.example) else 0.5
        others = (scope for other, scopes in waiting if other is not case for scope in scopes)
        return sum(bool(holds(case.when, scope)) for scope in others)

    ordered = []
    while waiting:
        case, scopes = waiting.pop(min(range(len(waiting)), key=lambda at: overruled(waiting[at])))
        rivals = [other.when for other, _ in waiting if other.when and other.reply != case.reply]
        case.doubts = [when for when in rivals if not any(holds(when, scope) for scope in scopes)]
        ordered.append(case)
    return ordered
