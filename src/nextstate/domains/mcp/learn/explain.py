"""Finds a small expression that reproduces every observed value.

The search goes from the likeliest explanation to the least: a value that stays, a copy of an
argument, a constant, a copy of a field, and then values built from parts. The less likely an
explanation, the more evidence it needs.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nextstate.core.times import is_date
from nextstate.core.types import Json
from nextstate.core.values import is_number, leaves
from nextstate.domains.mcp.learn.arithmetic import explain_number
from nextstate.domains.mcp.learn.clocks import days_between, is_clock
from nextstate.domains.mcp.learn.samples import UNKNOWN, ObservedValue, agreed, distinct, matches, value_of
from nextstate.domains.mcp.learn.steps import looks_like_id
from nextstate.domains.mcp.learn.terms import Terms, paths
from nextstate.domains.mcp.learn.texts import explain_text
from nextstate.rules.expressions import Local, access, expression
from nextstate.rules.inspection import calls
from nextstate.state.collection import LEFT_OUT
from nextstate.state.exports import plain_name

_CALLS_FOR_A_NUMBER = 3


def literal(value: Json) -> str:
    return "left_out()" if value == LEFT_OUT else repr(value)


def _is_distinctive(value: Json) -> bool:
    """Unlikely to equal another value by chance."""
    if isinstance(value, str):
        return len(value) >= 5 and not value.isalpha() and value != LEFT_OUT
    return bool(value) if isinstance(value, dict | list) else isinstance(value, float) and not value.is_integer()


def _fresh(values: list[str]) -> str | None:
    """A token that is new every time, such as a request's id."""
    is_token = all(len(value) == len(values[0]) >= 8 and re.fullmatch(r"[\w-]+", value) for value in values)
    is_random = len(set(values)) == len(values) > 2 and all(any(map(str.isdigit, value)) for value in values[:3])
    return f"fresh({', '.join(map(repr, values[:4]))})" if is_token and is_random else None


