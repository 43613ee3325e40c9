"""Which sources of values have led to success."""

from collections import Counter

from nextstate.explore.names import words_of
from nextstate.explore.records import Call, Choice
from nextstate.explore.replies import Reply

INCLUDED = "included"
"""Stands for the choice to give an optional argument at all."""
_DOUBT, _ANY_TOOL = 0.3, ""
_Key = tuple[str, tuple[str, ...], str]


class Feedback:
    def __init__(self) -> None:
        self._successes: Counter[_Key] = Counter()
        self._failures: dict[_Key, float] = {}

    def share(self, tool: str, path: tuple[str, ...], source: str) -> float:
        """Returns how often the source has worked for this argument. An untried one gets 1."""
        successes = self._successes[tool, path, source] + 1.0
        failures = self._failures.get((tool, path, source), 0)
        if len(words_of(path[-1])) > 1:
            # A name of several words means the same in other tools.
            successes += self._successes[_ANY_TOOL, path, source] / 2
            failures += self._failures.get((_ANY_TOOL, path, source), 0) / 2
        return successes / (successes + failures)

    def has_worked(self, tool: str, path: tuple[str, ...], source: str) -> bool:
        is_shared = len(words_of(path[-1])) > 1 and source != INCLUDED
        return self._successes[_ANY_TOOL if is_shared else tool, path, source] > 0

    def note(self, call: Call, reply: Reply) -> None:
        tool = call.profile.name
        if reply.is_refusal:
            suspects = self._suspects(call, reply)
            self._blame(tool, suspects or call.choices, 1 if suspects else _DOUBT)
        elif reply.is_empty and call.profile.purpose == "read":
            self._blame(tool, [choice for choice in call.choices if choice.source != INCLUDED], _DOUBT)
        else:
            self._successes.update(_keys(tool, call.choices))

    def _suspects(self, call: Call, reply: Reply) -> list[Choice]:
        """Returns the choices that the refusal quotes, or else those that have never worked."""
        text = reply.text.lower()
        quoted = {choice.path for choice in call.choices if _is_quoted(choice, text)}
        # A message that quotes a file also quotes its folder.
        quoted -= {choice.path for choice in call.choices if choice.source == "folder"}
        suspects = [choice for choice in call.choices if choice.path in quoted]
        unproven = [
            choice
            for choice in suspects or call.choices
            if not self.has_worked(call.profile.name, choice.path, choice.source)
        ]
        return unproven or suspects

    def _blame(self, tool: str, choices: list[Choice], amount: float) -> None:
        for key in _keys(tool, choices):
            self._failures[key] = self._failures.get(key, 0) + amount


def _keys(tool: str, choices: list[Choice]) -> set[_Key]:
    return {(name, choice.path, choice.source) for choice in choices for name in (tool, _ANY_TOOL)}


def _is_quoted(choice: Choice, text: str) -> bool:
    return isinstance(choice.value, str) and len(choice.value) > 3 and choice.value.lower() in text
