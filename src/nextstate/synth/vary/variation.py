"""Draws variants of seed scenarios, the same ones on every run, and fills a folder with them."""

import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from nextstate.core.faults import Fault
from nextstate.core.files import dump_yaml, write_text
from nextstate.core.runs import Run
from nextstate.core.scenario import Difficulty, Scenario
from nextstate.core.types import Json
from nextstate.core.values import digest, leaves, seeded
from nextstate.domains.mcp.spec import McpSpec
from nextstate.sim.world import World
from nextstate.synth.vary.background import Background, named_records
from nextstate.synth.vary.records import Tables
from nextstate.synth.vary.renaming import Renaming
from nextstate.synth.vary.seeds import Environments, Seed, Unfit, outline, verified_steps
from nextstate.synth.vary.values import Values
from nextstate.synth.vary.wording import SEPARATOR, combined, framed, reworded
from nextstate.synth.writer import DataGenerator

_MAX_FAILURES_IN_A_ROW = 300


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
    """A hash that is the same for variants that differ only in framing, ids and unrelated records."""


def structure(scenario: Scenario) -> str:
    """Returns a hash of the solution's tools and argument names, without their values."""
    return digest([(call.name, sorted(call.arguments)) for call in scenario.solution])


def split_seeds(seeds: Sequence[Seed], test_share: float, seed: int) -> dict[str, list[Seed]]:
    """Splits seeds into "train" and "test". Training gets at least one, and an empty split is left out."""
    order = sorted(seeds, key=lambda item: digest(seed, item.name))
    held_out = round(len(seeds) * test_share)
    if test_share > 0:
        held_out = max(held_out, 1)
    held_out = min(held_out, len(seeds) - 1)
    splits = {"train": order[held_out:], "test": order[:held_out]}
    return {name: members for name, members in splits.items() if members}


@dataclass(frozen=True)
class Variation:
    world: World
    seeds: Sequence[Seed]
    environments: Environments
    difficulties: Sequence[Difficulty]
    faults: Mapping[str, Sequence[Fault]]
    seed: int
    generator: DataGenerator | None = None

    @cached_property
    def _values(self) -> Values:
        return Values(self.world, (seed.scenario for seed in self.seeds))

    async def attempt(self, label: str) -> Variant:
        """Draws the variant for this label. Raises `Unfit` if it cannot be kept."""
        draw = seeded(self.seed, "vary", label)
        difficulty = draw.choice(self.difficulties)
        level = LEVELS[difficulty]
        parts = self._draw_seeds(draw.choice(level.tasks), draw)
        # A question keeps its values and records. Its answer may be a count, and nothing would show that it changed.
        is_question = bool(parts[0].scenario.verify and parts[0].scenario.verify.table)
        if is_question:
            scenario = combined([part.scenario for part in parts])
        else:
            scenario = combined([self._values.vary(part.scenario, part.names, draw) for part in parts])
        if tables := parts[0].tables:
            spec = self.world.bound_spec
            if not is_question:
                replies = "\n".join(part.replies for part in parts)
                tables = Background(spec, scenario, tables, replies, draw).vary(level.look_alikes)
            self._refuse_duplicate_records(scenario, tables)
            scenario = Renaming(spec, scenario, tables, self._spare_values, draw).apply()
        steps = await verified_steps(scenario, self.environments)
        if outline(steps) != outline([step for part in parts for step in part.steps]):
            raise Unfit("the task may no longer mean what its solution does")
        faults = draw.sample(sorted(self.faults), min(level.faults, len(self.faults)))
        tasks = scenario.task.split(SEPARATOR)
        task = await self._worded(tasks, scenario, draw)
        varied_from = [part.name for part in parts]
        scenario = scenario.model_copy(update={"varied_from": varied_from, "difficulty": difficulty, "task": task})
        identity = digest(tasks, scenario.user.script if scenario.user else None, faults)
        return Variant(scenario.with_faults(rule for name in faults for rule in self.faults[name]), identity)

    def _draw_seeds(self, count: int, draw: random.Random) -> list[Seed]:
        """Draws up to `count` seeds to combine. No two name the same record, since they could undo each other."""
        first = draw.choice(self.seeds)
        parts = [first]
        taken = named_records(self.world.bound_spec, first.scenario, first.tables) if count > 1 else set()
        others = [seed for seed in self.seeds if seed.combination_key == first.combination_key and seed is not first]
        for other in draw.sample(others, len(others)):
            if len(parts) == count:
                break
            records = named_records(self.world.bound_spec, other.scenario, other.tables)
            if taken.isdisjoint(records):
                parts.append(other)
                taken |= records
        return parts

    def _refuse_duplicate_records(self, scenario: Scenario, tables: Tables) -> None:
        """Raises `Unfit` if the solution creates a record that exists, which an agent would be right to refuse."""
        for call in scenario.solution:
            creation = getattr(self.world.bound_spec.tools.get(call.name), "creates", None)
            if creation and (table := tables.get(creation.collection)):
                if any(call.arguments.get(label) == row[label] for label in table.labels for row in table.rows):
                    raise Unfit("it would create a record that is already there")

    def _spare_values(self, collection: str, field: str) -> list[str]:
        spec = self.world.bound_spec
        assert isinstance(spec, McpSpec)
        makers = (name for name, tool in spec.tools.items() if tool.creates and tool.creates.collection == collection)
        given: list[Json] = [call.get(field) for name in makers for call in self._values.calls[name]]
        return sorted({text for text in given if isinstance(text, str) and text.strip()})

    async def _worded(self, tasks: Sequence[str], scenario: Scenario, draw: random.Random) -> str:
        framing = framed(tasks, draw)
        if self.generator is None:
            return framing
        plain = " ".join(tasks)
        values = [*leaves([call.arguments for call in scenario.solution]), *leaves(scenario.state)]
        kept = sorted({value for value in values if isinstance(value, str) and len(value) > 1 and value in plain})
        return await reworded(self.generator, plain, kept, draw.getrandbits(31)) or framing


