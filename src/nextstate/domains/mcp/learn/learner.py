"""Runs the stages of learning in order, settles what concerns several tools at once, and audits the result."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from nextstate.core.mcp import server_of
from nextstate.core.types import Json, Tool, Trajectory, Turn
from nextstate.core.values import canonical
from nextstate.domains.mcp.checker import check_turn
from nextstate.domains.mcp.learn import invalidation
from nextstate.domains.mcp.learn.bindings import Binder, Binding
from nextstate.domains.mcp.learn.changes import guess_changes
from nextstate.domains.mcp.learn.effects import KnownEffects, find_writes
from nextstate.domains.mcp.learn.learned_collections import LearnedCollection, make_collections
from nextstate.domains.mcp.learn.record_paths import CreatedRecords, find_creations, find_record_paths, group_paths
from nextstate.domains.mcp.learn.recorded_calls import (
    Recordings,
    by_tool,
    count_distinct,
    describe_tools,
    may_lack_tools,
    passing_errors,
    protocol_errors,
    read_calls,
)
from nextstate.domains.mcp.learn.replay import Replay, ReplayedTurn, first_reads, starting_from
from nextstate.domains.mcp.learn.tool_learner import ToolLearner
from nextstate.domains.mcp.rules import items_of
from nextstate.domains.mcp.spec import Creation, McpSpec, McpTool, RefusalRule
from nextstate.rules.budget import lenient_budget
from nextstate.rules.expressions import access, expression
from nextstate.rules.inspection import calls, uses_current_time
from nextstate.state.collection import Ids
from nextstate.state.facts import FactIndex
from nextstate.state.ids import next_id, number_in
from nextstate.state.rows import as_tables
from nextstate.state.store import record_topic

_MAX_ROUNDS = 7
_MAX_AUDITS = 6
_RECORDINGS_IN_AN_AUDIT = 1000
_EXAMPLE_IDS = 6
_RECORDS_TO_TRUST_A_NULL = 20
_TOOLS_TO_SHARE_A_WORDING = 2
_KEY_PLACEHOLDER = "\0key"
_TOOL_PLACEHOLDER = "\0tool"


def learn(trajectories: Sequence[Trajectory], tools: Sequence[Tool], state: Mapping[str, Json]) -> McpSpec:
    """Learns a spec. If the tools belong to several MCP servers, each server is learned by itself."""
    names = [tool.name for tool in tools]
    for run in trajectories:
        names += [tool.name for tool in run.tools] + [turn.action.name for turn in run.turns]
    servers = sorted(set(map(server_of, set(names))))
    if len(servers) < 2 or "" in servers:
        return _learn_together(trajectories, tools, state)
    spec = McpSpec(domain="mcp", protocol_errors=protocol_errors(trajectories))
    for server in servers:
        runs = [part for run in trajectories if (part := _part_for(server, run)).turns or part.tools]
        others = tuple(f"{other}_" for other in servers if not f"{server}_".startswith(f"{other}_"))
        export = {name: table for name, table in state.items() if not name.startswith(others)}
        learned = _learn_together(runs, _tools_of(server, tools), export, taken=list(spec.collections))
        for collection in learned.collections.values():
            collection.server = server
        spec.collections = spec.collections | learned.collections
        spec.tools = {**spec.tools, **learned.tools}
        spec.passing_errors = sorted({*spec.passing_errors, *learned.passing_errors})
        spec.may_lack_tools |= learned.may_lack_tools
    # An export's table may now fit another server's collection better than the one that was learned with it.
    return audited(spec, trajectories, state) if state else spec


def _tools_of(server: str, tools: Sequence[Tool]) -> tuple[Tool, ...]:
    return tuple(tool for tool in tools if server_of(tool.name) == server)


def _part_for(server: str, run: Trajectory) -> Trajectory:
    turns = tuple(turn for turn in run.turns if server_of(turn.action.name) == server)
    servers = {name: description for name, description in run.servers.items() if name == server}
    return replace(run, turns=turns, tools=_tools_of(server, run.tools), servers=servers)


def _learn_together(
    trajectories: Sequence[Trajectory], tools: Sequence[Tool], state: Mapping[str, Json], taken: Sequence[str] = ()
) -> McpSpec:
    """If learning shows a read to be a write, or a write to be a read, it starts over once."""
    with lenient_budget():
        learner = _Learner(trajectories, tools, state, KnownEffects(writes=set(), reads=set()), taken)
        corrections = learner.run()
        if corrections.writes or corrections.reads:
            learner = _Learner(trajectories, tools, state, corrections, taken)
            learner.run()
    return McpSpec.model_validate(learner.spec.model_dump())


def audited(spec: McpSpec, trajectories: Sequence[Trajectory], state: Mapping[str, Json]) -> McpSpec:
    """Returns a spec that was learned from a sample, without the rules that any of the recordings shows to be wrong."""
    spec = spec.model_copy(deep=True)
    with lenient_budget():
        for start in range(0, len(trajectories), _RECORDINGS_IN_AN_AUDIT):
            batch = trajectories[start : start + _RECORDINGS_IN_AN_AUDIT]
            recordings = read_calls(batch, dict(spec.tools), [*spec.passing_errors, *passing_errors(batch)])
            _audit(spec, recordings, state, starting_from(state, spec, recordings))
    return McpSpec.model_validate(spec.model_dump())


class _Learner:
    def __init__(
        self,
        trajectories: Sequence[Trajectory],
        given: Sequence[Tool],
        state: Mapping[str, Json],
        known: KnownEffects,
        taken: Sequence[str],
    ) -> None:
        """Finds the structure: the collections, each tool's effect, and the records that its calls concern."""
        self._state = state
        self._tools = describe_tools(trajectories, given)
        transient_errors = passing_errors(trajectories)
        self._recordings = read_calls(trajectories, self._tools, transient_errors)
        well_formed = [call for recording in self._recordings for call in recording if not call.malformed]

        groups = group_paths(find_record_paths(well_formed))
        creations = find_creations(self._recordings, groups)
        known = known._replace(writes=known.writes | creations.keys())
        writes, self._unproven_writes = find_writes(self._tools, self._recordings, groups, known)
        worked = by_tool(call for call in well_formed if call.ok)
        self._collections = make_collections(groups, worked, writes, as_tables(state), taken)
        self.spec = McpSpec.model_construct(
            domain="mcp",
            passing_errors=transient_errors,
            protocol_errors=protocol_errors(trajectories),
            may_lack_tools=may_lack_tools(trajectories, given),
            tools=self._tools,
            collections={collection.name: collection.spec for collection in self._collections},
        )
        for name, tool in self._tools.items():
            tool.effect = "write" if name in writes else "read"
            if name in writes and name in creations:
                self._set_creation(tool, creations[name])

        self._binders: dict[str, Binder] = {}
        for name, tool_calls in by_tool(well_formed).items():
            self._binders[name] = Binder(name, self._tools[name], tool_calls, self._collections)
            if name in writes:
                self._tools[name].changes = guess_changes(self._binders[name].bindings)

        self._first_reads = first_reads(self.spec, self._recordings)
        if state:
            for collection in self._collections:
                collection.spec.null_at_first = _null_at_first(collection, self._first_reads)
        self._exported = starting_from(state, self.spec, self._recordings)

    def _set_creation(self, tool: McpTool, created: CreatedRecords) -> None:
        for collection in self._collections:
            if collection.paths[0] is created.group[0]:
                id_at = None if created.id_location is None else list(created.id_location)
                tool.creates = Creation(collection=collection.name, id_at=id_at)
                collection.spec.ids = _example_ids(collection)
                return

    def run(self) -> KnownEffects:
        """Learns the rules. Returns the tools that were taken for reads and turned out to write, and the reverse."""
        replay = self._learn_until_settled()
        corrections, invalidated = self._learn_invalidation()
        if invalidated:
            # The rules were learned over a state that some write had silently changed.
            replay = self._learn_until_settled()
        for name, tool in self._tools.items():
            tool.volatile |= _is_volatile(tool, replay.by_tool[name], self.spec)
        self._drop_derived_collections()
        _share_not_found(self._tools, {name: binder.bindings for name, binder in self._binders.items()})
        _share_argument_checks(self._tools)
        _audit(self.spec, self._recordings, self._state, self._exported)
        invalidation.learn_spared_replies(self.spec, self._recordings)
        for tool in self._tools.values():
            _drop_unused_names(tool)
        return corrections

    def _learn_until_settled(self) -> Replay:
        for _ in range(_MAX_ROUNDS):
            before = self.spec.model_dump()
            replay = Replay(self.spec, self._recordings, self._state, self._exported, self._first_reads)
            self._learn_from(replay)
            if self.spec.model_dump() == before:
                break
        return replay

    def _learn_from(self, replay: Replay) -> None:
        learners = [
            ToolLearner(name, self._tools[name], binder, self._collections, replay)
            for name, binder in self._binders.items()
        ]
        for learner in learners:
            learner.learn_effects()
        status_fields = {field for learner in learners for field in learner.status_fields()}
        argument_fields = {field for learner in learners for field in learner.argument_fields()}
        for learner in learners:
            learner.learn_refusals(status_fields, argument_fields)
        creations: dict[str, list[ReplayedTurn]] = defaultdict(list)
        for name, tool in self._tools.items():
            if tool.creates:
                creations[tool.creates.collection] += replay.by_tool[name]
        for collection in self._collections:
            if collection.spec.ids:
                collection.spec.ids.sequential = _has_sequential_ids(collection, creations[collection.name])

    def _learn_invalidation(self) -> tuple[KnownEffects, bool]:
        """Returns the tools whose effect was mistaken, and whether any change was unexpected."""
        # This replay does without other recordings' facts, which may come from other starting states.
        replay = Replay(self.spec, self._recordings, self._state, self._exported)
        intervals = invalidation.field_intervals(replay)
        writes, invalidated = invalidation.invalidate_changed_fields(self.spec, intervals)
        reads = {
            name for name in self._unproven_writes if invalidation.changed_nothing(name, self._tools[name], intervals)
        }
        invalidation.invalidate_after_opaque_writes(replay, intervals)
        return KnownEffects(writes, reads), invalidated

    def _drop_derived_collections(self) -> None:
        """Drops each implicit collection that no rule needs, since its reply is worked out from other records."""
        used: set[str] = set()
        for tool in self._tools.values():
            for source in filter(None, [tool.reply, *(rule.when for rule in tool.fails)]):
                used |= expression(source).names
        bindings = [binding for binder in self._binders.values() for binding in binder.bindings]
        for collection in self._collections:
            names = {binding.name for binding in bindings if binding.collection is collection}
            if collection.implicit and self._tools[collection.paths[0].tool].reply and used.isdisjoint(names):
                del self.spec.collections[collection.name]
                for tool in self._tools.values():
                    _drop_collection(tool, collection.name, names)


