"""Plays the recordings through the tracker under the rules so far, and keeps the state around each call."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace

from nextstate.core.types import Json
from nextstate.domains.base import Episode
from nextstate.domains.mcp.commits import ObservedRecord, lists_in, shown_in, shows_every_match
from nextstate.domains.mcp.learn.recorded_calls import RecordedCall, Recordings
from nextstate.domains.mcp.rules import Scope, Touch, unaccounted
from nextstate.domains.mcp.spec import McpSpec
from nextstate.domains.mcp.tracker import Toolbox, ToolTracker
from nextstate.state.collection import EXISTENCE, key_text
from nextstate.state.facts import Fact, FactIndex, RecordedFacts
from nextstate.state.records import Record
from nextstate.state.store import State

UNLISTED = "(unlisted)"
"""Among a record's next-seen values, this name says that a list lacked it. It was either deleted or changed."""


@dataclass(eq=False)
class ReplayedTurn:
    call: RecordedCall
    before: ToolTracker
    scope: Scope
    """The call, in the state before it."""
    expected: State
    """The state that the rules led to."""
    after: State
    """The same, once the reply had been seen."""
    touched: list[Touch]
    seen: list[ObservedRecord]
    unlisted: list[tuple[str, str]]
    """Records that were written to, and are now missing from a list that they belonged in."""


ScopedTurn = tuple[ReplayedTurn, Scope]
"""A turn with the scope of its call, or of one item if the call is a batch."""


class Replay:
    def __init__(
        self,
        spec: McpSpec,
        recordings: Recordings,
        state: Mapping[str, Json],
        exported: Container[int],
        shared_facts: FactIndex | None = None,
    ) -> None:
        """`exported` are the numbers of the recordings that started from `state`."""
        self.spec = spec
        toolboxes = {True: Toolbox(spec, state), False: Toolbox(spec, {})}
        self.recordings = [
            self._play(toolboxes[number in exported], number, calls, shared_facts or FactIndex())
            for number, calls in enumerate(recordings)
        ]
        self.by_tool: dict[str, list[ReplayedTurn]] = defaultdict(list)
        for turns in self.recordings:
            for turn in turns:
                self.by_tool[turn.call.tool].append(turn)

    def _play(self, toolbox: Toolbox, number: int, calls: list[RecordedCall], facts: FactIndex) -> list[ReplayedTurn]:
        tracker = toolbox(Episode(RecordedFacts(facts), seed=number, invent=False))
        turns = []
        for call in calls:
            scope = tracker.scope(call.action, call.observation)
            scope.new_id = call.created if scope.new_id is None else scope.new_id
            before = tracker.fork()
            trace = tracker.commit_with_trace(call.action, call.observation)
            after = tracker.state
            seen = shown_in(scope, call.reply) if call.ok else trace.gone
            unlisted = list(_unlisted(scope.but(after=after), call.reply, after)) if call.ok else []
            turns.append(
                ReplayedTurn(call, before, scope, trace.expected or after, after, trace.touched, seen, unlisted)
            )
        return turns

    def next_seen(
        self, turn: ReplayedTurn, collection: str, key: str, *, despite_writes: bool = False
    ) -> dict[str, Json]:
        """Returns a record's fields as next seen from this turn on, without those that another write reached first."""
        values: dict[str, Json] = {}
        overwritten: set[str] = set()
        for later in self.recordings[turn.call.recording][turn.call.turn :]:
            if not despite_writes and later is not turn:
                for touch in later.touched:
                    if touch.collection == collection and touch.key in (key, None):
                        overwritten |= touch.fields
            for seen in later.seen:
                if (seen.collection, seen.key) == (collection, key):
                    values = {name: value for name, value in seen.values.items() if name not in overwritten} | values
            if (collection, key) in later.unlisted and EXISTENCE not in overwritten:
                values.setdefault(UNLISTED, True)
        return values


def first_reads(spec: McpSpec, recordings: Recordings) -> FactIndex:
    """Returns what the recordings saw before they wrote anything, which no mistaken rule can have spoiled."""
    toolbox = Toolbox(spec, {})

    def facts() -> Iterator[tuple[int, Fact]]:
        nothing = FactIndex()
        for number, steps in enumerate(recordings):
            tracker = toolbox(Episode(RecordedFacts(nothing), invent=False))
            for step in steps:
                if step.ok and spec.tools[step.tool].effect == "write":
                    break
                yield from ((number, fact) for fact in tracker.commit(step.action, step.observation))

    return FactIndex().fill(facts())


def starting_from(state: Mapping[str, Json], spec: McpSpec, recordings: Recordings) -> set[int]:
    """Returns the numbers of the recordings that started from this export.

    If many contradict it, the export is from another time, and none did.
    """
    if not state:
        return set()
    replay = Replay(spec, recordings, state, range(len(recordings)))
    verdicts = [_fits_export(turns) for turns in replay.recordings]
    if 2 * verdicts.count(False) > verdicts.count(True):
        return set()
    return {number for number, verdict in enumerate(verdicts) if verdict is not False}


def _fits_export(turns: list[ReplayedTurn]) -> bool | None:
    """Whether a recording agrees with the export, or None if it shows no record.

    Only the turns up to the first write count, since the rules are not yet to be trusted.
    """
    verdict = None
    for turn in turns:
        scope = turn.scope
        if turn.call.ok and scope.tool.effect == "write":
            if scope.tool.creates and scope.new_id is not None:
                return not scope.state.row(scope.tool.creates.collection, key_text(scope.new_id)).exists
            break
        if any(differences(seen, turn.expected) for seen in turn.seen):
            return False
        if turn.seen:
            verdict = True
    return verdict


def differences(seen: ObservedRecord, expected: State) -> list[str]:
    """Returns the fields in which a reply differs from what the state held."""
    known = expected.row(seen.collection, seen.key).known
    if known.get(EXISTENCE) is False:
        return [EXISTENCE] if seen.values[EXISTENCE] else []
    return [name for name, value in seen.values.items() if name in known and known[name] != value]


def _unlisted(scope: Scope, reply: Json, state: State) -> Iterator[tuple[str, str]]:
    """Yields the records that were written to, and that a complete list lacks though their last values belong in it."""
    if unaccounted(scope):
        return
    for view, query, keys in lists_in(scope, reply):
        if not shows_every_match(query, keys):
            continue
        listed = set(keys)
        for (collection, key), row in state.rows.items():
            if collection == view.collection and row.touched and key not in listed:
                last = replace(row, known=row.stale | row.known | {EXISTENCE: True})
                if query.accepts(Record(state, collection, key, last)):
                    yield collection, key
