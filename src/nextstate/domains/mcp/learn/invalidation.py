"""Learns what each write makes stale where no rule says how: fields of records, and other tools' recorded replies."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple, Self

from nextstate.domains.mcp.calls import names_in, subject_of
from nextstate.domains.mcp.commits import lists_in, shows_every_match
from nextstate.domains.mcp.learn.effects import OBSERVATIONS_TO_PROVE_A_READ, is_declared_write
from nextstate.domains.mcp.learn.recorded_calls import (
    Interval,
    RecordedCall,
    Recordings,
    blame,
    masked_reply,
    repeats,
    repeats_after_writes,
)
from nextstate.domains.mcp.learn.replay import Replay, ReplayedTurn, differences
from nextstate.domains.mcp.rules import unaccounted
from nextstate.domains.mcp.spec import Change, McpSpec, McpTool
from nextstate.rules.expressions import expression
from nextstate.rules.inspection import calls
from nextstate.state.collection import EXISTENCE
from nextstate.state.records import RecordTable

_OBSERVATIONS_TO_CLEAR_A_WRITE = 8
_OBSERVATIONS_TO_SPARE_A_READ = 4

FieldIntervals = dict[tuple[str, str], list[Interval[str]]]
"""For each collection and field: every time that it was seen again, whether it differed from the value that the rules
expected, and the tools that ran in between."""


def field_intervals(replay: Replay) -> FieldIntervals:
    intervals: FieldIntervals = defaultdict(list)
    for turns in replay.recordings:
        last_seen: dict[tuple[str, str, str], int] = {}
        for turn in turns:
            for collection, key, field, changed in _compare_with_expected(turn):
                since = last_seen.get((collection, key, field), -1) + 1
                suspects = frozenset(other.call.tool for other in turns[since : turn.call.turn + 1] if other.call.ok)
                intervals[collection, field].append(Interval(changed, suspects, turn))
            for seen in turn.seen:
                last_seen |= {(seen.collection, seen.key, field): turn.call.turn for field in seen.values}
    return intervals


def _compare_with_expected(turn: ReplayedTurn) -> Iterator[tuple[str, str, str, bool]]:
    """Yields the collection, key and name of each known field that the reply bears on, and whether it differs."""
    for seen in turn.seen:
        known = turn.expected.row(seen.collection, seen.key).known
        changed = differences(seen, turn.expected)
        yield from ((seen.collection, seen.key, field, field in changed) for field in seen.values if field in known)
    if not turn.call.ok or unaccounted(turn.scope):
        return
    for view, query, keys in lists_in(turn.scope.but(after=turn.expected), turn.call.reply):
        if shows_every_match(query, keys):
            listed = set(keys)
            for record in RecordTable(turn.expected, view.collection).known():
                if record.key not in listed and record.row.exists and query.accepts(record):
                    yield view.collection, record.key or "", EXISTENCE, True


def invalidate_changed_fields(spec: McpSpec, intervals: FieldIntervals) -> tuple[set[str], bool]:
    """Makes the writes behind each unexpected change forget the field, or marks it as volatile if no write is.

    Returns the reads that seem to be writes, and whether the spec changed.
    """

    def weight(name: str) -> float:
        tool = spec.tools[name]
        if tool.effect == "write":
            return 1.0
        return 0.4 if is_declared_write(tool) is None else 0.01

    hidden_writes = set()
    spec_changed = False
    for (collection_name, field), observed in intervals.items():
        collection = spec.collections[collection_name]
        for name, share in blame(observed, weight).items():
            tool = spec.tools[name]
            shows_it = any(view.collection == collection_name for view in tool.shows.values())
            if tool.effect == "write":
                spec_changed |= _invalidate(tool, collection_name, [field])
            elif (
                share > 0.5 and not shows_it and is_declared_write(tool) is None and _is_stable_without(name, observed)
            ):
                hidden_writes.add(name)
            elif field != EXISTENCE and field not in (*collection.volatile, *collection.key):
                collection.volatile.append(field)
                spec_changed = True
    return hidden_writes, spec_changed


def _is_stable_without(suspect: str, intervals: list[Interval[str]]) -> bool:
    changed = [interval.changed for interval in intervals if suspect not in interval.suspects]
    return 4 * sum(changed) <= len(changed)


def changed_nothing(name: str, tool: McpTool, intervals: FieldIntervals) -> bool:
    """Whether enough later replies showed the records as they were known before this tool ran."""
    after_it = [interval for observed in intervals.values() for interval in observed if name in interval.suspects]
    if tool.is_understood or tool.shows or any(interval.changed for interval in after_it):
        return False
    return len({interval.ended_by for interval in after_it}) >= OBSERVATIONS_TO_PROVE_A_READ


def invalidate_after_opaque_writes(replay: Replay, intervals: FieldIntervals) -> None:
    """Makes a write with no known effect forget every collection, except those often seen again after it."""
    spec = replay.spec
    for name, tool in spec.tools.items():
        if tool.effect != "write":
            continue
        successes = sum(turn.call.ok for turn in replay.by_tool[name])
        changes = list(tool.changes or [])
        on_records = [change for change in changes if not spec.collections[change.collection].opaque]
        is_opaque = not any(change.set or change.create or change.delete for change in on_records) and not tool.shows
        for collection_name, collection in spec.collections.items():
            if any(change.collection == collection_name and (change.set or change.delete) for change in changes):
                continue
            observed = intervals.get((collection_name, EXISTENCE), [])
            observations = len({interval.ended_by for interval in observed if name in interval.suspects})
            is_cleared = min(observations, successes) >= _OBSERVATIONS_TO_CLEAR_A_WRITE and (tool.arguments or changes)
            # An opaque collection holds one tool's replies, which may depend on any record. So every write is suspect.
            if collection.opaque or (is_opaque and not is_cleared):
                fields = [field for field in collection.everything() if field not in collection.key]
                _invalidate(tool, collection_name, fields)


def _invalidate(tool: McpTool, collection: str, fields: list[str]) -> bool:
    """Makes the tool forget these fields in the whole collection. Returns whether it did not already."""
    tool.changes = tool.changes or []
    change = next((other for other in tool.changes if other.collection == collection and other.record is None), None)
    if change is None:
        # It goes first, so that what the write is known to set is not forgotten.
        change = Change(collection=collection)
        tool.changes.insert(0, change)
    added = [field for field in fields if field not in change.forget]
    change.forget = change.forget + added
    for other in tool.changes:
        if other.collection == collection and not other.create:
            other.set = {field: source for field, source in other.set.items() if field not in added}
    return bool(added)


# Recorded replies, which answer the calls that no rule answers


def learn_spared_replies(spec: McpSpec, recordings: Recordings) -> None:
    """Fills in each write's `spares` and `spares_unless_linked`: the tools whose replies stay valid after it."""
    writers = {name: tool for name, tool in spec.tools.items() if tool.effect == "write"}
    # Each suspect is a write, and whether it was linked: whether it mentioned something that the later call names.
    intervals: dict[str, list[Interval[tuple[str, bool]]]] = defaultdict(list)
    for call, changed, writes in _repeated_calls(recordings, set(writers)):
        subject = subject_of(spec.tools[call.tool], call.args)
        suspects = frozenset(
            (write.tool, not subject.isdisjoint(names_in(write.args, write.reply))) for write in writes
        )
        intervals[call.tool].append(Interval(changed, suspects))
    for name, tool in spec.tools.items():
        dependencies = _Dependencies.of(tool, spec)
        blamed = blame(intervals[name], lambda suspect: 2.0 if suspect[1] else 1.0)
        harmless = Counter(s for interval in intervals[name] if not interval.changed for s in interval.suspects)
        for writer_name, writer in writers.items():
            linked, unlinked = (writer_name, True), (writer_name, False)
            if not (writer.is_understood or writer.shows) or unlinked in blamed:
                continue
            is_separate = _written_collections(writer).isdisjoint(dependencies.collections)
            spares_when_linked = linked not in blamed and harmless[linked] >= _OBSERVATIONS_TO_SPARE_A_READ
            spares_when_unlinked = harmless[unlinked] >= _OBSERVATIONS_TO_SPARE_A_READ
            if is_separate and spares_when_linked and tool.effect == "read":
                writer.spares = [*writer.spares, name]
            elif _keeps_to_its_records(writer, dependencies) or (is_separate and spares_when_unlinked):
                writer.spares_unless_linked = [*writer.spares_unless_linked, name]


