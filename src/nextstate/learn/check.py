"""What `nextstate check` finds: the counts, and the evidence. Of a sealed task, it gives nothing but counts."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from nextstate.core.errors import InputError
from nextstate.core.types import Action, Json, Trajectory
from nextstate.domains.mcp.checker import CheckedTurn, Read
from nextstate.domains.mcp.replies import wording
from nextstate.learn.differences import FieldDifference, cause_of, differences
from nextstate.learn.drift import find_drift
from nextstate.learn.evidence import DriftFinding, LogPosition, log_of, place_of
from nextstate.sim.audit import Audit, CheckedRecording
from nextstate.sim.world import World

_VALUE = re.compile(r"\[.*\]|\{.*\}|(?<=known to be ).*")


@dataclass
class CheckCounts:
    turns: int = 0
    exact: int = 0
    wrong: int = 0
    unknown: int = 0
    crashed: int = 0

    @property
    def answered(self) -> int:
        return self.exact + self.wrong

    def add(self, verdict: str, turns: int = 1) -> None:
        self.turns += turns
        setattr(self, verdict, getattr(self, verdict) + turns)


@dataclass(frozen=True)
class Counterexample:
    place: LogPosition
    cause: str
    computed: str
    differences: list[FieldDifference]
    earlier_writes: list[tuple[int, Action]]
    reads: list[Read]
    by_program: bool
    is_first: bool
    """It is its episode's first wrong reply. A later one is listed only for a tool that has no other."""


@dataclass
class Reason:
    """Turns of one tool that have the same reason, with the first as an example."""

    reason: str
    example: LogPosition
    unanswered_write: str | None = None
    """The latest write before the example that got no answer either."""
    count: int = 0


@dataclass
class CheckReport:
    total: CheckCounts = field(default_factory=CheckCounts)
    open: CheckCounts = field(default_factory=CheckCounts)
    sealed: CheckCounts = field(default_factory=CheckCounts)
    """The program's alone. The rules were learned from these tasks too, so their right answers count as unknown."""
    by_tool: dict[str, CheckCounts] = field(default_factory=lambda: defaultdict(CheckCounts))
    """Of the open tasks."""
    sealed_by_tool: dict[str, CheckCounts] = field(default_factory=lambda: defaultdict(CheckCounts))
    written: Sequence[str] = ()
    """The tools that the program has."""
    counterexamples: list[Counterexample] = field(default_factory=list)
    crashes: list[Reason] = field(default_factory=list)
    abstentions: list[Reason] = field(default_factory=list)
    contradictions: list[Reason] = field(default_factory=list)
    other_starts: list[str] = field(default_factory=list)
    """How each open recording that started from other data did so."""
    took_from_reply: int = 0
    opened: int = 0
    """Recordings that were unsealed. They keep the counts that they had when that happened."""
    withheld: Sequence[str] = ()
    """The tools that do not answer in the world until they are mended."""
    is_of_own_recordings: bool = True
    drift: list[DriftFinding] = field(default_factory=list)
    """How the real system has changed, according to new logs."""
    remarks: list[DriftFinding] = field(default_factory=list)
    """What is new in those logs, but is no proof of a change."""
    behind_drift: list[Counterexample] = field(default_factory=list)
    """A wrong reply for each drift that is not about a field."""

    @property
    def passed(self) -> bool:
        if self.is_of_own_recordings:
            return not (self.total.wrong or self.total.crashed)
        return not (self.drift or self.crashes or self.has_sealed_failures)

    @property
    def has_sealed_failures(self) -> bool:
        return any(counts.wrong or counts.crashed for counts in self.sealed_by_tool.values())

    @property
    def score(self) -> tuple[int, int]:
        """Exact replies on open tasks by tools that are not withheld: all, and the program's."""
        faulty = {*self.tools_with("wrong"), *self.withheld}
        sound = {tool: counts.exact for tool, counts in self.by_tool.items() if tool not in faulty}
        return sum(sound.values()), sum(exact for tool, exact in sound.items() if tool in self.written)

    def tools_with(self, verdict: str) -> list[str]:
        groups = (self.by_tool, self.sealed_by_tool)
        return sorted({tool for group in groups for tool, counts in group.items() if getattr(counts, verdict)})

    @property
    def unchecked(self) -> list[str]:
        """The program's tools that gave no answer on any recording."""
        return sorted(set(self.written) - {*self.tools_with("exact"), *self.tools_with("wrong")})

    def summary(self) -> dict[str, Json]:
        return asdict(self.total) | {
            "answered": self.total.answered,
            "open": asdict(self.open),
            "sealed": asdict(self.sealed),
            "by_tool": {tool: asdict(counts) for tool, counts in sorted(self.by_tool.items())},
            "with_new_ids_or_times": self.took_from_reply,
            "withheld": self.withheld,
            "unchecked": self.unchecked,
            "counterexamples": [_as_json(one) for one in self.counterexamples],
            "crashes": [asdict(one) for one in self.crashes],
            "abstentions": [asdict(one) for one in self.abstentions],
            "contradictions": [asdict(one) for one in self.contradictions],
            "other_starts": self.other_starts,
            "drift": [one.as_json() for one in self.drift],
            "remarks": [one.as_json() for one in self.remarks],
        }


