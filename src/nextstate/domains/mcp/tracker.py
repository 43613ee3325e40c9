"""The facts of one episode with a set of tools."""

import contextlib
import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Self

from nextstate.core.faults import Fault
from nextstate.core.times import mask_times
from nextstate.core.types import Action, Json, Observation, Source, Tool, Turn
from nextstate.core.values import failed, same_reply, sounds_transient
from nextstate.domains.base import Episode, Question
from nextstate.domains.mcp import questions, rules
from nextstate.domains.mcp.calls import UNDECLARED, PastWrite, call_key, call_topic, make_write
from nextstate.domains.mcp.code_step import CodeStep
from nextstate.domains.mcp.commits import (
    Trace,
    commit_computed_write,
    commit_refusal,
    commit_success,
    commit_unanswered_write,
)
from nextstate.domains.mcp.new_ids import new_id, note_first_id
from nextstate.domains.mcp.repeats import History
from nextstate.domains.mcp.replies import wording, write_reply
from nextstate.domains.mcp.scope import Scope
from nextstate.domains.mcp.spec import McpSpec, McpTool, RefusalRule
from nextstate.domains.mcp.validation import Validator
from nextstate.programs.call import ANOTHER_TIME, Randomness
from nextstate.programs.code import Code, HookFindings
from nextstate.programs.made_up import Differs, real_values
from nextstate.programs.sql import DATABASE
from nextstate.rules.inspection import tells_the_time
from nextstate.state.facts import Fact
from nextstate.state.records import Undetermined
from nextstate.state.store import State, nothing_hidden

_SOME_TIME = datetime(2026, 1, 1, tzinfo=UTC)


