"""Each stage's samples, as messages. `train` tokenizes them, and `export` hands them to other stacks."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NotRequired, TypedDict

from nextstate.core.files import parse_yaml, read_text
from nextstate.core.types import Trajectory
from nextstate.core.values import seeded
from nextstate.faults.base import SCREEN_DOMAINS
from nextstate.faults.catalogue import kinds_of
from nextstate.models.chat import Message
from nextstate.sim.layouts import AgentWorld
from nextstate.traces.samples import expand
from nextstate.train.reasoning import reasoning_from_state
from nextstate.train.recipe import Form
from nextstate.train.rendering import RenderedTurn, TurnRenderer, instructed_turns
from nextstate.train.rewards import write_truth

_LAYOUT = AgentWorld()


class TrainingSample(TypedDict):
    messages: list[Message]
    losses: list[bool]
    """For each assistant message, whether it is learned from."""
    reasoning: NotRequired[str]
    """Who wrote it: `state` or `teacher`."""


class RlPrompt(TypedDict):
    prompt: list[Message]
    ground_truth: str


def _form(renderer: TurnRenderer, run: Trajectory) -> Form:
    return seeded(renderer.rendering.seed, "form", run.id).choice(renderer.rendering.forms)


def _instructed(renderer: TurnRenderer, run: Trajectory, chances: int) -> list[RenderedTurn]:
    """Returns distinct turns with an instruction. Each of the chances gives one with probability `control_share`."""
    rendering = renderer.rendering
    draw = seeded(rendering.seed, "is instructed", run.id)
    count = sum(draw.random() < rendering.control_share for _ in range(chances))
    kinds = kinds_of(run.domain).keys() - rendering.held_out_faults
    turns = {}
    for number in range(count):
        for turn in instructed_turns(renderer, run, _form(renderer, run), kinds, number):
            turns[turn.scored.position, turn.instruction] = turn
    return list(turns.values())


def _answered(rendered: RenderedTurn, answer: str, losses: list[bool] | None = None) -> TrainingSample:
    """Adds the answer to the turn's prompt. By default, only that answer has loss."""
    if losses is None:
        losses = [False] * (rendered.scored.position - rendered.first_turn) + [True]
    return {"messages": [*rendered.messages, {"role": "assistant", "content": answer}], "losses": losses}


def cpt_samples(renderer: TurnRenderer, run: Trajectory, *, masked: bool = True) -> Iterator[TrainingSample]:
    """Yields the whole run in as few samples as the context allows. No turn has loss in more than one of them."""
    has_loss = [sample.has_loss or not masked for sample in expand(run, renderer.rendering.seed)]
    turns = renderer.rendered_turns(run, _form(renderer, run))
    for first, grouped in itertools.groupby(turns, lambda rendered: rendered.first_turn):
        window = list(grouped)
        last = window[-1]
        positions = {rendered.scored.position for rendered in window}
        losses = [position in positions and has_loss[position] for position in range(first, last.scored.position + 1)]
        if any(losses):
            yield _answered(last, _LAYOUT.answer(last.truth), losses)
    for rendered in _instructed(renderer, run, 1):
        yield _answered(rendered, _LAYOUT.answer(rendered.truth))


def draw_turns(renderer: TurnRenderer, run: Trajectory, count: int) -> list[RenderedTurn]:
    """Draws up to `count` turns of a run. A share `control_share` of them have an instruction, whatever the count."""
    positions = list(range(len(run.turns)))
    if run.domain in SCREEN_DOMAINS:
        # A turn that leaves the screen as it was would teach the model to copy.
        screens = [run.initial_state, *(turn.observation.text for turn in run.turns)]
        positions = [position for position in positions if screens[position] != screens[position + 1]]
    drawn = _instructed(renderer, run, min(count, len(run.turns)))
    for position in seeded(renderer.rendering.seed, "turns", run.id).sample(positions, len(positions)):
        if len(drawn) >= count:
            break
        drawn += renderer.rendered_turns(run, _form(renderer, run), [position])
    return drawn


@functools.cache
def _templates() -> list[str]:
    path = Path(__file__).with_name("templates.yaml")
    return [_LAYOUT.rules, *parse_yaml(read_text(path), path)]


def reworded(rendered: RenderedTurn, seed: int) -> RenderedTurn:
    """Swaps the rules in the system prompt for one of several wordings, so that the model depends on none."""
    rules = seeded(seed, rendered.scored.trajectory.id, rendered.scored.position).choice(_templates())
    system: Message = {"role": "system", "content": rendered.messages[0]["content"].replace(_LAYOUT.rules, rules, 1)}
    return replace(rendered, messages=[system, *rendered.messages[1:]])


def taught_sample(rendered: RenderedTurn, answer: str) -> TrainingSample:
    return {**_answered(rendered, answer), "reasoning": "teacher"}


def sft_samples(renderer: TurnRenderer, run: Trajectory, count: int) -> Iterator[TrainingSample]:
    """Yields up to `count` samples of a run, with reasoning that is written by code and not by a teacher."""
    for rendered in draw_turns(renderer, run, count):
        fits = functools.partial(renderer.has_room_for, rendered)
        reasoning = reasoning_from_state(renderer.world_of(run), rendered, fits)
        sample = _answered(reworded(rendered, renderer.rendering.seed), _LAYOUT.answer(rendered.truth, reasoning))
        yield {**sample, "reasoning": "state"}


def rl_prompts(renderer: TurnRenderer, run: Trajectory) -> Iterator[RlPrompt]:
    """Yields at most one prompt for a run, because prompts that share a prefix made the paper's training collapse."""
    for rendered in draw_turns(renderer, run, 1):
        yield {
            "prompt": rendered.messages,
            "ground_truth": write_truth(rendered.scored, has_rule=rendered.is_determined),
        }
