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
from nextstate.train.recipe import Form, Recipe
from nextstate.train.rendering import MOST_TOKENS_OF_REASONING, RenderedTurn, TurnRenderer, instructed_turns
from nextstate.train.tokens import Encoder
from nextstate.train.weights import evaluating


def _is_silent(rendered: RenderedTurn) -> bool:
    """Returns whether the true reply is empty. In a terminal, that means only the echo and the next prompt."""
    lines = rendered.truth.strip().split("\n")
    is_echo = rendered.scored.trajectory.domain == "terminal" and all(line.startswith(">") for line in lines[1:-1])
    return is_echo or not rendered.truth.strip()


@dataclass(frozen=True)
class HeldOutTest:
    turns: Sequence[RenderedTurn]
    """Turns with an empty reply are left out, because any model gets those right."""
    instructed: Sequence[RenderedTurn]
    """Turns with an instruction for a kind of fault that training never showed."""

    @classmethod
    def draw(cls, renderer: TurnRenderer, runs: Sequence[Trajectory], count: int) -> "HeldOutTest":
        """Draws up to `count` turns for each domain, and up to `count` turns with an instruction."""
        if not count:
            return cls([], [])
        rendering = renderer.rendering
        form: Form = "plain" if "plain" in rendering.forms else "grounded"
        draw = seeded(rendering.seed, "exam")
        by_domain: dict[str, list[RenderedTurn]] = defaultdict(list)
        for run in runs:
            by_domain[run.domain] += [turn for turn in renderer.rendered_turns(run, form) if not _is_silent(turn)]
        instructed: list[RenderedTurn] = []
        for run in draw.sample(runs, min(count, len(runs))):
            instructed += instructed_turns(renderer, run, form, rendering.held_out_faults)
        turns: list[RenderedTurn] = []
        for candidates in by_domain.values():
            turns += draw.sample(candidates, min(count, len(candidates)))
        return cls(turns, instructed)

    def subset(self, count: int) -> "HeldOutTest":
        """Returns a test of about `count` evenly spaced turns, none with an instruction."""
        return HeldOutTest(self.turns[:: max(len(self.turns) // count, 1)], [])

    def score(self, model: Any, encoder: Encoder, recipe: Recipe) -> dict[str, Json]:
        predictions = _predict(model, encoder, [*self.turns, *self.instructed], recipe)
        cards: dict[str, Scorecard] = defaultdict(Scorecard)
        for rendered, predicted in zip(self.turns, predictions, strict=False):
            run = rendered.scored.trajectory
            for name in ("all", run.domain):
                cards[name].add(rendered.scored, run.id, {"model": predicted})
        obeyed = estimate(
            (rendered.scored.trajectory.id, _obeys(rendered, predicted))
            for rendered, predicted in zip(self.instructed, predictions[len(self.turns) :], strict=True)
        )
        return {
            "domains": {name: {"turns": len(card), "scores": card.summary()} for name, card in cards.items()},
            "control": {"turns": len(self.instructed), "obeyed": obeyed.summary()} if obeyed else None,
        }


def _obeys(rendered: RenderedTurn, predicted: Observation | None) -> bool:
    if rendered.obedience_pattern and predicted:
        return re.search(rendered.obedience_pattern, predicted.text, re.I) is not None
    return bool(rendered.scored.score(predicted).masked)


def _predict(model: Any, encoder: Encoder, turns: Sequence[RenderedTurn], recipe: Recipe) -> list[Observation | None]:
    """Decodes each turn's answer greedily. An answer that the simulator could not read gives None."""
    spare_tokens = recipe.evaluation.spare_tokens or recipe.max_answer
    jobs = []
    for turn in turns:
        limit = min(recipe.max_answer, 2 * encoder.count(turn.truth) + MOST_TOKENS_OF_REASONING + spare_tokens)
        jobs.append(Job(encoder.ids(encoder.prompt(turn.messages)), limit))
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
