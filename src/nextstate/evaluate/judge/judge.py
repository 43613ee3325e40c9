"""Asks a judge model for a verdict, and asks again with the reason if the verdict cannot be read."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from nextstate.core.errors import ModelError
from nextstate.core.schemas import closed_object
from nextstate.core.types import Json
from nextstate.core.values import seeded
from nextstate.evaluate.judge.prompts import JudgeCase, judge_messages, own_prompt, prompt_texts
from nextstate.models.asking import Rejected, ask_until_accepted
from nextstate.models.chat import Completion, CutOff, Message, Request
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
    """Maps the judge's scale of 1 to 5 onto 0 to 1."""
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
        """Shows the real and the predicted answer as A and B. Returns the real one's letter and the judge's pick."""
        real_letter, _ = seeded(0, "blind", seed).sample("AB", 2)
        answers = {f"Answer {letter}": case.truth if letter == real_letter else case.prediction for letter in "AB"}
        messages = judge_messages(prompt_texts()["blind"], case, answers)
        return real_letter, await self._ask(messages, _read_pick, _PICK_SCHEMA)

    async def _ask(self, messages: list[Message], read: Callable[[str], Verdict], schema: Json) -> Verdict:
        preset = self.model.preset
        # A served judge is left free to reason before its verdict. A small one in this process needs the schema.
        enforced_schema = None if self.model.base_url else schema

        async def complete(conversation: list[Message], attempt: int) -> Completion:
            request = Request(conversation, preset.max_tokens, None, preset.temperature, enforced_schema)
            try:
                completion = await self.model.chat.complete(request)
            except CutOff as error:
                completion = error.partial
            self.usage.add(completion)
            return completion

        def accept(completion: Completion) -> Verdict:
            try:
                return read(completion.text)
            except UnreadableAnswer as error:
                raise Rejected(str(error)) from None

        try:
            return await ask_until_accepted(
                messages, complete=complete, accept=accept, correction=_correction, tries=self.tries
            )
        except Rejected as reason:
            raise NoVerdict(f"{self.model.name} gave no readable verdict in {self.tries} tries: {reason}.") from None


def _correction(answer: str, reason: str) -> tuple[str, str]:
    request = f"Your verdict could not be read: {reason}. Give it again, in the form asked for."
    return answer[-2000:] or "(nothing)", request


def _last_object(text: str, key: str) -> dict[str, Json]:
    block = without_thinking(text).rpartition("<final_evaluation>")[2].partition("</final_evaluation>")[0]
    found = [value for value in json_values(block) if isinstance(value, dict) and key in value]
    if not found:
        raise UnreadableAnswer(f'there is no valid JSON object with "{key}" inside <final_evaluation>')
    return found[-1]


def _read_grade(text: str) -> Grade:
    verdict = _last_object(text, "scores")
    scores = {}
    for name in DIMENSIONS:
        given = verdict["scores"].get(name) if isinstance(verdict["scores"], dict) else None
        if not (score := re.fullmatch(r"([1-5])(\.0)?( ?/ ?5)?", str(given))):
            raise UnreadableAnswer(f'"{name}" must be a whole number from 1 to 5')
        scores[name] = int(score[1])
    return Grade(scores, _remarks(verdict, "strengths"), _remarks(verdict, "weaknesses"), text)


def _remarks(verdict: dict[str, Json], key: str) -> list[str]:
    remarks = verdict.get(key) or []
    return [str(remark) for remark in remarks] if isinstance(remarks, list) else [str(remarks)]


def _read_pick(text: str) -> str:
    letter = str(_last_object(text, "real")["real"]).upper()
    if letter not in ("A", "B"):
        raise UnreadableAnswer('"real" must be "A" or "B"')
    return letter