def _repeated_calls(
    recordings: Recordings, writes: set[str]
) -> Iterator[tuple[RecordedCall, bool, list[RecordedCall]]]:
    """Yields each call that was seen before in any recording, whether its reply differs, and the writes since."""
    for earlier, call, between in repeats(recordings):
        if call.tool not in writes:
            changed = masked_reply(earlier) != masked_reply(call)
            yield call, changed, [other for other in between if other.tool in writes]
    yield from repeats_after_writes(recordings, writes)


def _written_collections(writer: McpTool) -> set[str]:
    return {change.collection for change in writer.changes or []}


class _Dependencies(NamedTuple):
    """What a tool's reply depends on."""

    collections: set[str]
    scanned: set[str]
    """The collections of which it uses more than the records that its arguments name."""
    is_by_key: bool
    """It finds its records by key, and a rule explains its reply. Any other reply may depend on anything."""

    @classmethod
    def of(cls, tool: McpTool, spec: McpSpec) -> Self:
        in_records = {name for source in tool.records.values() for name in expression(source).names}
        other_sources = [source for location, source in tool.sources() if source and location[0] != "records"]
        in_rules = {name for source in other_sources for name in expression(source).names}
        shown = {view.collection for view in tool.shows.values()}
        listed = {view.collection for view in tool.shows.values() if view.many}
        collections = ((in_records | in_rules) & spec.collections.keys()) | shown
        scanned = in_rules | (collections - in_records) | listed
        if tool.creates:
            scanned.add(tool.creates.collection)
        searches = any(calls(source, "find") for source in tool.records.values())
        return cls(collections, scanned, bool(tool.records and tool.reply) and not searches)


def _keeps_to_its_records(writer: McpTool, dependencies: _Dependencies) -> bool:
    """Whether both calls name their records, and the write reaches nothing else that the other depends on."""
    forgotten = {change.collection for change in writer.changes or [] if change.record is None}
    reaches_more = _written_collections(writer) & dependencies.scanned or forgotten & dependencies.collections
    return dependencies.is_by_key and bool(writer.records) and not reaches_more
