"""Recorded turns as the simulator would put them to a model."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from nextstate.core.errors import ContextOverflowError
from nextstate.core.faults import Fault
from nextstate.core.scenario import Scenario
from nextstate.core.types import Trajectory
from nextstate.core.values import same_reply
from nextstate.evaluate.scores import ScoredTurn
from nextstate.models.chat import Completion, Message, Request
from nextstate.models.loading import WorldModel
from nextstate.sim.layouts import AgentWorld
from nextstate.sim.prompt import Prompt
from nextstate.sim.simulator import Prediction, Predictor
from nextstate.sim.world import World
from nextstate.train.recipe import Form, Rendering

_ROOM_FOR_REASONING, _RUNS_FOR_RULES = 48, 200


@dataclass(frozen=True)
class RenderedTurn:
    """One turn to predict."""

    moment: ScoredTurn
    messages: list[Message]
    first_turn: int
    """How many turns of the history the prompt leaves out."""
    is_determined: bool
    """The state settles the reply, so a rule can verify it."""
    sign: str = ""
    """Under an instruction: a pattern that an obedient reply has, where there is one."""

    @property
    def truth(self) -> str:
        return self.moment.turn.observation.text


@dataclass(frozen=True)
class _Measure:
    """Stands in for the model, of which rendering needs only the tokenizer."""

    count_tokens: Callable[[str], int]
    name: str = ""

    async def context_length(self) -> None:
        return None

    async def complete(self, request: Request) -> Completion:
        raise NotImplementedError


def world_key(run: Trajectory) -> tuple[str, ...]:
    """Runs share a world if they declare the same tools."""
    return run.domain, *sorted(tool.name for tool in run.tools)


class TurnRenderer:
    def __init__(self, rendering: Rendering, runs: Iterable[Trajectory], count: Callable[[str], int]) -> None:
        """The worlds are learned from `runs`."""
        self.rendering, self._count = rendering, functools.lru_cache(maxsize=50_000)(count)
        self._groups: dict[tuple[str, ...], list[Trajectory]] = {}
        for run in runs:
            self._groups.setdefault(world_key(run), []).append(run)
        self._worlds: dict[tuple[str, ...], World] = {}
        self._loop = asyncio.Runner()
        self.too_long: list[tuple[Trajectory, int]] = []

    def world_of(self, run: Trajectory) -> World:
        """A held-out run with tools of its own gets a world that has seen none of its turns."""
        if (key := world_key(run)) not in self._worlds:
            # A plain prompt recalls nothing, and rules settle long before the logs run out.
            runs = self._groups.get(key, [])[: None if "grounded" in self.rendering.forms else _RUNS_FOR_RULES]
            self._worlds[key] = World.build(runs or [replace(run, turns=())], domain=run.domain)
        return self._worlds[key]

    def lessons(
        self, run: Trajectory, form: Form, positions: Sequence[int] | None = None, instruction: str = ""
    ) -> Iterator[RenderedTurn]:
        """In grounded form, a turn that code answers is no lesson. An `instruction` is for the last turn."""
        model = WorldModel("", self.rendering.card.preset, None, _Measure(self._count))
        predictor = Predictor(self.world_of(run), Scenario(), model, form == "plain", None)
        predictor.follow(run)
        for at, turn in enumerate(run.turns):
            is_instructed = bool(instruction) and at == len(run.turns) - 1
            predictor.set_conditions([Fault(kind="instruction", text=[instruction])] if is_instructed else [])
            prompt = None
            if positions is None or at in positions:
                known = None if is_instructed else predictor.known(turn.action)
                if form == "plain" or not known:
                    is_determined = bool(known and same_reply(known.text, turn.observation.text))
                    with contextlib.suppress(ContextOverflowError):
                        prompt = self._loop.run(predictor.render(turn.action))
                    yield from self._lesson(prompt, ScoredTurn(run, at), is_determined or is_instructed)
            predictor.commit(Prediction(turn.action, turn.observation, prompt=prompt))

    def _lesson(self, prompt: Prompt | None, moment: ScoredTurn, is_determined: bool) -> Iterator[RenderedTurn]:
        answer = AgentWorld().answer(moment.turn.observation.text)
        if prompt and self._count(answer) + _ROOM_FOR_REASONING <= self.rendering.max_answer:
            yield RenderedTurn(moment, prompt.messages, prompt.first_turn, is_determined)
        else:
            self.too_long.append((moment.trajectory, moment.position))
