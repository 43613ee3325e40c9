"""Finds how the real system has changed between a world's recordings and new logs. Changed data does not count."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from nextstate.core.types import Json, Tool, Trajectory
from nextstate.core.values import failed, leaves
from nextstate.domains.mcp.replies import wording
from nextstate.domains.mcp.spec import McpSpec, McpTool
from nextstate.learn.broken_rules import broken_rules
from nextstate.learn.evidence import DriftFinding, LoggedCall, LogPosition, log_of
from nextstate.learn.shapes import ADDED, Shapes, Values, last_key
from nextstate.learn.wordings import NEW_REFUSAL, Wordings, short_values
from nextstate.sim.audit import Audit
from nextstate.sim.world import World

NEW_TOOL = "new tool"
NEW_ARGUMENT = "new argument"
REQUIRED_ARGUMENT = "argument now required"


def find_drift(world: World, audit: Audit) -> list[DriftFinding]:
    """Returns the findings for the new logs that `audit` has checked, apart from the world's sealed recordings."""
    spec = world.bound_spec
    assert isinstance(spec, McpSpec)
    recordings = list(world.recordings())
    sealed = world.sealed_among(recordings)
    runs = [run for run in audit.recordings if not run.is_sealed]
    old = [call for run in recordings for call in _calls(run, spec, audit, is_sealed=run.id in sealed)]
    new = []
    for run in runs:
        for call in _calls(run.recording, spec, audit):
            checked = run.turns[call.position]
            new.append(replace(call, computed=checked.predicted, is_exact=checked.verdict == "exact"))
    values = [call.value for call in (*old, *new) if not call.is_refused and not isinstance(call.value, str)]
    data = short_values(leaves([world.state, values, [call.arguments for call in (*old, *new)]]))
    shapes = Shapes(data, set(_keys([world.state, [call.value for call in old]])))
    wordings = Wordings(data)
    old_calls, new_calls = _by_tool(old), _by_tool(new)
    findings = list(_definition_findings(spec, [run.recording for run in runs], old_calls, new_calls))
    for name in sorted(new_calls.keys() & spec.tools.keys()):
        from_definition = [finding for finding in findings if finding.example.tool == name]
        from_calls = _call_findings(spec.tools[name], old_calls[name], new_calls[name], shapes, wordings)
        findings += _without_repeats(from_definition, from_calls)
    findings = _weighed_together(findings)
    writes = {name for name, tool in spec.tools.items() if tool.effect == "write"}
    findings += broken_rules(runs, new, findings, writes)
    # A remark is dropped if a drift in the whole reply already explains all of its calls.
    explained: set[LoggedCall] = set()
    for finding in findings:
        if finding.is_drift and finding.field is None:
            explained.update(finding.calls)
    findings = [finding for finding in findings if finding.is_drift or not explained.issuperset(finding.calls)]
    return sorted(findings, key=lambda finding: (finding.example.tool, -finding.count))


def _calls(run: Trajectory, spec: McpSpec, audit: Audit, *, is_sealed: bool = False) -> Iterator[LoggedCall]:
    """Yields the calls of a recording, apart from those that ended in a transient error."""
    for position, turn in enumerate(run.turns):
        reply = turn.observation
        if not (failed(reply) and wording(reply.text, turn.action.arguments) in audit.passing_errors):
            tool = spec.tools.get(turn.action.name)
            yield LoggedCall(run, position, tool.style if tool else "", is_sealed)


def _by_tool(calls: Iterable[LoggedCall]) -> dict[str, list[LoggedCall]]:
    groups = defaultdict(list)
    for call in calls:
        groups[call.tool].append(call)
    return groups


