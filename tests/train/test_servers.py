"""Both kinds of RL, and a study's tests, through a stand-in for vLLM's server."""

import asyncio
import functools
import itertools
import json
import os
import socket
import subprocess
import sys

import pytest
import transformers
import yaml

from nextstate import InputError, NextstateError
from nextstate.core.errors import SimulatorError
from nextstate.core.types import Action
from nextstate.example.stress import SCENARIOS
from nextstate.train import stages
from nextstate.train.agent.recipe import AgentRecipe, Tasks
from nextstate.train.agent.study import AgentTest
from nextstate.train.agent.tasks import TaskSet
from nextstate.train.recipe import CheckpointServer, Recipe, Scratch
from nextstate.train.scratch.model import scratch_config
from nextstate.train.servers import ServerSampler, look_at, serving
from nextstate.train.training import Training
from tests.helpers import ROOT
from tests.train.vllm_stand_in import stand_in, without_nccl


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def model(encoder, tmp_path):
    config = scratch_config(Scratch(architecture="qwen3", layers=1, width=32), encoder.tokenizer, 8192)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "model")
    encoder.tokenizer.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def test_a_world_models_rl_sends_its_weights_and_samples_from_the_server(model, pools, tmp_path, monkeypatch):
    async def by_length(answers, truths, judge):
        return [float(len(answer)) for answer in answers]

    monkeypatch.setattr(stages, "rewards", by_length)
    sent = without_nccl(functools.partial(monkeypatch.setattr, raising=False))
    with stand_in() as server:
        vllm = {"base_url": f"{server.url}/v1", "gpus": []}
        rl = {"steps": 4, "batch": 1, "group": 4, "steps_per_rollout": 2, "learning_rate": 1e-2, "vllm": vllm}
        settings = {"context": 2048, "max_answer": 160, "too_long": "skip", "evaluation": {"turns": 0}, "lora": {}}
        recipe = Recipe(model=str(model), data=pools, output=tmp_path / "run", rl=rl, **settings)
        Training(recipe, print, lambda runs, _: runs, lambda *_: None).run()
    update = ["/start_weight_update", "/update_weights", "/finish_weight_update", "/reset_prefix_cache"]
    assert [path for path, _ in server.requests] == [*update, "/v1/completions"] * 2
    asked = server.requests[-1][1]
    assert (len(asked["prompt"]), asked["n"], asked["max_tokens"]) == (2, 4, 160)
    before, after = (weights["model.layers.0.mlp.up_proj.weight"] for weights in sent)
    assert not before.equal(after)


def test_two_processes_under_fsdp_finish_agent_rl_with_unequal_episodes(model, encoder, marketing_folder, tmp_path):
    (tmp_path / "scenarios").mkdir()
    verify = {"required": [{"tool": "add_funds"}]}
    for number, task in enumerate(["Add funds.", "Add no funds.", "Add no money.", "Add nothing."]):
        (tmp_path / f"scenarios/{number}.yaml").write_text(yaml.safe_dump({"task": task, "verify": verify}))
    call, refusal = encoder.saying(Action("add_funds", {"amount": 5})), encoder.saying("No.")
    first_moves = itertools.cycle([call, refusal])

    def answer(prompt, body):
        """Only one task's episodes make calls, and only they differ, so one process has more to do."""
        text = encoder.tokenizer.decode(prompt)
        if "Add funds." in text and encoder.tokenizer.decode(call) not in text:
            return next(first_moves)
        return refusal

    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    with stand_in(answer) as server:
        script = ["-m", "tests.train.sharded_agent_rl", server.url, marketing_folder, tmp_path]
        command = [*torchrun, "--master-port", str(free_port()), *script]
        with subprocess.Popen(command, cwd=ROOT, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}) as process:
            try:
                assert process.wait(200) == 0
            finally:
                process.terminate()
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert first["is_sharded"] and first["steps"] == second["steps"] == 4
    assert first["calls"] != second["calls"]
    assert len(set(first["sent"])) == 2


def test_a_test_starts_a_server_for_its_model_and_stops_it(model, marketing_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    (model / "model.safetensors").unlink()
    port = free_port()
    command = f"{sys.executable} -m tests.train.vllm_stand_in {port} {{model}}"
    server = {"base_url": f"http://127.0.0.1:{port}", "gpus": [], "command": command}
    tasks = Tasks(world=marketing_folder, scenarios=[SCENARIOS / "funds.yaml"])
    recipe = AgentRecipe(model="m", output=tmp_path, tasks={"funds": tasks}, tests=["funds"], test_server=server)
    (result,) = AgentTest(recipe, lambda _: TaskSet(tasks), str(model), tmp_path / "test", print).episodes()
    assert not result["invalid"]
    assert f"Serving {model}" in (tmp_path / "test/server.log").read_text()
    assert look_at(recipe.test_server.base_url) is None


def test_a_test_server_that_is_taken_or_ends_is_reported(tmp_path):
    command = f"{sys.executable} -c pass"
    with stand_in() as other:
        server = CheckpointServer(base_url=other.url, gpus=[], command=command)
        with pytest.raises(InputError, match="already serves"), serving(server, "m", 512, tmp_path / "log"):
            pass
    with pytest.raises(NextstateError, match="did not come up"), serving(server, "m", 512, tmp_path / "log"):
        pass


def test_a_failure_of_the_agents_server_is_not_the_simulators():
    with stand_in(lambda prompt, body: []) as server:
        sampler = ServerSampler(f"{server.url}/v1", [1])
        with pytest.raises(NextstateError, match="no token ids"):
            asyncio.run(sampler.sample([5], 8, 1, 0))
        sampler._model = "another"
        with pytest.raises(NextstateError, match="does not exist") as raised:
            asyncio.run(sampler.sample([5], 8, 1, 0))
    assert not isinstance(raised.value, SimulatorError)
