"""An episode for a test, with plain functions and an MCP address, and no `await`."""

import asyncio
import functools
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from anyio.from_thread import BlockingPortal, start_blocking_portal

from nextstate.agents.tool_functions import functions_of
from nextstate.agents.verifier import check_verifier, effects, verify
from nextstate.core.errors import InputError, SimulatorError
from nextstate.core.faults import Faults, read_faults
from nextstate.core.nouns import counted
from nextstate.core.scenario import Scenario
from nextstate.core.types import Action
from nextstate.faults.wrapper import unfired_rules_warning
from nextstate.models.loading import WorldModel, load_model
from nextstate.serve.app import serving
from nextstate.serve.episodes import Episodes
from nextstate.sim.simulator import Simulator
from nextstate.sim.world import World


class LiveWorld:
    def __init__(self, world: World, simulator: Simulator, seed: int, portal: BlockingPortal, exits: ExitStack) -> None:
        self._world = world
        self._simulator, self._portal, self._exits = simulator, portal, exits
        self._episodes = Episodes(lambda _: simulator, seed)
        self._episode = portal.call(self._episodes.get, "test")
        self.task = simulator.scenario.task
        self.tools = functions_of(simulator, portal.call(asyncio.get_running_loop))

    @functools.cached_property
    def url(self) -> str:
        server = self._portal.wrap_async_context_manager(serving(self._episodes, self._world))
        return f"{self._exits.enter_context(server)}?episode=test"

    @property
    def base_url(self) -> str:
        """Where the world's HTTP API is."""
        return f"{self.url.partition('/mcp')[0]}/api/test"

    @property
    def failures(self) -> int:
        return self._simulator.failures + self._episode.failures

    @property
    def effects(self) -> list[Action]:
        """The writes that took effect, whatever the agent was told."""
        return [step.action for step in effects(self._simulator.steps) if step.effect != "read"]

    @property
    def problems(self) -> list[str]:
        """What the scenario's verifier objects to."""
        simulator = self._simulator
        verifier = simulator.scenario.verify
        if verifier is None:
            raise InputError("This episode has no verifier. Give it a scenario with `verify`.")
        check_verifier(verifier, simulator.tools, simulator.state())
        return verify(verifier, simulator.steps, simulator.state()).reasons


@contextmanager
def live_world(
    world: str | Path | World,
    *,
    scenario: str | Path | Scenario | None = None,
    faults: Faults = (),
    seed: int = 0,
    model: str | WorldModel | None = None,
    python: str | Path | None = None,
) -> Iterator[LiveWorld]:
    if isinstance(scenario, str | Path):
        scenario = Scenario.load(scenario)
    scenario = scenario or Scenario()
    world = world if isinstance(world, World) else World.load(world)
    if isinstance(model, str):
        model = None if model == "none" else load_model(model)
    simulator = Simulator(world, scenario.with_faults(read_faults(faults)), model=model, python=python)
    with start_blocking_portal() as portal, ExitStack() as exits:
        live = LiveWorld(world, simulator, seed, portal, exits)
        yield live
    if silent := unfired_rules_warning(simulator.rules, simulator.fired):
        warnings.warn(silent, stacklevel=1)
    if live.failures:
        raise SimulatorError(f"The simulator failed on {counted(live.failures, 'step')}, so this test proves nothing.")
