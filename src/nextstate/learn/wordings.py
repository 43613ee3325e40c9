"""Errors and fixed texts that new logs word otherwise than the recordings do."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass

from nextstate.core.types import Json
from nextstate.core.values import compact, failed
from nextstate.domains.mcp.replies import parse_reply, wording
from nextstate.learn.differences import shortened
from nextstate.learn.evidence import SEVERAL, UNLIKELY, DriftFinding, LoggedCall, chance_all_among, distinct, is_lasting

NEW_WORDING = "new wording"
NEW_REFUSAL = "new refusal"
_WORD = re.compile(r"\w+|[^\w\s]")
_QUOTED_NAME = re.compile(r"(?<!\w)'[^\s']+'")
_WORDS_OF_A_VALUE = 2
_LONGEST = 160
_MIN_SIMILARITY = 0.6
_REPLIES_OF_A_FIXED_TEXT = 5
_FIELDS_BESIDE_A_MESSAGE = 3

Groups = dict[str, list[LoggedCall]]
"""Calls by the pattern of their text."""


def short_values(values: Iterable[Json]) -> set[str]:
    """Returns the texts that a message may quote, such as names and statuses."""
    return {value for value in values if isinstance(value, str) and 0 < len(value.split(None, 3)) <= _WORDS_OF_A_VALUE}


@dataclass(frozen=True)
class Wordings:
    data: Set[str]

    def pattern(self, text: str, call: LoggedCall) -> str:
        """Returns the text with `*` in place of the call's values and of any known value."""
        value = parse_reply(text)
        text = wording(text if isinstance(value, str) else compact(value), call.arguments)
        words = _WORD.findall(_QUOTED_NAME.sub("'*'", text))
        for size in range(_WORDS_OF_A_VALUE, 0, -1):
            for start in range(len(words) - size + 1):
                if " ".join(words[start : start + size]) in self.data and words[start][0].isalnum():
                    words[start : start + size] = "*" * size
        return re.sub(r"(- )?\*( ([,.:/-] )?\*)*", "*", " ".join(words))

    def refusals(self, old: Sequence[LoggedCall], new: Sequence[LoggedCall]) -> Iterator[DriftFinding]:
        """Yields one tool's new refusals. One that takes the place of a recorded refusal is a new wording of it."""
        before, now = self._groups(old, _refusal_text), self._groups(new, _refusal_text)
        for pattern, calls in now.items():
            if _is_recorded(pattern, calls[0], before):
                continue
            stopped = _stopped(before, now, new, calls[0])
            earlier = self._expected(stopped, calls) or _replaced(stopped, pattern, calls, old, new)
            text = _quoted(calls[0].reply.text)
            worked = [call for call in distinct(old) if not call.is_refused]
            if earlier:
                yield DriftFinding(NEW_WORDING, f"the error that was {_example(earlier)} is now {text}", calls)
            elif is_lasting(len(worked), [call in calls for call in distinct(new)], 2 * SEVERAL):
                yield DriftFinding(NEW_REFUSAL, f"it used to work, and now every call is refused with {text}", calls)
            else:
                message = f"no recording has the refusal {text}. Its cause may be one that they never reached"
                yield DriftFinding(NEW_REFUSAL, message, calls, is_drift=False)

    def fixed_texts(
        self, old: Sequence[LoggedCall], new: Sequence[LoggedCall], *, is_write: bool
    ) -> Iterator[DriftFinding]:
        """Yields new wordings in one tool's successes: in a reply that is a text, or in a small object's message."""
        keys = {key for call in old if _is_small(call.value) for key in call.value}
        for key in (None, *sorted(keys)):

            def text_of(call: LoggedCall, key: str | None = key) -> str:
                return _text_at(call.value, key)

            before, now = self._groups(old, text_of), self._groups(new, text_of)
            fixed = {pattern: calls for pattern, calls in before.items() if _is_fixed(pattern, calls, is_write)}
            # Unless nine in ten recorded texts are fixed, a new one is probably just other data.
            if 10 * sum(map(len, fixed.values())) < 9 * sum(map(len, before.values())):
                continue
            for pattern, calls in now.items():
                if len(distinct(calls)) < 2 or _is_recorded(pattern, calls[0], before):
                    continue
                if earlier := _replaced(_stopped(fixed, now, new, calls[0]), pattern, calls, old, new):
                    subject = "the reply" if key is None else f'the text in "{key}"'
                    message = f"{subject} that was {_example(earlier, key)} is now {_quoted(text_of(calls[0]))}"
                    yield DriftFinding(NEW_WORDING, message, calls)

    def _groups(self, calls: Sequence[LoggedCall], text_of: Callable[[LoggedCall], str]) -> Groups:
        groups: Groups = defaultdict(list)
        for call in calls:
            if text := text_of(call):
                groups[self.pattern(text, call)].append(call)
        return dict(groups)

    def _expected(self, stopped: Groups, calls: Sequence[LoggedCall]) -> list[LoggedCall]:
        """Returns the calls of the stopped refusal that the world predicted for most of these calls, if any."""
        answered = [(call.computed, call) for call in calls if call.computed]
        patterns = [self.pattern(reply.text, call) for reply, call in answered if failed(reply)]
        return next((stopped[pattern] for pattern in stopped if 2 * patterns.count(pattern) > len(answered)), [])