@dataclass(frozen=True)
class Explainer:
    terms: Terms
    least: int = 2
    """How many samples it takes to believe that a value is constant."""
    has_clock: bool = True
    doubts_numbers: bool = True

    def explain(self, samples: Sequence[ObservedValue], name: str = "", old: str | None = None) -> str | None:
        """`name` is the field being explained, and `old` the expression for its value before."""
        if not samples:
            return None
        source = self.copied(samples, name, old)
        if source is None and old and all(isinstance(sample.value, list) for sample in samples):
            source = self._changed_list(samples, old)
        source = source or self._constant(samples, name) or self.stored(samples, name)
        return source or self._remembered(samples) or self._built(samples, name, old)

    def _remembered(self, samples: Sequence[ObservedValue]) -> str | None:
        return next(filter(None, (self._argument(term, samples, None, least=3) for term in self.terms.earlier)), None)

    def copied(self, samples: Sequence[ObservedValue], name: str = "", old: str | None = None) -> str | None:
        namesakes = [term for term in self.terms.given if name and plain_name(term).endswith(plain_name(name))]
        for term in namesakes:
            if source := self._argument(term, samples, old, least=1):
                return source
        if old and matches(old, samples):
            return old
        for term in self.terms.given:
            least = 1 if any(_is_distinctive(sample.value) for sample in samples) else max(self.least, 1)
            values = [value for sample in samples if (value := value_of(term, sample.scope)) is not None]
            is_by_chance = all(type(value) in (int, bool) and value < 100 for value in values) and distinct(values) < 2
            if (
                term not in namesakes
                and not (name and is_by_chance)
                and (source := self._argument(term, samples, old, least))
            ):
                return source
        return None

    def _argument(self, term: str, samples: Sequence[ObservedValue], old: str | None, least: int) -> str | None:
        given = [sample for sample in samples if value_of(term, sample.scope) is not None]
        omitted = [sample for sample in samples if value_of(term, sample.scope) is None]
        forms = [term, f"lower({term})"] if given and isinstance(given[0].value, str) else [term]
        source = next((form for form in forms if len(matches(form, given)) >= least), None)
        if given and isinstance(given[0].value, list) and not any(isinstance(item, dict) for item in given[0].value):
            ordered = f"sorted({term})"
            source = agreed(source, ordered if len(matches(ordered, given)) >= max(least, len(given)) else None)
            source = source and (
                f"({source} if {term} is not None else None)" if omitted and source != term else source
            )
        if source is None:
            return None
        if old and (not omitted or matches(old, omitted)):
            return f"first({source}, {old})" if omitted else source
        if all(sample.value is None for sample in omitted):
            return source
        return f"first({source}, {literal(omitted[0].value)})" if distinct(s.value for s in omitted) == 1 else None

    def _constant(self, samples: Sequence[ObservedValue], name: str) -> str | None:
        value = samples[0].value
        if distinct(sample.value for sample in samples) > 1:
            return None
        if looks_like_id(name) and value is not None:
            return self.stored(samples, name)  # Ids repeat only because each recording starts from the same state.
        # A sentence or an object that never varied may still be made of the call's own values.
        if isinstance(value, dict) and value:
            return self.stored(samples) or self._object(samples, None)
        if isinstance(value, list) or (isinstance(value, str) and " " in value):
            if (built := self._built(samples, "", None)) and expression(built).names:
                return built
        twin = self.stored(samples) if _is_distinctive(value) else None
        if is_date(value) and not twin and self.has_clock:
            if not is_clock(samples, self.terms):
                return None
            # A clock that stands still was set to a round time. Any other was only recorded within one second or day.
            is_set = len(value) > len("YYYY-MM-DD") and value[17:19] in ("", "00")
            return f"now({value!r}, True)" if is_set and len(samples) >= max(self.least, 2) else f"now({value!r})"
        if not self.is_constant(samples) or (twin and len(samples) == 1):
            return twin
        # A value that an earlier call supplied, such as the user who logged in, is no constant.
        earlier = next((term for term in self.terms.earlier if isinstance(value, str) and matches(term, samples)), None)
        return agreed(literal(value), twin, earlier)

    def is_constant(self, samples: Sequence[ObservedValue]) -> bool:
        """For a value that never varied. An amount, a date or an id takes several different calls to believe."""
        if len(samples) < self.least:
            return False
        is_data = any(leaf and leaf is not True and re.search(r"\d", str(leaf)) for leaf in leaves(samples[0].value))
        arguments = [sample.scope.lookup("args") for sample in samples]
        return not (is_data and self.doubts_numbers and any(arguments)) or distinct(arguments) >= _CALLS_FOR_A_NUMBER

    def stored(self, samples: Sequence[ObservedValue], name: str = "") -> str | None:
        best, most = None, 0
        for term in sorted(self.terms.stored, key=lambda term: not plain_name(term).endswith(plain_name(name))):
            found = matches(term, samples)
            plentiful = len(found) >= (2 if any(isinstance(value, str) or is_number(value) for value in found) else 6)
            if len(found) > most and (any(map(_is_distinctive, found)) or (plentiful and distinct(found) > 1)):
                best, most = term, len(found)
        return best

    def fitting(self, samples: Sequence[ObservedValue], name: str) -> str | None:
        """Whatever stored values fit, however little the samples vary: it holds where they all agree."""
        fits = [term for term in self.terms.stored if matches(term, samples)]
        namesakes = [term for term in fits if plain_name(term.rpartition(".")[2]) in plain_name(name)]
        return agreed(*(namesakes[:1] or fits[:3]))

    def _built(self, samples: Sequence[ObservedValue], name: str, old: str | None) -> str | None:
        values = [sample.value for sample in samples]
        if all(isinstance(value, dict) for value in values):
            return self._object(samples, old)
        if all(isinstance(value, list) for value in values):
            return self._list(samples)
        if all(map(is_number, values)):
            return explain_number(samples, self.terms, old)
        if all(map(is_date, values)):
            return f"now({max(values)!r})" if self.has_clock and is_clock(samples, self.terms) else None
        if all(isinstance(value, str) and value != LEFT_OUT for value in values):
            return explain_text(samples, self) or _fresh(values)
        return None

    def _object(self, samples: Sequence[ObservedValue], old: str | None) -> str | None:
        names = list(dict.fromkeys(name for sample in samples for name in sample.value))
        if len(names) > 2 * max(len(sample.value) for sample in samples):
            return None  # Keyed by data, so there is no fixed set of parts.
        parts, times = [], []
        for name in names:
            column = [sample.holding(sample.value.get(name, LEFT_OUT)) for sample in samples]
            if (part := self.explain(column, name, old and access(old, name))) is None:
                return None
            parts.append(f"{name!r}: {part}")
            if calls(part, "now") and is_date(column[0].value):
                times.append(column[0].value)
        if times and days_between(min(times), max(times)):
            return None  # One of them is some time from now, and how long is not learned.
        return f"{{{', '.join(parts)}}}" if parts else None

    def _lists(self, samples: Sequence[ObservedValue]) -> list[str]:
        terms = self.terms.given + self.terms.stored
        return [
            term for term in terms if any(isinstance(value_of(term, sample.scope), list) for sample in samples[:20])
        ]

    def _changed_list(self, samples: Sequence[ObservedValue], old: str) -> str | None:
        known = [(sample, before) for sample in samples if isinstance(before := value_of(old, sample.scope), list)]
        changed = [sample for sample, before in known if sample.value != before]
        lists = self._lists(samples)
        forms = []
        for term in self.terms.given if changed else ():
            items = term if term in lists else f"[{term}]"
            forms += [f"{old} + {items}", f"{old} + [x for x in {items} if x not in {old}]"]
            forms += [f"[x for x in {old} if x not in {items}]"]
        fitting = [form for form in forms if len(matches(form, samples)) == len(known)]
        if fitting or not changed:
            return agreed(*fitting)
        if all(sample.value[: len(before)] == before for sample, before in known):
            added = self._list([sample.holding(sample.value[len(before) :]) for sample, before in known])
            return added and f"{old} + {added}"
        return None

    def _list(self, samples: Sequence[ObservedValue]) -> str | None:
        lists = self._lists(samples)
        given = [term for term in lists if term in self.terms.given]
        for form in (f"[x for x in {new} if x not in {old}]" for new in given for old in lists if old not in given):
            if distinct(matches(form, samples)) > 1:
                return form
        fixed = None
        if distinct(len(sample.value) for sample in samples) == 1 and 0 < len(samples[0].value) <= 4:
            parts = [self.explain([s.holding(s.value[at]) for s in samples]) for at in range(len(samples[0].value))]
            fixed = f"[{', '.join(filter(None, parts))}]" if all(parts) else None
        return agreed(next(filter(None, (self._mapped(samples, term) for term in lists)), None), fixed)

    def _mapped(self, samples: Sequence[ObservedValue], term: str) -> str | None:
        """One element for each of another list's."""
        elements, sources = [], []
        for sample in samples:
            if (source := value_of(term, sample.scope)) is UNKNOWN:
                continue
            if not isinstance(source, list) or len(source) != len(sample.value):
                return None
            sources += source
            elements += [
                ObservedValue(Local("x", x, sample.scope), value) for x, value in zip(source, sample.value, strict=True)
            ]
        if len(elements) < 2 or "x" in self.terms.given:
            return None
        element = replace(self, terms=self.terms.plus(list(paths("x", sources, 1)))).explain(elements)
        return f"[{element} for x in {term}]" if element and "x" in expression(element).names else None
