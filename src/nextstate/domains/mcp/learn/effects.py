"""Decides which tools read and which write, from what their calls did and never from their names.

Taking a write for a read would leave stale state behind, so a tool may write until there is evidence that it reads.
"""

import math
import re
from collections import Counter, defaultdict
from itertools import pairwise
from typing import Literal, NamedTuple

from nextstate.core.times import is_date
from nextstate.core.types import Json
from nextstate.core.values import is_number, leaves
from nextstate.domains.mcp.learn.record_paths import PathGroup, RecordPath, ShownRecord
from nextstate.domains.mcp.learn.recorded_calls import (
    Interval,
    RecordedCall,
    Recordings,
    blame,
    by_tool,
    count_distinct,
    looks_like_id,
    looks_like_page_size,
    masked_reply,
    repeats,
    repeats_after_writes,
)
from nextstate.domains.mcp.spec import McpTool

_DONE = re.compile(
    r"\b(ok|okay|done|success\w*|sent|set|(creat|updat|delet|remov|add|sav|chang|cancell?|submitt|queu|schedul|stor"
    r"|mov|renam|clear|clos|writt|acknowledg|accept|appli)e[dn])\b",
    re.I,
)
_REPORTS_AN_ACTION = re.compile(r"(?!Matched|Returned|Retrieved|Listed|Fetched|Loaded)[A-Z][a-z]{2,}ed [^\n]{1,100}$")
_WORD = re.compile(r"[\w#@-]+(?:\.\w+)*")
_VERDICT = re.compile(r"success\w*|already|ok|done", re.I)
OBSERVATIONS_TO_PROVE_A_READ = 6
_MAX_ACKNOWLEDGEMENT_WORDS = 20
_FEW_WORDS = 6
_MANY_REPLIES = 8
_MAX_CALLS = 100
_UNRELIABLE_SHARE = 0.05


class KnownEffects(NamedTuple):
    """Tools that other evidence shows to write, or to read."""

    writes: set[str]
    reads: set[str]


def is_declared_write(tool: McpTool) -> bool | None:
    """Whether MCP's annotations say that the tool writes. Returns None if they say nothing."""
    hints = tool.annotations or {}
    read_only = hints.get("readOnlyHint")
    if isinstance(read_only, bool):
        return not read_only
    return True if hints.get("destructiveHint") else None


def find_writes(
    tools: dict[str, McpTool], recordings: Recordings, groups: list[PathGroup], known: KnownEffects
) -> tuple[set[str], set[str]]:
    """Returns the writes, and those of them that may yet prove to be reads. Also marks tools as `volatile`."""
    worked = by_tool(call for calls in recordings for call in calls if call.ok)
    keyed_paths = [path for group in groups for path in group if path.key and len(path.fields) > 2]
    keys = {str(record[path.key[0]]) for path in keyed_paths if len(path.key) == 1 for _, record in path.shown}
    shows_records = {path.tool for path in keyed_paths}
    declared = {name for name, tool in tools.items() if is_declared_write(tool) is not None}
    declared_writes = {name for name in declared if is_declared_write(tools[name])}

    def as_declared(names: set[str]) -> set[str]:
        return (names - declared) | declared_writes

    writes = set(known.writes)
    for name in tools:
        has_records = name in shows_records
        if not worked[name] or _only_acknowledges(worked[name], keys, has_records=has_records):
            writes.add(name)
        if not has_records and _moves_an_amount(worked[name], keys):
            writes.add(name)
    for group in groups:
        writes |= {path.tool for path in group if _stores_arguments(path, group) or _changes_a_singleton(path, group)}
        if len(group) == 1 and _gives_a_receipt(group[0], recordings):
            writes.add(group[0].tool)

    readers = {path.tool for group in groups for path in group if _shows_unchanged_records(path, group, recordings)}
    evidence = {name: _evidence_of_reading(worked[name], recordings, keys) for name in tools.keys() - readers - writes}
    writes = as_declared(writes | {name for name in evidence if evidence[name] == "none"})
    # Showing a record does not prove a read, since a write may answer with the record that it changed.
    doubtful = {name for name in evidence if evidence[name] == "weak" or name in shows_records} - declared
    unproven = doubtful - known.reads - _never_changed_later_replies(doubtful, recordings, writes)
    writes |= unproven

    changers = {tool for group in groups for tool in _tools_showing_changed_records(group, recordings, writes)}
    writes = as_declared(writes | changers)
    writes = as_declared(writes | _tools_behind_changed_replies(tools, recordings, writes, declared))
    return writes, unproven


