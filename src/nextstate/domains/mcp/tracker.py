"""The tracker of the tool domain. It computes or recalls the reply to a call, and commits replies to the state."""

import contextlib
import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Self

from nextstate.core.faults import Fault
from nextstate.core.mcp import server_of
from nextstate.core.times import mask_times
from nextstate.core.types import Action, Json, Observation, Source, Tool, Turn
from nextstate.core.values import failed, looks_transient, same_reply
from nextstate.domains.base import Episode, HasSources, Programmed, Question
from nextstate.domains.mcp import look_ups, questions, rules
from nextstate.domains.mcp.calls import (
    UNDECLARED,
    History,
    PastWrite,
    Validator,
    call_key,
    call_topic,
    make_write,
    recalled_reply,
    reply_as_facts,
)
from nextstate.domains.mcp.code_step import CodeStep
from nextstate.domains.mcp.commits import (
    Trace,
    commit_computed_write,
    commit_refusal,
    commit_success,
    commit_unanswered_write,
)
from nextstate.domains.mcp.grounding import CodeReads, Grounding, LazyFacts, indexed_tables
from nextstate.domains.mcp.replies import observation_of, wording, write_reply
from nextstate.domains.mcp.rule_text import describe_rules, why_rules_abstain
from nextstate.domains.mcp.rules import Scope, new_id, note_first_id
from nextstate.domains.mcp.spec import McpSpec, McpTool, RefusalRule
from nextstate.http.messages import method_and_path
from nextstate.http.replies import as_reply
from nextstate.programs.call import SECOND_RUN_OFFSET, Randomness
from nextstate.programs.code import Code, HookFindings
from nextstate.programs.made_up import RealReplyDiffers, real_values
from nextstate.programs.sql import DATABASE
from nextstate.rules.inspection import uses_current_time
from nextstate.state.facts import Fact
from nextstate.state.records import Undetermined
from nextstate.state.store import State, nothing_hidden
from nextstate.state.value_index import StartIndexes

_HTTP_REPLY = 'Every reply, an error too, is a JSON object such as {"status": 404, "body": {...}}.'
UNSETTLED = "no program has this tool, and the learned rules do not settle the call"
_SOME_TIME = datetime(2026, 1, 1, tzinfo=UTC)


class Toolbox:
    """What all episodes with the same world, initial state and code share."""

    def __init__(
        self, spec: McpSpec, state: Mapping[str, Json], code: Code | None = None, withheld: Collection[str] = ()
    ) -> None:
        """The `withheld` tools are known to give a wrong reply, so neither code nor rules answer for them."""
        self.spec = spec
        self.code = code or Code()
        self.withheld = withheld
        self.export, self.collections = spec.fit(state)
        self.incomplete = frozenset(name for name, table in self.code.tables.declarations.items() if not table.complete)
        self.tools = dict(spec.tools)
        self.has_several_servers = all(map(server_of, self.tools))
        self.is_http = spec.is_http
        self.hidden_fields = nothing_hidden
        self.start_indexes: StartIndexes = {}
        self.action_space: list[Tool] = spec.action_space()
        self.defaults = {name: with_defaults({}, tool) for name, tool in self.tools.items()}
        self.validator = Validator(spec, {name for name, tool in self.code.tools.items() if tool.is_sandboxed})

    def __call__(self, episode: Episode) -> "ToolTracker":
        state = State(self.collections, self.export, episode.recorded_facts, episode.invent, incomplete=self.incomplete)
        state.hidden_fields = self.hidden_fields
        # An episode that starts from its scenario's own state cannot be a repeat of any recording.
        has_own_start = episode.scenario.state or episode.scenario.state_files
        return ToolTracker(
            self, episode, state, None if has_own_start else History(is_by_server=self.has_several_servers)
        )


@dataclass(frozen=True)
class Computed:
    """What code or the learned rules make of a call."""

    observation: Observation | None
    """None where they do not settle it."""
    reason: str = ""
    line: int | None = None
    reads: Sequence[tuple[str, str | None]] = ()
    case: RefusalRule | None = None
    took_from_reply: bool = False