def _as_json(one: Counterexample) -> dict[str, Json]:
    return asdict(one.place) | {
        "cause": one.cause,
        "computed": one.computed,
        "differences": [difference._asdict() for difference in one.differences],
        "earlier_writes": [{"turn": turn} | asdict(action) for turn, action in one.earlier_writes],
        "reads": [read._asdict() for read in one.reads],
    }


def require_tool_world(world: World, command: str) -> None:
    if world.spec.domain != "mcp":
        raise InputError(
            f"`{command}` is for worlds of tools, and this world's domain is {world.spec.domain}. "
            "To score it on logs, use `nextstate eval`."
        )


def check(world: World, logs: Sequence[Trajectory] = ()) -> CheckReport:
    return report_of(world, world.audit(logs), is_of_own_recordings=not logs)


def report_of(world: World, audit: Audit, *, is_of_own_recordings: bool = True) -> CheckReport:
    report = CheckReport(written=sorted(world.code.tools), is_of_own_recordings=is_of_own_recordings)
    for run in audit.recordings:
        _count(report, run, world.seal.opened if is_of_own_recordings else {})
    if report.written and is_of_own_recordings:
        report.withheld = sorted(audit.wrong_tools())
    shown = [run for run in audit.recordings if not run.is_sealed]
    report.counterexamples = list(_counterexamples(shown))
    report.crashes = _by_reason(shown, lambda one: [one.reason] if one.verdict == "crashed" else [])
    report.abstentions = _by_reason(shown, lambda one: [_with_line(one)] if one.verdict == "unknown" else [])
    report.contradictions = _by_reason(shown, lambda one: one.contradictions[:1] if one.verdict != "wrong" else [])
    report.other_starts = [f"{log_of(run.recording)}: {run.other_start}" for run in shown if run.other_start]
    if not is_of_own_recordings:
        _add_drift(report, find_drift(world, audit), shown)
    return report


def _add_drift(report: CheckReport, findings: Sequence[DriftFinding], runs: Sequence[CheckedRecording]) -> None:
    report.drift = [one for one in findings if one.is_drift]
    report.remarks = [one for one in findings if not one.is_drift]
    alone = {run.recording.id: replace(run, turns=run.alone) for run in runs}
    played = {run.recording.id: run for run in runs}
    for call in (one.calls[0] for one in report.drift if one.calls and one.field is None):
        for run in (alone[call.recording.id], played[call.recording.id]):
            if run.turns[call.position].verdict == "wrong":
                report.behind_drift.append(_counterexample(run, call.position))
                break
    # A crash that needs the starting data comes of a record that has been added or changed since.
    report.crashes = _by_reason(list(alone.values()), lambda one: [one.reason] if one.verdict == "crashed" else [])


