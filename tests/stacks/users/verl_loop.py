"""Runs the example's loop on verl's own base class. A script stands in for verl's GPU server."""

import asyncio
import json
import runpy
import sys
from types import SimpleNamespace

from omegaconf import OmegaConf
from transformers import AutoTokenizer
from verl.experimental.agent_loop.agent_loop import DictConfigWrap

example, model, world, scenario = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(model)
answers = iter(['<tool_call>{"name": "add_funds", "arguments": {"amount": 5}}</tool_call>', "Done."])


async def generate(**_):
    return SimpleNamespace(token_ids=[*tokenizer.encode(next(answers)), tokenizer.eos_token_id])


async def main():
    config = OmegaConf.create({"actor_rollout_ref": {"rollout": {"prompt_length": 8192, "response_length": 512}}})
    parts = SimpleNamespace(generate=generate), tokenizer, None, None, DictConfigWrap(OmegaConf.create({}))
    loop = runpy.run_path(example)["NextstateLoop"](DictConfigWrap(config), *parts)
    output = await loop.run({}, extra_info={"world": world, "scenario": scenario})
    pairs = list(zip(output.response_ids, output.response_mask, strict=True))
    own, told = (tokenizer.decode([id for id, mask in pairs if mask == side]) for side in (1, 0))
    print(json.dumps({"reward": output.reward_score, "own": own, "told": told}))


asyncio.run(main())
