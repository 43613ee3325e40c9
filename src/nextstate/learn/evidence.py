"""What a finding about new logs consists of, and how much evidence it takes."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from math import comb

from nextstate.core.types import Json, Observation, Trajectory
from nextstate.core.values import canonical, failed
from nextstate.domains.mcp.replies import parse_reply

UNLIKELY, VERY_UNLIKELY = 0.01, 0.001
SEVERAL = 3


@dataclass(frozen=True)
class LogPosition:
    """A turn of a recording. Turns count from 1."""

    recording: str
    log: str
    turn: int
    tool: str
    arguments: dict[str, Json]
    real: str


def log_of(recording: Trajectory) -> str:
    task = f"task {recording.task_id}" if recording.task_id else ""
    return ", ".join(filter(None, [recording.origin.file, recording.origin.place, task])) or recording.id


def place_of(recording: Trajectory, position: int) -> LogPosition:
    turn = recording.turns[position]
    name, arguments = turn.action.name, turn.action.arguments
    return LogPosition(recording.id, log_of(recording), position + 1, name, arguments, turn.observation.text)


@dataclass(eq=False)
class LoggedCall:
    """A turn of the world's recordings or of the new logs."""

    recording: Trajectory
    position: int
    style: str = ""
    is_sealed: bool = False
    computed: Observation | None = None
    """The world's reply to a new call."""
    is_exact: bool = False

    @property
    def tool(self) -> str:
        return self.recording.turns[self.position].action.name

    @property
    def arguments(self) -> dict[str, Json]:
        return self.recording.turns[self.position].action.arguments

    @property
    def reply(self) -> Observation:
        return self.recording.turns[self.position].observation

    @cached_property
    def value(self) -> Json:
        return parse_reply(self.reply.text, self.style)

    @cached_property
    def is_refused(self) -> bool:
        return failed(self.reply)

    @cached_property
    def request(self) -> str:
        return canonical(self.arguments)

    @property
    def place(self) -> LogPosition:
        return place_of(self.recording, self.position)


@dataclass(frozen=True)
class DriftFinding:
    kind: str
    message: str
    calls: Sequence[LoggedCall]
    """The new calls that show it. The first is the example."""
    is_drift: bool = True
    """False where other data or too few logs would explain it as well."""
    field: tuple[str, ...] | None = None
    """The keys that lead to a changed field."""
    declaration: LogPosition | None = None
    """The example, where only a log's list of tools shows it."""

    @property
    def example(self) -> LogPosition:
        return self.declaration or self.calls[0].place

    @property
    def count(self) -> int:
        return len(self.calls) or 1

    def as_json(self) -> dict[str, Json]:
        return {
            "kind": self.kind,
            "tool": self.example.tool,
            "message": self.message,
            "count": self.count,
            "example": asdict(self.example),
        }


def distinct(calls: Iterable[LoggedCall]) -> list[LoggedCall]:
    """A call that is repeated in an episode, with the same reply, is no further evidence."""
    return list({(call.recording.id, call.request, call.reply.text): call for call in calls}.values())


def chance_all_among(hits: int, among: int, others: int) -> float:
    """The chance that all `hits` fall among these cases and none among the `others`, if the cases are alike."""
    return comb(among, hits) / comb(among + others, hits)


def is_lasting(before: int, shown: Sequence[bool], least: int) -> bool:
    """Whether what none of the cases `before` showed is in every new case, or in every one from some point on."""
    last = next((at for at, is_shown in enumerate(reversed(shown)) if not is_shown), len(shown))
    if last < (least if all(shown) else max(least, SEVERAL)):
        return False
    if last < sum(shown):
        return comb(sum(shown), last) / comb(len(shown), last) <= VERY_UNLIKELY
    return chance_all_among(last, last, before + len(shown) - last) <= UNLIKELY
