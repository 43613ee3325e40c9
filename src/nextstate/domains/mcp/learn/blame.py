"""Which calls are behind the changes seen between two looks at the same thing."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

from nextstate.core.times import mask_times
from nextstate.core.values import canonical
from nextstate.domains.mcp.learn.steps import RecordedCall

Suspect = TypeVar("Suspect", bound=Hashable)


class Interval(NamedTuple, Generic[Suspect]):
    changed: bool
    suspects: frozenset[Suspect]
    look: Hashable = None
    """The same for all that one reply showed."""


def blame(
    intervals: Iterable[Interval[Suspect]], weight: Callable[[Suspect], float] = lambda _: 1.0
) -> dict[Suspect, float]:
    """A small set of suspects that covers every change, each with how often a change followed it."""
    everything = list(intervals)
    present = Counter(suspect for interval in everything for suspect in interval.suspects)
    unexplained = [interval.suspects for interval in everything if interval.changed and interval.suspects]
    followed = Counter(suspect for suspects in unexplained for suspect in suspects)
    guilty = {}
    while unexplained:
        covers = Counter(suspect for suspects in unexplained for suspect in suspects)
        # Adding one keeps a suspect that was seen once from looking certain.
        worst = max(covers, key=lambda s: (weight(s) * covers[s] / (present[s] + 1), str(s)))
        guilty[worst] = followed[worst] / present[worst]
        unexplained = [suspects for suspects in unexplained if worst not in suspects]
    return guilty


def reply_identity(step: RecordedCall) -> str:
    return mask_times(canonical(step.reply))


def repeats(recordings: list[list[RecordedCall]]) -> Iterator[tuple[RecordedCall, RecordedCall, list[RecordedCall]]]:
    """Each call that was made again in its recording: both, and the calls that worked in between."""
    for steps in recordings:
        last: dict[tuple[str, str], RecordedCall] = {}
        for step in steps:
            call = step.tool, canonical(step.args)
            if earlier := last.get(call):
                yield earlier, step, [other for other in steps[earlier.turn + 1 : step.turn] if other.ok]
            last[call] = step
