"""Whole runs, at a tiny size."""

import json
import os
import socket
import subprocess
import sys
import time

import datasets
import peft
import pytest
import torch
import transformers
import trl
import yaml
from safetensors.torch import load_file

from nextstate import InputError, load_model
from nextstate.sim.layouts import AgentWorld
from nextstate.traces import store
from nextstate.train.callbacks import TrainingStopped
from nextstate.train.reasoning import Teacher
from nextstate.train.recipe import Recipe, Scratch
from nextstate.train.reward_signal import no_signal_warning
from nextstate.train.rewards import trl_reward
from nextstate.train.scratch.model import scratch_config
from nextstate.train.training import Training
from tests.helpers import ROOT, cli

TINY = yaml.safe_load((ROOT / "recipes/tiny.yaml").read_text())
# An untrained model earns nothing, and with equal rewards RL would pass any comparison by not moving.
WITH_VARIED_REWARDS = """
from nextstate.cli import main
from nextstate.train import stages

async def by_letters(answers, truths, judge):
    return [float(answer.count("e")) for answer in answers]

stages.rewards = by_letters
main()
"""


def train(pools, folder, **changes):
    recipe = Recipe.model_validate(TINY | {"data": pools, "output": folder, "evaluation": {"turns": 0}} | changes)
    return Training(recipe, print, lambda runs, _: runs, lambda *_: None)


def assert_same_weights(left, right, **tolerance):
    torch.testing.assert_close(*(load_file(folder / "model.safetensors") for folder in (left, right)), **tolerance)


@pytest.fixture(scope="module")
def command(pools, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipe")
    changes = {"max_answer": 120, "sft": None, "evaluation": {"turns": 0}, "rl": TINY["rl"] | {"steps": 4}}
    (folder / "recipe.yaml").write_text(yaml.safe_dump(TINY | changes))
    (folder / "varied.py").write_text(WITH_VARIED_REWARDS)
    return [folder / "varied.py", "train", folder / "recipe.yaml", "--data", pools, "-o"]


@pytest.fixture(scope="module")
def whole(command, tmp_path_factory):
    subprocess.run([sys.executable, *command, folder := tmp_path_factory.mktemp("whole")], check=True)
    with pytest.raises(AssertionError):
        assert_same_weights(folder / "cpt", folder / "rl", atol=1e-4, rtol=0)
    return folder


def test_a_killed_run_resumes_to_the_same_weights(command, whole, tmp_path):
    for stage in ("cpt", "rl"):
        with subprocess.Popen([sys.executable, *command, tmp_path]) as process:
            while not (tmp_path / f"checkpoints/{stage}/checkpoint-2/trainer_state.json").exists():
                assert process.poll() is None
                time.sleep(0.005)
            process.kill()
        assert not (tmp_path / stage).exists()
    subprocess.run([sys.executable, *command, tmp_path], check=True)
    assert_same_weights(tmp_path / "rl", whole / "rl", atol=0, rtol=0)


def test_two_processes_take_the_same_steps_as_one(command, whole, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = ["--master-addr", "127.0.0.1", "--master-port", str(probe.getsockname()[1])]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *address]
    subprocess.run(
        [*torchrun, *command, tmp_path], check=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, timeout=400
    )
    for stage in ("cpt", "rl"):
        assert_same_weights(tmp_path / stage, whole / stage, atol=2e-5, rtol=0)


def test_the_tiny_recipe_runs_and_its_checkpoint_is_a_world_model(pools, tmp_path):
    results = json.loads(cli("train", ROOT / "recipes/tiny.yaml", "--data", pools, "-o", tmp_path, "--json").stdout)
    assert list(results) == ["start", "cpt", "sft", "rl"]
    assert results["rl"]["domains"]["terminal"]["scores"].keys() == {"model", "empty", "unchanged", "last reply"}
    assert list((tmp_path / "tensorboard/cpt").glob("events*"))
    assert len({path.stat().st_mode for path in (tmp_path / "rl").iterdir()}) == 1
    preset = load_model(results["rl"]["model"]).preset
    assert (preset.layout, preset.context, preset.knows_facts) == ("agentworld", TINY["context"], True)


def test_the_35b_models_architecture_steps_with_lora_and_says_that_it_cannot_share(pools, tmp_path, caplog):
    shape, short = TINY["scratch"] | {"architecture": "qwen3_5_moe_text"}, {"steps": 1, "batch": 1}
    train(pools, tmp_path / "base", scratch=shape, cpt=short, sft=None, rl=None).run()
    rl = short | {"group": 2, "steps_per_rollout": 1}
    train(
        pools,
        tmp_path,
        scratch=None,
        model=str(tmp_path / "base/cpt"),
        lora={},
        cpt=None,
        sft=short | {"steps": 2},
        rl=rl,
    ).run()
    assert "linear_attention" in caplog.text
    with pytest.raises(AssertionError):
        assert_same_weights(tmp_path / "base/cpt", tmp_path / "rl", atol=1e-6, rtol=0)
    adapted = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "sft/adapter")
    adapted.merge_and_unload().save_pretrained(tmp_path / "merged")
    assert_same_weights(tmp_path / "merged", tmp_path / "sft", atol=1e-6, rtol=0)


