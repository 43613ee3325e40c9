"""Plays recordings through a world, each from the starting state that the export and the other recordings give."""

import copy
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace

from nextstate.core.types import Json, Trajectory
from nextstate.core.values import canonical, failed, looks_transient
from nextstate.domains.base import Episode
from nextstate.domains.mcp.checker import CheckedTurn, check_recording
from nextstate.domains.mcp.learn.recorded_calls import passing_errors
from nextstate.domains.mcp.replies import wording
from nextstate.domains.mcp.tracker import Toolbox
from nextstate.state.collection import EXISTENCE, FIELDS, field_text
from nextstate.state.facts import Fact, FactIndex, RecordedFacts, conflict
from nextstate.state.store import ABSENT, Export, record_topic

_BARE_STATUS = re.compile(r"\W*((error|http)\W*)*(429|50[0234])\b", re.I)

Field = tuple[str, str, str]
"""A collection, a key and a field."""
FirstReads = dict[Field, Json]
"""What a recording read before its first write. A mistake in the rules for writes cannot affect these values."""


@dataclass(frozen=True)
class CheckedRecording:
    recording: Trajectory
    turns: Sequence[CheckedTurn]
    is_sealed: bool
    other_start: str | None
    """How it started from other data than the world does. It was then played from what it showed itself."""
    alone: Sequence[CheckedTurn]
    """The turns of a new log that has a mistake, played from what the log shows itself. Otherwise `turns` again."""


@dataclass(frozen=True)
class Audit:
    recordings: Sequence[CheckedRecording]
    facts: FactIndex
    """The starting state, as the world's open recordings show it."""
    passing_errors: Set[str]
    """The wordings of errors that say nothing about the state, in the world and in the new logs."""

    def wrong_tools(self) -> Counter[str]:
        """Counts the wrong replies of each tool.

        A wrong reply that rests on an earlier write may be the fault of either tool, so it counts for both,
        unless the reading tool is also wrong where no write is involved.
        """
        wrong = [checked for run in self.recordings for checked in run.turns if checked.verdict == "wrong"]
        wrong_alone = {checked.turn.action.name for checked in wrong if not checked.writers}
        counts = Counter(checked.turn.action.name for checked in wrong)
        for checked in wrong:
            if checked.turn.action.name not in wrong_alone:
                counts.update(checked.writers)
        return counts


def audit(
    with_export: Toolbox,
    without_export: Toolbox,
    own: Sequence[Trajectory],
    sealed: Set[str],
    others: Sequence[Trajectory] = (),
) -> Audit:
    """Checks the `others`, or else the world's `own` recordings.

    No recording draws on facts from itself or from a sealed one.
    """
    others = [_with_marked_errors(run) for run in others]
    passing = {*with_export.spec.passing_errors, *_passing_errors(others)}
    with_export = _with_passing_errors(with_export, passing)
    without_export = _with_passing_errors(without_export, passing)
    runs = list({run.id: run for run in (*others, *own)}.values())
    no_facts = FactIndex()
    shown_by_run = {run.id: _facts_shown_by(without_export, run, no_facts) for run in runs}
    first_reads = {run_id: reads for run_id, (_, reads) in shown_by_run.items()}
    other_starts = _other_starts(first_reads, sealed, with_export.export, with_export.incomplete)
    own_ids = {run.id for run in own}
    # If many started from other data, so probably did those that wrote before they read, and cannot show it.
    for group in (own_ids, shown_by_run.keys() - own_ids):
        if 3 * len(group & other_starts.keys()) > len(group):
            other_starts = dict.fromkeys(group, "over a third of these recordings did") | other_starts
    numbers = {run.id: number for number, run in enumerate(runs)}
    usable = own_ids - sealed - other_starts.keys()
    facts = FactIndex().fill((numbers[run_id], fact) for run_id in usable for fact in shown_by_run[run_id][0])
    results = []
    for run in others or own:
        if run.id in other_starts:
            turns = check_recording(without_export, run, RecordedFacts(no_facts))
        else:
            turns = check_recording(with_export, run, RecordedFacts(facts, excluded=frozenset([numbers[run.id]])))
        alone = turns
        if others and run.id not in other_starts and any(checked.verdict in ("wrong", "crashed") for checked in turns):
            alone = check_recording(without_export, run, RecordedFacts(no_facts))
        results.append(CheckedRecording(run, turns, run.id in sealed, other_starts.get(run.id), alone))
    return Audit(results, facts, passing)


