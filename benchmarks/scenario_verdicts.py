"""Do scenarios made from one agent's successful runs judge another's runs as the log's own rewards do?"""

import argparse
import json
from collections import Counter

from nextstate import World, read_logs
from nextstate.agents.verifier import verify
from nextstate.sim.tracked import state_after
from nextstate.synth.from_logs import draft_scenarios, logged_steps


def measure(reference_log, judged_log):
    references = list(read_logs(reference_log))
    world, counts = World.build(references), Counter()
    scenarios = {name: scenario for name, scenario, *_ in draft_scenarios(world, references) if scenario}
    for run in read_logs(judged_log):
        if scenario := scenarios.get(f"task-{run.task_id}"):
            verdict = verify(scenario.verify, logged_steps(world, run), state_after(world, scenario, run.turns))
            passed, rewarded = verdict.passed, run.reward >= 1
            counts.update(runs=1, same=passed == rewarded, unrewarded=not rewarded, caught=not (rewarded or passed))
    return {"scenarios": len(scenarios)} | {name: int(count) for name, count in counts.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference_log")
    parser.add_argument("judged_log")
    print(json.dumps(measure(**vars(parser.parse_args()))))
