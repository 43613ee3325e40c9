"""The simulated user. Any agent talks to one through a single tool, `message_user`."""

from collections.abc import Sequence
from typing import Protocol

from nextstate.core.errors import ModelError
from nextstate.core.scenario import User
from nextstate.core.schemas import closed_object
from nextstate.core.types import Tool, Utterance
from nextstate.core.values import after_thinking, seeded
from nextstate.domains.simple import arguments_schema
from nextstate.models.chat import Message, Request
from nextstate.models.loading import WorldModel
from nextstate.traces.formats.inline import json_values

MESSAGE_USER = Tool(
    "message_user", "Say something to the user, and get their answer.", arguments_schema("message", message="string")
)
USER_LEFT = "[The user has left the conversation.]"
_ROLE = (
    "You are a person who has asked an assistant for help. Stay that person: never do the assistant's work, and "
    "state nothing that is not given below. Keep each message short, and give a fact only when it is asked for. "
    'Reply with one JSON object: {"say": "..."}, or {"leave": true} once your goal is met or cannot be.'
)
_FORMS = {"anyOf": [closed_object(say={"type": "string", "maxLength": 600}), closed_object(leave={"const": True})]}


class SimulatedUser(Protocol):
    async def answer(self, talk: Sequence[Utterance]) -> str | None:
        """Returns the user's reply to the conversation, which opens with the task, or None if they have left."""


class ScriptedUser:
    """Says the next line, whatever was asked."""

    def __init__(self, script: Sequence[str]) -> None:
        self._lines = iter(script)

    async def answer(self, talk: Sequence[Utterance]) -> str | None:
        return next(self._lines, None)


class ModelUser:
    def __init__(self, model: WorldModel, user: User, seed: int) -> None:
        self._model, self._user, self._seed = model, user, seed
        self._has_left = False

    async def answer(self, talk: Sequence[Utterance]) -> str | None:
        if self._has_left:
            return None
        facts = "\n".join(f"- {fact}" for fact in self._user.facts or self._user.script)
        opening = talk[0].text if talk[0].role == "user" else ""
        brief = f"{_ROLE}\n\nYour goal: {self._user.goal or opening}\n\nWhat you know:\n{facts or 'Nothing more.'}"
        said = "\n\n".join(f"{'You' if line.role == 'user' else 'Assistant'}: {line.text}" for line in talk)
        messages: list[Message] = [{"role": "system", "content": brief}, {"role": "user", "content": said}]
        preset = self._model.preset
        seed = seeded(self._seed, "user", len(talk)).getrandbits(31)
        completion = await self._model.chat.complete(
            Request(messages, preset.max_tokens, seed, preset.temperature, _FORMS)
        )
        match next(json_values(after_thinking(completion.text)), None):
            case {"say": str(text)}:
                return text
            case {"leave": True}:
                self._has_left = True
                return None
        raise ModelError(f"{self._model.name}, playing the user, neither spoke nor left.")


def simulated_user(user: User | None, model: WorldModel | None, seed: int) -> SimulatedUser | None:
    if user is None:
        return None
    return ModelUser(model, user, seed) if model else ScriptedUser(user.script)
