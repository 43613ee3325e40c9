"""Puts the messages of a trace's model calls together, each once."""

from collections import Counter
from typing import NamedTuple

from nextstate.core.types import Json
from nextstate.core.values import canonical
from nextstate.traces.formats.base import decoded, first_of
from nextstate.traces.formats.conversation import arguments_of
from nextstate.traces.formats.parts import ToolPart, listed_call, listed_result, tool_part
from nextstate.traces.formats.spelling import as_list, fields_of
from nextstate.traces.formats.tracing.model_spans import CONVENTIONS, Exchange, from_final_state
from nextstate.traces.formats.tracing.span import Span

_NESTING_KEYS = ("kwargs", "additional_kwargs", "data", "parts", "content")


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
            traced = [_innermost(by_convention[number]) for number in sorted(by_convention)]
            return max(traced, key=_message_count)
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


class Mark(NamedTuple):
    """Identifies a call, a result or a text in every request that repeats it, even in another spelling."""

    kind: str
    content: str
    id: str = ""


def marks_of(message: Json) -> list[Mark]:
    marks = []
    for part in tool_parts(message):
        id = str(part.ids[0]) if part.ids else ""
        if part.is_call:
            marks.append(Mark("call", canonical([part.name, arguments_of(part.arguments)]), id))
        else:
            marks.append(Mark("result", "" if id else canonical(part.result), id))
    if marks:
        return marks
    content = first_of(message, "content", "parts") or message
    texts = [first_of(block, "text") or block for block in as_list(content)]
    return [Mark("text", canonical([first_of(message, "role"), texts]))]


def merged_messages(exchanges: list[Exchange]) -> list[Json]:
    """Returns each message once. A request may repeat all of the earlier ones, only the latest, or none."""
    history = _History()
    for exchange in exchanges:
        history.add(exchange, is_last=exchange is exchanges[-1])
    return history.messages


class _History:
    def __init__(self) -> None:
        self.messages: list[Json] = []
        self._seen: Counter[Mark] = Counter()
        self._previous: list[tuple[Json, list[Mark]]] = []
        self._unrepeated: list[Mark] = []  # The calls that models have answered with, and no request has held yet.

    def add(self, exchange: Exchange, *, is_last: bool) -> None:
        counts: Counter[Mark] = Counter()
        marked = []
        for number, message in enumerate(exchange.sent):
            is_unchanged = number < len(self._previous) and self._previous[number][0] == message
            marks = self._previous[number][1] if is_unchanged else marks_of(message)
            marked.append((message, marks))
            new = []
            for mark in marks:
                counts[mark] += 1
                if not is_unchanged and self._take(mark, counts[mark]):
                    new.append(mark)
            if new:
                self.messages.append(message)
        self._previous = marked
        self._add_answer(exchange.answered, counts, is_last=is_last)
        self._seen |= counts

    def _take(self, mark: Mark, count: int) -> bool:
        """Notes that a request holds a mark for the `count`th time, and returns whether that is new."""
        if count <= self._seen[mark]:
            if count == self._seen[mark] and mark in self._unrepeated:
                self._unrepeated.remove(mark)
            return False
        # A call of OpenAI's Responses API has two ids, and a request may be logged with the other one.
        for answered in self._unrepeated:
            if answered.content == mark.content and mark.id:
                self._unrepeated.remove(answered)
                return False
        return True

    def _add_answer(self, answer: list[Json], counts: Counter[Mark], *, is_last: bool) -> None:
        marks = [mark for message in answer for mark in marks_of(message)]
        calls = [mark for mark in marks if mark.kind == "call"]
        # Any other answer is taken from the next request, where it may have gained ids or be spelt otherwise.
        if not is_last and not (calls and all(call.id for call in calls)):
            return
        counts.update(marks)
        if not calls or any(counts[call] > self._seen[call] for call in calls):
            self.messages += answer
            self._unrepeated += calls
