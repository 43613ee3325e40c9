"""The facts of one episode with a set of tools."""

import contextlib
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Self

from nextstate.core.errors import suggest
from nextstate.core.faults import Fault
from nextstate.core.schemas import Checker
from nextstate.core.times import mask_times
from nextstate.core.types import Action, Json, Observation, Source, Tool, Turn
from nextstate.core.values import digest, failed, same_reply, seeded, sounds_passing
from nextstate.domains.base import Episode, Question
from nextstate.domains.mcp import questions, rules
from nextstate.domains.mcp.calls import UNDECLARED, Write, call_key, call_topic, make_write, names_in
from nextstate.domains.mcp.commits import Trace, commit_refusal, commit_success
from nextstate.domains.mcp.python_tools import (
    PythonTool,
    ToolState,
    describe,
    load_python_tools,
    run_python_tool,
)
from nextstate.domains.mcp.replies import wording, write_reply
from nextstate.domains.mcp.scope import Scope
from nextstate.domains.mcp.sightings import value_at
from nextstate.domains.mcp.spec import McpSpec, McpTool
from nextstate.rules.expressions import Local, tells_the_time
from nextstate.state.exports import fit_export
from nextstate.state.facts import Fact
from nextstate.state.ids import fresh_id, ids_in
from nextstate.state.records import Undetermined
from nextstate.state.store import State


class Toolbox:
    """What all episodes with the same world, initial state and Python tools share."""

    def __init__(self, spec: McpSpec, state: Mapping[str, Json], python: Path | None = None) -> None:
        self.spec = spec
        self.export, self.collections = fit_export(state, spec.collections)
        self.python: dict[str, PythonTool] = load_python_tools(python) if python else {}
        added = [describe(name, function) for name, function in self.python.items() if name not in spec.tools]
        self.tools = dict(spec.tools)
        for tool in added:
            self.tools[tool.name] = McpTool(
                effect="write", description=tool.description, input_schema=tool.input_schema, style="json"
            )
        self.action_space: list[Tool] = spec.action_space() + added
        self.defaults = {name: with_defaults({}, tool) for name, tool in self.tools.items()}
        self.checkers = {name: Checker(tool.input_schema) for name, tool in self.tools.items()}

    def __call__(self, episode: Episode) -> "ToolTracker":
        return ToolTracker(self, episode, State(self.collections, self.export, episode.recollection, episode.invent))


