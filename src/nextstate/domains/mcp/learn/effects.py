"""Which tools read and which write, from what their calls did and never from their names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.core.values import canonical, is_number, leaves
from nextstate.domains.mcp.learn.blame import Interval, blame, repeats, reply_identity
from nextstate.domains.mcp.learn.places import RecordPath
from nextstate.domains.mcp.learn.reads import (
    LONGEST_ACKNOWLEDGEMENT,
    cleared_by_looks,
    evidence_in_replies,
    news_in,
    shows_records_as_they_were,
)
from nextstate.domains.mcp.learn.samples import distinct
from nextstate.domains.mcp.learn.steps import RecordedCall, by_tool, looks_like_id
from nextstate.domains.mcp.spec import McpTool

_DONE = re.compile(
    r"\b(ok|okay|done|success\w*|sent|set|(creat|updat|delet|remov|add|sav|chang|cancell?|submitt|queu|schedul|stor"
    r"|mov|renam|clear|clos|writt|acknowledg|accept|appli)e[dn])\b",
    re.I,
)
_REPORTS_A_DEED = re.compile(r"(?!Matched|Returned|Retrieved|Listed|Fetched|Loaded)[A-Z][a-z]{2,}ed [^\n]{1,100}$")
_RARELY = 0.05


class KnownEffects(NamedTuple):
    """Tools that other evidence shows to write, or to read."""

    writes: set[str]
    reads: set[str]


def declared_effect(tool: McpTool) -> bool | None:
    """Whether MCP's annotations say that the tool writes."""
    hints = tool.annotations or {}
    read_only = hints.get("readOnlyHint")
    return not read_only if isinstance(read_only, bool) else True if hints.get("destructiveHint") else None


def find_writes(
    tools: dict[str, McpTool], recordings: list[list[RecordedCall]], groups: list[list[RecordPath]], found: KnownEffects
) -> tuple[set[str], set[str]]:
    """The writes, and those of them that may yet be shown to be reads. Sets `volatile` on tools along the way."""
    worked = by_tool(step for steps in recordings for step in steps if step.ok)
    keys = {
        str(record[p.key[0]])
        for g in groups
        for p in g
        if len(p.key) == 1 and len(p.fields) > 2
        for _, record in p.shown
    }
    shows_records = {p.tool for group in groups for p in group if p.key and len(p.fields) > 2}
    writes = found.writes | {
        name
        for name in tools
        if not worked[name] or _acknowledges(worked[name], keys, has_records=name in shows_records)
    }
    writes |= {place.tool for group in groups for place in group if _stores_arguments(place, group)}
    writes |= {name for name, steps in worked.items() if name not in shows_records and _moves_an_amount(steps, keys)}
    declared = {name: effect for name, tool in tools.items() if (effect := declared_effect(tool)) is not None}

    def settled(names: set[str]) -> set[str]:
        return {name for name in tools if declared.get(name, name in names)}

    writes |= {place.tool for group in groups for place in group if _changes_the_only_record(place, group)}
    writes |= {group[0].tool for group in groups if len(group) == 1 and _gives_a_receipt(group[0], recordings)}
    whole = {p.tool for group in groups for p in group if shows_records_as_they_were(p, group, recordings)}
    evidence = {name: evidence_in_replies(worked[name], recordings, keys) for name in tools.keys() - whole - writes}
    writes = settled(writes | {name for name, own in evidence.items() if own == "none"})
    # A write, too, may answer with its record.
    doubtful = {name for name, own in evidence.items() if own == "weak" or name in shows_records} - declared.keys()
    unproven = doubtful - found.reads - cleared_by_looks(doubtful, recordings, writes)
    writes |= unproven
    writes = settled(writes | {tool for group in groups for tool in _changing(group, recordings, writes)})
    return settled(writes | _behind_changed_replies(tools, recordings, writes, set(declared))), unproven


def _acknowledges(steps: list[RecordedCall], keys: set[str], *, has_records: bool) -> bool:
    """A reply that tells the agent nothing new was not what the call was for."""
    if not has_records and 3 * sum(bool(_REPORTS_A_DEED.match(s.observation.text)) for s in steps) > len(steps):
        return True
    news = [news_in(step) for step in steps]
    if max(map(len, news)) > LONGEST_ACKNOWLEDGEMENT or all(step.reply == [] for step in steps):
        return False
    constant = set.intersection(*map(set, news))
    varying = [word for words in news for word in words if word not in constant]
    calls = len({canonical(step.args) for step in steps})
    says_done = all(not step.observation.text or _DONE.search(step.observation.text) for step in steps)
    if has_records and not steps[0].args:
        return False
    if not varying:
        return calls >= 3 or (says_done and not has_records)
    is_fresh_id = all(any(map(str.isdigit, word)) and len(word) >= 4 and word not in keys for word in varying)
    names_an_id = all(
        isinstance(s.reply, dict) and len(s.reply) < 3 and any(map(looks_like_id, s.reply)) for s in steps
    )
    is_verdict = all(word in ("True", "False") for word in varying) and not constant
    return not has_records and ((is_fresh_id and (says_done or names_an_id)) or (is_verdict and says_done))


