"""The `thinking` setting, with Qwen's own chat templates."""

import copy
import json
from pathlib import Path

import pytest
import transformers
import trl

from nextstate.sim.layouts import AgentWorld
from nextstate.train import weights
from nextstate.train.recipe import Recipe, Scratch
from nextstate.train.rewards import strict_prediction
from nextstate.train.runner import open_run
from nextstate.train.scratch.model import scratch_config, untrained_model
from nextstate.train.tokens import Encoder
from nextstate.train.training import Training

CLOSED = "<think>\n\n</think>\n\n"
QUESTION = [{"role": "user", "content": "?"}]


@pytest.fixture(params=["qwen3", "qwen3_5_think"])
def thinker(request, encoder, tmp_path):
    tokenizer = copy.deepcopy(encoder.tokenizer)
    tokenizer.chat_template = (Path(trl.__file__).parent / f"chat_templates/{request.param}.jinja").read_text()
    config = scratch_config(Scratch(architecture="qwen3", layers=1, width=32), tokenizer, 2048)
    untrained_model(config, 0).save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("setting", [{}, {"thinking": True}])
def test_thinking_is_off_unless_asked_for_and_the_checkpoint_keeps_that(thinker, pools, tmp_path, setting):
    sizes = {"context": 2048, "max_answer": 160, "too_long": "skip", "evaluation": {"turns": 0}}
    rl = {"steps": 1, "batch": 1, "group": 2, "steps_per_rollout": 1}
    recipe = Recipe(model=str(thinker), data=pools, output=tmp_path / "run", rl=rl, **sizes, **setting)
    Training(recipe, print, lambda runs, _: runs, lambda *_: None).run()
    row = json.loads((tmp_path / "run/rows/rl.jsonl").read_text().splitlines()[0])
    saved = transformers.AutoTokenizer.from_pretrained(tmp_path / "run/rl")
    assert row["prompt"].endswith(CLOSED) == Encoder(saved).prompt(QUESTION).endswith(CLOSED) == (not setting)
    switched = weights.load_tokenizer(tmp_path / "run/rl", thinking=not setting)
    assert Encoder(switched).prompt(QUESTION).endswith(CLOSED) == bool(setting)


def test_with_thinking_off_reasoning_follows_the_closed_block(thinker):
    encoder = Encoder(weights.load_tokenizer(thinker))
    answer = {"role": "assistant", "content": AgentWorld().answer("b", "So.")}
    text = encoder.tokenizer.decode(encoder.encode({"messages": [*QUESTION, answer], "losses": [True]})["input_ids"])
    written = text.partition(CLOSED)[2]
    assert written.startswith("So.\n<predicted_observation>") and strict_prediction(written) == "b"


def test_a_run_whose_configuration_lacks_the_key_resumes(tmp_path):
    recipe = Recipe(model="any", data=tmp_path / "pools", output=tmp_path / "run", rl={})
    (tmp_path / "pools").mkdir()
    open_run(recipe, recipe.model_dump(mode="json", exclude={"thinking"}))
    open_run(recipe, recipe.model_dump(mode="json"))
