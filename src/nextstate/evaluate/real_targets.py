"""The real environment that a target names, for any scenario of a world."""

import re
from collections.abc import Callable, Sequence

from nextstate.agents.function_agent import load_function
from nextstate.core.environment import Environment, Forkable, Inspectable, SelfChecking
from nextstate.core.scenario import Scenario
from nextstate.faults.wrapper import WithFaults
from nextstate.real import bfcl, catalogue
from nextstate.sim.tracked import Tracked
from nextstate.sim.world import World


def real_environments(
    world: World, target: str, headers: Sequence[str] | None = None
) -> Callable[[Scenario], WithFaults]:
    """Returns a function that makes a scenario's real environment. Its faults are worded like the world's errors."""

    def bundled(scenario: Scenario) -> Environment:
        if target == "bfcl":
            return bfcl.environment_for(scenario.recording)
        if world.spec.domain in ("terminal", "swe"):
            source = str(scenario.state_files[0]) if len(scenario.state_files) == 1 else target
            return catalogue.real_environments(world.spec.domain, source)()
        state = world.domain.read_state(scenario.state_files) | scenario.state
        return catalogue.real_environments(world.spec.domain, target, state, headers, world.tools)()

    names_a_function = re.fullmatch(r"[\w./\\-]+:[A-Za-z_]\w*", target)
    make = load_function(target, ["scenario"]) if names_a_function else bundled

    def with_faults(scenario: Scenario) -> WithFaults:
        environment = make(scenario)
        if world.spec.domain == "mcp" and not isinstance(environment, Inspectable | SelfChecking | Forkable):
            environment = Tracked(environment, world, scenario)
        return WithFaults(environment, scenario.faults, like=world)

    return with_faults
