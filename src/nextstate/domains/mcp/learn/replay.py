"""Plays the recordings through the tracker under the rules so far, and keeps what each turn knew."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace

from nextstate.core.types import Json
from nextstate.domains.base import Episode
from nextstate.domains.mcp.commits import ObservedRecord, lists_in, shown_in, shows_every_match
from nextstate.domains.mcp.learn.steps import RecordedCall
from nextstate.domains.mcp.rules import Scope, Touch, unaccounted
from nextstate.domains.mcp.spec import McpSpec
from nextstate.domains.mcp.tracker import Toolbox, ToolTracker
from nextstate.state.collection import EXISTENCE, key_text
from nextstate.state.facts import Fact, FactIndex, RecordedFacts
from nextstate.state.records import Record
from nextstate.state.store import State

UNLISTED = "(unlisted)"
"""Among a record's next-seen values: it was missing from a list, which a change to it may also cause."""


@dataclass(eq=False)
class ReplayedTurn:
    step: RecordedCall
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


class Replay:
    def __init__(
        self,
        spec: McpSpec,
        recordings: list[list[RecordedCall]],
        state: Mapping[str, Json],
        exported: Container[int],
        pool: FactIndex | None = None,
    ) -> None:
        """`exported` are the numbers of the recordings that started from `state`."""
        self.spec = spec
        toolboxes = {True: Toolbox(spec, state), False: Toolbox(spec, {})}
        self.recordings = [
            self._play(toolboxes[number in exported], number, steps, pool or FactIndex())
            for number, steps in enumerate(recordings)
        ]
        self.by_tool: dict[str, list[ReplayedTurn]] = defaultdict(list)
        for moments in self.recordings:
            for moment in moments:
                self.by_tool[moment.step.tool].append(moment)

    def _play(self, toolbox: Toolbox, number: int, steps: list[RecordedCall], pool: FactIndex) -> list[ReplayedTurn]:
        tracker = toolbox(Episode(RecordedFacts(pool), seed=number, invent=False))
        moments = []
        for step in steps:
            scope = tracker.scope(step.action, step.observation)
            scope.new_id = step.created if scope.new_id is None else scope.new_id
            before = tracker.fork()
            trace = tracker.commit_with_trace(step.action, step.observation)
            after = tracker.state
            seen = shown_in(scope, step.reply) if step.ok else trace.gone
            unlisted = list(_unlisted(scope.but(after=after), step.reply, after)) if step.ok else []
            moments.append(
                ReplayedTurn(step, before, scope, trace.expected or after, after, trace.touched, seen, unlisted)
            )
        return moments

    def afterwards(self, moment: ReplayedTurn, collection: str, key: str, *, strict: bool = True) -> dict[str, Json]:
        """A record's fields as next seen from this turn on. If `strict`, before any other write reached them."""
        values: dict[str, Json] = {}
        blocked: set[str] = set()
        for later in self.recordings[moment.step.recording][moment.step.turn :]:
            for touch in later.touched if strict and later is not moment else ():
                if touch.collection == collection and touch.key in (key, None):
                    blocked |= touch.fields
            for seen in later.seen:
                if (seen.collection, seen.key) == (collection, key):
                    values = {name: value for name, value in seen.values.items() if name not in blocked} | values
            if (collection, key) in later.unlisted and EXISTENCE not in blocked:
                values.setdefault(UNLISTED, True)
        return values


def first_reads(spec: McpSpec, recordings: list[list[RecordedCall]]) -> FactIndex:
    """What recordings saw before they wrote anything, which no mistaken rule can have spoiled."""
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


def starting_from(state: Mapping[str, Json], spec: McpSpec, recordings: list[list[RecordedCall]]) -> set[int]:
    """The recordings that started from this export. Where many did not, it is from another time, and none did."""
    if not state:
        return set()
    replay = Replay(spec, recordings, state, range(len(recordings)))
    verdicts = [_fits_export(moments) for moments in replay.recordings]
    if 2 * verdicts.count(False) > verdicts.count(True):
        return set()
    return {number for number, verdict in enumerate(verdicts) if verdict is not False}


def _fits_export(moments: list[ReplayedTurn]) -> bool | None:
    """Judged up to the first write, since the rules are not yet to be trusted. None where nothing shows."""
    verdict = None
    for moment in moments:
        scope, is_write = moment.scope, moment.step.ok and moment.scope.tool.effect == "write"
        if is_write and scope.tool.creates and scope.new_id is not None:
            return not scope.state.row(scope.tool.creates.collection, key_text(scope.new_id)).exists
        if is_write:
            break
        if any(differences(seen, moment.expected) for seen in moment.seen):
            return False
        verdict = verdict or bool(moment.seen) or None
    return verdict


def differences(seen: ObservedRecord, expected: State) -> list[str]:
    """The fields in which a reply differs from what the state held."""
    known = expected.row(seen.collection, seen.key).known
    if known.get(EXISTENCE) is False:
        return [EXISTENCE] * seen.values[EXISTENCE]
    return [name for name, value in seen.values.items() if name in known and known[name] != value]


def _unlisted(scope: Scope, reply: Json, state: State) -> Iterator[tuple[str, str]]:
    for view, query, keys in lists_in(scope, reply) if not unaccounted(scope) else ():
        listed = set(keys)
        for (collection, key), row in state.rows.items() if shows_every_match(query, keys) else ():
            if collection == view.collection and row.touched and key not in listed:
                last = replace(row, known=row.stale | row.known | {EXISTENCE: True})
                if query.accepts(Record(state, collection, key, last)):
                    yield collection, key
