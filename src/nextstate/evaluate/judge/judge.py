"""Asks for a verdict, and again with the reason where it cannot be read."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from nextstate.core.errors import ModelError
from nextstate.core.schemas import closed_object
from nextstate.core.types import Json
from nextstate.core.values import seeded
from nextstate.evaluate.judge.prompts import JudgeCase, exhibits, own_prompt, own_texts
from nextstate.models.chat import CutOff, Message, Request
from nextstate.models.loading import WorldModel
from nextstate.sim.layouts import UnreadableAnswer, without_thinking
from nextstate.sim.model_predictor import Usage
from nextstate.traces.formats.inline import json_values

DIMENSIONS = ("format", "factuality", "consistency", "realism", "quality")
PAPERS_JUDGE = "gpt-5.2-2025-12-11"
Verdict = TypeVar("Verdict")


_GRADE_SCHEMA = closed_object(scores=closed_object(**{name: {"enum": [1, 2, 3, 4, 5]} for name in DIMENSIONS}))
_PICK_SCHEMA = closed_object(real={"enum": ["A", "B"]})


class NoVerdict(ModelError):
    """The judge answered, but never in a form that could be read."""


class Grade(NamedTuple):
    scores: dict[str, int]
    strengths: list[str]
    weaknesses: list[str]
    raw: str

    @property
    def total(self) -> float:
        return sum(self.scores.values()) / len(self.scores)


def as_share(score: float) -> float:
    """From the judge's 1 to 5, to 0 to 1."""
    return (score - 1) / 4


@dataclass
class Judge:
    model: WorldModel
    prompt: Callable[[JudgeCase], list[Message]] = own_prompt
    tries: int = 3
    usage: Usage = field(default_factory=Usage)

    async def grade(self, case: JudgeCase) -> Grade:
        return await self._ask(self.prompt(case), _read_grade, _GRADE_SCHEMA)

    async def tell_apart(self, case: JudgeCase, seed: str) -> tuple[str, str]:
        """The letter of the real answer, and the one that the judge took for it."""
        real, other = seeded(0, "blind", seed).sample("AB", 2)
        answers = {
            f"Answer {letter}": case.truth if letter == real else case.prediction for letter in sorted([real, other])
        }
        return real, await self._ask(exhibits(own_texts()["blind"], case, answers), _read_pick, _PICK_SCHEMA)

    async def _ask(self, messages: list[Message], read: Callable[[str], Verdict], schema: Json) -> Verdict:
        preset, reason = self.model.preset, ""
        # A served judge is left free to reason before its verdict. A small one in process needs the schema.
        request = Request(
            messages, preset.max_tokens, None, preset.temperature, None if self.model.base_url else schema
        )
        for _ in range(self.tries):
            try:
                completion = await self.model.chat.complete(request)
            except CutOff as error:
                completion = error.partial
            self.usage.add(completion)
            try:
                return read(completion.text)
            except UnreadableAnswer as error:
                reason = str(error)
            correction: list[Message] = [
                {"role": "assistant", "content": completion.text[-2000:] or "(nothing)"},
                {
                    "role": "user",
                    "content": f"Your verdict could not be read: {reason}. Give it again, in the form asked for.",
                },
            ]
            request = replace(request, messages=messages + correction)
        raise NoVerdict(f"{self.model.name} gave no readable verdict in {self.tries} tries: {reason}.")


def _last_object(text: str, key: str) -> dict[str, Json]:
    block = without_thinking(text).rpartition("<final_evaluation>")[2].partition("</final_evaluation>")[0]
    found = [value for value in json_values(block) if isinstance(value, dict) and key in value]
    if not found:
        raise UnreadableAnswer(f'there is no valid JSON object with "{key}" inside <final_evaluation>')
    return found[-1]


def _read_grade(text: str) -> Grade:
    verdict, scores = _last_object(text, "scores"), {}
    for name in DIMENSIONS:
        given = verdict["scores"].get(name) if isinstance(verdict["scores"], dict) else None
        if not (score := re.fullmatch(r"([1-5])(\.0)?( ?/ ?5)?", str(given))):
            raise UnreadableAnswer(f'"{name}" must be a whole number from 1 to 5')
        scores[name] = int(score[1])
    remarks = (verdict.get(key) or [] for key in ("strengths", "weaknesses"))
    strengths, weaknesses = ([*map(str, given)] if isinstance(given, list) else [str(given)] for given in remarks)
    return Grade(scores, strengths, weaknesses, text)


def _read_pick(text: str) -> str:
    if (letter := str(_last_object(text, "real")["real"]).upper()) not in ("A", "B"):
        raise UnreadableAnswer('"real" must be "A" or "B"')
    return letter
