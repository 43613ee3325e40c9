"""Evidence in the recordings that a tool only reads. Without any, it may write."""

import math
import re
from collections import Counter, defaultdict
from typing import Literal

from nextstate.core.times import is_date
from nextstate.core.types import Json
from nextstate.core.values import canonical, is_number, leaves
from nextstate.domains.mcp.learn.blame import Interval, blame, repeats, reply_identity
from nextstate.domains.mcp.learn.places import RecordPath
from nextstate.domains.mcp.learn.queries import SIZE_NAME
from nextstate.domains.mcp.learn.samples import distinct
from nextstate.domains.mcp.learn.steps import RecordedCall, looks_like_id

_WORD = re.compile(r"[\w#@-]+(?:\.\w+)*")
_VERDICT = re.compile(r"success\w*|already|ok|done", re.I)
LONGEST_ACKNOWLEDGEMENT = 20
"""In words."""
LOOKS_TO_CLEAR_A_TOOL = 6
_FEW_WORDS = 6
_MANY_REPLIES = 8
_MOST_CALLS = 100


def news_in(step: RecordedCall) -> list[str]:
    """The words of a reply that the call did not supply."""
    given = {word for leaf in leaves(step.args) for word in _WORD.findall(str(leaf))}
    return [
        word
        for leaf in leaves(step.reply)
        if not is_date(leaf)
        for word in _WORD.findall(str(leaf))
        if word not in given
    ]


def shows_records_as_they_were(
    place: RecordPath, group: list[RecordPath], recordings: list[list[RecordedCall]]
) -> bool:
    """A list of records, or one that is as another tool last showed it. Where no other tool does, any record."""
    sightings: dict[str, list[tuple[RecordedCall, dict[str, Json]]]] = defaultdict(list)
    for other in group:
        for step, record in other.shown if other.tool != place.tool else ():
            sightings[place.key_of(record)].append((step, record))
    if not place.key or place.many or not sightings:
        return bool(place.key)
    if len(place.fields) < len(group[0].fields) / 2:
        return False  # A write's acknowledgement, too, may quote a field or two.
    agreements = []
    for step, record in place.shown[:_MOST_CALLS]:
        if old := _as_it_was(record[place.key[0]], step, sightings[place.key_of(record)], recordings):
            agreements.append(all(record.get(name, value) == value for name, value in old.items()))
    if agreements:
        return 2 * sum(agreements) > len(agreements)
    # Agents look at records more often than they change them.
    return len(place.shown) >= max(len(other.shown) for other in group if not other.many)


def _as_it_was(
    key: Json,
    step: RecordedCall,
    sightings: list[tuple[RecordedCall, dict[str, Json]]],
    recordings: list[list[RecordedCall]],
) -> dict[str, Json] | None:
    """As this recording showed it since a call last named it, or else as another found it."""

    def last_named(before: RecordedCall) -> int:
        earlier = recordings[before.recording][: before.turn]
        return max((other.turn for other in earlier if other.ok and key in leaves(other.args)), default=-1)

    since = last_named(step)
    for seen, record in sightings:
        if seen.recording == step.recording and since <= seen.turn < step.turn:
            return record
    untouched = (r for seen, r in sightings[:_MOST_CALLS] if last_named(seen) < 0 and key not in leaves(seen.args))
    return next(untouched, None) if since < 0 else None


