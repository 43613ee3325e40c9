"""The dates of an export, written as the tools write them."""

import contextlib
import re
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo

from nextstate.core.times import format_like, is_date
from nextstate.core.types import Json

_SAMPLE_TIME = datetime(2001, 11, 23, 13, 45, 56)
_DAY_FORMATS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%d %b %Y", "%b %d, %Y")
_FORMATS = [day + clock for day in _DAY_FORMATS for clock in ("", " %H:%M", " %H:%M:%S")]
_DAY_AND_MONTH = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+\d{4}(?!\d)")
_SPREADSHEET_DAYS = re.compile(r"\d{5}([.,]\d+)?")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_UNIX_SECONDS = re.compile(r"\d{9,10}(\.\d+)?")
_UNIX_MILLISECONDS = re.compile(r"\d{12,13}")
_HAS_YEAR = re.compile(r"(?<![\d+:])(1[6-9]|2\d|99)\d\d(?!\d)")
_ADVICE = "Save the dates as YYYY-MM-DD."


class DateError(ValueError):
    pass


def date_sample(values: Sequence[Json]) -> str | None:
    """Returns a fixed date, spelled as all these values are. Returns None unless they are dates in one spelling."""
    texts = {value for value in values if isinstance(value, str)}
    if not texts or any(value is not None and not isinstance(value, str) for value in values):
        return None
    try:
        if all(map(is_date, texts)):
            samples = {format_like(_SAMPLE_TIME, text) for text in texts}
        else:
            samples = {_SAMPLE_TIME.strftime(form) for form in _formats_of(texts)}
    except ValueError:
        return None
    return samples.pop() if len(samples) == 1 else None


def _formats_of(texts: Collection[str]) -> list[str]:
    if not all(map(_HAS_YEAR.search, texts)):
        return []
    return [form for form in _FORMATS if all(_is_in(form, text) for text in texts)]


def _is_in(form: str, text: str) -> bool:
    try:
        return datetime.strptime(text, form).strftime(form) == text
    except ValueError:
        return False


class DateColumn:
    """Reads the cells of one column. All of them together tell whether the day or the month comes first."""

    def __init__(self, sample: str | None, cells: Iterable[Json]) -> None:
        self._sample = sample if is_date(sample) else None
        self._format = next(iter(_formats_of([sample or ""])), None)
        self._spelling = re.compile(re.sub(r"\d", r"\\d", re.escape(self._sample or "")))
        self._has_unknown_spelling = bool(sample) and not self._sample and not self._format
        self._cells = cells
        self._orders: set[str] | None = None
        self._written: dict[str, str] = {}

    def read(self, cell: str) -> str:
        if self._spelling.fullmatch(cell) or self._has_unknown_spelling:
            return cell
        if cell not in self._written:
            is_a_word = not re.search(r"\d", cell)
            is_any_iso_date_right = not self._sample and not self._format
            is_kept = is_a_word or (is_any_iso_date_right and is_date(cell))
            self._written[cell] = cell if is_kept else self._write(self._parse(cell.strip()))
        return self._written[cell]

    def _write(self, moment: datetime) -> str:
        if self._sample:
            return format_like(moment, self._sample)
        if self._format:
            return moment.strftime(self._format)
        return moment.date().isoformat() if moment.time() == time() else moment.isoformat()

    def _parse(self, cell: str) -> datetime:
        if _SPREADSHEET_DAYS.fullmatch(cell):
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(cell.replace(",", ".")) * 86400))
        if _UNIX_SECONDS.fullmatch(cell):
            return datetime.fromtimestamp(float(cell), UTC)
        if _UNIX_MILLISECONDS.fullmatch(cell):
            return datetime.fromtimestamp(int(cell) / 1000, UTC)
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(cell)
        numbers = _DAY_AND_MONTH.match(cell)
        is_day_first = bool(numbers and numbers[1].zfill(2) != numbers[2].zfill(2) and self._is_day_first(cell))
        return _parse_in_full(cell, is_day_first)

    def _is_day_first(self, cell: str) -> bool:
        if self._orders is None:
            self._orders = _orders_among(self._cells)
        if len(self._orders) > 1:
            raise DateError(f'"{cell}" is among dates with the day first and dates with the month first. {_ADVICE}')
        if self._orders:
            return "day" in self._orders
        if self._format and _is_in(self._format, cell):
            return self._format.startswith("%d")
        raise DateError(f'"{cell}" could have the day or the month first, and no other date tells. {_ADVICE}')


def _orders_among(cells: Iterable[Json]) -> set[str]:
    orders = set()
    for cell in cells:
        if numbers := _DAY_AND_MONTH.match(str(cell).strip()):
            if int(numbers[1]) > 12:
                orders.add("day")
            elif int(numbers[2]) > 12:
                orders.add("month")
    return orders


def _parse_in_full(cell: str, is_day_first: bool) -> datetime:
    from dateutil import parser

    try:
        # The parser takes whatever is missing from its default, so two defaults show whether anything is.
        readings = {
            parser.parse(cell, default=default, dayfirst=is_day_first, tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        }
    except (ValueError, OverflowError):
        raise DateError(f'"{cell}" cannot be read as a date, which is what the tools show there. {_ADVICE}') from None
    if len(readings) > 1 or not _HAS_YEAR.search(cell):
        raise DateError(f'"{cell}" lacks a day, a month or a year of four digits. {_ADVICE}')
    return readings.pop()


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    """Returns the zone for an offset. An abbreviation such as CST is refused, because it stands for several zones."""
    if name and offset is None:
        raise ValueError(name)
    return None if offset is None else timezone(timedelta(seconds=offset))
