"""Finds a small expression that reproduces every observed value.

The search goes from the likeliest explanation to the least: a value that stays, a copy of an
argument, a constant, a copy of a field, and then values built from parts. The less likely an
explanation, the more evidence it needs.
"""

import itertools
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

from nextstate.core.times import is_date
from nextstate.core.types import Json
from nextstate.core.values import is_number, leaves
from nextstate.domains.mcp.learn.recorded_calls import all_names, count_distinct, looks_like_id
from nextstate.domains.mcp.learn.terms import (
    UNKNOWN,
    ObservedValue,
    Terms,
    agreed,
    call_scope,
    matches,
    value_of,
    with_parts,
)
from nextstate.rules.expressions import LocalScope, Names, access, expression
from nextstate.rules.inspection import calls
from nextstate.state.collection import LEFT_OUT
from nextstate.state.rows import plain_name

_CALLS_TO_TRUST_A_NUMBER = 3
_PAIRS_TO_SHOW_A_CLOCK = 3
_SAMPLES_TO_SCREEN_ON = 8
_ROUNDING_ERROR = 0.0051
_NUMBER = r"(?<![\w.])-?\d{1,15}(?:\.\d+)?(?!\w)"
_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*Z?)?"
_MAX_TEXT_LENGTH = 600
_MAX_SLOTS = 8

Samples = Sequence[ObservedValue]
Column = list[float | None]


