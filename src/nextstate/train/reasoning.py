"""Reasoning for SFT: written by a teacher and chosen by a judge, or else worked out from the tracked state."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from nextstate.core.errors import ContextOverflowError
from nextstate.core.values import seeded
from nextstate.evaluate.judge.judge import Judge, NoVerdict
from nextstate.evaluate.scores import error_of
from nextstate.models.chat import CutOff, Request
from nextstate.models.loading import WorldModel
from nextstate.sim.layouts import AgentWorld
from nextstate.sim.world import World
from nextstate.train.rendering import RenderedTurn
from nextstate.train.rewards import rubric, strict_prediction
from nextstate.train.used_facts import used_facts


def reasoning_from_state(world: World, rendered: RenderedTurn, fits: Callable[[str], bool]) -> str:
    """Writes the instruction or the facts that decide the reply, and then whether the action fails, if that follows.

    The last facts are dropped until the text `fits`. It is empty where the prompt shows nothing that the reply used.
    """
    scored = rendered.scored
    if rendered.instruction:
        # The instruction itself says what happens.
        sentences, is_settled = ["An instruction applies.", rendered.instruction], False
    else:
        sentences, is_settled = used_facts(world, rendered)
    outcome = []
    if is_settled:
        error = error_of(scored.turn.observation, scored.turn.action, scored.trajectory.domain)
        outcome.append("The action fails." if error else "The action works.")
    for count in range(len(sentences), 0, -1):
        if fits(reasoning := " ".join([*sentences[:count], *outcome])):
            return reasoning
    return ""


@dataclass(frozen=True)
class Teacher:
    model: WorldModel
    judge: Judge | None
    candidates: int
    threshold: float

    async def answer(self, rendered: RenderedTurn) -> str | None:
        """Returns the best of several answers with its reasoning, or None if its score is under the threshold."""
        graded = await asyncio.gather(*(self._candidate(rendered, number) for number in range(self.candidates)))
        score, answer = max(graded)
        return answer if score >= self.threshold else None

    async def _candidate(self, rendered: RenderedTurn, number: int) -> tuple[float, str]:
        """Returns a score of up to 5 and the answer. One that cannot be read or graded scores 0."""
        preset = self.model.preset
        scored = rendered.scored
        seed = seeded(number, scored.trajectory.id, scored.position).getrandbits(31)
        request = Request(rendered.messages, preset.max_tokens, seed, preset.temperature)
        with contextlib.suppress(CutOff, ContextOverflowError, NoVerdict):
            completion = await self.model.chat.complete(request)
            if (prediction := strict_prediction(completion.text)) is not None:
                preamble = completion.text.rpartition("<predicted_observation>")[0]
                reasoning = completion.reasoning or preamble.replace("<think>", "").replace("</think>", "")
                answer = AgentWorld().answer(prediction, reasoning.strip())
                return await rubric(scored, prediction, self.judge) / 5, answer
        return 0, ""
