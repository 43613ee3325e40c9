"""Compares replies with ids and times aside."""

import re

from nextstate.core.times import TIMESTAMP
from nextstate.core.types import Action, Json
from nextstate.core.values import canonical, compact, parse_or_text
from nextstate.traces.rewrite import rewrite_value

_WORD = re.compile(rf"{TIMESTAMP.pattern}|[\w-]+|[^\w-]")
_GENERATED = re.compile(r"(?=.*\d)(?=.*[A-Za-z_-])[\w-]{6,}|[A-Za-z]+_[0-9a-f]{6,}")


def words_in(value: Json) -> frozenset[str]:
    return frozenset(_WORD.findall(compact(value)))


class ReplyMatcher:
    """One episode's matching of real ids to simulated ones.

    Two different words count as the same id only if both look generated, are equally long, and neither
    had appeared before. From then on they have to match each other everywhere. A real time is set aside
    only if the system made it up, and so was neither in the starting state nor in an argument.
    """

    def __init__(self, known: Json = None) -> None:
        """`known` is the starting state, or `words_in` it."""
        self._known = known if isinstance(known, frozenset) else words_in(known)
        self._given: set[str] = set()
        self._seen: set[str] = set()
        self._simulated: dict[str, str] = {}

    def translate(self, action: Action) -> Action:
        """The action with real ids replaced by the simulator's."""
        self._given |= words_in(action.arguments)
        swap = rewrite_value(action.arguments, lambda text, _: _WORD.sub(self._swap, text))
        return Action(action.name, swap)

    def _swap(self, match: re.Match[str]) -> str:
        return self._simulated.get(match[0], match[0])

    def _is_new(self, word: str) -> bool:
        return word not in self._known and word not in self._given

    def same(self, real: str, simulated: str) -> bool:
        ours, theirs = (_WORD.findall(canonical(parse_or_text(text))) for text in (real, simulated))
        alike = len(ours) == len(theirs)
        for word, other in zip(ours, theirs, strict=True) if alike else ():
            if self._is_new(word) and TIMESTAMP.fullmatch(word) and TIMESTAMP.fullmatch(other):
                continue
            fresh = all(self._is_new(one) and one not in self._seen for one in (word, other))
            if fresh and len(word) == len(other) and _GENERATED.fullmatch(word) and _GENERATED.fullmatch(other):
                self._simulated.setdefault(word, other)
            alike &= self._simulated.get(word, word) == other
        self._seen.update(ours, theirs)
        return alike