@dataclass(frozen=True)
class ExpressionSearch:
    terms: Terms
    min_samples: int = 2
    """How many samples it takes to believe that a value is constant."""
    allows_now: bool = True
    """A date may be explained as the time of the call."""
    doubts_numbers: bool = True
    """A constant with digits in it is believed only after several different calls."""

    def explain(self, samples: Samples, name: str = "", old: str | None = None) -> str | None:
        """Returns the likeliest expression, if any fits. `name` is the field, and `old` its value before the call."""
        if not samples:
            return None
        source = self.from_arguments(samples, name, old)
        if source is None and old and all(isinstance(sample.value, list) for sample in samples):
            source = self._changed_list(samples, old)
        return (
            source
            or self._constant(samples, name)
            or self.from_state(samples, name)
            or self._from_earlier_call(samples)
            or self._from_parts(samples, old)
        )

    def from_arguments(self, samples: Samples, name: str = "", old: str | None = None) -> str | None:
        """Tries an argument with the field's name, then the old value, then the other arguments."""
        namesakes = [term for term in self.terms.given if name and plain_name(term).endswith(plain_name(name))]
        for term in namesakes:
            if source := _copy_of(term, samples, old, min_matches=1):
                return source
        if old and matches(old, samples):
            return old
        min_matches = 1 if any(_is_distinctive(sample.value) for sample in samples) else max(self.min_samples, 1)
        for term in self.terms.given:
            values = [value for sample in samples if (value := value_of(term, sample.scope)) is not None]
            are_small = all(type(value) in (int, bool) and value < 100 for value in values)
            may_match_by_chance = bool(name) and are_small and count_distinct(values) < 2
            if term not in namesakes and not may_match_by_chance:
                if source := _copy_of(term, samples, old, min_matches):
                    return source
        return None

    def _from_earlier_call(self, samples: Samples) -> str | None:
        for term in self.terms.earlier:
            if source := _copy_of(term, samples, None, min_matches=3):
                return source
        return None

    def from_state(self, samples: Samples, name: str = "") -> str | None:
        """Returns the stored term that reproduces the most samples, unless it may do so by chance."""
        best, most = None, 0
        for term in sorted(self.terms.stored, key=lambda term: not plain_name(term).endswith(plain_name(name))):
            found = matches(term, samples)
            needed = 2 if any(isinstance(value, str) or is_number(value) for value in found) else 6
            if len(found) > most:
                if any(map(_is_distinctive, found)) or (len(found) >= needed and count_distinct(found) > 1):
                    best, most = term, len(found)
        return best

    def any_stored_match(self, samples: Samples, name: str) -> str | None:
        """Returns the stored terms that fit, however little the samples vary, joined by `agreed`."""
        fitting = [term for term in self.terms.stored if matches(term, samples)]
        namesakes = [term for term in fitting if plain_name(term.rpartition(".")[2]) in plain_name(name)]
        return agreed(*(namesakes[:1] or fitting[:3]))

    def _constant(self, samples: Samples, name: str) -> str | None:
        """Explains a value that never varied, which may still come from the state, the call or the clock."""
        value = samples[0].value
        if count_distinct(sample.value for sample in samples) > 1:
            return None
        if looks_like_id(name) and value is not None:
            return self.from_state(samples, name)  # Ids repeat only because each recording starts from the same state.
        if isinstance(value, dict) and value:
            return self.from_state(samples) or self._object(samples, None)
        if isinstance(value, str) and _mentions_new_id(samples[0], self.terms):
            return self._from_parts(samples, None)  # The id too repeats only because the recordings start alike.
        if isinstance(value, list) or (isinstance(value, str) and " " in value):
            if (built := self._from_parts(samples, None)) and expression(built).names:
                return built
        stored = self.from_state(samples) if _is_distinctive(value) else None
        if is_date(value) and not stored and self.allows_now:
            if not _is_clock(samples, self.terms):
                return None
            # A clock that stands still was set to a round time. Any other was only recorded within one second or day.
            is_frozen = len(value) > len("YYYY-MM-DD") and value[17:19] in ("", "00")
            if is_frozen and len(samples) >= max(self.min_samples, 2):
                return f"now({value!r}, True)"
            return f"now({value!r})"
        if not self.trusts_constant(samples) or (stored and len(samples) == 1):
            return stored
        # A value that an earlier call supplied, such as the user who logged in, is no constant.
        earlier = next((term for term in self.terms.earlier if isinstance(value, str) and matches(term, samples)), None)
        return agreed(literal(value), stored, earlier)

    def trusts_constant(self, samples: Samples) -> bool:
        """Whether a value that never varied was seen often enough. An amount, a date or an id takes more calls."""
        if len(samples) < self.min_samples:
            return False
        has_digits = any(leaf and re.search(r"\d", str(leaf)) for leaf in leaves(samples[0].value))
        arguments = [sample.scope.lookup("args") for sample in samples]
        if has_digits and self.doubts_numbers and any(arguments):
            return count_distinct(arguments) >= _CALLS_TO_TRUST_A_NUMBER
        return True

    def _from_parts(self, samples: Samples, old: str | None) -> str | None:
        values = [sample.value for sample in samples]
        if all(isinstance(value, dict) for value in values):
            return self._object(samples, old)
        if all(isinstance(value, list) for value in values):
            return self._list(samples)
        if all(map(is_number, values)):
            return _explain_number(samples, self.terms, old)
        if all(map(is_date, values)):
            return f"now({max(values)!r})" if self.allows_now and _is_clock(samples, self.terms) else None
        if all(isinstance(value, str) and value != LEFT_OUT for value in values):
            return _explain_text(samples, self) or _fresh_token(values)
        return None

    def _object(self, samples: Samples, old: str | None) -> str | None:
        names = all_names(sample.value for sample in samples)
        if len(names) > 2 * max(len(sample.value) for sample in samples):
            return None  # It is keyed by data, so there is no fixed set of parts.
        parts, times = [], []
        for name in names:
            column = [sample.with_value(sample.value.get(name, LEFT_OUT)) for sample in samples]
            part = self.explain(column, name, access(old, name) if old else None)
            if part is None:
                return None
            parts.append(f"{name!r}: {part}")
            if calls(part, "now") and is_date(column[0].value):
                times.append(column[0].value)
        if times and _days_between(min(times), max(times)):
            return None  # One of them is some time from now, and how long is not learned.
        return f"{{{', '.join(parts)}}}" if parts else None

    def _list_terms(self, samples: Samples) -> list[str]:
        terms = self.terms.given + self.terms.stored
        return [term for term in terms if any(isinstance(value_of(term, scope), list) for scope, _ in samples[:20])]

    def _changed_list(self, samples: Samples, old: str) -> str | None:
        """Explains a list as the old one with items added or removed."""
        known = [(sample, before) for sample in samples if isinstance(before := value_of(old, sample.scope), list)]
        if all(sample.value == before for sample, before in known):
            return None
        lists = self._list_terms(samples)
        forms = []
        for term in self.terms.given:
            items = term if term in lists else f"[{term}]"
            forms += [
                f"{old} + {items}",
                f"{old} + [x for x in {items} if x not in {old}]",
                f"[x for x in {old} if x not in {items}]",
            ]
        if fitting := [form for form in forms if len(matches(form, samples)) == len(known)]:
            return agreed(*fitting)
        if all(sample.value[: len(before)] == before for sample, before in known):
            if added := self._list([sample.with_value(sample.value[len(before) :]) for sample, before in known]):
                return f"{old} + {added}"
        return None

    def _list(self, samples: Samples) -> str | None:
        """Explains a list as the given items that are not yet stored, as another list mapped, or item by item."""
        lists = self._list_terms(samples)
        given = [term for term in lists if term in self.terms.given]
        stored = [term for term in lists if term not in given]
        for new, old in itertools.product(given, stored):
            difference = f"[x for x in {new} if x not in {old}]"
            if count_distinct(matches(difference, samples)) > 1:
                return difference
        fixed = None
        length = len(samples[0].value)
        if 0 < length <= 4 and all(len(sample.value) == length for sample in samples):
            parts = [self.explain([sample.with_value(sample.value[i]) for sample in samples]) for i in range(length)]
            fixed = f"[{', '.join(filter(None, parts))}]" if all(parts) else None
        for term in lists:
            if mapped := self._mapped_list(samples, term):
                return agreed(mapped, fixed)
        return fixed

    def _mapped_list(self, samples: Samples, term: str) -> str | None:
        """Explains a list as one element for each item of the list `term`."""
        elements, all_items = [], []
        for sample in samples:
            items = value_of(term, sample.scope)
            if items is UNKNOWN:
                continue
            if not isinstance(items, list) or len(items) != len(sample.value):
                return None
            all_items += items
            for item, value in zip(items, sample.value, strict=True):
                elements.append(ObservedValue(LocalScope("x", item, sample.scope), value))
        if len(elements) < 2 or "x" in self.terms.given:
            return None
        terms = self.terms.with_given(list(with_parts("x", all_items, depth=1)))
        element = replace(self, terms=terms).explain(elements)
        return f"[{element} for x in {term}]" if element and "x" in expression(element).names else None


