import pytest
import torch

from nextstate.train.recipe import Scratch
from nextstate.train.scratch.model import scratch_config, train_tokenizer, untrained_model


@pytest.fixture(scope="module")
def tokenizer():
    return train_tokenizer(['Write to Emil at em@x.org about 2026. {"name":"Emil","email":"em@x.org"}'] * 9, 320)


def test_a_name_is_the_same_token_in_prose_and_in_json(tokenizer):
    (name,) = tokenizer.encode("Emil")
    assert name in tokenizer.encode("Write to Emil") and name in tokenizer.encode('{"name":"Emil"}')
    assert len(tokenizer.encode("2026")) == 4


def test_an_address_is_the_same_tokens_after_a_space(tokenizer):
    assert (
        tokenizer.tokenize("at em@x.org")[-5:] == tokenizer.tokenize('"em@x.org')[-5:] == ["em", "@", "x", ".", "org"]
    )


@pytest.mark.parametrize(("architecture", "width"), [("qwen3", 128), ("qwen3_moe", 128), ("qwen3", 192)])
def test_an_untrained_model_continues_what_it_has_seen_far_back(tokenizer, architecture, width):
    config = scratch_config(Scratch(architecture=architecture, layers=3, width=width), tokenizer, 2048)
    model = untrained_model(config, seed=0)
    seen = 10 + torch.randperm(200)
    ids = torch.cat([seen, torch.randint(220, 250, (600,)), seen])
    with torch.no_grad():
        guesses = model(input_ids=ids[None]).logits[0, -199:-1].argmax(-1)
    assert (guesses == seen[2:]).float().mean() > 0.8
