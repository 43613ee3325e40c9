"""Timestamps inside replies: finding them, masking them, and writing new ones in the same style."""

import contextlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime

_TIME = r"[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
TIMESTAMP = re.compile(rf"\d{{4}}-\d\d-\d\d{_TIME}")
_DATE = re.compile(rf"\d{{4}}-\d\d-\d\d(?:{_TIME})?")


def is_date(value: object) -> bool:
    return isinstance(value, str) and _DATE.fullmatch(value) is not None


def mask_times(text: str) -> str:
    return TIMESTAMP.sub("<time>", text)


def latest_time_in(texts: Iterable[str]) -> datetime | None:
    """Returns the latest timestamp in the texts. One without a zone is taken to be in UTC.

    Times from 2099 on stand for "never", and are left out.
    """
    stamps = {stamp for text in texts for stamp in TIMESTAMP.findall(text)}
    times = []
    for stamp in stamps:
        if stamp < "2099":
            with contextlib.suppress(ValueError):
                time = datetime.fromisoformat(stamp)
                times.append(time if time.tzinfo else time.replace(tzinfo=UTC))
    return max(times, default=None)


def format_like(moment: datetime, example: str) -> str:
    """Writes `moment` with the example's precision, separator and time zone."""
    zone = datetime.fromisoformat(example).tzinfo
    if zone and moment.tzinfo:
        moment = moment.astimezone(zone)
    digits = iter(f"{moment:%Y%m%d%H%M%S%f}")
    offset = re.search(r"[+-]\d\d:?\d\d$", example[10:])
    local = example.removesuffix(offset[0]) if offset else example
    return re.sub(r"\d", lambda _: next(digits, "0"), local) + example[len(local) :]