def sealed_counts(turns: Iterable[CheckedTurn]) -> Counter[str]:
    return Counter("unknown" if one.verdict == "exact" and not one.by_program else one.verdict for one in turns)


def unseal_failures(world: World) -> int:
    """Opens each sealed task that has a wrong reply or a crash, in `world.seal`. Returns how many recordings fail."""
    sealed = [run for run in world.audit().recordings if run.is_sealed]
    failing = [run for run in sealed if any(one.verdict in ("wrong", "crashed") for one in run.turns)]
    world.seal.opened |= {run.recording.id: {} for run in failing}
    still_sealed = world.seal.sealed_among(world.recordings())
    for run in sealed:
        if run.recording.id not in still_sealed:
            world.seal.opened[run.recording.id] = dict(sealed_counts(run.turns))
    return len(failing)


def _count(report: CheckReport, run: CheckedRecording, opened: Mapping[str, Mapping[str, int]]) -> None:
    for one in run.turns:
        report.total.add(one.verdict)
        report.took_from_reply += one.took_from_reply
        (report.sealed_by_tool if run.is_sealed else report.by_tool)[one.turn.action.name].add(one.verdict)
        if not run.is_sealed:
            report.open.add(one.verdict)
    report.opened += run.recording.id in opened
    sealed = sealed_counts(run.turns) if run.is_sealed else opened.get(run.recording.id, {})
    for verdict, turns in sealed.items():
        report.sealed.add(verdict, turns)


def _counterexamples(runs: Sequence[CheckedRecording]) -> Iterator[Counterexample]:
    wrong = [(run, [at for at, one in enumerate(run.turns) if one.verdict == "wrong"]) for run in runs]
    tools = set()
    for run, positions in wrong:
        if positions:
            tools.add(run.turns[positions[0]].turn.action.name)
            yield _counterexample(run, positions[0])
    for run, positions in wrong:
        for position in positions:
            if (tool := run.turns[position].turn.action.name) not in tools:
                tools.add(tool)
                yield replace(_counterexample(run, position), is_first=False)


def _counterexample(run: CheckedRecording, position: int) -> Counterexample:
    one = run.turns[position]
    assert one.predicted
    real = one.turn.observation
    return Counterexample(
        place=place_of(run.recording, position),
        cause=cause_of(real, one.predicted),
        computed=one.predicted.text,
        differences=differences(real, one.predicted),
        earlier_writes=[
            (at, earlier.turn.action) for at, earlier in enumerate(run.turns[:position], 1) if earlier.wrote
        ],
        reads=one.reads,
        by_program=one.by_program,
        is_first=True,
    )


def _with_line(one: CheckedTurn) -> str:
    return f"line {one.line}: {one.reason}" if one.line else one.reason


def _by_reason(runs: Sequence[CheckedRecording], reasons_of: Callable[[CheckedTurn], list[str]]) -> list[Reason]:
    """The commonest first. Reasons that differ only in their values are one."""
    groups: dict[tuple[str, str], Reason] = {}
    for run in runs:
        unanswered_write = None
        for position, one in enumerate(run.turns):
            action = one.turn.action
            for reason in reasons_of(one):
                line, _, words = reason.partition(": ") if reason.startswith("line ") else ("", "", reason)
                key = (action.name, line + wording(_VALUE.sub("", words), action.arguments))
                if key not in groups:
                    groups[key] = Reason(reason, place_of(run.recording, position), unanswered_write)
                groups[key].count += 1
            if one.wrote and one.verdict != "exact":
                unanswered_write = f"turn {position + 1}, {action.name}"
    return sorted(groups.values(), key=lambda group: -group.count)