def _with_marked_errors(run: Trajectory) -> Trajectory:
    """Marks replies such as `503 Service Unavailable` as errors, which a log need not have done."""
    turns = []
    for turn in run.turns:
        if _BARE_STATUS.match(turn.observation.text) and looks_transient(turn.observation.text):
            turn = replace(turn, observation=replace(turn.observation, is_error=True))
        turns.append(turn)
    return replace(run, turns=tuple(turns))


def _passing_errors(runs: Sequence[Trajectory]) -> set[str]:
    errors = (turn for run in runs for turn in run.turns if failed(turn.observation))
    statuses = (turn for turn in errors if _BARE_STATUS.match(turn.observation.text))
    return {*passing_errors(runs), *(wording(turn.observation.text, turn.action.arguments) for turn in statuses)}


def _with_passing_errors(toolbox: Toolbox, wordings: Set[str]) -> Toolbox:
    changed = copy.copy(toolbox)
    changed.spec = toolbox.spec.model_copy(update={"passing_errors": sorted(wordings)})
    return changed


def _facts_shown_by(toolbox: Toolbox, run: Trajectory, no_facts: FactIndex) -> tuple[list[Fact], FirstReads]:
    tracker = toolbox(Episode(RecordedFacts(no_facts), invent=False))
    tables = {record_topic(name): name for name in toolbox.collections}
    facts: list[Fact] = []
    reads: FirstReads = {}
    for turn in run.turns:
        new = tracker.commit(turn.action, turn.observation)
        facts += new
        if tracker.writes:
            continue
        for topic, key, values in new:
            if topic in tables:
                reads |= {(tables[topic], key, name): value for name, value in values.items() if name != FIELDS}
    return facts, reads


def _other_starts(
    reads: dict[str, FirstReads], sealed: Set[str], export: Export, incomplete: Set[str]
) -> dict[str, str]:
    """Returns the recordings whose first reads go against the export, or against most open recordings, and how."""
    seen: dict[Field, dict[str, Json]] = defaultdict(dict)
    for run_id, first_reads in reads.items():
        for field, value in first_reads.items():
            seen[field][run_id] = value
    expected = dict(_expected_values(seen, sealed, export, incomplete))
    # A field that never agrees with the export is more likely in another form there, which is for the program to get
    # right. So that is no sign of other data, unless the recordings also differ among themselves.
    comparable = {
        (field[0], field[2])
        for field, (value, _) in expected.items()
        if _any_agrees(seen[field].values(), value) or len(set(map(canonical, seen[field].values()))) > 1
    }
    other_starts: dict[str, str] = {}
    for field, (value, source) in expected.items():
        table, key, name = field
        for run_id, shown in seen[field].items():
            if (table, name) in comparable and not _any_agrees([shown], value):
                subject = f"whether {table} {key} exists" if name == EXISTENCE else f'"{name}" of {table} {key}'
                other_starts.setdefault(
                    run_id, f"{subject} is {field_text(shown)[:80]}, and {field_text(value)[:80]} in {source}"
                )
    return other_starts


def _expected_values(
    seen: dict[Field, dict[str, Json]], sealed: Set[str], export: Export, incomplete: Set[str]
) -> Iterator[tuple[Field, tuple[Json, str]]]:
    for field, values in seen.items():
        table, key, name = field
        is_whole_table = table in export and table not in incomplete
        row = export.get(table, {}).get(key, ABSENT if is_whole_table else None)
        if row and name in row.known:
            yield field, (row.known[name], "the snapshot")
        elif len(values) > 1 and (shown := [value for run_id, value in values.items() if run_id not in sealed]):
            ((commonest, _),) = Counter(map(canonical, shown)).most_common(1)
            yield field, (next(value for value in shown if canonical(value) == commonest), "other recordings")


def _any_agrees(values: Iterable[Json], expected: Json) -> bool:
    return any(not conflict({"": value}, {"": expected}) for value in values)
