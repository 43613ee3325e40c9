"""An episode that repeats a recording call for call gets that recording's replies."""

from dataclasses import dataclass
from typing import Self

from nextstate.core.types import Action, Observation
from nextstate.core.values import canonical, digest
from nextstate.state.facts import RecordedFacts

_TOPIC = "history"


@dataclass(frozen=True, slots=True)
class History:
    """Names all of an episode's calls and replies so far."""

    name: str = ""

    def _key(self, action: Action) -> str:
        return digest(self.name, action.name, canonical(action.arguments))

    def recorded_reply(self, action: Action, recorded_facts: RecordedFacts) -> Observation | None:
        values = recorded_facts.fork().recall(_TOPIC, self._key(action))
        if "text" not in values:
            return None
        return Observation(values["text"], values["structured"], values["is_error"], "recording")

    def witness(self, action: Action, reply: Observation, recorded_facts: RecordedFacts) -> None:
        values = {"text": reply.text, "structured": reply.structured, "is_error": reply.is_error}
        recorded_facts.witness(_TOPIC, self._key(action), values, narrows=False)

    def is_recorded(self, action: Action, recorded_facts: RecordedFacts) -> bool:
        return bool(recorded_facts.index.versions(_TOPIC, self._key(action)))

    def after(self, action: Action, reply: Observation) -> Self:
        return type(self)(digest(self._key(action), reply.text))
