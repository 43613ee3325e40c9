"""A scenario that is ready to be varied, and the test that every scenario has to pass."""

from collections.abc import Callable, Sequence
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
    """Why a scenario is not kept, in words that are the same for all with that cause."""


async def proved(scenario: Scenario, environments: Environments) -> Sequence[Step]:
    """The reference solution's steps, if it passes the verifier and doing nothing fails it."""
    clean, limits = scenario.model_copy(update={"faults": [], "user": None}), Limits(steps=len(scenario.solution))
    solved = await attempt(environments(clean), clean, lambda *_: ReferenceAgent(clean), 0, limits)
    if solved.is_invalid:
        raise Unfit("the simulator cannot answer its solution without a model")
    if not solved.succeeded:
        raise Unfit("its solution fails its checks")
    if (await attempt(environments(clean), clean, lambda *_: ReferenceAgent(Scenario()), 0, limits)).succeeded:
        raise Unfit("doing nothing passes its checks")
    return solved.steps


def outline(steps: Sequence[Step]) -> list[Json]:
    """Which calls failed, and how long each list in the replies was.

    While this stays the same, "everyone in Partners" still means the records that the solution changes.
    """

    def lengths(value: Json) -> list[int]:
        parts = [*value.values()] if isinstance(value, dict) else value if isinstance(value, list) else []
        return [len(parts)] * isinstance(value, list) + sorted(n for part in parts for n in lengths(part))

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
        return "\n".join(text for t in self.tables.values() for row in t.rows for text in t.identifiers(row))

    @cached_property
    def setting(self) -> str:
        """Seeds can be combined where this is the same. A user's script is for one task, and so is an answer."""
        one = self.scenario
        is_alone = one.user or one.faults or (one.verify and one.verify.table)
        rows = {name: table.rows for name, table in self.tables.items()}
        return digest(rows or one.state, str(one.clock), one.instruction, bool(is_alone) and self.name)


async def make_seed(name: str, scenario: Scenario, world: World, environments: Environments) -> Seed:
    if (verify := scenario.verify) is None:
        raise Unfit("it has no `verify`")
    if not scenario.solution:
        calls = [SolutionCall(name=r.tool[0], arguments=r.arguments) for r in verify.required for _ in range(r.times)]
        if not calls and not verify.table:
            raise Unfit("it has no `solution`")
        scenario = scenario.model_copy(update={"solution": calls})
    # Checks that only restate what the solution does would not hold for other values.
    implied = simulated_checks(world, scenario) if verify.state and verify.required else []
    verify = verify.model_copy(update={"state": [check for check in verify.state if check not in implied]})
    scenario = scenario.model_copy(update={"verify": verify})
    steps = await proved(scenario, environments)
    spec, state = world.bound_spec, world.initial_state(scenario)
    if not isinstance(spec, McpSpec):
        return Seed(name, scenario, steps, {})
    export, kinds = spec.fit(state) if state else ({}, {})
    tables = {name: SeedTable(name, kinds[name], [*map(as_record, rows.values())]) for name, rows in export.items()}
    seed = Seed(name, scenario, steps, tables)
    return seed if tables else await _with_recorded_state(seed, world, environments)


async def _with_recorded_state(seed: Seed, world: World, environments: Environments) -> Seed:
    """With no export, the records that the solution was shown become the state, if they are enough to carry it."""
    favourite = world.index.number_of(seed.scenario.recording)
    tracker = world.trackers(Scenario(), None)(Episode(RecordedFacts(world.index.facts, favourite=favourite)))
    assert isinstance(tracker, ToolTracker)
    tables = {}
    for name, kind in tracker.state.collections.items():
        rows = (tracker.state.row(name, key) for key in tracker.state.recorded_keys(name) if key in seed.replies)
        whole = [as_record(row) for row in rows if row.known.keys() >= kind.fields.keys() - kind.volatile]
        if whole and kind.fields and not kind.opaque:
            tables[name] = SeedTable(name, kind, whole)
    scenario = seed.scenario.model_copy(update={"state": {name: table.rows for name, table in tables.items()}})
    try:
        steps = await proved(scenario, environments)
    except Unfit:
        return seed
    return Seed(seed.name, scenario, steps, tables) if outline(steps) == outline(seed.steps) else seed
