"""Compares replies with ids and times aside."""

import re

from nextstate.core.times import mask_times
from nextstate.core.types import Action, Json
from nextstate.core.values import canonical, compact, parse_or_text
from nextstate.traces.rewrite import rewrite_value

_WORD = re.compile(r"[\w-]+|[^\w-]")
_GENERATED = re.compile(r"(?=.*\d)(?=.*[A-Za-z_-])[\w-]{6,}|[A-Za-z]+_[0-9a-f]{6,}")


class Likeness:
    """One episode's matching of real ids to simulated ones.

    Two different words count as the same id only if both look generated, are equally long, and neither
    had appeared before. From then on they have to match each other everywhere.
    """

    def __init__(self, known: Json = None) -> None:
        self._seen = set(_WORD.findall(compact(known)))
        self._simulated: dict[str, str] = {}

    def translate(self, action: Action) -> Action:
        """The action with real ids replaced by the simulator's."""
        self._seen.update(_WORD.findall(compact(action.arguments)))
        swap = rewrite_value(action.arguments, lambda text, _: _WORD.sub(self._swap, text))
        return Action(action.name, swap)

    def _swap(self, match: re.Match[str]) -> str:
        return self._simulated.get(match[0], match[0])

    def same(self, real: str, simulated: str) -> bool:
        ours, theirs = (_WORD.findall(mask_times(canonical(parse_or_text(text)))) for text in (real, simulated))
        alike = len(ours) == len(theirs)
        for word, other in zip(ours, theirs, strict=True) if alike else ():
            fresh = word not in self._seen and other not in self._seen and len(word) == len(other)
            if fresh and _GENERATED.fullmatch(word) and _GENERATED.fullmatch(other):
                self._simulated.setdefault(word, other)
            alike &= self._simulated.get(word, word) == other
        self._seen.update(ours, theirs)
        return alike
