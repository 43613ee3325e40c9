"""Models and machines on which TRL's defaults would train on other tokens, or not at all."""

import copy

import tokenizers
import torch
import transformers
import trl

from nextstate.train import weights
from nextstate.train.recipe import Recipe, Scratch
from nextstate.train.scratch.model import scratch_config, untrained_model
from nextstate.train.stages import make_trainer, on_one_gpu
from nextstate.train.tokens import Encoder


def rl_trainer(tokenizer, folder):
    model = untrained_model(scratch_config(Scratch(architecture="qwen3", layers=1, width=32), tokenizer, 512), 0)
    recipe = Recipe(model="unused", data="unused", output=folder, rl={"steps": 4, "batch": 1, "group": 2})
    return make_trainer("rl", recipe, model, tokenizer, [{"prompt": "hi", "ground_truth": ""}] * 4, 1)


def test_rl_reads_a_prompt_as_sft_does_where_the_tokenizer_adds_a_first_token(encoder, tmp_path):
    tokenizer = copy.deepcopy(encoder.tokenizer)
    tokenizer.add_special_tokens({"bos_token": "<s>"})
    adds_it = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", tokenizer.bos_token_id)])
    tokenizer.backend_tokenizer.post_processor = adds_it
    tokenizer.chat_template = "{{ bos_token }}" + tokenizer.chat_template
    prompt = Encoder(tokenizer).prompt([{"role": "user", "content": "hi"}])
    assert tokenizer(prompt)["input_ids"].count(tokenizer.bos_token_id) == 2
    assert rl_trainer(tokenizer, tmp_path)._tokenize_prompts([prompt])[0] == [Encoder(tokenizer).ids(prompt)]


def test_a_base_model_stops_at_the_end_of_a_turn_in_rl_and_once_saved(encoder, tmp_path):
    tokenizer = copy.deepcopy(encoder.tokenizer)
    tokenizer.eos_token = "<|endoftext|>"
    assert tokenizer.eos_token_id != encoder.end_of_turn
    trainer = rl_trainer(tokenizer, tmp_path)
    assert encoder.end_of_turn in trainer.eos_token_ids
    trainer.model.generation_config.eos_token_id = tokenizer.eos_token_id
    weights.save(trainer.model, tokenizer, Recipe(model="m", data="d", output="o", cpt={}).card, tmp_path / "saved")
    assert encoder.end_of_turn in transformers.GenerationConfig.from_pretrained(tmp_path / "saved").eos_token_id


def test_one_process_takes_one_of_several_gpus(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    settings = trl.SFTConfig(tmp_path, bf16=False, per_device_train_batch_size=1)
    assert settings.train_batch_size == 2
    assert on_one_gpu(settings).train_batch_size == 1