def _new_words(call: RecordedCall) -> list[str]:
    """Returns the words of a reply that the call did not supply, without dates."""
    given = {word for leaf in leaves(call.args) for word in _WORD.findall(str(leaf))}
    texts = [str(leaf) for leaf in leaves(call.reply) if not is_date(leaf)]
    return [word for text in texts for word in _WORD.findall(text) if word not in given]


# Evidence that a tool writes


def _only_acknowledges(calls: list[RecordedCall], keys: set[str], *, has_records: bool) -> bool:
    """Whether the replies tell the agent so little that the calls must have been made for their effect."""
    reports = sum(bool(_REPORTS_AN_ACTION.match(call.observation.text)) for call in calls)
    if not has_records and 3 * reports > len(calls):
        return True
    new_words = [_new_words(call) for call in calls]
    if max(map(len, new_words)) > _MAX_ACKNOWLEDGEMENT_WORDS or all(call.reply == [] for call in calls):
        return False
    if has_records and not calls[0].args:
        return False
    constant = set.intersection(*map(set, new_words))
    varying = [word for words in new_words for word in words if word not in constant]
    says_done = all(not call.observation.text or _DONE.search(call.observation.text) for call in calls)
    if not varying:
        return count_distinct(call.args for call in calls) >= 3 or (says_done and not has_records)
    is_fresh_id = all(any(map(str.isdigit, word)) and len(word) >= 4 and word not in keys for word in varying)
    names_an_id = all(
        isinstance(call.reply, dict) and len(call.reply) < 3 and any(map(looks_like_id, call.reply)) for call in calls
    )
    is_verdict = all(word in ("True", "False") for word in varying) and not constant
    return not has_records and ((is_fresh_id and (says_done or names_an_id)) or (is_verdict and says_done))


def _changes_a_singleton(path: RecordPath, group: PathGroup) -> bool:
    """Whether the tool takes arguments, and answers with what another tool shows without any, such as a cart."""
    has_reader = any(not call.args for other in group if other.tool != path.tool for call, _ in other.shown)
    return not path.key and has_reader and all(call.args for call, _ in path.shown)


def _gives_a_receipt(path: RecordPath, recordings: Recordings) -> bool:
    """Whether each reply is a record with an id of its own, which no other call or reply of the recording has."""
    if path.many or len(path.key) != 1 or len({path.key_of(record) for _, record in path.shown}) < len(path.shown):
        return False

    def is_known_elsewhere(call: RecordedCall, key: Json) -> bool:
        other_replies = [other.reply for other in recordings[call.recording] if other is not call]
        arguments = [other.args for other in recordings[call.recording]]
        return key in leaves([other_replies, arguments])

    return all(call.args and not is_known_elsewhere(call, record[path.key[0]]) for call, record in path.shown)


def _moves_an_amount(calls: list[RecordedCall], keys: set[str]) -> bool:
    """Whether most calls name a record and an amount, and get little back."""

    def moves(call: RecordedCall) -> bool:
        arguments = call.args.items()
        has_key = any(str(value) in keys and (isinstance(value, str) or looks_like_id(n)) for n, value in arguments)
        has_amount = any(is_number(value) and not looks_like_id(name) for name, value in arguments)
        return has_key and has_amount and not isinstance(call.reply, list) and len(_new_words(call)) <= 4

    return 2 * sum(map(moves, calls)) > len(calls)


def _stores_arguments(path: RecordPath, group: PathGroup) -> bool:
    """Whether each call names a record and gives it values, while another tool shows it for its key alone."""

    def other_arguments(call: RecordedCall, record: dict[str, Json]) -> list[Json]:
        key = [record[name] for name in path.key]
        return [value for value in call.args.values() if value not in key]

    def stores(call: RecordedCall, record: dict[str, Json]) -> bool:
        if not all(record[name] in call.args.values() for name in path.key):
            return False
        given = leaves(other_arguments(call, record))
        return any(isinstance(leaf, str | int | float) and leaf in leaves(record) for leaf in given)

    if path.many:
        return False
    has_reader = any(other.many or not other_arguments(*other.shown[0]) for other in group if other.tool != path.tool)
    return has_reader and all(stores(call, record) for call, record in path.shown)


