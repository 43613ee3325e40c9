"""The interface between a domain and the simulator. The simulator's step is the same for every domain."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, Self

import pydantic

from nextstate.core.errors import InputError
from nextstate.core.faults import Fault
from nextstate.core.files import Settings
from nextstate.core.mcp import is_tool
from nextstate.core.scenario import Scenario
from nextstate.core.schemas import schema_problem
from nextstate.core.types import Action, Effect, Json, Observation, Tool, Trajectory, Turn
from nextstate.http.operations import Operation
from nextstate.state.facts import Fact, RecordedFacts

WORLD_FORMAT = 1


def _valid_schema(schema: dict[str, Json]) -> dict[str, Json]:
    if fault := schema_problem(schema):
        raise ValueError(fault)
    return schema


JsonSchema = Annotated[dict[str, Json], pydantic.AfterValidator(_valid_schema)]
FileName = Annotated[str, pydantic.StringConstraints(pattern=r"^\w[\w.-]*$")]
"""A file beside `world.yaml`. It has no folder part, so a world cannot point outside itself."""


class ToolSpec(Settings):
    title: str = ""
    description: str = ""
    input_schema: JsonSchema = {"type": "object"}
    output_schema: JsonSchema | None = None
    annotations: dict[str, Json] | None = None
    http: Operation | None = None

    def definition(self, name: str) -> Tool:
        http = self.http.model_dump(exclude_defaults=True) if self.http else None
        return Tool(name, self.description, self.input_schema, self.output_schema, self.annotations, self.title, http)


class WorldSpec(Settings):
    """The part of `world.yaml` that every domain has."""

    format: Literal[1] = 1
    domain: str
    notes: str = ""
    """Anything that the world model should know about the system."""
    recordings: FileName | None = None
    state: FileName | None = None
    """The initial state that episodes have unless their scenario gives another."""
    servers: dict[str, dict[str, Json]] = {}
    """What each MCP server said about itself, by name. A lone server has the name ""."""
    tools: Mapping[str, ToolSpec] = {}

    @property
    def is_http(self) -> bool:
        """Whether the tools are the operations of an HTTP API."""
        return any(tool.http for tool in self.tools.values())

    @property
    def fault_domain(self) -> str:
        """Whose kinds of fault apply. An HTTP API has its own, although its domain is mcp."""
        return "http" if self.is_http else self.domain

    def unused(self, state: Mapping[str, Json]) -> list[str]:
        """The parts of an initial state that no rule of this world can see."""
        return []

    def advice(self, name: str, calls: int, *, has_state: bool) -> str:
        """What would most help the world to answer this tool without a model."""
        return "more logs"

    def effect_of(self, action: Action) -> Effect:
        return "read"

    def action_space(self) -> list[Tool]:
        return [tool.definition(name) for name, tool in self.tools.items() if is_tool(name)]


@dataclass(frozen=True)
class Question:
    """What the world model is told about an action, and what it may answer."""

    facts: Sequence[str] = ()
    """The most useful first. If not all fit in the prompt, it says how many are left out."""
    code: Sequence[str] = ()
    """The tool's program or rules, for a model that can read them."""
    schema: Json = None
    """The shape of a whole reply. None where any text will do."""
    base: Json = None
    """The record or screen that the reply is a small change to, if there is one."""
    edit_schema: Json = None
    subject: str = ""
    """The element or the address that the action is aimed at. Recorded turns with the same one are shown first."""
    errors: Sequence[str] = ()
    """Wordings of the ways in which this action might fail here."""
    may_fail: bool = True
    may_succeed: bool = True
    orders: Sequence[str] = ()
    """Instructions and conditions that hold for this turn."""
    is_checked: bool = True
    part: str = ""
    """What to write in place of the whole reply, if code computes the rest."""


@dataclass(frozen=True)
class Episode:
    """What a tracker starts from."""

    recorded_facts: RecordedFacts
    scenario: Scenario = field(default_factory=Scenario)
    seed: int = 0
    invent: bool = True
    """Whether code may make up new ids and times. Scoring turns this off, as they would be guesses."""
    start: str = ""
    """The first observation, where the episode follows a recording that has one."""
    latest_recorded_time: datetime | None = None
    """Where a program's clock starts if the scenario has none."""


