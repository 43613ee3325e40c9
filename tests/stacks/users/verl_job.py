"""Reads a launch file's arguments with verl's own configuration, and loads the data and reward that they name."""

import asyncio
import json
import sys

from hydra import compose, initialize_config_module
from transformers import AutoTokenizer
from verl.trainer.ppo.reward import get_custom_reward_fn
from verl.trainer.ppo.utils import create_rl_dataset, need_critic, need_reference_policy
from verl.trainer.sft_trainer import create_sft_dataset
from verl.utils.config import omega_conf_to_dataclass, validate_config
from verl.utils.dataset.dataset_utils import SFTTensorCollator

module, *overrides = sys.argv[sys.argv.index("-m") + 1 :]
name = {"verl.trainer.main_ppo": "ppo_trainer", "verl.trainer.sft_trainer": "sft_trainer_engine"}[module]
with initialize_config_module("verl.trainer.config", version_base=None):
    config = compose(name, overrides)


def supervised():
    for part in (config.engine, config.optim, config.checkpoint):
        omega_conf_to_dataclass(part)
    tokenizer = AutoTokenizer.from_pretrained(config.model.path)
    rows = create_sft_dataset(config.data.train_files, config.data, tokenizer, None)
    batch = SFTTensorCollator(config.data.pad_mode)([rows[index] for index in range(len(rows))])
    pairs = zip(batch["input_ids"].unbind(), batch["loss_mask"].unbind(), strict=True)
    return [tokenizer.decode(ids[mask.bool()]) for ids, mask in pairs]


def reinforcement():
    validate_config(config, need_reference_policy(config), need_critic(config))
    omega_conf_to_dataclass(config.actor_rollout_ref.rollout)
    tokenizer = AutoTokenizer.from_pretrained(config.actor_rollout_ref.model.path)
    rows = create_rl_dataset(config.data.train_files, config.data, tokenizer, None)
    score = get_custom_reward_fn(config)
    rewards = []
    for index in range(len(rows)):
        truth = rows[index]["reward_model"]["ground_truth"]
        reply = json.loads(truth)["turns"][-1]["observation"]["text"]
        given = {"data_source": "nextstate", "ground_truth": truth, "extra_info": rows[index]["extra_info"]}
        answers = [f"<predicted_observation>{reply}</predicted_observation>", ""]
        rewards.append([asyncio.run(score(solution_str=answer, **given)) for answer in answers])
    actor = config.actor_rollout_ref.actor
    clip = [actor.clip_ratio_low, actor.clip_ratio_high]
    return {"is_gspo": actor.policy_loss.loss_mode == "gspo", "clip": clip, "rewards": rewards}


print(json.dumps(reinforcement() if name == "ppo_trainer" else supervised()))
