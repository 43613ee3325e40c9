"""The order in which things are learned."""

from collections.abc import Mapping, Sequence

from nextstate.core.types import Json, Tool, Trajectory
from nextstate.domains.mcp.learn import audit
from nextstate.domains.mcp.learn.bindings import Binder
from nextstate.domains.mcp.learn.catalogue import make_kinds
from nextstate.domains.mcp.learn.changes import first_guess
from nextstate.domains.mcp.learn.creations import find_creations
from nextstate.domains.mcp.learn.effects import KnownEffects, find_writes
from nextstate.domains.mcp.learn.identities import are_sequential, first_ids, is_volatile, null_at_first
from nextstate.domains.mcp.learn.kinship import share_checks, share_not_found
from nextstate.domains.mcp.learn.lesson import ToolLearner
from nextstate.domains.mcp.learn.places import find_places, group_places
from nextstate.domains.mcp.learn.reach import learn_reach
from nextstate.domains.mcp.learn.replay import Replay, first_reads, starting_from
from nextstate.domains.mcp.learn.steps import (
    RecordedCall,
    by_tool,
    describe_tools,
    make_steps,
    may_lack_tools,
    passing_errors,
)
from nextstate.domains.mcp.spec import Creation, McpSpec, McpTool
from nextstate.rules.budget import trying_rules
from nextstate.rules.expressions import expression
from nextstate.state.exports import as_tables
from nextstate.state.facts import FactIndex

_ROUNDS = 7
_AUDITS = 6
_RECORDINGS_IN_AN_AUDIT = 1000


def learn(trajectories: Sequence[Trajectory], tools: Sequence[Tool], state: Mapping[str, Json]) -> McpSpec:
    with trying_rules():
        learner = _Learner(trajectories, tools, state, KnownEffects(set(), set()))
        if any(findings := learner.run()):
            learner = _Learner(trajectories, tools, state, findings)
            learner.run()
    return McpSpec.model_validate(learner.spec.model_dump())


def audited(spec: McpSpec, trajectories: Sequence[Trajectory], state: Mapping[str, Json]) -> McpSpec:
    """For rules that were learned from a sample: without those that any of the recordings shows to be wrong."""
    spec = spec.model_copy(deep=True)
    with trying_rules():
        for start in range(0, len(trajectories), _RECORDINGS_IN_AN_AUDIT):
            some = trajectories[start : start + _RECORDINGS_IN_AN_AUDIT]
            recordings = make_steps(some, dict(spec.tools), [*spec.passing_errors, *passing_errors(some)])
            _audit(spec, recordings, state, starting_from(state, spec, recordings))
    return McpSpec.model_validate(spec.model_dump())


