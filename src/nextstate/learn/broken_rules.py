"""Which wrong replies on new logs show that a rule no longer holds, and which show only other data."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from nextstate.core.types import Json, Observation
from nextstate.core.values import canonical, failed, leaves
from nextstate.domains.mcp.checker import CheckedTurn
from nextstate.domains.mcp.replies import parse_reply
from nextstate.learn.differences import cause_of
from nextstate.learn.evidence import SEVERAL, UNLIKELY, DriftFinding, LoggedCall, chance_all_among, is_lasting
from nextstate.learn.shapes import ANY_ITEM, ANY_KEY
from nextstate.learn.wordings import NEW_REFUSAL
from nextstate.sim.audit import CheckedRecording

BROKEN_RULE, OTHER_DATA = "rule no longer holds", "other data"


class _Wrong(NamedTuple):
    call: LoggedCall
    checked: CheckedTurn
    cause: str
    is_first: bool
    is_wrong_alone: bool
    """It is wrong even from what its own episode has shown, so no starting data can be the cause."""
    shows_other_data: bool


def broken_rules(
    runs: Sequence[CheckedRecording], calls: Sequence[LoggedCall], findings: Sequence[DriftFinding], writes: Set[str]
) -> Iterator[DriftFinding]:
    """`calls` has no passing errors. Whatever the `findings` explain is left out."""
    by_turn = {(call.recording.id, call.position): call for call in calls}
    wrong = [one for run in runs for one in _wrong_replies(run, by_turn, findings, writes)]
    has_moved = any(run.other_start for run in runs) or any(one.shows_other_data for one in wrong)
    groups: dict[tuple[str, str], list[_Wrong]] = defaultdict(list)
    for one in wrong:
        groups[one.call.tool, one.cause].append(one)
    other_data: dict[str, list[LoggedCall]] = defaultdict(list)
    for (tool, cause), group in groups.items():
        sure = [one for one in group if one.is_wrong_alone and not one.shows_other_data]
        if not has_moved and _is_too_often_for_data(group, calls, writes):
            sure = sorted(group, key=lambda one: not one.is_wrong_alone)
        if any(one.is_first for one in sure):
            source = "the program" if group[0].checked.by_program else "a learned rule"
            shown = [one.call for one in sorted(sure, key=lambda one: not one.is_first)]
            message = f"{source} gives a wrong reply: {cause}"
            if any(one.kind == NEW_REFUSAL and shown[0] in one.calls for one in findings):
                message += ". No recording has this refusal, so its rule is new, or one that they never reached"
            yield DriftFinding(BROKEN_RULE, message, shown)
        elif not sure:
            other_data[tool] += [one.call for one in group]
    for own in other_data.values():
        message = "the world's reply differs, and rests on starting data that may have changed since"
        yield DriftFinding(OTHER_DATA, message, own, is_drift=False)


def _wrong_replies(
    run: CheckedRecording,
    calls: Mapping[tuple[str, int], LoggedCall],
    findings: Sequence[DriftFinding],
    writes: Set[str],
) -> Iterator[_Wrong]:
    fields = {_last_key(one.field) for one in findings if one.field and one.is_drift and one.field[0] == "reply"}
    is_first, has_written = True, False
    for position, (played, alone) in enumerate(zip(run.turns, run.alone, strict=True)):
        call, is_write = calls.get((run.recording.id, position)), played.turn.action.name in writes
        if call is None and is_write:
            return  # A write that ended in a passing error may have taken effect.
        checked = alone if alone.verdict == "wrong" else played
        if call and checked.predicted and played.verdict == "wrong" and alone.verdict != "exact":
            own = [one for one in findings if call in one.calls]
            ignored = fields | {_last_key(one.field) for one in own if one.field and one.field[0] == "reply"}
            real, computed = (_without(reply, call.style, ignored) for reply in (call.reply, checked.predicted))
            is_named = any(_covers_whole_reply(one) for one in own)
            if not is_named and (real.text != computed.text or failed(real) != failed(computed)):
                is_alone = alone.verdict == "wrong"
                is_data = not is_write and not (is_alone and has_written) and _is_stored(checked, real, computed)
                yield _Wrong(call, checked, cause_of(real, computed), is_first, is_alone, is_data)
                is_first = is_first and not is_alone
        has_written = has_written or played.wrote


def _is_stored(checked: CheckedTurn, real: Observation, computed: Observation) -> bool:
    """Whether a read differs only in which records there are, or in values that it copies from them."""
    if any(read.origin == "written earlier in this episode" for read in checked.reads):
        return False
    if failed(real) or failed(computed):
        return failed(real) != failed(computed) and bool(checked.reads)
    stored = {canonical(leaf) for read in checked.reads for leaf in leaves(read.record)}
    ours, theirs = ({*map(canonical, leaves(parse_reply(reply.text)))} for reply in (computed, real))
    return bool(checked.reads) and ours != theirs and ours - theirs <= stored


def _is_too_often_for_data(group: Sequence[_Wrong], calls: Sequence[LoggedCall], writes: Set[str]) -> bool:
    """Had the data changed this much, some plain read would have shown it."""
    tool, wrong = group[0].call.tool, {one.call for one in group}
    answered = [call for call in calls if call.tool == tool and call.computed]
    agreeing = {(call.tool, call.request) for call in calls if call.is_exact and call.tool not in (*writes, tool)}
    hits = len({(call.request, call.reply.text) for call in wrong})
    if hits < SEVERAL or chance_all_among(min(hits, len(answered)), len(answered), len(agreeing)) > UNLIKELY:
        return False
    # One changed record is enough to change many searches.
    if any(read.key is None for one in group for read in one.checked.reads):
        return 2 * len(wrong) > len(answered) or is_lasting(0, [call in wrong for call in answered], SEVERAL)
    return True


def _covers_whole_reply(finding: DriftFinding) -> bool:
    if finding.field and finding.field[0] == "arguments":
        return finding.is_drift and all(call.is_refused for call in finding.calls)
    return finding.is_drift and (finding.field is None or _last_key(finding.field) is None)


def _last_key(path: Sequence[str]) -> str | None:
    return next((key for key in reversed(path[1:]) if key not in (ANY_ITEM, ANY_KEY)), None)


def _without(reply: Observation, style: str, keys: Set[str | None]) -> Observation:
    def pruned(value: Json) -> Json:
        if isinstance(value, dict):
            return {key: pruned(part) for key, part in value.items() if key not in keys}
        return [pruned(part) for part in value] if isinstance(value, list) else value

    value = parse_reply(reply.text, style)
    if isinstance(value, str):
        return reply
    return replace(reply, text=canonical(pruned(value)), is_error=failed(reply))