def evidence_in_replies(
    steps: list[RecordedCall], recordings: list[list[RecordedCall]], keys: set[str]
) -> Literal["none", "weak", "strong"]:
    """An agent reads to learn something. So a read's replies vary, and bring what the episode had not yet seen."""
    news = [news_in(step) for step in steps]
    if not any(step.args for step in steps):
        if distinct(news) > 1 or len(news[0]) > _FEW_WORDS or len([*leaves(steps[0].reply)]) > 1:
            return "strong"
        return "weak" if is_number(steps[0].reply) else "none"
    if max(map(len, news)) > LONGEST_ACKNOWLEDGEMENT or _reads_back(steps, recordings):
        return "strong"
    telling = _telling_replies(steps[:_MOST_CALLS], recordings)
    if not telling:
        return "none"
    may_be_a_balance = _takes_an_amount(steps) and all(any(word[0].isdigit() for word in words) for words in telling)
    if distinct(telling) > 3 and max(map(len, telling)) > 2 and not may_be_a_balance:
        return "strong"
    if all(len(words) == 1 and words[0] in keys and not words[0].isdecimal() for words in news):
        return "strong"  # It finds the key of a record.
    if distinct(telling) >= _short_replies_needed(steps, keys):
        return "strong"
    # Whether it worked is all that these replies differ in, and that is what a write says.
    varying = set().union(*news) - set.intersection(*map(set, news))
    is_a_verdict = varying <= {"True", "False"} or any(_VERDICT.fullmatch(word) for word in varying)
    return "none" if is_a_verdict else "weak"


def _telling_replies(steps: list[RecordedCall], recordings: list[list[RecordedCall]]) -> list[list[str]]:
    """The news of those replies that have a word which is not in all of them, nor in an earlier reply."""
    news = [news_in(step) for step in steps]
    constant = set.intersection(*map(set, news)) if distinct(step.args for step in steps) > 1 else set()
    telling = []
    for step, words in zip(steps, news, strict=True):
        earlier = " ".join(other.observation.text for other in recordings[step.recording][: step.turn])
        if set(words) - constant - set(_WORD.findall(earlier)):
            telling.append(words)
    return telling


def _takes_an_amount(steps: list[RecordedCall]) -> bool:
    numbers = {name for step in steps for name, value in step.args.items() if is_number(value)}
    return any(not looks_like_id(name) and not SIZE_NAME.search(name) for name in numbers)


def _short_replies_needed(steps: list[RecordedCall], keys: set[str]) -> float:
    """No number is enough for a call that takes an amount. Two are for a figure from arguments that name nothing."""
    if _takes_an_amount(steps):
        return math.inf
    arguments = [pair for step in steps for pair in step.args.items()]
    names_a_record = any(looks_like_id(name) or str(value) in keys for name, value in arguments)
    return 2 if not names_a_record and all(isinstance(step.reply, float) for step in steps) else _MANY_REPLIES


def _reads_back(steps: list[RecordedCall], recordings: list[list[RecordedCall]]) -> bool:
    """Its replies are mostly texts that another tool was given."""

    def does(step: RecordedCall) -> bool:
        given = [other.args for other in recordings[step.recording][: step.turn] if other.tool != step.tool]
        return isinstance(step.reply, str) and step.reply in leaves(given) and step.reply not in leaves(step.args)

    return 2 * sum(map(does, steps)) > len(steps)


def cleared_by_looks(doubtful: set[str], recordings: list[list[RecordedCall]], writes: set[str]) -> set[str]:
    """The tools after which other calls were answered just as they are without them."""
    intervals = []
    usual: dict[tuple[str, str], set[str]] = defaultdict(set)
    later = []
    for steps in recordings:
        suspects: frozenset[str] = frozenset()
        for step in steps:
            if suspects:
                later.append((step, suspects))
            else:
                usual[step.tool, canonical(step.args)].add(reply_identity(step))
            suspects |= (doubtful | writes) & {step.tool} if step.ok else set()
    for step, suspects in later:
        if len(replies := usual.get((step.tool, canonical(step.args)), set())) == 1 and step.tool not in writes:
            changed = reply_identity(step) not in replies
            intervals += [] if changed and suspects & writes else [Interval(changed, suspects & doubtful)]
    for earlier, step, between in repeats(recordings):
        changed, tools = reply_identity(earlier) != reply_identity(step), {other.tool for other in between}
        if step.tool not in writes and not (changed and tools & writes):
            intervals.append(Interval(changed, frozenset(doubtful & tools)))
    harmless = Counter(tool for interval in intervals if not interval.changed for tool in interval.suspects)
    return {tool for tool, looks in harmless.items() if looks >= LOOKS_TO_CLEAR_A_TOOL} - blame(intervals).keys()
