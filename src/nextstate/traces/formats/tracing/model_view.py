"""Matches a trace's tool spans with the calls and results in the messages of its model spans."""

import contextlib
from collections import Counter
from collections.abc import Callable

from nextstate.core.types import Turn
from nextstate.core.values import canonical, same_reply
from nextstate.traces.formats.base import RECORD_ERRORS
from nextstate.traces.formats.conversation import RAW_ARGUMENTS, arguments_of, text_of
from nextstate.traces.formats.envelopes import unwrap_result
from nextstate.traces.formats.messages import read_record
from nextstate.traces.formats.parts import ToolPart
from nextstate.traces.formats.tracing.history import exchanges_in, merged_messages, tool_parts
from nextstate.traces.formats.tracing.span import Span
from nextstate.traces.formats.tracing.tool_spans import SpanCall


class ModelView:
    """The calls of a trace as its models saw them. Building it completes the arguments of `calls`."""

    def __init__(self, spans: list[Span], calls: list[SpanCall]) -> None:
        self._calls = calls
        self._sent: list[ToolPart] = []
        self._turns: list[Turn] = []
        # Messages that cannot be read are no reason to lose the tool spans.
        with contextlib.suppress(*RECORD_ERRORS):
            self._read_messages(spans)
        self._complete_arguments()
        self._twins: dict[SpanCall, int] = {}
        if self._turns:
            self._match()
        self._untraced: dict[SpanCall | None, list[Turn]] = {}
        self._place_untraced()

    def twin_of(self, call: SpanCall) -> Turn | None:
        """Returns the same call as the messages have it, with the result that the model was shown."""
        return self._turns[self._twins[call]] if call in self._twins else None

    def untraced_after(self, call: SpanCall | None) -> list[Turn]:
        """Returns the turns without a span that follow this call, or with None, those before any."""
        return self._untraced.get(call, [])

    def unanswered(self) -> list[str]:
        """Returns the tool of each call that a model sent, and that has neither a span nor a result."""
        names = Counter(str(part.name) for part in self._sent)
        names.subtract(turn.action.name for turn in self._turns)
        names.subtract(call.name for call in self._calls if call not in self._twins)
        return list(names.elements())

    def _read_messages(self, spans: list[Span]) -> None:
        exchanges = exchanges_in(spans)
        if not exchanges:
            return
        messages = merged_messages(exchanges)
        # The first request may hold the calls of earlier traces of the same chat.
        earlier = exchanges[0].sent
        earlier_turns = read_record({"messages": earlier}).turns
        turns = read_record({"messages": messages}).turns[len(earlier_turns) :]
        self._sent = [part for message in messages[len(earlier) :] for part in tool_parts(message) if part.is_call]
        names = {part.name for part in self._sent}
        self._turns = [turn for turn in turns if turn.action.name in names]

    def _complete_arguments(self) -> None:
        by_id: dict[tuple[str, str], list[ToolPart]] = {}
        for part in self._sent:
            for id in part.ids:
                by_id.setdefault((str(id), str(part.name)), []).append(part)
        for call in self._calls:
            parts = by_id.get((call.id, call.name))
            same_id = parts.pop(0) if parts else None
            if same_id and (call.arguments is None or RAW_ARGUMENTS in call.arguments):
                call.arguments = arguments_of(same_id.arguments)
            elif call.arguments and call.arguments.keys() == {RAW_ARGUMENTS}:
                self._name_lone_argument(call)

    def _name_lone_argument(self, call: SpanCall) -> None:
        for part in self._sent:
            if part.name == call.name:
                arguments = arguments_of(part.arguments)
                if list(map(text_of, arguments.values())) == [call.arguments[RAW_ARGUMENTS]]:
                    call.arguments = arguments
                    return

    def _match(self) -> None:
        by_action: dict[tuple[str, str], list[int]] = {}
        for number, turn in enumerate(self._turns):
            by_action.setdefault((turn.action.name, canonical(turn.action.arguments)), []).append(number)
        for call in self._calls:
            if numbers := by_action.get((call.name, canonical(call.arguments))):
                self._twins[call] = numbers.pop(0)
        # A span may have other arguments than the model sent, such as defaults, or another name for the tool.
        self._match_by(lambda call, turn: call.name == turn.action.name and _has_result(call, turn))
        self._match_by(lambda call, turn: call.name == turn.action.name)
        self._match_by(_has_result)

    def _match_by(self, is_same: Callable[[SpanCall, Turn], bool]) -> None:
        free = sorted(set(range(len(self._turns))) - set(self._twins.values()))
        for call in self._calls:
            if call in self._twins:
                continue
            number = next((number for number in free if is_same(call, self._turns[number])), None)
            if number is not None:
                self._twins[call] = number
                free.remove(number)

    def _place_untraced(self) -> None:
        traced = {number: call for call, number in self._twins.items()}
        previous = None
        for number, turn in enumerate(self._turns):
            if number in traced:
                previous = traced[number]
            else:
                self._untraced.setdefault(previous, []).append(turn)


def _has_result(call: SpanCall, turn: Turn) -> bool:
    return call.result is not None and same_reply(text_of(unwrap_result(call.result).content), turn.observation.text)
