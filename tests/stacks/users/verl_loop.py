"""Runs the example's loop on verl's own base class. A script stands in for verl's GPU server."""

import asyncio
import json
import runpy
import sys
from types import SimpleNamespace

from omegaconf import OmegaConf
from transformers import AutoTokenizer
from verl.experimental.agent_loop.agent_loop import DictConfigWrap
from verl.workers.rollout.replica import TokenOutput

example, model, world, scenario = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(model)
answers = iter(['<tool_call>{"name": "add_funds", "arguments": {"amount": 5}}</tool_call>', "Done."])
versions = iter([3, 4])


async def generate(**_):
    ids = [*tokenizer.encode(next(answers)), tokenizer.eos_token_id]
    steps = dict.fromkeys(["min_global_steps", "max_global_steps"], next(versions))
    return TokenOutput(token_ids=ids, log_probs=[-1.0] * len(ids), extra_fields=steps)


async def main():
    config = OmegaConf.create({"actor_rollout_ref": {"rollout": {"prompt_length": 8192, "response_length": 512}}})
    parts = SimpleNamespace(generate=generate), tokenizer, None, None, DictConfigWrap(OmegaConf.create({}))
    loop = runpy.run_path(example)["NextstateLoop"](DictConfigWrap(config), *parts)
    output = await loop.run({}, extra_info={"world": world, "scenario": scenario})
    pairs = list(zip(output.response_ids, output.response_mask, strict=True))
    own, told = (tokenizer.decode([id for id, mask in pairs if mask == side]) for side in (1, 0))
    fields = output.as_dict()
    result = {"reward": output.reward_score, "own": own, "told": told, "extra_fields": fields["extra_fields"]}
    print(json.dumps(result | {"mask": output.response_mask, "logprobs": fields["rollout_log_probs"].tolist()}))


asyncio.run(main())
