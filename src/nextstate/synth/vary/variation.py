"""One new scenario for each attempt's number, the same on every run."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from nextstate.core.faults import Fault
from nextstate.core.scenario import Difficulty, Scenario
from nextstate.core.types import Json
from nextstate.core.values import digest, leaves, seeded
from nextstate.domains.mcp.spec import McpSpec
from nextstate.sim.world import World
from nextstate.synth.vary.background import Background, concerned
from nextstate.synth.vary.records import Tables
from nextstate.synth.vary.renaming import Renaming
from nextstate.synth.vary.seeds import Environments, Seed, Unfit, outline, proved
from nextstate.synth.vary.values import Values
from nextstate.synth.vary.wording import SEPARATOR, combined, framed, reworded
from nextstate.synth.writer import DataGenerator


class Level(NamedTuple):
    tasks: Sequence[int]
    look_alikes: int
    faults: int


LEVELS: dict[Difficulty, Level] = {
    "easy": Level(tasks=[1], look_alikes=0, faults=0),
    "medium": Level(tasks=[1, 2], look_alikes=2, faults=0),
    "hard": Level(tasks=[2, 3], look_alikes=3, faults=1),
}


class Variant(NamedTuple):
    scenario: Scenario
    identity: str
    """The same for variants that differ only in framing, ids and bystanders."""


def structure(scenario: Scenario) -> str:
    """The calls that solve it, without their values."""
    return digest([(call.name, sorted(call.arguments)) for call in scenario.solution])


def split_seeds(seeds: Sequence[Seed], test_share: float, seed: int) -> dict[str, list[Seed]]:
    order = sorted(seeds, key=lambda one: digest(seed, one.name))
    held_out = min(max(round(len(seeds) * test_share), test_share > 0), len(seeds) - 1)
    return {name: own for name, own in {"train": order[held_out:], "test": order[:held_out]}.items() if own}


@dataclass(frozen=True)
class Variation:
    world: World
    seeds: Sequence[Seed]
    environments: Environments
    difficulties: Sequence[Difficulty]
    faults: Mapping[str, Sequence[Fault]]
    seed: int
    writer: DataGenerator | None = None

    @cached_property
    def _values(self) -> Values:
        return Values(self.world, (seed.scenario for seed in self.seeds))

    async def attempt(self, label: str) -> Variant:
        """Raises `Unfit`."""
        draw = seeded(self.seed, "vary", label)
        level = LEVELS[difficulty := draw.choice(self.difficulties)]
        parts = self._parts(draw.choice(level.tasks), draw)
        # An answer may be a count or a number's key, and nothing would show that it had changed.
        is_question = bool(parts[0].scenario.verify and parts[0].scenario.verify.table)
        scenario = combined(
            [p.scenario if is_question else self._values.vary(p.scenario, p.names, draw) for p in parts]
        )
        if tables := parts[0].tables:
            spec, replies = self.world.bound_spec, "\n".join(part.replies for part in parts)
            tables = (
                tables if is_question else Background(spec, scenario, tables, replies, draw).vary(level.look_alikes)
            )
            self._refuse_twins(scenario, tables)
            scenario = Renaming(spec, scenario, tables, self._spares, draw).apply()
        if outline(await proved(scenario, self.environments)) != outline([s for part in parts for s in part.steps]):
            raise Unfit("the task may no longer mean what its solution does")
        faults = draw.sample(sorted(self.faults), min(level.faults, len(self.faults)))
        tasks = scenario.task.split(SEPARATOR)
        marks = {"varied_from": [part.name for part in parts], "difficulty": difficulty}
        scenario = scenario.model_copy(update=marks | {"task": await self._worded(tasks, scenario, draw)})
        struck = scenario.with_faults(rule for name in faults for rule in self.faults[name])
        return Variant(struck, digest(tasks, scenario.user and scenario.user.script, faults))

    def _parts(self, count: int, draw: random.Random) -> list[Seed]:
        """Tasks that name the same record could undo each other."""
        parts = [first := draw.choice(self.seeds)]
        taken = concerned(self.world.bound_spec, first.scenario, first.tables) if count > 1 else set()
        others = [seed for seed in self.seeds if seed.setting == first.setting and seed is not first]
        for other in draw.sample(others, len(others)):
            if len(parts) == count:
                break
            if taken.isdisjoint(own := concerned(self.world.bound_spec, other.scenario, other.tables)):
                parts, taken = [*parts, other], taken | own
        return parts

    def _refuse_twins(self, scenario: Scenario, tables: Tables) -> None:
        """An agent that is asked to add someone who is already there would be right to refuse."""
        for call in scenario.solution:
            creation = getattr(self.world.bound_spec.tools.get(call.name), "creates", None)
            if creation and (table := tables.get(creation.collection)):
                if any(call.arguments.get(label) == row[label] for label in table.labels for row in table.rows):
                    raise Unfit("it would create a record that is already there")

    def _spares(self, collection: str, field: str) -> list[str]:
        spec = self.world.bound_spec
        assert isinstance(spec, McpSpec)
        makers = (name for name, tool in spec.tools.items() if tool.creates and tool.creates.collection == collection)
        given: list[Json] = [call.get(field) for name in makers for call in self._values.calls[name]]
        return sorted({text for text in given if isinstance(text, str) and text.strip()})

    async def _worded(self, tasks: Sequence[str], scenario: Scenario, draw: random.Random) -> str:
        framing, plain = framed(tasks, draw), " ".join(tasks)
        if self.writer is None:
            return framing
        values = [*leaves([call.arguments for call in scenario.solution]), *leaves(scenario.state)]
        kept = sorted({value for value in values if isinstance(value, str) and len(value) > 1 and value in plain})
        return await reworded(self.writer, plain, kept, draw.getrandbits(31)) or framing