def _drop_collection(tool: McpTool, collection: str, record_names: set[str]) -> None:
    tool.shows = {name: view for name, view in tool.shows.items() if view.collection != collection}
    if tool.changes:
        tool.changes = [change for change in tool.changes if change.collection != collection]
    tool.doubts = [doubt for doubt in tool.doubts if not expression(doubt).names & record_names]
    tool.records = {name: source for name, source in tool.records.items() if name not in record_names}


def _drop_unused_names(tool: McpTool) -> None:
    """Drops the records and amounts that no rule uses.

    Records that the arguments name stay, since they say what a call concerns.
    """
    while True:
        used = {name for _, source in tool.sources() if source for name in expression(source).names} | tool.shows.keys()
        unused = [
            name
            for name, source in tool.records.items()
            if name not in used and not expression(source).names & {"args", "item"}
        ]
        unused += [name for name in tool.let if name not in used]
        if not unused:
            return
        tool.records = {name: source for name, source in tool.records.items() if name not in unused}
        tool.let = {name: source for name, source in tool.let.items() if name not in unused}


# New ids, starting values and volatile replies


def _example_ids(collection: LearnedCollection) -> Ids:
    seen = dict.fromkeys(collection.values(collection.spec.key[0]))
    return Ids(like=list(seen)[:_EXAMPLE_IDS])


