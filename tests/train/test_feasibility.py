"""What a dry run and a run refuse. The large models are configurations only."""

import json

import pytest
import transformers
import yaml

from nextstate import InputError
from nextstate.train.agent.recipe import AgentRecipe
from nextstate.train.feasibility import Feasibility, planned_devices
from nextstate.train.recipe import Recipe
from tests.helpers import ROOT, cli
from tests.train.vllm_stand_in import stand_in

WORLD_MODEL, AGENT = ROOT / "recipes/agentworld-35b.yaml", ROOT / "recipes/agents/eight-gpus.yaml"
SERVER = {"base_url": "http://localhost:8001", "gpus": [4, 5], "tensor_parallel": 2}
TEACHER = {"model": "teacher", "base_url": "http://localhost:8000/v1"}


@pytest.fixture(scope="module")
def models(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    transformers.Qwen3_5MoeConfig(architectures=["Qwen3_5MoeForConditionalGeneration"]).save_pretrained(folder / "35b")
    encoder.tokenizer.save_pretrained(folder / "35b")
    transformers.Qwen3Config(num_hidden_layers=36, num_key_value_heads=8, intermediate_size=12288).save_pretrained(
        folder / "8b"
    )
    return {WORLD_MODEL: str(folder / "35b"), AGENT: str(folder / "8b")}


def planned(path, models, devices=None, **changes):
    recipe_class = Recipe if path == WORLD_MODEL else AgentRecipe
    recipe = recipe_class.model_validate(yaml.safe_load(path.read_text()) | {"model": models[path]} | changes)
    return Feasibility(recipe, planned_devices(recipe, devices))


def agent_rl(**settings):
    return [{"agent_rl": {"tasks": "train", **settings}}]


@pytest.mark.parametrize("path", [WORLD_MODEL, AGENT], ids=lambda path: path.stem)
def test_the_recipes_for_eight_gpus_pass(path, models):
    feasibility = planned(path, models)
    feasibility.check()
    (command,) = feasibility.server_commands().values()
    assert "VLLM_SERVER_DEV_MODE=1 vllm serve" in command and "--port 8001" in command
    assert ("Qwen3_5MoeForCausalLM" in command) == (path == WORLD_MODEL)


@pytest.mark.parametrize(
    ("path", "changes", "advice"),
    [
        (WORLD_MODEL, {"rl": {}}, "rl: a sharded model cannot generate"),
        (WORLD_MODEL, {"devices": 1}, "`fsdp` needs several GPUs"),
        (WORLD_MODEL, {"devices": 8}, "sft.teacher is on GPU 6, 7, where training runs too"),
        (WORLD_MODEL, {"devices": 3}, "cpt.batch gives 32"),
        (WORLD_MODEL, {"sft": {"teacher": {"model": "teacher"}}}, "sft.teacher would be loaded whole"),
        (WORLD_MODEL, {"sft": {"teacher": TEACHER}}, "Give its `gpus`"),
        (WORLD_MODEL, {"sft": {"teacher": TEACHER | {"gpus": [5]}}}, "two servers on one GPU"),
        (WORLD_MODEL, {"rl": {"vllm": SERVER | {"base_url": "http://localhost:8000"}}}, "its own port"),
        (WORLD_MODEL, {"rl": {"vllm": SERVER | {"gpus": [4], "tensor_parallel": 1}}}, "Raise `tensor_parallel`"),
        (WORLD_MODEL, {"rl": {"vllm": SERVER | {"gpus": [], "tensor_parallel": 3}}}, "16 attention heads"),
        (WORLD_MODEL, {"rl": {"vllm": True}}, "only a server can run the text part"),
        (WORLD_MODEL, {"lora": None}, "Training holds 139 GB"),
        (WORLD_MODEL, {"evaluation": {}}, "The test would load 70 GB"),
        (AGENT, {"fsdp": True, "stages": agent_rl()}, "agent_rl: a sharded model cannot generate"),
        (AGENT, {"fsdp": True, "stages": [{"warm_up": {"logs": "l", "rl": {}}}]}, "warm_up.rl: a sharded"),
        (AGENT, {"stages": agent_rl(), "agent": {"context": 32768, "max_answer": 16384}}, "writing 32 answers"),
        (AGENT, {"stages": agent_rl(vllm={"memory": 0.8})}, "does not fit beside training"),
        (AGENT, {"test_server": None, "hardware": {"gpus": [0], "gigabytes": 20}}, "Give the recipe a `test_server`"),
    ],
)
def test_what_cannot_work_is_refused_with_what_to_change(path, changes, advice, models):
    with pytest.raises(InputError, match=advice):
        planned(path, models, **changes).check()


def test_what_vllm_or_a_gpu_cannot_do_with_the_35b_is_refused(models):
    with pytest.raises(InputError, match="linear attention"):
        planned(AGENT, models, model=models[WORLD_MODEL]).check()
    stages = [{"warm_up": {"logs": "l", "sft": {"teacher": {"model": models[WORLD_MODEL]}}}}]
    with pytest.raises(InputError, match=r"warm_up\.sft\.teacher would load 69 GB"):
        planned(AGENT, models, stages=stages).check()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stages": [{"imitate": {"logs": "nowhere"}}]}, "nowhere does not exist"),
        ({"agent": {"context": 200_000}}, "`agent.context` is 200000, and the model reads 32768"),
        ({"model": "./no-such-folder"}, "cannot be loaded"),
    ],
)
def test_an_agents_dry_run_opens_the_model_and_the_logs(changes, message, models, tmp_path):
    recipe = {"model": models[AGENT], "output": str(tmp_path / "run"), "stages": [{"imitate": {"logs": str(ROOT)}}]}
    (path := tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe | changes))
    assert message in cli("train", path, "--dry-run", expect=2).stderr


