"""Plays recordings through a world, each from the starting state that the export and the other recordings give."""

import copy
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace

from nextstate.core.types import Json, Trajectory
from nextstate.core.values import canonical, compact, failed, sounds_transient
from nextstate.domains.base import Episode
from nextstate.domains.mcp.checker import CheckedTurn, check_recording
from nextstate.domains.mcp.learn.recorded_calls import passing_errors
from nextstate.domains.mcp.replies import wording
from nextstate.domains.mcp.tracker import Toolbox
from nextstate.state.collection import EXISTENCE, FIELDS
from nextstate.state.facts import Fact, FactIndex, RecordedFacts, conflict
from nextstate.state.store import ABSENT, Export, record_topic

_BARE_STATUS = re.compile(r"\W*((error|http)\W*)*(429|50[0234])\b", re.I)

Field = tuple[str, str, str]
"""A collection, a key and a field."""
FirstLooks = dict[Field, Json]
"""What a recording saw before its first write, which no mistake about writes can have spoiled."""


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
        """A wrong reply that rests on an earlier write may be the fault of either tool, so it counts for both.

        That is unless the tool is also wrong where no write is involved.
        """
        wrong = [one for run in self.recordings for one in run.turns if one.verdict == "wrong"]
        wrong_alone = {one.turn.action.name for one in wrong if not one.writers}
        counts = Counter(one.turn.action.name for one in wrong)
        counts.update(writer for one in wrong if one.turn.action.name not in wrong_alone for writer in one.writers)
        return counts


def audit(
    exported: Toolbox, bare: Toolbox, own: Sequence[Trajectory], sealed: Set[str], others: Sequence[Trajectory] = ()
) -> Audit:
    """Checks the `others`, or else the world's `own` recordings. `bare` is the same world without its export.

    No recording draws on facts from itself or from a sealed one.
    """
    others = [_with_marked_errors(run) for run in others]
    passing = {*exported.spec.passing_errors, *_passing_errors(others)}
    exported, bare = _with_passing_errors(exported, passing), _with_passing_errors(bare, passing)
    runs = list({run.id: run for run in (*others, *own)}.values())
    nothing = FactIndex()
    mined = {run.id: _mine(bare, run, nothing) for run in runs}
    first_looks = {id: looks for id, (_, looks) in mined.items()}
    strays = _other_starts(first_looks, sealed, exported.export, exported.incomplete)
    own_ids = {run.id for run in own}
    # Where many differ, so do some that happened to write before they looked.
    for group in (own_ids, mined.keys() - own_ids):
        if 3 * len(group & strays.keys()) > len(group):
            strays = dict.fromkeys(group, "over a third of these recordings did") | strays
    numbers = {run.id: number for number, run in enumerate(runs)}
    usable = own_ids - sealed - strays.keys()
    facts = FactIndex().fill((numbers[id], fact) for id in usable for fact in mined[id][0])
    checked = []
    for run in others or own:
        if run.id in strays:
            turns = check_recording(bare, run, RecordedFacts(nothing))
        else:
            turns = check_recording(exported, run, RecordedFacts(facts, excluded=frozenset([numbers[run.id]])))
        alone = turns
        if others and run.id not in strays and any(one.verdict in ("wrong", "crashed") for one in turns):
            alone = check_recording(bare, run, RecordedFacts(nothing))
        checked.append(CheckedRecording(run, turns, run.id in sealed, strays.get(run.id), alone))
    return Audit(checked, facts, passing)


def _with_marked_errors(run: Trajectory) -> Trajectory:
    """A log need not mark a reply such as `503 Service Unavailable` as an error."""
    turns = [
        replace(turn, observation=replace(turn.observation, is_error=True))
        if _BARE_STATUS.match(turn.observation.text) and sounds_transient(turn.observation.text)
        else turn
        for turn in run.turns
    ]
    return replace(run, turns=tuple(turns))


def _passing_errors(runs: Sequence[Trajectory]) -> set[str]:
    errors = (turn for run in runs for turn in run.turns if failed(turn.observation))
    bare = (turn for turn in errors if _BARE_STATUS.match(turn.observation.text))
    return {*passing_errors(runs), *(wording(turn.observation.text, turn.action.arguments) for turn in bare)}


def _with_passing_errors(toolbox: Toolbox, wordings: Set[str]) -> Toolbox:
    changed = copy.copy(toolbox)
    changed.spec = toolbox.spec.model_copy(update={"passing_errors": sorted(wordings)})
    return changed


def _mine(toolbox: Toolbox, run: Trajectory, nothing: FactIndex) -> tuple[list[Fact], FirstLooks]:
    tracker = toolbox(Episode(RecordedFacts(nothing), invent=False))
    tables = {record_topic(name): name for name in toolbox.collections}
    facts: list[Fact] = []
    looks: FirstLooks = {}
    for turn in run.turns:
        new = tracker.commit(turn.action, turn.observation)
        facts += new
        for topic, key, values in () if tracker.writes else new:
            if topic in tables:
                looks |= {(tables[topic], key, name): value for name, value in values.items() if name != FIELDS}
    return facts, looks


def _other_starts(
    looks: dict[str, FirstLooks], sealed: Set[str], export: Export, incomplete: Set[str]
) -> dict[str, str]:
    """The recordings whose first looks go against the export, or against most open recordings, and how."""
    seen: dict[Field, dict[str, Json]] = defaultdict(dict)
    for id, own in looks.items():
        for field, value in own.items():
            seen[field][id] = value
    expected = dict(_expected_values(seen, sealed, export, incomplete))
    # A field that never agrees with the export is more likely in another form there, which is for the program to get
    # right. So that is no sign of other data, unless the recordings also differ among themselves.
    comparable = {
        (field[0], field[2])
        for field, (value, _) in expected.items()
        if _any_agrees(seen[field].values(), value) or len(set(map(canonical, seen[field].values()))) > 1
    }
    strays: dict[str, str] = {}
    for field, (value, source) in expected.items():
        table, key, name = field
        for id, own_value in seen[field].items():
            if (table, name) in comparable and not _any_agrees([own_value], value):
                subject = f"whether {table} {key} exists" if name == EXISTENCE else f'"{name}" of {table} {key}'
                strays.setdefault(id, f"{subject} is {compact(own_value)[:80]}, and {compact(value)[:80]} in {source}")
    return strays


def _expected_values(
    seen: dict[Field, dict[str, Json]], sealed: Set[str], export: Export, incomplete: Set[str]
) -> Iterator[tuple[Field, tuple[Json, str]]]:
    for field, values in seen.items():
        table, key, name = field
        row = export.get(table, {}).get(key, ABSENT if table in export and table not in incomplete else None)
        if row and name in row.known:
            yield field, (row.known[name], "the export")
        elif len(values) > 1 and (shown := [value for id, value in values.items() if id not in sealed]):
            ((commonest, _),) = Counter(map(canonical, shown)).most_common(1)
            yield field, (next(one for one in shown if canonical(one) == commonest), "other recordings")


def _any_agrees(values: Iterable[Json], expected: Json) -> bool:
    return any(not conflict({"": value}, {"": expected}) for value in values)
