"""Turns paired with an instruction, made from real recordings under faults and conditions."""

import asyncio
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace

from nextstate.core.faults import Fault
from nextstate.core.types import Action, Observation, Tool, Trajectory, Turn
from nextstate.core.values import seeded
from nextstate.faults.catalogue import describe, kinds_of
from nextstate.faults.conditions import SYMPTOMS, Condition
from nextstate.faults.failures import TROUBLES
from nextstate.faults.wrapper import WithFaults
from nextstate.sim.world import World
from nextstate.train.lessons import RenderedTurn, TurnRenderer
from nextstate.train.recipe import Form


@dataclass
class _Recording:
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


def control_lessons(tutor: TurnRenderer, run: Trajectory, form: Form, kinds: Container[str]) -> Iterator[RenderedTurn]:
    """At most one: a recorded turn that a fault strikes, or the first that shows a real condition."""
    draw, world = seeded(tutor.rendering.seed, "control", run.id), tutor.world_of(run)
    catalogue = {name: kind for name, kind in kinds_of(run.domain).items() if name in kinds and kind.meaning}
    conditions = [name for name, kind in catalogue.items() if issubclass(kind.behaviour, Condition)]
    calls = [name for name in catalogue if name not in conditions]
    for name in [*conditions, *draw.sample(calls, len(calls))]:
        if name in conditions:
            struck, sign = _showing(run, SYMPTOMS.get(name)), SYMPTOMS.get(name, "")
        else:
            rule = Fault(kind=name, from_call=draw.randint(1, max(len(run.turns) // 2, 1)))
            struck = asyncio.run(_striking(run, rule, world))
            sign = rf"\b{TROUBLES[name].status}\b|{TROUBLES[name].sign}" if name in TROUBLES else ""
        if struck:
            lessons = tutor.lessons(struck, form, [len(struck.turns) - 1], describe(Fault(kind=name), run.domain))
            yield from (replace(lesson, sign=sign) for lesson in lessons)
            return


def _showing(run: Trajectory, symptom: str | None) -> Trajectory | None:
    """Only where the agent wrote within its own folder, since the instruction will say that this is to blame."""
    for at, turn in enumerate(run.turns if symptom else ()):
        if (
            re.search(rf"^(?!.*[ '\u2018]/).*({symptom})", turn.observation.text, re.M)
            and "not found" not in turn.observation.text
        ):
            return replace(run, turns=run.turns[: at + 1])
    return None


async def _striking(run: Trajectory, rule: Fault, world: World) -> Trajectory | None:
    environment = WithFaults(_Recording(run, world.tools), [rule], like=world)
    await environment.reset()
    for at, turn in enumerate(run.turns):
        reply = await environment.step(turn.action)
        if environment.steps[-1].faults:
            return replace(run, turns=(*run.turns[:at], Turn(turn.action, reply)))
    return None
