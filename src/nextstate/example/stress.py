"""The example's three agents under the usual faults."""

from collections.abc import Callable
from pathlib import Path

from nextstate.agents.bridge import Bridge
from nextstate.agents.function_agent import function_driver
from nextstate.core.scenario import Scenario, read_scenarios
from nextstate.evaluate.stress import EpisodeResult, Plan, Stress, faults_by_name
from nextstate.evaluate.stress_report import FaultSummary, summarize
from nextstate.example import agents
from nextstate.faults.catalogue import usual_faults
from nextstate.faults.wrapper import WithFaults

SCENARIOS = Path(__file__).with_name("scenarios")


async def compare_agents(environments: Callable[[Scenario], WithFaults], seeds: int) -> dict[str, list[FaultSummary]]:
    async def report(agent: Callable[..., str]) -> list[FaultSummary]:
        plan = Plan(read_scenarios([SCENARIOS]), faults_by_name(usual_faults("mcp")))
        driver = function_driver(agent)
        test = Stress(environments, plan, lambda task, _: Bridge(driver, task), range(seeds))
        results: list[EpisodeResult] = []
        await test.run(test.trials, results.append)
        return summarize(plan, results)

    return {agent.__name__: await report(agent) for agent in (agents.naive, agents.retrying, agents.careful)}
