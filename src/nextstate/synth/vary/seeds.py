"""A scenario that is ready to be varied, and the test that every scenario has to pass."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from nextstate.agents.attempt import attempt
from nextstate.agents.loop import Limits
from nextstate.agents.reference import ReferenceAgent
from nextstate.core.errors import NextstateError
from nextstate.core.scenario import Scenario, SolutionCall
from nextstate.core.types import Json, Step
from nextstate.core.values import digest, failed
from nextstate.domains.base import Episode
from nextstate.domains.mcp.replies import parse_reply
from nextstate.domains.mcp.spec import McpSpec
from nextstate.domains.mcp.tracker import ToolTracker
from nextstate.faults.wrapper import WithFaults
from nextstate.sim.world import World
from nextstate.state.facts import RecordedFacts
from nextstate.synth.tool_checks import simulated_checks
from nextstate.synth.vary.records import SeedTable, Tables, as_record

Environments = Callable[[Scenario], WithFaults]


class Unfit(NextstateError):
    """A scenario cannot be kept. The message is the same for all with one cause, so that they can be counted."""


async def verified_steps(scenario: Scenario, environments: Environments) -> Sequence[Step]:
    """Returns the solution's steps. Raises `Unfit` unless the solution passes the verifier and doing nothing fails."""
    clean = scenario.model_copy(update={"faults": [], "user": None})
    limits = Limits(steps=len(scenario.solution))
    solved = await attempt(environments(clean), clean, lambda *_: ReferenceAgent(clean), 0, limits)
    if solved.is_invalid:
        raise Unfit("the simulator cannot answer its solution without a model")
    if not solved.succeeded:
        raise Unfit("its solution fails its checks")
    if (await attempt(environments(clean), clean, lambda *_: ReferenceAgent(Scenario()), 0, limits)).succeeded:
        raise Unfit("doing nothing passes its checks")
    return solved.steps


def outline(steps: Sequence[Step]) -> list[Json]:
    """Returns which calls failed, and how long each list in the replies was.

    While this stays the same, "everyone in Partners" still means the records that the solution changes.
    """

    def lengths(value: Json) -> list[int]:
        if isinstance(value, dict):
            return nested_lengths(value.values())
        if isinstance(value, list):
            return [len(value), *nested_lengths(value)]
        return []

    def nested_lengths(parts: Iterable[Json]) -> list[int]:
        return sorted(length for part in parts for length in lengths(part))

    return [(failed(step.observation), lengths(parse_reply(step.observation.text))) for step in steps]


@dataclass(frozen=True)
class Seed:
    name: str
    scenario: Scenario
    steps: Sequence[Step]
    tables: Tables

    @cached_property
    def replies(self) -> str:
        return "\n".join(step.observation.text for step in self.steps)

    @cached_property
    def names(self) -> str:
        return "\n".join(
            text for table in self.tables.values() for row in table.rows for text in table.identifiers(row)
        )

    @cached_property
    def combination_key(self) -> str:
        """Seeds with the same key can be combined. One with a user, faults or an answer table has a key to itself."""
        scenario = self.scenario
        is_alone = scenario.user or scenario.faults or (scenario.verify and scenario.verify.table)
        rows = {name: table.rows for name, table in self.tables.items()}
        return digest(
            rows or scenario.state, str(scenario.clock), scenario.instruction, self.name if is_alone else False
        )


async def make_seed(name: str, scenario: Scenario, world: World, environments: Environments) -> Seed:
    if (verify := scenario.verify) is None:
        raise Unfit("it has no `verify`")
    has_solution = bool(scenario.solution)
    if not has_solution:
        calls = []
        for required in verify.required:
            calls += [SolutionCall(name=required.tool[0], arguments=required.arguments) for _ in range(required.times)]
        if not calls and not verify.table:
            raise Unfit("it has no `solution`")
        scenario = scenario.model_copy(update={"solution": calls})
    # Checks that only restate what the solution does would not hold for other values.
    implied = simulated_checks(world, scenario) if verify.state and verify.required else []
    verify = verify.model_copy(update={"state": [check for check in verify.state if check not in implied]})
    scenario = scenario.model_copy(update={"verify": verify})
    try:
        steps = await verified_steps(scenario, environments)
    except Unfit as reason:
        if has_solution:
            raise
        raise Unfit(f"it has no `solution`, and with its required calls as one, {reason}") from None
    spec = world.bound_spec
    state = world.initial_state(scenario)
    if not isinstance(spec, McpSpec):
        return Seed(name, scenario, steps, {})
    export, collections = spec.fit(state) if state else ({}, {})
    tables = {
        name: SeedTable(name, collections[name], [*map(as_record, rows.values())]) for name, rows in export.items()
    }
    seed = Seed(name, scenario, steps, tables)
    return seed if tables else await _with_recorded_state(seed, world, environments)


async def _with_recorded_state(seed: Seed, world: World, environments: Environments) -> Seed:
    """Makes the records that the solution was shown the seed's state, if it works the same on them alone."""
    favourite = world.index.number_of(seed.scenario.recording)
    tracker = world.trackers(Scenario(), None)(Episode(RecordedFacts(world.index.facts, favourite=favourite)))
    assert isinstance(tracker, ToolTracker)
    tables = {}
    for name, collection in tracker.state.collections.items():
        rows = (tracker.state.row(name, key) for key in tracker.state.recorded_keys(name) if key in seed.replies)
        complete = [
            as_record(row) for row in rows if row.known.keys() >= collection.fields.keys() - collection.volatile
        ]
        if complete and collection.fields and not collection.opaque:
            tables[name] = SeedTable(name, collection, complete)
    scenario = seed.scenario.model_copy(update={"state": {name: table.rows for name, table in tables.items()}})
    try:
        steps = await verified_steps(scenario, environments)
    except Unfit:
        return seed
    return Seed(seed.name, scenario, steps, tables) if outline(steps) == outline(seed.steps) else seed
