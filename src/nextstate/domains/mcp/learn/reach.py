"""Learns which recorded replies outlive a write, for calls that no rule answers."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple, Self

from nextstate.core.values import canonical
from nextstate.domains.mcp.calls import names_in, subject_of
from nextstate.domains.mcp.learn.blame import Interval, blame, repeats, reply_identity
from nextstate.domains.mcp.learn.steps import RecordedCall
from nextstate.domains.mcp.spec import McpSpec, McpTool
from nextstate.rules.expressions import expression
from nextstate.rules.inspection import calls

_LOOKS_TO_SPARE = 4
Suspect = tuple[str, bool]
"""A write, and whether it mentioned something that the later call names."""


def learn_reach(spec: McpSpec, recordings: list[list[RecordedCall]]) -> None:
    intervals: dict[str, list[Interval[Suspect]]] = defaultdict(list)
    for step, changed, writes in _second_looks(spec, recordings):
        subject = subject_of(spec.tools[step.tool], step.args)
        suspects = frozenset((w.tool, not subject.isdisjoint(names_in(w.args, w.reply))) for w in writes)
        intervals[step.tool].append(Interval(changed, suspects))
    writers = {name: writer for name, writer in spec.tools.items() if writer.effect == "write"}
    for name, tool in spec.tools.items():
        needs = _Needs.of(tool, spec)
        guilty = blame(intervals[name], lambda suspect: 2.0 if suspect[1] else 1.0)
        harmless = Counter(s for interval in intervals[name] if not interval.changed for s in interval.suspects)
        for writer_name, writer in writers.items():
            if not (writer.is_understood or writer.shows) or (writer_name, False) in guilty:
                continue
            overlap = _written(writer) & needs.collections
            cleared = {linked: harmless[writer_name, linked] >= _LOOKS_TO_SPARE for linked in (True, False)}
            if not overlap and (writer_name, True) not in guilty and cleared[True] and tool.effect == "read":
                writer.spares = [*writer.spares, name]
            elif _keeps_to_its_records(writer, needs) or (cleared[False] and not overlap):
                writer.spares_unless_linked = [*writer.spares_unless_linked, name]


def _second_looks(
    spec: McpSpec, recordings: list[list[RecordedCall]]
) -> Iterator[tuple[RecordedCall, bool, list[RecordedCall]]]:
    """A call seen again after writes: in its own recording, or first in one that had not yet written."""

    def writes(steps: list[RecordedCall]) -> list[RecordedCall]:
        return [step for step in steps if step.ok and spec.tools[step.tool].effect == "write"]

    for earlier, step, between in repeats(recordings):
        if spec.tools[step.tool].effect == "read":
            yield step, reply_identity(earlier) != reply_identity(step), writes(between)
    untouched: dict[tuple[str, str], set[str]] = defaultdict(set)
    later = []
    for steps in recordings:
        for step in steps:
            if before := writes(steps[: step.turn]):
                later.append((step, before))
            else:
                untouched[step.tool, canonical(step.args)].add(reply_identity(step))
    for step, before in later:
        if len(replies := untouched.get((step.tool, canonical(step.args)), set())) == 1:
            yield step, reply_identity(step) not in replies, before


def _written(writer: McpTool) -> set[str]:
    return {change.collection for change in writer.changes or []}


class _Needs(NamedTuple):
    """What a tool's reply depends on."""

    collections: set[str]
    wholesale: set[str]
    """Those of which it uses more than the records that its arguments name."""
    is_by_key: bool

    @classmethod
    def of(cls, tool: McpTool, spec: McpSpec) -> Self:
        named = {name for source in tool.records.values() for name in expression(source).names}
        sources = [source for place, source in tool.sources() if source and place[0] != "records"]
        others = {name for source in sources for name in expression(source).names}
        collections = ((named | others) & spec.collections.keys()) | {view.collection for view in tool.shows.values()}
        wholesale = others | (collections - named) | {view.collection for view in tool.shows.values() if view.many}
        wholesale |= {tool.creates.collection} if tool.creates else set()
        # A reply that no rule explains may depend on anything.
        is_by_key = bool(tool.records and tool.reply) and not any(calls(s, "find") for s in tool.records.values())
        return cls(collections, wholesale, is_by_key)


def _keeps_to_its_records(writer: McpTool, needs: _Needs) -> bool:
    """Both calls name their records, and the write reaches nothing else that the other depends on."""
    forgotten = {change.collection for change in writer.changes or [] if change.record is None}
    reaches_more = _written(writer) & needs.wholesale or forgotten & needs.collections
    return needs.is_by_key and bool(writer.records) and not reaches_more
