"""Lets the world model ask for known facts that its prompt does not hold, before it answers."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nextstate.core.errors import suggest
from nextstate.core.schemas import closed_object
from nextstate.core.types import Json
from nextstate.core.values import after_thinking
from nextstate.domains.base import HasSources, Tracker
from nextstate.sim.examples import Example
from nextstate.sim.layouts import call_text, leading_json

_RECORDINGS = "recorded turns"
_MOST_AT_ONCE = 8
_QUERY = closed_object(source={"type": "string"}, query={"type": "string"})
_HOW_TO_ASK = (
    "Each turn comes with the known facts that bear on it, so you can usually answer at once. If the reply depends on "
    "something that is in one of the sources below and that you have not been shown, first answer with "
    '{"look_up": [{"source": "...", "query": "..."}]}. You will get what is known, and can then answer.'
)


@dataclass(frozen=True)
class Sources:
    """What can be looked up in one step."""

    tracker: Tracker
    search_recordings: Callable[[str], Sequence[Example]]

    def _descriptions(self) -> dict[str, str]:
        own = self.tracker.sources() if isinstance(self.tracker, HasSources) else {}
        return {**own, _RECORDINGS: "calls and replies from other sessions. The query is a few words."}

    def guide(self) -> str:
        """Returns the part of the system prompt that tells of the sources."""
        return "\n".join([_HOW_TO_ASK, *(f"- {name}: {text}" for name, text in self._descriptions().items())])

    def answer(self, queries: Sequence[tuple[str, str]], count: Callable[[str], int], room: int) -> str:
        """Returns what the queries find, within `room` tokens."""
        blocks = []
        for source, query in queries:
            found = self._found(source, query)
            shown, left = [], room // len(queries)
            for text in found:
                left -= count(text) + 1
                if left < 0:
                    break
                shown.append(text)
            if len(shown) < len(found):
                shown.append(f"[{len(found) - len(shown)} more are left out for length.]")
            blocks.append("\n".join([f"In {source}, for {json.dumps(query)}:", *(shown or ["Nothing is known."])]))
        return "\n\n".join(blocks)

    def _found(self, source: str, query: str) -> Sequence[str]:
        if source == _RECORDINGS:
            examples = self.search_recordings(query)
            return [f"{call_text(found.action)} {found.subject}\n{found.observation.text}" for found in examples]
        if isinstance(self.tracker, HasSources) and source in self.tracker.sources():
            return self.tracker.look_up(source, query)
        return [f"There is no such source. {suggest(source, self._descriptions())}"]


def with_look_up(schema: Json) -> Json:
    """Returns the schema of an answer that may also be a request to look things up."""
    look_up = closed_object(look_up={"type": "array", "items": _QUERY, "maxItems": _MOST_AT_ONCE})
    return {"anyOf": [*schema.get("anyOf", [schema]), look_up]}


def queries_in(answer: str) -> list[tuple[str, str]]:
    """Returns the source and the query of each look-up that an answer asks for."""
    try:
        value = leading_json(after_thinking(answer))
    except (json.JSONDecodeError, RecursionError):
        return []
    asked = value.get("look_up") if isinstance(value, dict) else None
    if not isinstance(asked, list):
        asked = [asked]
    queries = [query for query in asked if isinstance(query, dict)]
    return [(str(query.get("source")), str(query.get("query") or "")) for query in queries[:_MOST_AT_ONCE]]