def literal(value: Json) -> str:
    return "left_out()" if value == LEFT_OUT else repr(value)


def _is_distinctive(value: Json) -> bool:
    """Whether the value is unlikely to equal another by chance."""
    if isinstance(value, str):
        return len(value) >= 5 and not value.isalpha() and value != LEFT_OUT
    if isinstance(value, dict | list):
        return bool(value)
    return isinstance(value, float) and not value.is_integer()


def _copy_of(term: str, samples: Samples, old: str | None, min_matches: int) -> str | None:
    """Explains the values as an argument, perhaps in lower case or sorted, with a default for calls that omit it."""
    given = [sample for sample in samples if value_of(term, sample.scope) is not None]
    omitted = [sample for sample in samples if value_of(term, sample.scope) is None]
    example = given[0].value if given else None
    forms = [term, f"lower({term})"] if isinstance(example, str) else [term]
    source = next((form for form in forms if len(matches(form, given)) >= min_matches), None)
    if isinstance(example, list) and not any(isinstance(item, dict) for item in example):
        if len(matches(f"sorted({term})", given)) >= max(min_matches, len(given)):
            source = agreed(source, f"sorted({term})")
            if omitted:
                source = f"({source} if {term} is not None else None)"
    if source is None or not omitted:
        return source
    if old and matches(old, omitted):
        return f"first({source}, {old})"
    if all(sample.value is None for sample in omitted):
        return source
    if count_distinct(sample.value for sample in omitted) == 1:
        return f"first({source}, {literal(omitted[0].value)})"
    return None


