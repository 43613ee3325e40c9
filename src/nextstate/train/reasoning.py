"""Reasoning for SFT: written by a teacher and chosen by a judge, or else worked out from the tracked state."""

import asyncio
import contextlib
from dataclasses import dataclass

from nextstate.core.errors import ContextOverflowError
from nextstate.core.scenario import Scenario
from nextstate.core.values import seeded
from nextstate.domains.base import Episode
from nextstate.evaluate.judge.judge import Judge, NoVerdict
from nextstate.evaluate.scores import ScoredTurn, error_of
from nextstate.models.chat import CutOff, Request
from nextstate.models.loading import WorldModel
from nextstate.sim.layouts import AgentWorld
from nextstate.sim.world import World
from nextstate.state.facts import RecordedFacts
from nextstate.train.rendering import RenderedTurn
from nextstate.train.rewards import rubric, strict_prediction

_TURNS_LOOKED_BACK = 30


def _reply_without(world: World, scored: ScoredTurn, skipped: int | None) -> str | None:
    """Returns the reply that the tracked state gives to this turn if the turn at `skipped` never happened."""
    run = scored.trajectory
    tracker = world.trackers(Scenario(), None)(Episode(RecordedFacts(), start=run.initial_state))
    for position, turn in enumerate(run.turns[: scored.position]):
        if position != skipped:
            tracker.commit(turn.action, turn.observation)
    reply = tracker.validate(scored.turn.action) or tracker.recall(scored.turn.action)
    return reply.text if reply else None


def deciding_turn(world: World, scored: ScoredTurn) -> int | None:
    """Returns the latest turn without which the state would give another reply, or else the latest with this reply."""
    reply = _reply_without(world, scored, None)
    if reply is None:
        return None
    latest_first = range(scored.position)[::-1][:_TURNS_LOOKED_BACK]
    for position in latest_first:
        if _reply_without(world, scored, position) != reply:
            return position
    turns = scored.trajectory.turns
    return next((position for position in latest_first if turns[position].observation.text == reply), None)


def reasoning_from_state(world: World, rendered: RenderedTurn, *, is_instructed: bool) -> str:
    """Writes two sentences that say what decides the reply, and whether the action fails."""
    scored = rendered.scored
    if is_instructed:
        cause = "The instruction decides this."
    elif (position := deciding_turn(world, scored)) is not None:
        cause = f"Turn {position + 1} decides this."
    elif rendered.is_determined:
        cause = "The action alone decides this."
    else:
        cause = "No earlier turn settles this."
    error = error_of(scored.turn.observation, scored.turn.action, scored.trajectory.domain)
    return f"{cause} It {'fails' if error else 'works'}."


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
