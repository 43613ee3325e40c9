"""Finds the ids and times that a tool made up, and replaces them with the real ones or makes them unknown.

The tool is run twice, with other draws and another clock. Whatever differs between the two runs was made up. If the
real reply shows such a value, the real value goes into the tool's writes. Otherwise that field becomes unknown.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import date

from nextstate.core.times import is_date
from nextstate.core.types import Json
from nextstate.core.values import is_number
from nextstate.programs.call import TableWrite
from nextstate.state.records import Undetermined

RealValues = dict[tuple[str, str], Json]
"""The real value for each pair of values that the two runs made up."""

_WORD = re.compile(r"\w+(?:[-:.+]\w+)*|\s+|.", re.S)
_PREFIX = re.compile(r"[A-Za-z]+[-_]")
_SHORTEST_ID_WITHOUT_DIGITS = 6
_DEPENDS_ON_CHANCE = "what the tool does depends on the clock or on chance"


class RealReplyDiffers(Exception):
    """The real reply differs in more than the values that were made up."""


def real_values(first: Json, second: Json, real: Json) -> RealValues:
    """Lines up the replies of the two runs with the real one, and returns the real value for each made-up one.

    Raises `Undetermined` if the two runs differ in more than ids and times,
    and `RealReplyDiffers` if the real reply does.
    """
    # With `first` in place of the real reply, this only checks that the two runs line up.
    list(_made_up(first, second, first, Undetermined(_DEPENDS_ON_CHANCE)))
    found: RealValues = {}
    for pair, value in _made_up(first, second, real, RealReplyDiffers()):
        if str(found.setdefault(pair, value)) != str(value):
            raise RealReplyDiffers
    # The real clock is not known, but it is one clock, so all dates of a reply are off by the same.
    dates = [(made, real) for (made, _), real in found.items() if is_date(made) and is_date(real)]
    shifts = [(_day(real) - _day(made)).days for made, real in dates]
    if shifts and max(shifts) - min(shifts) > 1:
        raise RealReplyDiffers
    return found


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text[:10])
    except ValueError:
        raise RealReplyDiffers from None


def _made_up(first: Json, second: Json, real: Json, mismatch: Exception) -> Iterator[tuple[tuple[str, str], Json]]:
    """Yields each pair of made-up values with its real value. Raises `mismatch` if the replies do not line up."""
    values = (first, second, real)
    if first == second:
        if real != first:
            raise mismatch
    elif all(isinstance(value, dict) and value.keys() == first.keys() for value in values):
        for name in first:
            yield from _made_up(first[name], second[name], real[name], mismatch)
    elif all(isinstance(value, list) and len(value) == len(first) for value in values):
        for items in zip(*values, strict=True):
            yield from _made_up(*items, mismatch)
    elif all(is_number(value) for value in values):
        yield (str(first), str(second)), real
    elif all(isinstance(value, str) for value in values):
        words = [_WORD.findall(text) for text in values]
        if len({len(text_words) for text_words in words}) > 1:
            raise mismatch
        for first_word, second_word, real_word in zip(*words, strict=True):
            if _is_made_up_word(first_word, second_word, real_word):
                yield (first_word, second_word), real_word
            elif not first_word == second_word == real_word:
                raise mismatch
    else:
        raise mismatch


def _looks_alike(left: str, right: str) -> bool:
    """Whether the words could be two ids or two times. A weekday or a month is a word of three letters."""
    if any(map(str.isdigit, left)) and any(map(str.isdigit, right)):
        return True
    is_calendar_word = len(left) == 3 and left.istitle() and right.istitle()
    return len(left) == len(right) and (is_calendar_word or len(left) >= _SHORTEST_ID_WITHOUT_DIGITS)


def _is_made_up_word(first: str, second: str, real: str) -> bool:
    if first == second or not _looks_alike(first, second) or not _looks_alike(first, real):
        return False
    # A prefix that both runs gave, such as `ord_`, was not made up, so the real id must have it too.
    prefix = _PREFIX.match(first)
    if prefix and second.startswith(prefix[0]):
        return real.startswith(prefix[0])
    return True


def settled_writes(first: Sequence[TableWrite], second: Sequence[TableWrite], real: RealValues) -> list[TableWrite]:
    """Merges the writes of the two runs, with the real values put in and the other made-up ones forgotten."""
    if [write[:2] for write in first] != [write[:2] for write in second]:
        raise Undetermined(_DEPENDS_ON_CHANCE)
    writes = []
    for first_write, second_write in zip(first, second, strict=True):
        writes += _settled_write(first_write, second_write, real)
    return writes


def _settled_write(first: TableWrite, second: TableWrite, real: RealValues) -> list[TableWrite]:
    operation, table, arguments = first
    if not operation.startswith("put"):
        return [TableWrite(operation, table, _settled(arguments, second.arguments, real))]
    try:
        key = _settled(arguments[0], second.arguments[0], real)
    except Undetermined:
        return [TableWrite("may_grow", table, [])]
    record = dict(arguments[1])
    second_record = second.arguments[1]
    unknown = []
    for name in record | second_record:
        try:
            record[name] = _settled(record.get(name), second_record.get(name), real)
        except Undetermined:
            unknown.append(name)
    writes = [TableWrite(operation, table, [key, record])]
    return [*writes, TableWrite("forget", table, [key, unknown])] if unknown else writes


def _settled(first: Json, second: Json, real: RealValues) -> Json:
    """Returns the value with its made-up parts replaced by real ones. Raises `Undetermined` if one has none."""
    if first == second:
        return first
    if isinstance(first, dict) and isinstance(second, dict) and len(first) == len(second):
        return dict(_settled(list(first.items()), list(second.items()), real))
    if isinstance(first, list | tuple) and isinstance(second, list | tuple) and len(first) == len(second):
        return [_settled(first_item, second_item, real) for first_item, second_item in zip(first, second, strict=True)]
    if (str(first), str(second)) in real:
        value = real[str(first), str(second)]
        if isinstance(first, str):
            return str(value)
        return int(value) if isinstance(value, str) and value.isdecimal() else value
    if isinstance(first, str) and isinstance(second, str):
        first_words, second_words = _WORD.findall(first), _WORD.findall(second)
        if len(first_words) == len(second_words) > 1:
            return "".join(_settled(first_words, second_words, real))
    raise Undetermined(_DEPENDS_ON_CHANCE)