def test_vllm_true_still_runs_beside_training(models):
    feasibility = planned(AGENT, models, stages=agent_rl(vllm=True))
    feasibility.check()
    assert not feasibility.server_commands()


def test_a_run_needs_vllm_and_a_server_that_takes_its_context(models, monkeypatch):
    with stand_in() as server:
        stages = agent_rl(vllm={"base_url": server.url, "gpus": [4]})
        short, long = (planned(AGENT, models, stages=stages, agent={"context": size}) for size in (8192, 9000))
        monkeypatch.setattr("nextstate.train.feasibility.find_spec", lambda name: None)
        with pytest.raises(InputError, match=r"nextstate\[vllm\]"):
            short.check_servers()
        monkeypatch.setattr("nextstate.train.feasibility.find_spec", lambda name: True)
        short.check_servers()
        with pytest.raises(InputError, match="--max-model-len 9000"):
            long.check_servers()


def test_a_wrong_server_key_is_refused_with_its_line(tmp_path):
    (path := tmp_path / "r.yaml").write_text("model: m\noutput: o\ndata: d\nrl:\n  vllm:\n    memroy: 0.5")
    with pytest.raises(InputError, match=r'line 6.*Did you mean "memory"'):
        Recipe.load(path)


def test_the_dry_run_prints_the_servers_command_and_a_run_without_gpus_spends_nothing(models, pools, tmp_path):
    recipe = yaml.safe_load(WORLD_MODEL.read_text()) | {"cpt": None, "sft": None}
    recipe["rl"] |= {"batch": 4, "steps_per_rollout": 1, "judge": None}
    (path := tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    command = ["train", path, "--model", models[WORLD_MODEL], "--data", pools, "-o", tmp_path / "run"]
    result = cli(*command, "--dry-run", "--json")
    assert "CUDA_VISIBLE_DEVICES=4,5 VLLM_SERVER_DEV_MODE=1 vllm serve" in result.stderr
    assert 17 < json.loads(result.stdout)["rl"]["gigabytes"] < 40
    assert "`fsdp` needs several GPUs" in cli(*command, expect=2).stderr
    assert not (tmp_path / "run").exists()
