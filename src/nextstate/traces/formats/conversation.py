"""Collects calls, replies and talk in the order that a log gives them, and pairs them into turns."""

import ast
import contextlib
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from nextstate.core.mcp import with_blocks
from nextstate.core.types import Action, Json, Observation, Trajectory, Turn, Utterance
from nextstate.core.values import MAX_NESTING, compact, is_number, looks_like_error, parse_or_text, too_deep
from nextstate.traces.formats.base import BadRecord, decoded, first_of
from nextstate.traces.formats.envelopes import unwrap_result
from nextstate.traces.formats.injected import first_request

Speaker = Literal["system", "user", "assistant"]
RAW_ARGUMENTS = "_raw"
"""Holds arguments that were not a JSON object, so that a malformed call is kept as it was sent."""
_BLOCK_TYPES = ("text", "image", "image_url", "audio", "document", "resource", "resource_link")
_MAX_COMPARED_CALLS = 50


@dataclass(slots=True, eq=False)
class _Call:
    action: Action
    batch: int
    ids: tuple[str, ...] = ()
    place: str = ""
    reply: Observation | None = None
    doubt: str = ""
    """Why no result can be given to this call, if some result may be its own."""
    why_not_run: str = ""


def text_of(content: Json) -> str:
    """Returns the text of a string or a list of content blocks. Any other value is written as JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and content and all(map(_is_block, content)):
        return "\n".join(map(_block_text, content))
    return compact(content)


def _is_block(value: Json) -> bool:
    return isinstance(value, dict) and (
        str(value.get("type")).endswith(_BLOCK_TYPES) or value.keys() in ({"text"}, {"json"})
    )


def _block_text(block: dict[str, Json]) -> str:
    text = first_of(block.get("resource") or block, "text", "content", "json")
    return f"[{block.get('type')}]" if text is None else text_of(text)


def arguments_of(sent: Json) -> dict[str, Json]:
    """Returns a call's arguments as a dict. What cannot be parsed as one is kept under `RAW_ARGUMENTS`."""
    value = decoded(sent)
    if value is sent and isinstance(sent, str) and sent.startswith("{'") and len(sent) < 2**20:
        # Python programs often log a dict's repr.
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            value = parse_or_text(compact(ast.literal_eval(sent)))
    is_flat = isinstance(value, dict) and not any(isinstance(part, dict | list) for part in value.values())
    if not is_flat and too_deep(value):
        raise BadRecord(f"a call's arguments are nested more than {MAX_NESTING} levels deep")
    if isinstance(value, dict):
        return value
    return {} if value in (None, "") else {RAW_ARGUMENTS: sent}


def as_one_action(actions: list[Action]) -> Action:
    """Combines actions that were sent at once and got one reply."""
    if all("keystrokes" in action.arguments for action in actions):
        return Action("keystrokes", {"commands": [action.arguments for action in actions]})
    if len(actions) == 1:
        return actions[0]
    return Action("batch", {"calls": [{"name": action.name, "arguments": action.arguments} for action in actions]})


