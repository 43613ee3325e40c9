"""Scores a model on held-out turns, by domain and beside the trivial baselines."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nextstate.core.types import Json, Observation, Trajectory
from nextstate.core.values import seeded
from nextstate.domains.base import Question
from nextstate.evaluate.scores import Scorecard
from nextstate.evaluate.statistics import estimate
from nextstate.models.decoding import Decoder, Job
from nextstate.sim.layouts import AgentWorld, UnreadableAnswer
from nextstate.train.control_lessons import control_lessons
from nextstate.train.lessons import RenderedTurn, TurnRenderer
from nextstate.train.recipe import Recipe
from nextstate.train.tokens import Encoder
from nextstate.train.weights import evaluating


def _is_silent(lesson: RenderedTurn) -> bool:
    """In a terminal, that is the echo and the next prompt alone."""
    lines = lesson.truth.strip().split("\n")
    is_echo = lesson.moment.trajectory.domain == "terminal" and all(line.startswith(">") for line in lines[1:-1])
    return is_echo or not lesson.truth.strip()


@dataclass(frozen=True)
class HeldOutTest:
    turns: Sequence[RenderedTurn]
    """With no empty reply among them, since those flatter any model."""
    instructed: Sequence[RenderedTurn]
    """Under kinds of fault that training never showed."""

    @classmethod
    def of(cls, tutor: TurnRenderer, runs: Sequence[Trajectory], count: int) -> "HeldOutTest":
        rendering, by_domain = tutor.rendering, defaultdict[str, list[RenderedTurn]](list)
        form, draw = max(rendering.forms, key="plain".__eq__), seeded(rendering.seed, "exam")
        for run in runs if count else ():
            by_domain[run.domain] += [lesson for lesson in tutor.lessons(run, form) if not _is_silent(lesson)]
        instructed = [
            lesson
            for run in draw.sample(runs, min(count, len(runs)))
            for lesson in control_lessons(tutor, run, form, rendering.held_out_faults)
        ]
        return cls([one for own in by_domain.values() for one in draw.sample(own, min(count, len(own)))], instructed)

    def part(self, count: int) -> "HeldOutTest":
        return HeldOutTest(self.turns[:: max(len(self.turns) // count, 1)], [])

    def take(self, model: Any, encoder: Encoder, recipe: Recipe) -> dict[str, Json]:
        predictions = _predict(model, encoder, [*self.turns, *self.instructed], recipe)
        cards = defaultdict[str, Scorecard](Scorecard)
        for lesson, predicted in zip(self.turns, predictions, strict=False):
            for name in ("all", lesson.moment.trajectory.domain):
                cards[name].add(lesson.moment, lesson.moment.trajectory.id, {"model": predicted})
        obeyed = estimate(
            (lesson.moment.trajectory.id, _obeys(lesson, predicted))
            for lesson, predicted in zip(self.instructed, predictions[len(self.turns) :], strict=True)
        )
        return {
            "domains": {name: {"turns": len(card), "scores": card.summary()} for name, card in cards.items()},
            "control": obeyed and {"turns": len(self.instructed), "obeyed": obeyed.summary()},
        }


def _obeys(lesson: RenderedTurn, predicted: Observation | None) -> bool:
    if lesson.sign and predicted:
        return re.search(lesson.sign, predicted.text, re.I) is not None
    return bool(lesson.moment.score(predicted).masked)


def _predict(model: Any, encoder: Encoder, lessons: Sequence[RenderedTurn], recipe: Recipe) -> list[Observation | None]:
    """Greedily, and read as the simulator reads it."""
    room = recipe.evaluation.spare_tokens or recipe.max_answer
    jobs = [
        Job(
            encoder.ids(encoder.prompt(lesson.messages)), min(recipe.max_answer, 2 * encoder.count(lesson.truth) + room)
        )
        for lesson in lessons
    ]
    with evaluating(model):
        Decoder(model, [encoder.end_of_turn], recipe.evaluation.batch).run(sorted(jobs, key=lambda job: job.prompt))
    return [_read(encoder, job.answer) for job in jobs]


def _read(encoder: Encoder, ids: list[int]) -> Observation | None:
    if encoder.end_of_turn not in ids:
        return None
    try:
        text = encoder.tokenizer.decode(ids[: ids.index(encoder.end_of_turn)], clean_up_tokenization_spaces=False)
        return Observation(AgentWorld().read(text, Question()).value)
    except UnreadableAnswer:
        return None