def _keys(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from _keys(part)


def _definition_findings(
    spec: McpSpec, runs: Sequence[Trajectory], old: Mapping[str, list[LoggedCall]], new: Mapping[str, list[LoggedCall]]
) -> Iterator[DriftFinding]:
    """Yields the new tools, and the changes that the logs' own lists of tools show."""
    declared = {tool.name: (tool, run) for run in runs for tool in run.tools}
    has_list = not any(tool.inferred for tool in spec.tools.values())
    for name in sorted({*declared, *new}):
        calls = new.get(name, [])
        tool, run = declared.get(name, (None, None))
        place = LogPosition(run.id, log_of(run), 0, name, {}, "") if run and not calls else None
        if name in spec.tools:
            if tool and not spec.tools[name].inferred:
                for kind, argument, message in _declared_changes(spec.tools[name], tool):
                    yield DriftFinding(kind, message, calls, field=("arguments", argument), declaration=place)
        elif any(not call.is_refused for call in calls) or (tool and (calls or has_list)):
            doubt = "" if has_list else ". It is new, or else no recording happened to call it"
            yield DriftFinding(NEW_TOOL, f"the world has no such tool{doubt}", calls, declaration=place)
        elif calls and name not in old:
            message = "the world has no such tool, and every call was refused. The agent may have made it up"
            yield DriftFinding(NEW_TOOL, message, calls, is_drift=False)


def _declared_changes(before: McpTool, now: Tool) -> Iterator[tuple[str, str, str]]:
    known = _declared(before.input_schema, "properties")
    required = _declared(before.input_schema, "required")
    for name in _declared(now.input_schema, "properties"):
        if name in _declared(now.input_schema, "required") and name not in required:
            yield REQUIRED_ARGUMENT, name, f'the tool\'s definition now requires the argument "{name}"'
        elif name not in known:
            yield NEW_ARGUMENT, name, f'the tool\'s definition has the new argument "{name}"'


def _declared(schema: Mapping[str, Json], part: str) -> list[str]:
    names = schema.get(part)
    return list(names) if isinstance(names, dict | list) else []


def _call_findings(
    tool: McpTool, old: list[LoggedCall], new: list[LoggedCall], shapes: Shapes, wordings: Wordings
) -> Iterator[DriftFinding]:
    """Yields the changes in one tool's refusals, fixed texts, replies and arguments."""
    worked = [call for call in old if not call.is_refused]
    works = [call for call in new if not call.is_refused]
    refusals = list(wordings.refusals(old, new))
    required = list(_now_required(tool, worked, new, refusals))
    yield from required
    for refusal in refusals:
        if not any(refusal.calls[0] in finding.calls for finding in required):
            yield refusal
    yield from wordings.fixed_texts(worked, works, is_write=tool.effect == "write")
    yield from shapes.changes(_replies(worked), _replies(works), ("reply",))
    yield from shapes.changes(_structured(worked), _structured(works), ("structured content",))
    known = set(_keys([tool.input_schema, [call.arguments for call in worked]]))
    for finding in Shapes(shapes.data, known).changes(_arguments(worked), _arguments(works), ("arguments",)):
        # What an object inside an argument holds is often the agent's choice.
        if finding.kind == ADDED and finding.field and finding.field[-1] not in known:
            yield replace(finding, kind=NEW_ARGUMENT, is_drift=finding.is_drift and len(finding.field) == 2)


def _replies(calls: list[LoggedCall]) -> Values:
    return {call: [call.value] for call in calls}


def _structured(calls: list[LoggedCall]) -> Values:
    return {call: [call.reply.structured] for call in calls if call.reply.structured is not None}


def _arguments(calls: list[LoggedCall]) -> Values:
    return {call: [call.arguments] for call in calls}


def _now_required(
    tool: McpTool, worked: list[LoggedCall], new: list[LoggedCall], refusals: list[DriftFinding]
) -> Iterator[DriftFinding]:
    """Yields the arguments that a call could leave out before, and whose absence now gets a refusal naming them."""
    refused = {call for finding in refusals if finding.kind == NEW_REFUSAL for call in finding.calls}
    names = {*_declared(tool.input_schema, "properties"), *(name for call in new for name in call.arguments)}
    for name in sorted(names):
        without = [call for call in new if name not in call.arguments]
        calls = [call for call in without if call in refused and re.search(rf"\b{re.escape(name)}\b", call.reply.text)]
        if not calls or all(name in call.arguments for call in worked):
            continue
        if all(call.is_refused for call in without[without.index(calls[0]) :]):
            message = f'a call without the argument "{name}" used to work, and is now refused'
            yield DriftFinding(REQUIRED_ARGUMENT, message, calls, field=("arguments", name))


def _without_repeats(earlier: Sequence[DriftFinding], findings: Iterable[DriftFinding]) -> list[DriftFinding]:
    """Drops findings that repeat another. Structured content mostly repeats the text, and calls a definition."""
    kept: list[DriftFinding] = []
    for finding in findings:
        if not any(_repeats(finding, other) for other in (*earlier, *kept)):
            kept.append(finding)
    return kept


def _repeats(finding: DriftFinding, other: DriftFinding) -> bool:
    if not finding.field or not other.field:
        return False
    if finding.field[0] == "arguments":
        return finding.field == other.field
    is_copy = finding.field[0] != other.field[0] and other.field[1:] in (finding.field[1:], finding.field[2:])
    return is_copy and finding.kind == other.kind


def _weighed_together(findings: Sequence[DriftFinding]) -> list[DriftFinding]:
    """Compares the findings about the same field across tools.

    A change that one tool shows beyond doubt counts as drift in the others too. A change in replies is dropped if
    the world computed all of those replies exactly, because then it knows of the field already.
    """

    def subject(finding: DriftFinding) -> tuple[str, str] | None:
        key = last_key(finding.field or ())
        return None if key is None else (finding.kind, key)

    certain = {subject(finding) for finding in findings if finding.is_drift} - {None}
    unforeseen = {subject(finding) for finding in findings if not all(call.is_exact for call in finding.calls)}
    weighed = []
    for finding in findings:
        is_reply_field = finding.field and finding.field[0] == "reply" and subject(finding) is not None
        if not is_reply_field or subject(finding) in unforeseen:
            weighed.append(replace(finding, is_drift=finding.is_drift or subject(finding) in certain))
    return weighed
