"""LoRA between stages, in bfloat16 as on a GPU."""

import copy
import shutil

import peft
import pytest
import torch
import transformers

from nextstate.models import precision
from nextstate.models.embedded import EmbeddedModel
from nextstate.models.presets import ModelCard
from nextstate.train import lora, weights
from nextstate.train.estimate import model_size
from nextstate.train.recipe import BaseRecipe, Lora, Scratch, Supervised
from nextstate.train.runner import ModelMaker
from nextstate.train.scratch.model import scratch_config, untrained_model
from nextstate.train.stages import supervised_trainer

CARD = ModelCard(context=512, max_answer=16, forms=["plain"])
IDS = list(range(10, 42))
HYBRID = "qwen3_5_moe_text"


@pytest.fixture(autouse=True)
def in_bfloat16(monkeypatch):
    monkeypatch.setattr(weights, "gpu_has_bfloat16", lambda: True)
    monkeypatch.setattr(precision, "gains_by_bfloat16", lambda config: True)


def make_base(folder, encoder, architecture):
    config = scratch_config(Scratch(architecture=architecture, layers=2, width=32, experts=4), encoder.tokenizer, 512)
    weights.save(untrained_model(config, 0).bfloat16(), encoder.tokenizer, CARD, folder / "base")
    return folder / "base"


def logits(model):
    with torch.no_grad(), weights.evaluating(model):
        return model(input_ids=torch.tensor([IDS], device=model.device)).logits.float().cpu()


def fit(source, name, encoder, report=lambda *_: None):
    """Trains at the default rate, and returns the model as it was before training and as it is after."""
    recipe = BaseRecipe(model=str(source), output=source.parent, lora={})
    stage = Supervised(steps=4, batch=1, save_every=2)
    models = []

    def trainer_for(model):
        models.extend([copy.deepcopy(model), model])
        return supervised_trainer(name, stage, recipe, model, encoder.tokenizer, [{"input_ids": IDS, "labels": IDS}], 1)

    ModelMaker(recipe, CARD, report).fit(name, source, trainer_for)
    return models


@pytest.mark.parametrize("architecture", ["qwen3", "qwen3_moe", HYBRID])
def test_the_next_stage_and_the_simulator_get_the_logits_of_the_model_just_trained(encoder, tmp_path, architecture):
    source = make_base(tmp_path, encoder, architecture)
    expected = logits(weights.load_for_use(source, "cpu"))
    for name in ("cpt", "sft"):
        loaded, trained = fit(source, name, encoder)
        assert loaded.dtype == torch.bfloat16
        assert torch.equal(logits(loaded), expected)
        source, expected = tmp_path / name, logits(trained)
        assert not torch.equal(logits(loaded), expected)
        assert torch.equal(logits(weights.load_for_use(source, "cpu")), expected)
        assert torch.equal(logits(EmbeddedModel(str(source))._model), expected)


@pytest.mark.parametrize("architecture", ["qwen3_moe", HYBRID])
def test_the_routed_experts_weights_change(encoder, tmp_path, architecture):
    fit(make_base(tmp_path, encoder, architecture), "cpt", encoder)
    before, after = (
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path / name).state_dict() for name in ("base", "cpt")
    )
    experts = [name for name in before if ".experts." in name]
    assert len(experts) == 4
    for name in experts:
        assert after[name].dtype == torch.float32
        assert (after[name] != before[name]).float().mean() > 0.5


def test_a_model_whose_base_is_gone_runs_merged_in_float32(encoder, tmp_path, caplog):
    fit(make_base(tmp_path, encoder, "qwen3"), "cpt", encoder)
    shutil.rmtree(tmp_path / "base")
    assert weights.load_for_use(tmp_path / "cpt", "cpu").dtype == torch.float32
    assert "is gone or has been replaced" in caplog.text


def test_training_goes_on_in_float32_from_a_model_whose_base_is_gone(encoder, tmp_path):
    fit(make_base(tmp_path, encoder, "qwen3"), "cpt", encoder)
    shutil.rmtree(tmp_path / "base")
    loaded, _ = fit(tmp_path / "cpt", "sft", encoder)
    assert torch.equal(logits(loaded), logits(weights.load_for_use(tmp_path / "cpt", "cpu")))
    assert weights.load_for_use(tmp_path / "sft", "cpu").dtype == torch.float32


def test_a_checkpoint_whose_adapter_has_no_experts_resumes(encoder, tmp_path, monkeypatch):
    def interrupt(name, step, steps, logs):
        if step == 3:
            raise InterruptedError

    base = make_base(tmp_path, encoder, HYBRID)
    linear_only = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(lora, "lora_config", lambda *_: linear_only)
        fit(base, "cpt", encoder, interrupt)
    steps = []
    fit(base, "cpt", encoder, lambda name, step, *_: steps.append(step))
    assert steps == [3, 4]


@pytest.mark.parametrize("architecture", ["qwen3", HYBRID])
def test_the_estimate_counts_the_adapter_that_is_trained(encoder, architecture):
    config = scratch_config(Scratch(architecture=architecture, layers=2, width=32, experts=4), encoder.tokenizer, 512)
    model = untrained_model(config, 0)
    trained, _ = peft.get_peft_model(model, lora.lora_config(Lora(rank=8), model)).get_nb_trainable_parameters()
    assert 8 * model_size(config).adapter_parameters_per_rank == trained
