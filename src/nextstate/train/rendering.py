"""Renders recorded turns as the prompts that the simulator would send to a model, with or without an instruction."""

import asyncio
import contextlib
import functools
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from nextstate.core.errors import ContextOverflowError
from nextstate.core.faults import Fault
from nextstate.core.scenario import Scenario
from nextstate.core.types import Action, Observation, Tool, Trajectory, Turn
from nextstate.core.values import same_reply, seeded
from nextstate.evaluate.scores import ScoredTurn
from nextstate.faults.catalogue import describe, kinds_of
from nextstate.faults.conditions import SYMPTOMS, Condition
from nextstate.faults.failures import ERROR_TEMPLATES
from nextstate.faults.wrapper import WithFaults
from nextstate.models.chat import Completion, Message, Request
from nextstate.models.loading import WorldModel
from nextstate.sim.layouts import AgentWorld
from nextstate.sim.prompt import Prompt
from nextstate.sim.simulator import Prediction, Predictor
from nextstate.sim.world import World
from nextstate.train.recipe import Form, Rendering

_LEAST_ROOM_FOR_REASONING = 48
MOST_TOKENS_OF_REASONING = 96
"""For the reasoning that code writes."""
_TOKENS_TO_END_AN_ANSWER = 2
_RUNS_FOR_RULES = 200


@dataclass(frozen=True)
class RenderedTurn:
    """A recorded turn, with the prompt from which a model should predict its reply."""

    scored: ScoredTurn
    messages: list[Message]
    first_turn: int
    """How many turns of the history the prompt leaves out."""
    is_determined: bool
    """The state settles the reply, so a rule can verify it."""
    instruction: str = ""
    obedience_pattern: str = ""
    """A regular expression that a reply matches if it obeys the turn's instruction. It may be empty."""

    @property
    def truth(self) -> str:
        return self.scored.turn.observation.text


@dataclass(frozen=True)
class _TokenCounter:
    """Stands in for the model, of which rendering needs only the tokenizer."""

    count_tokens: Callable[[str], int]
    name: str = ""

    async def context_length(self) -> None:
        return None

    async def complete(self, request: Request) -> Completion:
        raise NotImplementedError


def world_key(run: Trajectory) -> tuple[str, ...]:
    """Returns a key that is the same for runs that share a world, which are those that declare the same tools."""
    return run.domain, *sorted(tool.name for tool in run.tools)


class TurnRenderer:
    def __init__(self, rendering: Rendering, runs: Iterable[Trajectory], count: Callable[[str], int]) -> None:
        """The worlds are learned from `runs`."""
        self.rendering = rendering
        self._count = functools.lru_cache(maxsize=50_000)(count)
        self._groups: dict[tuple[str, ...], list[Trajectory]] = {}
        for run in runs:
            self._groups.setdefault(world_key(run), []).append(run)
        self._worlds: dict[tuple[str, ...], World] = {}
        self._loop = asyncio.Runner()
        self.too_long: list[tuple[Trajectory, int]] = []

    def world_of(self, run: Trajectory) -> World:
        """Returns the run's world. A held-out run with other tools gets one that has seen none of its turns."""
        if (key := world_key(run)) not in self._worlds:
            runs = self._groups.get(key, [])
            # A plain prompt uses no recorded facts, and a few runs are enough to learn the rules.
            if "grounded" not in self.rendering.forms:
                runs = runs[:_RUNS_FOR_RULES]
            self._worlds[key] = World.build(runs or [replace(run, turns=())], domain=run.domain)
        return self._worlds[key]

    def rendered_turns(
        self, run: Trajectory, form: Form, positions: Sequence[int] | None = None, instruction: str = ""
    ) -> Iterator[RenderedTurn]:
        """Yields the run's turns, or those at `positions`. An `instruction` applies to the last turn.

        The grounded form skips the turns that code answers. Turns that do not fit are added to `too_long`.
        """
        model = WorldModel("", self.rendering.card.preset, None, _TokenCounter(self._count))
        predictor = Predictor(self.world_of(run), Scenario(), model, form == "plain", None)
        predictor.follow(run)
        for position, turn in enumerate(run.turns):
            is_instructed = bool(instruction) and position == len(run.turns) - 1
            predictor.set_conditions([Fault(kind="instruction", text=[instruction])] if is_instructed else [])
            prompt = None
            if positions is None or position in positions:
                known = None if is_instructed else predictor.known(turn.action)
                if form == "plain" or not known:
                    is_determined = bool(known and same_reply(known.text, turn.observation.text))
                    with contextlib.suppress(ContextOverflowError):
                        prompt = self._loop.run(predictor.render(turn.action))
                    if rendered := self._if_it_fits(prompt, ScoredTurn(run, position), is_determined or is_instructed):
                        yield rendered
                    else:
                        self.too_long.append((run, position))
            predictor.commit(Prediction(turn.action, turn.observation, prompt=prompt))

    def has_room_for(self, rendered: RenderedTurn, reasoning: str) -> bool:
        """Returns whether reasoning that code wrote is short enough to go before this turn's answer."""
        length = self._count(AgentWorld().answer(rendered.truth, reasoning)) + _TOKENS_TO_END_AN_ANSWER
        return length <= self.rendering.max_answer and self._count(reasoning) <= MOST_TOKENS_OF_REASONING

    def _if_it_fits(self, prompt: Prompt | None, scored: ScoredTurn, is_determined: bool) -> RenderedTurn | None:
        """Returns None if the prompt or the answer is too long."""
        answer = AgentWorld().answer(scored.turn.observation.text)
        if not prompt or self._count(answer) + _LEAST_ROOM_FOR_REASONING > self.rendering.max_answer:
            return None
        return RenderedTurn(scored, prompt.messages, prompt.first_turn, is_determined)