class Conversation:
    """Builds one trajectory. A reader reports what its log holds, in order, and then calls `trajectory`.

    Use `turn` where the log has an action beside its result, `call` and `reply` where they are separate entries, and
    `say` for messages. A call or a result that finds no partner is described in `Trajectory.unpaired`.
    """

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._waiting_by_id: dict[str, list[_Call]] = {}
        self._round: list[_Call] = []  # The latest calls that ran together: no result or user came between them.
        self._round_is_over = False
        self._paired_by_order: list[list[_Call]] = []
        self._talk: list[tuple[Speaker, str, int]] = []
        self._batch = 0
        self._place = ""
        self._result_count = 0
        self._unpaired: list[str] = []

    def at(self, place: str) -> None:
        """Names the place of what follows, such as "message 3". Without it, calls and results are numbered."""
        self._place = place

    def next_message(self) -> None:
        """Starts a new batch. A batch is the calls that an agent sent together, in one message."""
        self._batch += 1

    def say(self, role: Speaker, text: str) -> None:
        if text.strip():
            self._talk.append((role, text, len(self._calls)))
            self._round_is_over = self._round_is_over or role == "user"

    def call(self, name: Json, arguments: Json, id: Json = None, *, other_ids: Iterable[Json] = ()) -> None:
        """Adds a call that waits for its result, which may name it by any of its ids."""
        if not isinstance(name, str) or not name:
            raise BadRecord("a tool call has no name")
        place = self._place or f"call {len(self._calls) + 1}"
        call = _Call(Action(name, arguments_of(arguments)), self._batch, _ids(id, *other_ids), place)
        if self._round_is_over:
            self._round, self._round_is_over = [], False
        self._calls.append(call)
        self._round.append(call)
        for key in call.ids:
            self._waiting_by_id.setdefault(key, []).append(call)

    def reply(
        self,
        content: Json,
        id: Json = None,
        *,
        name: Json = None,
        is_error: Json = None,
        other_ids: Iterable[Json] = (),
        in_order: bool = False,
    ) -> bool:
        """Gives a result to the waiting call with this id or name, and returns whether there was one.

        If several different calls fit, the result is reported as ambiguous. Set `in_order` only if the format lists
        results in the order of their calls.
        """
        self.next_message()
        self._round_is_over = True
        self._result_count += 1
        ids = _ids(id, *other_ids)
        fitting = self._calls_with(ids, name)
        # Where a provider gives parallel calls the same id, the model too had only their order to go by.
        in_order = in_order or bool(fitting)
        fitting = fitting or self._calls_in_round(ids, name)
        are_alike = all(call.action == fitting[0].action for call in fitting[1:])
        if fitting and (are_alike or in_order):
            fitting[0].reply = _observation(content, is_error)
            if not are_alike:
                self._note_order(fitting)
            return True
        reason = "no call is waiting for it"
        if fitting:
            reason = f"the pairing is ambiguous, as {len(fitting)} calls ran together and no id says which it answers"
            for call in fitting:
                call.doubt = "no id says which result is its own"
        self._leave_out(_describe("a result", name, ids), reason)
        return False

    def _calls_with(self, ids: tuple[str, ...], name: Json) -> list[_Call]:
        """Returns the waiting calls with one of these ids. Ids may repeat, so the latest batch is preferred."""
        for key in ids:
            if waiting := [call for call in self._waiting_by_id.get(key, ()) if call.reply is None]:
                self._waiting_by_id[key] = waiting
                latest = [call for call in waiting if call.batch == waiting[-1].batch]
                return [call for call in latest if call.action.name == name] or latest
        return []

    def _calls_in_round(self, ids: tuple[str, ...], name: Json) -> list[_Call]:
        """Returns the latest waiting calls that neither an id nor a name rules out."""
        waiting = [call for call in self._round if call.reply is None and not (ids and call.ids)]
        return [call for call in waiting if not name or call.action.name == name]

    def _note_order(self, calls: list[_Call]) -> None:
        if not self._paired_by_order or calls[0] not in self._paired_by_order[-1]:
            self._paired_by_order.append(calls)

    def not_run(self, id: Json, reason: str) -> None:
        """Notes why the call with this id has no result, such as that the user denied it."""
        ids = _ids(id)
        if calls := self._calls_with(ids, None):
            calls[0].why_not_run = reason
        else:
            self._leave_out(_describe("a call", None, ids), reason)

    def _leave_out(self, what: str, reason: str) -> None:
        place = self._place or f"result {self._result_count}"
        self.unpaired(f"{place}: {what} is left out: {reason}")

    def unpaired(self, description: str) -> None:
        """Reports a call or a result that gives no turn. The description says where it is in the run, and why."""
        self._unpaired.append(description)

    def turn(self, action: Action, content: Json, *, is_error: Json = None, structured: Json = None) -> None:
        """Adds an action together with its result."""
        self.next_message()
        action = Action(action.name, arguments_of(action.arguments))
        self._calls.append(_Call(action, self._batch, reply=_observation(content, is_error, structured)))
        self.next_message()

    def trajectory(self, *, task: Json = None, task_id: Json = None, reward: Json = None, **fields: Json) -> Trajectory:
        """Returns the run. The task defaults to the user's first request, and `fields` go to `Trajectory`."""
        for calls in self._paired_by_order:
            _withdraw_if_doubtful(calls)
        turns = []
        turns_before = [0]  # The number of turns that the first n calls gave, by n.
        unanswered = []
        for _, grouped in itertools.groupby(self._calls, lambda call: call.batch):
            batch = list(grouped)
            typed = _typed_together(batch)
            for call in batch:
                if call.reply:
                    sent = typed if call in typed else [call]
                    turns.append(Turn(as_one_action([part.action for part in sent]), call.reply))
                elif call not in typed:
                    unanswered.append(call)
                turns_before.append(len(turns))
        doubtful = next((call for call in unanswered if call.doubt), None)
        if doubtful and not turns:
            raise BadRecord(f"{_why_unanswered(doubtful)}. Log each result with the id of its call")
        talk = tuple(Utterance(role, text, turns_before[calls]) for role, text, calls in self._talk)
        messages = [said.text for said in talk if said.role == "user"]
        if isinstance(task, str):
            messages.insert(0, task)
        return Trajectory(
            turns=tuple(turns),
            talk=talk,
            unpaired=(*map(_why_unanswered, unanswered), *self._unpaired),
            task=first_request(messages),
            task_id="" if task_id is None else str(task_id),
            reward=float(reward) if is_number(reward) and math.isfinite(reward) else None,
            **fields,
        )


