"""Tells the time of a call from other dates, such as one that is worked out from an argument."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from itertools import pairwise

from nextstate.core.times import is_date
from nextstate.domains.mcp.learn.samples import ObservedValue, call_of, value_of
from nextstate.domains.mcp.learn.terms import Terms

_PAIRS_TO_SHOW_A_CLOCK = 3


def is_clock(samples: Sequence[ObservedValue], terms: Terms) -> bool:
    """A clock never goes back, and moves little within a recording. It must also owe nothing to a date at hand."""
    by_recording: dict[int, list[str]] = defaultdict(list)
    for sample in samples:
        by_recording[call_of(sample.scope).seed].append(sample.value)  # A replay's seed is its recording's number.
    pairs = [pair for values in by_recording.values() for pair in pairwise(values)]
    if any(earlier > later or days_between(earlier, later) > 1 for earlier, later in pairs):
        return False
    return len(pairs) >= _PAIRS_TO_SHOW_A_CLOCK or not any(_may_follow_a_date(sample, terms) for sample in samples)


def days_between(earlier: str, later: str) -> float:
    try:
        return abs((date.fromisoformat(later[:10]) - date.fromisoformat(earlier[:10])).days)
    except ValueError:
        return float("inf")


def _may_follow_a_date(sample: ObservedValue, terms: Terms) -> bool:
    """Adding days or hours to a time leaves its minutes and seconds as they are."""
    dates = [value for term in terms.given + terms.stored if is_date(value := value_of(term, sample.scope))]
    own = sample.value[14:19]
    return any(own in ("", "00", "00:00", other[14:19]) for other in dates)
