"""What a finding about new logs consists of, and how much evidence it takes."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from math import comb

from nextstate.core.types import Json, Observation, Trajectory
from nextstate.core.values import canonical, failed
from nextstate.domains.mcp.replies import parse_reply

UNLIKELY = 0.01
VERY_UNLIKELY = 0.001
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


def log_position(recording: Trajectory, position: int) -> LogPosition:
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
        return log_position(self.recording, self.position)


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
    """Returns the calls without repeats. The same call and reply in the same episode is no further evidence."""
    return list({(call.recording.id, call.request, call.reply.text): call for call in calls}.values())


def chance_all_among(hits: int, among: int, others: int) -> float:
    """Returns the chance that all `hits` fall `among` some cases and none among the `others`, if all are alike."""
    return comb(among, hits) / comb(among + others, hits)


def is_lasting(before: int, shown: Sequence[bool], least: int) -> bool:
    """Whether something new has come to stay: it is in every new case from some point on, too often for chance.

    None of the `before` recorded cases showed it, and `shown` says which of the new cases do. It takes a closing
    streak of at least `least` cases.
    """
    streak = next((count for count, is_shown in enumerate(reversed(shown)) if not is_shown), len(shown))
    if streak < (least if all(shown) else max(least, SEVERAL)):
        return False
    if streak < sum(shown):
        # It also came and went earlier, so the streak must be too long to be a matter of order.
        return comb(sum(shown), streak) / comb(len(shown), streak) <= VERY_UNLIKELY
    return chance_all_among(streak, streak, before + len(shown) - streak) <= UNLIKELY
