"""Reads a launch file's arguments with ms-swift's own parser, and loads the data and reward that they name."""

import asyncio
import json
import sys

from swift import RLHFArguments, SftArguments, load_dataset
from swift.rewards import orms
from swift.utils import parse_args

command, *given = sys.argv[1:]
# DeepSpeed needs a GPU, and ms-swift cannot tell this small model's family from its folder.
on_a_cpu = ["--deepspeed", "", "--use_cpu", "true", "--model_type", "llama", "--template", "chatml"]
arguments, unknown = parse_args(RLHFArguments if command == "rlhf" else SftArguments, given + on_a_cpu)
assert not unknown, unknown
_, tokenizer = arguments.get_model_processor(load_model=False)
template = arguments.get_template(tokenizer)
rows, _ = load_dataset(arguments.dataset, **arguments.get_dataset_kwargs())


def supervised():
    template.set_mode("train")
    return [tokenizer.decode([id for id in template.encode(row)["labels"] if id >= 0]) for row in rows]


def reinforcement():
    (name,) = arguments.reward_funcs
    score = orms[name](args=arguments.training_args)
    rewards = []
    for row in rows:
        assert template.encode(row)["input_ids"]
        reply = json.loads(row["ground_truth"])["turns"][-1]["observation"]["text"]
        answers = [f"<predicted_observation>{reply}</predicted_observation>", ""]
        rewards.append(asyncio.run(score(answers, ground_truth=[row["ground_truth"]] * 2)))
    settings = arguments.training_args
    clip = [settings.epsilon, settings.epsilon_high]
    return {"is_gspo": settings.importance_sampling_level == "sequence", "clip": clip, "rewards": rewards}


print(json.dumps(reinforcement() if command == "rlhf" else supervised()))