@dataclass
class VariantBatch:
    """Fills a run's folder with variants. An attempt that the run has already recorded is not made again."""

    run: Run
    advance: Callable[[], None]

    def __post_init__(self) -> None:
        self._entries = {entry["attempt"]: entry for entry in self.run.episodes}
        self._identities: set[str] = set()

    async def fill(self, split: str, variation: Variation, wanted: int) -> None:
        """Makes `wanted` variants for a split, or fewer if the seeds stop giving new ones."""
        made = failures = number = 0
        while made < wanted and failures < _MAX_FAILURES_IN_A_ROW:
            label = f"{split}-{number}"
            number += 1
            if label not in self._entries:
                self._entries[label] = {"attempt": label} | await self._try(variation, label, f"{split}/{made:05d}")
                self.run.episodes.append(self._entries[label])
            if identity := self._entries[label].get("identity"):
                self._identities.add(identity)
                made += 1
                failures = 0
                self.advance()
            else:
                failures += 1

    async def _try(self, variation: Variation, label: str, name: str) -> dict[str, Json]:
        try:
            scenario, identity = await variation.attempt(label)
        except Unfit as reason:
            return {"dropped": str(reason)}
        if identity in self._identities:
            return {"dropped": "it is a duplicate"}
        write_text(self.run.folder / f"{name}.yaml", dump_yaml(scenario.portable()))
        return {"file": f"{name}.yaml", "identity": identity, "structure": structure(scenario)}

    def summary(self) -> Mapping[str, Json]:
        kept = [entry for entry in self._entries.values() if "file" in entry]
        return {
            "scenarios": len(kept),
            "splits": Counter(entry["file"].partition("/")[0] for entry in kept),
            "structures": len({entry["structure"] for entry in kept}),
            "dropped": Counter(entry["dropped"] for entry in self._entries.values() if "dropped" in entry),
        }
