"""Runs `nextstate stress` on each agent of a world, in both ways."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.planted_bugs import example, json_server, memory
from benchmarks.planted_bugs.agent import Agent
from benchmarks.planted_bugs.command import nextstate
from benchmarks.planted_bugs.worlds import make_world
from nextstate.faults.catalogue import usual_faults

AGENT_MODULES = {"example": example, "memory": memory, "json-server": json_server}
SCENARIOS = Path(__file__).parent / "scenarios"


@dataclass
class Result:
    world: str
    name: str
    agent: Agent
    search: dict
    """The JSON of the default search."""
    fixed: dict
    """The JSON of the run with fixed aims."""

    def names_the_tool(self):
        for finding in self.search["findings"]:
            if any(call["name"] == self.agent.tool for call in finding["calls"]):
                return True
        return False


def write_fixed_aims(path):
    rules = [rule.model_dump(mode="json", exclude_defaults=True) for rule in usual_faults("mcp")]
    path.write_text(json.dumps({"faults": rules}))


def check_clean_episodes(name, run):
    """An agent that fails with no fault at all would be found for nothing."""
    for row in run["faults"]:
        if row["fault"] == "clean" and row["successes"] < row["episodes"]:
            raise SystemExit(f"{name} fails with no fault: {row['reasons']}")


def measure(world, folder, cache_folder):
    folder.mkdir(parents=True)
    make_world(world, folder / "world", cache_folder)
    fixed_aims = folder / "fixed-aims.json"
    write_fixed_aims(fixed_aims)
    module = AGENT_MODULES[world]
    results = []
    for name, agent in vars(module).items():
        if not isinstance(agent, Agent):
            continue
        print(f"Stressing {world}: {name}", file=sys.stderr)
        stress = ["stress", folder / "world", SCENARIOS / world, "--agent", f"{module.__name__}:{name}"]
        search = nextstate(*stress, "-o", folder / name / "search")
        check_clean_episodes(name, search)
        fixed = nextstate(*stress, "-o", folder / name / "fixed", "--faults", fixed_aims)
        results.append(Result(world, name, agent, search, fixed))
    return results