def _changes_the_only_record(place: RecordPath, group: list[RecordPath]) -> bool:
    """It takes arguments, and answers with what another tool shows without any, such as a cart."""
    has_reader = any(not step.args for other in group if other.tool != place.tool for step, _ in other.shown)
    return not place.key and has_reader and all(step.args for step, _ in place.shown)


def _gives_a_receipt(place: RecordPath, recordings: list[list[RecordedCall]]) -> bool:
    """Each reply is a record with an id of its own, which no other call or reply of the recording has."""
    if place.many or len(place.key) != 1 or distinct(place.key_of(r) for _, r in place.shown) < len(place.shown):
        return False

    def is_known_elsewhere(step: RecordedCall, key: Json) -> bool:
        others = [other.reply for other in recordings[step.recording] if other is not step]
        return key in leaves([others, [other.args for other in recordings[step.recording]]])

    return all(step.args and not is_known_elsewhere(step, record[place.key[0]]) for step, record in place.shown)


def _moves_an_amount(steps: list[RecordedCall], keys: set[str]) -> bool:
    """The call names a record and an amount, and gets little back. To take that for a read would risk stale state."""

    def does(step: RecordedCall) -> bool:
        named = any(
            str(value) in keys and (isinstance(value, str) or looks_like_id(n)) for n, value in step.args.items()
        )
        amount = any(is_number(value) and not looks_like_id(name) for name, value in step.args.items())
        return named and amount and not isinstance(step.reply, list) and len(news_in(step)) <= 4

    return 2 * sum(map(does, steps)) > len(steps)


def _stores_arguments(place: RecordPath, group: list[RecordPath]) -> bool:
    """The call names a record and gives it values, where another tool shows it for its key alone."""

    def extra(step: RecordedCall, record: dict[str, Json]) -> list[Json]:
        key = [record[name] for name in place.key]
        return [value for value in step.args.values() if value not in key]

    if place.many or not any(other.many or not extra(*other.shown[0]) for other in group if other.tool != place.tool):
        return False
    return all(
        all(record[name] in step.args.values() for name in place.key)
        and any(isinstance(leaf, str | int | float) and leaf in leaves(record) for leaf in leaves(extra(step, record)))
        for step, record in place.shown
    )


def _changing(group: list[RecordPath], recordings: list[list[RecordedCall]], writes: set[str]) -> Iterator[str]:
    """Tools whose own reply shows a record unlike its last sighting, with no known write in between."""
    sightings: dict[tuple[int, str], list[tuple[RecordedCall, RecordPath, dict[str, Json]]]] = defaultdict(list)
    for place in group:
        for step, record in place.shown if place.key else ():
            sightings[step.recording, place.key_of(record)].append((step, place, record))
    differed: dict[str, list[bool]] = defaultdict(list)
    for seen in sightings.values():
        seen.sort(key=lambda sighting: sighting[0].turn)
        for (earlier, _, old), (step, place, new) in pairwise(seen):
            between = recordings[step.recording][earlier.turn + 1 : step.turn]
            key = [new[name] for name in place.key]
            disturbed = any(o.ok and (o.tool in writes or key[0] in leaves(o.args)) for o in between)
            if not place.many and not disturbed and key[0] in leaves(step.args) and earlier.tool != step.tool:
                differed[step.tool].append(any(old[name] != value for name, value in new.items() if name in old))
    return (tool for tool, outcomes in differed.items() if sum(outcomes) > len(outcomes) / 2)


def _behind_changed_replies(
    tools: dict[str, McpTool], recordings: list[list[RecordedCall]], writes: set[str], declared: set[str]
) -> set[str]:
    """Where a repeated call was answered differently with no known write in between, something wrote."""
    intervals: list[Interval[tuple[str, bool]]] = []
    for earlier, step, between in repeats(recordings):
        if step.tool in writes or any(other.tool in writes for other in between):
            continue
        changed = reply_identity(earlier) != reply_identity(step)
        if earlier.reply != step.reply and not changed:
            tools[step.tool].volatile = True
        # Each suspect is a tool and whether it wrote. A call that worked and now fails may have used
        # something up itself. One that merely answers differently may just be volatile.
        suspects = {(other.tool, True) for other in between if other.tool not in declared}
        intervals.append(Interval(changed, frozenset({*suspects, (step.tool, earlier.ok and not step.ok)})))
    guilty = blame(intervals, lambda suspect: 1.0 if suspect[1] else 0.9)
    for (name, wrote), share in guilty.items():
        tools[name].volatile |= not wrote
        tools[name].unreliable |= not wrote and share > _RARELY
    return {name for name, wrote in guilty if wrote}
