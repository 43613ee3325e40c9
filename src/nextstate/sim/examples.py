"""Recorded turns to show the world model, and how they are ranked for an action."""

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import compact
from nextstate.domains.base import Question
from nextstate.domains.screens.actions import without_id

_LEAST_LIKENESS = 0.5
"""A turn on another element, on a screen that shares less than this, has no bearing."""


class Example(NamedTuple):
    action: Action
    observation: Observation
    edit: Json = None
    subject: str = ""
    """The element or the address that the action was aimed at."""
    screen: Sequence[str] | None = None
    """The lines of the screen that it was taken on."""


def words_of(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[^\W_]+", text)))


def _overlap(left: Iterable[str], right: Iterable[str]) -> float:
    left, right = set(left), set(right)
    return len(left & right) / max(len(left | right), 1)


def _without_ids(screen: Sequence[str]) -> Iterable[str]:
    return map(without_id, screen)


def ranked(examples: Sequence[Example], action: Action, question: Question) -> list[Example]:
    """Puts first the turns on the same element and page. Turns that do not differ in that keep their order."""
    if not isinstance(question.base, list):
        return sorted(examples, key=lambda example: example.subject != question.subject)
    lines = set(_without_ids(question.base))

    def likeness(example: Example) -> tuple[float, float]:
        page = _overlap(lines, _without_ids(example.screen or ()))
        if example.subject == question.subject:
            element = 1.0 if question.subject else 0.0
        else:
            element = _overlap(words_of(question.subject), words_of(example.subject)) / 2
        arguments = _overlap(words_of(compact(action.arguments)), words_of(compact(example.action.arguments)))
        return element + page, arguments

    scored = sorted(((likeness(example), example) for example in examples), key=lambda pair: pair[0], reverse=True)
    # The same reply to the same element says nothing new.
    distinct: dict[tuple[str, str], Example] = {}
    for (score, _), example in scored:
        if score >= _LEAST_LIKENESS:
            distinct.setdefault((example.subject, example.observation.text), example)
    return list(distinct.values())


def on_a_screen(example: Example, screen: Sequence[str]) -> str:
    """Says where a recorded action was taken and what it did, for a model that is looking at `screen`."""
    before, after = list(example.screen or ()), example.observation.text.split("\n")
    share = _overlap(_without_ids(before), _without_ids(screen))
    heading = f"Taken on another screen, which shares {share:.0%} of its lines with the current one"
    if example.subject:
        heading += f", at: {example.subject}"
    if before == after:
        return f"{heading}\nThe screen did not change."
    difference = list(difflib.unified_diff(before, after, n=1, lineterm=""))[2:]
    if 2 * sum(map(len, difference)) < len(example.observation.text):
        lines = (line if not line.startswith("@@") else "..." for line in difference)
        return "\n".join([heading, "These lines went (-) and came (+):", *lines])
    return f"{heading}\nThe screen became:\n{example.observation.text}"
