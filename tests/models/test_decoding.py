"""Batching, drafts and remembered prompts must give what stock generation gives."""

import random

import pytest
import torch
import transformers

from nextstate.models.decoding import Decoder, Job

SIZES = {"vocab_size": 12, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "head_dim": 8}
ARCHITECTURES = {
    "llama": {"intermediate_size": 32, "num_key_value_heads": 2},
    "qwen3_moe": {"num_key_value_heads": 4, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "mistral": {"intermediate_size": 32, "num_key_value_heads": 2, "sliding_window": 16},
}
STOP = 0


def tiny(name):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **SIZES, **ARCHITECTURES[name], initializer_range=0.3)
    return transformers.AutoModelForCausalLM.from_config(config).eval().to(torch.accelerator.current_accelerator())


def prompts():
    draw = random.Random(0)
    opening = draw.choices(range(1, 12), k=600)
    return [opening[: draw.choice([3, 40, 600])] + draw.choices(range(1, 12), k=n) for n in range(1, 9)]


@pytest.mark.parametrize("pads", [False, True])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_greedy_answers_equal_stock_generation(name, pads):
    model, jobs = tiny(name), [Job(prompt, 30) for prompt in prompts()]
    decoder = Decoder(model, [STOP], width=3)
    decoder._reader.pads = pads
    decoder.run(jobs)
    for job in jobs:
        ids = torch.tensor([job.prompt], device=model.device)
        stock = model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=30, do_sample=False, eos_token_id=STOP
        )
        assert job.answer == stock[0, len(job.prompt) :].tolist()
        assert job.ending == ("whole" if job.answer[-1] == STOP else "cut off")
    assert (max(job.cached for job in jobs) >= 600) == (name != "mistral")


def test_a_seeded_sample_does_not_depend_on_its_company():
    model = tiny("llama")
    together, alone = ([Job(prompt, 30, 0.7, seed) for seed, prompt in enumerate(prompts())] for _ in range(2))
    Decoder(model, []).run(together)
    for job in alone:
        Decoder(model, []).run([job])
    assert [job.answer for job in together] == [job.answer for job in alone]


def test_text_that_repeats_takes_fewer_passes_than_tokens():
    model, passes, job = tiny("llama"), [], Job([1, 2, 3], 60)
    torch.nn.init.zeros_(model.lm_head.weight)
    model.register_forward_hook(lambda *_: passes.append(1))
    Decoder(model, []).run([job])
    assert (len(job.answer), len(passes) < 35) == (60, True)


def test_an_abandoned_job_is_dropped_and_the_others_go_on():
    decoder, jobs = Decoder(tiny("llama"), []), [Job([1, 2], 20), Job([3, 4], 20)]
    decoder.waiting.extend(jobs)
    decoder.advance()
    jobs[0].ending = "abandoned"
    decoder.run([])
    assert [len(job.answer) for job in jobs] == [1, 20]