@dataclass
class ToolTracker:
    toolbox: Toolbox
    episode: Episode
    state: State
    writes: tuple[Write, ...] = ()
    replies: dict[tuple[str, str], Observation] = field(default_factory=dict)
    turn: int = 0
    trace: Trace = field(default_factory=Trace)
    """What the last commit did."""
    _python_result: tuple[Action, Observation, State] | None = None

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
        return {name: scope.lookup(name) for name in self.toolbox.collections}

    def validate(self, action: Action) -> Observation | None:
        tool = self.toolbox.tools.get(action.name)
        if tool is None:
            if not self.episode.invent and any(known.inferred for known in self.toolbox.tools.values()):
                return None  # The real system may have tools that no log showed.
            text = f'Error: unknown tool "{action.name}". {suggest(action.name, self.toolbox.tools)}'
            return Observation(text, is_error=True, source="code")
        checker = self.toolbox.checkers[action.name]
        if (violation := self._violation(action)) is None:
            return None
        recorded = self.state.recollection.fork().recall("invalid", violation)
        if recorded.get("accepted") or (tool.inferred and not self.episode.invent):
            return None
        text = f"Error: invalid arguments for {action.name}: {checker.problem(action.arguments)}"
        return self._recorded(self.scope(action)) or Observation(
            recorded.get("text", text), is_error=recorded.get("is_error", True), source="code"
        )

    def _violation(self, action: Action) -> str | None:
        """Names the way in which the arguments break the schema, apart from their values."""
        checker = self.toolbox.checkers.get(action.name)
        found = checker and checker.violation(action.arguments)
        if not found:
            return None
        return digest(action.name, found.rule)

    def scope(self, action: Action, observation: Observation | None = None) -> Scope:
        """The call, against a scratch copy of the state."""
        tool = self.toolbox.tools.get(action.name, UNDECLARED)
        given = self.toolbox.defaults.get(action.name, {}) | action.arguments
        arguments = {name: value for name, value in given.items() if value is not None}
        scope = Scope(tool, self.state.fork(), arguments, name=action.name, seed=self.episode.seed)
        scope.clock, scope.elapsed = self.episode.scenario.clock, timedelta(seconds=self.turn)
        scope.new_id = self._new_id(scope, observation)
        return scope

    def _new_id(self, scope: Scope, observation: Observation | None) -> Json:
        if (creation := scope.tool.creates) is None:
            return None
        kind = self.toolbox.collections[creation.collection]
        if observation and creation.id_at is not None:
            given = value_at(scope.tool.parse(observation.text), creation.id_at)
            if kind.ids and isinstance(given, str) and " " in given:
                return next(iter(ids_in(given, kind.ids, scope.args)), None)
            return given if isinstance(given, str | int) else None
        certain = kind.ids and kind.ids.sequential and scope.state.listed(creation.collection)
        if not (certain or self.episode.invent):
            return None
        used = scope.state.keys_ever_used(creation.collection)
        return fresh_id(kind, used, seeded(self.episode.seed, "id", self.turn))

    def recall(self, action: Action) -> Observation | None:
        if action.name in self.toolbox.python:
            return self._run_python(action)[1]
        scope = self.scope(action)
        try:
            value, case = rules.answer(scope)
        except Undetermined:
            return self._recorded(scope)
        source: Source = "code" if case or scope.tool.effect == "write" else self._source_of_read(scope)
        return self._dress(scope, value, source, is_error=bool(case and case.is_error))

    def _source_of_read(self, scope: Scope) -> Source:
        """A record that the episode has not met before comes straight from a recording."""
        places = [(record.collection, record.key) for name, record in scope.known_records() if name in scope.tool.shows]
        own = (self.state.rows.get((collection, key or "")) for collection, key in places)
        met = any(collection in self.state.export for collection, _ in places) or any(
            row and (row.touched or row.known.keys() >= self.state.collections[place[0]].fields.keys())
            for row, place in zip(own, places, strict=True)
        )
        return "recording" if places and not met else "state"

    def _recorded(self, scope: Scope) -> Observation | None:
        topic, key = call_topic(scope.name), self._key(scope)
        if scope.tool.volatile and not self.episode.invent:
            return None
        if earlier := self.replies.get((topic, key)):
            return replace(earlier, source="state")
        values = scope.state.recollection.recall(topic, key)
        if "text" not in values or (scope.tool.effect == "write" and "is_error" not in values):
            return None
        if not self.episode.invent and mask_times(values["text"]) != values["text"] and self._stamped_anything():
            return None  # The recording may show the time of its own write.
        recorded = Observation(values["text"], values.get("structured"), values.get("is_error", False), "recording")
        return None if questions.contradiction(scope.but(new_id=self._new_id(scope, recorded)), recorded) else recorded

    def _stamped_anything(self) -> bool:
        tools = (self.toolbox.tools.get(write.tool, UNDECLARED) for write in self.writes)
        sources = (source for tool in tools for change in tool.changes or () for source in change.set.values())
        return any(map(tells_the_time, sources))

    def _key(self, scope: Scope) -> str:
        return call_key(scope.name, scope.args, self.writes, self.toolbox.tools)

    def _run_python(self, action: Action) -> tuple[Action, Observation, State]:
        if self._python_result is None or self._python_result[0] != action:
            scope = self.scope(action)
            state = ToolState(
                scope.state,
                scope.clock and scope.clock + scope.elapsed,
                seeded(self.episode.seed, "python", self.turn),
            )
            result = run_python_tool(self.toolbox.python[action.name], state, action.arguments)
            if isinstance(result, Observation):
                observation = replace(result, source="code")
            else:
                observation = self._dress(scope, result, "code", is_error=False)
            self._python_result = (
                action,
                observation,
                self.state.fork() if failed(observation) else scope.state,
            )
        return self._python_result

    def question(self, action: Action) -> Question:
        return questions.ask(self.scope(action))

    def observation(self, action: Action, answer: Json, *, is_error: bool | None) -> Observation:
        scope = self.scope(action)
        text = write_reply(answer, scope.tool.style)
        like = next((c for c in scope.tool.fails if wording(c.example, {}) == wording(text, action.arguments)), None)
        if is_error is None:
            is_error = bool(like) or failed(Observation(text))
        # Some servers send failures as ordinary replies, and the simulator does as they do.
        if is_error and failed(Observation(text)) and scope.tool.fails:
            is_error = (like or scope.tool.fails[0]).is_error
        return self._dress(scope, scope.tool.parse(text), "model", is_error=is_error)

    def _dress(self, scope: Scope, value: Json, source: Source, *, is_error: bool) -> Observation:
        try:
            structured = None if is_error else rules.evaluate(scope.tool.structured, Local("reply", value, scope))
        except Undetermined:
            structured = None
        return Observation(write_reply(value, scope.tool.style), structured, is_error, source)

    def grounded(self, action: Action, observation: Observation) -> Observation:
        return observation  # Known fields are already fixed by the schema, and checked below.

    def objection(self, action: Action, observation: Observation) -> str | None:
        scope = self.scope(action, observation)
        return questions.misshapen(scope, observation) or questions.contradiction(scope, observation)

    def commit(self, action: Action, observation: Observation) -> list[Fact]:
        scope = self.scope(action, observation)
        state, trace, has_failed = scope.state, Trace(), failed(observation)
        if python := self._python_state(action, observation):
            state = python
        elif not self.is_passing(Turn(action, observation)):
            self._note_invalid(action, observation, state)
            self._note_reply(scope, observation)
            if observation.source != "real":
                self._keep_picks(scope)
            state, trace = (commit_refusal if has_failed else commit_success)(scope, observation)
        wrote = python.rows != self.state.rows if python else scope.tool.effect == "write" and not has_failed
        if wrote:
            related = [record.last_seen() for _, record in scope.known_records()]
            self.writes += (make_write(action.name, scope.args, scope.tool.parse(observation.text), related),)
        self.state, self.trace, self._python_result = state, trace, None
        self.turn += 1
        return state.recollection.witnessed

    def _keep_picks(self, scope: Scope) -> None:
        """A rule may pick among recordings that disagree. Running it again holds the episode to that pick."""
        if scope.state.recollection.index.contested:
            with contextlib.suppress(Undetermined):
                rules.answer(scope)

    def _python_state(self, action: Action, observation: Observation) -> State | None:
        """The Python tool's changes, unless the reply being committed is not the one that it gave."""
        if self._python_result and self._python_result[0] == action:
            _, predicted, state = self._python_result
            return state if same_reply(predicted.text, observation.text) else None
        return None

    def is_passing(self, turn: Turn) -> bool:
        action, observation = turn.action, turn.observation
        if observation.source == "fault":
            return True
        return failed(observation) and (
            wording(observation.text, action.arguments) in self.toolbox.spec.passing_errors
            or (observation.source == "model" and sounds_passing(observation.text))
        )

    def _note_invalid(self, action: Action, observation: Observation, state: State) -> None:
        if observation.source != "real" or (violation := self._violation(action)) is None:
            return
        if not failed(observation):
            state.recollection.witness("invalid", violation, {"accepted": True}, narrows=False)
        elif not any(value in observation.text for value in names_in(action.arguments)):
            values = {"text": observation.text, "is_error": observation.is_error}
            state.recollection.witness("invalid", violation, values, narrows=False)

    def _note_reply(self, scope: Scope, observation: Observation) -> None:
        topic, key = call_topic(scope.name), self._key(scope)
        reads = scope.tool.effect == "read"
        if (topic, key) not in self.replies:
            values = {
                "text": observation.text,
                "is_error": observation.is_error,
                "structured": observation.structured,
            }
            scope.state.recollection.witness(topic, key, values, narrows=reads and not scope.tool.volatile)
        if reads or failed(observation):
            self.replies = self.replies | {(topic, key): observation}


def with_defaults(arguments: dict[str, Json], tool: McpTool) -> dict[str, Json]:
    """Leaving an argument out and passing its default are the same call."""
    properties = tool.input_schema.get("properties", {})
    defaults = {name: p["default"] for name, p in properties.items() if isinstance(p, dict) and "default" in p}
    # Documents generated from Python signatures spell a missing default as text.
    defaults = {name: value for name, value in defaults.items() if value != "None"}
    return {name: value for name, value in (defaults | arguments).items() if value is not None}
