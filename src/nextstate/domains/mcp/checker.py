"""Compares what a world computes with what a recording shows. Learned rules and programs are judged alike.

No model is asked and no recorded reply is recalled. After each turn the real reply is committed, so one wrong reply
does not spoil the turns after it.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from nextstate.core.errors import ProgramError
from nextstate.core.types import Json, Observation, Trajectory, Turn
from nextstate.core.values import failed
from nextstate.domains.base import Episode
from nextstate.domains.mcp.code_step import agrees_with
from nextstate.domains.mcp.spec import RefusalRule
from nextstate.domains.mcp.tracker import Computed, Toolbox, ToolTracker
from nextstate.state.facts import RecordedFacts
from nextstate.state.records import Record
from nextstate.state.store import State

Verdict = Literal["exact", "wrong", "unknown", "crashed"]
NEW_TOOL = "the world has no such tool"


class Read(NamedTuple):
    """A record that the answer rested on. A key of None stands for a search of the table."""

    table: str
    key: str | None
    origin: str
    record: Json


@dataclass(frozen=True)
class CheckedTurn:
    turn: Turn
    verdict: Verdict
    predicted: Observation | None = None
    reason: str = ""
    """Why there is no answer."""
    line: int | None = None
    """Where the program abstained."""
    by_program: bool = False
    took_from_reply: bool = False
    """It is exact once the new ids and times are taken from the real reply."""
    case: RefusalRule | None = None
    """The learned refusal that gave the reply."""
    reads: list[Read] = field(default_factory=list)
    """Kept only where the reply is wrong."""
    contradictions: list[str] = field(default_factory=list)
    """How the real reply goes against the state, according to the `reveals` hooks."""
    wrote: bool = False
    writers: frozenset[str] = frozenset()
    """Where the reply is wrong: the program's tools that had written what it read."""


def check_recording(toolbox: Toolbox, recording: Trajectory, recorded_facts: RecordedFacts) -> list[CheckedTurn]:
    tracker = toolbox(Episode(recorded_facts, invent=False))
    checked_turns = []
    written: list[tuple[str, str, str]] = []  # The tool, table and key of each record that the program has written.
    for turn in recording.turns:
        tracker = tracker.using(tracker.code_run(turn.action))
        checked = check_turn(tracker, turn)
        before = tracker.fork()
        findings = tracker.commit_with_trace(turn.action, turn.observation).findings
        wrote = len(tracker.writes) > len(before.writes)
        if checked.verdict == "wrong":
            read = {(table, key) for table, key, *_ in checked.reads}
            writers = {tool for tool, table, key in written if (table, key) in read or (table, None) in read}
            checked = replace(checked, writers=frozenset(writers))
        elif checked.verdict == "exact" and checked.by_program and wrote:
            for (table, key), row in tracker.state.rows.items():
                if row.touched and row != before.state.rows.get((table, key)):
                    written.append((turn.action.name, table, key))
        if findings.crash and checked.verdict in ("exact", "unknown"):
            checked = replace(checked, verdict="crashed", reason=findings.crash, took_from_reply=False)
        checked_turns.append(replace(checked, contradictions=findings.contradictions, wrote=wrote))
    return checked_turns


def check_turn(tracker: ToolTracker, turn: Turn) -> CheckedTurn:
    """Compares the computed reply with the real one. The tracker stays as it is."""
    if turn.action.name not in tracker.toolbox.tools:
        return CheckedTurn(turn, "unknown", reason=NEW_TOOL)
    checked = _compare(tracker, turn)
    if checked.verdict != "exact" and (reason := _why_not_the_tools_reply(tracker, turn)):
        return CheckedTurn(turn, "unknown", reason=reason, by_program=checked.by_program)
    return checked


def _compare(tracker: ToolTracker, turn: Turn) -> CheckedTurn:
    action, real = turn.action, turn.observation
    by_program = action.name in tracker.toolbox.code.tools
    try:
        computed = tracker.compute(action, real)
    except ProgramError as error:
        return CheckedTurn(turn, "crashed", reason=str(error), by_program=by_program)
    predicted = computed.observation
    if predicted is None:
        return CheckedTurn(turn, "unknown", reason=computed.reason, line=computed.line, by_program=by_program)
    if agrees_with(predicted, real):
        return CheckedTurn(turn, "exact", predicted, by_program=by_program, took_from_reply=computed.took_from_reply)
    reads = _reads(computed, tracker.state)
    return CheckedTurn(turn, "wrong", predicted, by_program=by_program, case=computed.case, reads=reads)


def _why_not_the_tools_reply(tracker: ToolTracker, turn: Turn) -> str | None:
    if tracker.is_transient(turn):
        return "the real reply is a passing error, such as a rate limit"
    if failed(turn.observation) and tracker.toolbox.validator.breaks_schema(turn.action):
        return "the arguments break the tool's schema, so the call never reaches the tool"
    return None


def _reads(computed: Computed, state: State) -> list[Read]:
    reads = []
    for table, key in computed.reads:
        if key is None:
            reads.append(Read(table, None, "searched", None))
            continue
        row = state.row(table, key)
        episode_row = state.rows.get((table, key))
        if episode_row and episode_row.touched:
            origin = "written earlier in this episode"
        elif table in state.export and (key in state.export[table] or table not in state.incomplete):
            origin = "from the starting data"
        else:
            origin = "shown earlier in this episode" if episode_row else "from other recordings"
        reads.append(Read(table, key, origin, Record(state, table, key, row).disclosed() if row.exists else None))
    return reads