def _tools_showing_changed_records(group: PathGroup, recordings: Recordings, writes: set[str]) -> set[str]:
    """Returns the tools that mostly show a record changed since another tool showed it, with no write in between."""
    if not group[0].key:
        return set()
    histories: dict[tuple[int, str], list[tuple[RecordedCall, RecordPath, dict[str, Json]]]] = defaultdict(list)
    for path in group:
        for call, record in path.shown:
            histories[call.recording, path.key_of(record)].append((call, path, record))
    differed: dict[str, list[bool]] = defaultdict(list)
    for history in histories.values():
        history.sort(key=lambda entry: entry[0].turn)
        for (earlier, _, old), (call, path, new) in pairwise(history):
            between = recordings[call.recording][earlier.turn + 1 : call.turn]
            key = new[path.key[0]]
            is_disturbed = any(other.ok and (other.tool in writes or key in leaves(other.args)) for other in between)
            if not path.many and not is_disturbed and key in leaves(call.args) and earlier.tool != call.tool:
                differed[call.tool].append(any(old[name] != value for name, value in new.items() if name in old))
    return {tool for tool, verdicts in differed.items() if sum(verdicts) > len(verdicts) / 2}


def _tools_behind_changed_replies(
    tools: dict[str, McpTool], recordings: Recordings, writes: set[str], declared: set[str]
) -> set[str]:
    """Returns the tools that must have written, since a repeated call got a new reply with no known write in between.

    Where the repeated tool is the likelier cause, it is marked as `volatile` instead.
    """
    intervals: list[Interval[tuple[str, bool]]] = []
    for earlier, call, between in repeats(recordings):
        if call.tool in writes or any(other.tool in writes for other in between):
            continue
        changed = masked_reply(earlier) != masked_reply(call)
        if earlier.reply != call.reply and not changed:
            tools[call.tool].volatile = True
        # Each suspect is a tool and whether it wrote. A call that worked and now fails may have used
        # something up itself. One that merely answers differently may just be volatile.
        suspects = {(other.tool, True) for other in between if other.tool not in declared}
        suspects.add((call.tool, earlier.ok and not call.ok))
        intervals.append(Interval(changed, frozenset(suspects)))
    found = set()
    for (name, wrote), share in blame(intervals, lambda suspect: 1.0 if suspect[1] else 0.9).items():
        if wrote:
            found.add(name)
        else:
            tools[name].volatile = True
            tools[name].unreliable |= share > _UNRELIABLE_SHARE
    return found


# Evidence that a tool reads


def _shows_unchanged_records(path: RecordPath, group: PathGroup, recordings: Recordings) -> bool:
    """Whether the path shows a list, records that no other tool shows, or records as another tool last showed them."""
    shown_by_others: dict[str, list[ShownRecord]] = defaultdict(list)
    for other in group:
        if other.tool != path.tool:
            for call, record in other.shown:
                shown_by_others[path.key_of(record)].append((call, record))
    if not path.key or path.many or not shown_by_others:
        return bool(path.key)
    if len(path.fields) < len(group[0].fields) / 2:
        return False  # A write's acknowledgement, too, may quote a field or two.
    agreements = []
    for call, record in path.shown[:_MAX_CALLS]:
        if old := _record_before(call, record[path.key[0]], shown_by_others[path.key_of(record)], recordings):
            agreements.append(all(record.get(name, value) == value for name, value in old.items()))
    if agreements:
        return 2 * sum(agreements) > len(agreements)
    # Agents read records more often than they change them.
    return len(path.shown) >= max(len(other.shown) for other in group if not other.many)


def _record_before(
    call: RecordedCall, key: Json, shown: list[ShownRecord], recordings: Recordings
) -> dict[str, Json] | None:
    """Returns the record as it was before the call, if that is known.

    It is known if this recording showed it after the last call that named it. If no call has named it yet, any
    recording that showed it before naming it will do.
    """

    def last_named(before: RecordedCall) -> int:
        earlier = recordings[before.recording][: before.turn]
        return max((other.turn for other in earlier if other.ok and key in leaves(other.args)), default=-1)

    since = last_named(call)
    for other, record in shown:
        if other.recording == call.recording and since <= other.turn < call.turn:
            return record
    if since < 0:
        for other, record in shown[:_MAX_CALLS]:
            if last_named(other) < 0 and key not in leaves(other.args):
                return record
    return None


