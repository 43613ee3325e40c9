"""Actions, observations and trajectories, in one form for every domain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

Json: TypeAlias = Any
DOMAIN_NAMES = ("mcp", "search", "terminal", "swe", "android", "web", "os")
Source: TypeAlias = Literal["fault", "state", "recording", "code", "model", "real"]
Effect: TypeAlias = Literal["read", "idempotent", "write"]
"""An idempotent write does no harm when it is repeated."""


@dataclass(frozen=True, slots=True)
class Action:
    """What an agent does in one turn.

    A tool call is its name and arguments. A batch of keystrokes is
    `Action("keystrokes", {"commands": [{"keystrokes": "ls\\n", "duration": 0.1}]})`, and a GUI
    turn is a call such as `Action("click", {"bid": "12"})`.
    """

    name: str
    arguments: dict[str, Json] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Delivery:
    """How a fault makes an HTTP response travel."""

    delay: float = 0
    is_dropped: bool = False
    """The connection closes before any response."""
    whole_reply: str = ""
    """If given, the connection closes in the middle of this reply's body."""
    bytes_sent: int | None = None


@dataclass(frozen=True, slots=True)
class Observation:
    """What the environment answers: a tool's reply, a terminal screen or a GUI tree."""

    text: str
    structured: Json = None
    is_error: bool = False
    source: Source = "real"
    done: bool = False
    blocks: list[dict[str, Json]] | None = None
    """MCP's content blocks, if the reply was anything but one plain text. `text` then describes them."""
    error_code: int | None = None
    """The JSON-RPC code, if the server answered with a protocol error and not with a result."""
    delivery: Delivery | None = None

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        fields = dict(data)
        if fields.get("delivery"):
            fields["delivery"] = Delivery(**fields["delivery"])
        return cls(**fields)


@dataclass(frozen=True, slots=True)
class Tool:
    """One entry of an action space."""

    name: str
    description: str = ""
    input_schema: dict[str, Json] = field(default_factory=lambda: {"type": "object"})
    output_schema: dict[str, Json] | None = None
    annotations: dict[str, Json] | None = None
    title: str = ""
    http: dict[str, Json] | None = None
    """For an operation of an HTTP API: its method and path, and where the arguments go."""


@dataclass(frozen=True, slots=True)
class Turn:
    action: Action
    observation: Observation

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        return cls(Action(**data["action"]), Observation.from_json(data["observation"]))


@dataclass(frozen=True, slots=True)
class Thought:
    """What the world model was asked for a turn, and what it wrote."""

    prompt: Sequence[Mapping[str, Any]]
    reasoning: str
    answer: str
    repeated: int = 0
    """How many leading messages are left out of `prompt`, because the episode's previous thought has them."""


@dataclass(frozen=True, slots=True)
class Step:
    """A turn as the agent saw it, beside what really happened."""

    action: Action
    observation: Observation
    truth: Turn | None
    """The call as it reached the environment, and the true reply. None if a fault stopped it on the way."""
    effect: Effect = "read"
    faults: tuple[int, ...] = ()
    """The positions of the fault rules that fired."""
    thought: Thought | None = None


@dataclass(frozen=True, slots=True)
class Utterance:
    """A message between the user and the agent, sent after `turn` turns had been taken."""

    role: Literal["system", "user", "assistant"]
    text: str
    turn: int


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a trajectory was read: the file's name, the place in it, and the log format."""

    file: str = ""
    place: str = ""
    format: str = ""


@dataclass(frozen=True, slots=True)
class Trajectory:
    """One recorded episode."""

    turns: tuple[Turn, ...]
    id: str = ""
    domain: str = "mcp"
    task: str = ""
    task_id: str = ""
    initial_state: str = ""
    tools: tuple[Tool, ...] = ()
    talk: tuple[Utterance, ...] = ()
    reward: float | None = None
    origin: Origin = Origin()
    servers: Mapping[str, dict[str, Json]] = field(default_factory=dict)
    """What each MCP server said about itself: its instructions, resources and prompts. A lone one has the name ""."""
    unpaired: tuple[str, ...] = field(default=(), compare=False)
    """Describes each call without a result, and each result without a call, that its log held. It is not stored."""