def _ids(*ids: Json) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(id) for id in ids if id not in (None, "")))


def _describe(what: str, name: Json, ids: tuple[str, ...]) -> str:
    if name:
        what += f" of {str(name)[:80]}"
    return f"{what} (id {ids[0][:80]})" if ids else what


def _why_unanswered(call: _Call) -> str:
    reason = f"the pairing is ambiguous, as {call.doubt}" if call.doubt else call.why_not_run or "it has no result"
    return f"{call.place}: {_describe('a call', call.action.name, call.ids)} is left out: {reason}"


def _typed_together(calls: list[_Call]) -> list[_Call]:
    """Returns the calls that send keystrokes, if the screen was read once for them all, under the id of one."""
    typed = [call for call in calls if "keystrokes" in call.action.arguments]
    return typed if sum(call.reply is not None for call in typed) == 1 else []


def _withdraw_if_doubtful(calls: list[_Call]) -> None:
    """Takes back the results that these calls got by their order alone, if that order cannot be trusted."""
    if _typed_together(calls) == calls:
        return
    answered = [(call.action, call.reply.text) for call in calls if call.reply]
    if len(answered) < len(calls):
        doubt = f"{len(calls)} calls ran together and no id says which {len(answered)} got a result"
    elif any(_look_swapped(*one, *other) for one, other in itertools.combinations(answered[:_MAX_COMPARED_CALLS], 2)):
        doubt = "the results have no ids of their own and seem to be out of order"
    else:
        return
    for call in calls:
        call.reply, call.doubt = None, doubt


def _look_swapped(first: Action, first_reply: str, second: Action, second_reply: str) -> bool:
    """Says whether each reply repeats an argument that only the other call has, and none of its own."""
    first_values = {value for value in first.arguments.values() if isinstance(value, str)}
    second_values = {value for value in second.arguments.values() if isinstance(value, str)}

    def mentions(reply: str, values: set[str]) -> bool:
        return any(value in reply for value in values)

    only_first, only_second = first_values - second_values, second_values - first_values
    if mentions(first_reply, only_first) or mentions(second_reply, only_second):
        return False
    return mentions(first_reply, only_second) and mentions(second_reply, only_first)


def _observation(content: Json, is_error: Json, structured: Json = None) -> Observation:
    result = unwrap_result(content)
    text = text_of(result.content)
    is_error = result.is_error or (result.is_error if is_error is None else is_error)
    structured = result.structured if structured is None else structured
    if is_error is None:
        is_error = looks_like_error(text) or text.endswith("isError=True")
    if _has_mcp_media(result.content):
        return with_blocks(result.content, structured, bool(is_error))
    return Observation(text, structured, bool(is_error))


def _has_mcp_media(content: Json) -> bool:
    """Whether the content is MCP's own blocks, with a link, a resource or binary data among them."""
    if not (isinstance(content, list) and all(map(_is_block, content))):
        return False
    return any("resource" in block or "uri" in block or block.keys() >= {"data", "mimeType"} for block in content)
