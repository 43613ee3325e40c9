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
from nextstate.learn.evidence import DriftFinding, LogPosition, log_of, log_position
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
    """Whether it is its episode's first wrong reply. A later one is listed only for a tool that has no other."""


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
    """The program's counts on sealed tasks. The rules have seen those, so their right answers count as unknown."""
    by_tool: dict[str, CheckCounts] = field(default_factory=lambda: defaultdict(CheckCounts))
    """Each tool's counts on the open tasks."""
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
    """How many recordings were unsealed. They keep the counts that they had when that happened."""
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
        """The number of exact replies on open tasks by tools that are never wrong: all, and just the program's."""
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
            "counterexamples": [_as_json(counterexample) for counterexample in self.counterexamples],
            "crashes": [asdict(reason) for reason in self.crashes],
            "abstentions": [asdict(reason) for reason in self.abstentions],
            "contradictions": [asdict(reason) for reason in self.contradictions],
            "other_starts": self.other_starts,
            "drift": [finding.as_json() for finding in self.drift],
            "remarks": [finding.as_json() for finding in self.remarks],
        }


def _as_json(counterexample: Counterexample) -> dict[str, Json]:
    return asdict(counterexample.place) | {
        "cause": counterexample.cause,
        "computed": counterexample.computed,
        "differences": [difference._asdict() for difference in counterexample.differences],
        "earlier_writes": [{"turn": turn} | asdict(action) for turn, action in counterexample.earlier_writes],
        "reads": [read._asdict() for read in counterexample.reads],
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
    report.crashes = _by_reason(shown, _crash)
    report.abstentions = _by_reason(shown, _abstention)
    report.contradictions = _by_reason(shown, _contradiction)
    report.other_starts = [f"{log_of(run.recording)}: {run.other_start}" for run in shown if run.other_start]
    if not is_of_own_recordings:
        _add_drift(report, find_drift(world, audit), shown)
    return report


def _add_drift(report: CheckReport, findings: Sequence[DriftFinding], runs: Sequence[CheckedRecording]) -> None:
    report.drift = [finding for finding in findings if finding.is_drift]
    report.remarks = [finding for finding in findings if not finding.is_drift]
    alone = {run.recording.id: replace(run, turns=run.alone) for run in runs}
    played = {run.recording.id: run for run in runs}
    for finding in report.drift:
        if not finding.calls or finding.field is not None:
            continue
        call = finding.calls[0]
        for run in (alone[call.recording.id], played[call.recording.id]):
            if run.turns[call.position].verdict == "wrong":
                report.behind_drift.append(_counterexample(run, call.position))
                break
    # A crash that happens only with the world's starting data is due to a record that has changed since.
    report.crashes = _by_reason(list(alone.values()), _crash)


def sealed_counts(turns: Iterable[CheckedTurn]) -> Counter[str]:
    return Counter(
        "unknown" if checked.verdict == "exact" and not checked.by_program else checked.verdict for checked in turns
    )


def unseal_failures(world: World) -> int:
    """Opens each sealed task that has a wrong reply or a crash, in `world.seal`. Returns how many recordings fail."""
    sealed = [run for run in world.audit().recordings if run.is_sealed]
    failing = [run for run in sealed if any(checked.verdict in ("wrong", "crashed") for checked in run.turns)]
    world.seal.opened |= {run.recording.id: {} for run in failing}
    still_sealed = world.seal.sealed_among(world.recordings())
    for run in sealed:
        if run.recording.id not in still_sealed:
            world.seal.opened[run.recording.id] = dict(sealed_counts(run.turns))
    return len(failing)


def _count(report: CheckReport, run: CheckedRecording, opened: Mapping[str, Mapping[str, int]]) -> None:
    for checked in run.turns:
        report.total.add(checked.verdict)
        report.took_from_reply += checked.took_from_reply
        if run.is_sealed:
            report.sealed_by_tool[checked.turn.action.name].add(checked.verdict)
        else:
            report.by_tool[checked.turn.action.name].add(checked.verdict)
            report.open.add(checked.verdict)
    if run.recording.id in opened:
        report.opened += 1
    sealed = sealed_counts(run.turns) if run.is_sealed else opened.get(run.recording.id, {})
    for verdict, turns in sealed.items():
        report.sealed.add(verdict, turns)


def _counterexamples(runs: Sequence[CheckedRecording]) -> Iterator[Counterexample]:
    """Yields the first wrong reply of each episode, and then one for each wrong tool that is not among those."""
    wrong = []
    for run in runs:
        positions = [position for position, checked in enumerate(run.turns) if checked.verdict == "wrong"]
        wrong.append((run, positions))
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
    checked = run.turns[position]
    assert checked.predicted
    real = checked.turn.observation
    return Counterexample(
        place=log_position(run.recording, position),
        cause=cause_of(real, checked.predicted),
        computed=checked.predicted.text,
        differences=differences(real, checked.predicted),
        earlier_writes=[
            (number, earlier.turn.action) for number, earlier in enumerate(run.turns[:position], 1) if earlier.wrote
        ],
        reads=checked.reads,
        by_program=checked.by_program,
        is_first=True,
    )


def _crash(checked: CheckedTurn) -> str | None:
    return checked.reason if checked.verdict == "crashed" else None


def _abstention(checked: CheckedTurn) -> str | None:
    if checked.verdict != "unknown":
        return None
    return f"line {checked.line}: {checked.reason}" if checked.line else checked.reason


def _contradiction(checked: CheckedTurn) -> str | None:
    return checked.contradictions[0] if checked.contradictions and checked.verdict != "wrong" else None


def _by_reason(runs: Sequence[CheckedRecording], reason_of: Callable[[CheckedTurn], str | None]) -> list[Reason]:
    """Groups the turns that have a reason, the commonest first. Reasons that differ only in their values are one."""
    groups: dict[tuple[str, str], Reason] = {}
    for run in runs:
        unanswered_write = None
        for position, checked in enumerate(run.turns):
            action = checked.turn.action
            reason = reason_of(checked)
            if reason is not None:
                key = (action.name, _without_values(reason, action))
                if key not in groups:
                    groups[key] = Reason(reason, log_position(run.recording, position), unanswered_write)
                groups[key].count += 1
            if checked.wrote and checked.verdict != "exact":
                unanswered_write = f"turn {position + 1}, {action.name}"
    return sorted(groups.values(), key=lambda group: -group.count)


def _without_values(reason: str, action: Action) -> str:
    """Returns the reason without the values in it. A leading line number stays."""
    line = ""
    if reason.startswith("line "):
        line, _, reason = reason.partition(": ")
    return line + wording(_VALUE.sub("", reason), action.arguments)