@dataclass
class _Recording:
    """An environment that gives a run's recorded replies in order, whatever the action."""

    run: Trajectory
    tools: list[Tool]
    position: int = 0

    async def reset(self, seed: int = 0) -> Observation:
        return Observation(self.run.initial_state)

    async def step(self, action: Action) -> Observation:
        self.position += 1
        return self.run.turns[self.position - 1].observation

    async def close(self) -> None:
        pass


def instructed_turns(
    renderer: TurnRenderer, run: Trajectory, form: Form, kinds: Container[str], number: int = 0
) -> list[RenderedTurn]:
    """Returns at most one turn of the run, with an instruction for one of these kinds of fault.

    Each `number` is another draw. The first prefers a turn that really shows a condition. Otherwise a fault is
    injected into the recording.
    """
    draw = seeded(renderer.rendering.seed, f"control {number}" if number else "control", run.id)
    world = renderer.world_of(run)
    catalogue = {name: kind for name, kind in kinds_of(run.domain).items() if name in kinds and kind.meaning}
    conditions = [name for name, kind in catalogue.items() if issubclass(kind.behaviour, Condition)]
    call_faults = [name for name in catalogue if name not in conditions]
    preferred = [] if number else conditions
    for name in [*preferred, *draw.sample(call_faults, len(call_faults))]:
        if name in conditions:
            pattern = SYMPTOMS.get(name, "")
            faulty = _until_symptom(run, pattern) if pattern else None
        else:
            template = ERROR_TEMPLATES.get(name)
            pattern = rf"\b{template.status}\b|{template.sign}" if template else ""
            rule = Fault(kind=name, from_call=draw.randint(1, max(len(run.turns) // 2, 1)))
            faulty = asyncio.run(_until_fault(run, rule, world))
        if faulty:
            instruction = describe(Fault(kind=name), run.domain)
            turns = renderer.rendered_turns(faulty, form, [len(faulty.turns) - 1], instruction)
            return [replace(turn, instruction=instruction, obedience_pattern=pattern) for turn in turns]
    return []


def _until_symptom(run: Trajectory, symptom: str) -> Trajectory | None:
    """Cuts the run after the first reply that shows the symptom.

    A line with an absolute path does not count, because the instruction will blame the agent's own folder.
    """
    for position, turn in enumerate(run.turns):
        reply = turn.observation.text
        if re.search(rf"^(?!.*[ '\u2018]/).*({symptom})", reply, re.M) and "not found" not in reply:
            return replace(run, turns=run.turns[: position + 1])
    return None


async def _until_fault(run: Trajectory, rule: Fault, world: World) -> Trajectory | None:
    """Replays the run under a fault, and cuts it after the first reply that the fault changes."""
    environment = WithFaults(_Recording(run, world.tools), [rule], like=world)
    await environment.reset()
    for position, turn in enumerate(run.turns):
        reply = await environment.step(turn.action)
        if environment.steps[-1].faults:
            return replace(run, turns=(*run.turns[:position], Turn(turn.action, reply)))
    return None
