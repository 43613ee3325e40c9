"""Explains a number as a count, a sum, a multiple, or two other numbers combined."""

import itertools
import operator
import re
from collections.abc import Callable, Iterator, Sequence

from nextstate.core.types import Json
from nextstate.core.values import is_number
from nextstate.domains.mcp.learn.samples import UNKNOWN, ObservedValue, distinct, matches, value_of
from nextstate.domains.mcp.learn.steps import looks_like_id
from nextstate.domains.mcp.learn.terms import Terms
from nextstate.rules.expressions import Names

_SCREENED_ON = 8
_CENT = 0.0051
Column = list[float | None]


def numeric(
    terms: Sequence[str], samples: Sequence[ObservedValue], evaluate: Callable[[str, Names], Json] = value_of
) -> dict[str, Column]:
    """The terms that are amounts, with their values. A list stands for its length."""
    columns = {}
    for term in terms:
        values = [evaluate(term, sample.scope) for sample in samples]
        if any(isinstance(value, list) for value in values):
            term, values = (
                f"len({term})",
                [len(value) if isinstance(value, list) else UNKNOWN for value in values],
            )
        elif looks_like_id(re.split(r"\W+", term.strip("']"))[-1]):
            continue
        if any(map(is_number, values)):
            columns[term] = [value if is_number(value) else None for value in values]
    return columns


def explain_number(samples: Sequence[ObservedValue], terms: Terms, old: str | None = None) -> str | None:
    whole = all(isinstance(sample.value, int) for sample in samples)
    cents = all(round(sample.value, 2) == sample.value for sample in samples)
    for source, needed in _candidates(samples, terms, old):
        for form in [source] if whole or not cents else [f"round({source}, 2)"]:
            found = matches(form, samples)
            if len(found) >= needed and distinct(found) >= min(needed, 3):
                return form
    return None


def _candidates(samples: Sequence[ObservedValue], terms: Terms, old: str | None) -> Iterator[tuple[str, int]]:
    """Expressions that fit a few samples, each with how many it must fit to be believed."""
    known = [(s, before) for s in samples if old and is_number(before := value_of(old, s.scope))]
    if any(before for _, before in known):
        steps = [sample.holding(sample.value - before) for sample, before in known]
        for sign, column in (("+", steps), ("-", [step.holding(-step.value) for step in steps])):
            if column and distinct(round(step.value, 6) for step in column) == 1 and column[0].value > 0:
                yield f"{old} {sign} {round(column[0].value, 6)!r}", 2
            if sum(step.value for step in column) > 0:
                yield from ((f"{old} {sign} {_bracketed(s)}", needed) for s, needed in _direct(column, terms))
    yield from _direct(samples, terms)


def _bracketed(source: str) -> str:
    return f"({source})" if re.search(r" [+-] ", source) else source


def _direct(samples: Sequence[ObservedValue], terms: Terms) -> Iterator[tuple[str, int]]:
    # Different values first, so that a few samples rule out as much as they can.
    few = list({sample.value: sample for sample in reversed(samples)}.values())[-_SCREENED_ON:]
    if len(few) < 2:
        return
    target = [sample.value for sample in few]

    def fits(column: Column) -> bool:
        pairs = [(got, wanted) for got, wanted in zip(column, target, strict=True) if got is not None]
        return bool(pairs) and all(abs(got - wanted) < _CENT for got, wanted in pairs)

    columns = numeric(terms.given + terms.stored, few)
    yield from ((term, 2) for term, column in columns.items() if fits(column))
    yield from _scaled(columns, target)
    for (left, a), (right, b) in itertools.permutations(columns.items(), 2):
        for symbol, combine in (("+", operator.add), ("-", operator.sub), ("*", operator.mul)):
            if fits([None if x is None or y is None else combine(x, y) for x, y in zip(a, b, strict=True)]):
                yield f"{left} {symbol} {right}", 4
    totals = numeric(terms.totals(), few, terms.total)
    yield from ((term, 3) for term, column in totals.items() if fits(column))
    yield from _scaled(totals, target)


def _scaled(columns: dict[str, Column], target: list[float]) -> Iterator[tuple[str, int]]:
    for term, column in columns.items():
        pairs = [(got, wanted) for got, wanted in zip(column, target, strict=True) if got is not None]
        largest, wanted = max(pairs, key=lambda pair: abs(pair[0]))
        if distinct(got for got, _ in pairs if got) < 2:
            continue
        for factor in dict.fromkeys(round(wanted / largest, places) for places in (2, 3, 4)):
            if factor not in (0, 1) and all(abs(got * factor - value) < _CENT for got, value in pairs):
                yield f"{term} * {factor:g}", 3