class Toolbox:
    """What all episodes with the same world, initial state and code share."""

    def __init__(
        self, spec: McpSpec, state: Mapping[str, Json], code: Code | None = None, withheld: Collection[str] = ()
    ) -> None:
        """The `withheld` tools are known to give a wrong reply, so neither code nor rules answer for them."""
        self.spec, self.code, self.withheld = spec, code or Code(), withheld
        self.export, self.collections = spec.fit(state)
        self.incomplete = frozenset(name for name, table in self.code.tables.declarations.items() if not table.complete)
        self.tools = dict(spec.tools)
        self.hidden_fields = nothing_hidden
        self.action_space: list[Tool] = spec.action_space()
        self.defaults = {name: with_defaults({}, tool) for name, tool in self.tools.items()}
        self.validator = Validator(spec, {name for name, tool in self.code.tools.items() if tool.is_sandboxed})

    def __call__(self, episode: Episode) -> "ToolTracker":
        state = State(self.collections, self.export, episode.recorded_facts, episode.invent, incomplete=self.incomplete)
        state.hidden_fields = self.hidden_fields
        # No recording started from a scenario's own state.
        has_own_start = episode.scenario.state or episode.scenario.state_files
        return ToolTracker(self, episode, state, None if has_own_start else History())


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
class ToolTracker:
    toolbox: Toolbox
    episode: Episode
    state: State
    history: History | None
    """None once the episode is known to differ from every recording."""
    writes: tuple[PastWrite, ...] = ()
    replies: dict[tuple[str, str], Observation] = field(default_factory=dict)
    turn: int = 0
    trace: Trace = field(default_factory=Trace)
    """What the last commit did."""
    _latest_step: CodeStep | None = None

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

    def validate(self, action: Action) -> Observation | None:
        validator, is_scoring = self.toolbox.validator, not self.episode.invent
        if action.name not in self.toolbox.tools:
            return validator.unknown_tool(action.name, is_scoring=is_scoring)
        error = validator.invalid_arguments(action, self.state.recorded_facts, is_scoring=is_scoring)
        return error and (self._recorded(action) or error)

    def scope(self, action: Action, observation: Observation | None = None) -> Scope:
        """The call, against a scratch copy of the state."""
        tool = self.toolbox.tools.get(action.name, UNDECLARED)
        given = self.toolbox.defaults.get(action.name, {}) | action.arguments
        arguments = {name: value for name, value in given.items() if value is not None}
        scope = Scope(tool, self.state.fork(), arguments, name=action.name, seed=self.episode.seed)
        scope.clock, scope.elapsed = self.episode.scenario.clock, timedelta(seconds=self.turn)
        scope.new_id = new_id(scope, observation, self.turn)
        return scope

    def recall(self, action: Action) -> Observation | None:
        if (repeated := self._repeated(action)) is None:
            return self.compute(action).observation or self._recorded(action)
        if (computed := self.compute(action, repeated).observation) is None:
            return repeated
        if same_reply(mask_times(computed.text), mask_times(repeated.text)):
            return replace(repeated, source=computed.source)
        if action.name not in self.toolbox.code.tools and self.scope(action).tool.volatile:
            return repeated  # The rules made up a token of their own.
        return self.compute(action).observation  # An edited rule or the user's code overrules the recording.

    def _repeated(self, action: Action) -> Observation | None:
        """The reply of a recording that this episode has repeated so far. It settles even new ids and times."""
        if self.history is None or not self.episode.invent:
            return None
        reply = self.history.recorded_reply(action, self.state.recorded_facts)
        if reply and self.toolbox.export and self._contradiction(action, self.scope(action, reply), reply):
            return None
        return reply

    def compute(self, action: Action, real: Observation | None = None) -> Computed:
        """The reply by code, or else by the learned rules. Given the `real` one, new ids and times come from that."""
        if action.name in self.toolbox.withheld:
            return Computed(None, "it gives a wrong reply on a recording, which `nextstate check` shows")
        if action.name in self.toolbox.code.tools:
            result = self._code_step(action).result(real)
            call = result.call
            reason, reads = call.abstention or "", list(call.reads)
            return Computed(result.observation, reason, call.line, reads, took_from_reply=result.took_from_reply)
        scope = self.scope(action, real)
        if scope.tool.unreliable:
            return Computed(None, "its replies are known not to follow from what the world keeps track of")
        if scope.tool.inferred and self.toolbox.validator.breaks_schema(action):
            return Computed(None, "no recorded call that worked has arguments like these")
        computed = self._apply_rules(scope)
        return computed if real is None or computed.observation else self._with_real_times(action, real)

    def _with_real_times(self, action: Action, real: Observation) -> Computed:
        """The rules run under two clocks. Only what differs between those replies is taken from the real one."""
        scopes = [self.scope(action, real).but(clock=time) for time in (_SOME_TIME, _SOME_TIME + ANOTHER_TIME)]
        first = self._apply_rules(scopes[0])
        if first.observation is None or (second := self._apply_rules(scopes[1]).observation) is None:
            return replace(first, observation=None)
        try:
            real_values(*(scopes[0].tool.parse(reply.text) for reply in (first.observation, second, real)))
        except (Differs, Undetermined):
            return first
        return replace(first, observation=replace(first.observation, text=real.text), took_from_reply=True)

    def _apply_rules(self, scope: Scope) -> Computed:
        try:
            value, case = rules.answer(scope)
        except Undetermined:
            return Computed(None, "no program has this tool, and the learned rules do not settle the call")
        source: Source = "code" if case or scope.tool.effect == "write" else self._source_of_read(scope)
        observation = self._to_observation(scope, value, source, is_error=bool(case and case.is_error))
        return Computed(observation, reads=scope.records_found(), case=case)

    def _code_step(self, action: Action) -> CodeStep:
        if self._latest_step is None or self._latest_step.action != action:
            elapsed, clock = timedelta(seconds=self.turn), self.episode.scenario.clock
            made_up_time = (self.episode.latest_recorded_time or _SOME_TIME) + elapsed
            chance = Randomness(f"{self.episode.seed}/python/{self.turn}", clock and clock + elapsed, made_up_time)
            self._latest_step = CodeStep(
                self.toolbox.code, action, self.scope(action), chance, self._is_answered_by_code(action)
            )
        return self._latest_step

    def _is_answered_by_code(self, action: Action) -> bool:
        return action.name in self.toolbox.code.tools and action.name not in self.toolbox.withheld

    def why_unanswered(self, action: Action) -> str:
        is_programmed = action.name in self.toolbox.code.tools or action.name in self.toolbox.withheld
        return self.compute(action).reason if is_programmed else ""

    def _source_of_read(self, scope: Scope) -> Source:
        """A record that the episode has not met before comes straight from a recording."""
        places = [(record.collection, record.key) for name, record in scope.known_records() if name in scope.tool.shows]
        own = (self.state.rows.get((collection, key or "")) for collection, key in places)
        met = any(collection in self.state.export for collection, _ in places) or any(
            row and (row.touched or row.known.keys() >= self.state.collections[place[0]].fields.keys())
            for row, place in zip(own, places, strict=True)
        )
        return "recording" if places and not met else "state"

    def _recorded(self, action: Action) -> Observation | None:
        scope = self.scope(action)
        topic, key = call_topic(scope.name), self._key(scope)
        if scope.tool.unreliable or (scope.tool.volatile and not self.episode.invent):
            return None
        if earlier := self.replies.get((topic, key)):
            return replace(earlier, source="state")
        values = scope.state.recorded_facts.recall(topic, key)
        if "text" not in values or (scope.tool.effect == "write" and "is_error" not in values):
            return None
        if not self.episode.invent and mask_times(values["text"]) != values["text"] and self._stamped_anything():
            return None  # The recording may show the time of its own write.
        recorded = Observation(values["text"], values.get("structured"), values.get("is_error", False), "recording")
        scope = scope.but(new_id=new_id(scope, recorded, self.turn))
        return None if self._contradiction(action, scope, recorded) else recorded

    def _stamped_anything(self) -> bool:
        tools = (self.toolbox.tools.get(write.tool, UNDECLARED) for write in self.writes)
        sources = (source for tool in tools for change in tool.changes or () for source in change.set.values())
        return any(map(tells_the_time, sources))

    def _key(self, scope: Scope) -> str:
        return call_key(scope.name, scope.args, self.writes, self.toolbox.tools)

    def may_invent(self, action: Action) -> bool:
        scope = self.scope(action)
        return questions.nothing_can_contradict(scope, self._key(scope) == call_key(scope.name, scope.args, (), {}))

    def question(self, action: Action) -> Question:
        if action.name not in self.toolbox.code.tools:
            return questions.ask(self.scope(action))
        step = self._code_step(action)
        question = questions.ask(step.as_if_unanswered(self.scope(action), has_succeeded=True))
        facts = step.facts_for_the_model() if self._is_answered_by_code(action) else []
        return replace(question, facts=[*facts, *question.facts])

    def _as_if_unanswered(
        self, action: Action, scope: Scope, findings: HookFindings | None = None, *, has_succeeded: bool = True
    ) -> Scope:
        if not self.toolbox.code.used:
            return scope
        return self._code_step(action).as_if_unanswered(scope, findings, has_succeeded=has_succeeded)

    def observation(self, action: Action, answer: Json, *, is_error: bool | None) -> Observation:
        scope = self.scope(action)
        text = write_reply(answer, scope.tool.style)
        like = next((c for c in scope.tool.fails if wording(c.example, {}) == wording(text, action.arguments)), None)
        if is_error is None:
            is_error = bool(like) or failed(Observation(text))
        # Some servers send failures as ordinary replies, and the simulator does as they do.
        if is_error and failed(Observation(text)) and scope.tool.fails:
            is_error = (like or scope.tool.fails[0]).is_error
        return self._to_observation(scope, scope.tool.parse(text), "model", is_error=is_error)

    def _to_observation(self, scope: Scope, value: Json, source: Source, *, is_error: bool) -> Observation:
        structured = None if is_error else rules.structured_content(scope, value)
        return Observation(write_reply(value, scope.tool.style), structured, is_error, source)

    def grounded(self, action: Action, observation: Observation) -> Observation:
        return observation  # Known fields are already fixed by the schema, and checked below.

    def validate_reply(self, action: Action, observation: Observation) -> str | None:
        scope = self.scope(action, observation)
        misshapen = questions.misshapen(self._as_if_unanswered(action, scope), observation)
        return misshapen or self._contradiction(action, scope, observation)

    def _contradiction(self, action: Action, scope: Scope, observation: Observation) -> str | None:
        if self.toolbox.code.used:
            return self._code_step(action).contradiction(scope, observation)
        return questions.contradiction(scope, observation)

    def commit(self, action: Action, observation: Observation) -> list[Fact]:
        result = None
        if self._is_answered_by_code(action) and observation.source != "fault":
            result = self._code_step(action).result_behind(observation)
        scope = self._code_step(action).scope if result else self.scope(action, observation)
        has_failed = result.has_failed if result else failed(observation)
        wrote = scope.tool.effect == "write" and not has_failed
        if result:
            state, trace = self._commit_result(action, observation, scope.but(state=result.state.fork()), wrote)
        elif self.is_transient(Turn(action, observation)):
            state, trace = scope.state, Trace()
        else:
            state, trace = self._commit_reply(action, observation, scope)
        if wrote:
            self._note_write(scope, scope.tool.parse(observation.text))
        self._note_history(action, observation, state)
        self._advance(state, trace)
        return state.recorded_facts.witnessed

    def commit_unanswered(self, action: Action) -> None:
        scope = self.scope(action).but(new_id=None)
        self.history = None
        if scope.tool.effect == "write":
            self._note_write(scope, "(unanswered)")
            scope = self._as_if_unanswered(action, scope, has_succeeded=False)
            self._advance(commit_unanswered_write(scope), Trace())

    def _note_history(self, action: Action, observation: Observation, state: State) -> None:
        if self.history is None or self.is_transient(Turn(action, observation)):
            return
        if observation.source == "real":
            self.history.witness(action, observation, state.recorded_facts)
        elif not self.history.is_recorded(action, state.recorded_facts):
            self.history = None
            return
        self.history = self.history.after(action, observation)

    def _note_write(self, scope: Scope, reply: Json) -> None:
        related = [record.last_seen() for _, record in scope.known_records()]
        write = make_write(scope.name, scope.args, reply, related)
        if scope.tool.creates and scope.new_id is None:
            write = write._replace(mentions=None)
        self.writes += (write,)

    def _advance(self, state: State, trace: Trace) -> None:
        self.state, self.trace, self._latest_step = state, trace, None
        self.turn += 1

    def _commit_result(
        self, action: Action, observation: Observation, after: Scope, wrote: bool
    ) -> tuple[State, Trace]:
        """For the reply that a written tool gave. `after` has the state that the tool left."""
        trace = Trace()
        # The user's own Python tool is taken to do all that the call does.
        if wrote and self.toolbox.code.tools[action.name].is_sandboxed:
            commit_computed_write(after)
        if observation.source == "real":
            self.toolbox.validator.note(action, observation, after.state.recorded_facts)
            self._note_reply(after, observation)
            self._code_step(action).reveal(observation, after.state, trace.findings)
        return after.state, trace

    def _commit_reply(self, action: Action, observation: Observation, scope: Scope) -> tuple[State, Trace]:
        """For any other reply."""
        self.toolbox.validator.note(action, observation, scope.state.recorded_facts)
        self._note_reply(scope, observation)
        if observation.source != "real":
            self._keep_picks(scope)
        findings = HookFindings()
        if failed(observation):
            state, trace = commit_refusal(scope, observation)
        else:
            note_first_id(scope)
            state, trace = commit_success(self._as_if_unanswered(action, scope, findings), observation)
        if action.name in self.toolbox.code.reveals:
            self._code_step(action).reveal(observation, state, findings)
        trace.findings = findings
        return state, trace

    def _keep_picks(self, scope: Scope) -> None:
        """A rule may pick among recordings that disagree. Running it again holds the episode to that pick."""
        if scope.state.recorded_facts.index.contested:
            with contextlib.suppress(Undetermined):
                rules.answer(scope)

    def is_transient(self, turn: Turn) -> bool:
        action, observation = turn.action, turn.observation
        if observation.source == "fault":
            return True
        return failed(observation) and (
            wording(observation.text, action.arguments) in self.toolbox.spec.passing_errors
            or (observation.source == "model" and sounds_transient(observation.text))
        )

    def _note_reply(self, scope: Scope, observation: Observation) -> None:
        topic, key = call_topic(scope.name), self._key(scope)
        reads = scope.tool.effect == "read"
        if (topic, key) not in self.replies:
            values = {
                "text": observation.text,
                "is_error": observation.is_error,
                "structured": observation.structured,
            }
            scope.state.recorded_facts.witness(topic, key, values, narrows=reads and not scope.tool.volatile)
        if reads or failed(observation):
            self.replies = self.replies | {(topic, key): observation}


def with_defaults(arguments: dict[str, Json], tool: McpTool) -> dict[str, Json]:
    """Leaving an argument out and passing its default are the same call."""
    properties = tool.input_schema.get("properties", {})
    defaults = {name: p["default"] for name, p in properties.items() if isinstance(p, dict) and "default" in p}
    # Documents generated from Python signatures spell a missing default as text.
    defaults = {name: value for name, value in defaults.items() if value != "None"}
    return {name: value for name, value in (defaults | arguments).items() if value is not None}