class Tracker(Protocol):
    """Holds the facts of one episode. Only `commit`, `commit_unanswered` and `set_conditions` change them."""

    @property
    def tools(self) -> Sequence[Tool]: ...

    @property
    def start(self) -> str:
        """What the agent first sees."""

    def validate(self, action: Action) -> Observation | None:
        """Returns the error for a malformed action, or None for a valid one."""

    def recall(self, action: Action) -> Observation | None:
        """Returns the reply if it can be computed from the state or recalled from a recording."""

    def may_invent(self, action: Action) -> bool:
        """Whether nothing that is known could contradict the reply, so that even a weak model may write it."""

    def question(self, action: Action) -> Question:
        """Returns what the model is told about this action."""

    def observation(self, action: Action, answer: Json, *, is_error: bool | None) -> Observation:
        """Returns a model's answer in the form in which this environment would send it."""

    def grounded(self, action: Action, observation: Observation) -> Observation:
        """Returns the model's observation, corrected wherever the truth is known."""

    def validate_reply(self, action: Action, observation: Observation) -> str | None:
        """Returns the reason why this cannot be the reply, or None if it can."""

    def is_transient(self, turn: Turn) -> bool:
        """Whether this is an error that says nothing about the state, such as a rate limit."""

    def commit(self, action: Action, observation: Observation) -> Sequence[Fact]:
        """Updates the state with this turn. Returns what it showed of the state that the episode started in."""

    def commit_unanswered(self, action: Action) -> None:
        """Updates the state for an action that was taken, and whose reply is unknown."""

    def set_conditions(self, conditions: Sequence[Fault]) -> None:
        """Replaces the conditions that held so far, such as a full disk."""

    def visible_state(self) -> dict[str, Any]:
        """The names that a fault's or a verifier's expression can use."""

    def fork(self) -> Self: ...


class CodeRun(Protocol):
    """The run of a world's code for one action in one state. The code runs at most once, when first needed."""

    @property
    def action(self) -> Action: ...


class Programmed(ABC):
    """A tracker whose world can have a program or Python tools."""

    @abstractmethod
    def code_run(self, action: Action) -> CodeRun | None:
        """Returns None if the world has no code."""

    @abstractmethod
    def using(self, code_run: Any) -> Tracker:
        """Returns a copy that takes the code's result from this run until its next commit."""

    @abstractmethod
    def why_unanswered(self, action: Action) -> str:
        """Returns a sentence on why code does not answer, or nothing if no reason is known."""


class BadPart(ValueError):
    """The model's answer cannot be the part that it was asked for. The message is sent back to it."""


class AsksForParts(ABC):
    """A tracker that can compute a reply once the model has supplied a part, such as a file or a program's output."""

    @abstractmethod
    def missing_part(self, action: Action) -> Question | None:
        """Returns the question about the first missing part, or None if the model must write the whole reply."""

    @abstractmethod
    def with_part(self, action: Action, answer: Json, *, is_error: bool) -> Tracker:
        """Returns a copy that knows the answer to `missing_part`. Raises `BadPart` if it does not fit."""


class HasSources(ABC):
    """A tracker that knows more than a prompt holds, such as whole tables. The model may look things up in it."""

    @abstractmethod
    def sources(self) -> Mapping[str, str]:
        """Returns the name of each source, with a line on what it holds and what a query is."""

    @abstractmethod
    def look_up(self, source: str, query: str) -> Sequence[str]:
        """Returns what is known in a source that matches the query, the best first. The prompt takes what fits."""


def code_run_for(tracker: Tracker, action: Action) -> CodeRun | None:
    return tracker.code_run(action) if isinstance(tracker, Programmed) else None


def with_code_run(tracker: Tracker, code_run: CodeRun | None) -> Tracker:
    """Returns the tracker to go on with. It answers and commits the run's action without running the code again."""
    if code_run and isinstance(tracker, Programmed):
        return tracker.using(code_run)
    return tracker


def _no_exports(paths: Sequence[Path]) -> dict[str, Json]:
    if paths:
        raise InputError(f"{paths[0]}: this domain takes no snapshot. Give a first screen as `state: {{start: ...}}`.")
    return {}


@dataclass(frozen=True)
class Domain:
    name: str
    spec: type[WorldSpec]
    learn: Callable[[Sequence[Trajectory], Sequence[Tool], Mapping[str, Json]], WorldSpec]
    """Learns a spec from recordings, tool definitions and the state that the recordings started in."""
    trackers: Callable[[Any, Mapping[str, Json]], Callable[[Episode], Tracker]]
    """Prepares a spec and an initial state once, for any number of episodes."""
    task_prompt: Path
    read_state: Callable[[Sequence[Path]], dict[str, Json]] = _no_exports
    indexes_with_state: bool = False
    """Recordings are indexed as if they began in the world's state, which shows up those that did not."""
