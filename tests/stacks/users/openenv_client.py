"""Plays one episode with OpenEnv's own client."""

import json
import sys

from openenv.core.generic_client import GenericEnvClient

with GenericEnvClient(base_url=sys.argv[1]).sync() as client:
    results = [client.reset(seed=1, scenario="funds"), client.step({"name": "add_funds", "arguments": {"amount": 5}})]
    steps = client.state()["step_count"]
    results.append(client.step({"answer": "Done."}))
print(json.dumps([steps, *([one.observation["text"], one.reward, one.done] for one in results)]))