def _fresh_token(values: list[str]) -> str | None:
    """Explains a token that is new every time, such as a request's id."""
    is_token = all(len(value) == len(values[0]) >= 8 and re.fullmatch(r"[\w-]+", value) for value in values)
    is_random = len(set(values)) == len(values) > 2 and all(any(map(str.isdigit, value)) for value in values[:3])
    return f"fresh({', '.join(map(repr, values[:4]))})" if is_token and is_random else None


# Dates


def _is_clock(samples: Samples, terms: Terms) -> bool:
    """Whether the dates are the times of their calls: within a recording they never go back, and move little.

    Where there are too few to show that, no other date at hand may explain them.
    """
    by_recording: dict[int, list[str]] = defaultdict(list)
    for sample in samples:
        by_recording[call_scope(sample.scope).seed].append(sample.value)  # A replay's seed is its recording's number.
    pairs = [pair for values in by_recording.values() for pair in itertools.pairwise(values)]
    if any(earlier > later or _days_between(earlier, later) > 1 for earlier, later in pairs):
        return False
    return len(pairs) >= _PAIRS_TO_SHOW_A_CLOCK or not any(_may_follow_a_date(sample, terms) for sample in samples)


def _days_between(earlier: str, later: str) -> float:
    try:
        return abs((date.fromisoformat(later[:10]) - date.fromisoformat(earlier[:10])).days)
    except ValueError:
        return float("inf")


def _may_follow_a_date(sample: ObservedValue, terms: Terms) -> bool:
    """Whether the time may be another date plus days or hours, which would leave its minutes and seconds alone."""
    dates = [value for term in terms.given + terms.stored if is_date(value := value_of(term, sample.scope))]
    minutes_and_seconds = sample.value[14:19]
    return any(minutes_and_seconds in ("", "00", "00:00", other[14:19]) for other in dates)


# Numbers


def numeric_columns(
    terms: Sequence[str], samples: Samples, evaluate: Callable[[str, Names], Json] = value_of
) -> dict[str, Column]:
    """Returns the terms that are amounts, with their value in each sample. A list stands for its length."""
    columns: dict[str, Column] = {}
    for term in terms:
        values = [evaluate(term, sample.scope) for sample in samples]
        if any(isinstance(value, list) for value in values):
            columns[f"len({term})"] = [len(value) if isinstance(value, list) else None for value in values]
        elif any(map(is_number, values)) and not looks_like_id(re.split(r"\W+", term.strip("']"))[-1]):
            columns[term] = [value if is_number(value) else None for value in values]
    return columns


def _explain_number(samples: Samples, terms: Terms, old: str | None = None) -> str | None:
    """Explains a number as a count, a sum, a multiple, or two other numbers combined."""
    are_whole = all(isinstance(sample.value, int) for sample in samples)
    are_cents = all(round(sample.value, 2) == sample.value for sample in samples)
    for formula, needed in itertools.chain(_increments(samples, terms, old), _formulas(samples, terms)):
        source = f"round({formula}, 2)" if are_cents and not are_whole else formula
        found = matches(source, samples)
        if len(found) >= needed and count_distinct(found) >= min(needed, 3):
            return source
    return None


