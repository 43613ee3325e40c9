"""One of two processes that run agent RL under FSDP on CPUs.

torchrun --nproc-per-node 2 -m tests.train.sharded_agent_rl SERVER WORLD FOLDER
"""

import json
import sys
from pathlib import Path

import accelerate
import torch
import transformers

from nextstate.agents.policy import AgentConfig
from nextstate.train.agent.recipe import AgentRl, Tasks
from nextstate.train.agent.stages import rl_trainer
from nextstate.train.agent.tasks import TaskSet
from nextstate.train.recipe import BaseRecipe
from nextstate.train.runner import processes, quieten
from tests.train.vllm_stand_in import without_nccl


def shard_on_cpus():
    """Without a GPU, accelerate ignores a request for FSDP, though PyTorch can shard there."""
    initialize = accelerate.state.AcceleratorState.__init__

    def initialize_sharded(state, *arguments, fsdp_plugin=None, **options):
        initialize(state, *arguments, fsdp_plugin=fsdp_plugin, **options)
        if fsdp_plugin:
            state.distributed_type = accelerate.DistributedType.FSDP
            state.fsdp_plugin = fsdp_plugin
            accelerate.PartialState().distributed_type = state.distributed_type

    accelerate.state.AcceleratorState.__init__ = initialize_sharded


def main(server, world, folder):
    quieten()
    shard_on_cpus()
    sent = without_nccl(setattr)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "model")
    vllm = {"base_url": server, "gpus": []}
    stage = AgentRl(tasks="", batch=2, group=3, steps=4, steps_per_rollout=2, learning_rate=1e-2, vllm=vllm)
    task_set = TaskSet(Tasks(world=world, scenarios=[folder / "scenarios"]))
    recipe = BaseRecipe(model="", output=folder, fsdp=True)
    trainer = rl_trainer("rl", stage, recipe, AgentConfig(), task_set, model, tokenizer, processes())
    trainer.args.save_strategy = "no"
    trainer.train()
    result = {
        "is_sharded": all(isinstance(weight, torch.distributed.tensor.DTensor) for weight in model.parameters()),
        "steps": trainer.state.global_step,
        "calls": [entry["episodes/calls"] for entry in trainer.state.log_history if "episodes/calls" in entry],
        "sent": [weights["model.norm.weight"].sum().item() for weights in sent],
    }
    (folder / f"{processes().process_index}.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
