"""Asks a model for data, checks it, asks again with the reason, and counts what had to be dropped."""

from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from nextstate.core.runs import Journal
from nextstate.core.schemas import Checker
from nextstate.core.types import Json
from nextstate.core.values import after_thinking, digest
from nextstate.models.chat import CutOff, Message, Request
from nextstate.models.loading import WorldModel
from nextstate.traces.formats.inline import json_values

Written = TypeVar("Written")
_TRIES, _TEMPERATURE = 2, 0.7


class Rejected(Exception):
    """What is wrong with an answer, in words for the model."""


class DataGenerator:
    def __init__(self, model: WorldModel, saved: Path) -> None:
        """Every answer is kept in `saved`, so a generation that was stopped does not pay for it twice."""
        self._model, self._journal = model, Journal(saved)
        self._journal.rewrite(entries := list(self._journal))
        self._answers = {entry["request"]: entry["answer"] for entry in entries}
        self.counts = defaultdict[str, Counter[str]](Counter)

    async def ask(
        self, kind: str, prompt: str, schema: Json, check: Callable[[Json], Written], seed: int
    ) -> Written | None:
        """None once it is dropped. A model that cannot be reached raises."""
        messages: list[Message] = [{"role": "user", "content": f"{prompt}\n\nAnswer with one JSON object."}]
        self.counts[kind].update(asked=1, rejected=0, dropped=0)
        for attempt in range(_TRIES):
            text = await self._complete(messages, schema, seed + attempt)
            self.counts[kind]["answers"] += 1
            try:
                answer = next(json_values(after_thinking(text)), None)
                if problem := Checker(schema).problem(answer):
                    raise Rejected(problem)
                return check(answer)
            except Rejected as reason:
                self.counts[kind]["rejected"] += 1
                correction = f"That will not do: {reason}. Answer again."
                messages += [{"role": "assistant", "content": text[:2000]}, {"role": "user", "content": correction}]
        self.counts[kind]["dropped"] += 1
        return None

    async def _complete(self, messages: list[Message], schema: Json, seed: int) -> str:
        if (key := digest(self._model.name, messages, schema, seed)) not in self._answers:
            preset = self._model.preset
            temperature = None if preset.temperature is None else _TEMPERATURE
            try:
                request = Request(list(messages), preset.max_tokens, seed, temperature, schema)
                self._answers[key] = (await self._model.chat.complete(request)).text
            except CutOff:
                self._answers[key] = "(cut off)"
            self._journal.append({"request": key, "answer": self._answers[key]})
        return str(self._answers[key])
