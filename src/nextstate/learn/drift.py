"""How the real system has changed between a world's recordings and new logs. Other data is no change."""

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
from nextstate.learn.shapes import ADDED, ANY_ITEM, ANY_KEY, Shapes
from nextstate.learn.wordings import NEW_REFUSAL, Wordings, short_values
from nextstate.sim.audit import Audit
from nextstate.sim.world import World

NEW_TOOL, NEW_ARGUMENT, REQUIRED_ARGUMENT = "new tool", "new argument", "argument now required"


def find_drift(world: World, audit: Audit) -> list[DriftFinding]:
    """`audit` is of the new logs. Those that are the world's sealed recordings are left out."""
    spec = world.bound_spec
    assert isinstance(spec, McpSpec)
    recordings = list(world.recordings())
    sealed = set() if world.program is None else world.seal.sealed_among(recordings)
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
    findings = list(_of_tools(spec, [run.recording for run in runs], old_calls, new_calls))
    for name in sorted(new_calls.keys() & spec.tools.keys()):
        own = _of_calls(spec.tools[name], old_calls[name], new_calls[name], shapes, wordings)
        findings += _without_repeats([one for one in findings if one.example.tool == name], own)
    findings = _weighed_together(findings)
    writes = {name for name, tool in spec.tools.items() if tool.effect == "write"}
    findings += broken_rules(runs, new, findings, writes)
    named = {call for one in findings if one.is_drift and one.field is None for call in one.calls}
    findings = [one for one in findings if one.is_drift or not named.issuperset(one.calls)]
    return sorted(findings, key=lambda one: (one.example.tool, -one.count))


def _calls(run: Trajectory, spec: McpSpec, audit: Audit, *, is_sealed: bool = False) -> Iterator[LoggedCall]:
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


def _of_tools(
    spec: McpSpec, runs: Sequence[Trajectory], old: Mapping[str, list[LoggedCall]], new: Mapping[str, list[LoggedCall]]
) -> Iterator[DriftFinding]:
    """New tools, and what the logs' own lists of tools say."""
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
    known, required = _declared(before.input_schema, "properties"), _declared(before.input_schema, "required")
    for name in _declared(now.input_schema, "properties"):
        if name in _declared(now.input_schema, "required") and name not in required:
            yield REQUIRED_ARGUMENT, name, f'the tool\'s definition now requires the argument "{name}"'
        elif name not in known:
            yield NEW_ARGUMENT, name, f'the tool\'s definition has the new argument "{name}"'


def _declared(schema: Mapping[str, Json], part: str) -> list[str]:
    names = schema.get(part)
    return list(names) if isinstance(names, dict | list) else []


def _of_calls(
    tool: McpTool, old: list[LoggedCall], new: list[LoggedCall], shapes: Shapes, wordings: Wordings
) -> Iterator[DriftFinding]:
    worked, works = ([call for call in side if not call.is_refused] for side in (old, new))
    refusals = list(wordings.refusals(old, new))
    required = list(_now_required(tool, worked, new, refusals))
    yield from required
    yield from (one for one in refusals if not any(one.calls[0] in other.calls for other in required))
    yield from wordings.fixed_texts(worked, works, is_write=tool.effect == "write")
    before, now = ({call: [call.value] for call in side} for side in (worked, works))
    yield from shapes.changes(before, now, ("reply",))
    before, now = (
        {call: [call.reply.structured] for call in side if call.reply.structured is not None}
        for side in (worked, works)
    )
    yield from shapes.changes(before, now, ("structured content",))
    before, now = ({call: [call.arguments] for call in side} for side in (worked, works))
    known = {*_keys([tool.input_schema, [call.arguments for call in worked]])}
    for one in Shapes(shapes.data, known).changes(before, now, ("arguments",)):
        # What an object inside an argument holds is often the agent's choice.
        if one.kind == ADDED and one.field and one.field[-1] not in known:
            yield replace(one, kind=NEW_ARGUMENT, is_drift=one.is_drift and len(one.field) == 2)


def _now_required(
    tool: McpTool, worked: list[LoggedCall], new: list[LoggedCall], refusals: list[DriftFinding]
) -> Iterator[DriftFinding]:
    """A call without the argument used to work. Now it gets a new refusal that names the argument."""
    refused = {call for one in refusals if one.kind == NEW_REFUSAL for call in one.calls}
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
    """Structured content mostly repeats the text, and calls repeat what a definition says."""
    kept: list[DriftFinding] = []
    for one in findings:
        if not any(_repeats(one, other) for other in (*earlier, *kept)):
            kept.append(one)
    return kept


def _repeats(one: DriftFinding, other: DriftFinding) -> bool:
    if not one.field or not other.field:
        return False
    if one.field[0] == "arguments":
        return one.field == other.field
    is_copy = one.field[0] != other.field[0] and other.field[1:] in (one.field[1:], one.field[2:])
    return is_copy and one.kind == other.kind


def _weighed_together(findings: Sequence[DriftFinding]) -> list[DriftFinding]:
    """A change that one tool shows beyond doubt needs no further proof in another.

    A field that the world computes rightly wherever it has changed is one that the world knows of already.
    """

    def subject(one: DriftFinding) -> tuple[str, str] | None:
        names = [key for key in (one.field or ())[1:] if key not in (ANY_ITEM, ANY_KEY)]
        return (one.kind, names[-1]) if names else None

    sure = {subject(one) for one in findings if one.is_drift} - {None}
    unforeseen = {subject(one) for one in findings if not all(call.is_exact for call in one.calls)}
    return [
        replace(one, is_drift=one.is_drift or subject(one) in sure)
        for one in findings
        if subject(one) in unforeseen or subject(one) is None or (one.field and one.field[0] != "reply")
    ]