def _increments(samples: Samples, terms: Terms, old: str | None) -> Iterator[tuple[str, int]]:
    """Like `_formulas`, but yields the old value plus or minus something."""
    if not old:
        return
    known = [(sample, before) for sample in samples if is_number(before := value_of(old, sample.scope))]
    if all(before == 0 for _, before in known):
        return
    rises = [sample.with_value(sample.value - before) for sample, before in known]
    falls = [rise.with_value(-rise.value) for rise in rises]
    for sign, steps in (("+", rises), ("-", falls)):
        if count_distinct(round(step.value, 6) for step in steps) == 1 and steps[0].value > 0:
            yield f"{old} {sign} {round(steps[0].value, 6)!r}", 2
        if sum(step.value for step in steps) > 0:
            for formula, needed in _formulas(steps, terms):
                bracketed = f"({formula})" if re.search(r" [+-] ", formula) else formula
                yield f"{old} {sign} {bracketed}", needed


def _formulas(samples: Samples, terms: Terms) -> Iterator[tuple[str, int]]:
    """Yields expressions that fit a few of the samples, each with how many it must fit to be believed."""
    # Samples with different values rule out the most.
    few = list({sample.value: sample for sample in reversed(samples)}.values())[-_SAMPLES_TO_SCREEN_ON:]
    if len(few) < 2:
        return
    target = [sample.value for sample in few]

    def fits(column: Column) -> bool:
        pairs = [(got, wanted) for got, wanted in zip(column, target, strict=True) if got is not None]
        return bool(pairs) and all(abs(got - wanted) < _ROUNDING_ERROR for got, wanted in pairs)

    columns = numeric_columns(terms.given + terms.stored, few)
    yield from ((term, 2) for term, column in columns.items() if fits(column))
    yield from _multiples(columns, target)
    for left, right in itertools.permutations(columns, 2):
        operands = list(zip(columns[left], columns[right], strict=True))
        for symbol, combine in (("+", operator.add), ("-", operator.sub), ("*", operator.mul)):
            if fits([None if x is None or y is None else combine(x, y) for x, y in operands]):
                yield f"{left} {symbol} {right}", 4
    totals = numeric_columns(terms.totals(), few, terms.total)
    yield from ((term, 3) for term, column in totals.items() if fits(column))
    yield from _multiples(totals, target)


def _multiples(columns: dict[str, Column], target: list[float]) -> Iterator[tuple[str, int]]:
    for term, column in columns.items():
        pairs = [(got, wanted) for got, wanted in zip(column, target, strict=True) if got is not None]
        if count_distinct(got for got, _ in pairs if got) < 2:
            continue
        largest, wanted = max(pairs, key=lambda pair: abs(pair[0]))
        for factor in dict.fromkeys(round(wanted / largest, decimals) for decimals in (2, 3, 4)):
            if factor not in (0, 1) and all(abs(got * factor - value) < _ROUNDING_ERROR for got, value in pairs):
                yield f"{term} * {factor:g}", 3


# Texts


def _mentions_new_id(sample: ObservedValue, terms: Terms) -> bool:
    new_id = value_of("new_id", sample.scope) if "new_id" in terms.given else UNKNOWN
    return new_id not in (UNKNOWN, None) and str(new_id) in re.findall(r"[\w-]+", sample.value)


def _explain_text(samples: Samples, search: ExpressionSearch) -> str | None:
    """Explains a text as fixed pieces of wording, with slots between them that values fill."""
    if any(len(sample.value) > _MAX_TEXT_LENGTH for sample in samples):
        return None
    # A value that appears by chance spoils one sample's template, so a few are tried.
    for pieces in dict.fromkeys(_fixed_pieces(sample, search.terms) for sample in samples[:4]):
        if source := _fill_template(pieces, samples, search):
            return source
    return None


def _fixed_pieces(sample: ObservedValue, terms: Terms) -> tuple[str, ...]:
    """Splits the text wherever it holds a term's value, a date or a number."""
    values = (value_of(term, sample.scope) for term in terms.given + terms.stored)
    texts = {value for value in values if isinstance(value, str) and value.strip() and value in sample.value}
    longest_first = sorted(texts, key=lambda text: (-len(text), text))
    patterns = [rf"(?<!\w){re.escape(text)}(?!\w)" for text in longest_first]
    return tuple(re.split("|".join([*patterns, _DATE, _NUMBER]), sample.value))