def _has_sequential_ids(collection: LearnedCollection, creations: list[ReplayedTurn]) -> bool:
    """Whether each new id is one more than the highest so far."""
    made = [turn for turn in creations if turn.call.ok and turn.scope.new_id is not None]
    if not made or any(number_in(turn.scope.new_id) is None for turn in made):
        return False
    if with_all_keys := [turn.scope for turn in made if turn.scope.state.listed(collection.name)]:
        ids = _example_ids(collection)
        return all(next_id(ids, scope.state.keys_ever_used(collection.name)) == scope.new_id for scope in with_all_keys)
    numbers = sorted((turn.call.recording, number_in(turn.scope.new_id) or 0) for turn in made)
    gaps = [later - earlier for (recording, earlier), (other, later) in pairwise(numbers) if recording == other]
    if gaps:
        return all(gap == 1 for gap in gaps)
    # No recording made two records, so it has to be enough that the new ids are near the highest one known.
    highest = max(filter(None, map(number_in, collection.known_keys)), default=0)
    return len(made) > 1 and all(0 <= highest - number <= 2 * len(collection.known_keys) for _, number in numbers)


def _null_at_first(collection: LearnedCollection, facts: FactIndex) -> list[str]:
    """Returns the fields that were null in every record that was seen before a write, if enough were seen."""
    topic = record_topic(collection.name)
    values: dict[str, list[Json]] = defaultdict(list)
    keys_with: dict[str, set[str]] = defaultdict(set)
    for key in facts.keys(topic):
        for version in facts.versions(topic, key):
            for field, value in version.values.items():
                values[field].append(value)
                keys_with[field].add(key)
    return [
        field
        for field in collection.spec.fields
        if len(keys_with[field]) >= _RECORDS_TO_TRUST_A_NULL and all(value is None for value in values[field])
    ]