def _evidence_of_reading(
    calls: list[RecordedCall], recordings: Recordings, keys: set[str]
) -> Literal["none", "weak", "strong"]:
    """Judges one tool's replies. An agent reads to learn something, so a read's replies vary and bring new words."""
    new_words = [_new_words(call) for call in calls]
    if not any(call.args for call in calls):
        if count_distinct(new_words) > 1 or len(new_words[0]) > _FEW_WORDS or len([*leaves(calls[0].reply)]) > 1:
            return "strong"
        return "weak" if is_number(calls[0].reply) else "none"
    if max(map(len, new_words)) > _MAX_ACKNOWLEDGEMENT_WORDS or _reads_back_texts(calls, recordings):
        return "strong"
    informative = _informative_replies(calls[:_MAX_CALLS], recordings)
    if not informative:
        return "none"
    all_have_numbers = all(any(word[0].isdigit() for word in words) for words in informative)
    may_be_a_balance = all_have_numbers and _takes_an_amount(calls)
    if count_distinct(informative) > 3 and max(map(len, informative)) > 2 and not may_be_a_balance:
        return "strong"
    if all(len(words) == 1 and words[0] in keys and not words[0].isdecimal() for words in new_words):
        return "strong"  # It finds the key of a record.
    if count_distinct(informative) >= _short_replies_needed(calls, keys):
        return "strong"
    # Replies that differ only in whether the call worked are a write's.
    varying = set().union(*new_words) - set.intersection(*map(set, new_words))
    is_a_verdict = varying <= {"True", "False"} or any(_VERDICT.fullmatch(word) for word in varying)
    return "none" if is_a_verdict else "weak"


def _informative_replies(calls: list[RecordedCall], recordings: Recordings) -> list[list[str]]:
    """Returns the new words of each reply that has a word which is not in all of them, nor in an earlier reply."""
    new_words = [_new_words(call) for call in calls]
    constant = set.intersection(*map(set, new_words)) if count_distinct(call.args for call in calls) > 1 else set()
    informative = []
    for call, words in zip(calls, new_words, strict=True):
        earlier = " ".join(other.observation.text for other in recordings[call.recording][: call.turn])
        if set(words) - constant - set(_WORD.findall(earlier)):
            informative.append(words)
    return informative


def _takes_an_amount(calls: list[RecordedCall]) -> bool:
    numbers = {name for call in calls for name, value in call.args.items() if is_number(value)}
    return any(not looks_like_id(name) and not looks_like_page_size(name) for name in numbers)


def _short_replies_needed(calls: list[RecordedCall], keys: set[str]) -> float:
    """Returns how many different short replies it takes to prove a read.

    A tool that takes an amount may be moving it, so no number is enough. Two are enough for a tool that works out a
    figure from arguments that name no record.
    """
    if _takes_an_amount(calls):
        return math.inf
    arguments = [pair for call in calls for pair in call.args.items()]
    names_a_record = any(looks_like_id(name) or str(value) in keys for name, value in arguments)
    return 2 if not names_a_record and all(isinstance(call.reply, float) for call in calls) else _MANY_REPLIES


def _reads_back_texts(calls: list[RecordedCall], recordings: Recordings) -> bool:
    """Whether the replies are mostly texts that another tool was given."""

    def reads_back(call: RecordedCall) -> bool:
        given = [other.args for other in recordings[call.recording][: call.turn] if other.tool != call.tool]
        return isinstance(call.reply, str) and call.reply in leaves(given) and call.reply not in leaves(call.args)

    return 2 * sum(map(reads_back, calls)) > len(calls)


def _never_changed_later_replies(doubtful: set[str], recordings: Recordings, writes: set[str]) -> set[str]:
    """Returns the doubtful tools after which enough other calls were answered just as they are without them."""
    comparisons = list(repeats_after_writes(recordings, doubtful | writes))
    for earlier, call, between in repeats(recordings):
        comparisons.append((call, masked_reply(earlier) != masked_reply(call), between))
    intervals = []
    for call, changed, between in comparisons:
        tools = {other.tool for other in between}
        if call.tool not in writes and not (changed and tools & writes):
            intervals.append(Interval(changed, frozenset(doubtful & tools)))
    harmless = Counter(tool for interval in intervals if not interval.changed for tool in interval.suspects)
    proven = {tool for tool, count in harmless.items() if count >= OBSERVATIONS_TO_PROVE_A_READ}
    return proven - blame(intervals).keys()
