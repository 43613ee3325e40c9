"""Puts the messages of a trace's model calls together, each once."""

from collections import Counter
from collections.abc import Hashable

from nextstate.core.types import Json
from nextstate.core.values import canonical
from nextstate.traces.formats.base import decoded, first_of
from nextstate.traces.formats.conversation import arguments_of
from nextstate.traces.formats.parts import ToolPart, listed_call, listed_result, tool_part
from nextstate.traces.formats.spelling import as_list, fields_of
from nextstate.traces.formats.tracing.model_spans import CONVENTIONS, Exchange, from_final_state
from nextstate.traces.formats.tracing.span import Span

_NESTING_KEYS = ("kwargs", "data", "parts", "content")


def exchanges_in(spans: list[Span]) -> list[Exchange]:
    """Returns a trace's model calls. Where several instrumentations traced them, it takes the one that saw most."""
    others = [span for span in spans if span.kind != "tool"]
    models = [span for span in others if span.kind in ("model", None)]
    for candidates, conventions in ((models, CONVENTIONS), (others, [*CONVENTIONS, from_final_state])):
        by_convention: dict[int, dict[Span, Exchange]] = {}
        for span in candidates:
            for number, convention in enumerate(conventions):
                if (exchange := convention(span)).sent:
                    by_convention.setdefault(number, {})[span] = exchange
                    break
        if by_convention:
            return max(map(_innermost, by_convention.values()), key=_message_count)
    return []


def _innermost(exchanges: dict[Span, Exchange]) -> list[Exchange]:
    parent_ids = {span.parent_id for span in exchanges}
    return [exchange for span, exchange in exchanges.items() if span.id not in parent_ids]


def _message_count(exchanges: list[Exchange]) -> int:
    return sum(len(exchange.sent) for exchange in exchanges)


def tool_parts(message: Json) -> list[ToolPart]:
    """Returns the calls and the results in a message."""
    fields = fields_of(message)
    if part := tool_part(fields) or listed_result(fields):
        return [part]
    if listed := decoded(fields.get("tool_calls")):
        return [listed_call(entry) for entry in as_list(listed)]
    parts = []
    for key in _NESTING_KEYS:
        for inner in as_list(fields.get(key)):
            if isinstance(inner, dict):
                parts += tool_parts(inner)
    return parts


def marks_of(message: Json) -> list[Hashable]:
    """Returns what identifies a message in every request that repeats it, even if it is written a little differently."""
    marks: list[Hashable] = []
    for part in tool_parts(message):
        if part.is_call:
            marks.append(("call", str(part.ids[:1]), str(part.name), canonical(arguments_of(part.arguments))))
        else:
            marks.append(("result", str(part.ids[0]) if part.ids else canonical(part.result)))
    if marks:
        return marks
    content = first_of(message, "content", "parts") or message
    texts = [first_of(block, "text") or block for block in as_list(content)]
    return [(str(first_of(message, "role")), canonical(texts))]


def merged_messages(exchanges: list[Exchange]) -> list[Json]:
    """Returns each message once. A request may repeat all of the earlier ones, only the latest, or none."""
    merged = []
    seen: Counter[Hashable] = Counter()
    previous: list[tuple[Json, list[Hashable]]] = []
    for exchange in exchanges:
        messages = exchange.sent
        if exchange is exchanges[-1] or _has_calls_with_ids(exchange.answered):
            messages = messages + exchange.answered
        marked = []
        counts: Counter[Hashable] = Counter()
        for number, message in enumerate(messages):
            is_repeated = number < len(previous) and previous[number][0] == message
            marks = previous[number][1] if is_repeated else marks_of(message)
            marked.append((message, marks))
            counts.update(marks)
            if any(counts[mark] > seen[mark] for mark in marks):
                merged.append(message)
        seen |= counts
        previous = marked
    return merged


def _has_calls_with_ids(answer: list[Json]) -> bool:
    """Any other answer is taken from the next request, where it may have gained ids or be spelt otherwise."""
    parts = [part for message in answer for part in tool_parts(message)]
    return bool(parts) and all(part.ids for part in parts)
