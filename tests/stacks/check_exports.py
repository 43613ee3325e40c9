import json

import pytest

from tests.helpers import cli
from tests.train.conftest import pools, runs  # noqa: F401


def marked(folder):
    rows = map(json.loads, (folder / "cpt.jsonl").read_text().splitlines())
    return [message["content"] for row in rows for message in row["messages"] if message.get("loss")]


@pytest.mark.parametrize(("stack", "name"), [("swift", "ms-swift"), ("llama-factory", "llama-factory")])
def test_the_stack_puts_its_loss_on_the_marked_turns_alone(stack, name, pools, run_in, model_folder, tmp_path):  # noqa: F811
    for target in {name, "ms-swift"}:
        cli("export", pools / "sft", "--for", target, "-o", tmp_path / target)
    learned = run_in(stack, f"{stack.replace('-', '_')}_labels.py", tmp_path / name, model_folder)
    turns = [turn.strip() for text in learned for turn in text.split("<|im_end|>") if turn.strip()]
    assert sorted(turns) == sorted(marked(tmp_path / "ms-swift"))


def test_verl_loads_the_prompts_and_the_reward(pools, run_in, model_folder, tmp_path):  # noqa: F811
    cli("export", pools / "rl", "--for", "verl", "-o", tmp_path)
    assert run_in("verl", "verl_rewards.py", tmp_path / "rl.parquet", model_folder) == [[25, 0]] * 8
