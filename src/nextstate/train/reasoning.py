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
from nextstate.train.lessons import RenderedTurn
from nextstate.train.rewards import rubric, strict_prediction

_TURNS_LOOKED_BACK = 30


def _reply_without(world: World, moment: ScoredTurn, skipped: int | None) -> str | None:
    run = moment.trajectory
    tracker = world.trackers(Scenario(), None)(Episode(RecordedFacts(), start=run.initial_state))
    for at, turn in enumerate(run.turns[: moment.position]):
        if at != skipped:
            tracker.commit(turn.action, turn.observation)
    reply = tracker.validate(moment.turn.action) or tracker.recall(moment.turn.action)
    return reply.text if reply else None


def deciding_turn(world: World, moment: ScoredTurn) -> int | None:
    """The latest turn without which the state would give another reply, or else the latest with this very reply."""
    earlier = range(moment.position)[::-1][:_TURNS_LOOKED_BACK]
    if (reply := _reply_without(world, moment, None)) is None:
        return None
    repeated = (at for at in earlier if moment.trajectory.turns[at].observation.text == reply)
    return next((at for at in earlier if _reply_without(world, moment, at) != reply), next(repeated, None))


def reasoning_from_state(world: World, lesson: RenderedTurn, *, is_instructed: bool) -> str:
    moment, turn = lesson.moment, lesson.moment.turn
    if is_instructed:
        cause = "The instruction decides this."
    elif (at := deciding_turn(world, moment)) is not None:
        cause = f"Turn {at + 1} decides this."
    else:
        cause = "The action alone decides this." if lesson.is_determined else "No earlier turn settles this."
    return f"{cause} It {'fails' if error_of(turn.observation, turn.action, moment.trajectory.domain) else 'works'}."


@dataclass(frozen=True)
class Teacher:
    model: WorldModel
    judge: Judge | None
    candidates: int
    threshold: float

    async def answer(self, lesson: RenderedTurn) -> str | None:
        """The best of its candidates, reasoning and all, if that reaches the threshold."""
        graded = await asyncio.gather(*(self._candidate(lesson, number) for number in range(self.candidates)))
        score, answer = max(graded)
        return answer if score >= self.threshold else None

    async def _candidate(self, lesson: RenderedTurn, number: int) -> tuple[float, str]:
        preset, moment = self.model.preset, lesson.moment
        seed = seeded(number, moment.trajectory.id, moment.position).getrandbits(31)
        with contextlib.suppress(CutOff, ContextOverflowError, NoVerdict):
            completion = await self.model.chat.complete(
                Request(lesson.messages, preset.max_tokens, seed, preset.temperature)
            )
            if (prediction := strict_prediction(completion.text)) is not None:
                aloud = (
                    completion.text.rpartition("<predicted_observation>")[0]
                    .replace("<think>", "")
                    .replace("</think>", "")
                )
                answer = AgentWorld().answer(prediction, (completion.reasoning or aloud).strip())
                return await rubric(moment, prediction, self.judge) / 5, answer
        return 0, ""
