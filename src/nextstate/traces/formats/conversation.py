"""Collects calls, replies and talk in the order that a log gives them, and pairs them into turns."""

from dataclasses import dataclass
from typing import Literal

from nextstate.core.types import Action, Json, Observation, Trajectory, Turn, Utterance
from nextstate.core.values import MAX_NESTING, compact, reads_as_error, too_deep
from nextstate.traces.formats.base import BadRecord
from nextstate.traces.formats.tools import decoded, first_of

RAW_ARGUMENTS = "_raw"
"""Holds arguments that were not a JSON object, so that a malformed call is kept as it was sent."""


@dataclass(slots=True)
class _Call:
    id: Json
    action: Action
    reply: Observation | None = None


def text_of(content: Json) -> str:
    """The text of a string, a list of content blocks, or any other value."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and content and all(map(_is_block, content)):
        return "\n".join(text_of(first_of(block, "text", "content") or _mark(block)) for block in content)
    return compact(content)


def _is_block(value: Json) -> bool:
    kind = value.get("type") if isinstance(value, dict) else None
    return isinstance(kind, str) and kind.endswith(("text", "image", "image_url", "audio", "document", "resource"))


def _mark(block: Json) -> str:
    return "" if block["type"].endswith("text") else f"[{block['type']}]"


def arguments_of(sent: Json) -> dict[str, Json]:
    value = decoded(sent)
    if too_deep(value):
        raise BadRecord(f"a call's arguments are nested more than {MAX_NESTING} levels deep")
    return value if isinstance(value, dict) else {} if value in (None, "") else {RAW_ARGUMENTS: sent}


class Conversation:
    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._waiting: list[_Call] = []
        self._talk: list[tuple[Literal["system", "user", "assistant"], str, int]] = []
        self._batch_start, self._batch_is_over = 0, False

    def next_message(self) -> None:
        """Calls from here on were not sent together with the earlier ones."""
        self._batch_is_over = True

    def say(self, role: Literal["system", "user", "assistant"], text: str) -> None:
        if text.strip():
            self._talk.append((role, text, len(self._calls)))

    def call(self, name: Json, arguments: Json, id: Json = None) -> None:
        if not isinstance(name, str) or not name:
            raise BadRecord("a tool call has no name")
        if self._batch_is_over:
            self._batch_start, self._batch_is_over = len(self._calls), False
        self._calls.append(_Call(id, Action(name, arguments_of(arguments))))
        self._waiting.append(self._calls[-1])

    def reply(
        self,
        content: Json,
        id: Json = None,
        *,
        name: Json = None,
        is_error: Json = None,
        structured: Json = None,
    ) -> bool:
        """Answer a waiting call, if there is one. Ids may repeat or be absent, so the latest calls go first."""
        self._batch_is_over = True
        latest = [call for call in self._calls[self._batch_start :] if not call.reply]
        for call in latest + self._waiting[::-1]:
            if call.id == id if id is not None and call.id is not None else name in (None, call.action.name):
                text = text_of(content)
                failed = reads_as_error(text) if is_error is None else bool(is_error)
                call.reply = Observation(text, structured, failed)
                self._waiting = [other for other in self._waiting if other is not call]
                return True
        return False

    def turn(self, action: Action, content: Json, *, is_error: Json = None) -> None:
        """An action whose observation is at hand."""
        self.call(action.name, action.arguments, id=len(self._calls))
        self.reply(content, id=len(self._calls) - 1, is_error=is_error)

    def trajectory(self, **fields: Json) -> Trajectory:
        turns, turns_before = [], [0]
        for call in self._calls:
            if call.reply:
                turns.append(Turn(call.action, call.reply))
            turns_before.append(len(turns))
        talk = tuple(Utterance(role, text, turns_before[calls]) for role, text, calls in self._talk)
        fields["task"] = fields.get("task") or next((said.text for said in talk if said.role == "user"), "")
        return Trajectory(turns=tuple(turns), talk=talk, **fields)