class _Learner:
    def __init__(
        self,
        trajectories: Sequence[Trajectory],
        given: Sequence[Tool],
        state: Mapping[str, Json],
        findings: KnownEffects,
    ) -> None:
        self._state = state
        self._tools = tools = describe_tools(trajectories, given)
        passing = passing_errors(trajectories)
        self._recordings = make_steps(trajectories, tools, passing)
        steps = [step for recording in self._recordings for step in recording if not step.malformed]
        groups = group_places(find_places(steps))
        creations = find_creations(self._recordings, groups)
        findings = findings._replace(writes=findings.writes | creations.keys())
        writes, self._unproven = find_writes(tools, self._recordings, groups, findings)
        self._kinds = make_kinds(groups, by_tool(step for step in steps if step.ok), writes, as_tables(state))
        self.spec = McpSpec.model_construct(
            domain="mcp",
            passing_errors=passing,
            may_lack_tools=may_lack_tools(trajectories, given),
            tools=tools,
            collections={k.name: k.collection for k in self._kinds},
        )
        for name, tool in tools.items():
            tool.effect = "write" if name in writes else "read"
            group, id_at = creations.get(name, (None, None))
            if name in writes and (kind := next((k for k in self._kinds if group and k.places[0] is group[0]), None)):
                tool.creates = Creation(collection=kind.name, id_at=None if id_at is None else list(id_at))
                kind.collection.ids = first_ids(kind)
        calls = by_tool(steps)
        self._binders = {name: Binder(name, tools[name], own, self._kinds) for name, own in calls.items()}
        for name, binder in self._binders.items():
            if name in writes:
                tools[name].changes = list(filter(None, map(first_guess, binder.bindings)))
        self._pool = first_reads(self.spec, self._recordings)
        for kind in self._kinds if state else ():
            kind.collection.null_at_first = null_at_first(kind, self._pool)
        self._exported = starting_from(state, self.spec, self._recordings)

    def run(self) -> KnownEffects:
        """Returns the tools that were taken for reads and turned out to write, and the other way round."""
        pool = self._pool
        replay = self._learn_until_settled(pool)
        # Rules learned over a state that some write had silently changed are learned again.
        findings, invalidated = self._account_for_surprises()
        if invalidated:
            replay = self._learn_until_settled(pool)
        for name, tool in self._tools.items():
            ids = tool.creates and self.spec.collections[tool.creates.collection].ids
            tool.volatile |= is_volatile(tool, replay.by_tool[name], sequential=bool(ids and ids.sequential))
        self._drop_derived_collections()
        share_not_found(self._tools, {name: binder.bindings for name, binder in self._binders.items()})
        share_checks(self._tools)
        _audit(self.spec, self._recordings, self._state, self._exported)
        learn_reach(self.spec, self._recordings)
        for tool in self._tools.values():
            _drop_unused_names(tool)
        return findings

    def _learn_until_settled(self, pool: FactIndex) -> Replay:
        for _ in range(_ROUNDS):
            before = self.spec.model_dump()
            replay = self._learn_from_replay(pool)
            if self.spec.model_dump() == before:
                break
        return replay

    def _learn_from_replay(self, pool: FactIndex) -> Replay:
        replay = Replay(self.spec, self._recordings, self._state, self._exported, pool)
        lessons = [ToolLearner(name, self._tools[name], b, self._kinds, replay) for name, b in self._binders.items()]
        for lesson in lessons:
            lesson.learn_effects()
        stages = {stage for lesson in lessons for stage in lesson.stages()}
        given_fields = {field for lesson in lessons for field in lesson.given_fields()}
        for lesson in lessons:
            lesson.learn_refusals(stages, given_fields)
        for kind in self._kinds:
            makers = [name for name, t in self._tools.items() if t.creates and t.creates.collection == kind.name]
            if kind.collection.ids:
                kind.collection.ids.sequential = are_sequential(
                    kind, [m for name in makers for m in replay.by_tool[name]]
                )
        return replay

    def _drop_derived_collections(self) -> None:
        """A reply that is worked out from other records needs no copy of its own to keep up."""
        for kind in (kind for kind in self._kinds if kind.implicit):
            reader = self._tools[kind.places[0].tool]
            users = [s for t in self._tools.values() for s in (t.reply, *(case.when for case in t.fails)) if s]
            names = {b.name for binder in self._binders.values() for b in binder.bindings if b.kind is kind}
            if reader.reply and not any(expression(source).names & names for source in users):
                del self.spec.collections[kind.name]
                for tool in self._tools.values():
                    tool.shows = {name: view for name, view in tool.shows.items() if view.collection != kind.name}
                    tool.changes = tool.changes and [c for c in tool.changes if c.collection != kind.name]
                    tool.doubts = [doubt for doubt in tool.doubts if not expression(doubt).names & names]
                    tool.records = {name: source for name, source in tool.records.items() if name not in names}

    def _unaided_replay(self) -> Replay:
        """Without other recordings' facts, which may come from other starting states."""
        return Replay(self.spec, self._recordings, self._state, self._exported)

    def _account_for_surprises(self) -> tuple[KnownEffects, bool]:
        replay = self._unaided_replay()
        surprises = audit.surprises(replay)
        hidden_writes, invalidated = audit.account_for_surprises(self.spec, surprises)
        reads = {name for name in self._unproven if audit.changed_nothing(name, self._tools[name], surprises)}
        audit.distrust_opaque_writes(replay, surprises)
        return KnownEffects(hidden_writes, reads), invalidated


def _audit(spec: McpSpec, recordings: list[list[RecordedCall]], state: Mapping[str, Json], exported: set[int]) -> None:
    for round in range(_AUDITS):
        replay = Replay(spec, recordings, state, exported)
        _, invalidated = audit.account_for_surprises(spec, audit.surprises(replay))
        if (not invalidated or round >= _AUDITS - 2) and not audit.withdraw_wrong_rules(replay):
            break
    # A rule may have had nothing to say until it could draw on what other recordings show.
    audit.withdraw_wrong_rules(Replay(spec, recordings, state, exported, first_reads(spec, recordings)))


def _drop_unused_names(tool: McpTool) -> None:
    """Records that the arguments name stay, since they say what a call concerns."""
    while True:
        used = {name for _, source in tool.sources() if source for name in expression(source).names} | tool.shows.keys()
        spare = [
            name
            for name, source in tool.records.items()
            if name not in used and not expression(source).names & {"args", "item"}
        ]
        spare += [name for name in tool.let if name not in used]
        if not spare:
            return
        tool.records = {name: source for name, source in tool.records.items() if name not in spare}
        tool.let = {name: source for name, source in tool.let.items() if name not in spare}