def _is_volatile(tool: McpTool, turns: list[ReplayedTurn], spec: McpSpec) -> bool:
    """Whether the replies have the time of day or a random id in them, or differ whenever a call is repeated."""
    worked = [turn for turn in turns if turn.call.ok]
    if tool.creates and tool.creates.id_at is not None:
        ids = spec.collections[tool.creates.collection].ids
        new_ids = [turn.scope.new_id for turn in worked if turn.scope.new_id is not None]
        if count_distinct(new_ids) == len(new_ids) > 1 and not (ids and ids.sequential):
            return True
    sources = [tool.reply or "None"]
    if tool.shows:
        sources += [source for change in tool.changes or [] for source in change.set.values()]
    if any(calls(source, "fresh") or uses_current_time(source) for source in sources):
        return True
    replies = {(canonical(turn.call.args), turn.call.recording): turn.call.reply for turn in worked}
    is_repeated = len({arguments for arguments, _ in replies}) < len(replies)
    always_differs = is_repeated and count_distinct(replies.values()) == len(replies)
    return tool.effect == "write" and not tool.shows and always_differs


# What one tool's refusals say about the other tools


def _share_not_found(tools: Mapping[str, McpTool], bindings: Mapping[str, list[Binding]]) -> None:
    """Gives a tool that was never seen to miss a record the "not found" error on which the other tools agree."""
    lookups = []
    for name, tool_bindings in bindings.items():
        for binding in tool_bindings:
            if binding.role == "named" and binding.key and not binding.incidental:
                lookups.append((name, tools[name], binding, f"missing({binding.name})"))
    errors: dict[tuple[str, str], list[tuple[str, bool]]] = defaultdict(list)
    for name, tool, binding, condition in lookups:
        for rule in tool.fails:
            if rule.when == condition and rule.reply and not rule.quiet:
                template = rule.reply.replace(binding.key, _KEY_PLACEHOLDER).replace(name, _TOOL_PLACEHOLDER)
                errors[binding.collection.name, tool.style].append((template, rule.is_error))
    for name, tool, binding, condition in lookups:
        known = errors[binding.collection.name, tool.style]
        # A list filtered by a record that does not exist is usually just empty.
        is_a_list = tool.effect == "read" and any(view.many for view in tool.shows.values())
        if condition not in tool.doubts or is_a_list or len(known) < _TOOLS_TO_SHARE_A_WORDING or len(set(known)) > 1:
            continue
        template, is_error = known[0]
        without_placeholders = template.replace(_KEY_PLACEHOLDER, "0").replace(_TOOL_PLACEHOLDER, "")
        if binding.key.replace(".", "").isidentifier() and not expression(without_placeholders).names:
            reply = template.replace(_KEY_PLACEHOLDER, binding.key).replace(_TOOL_PLACEHOLDER, name)
            tool.fails = [RefusalRule(when=condition, reply=reply, example="not found", is_error=is_error), *tool.fails]
            tool.doubts = [doubt for doubt in tool.doubts if doubt != condition]


