"""Collects calls, replies and talk in the order that a log gives them, and pairs them into turns."""

import ast
import contextlib
import itertools
import math
from dataclasses import dataclass
from typing import Literal

from nextstate.core.types import Action, Json, Observation, Trajectory, Turn, Utterance
from nextstate.core.values import MAX_NESTING, compact, is_number, looks_like_error, parse_or_text, too_deep
from nextstate.traces.formats.base import BadRecord, decoded, first_of
from nextstate.traces.formats.envelopes import unwrap_result

Speaker = Literal["system", "user", "assistant"]
RAW_ARGUMENTS = "_raw"
"""Holds arguments that were not a JSON object, so that a malformed call is kept as it was sent."""
_BLOCK_TYPES = ("text", "image", "image_url", "audio", "document", "resource", "resource_link")


@dataclass(slots=True, eq=False)
class _Call:
    id: Json
    action: Action
    batch: int
    reply: Observation | None = None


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
    `say` for messages. A call that gets no reply is left out.
    """

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._waiting: list[_Call] = []
        self._talk: list[tuple[Speaker, str, int]] = []
        self._batch = 0
        self._unpaired: list[str] = []

    def next_message(self) -> None:
        """Starts a new batch. A batch is the calls that an agent sent together, in one message."""
        self._batch += 1

    def say(self, role: Speaker, text: str) -> None:
        if text.strip():
            self._talk.append((role, text, len(self._calls)))

    def call(self, name: Json, arguments: Json, id: Json = None) -> None:
        if not isinstance(name, str) or not name:
            raise BadRecord("a tool call has no name")
        self._calls.append(_Call(id, Action(name, arguments_of(arguments)), self._batch))
        self._waiting.append(self._calls[-1])

    def reply(self, content: Json, id: Json = None, *, name: Json = None, is_error: Json = None) -> bool:
        """Gives a reply to the waiting call with this id or name, and returns whether there was one.

        Ids may repeat or be absent, so the latest batch is preferred.
        """
        self.next_message()
        fitting = [
            call
            for call in self._waiting
            if (call.id == id if id is not None and call.id is not None else name in (None, call.action.name))
        ]
        if call := max(fitting, key=lambda call: call.batch, default=None):
            self._waiting.remove(call)
            call.reply = _observation(content, is_error)
        return call is not None

    def unpaired(self, description: str) -> None:
        """Reports a call or a result that gives no turn. The description says where it is in the run, and why."""
        self._unpaired.append(description)

    def turn(self, action: Action, content: Json, *, is_error: Json = None, structured: Json = None) -> None:
        """Adds an action together with its result."""
        self.next_message()
        action = Action(action.name, arguments_of(action.arguments))
        self._calls.append(_Call(None, action, self._batch, _observation(content, is_error, structured)))
        self.next_message()

    def trajectory(self, *, task: Json = None, task_id: Json = None, reward: Json = None, **fields: Json) -> Trajectory:
        """Returns the run. The task defaults to the user's first message, and `fields` go to `Trajectory`."""
        turns = []
        turns_before = [0]  # The number of turns that the first n calls gave, by n.
        for _, grouped in itertools.groupby(self._calls, lambda call: call.batch):
            batch = list(grouped)
            typed = [call for call in batch if "keystrokes" in call.action.arguments]
            # A batch of keystrokes is read off the screen once, under the id of one of its calls.
            read_once = sum(call.reply is not None for call in typed) == 1
            for call in batch:
                if call.reply:
                    sent = typed if read_once and call in typed else [call]
                    turns.append(Turn(as_one_action([part.action for part in sent]), call.reply))
                turns_before.append(len(turns))
        talk = tuple(Utterance(role, text, turns_before[calls]) for role, text, calls in self._talk)
        return Trajectory(
            turns=tuple(turns),
            talk=talk,
            unpaired=tuple(self._unpaired),
            task=task
            if task and isinstance(task, str)
            else next((said.text for said in talk if said.role == "user"), ""),
            task_id="" if task_id is None else str(task_id),
            reward=float(reward) if is_number(reward) and math.isfinite(reward) else None,
            **fields,
        )


def _observation(content: Json, is_error: Json, structured: Json = None) -> Observation:
    result = unwrap_result(content)
    text = text_of(result.content)
    is_error = result.is_error or (result.is_error if is_error is None else is_error)
    structured = result.structured if structured is None else structured
    if is_error is None:
        is_error = looks_like_error(text) or text.endswith("isError=True")
    return Observation(text, structured, bool(is_error))
