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
from nextstate.learn.shapes import last_key
from nextstate.learn.wordings import NEW_REFUSAL
from nextstate.sim.audit import CheckedRecording

BROKEN_RULE = "rule no longer holds"
OTHER_DATA = "other data"


class _WrongReply(NamedTuple):
    call: LoggedCall
    checked: CheckedTurn
    cause: str
    is_first: bool
    is_wrong_alone: bool
    """Whether it is wrong even from just what its own episode has shown, so that starting data is not the cause."""
    shows_other_data: bool


def broken_rules(
    runs: Sequence[CheckedRecording], calls: Sequence[LoggedCall], findings: Sequence[DriftFinding], writes: Set[str]
) -> Iterator[DriftFinding]:
    """Yields findings for the wrong replies that `findings` does not explain. `calls` has no transient errors."""
    by_turn = {(call.recording.id, call.position): call for call in calls}
    wrong = [reply for run in runs for reply in _wrong_replies(run, by_turn, findings, writes)]
    data_has_changed = any(run.other_start for run in runs) or any(reply.shows_other_data for reply in wrong)
    groups: dict[tuple[str, str], list[_WrongReply]] = defaultdict(list)
    for reply in wrong:
        groups[reply.call.tool, reply.cause].append(reply)
    other_data: dict[str, list[LoggedCall]] = defaultdict(list)
    for (tool, cause), group in groups.items():
        sure = [reply for reply in group if reply.is_wrong_alone and not reply.shows_other_data]
        if not data_has_changed and _is_too_often_for_data(group, calls, writes):
            sure = sorted(group, key=lambda reply: not reply.is_wrong_alone)
        if any(reply.is_first for reply in sure):
            source = "the program" if group[0].checked.by_program else "a learned rule"
            shown = [reply.call for reply in sorted(sure, key=lambda reply: not reply.is_first)]
            message = f"{source} gives a wrong reply: {cause}"
            if any(finding.kind == NEW_REFUSAL and shown[0] in finding.calls for finding in findings):
                message += ". No recording has this refusal, so its rule is new, or one that they never reached"
            yield DriftFinding(BROKEN_RULE, message, shown)
        elif not sure:
            other_data[tool] += [reply.call for reply in group]
    for tool_calls in other_data.values():
        message = "the world's reply differs, and rests on starting data that may have changed since"
        yield DriftFinding(OTHER_DATA, message, tool_calls, is_drift=False)


def _wrong_replies(
    run: CheckedRecording,
    calls: Mapping[tuple[str, int], LoggedCall],
    findings: Sequence[DriftFinding],
    writes: Set[str],
) -> Iterator[_WrongReply]:
    """Yields the wrong replies of one recording, apart from those that the findings explain."""
    drifted_keys = _reply_keys([finding for finding in findings if finding.is_drift])
    is_first = True
    has_written = False
    for position, (played, alone) in enumerate(zip(run.turns, run.alone, strict=True)):
        call = calls.get((run.recording.id, position))
        is_write = played.turn.action.name in writes
        if call is None and is_write:
            return  # A write that ended in a transient error may have taken effect.
        is_wrong_alone = alone.verdict == "wrong"
        checked = alone if is_wrong_alone else played
        if call and checked.predicted and played.verdict == "wrong" and alone.verdict != "exact":
            about_call = [finding for finding in findings if call in finding.calls]
            ignored = drifted_keys | _reply_keys(about_call)
            real = _without_keys(call.reply, call.style, ignored)
            computed = _without_keys(checked.predicted, call.style, ignored)
            still_differs = real.text != computed.text or failed(real) != failed(computed)
            if still_differs and not any(map(_covers_whole_reply, about_call)):
                may_be_data = not is_write and not (is_wrong_alone and has_written)
                shows_other_data = may_be_data and _differs_only_in_data(checked, real, computed)
                yield _WrongReply(call, checked, cause_of(real, computed), is_first, is_wrong_alone, shows_other_data)
                if is_wrong_alone:
                    is_first = False
        has_written = has_written or played.wrote


def _reply_keys(findings: Sequence[DriftFinding]) -> set[str | None]:
    return {last_key(finding.field) for finding in findings if finding.field and finding.field[0] == "reply"}


def _differs_only_in_data(checked: CheckedTurn, real: Observation, computed: Observation) -> bool:
    """Whether a read differs only in which records there are, or in values that it copies from them."""
    if any(read.origin == "written earlier in this episode" for read in checked.reads):
        return False
    if failed(real) or failed(computed):
        return failed(real) != failed(computed) and bool(checked.reads)
    stored = {canonical(leaf) for read in checked.reads for leaf in leaves(read.record)}
    computed_values = {canonical(leaf) for leaf in leaves(parse_reply(computed.text))}
    real_values = {canonical(leaf) for leaf in leaves(parse_reply(real.text))}
    return bool(checked.reads) and computed_values != real_values and computed_values - real_values <= stored


def _is_too_often_for_data(group: Sequence[_WrongReply], calls: Sequence[LoggedCall], writes: Set[str]) -> bool:
    """Whether a tool is wrong so often that changed data cannot be the cause, since other reads would show it."""
    tool = group[0].call.tool
    wrong = {reply.call for reply in group}
    answered = [call for call in calls if call.tool == tool and call.computed]
    agreeing = {(call.tool, call.request) for call in calls if call.is_exact and call.tool not in (*writes, tool)}
    hits = len({(call.request, call.reply.text) for call in wrong})
    if hits < SEVERAL or chance_all_among(min(hits, len(answered)), len(answered), len(agreeing)) > UNLIKELY:
        return False
    # One changed record is enough to change many searches.
    if any(read.key is None for reply in group for read in reply.checked.reads):
        return 2 * len(wrong) > len(answered) or is_lasting(0, [call in wrong for call in answered], SEVERAL)
    return True


def _covers_whole_reply(finding: DriftFinding) -> bool:
    if finding.field and finding.field[0] == "arguments":
        return finding.is_drift and all(call.is_refused for call in finding.calls)
    return finding.is_drift and (finding.field is None or last_key(finding.field) is None)


def _without_keys(reply: Observation, style: str, keys: Set[str | None]) -> Observation:
    def pruned(value: Json) -> Json:
        if isinstance(value, dict):
            return {key: pruned(part) for key, part in value.items() if key not in keys}
        return [pruned(part) for part in value] if isinstance(value, list) else value

    value = parse_reply(reply.text, style)
    if isinstance(value, str):
        return reply
    return replace(reply, text=canonical(pruned(value)), is_error=failed(reply))