def _share_argument_checks(tools: Mapping[str, McpTool]) -> None:
    """Where one tool refuses some values for a field, adds a doubt to the other tools that store an argument there."""
    stores = []
    for tool in tools.values():
        for change in tool.changes or ():
            for field, source in change.set.items():
                if field in expression(source).arguments:
                    stores.append((tool, change.collection, field))
    checked = {(collection, field) for tool, collection, field in stores if _checks_argument(tool, field)}
    for tool, collection, field in stores:
        doubt = f"{access('args', field)} is not None"
        if (collection, field) in checked and not _checks_argument(tool, field) and doubt not in tool.doubts:
            tool.doubts = [*tool.doubts, doubt]


def _checks_argument(tool: McpTool, argument: str) -> bool:
    """Whether a refusal of unknown cause names the argument, or a known one uses it and nothing but arguments."""
    for rule in tool.fails:
        if rule.when is None and argument.lower() in rule.example.lower():
            return True
        if rule.when and expression(rule.when).names == {"args"} and argument in expression(rule.when).arguments:
            return True
    return False


# The audit


def _audit(spec: McpSpec, recordings: Recordings, state: Mapping[str, Json], exported: set[int]) -> None:
    """Checks the rules against every recording, and weakens or withdraws them until they get none wrong."""
    for attempt in range(_MAX_AUDITS):
        replay = Replay(spec, recordings, state, exported)
        _, invalidated = invalidation.invalidate_changed_fields(spec, invalidation.field_intervals(replay))
        if invalidated and attempt < _MAX_AUDITS - 2:
            continue  # A rule may be wrong only because the state was stale, so it gets another replay first.
        if not _withdraw_wrong_rules(replay):
            break
    # A rule may have had nothing to say until it could draw on what other recordings show.
    _withdraw_wrong_rules(Replay(spec, recordings, state, exported, first_reads(spec, recordings)))


def _withdraw_wrong_rules(replay: Replay) -> bool:
    """Returns whether any rule had to go."""
    withdrew = False
    for turns in replay.recordings:
        for turn in turns:
            if turn.call.malformed:
                continue
            checked = check_turn(turn.before, Turn(turn.call.action, turn.call.observation))
            if checked.verdict == "wrong":
                _withdraw(turn, checked.case)
                withdrew = True
    return withdrew


def _withdraw(turn: ReplayedTurn, refusal: RefusalRule | None) -> None:
    """Withdraws the rule behind a wrong answer. `refusal` is the rule that gave it, unless the answer was a success."""
    call, tool = turn.call, turn.scope.tool
    if len(items_of(turn.scope)) > 1:
        tool.doubts = [*tool.doubts, f"len({tool.each}) > 1"]
        for rule in tool.fails:
            if rule.when:
                rule.when = f"agreed({rule.when}, {rule.when} and len({tool.each}) == 1)"
    elif refusal and call.ok:
        refusal.when = None
    elif refusal:
        refusal.reply = None
    elif call.ok:
        tool.reply = None
    else:
        unexplained = RefusalRule(example=call.observation.text[:500], is_error=call.observation.is_error)
        tool.fails = [*tool.fails, unexplained]
