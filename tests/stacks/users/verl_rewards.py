"""Prints what verl's reward gives the true reply and an empty answer, for each prompt that verl loads."""

import asyncio
import json
import sys

from omegaconf import OmegaConf
from transformers import AutoTokenizer
from verl.trainer.ppo.reward import get_custom_reward_fn
from verl.utils.dataset.rl_dataset import RLHFDataset

path, model = sys.argv[1:]
named = {"path": "pkg://nextstate.train.rewards", "name": "compute_score"}
score = get_custom_reward_fn(OmegaConf.create({"reward": {"custom_reward_function": named}}))
rows = RLHFDataset(path, AutoTokenizer.from_pretrained(model), OmegaConf.create({"max_prompt_length": 8192}))


def rewards(row):
    truth = row["reward_model"]["ground_truth"]
    right = f"<predicted_observation>{json.loads(truth)['turns'][-1]['observation']['text']}</predicted_observation>"
    given = {"data_source": row["data_source"], "ground_truth": truth, "extra_info": row["extra_info"]}
    return [asyncio.run(score(solution_str=answer, **given)) for answer in (right, "")]


print(json.dumps([rewards(rows[at]) for at in range(len(rows))]))
