"""Asks a model for data, checks it, asks again with the reason, and counts what had to be dropped."""

from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from nextstate.core.runs import Journal
from nextstate.core.schemas import SchemaChecker
from nextstate.core.types import Json
from nextstate.core.values import after_thinking, digest
from nextstate.models.asking import Rejected, ask_until_accepted
from nextstate.models.chat import Completion, CutOff, Message, Request
from nextstate.models.loading import WorldModel
from nextstate.traces.formats.inline import json_values

Written = TypeVar("Written")
_TRIES = 2
_TEMPERATURE = 0.7


class DataGenerator:
    def __init__(self, model: WorldModel, saved: Path) -> None:
        """Every answer is kept in `saved`, so a generation that was stopped does not pay for it twice."""
        self._model = model
        self._journal = Journal(saved)
        entries = list(self._journal)
        self._journal.rewrite(entries)
        self._answers = {entry["request"]: entry["answer"] for entry in entries}
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)

    async def ask(
        self, kind: str, prompt: str, schema: Json, check: Callable[[Json], Written], seed: int
    ) -> Written | None:
        """Returns what `check` makes of an answer that fits `schema`, or None if every try is rejected.

        `check` raises `Rejected` to ask again. The tries are counted under `kind`. An unreachable model raises.
        """
        counts = self.counts[kind]
        counts.update(asked=1, rejected=0, dropped=0)

        async def complete(messages: list[Message], attempt: int) -> Completion:
            return Completion(await self._complete(messages, schema, seed + attempt))

        def accept(completion: Completion) -> Written:
            counts["answers"] += 1
            answer = next(json_values(after_thinking(completion.text)), None)
            try:
                if problem := SchemaChecker(schema).problem(answer):
                    raise Rejected(problem)
                return check(answer)
            except Rejected:
                counts["rejected"] += 1
                raise

        try:
            return await ask_until_accepted(
                [{"role": "user", "content": f"{prompt}\n\nAnswer with one JSON object."}],
                complete=complete,
                accept=accept,
                correction=lambda text, reason: (text[:2000], f"That will not do: {reason}. Answer again."),
                tries=_TRIES,
            )
        except Rejected:
            counts["dropped"] += 1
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
