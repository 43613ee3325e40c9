"""The trainers' arithmetic: against numbers worked by hand, and shared against unshared."""

import math

import datasets
import pytest
import torch
import transformers
import trl

from nextstate.train.recipe import Recipe, Scratch
from nextstate.train.scratch.model import scratch_config
from nextstate.train.shared_prompt import enable_sharing, sample_group
from nextstate.train.stages import make_trainer
from nextstate.train.tokens import NO_LOSS
from tests.helpers import cli

GROUP = 4


def model_of(kind, tokenizer):
    torch.manual_seed(0)
    config = scratch_config(Scratch(layers=2, width=32, experts=4), tokenizer, 512)
    if kind == "dense":
        sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "vocab_size": len(tokenizer)}
        config = transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, initializer_range=0.2, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config)


def trainer_of(stage, model, encoder, folder, rows, **recipe):
    settings = {"rl": {"group": GROUP, "batch": 1}, "cpt": {"batch": 1}}[stage]
    recipe = Recipe(model="unused", data=folder, output=folder, **{stage: settings}, **recipe)
    trainer = make_trainer(stage, recipe, model, encoder.tokenizer, rows, 1)
    trainer.current_gradient_accumulation_steps = 1
    return trainer


def rl_batch():
    torch.manual_seed(1)
    lengths, padding = torch.tensor([[5], [2], [4], [1]]), torch.arange(12) >= 2
    return {
        "prompt_ids": torch.randint(3, 500, (12,)).expand(GROUP, -1),
        "prompt_mask": padding.long().expand(GROUP, -1),
        "completion_ids": torch.randint(3, 500, (GROUP, 5)),
        "completion_mask": (torch.arange(5) < lengths).long(),
        "advantages": torch.tensor([1.0, -1.0, 2.0, -2.0]),
    }


def test_the_supervised_loss_is_the_mean_over_labelled_tokens_plus_the_balance_loss(encoder, tmp_path):
    model, row = model_of("moe", encoder.tokenizer), {"input_ids": [5, 6, 7, 8], "labels": [NO_LOSS, NO_LOSS, 7, 8]}
    with torch.no_grad():
        for weight in model.parameters():
            weight.zero_()
    trainer = trainer_of("cpt", model, encoder, tmp_path, [row])
    # Every token is equally likely, and so is every expert, of which each token takes two.
    loss = trainer.compute_loss(model.train(), trainer.data_collator([row]))
    assert loss.item() == pytest.approx(math.log(len(encoder.tokenizer)) + 0.01 * 2)


def test_skipping_the_positions_without_loss_gives_trls_own_gradients(encoder, tmp_path):
    rows = [{"input_ids": [5, 6, 7, 8, 9][:n], "labels": [NO_LOSS, 6, NO_LOSS, 8, 9][:n]} for n in (5, 4)]
    trainer = trainer_of("cpt", model := model_of("moe", encoder.tokenizer), encoder, tmp_path, rows)
    ours, stock = (
        torch.autograd.grad(loss(trainer, model.train(), trainer.data_collator(rows)), [*model.parameters()])
        for loss in (type(trainer).compute_loss, trl.SFTTrainer.compute_loss)
    )
    torch.testing.assert_close(ours, stock)


def test_gspo_clips_the_length_normalised_ratio_of_the_whole_sequence(encoder, tmp_path):
    model, batch = model_of("dense", encoder.tokenizer), rl_batch()
    trainer = trainer_of("rl", model, encoder, tmp_path, [{"prompt": "a"}] * 4)
    whole = (torch.cat([batch[f"prompt_{part}"], batch[f"completion_{part}"]], dim=1) for part in ("ids", "mask"))
    now = trainer._get_per_token_logps_and_entropies(model, *whole, 5)[0].detach()
    # All of a sequence's change is in its first token. Per token, that makes ratios of 1.1, 1.1, 0.9 and 0.9.
    now[:, 0] -= torch.tensor([5 * math.log(1.1), 2 * math.log(1.1), 4 * math.log(0.9), math.log(0.9)])
    loss = trainer.compute_loss(model.train(), batch | {"old_per_token_logps": now})
    assert loss.item() == pytest.approx(-(1.0004 - 1.1 + 2 * 0.9 - 2 * 0.9997) / 4, abs=1e-5)


@pytest.mark.parametrize(("kind", "checkpointing"), [("dense", False), ("dense", True), ("moe", False)])
def test_shared_prompt_gradients_equal_unshared_ones(encoder, tmp_path, kind, checkpointing):
    gradients = []
    for is_shared in (True, False):
        model = model_of(kind, encoder.tokenizer)
        trainer = trainer_of("rl", model, encoder, tmp_path, [{"prompt": "a"}] * 4)
        # The balance loss is left out: it counts the prompt's tokens once, where the unshared one counts each copy.
        trainer.aux_loss_enabled, trainer.unshared_because = False, None if is_shared else "this is the control"
        if checkpointing:
            model.activation_checkpointing_enable()
        trainer.compute_loss(model.train(), rl_batch()).backward()
        gradients.append(torch.cat([weight.grad.flatten() for weight in model.parameters()]))
    assert gradients[0].abs().max() > 1e-3
    torch.testing.assert_close(*gradients, atol=2e-6, rtol=1e-4)


def test_a_group_is_sampled_as_each_answer_would_be_alone(encoder):
    model, prompt, firsts = model_of("dense", encoder.tokenizer).eval(), [11, 12, 13, 14], [20, 30, 40]
    alone = [
        model.generate(torch.tensor([[*prompt, first]]), max_new_tokens=7, do_sample=False)[0, 4:].tolist()
        for first in firsts
    ]
    stop, picks = alone[0][3], iter([torch.tensor(firsts)])
    assert enable_sharing(model) is None
    together = sample_group(model, prompt, 3, 8, {stop}, lambda logits: next(picks, logits.argmax(-1)))
    assert together == [ids[: ids.index(stop) + 1] if stop in ids else ids for ids in alone]
    assert len({len(answer) for answer in together}) > 1


def test_trl_puts_its_loss_on_the_exported_completion_alone(pools, encoder, tmp_path):
    cli("export", pools / "sft", "--stage", "sft", "-o", tmp_path)
    rows = datasets.Dataset.from_json(str(tmp_path / "sft.jsonl"), cache_dir=tmp_path)
    settings = trl.SFTConfig(tmp_path, use_cpu=True, bf16=False, max_length=None)
    trainer = trl.SFTTrainer(
        model_of("dense", encoder.tokenizer), settings, train_dataset=rows, processing_class=encoder.tokenizer
    )
    labels = trainer.data_collator([trainer.train_dataset[0]])["labels"][0]
    assert encoder.tokenizer.decode(labels[labels != NO_LOSS]).startswith(rows[0]["completion"][0]["content"])