@dataclass
class ToolTracker(Programmed, HasSources):
    toolbox: Toolbox
    episode: Episode
    state: State
    history: History | None
    """None if the episode cannot be a repeat of any recording."""
    writes: tuple[PastWrite, ...] = ()
    replies: dict[tuple[str, str], Observation] = field(default_factory=dict)
    """This episode's replies to reads and to failed calls, by the topic and key of the call."""
    turn: int = 0
    given_code_run: CodeStep | None = None
    """Only the copy that `using` returns has one."""

    @property
    def tools(self) -> list[Tool]:
        return self.toolbox.action_space

    @property
    def start(self) -> str:
        return self.episode.start

    def fork(self) -> Self:
        # A commit replaces `state` and `replies` and never changes them, so a fork can share both.
        return copy.copy(self)

    def set_conditions(self, conditions: Sequence[Fault]) -> None:
        pass

    def visible_state(self) -> dict[str, Json]:
        scope = self.scope(Action(""))
        names = {name: name for name in self.toolbox.collections if name != DATABASE}
        names |= self.toolbox.code.tables.collections
        return {name: scope.lookup(collection) for name, collection in names.items()}

    def scope(self, action: Action, observation: Observation | None = None) -> Scope:
        """Returns the names that the call's rules can use, over a scratch copy of the state."""
        tool = self.toolbox.tools.get(action.name, UNDECLARED)
        given = self.toolbox.defaults.get(action.name, {}) | action.arguments
        arguments = {name: value for name, value in given.items() if value is not None}
        if tool.http:
            # A null in a body clears its field, where a tool's null is the same as no argument. No rule covers it.
            arguments |= {f"null.{name}": True for name, value in action.arguments.items() if value is None}
        scope = Scope(tool, self.state.fork(), arguments, name=action.name, seed=self.episode.seed)
        scope.clock = self.episode.scenario.clock
        scope.elapsed = timedelta(seconds=self.turn)
        scope.new_id = new_id(scope, observation, self.turn)
        return scope

    def code_run(self, action: Action) -> CodeStep | None:
        code = self.toolbox.code
        if not code.used:
            return None
        if self.given_code_run and self.given_code_run.action == action:
            return self.given_code_run
        elapsed = timedelta(seconds=self.turn)
        clock = self.episode.scenario.clock
        now = clock + elapsed if clock else None
        made_up_time = (self.episode.latest_recorded_time or _SOME_TIME) + elapsed
        randomness = Randomness(f"{self.episode.seed}/python/{self.turn}", now, made_up_time)
        has_tool = action.name in code.tools and action.name not in self.toolbox.withheld
        return CodeStep(code, action, self.scope(action), randomness, has_tool)

    def using(self, code_run: CodeStep | None) -> Self:
        return replace(self, given_code_run=code_run)

    def validate(self, action: Action) -> Observation | None:
        if self.toolbox.is_http and (action.name in self.toolbox.tools or method_and_path(action)):
            return None  # An API answers a bad request in its own way, and no error of ours may pass for that.
        validator = self.toolbox.validator
        is_scoring = not self.episode.invent
        if action.name not in self.toolbox.tools:
            error = validator.unknown_tool(action.name, is_scoring=is_scoring)
        else:
            error = validator.invalid_arguments(action, self.state.recorded_facts, is_scoring=is_scoring)
        if error is None:
            return None
        return self._as_sent(action, self._recorded_reply(action) or error)

    def recall(self, action: Action) -> Observation | None:
        reply = self._computed_or_recorded(action)
        return reply and self._as_sent(action, reply)

    def _as_sent(self, action: Action, reply: Observation) -> Observation | None:
        """Adds what follows from the text. Returns None if the reply lacks a part that its tool always sends."""
        tool = self.toolbox.tools.get(action.name, UNDECLARED)
        if tool.http or (self.toolbox.is_http and method_and_path(action)):
            parsed = as_reply(reply.text)
            return replace(reply, is_error=parsed["status"] >= 400) if parsed else None
        if reply.is_error and reply.error_code is None:
            return replace(reply, error_code=self.toolbox.spec.error_code(action, reply.text))
        if reply.is_error:
            return reply
        if reply.structured is None and tool.has_structured_part and not failed(reply):
            return None
        if reply.source == "recording" and reply.structured is None and tool.structured:
            return rules.with_derived_parts(reply, self.scope(action))
        return reply

    def _computed_or_recorded(self, action: Action) -> Observation | None:
        repeated = self._repeated_reply(action)
        if repeated is None:
            return self.compute(action).observation or self._recorded_reply(action)
        computed = self.compute(action, repeated).observation
        if computed is None:
            return repeated
        if same_reply(mask_times(computed.text), mask_times(repeated.text)):
            return replace(repeated, source=computed.source)
        if action.name not in self.toolbox.code.tools and self.scope(action).tool.volatile:
            return repeated  # The two differ only because the rules made up a random value.
        return self.compute(action).observation  # An edited rule or the user's code overrules the recording.

    def _repeated_reply(self, action: Action) -> Observation | None:
        """Returns the reply of a recording that this episode has repeated so far. It settles even new ids and times."""
        if self.history is None or self.history.has_diverged(action) or not self.episode.invent:
            return None
        tool = self.toolbox.tools.get(action.name, UNDECLARED)
        reply = self.history.recorded_reply(action, tool, self.state.recorded_facts)
        if reply and self.toolbox.export and self._contradiction(action, self.scope(action, reply), reply):
            return None
        return reply

    def compute(self, action: Action, real: Observation | None = None) -> Computed:
        """Computes the reply by code, or else by the learned rules. New ids and times come from `real`, if given."""
        if action.name in self.toolbox.withheld:
            return Computed(None, "it gives a wrong reply on a recording, which `nextstate check` shows")
        if action.name in self.toolbox.code.tools and (code_run := self.code_run(action)):
            result = code_run.result(real)
            reason = result.call.abstention or ""
            reads = list(result.call.reads)
            return Computed(result.observation, reason, result.call.line, reads, took_from_reply=result.took_from_reply)
        scope = self.scope(action, real)
        if scope.tool.unreliable:
            return Computed(None, "its replies are known not to follow from what the world keeps track of")
        if (scope.tool.inferred or scope.tool.http) and self.toolbox.validator.breaks_schema(action):
            return Computed(None, "no recorded call that worked has arguments like these")
        computed = _apply_rules(scope, self.state)
        if real is None or computed.observation:
            return computed
        return self._with_real_times(action, real)

    def _with_real_times(self, action: Action, real: Observation) -> Computed:
        """Runs the rules under two clocks. Only what differs between those replies is taken from the real one."""
        scopes = [self.scope(action, real).but(clock=time) for time in (_SOME_TIME, _SOME_TIME + SECOND_RUN_OFFSET)]
        first = _apply_rules(scopes[0], self.state)
        if first.observation is None or (second := _apply_rules(scopes[1], self.state).observation) is None:
            return replace(first, observation=None)
        try:
            real_values(*(scopes[0].tool.value_of(reply) for reply in (first.observation, second, real)))
        except (RealReplyDiffers, Undetermined):
            return first
        return replace(first, observation=replace(real, source=first.observation.source), took_from_reply=True)

    def why_unanswered(self, action: Action) -> str:
        if self.toolbox.is_http and action.name not in self.toolbox.tools:
            return f"The world has no operation for {action.name}"
        is_programmed = action.name in self.toolbox.code.tools or action.name in self.toolbox.withheld
        reason = self.compute(action).reason if is_programmed else ""
        return reason and f"The program does not answer {action.name}: {reason}"

    def _recorded_reply(self, action: Action) -> Observation | None:
        """Returns the reply to the same call after the same relevant writes, in this episode or in a recording."""
        scope = self.scope(action)
        topic, key = call_topic(scope.name), self._call_key(scope)
        if scope.tool.unreliable or (scope.tool.volatile and not self.episode.invent):
            return None
        if earlier := self.replies.get((topic, key)):
            return replace(earlier, source="state")
        values = scope.state.recorded_facts.recall(topic, key)
        recorded = recalled_reply(values, scope.tool)
        if recorded is None or (scope.tool.effect == "write" and "is_error" not in values):
            return None
        if not self.episode.invent and mask_times(values["text"]) != values["text"] and self._has_written_a_time():
            return None  # The recording may show the time of its own write.
        scope = scope.but(new_id=new_id(scope, recorded, self.turn))
        return None if self._contradiction(action, scope, recorded) else recorded

    def _has_written_a_time(self) -> bool:
        for write in self.writes:
            for change in self.toolbox.tools.get(write.tool, UNDECLARED).changes or ():
                if any(map(uses_current_time, change.set.values())):
                    return True
        return False

    def _call_key(self, scope: Scope) -> str:
        return call_key(scope.name, scope.args, self.writes, self.toolbox.tools)

    def may_invent(self, action: Action) -> bool:
        scope = self.scope(action)
        is_as_at_start = self._call_key(scope) == call_key(scope.name, scope.args, (), {})
        return questions.nothing_can_contradict(scope, is_as_at_start)

    def question(self, action: Action) -> Question:
        scope = self.scope(action)
        code_run = self.code_run(action) if action.name in self.toolbox.code.tools else None
        question = questions.ask(code_run.as_if_unanswered(scope, has_succeeded=True) if code_run else scope)
        # The facts are found later, by when this tracker may have committed the turn.
        before = self.fork()
        facts = LazyFacts(lambda: before._facts(scope, code_run, has_base=question.base is not None))
        return replace(question, facts=facts, code=LazyFacts(lambda: before._code(action, scope, code_run)))

    def _facts(self, scope: Scope, code_run: CodeStep | None, *, has_base: bool) -> Iterator[str]:
        if self.toolbox.is_http:
            yield _HTTP_REPLY
        if code_run:
            yield from code_run.why_it_abstained()
        reads = code_run.reads() if code_run else CodeReads()
        yield from Grounding(scope, reads, self.toolbox.start_indexes, has_base=has_base).facts()

    def _code(self, action: Action, scope: Scope, code_run: CodeStep | None) -> Iterator[str]:
        if code_run:
            yield from code_run.source()
        elif learned := describe_rules(scope.tool):
            computed = self.compute(action)
            if computed.observation is None:
                reason = why_rules_abstain(scope) if computed.reason == UNSETTLED else computed.reason
                learned += f"\nThey leave this call to you: {reason}."
            yield learned

    def sources(self) -> dict[str, str]:
        tables = indexed_tables(self.state.fork(), self.toolbox.start_indexes)
        descriptions = {table.name: look_ups.describe_source(table) for table in tables}
        return {name: description for name, description in descriptions.items() if description}

    def look_up(self, source: str, query: str) -> list[str]:
        for table in indexed_tables(self.state.fork(), self.toolbox.start_indexes):
            if table.name == source and table.paths:
                return look_ups.look_up(table, query)
        return []

    def observation(self, action: Action, answer: Json, *, is_error: bool | None) -> Observation:
        scope = self.scope(action)
        value = scope.tool.parse(write_reply(answer, scope.tool.style))
        text = observation_of(value, scope.tool.style).text
        worded_alike = [
            case for case in scope.tool.fails if wording(case.example, {}) == wording(text, action.arguments)
        ]
        if is_error is None:
            is_error = bool(worded_alike) or failed(Observation(text))
        # Some servers send failures as ordinary replies, and the simulator does as they do.
        if is_error and failed(Observation(text)) and scope.tool.fails:
            is_error = (worded_alike or scope.tool.fails)[0].is_error
        reply = _to_observation(scope, scope.tool.parse(text) if is_error else value, "model", is_error=is_error)
        return self._as_sent(action, reply) or reply

    def grounded(self, action: Action, observation: Observation) -> Observation:
        return observation  # The schema has already fixed the known fields, and `validate_reply` checks them.

    def validate_reply(self, action: Action, observation: Observation) -> str | None:
        if self.toolbox.is_http and as_reply(observation.text) is None:
            return _HTTP_REPLY
        scope = self.scope(action, observation)
        code_run = self.code_run(action)
        shape_scope = code_run.as_if_unanswered(scope, has_succeeded=True) if code_run else scope
        return questions.shape_problem(shape_scope, observation) or self._contradiction(action, scope, observation)

    def _contradiction(self, action: Action, scope: Scope, observation: Observation) -> str | None:
        if code_run := self.code_run(action):
            return code_run.contradiction(scope, observation)
        return questions.contradiction(scope, observation)

    def is_transient(self, turn: Turn) -> bool:
        observation = turn.observation
        if observation.source == "fault":
            return True
        if not failed(observation):
            return False
        if wording(observation.text, turn.action.arguments) in self.toolbox.spec.passing_errors:
            return True
        return observation.source == "model" and looks_transient(observation.text)

    def commit(self, action: Action, observation: Observation) -> list[Fact]:
        self.commit_with_trace(action, observation)
        return self.state.recorded_facts.witnessed

    def commit_with_trace(self, action: Action, observation: Observation) -> Trace:
        """Commits the turn, and returns what that did to the state, for the learner and the checker."""
        code_run = self.code_run(action)
        is_transient = self.is_transient(Turn(action, observation))
        if code_run and (result := code_run.result_behind(observation)):
            scope = code_run.scope
            has_written = scope.tool.effect == "write" and not result.has_failed
            state = result.state.fork()
            trace = self._commit_code_result(code_run, observation, scope.but(state=state), has_written)
        else:
            scope = self.scope(action, observation)
            has_written = scope.tool.effect == "write" and not failed(observation)
            if is_transient:
                state, trace = scope.state, Trace()
            else:
                state, trace = self._commit_reply(action, observation, scope, code_run)
        if has_written:
            self._note_write(scope, scope.tool.value_of(observation))
        if not is_transient:
            self._note_history(action, observation, state)
        self.state = state
        self.given_code_run = None
        self.turn += 1
        return trace

    def commit_unanswered(self, action: Action) -> None:
        scope = self.scope(action).but(new_id=None)
        self.history = self.history and self.history.diverged(action)
        if scope.tool.effect == "write":
            self._note_write(scope, "(unanswered)")
            if code_run := self.code_run(action):
                scope = code_run.as_if_unanswered(scope, has_succeeded=False)
            self.state = commit_unanswered_write(scope)
            self.turn += 1
        self.given_code_run = None

    def _commit_code_result(
        self, code_run: CodeStep, observation: Observation, after: Scope, has_written: bool
    ) -> Trace:
        """Commits a reply that a written tool gave. `after` has the state that the tool left, which is updated."""
        trace = Trace()
        # The user's own Python tool is taken to do all that the call does.
        if has_written and self.toolbox.code.tools[after.name].is_sandboxed:
            commit_computed_write(after)
        if observation.source == "real":
            self.toolbox.validator.note(code_run.action, observation, after.state.recorded_facts)
            self._note_reply(after, observation)
            code_run.reveal(observation, after.state, trace.findings)
        return trace

    def _commit_reply(
        self, action: Action, observation: Observation, scope: Scope, code_run: CodeStep | None
    ) -> tuple[State, Trace]:
        """Commits a reply that no written tool gave."""
        self.toolbox.validator.note(action, observation, scope.state.recorded_facts)
        self._note_reply(scope, observation)
        if observation.source != "real" and scope.state.recorded_facts.index.contested:
            # A rule may pick among recordings that disagree. Running it again holds the episode to that pick.
            with contextlib.suppress(Undetermined):
                rules.answer(scope)
        findings = HookFindings()
        if failed(observation):
            state, trace = commit_refusal(scope, observation)
        else:
            note_first_id(scope)
            if code_run:
                scope = code_run.as_if_unanswered(scope, findings, has_succeeded=True)
            state, trace = commit_success(scope, observation)
        if code_run:
            code_run.reveal(observation, state, findings)
        trace.findings = findings
        return state, trace

    def _note_history(self, action: Action, observation: Observation, state: State) -> None:
        if self.history is None or self.history.has_diverged(action):
            return
        if observation.source == "real":
            self.history.witness(action, observation, state.recorded_facts)
        elif not self.history.is_recorded(action, state.recorded_facts):
            self.history = self.history.diverged(action)
            return
        self.history = self.history.after(action, observation)

    def _note_write(self, scope: Scope, reply: Json) -> None:
        related = [record.last_seen() for _, record in scope.known_records()]
        write = make_write(scope.name, scope.args, reply, related)
        if scope.tool.creates and scope.new_id is None:
            write = write._replace(mentions=None)
        self.writes += (write,)

    def _note_reply(self, scope: Scope, observation: Observation) -> None:
        topic, key = call_topic(scope.name), self._call_key(scope)
        is_read = scope.tool.effect == "read"
        if (topic, key) not in self.replies:
            values = reply_as_facts(observation)
            scope.state.recorded_facts.witness(topic, key, values, narrows=is_read and not scope.tool.volatile)
        if is_read or failed(observation):
            self.replies = self.replies | {(topic, key): observation}