def _fill_template(pieces: tuple[str, ...], samples: Samples, search: ExpressionSearch) -> str | None:
    if not any(pieces) or not 1 < len(pieces) <= _MAX_SLOTS + 1:
        return None
    slot_texts = [_slot_texts(sample.value, pieces) for sample in samples]
    if not all(slot_texts):
        return None
    parts = [(pieces[0], False)]
    for position, (before, after) in enumerate(itertools.pairwise(pieces)):
        column = [sample.with_value(texts[position]) for sample, texts in zip(samples, slot_texts, strict=True)]
        if slot := _explain_slot(column, search, before):
            parts.append((slot, True))
        elif count_distinct(sample.value for sample in column) == 1 and search.trusts_constant(column):
            parts.append((column[0].value, False))
        else:
            return None
        parts.append((after, False))
    source = _join_parts(parts)
    return source if matches(source, samples) or calls(source, "now") else None


def _slot_texts(text: str, pieces: tuple[str, ...]) -> list[str]:
    """Returns what stands between the pieces, or nothing if the text does not have them."""
    if not (text.startswith(pieces[0]) and text.endswith(pieces[-1])):
        return []
    rest = text[len(pieces[0]) : len(text) - len(pieces[-1])]
    found = []
    for piece in pieces[1:-1]:
        start = rest.find(piece, 1)
        # A decimal point is not the full stop that follows the number.
        while piece == "." and start >= 0 and rest[start + 1 : start + 2].isdigit():
            start = rest.find(piece, start + 1)
        if start < 0:
            return []
        found.append(rest[:start])
        rest = rest[start + len(piece) :]
    return [*found, rest]


def _explain_slot(column: Samples, search: ExpressionSearch, piece_before: str) -> str | None:
    """Returns an expression, with a number format after a colon if it needs one."""
    if source := search.from_arguments(column) or search.from_state(column):
        return source
    texts = [sample.value for sample in column]
    if all(map(is_date, texts)) and search.allows_now and _is_clock(column, search.terms):
        return f"now({max(texts)!r})"
    if not all(re.fullmatch(_NUMBER, text) for text in texts):
        return None
    numbers = [ObservedValue(scope, float(text) if "." in text else int(text)) for scope, text in column]
    source = search.from_arguments(numbers) or search.from_state(numbers) or _explain_number(numbers, search.terms)
    if source is None and (word := re.search(r"([A-Za-z]{3,})\W*$", piece_before)):
        # A number that never varied is still a value if the text calls it by that value's name.
        named = (term for term in search.terms.given + search.terms.stored if word[1].lower() in term.lower())
        source = next((term for term in named if matches(term, numbers)), None)
    decimals = {len(text.partition(".")[2]) for text in texts}
    if source and len(decimals) == 1 and (1 < max(decimals) < 10 or any(text.endswith(".0") for text in texts)):
        return f"{source}:.{max(decimals)}f"
    return source


def _join_parts(parts: list[tuple[str, bool]]) -> str:
    """Joins texts, each marked with whether it is a slot, into an f-string if possible and a sum of texts if not."""
    slots = [text for text, is_slot in parts if is_slot]
    if not slots:
        return repr("".join(text for text, _ in parts))
    if any(mark in slot for slot in slots for mark in "'\"\\{"):
        return " + ".join(_as_text(text) if is_slot else repr(text) for text, is_slot in parts if text)
    escaped = [f"{{{text}}}" if is_slot else text.replace("{", "{{").replace("}", "}}") for text, is_slot in parts]
    return "f" + repr("".join(escaped))


def _as_text(slot: str) -> str:
    decimals = re.search(r":\.(\d+)f$", slot)
    return f"text({slot[: decimals.start()]}, {decimals[1]})" if decimals else f"text({slot})"
