"""Merges the spans that several instrumentations wrote for one call."""

from nextstate.traces.formats.tracing.span import KIND_KEYS, Span, ancestors
from nextstate.traces.formats.tracing.tool_spans import SpanCall

# The spans of one call start close together, so only this many earlier calls of the tool are compared.
_MAX_COMPARED_CALLS = 100


def without_duplicates(calls: list[SpanCall], spans: dict[str, Span]) -> list[SpanCall]:
    """Returns one entry for each call. The calls must be in the order of their starts, with plain arguments."""
    tool_spans = {call.span for call in calls}
    may_be_beside = len(set(map(_conventions, calls))) > 1 or any(call.is_paused for call in calls)
    groups: list[list[SpanCall]] = []
    by_name: dict[str, list[list[SpanCall]]] = {}
    for call in calls:
        earlier = by_name.setdefault(call.name, [])
        recent = earlier[-_MAX_COMPARED_CALLS:]
        group = None
        if parents := tool_spans.intersection(ancestors(call.span, spans)):
            group = next((group for group in recent if _is_inside(call, group[-1], parents)), None)
        if not group and may_be_beside:
            group = next((group for group in recent if _is_beside(call, group)), None)
        if group:
            group.append(call)
        else:
            groups.append([call])
            earlier.append(groups[-1])
    return [_merged(group) for group in groups]


def _conventions(call: SpanCall) -> frozenset[str]:
    return frozenset(call.span.attributes.keys() & KIND_KEYS)


def _may_be_same(call: SpanCall, other: SpanCall) -> bool:
    return call.arguments is None or other.arguments is None or call.arguments == other.arguments


def _is_inside(call: SpanCall, outer: SpanCall, parents: set[Span]) -> bool:
    return outer.span in parents and (_may_be_same(call, outer) or _conventions(call) != _conventions(outer))


def _is_beside(call: SpanCall, group: list[SpanCall]) -> bool:
    first = group[0]
    has_same_id = bool(call.id) and call.id == first.id
    if not _may_be_same(call, first) or (call.id and first.id and not has_same_id):
        return False
    if has_same_id and group[-1].is_paused:
        return True
    # An agent may well send the same call twice at once, but then one instrumentation traces both.
    if any(_conventions(call) == _conventions(other) for other in group):
        return False
    return has_same_id or call.span.start < first.span.end


def _merged(group: list[SpanCall]) -> SpanCall:
    """Returns the first span's call, which is nearest to the agent, with its gaps filled from the others."""
    call, *others = [call for call in group if not call.is_paused] or group
    for other in others:
        call.id = call.id or other.id
        if call.arguments is None:
            call.arguments = other.arguments
        if call.result is None and not call.failed:
            call.result, call.failed = other.result, other.failed
        call.error = call.error or other.error
    return call
