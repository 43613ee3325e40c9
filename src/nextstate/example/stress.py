"""The example's three agents under the usual faults."""

from collections.abc import Callable
from pathlib import Path

from nextstate.agents.bridge import Bridge
from nextstate.control.catalogue import usual_faults
from nextstate.control.wrapper import WithFaults
from nextstate.core.scenario import Scenario, read_scenarios
from nextstate.evaluate.stress import Outcome, Plan, Stress, by_name
from nextstate.evaluate.stress_report import Row, summarize
from nextstate.example import agents
from nextstate.serve.function_agent import function_driver

SCENARIOS = Path(__file__).with_name("scenarios")


async def compare_agents(environments: Callable[[Scenario], WithFaults], seeds: int) -> dict[str, list[Row]]:
    async def report(agent: Callable[..., str]) -> list[Row]:
        plan, driver = Plan(read_scenarios([SCENARIOS]), by_name(usual_faults("mcp"))), function_driver(agent)
        test = Stress(environments, plan, lambda task, _: Bridge(driver, task), range(seeds))
        outcomes: list[Outcome] = []
        await test.run(test.trials, outcomes.append)
        return summarize(plan, outcomes)

    return {agent.__name__: await report(agent) for agent in (agents.naive, agents.retrying, agents.careful)}
