"""Each stage's samples, as messages. `train` tokenizes them, and `export` hands them to other stacks."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from nextstate.core.files import parse_yaml, read_text
from nextstate.core.types import Trajectory
from nextstate.core.values import seeded
from nextstate.faults.base import SCREEN_DOMAINS
from nextstate.faults.catalogue import kinds_of
from nextstate.models.chat import Message
from nextstate.sim.layouts import AgentWorld
from nextstate.traces.samples import expand
from nextstate.train.control_lessons import control_lessons
from nextstate.train.lessons import RenderedTurn, TurnRenderer
from nextstate.train.reasoning import reasoning_from_state
from nextstate.train.recipe import Form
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


class Drawn(NamedTuple):
    lesson: RenderedTurn
    is_instructed: bool


def _form(tutor: TurnRenderer, run: Trajectory) -> Form:
    return seeded(tutor.rendering.seed, "form", run.id).choice(tutor.rendering.forms)


def _instructed(tutor: TurnRenderer, run: Trajectory) -> list[RenderedTurn]:
    rendering = tutor.rendering
    if seeded(rendering.seed, "is instructed", run.id).random() >= rendering.control_share:
        return []
    return list(control_lessons(tutor, run, _form(tutor, run), kinds_of(run.domain).keys() - rendering.held_out_faults))


def _answered(lesson: RenderedTurn, answer: str, losses: Sequence[bool] | None = None) -> TrainingSample:
    earlier = lesson.moment.position - lesson.first_turn
    messages: list[Message] = [*lesson.messages, {"role": "assistant", "content": answer}]
    return {"messages": messages, "losses": list(losses or [*[False] * earlier, True])}


def cpt_samples(tutor: TurnRenderer, run: Trajectory, *, masked: bool = True) -> Iterator[TrainingSample]:
    """Every turn in one pass, or in as few as the context allows. Each turn that keeps its loss has it once."""
    has_loss = [sample.has_loss or not masked for sample in expand(run, tutor.rendering.seed)]
    for first, grouped in itertools.groupby(tutor.lessons(run, _form(tutor, run)), lambda lesson: lesson.first_turn):
        *_, last = window = list(grouped)
        taught = {lesson.moment.position for lesson in window}
        losses = [at in taught and has_loss[at] for at in range(first, last.moment.position + 1)]
        if any(losses):
            yield _answered(last, _LAYOUT.answer(last.truth), losses)
    yield from (_answered(lesson, _LAYOUT.answer(lesson.truth)) for lesson in _instructed(tutor, run))


def draw_lessons(tutor: TurnRenderer, run: Trajectory, count: int) -> list[Drawn]:
    """A GUI turn that leaves the screen as it was would teach the model to copy."""
    screens = [run.initial_state, *(turn.observation.text for turn in run.turns)]
    useful = [at for at in range(len(run.turns)) if run.domain not in SCREEN_DOMAINS or screens[at] != screens[at + 1]]
    drawn = [Drawn(lesson, True) for lesson in _instructed(tutor, run)]
    for at in seeded(tutor.rendering.seed, "turns", run.id).sample(useful, len(useful)):
        if len(drawn) >= count:
            break
        drawn += [Drawn(lesson, False) for lesson in tutor.lessons(run, _form(tutor, run), [at])]
    return drawn


@functools.cache
def _templates() -> list[str]:
    path = Path(__file__).with_name("templates.yaml")
    return [_LAYOUT.rules, *parse_yaml(read_text(path), path)]


def reworded(lesson: RenderedTurn, seed: int) -> RenderedTurn:
    rules = seeded(seed, lesson.moment.trajectory.id, lesson.moment.position).choice(_templates())
    system: Message = {"role": "system", "content": lesson.messages[0]["content"].replace(_LAYOUT.rules, rules, 1)}
    return replace(lesson, messages=[system, *lesson.messages[1:]])


def taught_sample(lesson: RenderedTurn, answer: str) -> TrainingSample:
    return {**_answered(lesson, answer), "reasoning": "teacher"}


def sft_samples(tutor: TurnRenderer, run: Trajectory, count: int) -> Iterator[TrainingSample]:
    """With no teacher."""
    for lesson, is_instructed in draw_lessons(tutor, run, count):
        reasoning = reasoning_from_state(tutor.world_of(run), lesson, is_instructed=is_instructed)
        sample = _answered(reworded(lesson, tutor.rendering.seed), _LAYOUT.answer(lesson.truth, reasoning))
        yield {**sample, "reasoning": "state"}


def rl_prompts(tutor: TurnRenderer, run: Trajectory) -> Iterator[RlPrompt]:
    """One for each trajectory: prompts that share a prefix made the paper's training collapse."""
    for lesson, _ in draw_lessons(tutor, run, 1):
        yield {"prompt": lesson.messages, "ground_truth": write_truth(lesson.moment, has_rule=lesson.is_determined)}
