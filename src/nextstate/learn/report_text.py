"""A check's report as text, for a person and for a model that is writing the program."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

from nextstate.core.values import compact, parse_or_text
from nextstate.learn.check import CheckCounts, CheckReport, Counterexample, Reason
from nextstate.learn.differences import shortened
from nextstate.learn.evidence import DriftFinding, LogPosition

_MOST_CAUSES = 12
_EXAMPLES_OF_A_CAUSE = 2
_MOST_REASONS = 15
_MOST_WRITES = 6
_MOST_READS = 6
_LONGEST = 400
_MOST_DRIFT = 40
_REASONS_BESIDE_DRIFT = 3


def report_text(report: CheckReport, only: Container[str] | None = None) -> str:
    """Writes the report, with evidence for `only` these tools if given. The figures come last, to stay in view."""

    def chosen(reasons: Sequence[Reason]) -> list[Reason]:
        return [reason for reason in reasons if only is None or reason.example.tool in only]

    if not report.is_of_own_recordings:
        return _drift_text(report)
    sections = [
        _wrong_replies([example for example in report.counterexamples if only is None or example.place.tool in only]),
        _reasons("Crashes", chosen(report.crashes)),
        _reasons(
            "Real replies that contradict the state, so an earlier write or a hook is wrong",
            chosen(report.contradictions),
        ),
        _reasons("Not answered", chosen(report.abstentions)),
        _tools(report, only),
        _notes(report),
        _figures(report),
    ]
    return _joined(sections)


def _drift_text(report: CheckReport) -> str:
    """Writes the report on new logs. What has changed comes last, with the verdict."""
    sections = [
        _reasons("Not answered", report.abstentions[:_REASONS_BESIDE_DRIFT]),
        _tools(report, None),
        _notes(report),
        _figures(report),
        _findings("New in these logs, but no proof of a change", report.remarks, _MOST_REASONS),
        _reasons("Crashes", report.crashes),
        _evidence(report.behind_drift),
        _findings("Drift", report.drift, _MOST_DRIFT),
        _verdict(report),
    ]
    return _joined(sections)


def _joined(sections: Sequence[Iterator[str]]) -> str:
    texts = ["\n".join(section) for section in sections]
    return "\n\n".join(text for text in texts if text)


def _findings(title: str, findings: Sequence[DriftFinding], limit: int) -> Iterator[str]:
    if findings:
        yield f"{title}:"
    for finding in findings[:limit]:
        yield f"  {finding.count} x {finding.example.tool}, {finding.kind}: {finding.message}"
        if finding.declaration:
            yield f"      as in the list of tools of {finding.example.log}"
        else:
            yield f"      as in {_call(finding.example)}"
            yield f"      real: {shortened(' '.join(finding.example.real.split()), _LONGEST // 2)}"
    if len(findings) > limit:
        yield f"  {len(findings) - limit} more are left out. --json lists them all."


def _evidence(counterexamples: Sequence[Counterexample]) -> Iterator[str]:
    if counterexamples:
        yield "Wrong replies that show the drift:"
    for example in counterexamples[:_MOST_CAUSES]:
        yield f"{example.place.tool}{'' if example.by_program else ' (by the learned rules)'}: {example.cause}"
        yield from _counterexample(example)


def _verdict(report: CheckReport) -> Iterator[str]:
    if report.drift:
        tools = ", ".join(sorted({finding.example.tool for finding in report.drift}))
        yield f"The real system differs from this world in: {tools}. Build the world again with the new logs."
    else:
        yield "No drift." if report.passed else "No drift, but the program fails on these logs."


def headline(report: CheckReport) -> str:
    return next(_figures(report))


def _call(place: LogPosition) -> str:
    return f"{place.log}, turn {place.turn}: {place.tool} {shortened(compact(place.arguments), _LONGEST)}"


def _wrong_replies(counterexamples: Sequence[Counterexample]) -> Iterator[str]:
    groups: dict[tuple[str, str], list[Counterexample]] = defaultdict(list)
    for example in counterexamples:
        groups[example.place.tool, example.cause].append(example)
    if groups:
        yield "Wrong replies (the first of each episode):"
    for (tool, cause), group in sorted(groups.items(), key=lambda item: -len(item[1]))[:_MOST_CAUSES]:
        source = "" if group[0].by_program else " (by the learned rules)"
        yield f"\n{tool}{source}, in {len(group)} of the episodes: {cause}"
        for example in sorted(group, key=lambda example: len(example.earlier_writes))[:_EXAMPLES_OF_A_CAUSE]:
            yield from _counterexample(example)
    if len(groups) > _MOST_CAUSES:
        yield f"\n{len(groups) - _MOST_CAUSES} more causes are left out. --json lists every counterexample."


def _counterexample(example: Counterexample) -> Iterator[str]:
    yield f"  {_call(example.place)}"
    if not example.is_first:
        yield "    (an earlier reply in this episode was wrong too, which may be the cause)"
    for path, real, computed in example.differences:
        yield f"    {path}\n      real:     {real}\n      computed: {computed}"
    if len(example.earlier_writes) > _MOST_WRITES:
        yield f"    {len(example.earlier_writes) - _MOST_WRITES} earlier writes are left out"
    for turn, action in example.earlier_writes[-_MOST_WRITES:]:
        yield f"    earlier write, turn {turn}: {action.name} {shortened(compact(action.arguments), _LONGEST)}"
    for table, key, origin, record in example.reads[:_MOST_READS]:
        shown = "does not exist" if record is None else shortened(compact(record), _LONGEST)
        yield f"    searched {table}" if key is None else f"    read {table}[{key}], {origin}: {shown}"


def _reasons(title: str, reasons: Sequence[Reason]) -> Iterator[str]:
    if reasons:
        yield f"{title}:"
    for group in reasons[:_MOST_REASONS]:
        yield f"  {group.count} x {group.example.tool}: {shortened(group.reason, _LONGEST)}"
        yield f"      as in {_call(group.example)}"
        yield f"      real: {shortened(compact(parse_or_text(group.example.real)), _LONGEST // 2)}"
        if group.unanswered_write and "earlier" in group.reason:
            yield f"      after a write that got no right answer: {group.unanswered_write}"
    if len(reasons) > _MOST_REASONS:
        yield f"  {len(reasons) - _MOST_REASONS} rarer reasons are left out. --json lists them all."


def _tools(report: CheckReport, only: Container[str] | None) -> Iterator[str]:
    names = [name for name in sorted(report.by_tool) if only is None or name in only]
    width = max(map(len, ["tool", *names]))
    yield f"{'tool':{width}}  by        turns  exact  wrong  unknown  crashed"
    for name in names:
        counts = report.by_tool[name]
        source = "program" if name in report.written else "rules"
        figures = f"{counts.turns:6} {counts.exact:6} {counts.wrong:6} {counts.unknown:8} {counts.crashed:8}"
        yield f"{name:{width}}  {source:8} {figures}"


def _notes(report: CheckReport) -> Iterator[str]:
    if report.other_starts:
        yield (
            f"{len(report.other_starts)} recordings started from other data, so each was played from what it shows "
            f"itself. For example, {min(report.other_starts, key=lambda text: 'over a third' in text)}"
        )
    if report.took_from_reply:
        yield f"{report.took_from_reply} of the exact replies have a new id or a time, which was taken from the log."
    left_to_rules = sum(counts.turns for tool, counts in report.sealed_by_tool.items() if tool not in report.written)
    if left_to_rules:
        yield (
            f"{left_to_rules} sealed turns are of tools that the program does not have. They count as unknown, "
            "because the learned rules have seen them."
        )
    if report.unchecked:
        yield f"No recording has tested an answer of these tools: {', '.join(report.unchecked)}"
    for tool, counts in sorted(report.sealed_by_tool.items()):
        if counts.wrong or counts.crashed:
            yield f"On sealed tasks, {tool} is wrong {counts.wrong} times and crashes {counts.crashed} times."
    if report.withheld:
        yield f"Until they are mended, these tools do not answer in this world: {', '.join(report.withheld)}"
    elif report.written and report.total.wrong and not report.passed:
        yield "The tools that are wrong here still answer. Build the world again with these logs, and they will not."


def _figures(report: CheckReport) -> Iterator[str]:
    if report.sealed.turns:
        opened = f" ({report.opened} unsealed recordings count as they stood then)" if report.opened else ""
        yield f"Sealed tasks, by the program: {_counts(report.sealed)}{opened}"
        yield f"Open tasks: {_counts(report.open)}"
    elif not report.is_of_own_recordings:
        yield f"These logs: {_counts(report.total)}"
    else:
        cause = "too few to seal any" if report.written else "which the rules were learned from"
        yield f"The world's own recordings, {cause}: {_counts(report.total)}"


def _counts(counts: CheckCounts) -> str:
    turns = max(counts.turns, 1)
    return (
        f"{counts.exact / turns:.1%} exact, {counts.answered / turns:.1%} answered. Of {counts.turns} turns, "
        f"{counts.exact} are exact, {counts.wrong} wrong, {counts.unknown} unknown and {counts.crashed} crashed."
    )