def _apply_rules(scope: Scope, committed: State) -> Computed:
    try:
        value, case = rules.answer(scope)
    except Undetermined:
        return Computed(None, UNSETTLED)
    source: Source = "code" if case or scope.tool.effect == "write" else _source_of_read(scope, committed)
    observation = _to_observation(scope, value, source, is_error=bool(case and case.is_error))
    return Computed(observation, reads=scope.records_found(), case=case)


def _source_of_read(scope: Scope, committed: State) -> Source:
    """The source is a recording if the reply shows only records that the episode has not met before."""
    shown = [record for name, record in scope.known_records() if name in scope.tool.shows]
    for record in shown:
        if record.collection in committed.export:
            return "state"
        row = committed.rows.get((record.collection, record.key or ""))
        if row and (row.touched or row.known.keys() >= committed.collections[record.collection].fields.keys()):
            return "state"
    return "recording" if shown else "state"


def _to_observation(scope: Scope, value: Json, source: Source, *, is_error: bool) -> Observation:
    reply = replace(observation_of(value, scope.tool.style, is_error=is_error), source=source)
    return rules.with_derived_parts(reply, scope)


def with_defaults(arguments: dict[str, Json], tool: McpTool) -> dict[str, Json]:
    """Fills in the schema's defaults, because leaving an argument out and passing its default are the same call."""
    defaults = {}
    for name, schema in tool.input_schema.get("properties", {}).items():
        # Documents generated from Python signatures spell a missing default as the text "None".
        if isinstance(schema, dict) and schema.get("default", "None") != "None":
            defaults[name] = schema["default"]
    return {name: value for name, value in (defaults | arguments).items() if value is not None}