def _refusal_text(call: LoggedCall) -> str:
    return call.reply.text if call.is_refused else ""


def _is_recorded(pattern: str, call: LoggedCall, before: Groups) -> bool:
    return pattern in before or any(
        _differ_in_values(earlier, calls[0], pattern, call) for earlier, calls in before.items()
    )


def _differ_in_values(earlier: str, earlier_call: LoggedCall, pattern: str, call: LoggedCall) -> bool:
    """Whether the texts differ only where one has a blank, or where each quotes a part of its call."""
    old, new = earlier.split(), pattern.split()
    old_given = {*_WORD.findall(earlier_call.request), "*"}
    new_given = {*_WORD.findall(call.request), "*"}
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        was, now = old[start:end], new[new_start:new_end]
        fills_blank = ["*"] in (was, now) and max(len(was), len(now)) <= _WORDS_OF_A_VALUE
        is_quoted = old_given.issuperset(was) and new_given.issuperset(now)
        if change != "equal" and not (change == "replace" and (fills_blank or is_quoted)):
            return False
    return True


def _stopped(before: Groups, now: Groups, new: Sequence[LoggedCall], since: LoggedCall) -> Groups:
    """Returns the recorded texts that no new call has from `since` on."""
    later = set(new[new.index(since) :])
    return {pattern: calls for pattern, calls in before.items() if later.isdisjoint(now.get(pattern, ()))}


def _replaced(
    stopped: Groups, pattern: str, calls: list[LoggedCall], old: Sequence[LoggedCall], new: Sequence[LoggedCall]
) -> list[LoggedCall]:
    """Returns the calls of the recorded text that `pattern` replaces: one too common to have stopped by chance.

    One that reads alike, or that answered the same call, needs less evidence.
    """
    if all(call.is_exact for call in calls):
        return []
    later = len(distinct(new[new.index(calls[0]) :]))
    recorded = len(distinct(old))
    for earlier in sorted(stopped, key=lambda text: -_similarity(text, pattern)):
        if calls[0].is_refused and _have_other_causes(stopped[earlier], calls):
            continue
        chance = chance_all_among(len(distinct(stopped[earlier])), recorded, later)
        chance *= chance_all_among(len(distinct(calls)), later, recorded)
        is_same_call = not {call.request for call in calls}.isdisjoint(call.request for call in stopped[earlier])
        if chance <= (UNLIKELY if is_same_call or _similarity(earlier, pattern) >= _MIN_SIMILARITY else UNLIKELY**2):
            return stopped[earlier]
    return []


def _have_other_causes(earlier: Sequence[LoggedCall], calls: Sequence[LoggedCall]) -> bool:
    """Whether one refusal is always of a value that the episode had been shown, and the other never is."""
    before = {_familiar_arguments(call) for call in earlier}
    now = {_familiar_arguments(call) for call in calls}
    return before.isdisjoint(now) and frozenset() in before | now


def _familiar_arguments(call: LoggedCall) -> frozenset[str]:
    earlier = (turn.observation for turn in call.recording.turns[: call.position])
    shown = " ".join(reply.text for reply in earlier if not failed(reply))
    given = call.arguments.items()
    return frozenset(name for name, value in given if re.search(rf"(?<!\w){re.escape(str(value))}(?!\w)", shown))


def _similarity(first: str, second: str) -> float:
    first_words = re.findall(r"\w+", first.lower())
    second_words = re.findall(r"\w+", second.lower())
    return difflib.SequenceMatcher(None, first_words, second_words).ratio()


def _is_fixed(pattern: str, calls: Sequence[LoggedCall], is_write: bool) -> bool:
    """Whether a text is the tool's own wording. A read that gives it only to a few calls may be showing data."""
    has_words = len(re.findall(r"\w+", pattern)) > (0 if is_write else 1)
    requests = {call.request for call in calls}
    is_general = (is_write and len(pattern) <= _LONGEST) or len(requests) >= _REPLIES_OF_A_FIXED_TEXT
    return has_words and is_general and len(distinct(calls)) >= SEVERAL


def _is_small(value: Json) -> bool:
    return isinstance(value, dict) and len(value) <= _FIELDS_BESIDE_A_MESSAGE


def _text_at(value: Json, key: str | None) -> str:
    if key is None:
        return value if isinstance(value, str) else ""
    text = value.get(key) if isinstance(value, dict) else None
    return text if isinstance(text, str) and not short_values([text]) else ""


def _example(calls: Sequence[LoggedCall], key: str | None = None) -> str:
    shown = next((call for call in calls if not call.is_sealed), None)
    if shown is None:
        return "recorded in a sealed task"
    return _quoted(shown.reply.text if key is None else shown.value[key])


def _quoted(text: str) -> str:
    return f"`{shortened(' '.join(text.split()), _LONGEST)}`"
