"""What the trackers of text and screen domains have in common."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from nextstate.core.errors import suggest
from nextstate.core.faults import Fault
from nextstate.core.schemas import SchemaChecker, infer_schema, schema_problem
from nextstate.core.types import Action, Json, Observation, Tool, Trajectory, Turn
from nextstate.core.values import compact, looks_like_error, looks_transient
from nextstate.domains.base import Episode, ToolSpec, WorldSpec
from nextstate.state.facts import Fact, RecordedFacts


def arguments_schema(*required: str, **properties: Json) -> dict[str, Json]:
    """Returns the JSON schema of a tool's arguments. Each property is a schema, or just the name of a type."""
    schemas = {name: {"type": schema} if isinstance(schema, str) else schema for name, schema in properties.items()}
    return {"type": "object", "properties": schemas, "required": list(required)}


def action_error(tools: Sequence[Tool], action: Action) -> str | None:
    """Returns the error for an unknown action or bad arguments. Real and simulated environments both use it."""
    tool = next((tool for tool in tools if tool.name == action.name), None)
    if tool is None:
        return f'Error: unknown action "{action.name}". {suggest(action.name, (tool.name for tool in tools))}'
    if problem := SchemaChecker(tool.input_schema).problem(action.arguments):
        return f"Error: invalid arguments for {action.name}: {problem}"
    return None


def action_space(trajectories: Sequence[Trajectory], given: Iterable[Tool]) -> tuple[dict[str, ToolSpec], bool]:
    """Returns the declared actions together with any others that were taken, and whether all were declared."""
    declared = {tool.name: tool for trajectory in trajectories for tool in trajectory.tools}
    declared |= {tool.name: tool for tool in given}
    tools = {
        name: ToolSpec(title=tool.title, description=tool.description, input_schema=tool.input_schema)
        for name, tool in declared.items()
        if not schema_problem(tool.input_schema)
    }
    undeclared: dict[str, list[Json]] = {}
    for trajectory in trajectories:
        for turn in trajectory.turns:
            if turn.action.name not in tools and not turn.observation.is_error:
                undeclared.setdefault(turn.action.name, []).append(turn.action.arguments)
    for name, calls in undeclared.items():
        tools[name] = ToolSpec(input_schema={"type": "object", "properties": infer_schema(calls).get("properties", {})})
    return tools, not undeclared


class SimpleSpec(WorldSpec):
    declared: bool = False
    """The action space was declared in full, so an action outside it is sure to be refused."""


@dataclass
class SimpleTracker:
    """Defaults for most of `Tracker`. A subclass writes `recall`, `question` and `note`.

    A fork is a shallow copy, so a subclass must replace the values in its fields and never mutate them.
    """

    spec: SimpleSpec
    episode: Episode
    recorded_facts: RecordedFacts = field(init=False)
    start: str = field(init=False)

    def __post_init__(self) -> None:
        self.recorded_facts = self.episode.recorded_facts
        self.tools = self.spec.action_space()
        self.start = self.episode.start or self.episode.scenario.state.get("start") or ""
        if not self.start and self.episode.invent:
            self.start = self.recorded_facts.fork().recall("start", "").get("text", "")

    def fork(self) -> Self:
        return copy.copy(self)

    def set_conditions(self, conditions: Sequence[Fault]) -> None:
        pass

    def visible_state(self) -> dict[str, Json]:
        return {}

    def validate(self, action: Action) -> Observation | None:
        text = self._sure_refusal(action)
        return Observation(text, is_error=True, source="code") if text else None

    def _sure_refusal(self, action: Action) -> str | None:
        """A real system may have actions that no recording shows, unless all were declared."""
        return action_error(self.tools, action) if self.spec.declared or self.episode.invent else None

    def observation(self, action: Action, answer: Json, *, is_error: bool | None) -> Observation:
        text = answer if isinstance(answer, str) else compact(answer)
        return Observation(text, is_error=looks_like_error(text) if is_error is None else is_error, source="model")

    def grounded(self, action: Action, observation: Observation) -> Observation:
        return observation

    def validate_reply(self, action: Action, observation: Observation) -> str | None:
        return None

    def is_transient(self, turn: Turn) -> bool:
        reply = turn.observation
        return reply.source == "fault" or (reply.is_error and looks_transient(reply.text))

    def commit(self, action: Action, observation: Observation) -> list[Fact]:
        self.recorded_facts = self.recorded_facts.fork()
        if self.start:
            self.recorded_facts.witness("start", "", {"text": self.start}, narrows=False)
        was_refused = observation.is_error and self._sure_refusal(action) is not None
        if not was_refused and not self.is_transient(Turn(action, observation)):
            self.note(action, observation)
        return self.recorded_facts.witnessed

    def commit_unanswered(self, action: Action) -> None:
        pass

    def may_invent(self, action: Action) -> bool:
        return True

    def note(self, action: Action, observation: Observation) -> None:
        """Updates the tracker with what a reply shows. It is not called for a malformed action or a transient error."""
        raise NotImplementedError

    def recorded(self, topic: str, key: str) -> Observation | None:
        """Returns a reply that the recordings stored with `record` under this topic and key, if there is one."""
        values = self.recorded_facts.fork().recall(topic, key)
        if "text" not in values:
            return None
        return Observation(values["text"], is_error=values.get("is_error", False), source="recording")

    def record(self, topic: str, key: str, observation: Observation) -> None:
        self.recorded_facts.witness(
            topic, key, {"text": observation.text, "is_error": observation.is_error}, narrows=False
        )
