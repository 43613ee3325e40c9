"""Checks the learned rules against every recording, and withdraws whatever got one wrong."""

from collections import defaultdict
from collections.abc import Iterator

from nextstate.core.types import Turn
from nextstate.domains.mcp.checker import check_turn
from nextstate.domains.mcp.commits import lists_in, shows_every_match
from nextstate.domains.mcp.learn.blame import Interval, blame
from nextstate.domains.mcp.learn.effects import declared_effect
from nextstate.domains.mcp.learn.reads import LOOKS_TO_CLEAR_A_TOOL
from nextstate.domains.mcp.learn.replay import Replay, ReplayedTurn, differences
from nextstate.domains.mcp.rules import items_of, unaccounted
from nextstate.domains.mcp.spec import Change, McpSpec, McpTool, RefusalRule
from nextstate.state.collection import EXISTENCE
from nextstate.state.records import RecordTable

_LOOKS_TO_CLEAR_A_WRITE = 8
Field = tuple[str, str]


def surprises(replay: Replay) -> dict[Field, list[Interval[str]]]:
    """For each field: every time that it was seen again, whether it had changed, and what ran in between."""
    intervals: dict[Field, list[Interval[str]]] = defaultdict(list)
    for moments in replay.recordings:
        last_seen: dict[tuple[str, str, str], int] = {}
        for moment in moments:
            for collection, key, field, changed in _looks(moment):
                since = last_seen.get((collection, key, field), -1) + 1
                suspects = frozenset(
                    other.step.tool for other in moments[since : moment.step.turn + 1] if other.step.ok
                )
                intervals[collection, field].append(Interval(changed, suspects, moment))
            for seen in moment.seen:
                last_seen |= {(seen.collection, seen.key, field): moment.step.turn for field in seen.values}
    return intervals


def _looks(moment: ReplayedTurn) -> Iterator[tuple[str, str, str, bool]]:
    for seen in moment.seen:
        known, changed = (
            moment.expected.row(seen.collection, seen.key).known,
            differences(seen, moment.expected),
        )
        yield from ((seen.collection, seen.key, field, field in changed) for field in seen.values if field in known)
    if moment.step.ok and not unaccounted(moment.scope):
        for view, query, keys in lists_in(moment.scope.but(after=moment.expected), moment.step.reply):
            listed = set(keys)
            for record in (
                RecordTable(moment.expected, view.collection).known() if shows_every_match(query, keys) else ()
            ):
                if record.key not in listed and record.row.exists and query.accepts(record):
                    yield view.collection, record.key or "", EXISTENCE, True


def account_for_surprises(spec: McpSpec, intervals: dict[Field, list[Interval[str]]]) -> tuple[set[str], bool]:
    """Has the writes behind each surprise invalidate the field. Returns the reads that seem to be writes,
    and whether anything changed."""
    hidden_writes, changed = set(), False

    def weight(name: str) -> float:
        tool = spec.tools[name]
        return 1.0 if tool.effect == "write" else 0.4 if declared_effect(tool) is None else 0.01

    for (collection, field), own in intervals.items():
        for name, share in blame(own, weight).items():
            tool, kind = spec.tools[name], spec.collections[collection]
            shows_it = any(view.collection == collection for view in tool.shows.values())
            if tool.effect == "write":
                changed |= _invalidate(tool, collection, [field])
            elif share > 0.5 and not shows_it and declared_effect(tool) is None and _is_needed(name, own):
                hidden_writes.add(name)
            elif field != EXISTENCE and field not in (*kind.volatile, *kind.key):
                kind.volatile.append(field)
                changed = True
    return hidden_writes, changed


def _is_needed(suspect: str, intervals: list[Interval[str]]) -> bool:
    """A field that often changes without the suspect too is not changed by it."""
    without = [interval.changed for interval in intervals if suspect not in interval.suspects]
    return 4 * sum(without) <= len(without)


def changed_nothing(name: str, tool: McpTool, intervals: dict[Field, list[Interval[str]]]) -> bool:
    """Whether enough later looks found the records as they were known before this tool ran."""
    after_it = [interval for own in intervals.values() for interval in own if name in interval.suspects]
    looks = {interval.look for interval in after_it}
    is_harmless = not tool.is_understood and not tool.shows and not any(interval.changed for interval in after_it)
    return is_harmless and len(looks) >= LOOKS_TO_CLEAR_A_TOOL


def distrust_opaque_writes(replay: Replay, intervals: dict[Field, list[Interval[str]]]) -> None:
    """A write with no known effect on a record may have any, until looks after it say otherwise."""
    spec = replay.spec
    for name, tool in spec.tools.items():
        calls = sum(moment.step.ok for moment in replay.by_tool[name])
        changes = list(tool.changes or [])
        known = [change for change in changes if not spec.collections[change.collection].opaque]
        is_opaque = not any(change.set or change.create or change.delete for change in known) and not tool.shows
        for collection, kind in spec.collections.items() if tool.effect == "write" else ():
            # One tool's replies may hang on any record, so there every write that does not set one is suspect.
            keeps_it_up = any(c.collection == collection and (c.set or c.delete) for c in changes)
            looks = {i.look for i in intervals.get((collection, EXISTENCE), []) if name in i.suspects}
            is_cleared = min(len(looks), calls) >= _LOOKS_TO_CLEAR_A_WRITE and bool(tool.arguments or changes)
            if not keeps_it_up and (kind.opaque or (is_opaque and not is_cleared)):
                _invalidate(tool, collection, [field for field in kind.everything() if field not in kind.key])


def _invalidate(tool: McpTool, collection: str, fields: list[str]) -> bool:
    tool.changes = tool.changes or []
    change = next((c for c in tool.changes if c.collection == collection and c.record is None), None)
    if change is None:
        # First, so that what the write is known to set outlives the forgetting.
        change = Change(collection=collection)
        tool.changes.insert(0, change)
    fresh = [field for field in fields if field not in change.forget]
    change.forget = change.forget + fresh
    for other in tool.changes:
        if other.collection == collection and not other.create:
            other.set = {field: source for field, source in other.set.items() if field not in fresh}
    return bool(fresh)


def withdraw_wrong_rules(replay: Replay) -> bool:
    """Returns whether any rule had to go."""
    withdrew = False
    for moment in (moment for moments in replay.recordings for moment in moments if not moment.step.malformed):
        step, tool = moment.step, moment.scope.tool
        checked = check_turn(moment.before, Turn(step.action, step.observation))
        if checked.verdict != "wrong":
            continue
        case = checked.case
        withdrew = True
        if len(items_of(moment.scope)) > 1:
            tool.doubts = [*tool.doubts, f"len({tool.each}) > 1"]
            for other in tool.fails:
                other.when = other.when and f"agreed({other.when}, {other.when} and len({tool.each}) == 1)"
        elif case and step.ok:
            case.when = None
        elif case:
            case.reply = None
        elif step.ok:
            tool.reply = None
        else:
            tool.fails = [
                *tool.fails,
                RefusalRule(example=step.observation.text[:500], is_error=step.observation.is_error),
            ]
    return withdrew