def test_a_teachers_answers_are_learned_from_and_not_asked_for_twice(pools, tmp_path, monkeypatch):
    asked = []

    async def answer(self, rendered):
        asked.append(rendered)
        return None if len(asked) == 1 else AgentWorld().answer(rendered.truth, "So the teacher thinks.")

    monkeypatch.setattr(Teacher, "answer", answer)
    sft = {"steps": 1, "batch": 2, "turns_each": 1, "teacher": {"model": "t", "base_url": "http://127.0.0.1:9/v1"}}
    with pytest.raises(InputError, match="less than one batch"):
        train(pools, tmp_path / "strict", cpt=None, sft=sft | {"batch": 4}, rl=None).run()
    with pytest.raises(InputError, match="less than one batch"):
        train(pools, tmp_path / "strict", cpt=None, sft=sft | {"batch": 4}, rl=None).run()
    assert len(asked) == 4
    train(pools, tmp_path / "out", cpt=None, sft=sft, rl=None).run()
    row = json.loads((tmp_path / "out/rows/sft.jsonl").read_text().splitlines()[0])
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "out/sft")
    assert tokenizer.decode([id for id in row["labels"] if id >= 0]).startswith("<think>So the teacher thinks.")


def test_trls_own_trainer_takes_the_exported_prompts_and_reward(pools, encoder, tmp_path):
    cli("export", pools / "rl", "--stage", "rl", "-o", tmp_path)
    config = scratch_config(Scratch(layers=1, width=32), encoder.tokenizer, 4096)
    sizes = {"max_steps": 1, "num_generations": 2, "per_device_train_batch_size": 2, "max_completion_length": 4}
    trainer = trl.GRPOTrainer(
        transformers.AutoModelForCausalLM.from_config(config),
        reward_funcs=trl_reward,
        args=trl.GRPOConfig(str(tmp_path), use_cpu=True, bf16=False, logging_steps=1, report_to="none", **sizes),
        train_dataset=datasets.Dataset.from_json(str(tmp_path / "rl.jsonl"), cache_dir=tmp_path),
        processing_class=encoder.tokenizer,
    )
    trainer.train()
    assert trainer.state.log_history[0]["rewards/trl_reward/mean"] == 0


def test_a_loss_that_is_not_finite_or_flat_rewards_stop_the_run(pools, tmp_path):
    reckless = {"steps": 9, "batch": 1, "learning_rate": 1e30, "save_every": 1}
    with pytest.raises(TrainingStopped, match=r"not finite.*checkpoint-"):
        train(pools, tmp_path / "a", cpt=reckless, sft=None, rl=None).run()
    flat = {"steps": 9, "batch": 1, "group": 2, "steps_per_rollout": 1, "patience": 2, "save_every": 1}
    with pytest.raises(TrainingStopped, match=r"after step 2.*no group's rewards differed.*checkpoint-1"):
        train(pools, tmp_path / "b", cpt=None, sft=None, rl=flat).run()


def test_a_run_whose_answers_are_mostly_cut_off_stops_and_says_why(pools, tmp_path):
    rl = {"steps": 9, "batch": 1, "group": 4, "steps_per_rollout": 1}
    with pytest.raises(TrainingStopped, match=r"after step 3.*most answers were cut off.*120 tokens.*thinking: false"):
        train(pools, tmp_path, max_answer=120, cpt=None, sft=None, rl=rl).run()


def test_a_stage_with_no_signal_says_so_in_the_output_and_the_report(pools, tmp_path, capsys):
    rl = {"steps": 1, "batch": 1, "group": 2, "steps_per_rollout": 1}
    results = train(pools, tmp_path / "run", cpt={"steps": 1, "batch": 1}, sft=None, rl=rl).run()
    warning = "No signal: the mean reward was 0"
    assert "warning" not in results["cpt"] and warning in results["rl"]["warning"]
    assert warning in capsys.readouterr().out
    cli("view", tmp_path / "run", "-o", tmp_path / "report.html")
    assert warning in (tmp_path / "report.html").read_text()
    assert not no_signal_warning([{"reward": 0, "frac_reward_zero_std": 1}, {"reward": 1, "frac_reward_zero_std": 0.5}])


def test_bad_input_stops_a_run_before_it_starts(pools, runs, tmp_path):
    (typo := tmp_path / "typo.yaml").write_text("model: x\ndata: d\noutput: o\ncpt: {step: 1}")
    with pytest.raises(InputError, match=r'line 4.*Did you mean "steps"'):
        Recipe.load(typo)
    for name in ("cpt", "sft"):
        store.append(tmp_path / name, runs[:2])
    problems = {
        "rl is empty": train(tmp_path, tmp_path / "out"),
        "cpt and sft overlap in 2": train(tmp_path, tmp_path / "out", rl=None),
        "would be cut off": train(pools, tmp_path / "out", max_answer=70, too_long="stop"),
        'Did you mean "timeout"': train(pools, tmp_path / "out", held_out_faults=["timeouts"]),
    }
    for message, training in problems.items():
        with pytest.raises(InputError, match=message):
            training.run()
    assert not (tmp_path / "out").exists()


def test_a_dry_run_counts_a_corpus_in_and_writes_nothing(pools, tmp_path):
    (corpus := tmp_path / "manual.txt").write_text("The shell reads a line and runs it. " * 3000)
    tokens = []
    for share in (0, 0.5):
        cpt = {"corpora": corpus, "corpus_share": share, "batch": 1}
        tokens.append(train(pools, tmp_path / "out", cpt=cpt, sft=None, rl=None).dry_run(1)["cpt"].tokens)
    assert 1.8 * tokens[0] < tokens[1] <= 2 * tokens[0]
    assert not (tmp_path / "out").exists()


def test_every_recipe_is_valid():
    assert all(Recipe.load(path).stages for path in (ROOT / "recipes").glob("*.yaml") if path.stem != "laptop")
