"""The tools and hooks of a world's program and of the user's Python file, run over an episode's state."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nextstate.core.errors import ProgramError
from nextstate.core.types import Action, Json, Observation
from nextstate.core.values import failed, parse_or_text, same_reply
from nextstate.programs import made_up
from nextstate.programs.call import DeclaredTables, ProgramCall, Randomness
from nextstate.programs.footprint import ANY_TABLE
from nextstate.programs.program import Program, ToolFunction
from nextstate.programs.sql import DATABASE
from nextstate.programs.tables import Mistake, TableAccess
from nextstate.state.records import Undetermined
from nextstate.state.store import Provenance, State

ToObservation = Callable[[Json], Observation]
"""Writes what a tool returned in the way that the real system would."""


class WrittenTool(NamedTuple):
    program: Program
    function: ToolFunction
    is_sandboxed: bool


class HookFunction(NamedTuple):
    program: Program
    name: str


@dataclass(frozen=True)
class ToolResult:
    """The outcome of running a written tool once."""

    observation: Observation | None
    """None where it abstained, for the reason in `call.abstention`."""
    state: State
    """The state after the call."""
    call: ProgramCall
    took_from_reply: bool = False
    """Whether new ids or times were taken from the real reply."""
    has_failed: bool = False


@dataclass
class HookFindings:
    """What went wrong in the hooks of one turn."""

    contradictions: list[str] = field(default_factory=list)
    crash: str = ""


@dataclass(frozen=True)
class Code:
    """All written tools and hooks of a world, each under the name of the tool that it is for."""

    tools: Mapping[str, WrittenTool] = field(default_factory=dict)
    reveals: Mapping[str, Sequence[HookFunction]] = field(default_factory=dict)
    touches: Mapping[str, Sequence[HookFunction]] = field(default_factory=dict)
    tables: DeclaredTables = field(default_factory=DeclaredTables)
    used: Sequence[str] = ()
    """The collections that the code declares or names."""
    hidden_from_rules: Sequence[str] = ()
    """Those of them that no learned rule keeps up to date."""

    def run(self, action: Action, state: State, randomness: Randomness, to_observation: ToObservation) -> ToolResult:
        """Runs the action's tool on a copy of `state`. Raises `ProgramError` if it crashes.

        A call that abstains or gives an error reply leaves the state as it was.
        """
        program, function, _ = self.tools[action.name]
        call = ProgramCall("tool", self.tables, state.fork(), randomness)
        try:
            value = program.runner.run(call, function.name, _keywords(function, action))
        except Undetermined as reason:
            call.abstain(str(reason))
            return ToolResult(None, state, call)
        observation = to_observation(value)
        if failed(observation):
            call.writes.clear()
            return ToolResult(observation, _without_writes(state, call), call, has_failed=True)
        return ToolResult(observation, call.state, call)

    def without_guesses(
        self, first: ToolResult, action: Action, state: State, to_observation: ToObservation, real: Observation | None
    ) -> ToolResult:
        """Returns the run `first`, with its made-up ids and times taken from the real reply or left unknown."""
        second = self.run(action, state, first.call.randomness.for_second_run(), to_observation)
        if first.observation is None or second.observation is None:
            return second
        observation = first.observation
        values: made_up.RealValues = {}
        try:
            if (
                not same_reply(observation.text, second.observation.text)
                or observation.structured != second.observation.structured
            ):
                if real is None:
                    raise Undetermined("the reply has a new id or a time in it, which would be a guess")
                replies = (_whole(reply, like=real) for reply in (observation, second.observation, real))
                values = made_up.real_values(*replies)
                observation = replace(observation, text=real.text, structured=real.structured, blocks=real.blocks)
            after = _without_writes(state, first.call)
            for write in made_up.settled_writes(first.call.writes, second.call.writes, values):
                write.apply(self.tables, after)
        except made_up.RealReplyDiffers:
            return first
        except Undetermined as reason:
            return ToolResult(None, state, replace(first.call, abstention=str(reason)))
        return replace(first, observation=observation, state=after, took_from_reply=bool(values))

    def reveal(
        self,
        action: Action,
        observation: Observation,
        value: Json,
        state: State,
        randomness: Randomness,
        findings: HookFindings,
    ) -> None:
        """Runs the tool's `reveals` hooks on `state`, in place. A hook that abstains keeps what it had revealed."""
        provenance: Provenance = "invented" if observation.source == "model" else "recorded"
        for program, name in self.reveals.get(action.name, ()):
            call = ProgramCall("reveals", self.tables, state, randomness, provenance)
            try:
                with contextlib.suppress(Undetermined):
                    program.runner.run(call, name, action.arguments, [observation.text, value, failed(observation)])
            except ProgramError as error:
                findings.crash = str(error)
            findings.contradictions += call.contradictions

    def forget_touched(
        self, action: Action, state: State, randomness: Randomness, findings: HookFindings | None
    ) -> State:
        """Returns the state after a write that the code did not carry out, with all that it may change unknown."""
        if hooks := self.touches.get(action.name):
            call = ProgramCall("touches", self.tables, state.copy(), randomness)
            try:
                for program, name in hooks:
                    program.runner.run(call, name, action.arguments)
                return call.state
            except Undetermined:
                pass
            except ProgramError as error:
                if findings is not None:
                    findings.crash = str(error)
        state = state.copy()
        self._forget_footprint(action, state)
        return state

    def _forget_footprint(self, action: Action, state: State) -> None:
        def existing(names: Sequence[str]) -> list[TableAccess]:
            known = [name for name in names if self.tables.collection_of(name) in state.collections]
            return [self.tables.access(state, name) for name in known]

        written = self.tools.get(action.name)
        if written is None or not (written.function.footprint.writes or written.function.footprint.is_finished):
            # A write whose code is unfinished, and shows no write yet, may do anything.
            for table in existing(self.used if written else self.hidden_from_rules):
                table.forget_all()
            return
        footprint = written.function.footprint
        whole = [*state.collections] if ANY_TABLE in footprint.whole else sorted(footprint.whole)
        if footprint.runs_sql:
            whole += [DATABASE, *self.tables.in_sql(state)]
        for table in existing(whole):
            table.forget_all()
        for table in existing(sorted(footprint.grown)):
            table.may_grow()
        given = {written.function.parameter_for(name): value for name, value in action.arguments.items()}
        for name, parameter in sorted(footprint.records):
            for table in existing([name]):
                _forget_record(table, given.get(parameter))


def _forget_record(table: TableAccess, key: Json) -> None:
    """Forgets one record, or the whole table if the argument was left out or is not a key."""
    if key is not None:
        with contextlib.suppress(Mistake):
            table.forget(key, ())
            return
    table.forget_all()


def _keywords(function: ToolFunction, action: Action) -> dict[str, Json]:
    keywords = {function.parameter_for(name): value for name, value in action.arguments.items()}
    for name in keywords:
        if name not in function.parameters and not function.takes_any:
            raise Undetermined(f'the function {function.name} has no parameter for the argument "{name}"')
    for name in function.required:
        if name not in keywords:
            raise Undetermined(f'the call leaves out "{name}", for which the function {function.name} has no default')
    return keywords


def _without_writes(state: State, call: ProgramCall) -> State:
    """Returns the state as it was before the call, but with the call's picks among recordings that disagree."""
    before = state.copy()
    before.recorded_facts = call.state.recorded_facts
    return before


def _whole(reply: Observation, like: Observation) -> Json:
    """Returns the reply's value, with its structured content if `like` has any."""
    value = parse_or_text(reply.text)
    return value if like.structured is None else [value, reply.structured]
