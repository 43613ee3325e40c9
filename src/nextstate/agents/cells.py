"""Decides whether two cells of a table say the same, however their numbers and dates are spelled."""

import calendar
import contextlib
import functools
import re
import unicodedata
from collections.abc import Hashable, Iterator
from datetime import date
from decimal import Decimal

_SCALES = {"thousand": 3, "k": 3, "million": 6, "mn": 6, "billion": 9, "bn": 9, "trillion": 12}
_NUMBER_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty"
).split()
_MONTHS = {name.lower(): n for names in (calendar.month_name, calendar.month_abbr) for n, name in enumerate(names) if n}
_MONTHS["sept"] = 9
_NUMBER = re.compile(
    rf"(?P<sign>-?)(?:[$€£¥]|usd|eur|gbp)? ?(?P<digits>\d[\d,.' ]{{0,30}}?) ?(?:(?P<scale>{'|'.join(_SCALES)})\b)?"
    r" ?(?P<unit>[%€£$°a-z][a-z./ ]{0,18}2?)?"
)
_MARKUP = re.compile(r"\[([^\]]*)\]\([^)]*\)|\s*\[\^?\d+\]|(?<=\S) \([^()]*\)$")
_GROUPED = r"\d{{1,3}}(?:[{0}' ]\d{{3}})+(?:[{1}]\d+)?|\d+(?:[{1}]\d+)?"


@functools.lru_cache(maxsize=1 << 14)
def plain(text: str) -> str:
    """Returns the text without case, accents, emphasis, links, citations, a closing remark or a full stop."""
    letters = (c for c in unicodedata.normalize("NFKD", _MARKUP.sub(r"\1", text)) if not unicodedata.combining(c))
    spaced = " ".join("".join(letters).casefold().replace("\u2212", "-").replace("\u2019", "'").split())
    return spaced.strip(" *_`\"'").removesuffix(".").strip(" *_`\"'")


def same_cell(given: str, true: str) -> bool:
    """The true cell has only its first reading. The given cell may match in any of its own: 01/02/2030 has two."""
    given_unit, true_unit = _unit(given), _unit(true)
    # Where both have words after the number, those may be a street or a month, and have to agree.
    if given_unit and true_unit and given_unit != true_unit:
        return False
    return _readings(true)[0] in _readings(given)


def _unit(cell: str) -> str | None:
    found = _NUMBER.fullmatch(plain(cell))
    return found["unit"] if found else None


def number_in(cell: str) -> float | None:
    return next((float(reading) for reading in _readings(cell) if isinstance(reading, Decimal)), None)


@functools.lru_cache(maxsize=1 << 14)
def _readings(cell: str) -> tuple[Hashable, ...]:
    """Returns the dates or else the numbers that the cell could mean, and last its words."""
    text = plain(cell)
    words = re.sub(r"(?:[^\w+#-]|_|-(?=.))+", " ", text).strip() or text
    values = list(_dates(text)) or _numbers(text)
    return *values, words


def _numbers(text: str) -> list[Decimal]:
    if text in _NUMBER_WORDS:
        return [Decimal(_NUMBER_WORDS.index(text))]
    if not (found := _NUMBER.fullmatch(text)):
        return []
    numbers = []
    for separator, point in (",.", ".,"):
        if re.fullmatch(_GROUPED.format(separator, point), found["digits"]):
            digits = re.sub(rf"[{separator}' ]", "", found["digits"]).replace(point, ".")
            numbers.append(Decimal(found["sign"] + digits).scaleb(_SCALES.get(found["scale"], 0)))
    return numbers


def _dates(text: str) -> Iterator[date]:
    parts = re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b|\b(of|the)\b|t00:00.*", "", text))
    numbers = [_MONTHS.get(part, part) for part in parts]
    if len(parts) != 3 or not all(str(n).isdecimal() and len(str(n)) <= 4 for n in numbers):
        return
    orders = [(0, 1, 2)] if len(parts[0]) == 4 and parts[0].isdecimal() else [(2, 1, 0), (2, 0, 1)]
    for year, month, day in orders:
        if len(parts[year]) == 4 and parts[year].isdecimal() and parts[day].isdecimal():
            with contextlib.suppress(ValueError):
                yield date(int(numbers[year]), int(numbers[month]), int(numbers[day]))
